//! Fitting the shares of many spots by accelerated EM.

use cellmosaic_core::{Result, Run};
use cellmosaic_numeric::simd::{Lanes, Simd, WithSimd, dispatch};
use rayon::prelude::*;

use crate::kernel::{Entries, LEAST_MEAN, add_gradient};
use crate::rows::Rows;

/// No share falls below this, so that it can come back and its products stay normal numbers.
const LEAST_SHARE: f32 = 1e-7;
/// Momentum and overshoot each change a share by at most this factor a step.
const LONGEST_LEAP: f32 = 3.0;
/// Each step is lengthened by this share. EM never overshoots, so anything below 1 is stable.
const OVERSHOOT: f32 = 0.8;
const SPOTS_IN_A_TILE: usize = 32;
/// The values of the table that can be counted on to stay in the second-level cache.
const CACHED_VALUES: usize = 40_000;

/// One spot while it is fitted.
pub(crate) struct Solver {
    /// Its counts, as weighted shares.
    pub(crate) entries: Entries,
    /// Their weighted total.
    pub(crate) depth: f32,
    pub(crate) steps: usize,
    /// The pseudo-counts of the prior, as a share of the spot's own.
    pub(crate) prior_strength: f32,
    /// The share of cells that the prior expects of each state; a padded row.
    pub(crate) expected: Vec<f32>,
    /// The fitted share of counts at each entry, as of the last step.
    pub(crate) means: Vec<f32>,
    gradient: Vec<f32>,
    ahead: Vec<f32>,
    swept: usize,
}

impl Solver {
    fn new(stride: usize) -> Self {
        let row = vec![0.0; stride];
        Self {
            entries: Entries::default(),
            depth: 0.0,
            steps: 0,
            prior_strength: 0.0,
            expected: row.clone(),
            means: Vec::new(),
            gradient: row.clone(),
            ahead: row,
            swept: 0,
        }
    }

    pub(crate) fn load(&mut self, counts: impl Iterator<Item = (usize, f32)>, gene_weights: &[f32]) {
        self.depth = self.entries.set_shares(counts, gene_weights);
        self.means.resize(self.entries.indices.len(), 0.0);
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

/// Loads a spot into its solver and sets its steps; it may also change the spot's starting shares.
pub(crate) type Prepare<'a> = &'a (dyn Fn(usize, &mut Solver, &mut [f32]) + Sync);

/// One pass over some spots.
pub(crate) struct Pass<'a> {
    /// Genes × states.
    pub(crate) table: &'a Rows,
    /// If there is a prior, the cells of each state that give one count; a padded row.
    pub(crate) cells_per_count: Option<&'a [f32]>,
    /// The stage to report, if the pass may be long.
    pub(crate) progress: Option<(&'a Run, &'static str)>,
}

impl<'a> Pass<'a> {
    /// A pass with no prior, in silence.
    pub(crate) fn over(table: &'a Rows) -> Self {
        Self { table, cells_per_count: None, progress: None }
    }

    /// Improves each row of the spots × states `shares`, and returns what `finish` makes of it.
    pub(crate) fn run<T: Send>(
        &self,
        shares: &mut Rows,
        prepare: Prepare<'_>,
        finish: &(dyn Fn(&Solver, &[f32]) -> T + Sync),
    ) -> Result<Vec<T>> {
        let (n_spots, width, stride) = (shares.len(), shares.width(), shares.stride());
        let fit_tile = |solvers: &mut Vec<Solver>, (tile, rows): (usize, &mut [f32])| {
            let first = tile * SPOTS_IN_A_TILE;
            self.progress.map_or(Ok(()), |(run, stage)| run.report(stage, first, n_spots))?;
            solvers.resize_with(rows.len() / stride, || Solver::new(stride));
            for (spot, (solver, shares)) in (first..).zip(solvers.iter_mut().zip(rows.chunks_mut(stride))) {
                prepare(spot, solver, &mut shares[..width]);
                solver.ahead.copy_from_slice(shares);
            }
            self.climb_tile(solvers, rows);
            Ok(Vec::from_iter(
                solvers.iter().zip(rows.chunks(stride)).map(|(solver, row)| finish(solver, &row[..width])),
            ))
        };
        let tiles = shares.values_mut().par_chunks_mut(SPOTS_IN_A_TILE * stride).enumerate();
        let tiles: Vec<Vec<T>> = tiles.map_init(Vec::new, fit_tile).collect::<Result<_>>()?;
        Ok(tiles.into_iter().flatten().collect())
    }

    /// A shallow spot takes all its steps while its own genes are in the cache. Deep spots step together, a
    /// range of genes at a time.
    fn climb_tile(&self, solvers: &mut [Solver], rows: &mut [f32]) {
        let (stride, entries) = (self.table.stride(), solvers.iter().map(|solver| solver.means.len()).sum::<usize>());
        if entries * stride > CACHED_VALUES * solvers.len() {
            return self.climb(solvers, rows, CACHED_VALUES.div_ceil(stride));
        }
        solvers
            .chunks_mut(1)
            .zip(rows.chunks_mut(stride))
            .for_each(|(one, row)| self.climb(one, row, self.table.len()));
    }

    /// Takes lengthened EM steps, with Nesterov's momentum on the logarithms of the shares.
    fn climb(&self, solvers: &mut [Solver], rows: &mut [f32], genes_at_once: usize) {
        let table = self.table;
        for step in 0..solvers.iter().map(|solver| solver.steps).max().unwrap_or(0) {
            for start in (0..table.len()).step_by(genes_at_once) {
                let climbing = solvers.iter_mut().filter(|solver| step < solver.steps);
                climbing.for_each(|solver| solver.sweep_up_to(table, start + genes_at_once));
            }
            let momentum = (step + 4) as f32 / (step + 6) as f32;
            for (solver, shares) in
                solvers.iter_mut().zip(rows.chunks_mut(table.stride())).filter(|(solver, _)| step < solver.steps)
            {
                dispatch(Step { solver, shares, cells_per_count: self.cells_per_count, momentum });
                shares[table.width()..].fill(0.0);
                solver.gradient.fill(0.0);
                solver.swept = 0;
            }
        }
    }
}

struct Step<'a> {
    solver: &'a mut Solver,
    shares: &'a mut [f32],
    cells_per_count: Option<&'a [f32]>,
    momentum: f32,
}

impl WithSimd for Step<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (solver, starts) = (self.solver, (0..self.shares.len()).step_by(S::F32_LANES));
        let mut cells = Lanes::splat(simd, 0.0);
        if let Some(cells_per_count) = self.cells_per_count {
            for at in starts.clone() {
                cells += Lanes::load(simd, &solver.ahead[at..]) * Lanes::load(simd, &cells_per_count[at..]);
            }
        }
        let pull = solver.prior_strength / (cells.sum() + LEAST_MEAN);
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
            let change = (next / last).clamp(LONGEST_LEAP.recip(), LONGEST_LEAP).ln();
            let step = (next / from.max(least)).clamp(LONGEST_LEAP.recip(), LONGEST_LEAP).ln();
            (next * (change * self.momentum + step * OVERSHOOT).exp()).store(&mut solver.ahead[at..]);
            next.store(&mut self.shares[at..]);
        }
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
    fn a_strong_prior_sets_the_shares_of_cells() {
        let found = fit(60, &[0.1, 0.9], Some(&row(&[1.0, 3.0])));
        assert!((found[0] / found[1] - 3.0).abs() < 0.02, "{found:?}");
    }
}
