//! What the benchmark programs in `src/bin` share: task folders, the peers' scores, timing and saved results.
//!
//! Run one with `CELLMOSAIC_DATA=DIR cargo run --release -p cellmosaic-benches --bin NAME`.

mod results;
mod task;

use std::time::Instant;

pub use results::Results;
pub use task::{Peer, Task, data_folder, peers, tasks};

/// A result whose error is only ever printed.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The result of `work`, and the seconds it took.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}

/// The most memory this process has held, in GB. `None` except on Linux.
pub fn peak_memory() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0 / 1e9)
}

/// The geometric mean, which is how ratios are averaged over tasks.
pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}
