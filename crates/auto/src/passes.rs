//! Two passes over every spot: one on its own counts, and one with the prior that the first gives.

use cellmosaic_core::{Matched, Result, Run, Spots};
use rayon::prelude::*;

use crate::Auto;
use crate::dictionary::Dictionary;
use crate::kernel::{Prior, Solver};
use crate::neighbourhood::Neighbourhood;
use crate::rows::{Rows, normalize};
use crate::states::States;

/// Progress is reported, and cancelling noticed, once in this many spots.
pub(crate) const SPOTS_IN_A_REPORT: usize = 256;
const STEP_LIMITS: [usize; 2] = [7, 30];
/// A count is allowed this many standard deviations, and one molecule, above its mean.
const ALLOWED_DEVIATIONS: f32 = 2.0;

/// The steps for a spot with this many counts. More counts resolve finer differences, which take longer to reach.
pub(crate) fn steps_for(depth: f32) -> usize {
    ((1.5 * depth.sqrt().sqrt()) as usize).clamp(STEP_LIMITS[0], STEP_LIMITS[1])
}

/// What the passes found in one spot, besides its shares.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spot {
    /// The weighted total of its counts.
    pub(crate) depth: f32,
    /// Its cells, if one cell of each type gave the counts that `sizes` says.
    pub(crate) amount: f32,
    pub(crate) fit_score: f32,
}

pub(crate) struct Passes {
    /// Spots × types shares of cells.
    pub(crate) shares: Rows,
    pub(crate) spots: Vec<Spot>,
    pub(crate) borrowed: f64,
    pub(crate) concentration: f64,
}

/// The model that the passes fit.
pub(crate) struct Model<'a> {
    pub(crate) states: &'a States,
    pub(crate) dictionary: &'a Dictionary,
    /// The counts in one cell of each type.
    pub(crate) sizes: &'a [f64],
    /// The share of the scatter that is not counting noise.
    pub(crate) excess: f64,
}

impl Model<'_> {
    pub(crate) fn fit(&self, matched: &Matched, layout: &Spots, settings: &Auto, run: &Run) -> Result<Passes> {
        let (states, dictionary, n_spots) = (self.states, self.dictionary, matched.n_spots());
        let mut cells_per_count = dictionary.cells_per_count(states, self.sizes);
        cells_per_count.resize(dictionary.table.stride(), 0.0);
        let to_cells = |weights: &[f32], cells: &mut [f32]| {
            cells.fill(0.0);
            for ((&owner, weight), factor) in states.owners.iter().zip(weights).zip(&cells_per_count) {
                cells[owner] += weight * factor;
            }
            normalize(cells)
        };
        let report = |stage, spot: usize| match spot % SPOTS_IN_A_REPORT {
            0 => run.report(stage, spot, n_spots),
            _ => Ok(()),
        };

        let (even, mut weights) = (states.even_shares(), Rows::zeros(n_spots, states.len()));
        let alone = |solver: &mut Solver, (spot, weights): (usize, &mut [f32])| {
            let depth = solver.entries.set_shares(matched.row(spot), &dictionary.gene_weights);
            weights[..even.len()].copy_from_slice(&even);
            solver.climb(&dictionary.table, weights, None, steps_for(depth));
            report("first pass", spot)
        };
        weights.padded_rows_mut().enumerate().try_for_each_init(|| Solver::new(states.len()), alone)?;
        let mut shares = Rows::zeros(n_spots, states.n_types);
        shares.update(|spot, cells| _ = to_cells(weights.row(spot), cells));

        let neighbourhood = Neighbourhood::learn(layout, &shares, settings.neighbours)?;
        let frequencies = self.frequencies_on_slide(&weights, &cells_per_count);
        let pseudo_counts = (settings.constants.prior_strength * neighbourhood.concentration) as f32;
        let growth = (settings.constants.prior_growth * self.excess) as f32;
        let memory = || (Solver::new(states.len()), vec![0.0; states.n_types], vec![0.0; cells_per_count.len()]);
        let with_prior = |memory: &mut (Solver, Vec<f32>, Vec<f32>), (spot, weights): (usize, &mut [f32])| {
            let (solver, by_type, expected) = memory;
            let depth = solver.entries.set_shares(matched.row(spot), &dictionary.gene_weights);
            neighbourhood.expect(spot, &shares, by_type);
            for ((expected, &owner), frequency) in expected.iter_mut().zip(&states.owners).zip(&frequencies) {
                *expected = by_type[owner] * frequency;
            }
            let strength = pseudo_counts * (depth.max(1.0).recip() + growth);
            let prior = Prior { strength, expected, cells_per_count: &cells_per_count };
            solver.climb(&dictionary.table, weights, Some(prior), 2 * steps_for(depth) / 3);
            let fit_score = fit_score(solver, &dictionary.gene_weights, depth);
            report("second pass", spot).map(|()| Spot { depth, amount: depth * to_cells(weights, by_type), fit_score })
        };
        let spots = weights.padded_rows_mut().enumerate().map_init(memory, with_prior).collect::<Result<_>>()?;
        shares.update(|spot, cells| _ = to_cells(weights.row(spot), cells));
        Ok(Passes { shares, spots, borrowed: neighbourhood.borrowed, concentration: neighbourhood.concentration })
    }

    /// Each state's share of its type's cells, over all the spots.
    fn frequencies_on_slide(&self, weights: &Rows, cells_per_count: &[f32]) -> Vec<f32> {
        let sums = weights.weighted_sum(|_| 1.0);
        let cells: Vec<f64> = sums.iter().zip(cells_per_count).map(|(sum, &factor)| sum * f64::from(factor)).collect();
        let mut totals = vec![0.0; self.states.n_types];
        self.states.owners.iter().zip(&cells).for_each(|(&owner, cells)| totals[owner] += cells);
        self.states.owners.iter().zip(&cells).map(|(&owner, cells)| (cells / totals[owner]) as f32).collect()
    }
}

/// How far a count lies above what its mean and counting noise allow.
#[inline]
pub(crate) fn surplus(count: f32, mean: f32) -> f32 {
    (count - mean - 1.0 - ALLOWED_DEVIATIONS * mean.sqrt()).max(0.0)
}

/// The share of the spot's counts that lie within counting noise of the fit.
fn fit_score(solver: &Solver, gene_weights: &[f32], depth: f32) -> f32 {
    let (mut beyond, mut total) = (0.0, f32::MIN_POSITIVE);
    for ((gene, share), mean) in solver.entries.iter().zip(&solver.means) {
        let count = share * depth / gene_weights[gene];
        beyond += surplus(count, mean * depth);
        total += count;
    }
    1.0 - beyond / total
}
