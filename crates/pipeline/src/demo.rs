//! A whole run that needs no data.

use std::path::Path;

use cellmosaic_core::Run;
use cellmosaic_eval::Simulator;
use cellmosaic_io::{CellNumbers, Request, Source};

use crate::{ChosenMethod, DeconvolveJob, Outcome, Result, ScoreJob, ScoreSheet, SimulateJob};

const CELLS_PER_SPOT: f64 = 8.0;

/// Simulates a tissue, deconvolves it from its files and scores the result, as `cellmosaic demo` does.
///
/// The tissue has 1,600 spots, 2,000 genes and 12 types. It has a platform effect, and its cells are held out of the
/// reference. The simulated data and the result are both written into `out`.
///
/// # Errors
/// If the folder cannot be written, the method fails, or the run is cancelled.
pub fn demo(method: ChosenMethod, out: &Path, run: &Run) -> Result<(Outcome, ScoreSheet)> {
    // The task must not be written into a folder that will refuse the result.
    crate::destination::for_result(out, &[], false, run)?;
    let simulator = Simulator {
        spots: 1600,
        cells_per_spot: Some(CELLS_PER_SPOT),
        counts_per_spot: Some(3000.0),
        platform_effect: 0.5,
        ..Simulator::default()
    };
    SimulateJob { simulator, ..SimulateJob::default() }.run(out, run)?;

    let mut inputs = Request::new(out.join("spots.h5ad"), Source::Reference(out.join("reference.h5ad")));
    inputs.cells_per_spot = Some(CellNumbers::Mean(CELLS_PER_SPOT));
    let outcome = DeconvolveJob { method, ..DeconvolveJob::new(inputs) }.run(out, run)?;
    Ok((outcome, ScoreJob::new(out.join("truth.csv"), out).run()?))
}
