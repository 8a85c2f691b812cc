//! A dense matrix with named rows and columns.

use std::borrow::Cow;
use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, OnceLock};

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::names::is_identity;
use crate::{Error, Names, Result, large_zeros};

/// A dense matrix with named rows and columns, cheap to clone.
///
/// ```
/// use cellmosaic_core::{Table, nalgebra::dmatrix};
///
/// let cells = Table::new(dmatrix![3.0, 1.0], ["spot"], ["T", "B"])?;
/// assert_eq!(cells.row_shares().get("spot", "B"), Some(0.25));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Table {
    values: Arc<Values>,
    rows: Names,
    columns: Names,
}

type Rule = dyn Fn(usize, usize, &mut [f64]) + Send + Sync + RefUnwindSafe;

enum Values {
    Stored(DMatrix<f64>),
    /// Stored only if it is read whole, so that a large slide's tables can be written without being held.
    Derived {
        base: Table,
        rule: Box<Rule>,
        whole: OnceLock<DMatrix<f64>>,
    },
}

impl fmt::Debug for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = formatter.debug_struct("Table");
        table.field("values", self.values()).field("rows", &self.rows).field("columns", &self.columns).finish()
    }
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.rows == other.rows && self.columns == other.columns && self.values() == other.values()
    }
}

impl Table {
    /// Names the rows and columns of `values`.
    ///
    /// # Errors
    /// [`Error::Length`] if the names do not fit the shape.
    pub fn new(values: DMatrix<f64>, rows: impl Into<Names>, columns: impl Into<Names>) -> Result<Self> {
        let (rows, columns) = (rows.into(), columns.into());
        Error::check_length("row names", values.nrows(), rows.len())?;
        Error::check_length("column names", values.ncols(), columns.len())?;
        Ok(Self { values: stored(values), rows, columns })
    }

    /// The numbers.
    pub fn values(&self) -> &DMatrix<f64> {
        match &*self.values {
            Values::Stored(values) => values,
            Values::Derived { whole, .. } => whole.get_or_init(|| {
                let (n_rows, n_columns) = (self.rows.len(), self.columns.len());
                let mut values = large_zeros(n_rows * n_columns);
                // On one thread: a thread of the pool that waited here could be handed a task that reads this table.
                for (index, column) in values.chunks_mut(n_rows.max(1)).enumerate() {
                    self.read_column(index, 0, column);
                }
                DMatrix::from_vec(n_rows, n_columns, values)
            }),
        }
    }

    /// A table of the same shape whose entries are computed from these as they are read.
    ///
    /// `rule(column, first_row, entries)` turns a stretch of one column of this table into that of the new one.
    #[doc(hidden)]
    #[must_use]
    pub fn derive(&self, rule: impl Fn(usize, usize, &mut [f64]) + Send + Sync + RefUnwindSafe + 'static) -> Self {
        let values = Values::Derived { base: self.clone(), rule: Box::new(rule), whole: OnceLock::new() };
        Self { values: Arc::new(values), ..self.clone() }
    }

    /// Fills `entries` from one column, starting at `first_row`. Panics if that is out of range.
    #[doc(hidden)]
    pub fn read_column(&self, index: usize, first_row: usize, entries: &mut [f64]) {
        match &*self.values {
            Values::Stored(_) => entries.copy_from_slice(&self.column(index)[first_row..][..entries.len()]),
            Values::Derived { base, rule, .. } => {
                base.read_column(index, first_row, entries);
                rule(index, first_row, entries);
            }
        }
    }

    /// As [`column`](Self::column), without storing the rest of a derived table.
    #[doc(hidden)]
    pub fn one_column(&self, index: usize) -> Cow<'_, [f64]> {
        if let Values::Stored(_) = *self.values {
            return self.column(index).into();
        }
        let mut entries = vec![0.0; self.rows.len()];
        self.read_column(index, 0, &mut entries);
        entries.into()
    }

    /// The sum of each row, with each column times its `weight`.
    #[doc(hidden)]
    pub fn row_sums(&self, weight: impl Fn(usize) -> f64 + Sync) -> Vec<f64> {
        const ROWS_AT_ONCE: usize = 2048;
        let mut sums = vec![0.0; self.rows.len()];
        sums.par_chunks_mut(ROWS_AT_ONCE).enumerate().for_each(|(stretch, sums)| {
            let mut entries = vec![0.0; sums.len()];
            for index in 0..self.columns.len() {
                self.read_column(index, stretch * ROWS_AT_ONCE, &mut entries);
                let weight = weight(index);
                sums.iter_mut().zip(&entries).for_each(|(sum, entry)| *sum += weight * entry);
            }
        });
        sums
    }

    /// The numbers, copied only if the table has been cloned.
    #[doc(hidden)]
    pub fn into_values(mut self) -> DMatrix<f64> {
        match Arc::get_mut(&mut self.values) {
            Some(Values::Stored(values)) => std::mem::take(values),
            _ => self.values().clone(),
        }
    }

    /// The names of the rows.
    pub fn rows(&self) -> &Names {
        &self.rows
    }

    /// The names of the columns.
    pub fn columns(&self) -> &Names {
        &self.columns
    }

    /// One entry, by name.
    pub fn get(&self, row: &str, column: &str) -> Option<f64> {
        Some(self.values()[(self.rows.position(row)?, self.columns.position(column)?)])
    }

    /// The rows at `indices`, in that order. Panics if one is out of range.
    #[doc(hidden)]
    pub fn select_rows(&self, indices: &[usize]) -> Self {
        if is_identity(indices, self.rows.len()) {
            return self.clone();
        }
        let values = stored(self.values().select_rows(indices));
        Self { values, rows: self.rows.select(indices), columns: self.columns.clone() }
    }

    /// The columns at `indices`, in that order. Panics if one is out of range.
    #[doc(hidden)]
    pub fn select_columns(&self, indices: &[usize]) -> Self {
        if is_identity(indices, self.columns.len()) {
            return self.clone();
        }
        let values = stored(self.values().select_columns(indices));
        Self { values, rows: self.rows.clone(), columns: self.columns.select(indices) }
    }

    /// The entries of one column. Panics if it is out of range.
    #[doc(hidden)]
    pub fn column(&self, index: usize) -> &[f64] {
        &self.values().as_slice()[index * self.rows.len()..][..self.rows.len()]
    }

    /// The table with rows and columns swapped.
    pub fn transpose(&self) -> Self {
        Self { values: stored(self.values().transpose()), rows: self.columns.clone(), columns: self.rows.clone() }
    }

    /// Each row scaled to sum to 1. A row of zeros stays so.
    pub fn row_shares(&self) -> Self {
        Self { values: stored(row_shares(self.values().clone())), ..self.clone() }
    }

    /// Checks that every entry is finite and not negative; `what` names an entry in the error.
    ///
    /// # Errors
    /// [`Error::Value`] for the first that is not.
    #[doc(hidden)]
    pub fn check_non_negative(&self, what: &'static str) -> Result<()> {
        self.check_entries(what, "finite and not negative", |value| value >= 0.0 && value.is_finite())
    }

    /// As [`check_non_negative`](Self::check_non_negative), for any predicate; `expected` describes it in the error.
    #[doc(hidden)]
    pub fn check_entries(&self, what: &'static str, expected: &'static str, holds: impl Fn(f64) -> bool) -> Result<()> {
        let Some(index) = self.values().iter().position(|&value| !holds(value)) else { return Ok(()) };
        let (row, column) = (&self.rows[index % self.rows.len()], &self.columns[index / self.rows.len()]);
        Err(Error::Value { what, row: row.clone(), column: column.clone(), value: self.values()[index], expected })
    }
}

fn stored(values: DMatrix<f64>) -> Arc<Values> {
    Arc::new(Values::Stored(values))
}

/// Scales each row of a bare matrix to sum to 1, as [`Table::row_shares`] does. A row of zeros stays so.
#[doc(hidden)]
pub fn row_shares(mut values: DMatrix<f64>) -> DMatrix<f64> {
    let totals = values.column_sum();
    divide_rows(&mut values, totals.as_slice());
    values
}

/// Divides each row by its total, unless that is zero.
pub(crate) fn divide_rows(values: &mut DMatrix<f64>, totals: &[f64]) {
    values.as_mut_slice().chunks_mut(totals.len().max(1)).for_each(|column| {
        column.iter_mut().zip(totals).for_each(|(value, &total)| *value /= if total > 0.0 { total } else { 1.0 });
    });
}

#[cfg(test)]
mod tests {
    use nalgebra::dmatrix;

    use super::*;

    #[test]
    fn a_derived_table_reads_the_same_in_parts_and_whole() {
        let base = Table::new(dmatrix![1.0, 2.0; 3.0, 4.0; 5.0, 6.0], ["a", "b", "c"], ["x", "y"]).unwrap();
        let derived = base.derive(|column, first_row, entries| {
            entries.iter_mut().zip(first_row..).for_each(|(entry, row)| *entry += (10 * row + 100 * column) as f64);
        });
        let mut part = [0.0; 2];
        derived.read_column(1, 1, &mut part);
        assert_eq!(part, [114.0, 126.0]);
        assert_eq!(*derived.one_column(0), [1.0, 13.0, 25.0]);
        assert_eq!(derived.row_sums(|column| [2.0, 1.0][column]), [104.0, 140.0, 176.0]);
        assert_eq!(*derived.values(), dmatrix![1.0, 102.0; 13.0, 114.0; 25.0, 126.0]);
    }
}
