//! Training a network for each combination of settings, and choosing one on held-back labelled spots.

use cellmosaic_core::{Result, Run};
use cellmosaic_train::burn::module::Module;
use cellmosaic_train::{Trained, Training};

use super::nodes::Joined;
use super::{GnnDeconvolver, GnnDeconvolverExtras, Trial};
use crate::supervised::convolution::{Convolutions, Nodes};
use crate::supervised::examples::{Labels, Validation};

/// A look at the validation error costs a pass through the network, so it is not taken at every epoch.
const EPOCHS_IN_A_ROUND: usize = 5;

/// The network to predict with, and how it was chosen.
pub(super) struct Found {
    pub(super) network: Convolutions,
    pub(super) validation: Validation,
    pub(super) extras: GnnDeconvolverExtras,
}

/// One combination of the settings to try.
#[derive(Clone, Copy)]
struct Plan<'a> {
    nodes: &'a Nodes,
    rate: f64,
    weight_decay: f64,
    epochs: usize,
    patience: Option<usize>,
}

impl GnnDeconvolver {
    pub(super) fn search(&self, graph: &Joined, labels: &Labels, run: &Run) -> Result<Found> {
        let [training_set, held_back] = labels.split(self.validation_share, run);
        let (mut trials, mut best) = (Vec::new(), None::<(Trial, Trained<Convolutions>)>);
        for &edge_share in if self.edges { &self.edge_shares[..] } else { &[0.0] } {
            let nodes = &graph.nodes(edge_share);
            let error = |network: &Convolutions| held_back.error(&self.loss.shares(network.forward(nodes)));
            let pairs = self.rates.iter().flat_map(|&rate| self.weight_decays.iter().map(move |&decay| (rate, decay)));
            for (rate, weight_decay) in pairs {
                let plan = Plan { nodes, rate, weight_decay, epochs: self.epochs, patience: self.patience };
                let trained = self.train(plan, &training_set, &error, run)?;
                let validation_rmse = trained.history.iter().map(|round| round.validation).fold(f64::MAX, f64::min);
                let epochs = self.round() * trained.history.len();
                let trial = Trial { edge_share, rate, weight_decay, epochs, validation_rmse };
                trials.push(trial);
                if best.as_ref().is_none_or(|(best, _)| validation_rmse < best.validation_rmse) {
                    best = Some((trial, trained));
                }
            }
        }
        let (chosen, trained) = best.expect("no list of settings is empty");
        let Trial { edge_share, rate, weight_decay, epochs, validation_rmse } = chosen;
        let validation = Validation::new(validation_rmse, &held_back, &trained.history, self.round());
        let network = if self.refit {
            let plan = Plan { nodes: &graph.nodes(edge_share), rate, weight_decay, epochs, patience: None };
            self.train(plan, labels, &|_| 0.0, run)?.last.valid()
        } else {
            trained.best
        };
        Ok(Found { network, validation, extras: GnnDeconvolverExtras { chosen, trials } })
    }

    fn round(&self) -> usize {
        EPOCHS_IN_A_ROUND.min(self.epochs)
    }

    fn train(
        &self,
        Plan { nodes, rate, weight_decay, epochs, patience }: Plan<'_>,
        labels: &Labels,
        validate: &dyn Fn(&Convolutions) -> f64,
        run: &Run,
    ) -> Result<Trained<Convolutions>> {
        let mean = labels.shares.column_mean();
        let mut network = Convolutions::new(nodes, self.width, mean.len(), &mut run.stream("weights", 0));
        if let Some(outputs) = self.loss.start(mean.as_slice()) {
            network = network.starting_at(&outputs);
        }
        // The training loop counts rounds as its epochs, and our epochs, which each see the whole graph, as its batches.
        let rounds = |epochs: usize| epochs.div_ceil(self.round());
        let (epochs, patience, schedule) = (rounds(epochs), patience.map(rounds), self.schedule);
        let training = Training { epochs, patience, batch_size: 1, rate, schedule, ..Training::default() };
        let loss = |network: &Convolutions| {
            self.loss.mean(network.forward(nodes), labels) + network.squared_weights() * (weight_decay / 2.0)
        };
        training.fit(network, self.round(), |network, _, _| loss(network), validate, run)
    }
}
