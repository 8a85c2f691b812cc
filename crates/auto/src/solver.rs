//! Fitting the shares of many spots by accelerated EM.

use cellmosaic_core::{Result, Run};
use cellmosaic_numeric::simd::{Lanes, Simd, WithSimd, dispatch};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::block::{Block, MEMBERS, Workspace};
use crate::kernel::{Entries, LEAST_MEAN, add_gradient};
use crate::rows::Rows;

/// No share falls below this, so that it can come back and its products stay normal numbers.
const LEAST_SHARE: f32 = 1e-7;
/// Momentum and overshoot each change a share by at most this factor a step.
const LONGEST_LEAP: f32 = 3.0;
/// Each step is lengthened by this share. EM never overshoots, so anything below 1 is stable.
const OVERSHOOT: f32 = 0.8;
/// The values of the table that can be counted on to stay in the second-level cache.
const CACHED_VALUES: usize = 40_000;
/// The steps that repay copying a spot's rows of the table.
const STEPS_TO_GATHER: usize = 4;

/// One spot while it is fitted.
#[derive(Default)]
pub(crate) struct Solver {
    /// Its counts, as weighted shares.
    pub(crate) entries: Entries,
    /// Their weighted total.
    pub(crate) depth: f32,
    /// The most steps that it may take; once it has converged, those that it took.
    pub(crate) steps: usize,
    pub(crate) converged: bool,
    /// The pseudo-counts of the prior, as a share of the spot's own.
    pub(crate) prior_strength: f32,
    /// The share of cells that the prior expects of each state; a padded row.
    pub(crate) expected: Vec<f32>,
    /// The fitted share of counts at each entry, as of the last step.
    pub(crate) means: Vec<f32>,
    gradient: Vec<f32>,
    ahead: Vec<f32>,
    swept: usize,
    /// The steps since its momentum began.
    streak: usize,
}

impl Solver {
    pub(crate) fn load(&mut self, counts: impl Iterator<Item = (usize, f32)>, gene_weights: &[f32]) {
        self.depth = self.entries.set_shares(counts, gene_weights);
        self.means.resize(self.entries.indices.len(), 0.0);
        self.stop_momentum();
    }

    pub(crate) fn stop_momentum(&mut self) {
        (self.streak, self.converged) = (0, false);
    }

    /// Adds the gradient of the entries not yet swept whose gene is below `end`.
    fn sweep_up_to(&mut self, table: &Rows, end: usize) {
        let Entries { indices, values } = &self.entries;
        let part = self.swept..if end < table.len() {
            indices.partition_point(|&gene| (gene as usize) < end)
        } else {
            indices.len()
        };
        self.swept = part.end;
        add_gradient(
            table,
            &indices[part.clone()],
            &values[part.clone()],
            &self.ahead,
            &mut self.gradient,
            &mut self.means[part],
        );
    }
}

/// Up to [`MEMBERS`] spots that are fitted together.
pub(crate) struct Tile {
    pub(crate) solvers: Vec<Solver>,
    pub(crate) block: Option<Block>,
}

/// Loads a spot into its solver and sets its steps; it may also change the spot's starting shares.
pub(crate) type Prepare<'a> = &'a (dyn Fn(usize, &mut Solver, &mut [f32]) + Sync);

/// A Gamma prior, as what it adds to a state's counts and to their cost, both over the spot's depth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Gamma {
    pub(crate) pseudo_count: f32,
    pub(crate) rate: f32,
}

/// One pass over some spots.
pub(crate) struct Pass<'a> {
    /// Genes × states.
    pub(crate) table: &'a Rows,
    /// If there is a prior, the cells of each state that give one count; a padded row.
    pub(crate) cells_per_count: Option<&'a [f32]>,
    /// The prior of the last state's share.
    pub(crate) last: Gamma,
    /// A spot has converged once the χ² distance of a step, times the root of its depth, is below this.
    pub(crate) tolerance: f32,
    pub(crate) most_momentum: f32,
    /// The stage to report, if the pass may be long.
    pub(crate) progress: Option<(&'a Run, &'static str)>,
}

impl<'a> Pass<'a> {
    /// A pass with no prior and no test of convergence, in silence.
    pub(crate) fn over(table: &'a Rows) -> Self {
        Self {
            table,
            cells_per_count: None,
            last: Gamma::default(),
            tolerance: 0.0,
            most_momentum: 1.0,
            progress: None,
        }
    }

    /// Improves each row of the spots × states `shares`, and returns what `finish` makes of it.
    pub(crate) fn run<T: Send>(
        &self,
        shares: &mut Rows,
        prepare: Prepare<'_>,
        finish: &(dyn Fn(&Solver, &[f32]) -> T + Sync),
    ) -> Result<Vec<T>> {
        let (n_spots, width, stride) = (shares.len(), shares.width(), shares.stride());
        let fit_tile = |(spare, workspace): &mut (Vec<Solver>, Workspace), (tile, rows): (usize, &mut [f32])| {
            let (first, mut solvers) = (tile * MEMBERS, std::mem::take(spare));
            self.progress.map_or(Ok(()), |(run, stage)| run.report(stage, first, n_spots))?;
            solvers.resize_with(rows.len() / stride, || Solver { expected: vec![0.0; stride], ..Solver::default() });
            for (spot, (solver, shares)) in (first..).zip(solvers.iter_mut().zip(rows.chunks_mut(stride))) {
                prepare(spot, solver, &mut shares[..width]);
            }
            let block = Block::of(solvers.iter().map(|solver| &solver.entries), self.table.len(), width);
            let mut tile = Tile { solvers, block };
            let block_steps = self.climb_tile(&mut tile, rows, workspace);
            *spare = tile.solvers;
            let describe = |(member, (solver, row)): (usize, (&mut Solver, &[f32]))| {
                if (1..=block_steps).contains(&solver.steps) {
                    workspace.copy_means(member, &solver.entries.indices, &mut solver.means);
                }
                finish(solver, &row[..width])
            };
            Ok(Vec::from_iter(spare.iter_mut().zip(rows.chunks(stride)).enumerate().map(describe)))
        };
        let tiles = shares.values_mut().par_chunks_mut(MEMBERS * stride).enumerate();
        let tiles: Vec<Vec<T>> = tiles.map_init(Default::default, fit_tile).collect::<Result<_>>()?;
        Ok(tiles.into_iter().flatten().collect())
    }

    /// Improves the padded `rows` of shares of a tile's spots, and returns the steps that they took as a block.
    ///
    /// Spots with few zeros step together as a block until too many have converged, and other deep spots a range of
    /// genes at a time. A shallow spot takes all its steps while its own genes are in the cache.
    pub(crate) fn climb_tile(&self, tile: &mut Tile, rows: &mut [f32], workspace: &mut Workspace) -> usize {
        let (table, stride, solvers) = (self.table, self.table.stride(), &mut tile.solvers[..]);
        let in_ranges = |len: usize| {
            move |solvers: &mut [Solver], step: usize| {
                for start in (0..table.len()).step_by(len) {
                    climbing(solvers, step).for_each(|(_, solver)| solver.sweep_up_to(table, start + len));
                }
            }
        };
        let entries: usize = solvers.iter().map(|solver| solver.means.len()).sum();
        let mut block_steps = 0;
        if tile.block.is_some() || entries * stride > CACHED_VALUES * solvers.len() {
            self.climb(solvers, rows, &mut |solvers, step| {
                let stored = climbing(solvers, step).map(|(_, solver)| solver.means.len()).sum();
                let Some(block) = tile.block.as_ref().filter(|_| Block::pays(stored, table.len(), table.width()))
                else {
                    return in_ranges(CACHED_VALUES.div_ceil(stride))(solvers, step);
                };
                climbing(solvers, step)
                    .for_each(|(at, solver)| workspace.set_weights(at, &solver.ahead[..table.width()]));
                block.sweep(table, workspace);
                climbing(solvers, step).for_each(|(at, solver)| workspace.copy_gradient(at, &mut solver.gradient));
                block_steps += 1;
            });
        } else {
            for (one, row) in solvers.chunks_mut(1).zip(rows.chunks_mut(stride)) {
                if one[0].steps < STEPS_TO_GATHER {
                    self.climb(one, row, &mut in_ranges(table.len()));
                    continue;
                }
                let gathered = &mut workspace.gathered;
                gathered.load(table, &one[0].entries);
                self.climb(one, row, &mut |one, _| gathered.add_gradient(&one[0].ahead, &mut one[0].gradient));
                gathered.copy_means(&mut one[0].means);
            }
        }
        block_steps
    }

    /// Takes lengthened EM steps, with Nesterov's momentum on the logarithms of the shares. `sweep` finds the
    /// gradients of a step.
    fn climb(&self, solvers: &mut [Solver], rows: &mut [f32], sweep: &mut dyn FnMut(&mut [Solver], usize)) {
        let (width, stride) = (self.table.width(), self.table.stride());
        for (solver, shares) in solvers.iter_mut().zip(rows.chunks(stride)).filter(|(solver, _)| solver.streak == 0) {
            shares.clone_into(&mut solver.ahead);
            solver.gradient.resize(stride, 0.0);
        }
        let mut step = 0;
        while solvers.iter().any(|solver| step < solver.steps) {
            sweep(solvers, step);
            for (member, solver) in climbing(solvers, step) {
                let shares = &mut rows[member * stride..][..stride];
                let momentum = ((solver.streak + 4) as f32 / (solver.streak + 6) as f32).min(self.most_momentum);
                let (gradient, share) = (solver.gradient[width - 1], solver.ahead[width - 1].max(LEAST_SHARE));
                solver.gradient[width - 1] = (gradient + self.last.pseudo_count / share) / (1.0 + self.last.rate);
                let distance = dispatch(Step { solver, shares, cells_per_count: self.cells_per_count, momentum });
                if distance * solver.depth.sqrt() < self.tolerance {
                    (solver.steps, solver.converged) = (step + 1, true);
                }
                shares[width..].fill(0.0);
                solver.gradient.fill(0.0);
                (solver.swept, solver.streak) = (0, solver.streak + 1);
            }
            step += 1;
        }
    }
}

/// The solvers that take this step, with their places.
fn climbing(solvers: &mut [Solver], step: usize) -> impl Iterator<Item = (usize, &mut Solver)> {
    solvers.iter_mut().enumerate().filter(move |(_, solver)| step < solver.steps)
}

/// Gives the χ² distance between the shares before and after the step.
struct Step<'a> {
    solver: &'a mut Solver,
    shares: &'a mut [f32],
    cells_per_count: Option<&'a [f32]>,
    momentum: f32,
}

impl WithSimd for Step<'_> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        let (solver, starts) = (self.solver, (0..self.shares.len()).step_by(S::F32_LANES));
        let mut cells = Lanes::splat(simd, 0.0);
        if let Some(cells_per_count) = self.cells_per_count {
            for at in starts.clone() {
                cells += Lanes::load(simd, &solver.ahead[at..]) * Lanes::load(simd, &cells_per_count[at..]);
            }
        }
        let pull = solver.prior_strength / (cells.sum() + LEAST_MEAN);
        let mut distance = Lanes::splat(simd, 0.0);
        for at in starts {
            let from = Lanes::load(simd, &solver.ahead[at..]);
            let mut next = from * Lanes::load(simd, &solver.gradient[at..]);
            if let Some(cells_per_count) = self.cells_per_count {
                // The prior is on shares of cells, so it pulls hardest on the types with the least RNA.
                let rate = Lanes::load(simd, &cells_per_count[at..]) * pull + 1.0;
                next = (next + Lanes::load(simd, &solver.expected[at..]) * solver.prior_strength) / rate;
            }
            let least = next.constant(LEAST_SHARE);
            let (next, last) = (next.max(least), Lanes::load(simd, &self.shares[at..]).max(least));
            distance += (next - last) * (next - last) / next.max(last);
            let change = (next / last).clamp(LONGEST_LEAP.recip(), LONGEST_LEAP).ln();
            let step = (next / from.max(least)).clamp(LONGEST_LEAP.recip(), LONGEST_LEAP).ln();
            (next * (change * self.momentum + step * OVERSHOOT).exp()).store(&mut solver.ahead[at..]);
            next.store(&mut self.shares[at..]);
        }
        distance.sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::tests::{row, table};

    /// The shares found in the noiseless counts of `truth`. A prior expects as many cells of each state.
    fn fit(genes: usize, truth: &[f32], cells_per_count: Option<&[f32]>) -> Vec<f32> {
        let (table, even) = (table(genes, truth.len()), 1.0 / truth.len() as f32);
        let mut shares = Rows::build(1, truth.len(), |_, shares| shares.fill(even));
        let prepare = |_, solver: &mut Solver, _: &mut [f32]| {
            let mean = |gene| (gene, table.row(gene).iter().zip(truth).map(|(rate, share)| rate * share).sum());
            solver.load((0..genes).map(mean), &vec![1.0; genes]);
            solver.expected[..truth.len()].fill(even);
            (solver.steps, solver.prior_strength) = (100, 1000.0);
        };
        Pass { cells_per_count, ..Pass::over(&table) }.run(&mut shares, &prepare, &|_, _| ()).unwrap();
        shares.row(0).to_vec()
    }

    #[test]
    fn an_exact_mixture_is_recovered_in_one_range_of_genes_or_in_many() {
        for genes in [60, CACHED_VALUES] {
            let (truth, found) = ([0.7, 0.0, 0.3], fit(genes, &[0.7, 0.0, 0.3], None));
            // EM nears a share of zero only slowly.
            assert!(found.iter().zip(truth).all(|(found, truth)| (found - truth).abs() < 2e-3), "{found:?}");
        }
    }

    #[test]
    fn spots_that_end_in_a_block_or_after_it_match_those_fitted_alone() {
        let table = table(60, 5);
        let fit = |spots: std::ops::Range<usize>| {
            let prepare = |member: usize, solver: &mut Solver, shares: &mut [f32]| {
                let spot = spots.start + member;
                solver.load((0..60).map(|gene| (gene, ((gene * 7 + spot) % 5) as f32)), &[1.0; 60]);
                solver.steps = 1 + spot / 4;
                shares.fill(0.2);
            };
            let finish = |solver: &Solver, shares: &[f32]| [shares, &solver.means].concat();
            Pass::over(&table).run(&mut Rows::zeros(spots.len(), 5), &prepare, &finish).unwrap().concat()
        };
        assert!(Block::pays(MEMBERS * 48, 60, 5) && !Block::pays(4 * 48, 60, 5));
        let (together, alone) = (fit(0..MEMBERS), Vec::from_iter((0..MEMBERS).flat_map(|spot| fit(spot..spot + 1))));
        assert_eq!(together.len(), alone.len());
        // Only the order of single-precision sums differs, over twelve steps.
        assert!(together.iter().zip(alone).all(|(together, alone)| (together - alone).abs() <= 1e-3 * alone));
    }

    #[test]
    fn a_strong_prior_sets_the_shares_of_cells() {
        let found = fit(60, &[0.1, 0.9], Some(&row(&[1.0, 3.0])));
        assert!((found[0] / found[1] - 3.0).abs() < 0.02, "{found:?}");
    }
}
