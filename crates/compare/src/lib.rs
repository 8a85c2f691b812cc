//! From the proportions of any method to a finding.
//!
//! | To ask | Use |
//! |---|---|
//! | Is a type commoner in one condition or region? | [`CompositionTest`] |
//! | Does a type change its genes there? | [`ExpressionTest`] |
//! | Which neighbourhoods recur? | [`Niches`] |
//! | Do types lie in patches, and which near which? | [`Arrangement`] |
//!
//! Spots are not replicates. A [`Design`] says which are compared and which patient or slide each comes from, and a
//! design with no replication is refused. No result depends on the number of threads.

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
