use cellmosaic_core::nalgebra::{DMatrix, dmatrix};
use cellmosaic_core::rand::RngExt;
use cellmosaic_core::sprs::CsMat;
use cellmosaic_core::*;

fn counts(values: &DMatrix<f64>) -> Result<Counts> {
    Counts::from_dense(values, Names::numbered("spot", values.nrows()), Names::numbered("gene", values.ncols()))
}

/// Long-tailed whole counts.
fn raw() -> DMatrix<f64> {
    let mut stream = Run::default().stream("test", 0);
    DMatrix::from_fn(30, 50, |_, _| stream.random_range(-2.0..3.0_f64).exp().floor())
}

#[test]
fn a_bad_count_is_named_by_spot_and_gene() {
    for bad in [-1.0, f64::NAN, f64::INFINITY, 1e20] {
        let message = counts(&dmatrix![1.0, 2.0; 3.0, bad]).unwrap_err().to_string();
        assert!(message.contains(r#"row "spot1", column "gene1""#), "{message}");
    }
}

#[test]
fn logarithms_are_refused_and_other_fractions_are_not() {
    let (raw, totals) = (raw(), raw().column_sum());
    let check = |values: &DMatrix<f64>| counts(values)?.check_not_logarithms();
    let per_ten_thousand = raw.map_with_location(|spot, _, count| 1e4 * count / totals[spot]);
    for logarithms in [raw.map(f64::ln_1p), per_ten_thousand.map(f64::ln_1p), raw.map(|count| (count + 1.0).log2())] {
        assert!(matches!(check(&logarithms), Err(Error::LogScaled { .. })));
    }
    assert!(check(&per_ten_thousand).is_ok() && check(&(raw * 0.37)).is_ok());
}

#[test]
fn names_must_fit_and_be_unique() {
    assert!(matches!(Counts::from_dense(&dmatrix![1.0, 2.0], ["a"], ["x"]), Err(Error::Length { .. })));
    assert!(matches!(Counts::from_dense(&dmatrix![1.0; 2.0], ["a", "a"], ["x"]), Err(Error::RepeatedName { .. })));
    assert_eq!(Counts::from_dense(&dmatrix![1.0, 2.0], ["a"], ["x", "x"]).unwrap().to_dense(), dmatrix![3.0]);
    assert!(matches!(Signatures::new(dmatrix![1.0, 2.0], ["x"], ["T", "T"]), Err(Error::RepeatedName { .. })));
}

#[test]
fn a_matrix_stored_by_column_is_the_same_counts() {
    let by_column = CsMat::new_csc((2, 2), vec![0, 1, 3], vec![1, 0, 1], vec![3_u16, 4, 5]);
    let found = Counts::from_sparse(by_column.view(), Names::numbered("spot", 2), Names::numbered("gene", 2));
    assert_eq!(found.unwrap(), counts(&dmatrix![0.0, 4.0; 3.0, 5.0]).unwrap());
}

#[test]
fn selecting_agrees_with_the_dense_matrix() {
    let (rows, genes) = ([7, 2, 29], [40, 3, 11, 0]);
    let selected = counts(&raw()).unwrap().select(&rows, &genes);
    assert_eq!(selected.to_dense(), raw().select_rows(&rows).select_columns(&genes));
    assert_eq!(selected.genes()[0], "gene40");
}

#[test]
fn positions_must_be_finite_and_cover_the_spots() {
    assert!(matches!(Positions::new(dmatrix![0.0, f64::NAN], ["spot0"]), Err(Error::Value { .. })));
    assert!(Positions::new(dmatrix![0.0], ["spot0"]).is_err());
    let one = Positions::new(dmatrix![0.0, 1.0, 2.0], ["spot0"]).unwrap();
    assert!(matches!(Spots::new(counts(&raw()).unwrap()).with_positions(&one), Err(Error::UnknownName { .. })));
}

#[test]
fn a_reference_reports_unlabelled_cells_and_rare_types() {
    let cells = counts(&dmatrix![2.0; 9.0; 4.0; 7.0]).unwrap();
    let reference = Reference::from_labels(cells, [Some("T"), None, Some("T"), Some("B")]).unwrap();
    assert_eq!(reference.signatures().values(), &dmatrix![7.0, 3.0]);
    let notes: Vec<String> = reference.signatures().notes().iter().map(Note::to_string).collect();
    assert!(notes[0].ends_with(r#"2 ("B", "T")"#) && notes[1].ends_with(r#"1 ("spot1")"#), "{notes:?}");
    assert_eq!(reference.select_types(&[1]).unwrap().counts().rows(), &["spot0", "spot2"].into());
}

#[test]
fn streams_differ_by_seed_purpose_and_index_alone() {
    let first = |seed, purpose, index| Run::seeded(seed).stream(purpose, index).random::<u64>();
    assert_eq!(first(1, "a", 2), first(1, "a", 2));
    assert!([first(0, "a", 2), first(1, "b", 2), first(1, "a", 3)].iter().all(|&other| other != first(1, "a", 2)));
}
