//! What must hold for any input, on seeded random ones: readers, the matching of genes, and the solvers' optimality.

use std::fmt::Write;
use std::fs;

use cellmosaic::io::{GenesIn, OpenOptions, SpotOptions, open_with, write_spots, write_table};
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::prelude::*;
use cellmosaic::solvers::{LogNormal, Ols};
use cellmosaic::{Matched, Names};
use proptest::collection::{hash_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn config() -> ProptestConfig {
    ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Whole numbers up to `most`, a third of them zero, with at least one in each row and column.
fn matrix(rows: usize, columns: usize, most: u32) -> impl Strategy<Value = DMatrix<f64>> {
    vec(prop_oneof![1 => Just(0), 2 => 1..=most], rows * columns).prop_map(move |values| {
        let values = DMatrix::from_vec(rows, columns, values).cast::<f64>();
        values.map_with_location(|row, column, value| value + f64::from(row % columns == column % rows))
    })
}

/// Names with separators, quotes, accents and the signs that start a formula.
fn names(len: usize) -> impl Strategy<Value = Names> {
    hash_set("[=@+]?q[a-c,;\"/ é-]{0,4}[0-9]", len).prop_map(|names| {
        let mut names = Vec::from_iter(names);
        names.sort();
        names.into()
    })
}

fn counts() -> impl Strategy<Value = Counts> {
    let parts = (2..12_usize, 2..12_usize)
        .prop_flat_map(|(rows, genes)| (matrix(rows, genes, 5000), names(rows), names(genes)));
    parts.prop_map(|(values, rows, genes)| Counts::from_dense(&values, rows, genes).unwrap())
}

/// Four spots and three types on twelve genes.
fn problem() -> impl Strategy<Value = (Spots, Signatures)> {
    (matrix(4, 12, 300), matrix(12, 3, 40)).prop_map(|(counts, means)| {
        let genes = Names::numbered("gene", 12);
        let spots = Spots::new(Counts::from_dense(&counts, Names::numbered("spot", 4), &genes).unwrap());
        (spots, Signatures::new(means.add_scalar(0.5), genes, ["T", "B", "NK"]).unwrap())
    })
}

/// Spots × types: the gradient of half the squared error.
fn gradient(spots: &Spots, signatures: &Signatures, weights: &Table) -> DMatrix<f64> {
    (weights.values() * signatures.values().transpose() - spots.counts().to_dense()) * signatures.values()
}

/// Checks that moving one weight a little, and not below zero, does not lower `loss`.
fn assert_is_minimum(weights: &[f64], loss: impl Fn(&[f64]) -> f64) {
    let step = 0.01 * weights.iter().sum::<f64>();
    for (index, change) in (0..weights.len()).flat_map(|index| [(index, step), (index, -step)]) {
        let mut moved = weights.to_vec();
        moved[index] = (moved[index] + change).max(0.0);
        assert!(loss(&moved) > loss(weights) - 1e-3, "{moved:?} is better than {weights:?}");
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_counts_come_back_from_a_table_either_way_round(counts in counts(), is_turned: bool) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("table.csv");
        let table = Table::new(counts.to_dense(), counts.rows(), counts.genes()).unwrap();
        write_table(&path, "", &if is_turned { table.transpose() } else { table }).unwrap();
        let genes_in = Some(if is_turned { GenesIn::Rows } else { GenesIn::Columns });
        let read = open_with(&path, &OpenOptions { genes_in, ..OpenOptions::default() }).unwrap();
        let read = read.into_spots(&SpotOptions::default()).unwrap().spots;
        prop_assert_eq!(read.counts(), &counts);
    }

    #[test]
    fn any_counts_come_back_from_an_h5ad(counts in counts()) {
        let folder = tempfile::tempdir().unwrap();
        write_spots(folder.path().join("spots.h5ad"), &Spots::new(counts.clone())).unwrap();
        let read = read_spots(folder.path().join("spots.h5ad")).unwrap();
        prop_assert_eq!(read.counts(), &counts);
    }

    #[test]
    fn the_entries_of_a_matrix_market_file_may_come_in_any_order(
        values in matrix(5, 7, 99),
        order in Just(Vec::from_iter(0..35_usize)).prop_shuffle(),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let mut text = "%%MatrixMarket matrix coordinate integer general\n7 5 35\n".to_owned();
        order.iter().for_each(|&at| writeln!(text, "{} {} {}", at / 5 + 1, at % 5 + 1, values[at]).unwrap());
        fs::write(folder.path().join("matrix.mtx"), text).unwrap();
        fs::write(folder.path().join("barcodes.tsv"), Names::numbered("spot", 5).join("\n")).unwrap();
        fs::write(folder.path().join("features.tsv"), Names::numbered("gene", 7).join("\n")).unwrap();
        prop_assert_eq!(read_spots(folder.path()).unwrap().counts().to_dense(), values);
    }

    #[test]
    fn matching_pairs_each_count_with_the_signature_of_its_gene(
        (spots, signatures) in problem(),
        theirs in proptest::sample::subsequence(Vec::from_iter(0..12_usize), 9..=12).prop_shuffle(),
    ) {
        let matched = Matched::new(&spots, &signatures.select_genes(&theirs)).unwrap();
        prop_assert_eq!(matched.n_genes(), theirs.len());
        let (given, genes) = (spots.counts().to_dense(), matched.signatures().genes());
        for (place, name) in genes.iter().enumerate() {
            let gene = signatures.genes().position(name).unwrap();
            prop_assert_eq!(matched.signatures().values().row(place), signatures.values().row(gene));
            let column = given.select_rows(matched.spot_indices()).column(gene).into_owned();
            prop_assert_eq!(matched.counts().to_dense().column(place).into_owned(), column);
        }
    }

    #[test]
    fn genes_of_one_name_are_added_up(values in matrix(3, 6, 50), genes in vec("[AB]", 6)) {
        let counts = Counts::from_dense(&values, ["a", "b", "c"], &genes).unwrap();
        for (name, total) in counts.genes().iter().zip(&counts.gene_totals()) {
            let columns = (0..6).filter(|&gene| genes[gene] == *name);
            prop_assert_eq!(*total, columns.map(|gene| values.column(gene).sum()).sum::<f64>());
        }
    }

    #[test]
    fn least_squares_leaves_no_gradient((spots, signatures) in problem()) {
        let weights = Ols::default().fit(&spots, &signatures, &Run::default()).unwrap().extras.coefficients;
        prop_assert!(gradient(&spots, &signatures, &weights).amax() < 1e-5);
    }

    #[test]
    fn nnls_meets_the_karush_kuhn_tucker_conditions((spots, signatures) in problem()) {
        let weights = Nnls::default().fit(&spots, &signatures, &Run::default()).unwrap().extras.coefficients;
        for (&weight, &slope) in weights.values().iter().zip(&gradient(&spots, &signatures, &weights)) {
            prop_assert!(weight >= 0.0 && slope > -1e-5 && (weight == 0.0 || slope < 1e-5));
        }
    }

    #[test]
    fn the_log_normal_fit_is_a_minimum((spots, signatures) in problem()) {
        let counts = spots.counts().to_dense().add_scalar(1.0);
        let spots = Spots::new(Counts::from_dense(&counts, spots.names(), signatures.genes()).unwrap());
        let method = LogNormal { background: 0.0, ..LogNormal::default() };
        let weights = method.fit(&spots, &signatures, &Run::default()).unwrap().extras.weights.transpose();
        for spot in 0..4 {
            assert_is_minimum(weights.column(spot), |weights| {
                let means = signatures.values() * DMatrix::from_column_slice(3, 1, weights);
                (0..12).map(|gene| (counts[(spot, gene)] / means[gene]).ln().powi(2)).sum()
            });
        }
    }
}
