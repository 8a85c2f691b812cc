//! Tests of the public interface.

mod metrics;
mod pseudospots;
mod simulate;
mod without_truth;
