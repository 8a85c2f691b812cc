//! Range checks for settings, so that all methods give the same error messages.
//!
//! Each returns [`Error::Setting`] for a value outside its range, NaN included.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::{Error, Result};

/// Requires `holds`; `expected` completes the sentence "it must be …".
pub fn require(name: &'static str, value: impl Display, holds: bool, expected: impl Display) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Setting { name, value: value.to_string(), expected: expected.to_string() }) }
}

/// Requires a finite number above zero.
pub fn positive(name: &'static str, value: f64) -> Result<()> {
    require(name, value, value > 0.0 && value.is_finite(), "a finite number above 0")
}

/// Requires a finite number that is zero or more.
pub fn non_negative(name: &'static str, value: f64) -> Result<()> {
    require(name, value, value >= 0.0 && value.is_finite(), "a finite number, 0 or more")
}

/// Requires a whole number that is `least` or more.
pub fn at_least(name: &'static str, value: usize, least: usize) -> Result<()> {
    require(name, value, value >= least, format_args!("at least {least}"))
}

/// Requires a value inside `range`, ends included.
pub fn within<T: PartialOrd + Display>(name: &'static str, value: T, range: RangeInclusive<T>) -> Result<()> {
    require(name, &value, range.contains(&value), format_args!("from {} to {}", range.start(), range.end()))
}
