//! The result of any method.

use serde::{Deserialize, Serialize};

use crate::{Composition, Note, Table};

/// How a fit was reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Convergence {
    /// Whether the method's convergence test passed.
    pub converged: bool,
    /// The steps taken (by the slowest spot, where spots are fitted apart); 0 for a direct solution.
    pub steps: usize,
    /// `(step, objective)` along the way, lower being better. Empty if the method tracks none.
    pub trace: Vec<(usize, f64)>,
}

impl Convergence {
    /// A direct solution, with nothing to converge.
    pub fn exact() -> Self {
        Self::after(0, true)
    }

    /// An iteration with no recorded objective.
    pub fn after(steps: usize, converged: bool) -> Self {
        Self { converged, steps, trace: Vec::new() }
    }
}

/// A composition, how it was reached, and the method's own extra results.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fit<E = ()> {
    /// The cell types in each spot.
    pub composition: Composition,
    /// How the fit went.
    pub convergence: Convergence,
    /// What was kept, dropped or doubted on the way.
    pub notes: Vec<Note>,
    /// What only this method gives.
    pub extras: E,
}

impl<E> Fit<E> {
    /// A fit from its parts. A method makes its own with [`Matched::finish`](crate::Matched::finish).
    pub fn new(composition: Composition, convergence: Convergence, notes: Vec<Note>, extras: E) -> Self {
        Self { composition, convergence, notes, extras }
    }

    /// The spots × types proportions.
    pub fn proportions(&self) -> &Table {
        &self.composition.proportions
    }

    /// The same fit with its extras changed by `change`.
    pub fn map_extras<T>(self, change: impl FnOnce(E) -> T) -> Fit<T> {
        let Self { composition, convergence, notes, extras } = self;
        Fit { composition, convergence, notes, extras: change(extras) }
    }
}
