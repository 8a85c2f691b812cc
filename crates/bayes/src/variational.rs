//! Mean-field variational inference for models whose every latent variable has a Gamma prior.
//!
//! A model lists its variables in a [`Hierarchy`], which gives the log prior and its gradient, and adds its own
//! likelihood. [`fit`] then moves a log-normal [`Guide`] until it settles. The code is generic over
//! [`Float`], so the fits in `f32` and the checks in `f64` are the same lines.

mod ascent;
mod fitting;
mod guide;
mod hierarchy;
mod posterior;
mod prior;

mod slices;

use cellmosaic_numeric::simd::Precision;

pub(crate) use self::ascent::Gradient;
#[cfg(test)]
pub(crate) use self::ascent::guide_derivatives;
pub(crate) use self::fitting::{Model, fit};
pub(crate) use self::guide::{Draw, Guide, tasks, tasks_mut};
pub(crate) use self::hierarchy::{Hierarchy, Product, Site, Spread};
pub(crate) use self::posterior::Marginals;
pub use self::posterior::{Posterior, Variable};

pub(crate) use self::slices::{add, multiply};

/// `f32` or `f64`.
pub(crate) trait Float: Precision + cellmosaic_numeric::Float {}

impl<T: Precision + cellmosaic_numeric::Float> Float for T {}

/// Entries that one thread takes at a time. Sums are made task by task, so this fixes their rounding.
pub(crate) const ENTRIES_PER_TASK: usize = 4096;
