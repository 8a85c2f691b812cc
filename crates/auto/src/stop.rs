//! The test of convergence.

/// The χ² distance of a spot's step, times the root of its depth, that goes with a tolerance of 1.
const SPOT_DISTANCE: f64 = 3.0;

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

    /// The tolerance of a pass that fits each spot apart.
    pub(crate) fn spot_tolerance(&self) -> f32 {
        (self.tolerance * SPOT_DISTANCE) as f32
    }
}
