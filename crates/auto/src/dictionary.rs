//! The states as the slide's platform sees them.

use cellmosaic_checks::Resolution;
use cellmosaic_core::Result;

use crate::rows::Rows;
use crate::solver::{Pass, Solver};
use crate::states::States;

const LEAST_RATE: f32 = 1e-12;
const NEAREST_MIXTURE_STEPS: usize = 30;

/// Profiles scaled so that a spot's weights on them are shares of its weighted counts.
#[derive(Clone)]
pub(crate) struct Dictionary {
    /// Genes × states. Each column, times the gene weights, sums to 1.
    pub(crate) table: Rows,
    pub(crate) gene_weights: Vec<f32>,
    /// The weighted counts of one cell of each state, on the scale of the states' profiles.
    pub(crate) weighted_totals: Vec<f32>,
}

impl Dictionary {
    /// The states times the genes × types `factors` of their types, and a last column for a slide's own programme.
    pub(crate) fn new(states: &States, factors: &Rows, gene_weights: &[f32]) -> Self {
        let rates = Rows::build(factors.len(), states.len() + 1, |gene, row| {
            let factors = factors.row(gene);
            for ((entry, rate), &owner) in row.iter_mut().zip(states.profiles.row(gene)).zip(&states.owners) {
                *entry = rate * factors[owner];
            }
        });
        Self::of_rates(rates, gene_weights)
    }

    pub(crate) fn of_rates(mut table: Rows, gene_weights: &[f32]) -> Self {
        let totals = table.weighted_sum(|gene| gene_weights[gene]);
        let weighted_totals: Vec<f32> = totals.iter().map(|&total| (total as f32).max(LEAST_RATE)).collect();
        let scales: Vec<f32> = weighted_totals.iter().map(|total| total.recip()).collect();
        table.update(|_, row| row.iter_mut().zip(&scales).for_each(|(x, scale)| *x = (*x * scale).max(LEAST_RATE)));
        Self { table, gene_weights: gene_weights.to_vec(), weighted_totals }
    }

    /// Puts a profile on any scale into the last column.
    pub(crate) fn set_programme(&mut self, profile: &[f32]) {
        let total: f32 = profile.iter().zip(&self.gene_weights).map(|(rate, weight)| rate * weight).sum();
        let last = self.table.width() - 1;
        for (gene, rate) in profile.iter().enumerate() {
            self.table.row_mut(gene)[last] = (rate / total).max(LEAST_RATE);
        }
    }

    /// The mixture of the other columns that is nearest to the last: its shares, and its rate in each gene.
    pub(crate) fn nearest_mixture(&self) -> Result<(Vec<f32>, Vec<f32>)> {
        let (n_genes, last) = (self.table.len(), self.table.width() - 1);
        let others = Rows::build(n_genes, last, |gene, row| row.copy_from_slice(&self.table.row(gene)[..last]));
        let prepare = |_, solver: &mut Solver, shares: &mut [f32]| {
            solver.load((0..n_genes).map(|gene| (gene, self.table.row(gene)[last])), &self.gene_weights);
            solver.steps = NEAREST_MIXTURE_STEPS;
            shares.fill(1.0 / last as f32);
        };
        let mut mixture = Rows::zeros(1, last);
        Pass::over(&others).run(&mut mixture, &prepare, &|_, _| ())?;
        let rate = |gene| others.row(gene).iter().zip(mixture.row(0)).map(|(rate, share)| rate * share).sum();
        Ok((mixture.row(0).to_vec(), (0..n_genes).map(rate).collect()))
    }

    /// Each state's counts, all genes weighing the same, for one weighted count.
    pub(crate) fn counts_per_weighted(&self) -> Vec<f64> {
        self.table.weighted_sum(|_| 1.0)
    }

    /// The cells of each state that give one weighted count, when a type's mean cell gives `sizes` counts. It is a
    /// padded row, with no cells for the programme.
    pub(crate) fn cells_per_count(&self, states: &States, sizes: &[f64]) -> Vec<f32> {
        let mut mean_totals = vec![0.0; states.n_types];
        for (state, counts) in self.counts_per_weighted().into_iter().enumerate().take(states.len()) {
            mean_totals[states.owners[state]] +=
                counts * f64::from(states.frequencies[state] * self.weighted_totals[state]);
        }
        let cells = |(&owner, &total): (&usize, &f32)| (mean_totals[owner] / sizes[owner] / f64::from(total)) as f32;
        let mut cells = Vec::from_iter(states.owners.iter().zip(&self.weighted_totals).map(cells));
        cells.resize(self.table.stride(), 0.0);
        cells
    }

    /// How finely `depth` counts tell the columns apart, at the mixture `shares`.
    pub(crate) fn resolution(&self, shares: &[f32], depth: f64) -> Resolution {
        let scaled = Rows::build(self.table.len(), shares.len(), |gene, scaled| {
            let rates = self.table.row(gene);
            let mean: f32 = rates.iter().zip(shares).map(|(rate, share)| rate * share).sum();
            let scale = (self.gene_weights[gene] / mean).sqrt();
            scaled.iter_mut().zip(rates).for_each(|(scaled, rate)| *scaled = rate * scale);
        });
        Resolution::new(&scaled.to_matrix(), depth)
    }

    /// One profile for each type: the mean of its states.
    pub(crate) fn by_type(&self, states: &States) -> Self {
        let rates = Rows::build(self.table.len(), states.n_types, |gene, row| {
            for (state, rate) in self.table.row(gene)[..states.len()].iter().enumerate() {
                row[states.owners[state]] += rate * states.frequencies[state] * self.weighted_totals[state];
            }
        });
        Self::of_rates(rates, &self.gene_weights)
    }
}
