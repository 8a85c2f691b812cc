//! Intervals and probabilities of presence, from a model of the errors measured on spots of known composition.

use std::panic::RefUnwindSafe;
use std::sync::Arc;

use cellmosaic_core::{Intervals, Matched, Table};
use cellmosaic_numeric::vectorized;

use crate::constants::Constants;

const NORMAL_95TH_CENTILE: f32 = 1.645;
/// The fraction of the errors from cells and counting that is left when the model is exact.
const EXACT_ERROR: f64 = 0.1;
/// A type that fills a spot still has this much room for error.
const LEAST_ROOM: f32 = 0.05;

/// What the errors depend on, for the matched spots and types.
pub(crate) struct Errors<'a> {
    pub(crate) matched: &'a Matched,
    pub(crate) cells: &'a [f32],
    pub(crate) depths: &'a [f32],
    /// Each type's standard error from one count.
    pub(crate) counting: &'a [f64],
    /// The fraction of the labelled spots' squared error that their correction left; 1 if there were none.
    pub(crate) error_left: f64,
    pub(crate) inexactness: f64,
    pub(crate) constants: &'a Constants,
}

/// The variance of the root of a proportion p is (1 − p + [`LEAST_ROOM`]) times the sum of three terms, each the
/// product of a factor of the spot and one of the type. All are zero for what was not fitted.
struct Variances {
    of_spots: [Vec<f32>; 3],
    of_types: Vec<[f32; 3]>,
}

impl Variances {
    /// The table of `end(proportion, its root, the root's standard error)`.
    fn table(
        self: &Arc<Self>,
        proportions: &Table,
        end: impl Fn(f64, f32, f32) -> f64 + Send + Sync + RefUnwindSafe + 'static,
    ) -> Table {
        let variances = Arc::clone(self);
        proportions.derive(move |column, first, entries| {
            let [cells, misfit, counting] = variances.of_spots.each_ref().map(|of| &of[first..first + entries.len()]);
            let of_type = variances.of_types[column];
            vectorized(
                #[inline(always)]
                || {
                    for (((entry, cells), misfit), counting) in entries.iter_mut().zip(cells).zip(misfit).zip(counting)
                    {
                        let variance = cells * of_type[0] + misfit * of_type[1] + counting * of_type[2];
                        let room = (1.0 - *entry) as f32 + LEAST_ROOM;
                        *entry = end(*entry, (*entry as f32).sqrt(), (room * variance).sqrt());
                    }
                },
            );
        })
    }
}

impl Errors<'_> {
    /// 90% intervals of the `proportions` of a fit, given the `means` of the matched types.
    pub(crate) fn intervals(&self, proportions: &Table, means: &[f64]) -> Intervals {
        let Self { matched, constants, .. } = *self;
        let doubt = EXACT_ERROR + (1.0 - EXACT_ERROR) * self.inexactness;
        let of_type = |(mean, counting): (&f64, &f64)| {
            let misfit = constants.misfit_error * self.inexactness * mean.sqrt();
            [constants.cell_error * doubt, misfit, constants.counting_error * doubt * counting].map(|term| term as f32)
        };
        let variances = Arc::new(Variances {
            of_spots: [
                matched.by_given_spot(self.cells.iter().map(|cells| cells.recip())),
                matched.by_given_spot(std::iter::repeat(1.0)),
                matched.by_given_spot(self.depths.iter().map(|depth| depth.sqrt().recip())),
            ],
            of_types: matched.by_given_type(means.iter().zip(self.counting).map(of_type)),
        });
        // A slide gains less than the labelled spots did themselves, so only a quarter of their gain is believed.
        let up = NORMAL_95TH_CENTILE * self.error_left.powf(0.125) as f32;
        let down = up * constants.downward_reach as f32;
        let lower =
            move |exact: f64, root: f32, error: f32| f64::from((root - down * error).max(0.0).powi(2)).min(exact);
        let upper = move |exact: f64, root: f32, error: f32| f64::from((root + up * error).powi(2)).min(1.0).max(exact);
        Intervals { lower: variances.table(proportions, lower), upper: variances.table(proportions, upper) }
    }

    /// The probability that a spot holds a whole cell of a type.
    pub(crate) fn presence(&self, proportions: &Table) -> Table {
        let (cells, half_sure) =
            (self.matched.by_given_spot(self.cells.iter().copied()), self.constants.presence_cells);
        proportions.derive(move |_, first, entries| {
            for (entry, &cells) in entries.iter_mut().zip(&cells[first..]) {
                let (found, room) = (*entry * f64::from(cells), 1.0 - *entry + f64::from(LEAST_ROOM) / 2.0);
                *entry = found / (found + half_sure * room);
            }
        })
    }
}
