//! End-to-end tests of the facade.

mod awkward;
mod pipeline;
mod properties;
mod repeatable;
mod studies;

use std::panic::{AssertUnwindSafe, catch_unwind};

use cellmosaic::eval::Simulation;
use cellmosaic::pipeline::{ChosenMethod, METHODS};
use cellmosaic::prelude::*;

/// A small tissue with four types, and a reference of other cells, as noisy and as alike as real ones.
fn tissue(spots: usize) -> (Simulation, Reference) {
    tissue_of(spots, SyntheticCells { counts_per_cell: 1500.0, ..Default::default() })
}

fn tissue_of(spots: usize, cells: SyntheticCells) -> (Simulation, Reference) {
    let run = Run::seeded(5);
    let cells = SyntheticCells { genes: 120, types: 4, cells_per_type: 60, ..cells };
    let simulator = Simulator { spots, cells_per_spot: Some(8.0), platform_effect: 0.1, ..Default::default() };
    let tissue = simulator.simulate(&cells.reference(&run).unwrap(), &run).unwrap();
    let reference = tissue.reference.clone().unwrap();
    (tissue, reference)
}

/// The method of this name. Those that train for seconds get smaller networks and fewer steps.
fn quick(name: &str) -> ChosenMethod {
    let changes = match name {
        "gnn-deconvolver" => "mixtures=400 components=30 width=32 epochs=60 edge_shares=0.1",
        "dstg" => "mixtures=400",
        "scaden" => "mixtures=1500 width=32 training.epochs=8 training.rate=0.01",
        "destvi" => "hidden=32 reference_steps=100 spatial_steps=150",
        _ => "",
    };
    let changes = Vec::from_iter(changes.split_whitespace().map(|change| change.parse().unwrap()));
    ChosenMethod::named(name, &changes).unwrap()
}

/// Runs `check` on every method of this build, and names all those that fail it.
fn for_every_method(check: impl Fn(&ChosenMethod)) {
    let built = METHODS.iter().filter(|entry| entry.missing_feature().is_none());
    let fails = |method: &ChosenMethod| {
        println!("{}:", method.name());
        catch_unwind(AssertUnwindSafe(|| check(method))).is_err()
    };
    let methods = built.map(|entry| quick(entry.name));
    let failed = Vec::from_iter(methods.filter(fails).map(|method| method.name()));
    assert!(failed.is_empty(), "failed: {failed:?}");
}
