//! End-to-end tests of the facade.

mod awkward;
mod pipeline;
mod repeatable;

use std::panic::{AssertUnwindSafe, catch_unwind};

use cellmosaic::eval::Simulation;
use cellmosaic::pipeline::{ChosenMethod, METHODS};
use cellmosaic::prelude::*;

/// A small tissue with four types, and a reference of other cells.
fn tissue(spots: usize) -> (Simulation, Reference) {
    let run = Run::seeded(5);
    // Quiet cells, so that 120 genes are enough for even the least squares methods to tell the types apart.
    let cells = SyntheticCells {
        genes: 120,
        types: 4,
        cells_per_type: 60,
        counts_per_cell: 10_000.0,
        biological_variation: 0.1,
        ..Default::default()
    };
    let simulator = Simulator { spots, cells_per_spot: Some(8.0), platform_effect: 0.1, ..Default::default() };
    let tissue = simulator.simulate(&cells.reference(&run).unwrap(), &run).unwrap();
    let reference = tissue.reference.clone().unwrap();
    (tissue, reference)
}

/// Runs `check` on every method of this build, and names all those that fail it.
fn for_every_method(check: impl Fn(&ChosenMethod)) {
    let built = METHODS.iter().filter(|entry| entry.missing_feature().is_none());
    let fails = |method: &ChosenMethod| {
        println!("{}:", method.name());
        catch_unwind(AssertUnwindSafe(|| check(method))).is_err()
    };
    let methods = built.map(|entry| entry.with_settings(&[]).unwrap());
    let failed = Vec::from_iter(methods.filter(fails).map(|method| method.name()));
    assert!(failed.is_empty(), "failed: {failed:?}");
}
