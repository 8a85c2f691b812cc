//! Poisson and negative binomial models of gene counts.
//!
//! - [`Poisson`], [`NegativeBinomial`] and [`GammaPoisson`]: densities, gradients, sampling and fits that stay
//!   accurate near the Poisson limit.
//! - [`technical`], [`typing`] and [`mixture`]: background and detection efficiency, cell typing, and mixtures of
//!   cells.
//!
//! A negative binomial with mean μ and *size* α (the inverse of the overdispersion) has variance μ + μ²/α.
//!
//! ```
//! use cellmosaic_counts::{NegativeBinomial, Poisson};
//!
//! let nearly_poisson = NegativeBinomial::new(2.5, 1e12)?;
//! assert!((nearly_poisson.ln_pmf(3.0) - Poisson::new(2.5)?.ln_pmf(3.0)).abs() < 1e-11);
//! # Ok::<(), cellmosaic_core::Error>(())
//! ```

#[doc(hidden)]
pub mod bulk;
mod dispersion;
mod gamma_poisson;
mod histogram;
pub mod mixture;
mod negative_binomial;
#[doc(hidden)]
pub mod pass;
mod poisson;
pub mod technical;
pub mod typing;

pub use dispersion::{SIZE_RANGE, fit_size, size_by_moments};
pub use gamma_poisson::GammaPoisson;
pub use histogram::Histogram;
pub use negative_binomial::NegativeBinomial;
pub use poisson::Poisson;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
