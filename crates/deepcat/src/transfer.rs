//! Where kernels start: known motifs, another model, or enriched words.

use std::collections::HashSet;
use std::f64::consts::LN_2;

use cellmosaic_core::{Run, Stream};
use cellmosaic_dna::kmers::{other_strand, words};
use rand::RngExt;
use rayon::prelude::*;

use crate::{Examples, Model, Motif, Prior, Result, Tomtom};

/// How a motif becomes a kernel. One wider than the kernel keeps its most informative stretch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MotifRule {
    /// Its weight matrix, centred in the kernel and divided by its best score, with a bias of −0.5: the kernel
    /// fires above half of that score. It suits the published network.
    Scaled,
    /// The same in natural log-odds, undivided. It suits the smooth maximum of the direct path.
    LogOdds,
    /// DanQ's: probabilities less a quarter, at a random offset among the random weights, with a bias from −1 to 0.
    DanQ,
}

/// Kernels to start a network from. They come first, and any others start as usual.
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
    /// At most `count` kernels of at most `width` from known motifs. If there are more motifs, those most like an
    /// earlier one by [`Tomtom`] are dropped.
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

    /// The kernels of a trained model's first network. A narrower network keeps their middles.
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

/// Each task's words of one length, most enriched in its positives first.
pub(crate) struct EnrichedWords {
    length: usize,
    by_task: Vec<Vec<usize>>,
}

impl EnrichedWords {
    /// What a word's own base adds to a kernel's weight at its position.
    const STRENGTH: f32 = 1.5;
    const MOST_WORDS: usize = 4096;

    pub(crate) fn new(examples: &Examples, tasks: &[usize], length: usize) -> Self {
        let canonical: Vec<usize> = (0..1 << (2 * length)).map(|word| word.min(other_strand(word, length))).collect();
        let sequences = examples.sequences.all_codes();
        let count = |chosen: &[bool]| {
            let mut counts = vec![0_u32; canonical.len()];
            for (codes, _) in sequences.iter().zip(chosen).filter(|pair| *pair.1) {
                words(codes, length).for_each(|(_, word)| counts[canonical[word]] += 1);
            }
            counts
        };
        let totals = count(&vec![true; sequences.len()]);
        let ranked = |&task: &usize| {
            let (counts, share) = (count(&examples.labels.of_task(task)), examples.labels.values().column(task).mean());
            let excess = |word: usize| {
                let expected = f64::from(totals[word]) * share;
                ((f64::from(counts[word]) - expected) / (expected * (1.0 - share) + 1.0).sqrt(), word)
            };
            let mut scored: Vec<(f64, usize)> = (0..totals.len()).map(excess).filter(|pair| pair.0 > 0.0).collect();
            scored.sort_by(|one, other| other.0.total_cmp(&one.0));
            scored.iter().take(Self::MOST_WORDS).map(|pair| pair.1).collect()
        };
        Self { length, by_task: tasks.par_iter().map(ranked).collect() }
    }

    /// Adds a word to the middle of each kernel, which then fires above half of that word's score. The tasks take
    /// turns, and skip words that are one step along from, or differ at one end from, a word already taken.
    pub(crate) fn place(&self, weights: &mut [f32], biases: &mut [f32], width: usize) {
        let (shorter, mut taken) = (self.length - 1, HashSet::new());
        let ends =
            |word: usize| [word >> 2, word & ((1 << (2 * shorter)) - 1)].map(|end| end.min(other_strand(end, shorter)));
        let mut lists: std::collections::VecDeque<_> = self.by_task.iter().map(|words| words.iter().copied()).collect();
        let mut kernels = weights.chunks_mut(4 * width).zip(biases);
        while let Some(mut list) = lists.pop_front() {
            let Some(word) = list.find(|&word| ends(word).iter().all(|end| !taken.contains(end))) else { continue };
            let Some((kernel, bias)) = kernels.next() else { return };
            *bias = -0.5 * 0.75 * Self::STRENGTH * self.length as f32;
            taken.extend(ends(word));
            for (index, position) in kernel.chunks_mut(4).skip((width - self.length) / 2).take(self.length).enumerate()
            {
                position.iter_mut().for_each(|weight| *weight -= Self::STRENGTH / 4.0);
                position[(word >> (2 * (shorter - index))) & 3] += Self::STRENGTH;
            }
            lists.push_back(list);
        }
    }
}
