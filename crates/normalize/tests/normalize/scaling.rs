use cellmosaic_core::{Counts, Groups, Names, Reference, Scale, Table};
use cellmosaic_normalize::*;
use nalgebra::{DMatrix, dmatrix};

fn table(values: DMatrix<f64>) -> Table {
    let (rows, columns) = (Names::numbered("s", values.nrows()), Names::numbered("g", values.ncols()));
    Table::new(values, rows, columns).unwrap()
}

fn assert_near(found: &DMatrix<f64>, expected: DMatrix<f64>) {
    assert!((found - &expected).iter().all(|error| error.abs() < 1e-12), "{found} is not {expected}");
}

#[test]
fn every_scaling_undoes_a_difference_in_depth() {
    let deep = table(dmatrix![1.0, 2.0, 3.0, 4.0; 4.0, 8.0, 12.0, 16.0]);
    let housekeeping = SizeFactors::housekeeping(&deep, &["g0", "g3"].into());
    for factors in [SizeFactors::total(&deep), SizeFactors::quantile(&deep, 0.75), housekeeping].map(Result::unwrap) {
        let expected = dmatrix![2.0, 4.0, 6.0, 8.0; 2.0, 4.0, 6.0, 8.0];
        let counts = Counts::from_dense(deep.values(), deep.rows(), deep.columns()).unwrap();
        assert_near(&factors.apply_to_counts(&counts).unwrap().to_dense(), expected.clone());
        assert_near(factors.apply(&deep).unwrap().values(), expected);
    }
    assert_eq!(SizeFactors::quantile(&deep, 0.75).unwrap().statistics()[0], 3.25);
}

#[test]
fn a_quartile_of_zero_is_refused() {
    let error = SizeFactors::quantile(&table(dmatrix![0.0, 0.0, 0.0, 0.0, 9.0]), 0.75).unwrap_err();
    assert!(error.to_string().contains(r#"the 0.75 quantile of sample "s0" is 0"#));
}

#[test]
fn a_missing_housekeeping_value_does_not_pass_for_a_shallow_sample() {
    let gapped = table(dmatrix![1.0, 1000.0; 1.0, f64::NAN]);
    assert_near(
        SizeFactors::housekeeping(&gapped, gapped.columns()).unwrap().table().select_columns(&[1]).values(),
        dmatrix![1.0; 1.0],
    );
}

#[test]
fn cycles_logarithms_and_probes_are_as_worked_by_hand() {
    let quantities = from_cycles(&table(dmatrix![20.0, 23.0]), 2.0).unwrap();
    assert_near(log2(&quantities, 0.0).unwrap().values(), dmatrix![-20.0, -23.0]);
    assert!(log2(&table(dmatrix![0.0]), 0.0).is_err() && from_cycles(&quantities, 1.0).is_err());
    let genes = collapse_probes(&table(dmatrix![2.0, 5.0, 8.0]), &Groups::from_labels(["x", "y", "x"])).unwrap();
    assert_near(genes.values(), dmatrix![4.0, 5.0]);
}

#[test]
fn each_pool_has_its_own_background_and_factors() {
    let all = table(dmatrix![10.0, 1.0, 4.0, 10.0, 3.0; 10.0, 4.0, 16.0, 10.0, 3.0]);
    let pools = Groups::from_labels(["a", "a", "a", "b", "b"]);
    let (genes, negatives) = Negatives::split(&all, &["g1", "g2", "g4"].into(), Some(&pools)).unwrap();
    assert_near(negatives.background().table(genes.columns()).unwrap().values(), dmatrix![2.5, 3.0; 10.0, 3.0]);
    let (genes, negatives) = negatives.normalize(&genes).unwrap();
    assert_near(genes.values(), dmatrix![20.0, 10.0; 5.0, 10.0]);
    assert_near(negatives.background().levels().values(), dmatrix![5.0, 3.0; 5.0, 3.0]);
    let error = Negatives::split(&all, &["g1"].into(), Some(&pools)).unwrap_err();
    assert!(error.to_string().contains(r#""b" is missing from the pools that have a negative probe"#));
}

#[test]
fn median_profiles_are_the_same_from_a_table_and_from_sparse_cells() {
    let values = dmatrix![0.0, 2.0, 9.0; 4.0, 2.0, 0.0; 0.0, 8.0, 1.0; 2.0, 2.0, 6.0; 0.0, 4.0, 2.0];
    let (cells, labels) = (table(values), Groups::from_labels(["a", "a", "a", "b", "b"]));
    let counts = Counts::from_dense(cells.values(), cells.rows(), cells.columns()).unwrap();
    let medians = Profiles { average: Average::Median, ..Profiles::default() };
    let found = medians.of_reference(&Reference::new(counts, labels.clone()).unwrap()).unwrap();
    assert_near(found.values(), dmatrix![0.0, 1.0; 2.0, 3.0; 1.0, 4.0]);
    assert_eq!(found, medians.of_table(&cells, &labels).unwrap());

    let equal = Profiles { equal_medians: true, ..medians }.of_table(&cells, &labels).unwrap();
    assert_near(equal.values(), dmatrix![0.0, 1.0 / 3.0; 2.0, 1.0; 1.0, 4.0 / 3.0]);
    assert_eq!(equal.scale(), Scale::Relative);
}

#[test]
fn filters_drop_shallow_cells_small_types_and_unclear_labels() {
    let cells = table(dmatrix![2.0, 2.0; 4.0, 4.0; 9.0, 0.0; 1.0, 1.0; 1.0, 1.0; 1.0, 1.0]);
    let labels = Groups::from_labels(["T", "T", "T", "B", "Doublets", "Doublets"]);
    let filters = Profiles { least_genes: 2, least_rows: 2, drop_unclear_labels: true, ..Profiles::default() };
    let found = filters.of_table(&cells, &labels).unwrap();
    assert_near(found.values(), dmatrix![3.0; 3.0]);
    assert_eq!(found.notes().len(), 2);
}
