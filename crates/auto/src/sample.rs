//! The spots from which everything that they share is learned.

use cellmosaic_checks::spread_indices;
use rayon::prelude::*;

use crate::block::{Block, MEMBERS, Workspace};
use crate::dictionary::Dictionary;
use crate::kernel::{Entries, sweep};
use crate::panel::Panel;
use crate::rows::Rows;
use crate::solver::{Pass, Solver, Tile};

const MOST_SPOTS: usize = 20_000;
const LEAST_SPOTS: usize = 300;

/// What bounds a sample, and so the cost of learning, whatever the size of the slide.
pub(crate) struct Budget {
    /// The non-zeros for each gene and type beyond which more would not change what is learned.
    pub(crate) enough: usize,
    /// The most non-zeros × states.
    pub(crate) work: usize,
}

impl Budget {
    /// The spots that it allows, of those like `spots`, for a table with this many types and states.
    pub(crate) fn spots(&self, panel: &Panel<'_>, spots: &[usize], n_types: usize, n_states: usize) -> usize {
        let non_zeros = (self.work / n_states).min(self.enough * panel.len() * n_types);
        (non_zeros / non_zeros_per_spot(panel, spots)).clamp(LEAST_SPOTS, MOST_SPOTS)
    }
}

/// The mean, measured on a few of the `spots`, and at least 1.
pub(crate) fn non_zeros_per_spot(panel: &Panel<'_>, spots: &[usize]) -> usize {
    let few = spread_over(spots, LEAST_SPOTS);
    let mut scratch = Entries::default();
    few.iter()
        .map(|&spot| panel.entries(spot, &mut scratch).values.len())
        .sum::<usize>()
        .div_ceil(few.len().max(1))
        .max(1)
}

/// At most `most` of the `spots`, spread evenly.
pub(crate) fn spread_over(spots: &[usize], most: usize) -> Vec<usize> {
    spread_indices(spots.len(), most).into_iter().map(|index| spots[index]).collect()
}

/// The counts of some spots, by spot and by gene.
pub(crate) struct Sample {
    by_spot: Vec<Entries>,
    /// The spots, with their genes weighted.
    tiles: Vec<Tile>,
    depths: Vec<f32>,
    pub(crate) by_gene: Vec<Entries>,
    gene_blocks: Vec<Option<Block>>,
}

impl Sample {
    /// A sample for dictionaries with about this many states. It must be [weighed](Self::weigh) before it is fitted.
    pub(crate) fn of(panel: &Panel<'_>, spots: &[usize], n_states: usize) -> Self {
        let by_spot: Vec<Entries> = spots
            .par_iter()
            .map_init(Entries::default, |scratch, &spot| panel.entries(spot, scratch).clone())
            .collect();
        let mut lengths = vec![0; panel.len()];
        by_spot.iter().flat_map(|entries| &entries.indices).for_each(|&gene| lengths[gene as usize] += 1);
        let mut by_gene = Vec::from_iter(lengths.into_iter().map(Entries::with_capacity));
        for (index, entries) in by_spot.iter().enumerate() {
            entries.iter().for_each(|(gene, count)| by_gene[gene].push(index, count));
        }
        let tile = |spots: &[Entries]| Tile {
            solvers: spots.iter().map(|_| Solver::default()).collect(),
            block: Block::of(spots.iter(), panel.len(), n_states),
        };
        let tiles = by_spot.par_chunks(MEMBERS).map(tile).collect();
        let gene_blocks = by_gene.par_chunks(MEMBERS).map(|genes| Block::of(genes.iter(), spots.len(), n_states));
        Self { by_spot, tiles, depths: Vec::new(), gene_blocks: gene_blocks.collect(), by_gene }
    }

    /// Gives the genes these weights.
    pub(crate) fn weigh(&mut self, gene_weights: &[f32]) {
        self.tiles.par_iter_mut().zip(self.by_spot.par_chunks(MEMBERS)).for_each(|(Tile { solvers, block }, spots)| {
            solvers.iter_mut().zip(spots).for_each(|(solver, counts)| solver.load(counts.iter(), gene_weights));
            if let Some(block) = block {
                block.fill(solvers.iter().map(|solver| &solver.entries));
            }
        });
        self.depths = self.tiles.iter().flat_map(|tile| &tile.solvers).map(|solver| solver.depth).collect();
    }

    pub(crate) fn gene_totals(&self) -> Vec<f32> {
        self.by_gene.iter().map(|entries| entries.values.iter().sum()).collect()
    }

    /// Spots × states, with `shares` in every row.
    pub(crate) fn start(&self, shares: &[f32]) -> Rows {
        Rows::build(self.by_spot.len(), shares.len(), |_, row| row.copy_from_slice(shares))
    }

    /// Improves each spot's `shares`, with the momentum of the last steps, and returns them times its weighted total.
    pub(crate) fn climb_on(&mut self, pass: &Pass<'_>, shares: &mut Rows, steps: usize) -> Rows {
        let tile_len = MEMBERS * shares.stride();
        let tiles = self.tiles.par_iter_mut().zip(shares.values_mut().par_chunks_mut(tile_len));
        tiles.for_each_init(Workspace::default, |workspace, (tile, rows)| {
            tile.solvers.iter_mut().for_each(|solver| solver.steps = steps);
            pass.climb_tile(tile, rows, workspace);
        });
        Rows::build(shares.len(), shares.width(), |spot, loads| {
            let scale = self.depths[spot] / shares.row(spot).iter().sum::<f32>();
            loads.iter_mut().zip(shares.row(spot)).for_each(|(load, share)| *load = scale * share);
        })
    }

    /// Genes × states: each gene's counts, shared out among the states that would have made them.
    pub(crate) fn attribute(&self, dictionary: &Dictionary, loads: &Rows) -> Rows {
        let (mut counts, table, stride) =
            (Rows::zeros(self.by_gene.len(), loads.width()), &dictionary.table, loads.stride());
        let tiles = counts.values_mut().par_chunks_mut(MEMBERS * stride).zip(&self.gene_blocks).enumerate();
        tiles.for_each_init(<(Workspace, Vec<f32>)>::default, |(workspace, means), (tile, (rows, block))| {
            let genes = tile * MEMBERS..tile * MEMBERS + rows.len() / stride;
            if let Some(block) = block {
                genes.clone().for_each(|gene| workspace.set_weights(gene % MEMBERS, table.row(gene)));
                block.sweep(loads, workspace);
            }
            for (gene, row) in genes.zip(rows.chunks_mut(stride)) {
                match block {
                    Some(_) => workspace.copy_gradient(gene % MEMBERS, row),
                    None => sweep(loads, &self.by_gene[gene], table.padded_row(gene), row, means),
                }
                row.iter_mut().zip(table.padded_row(gene)).for_each(|(count, rate)| *count *= rate);
            }
        });
        counts
    }
}
