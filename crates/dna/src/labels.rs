//! Which sequences are positive in which tasks.

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Table, setting};

use crate::Result;
use crate::error::InFile;

/// The change of expression that counts as a response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    /// A rise, as in the dissertation.
    #[default]
    Up,
    /// A fall.
    Down,
    /// Either.
    Both,
}

/// A 0 or a 1 for each sequence (a row) and task (a column).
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
pub struct Labels(Table);

impl Labels {
    /// Takes a table of zeros and ones.
    ///
    /// # Errors
    /// If it is empty, a name repeats, or it holds anything else.
    pub fn new(table: Table) -> Result<Self> {
        let expected = "0 or 1 (`deepcat labels` makes those from fold changes)";
        check(&table, "label", expected, |value| value == 0.0 || value == 1.0)?;
        Ok(Self(table))
    }

    /// Marks the log2 fold changes that reach `threshold` in that direction. The dissertation's is 1.
    ///
    /// # Errors
    /// If the threshold is not above 0, the table is empty, a name repeats, or a change is not a number.
    pub fn from_fold_changes(changes: &Table, threshold: f64, direction: Direction) -> Result<Self> {
        setting::positive("threshold", threshold)?;
        check(changes, "fold change", "a number", |value| !value.is_nan())?;
        let responds = |change: f64| match direction {
            Direction::Up => change >= threshold,
            Direction::Down => change <= -threshold,
            Direction::Both => change.abs() >= threshold,
        };
        Ok(Self(Table::new(
            changes.values().map(|change| f64::from(responds(change))),
            changes.rows(),
            changes.columns(),
        )?))
    }

    /// Reads a table whose first column holds the ids and whose header names the tasks.
    ///
    /// # Errors
    /// As [`new`](Self::new), or if the file cannot be read.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(cellmosaic_formats::read_table(path.as_ref())?).in_file(path.as_ref())
    }

    /// The zeros and ones, with the ids and the tasks.
    pub fn table(&self) -> &Table {
        &self.0
    }

    /// The names of the tasks.
    pub fn tasks(&self) -> &Names {
        self.0.columns()
    }

    #[doc(hidden)]
    pub fn values(&self) -> &DMatrix<f64> {
        self.0.values()
    }

    #[doc(hidden)]
    pub fn select(&self, rows: &[usize]) -> Self {
        Self(self.0.select_rows(rows))
    }

    #[doc(hidden)]
    pub fn of_task(&self, task: usize) -> Vec<bool> {
        self.values().column(task).iter().map(|&label| label == 1.0).collect()
    }

    /// Whether a task has both positives and negatives.
    #[doc(hidden)]
    pub fn varies(&self, task: usize) -> bool {
        let column = self.values().column(task);
        column.iter().any(|&label| label != column[0])
    }

    /// Each task's log-odds of a positive, kept finite by half a count on each side.
    #[doc(hidden)]
    pub fn log_odds(&self) -> Vec<f32> {
        let odds = |positives: f64| (positives + 0.5) / (self.values().nrows() as f64 - positives + 0.5);
        self.values().column_iter().map(|task| odds(task.sum()).ln() as f32).collect()
    }
}

fn check(table: &Table, what: &'static str, expected: &'static str, holds: impl Fn(f64) -> bool) -> Result<()> {
    use cellmosaic_core::Error;

    if table.values().is_empty() {
        return Err(Error::Empty { what: "labels" }.into());
    }
    table.rows().check_unique("sequence")?;
    table.columns().check_unique("task")?;
    Ok(table.check_entries(what, expected, holds)?)
}
