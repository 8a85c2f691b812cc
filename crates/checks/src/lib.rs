#![doc = include_str!("../README.md")]

mod marker_map;
mod markers;
mod resolution;
mod survey;
mod unexplained;
mod verdict;

pub use resolution::{ConfusablePair, Resolution};
pub use survey::spread_indices;
pub use unexplained::Unexplained;
pub use verdict::{Checks, Evidence, TypeCheck, Verdict};
