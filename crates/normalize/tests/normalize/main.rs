//! Tests of the public API.

mod genorm;
mod markers;
mod scaling;
