//! Intervals and probabilities of presence, from a model of the errors measured on spots of known composition.

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::{AutoPlatform, Constants};

const NORMAL_95TH_CENTILE: f32 = 1.645;
/// The excess share and the spread at which half of the error from misfit is there.
const HALF_EXCESS: f64 = 0.1;
const HALF_SPREAD: f64 = 0.2;
/// Below about this many counts a spot, a wrong model need not show as excess scatter.
const REVEALING_DEPTH: f64 = 1000.0;
/// The share of the errors from cells and counting that is left when the model is exact.
const EXACT_ERROR: f64 = 0.05;
/// A type that fills a spot still has this much room for error.
const LEAST_ROOM: f32 = 0.05;
/// A type that is present with more than this probability has room for about one cell in its interval.
const TAIL: f32 = 0.05;
/// The shares are scaled to cells and back after the ends are set, and must still lie between them.
const ROUNDING: f64 = 1e-12;

/// What the errors depend on.
pub(crate) struct Errors<'a> {
    pub(crate) cells: &'a [f32],
    pub(crate) depths: &'a [f32],
    /// Each type's standard error from one count.
    pub(crate) counting: &'a [f64],
    /// The share of the labelled spots' squared error that their correction left; 1 if there were none.
    pub(crate) error_left: f64,
    pub(crate) platform: &'a AutoPlatform,
    pub(crate) constants: &'a Constants,
}

impl Errors<'_> {
    /// The lower ends, the upper ends and the probabilities of presence.
    pub(crate) fn describe(&self, shares: &DMatrix<f64>) -> [DMatrix<f64>; 3] {
        let (constants, n_spots) = (self.constants, shares.nrows());
        let (excess, spread) = (self.platform.excess(), self.platform.spread().powi(2));
        let depth = self.depths.iter().map(|&depth| f64::from(depth)).sum::<f64>() / n_spots as f64;
        let mismatch = spread / (spread + HALF_SPREAD.powi(2));
        let hidden = (1.0 + (depth / REVEALING_DEPTH).powi(2)).recip();
        let inexact = (excess / (excess + HALF_EXCESS)).max(hidden);
        let doubt = EXACT_ERROR + (1.0 - EXACT_ERROR) * inexact;
        let per_cell = (constants.cell_error * doubt) as f32;
        let misfit = constants.misfit_error * inexact * mismatch;
        let (downwards, even_odds) = (constants.downward_reach as f32, constants.presence_cells as f32);
        // A slide gains less than the labelled spots did themselves, so only a quarter of their gain is believed.
        let deviations = NORMAL_95TH_CENTILE * self.error_left.powf(0.125) as f32;
        let [mut lower, mut upper, mut presence] = [(); 3].map(|()| DMatrix::zeros(n_spots, shares.ncols()));
        let columns = [&mut lower, &mut upper, &mut presence].map(|table| table.as_mut_slice().par_chunks_mut(n_spots));
        let [lowers, uppers, presences] = columns;
        (lowers, uppers, presences, self.counting).into_par_iter().enumerate().for_each(|(index, columns)| {
            let ((lower, upper, presence, &counting), shares) = (columns, shares.column(index));
            let (counting, misfit) =
                ((constants.counting_error * doubt * counting) as f32, (misfit * shares.mean().sqrt()) as f32);
            let unseen = (constants.presence_unseen * inexact * shares.mean()) as f32;
            for (spot, &exact) in shares.iter().enumerate() {
                let (share, cells, room) = (exact as f32, self.cells[spot], (1.0 - exact) as f32);
                let found = cells * (share + unseen);
                let present = found / (found + even_odds * (room + LEAST_ROOM / 2.0)).max(f32::MIN_POSITIVE);
                // The errors of the shares' roots are about even.
                let variance = per_cell / cells + misfit + counting / self.depths[spot].sqrt();
                let reach = deviations * ((room + LEAST_ROOM) * variance).sqrt();
                let one_cell = if present > TAIL { doubt.sqrt() as f32 / cells } else { 0.0 };
                lower[spot] =
                    f64::from((share.sqrt() - downwards * reach).max(0.0).powi(2)).min(exact * (1.0 - ROUNDING));
                upper[spot] =
                    f64::from((share.sqrt() + reach).powi(2).max(one_cell)).max(exact * (1.0 + ROUNDING)).min(1.0);
                presence[spot] = f64::from(present);
            }
        });
        [lower, upper, presence]
    }
}
