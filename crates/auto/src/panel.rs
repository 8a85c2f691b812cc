//! The genes that are fitted, and the spots' counts in them.

use cellmosaic_core::{Counts, Matched, Spots};
use cellmosaic_numeric::stats;
use rayon::prelude::*;

use crate::atlas::Atlas;
use crate::constants::Constants;
use crate::kernel::Entries;

const MOST_TILES: usize = 16;

/// Each matched gene's total count.
pub(crate) fn gene_totals(matched: &Matched) -> Vec<f64> {
    let tile = matched.n_spots().div_ceil(MOST_TILES);
    let sum_tile = |index: usize| {
        let mut totals = vec![0.0; matched.n_genes()];
        for spot in index * tile..matched.n_spots().min((index + 1) * tile) {
            matched.row(spot).for_each(|(gene, count)| totals[gene] += f64::from(count));
        }
        totals
    };
    let tiles: Vec<Vec<f64>> = (0..MOST_TILES).into_par_iter().map(sum_tile).collect();
    (0..matched.n_genes()).map(|gene| tiles.iter().map(|totals| totals[gene]).sum()).collect()
}

/// A view of the matched spots on some of the matched genes.
pub(crate) struct Panel<'a> {
    counts: &'a Counts,
    spots: &'a [usize],
    /// The place on the panel of each gene of `counts`; past the end for those left out.
    places: Vec<u32>,
    /// The matched genes that it holds, in rising order.
    pub(crate) genes: Vec<usize>,
}

impl<'a> Panel<'a> {
    /// `matched` must have been made from `spots`.
    pub(crate) fn new(spots: &'a Spots, matched: &'a Matched, genes: Vec<usize>) -> Self {
        let mut places = vec![u32::MAX; spots.counts().n_genes()];
        genes.iter().zip(0..).for_each(|(&gene, place)| places[matched.gene_indices()[gene]] = place);
        Self { counts: spots.counts(), spots: matched.spot_indices(), places, genes }
    }

    pub(crate) fn len(&self) -> usize {
        self.genes.len()
    }

    pub(crate) fn n_spots(&self) -> usize {
        self.spots.len()
    }

    /// A spot's counts, for [`Solver::load`](crate::solver::Solver::load), which skips those off the panel.
    #[inline]
    pub(crate) fn stored(&self, spot: usize) -> impl Iterator<Item = (usize, f32)> + '_ {
        self.counts.row(self.spots[spot]).map(|(gene, count)| (self.places[gene] as usize, count))
    }

    /// A spot's non-zeros on the panel.
    pub(crate) fn entries<'b>(&self, spot: usize, scratch: &'b mut Entries) -> &'b Entries {
        scratch.set_counts(self.stored(spot), self.len());
        scratch
    }
}

/// The same number of marker genes for each type, in rising order. A small panel is kept whole.
///
/// Thousands of common genes, each a little wrong in the reference, would outvote the few that name a rare type.
pub(crate) fn markers(atlas: &Atlas, totals: &[f64], n_spots: usize, constants: &Constants) -> Vec<usize> {
    let (n_genes, n_types) = atlas.profiles.shape();
    let all_counts: f64 = totals.iter().sum();
    // Where even a good marker has less than one count a spot, it takes more of them.
    let scarcity = (n_spots as f64 / all_counts / constants.marker_level).max(1.0);
    let wanted = ((constants.markers * scarcity.sqrt()) as usize).clamp(1, n_genes);
    let (sums, mut highest) = (atlas.profiles.column_sum(), vec![[0.0_f64; 2]; n_genes]);
    for profile in atlas.profiles.column_iter() {
        for ([first, second], &rate) in highest.iter_mut().zip(&profile) {
            (*first, *second) = (first.max(rate), second.max(first.min(rate)));
        }
    }
    let of_type = |index: usize| {
        let merit = |gene: usize| {
            let (rate, [first, second]) = (atlas.profiles[(gene, index)], highest[gene]);
            let others = (sums[gene] - rate) / (n_types - 1).max(1) as f64;
            let rival = (others + if rate < first { first } else { second }) / 2.0;
            let level = rate.min(constants.marker_level).min(totals[gene] / all_counts / constants.rarest_type);
            let reliability = 1.0 + constants.sampling_weight * atlas.sampling_errors[(gene, index)];
            (1.0 - (rival / rate).sqrt()) * level.sqrt() / reliability
        };
        stats::highest((0..n_genes).map(|gene| (gene, merit(gene))), wanted)
    };
    let mut genes: Vec<usize> = (0..n_types).into_par_iter().flat_map_iter(of_type).collect();
    genes.sort_unstable();
    genes.dedup();
    genes
}
