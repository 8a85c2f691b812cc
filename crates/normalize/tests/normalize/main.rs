//! Tests of the public API.

mod genorm;
mod golden;
mod markers;
mod over_representation;
mod scaling;
