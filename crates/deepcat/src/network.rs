//! One network: its weights by name, and the pass from bases to logits.

mod heads;
mod lstm;
mod weights;

use std::sync::Arc;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Run, Stream};
use cellmosaic_dna::scores::sigmoid;
use cellmosaic_dna::sequences::reverse_complement;
use cellmosaic_numeric::rows::EPSILON;
use cellmosaic_train::burn::tensor::Tensor;
use cellmosaic_train::burn::tensor::activation::{log_sigmoid, relu};
use cellmosaic_train::{Values, dropout, host_op, tensor, to_matrix};
use rand::Rng;

use crate::trunk::Trunk;
use crate::trunk::encoder::Sizes;
use crate::trunk::layers::Mask;
use crate::trunk::scan::Scan;
use crate::{DeepCat, Error, Result, Strands};
use heads::Heads;
use lstm::Lstm;
use weights::{Dense, Fill};
pub(crate) use weights::{Plan, Weights};

const MOST_PARAMETERS: u64 = 500_000_000;
/// The most floats that one batch may keep for its backward pass: 16 GiB.
const MOST_KEPT: u64 = 1 << 32;
/// The training sequences over which batch normalisation takes the moments that it predicts with.
const CALIBRATION: usize = 1024;

/// The shape of a network for one length of sequence and one list of tasks.
#[derive(Clone, Debug)]
pub(crate) struct Network {
    settings: DeepCat,
    pub(crate) trunk: Arc<Trunk>,
    pub(crate) plan: Plan,
    /// The kernels' weights and biases: those that are frozen, if any, then the others, if any.
    kernels: Vec<[usize; 2]>,
    positional: Option<usize>,
    encoder: Option<usize>,
    lstm: Option<Lstm>,
    hidden: Option<Dense>,
    heads: Heads,
}

/// Each feature's mean and its reciprocal standard deviation, one after the other. Empty without a direct path.
pub(crate) type Moments = Vec<f32>;

impl Network {
    /// `towers` gives each task's tower, and `frozen` the number of kernels that are not trained.
    pub(crate) fn new(settings: &DeepCat, length: usize, towers: &[usize], frozen: usize) -> Result<Self> {
        settings.check()?;
        let (scan, layers) = (scan(settings, length)?, settings.layers);
        let (tokens, width) = (scan.windows as u64 + 1, settings.token_width.unwrap_or(scan.kernels + 1) as u64);
        let in_layer =
            12 * width + settings.feed_forward as u64 + settings.heads as u64 * if layers > 1 { tokens } else { 1 };
        let kept = tokens * (3 * scan.kernels as u64 + layers as u64 * in_layer + 30 * settings.lstm as u64);
        let kept = kept.saturating_mul(settings.training.batch_size.clamp(16, 4096) as u64);
        limit("activations in a batch", kept, MOST_KEPT, "raise pool, or lower training.batch_size")?;
        let sizes = Sizes {
            kernels: scan.kernels,
            windows: scan.windows,
            projection: settings.token_width,
            layers,
            heads: settings.heads,
            feed_forward: settings.feed_forward,
        };
        let (trunk, mut plan) = (Trunk::new(scan, (layers > 0).then_some(sizes), settings.direct), Plan::default());
        let bound = (6.0 / (scan.width * (4 + scan.kernels)) as f32).sqrt() / settings.kernel_gain;
        let parts = [("frozen_kernels", frozen, false), ("kernels", scan.kernels - frozen, true)];
        let add = |(name, count, is_free): (&str, usize, bool)| {
            let weights = plan.add(format!("{name}.weight"), [count, 4 * scan.width], Fill::Uniform(bound), is_free);
            [weights, plan.add(format!("{name}.bias"), [count, 1], Fill::Zero, is_free)]
        };
        let kernels = parts.into_iter().filter(|part| part.1 > 0).map(add).collect();
        let positional =
            scan.positional.then(|| plan.add("positional".into(), [scan.windows, scan.kernels], Fill::Zero, true));
        let encoder = (layers > 0)
            .then(|| plan.add("encoder".into(), [1, trunk.layout.len], Fill::Encoder(trunk.layout.clone()), true));
        let lstm = (settings.lstm > 0).then(|| Lstm::new(&mut plan, scan.kernels, settings.lstm));
        let features = if lstm.is_some() { scan.windows * 2 * settings.lstm } else { trunk.features() };
        let hidden = (settings.hidden > 0).then(|| plan.dense("hidden", features, settings.hidden));
        let heads = Heads::new(&mut plan, settings, if hidden.is_some() { settings.hidden } else { features }, towers);
        limit("parameters", plan.parameters() as u64, MOST_PARAMETERS, "lower hidden or kernels, or raise pool")?;
        Ok(Self {
            settings: settings.clone(),
            trunk: Arc::new(trunk),
            plan,
            kernels,
            positional,
            encoder,
            lstm,
            hidden,
            heads,
        })
    }

    /// Fresh weights. `start` may change the kernels (kernels × width × 4), their biases, and any positional biases
    /// (windows × kernels).
    pub(crate) fn initialize(
        &self,
        log_odds: &[f32],
        stream: &mut Stream,
        start: impl FnOnce([&mut [f32]; 3], &mut Stream),
    ) -> Vec<Vec<f32>> {
        let (mut values, gains) = (self.plan.draw(stream), self.gains());
        let [mut kernels, mut biases] =
            [0, 1].map(|kind| self.kernels.iter().flat_map(|part| values[part[kind]].clone()).collect::<Vec<_>>());
        kernels.iter_mut().zip(gains.iter().cycle()).for_each(|(weight, gain)| *weight *= gain);
        start([&mut kernels, &mut biases, self.positional.map_or(&mut [], |index| &mut values[index])], stream);
        let mut kernels = kernels.into_iter().zip(gains.iter().cycle()).map(|(weight, gain)| weight / gain);
        let mut biases = biases.into_iter();
        for &[weights, bias] in &self.kernels {
            values[weights].iter_mut().zip(&mut kernels).for_each(|(slot, value)| *slot = value);
            values[bias].iter_mut().zip(&mut biases).for_each(|(slot, value)| *slot = value);
        }
        if self.settings.prior_bias {
            self.heads.start_at(log_odds, &mut values);
        }
        values
    }

    /// The factor on each weight of a kernel. A taper halves it a quarter of the width from the middle.
    fn gains(&self) -> Vec<f32> {
        let DeepCat { kernel_width, kernel_gain, tapered, .. } = self.settings;
        let taper = |position: usize| {
            let quarters = 4.0 * (position as f32 + 0.5) / kernel_width as f32 - 2.0;
            if tapered { (1.0 + quarters.powi(4)).recip().max(0.15) } else { 1.0 }
        };
        (0..4 * kernel_width).map(|index| kernel_gain * taper(index / 4)).collect()
    }

    /// The four weights of each position of each kernel, as the trunk reads them.
    fn positions(&self, weights: &Weights) -> Tensor<2> {
        let kernels = Tensor::cat(self.kernels.iter().map(|part| weights.get(part[0])).collect(), 0);
        let constant = |values: Vec<f32>, rows: usize| {
            let shape = [rows, values.len() / rows];
            tensor(values, shape, &kernels.device())
        };
        // A product centres much more quickly than a mean over so short an axis.
        let centring = constant((0..16_usize).map(|index| f32::from(index.is_multiple_of(5)) - 0.25).collect(), 4);
        let positions = (kernels.clone() * constant(self.gains(), 1)).reshape([-1, 4]);
        if self.settings.centred { positions.matmul(centring) } else { positions }
    }

    /// The weights as the trunk reads them, in one list.
    pub(crate) fn trunk_weights(&self, weights: &Weights) -> Tensor<1> {
        let others = self
            .kernels
            .iter()
            .map(|part| part[1])
            .chain(self.positional)
            .chain(self.encoder)
            .map(|index| weights.get(index));
        let parts = [self.positions(weights)].into_iter().chain(others);
        Tensor::cat(parts.map(|part| part.reshape([-1])).collect(), 0)
    }

    /// The trunk's features. The trunk is one fused operation, with a gradient only if there is a `stream`.
    fn features(&self, weights: &Weights, sequences: &[&[u8]], stream: Option<&mut Stream>) -> Tensor<2> {
        let (flat, rate) = (self.trunk_weights(weights), self.settings.token_dropout);
        let shape = [sequences.len(), self.trunk.features()];
        let Some(stream) = stream else {
            let device = flat.device();
            return tensor(self.trunk.infer(&Values::of(flat), sequences), shape, &device);
        };
        let mask = Mask { rate, key: stream.next_u32() };
        host_op([flat.into()], shape, |[flat]| {
            let (features, pass) = self.trunk.forward(&flat, sequences, mask);
            (features.into(), move |upstream: &[f32], _| [pass.backward(&flat, upstream)])
        })
    }

    /// In training there is a `stream`, and the features are normalised by their batch and not by `moments`.
    fn logits(
        &self,
        weights: &Weights,
        moments: &[f32],
        mut features: Tensor<2>,
        mut stream: Option<&mut Stream>,
    ) -> Tensor<2> {
        if let Some(lstm) = &self.lstm {
            features = lstm.forward(weights, dropout(features, self.settings.token_dropout, stream.as_deref_mut()));
        }
        if self.settings.direct {
            let [means, scales] = match stream {
                Some(_) => batch_moments(features.clone()),
                None => [0, 1].map(|half| {
                    let values = moments[half * moments.len() / 2..][..moments.len() / 2].to_vec();
                    tensor(values, [1, moments.len() / 2], &features.device())
                }),
            };
            features = (features - means) * scales;
        }
        features = dropout(features, self.settings.dropout, stream.as_deref_mut());
        if let Some(hidden) = self.hidden {
            features = dropout(relu(weights.apply(hidden, features)), self.settings.hidden_dropout, stream);
        }
        self.heads.forward(weights, features)
    }

    /// The mean binary cross-entropy of a batch, whose `labels` are a row after another, and `penalty` times the
    /// summed lengths of the kernels' positions. A label of NaN adds nothing.
    pub(crate) fn loss(
        &self,
        weights: &Weights,
        sequences: &[&[u8]],
        labels: Vec<f32>,
        penalty: f32,
        stream: &mut Stream,
    ) -> Tensor<1> {
        let logits = self.logits(weights, &[], self.features(weights, sequences, Some(stream)), Some(stream));
        let known = labels.iter().map(|label| f32::from(!label.is_nan())).collect();
        let labels = labels.into_iter().map(|label| if label.is_nan() { 0.0 } else { label }).collect();
        let [known, labels] = [known, labels].map(|values: Vec<f32>| tensor(values, logits.dims(), &logits.device()));
        let loss = ((logits.clone() * (-labels + 1.0) - log_sigmoid(logits)) * known).mean();
        if penalty == 0.0 {
            return loss;
        }
        let squares = self.positions(weights).square().matmul(Tensor::ones([4, 1], &loss.device()));
        loss + (squares + 1e-6).sqrt().sum() * penalty
    }

    /// The moments of the features over training sequences spread evenly through `sequences`.
    pub(crate) fn calibrate(&self, weights: &Weights, sequences: &[&[u8]]) -> Moments {
        if !self.settings.direct {
            return Vec::new();
        }
        let sample: Vec<&[u8]> = sequences.iter().step_by(sequences.len().div_ceil(CALIBRATION)).copied().collect();
        let features = sample.chunks(self.batch_len()).map(|batch| self.features(weights, batch, None));
        Values::of(Tensor::cat(batch_moments(Tensor::cat(features.collect(), 0)).into(), 0)).to_vec()
    }

    pub(crate) fn batch_len(&self) -> usize {
        8 * self.trunk.tile_len()
    }

    /// Sequences × tasks. The trunk's tiles and the heads' batches are each filled up to one size, so that a
    /// sequence's logits have the same bytes whatever it is predicted with.
    pub(crate) fn predict(
        &self,
        weights: &Weights,
        moments: &[f32],
        sequences: &[&[u8]],
        run: &Run,
    ) -> Result<DMatrix<f64>> {
        let one_strand = |batch: &[&[u8]]| {
            let whole = self.trunk.tile_len();
            let filled: Vec<&[u8]> = batch.iter().cycle().take(batch.len().next_multiple_of(whole)).copied().collect();
            let features = self.features(weights, &filled, None).repeat_dim(0, self.batch_len().div_ceil(filled.len()));
            to_matrix(self.logits(weights, moments, features.narrow(0, 0, self.batch_len()), None))
                .rows(0, batch.len())
                .map(f64::from)
        };
        let mut all = DMatrix::zeros(sequences.len(), self.heads.tasks());
        for (first, batch) in (0..).step_by(self.batch_len()).zip(sequences.chunks(self.batch_len())) {
            run.report("predicting", first, sequences.len())?;
            let mut logits = one_strand(batch);
            if self.settings.strands == Strands::Augmented {
                let others: Vec<Vec<u8>> = batch.iter().map(|codes| reverse_complement(codes)).collect();
                let others = one_strand(&others.iter().map(Vec::as_slice).collect::<Vec<_>>());
                let ln_sum = |one: f64, other: f64| (sigmoid(one) + sigmoid(other)).max(f64::MIN_POSITIVE).ln();
                logits.zip_apply(&others, |one, other| *one = ln_sum(*one, other) - ln_sum(-*one, -other));
            }
            all.rows_mut(first, batch.len()).copy_from(&logits);
        }
        Ok(all)
    }
}

fn batch_moments(features: Tensor<2>) -> [Tensor<2>; 2] {
    let means = features.clone().mean_dim(0);
    [means.clone(), ((features - means).square().mean_dim(0) + EPSILON).sqrt().recip()]
}

fn limit(what: &'static str, found: u64, limit: u64, remedy: &'static str) -> Result<()> {
    if found <= limit { Ok(()) } else { Err(cellmosaic_core::Error::TooLarge { what, found, limit, remedy }.into()) }
}

fn scan(settings: &DeepCat, length: usize) -> Result<Scan> {
    cellmosaic_core::setting::within("sequence length", length, 1..=cellmosaic_dna::windows::LONGEST_SEQUENCE)?;
    let width = settings.kernel_width;
    let positions = if settings.padded { length } else { (length + 1).saturating_sub(width) };
    let pool = settings.pool.unwrap_or((positions / 20).max(1));
    let (windows, margin) = if settings.padded { (positions.div_ceil(pool), width / 2) } else { (positions / pool, 0) };
    if windows == 0 {
        let cause = format!("sequences of {length} bases are shorter than one window of {}", width + pool - 1);
        return Err(Error::data(cause, "lower kernel_width or pool, or set padded to true"));
    }
    Ok(Scan {
        kernels: settings.kernels,
        width,
        pool,
        windows,
        margin,
        both_strands: settings.strands == Strands::Shared,
        positional: settings.positional,
    })
}
