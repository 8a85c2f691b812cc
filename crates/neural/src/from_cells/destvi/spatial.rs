//! The spatial stage: two networks that read a spot's counts, one for its shares and one for its states.

use cellmosaic_core::rand::seq::index;
use cellmosaic_core::{Convergence, Counts, Result, Run, Stream};
use cellmosaic_numeric::rows::softmax;
use cellmosaic_train::burn::module::{Module, Param};
use cellmosaic_train::burn::tensor::Tensor;
use cellmosaic_train::{Activation, Dense, Values, burn, cpu, tensor};

use super::examples::Examples;
use super::layers::{Block, Features};
use super::likelihood::sizes;
use super::loss::Loss;
use super::prior::Density;
use super::{DestVi, DestViModel, schedule};
use crate::from_cells::descent::fused_loss;

const STATE_DROPOUT: f32 = 0.03;
/// The share of the steps over which the priors reach their full weight.
const WARM_UP: f32 = 0.1;

#[derive(Module, Debug)]
struct Encoder {
    blocks: Vec<Block>,
    head: Dense,
}

impl Encoder {
    fn new([inputs, hidden, outputs]: [usize; 3], stream: &mut Stream) -> Self {
        let blocks = [inputs, hidden].map(|inputs| Block::new([inputs, hidden], 1, stream)).into();
        Self { blocks, head: Dense::new([hidden, outputs], Activation::Identity, stream, &cpu()) }
    }

    fn forward(&self, input: Tensor<2>, mut stream: Option<&mut Stream>) -> Tensor<2> {
        let groups = vec![0; input.dims()[0]];
        let through = |input, block: &Block| {
            block.forward(input, &groups, stream.as_deref_mut().map(|stream| (STATE_DROPOUT, stream)))
        };
        self.head.forward(self.blocks.iter().fold(input, through))
    }
}

/// All that the spatial stage trains.
#[derive(Module, Debug)]
pub(super) struct Networks {
    /// Gives a logit for each type and then for the unknown type.
    shares: Encoder,
    /// Gives types × states × latent states, and then a logit for each of them.
    states: Encoder,
    /// β.
    pub(super) platform: Param<Tensor<1>>,
    /// η.
    pub(super) unknown: Param<Tensor<1>>,
    pub(super) log_sizes: Param<Tensor<1>>,
}

/// The networks' outputs for some spots, as shares.
pub(super) struct Encoded {
    /// v: spots × (types + 1).
    pub(super) shares: Vec<f32>,
    /// γ: spots × types × states × latent.
    pub(super) states: Vec<f32>,
    /// p: spots × types × states.
    pub(super) state_shares: Vec<f32>,
    /// The type of each state.
    pub(super) types: Vec<usize>,
}

/// The spots, and a model on the same genes.
pub(super) struct Slide<'a> {
    pub(super) settings: &'a DestVi,
    pub(super) counts: &'a Counts,
    pub(super) model: &'a DestViModel,
    pub(super) density: Density,
    features: Features,
}

impl<'a> Slide<'a> {
    pub(super) fn new(settings: &'a DestVi, counts: &'a Counts, model: &'a DestViModel) -> Self {
        Self { settings, counts, model, density: Density::new(&model.prior), features: Features::new(counts) }
    }

    pub(super) fn n_types(&self) -> usize {
        self.model.decoder.n_types()
    }

    /// The states of one spot.
    pub(super) fn n_states(&self) -> usize {
        self.n_types() * self.settings.states
    }

    /// The outputs of the network of states for one spot.
    pub(super) fn state_width(&self) -> usize {
        self.n_states() * (self.model.prior.latent + 1)
    }

    /// The spots to decode together: enough rows for a fast product, and few enough to stay in the cache.
    pub(super) fn spots_at_once(&self) -> usize {
        const CACHED_VALUES: usize = 1 << 16;
        (CACHED_VALUES / self.counts.n_genes()).clamp(48, 192).div_ceil(self.n_states())
    }

    fn start(&self, stream: &mut Stream) -> Networks {
        let (n_genes, hidden) = (self.counts.n_genes(), self.settings.hidden);
        let of_genes = |values| Param::from_tensor(tensor(values, [n_genes], &cpu()));
        Networks {
            shares: Encoder::new([n_genes, hidden, self.n_types() + 1], stream),
            states: Encoder::new([n_genes, hidden, self.state_width()], stream),
            platform: of_genes(vec![0.0; n_genes]),
            unknown: of_genes(vec![0.0; n_genes]),
            log_sizes: of_genes(self.model.log_sizes.clone()),
        }
    }

    pub(super) fn train(&self, run: &Run) -> Result<(Networks, Convergence)> {
        let (n_spots, steps) = (self.counts.n_rows(), self.settings.spatial_steps);
        let loss = |networks: &Networks, step: usize, stream: &mut Stream| {
            let spots = index::sample(stream, n_spots, self.settings.spatial_batch.min(n_spots)).into_vec();
            let examples = self.examples(networks, &spots, stream);
            self.loss(networks, &examples, (step as f32 / (WARM_UP * steps as f32)).min(1.0), stream)
        };
        let start = self.start(&mut run.stream("spatial weights", 0));
        schedule(steps, self.settings.spatial_rate).train(start, loss, run)
    }

    fn examples(&self, networks: &Networks, spots: &[usize], stream: &mut Stream) -> Examples {
        let (platform, sizes) = (Values::of(networks.platform.val()), sizes(&Values::of(networks.log_sizes.val())));
        Examples::draw(self, spots, [&platform, &sizes], stream)
    }

    /// The outputs of both networks for dense rows of counts.
    pub(super) fn outputs(&self, networks: &Networks, counts: &[f32], stream: Option<&mut Stream>) -> [Tensor<2>; 2] {
        let features = self.features.of(counts);
        [networks.shares.forward(features.clone(), None), networks.states.forward(features, stream)]
    }

    /// Takes apart the [outputs](Self::outputs) of some spots.
    pub(super) fn encoded(&self, share_outputs: &[f32], state_outputs: &[f32]) -> Encoded {
        let (mut shares, mut states, mut state_shares) = (share_outputs.to_vec(), Vec::new(), Vec::new());
        for outputs in state_outputs.chunks_exact(self.state_width()) {
            let (points, logits) = outputs.split_at(outputs.len() - self.n_states());
            states.extend_from_slice(points);
            state_shares.extend_from_slice(logits);
        }
        softmax(&mut shares, self.n_types() + 1);
        softmax(&mut state_shares, self.settings.states);
        let types = (0..state_shares.len()).map(|state| state / self.settings.states % self.n_types()).collect();
        Encoded { shares, states, state_shares, types }
    }

    fn loss(&self, networks: &Networks, examples: &Examples, prior_weight: f32, stream: &mut Stream) -> Tensor<1> {
        let [shares, states] = self.outputs(networks, &examples.counts, Some(stream));
        let [platform, unknown, log_sizes] =
            [&networks.platform, &networks.unknown, &networks.log_sizes].map(|of_genes| of_genes.val().into());
        fused_loss(
            [shares.into(), states.into(), platform, unknown, log_sizes],
            |[shares, states, platform, unknown, log_sizes]| {
                let (mut unknown, sizes) = (unknown.to_vec(), sizes(&log_sizes));
                softmax(&mut unknown, sizes.len());
                Loss { slide: self, examples, prior_weight, platform: &platform, unknown: &unknown, sizes: &sizes }
                    .of(&shares, &states)
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use cellmosaic_core::Matched;
    use cellmosaic_train::testing::check_gradients;

    use super::*;
    use crate::from_cells::testing::slide;

    #[test]
    fn gradients_match_finite_differences() {
        let ((spots, reference), run) = (slide(30, 19, 6), Run::default());
        // With few units and spots, one corner of a ReLU inside a difference spoils it. These also fill several tiles.
        let settings = DestVi {
            hidden: 20,
            latent: 2,
            states: 2,
            reference_steps: 10,
            concentration: 0.5,
            platform_penalty: 5.0,
            ..DestVi::default()
        };
        let model = settings.train(&reference, &run).unwrap();
        let matched = Matched::new(&spots, model.signatures()).unwrap();
        let slide = Slide::new(&settings, matched.counts(), &model);
        let mut stream = run.stream("test", 0);
        let platform = cellmosaic_train::uniform([matched.n_genes()], 0.5, &mut stream, &cpu());
        let networks = Networks { platform, ..slide.start(&mut stream) };
        let examples = slide.examples(&networks, &Vec::from_iter(0..30), &mut stream);
        let gap = check_gradients(&networks, |networks| slide.loss(networks, &examples, 0.7, &mut stream.clone()));
        assert!(gap < 0.02, "{gap}");
    }
}
