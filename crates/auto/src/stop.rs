//! The test of convergence.

/// The χ² distance of a spot's step, times the root of its depth, that goes with a tolerance of 1.
const SPOT_DISTANCE: f64 = 30.0;
/// The values × states of a fit from which no further precision is afforded, and the most that is ever asked.
const SPARE_WORK: f64 = 2e7;
const TIGHTEST: f64 = 0.001;

/// When an iteration ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stop {
    pub(crate) tolerance: f64,
    pub(crate) max_steps: usize,
}

impl Stop {
    /// Whether a step whose squared changes in the shares of this many spots have this sum was the last.
    pub(crate) fn is_met(&self, squared_change: f64, n_spots: usize) -> bool {
        (squared_change / n_spots.max(1) as f64).sqrt() < self.tolerance
    }

    /// A tighter test where the model is all but exact, so that it would show, and the `work` of a step is little.
    pub(crate) fn tightened(self, inexactness: f64, work: usize) -> Self {
        let factor = inexactness.powi(2).max((work as f64 / SPARE_WORK).powi(2)).clamp(TIGHTEST, 1.0);
        Self { tolerance: factor * self.tolerance, ..self }
    }

    /// The tolerance of a pass that fits each spot apart.
    pub(crate) fn spot_tolerance(&self) -> f32 {
        (self.tolerance * SPOT_DISTANCE) as f32
    }
}
