//! The default cell-type deconvolution method of cellmosaic: one call, with no tuning.
//!
//! [`Auto`] has the model and an example. [`AutoExtras`] says how far to trust a fit, and [`AutoPlatform`] lets
//! slides be fitted apart and still be compared.

mod adapt;
mod annotate;
mod atlas;
mod block;

mod census;
mod constants;
mod dictionary;
mod extras;
mod fitted;
mod gathered;
mod hurdle;
mod kernel;
mod labelled;
mod method;
mod neighbourhood;
mod panel;
mod passes;
#[cfg(test)]
mod planted;
mod platform;
mod products;
mod programme;

mod rows;
mod sample;
mod self_test;
mod sizes;
mod solver;
mod states;
mod stop;
#[cfg(feature = "tuning")]
#[doc(hidden)]
pub mod tuning;
mod uncertainty;

mod weights;

pub use cellmosaic_checks::ConfusablePair;
pub use extras::AutoExtras;
pub use method::Auto;
pub use platform::AutoPlatform;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
