//! Where spots or cells lie.

use nalgebra::DMatrix;

use crate::{Error, Names, Result, Table, setting};

/// Finite coordinates in two or three dimensions, a row for each named spot or cell. Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Positions(Table);

impl Positions {
    /// Takes a matrix with the columns x, y and perhaps z, all in one unit.
    ///
    /// # Errors
    /// If there are not 2 or 3 columns, a coordinate is not finite, or the names repeat or do not fit the shape.
    pub fn new(coordinates: DMatrix<f64>, names: impl Into<Names>) -> Result<Self> {
        setting::within("number of coordinates", coordinates.ncols(), 2..=3)?;
        let axes: Names = ["x", "y", "z"].into_iter().take(coordinates.ncols()).collect();
        let table = Table::new(coordinates, names, axes)?;
        table.rows().check_unique("position")?;
        table.check_entries("coordinate", "a finite number, so give that spot a position", f64::is_finite)?;
        Ok(Self(table))
    }

    /// The points × dimensions matrix.
    pub fn coordinates(&self) -> &DMatrix<f64> {
        self.0.values()
    }

    /// The coordinates with their names; the columns are `x`, `y` and perhaps `z`.
    pub fn table(&self) -> &Table {
        &self.0
    }

    /// The names of the points.
    pub fn names(&self) -> &Names {
        self.0.rows()
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.names().len()
    }

    /// Whether there are no points.
    pub fn is_empty(&self) -> bool {
        self.names().is_empty()
    }

    /// 2 or 3.
    pub fn dimensions(&self) -> usize {
        self.0.columns().len()
    }

    /// The points at `indices`, in that order. Panics if one is out of range.
    #[doc(hidden)]
    pub fn select(&self, indices: &[usize]) -> Self {
        Self(self.0.select_rows(indices))
    }

    /// The points called `names`, in that order.
    ///
    /// # Errors
    /// [`Error::UnknownName`] if one has no position.
    pub fn select_named(&self, names: &Names) -> Result<Self, Error> {
        Ok(self.select(&self.names().locate(names, "positions")?))
    }
}
