//! Timing the stages of a run.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::Effort;

#[derive(Clone, Debug)]
pub(crate) struct Clock {
    start: Instant,
    last_lap: Instant,
    laps: BTreeMap<String, f64>,
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self { start: Instant::now(), last_lap: Instant::now(), laps: BTreeMap::new() }
    }

    pub(crate) fn lap(&mut self, stage: &str) {
        let since = std::mem::replace(&mut self.last_lap, Instant::now());
        self.laps.insert(stage.to_owned(), seconds(since));
    }

    /// The same, without the time since its last lap.
    pub(crate) fn resumed(&self) -> Self {
        Self { start: self.start + self.last_lap.elapsed(), last_lap: Instant::now(), laps: self.laps.clone() }
    }

    pub(crate) fn effort(&self) -> Effort {
        Effort { threads: rayon::current_num_threads(), seconds: seconds(self.start), stage_seconds: self.laps.clone() }
    }
}

/// To a tenth of a millisecond.
fn seconds(since: Instant) -> f64 {
    (since.elapsed().as_secs_f64() * 1e4).round() / 1e4
}
