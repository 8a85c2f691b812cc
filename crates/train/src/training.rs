//! The training loop.

use std::f64::consts::PI;

use burn::module::Module;
use burn::optim::decay::WeightDecayConfig;
use burn::optim::{AdamWConfig, GradientsParams, ModuleOptimizer, RmsPropConfig};
use burn::tensor::Tensor;
use cellmosaic_core::{Error, Result, Run, Stream, setting};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::adam::FusedAdam;

/// The optimiser. Each uses PyTorch's default constants, which differ from burn's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Optimizer {
    /// Adam, with weight decay as an L2 penalty that is added to the gradient.
    #[default]
    Adam,
    /// Adam, with decoupled weight decay.
    AdamW,
    /// RMSprop without momentum, with weight decay as an L2 penalty that is added to the gradient.
    RmsProp,
}

impl Optimizer {
    /// A fresh optimiser of this kind.
    pub fn init(self, weight_decay: f32) -> ModuleOptimizer {
        const EPSILON: f32 = 1e-8;
        let penalty = (weight_decay > 0.0).then(|| WeightDecayConfig::new(weight_decay));
        match self {
            Self::Adam => FusedAdam::new(weight_decay).into(),
            Self::AdamW => AdamWConfig::new().with_epsilon(EPSILON).with_weight_decay(weight_decay).init(),
            Self::RmsProp => {
                RmsPropConfig::new().with_epsilon(EPSILON).with_momentum(0.0).with_weight_decay(penalty).init()
            }
        }
    }
}

/// The learning rate schedule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RateSchedule {
    /// The learning rate is constant.
    #[default]
    Constant,
    /// The learning rate rises from 4% of its peak over the first 30% of the steps and then falls to 0, each along a
    /// cosine.
    OneCycle,
}

impl RateSchedule {
    /// The learning rate as a fraction of its peak, once the fraction `progress` of the steps is done.
    pub fn factor(self, progress: f64) -> f64 {
        let ease = |fraction: f64| (1.0 - (PI * fraction).cos()) / 2.0;
        match self {
            Self::Constant => 1.0,
            Self::OneCycle if progress < 0.3 => 0.04 + 0.96 * ease(progress / 0.3),
            Self::OneCycle => ease((1.0 - progress) / 0.7),
        }
    }
}

/// Minibatch training with early stopping. The [crate page](crate) has an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Training {
    /// The maximum number of epochs (passes over the training examples). Default 200.
    pub epochs: usize,
    /// The number of examples in a minibatch. Default 128.
    pub batch_size: usize,
    /// The optimiser. Default Adam.
    pub optimizer: Optimizer,
    /// The peak learning rate. Default 0.001.
    pub rate: f64,
    /// The learning rate schedule. Default constant.
    pub schedule: RateSchedule,
    /// The weight decay coefficient. Default 0.
    pub weight_decay: f64,
    /// Training stops after this many epochs without a lower validation loss. By default it never stops early.
    pub patience: Option<usize>,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            epochs: 200,
            batch_size: 128,
            optimizer: Optimizer::Adam,
            rate: 0.001,
            schedule: RateSchedule::Constant,
            weight_decay: 0.0,
            patience: None,
        }
    }
}

/// The losses of one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    /// The mean training loss over the epoch's minibatches.
    pub training: f64,
    /// The validation loss at the end of the epoch.
    pub validation: f64,
}

/// The state of training, from which it can be resumed.
pub struct Trained<M> {
    /// The model with the lowest validation loss, ready for prediction.
    pub best: M,
    /// The model after the last step.
    pub last: M,
    /// The optimiser after the last step.
    pub optimizer: ModuleOptimizer,
    /// The losses of each epoch so far.
    pub history: Vec<Epoch>,
}

impl<M> Trained<M> {
    /// The first epoch, counted from 0, that reached the lowest validation loss.
    pub fn best_epoch(&self) -> Option<usize> {
        let loss = |epoch: &usize| self.history[*epoch].validation;
        (0..self.history.len()).min_by(|first, second| loss(first).total_cmp(&loss(second)))
    }
}

impl Training {
    /// Checks the settings.
    ///
    /// # Errors
    /// [`Error::Setting`] for the first that is out of range.
    pub fn check(&self) -> Result<()> {
        setting::at_least("epochs", self.epochs, 1)?;
        setting::at_least("batch_size", self.batch_size, 1)?;
        setting::positive("rate", self.rate)?;
        setting::non_negative("weight_decay", self.weight_decay)?;
        setting::at_least("patience", self.patience.unwrap_or(1), 1)
    }

    /// Trains `model` on `n_examples` examples, shuffled afresh for each epoch.
    ///
    /// `loss` gives the mean loss of the examples with the given indices, and draws dropout masks from the stream.
    /// `validate` gives the validation loss of a model that records no gradients. Frozen parameters stay as they are.
    ///
    /// # Errors
    /// If a setting is out of range, there are no examples, a loss is not finite, or the run is cancelled.
    pub fn fit<M: Module>(
        &self,
        model: M,
        n_examples: usize,
        mut loss: impl FnMut(&M, &[usize], &mut Stream) -> Tensor<1>,
        mut validate: impl FnMut(&M) -> f64,
        run: &Run,
    ) -> Result<Trained<M>> {
        let mut trained = self.start(model)?;
        while !self.is_finished(&trained) {
            self.epoch(&mut trained, n_examples, &mut loss, &mut validate, run)?;
        }
        Ok(trained)
    }

    /// The state before the first [`epoch`](Self::epoch), for callers that save or report between epochs.
    ///
    /// # Errors
    /// If a setting is out of range.
    pub fn start<M: Module>(&self, model: M) -> Result<Trained<M>> {
        self.check()?;
        let optimizer = self.optimizer.init(self.weight_decay as f32);
        Ok(Trained { best: model.valid(), last: model.train(), optimizer, history: Vec::new() })
    }

    /// Whether training has reached its maximum number of epochs, or has stopped early.
    pub fn is_finished<M>(&self, trained: &Trained<M>) -> bool {
        let stale = trained.best_epoch().map(|best| trained.history.len() - 1 - best);
        trained.history.len() >= self.epochs
            || stale.zip(self.patience).is_some_and(|(stale, patience)| stale >= patience)
    }

    /// One epoch of [`fit`](Self::fit). Its random numbers depend only on the seed and the epoch's number, so
    /// training that is resumed gives the same model.
    ///
    /// # Errors
    /// As for [`fit`](Self::fit).
    pub fn epoch<M: Module>(
        &self,
        trained: &mut Trained<M>,
        n_examples: usize,
        mut loss: impl FnMut(&M, &[usize], &mut Stream) -> Tensor<1>,
        validate: impl FnOnce(&M) -> f64,
        run: &Run,
    ) -> Result<()> {
        self.check()?;
        if n_examples == 0 {
            return Err(Error::Empty { what: "training examples" });
        }
        let (epoch, batches) = (trained.history.len(), n_examples.div_ceil(self.batch_size));
        let finite = |loss: f64, step| Error::check_finite("training", step, &[loss]).map(|()| loss);
        let (mut order, steps, mut training) =
            (Vec::from_iter(0..n_examples), self.epochs.saturating_mul(batches), 0.0);
        order.shuffle(&mut run.stream("batches", epoch as u64));
        for (step, batch) in (epoch * batches..).zip(order.chunks(self.batch_size)) {
            run.report("training", step, steps)?;
            let loss = loss(&trained.last, batch, &mut run.stream("dropout", step as u64));
            training +=
                finite(loss.clone().into_scalar::<f32>().into(), step)? * batch.len() as f64 / n_examples as f64;
            let gradients = GradientsParams::from_grads(loss.backward(), &trained.last);
            let rate = self.rate * self.schedule.factor(step as f64 / steps as f64);
            trained.last = trained.optimizer.step(rate, trained.last.clone(), gradients);
        }
        let model = trained.last.valid();
        trained.history.push(Epoch { training, validation: finite(validate(&model), (epoch + 1) * batches)? });
        if trained.best_epoch() == Some(epoch) {
            trained.best = model;
        }
        Ok(())
    }
}
