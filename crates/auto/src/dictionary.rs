//! The states as the slide's platform sees them.

use crate::rows::Rows;
use crate::states::States;

const LEAST_RATE: f32 = 1e-12;

/// Profiles scaled so that a spot's weights on them are shares of its weighted counts.
pub(crate) struct Dictionary {
    /// Genes × states. Each column, times the gene weights, sums to 1.
    pub(crate) table: Rows,
    pub(crate) gene_weights: Vec<f32>,
    /// The weighted counts of one cell of each state, on the scale of the states' profiles.
    pub(crate) weighted_totals: Vec<f32>,
}

impl Dictionary {
    /// The states times the genes × types `factors` of their types.
    pub(crate) fn new(states: &States, factors: &Rows, gene_weights: &[f32]) -> Self {
        let rates = Rows::build(factors.len(), states.len(), |gene, row| {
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

    /// Each state's counts, all genes weighing the same, for one weighted count.
    pub(crate) fn counts_per_weighted(&self) -> Vec<f64> {
        self.table.weighted_sum(|_| 1.0)
    }

    /// The cells of each state that give one weighted count, when a type's mean cell gives `sizes` counts.
    pub(crate) fn cells_per_count(&self, states: &States, sizes: &[f64]) -> Vec<f32> {
        let mut mean_totals = vec![0.0; states.n_types];
        for (state, counts) in self.counts_per_weighted().into_iter().enumerate() {
            mean_totals[states.owners[state]] +=
                counts * f64::from(states.frequencies[state] * self.weighted_totals[state]);
        }
        let cells = |(&owner, &total): (&usize, &f32)| (mean_totals[owner] / sizes[owner] / f64::from(total)) as f32;
        states.owners.iter().zip(&self.weighted_totals).map(cells).collect()
    }

    /// One profile for each type: the mean of its states.
    pub(crate) fn by_type(&self, states: &States) -> Self {
        let rates = Rows::build(self.table.len(), states.n_types, |gene, row| {
            for (state, rate) in self.table.row(gene).iter().enumerate() {
                row[states.owners[state]] += rate * states.frequencies[state] * self.weighted_totals[state];
            }
        });
        Self::of_rates(rates, &self.gene_weights)
    }
}
