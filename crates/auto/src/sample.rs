//! The spots from which everything that they share is learned.

use rayon::prelude::*;

use crate::block::{Block, MEMBERS, Workspace};
use crate::dictionary::Dictionary;
use crate::fitted::Inputs;
use crate::kernel::{Entries, sweep};
use crate::rows::{Rows, spread_indices};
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

/// The counts of some spots, by spot and by gene.
pub(crate) struct Sample {
    /// The spots, with their genes weighted.
    tiles: Vec<Tile>,
    depths: Vec<f32>,
    pub(crate) by_gene: Vec<Entries>,
    gene_blocks: Vec<Option<Block>>,
}

impl Sample {
    /// A sample for dictionaries with these gene weights and about this many states.
    pub(crate) fn of(inputs: &Inputs<'_>, gene_weights: &[f32], n_states: usize, budget: &Budget) -> Self {
        let matched = inputs.matched;
        let non_zeros = (budget.work / n_states).min(budget.enough * matched.n_genes() * matched.n_types());
        let wanted = non_zeros / inputs.totals.non_zeros.div_ceil(matched.n_spots()).max(1);
        let spots = spread_indices(matched.n_spots(), wanted.clamp(LEAST_SPOTS, MOST_SPOTS));
        let row = |spot: usize| matched.row(spot).filter(|&(_, count)| count > 0.0);
        let solver = |&spot: &usize| {
            let mut solver = Solver::default();
            solver.load(row(spot), gene_weights);
            solver
        };
        let tile = |spots: &[usize]| Tile::new(spots.iter().map(solver).collect(), matched.n_genes(), n_states);
        let tiles: Vec<Tile> = spots.par_chunks(MEMBERS).map(tile).collect();

        let (solvers, mut lengths) = (tiles.iter().flat_map(|tile| &tile.solvers), vec![0; matched.n_genes()]);
        solvers.clone().for_each(|solver| solver.entries.iter().for_each(|(gene, _)| lengths[gene] += 1));
        let mut by_gene: Vec<Entries> = lengths.into_iter().map(Entries::with_capacity).collect();
        for (index, &spot) in spots.iter().enumerate() {
            row(spot).for_each(|(gene, count)| by_gene[gene].push(index, count));
        }
        let gene_blocks = by_gene.par_chunks(MEMBERS).map(|genes| Block::of(genes.iter(), spots.len(), n_states));
        Self {
            depths: solvers.map(|solver| solver.depth).collect(),
            gene_blocks: gene_blocks.collect(),
            tiles,
            by_gene,
        }
    }

    pub(crate) fn gene_totals(&self) -> Vec<f32> {
        self.by_gene.iter().map(|entries| entries.values.iter().sum()).collect()
    }

    /// Spots × states, with `shares` in every row.
    pub(crate) fn start(&self, shares: &[f32]) -> Rows {
        Rows::build(self.depths.len(), shares.len(), |_, row| row.copy_from_slice(shares))
    }

    /// Improves each spot's `shares`, and returns them times its weighted total: its loads.
    pub(crate) fn climb(&mut self, dictionary: &Dictionary, shares: &mut Rows, steps: usize) -> Rows {
        let (pass, tile_len) = (Pass::over(&dictionary.table), MEMBERS * shares.stride());
        let tiles = self.tiles.par_iter_mut().zip(shares.values_mut().par_chunks_mut(tile_len));
        tiles.for_each_init(Workspace::default, |workspace, (tile, rows)| {
            tile.solvers.iter_mut().for_each(|solver| solver.steps = steps);
            pass.climb_tile(tile, rows, workspace);
        });
        Rows::build(shares.len(), shares.width(), |spot, loads| {
            loads.iter_mut().zip(shares.row(spot)).for_each(|(load, share)| *load = self.depths[spot] * share);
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
