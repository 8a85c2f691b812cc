//! Borrowed matrices with any strides.

use std::ops::Range;

use nalgebra::DMatrix;

/// Where each entry of a matrix lies in a slice.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) row_stride: usize,
    pub(crate) column_stride: usize,
}

impl Layout {
    /// Panics unless every entry lies inside a slice of length `len`.
    #[track_caller]
    fn within(self, len: usize) -> Self {
        let reach = |count: usize, stride: usize| (count - 1).saturating_mul(stride);
        let last = || reach(self.rows, self.row_stride).saturating_add(reach(self.columns, self.column_stride));
        assert!(self.rows == 0 || self.columns == 0 || last() < len, "{self:?} does not fit a slice of {len}");
        self
    }

    /// Whether no two entries share a place. Only called on layouts that fit a slice, so nothing overflows.
    fn is_disjoint(self) -> bool {
        let nests = |inner: usize, inner_stride: usize, outer: usize, outer_stride: usize| {
            (inner == 1 || inner_stride > 0) && (outer == 1 || outer_stride > (inner - 1) * inner_stride)
        };
        self.rows == 0
            || self.columns == 0
            || nests(self.rows, self.row_stride, self.columns, self.column_stride)
            || nests(self.columns, self.column_stride, self.rows, self.row_stride)
    }

    fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, row_stride: self.column_stride, column_stride: self.row_stride }
    }

    /// The layout of some rows, and where they start in a slice of length `len`.
    #[track_caller]
    fn rows(self, range: Range<usize>, len: usize) -> (usize, Self) {
        assert!(range.start <= range.end && range.end <= self.rows, "rows {range:?} of {}", self.rows);
        (range.start.saturating_mul(self.row_stride).min(len), Self { rows: range.len(), ..self })
    }
}

/// A matrix read from a slice. `&DMatrix` converts into one.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct View<'a, T> {
    pub(crate) data: &'a [T],
    pub(crate) layout: Layout,
}

/// A matrix written to a slice. `&mut DMatrix` converts into one.
#[derive(Debug)]
#[doc(hidden)]
pub struct ViewMut<'a, T> {
    pub(crate) data: &'a mut [T],
    pub(crate) layout: Layout,
}

impl<'a, T> View<'a, T> {
    /// Entry (i, j) is `data[i * row_stride + j * column_stride]`. Panics if `data` is too short.
    #[track_caller]
    pub fn strided(data: &'a [T], rows: usize, columns: usize, row_stride: usize, column_stride: usize) -> Self {
        Self { layout: Layout { rows, columns, row_stride, column_stride }.within(data.len()), data }
    }

    /// Only these rows. Panics if they are out of range.
    #[track_caller]
    pub fn rows(self, range: Range<usize>) -> Self {
        let (start, layout) = self.layout.rows(range, self.data.len());
        Self { data: &self.data[start..], layout }
    }
}

impl<'a, T> ViewMut<'a, T> {
    /// Entry (i, j) is `data[i * row_stride + j * column_stride]`. Panics if `data` is too short or entries overlap.
    #[track_caller]
    pub fn strided(data: &'a mut [T], rows: usize, columns: usize, row_stride: usize, column_stride: usize) -> Self {
        let layout = Layout { rows, columns, row_stride, column_stride }.within(data.len());
        assert!(layout.is_disjoint(), "entries of {layout:?} overlap");
        Self { data, layout }
    }

    /// Only these rows. Panics if they are out of range.
    #[track_caller]
    pub fn rows(self, range: Range<usize>) -> Self {
        let (start, layout) = self.layout.rows(range, self.data.len());
        Self { data: &mut self.data[start..], layout }
    }
}

macro_rules! shared_methods {
    ($View:ident, $Slice:ty) => {
        impl<'a, T> $View<'a, T> {
            /// A matrix stored one row after another. Panics if `data` is too short.
            #[track_caller]
            pub fn by_rows(data: $Slice, rows: usize, columns: usize) -> Self {
                Self::strided(data, rows, columns, columns, 1)
            }

            /// A matrix stored one column after another, as nalgebra does. Panics if `data` is too short.
            #[track_caller]
            pub fn by_columns(data: $Slice, rows: usize, columns: usize) -> Self {
                Self::strided(data, rows, columns, 1, rows)
            }

            /// The transpose.
            pub fn t(self) -> Self {
                Self { layout: self.layout.transposed(), data: self.data }
            }

            /// Only these columns. Panics if they are out of range.
            #[track_caller]
            pub fn columns(self, range: Range<usize>) -> Self {
                self.t().rows(range).t()
            }

            /// The numbers of rows and columns.
            pub fn shape(&self) -> (usize, usize) {
                (self.layout.rows, self.layout.columns)
            }
        }
    };
}

shared_methods!(View, &'a [T]);
shared_methods!(ViewMut, &'a mut [T]);

impl<'a, T> From<&'a DMatrix<T>> for View<'a, T> {
    fn from(matrix: &'a DMatrix<T>) -> Self {
        Self::by_columns(matrix.as_slice(), matrix.nrows(), matrix.ncols())
    }
}

impl<'a, T> From<&'a mut DMatrix<T>> for ViewMut<'a, T> {
    fn from(matrix: &'a mut DMatrix<T>) -> Self {
        let (rows, columns) = matrix.shape();
        Self::by_columns(matrix.as_mut_slice(), rows, columns)
    }
}
