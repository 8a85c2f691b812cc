//! The prior of each type's states: a mixture of diagonal normals, one for each cluster of its reference cells.

use std::f32::consts::TAU;

use cellmosaic_core::Stream;
use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::rand::RngExt;
use cellmosaic_numeric::rows::{dot, softmax};
use cellmosaic_numeric::{KMeans, vectorized};
use rand_distr::StandardNormal;

use super::decoder::select_rows;

/// The clusters of one type.
pub(super) const CLUSTERS: usize = 15;
/// With the simulated state, they fill whole vectors.
const PARTS: usize = CLUSTERS + 1;
/// The log weight of a cluster that a type has too few cells to fill.
const UNUSED: f32 = -1e4;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Prior {
    pub(super) latent: usize,
    /// Types × clusters.
    pub(super) log_weights: Vec<f32>,
    /// Types × clusters × latent.
    pub(super) means: Vec<f32>,
    /// Types × clusters × latent.
    pub(super) log_variances: Vec<f32>,
}

impl Prior {
    pub(super) fn empty(latent: usize) -> Self {
        Self { latent, log_weights: Vec::new(), means: Vec::new(), log_variances: Vec::new() }
    }

    /// Adds a type, given the cells × latent means and variances of its cells' states.
    pub(super) fn push(&mut self, means: &DMatrix<f64>, variances: &DMatrix<f64>, stream: &mut Stream) {
        let fit = KMeans::new(CLUSTERS).fit(means, stream);
        for cluster in 0..CLUSTERS {
            let filled = cluster % fit.centres.nrows();
            let cells = Vec::from_iter((0..means.nrows()).filter(|&cell| fit.labels[cell] == filled));
            let share = cells.len() as f32 / means.nrows() as f32;
            let variances = variances.select_rows(&cells).row_mean() + means.select_rows(&cells).row_variance();
            self.log_weights.push(if cluster == filled { share.ln() } else { UNUSED });
            self.means.extend(fit.centres.row(filled).iter().map(|&mean| mean as f32));
            self.log_variances.extend(variances.iter().map(|variance| variance.ln() as f32));
        }
    }

    pub(super) fn select(&self, types: &[usize]) -> Self {
        let of_types = |values| select_rows(values, self.log_weights.len() / CLUSTERS, types);
        let [log_weights, means, log_variances] =
            [&self.log_weights[..], &self.means, &self.log_variances].map(of_types);
        Self { latent: self.latent, log_weights, means, log_variances }
    }

    /// Draws a state of the type `code`.
    pub(super) fn draw(&self, code: usize, stream: &mut Stream, state: &mut [f32]) {
        let mut left = stream.random::<f32>();
        let reached = |log_weight: &f32| {
            left -= log_weight.exp();
            left < 0.0
        };
        let cluster = self.log_weights[code * CLUSTERS..][..CLUSTERS].iter().position(reached).unwrap_or(0);
        for (value, at) in state.iter_mut().zip((code * CLUSTERS + cluster) * self.latent..) {
            *value = self.means[at] + (0.5 * self.log_variances[at]).exp() * stream.sample::<f32, _>(StandardNormal);
        }
    }
}

/// The state that a type had in a simulated spot, which joins its prior as one more normal.
#[derive(Clone, Copy)]
pub(super) struct Anchor<'a> {
    pub(super) state: &'a [f32],
    /// Its share of the mixture.
    pub(super) weight: f32,
}

/// A [`Prior`] laid out with its parts in the lanes. The last part is the anchor, with the least variances.
pub(super) struct Density {
    latent: usize,
    /// For each type, the logarithm of each part's weight and normalising constant.
    peaks: Vec<[f32; PARTS]>,
    /// For each type and axis.
    means: Vec<[f32; PARTS]>,
    precisions: Vec<[f32; PARTS]>,
}

impl Density {
    pub(super) fn new(prior: &Prior) -> Self {
        let (latent, n_types) = (prior.latent, prior.log_weights.len() / CLUSTERS);
        let (mut peaks, mut means, mut precisions) = (vec![[0.0; PARTS]; n_types], Vec::new(), Vec::new());
        for (code, peaks) in peaks.iter_mut().enumerate() {
            peaks[..CLUSTERS].copy_from_slice(&prior.log_weights[code * CLUSTERS..][..CLUSTERS]);
            for axis in 0..latent {
                let parts = |values: &[f32]| -> [f32; PARTS] {
                    std::array::from_fn(|part| values[(code * CLUSTERS + part % CLUSTERS) * latent + axis])
                };
                let mut log_variances = parts(&prior.log_variances);
                log_variances[CLUSTERS] = log_variances.into_iter().fold(f32::MAX, f32::min);
                peaks.iter_mut().zip(log_variances).for_each(|(peak, log)| *peak -= 0.5 * (log + TAU.ln()));
                means.push(parts(&prior.means));
                precisions.push(log_variances.map(|log| (-log).exp()));
            }
        }
        Self { latent, peaks, means, precisions }
    }

    /// The log density of each of `states`, and its gradient.
    pub(super) fn of(&self, states: &[f32], types: &[usize], anchors: &[Anchor<'_>]) -> (Vec<f32>, Vec<f32>) {
        let (mut parts, mut pulls) = (vec![[0.0; PARTS]; types.len()], vec![[0.0; PARTS]; states.len()]);
        vectorized(
            #[inline(always)]
            || {
                for (row, ((parts, &code), anchor)) in parts.iter_mut().zip(types).zip(anchors).enumerate() {
                    let mut log_weights = [(1.0 - anchor.weight).max(1e-7).ln(); PARTS];
                    log_weights[CLUSTERS] = if anchor.weight > 0.0 { anchor.weight.ln() } else { UNUSED };
                    let mut logs: [f32; PARTS] = std::array::from_fn(|part| self.peaks[code][part] + log_weights[part]);
                    for axis in 0..self.latent {
                        let (at, of_type) = (row * self.latent + axis, code * self.latent + axis);
                        let (mut means, precisions) = (self.means[of_type], self.precisions[of_type]);
                        means[CLUSTERS] = anchor.state[axis];
                        let (state, pulls) = (states[at], &mut pulls[at]);
                        for part in 0..PARTS {
                            pulls[part] = (means[part] - state) * precisions[part];
                            logs[part] -= 0.5 * (means[part] - state) * pulls[part];
                        }
                    }
                    *parts = logs;
                }
            },
        );
        let log_densities = softmax(parts.as_flattened_mut(), PARTS);
        let mut gradients = Vec::with_capacity(states.len());
        for (pulls, parts) in pulls.chunks_exact(self.latent).zip(&parts) {
            gradients.extend(pulls.iter().map(|pulls| dot(pulls, parts)));
        }
        (log_densities, gradients)
    }
}
