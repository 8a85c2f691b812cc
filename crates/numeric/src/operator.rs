//! Linear operators: matrices that are used only through their products.

use cellmosaic_core::SparseMatrix;
use nalgebra::DMatrix;

use crate::{View, product, sparse};

/// A matrix X that can multiply a thin dense matrix. X may be sparse, dense or implicit.
///
/// The implementations here use SIMD and all cores. A sparse matrix stored by column works without a copy.
pub trait Operator: Sync {
    /// The number of rows of X.
    fn n_rows(&self) -> usize;

    /// The number of columns of X.
    fn n_columns(&self) -> usize;

    /// `X · right`.
    fn times(&self, right: &DMatrix<f64>) -> DMatrix<f64>;

    /// `Xᵀ · right`.
    fn transposed_times(&self, right: &DMatrix<f64>) -> DMatrix<f64>;
}

impl Operator for DMatrix<f64> {
    fn n_rows(&self) -> usize {
        self.nrows()
    }

    fn n_columns(&self) -> usize {
        self.ncols()
    }

    fn times(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        product(self, right)
    }

    fn transposed_times(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        product(View::from(self).t(), right)
    }
}

impl Operator for SparseMatrix {
    fn n_rows(&self) -> usize {
        self.rows()
    }

    fn n_columns(&self) -> usize {
        self.cols()
    }

    fn times(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        if self.is_csr() { sparse::gather(self, right) } else { sparse::scatter(self, right) }
    }

    fn transposed_times(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        if self.is_csr() { sparse::scatter(self, right) } else { sparse::gather(self, right) }
    }
}
