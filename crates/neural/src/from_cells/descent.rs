//! Gradient descent that is counted in steps, with the record of its loss.

use cellmosaic_core::{Convergence, Error, Result, Run, Stream};
use cellmosaic_train::burn::{Tensor, module::Module};
use cellmosaic_train::{Input, RateSchedule, Training, Values, host_op};

/// The loss is recorded, and convergence tested, once in this many steps.
const ROUND: usize = 10;
/// The most steps that any setting may ask for.
pub(super) const MOST_STEPS: usize = 10_000_000;

/// How far and how fast a model is trained by Adam.
#[derive(Clone, Copy, Debug)]
pub(super) struct Descent {
    pub(super) method: &'static str,
    /// Rounded up to whole rounds.
    pub(super) steps: usize,
    pub(super) rate: f64,
    pub(super) schedule: RateSchedule,
    pub(super) stop: Stop,
}

/// When a descent ends, and whether it has converged. A tolerance is a share of the loss.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    /// Once a round changes the loss by less than the tolerance.
    Early { tolerance: f64 },
    /// After every step. It has converged if the last quarter's mean loss is that near the quarter's before.
    AtEnd { tolerance: f64 },
}

impl Stop {
    fn has_converged(self, trace: &[(usize, f64)]) -> bool {
        let (span, tolerance) = match self {
            Self::Early { tolerance } => (1, tolerance),
            Self::AtEnd { tolerance } => ((trace.len() / 4).max(1), tolerance),
        };
        let mut sums = trace[1..].rchunks_exact(span).map(|points| points.iter().map(|point| point.1).sum::<f64>());
        sums.next().zip(sums.next()).is_some_and(|(last, before)| (last - before).abs() < tolerance * before.abs())
    }
}

impl Descent {
    /// Trains `model`. `loss` is told the number of the step, and takes its random numbers from the stream.
    pub(super) fn train<M: Module>(
        self,
        model: M,
        mut loss: impl FnMut(&M, usize, &mut Stream) -> Tensor<1>,
        run: &Run,
    ) -> Result<(M, Convergence)> {
        let Self { rate, schedule, .. } = self;
        let training = Training { epochs: self.rounds(), batch_size: 1, rate, schedule, ..Training::default() };
        let (mut trained, mut step) = (training.start(model)?, 0);
        let convergence = self.repeat(|| {
            let mut first = 0.0;
            let of_step = |model: &M, _: &[usize], stream: &mut Stream| {
                let loss = loss(model, step, stream);
                if step % ROUND == 0 {
                    first = Values::of(loss.clone())[0].into();
                }
                step += 1;
                loss
            };
            training.epoch(&mut trained, ROUND, of_step, |_| 0.0, run).map_err(|error| match error {
                Error::Diverged { step, .. } => Error::Diverged { method: self.method, step },
                other => other,
            })?;
            Ok([first, trained.history[trained.history.len() - 1].training])
        })?;
        Ok((trained.last.valid(), convergence))
    }

    /// As [`train`](Self::train), for a model that takes its own steps. `advance` gives the loss before its step.
    pub(super) fn iterate(self, mut advance: impl FnMut(usize) -> f64, run: &Run) -> Result<Convergence> {
        let mut steps = 0..;
        self.repeat(|| {
            let mut losses = [0.0; ROUND];
            for (loss, step) in losses.iter_mut().zip(&mut steps) {
                run.report("training", step, self.rounds() * ROUND)?;
                *loss = advance(step);
            }
            Ok([losses[0], losses.iter().sum::<f64>() / ROUND as f64])
        })
    }

    fn rounds(self) -> usize {
        self.steps.div_ceil(ROUND)
    }

    /// `round` gives its first loss and its mean loss.
    fn repeat(self, mut round: impl FnMut() -> Result<[f64; 2]>) -> Result<Convergence> {
        let mut trace = Vec::new();
        for steps in (1..=self.rounds()).map(|rounds| rounds * ROUND) {
            let [first, mean] = round()?;
            if trace.is_empty() {
                trace.push((0, first));
            }
            Error::check_finite(self.method, steps, &[mean])?;
            trace.push((steps, mean));
            if matches!(self.stop, Stop::Early { .. }) && self.stop.has_converged(&trace) {
                break;
            }
        }
        // Saturating functions can keep the loss of a run that has blown up finite.
        let ((_, start), (steps, end)) = (trace[0], trace[trace.len() - 1]);
        if end > start + 3.0 * (start.abs() + 1.0) {
            return Err(Error::Diverged { method: self.method, step: steps });
        }
        Ok(Convergence { converged: self.stop.has_converged(&trace), steps, trace })
    }
}

/// A loss whose kernel finds its value and its gradients in one pass.
pub(super) fn fused_loss<const N: usize>(
    inputs: [Input; N],
    kernel: impl FnOnce([Values; N]) -> (f64, [Vec<f32>; N]),
) -> Tensor<1> {
    host_op(inputs, [1], |values| {
        let (loss, mut gradients) = kernel(values);
        (vec![loss as f32].into(), move |upstream: &[f32], _| {
            if upstream != [1.0] {
                gradients.iter_mut().flatten().for_each(|entry| *entry *= upstream[0]);
            }
            gradients
        })
    })
}
