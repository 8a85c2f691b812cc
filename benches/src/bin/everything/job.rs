//! One row of the speed table.

use std::hint::black_box;

use cellmosaic_benches::Result;
use cpu_time::ProcessTime;

/// A piece of work. Each way of doing it runs in a folder that holds the input.
pub(crate) struct Job {
    pub(crate) name: String,
    /// A kind of input that `peers/inputs.py` writes.
    pub(crate) input: &'static str,
    /// Loads what it needs, and returns the [`seconds`] of the library call.
    pub(crate) library: Box<dyn Fn() -> Result<f64>>,
    /// The arguments of `cellmosaic`, split at spaces. Its output, if any, is called `out`.
    pub(crate) command: Option<String>,
    /// The script in `peers/` that has a job of this name.
    pub(crate) peer: Option<&'static str>,
}

impl Job {
    pub(crate) fn new(name: &str, input: &'static str, library: impl Fn() -> Result<f64> + 'static) -> Self {
        Self { name: name.into(), input, library: Box::new(library), command: None, peer: None }
    }

    pub(crate) fn command(self, arguments: impl Into<String>) -> Self {
        Self { command: Some(arguments.into()), ..self }
    }

    pub(crate) fn peer(self, script: &'static str) -> Self {
        Self { peer: Some(script), ..self }
    }
}

/// The least of up to five measurements, which stop after half a second. `peers/timing.py` has the same rule.
pub(crate) fn least_of_several(measure: &mut dyn FnMut() -> Result<f64>) -> Result<f64> {
    let mut times = Vec::new();
    while times.len() < 5 && times.iter().sum::<f64>() < 0.5 {
        times.push(measure()?);
    }
    Ok(times.into_iter().fold(f64::INFINITY, f64::min))
}

/// The processor time of `work`, with that of freeing its result.
pub(crate) fn seconds<T>(work: impl Fn() -> Result<T>) -> Result<f64> {
    least_of_several(&mut || {
        let start = ProcessTime::now();
        black_box(work()?);
        Ok(start.elapsed().as_secs_f64())
    })
}
