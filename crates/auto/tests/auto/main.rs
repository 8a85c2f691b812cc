//! `Auto` on planted truth, on awkward input and on real tasks.

mod awkward;
mod real;
mod recovery;
mod trust;

use cellmosaic_auto::{Auto, AutoExtras};
use cellmosaic_core::{Fit, LabelledSpots, Method, Run, Signatures, Sources, Spots, Table};
use cellmosaic_eval::mixtures::Mixtures;
use cellmosaic_eval::{SyntheticCells, score};
use nalgebra::DMatrix;

fn signatures() -> Signatures {
    SyntheticCells { genes: 300, types: 6, ..Default::default() }.signatures(&Run::seeded(1)).unwrap()
}

/// Mixtures of cells that are all of their type's size.
fn mixtures(signatures: &Signatures, depth: f64, seed: u64) -> LabelledSpots {
    let design = Mixtures { spots: 200, counts_per_spot: Some(depth), size_variation: 0.0, ..Default::default() };
    design.draw(signatures, &Run::seeded(seed)).unwrap()
}

/// The signatures times `factor(gene, type)`.
fn scaled(signatures: &Signatures, factor: impl Fn(usize, usize) -> f64) -> Signatures {
    let values: DMatrix<f64> = signatures.values().map_with_location(|gene, index, value| value * factor(gene, index));
    Signatures::new(values, signatures.genes(), signatures.types()).unwrap()
}

fn fit(spots: &Spots, source: impl Into<Sources>) -> Fit<AutoExtras> {
    Auto::default().fit(spots, source, &Run::default()).unwrap()
}

fn rmse(truth: &Table, fit: &Fit<AutoExtras>) -> f64 {
    score(truth, fit.proportions()).unwrap().rmse
}
