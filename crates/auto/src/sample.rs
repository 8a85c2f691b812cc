//! The spots from which everything that they share is learned.

use cellmosaic_core::{Matched, Result};
use rayon::prelude::*;

use crate::dictionary::Dictionary;
use crate::kernel::{Entries, sweep};
use crate::rows::{Rows, spread_indices};
use crate::solver::{Pass, Solver};

/// The most non-zeros × states of a sample. It bounds the cost of learning, whatever the size of the slide.
const MOST_WORK: usize = 80_000_000;
const MOST_SPOTS: usize = 20_000;
const LEAST_SPOTS: usize = 300;

/// The counts of some spots, by spot and by gene.
pub(crate) struct Sample {
    pub(crate) by_spot: Vec<Entries>,
    pub(crate) by_gene: Vec<Entries>,
}

impl Sample {
    pub(crate) fn of(matched: &Matched, non_zeros: usize, n_states: usize) -> Self {
        let work_per_spot = non_zeros.div_ceil(matched.n_spots()).max(1) * n_states;
        let spots = spread_indices(matched.n_spots(), (MOST_WORK / work_per_spot).clamp(LEAST_SPOTS, MOST_SPOTS));
        let (mut by_spot, mut by_gene) =
            (vec![Entries::default(); spots.len()], vec![Entries::default(); matched.n_genes()]);
        for (index, &spot) in spots.iter().enumerate() {
            for (gene, count) in matched.row(spot).filter(|&(_, count)| count > 0.0) {
                by_spot[index].push(gene, count);
                by_gene[gene].push(index, count);
            }
        }
        Self { by_spot, by_gene }
    }

    pub(crate) fn gene_totals(&self) -> Vec<f32> {
        self.by_gene.iter().map(|entries| entries.values.iter().sum()).collect()
    }

    /// Spots × states, with `shares` in every row.
    pub(crate) fn start(&self, shares: &[f32]) -> Rows {
        Rows::build(self.by_spot.len(), shares.len(), |_, row| row.copy_from_slice(shares))
    }

    /// Improves each spot's `shares`, and returns them times its weighted total: its loads.
    pub(crate) fn climb(&self, dictionary: &Dictionary, shares: &mut Rows, steps: usize) -> Result<Rows> {
        let prepare = |spot: usize, solver: &mut Solver, _: &mut [f32]| {
            solver.load(self.by_spot[spot].iter(), &dictionary.gene_weights);
            solver.steps = steps;
        };
        let depths = Pass::over(&dictionary.table).run(shares, &prepare, &|solver, _| solver.depth)?;
        Ok(Rows::build(shares.len(), shares.width(), |spot, loads| {
            loads.iter_mut().zip(shares.row(spot)).for_each(|(load, share)| *load = depths[spot] * share);
        }))
    }

    /// Genes × states: each gene's counts, shared out among the states that would have made them.
    pub(crate) fn attribute(&self, dictionary: &Dictionary, loads: &Rows) -> Rows {
        let mut counts = Rows::zeros(self.by_gene.len(), loads.width());
        counts.padded_rows_mut().zip(&self.by_gene).enumerate().for_each_init(
            Vec::new,
            |means, (gene, (row, entries))| {
                let rates = dictionary.table.padded_row(gene);
                sweep(loads, entries, rates, row, means);
                row.iter_mut().zip(rates).for_each(|(count, rate)| *count *= rate);
            },
        );
        counts
    }
}
