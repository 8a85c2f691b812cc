//! The joint objective against finite differences, recovery of planted tissue, and awkward slides.

mod device;
mod fits;
mod from_cells;
mod gradients;
mod supervised;

use cellmosaic_core::Run;
use cellmosaic_eval::{Simulation, Simulator, SyntheticCells};

/// A shallow slide of types that are much alike, where neighbours have something to add.
fn tissue(spots: usize) -> Simulation {
    let run = Run::seeded(1);
    let signatures = SyntheticCells { genes: 120, types: 9, ..Default::default() }.signatures(&run).unwrap();
    let simulator = Simulator {
        spots,
        counts_per_spot: Some(150.0),
        platform_effect: 0.3,
        abundance_noise: 0.1,
        ..Default::default()
    };
    simulator.simulate(&signatures, &run).unwrap()
}
