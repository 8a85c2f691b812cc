//! Small, empty and extreme input gives a sound answer or a message.

use cellmosaic_core::{CellsPerSpot, Counts, Error, Names, Positions, Reference, Status};
use nalgebra::dmatrix;

use super::*;

fn counts(values: &DMatrix<f64>) -> Counts {
    Counts::from_dense(values, Names::numbered("s", values.nrows()), Names::numbered("g", values.ncols())).unwrap()
}

fn assert_sound(fit: &Fit<AutoExtras>) {
    let (shares, intervals) = (fit.proportions().values(), fit.composition.intervals.as_ref().unwrap());
    for (row, status) in shares.row_iter().zip(&fit.composition.status) {
        assert!((row.sum() - f64::from(status.is_fitted())).abs() < 1e-9 && *status != Status::Unexplained);
    }
    let (lower, upper) = (intervals.lower.values(), intervals.upper.values());
    assert!((0..shares.len()).all(|entry| lower[entry] <= shares[entry] && shares[entry] <= upper[entry]));
    let extras = &fit.extras;
    for table in [&extras.presence, &extras.fit_score, &extras.unexplained, &intervals.upper] {
        assert!(table.values().iter().all(|value| (0.0..=1.0).contains(value)), "{table:?}");
    }
    assert!(extras.self_test.values().iter().chain(extras.unexplained_genes.values()).all(|value| value.is_finite()));
}

#[test]
fn every_tiny_shape_and_scale_is_fitted() {
    for shape in 0..27 {
        let [n_spots, n_genes, n_types] = [[1, 2, 40][shape % 3], [1, 2, 9][shape / 3 % 3], [1, 2, 5][shape / 9]];
        for (depth, size) in [(1.0, 1.0), (1e13, 1e-12), (1e-4, 1e13)] {
            let values = DMatrix::from_fn(n_spots, n_genes, |spot, gene| depth * ((1 + spot + 2 * gene) % 4) as f64);
            let cells = DMatrix::from_fn(n_types, n_genes, |cell, gene| size * ((1 + cell * 2 + gene) % 3) as f64);
            let reference = Reference::from_labels(counts(&cells), (0..n_types).map(|index| Some(format!("t{index}"))));
            let places = Positions::new(DMatrix::zeros(n_spots, 2), Names::numbered("s", n_spots)).unwrap();
            let (spots, reference) = (Spots::new(counts(&values)).with_positions(&places).unwrap(), reference.unwrap());
            assert_sound(&fit(&spots, &reference));
            assert_sound(&fit(&spots, reference.signatures()));
        }
    }
}

#[test]
fn spots_with_no_counts_or_nuclei_keep_their_rows() {
    let signatures = Signatures::new(dmatrix![9.0, 1.0; 1.0, 9.0], Names::numbered("g", 2), ["A", "B"]).unwrap();
    let spots = Spots::new(counts(&dmatrix![90.0, 10.0; 0.0, 0.0; 10.0, 90.0]));
    let fit =
        fit(&spots.with_cells_per_spot(CellsPerSpot::Each([Some(0.0), None, Some(3.0)].into())).unwrap(), &signatures);
    assert_sound(&fit);
    assert_eq!(fit.composition.status, [Status::Fitted, Status::NoCounts, Status::Fitted]);
    assert!(fit.proportions().get("s0", "A").unwrap() > 0.9);
}

#[test]
fn labelled_spots_of_other_types_are_refused() {
    let signatures = signatures();
    let slide = mixtures(&signatures, 500.0, 9);
    let renamed =
        Table::new(slide.truth().values().clone(), slide.spots().names(), Names::numbered("other", 6)).unwrap();
    let sources =
        Sources::from(&signatures).with_labelled(LabelledSpots::new(slide.spots().clone(), &renamed).unwrap());
    assert!(matches!(Auto::default().fit(slide.spots(), sources, &Run::default()), Err(Error::UnknownName { .. })));
}

#[test]
fn a_bad_setting_or_a_cancelled_run_stops_the_fit() {
    let signatures = signatures();
    let (slide, run) = (mixtures(&signatures, 500.0, 9), Run::default());
    let bad = Auto { states_per_type: 0, ..Auto::default() };
    assert!(matches!(bad.fit(slide.spots(), &signatures, &run), Err(Error::Setting { .. })));
    let canceller = run.canceller();
    let run = run.on_progress(move |at| {
        if at.stage == "first pass" {
            canceller.cancel();
        }
    });
    assert!(matches!(Auto::default().fit(slide.spots(), &signatures, &run), Err(Error::Cancelled)));
}
