//! Tests of genes within types.

use cellmosaic_compare::{Design, ExpressionTest, Reason};
use cellmosaic_core::{Run, Spots};
use nalgebra::DMatrix;

use crate::{Study, TYPES, composition_of, field, normal, share_below};

fn test(study: &Study, spots: &Spots, design: &Design) -> ExpressionTest {
    ExpressionTest::new(&study.composition, spots, design, &Run::default()).unwrap()
}

fn calls(test: &ExpressionTest) -> Vec<(usize, usize)> {
    let mut calls = Vec::from_iter(test.rows.iter().filter(|row| row.q < 0.01).map(|row| (row.cell_type, row.gene)));
    calls.sort_unstable();
    calls
}

fn p_values(test: &ExpressionTest) -> Vec<f64> {
    test.rows.iter().map(|row| row.p).collect()
}

#[test]
fn a_tripled_gene_is_found_in_its_own_type_on_any_number_of_threads() {
    for (n_slides, side) in [(1, 30), (8, 12)] {
        let mut study = Study::new(n_slides, side, 2, |_, _| 1.0);
        let is_changed = |spot: usize, gene: usize| 2 * spot >= n_slides * side * side && [1, 100, 150].contains(&gene);
        let spots = study.counts(|spot, gene, index| if index == 1 && is_changed(spot, gene) { 3.0 } else { 1.0 });
        let on = |threads| {
            rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap()
                .install(|| test(&study, &spots, &study.halves()))
        };
        let found = on(1);
        assert_eq!(calls(&found), [(1, 1), (1, 100), (1, 150)]);
        assert!(
            found.rows[..3].iter().all(|row| (row.log2_fold_change - 3_f64.log2()).abs() < 3.0 * row.standard_error)
        );
        assert!(found.rows[..3].iter().all(|row| row.standard_error < 0.3));
        assert_eq!(found.rows.len() + found.left_out.len(), 200 * TYPES);
        assert!(found == on(3));
    }
}

#[test]
fn differences_between_donors_are_not_findings() {
    let mut study = Study::new(8, 12, 3, |_, _| 1.0);
    let donors = DMatrix::from_fn(16, 200 * TYPES, |_, _| (0.4 * normal(&mut study.stream)).exp());
    for (design, area) in [(study.halves(), 144), (study.halves_of_each(), 72)] {
        let spots = study.counts(|spot, gene, index| donors[(spot / area, gene * TYPES + index)]);
        let found = test(&study, &spots, &design);
        assert!(found.rows.len() > 400 && calls(&found).is_empty());
        assert!(
            (0.01..0.08).contains(&share_below(0.05, &p_values(&found))),
            "{}",
            share_below(0.05, &p_values(&found))
        );
    }
}

#[test]
fn patches_of_expression_are_not_findings() {
    let mut study = Study::new(1, 30, 4, |_, _| 1.0);
    let patches = Vec::from_iter((0..200).map(|_| field(30, &mut study.stream)));
    let spots = study.counts(|spot, gene, _| (0.4 * patches[gene][spot]).exp());
    let found = test(&study, &spots, &study.halves());
    assert!(found.rows.len() > 400 && calls(&found).is_empty());
    assert!(share_below(0.05, &p_values(&found)) < 0.08, "{}", share_below(0.05, &p_values(&found)));
}

#[test]
fn wrong_shares_and_a_change_of_composition_give_no_gene_to_another_type() {
    let mut study = Study::new(1, 40, 5, |spot, index| if index == 0 && spot >= 800 { 5.0 } else { 1.0 });
    let spots = study.counts(|spot, gene, _| if spot >= 800 && gene == 0 { 4.0 } else { 1.0 });
    // The fit is noisy, and reads a fifth of the first type as the second.
    let truth = study.composition.rna_shares.values().clone();
    let fitted = truth.map_with_location(|spot, index, share| {
        (share + [-0.2, 0.2, 0.0, 0.0][index] * truth[(spot, 0)]) * (0.3 * normal(&mut study.stream)).exp()
    });
    study.composition = composition_of(fitted);
    let found = test(&study, &spots, &study.halves());
    assert_eq!(calls(&found), [(0, 0)]);
    assert_eq!(found.left_out.iter().filter(|pair| pair.gene == 0).count(), TYPES - 1);
}

#[test]
fn what_the_data_cannot_separate_is_named() {
    let mut study = Study::new(4, 12, 6, |spot, index| if index == 3 && spot < 288 { 0.0 } else { 1.0 });
    let spots = study.counts(|_, gene, _| if gene == 199 { 1e-4 } else { 1.0 });
    let found = test(&study, &spots, &study.halves());
    let reason = |index, gene| {
        found.left_out.iter().find(|pair| (pair.cell_type, pair.gene) == (index, gene)).map(|pair| pair.reason)
    };
    assert_eq!(reason(Some(3), 100), Some(Reason::Unreplicated));
    assert_eq!(
        [reason(Some(1), 0), reason(None, 199), reason(Some(0), 0)],
        [Some(Reason::TooFaint), Some(Reason::TooFaint), None]
    );
    assert!(found.notes[0].subjects == [found.types[3].as_str()] && calls(&found).is_empty());

    // With the same shares in every spot, no type can be told from another.
    study.composition = composition_of(DMatrix::from_element(576, TYPES, 1.0));
    let found = test(&study, &spots, &study.halves());
    assert!(found.rows.is_empty() && found.notes[0].message.contains("proportions that vary"));
}

#[test]
fn ambient_markers_are_leakage_and_shared_genes_are_not() {
    let mut study = Study::new(4, 16, 7, |_, _| 1.0);
    // Every type has a fifth of the others' markers.
    let spots = study.counts(|_, gene, index| if gene < 80 && gene % TYPES != index { 300.0 } else { 1.0 });
    let found = test(&study, &spots, &study.halves());
    assert_eq!(found.rows.len(), 80 + 120 * TYPES);
    assert!(found.left_out.iter().all(|pair| pair.gene < 80 && pair.reason == Reason::Leakage));
}
