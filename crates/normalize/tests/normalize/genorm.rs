use cellmosaic_core::{Names, Run, Table};
use cellmosaic_normalize::*;
use cellmosaic_numeric::stats::variance;
use nalgebra::DMatrix;
use rand::RngExt;

/// Samples of very unequal depth; the noise of a gene grows with its index.
fn noisy(n_samples: usize, n_genes: usize, missing: f64, seed: u64) -> Table {
    let mut stream = Run::seeded(seed).stream("expression", 0);
    let values = DMatrix::from_fn(n_samples, n_genes, |sample, gene| {
        let noise = stream.random_range(-1.0..1.0) * 0.05 * (1 + gene) as f64;
        if stream.random_bool(missing) { f64::NAN } else { ((sample % 7 + gene % 5) as f64 + noise).exp2() }
    });
    Table::new(values, Names::numbered("sample", n_samples), Names::numbered("gene", n_genes)).unwrap()
}

fn variation_by_definition(table: &Table) -> DMatrix<f64> {
    let values = table.values();
    DMatrix::from_fn(values.ncols(), values.ncols(), |first, second| {
        let ratios = values.row_iter().map(|sample| (sample[first] / sample[second]).log2());
        variance(&Vec::from_iter(ratios.filter(|ratio| !ratio.is_nan()))).sqrt()
    })
}

#[test]
fn the_ranking_follows_the_definition_with_and_without_gaps() {
    for (n_genes, missing, seed) in [(3, 0.0, 1), (17, 0.2, 2), (200, 0.0, 3), (110, 0.1, 4)] {
        let table = noisy(30, n_genes, missing, seed);
        let (found, expected) = (GeNorm::default().rank(&table).unwrap(), variation_by_definition(&table));
        let order = table.columns().locate(found.genes(), "genes").unwrap();
        let expected = expected.select_rows(&order).select_columns(&order);
        assert!((found.pairwise_variation().values() - &expected).amax() < 1e-10);
        for size in 3..=n_genes {
            let stability = expected.view((0, 0), (size, size)).column_sum() / (size - 1) as f64;
            assert_eq!(stability.argmax().0, size - 1, "the last of the best {size} is their least stable");
            assert!((stability.mean() - found.mean_stability()[size - 1]).abs() < 1e-10);
        }
    }
}

#[test]
fn the_curve_compares_the_factors_of_neighbouring_sets() {
    let table = noisy(40, 8, 0.0, 5);
    let found = GeNorm::default().rank(&table).unwrap();
    let factors = |count| SizeFactors::housekeeping(&table, &found.best(count).unwrap()).unwrap().factors().clone();
    for count in 2..8 {
        let ratios = factors(count).zip_map(&factors(count + 1), |fewer, more| (fewer / more).log2());
        assert!((variance(ratios.as_slice()).sqrt() - found.variation()[count - 2]).abs() < 1e-12);
    }
    assert_eq!((found.enough_genes(Stability::USUAL_CUTOFF), found.enough_genes(1e-6)), (Some(3), None));
    assert_eq!(found.table().values()[(2, 3)], found.variation()[0]);
}

#[test]
fn a_single_pass_sorts_by_the_first_m_whatever_the_order_of_the_genes() {
    let table = noisy(20, 30, 0.0, 6);
    let settings = GeNorm { candidates: Some(12), ranking: Ranking::SinglePass };
    let found = settings.rank(&table).unwrap();
    assert!(found.initial().is_sorted() && found.genes().len() == 12);
    assert_eq!(settings.rank(&table.select_columns(&Vec::from_iter((0..30).rev()))).unwrap().genes(), found.genes());
}

#[test]
fn bad_tables_are_refused_by_name() {
    let message = |table: &Table| GeNorm::default().rank(table).unwrap_err().to_string();
    assert!(message(&noisy(1, 5, 0.0, 0)).contains("at least 3 genes and 2 samples"));
    assert!(message(&noisy(3, 9, 0.6, 0)).contains("measured in fewer than 2 samples"));
    let mut values = noisy(4, 4, 0.0, 0).into_values();
    values[(1, 2)] = 0.0;
    let with_zero = Table::new(values, Names::numbered("sample", 4), Names::numbered("gene", 4)).unwrap();
    assert!(message(&with_zero).contains(r#"row "sample1", column "gene2" is 0"#));
    assert_eq!(GeNorm::default().rank(&zeros_as_ones(&with_zero)).unwrap().genes().len(), 4);
}
