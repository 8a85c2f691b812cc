//! GATv2's scores, softmax and weighted sum in one pass, and their gradients in two.

use std::ops::Range;

use cellmosaic_core::large_zeros;
use cellmosaic_numeric::rows::{LEAST_LOGIT, axpy, sum_of};
use cellmosaic_train::{RowTiles, Values, sum_in_order};
use rayon::prelude::*;

use crate::Topology;
use crate::rows::{for_each_row, leaky, leaky_derivative};

/// The inputs of one layer's attention. Whatever belongs to edges is stored edge by edge, and then by head.
pub(crate) struct Attention {
    pub(crate) topology: Topology,
    pub(crate) heads: usize,
    pub(crate) width: usize,
    /// l, nodes × heads × width.
    pub(crate) sources: Values,
    /// r, likewise.
    pub(crate) targets: Values,
    /// a, heads × width.
    pub(crate) vectors: Values,
    /// Dropout's factor for each weight.
    pub(crate) mask: Option<Vec<f32>>,
}

impl Attention {
    /// One head's part of one node's row.
    #[inline(always)]
    fn part<'a>(&self, rows: &'a [f32], node: usize, head: usize) -> &'a [f32] {
        &rows[(node * self.heads + head) * self.width..][..self.width]
    }

    #[inline(always)]
    fn kept(&self, slot: usize) -> f32 {
        self.mask.as_ref().map_or(1.0, |mask| mask[slot])
    }

    fn slots(&self, tile: &Range<usize>) -> Range<usize> {
        let edges = self.topology.edges_of(tile);
        edges.start * self.heads..edges.end * self.heads
    }

    /// The weighted sums, each tile of which has been through `finish`, and the weights before dropout.
    pub(crate) fn forward(&self, finish: &(dyn Fn(&mut [f32]) + Sync)) -> (Vec<f32>, Vec<f32>) {
        let (graph, heads) = (&self.topology.incoming, self.heads);
        let (sources, targets, vectors) = (&*self.sources, &*self.targets, &*self.vectors);
        let mut output = large_zeros(sources.len());
        let of_tile = |(tile, output): (Range<usize>, &mut [f32])| {
            let slots = self.slots(&tile);
            let mut all_weights = vec![0.0; slots.len()];
            for_each_row(
                tile,
                output,
                #[inline(always)]
                |node, output| {
                    let (first, neighbours) = (graph.edge_range(node).start * heads, graph.neighbours(node));
                    let weights = &mut all_weights[first - slots.start..][..neighbours.len() * heads];
                    for (scores, &source) in weights.chunks_exact_mut(heads).zip(neighbours) {
                        for (head, score) in scores.iter_mut().enumerate() {
                            let (source, target) =
                                (self.part(sources, source as usize, head), self.part(targets, node, head));
                            let parts = [self.part(vectors, 0, head), source, target];
                            *score = sum_of(parts, |[factor, source, target]| factor * leaky(source + target));
                        }
                    }
                    (0..heads).for_each(|head| softmax(&mut weights[head..], heads));
                    for (edge, &source) in neighbours.iter().enumerate() {
                        for (head, sum) in output.chunks_exact_mut(self.width).enumerate() {
                            let weight = weights[edge * heads + head] * self.kept(first + edge * heads + head);
                            axpy(sum, weight, self.part(sources, source as usize, head));
                        }
                    }
                },
            );
            finish(output);
            all_weights
        };
        let weights: Vec<_> = RowTiles::new(graph.n_nodes()).of(&mut output, heads * self.width).map(of_tile).collect();
        (output, weights.concat())
    }

    /// The gradients of l, r and a, given the forward pass's `weights` and the gradient of its sums.
    pub(crate) fn backward(&self, weights: &[f32], upstream: &[f32]) -> [Vec<f32>; 3] {
        let (tiles, row) = (RowTiles::new(self.topology.n_nodes()), self.heads * self.width);
        let mut of_targets = large_zeros(upstream.len());
        let by_target = |(tile, of_targets)| self.backward_by_target(tile, weights, upstream, of_targets);
        let (of_scores, of_vectors): (Vec<_>, Vec<_>) = tiles.of(&mut of_targets, row).map(by_target).unzip();
        let (of_scores, mut of_sources) = (of_scores.concat(), large_zeros(upstream.len()));
        let by_source = |(tile, of_sources)| self.backward_by_source(tile, weights, &of_scores, upstream, of_sources);
        tiles.of(&mut of_sources, row).for_each(by_source);
        [of_sources, of_targets, sum_in_order(&of_vectors, row)]
    }

    /// Fills the gradient of r, and returns those of the tile's scores and of a.
    fn backward_by_target(
        &self,
        tile: Range<usize>,
        weights: &[f32],
        upstream: &[f32],
        of_targets: &mut [f32],
    ) -> (Vec<f32>, Vec<f32>) {
        let (graph, heads, width, slots) = (&self.topology.incoming, self.heads, self.width, self.slots(&tile));
        let (sources, targets, vectors) = (&*self.sources, &*self.targets, &*self.vectors);
        let (mut of_scores, mut of_vectors) = (vec![0.0; slots.len()], vec![0.0; heads * width]);
        for_each_row(
            tile,
            of_targets,
            #[inline(always)]
            |node, of_target| {
                let by_head = of_target.chunks_exact_mut(width).zip(of_vectors.chunks_exact_mut(width));
                for (head, (of_target, of_vector)) in by_head.enumerate() {
                    let edges = || graph.edge_range(node).zip(graph.neighbours(node));
                    let mut mean = 0.0;
                    for (edge, &source) in edges() {
                        let parts = [self.part(upstream, node, head), self.part(sources, source as usize, head)];
                        let slot = edge * heads + head;
                        let of_weight = self.kept(slot) * sum_of(parts, |[gradient, message]| gradient * message);
                        of_scores[slot - slots.start] = of_weight;
                        mean += weights[slot] * of_weight;
                    }
                    for (edge, &source) in edges() {
                        let of_score = &mut of_scores[edge * heads + head - slots.start];
                        *of_score = weights[edge * heads + head] * (*of_score - mean);
                        let (source, target) =
                            (self.part(sources, source as usize, head), self.part(targets, node, head));
                        add_score_gradients(of_target, of_vector, *of_score, source, target);
                    }
                    of_target
                        .iter_mut()
                        .zip(self.part(vectors, 0, head))
                        .for_each(|(gradient, factor)| *gradient *= factor);
                }
            },
        );
        (of_scores, of_vectors)
    }

    /// Fills the gradient of l. Going by source lets each thread write its own rows.
    fn backward_by_source(
        &self,
        tile: Range<usize>,
        weights: &[f32],
        of_scores: &[f32],
        upstream: &[f32],
        of_sources: &mut [f32],
    ) {
        let Topology { outgoing, twins, .. } = &self.topology;
        let (sources, targets, vectors) = (&*self.sources, &*self.targets, &*self.vectors);
        for_each_row(
            tile,
            of_sources,
            #[inline(always)]
            |node, of_source| {
                for (&edge, &target) in twins[outgoing.edge_range(node)].iter().zip(outgoing.neighbours(node)) {
                    for (head, of_source) in of_source.chunks_exact_mut(self.width).enumerate() {
                        let (slot, target) = (edge * self.heads + head, target as usize);
                        let (weight, of_score) = (weights[slot] * self.kept(slot), of_scores[slot]);
                        let ends = self.part(sources, node, head).iter().zip(self.part(targets, target, head));
                        let factors = self.part(upstream, target, head).iter().zip(self.part(vectors, 0, head));
                        for (sum, ((source, target), (gradient, factor))) in of_source.iter_mut().zip(ends.zip(factors))
                        {
                            *sum += weight * gradient + of_score * factor * leaky_derivative(source + target);
                        }
                    }
                }
            },
        );
    }
}

/// Adds one score's contribution to the gradients of r (before its factor a) and of a.
#[inline(always)]
fn add_score_gradients(of_target: &mut [f32], of_vector: &mut [f32], of_score: f32, source: &[f32], target: &[f32]) {
    for ((of_target, of_vector), (source, target)) in of_target.iter_mut().zip(of_vector).zip(source.iter().zip(target))
    {
        let gradient = of_score * leaky_derivative(source + target);
        *of_target += gradient;
        *of_vector += gradient * (source + target);
    }
}

/// The softmax of every `step`th score, in place.
#[inline(always)]
fn softmax(scores: &mut [f32], step: usize) {
    let largest = scores.iter().step_by(step).fold(f32::NEG_INFINITY, |largest, &score| largest.max(score));
    let mut total = 0.0;
    for score in scores.iter_mut().step_by(step) {
        *score = if *score - largest < LEAST_LOGIT { 0.0 } else { (*score - largest).exp() };
        total += *score;
    }
    let scale = total.recip();
    scores.iter_mut().step_by(step).for_each(|score| *score *= scale);
}
