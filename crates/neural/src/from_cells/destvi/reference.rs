//! The reference stage: a variational autoencoder of cells, given their types (CondSCVI).

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::rand::RngExt;
use cellmosaic_core::rand::seq::index;
use cellmosaic_core::{Counts, Error, Groups, Method, Note, NoteKind, Reference, Result, Run, Stream};
use cellmosaic_numeric::rows::{axpy, softmax, softmax_backward, sum};
use cellmosaic_numeric::vectorized;
use cellmosaic_train::burn::module::{Module, Param};
use cellmosaic_train::burn::tensor::Tensor;
use cellmosaic_train::{Activation, Dense, Values, burn, cpu, host_op, linear, sum_in_order, tensor, uniform};
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::decoder::Decoder;
use super::layers::{Block, Features, add_offsets, sum_by_group};
use super::likelihood::{Likelihood, sizes};
use super::prior::Prior;
use super::{DestVi, DestViModel, check_size, schedule};
use crate::dense::dense_rows;
use crate::from_cells::descent::fused_loss;
use crate::from_cells::sample_cells;

const DROPOUT: f32 = 0.05;
/// The weight of the divergence from the prior rises to this, as in the original's 300 of 400 warm-up epochs.
const LAST_DIVERGENCE_WEIGHT: f32 = 0.75;
const LEAST_VARIANCE: f32 = 1e-4;
const CELLS_PER_TASK: usize = 32;

#[derive(Module, Debug)]
struct Autoencoder {
    encoder: Vec<Block>,
    /// Gives the mean of the state, and then the logarithm of its variance.
    moments: Dense,
    /// Its first block reads the state and the one-hot batch.
    decoder: Vec<Block>,
    output: Param<Tensor<2>>,
    /// Types × genes.
    biases: Param<Tensor<2>>,
    log_sizes: Param<Tensor<1>>,
}

/// The cells that are trained on.
struct Cells {
    counts: Counts,
    labels: Groups,
    batches: Groups,
    features: Features,
    latent: usize,
}

/// The model of a reference whose every gene and type is expressed.
pub(super) fn train(settings: &DestVi, reference: &Reference, run: &Run) -> Result<(DestViModel, Vec<Note>)> {
    let (members, sampled) = sample_cells(reference, settings.most_cells, run);
    let cells = Cells::new(reference, &members.concat(), settings.latent);
    let (n_cells, n_genes, steps) = (cells.labels.len(), cells.counts.n_genes(), settings.reference_steps);
    let batch = settings.reference_batch.min(n_cells);
    check_size([1, batch.max(settings.hidden), n_genes], "lower reference_batch, hidden or most_genes")?;

    let network = cells.start(reference, settings.hidden, &mut run.stream("reference weights", 0));
    let loss = |network: &Autoencoder, step: usize, stream: &mut Stream| {
        let weight = LAST_DIVERGENCE_WEIGHT * (step as f32 / steps as f32).min(1.0);
        cells.loss(network, &index::sample(stream, n_cells, batch).into_vec(), weight, stream)
    };
    let (network, convergence) = schedule(steps, settings.reference_rate).train(network, loss, run)?;

    let diverged = || Error::Diverged { method: DestVi::NAME, step: convergence.steps };
    let model = DestViModel {
        signatures: reference.signatures().clone(),
        prior: cells.prior(&network, run).ok_or_else(diverged)?,
        decoder: cells.freeze(&network),
        log_sizes: Values::of(network.log_sizes.val()).to_vec(),
    };
    if !model.is_finite() {
        return Err(diverged());
    }
    let unfinished = Note::warning(
        NoteKind::NotConverged,
        "the loss of the reference stage had not levelled off; raise reference_steps",
    );
    Ok((model, sampled.into_iter().chain((!convergence.converged).then_some(unfinished)).collect()))
}

impl Cells {
    fn new(reference: &Reference, chosen: &[usize], latent: usize) -> Self {
        let counts = reference.counts().select_rows(chosen);
        let (labels, batches) = (reference.labels().select(chosen), reference.batches().select(chosen));
        Self { features: Features::new(&counts), counts, labels, batches, latent }
    }

    /// A network that starts near the mean profile of each type.
    fn start(&self, reference: &Reference, hidden: usize, stream: &mut Stream) -> Autoencoder {
        let (means, device) = (reference.signatures().values(), &cpu());
        let ((n_genes, n_types), totals, cells) = (means.shape(), means.row_sum(), reference.labels().sizes());
        // A gene that a type never shows is taken to have had a third of a count, or of a millionth of its counts.
        let floor =
            |column: usize| (0.3 / (totals[column] * cells[column] as f64)).clamp(3e-7, 0.1 / n_genes as f64 + 3e-7);
        let biases = means.map_with_location(|_, column, mean| (mean / totals[column] + floor(column)).ln() as f32);
        let mut blocks =
            |inputs| Vec::from([inputs, hidden].map(|inputs| Block::new([inputs, hidden], n_types, stream)));
        Autoencoder {
            encoder: blocks(n_genes),
            decoder: blocks(self.latent + self.batches.n_groups()),
            moments: Dense::new([hidden, 2 * self.latent], Activation::Identity, stream, device),
            output: uniform([hidden, n_genes], 0.3 / (hidden as f32).sqrt(), stream, device),
            biases: Param::from_tensor(tensor(biases.data.into(), [n_types, n_genes], device)),
            log_sizes: Param::from_tensor(tensor(vec![1.0; n_genes], [n_genes], device)),
        }
    }

    fn types(&self, cells: &[usize]) -> Vec<usize> {
        cells.iter().map(|&cell| self.labels.codes()[cell]).collect()
    }

    fn encode(&self, network: &Autoencoder, counts: &[f32], types: &[usize], stream: Option<&mut Stream>) -> Tensor<2> {
        network.moments.forward(through(&network.encoder, self.features.of(counts), types, stream))
    }

    /// A draw of each cell's state, followed by its one-hot batch.
    fn draw_states(&self, moments: Tensor<2>, cells: &[usize], stream: &mut Stream) -> Tensor<2> {
        let (latent, width) = (self.latent, self.latent + self.batches.n_groups());
        host_op([moments.into()], [cells.len(), width], |[moments]| {
            let (mut states, mut gradients) = (vec![0.0; cells.len() * width], vec![1.0; moments.len()]);
            let rows = moments.chunks_exact(2 * latent).zip(gradients.chunks_exact_mut(2 * latent));
            for ((state, &cell), (moments, gradients)) in states.chunks_exact_mut(width).zip(cells).zip(rows) {
                for axis in 0..latent {
                    let (noise, variance) = (stream.sample::<f32, _>(StandardNormal), moments[latent + axis].exp());
                    let spread = (variance + LEAST_VARIANCE).sqrt();
                    state[axis] = moments[axis] + spread * noise;
                    gradients[latent + axis] = 0.5 * noise * variance / spread;
                }
                state[latent + self.batches.codes()[cell]] = 1.0;
            }
            (states.into(), move |upstream: &[f32], _| {
                let upstream = upstream.chunks_exact(width).flat_map(|row| row[..latent].iter().chain(&row[..latent]));
                [gradients.iter().zip(upstream).map(|(gradient, upstream)| gradient * upstream).collect()]
            })
        })
    }

    /// The mean over `cells` of the negative log likelihood and the weighted divergence from N(0, I).
    fn loss(&self, network: &Autoencoder, cells: &[usize], divergence_weight: f32, stream: &mut Stream) -> Tensor<1> {
        let (counts, types) = (dense_rows(self.counts.matrix(), cells.iter().copied()), self.types(cells));
        let moments = self.encode(network, &counts, &types, Some(stream));
        let states = self.draw_states(moments.clone(), cells, stream);
        let logits = linear(through(&network.decoder, states, &types, Some(stream)), network.output.val());
        let inputs = [logits.into(), network.biases.val().into(), network.log_sizes.val().into(), moments.into()];
        fused_loss(inputs, |[logits, biases, log_sizes, moments]| {
            let (n_genes, weight) = (log_sizes.len(), (cells.len() as f32).recip());
            let mut gradients = logits.to_vec();
            add_offsets(&mut gradients, n_genes, &biases, &types);
            let (fit, of_log_sizes) = reconstruction(&counts, &mut gradients, &sizes(&log_sizes), weight);
            let of_biases = sum_by_group(&gradients, n_genes, &types, biases.len());
            let (divergence, of_moments) = divergence(&moments, self.latent, weight * divergence_weight);
            (fit + divergence, [gradients, of_biases, of_log_sizes, of_moments])
        })
    }

    /// Each type's mixture of the states of its cells. `None` if one is not finite.
    fn prior(&self, network: &Autoencoder, run: &Run) -> Option<Prior> {
        let encode = |cells: &[usize]| {
            Values::of(self.encode(
                network,
                &dense_rows(self.counts.matrix(), cells.iter().copied()),
                &self.types(cells),
                None,
            ))
            .to_vec()
        };
        let mut prior = Prior::empty(self.latent);
        for (cells, index) in self.labels.members().iter().zip(0..) {
            let moments = cells.chunks(256).flat_map(encode).map(f64::from);
            let moments = DMatrix::from_row_iterator(cells.len(), 2 * self.latent, moments);
            let variances = moments.columns(self.latent, self.latent).map(|log| log.exp() + f64::from(LEAST_VARIANCE));
            moments.iter().chain(&variances).all(|value| value.is_finite()).then_some(())?;
            prior.push(&moments.columns(0, self.latent).into(), &variances, &mut run.stream("state clusters", index));
        }
        Some(prior)
    }

    /// The decoder, with each type in the mean of its own cells' batches.
    fn freeze(&self, network: &Autoencoder) -> Decoder {
        let values = |parameter: &Param<Tensor<2>>| Values::of(parameter.val()).to_vec();
        let (hidden, sizes) = (network.output.dims()[0], self.labels.sizes());
        let (mut first, mut first_offsets) = (values(&network.decoder[0].weight), values(&network.decoder[0].offsets));
        let of_batches = first.split_off(self.latent * hidden);
        for (&code, &batch) in self.labels.codes().iter().zip(self.batches.codes()) {
            let offsets = &mut first_offsets[code * hidden..][..hidden];
            axpy(offsets, (sizes[code] as f32).recip(), &of_batches[batch * hidden..]);
        }
        Decoder {
            hidden,
            weights: [first, values(&network.decoder[1].weight), values(&network.output)],
            offsets: [first_offsets, values(&network.decoder[1].offsets), values(&network.biases)],
        }
    }
}

fn through(blocks: &[Block], input: Tensor<2>, types: &[usize], mut stream: Option<&mut Stream>) -> Tensor<2> {
    blocks
        .iter()
        .fold(input, |input, block| block.forward(input, types, stream.as_deref_mut().map(|stream| (DROPOUT, stream))))
}

/// The weighted negative log likelihood and its gradient for ln θ. The logits are replaced by their gradient.
fn reconstruction(counts: &[f32], logits: &mut [f32], sizes: &[f32], weight: f32) -> (f64, Vec<f32>) {
    let n_genes = sizes.len();
    let of_task = |(counts, logits): (&[f32], &mut [f32])| {
        let (mut likelihood, mut shares, mut loss) = (Likelihood::new(sizes, weight), vec![0.0; n_genes], 0.0);
        softmax(logits, n_genes);
        for (counts, gradients) in counts.chunks_exact(n_genes).zip(logits.chunks_exact_mut(n_genes)) {
            shares.copy_from_slice(gradients);
            loss += likelihood.of(counts, sum(counts), gradients);
            vectorized(
                #[inline(always)]
                || softmax_backward(&shares, gradients),
            );
        }
        (loss, likelihood.of_log_sizes)
    };
    let tasks = counts.par_chunks(CELLS_PER_TASK * n_genes).zip(logits.par_chunks_mut(CELLS_PER_TASK * n_genes));
    let (losses, of_log_sizes): (Vec<f64>, Vec<_>) = tasks.map(of_task).unzip();
    (losses.iter().sum(), sum_in_order(&of_log_sizes, n_genes))
}

/// The weighted divergence of the states' normals from N(0, I), and its gradient.
fn divergence(moments: &[f32], latent: usize, weight: f32) -> (f64, Vec<f32>) {
    let of_entry = |(at, &value): (usize, &f32)| {
        if at % (2 * latent) < latent {
            return (f64::from(0.5 * weight * value * value), weight * value);
        }
        let variance = value.exp() + LEAST_VARIANCE;
        let loss = 0.5 * weight * (variance - 1.0 - variance.ln());
        (loss.into(), 0.5 * weight * value.exp() * (1.0 - variance.recip()))
    };
    let (losses, gradients): (Vec<f64>, _) = moments.iter().enumerate().map(of_entry).unzip();
    (losses.iter().sum(), gradients)
}

#[cfg(test)]
mod tests {
    use cellmosaic_train::testing::check_gradients;

    use super::*;
    use crate::from_cells::testing::slide;

    fn in_two_batches() -> (Cells, Autoencoder) {
        let batches = Groups::from_labels((0..12).map(|cell| ["a", "b"][cell % 2]));
        let reference = slide(1, 19, 4).1.with_batches(batches).unwrap();
        let cells = Cells::new(&reference, &Vec::from_iter(0..12), 2);
        let network = cells.start(&reference, 6, &mut Run::default().stream("weights", 0));
        (cells, network)
    }

    #[test]
    fn gradients_match_finite_differences() {
        let (cells, network) = in_two_batches();
        let loss = |network: &_| cells.loss(network, &[0, 5, 6, 11], 0.5, &mut Run::default().stream("noise", 0));
        let gap = check_gradients(&network, loss);
        assert!(gap < 0.02, "{gap}");
    }

    #[test]
    fn the_frozen_decoder_is_the_trained_one_between_its_batches() {
        let (cells, network) = in_two_batches();
        let input = tensor(vec![0.3, -1.0, 0.5, 0.5], [1, 4], &cpu());
        let mut expected =
            Values::of(linear(through(&network.decoder, input, &[1], None), network.output.val())).to_vec();
        add_offsets(&mut expected, 19, &Values::of(network.biases.val()), &[1]);
        softmax(&mut expected, 19);
        let found = cells.freeze(&network).decode(&[0.3, -1.0], &[1], &[0.0; 19]).profiles;
        assert!(found.iter().zip(expected).all(|(found, expected)| (found / expected - 1.0).abs() < 1e-5));
    }
}
