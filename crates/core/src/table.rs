//! A dense matrix with named rows and columns.

use std::sync::{Arc, OnceLock};

use nalgebra::{DMatrix, DVector};

use crate::names::is_identity;
use crate::{Error, Names, Result};

/// A dense matrix with named rows and columns, cheap to clone.
///
/// ```
/// use cellmosaic_core::{Table, nalgebra::dmatrix};
///
/// let cells = Table::new(dmatrix![3.0, 1.0], ["spot"], ["T", "B"])?;
/// assert_eq!(cells.row_shares().get("spot", "B"), Some(0.25));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Table {
    values: Arc<Values>,
    rows: Names,
    columns: Names,
}

#[derive(Clone, Debug)]
enum Values {
    Stored(DMatrix<f64>),
    /// Made when first read. By then a large slide's counts may be gone, so the two never share the memory.
    Scaled {
        shares: Table,
        totals: DVector<f64>,
        made: OnceLock<DMatrix<f64>>,
    },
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
            Values::Scaled { shares, totals, made } => made.get_or_init(|| {
                let mut values = shares.values().clone();
                values.column_iter_mut().for_each(|mut column| column.component_mul_assign(totals));
                values
            }),
        }
    }

    /// Each row times its entry of `totals`.
    pub(crate) fn times_rows(&self, totals: DVector<f64>) -> Self {
        Self {
            values: Arc::new(Values::Scaled { shares: self.clone(), totals, made: OnceLock::new() }),
            ..self.clone()
        }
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
    let totals = values.column_sum().map(|total| if total > 0.0 { total } else { 1.0 });
    values.column_iter_mut().for_each(|mut column| column.component_div_assign(&totals));
    values
}
