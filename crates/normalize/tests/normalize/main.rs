//! Tests of the public API.

mod genorm;
mod golden;
mod markers;
mod scaling;
