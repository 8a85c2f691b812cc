//! Seeds, progress and cancelling.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rand::SeedableRng;

use crate::{Error, Result};

/// A stream of random numbers that is the same on every platform.
pub type Stream = rand::rngs::Xoshiro256PlusPlus;

/// The progress of one stage of the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// What is being done, in a word or two.
    pub stage: &'static str,
    /// Units of work done.
    pub done: usize,
    /// The total units of work. A stage that converges early stops before it reaches this.
    pub total: usize,
}

/// Stops a [`Run`] from any thread.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<AtomicBool>);

impl Canceller {
    /// Makes the fit return [`Error::Cancelled`] when it next reports progress.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The random seed, progress callback and cancellation flag of a fit. The default has seed 0 and no callback.
///
/// Threads are those of the caller's rayon pool; the answer does not depend on their number.
///
/// ```
/// use cellmosaic_core::Run;
///
/// let run = Run::seeded(7).on_progress(|at| eprintln!("{}: {} of {}", at.stage, at.done, at.total));
/// assert!(run.report("fitting", 1, 10).is_ok());
/// run.canceller().cancel();
/// assert!(run.report("fitting", 2, 10).is_err());
/// ```
#[derive(Clone, Default)]
pub struct Run {
    seed: u64,
    listener: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    canceller: Canceller,
}

impl Run {
    /// A run with this seed and no progress callback.
    pub fn seeded(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// Calls `listener` as the work goes on, perhaps from several threads.
    #[must_use]
    pub fn on_progress(self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// This run with another seed. Progress and cancelling stay shared.
    #[must_use]
    pub fn with_seed(&self, seed: u64) -> Self {
        Self { seed, ..self.clone() }
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// A handle that stops this run and its clones.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// The random stream for one `purpose` and one `index` (a spot, tile or replicate).
    ///
    /// Taking a stream for each piece of work, not for each thread, keeps results independent of scheduling.
    pub fn stream(&self, purpose: &str, index: u64) -> Stream {
        let words = purpose.bytes().map(u64::from).chain([index]);
        Stream::seed_from_u64(words.fold(mix(self.seed), |state, word| mix(state ^ word)))
    }

    /// Tells the listener how far the work has come.
    ///
    /// # Errors
    /// [`Error::Cancelled`] once the run has been cancelled.
    pub fn report(&self, stage: &'static str, done: usize, total: usize) -> Result<()> {
        if let Some(listener) = &self.listener {
            listener(Progress { stage, done, total });
        }
        if self.canceller.0.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// One step of SplitMix64 (Steele, Lea and Flood 2014).
fn mix(state: u64) -> u64 {
    let state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}

impl fmt::Debug for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Run").field("seed", &self.seed).finish_non_exhaustive()
    }
}
