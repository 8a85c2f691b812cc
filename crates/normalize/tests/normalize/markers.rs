use cellmosaic_core::{Counts, Groups, Names, Reference, Run, Signatures};
use cellmosaic_normalize::*;
use nalgebra::{DMatrix, dmatrix};
use rand::RngExt;

/// Three types of unequal size. Gene k marks type k; the other 57 are noise of rising mean.
fn planted() -> Reference {
    let mut stream = Run::seeded(1).stream("cells", 0);
    let labels: Vec<usize> = (0..120).map(|cell| [0, 0, 0, 1, 1, 2][cell % 6]).collect();
    let counts = DMatrix::from_fn(120, 60, |cell, gene| {
        let trials = if labels[cell] == gene { 60 } else { 2 + gene };
        (0..trials).filter(|_| stream.random_bool(0.2)).count() as f64
    });
    let counts = Counts::from_dense(&counts, Names::numbered("cell", 120), Names::numbered("gene", 60)).unwrap();
    Reference::new(counts, Groups::from_codes(labels, ["a", "b", "c"]).unwrap()).unwrap()
}

#[test]
fn every_rule_finds_the_planted_markers() {
    let reference = planted();
    let rules = [
        FoldChange::default().markers(reference.signatures()),
        RankSum::default().markers(&reference),
        PairwiseAuc::default().markers(&reference),
    ];
    for markers in rules.map(Result::unwrap) {
        assert_eq!(markers.genes(), [0, 1, 2]);
        assert_eq!([0, 1, 2].map(|cell_type| markers.of_type(cell_type)[0].gene), [0, 1, 2]);
        assert_eq!(markers.filter(|gene| gene != 1).table().rows(), &["gene0", "gene2"].into());
    }
    assert_eq!(variable_genes(reference.counts(), 3), [0, 1, 2]);
    assert_eq!(anova_genes(&reference, 3), [0, 1, 2]);
}

#[test]
fn the_area_equals_a_count_over_all_pairs_of_cells() {
    let reference = planted();
    let (dense, totals, members) =
        (reference.counts().to_dense(), reference.counts().row_totals(), reference.labels().members());
    let markers = PairwiseAuc { least_auc: 0.0 }.markers(&reference).unwrap();
    assert_eq!(markers.of_type(2).len(), 60);
    for &Marker { gene, score } in markers.of_type(2) {
        let share = |cell: usize| dense[(cell, gene)] / totals[cell];
        let area = |others: &Vec<usize>| {
            let wins = |own: usize| others.iter().map(move |&other| share(own).total_cmp(&share(other)) as i32 + 1);
            f64::from(members[2].iter().flat_map(|&own| wins(own)).sum::<i32>()) / (2 * 20 * others.len()) as f64
        };
        assert!((score - (area(&members[0]) + area(&members[1])) / 2.0).abs() < 1e-11);
    }
}

#[test]
fn the_rank_sum_test_has_the_p_value_worked_by_hand() {
    // U = 15.5 of 16 with ties of 3, 2 and 2: the variance is 16/12 × (9 − 36/56), so z = 2.2468 and p = 0.02465.
    let counts = dmatrix![1.0; 4.0; 4.0; 7.0; 0.0; 0.0; 0.0; 1.0];
    let counts = Counts::from_dense(&counts, Names::numbered("cell", 8), ["gene"]).unwrap();
    let reference = Reference::new(counts, Groups::from_labels("aaaabbbb".chars().map(String::from))).unwrap();
    let found = |largest_adjusted_p| RankSum { largest_adjusted_p, ..RankSum::default() }.markers(&reference).unwrap();
    assert_eq!((found(0.0248).genes(), found(0.0245).genes()), (vec![0], vec![]));
}

#[test]
fn names_settle_ties_and_a_lone_type_keeps_what_it_expresses() {
    let tied = Signatures::new(dmatrix![5.0, 0.0; 5.0, 0.0; 0.0, 1.0], ["z", "y", "x"], ["a", "b"]).unwrap();
    assert_eq!(FoldChange::default().markers(&tied).unwrap().top(1).genes(), [1, 2]);
    assert_eq!(FoldChange::default().markers(&tied.select_types(&[0])).unwrap().genes(), [0, 1]);
    let lone = planted().select_types(&[1]).unwrap();
    assert_eq!(RankSum::default().markers(&lone).unwrap().genes().len(), 60);
    assert_eq!(PairwiseAuc::default().markers(&lone).unwrap().genes().len(), 60);
}

#[test]
fn moments_equal_those_of_the_dense_matrix() {
    let reference = planted();
    let moments = Moments::of(reference.counts(), reference.labels(), Transform::LogTotal(100.0));
    let (dense, totals) = (reference.counts().to_dense(), reference.counts().row_totals());
    let logs = DMatrix::from_fn(120, 60, |cell, gene| (100.0 * dense[(cell, gene)] / totals[cell]).ln_1p());
    let of_type = logs.select_rows(&reference.labels().members()[1]);
    assert!((moments.means.column(1) - of_type.row_mean_tr()).amax() < 1e-12);
    assert!((moments.variances.column(1) - of_type.row_variance_tr() * 40.0 / 39.0).amax() < 1e-12);
}

#[test]
fn mitochondrial_genes_are_known_in_both_species() {
    assert_eq!(["MT-CO1", "mt-Nd1", "MTOR", "Cmt-1", "é"].map(is_mitochondrial), [true, true, false, false, false]);
}
