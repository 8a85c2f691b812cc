//! Planted compositions come back, and each further input helps.

use cellmosaic_auto::AutoPlatform;
use cellmosaic_core::{CellsPerSpot, Counts, Names, Positions};

use super::*;

#[test]
fn exact_mixtures_of_any_shares_are_not_bent() {
    let signatures = signatures();
    let truth = DMatrix::from_fn(100, 6, |spot, index| 1.0 + ((spot * 7 + index * 3) % 11).pow(2) as f64);
    let counts = (&truth * signatures.values().transpose()).map(f64::round);
    let spots = Spots::new(Counts::from_dense(&counts, Names::numbered("s", 100), signatures.genes()).unwrap());
    let error = rmse(&Table::new(truth, spots.names(), signatures.types()).unwrap(), &fit(&spots, &signatures));
    // What is left is the floor of half a percent, and rounding.
    assert!(error < 0.003, "{error}");
}

#[test]
fn a_platform_effect_is_found_and_removed() {
    let signatures = signatures();
    let slide = mixtures(&scaled(&signatures, |gene, _| (1.1 * (gene as f64 * 2.4).sin()).exp()), 5000.0, 2);
    let fit = fit(slide.spots(), &signatures);
    assert!(fit.extras.platform.spread() > 0.7);
    // Guessing the mean gives 0.26.
    assert!(rmse(slide.truth(), &fit) < 0.04, "{}", rmse(slide.truth(), &fit));
}

#[test]
fn neighbours_are_used_only_if_they_are_alike() {
    let (signatures, run) = (signatures(), Run::default());
    let slide = mixtures(&signatures, 2000.0, 3);
    let placed = |x: &dyn Fn(usize) -> f64| {
        let places = DMatrix::from_fn(200, 2, |spot, axis| if axis == 0 { x(spot) } else { 0.0 });
        let spots = slide.spots().clone().with_positions(&Positions::new(places, slide.spots().names()).unwrap());
        Auto::default().fit(&spots.unwrap(), &signatures, &run).unwrap().extras.borrowed
    };
    let commonest = |spot: usize| slide.truth().values().row(spot).transpose().argmax().0;
    assert!(placed(&|spot| spot as f64) < 0.15);
    assert!(placed(&|spot| (1000 * commonest(spot) + spot) as f64) > 0.7);
}

/// A slide on which the first type's cells hold three times the RNA that the signatures say. It is deep
/// enough for that, not counting noise, to be the error.
fn with_a_large_type(seed: u64) -> LabelledSpots {
    mixtures(&scaled(&signatures(), |_, index| if index == 0 { 3.0 } else { 1.0 }), 50_000.0, seed)
}

#[test]
fn labelled_spots_correct_a_wrong_cell_size() {
    let (signatures, slide) = (signatures(), with_a_large_type(4));
    let taught = fit(slide.spots(), Sources::from(&signatures).with_labelled(with_a_large_type(5)));
    let [with, without] = [taught, fit(slide.spots(), &signatures)].map(|fit| rmse(slide.truth(), &fit));
    assert!(with < 0.5 * without, "{with} {without}");
}

#[test]
fn nuclei_correct_a_wrong_cell_size_even_with_some_missing() {
    let (signatures, slide) = (signatures(), with_a_large_type(4));
    let cells = slide.truth().values().column_sum();
    let nuclei = cells.iter().enumerate().map(|(spot, &cells)| (spot % 3 > 0).then_some(cells)).collect();
    let counted = fit(&slide.spots().clone().with_cells_per_spot(CellsPerSpot::Each(nuclei)).unwrap(), &signatures);
    let [with, without] = [&counted, &fit(slide.spots(), &signatures)].map(|fit| rmse(slide.truth(), fit));
    assert!(with < 0.5 * without, "{with} {without}");
    assert!((counted.composition.abundance.unwrap().values().row(1).sum() - cells[1]).abs() < 1e-4);
}

#[test]
fn a_saved_platform_effect_gives_the_same_fit() {
    let run = Run::default();
    let reference =
        SyntheticCells { genes: 150, types: 4, cells_per_type: 40, ..Default::default() }.reference(&run).unwrap();
    let slide = Mixtures { spots: 80, ..Default::default() }.draw(&reference, &run).unwrap();
    let first = fit(slide.spots(), &reference);
    let mut saved = serde_json::to_value(&first.extras.platform).unwrap();
    let fit_with = |saved: &serde_json::Value| {
        let platform: AutoPlatform = serde_json::from_value(saved.clone()).unwrap();
        Auto::default().fit_with(slide.spots(), &reference, &platform, &run)
    };
    assert_eq!(fit_with(&saved).unwrap(), first);
    saved["factors"].as_array_mut().unwrap().pop();
    assert!(fit_with(&saved).unwrap_err().to_string().contains("factors of the platform effect"));
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let run = Run::default();
    let reference =
        SyntheticCells { genes: 150, types: 4, cells_per_type: 40, ..Default::default() }.reference(&run).unwrap();
    let [slide, labelled] =
        [1, 2].map(|seed| Mixtures { spots: 100, ..Default::default() }.draw(&reference, &Run::seeded(seed)).unwrap());
    let sources = Sources::from(&reference).with_labelled(labelled);
    let [one, three] = [1, 3].map(|threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| fit(slide.spots(), &sources))
    });
    assert_eq!(one, three);
}
