//! Small numerical algorithms that several cellmosaic crates use.
//!
//! | Need | Use |
//! |---|---|
//! | Dense products | [`product`] and [`gram`] on all cores |
//! | Sparse counts times a dense matrix | [`Operator`] |
//! | Non-negative least squares | [`nnls`] |
//! | Factorisations | [`Nmf`], [`truncated_svd`], [`pca`] |
//! | Clusters | [`KMeans`] |
//! | Summaries and scores | [`stats`], [`roc_auc`], [`average_precision`] |
//!
//! Every result is the same on any number of threads. Matrices of the wrong shape are the caller's bug, and panic.
//!
//! ```
//! use cellmosaic_numeric::{Operator, gram, nnls};
//! use nalgebra::dmatrix;
//!
//! let signatures = dmatrix![1.0, 0.0; 1.0, 1.0; 0.0, 2.0];
//! let spots = dmatrix![3.0, 4.0, 2.0];
//! let weights = nnls(&gram(&signatures), &spots.times(&signatures)).solutions;
//! assert!((weights - dmatrix![3.0, 1.0]).amax() < 1e-12);
//! ```

#[doc(hidden)]
pub mod cholesky;
mod dense;
mod kmeans;
mod logarithm;
mod nmf;
mod nnls;
mod operator;
mod ranking;
#[doc(hidden)]
pub mod rows;
#[doc(hidden)]
pub mod simd;
mod simplex;
mod sparse;
pub mod stats;
mod svd;
#[cfg(test)]
mod testing;
mod vector;
mod view;

pub use dense::{Float, gram, multiply, multiply_add, multiply_scaled, product};
pub use kmeans::{KMeans, KMeansFit};
pub use logarithm::ln;
pub use nmf::{Nmf, NmfFit};
pub use nnls::{NnlsBatch, NnlsSolver, nnls, regularized};
pub use operator::Operator;
pub use ranking::{average_precision, precision_recall_curve, roc_auc, roc_curve};
pub use rows::{axpy, dot};
pub use simplex::project_on_simplex;
pub use sparse::scaled_sparse;
pub use svd::{Pca, Svd, pca, truncated_svd};
pub use vector::{double_lanes, vectorized};
pub use view::{View, ViewMut};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
