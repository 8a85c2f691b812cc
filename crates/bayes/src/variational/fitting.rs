//! Fitting a guide to a model.

use cellmosaic_core::{Convergence, Result, Run};
use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::{Distribution, StandardNormal};

use super::ascent::Ascent;
use super::{Draw, ENTRIES_PER_TASK, Gradient, Guide, Hierarchy};
use crate::schedule::{Climb, Schedule};
use cellmosaic_numeric::simd::Adam;

/// A log joint density that a guide can be fitted to.
pub(crate) trait Model {
    fn hierarchy(&self) -> &Hierarchy;

    /// The log joint density of the logarithms of the variables.
    fn log_joint(&mut self, draw: &Draw<f32>) -> f64;

    /// Adds an estimate of the gradient of `log_joint`, and moves any parameters of the model's own at `rate`.
    fn add_gradient(&mut self, draw: &Draw<f32>, rate: f64, gradient: &mut Gradient<f32>);

    /// Puts back the parts of `guide` that are given, not fitted.
    fn hold(&self, _guide: &mut Guide<f32>) {}

    /// The result whose settling means that the fit has converged.
    fn answer(&self, guide: &Guide<f32>) -> DMatrix<f64>;
}

/// Maximises the evidence lower bound of `model`.
pub(crate) fn fit(
    method: &'static str,
    model: &mut dyn Model,
    schedule: &Schedule,
    run: &Run,
) -> Result<(Guide<f32>, Convergence)> {
    let (start, accelerate) = (model.hierarchy().start(), schedule.accelerate);
    let mut inference = Inference {
        guide: Guide::starting_at(start),
        settled: Guide::starting_at(start),
        draw: Draw::at(start),
        gradient: Gradient::zeros(start.len()),
        ascent: Ascent::new(start.len(), accelerate),
        noise: Noise::new(start.len(), run),
        accelerate,
        model,
    };
    let convergence = schedule.follow(method, &mut inference, run)?;
    Ok((inference.settled, convergence))
}

struct Inference<'a> {
    model: &'a mut dyn Model,
    guide: Guide<f32>,
    /// The guide of the last answer.
    settled: Guide<f32>,
    draw: Draw<f32>,
    gradient: Gradient<f32>,
    ascent: Ascent,
    noise: Noise,
    accelerate: bool,
}

impl Climb for Inference<'_> {
    fn step(&mut self, step: usize, adam: Adam) {
        let noise =
            if self.accelerate { self.noise.draw(step / 2, step % 2 == 1) } else { self.noise.draw(step, false) };
        self.model.hold(&mut self.guide);
        self.guide.sample(&noise, self.accelerate, &mut self.draw);
        self.model.add_gradient(&self.draw, adam.rate, &mut self.gradient);
        self.ascent.step(adam, &mut self.guide, &mut self.gradient, &noise);
    }

    fn answer(&mut self) -> DMatrix<f64> {
        self.settled = if self.accelerate { self.ascent.take_mean() } else { self.guide.clone() };
        self.model.hold(&mut self.settled);
        self.model.answer(&self.settled)
    }

    fn loss(&mut self) -> f64 {
        // The same noise every time, so that the trace moves only when the guide does.
        let noise = self.noise.draw(0, false);
        self.settled.sample(&noise, true, &mut self.draw);
        self.settled.log_density(&noise) - self.model.log_joint(&self.draw)
    }
}

/// Standard normal noise for every variable at every step, as random stretches of one pool.
struct Noise {
    /// The pool, and its negative.
    pools: [Vec<f32>; 2],
    tasks: usize,
    run: Run,
}

impl Noise {
    const POOL: usize = 1 << 17;

    fn new(variables: usize, run: &Run) -> Self {
        let pool: Vec<f32> = StandardNormal.sample_iter(run.stream("noise pool", 0)).take(Self::POOL).collect();
        let negative = pool.iter().map(|noise| -noise).collect();
        Self { pools: [pool, negative], tasks: variables.div_ceil(ENTRIES_PER_TASK), run: run.clone() }
    }

    fn draw(&self, index: usize, negated: bool) -> Vec<&[f32]> {
        let (pool, mut stream) = (&self.pools[usize::from(negated)], self.run.stream("noise", index as u64));
        (0..self.tasks)
            .map(|_| &pool[stream.random_range(0..Self::POOL - ENTRIES_PER_TASK)..][..ENTRIES_PER_TASK])
            .collect()
    }
}
