//! The default cell-type deconvolution method of cellmosaic: one call, with no tuning.
//!
//! [`Auto`] has the model and an example. [`AutoExtras`] says how far to trust a fit, and [`AutoPlatform`] lets
//! slides be fitted apart and still be compared.

mod adapt;
mod block;
mod bulk;
mod cells;
mod constants;
mod dictionary;
mod extras;
mod fitted;
mod kernel;
mod labelled;
mod method;
mod neighbourhood;
mod passes;
mod platform;
mod polish;
mod resolution;
mod rows;
mod sample;
mod self_test;
mod solver;
mod states;
mod uncertainty;
mod unexplained;

pub use constants::Constants;
pub use extras::AutoExtras;
pub use method::Auto;
pub use platform::AutoPlatform;
pub use resolution::ConfusablePair;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
