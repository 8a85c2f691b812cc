//! lognormal
