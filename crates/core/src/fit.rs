//! The result of any method.

use serde::{Deserialize, Serialize};

use crate::{Composition, Note, Table};

/// The convergence diagnostics of a fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Convergence {
    /// Whether the method's convergence test passed.
    pub converged: bool,
    /// The number of iterations (the maximum over spots, if they are fitted independently); 0 for a direct solution.
    pub steps: usize,
    /// `(iteration, objective)` pairs, where a lower objective is better. Empty if the method records none.
    pub trace: Vec<(usize, f64)>,
}

impl Convergence {
    /// The diagnostics of a direct solution, which takes no iterations.
    pub fn exact() -> Self {
        Self::after(0, true)
    }

    /// The diagnostics of an iterative fit that recorded no objective.
    pub fn after(steps: usize, converged: bool) -> Self {
        Self { converged, steps, trace: Vec::new() }
    }
}

/// The result of a method: a composition, convergence diagnostics, notes and method-specific results.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Fit<E = ()> {
    /// The cell types in each spot.
    pub composition: Composition,
    /// The convergence diagnostics.
    pub convergence: Convergence,
    /// Information and warnings from the fit, such as the genes and spots that were left out.
    pub notes: Vec<Note>,
    /// The results that are specific to the method.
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
