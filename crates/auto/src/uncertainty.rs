//! Intervals and probabilities of presence.

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::{Constants, PlatformEffect};

const NORMAL_95TH_CENTILE: f32 = 1.645;

/// The errors of the roots of the shares, in which they are about even.
pub(crate) struct Errors<'a> {
    pub(crate) cells: &'a [f32],
    pub(crate) depths: &'a [f32],
    /// Each type's standard error from one count.
    pub(crate) counting: &'a [f64],
    pub(crate) platform: &'a PlatformEffect,
    pub(crate) constants: &'a Constants,
}

impl Errors<'_> {
    /// The lower ends, the upper ends and the probabilities of presence.
    pub(crate) fn describe(&self, shares: &DMatrix<f64>) -> [DMatrix<f64>; 3] {
        let (constants, excess) = (self.constants, self.platform.excess());
        let per_cell = (constants.cell_error * excess) as f32;
        let misfit =
            (excess * (constants.misfit_error + constants.platform_error * self.platform.foreignness())) as f32;
        let n_spots = shares.nrows();
        let [mut lower, mut upper, mut presence] = [(); 3].map(|()| DMatrix::zeros(n_spots, shares.ncols()));
        let columns = [&mut lower, &mut upper, &mut presence].map(|table| table.as_mut_slice().par_chunks_mut(n_spots));
        let [lowers, uppers, presences] = columns;
        (lowers, uppers, presences, self.counting).into_par_iter().enumerate().for_each(|(index, columns)| {
            let (lower, upper, presence, &counting) = columns;
            let counting = (constants.counting_error * counting * counting) as f32;
            for (spot, &share) in shares.column(index).iter().enumerate() {
                let (root, cells) = ((share as f32).sqrt(), self.cells[spot]);
                let variance = per_cell / cells + misfit + counting / self.depths[spot];
                let reach = NORMAL_95TH_CENTILE * variance.sqrt();
                lower[spot] = f64::from((root - reach).max(0.0).powi(2)).min(share);
                upper[spot] = f64::from((root + reach).min(1.0).powi(2)).max(share);
                let found = cells * share as f32;
                presence[spot] = f64::from(found / (found + 0.5));
            }
        });
        [lower, upper, presence]
    }
}
