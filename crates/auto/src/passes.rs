//! Two passes over every spot: one on its own counts, and one with the prior that the first gives.

use cellmosaic_core::{Matched, Result, Run, Spots};

use crate::Auto;
use crate::dictionary::Dictionary;
use crate::neighbourhood::Neighbourhood;
use crate::platform::Study;
use crate::rows::{Rows, normalize};
use crate::solver::{Pass, Solver};
use crate::states::States;

const STEP_LIMITS: [usize; 2] = [8, 30];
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
    /// Each state's share of its type's cells.
    pub(crate) state_frequencies: Vec<f32>,
    /// The steps that the deepest spot took in both passes.
    pub(crate) steps: usize,
}

/// The model that the passes fit.
pub(crate) struct Model<'a> {
    pub(crate) states: &'a States,
    pub(crate) dictionary: &'a Dictionary,
    /// The counts in one cell of each type.
    pub(crate) sizes: &'a [f64],
    /// The share of the scatter that is not counting noise.
    pub(crate) excess: f64,
    /// The multiple of the usual steps to take.
    pub(crate) effort: usize,
    /// The study whose prior these spots take in place of their own.
    pub(crate) study: Option<&'a Study>,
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
            normalize(cells);
        };

        let (even, mut weights) = (states.even_shares(), Rows::zeros(n_spots, states.len()));
        let alone = |spot, solver: &mut Solver, weights: &mut [f32]| {
            solver.load(matched.row(spot), &dictionary.gene_weights);
            solver.steps = self.effort * steps_for(solver.depth);
            weights.copy_from_slice(&even);
        };
        Pass { progress: Some((run, "first pass")), ..Pass::over(&dictionary.table) }.run(
            &mut weights,
            &alone,
            &|_, _| (),
        )?;
        let mut shares = Rows::zeros(n_spots, states.n_types);
        shares.update(|spot, cells| to_cells(weights.row(spot), cells));

        let mut neighbourhood = Neighbourhood::learn(layout, &shares, settings.neighbours)?;
        if let Some(study) = self.study {
            neighbourhood.concentration = study.concentration;
            neighbourhood.borrowed = study.borrowed.unwrap_or(neighbourhood.borrowed);
        }
        let frequencies = match self.study {
            // A slide with fewer types, or another reference, has other states.
            Some(study) if study.state_frequencies.len() == states.len() => study.state_frequencies.clone(),
            _ => self.frequencies_on_slide(&weights, &cells_per_count),
        };
        let pseudo_counts = (settings.constants.prior_strength * neighbourhood.concentration) as f32;
        let growth = (settings.constants.prior_growth * self.excess) as f32;
        let with_prior = |spot, solver: &mut Solver, _: &mut [f32]| {
            solver.load(matched.row(spot), &dictionary.gene_weights);
            solver.steps = self.effort * 2 * steps_for(solver.depth) / 3;
            solver.prior_strength = pseudo_counts * (solver.depth.max(1.0).recip() + growth);
            neighbourhood.expect(spot, &shares, &mut solver.expected[..states.n_types]);
            // Backwards, since no state stands before its type.
            for state in (0..states.len()).rev() {
                solver.expected[state] = solver.expected[states.owners[state]] * frequencies[state];
            }
        };
        let describe = |solver: &Solver, weights: &[f32]| Spot {
            depth: solver.depth,
            amount: solver.depth
                * weights.iter().zip(&cells_per_count).map(|(weight, factor)| weight * factor).sum::<f32>(),
            fit_score: fit_score(solver, &dictionary.gene_weights),
        };
        let pass = Pass {
            table: &dictionary.table,
            cells_per_count: Some(&cells_per_count),
            progress: Some((run, "second pass")),
        };
        let spots = pass.run(&mut weights, &with_prior, &describe)?;
        shares.update(|spot, cells| to_cells(weights.row(spot), cells));
        let steps = self.effort * 5 * steps_for(spots.iter().map(|spot| spot.depth).fold(0.0, f32::max)) / 3;
        Ok(Passes {
            shares,
            spots,
            steps,
            borrowed: neighbourhood.borrowed,
            concentration: neighbourhood.concentration,
            state_frequencies: frequencies,
        })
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
fn fit_score(solver: &Solver, gene_weights: &[f32]) -> f32 {
    let (depth, mut beyond, mut total) = (solver.depth, 0.0, f32::MIN_POSITIVE);
    for ((gene, share), mean) in solver.entries.iter().zip(&solver.means) {
        let count = share * depth / gene_weights[gene];
        beyond += surplus(count, mean * depth);
        total += count;
    }
    1.0 - beyond / total
}
