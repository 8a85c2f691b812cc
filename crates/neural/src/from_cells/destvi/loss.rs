//! The loss of the spatial stage and all its gradients, a few spots at a time while their profiles are in the cache.

use std::ops::Range;

use cellmosaic_numeric::rows::{axpy, dot, softmax_backward, sum};
use cellmosaic_numeric::vectorized;
use cellmosaic_train::sum_in_order;
use rayon::prelude::*;

use super::examples::{Examples, Kind};
use super::likelihood::Likelihood;
use super::spatial::{Encoded, Slide};

const LIKELIHOOD_WEIGHT: f32 = 3.0;
/// The weight of the divergence of a simulated spot's shares from its truth.
const SUPERVISION_WEIGHT: f32 = 100.0;
/// The penalty on the share of the unknown type: the original's, at its batch of 128.
const UNKNOWN_WEIGHT: f32 = 128.0;
/// Added to each share in the mean counts, so that an absent type's state still learns.
const SHARE_FLOOR: f32 = 2e-3;
/// Added to a type's share, and to a state's, in the weight of the state's prior.
const PRIOR_FLOORS: [f32; 2] = [1e-3, 1e-6];
/// A term of one copy of a spot is charged to all three.
const COPIES: f32 = 3.0;

pub(super) struct Loss<'a> {
    pub(super) slide: &'a Slide<'a>,
    pub(super) examples: &'a Examples,
    /// κ.
    pub(super) prior_weight: f32,
    pub(super) platform: &'a [f32],
    /// The profile of the unknown type.
    pub(super) unknown: &'a [f32],
    pub(super) sizes: &'a [f32],
}

/// The gradient with respect to an [`Encoded`], and what has been summed for each gene.
struct Gradients {
    shares: Vec<f32>,
    states: Vec<f32>,
    state_shares: Vec<f32>,
    platform: Vec<f32>,
    unknown: Vec<f32>,
    log_sizes: Vec<f32>,
}

impl Loss<'_> {
    /// The mean loss of the examples, and its gradients for the two networks' outputs, β, η and ln θ.
    pub(super) fn of(&self, share_outputs: &[f32], state_outputs: &[f32]) -> (f64, [Vec<f32>; 5]) {
        let (slide, at_once) = (self.slide, self.slide.spots_at_once());
        let tiles = share_outputs.par_chunks(at_once * (slide.n_types() + 1));
        let tiles = tiles.zip(state_outputs.par_chunks(at_once * slide.state_width())).enumerate();
        let of_tile = |(tile, (shares, states))| {
            self.of_tile(tile * at_once..self.examples.len().min((tile + 1) * at_once), &slide.encoded(shares, states))
        };
        let (mut loss, mut parts) = (0.0, [(); 5].map(|()| Vec::new()));
        for (of_tile, of_inputs) in tiles.map(of_tile).collect::<Vec<_>>() {
            loss += of_tile;
            parts.iter_mut().zip(of_inputs).for_each(|(parts, gradient)| parts.push(gradient));
        }
        let [of_shares, of_states, of_genes @ ..] = parts;
        let [mut of_platform, of_unknown, of_log_sizes] = of_genes.map(|parts| sum_in_order(&parts, self.sizes.len()));

        let precision = slide.settings.platform_penalty as f32;
        loss += f64::from(0.5 * precision * dot(self.platform, self.platform));
        axpy(&mut of_platform, precision, self.platform);
        (loss, [of_shares.concat(), of_states.concat(), of_platform, of_unknown, of_log_sizes])
    }

    fn weight(&self) -> f32 {
        (self.examples.len() as f32).recip()
    }

    fn of_tile(&self, examples: Range<usize>, encoded: &Encoded) -> (f64, [Vec<f32>; 5]) {
        let (slide, n_shares) = (self.slide, self.slide.n_types() + 1);
        let (mut loss, mut gradients) = self.fit_counts(examples.clone(), encoded);
        loss += self.add_state_priors(examples.clone(), encoded, &mut gradients);
        let of_examples = encoded.shares.chunks_exact(n_shares).zip(gradients.shares.chunks_exact_mut(n_shares));
        for (example, (shares, gradients)) in examples.zip(of_examples) {
            loss += f64::from(self.add_share_terms(example, shares, gradients));
            softmax_backward(shares, gradients);
        }
        let per_type = slide.settings.states;
        for (shares, gradients) in
            encoded.state_shares.chunks_exact(per_type).zip(gradients.state_shares.chunks_exact_mut(per_type))
        {
            softmax_backward(shares, gradients);
        }
        let points = gradients.states.chunks_exact(slide.state_width() - slide.n_states());
        let outputs = points.zip(gradients.state_shares.chunks_exact(slide.n_states())).flat_map(<[&[f32]; 2]>::from);
        (
            loss,
            [
                gradients.shares,
                Vec::from_iter(outputs).concat(),
                gradients.platform,
                gradients.unknown,
                gradients.log_sizes,
            ],
        )
    }

    /// Where the share of a state's type stands among the shares.
    fn share_of(&self, state: usize, encoded: &Encoded) -> usize {
        state / self.slide.n_states() * (self.slide.n_types() + 1) + encoded.types[state]
    }

    /// The likelihood of the counts.
    fn fit_counts(&self, examples: Range<usize>, encoded: &Encoded) -> (f64, Gradients) {
        let (slide, n_genes, n_states) = (self.slide, self.sizes.len(), self.slide.n_states());
        let mut decoded = slide.model.decoder.decode(&encoded.states, &encoded.types, self.platform);
        let mut likelihood = Likelihood::new(self.sizes, LIKELIHOOD_WEIGHT * self.weight());
        let (mut of_shares, mut of_state_shares) = (vec![0.0; encoded.shares.len()], vec![0.0; encoded.types.len()]);
        let [mut mixture, mut platform, mut unknown] = [(); 3].map(|()| vec![0.0; n_genes]);
        let mut loss = 0.0;
        vectorized(
            #[inline(always)]
            || {
                for (at, (example, profiles)) in
                    examples.zip(decoded.profiles.chunks_exact_mut(n_states * n_genes)).enumerate()
                {
                    let (states, last) = (at * n_states..(at + 1) * n_states, (at + 1) * (slide.n_types() + 1) - 1);
                    let share = |state| encoded.shares[self.share_of(state, encoded)] + SHARE_FLOOR;
                    let unknown_share = encoded.shares[last] + SHARE_FLOOR;
                    mixture.fill(0.0);
                    axpy(&mut mixture, unknown_share, self.unknown);
                    for (state, profile) in states.clone().zip(profiles.chunks_exact(n_genes)) {
                        axpy(&mut mixture, share(state) * encoded.state_shares[state], profile);
                    }
                    let counts = &self.examples.counts[example * n_genes..][..n_genes];
                    loss += likelihood.of(counts, sum(counts), &mut mixture);

                    for (state, profile) in states.zip(profiles.chunks_exact_mut(n_genes)) {
                        let of_weight = into_logit_gradients(
                            profile,
                            &mixture,
                            share(state) * encoded.state_shares[state],
                            &mut platform,
                        );
                        of_shares[self.share_of(state, encoded)] += of_weight * encoded.state_shares[state];
                        of_state_shares[state] = of_weight * share(state);
                    }
                    of_shares[last] =
                        into_logit_gradients(&mut self.unknown.to_vec(), &mixture, unknown_share, &mut unknown);
                }
            },
        );
        let (states, log_sizes) = (slide.model.decoder.backward(decoded), likelihood.of_log_sizes);
        (loss, Gradients { shares: of_shares, states, state_shares: of_state_shares, platform, unknown, log_sizes })
    }

    /// The negative log prior of each state, weighted by its share of the spot.
    fn add_state_priors(&self, examples: Range<usize>, encoded: &Encoded, gradients: &mut Gradients) -> f64 {
        let (slide, weight, latent) = (self.slide, self.prior_weight * self.weight(), self.slide.model.prior.latent);
        let anchor = |(state, &code)| self.examples.anchor(examples.start + state / slide.n_states(), code);
        let anchors = Vec::from_iter(encoded.types.iter().enumerate().map(anchor));
        let (log_densities, of_states) = slide.density.of(&encoded.states, &encoded.types, &anchors);
        let of_state = |(state, log_density): (usize, f32)| {
            let place = self.share_of(state, encoded);
            let (share, state_share) =
                (encoded.shares[place] + PRIOR_FLOORS[0], encoded.state_shares[state] + PRIOR_FLOORS[1]);
            gradients.shares[place] -= weight * state_share * log_density;
            gradients.state_shares[state] -= weight * share * log_density;
            let factor = -weight * share * state_share;
            axpy(&mut gradients.states[state * latent..][..latent], factor, &of_states[state * latent..]);
            f64::from(factor * log_density)
        };
        log_densities.into_iter().enumerate().map(of_state).sum()
    }

    /// For a measured spot, the entropy and the unknown type. For a simulated one, the divergence from its truth.
    fn add_share_terms(&self, example: usize, shares: &[f32], gradients: &mut [f32]) -> f32 {
        let (weight, last, mut loss) = (COPIES * self.weight(), shares.len() - 1, 0.0);
        match self.examples.kind(example) {
            Kind::Measured => {
                let sparsity = weight * self.prior_weight * self.slide.settings.sparsity as f32;
                for (gradient, share) in gradients.iter_mut().zip(shares) {
                    loss -= sparsity * share * share.ln();
                    *gradient -= sparsity * share.ln();
                }
                loss += weight * self.prior_weight * UNKNOWN_WEIGHT * shares[last];
                gradients[last] += weight * self.prior_weight * UNKNOWN_WEIGHT;
            }
            Kind::Simulated => {
                let types = gradients.iter_mut().zip(shares).zip(self.examples.simulated_shares(example));
                for ((gradient, share), truth) in types.filter(|(_, truth)| **truth > 0.0) {
                    loss += weight * SUPERVISION_WEIGHT * truth * (truth / share).ln();
                    *gradient -= weight * SUPERVISION_WEIGHT * truth / share;
                }
            }
            Kind::Blended => {}
        }
        loss
    }
}

/// For a `profile` with this `weight` in a mixture: replaces it by the gradient of its logits, adds that to `total`,
/// and returns the gradient of the weight.
#[inline(always)]
fn into_logit_gradients(profile: &mut [f32], of_mixture: &[f32], weight: f32, total: &mut [f32]) -> f32 {
    let of_weight = dot(profile, of_mixture);
    for ((value, gradient), total) in profile.iter_mut().zip(of_mixture).zip(total) {
        *value *= weight * (gradient - of_weight);
        *total += *value;
    }
    of_weight
}
