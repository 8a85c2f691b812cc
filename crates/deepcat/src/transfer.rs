//! Where kernels start: known motifs, or another model.

use std::f64::consts::LN_2;

use cellmosaic_core::{Run, Stream};
use rand::RngExt;
use rayon::prelude::*;

use crate::{Model, Motif, Prior, Result, Tomtom};

/// How a known motif is converted to a kernel. A motif that is too wide is cropped to its most informative part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MotifRule {
    /// The position weight matrix, centred in the kernel and divided by its maximum score, with a bias of −0.5. The
    /// kernel is then active above half of that score. This suits the published network.
    Scaled,
    /// The position weight matrix in natural log-odds, with a bias of minus half its maximum score. This suits the
    /// log-sum-exp pooling of the [direct path](crate::DeepCat::direct).
    LogOdds,
    /// DanQ's rule: the probabilities minus ¼, at a random offset among random weights, with a random bias from −1 to
    /// 0.
    DanQ,
}

/// Kernels with which to initialise a network. They fill its first kernels, and the rest are initialised as usual.
#[derive(Clone, Debug, PartialEq)]
pub struct Kernels {
    kernels: Vec<Kernel>,
    /// Whether they lie among the random weights, at a random offset.
    scattered: bool,
}

#[derive(Clone, Debug, PartialEq)]
struct Kernel {
    weights: Vec<[f32; 4]>,
    bias: f32,
}

impl Kernels {
    /// Converts known motifs to at most `count` kernels of at most `width` bases. If there are more motifs, those most
    /// similar to an earlier one by [`Tomtom`] are dropped.
    ///
    /// # Errors
    /// If there are no motifs, the width is 0, or the run is cancelled.
    pub fn from_motifs(motifs: &[Motif], rule: MotifRule, [count, width]: [usize; 2], run: &Run) -> Result<Self> {
        cellmosaic_core::setting::at_least("kernel_width", width, 1)?;
        let (database, mut kept) = (Tomtom::new(motifs)?, (0..motifs.len()).collect::<Vec<_>>());
        if motifs.len() > count {
            let novelty = |index: usize| -> Result<f64> {
                run.report("choosing motifs", index, motifs.len())?;
                Ok(database.search(&motifs[index]).iter().find(|hit| hit.target < index).map_or(1.0, |hit| hit.p_value))
            };
            let novelties = (0..motifs.len()).into_par_iter().map(novelty).collect::<Result<Vec<_>>>()?;
            kept.sort_by(|&one, &other| novelties[other].total_cmp(&novelties[one]));
            kept.truncate(count);
            kept.sort_unstable();
        }
        let kernel = |index: usize| {
            let motif = motifs[index].narrowed(width);
            let bits = motif.weights(Prior::default());
            let best: f64 = bits.iter().map(|position| position.iter().copied().fold(0.0, f64::max)).sum();
            let (values, shift, scale) = match rule {
                MotifRule::Scaled => (bits, 0.0, best.max(1.0).recip()),
                MotifRule::LogOdds => (bits, 0.0, LN_2),
                MotifRule::DanQ => (motif.probabilities(Prior::default()), 0.25, 1.0),
            };
            let weights =
                values.iter().map(|position| position.map(|value| ((value - shift) * scale) as f32)).collect();
            Kernel { weights, bias: (-0.5 * best * scale) as f32 }
        };
        Ok(Self { kernels: kept.into_iter().map(kernel).collect(), scattered: rule == MotifRule::DanQ })
    }

    /// The kernels of a trained model's first network. A network with narrower kernels keeps their central positions.
    pub fn from_model(model: &Model) -> Self {
        let (scan, values) = (model.members[0].network.trunk.scan, model.members[0].trunk_weights());
        let (weights, biases) = values.split_at(scan.kernels * scan.width * 4);
        let kernel = |(weights, &bias): (&[f32], &f32)| Kernel { weights: weights.as_chunks().0.into(), bias };
        Self { kernels: weights.chunks(4 * scan.width).zip(biases).map(kernel).collect(), scattered: false }
    }

    /// The number of kernels.
    pub fn count(&self) -> usize {
        self.kernels.len()
    }

    /// Writes them over the first of a network's `weights` and `biases`.
    pub(crate) fn place(&self, weights: &mut [f32], biases: &mut [f32], centred: bool, stream: &mut Stream) {
        let slots = weights.as_chunks_mut::<4>().0;
        let width = slots.len() / biases.len();
        for ((slot, bias), kernel) in slots.chunks_mut(width).zip(biases).zip(&self.kernels) {
            let source =
                &kernel.weights[kernel.weights.len().saturating_sub(width) / 2..][..kernel.weights.len().min(width)];
            let (room, mut start) = (width - source.len(), (width - source.len()) / 2);
            if self.scattered {
                let margin = 3.min(room / 2);
                (start, *bias) = (stream.random_range(margin..=room - margin), -stream.random::<f32>());
            } else {
                slot.fill([0.0; 4]);
                *bias = kernel.bias;
            }
            slot[start..][..source.len()].copy_from_slice(source);
            // Centring takes each position's mean from its weights; the bias gives it back.
            *bias += f32::from(centred) * source.as_flattened().iter().sum::<f32>() / 4.0;
        }
    }
}
