//! How the networks and the k-mer path are joined.

use cellmosaic_core::nalgebra::{DMatrix, Matrix3, Vector3};
use cellmosaic_dna::labels::log_odds;
use cellmosaic_dna::scores::{cross_entropy, sigmoid};
use serde::{Deserialize, Serialize};

use crate::{Dataset, Part};

/// The precision of the prior that holds the weights near a plain mean when there is little to validate on.
const PRIOR: f64 = 10.0;
const MOST_STEPS: usize = 50;

/// A task's logit is `networks` × their mean logit + `kmers` × the k-mer path's + the task's offset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Blend {
    pub(super) networks: f64,
    pub(super) kmers: f64,
    pub(super) offsets: Vec<f64>,
}

impl Blend {
    /// A weighted mean.
    pub(super) fn mean(kmer_share: f64, tasks: usize) -> Self {
        Self { networks: 1.0 - kmer_share, kmers: kmer_share, offsets: vec![0.0; tasks] }
    }

    pub(super) fn apply(&self, networks: &DMatrix<f64>, kmers: Option<&DMatrix<f64>>) -> DMatrix<f64> {
        networks.map_with_location(|row, task, logit| {
            logit * self.networks + kmers.map_or(0.0, |kmers| kmers[(row, task)] * self.kmers) + self.offsets[task]
        })
    }

    /// Logistic regression of the validation labels on the two parts' logits there, with no weight below 0. Parts
    /// that know different things get weights that sum to more than 1. It also takes parts that were trained on
    /// `graded` targets back to the odds of the labels.
    pub(super) fn fit(networks: &DMatrix<f64>, kmers: Option<&DMatrix<f64>>, data: &Dataset, graded: bool) -> Self {
        let labels = data.part(Part::Valid).labels.values();
        let [wanted, learnt] = [false, graded].map(|graded| log_odds(data.part(Part::Train).labels.targets(graded)));
        let blend = |weights: Vector3<f64>| {
            let offset =
                |(&wanted, &learnt)| f64::from(wanted) - (weights.x + weights.y) * f64::from(learnt) + weights.z;
            Self { networks: weights.x, kmers: weights.y, offsets: wanted.iter().zip(&learnt).map(offset).collect() }
        };
        let start = if kmers.is_some() { Vector3::new(0.5, 0.5, 0.0) } else { Vector3::x() };
        let objective = |weights: Vector3<f64>| {
            cross_entropy(&blend(weights).apply(networks, kmers), labels) * labels.len() as f64
                + PRIOR / 2.0 * (weights - start).norm_squared()
        };
        let mut weights = start;
        for _ in 0..MOST_STEPS {
            let mut gradient = (weights - start) * PRIOR;
            let mut curvature = Matrix3::identity() * PRIOR;
            let logits = blend(weights).apply(networks, kmers);
            for at in (0..labels.len()).filter(|&at| !labels[at].is_nan()) {
                let centre = f64::from(learnt[at / labels.nrows()]);
                let inputs = Vector3::new(networks[at] - centre, kmers.map_or(0.0, |kmers| kmers[at] - centre), 1.0);
                let chance = sigmoid(logits[at]);
                gradient += inputs * (chance - labels[at]);
                curvature += inputs * inputs.transpose() * (chance * (1.0 - chance));
            }
            for part in (0..2).filter(|&part| weights[part] == 0.0 && gradient[part] > 0.0) {
                // A weight that presses against 0 stays there.
                curvature[(part, part)] = f64::MAX.sqrt();
            }
            let Some(step) = curvature.cholesky().map(|factor| factor.solve(&gradient)) else { break };
            let along = |halvings| (weights - step * 0.5_f64.powi(halvings)).sup(&Vector3::new(0.0, 0.0, f64::MIN));
            let before = objective(weights);
            let Some(better) = (0..10).map(along).find(|&moved| objective(moved) < before - 1e-6) else { break };
            weights = better;
        }
        blend(weights)
    }
}
