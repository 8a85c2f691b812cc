//! The learning rate schedule and the convergence test.

use cellmosaic_core::{Convergence, Error, Result, Run, setting};
use cellmosaic_numeric::simd::Adam;
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

/// Steps between two looks at the answer.
const WINDOW: usize = 100;
/// Steps over which the rate rises from zero, while Adam learns the size of its gradients.
const WARMING: usize = 50;
/// Steps over which the rate falls to a tenth at the end.
const COOLING: usize = 3 * WINDOW;
/// The rate at which the tolerance means what it says. A lower rate drifts less, however far it has to go.
const USUAL_RATE: f64 = 0.1;

/// The learning rate and the stopping rule of a fit by Adam.
///
/// The parameters are averaged over each window of 100 steps, which gives an estimate θ (the proportions, or the
/// signatures). With Δ₁ and Δ₂ the last two changes of θ, the *drift* is √(Δ₁ · Δ₂) / ‖θ‖: Monte Carlo noise cancels in
/// the inner product, and a trend does not. The fit has converged when the drift is at most `tolerance` · `rate` / 0.1
/// in two consecutive windows. The default tolerance ends a cell2location fit about where the package's 30,000 steps
/// end. With a much smaller one, the fit continues along a nearly flat direction of the objective, in which the
/// platform effect is confounded with the slide's mean composition; across platforms, that makes the proportions worse.
///
/// `accelerate` changes the optimiser, and not the model or its objective:
///
/// - Each step reads a subset of the counts, a sixteenth on a large slide, and reduces the variance of the gradient by
///   SAGA (Defazio, Bach and Lacoste-Julien 2014).
/// - The expectation of a variable's own log prior is taken in closed form, not sampled. That removes the heavy-tailed
///   gradients that make large learning rates diverge.
/// - cell2location is initialised at a deconvolution of the pseudo-bulk, shrunk towards uniform where that fits poorly.
///   It fits [large sparse slides](crate::Cell2location#large-sparse-slides) in two stages.
/// - Steps act on the logarithm of the posterior mean, and shrink with the posterior's width. Draws are antithetic.
/// - The learning rate warms up over 50 steps. After convergence it decays to a tenth over 300 more, and the last 100
///   are averaged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Schedule {
    /// Adam's learning rate (0.1).
    pub rate: f64,
    /// The maximum number of steps (30,000).
    pub max_steps: usize,
    /// The convergence tolerance, on the relative change of the estimate in 100 steps (0.05).
    pub tolerance: f64,
    /// Whether to stop at convergence (true), or take all `max_steps` steps.
    pub stop_early: bool,
    /// Whether to use the accelerated optimiser (true), or plain Adam on one draw and all the counts.
    pub accelerate: bool,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { rate: USUAL_RATE, max_steps: 30_000, tolerance: 0.05, stop_early: true, accelerate: true }
    }
}

/// Parameters on their way up an objective.
pub(crate) trait Climb {
    /// Takes step number `step`.
    fn step(&mut self, step: usize, adam: Adam);

    /// Settles on the parameters of the window that has just ended, and returns their answer.
    fn answer(&mut self) -> DMatrix<f64>;

    /// The objective, lower being better, at the parameters of the last answer.
    fn loss(&mut self) -> f64;
}

impl Schedule {
    /// The cell2location package's schedule: 30,000 steps of plain Adam at a learning rate of 0.002, with no stopping
    /// rule.
    pub fn original() -> Self {
        Self { rate: 0.002, stop_early: false, accelerate: false, ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        setting::within("schedule.rate", self.rate, 1e-6..=1.0)?;
        setting::at_least("schedule.max_steps", self.max_steps, 1)?;
        setting::non_negative("schedule.tolerance", self.tolerance)
    }

    /// Steps until the fit ends. Its result is that of the last answer.
    pub(crate) fn follow(&self, method: &'static str, climb: &mut dyn Climb, run: &Run) -> Result<Convergence> {
        let cooling = if self.accelerate { COOLING.min(self.max_steps / 2) } else { 0 };
        let (mut end, mut drift, mut convergence) = (self.max_steps, Drift::default(), Convergence::after(0, false));
        while convergence.steps < end {
            let step = convergence.steps;
            run.report("fitting", step, end)?;
            climb.step(step, self.adam(step, end - step, cooling));
            convergence.steps += 1;
            let (steps, windows) = (convergence.steps, convergence.steps / WINDOW);
            if steps % WINDOW != 0 && steps < end {
                continue;
            }
            let answer = climb.answer();
            Error::check_finite(method, step, answer.as_slice())?;
            // The objective costs a whole pass, so it is sampled more and more thinly.
            if steps == end || windows <= 2 || windows % (windows.next_power_of_two() / 4).max(2) == 0 {
                convergence.trace.extend([(steps, climb.loss())].into_iter().filter(|(_, loss)| loss.is_finite()));
            }
            if steps + cooling <= end && drift.after(answer) <= self.tolerance * self.rate / USUAL_RATE {
                convergence.converged = true;
                if self.stop_early {
                    end = steps + cooling;
                }
            }
        }
        Ok(convergence)
    }

    fn adam(&self, step: usize, steps_left: usize, cooling: usize) -> Adam {
        if !self.accelerate {
            return Adam::at(step, self.rate, [0.9, 0.999]);
        }
        let warmth = ((step + 1) as f64 / WARMING as f64).min(1.0);
        let cooled = cooling.saturating_sub(steps_left) as f64 / cooling.max(1) as f64;
        Adam::at(step, self.rate * warmth * 0.1_f64.powf(cooled), [0.9, 0.99])
    }
}

#[derive(Default)]
struct Drift {
    answer: Option<DMatrix<f64>>,
    change: Option<DMatrix<f64>>,
    last: f64,
}

impl Drift {
    /// The larger of the last two drifts, up to `answer`; infinite until there have been four.
    fn after(&mut self, answer: DMatrix<f64>) -> f64 {
        let change = self.answer.as_ref().map(|last| &answer - last);
        let agreement = change.as_ref().zip(self.change.as_ref()).map_or(f64::INFINITY, |(new, old)| new.dot(old));
        let drift = agreement.max(0.0).sqrt() / answer.norm();

        let larger = drift.max(self.last);
        *self = Self { answer: Some(answer), change, last: drift };
        larger
    }
}
