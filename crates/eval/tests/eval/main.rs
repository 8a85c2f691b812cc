//! Tests of the public interface.

mod metrics;
mod pseudospots;
mod simulate;
mod splits;
mod without_truth;
