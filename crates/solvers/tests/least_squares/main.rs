//! The solvers built on least squares and NMF, through their public interface.

mod awkward;
mod planted;

use cellmosaic_core::{DynMethod, Reference, Run};
use cellmosaic_eval::{Simulation, Simulator, SyntheticCells};
use cellmosaic_solvers::{Card, Dwls, NmfReg, Nnls, Ols, SpatialDwls, Spotlight};

fn solvers() -> Vec<Box<dyn DynMethod>> {
    vec![
        Box::new(Ols::default()),
        Box::new(Nnls::default()),
        Box::new(Dwls { searched_spots: 8, ..Dwls::default() }),
        Box::new(SpatialDwls::default()),
        Box::new(NmfReg { factors: Some(10), ..NmfReg::default() }),
        Box::new(Spotlight::default()),
        Box::new(Card::default()),
        Box::new(Card { free: true, imputed_per_spot: 2.0, ..Card::default() }),
    ]
}

/// A slide of known composition with no platform effect, and cells that vary little around the same signatures.
fn tissue(spots: usize, genes: usize, types: usize) -> (Simulation, Reference) {
    let cells = SyntheticCells { genes, types, cells_per_type: 40, biological_variation: 0.1, ..Default::default() };
    let run = Run::seeded(1);
    let signatures = cells.signatures(&run).unwrap();
    let simulator = Simulator { spots, platform_effect: 0.0, counts_per_spot: Some(5000.0), ..Default::default() };
    (simulator.simulate(&signatures, &run).unwrap(), cells.cells_of(&signatures, &run).unwrap())
}
