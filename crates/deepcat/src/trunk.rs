//! The costly part of a network, from bases to the features that its heads read, as one fused operation.
//!
//! A batch is cut into tiles of a few sequences. Each goes through every stage on one thread, and their gradients
//! are summed in order, so the result does not depend on the threads.

pub(crate) mod attention;
pub(crate) mod encoder;
pub(crate) mod layers;
mod pooling;
pub(crate) mod scan;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, PoisonError};

use cellmosaic_numeric::rows::add;
use rayon::prelude::*;

use encoder::{Encoded, Encoder, Sizes, keep_where_positive};
use layers::{Layout, Mask, sized, zeroed};
use scan::{Scan, Tables};

/// Rows of tokens that keep the matrix products of a tile efficient.
const TILE_ROWS: usize = 1280;
const MOST_IN_TILE: usize = 16;

/// The shape of a trunk. Its weights are one list: kernels, their biases, any positional biases, then those
/// of the encoder.
#[derive(Debug)]
pub(crate) struct Trunk {
    pub(crate) scan: Scan,
    pub(crate) encoder: Option<Encoder>,
    /// Where the encoder's weights lie in their part of the list.
    pub(crate) layout: Layout,
    /// Whether the features end with the direct path. With neither it nor an encoder, they are the activations.
    pub(crate) direct: bool,
    /// Buffers are used again, as mapping fresh memory for each step would cost a tenth of its time.
    tiles: Pool<Tile>,
    scratches: Pool<Scratch>,
}

#[derive(Debug, Default)]
struct Pool<T>(Mutex<Vec<T>>);

impl<T: Default> Pool<T> {
    fn take(&self) -> T {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default()
    }

    fn give(&self, item: T) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(item);
    }
}

/// What the forward pass leaves of a few sequences.
#[derive(Debug, Default)]
pub(crate) struct Tile {
    pub(crate) strands: Vec<u8>,
    /// These three are sequences × windows × kernels.
    pub(crate) activations: Vec<f32>,
    pub(crate) winners: Vec<f32>,
    shares: Vec<f32>,
    pub(crate) encoded: Encoded,
    mask: Mask,
}

#[derive(Debug, Default)]
struct Scratch {
    flow: Vec<f32>,
    spare: Vec<f32>,
    gradient: Vec<f32>,
    encoder: encoder::Scratch,
}

/// A forward pass that can be run backward.
#[derive(Debug)]
pub(crate) struct Pass {
    trunk: Arc<Trunk>,
    pub(crate) tiles: Vec<Tile>,
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.tiles.drain(..).for_each(|tile| self.trunk.tiles.give(tile));
    }
}

impl Trunk {
    pub(crate) fn new(scan: Scan, encoder: Option<Sizes>, direct: bool) -> Self {
        let mut layout = Layout::default();
        let encoder = encoder.map(|sizes| Encoder::new(&mut layout, sizes));
        Self { scan, encoder, layout, direct, tiles: Pool::default(), scratches: Pool::default() }
    }

    /// The number of features of a sequence.
    pub(crate) fn features(&self) -> usize {
        match self.summary_width() + usize::from(self.direct) * 2 * self.scan.kernels {
            0 => self.activations(),
            features => features,
        }
    }

    pub(crate) fn summary_width(&self) -> usize {
        self.encoder.as_ref().map_or(0, |encoder| encoder.width)
    }

    /// The sequences in a whole tile.
    pub(crate) fn tile_len(&self) -> usize {
        (TILE_ROWS / (self.scan.windows + 1)).clamp(1, MOST_IN_TILE)
    }

    fn activations(&self) -> usize {
        self.scan.windows * self.scan.kernels
    }

    /// The lengths of the kernels' weights and of their biases.
    fn cuts(&self) -> [usize; 2] {
        [self.scan.kernels * self.scan.width * 4, self.scan.kernels]
    }

    /// The features of each sequence, a row each.
    pub(crate) fn forward(self: &Arc<Self>, weights: &[f32], sequences: &[&[u8]], mask: Mask) -> (Vec<f32>, Pass) {
        let (features, tiles) = self.forward_then(weights, sequences, mask, Some);
        (features, Pass { trunk: Arc::clone(self), tiles })
    }

    /// The features alone, with no dropout. Each thread uses one tile's memory again and again.
    pub(crate) fn infer(&self, weights: &[f32], sequences: &[&[u8]]) -> Vec<f32> {
        let give_back = |tile| {
            self.tiles.give(tile);
            None
        };
        self.forward_then(weights, sequences, Mask::default(), give_back).0
    }

    fn forward_then(
        &self,
        weights: &[f32],
        sequences: &[&[u8]],
        mask: Mask,
        keep: impl Fn(Tile) -> Option<Tile> + Sync,
    ) -> (Vec<f32>, Vec<Tile>) {
        let (kernels, rest) = weights.split_at(self.cuts()[0]);
        let (tables, mut features) = (self.scan.tables(kernels), vec![0.0; sequences.len() * self.features()]);
        let work =
            sequences.par_chunks(self.tile_len()).zip(features.par_chunks_mut(self.tile_len() * self.features()));
        let tiles = work.enumerate().filter_map(|(index, (sequences, features))| {
            let (mut tile, mut scratch) = (self.tiles.take(), self.scratches.take());
            tile.mask = mask.branch(index);
            tile.strands.clear();
            sequences.iter().for_each(|codes| self.scan.lay_out(codes, &mut tile.strands));
            self.forward_tile(&tables, rest, features, &mut tile, &mut scratch);
            self.scratches.give(scratch);
            keep(tile)
        });
        let tiles = tiles.collect();
        (features, tiles)
    }

    fn forward_tile(
        &self,
        tables: &Tables,
        weights: &[f32],
        features: &mut [f32],
        tile: &mut Tile,
        scratch: &mut Scratch,
    ) {
        let (biases, weights) = weights.split_at(self.cuts()[1]);
        let (positional, weights) = weights.split_at(self.scan.positional_biases());
        let (each, count) = (self.activations(), features.len() / self.features());
        let (activations, winners) =
            (sized(&mut tile.activations, count * each), sized(&mut tile.winners, count * each));
        let shares = sized(&mut tile.shares, usize::from(self.direct) * count * each);
        let scores = sized(&mut scratch.flow, each);
        for (index, features) in features.chunks_exact_mut(self.features()).enumerate() {
            let (strands, own) = (&tile.strands[index * self.scan.laid_out()..], || index * each..(index + 1) * each);
            self.scan.forward(tables, &strands[..self.scan.laid_out()], scores, &mut winners[own()]);
            add(&mut scores[..positional.len()], positional);
            for (row, scores) in
                activations[own()].chunks_exact_mut(biases.len()).zip(scores.chunks_exact(biases.len()))
            {
                row.iter_mut()
                    .zip(scores)
                    .zip(biases)
                    .for_each(|((unit, score), bias)| *unit = (score + bias).max(0.0));
            }
            if self.direct {
                let totals = &mut features[self.summary_width()..];
                pooling::forward(scores, &activations[own()], &mut shares[own()], totals, &mut scratch.spare);
            }
        }
        if let Some(encoder) = &self.encoder {
            encoder.forward(weights, activations, tile.mask, &mut tile.encoded, &mut scratch.encoder);
            let summaries = tile.encoded.summary.output.chunks_exact(encoder.width);
            for (features, summary) in features.chunks_exact_mut(self.features()).zip(summaries) {
                features[..encoder.width].copy_from_slice(summary);
            }
        } else if !self.direct {
            features.copy_from_slice(activations);
        }
    }

    /// Leaves the gradient of the weights in `scratch.gradient`.
    fn backward_tile(&self, weights: &[f32], upstream: &[f32], tile: &Tile, scratch: &mut Scratch) {
        let (of_kernels, rest) = zeroed(&mut scratch.gradient, weights.len()).split_at_mut(self.cuts()[0]);
        let (of_biases, rest) = rest.split_at_mut(self.cuts()[1]);
        let (of_positional, gradient) = rest.split_at_mut(self.scan.positional_biases());
        let (flow, weights) = (&mut scratch.flow, &weights[weights.len() - gradient.len()..]);
        flow.clear();
        match &self.encoder {
            Some(encoder) => {
                upstream.chunks_exact(self.features()).for_each(|row| flow.extend_from_slice(&row[..encoder.width]));
                let saved = (&tile.activations[..], tile.mask, &tile.encoded);
                encoder.backward((weights, gradient), saved, flow, &mut scratch.encoder);
            }
            None if self.direct => flow.resize(tile.activations.len(), 0.0),
            None => flow.extend_from_slice(upstream),
        }
        let (each, sequences) = (self.activations(), tile.strands.chunks_exact(self.scan.laid_out()));
        for (index, (strands, upstream)) in sequences.zip(upstream.chunks_exact(self.features())).enumerate() {
            let own = || index * each..(index + 1) * each;
            let (flow, of_totals) = (&mut flow[own()], &upstream[self.summary_width()..]);
            if self.direct {
                pooling::means_back(of_totals, flow);
            }
            keep_where_positive(flow, &tile.activations[own()], 1.0);
            flow.chunks_exact(of_biases.len()).for_each(|row| add(of_biases, row));
            if self.direct {
                pooling::maxima_back(of_totals, &tile.shares[own()], flow);
            }
            add(of_positional, &flow[..of_positional.len()]);
            self.scan.backward(strands, &tile.winners[own()], flow, of_kernels);
        }
    }
}

impl Pass {
    /// The gradient of the weights, from that of the features.
    pub(crate) fn backward(&self, weights: &[f32], upstream: &[f32]) -> Vec<f32> {
        let (trunk, mut gradient) = (&self.trunk, vec![0.0; weights.len()]);
        let work: Vec<_> = self.tiles.iter().zip(upstream.chunks(trunk.tile_len() * trunk.features())).collect();
        // One tile a thread at a time bounds the memory; the order of the sum is that of the tiles all the same.
        for wave in work.chunks(rayon::current_num_threads()) {
            let backward = |(tile, upstream): &(&Tile, &[f32])| {
                let mut scratch = trunk.scratches.take();
                trunk.backward_tile(weights, upstream, tile, &mut scratch);
                scratch
            };
            for scratch in wave.par_iter().map(backward).collect::<Vec<_>>() {
                add(&mut gradient, &scratch.gradient);
                trunk.scratches.give(scratch);
            }
        }
        gradient
    }
}
