//! Against the originals' outputs and scores, which live in the folder that `CELLMOSAIC_DATA` names.

use std::path::PathBuf;

use cellmosaic_core::{CellsPerSpot, Method, Names, Run, Signatures, Sources, Table};
use cellmosaic_io::{read_frame, read_reference, read_signatures, read_spots};
use cellmosaic_normalize::Profiles;
use cellmosaic_numeric::stats::quantile;
use cellmosaic_solvers::spatialdecon::{Errors, Segments, Weighting, reverse_deconvolve};
use cellmosaic_solvers::{Rctd, SpatialDecon, SpatialDeconExtras};
use nalgebra::DMatrix;

fn data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CELLMOSAIC_DATA").expect("CELLMOSAIC_DATA is not set")).join(path)
}

/// A table of the golden folder, turned so that its columns become rows. NA becomes NaN.
fn golden(file: &str) -> Table {
    let frame = read_frame(data("golden/spatialdecon").join(file)).unwrap();
    let columns: Vec<_> = frame.columns().collect();
    let value =
        |column: usize, row| columns[column].1.label(row).map_or(f64::NAN, |text| text.parse().unwrap_or(f64::NAN));
    let values = DMatrix::from_fn(columns.len(), frame.rows().len(), value);
    Table::new(values, Names::from_iter(columns.iter().map(|column| column.0)), frame.rows()).unwrap()
}

fn columns(table: &Table, names: &Names) -> Table {
    table.select_columns(&table.columns().locate(names, "columns").unwrap())
}

/// `found` on the rows and columns of `expected`.
fn aligned(found: &Table, expected: &Table) -> DMatrix<f64> {
    columns(found, expected.columns()).values().select_rows(&found.rows().locate(expected.rows(), "rows").unwrap())
}

/// Compares every entry that `expected` has, allowing `absolute` plus `relative` of it.
fn assert_near(found: &Table, expected: &Table, absolute: f64, relative: f64) {
    for (found, expected) in aligned(found, expected).iter().zip(expected.values()).filter(|pair| !pair.1.is_nan()) {
        assert!((found - expected).abs() <= absolute + relative * expected.abs(), "{found} is not {expected}");
    }
}

fn assert_same_outliers(found: &SpatialDeconExtras, residuals: &Table, genes: &Names) {
    let (residuals, mut outliers) = (columns(residuals, genes), found.outliers.clone());
    for (outliers, residuals) in outliers.iter_mut().zip(residuals.values().row_iter()) {
        outliers.sort_unstable();
        assert_eq!(*outliers, Vec::from_iter((0..genes.len()).filter(|&gene| residuals[gene].is_nan())));
    }
}

fn inputs() -> (Table, Table, SpatialDecon) {
    let genes = golden("weights.csv.gz").columns().iter().filter(|gene| *gene != "NegProbe").collect();
    let method = SpatialDecon {
        background: Some(1.0),
        errors: Errors::Original,
        residuals: true,
        tolerance: 1e-12,
        ..SpatialDecon::default()
    };
    (columns(&golden("normalized.csv.gz"), &genes), golden("safeTME.csv.gz"), method)
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn spatialdecon_matches_the_original_without_weights() {
    let (expression, profiles, method) = inputs();
    let profiles = columns(&profiles, expression.columns()).transpose();
    let scaled = profiles.values() * 2.0 / quantile(profiles.values().clone().as_mut_slice(), 0.99);
    let signatures = Signatures::new(scaled, profiles.rows(), profiles.columns()).unwrap();
    let found = method.fit_segments(&expression.clone().into(), &signatures, &Run::default()).unwrap().extras;
    assert_near(&found.weights, &golden("plain_beta_converged.csv"), 1e-5, 0.0);
    assert_near(&found.weights, &golden("plain_beta.csv"), 0.03, 0.0);
    assert_near(&found.standard_errors, &golden("plain_se.csv"), 0.0, 0.01);
    assert_near(&found.p_values, &golden("plain_p.csv"), 0.01, 0.0);
    assert_near(found.residuals.as_ref().unwrap(), &golden("plain_resids.csv.gz"), 0.01, 0.0);
    assert_same_outliers(&found, &golden("plain_resids.csv.gz"), expression.columns());
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn spatialdecon_matches_the_original_with_weights_tumour_and_merges() {
    let (expression, profiles, method) = inputs();
    let raw = golden("raw.csv.gz");
    let weights = Table::new(raw.values().map(|raw| Weighting::InverseSd.of(raw)), raw.rows(), raw.columns()).unwrap();
    assert_near(&weights, &golden("weights.csv.gz"), 1e-8, 0.0);

    let segments = read_frame(data("golden/spatialdecon/segments.csv")).unwrap();
    let (kinds, merges) =
        (segments.groups("AOI.name").unwrap(), read_frame(data("golden/spatialdecon/safeTME_merges.csv")).unwrap());
    let pure_tumour = (0..30).filter(|&at| kinds.label(at) == "Tumor").map(|at| segments.rows()[at].clone()).collect();
    let coarse = merges.groups("coarse").unwrap();
    let merge = (0..18).map(|at| (merges.rows()[at].clone(), coarse.label(at).to_owned())).collect();
    let nuclei = CellsPerSpot::Each(segments.numbers("nuclei").unwrap().into_iter().map(Some).collect());
    let given = Segments { raw: Some(raw), nuclei, ..expression.clone().into() };
    let (method, signatures) = (
        SpatialDecon { pure_tumour, tumour_profiles: 5, merge, ..method },
        Signatures::from_table(profiles.transpose()),
    );
    let found = method.fit_segments(&given, &signatures.unwrap(), &Run::default()).unwrap().extras;

    let our_names = |table: Table| {
        let names = Names::from_iter(table.columns().iter().map(|name| name.replace("tumor.", "pure tumour ")));
        Table::new(table.values().clone(), table.rows(), names).unwrap()
    };
    assert_near(
        found.tumour_profiles.as_ref().unwrap(),
        &our_names(golden("tumour_profiles.csv.gz").transpose()),
        1e-8,
        0.0,
    );
    assert_near(&found.fine_weights, &our_names(golden("full_beta_fine_converged.csv")), 1e-5, 0.0);
    assert_near(&found.fine_weights, &our_names(golden("full_beta_fine.csv")), 0.03, 0.0);
    assert_near(&found.weights, &golden("full_beta.csv"), 0.03, 0.0);
    // In two tumour segments with almost no immune cells, the original stops so far short that the proportions of
    // `full_beta_fine_converged` itself are 0.003 from its own. The converged weights, above, pin those two.
    let proportions = golden("full_prop_of_all.csv");
    let stopped_short =
        |at: &usize| ["ROI157.Tumor.C05", "ROI62.Tumor.C05"].iter().any(|end| proportions.rows()[*at].ends_with(end));
    let proportions = proportions.select_rows(&Vec::from_iter((0..30).filter(|at| !stopped_short(at))));
    assert_near(found.non_tumour_proportions.as_ref().unwrap(), &proportions, 2e-3, 0.0);
    assert_near(&found.standard_errors, &golden("full_se.csv"), 0.0, 0.01);
    assert_near(found.cell_counts.as_ref().unwrap(), &golden("full_cell_counts.csv"), 0.5, 0.0);
    assert_same_outliers(&found, &golden("full_resids.csv.gz"), expression.columns());
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn reverse_deconvolution_matches_the_original() {
    let found = reverse_deconvolve(&inputs().0, &golden("full_beta.csv"), Some(1.0), &Run::default()).unwrap().quality;
    let expected = columns(&golden("reverse.csv.gz").transpose(), &["cor", "resid_sd"].into());
    let expected = expected.select_rows(&expected.rows().locate(found.rows(), "genes").unwrap());
    assert_near(&Table::new(found.values().clone(), found.rows(), expected.columns()).unwrap(), &expected, 0.01, 0.0);
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn profiles_from_cells_match_the_original() {
    let (cells, labels) =
        (golden("profile_cells.csv.gz"), read_frame(data("golden/spatialdecon/profile_labels.csv")).unwrap());
    let settings = Profiles { equal_totals: true, least_genes: 11, least_rows: 6, ..Profiles::default() };
    let found = settings.of_table(&cells, &labels.groups("type").unwrap()).unwrap();
    let expected = golden("profile_expected.csv.gz").transpose();
    assert_eq!(found.n_types(), expected.columns().len());
    assert_near(&Table::new(found.values() * 5.0, found.genes(), found.types()).unwrap(), &expected, 1e-8, 0.0);
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn rctd_is_as_accurate_as_rctd_py_on_every_task() {
    let peers = std::fs::read_to_string(data("data/peers.csv")).unwrap();
    let rows: Vec<Vec<&str>> =
        peers.lines().map(|line| line.split(',').collect()).filter(|row: &Vec<_>| row[1] == "rctd").collect();
    assert!(!rows.is_empty());
    for row in rows {
        let file = |name: &str| data("data").join(row[0]).join(name);
        let sources = match file("reference.h5ad") {
            cells if cells.exists() => Sources::from(&read_reference(cells).unwrap()),
            _ => Sources::from(&read_signatures(file("signatures.csv")).unwrap()),
        };
        let fit = Rctd::default().fit(&read_spots(file("spots.h5ad")).unwrap(), sources, &Run::default()).unwrap();
        let truth = cellmosaic_io::read_table(file("truth.csv")).unwrap();
        let rmse = cellmosaic_eval::score(&truth, &fit.composition.rna_shares).unwrap().rmse;
        assert!(rmse <= 1.05 * row[2].parse::<f64>().unwrap(), "{}: {rmse}", row[0]);
    }
}
