//! Moving a guide up the evidence lower bound.

use cellmosaic_numeric::simd::{Formula, Precision, Real};
use rayon::prelude::*;

use super::guide::{tasks, tasks_mut};
use super::{Float, Guide};
use cellmosaic_numeric::simd::Adam;

/// A variable whose posterior is narrower than this takes steps that are smaller in proportion. Larger ones would
/// shake it far outside its posterior, and the model would mistake that for scatter in the counts.
const FULL_STEP_SCALE: f64 = 0.2;

/// The gradient of a log joint density with respect to the logarithm of each variable: `sampled + shapes − pulls`.
///
/// The last two come from terms a ln θ − bθ, whose expectation under the guide is known. Taking that in place of a
/// draw matters when a is small: the best σ is then large, θ has a long tail, and Adam, which mutes rare large
/// gradients, would let σ grow without end.
#[derive(Clone, Debug)]
pub(crate) struct Gradient<T> {
    /// Added to by every term that has no such form.
    pub(crate) sampled: Vec<T>,
    /// a, set by each variable's own prior.
    pub(crate) shapes: Vec<T>,
    /// bθ, set by each variable's own prior.
    pub(crate) pulls: Vec<T>,
}

impl<T: Float> Gradient<T> {
    pub(crate) fn zeros(len: usize) -> Self {
        Self { sampled: vec![T::zero(); len], shapes: vec![T::zero(); len], pulls: vec![T::zero(); len] }
    }

    pub(crate) fn total(&self) -> Vec<T> {
        (0..self.sampled.len()).map(|at| self.sampled[at] + self.shapes[at] - self.pulls[at]).collect()
    }
}

/// The state of the optimiser: Adam's moments, and the sums that give the mean guide since it was last taken.
pub(crate) struct Ascent {
    /// The two moments and the sum, for the means and then for the raw scales.
    state: [Vec<f32>; 6],
    summed: usize,
    /// Whether draws hold expectations. If not, the steps are the original's: on locations, not means.
    expectations: bool,
}

impl Ascent {
    pub(crate) fn new(variables: usize, expectations: bool) -> Self {
        Self { state: std::array::from_fn(|_| vec![0.0; variables]), summed: 0, expectations }
    }

    /// Moves `guide`, given the gradient at the draw that `noise` made, and clears that gradient's sums.
    pub(crate) fn step(&mut self, adam: Adam, guide: &mut Guide<f32>, gradient: &mut Gradient<f32>, noise: &[&[f32]]) {
        let ([mean, square, sum, scale_mean, scale_square, scale_sum], Guide { ln_means, raw_scales }) =
            (&mut self.state, guide);
        let outputs =
            [ln_means, mean, square, sum, raw_scales, scale_mean, scale_square, scale_sum, &mut gradient.sampled];
        let inputs = tasks([&gradient.shapes, &gradient.pulls]).into_par_iter().zip(noise);
        let step = Step { adam, expectations: self.expectations };
        inputs.zip(tasks_mut(outputs.map(Vec::as_mut_slice))).for_each(|(([shapes, pulls], noise), outputs)| {
            f32::map(step, [shapes, pulls, noise], outputs);
        });
        self.summed += 1;
    }

    /// The mean of the guides since the last call. At least one step must have been made.
    pub(crate) fn take_mean(&mut self) -> Guide<f32> {
        let summed = std::mem::take(&mut self.summed) as f32;
        let mut mean = |part: usize| self.state[part].iter_mut().map(|sum| std::mem::take(sum) / summed).collect();
        Guide { ln_means: mean(2), raw_scales: mean(5) }
    }
}

/// The derivatives of the bound with respect to a variable's log mean (or location) and raw scale.
#[inline(always)]
pub(crate) fn guide_derivatives<R: Real>(
    [sampled, shape, pull]: [R; 3],
    noise: R,
    raw_scale: R,
    expectations: bool,
) -> [R; 2] {
    let (derivative, scale) = (sampled + shape - pull, raw_scale.softplus());
    let of_density = if expectations { sampled * (noise - scale) - shape * scale } else { derivative * noise };
    [derivative, (of_density + scale.like(1.0) / scale) * (raw_scale - scale).exp()]
}

#[derive(Clone, Copy)]
struct Step {
    adam: Adam,

    expectations: bool,
}

impl Formula<3, 9> for Step {
    #[inline(always)]
    fn apply<R: Real>(self, [shape, pull, noise]: [R; 3], state: [R; 9]) -> [R; 9] {
        let [ln_mean, mean, square, sum, old_scale, scale_mean, scale_square, scale_sum, sampled] = state;
        let [derivative, scale_derivative] =
            guide_derivatives([sampled, shape, pull], noise, old_scale, self.expectations);
        let [step, mean, square] = self.adam.ascend(derivative, [noise.like(0.0), mean, square]);
        let [raw_scale, scale_mean, scale_square] =
            self.adam.ascend(scale_derivative, [old_scale, scale_mean, scale_square]);
        let old = old_scale.softplus();
        let ln_mean = if self.expectations {
            step.times_plus((old * noise.like(1.0 / FULL_STEP_SCALE)).min(noise.like(1.0)), ln_mean)
        } else {
            let new = raw_scale.softplus();
            ((new - old) * (new + old)).times_plus(noise.like(0.5), ln_mean + step)
        };
        let cleared = noise.like(0.0);
        [ln_mean, mean, square, sum + ln_mean, raw_scale, scale_mean, scale_square, scale_sum + raw_scale, cleared]
    }
}
