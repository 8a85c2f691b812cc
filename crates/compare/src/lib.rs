//! Statistical tests on the cell-type proportions from any deconvolution method.
//!
//! | Question | Use |
//! |---|---|
//! | Is a type more abundant in one condition or region? | [`CompositionTest`] |
//! | Which genes are differentially expressed within a type? | [`ExpressionTest`] |
//! | Which neighbourhoods of similar composition (niches) recur? | [`Niches`] |
//! | Is a type spatially autocorrelated, and which types lie near each other? | [`Arrangement`] |
//!
//! Spots are not replicates. A [`Design`] says which spots are compared and which patient or slide each comes from, and
//! a design with no replication is refused. No result depends on the number of threads.

mod arrangement;
mod composition;
mod design;
mod expression;
mod inference;
mod niches;
mod space;

pub use arrangement::Arrangement;
pub use composition::{CompositionTest, TypeChange};
pub use design::{Contrast, Design, Replication};
pub use expression::{ExpressionTest, GeneChange, LeftOut, Reason};
pub use niches::{NicheMap, Niches};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
