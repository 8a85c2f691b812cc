//! Intervals and probabilities of presence, from a model of the errors measured on spots of known composition.

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::constants::Constants;

const NORMAL_95TH_CENTILE: f32 = 1.645;
/// The share of the errors from cells and counting that is left when the model is exact.
const EXACT_ERROR: f64 = 0.1;
/// A type that fills a spot still has this much room for error.
const LEAST_ROOM: f32 = 0.05;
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
    pub(crate) inexactness: f64,
    pub(crate) constants: &'a Constants,
}

impl Errors<'_> {
    /// The lower and upper ends of 90% intervals.
    pub(crate) fn intervals(&self, shares: &DMatrix<f64>) -> [DMatrix<f64>; 2] {
        let (constants, n_spots) = (self.constants, shares.nrows());
        let doubt = EXACT_ERROR + (1.0 - EXACT_ERROR) * self.inexactness;
        let per_cell = (constants.cell_error * doubt) as f32;
        let misfit = constants.misfit_error * self.inexactness;
        let downwards = constants.downward_reach as f32;
        // A slide gains less than the labelled spots did themselves, so only a quarter of their gain is believed.
        let deviations = NORMAL_95TH_CENTILE * self.error_left.powf(0.125) as f32;
        let [mut lower, mut upper] = [(); 2].map(|()| DMatrix::zeros(n_spots, shares.ncols()));
        let [lowers, uppers] = [&mut lower, &mut upper].map(|table| table.as_mut_slice().par_chunks_mut(n_spots));
        (lowers, uppers, self.counting).into_par_iter().enumerate().for_each(|(index, (lower, upper, &counting))| {
            let shares = shares.column(index);
            let (counting, misfit) =
                ((constants.counting_error * doubt * counting) as f32, (misfit * shares.mean().sqrt()) as f32);
            for (spot, &exact) in shares.iter().enumerate() {
                let (root, room) = ((exact as f32).sqrt(), (1.0 - exact) as f32);
                // The errors of the shares' roots are about even.
                let variance = per_cell / self.cells[spot] + misfit + counting / self.depths[spot].sqrt();
                let reach = deviations * ((room + LEAST_ROOM) * variance).sqrt();
                lower[spot] = f64::from((root - downwards * reach).max(0.0).powi(2)).min(exact * (1.0 - ROUNDING));
                upper[spot] = f64::from((root + reach).powi(2)).max(exact * (1.0 + ROUNDING)).min(1.0);
            }
        });
        [lower, upper]
    }

    /// The probability that a spot holds a whole cell of a type.
    pub(crate) fn presence(&self, shares: &DMatrix<f64>) -> DMatrix<f64> {
        let mut presence = shares.clone();
        presence.as_mut_slice().par_chunks_mut(shares.nrows()).for_each(|column| {
            for (share, &cells) in column.iter_mut().zip(self.cells) {
                let (found, room) = (*share * f64::from(cells), 1.0 - *share + f64::from(LEAST_ROOM) / 2.0);
                *share = found / (found + self.constants.presence_cells * room);
            }
        });
        presence
    }
}
