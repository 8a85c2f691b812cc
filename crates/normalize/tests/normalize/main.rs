//! Tests of the public API.

mod markers;
