//! The result of any method.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Composition, Groups, Names, Note, Table};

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

/// A method's own results, which can list themselves in a form that any writer understands.
pub trait Extras {
    /// The results worth saving.
    fn outputs(&self) -> Vec<Output>;
}

impl Extras for () {
    fn outputs(&self) -> Vec<Output> {
        Vec::new()
    }
}

impl Extras for Vec<Output> {
    fn outputs(&self) -> Vec<Output> {
        self.clone()
    }
}

/// One named extra result.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// A name in `snake_case`, fit to be the stem of a file.
    pub name: &'static str,
    /// One sentence on what it holds.
    pub description: &'static str,
    /// The result.
    pub data: OutputData,
}

impl Output {
    /// Names a table, a number or any other [`OutputData`].
    pub fn new(name: &'static str, description: &'static str, data: impl Into<OutputData>) -> Self {
        Self { name, description, data: data.into() }
    }
}

/// The forms that an extra result can take.
#[derive(Clone, Debug, PartialEq)]
pub enum OutputData {
    /// A table. If its rows are spots, it has every spot, in order.
    Table(Table),
    /// A label for each named row.
    Labels(Names, Groups),
    /// One number.
    Number(f64),
    /// A trained model that can serve another slide, as the bytes of a safetensors file.
    Model(Arc<[u8]>),
}

impl From<&Table> for OutputData {
    fn from(table: &Table) -> Self {
        Self::Table(table.clone())
    }
}

impl From<f64> for OutputData {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}
