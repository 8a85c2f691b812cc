//! Which sequences are positive in which tasks.

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Table, setting};

use crate::error::InFile;
use crate::tables::read_numbers;
use crate::{Error, Result};

/// The width of the step from 0 to 1 in a graded target, as a share of the threshold.
const SOFTNESS: f64 = 0.25;

/// The change of expression that counts as a response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    /// Up-regulation, as in Venegas (2024).
    #[default]
    Up,
    /// Down-regulation.
    Down,
    /// A change in either direction.
    Both,
}

impl Direction {
    /// How far a log2 fold change goes in this direction.
    pub(crate) fn response(self, change: f64) -> f64 {
        match self {
            Self::Up => change,
            Self::Down => -change,
            Self::Both => change.abs(),
        }
    }
}

/// Binary labels: 0 or 1 for each sequence (a row) and task (a column), or NaN if unknown. An unknown label is left out
/// of its task's loss and scores.
///
/// ```
/// use cellmosaic_core::{Table, nalgebra::dmatrix};
/// use cellmosaic_dna::{Direction, Labels};
///
/// let log2_changes = Table::new(dmatrix![1.0, 0.4], ["RD29A"], ["cold", "heat"])?;
/// let labels = Labels::from_fold_changes(&log2_changes, 1.0, Direction::Up)?;
/// assert_eq!(labels.table().values(), &dmatrix![1.0, 0.0]);
/// # Ok::<(), cellmosaic_dna::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Labels {
    table: Table,
    /// Targets from 0 to 1 that also say how near each gene came to responding.
    graded: Option<DMatrix<f64>>,
}

impl Labels {
    /// Takes a table of zeros and ones, with NaN for unknown.
    ///
    /// # Errors
    /// If it is empty, a name repeats, or it holds anything else.
    pub fn new(table: Table) -> Result<Self> {
        if table.values().iter().all(|value| value.is_nan()) {
            return Err(cellmosaic_core::Error::Empty { what: "labels" }.into());
        }
        table.rows().check_unique("sequence")?;
        table.columns().check_unique("task")?;
        let expected = "0 or 1, or NA if unknown (`deepcat labels` makes those from fold changes)";
        table.check_entries("label", expected, |value| value == 0.0 || value == 1.0 || value.is_nan())?;
        Ok(Self { table, graded: None })
    }

    /// Labels as positive the log2 fold changes that reach `threshold` in that direction; Venegas (2024) uses 1. NaN is
    /// unknown. The labels keep the fold changes, as with [`with_fold_changes`](Self::with_fold_changes).
    ///
    /// # Errors
    /// If the threshold is not above 0, the table is empty, or a name repeats.
    pub fn from_fold_changes(changes: &Table, threshold: f64, direction: Direction) -> Result<Self> {
        setting::positive("threshold", threshold)?;
        let label =
            |change: f64| if change.is_nan() { change } else { (direction.response(change) >= threshold).into() };
        Self::new(Table::new(changes.values().map(label), changes.rows(), changes.columns())?)?
            .with_fold_changes(changes)
    }

    /// Attaches the log2 fold changes from which the labels were made, so that a model can be trained on soft labels.
    ///
    /// The training target is then sigmoid(4 (change / threshold − 1)) in place of 0 or 1, and the model is still
    /// scored on the binary labels. A task's direction and threshold are inferred from its positives. A gene keeps its
    /// binary label if it has no fold change, or is negative despite a large one, for example because that was not
    /// significant.
    ///
    /// # Errors
    /// If `changes` lacks a task, or has none of the ids.
    pub fn with_fold_changes(self, changes: &Table) -> Result<Self> {
        let columns = changes.columns().locate(self.tasks(), "fold changes")?;
        let rows = changes.rows().positions(self.table.rows());
        if rows.iter().all(Option::is_none) {
            let cause = format!(
                "its ids look like {}, and the labels' like {}",
                changes.rows().examples(),
                self.table.rows().examples()
            );
            return Err(Error::data(cause, "give the fold changes that the labels were made from"));
        }
        let mut graded = self.values().clone();
        for (mut targets, column) in graded.column_iter_mut().zip(columns) {
            let own: Vec<f64> =
                rows.iter().map(|row| row.map_or(f64::NAN, |row| changes.column(column)[row])).collect();
            grade(targets.as_mut_slice(), &own);
        }
        Ok(Self { graded: Some(graded), ..self })
    }

    /// Reads a table whose first column holds the ids and whose header names the tasks. `NA` or an empty cell is
    /// unknown.
    ///
    /// # Errors
    /// As [`new`](Self::new), or if the file cannot be read.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(read_numbers(path.as_ref())?).in_file(path.as_ref())
    }

    /// The labels, with the ids and the tasks.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The names of the tasks.
    pub fn tasks(&self) -> &Names {
        self.table.columns()
    }

    #[doc(hidden)]
    pub fn values(&self) -> &DMatrix<f64> {
        self.table.values()
    }

    /// What to train on: the labels, or with `graded` their graded form if there is one.
    #[doc(hidden)]
    pub fn targets(&self, graded: bool) -> &DMatrix<f64> {
        self.graded.as_ref().filter(|_| graded).unwrap_or(self.values())
    }

    #[doc(hidden)]
    pub fn is_graded(&self) -> bool {
        self.graded.is_some()
    }

    #[doc(hidden)]
    pub fn select(&self, rows: &[usize]) -> Self {
        Self {
            table: self.table.select_rows(rows),
            graded: self.graded.as_ref().map(|graded| graded.select_rows(rows)),
        }
    }

    /// The rows whose label in a task is known, and whether each is positive.
    #[doc(hidden)]
    pub fn known(&self, task: usize) -> (Vec<usize>, Vec<bool>) {
        let labels = self.table.column(task).iter().enumerate();
        labels.filter(|(_, label)| !label.is_nan()).map(|(row, &label)| (row, label == 1.0)).unzip()
    }

    /// Whether a task has both positives and negatives.
    #[doc(hidden)]
    pub fn varies(&self, task: usize) -> bool {
        [0.0, 1.0].iter().all(|class| self.table.column(task).contains(class))
    }
}

/// Turns one task's labels into graded targets.
fn grade(labels: &mut [f64], changes: &[f64]) {
    let positives = || labels.iter().zip(changes).filter(|pair| *pair.0 == 1.0 && !pair.1.is_nan()).map(|pair| *pair.1);
    let direction = [Direction::Up, Direction::Down]
        .into_iter()
        .find(|direction| positives().all(|change| direction.response(change) > 0.0))
        .unwrap_or(Direction::Both);
    let threshold = positives().map(f64::abs).fold(f64::INFINITY, f64::min);
    if threshold == 0.0 || threshold.is_infinite() {
        return;
    }
    for (label, &change) in labels.iter_mut().zip(changes) {
        let excess = direction.response(change) / threshold - 1.0;
        if *label == 1.0 && excess >= 0.0 || *label == 0.0 && excess < 0.0 {
            *label = crate::scores::sigmoid(excess / SOFTNESS);
        }
    }
}

/// The sum and the number of the values that are not NaN.
pub(crate) fn known_total<'a>(values: impl IntoIterator<Item = &'a f64>) -> (f64, f64) {
    values
        .into_iter()
        .filter(|value| !value.is_nan())
        .fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0))
}

/// Each task's log-odds of a positive, kept finite by half a count on each side.
#[doc(hidden)]
pub fn log_odds(targets: &DMatrix<f64>) -> Vec<f32> {
    let odds = |(positives, known): (f64, f64)| (positives + 0.5) / (known - positives + 0.5);
    targets.column_iter().map(|task| odds(known_total(task)).ln() as f32).collect()
}

/// With its column's mean in place of each NaN, so that an unknown value is no evidence either way.
#[doc(hidden)]
pub fn filled(values: &DMatrix<f64>) -> DMatrix<f64> {
    let mut values = values.clone();
    for mut column in values.column_iter_mut() {
        let (sum, count) = known_total(column.iter());
        column.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = sum / count.max(1.0));
    }
    values
}
