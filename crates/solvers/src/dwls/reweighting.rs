//! The iteration of DWLS, on a tile of spots at a time so that its sums over genes are matrix products.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use cellmosaic_core::{Result, Run};
use cellmosaic_numeric::{NnlsSolver, View, ViewMut, axpy, gram, multiply, regularized, vectorized};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::grams;

/// Signatures made ready for many fits.
pub(crate) struct Design {
    /// Types × genes, so that each gene's values lie together.
    pub(super) by_gene: DMatrix<f64>,
    gram: DMatrix<f64>,
    /// What each diagonal entry of a Gram matrix is multiplied by, above 1 if the signatures are dependent.
    ridge: f64,
}

/// One mixture to fit.
pub(crate) struct Problem {
    pub(crate) mixture: DVector<f64>,
    pub(crate) dampening: u32,
    /// The part of the design that this mixture may use, if not all.
    pub(crate) allowed: Option<Allowed>,
}

/// A flag for each type and each gene.
pub(crate) struct Allowed {
    pub(crate) types: Vec<bool>,
    pub(crate) genes: Vec<bool>,
}

/// The original's step: a fifth of the way to the weighted solution.
pub(crate) const SHORTEST_STEP: f64 = 0.2;

/// A fit has converged when the shortest step would change the weights by at most `absolute` + `relative` × their sum.
#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    pub(crate) absolute: f64,
    pub(crate) relative: f64,
    pub(crate) longest_step: f64,
    pub(crate) max_steps: usize,
}

#[derive(Clone)]
pub(crate) struct Solution {
    pub(crate) weights: Vec<f64>,
    pub(crate) steps: usize,
    pub(crate) converged: bool,
}

/// The largest weight of a gene under the dampening j.
pub(super) fn cap(dampening: u32) -> f64 {
    2_f64.powi(dampening as i32 - 1)
}

/// Replaces fitted values μ by min((max μ / μ)², cap), and by 0 in the genes that are not allowed.
#[inline(always)]
pub(super) fn weigh(fitted: &mut [f64], cap: f64, allowed: Option<&[bool]>) {
    mask(fitted, allowed);
    // The bits of floats that are not negative sort as integers do, and an integer maximum vectorises.
    let largest = f64::from_bits(fitted.iter().fold(0, |largest, value| largest.max(value.to_bits() as i64)) as u64);
    for value in fitted.iter_mut() {
        let weight = (largest / *value).powi(2);
        *value = if weight < cap { weight } else { cap };
    }
    mask(fitted, allowed);
}

#[inline(always)]
fn mask(values: &mut [f64], allowed: Option<&[bool]>) {
    for (value, &is_allowed) in values.iter_mut().zip(allowed.unwrap_or_default()) {
        *value = if is_allowed { *value } else { 0.0 };
    }
}

impl Design {
    /// Takes genes × types signatures.
    pub(crate) fn new(signatures: &DMatrix<f64>) -> Self {
        let plain = gram(signatures);
        let gram = regularized(&plain);
        let ridge = if gram == plain { 1.0 } else { 1.0 + cellmosaic_numeric::cholesky::RIDGE };
        Self { by_gene: signatures.transpose(), gram, ridge }
    }

    /// The weights of plain non-negative least squares.
    pub(super) fn unweighted(&self, mixture: &DVector<f64>) -> DVector<f64> {
        let (target, mut weights) = (&self.by_gene * mixture, DVector::zeros(self.gram.nrows()));
        NnlsSolver::new(target.len()).solve(self.gram.as_slice(), target.as_slice(), weights.as_mut_slice());
        weights
    }

    /// Fits the problems numbered below `count`, on all cores.
    pub(crate) fn solve(
        &self,
        count: usize,
        problem: &(dyn Fn(usize) -> Problem + Sync),
        schedule: Schedule,
        run: &Run,
    ) -> Result<Vec<Solution>> {
        let (tile, done) = ((count / 16).clamp(16, 96), AtomicUsize::new(0));
        let solve_tile = |start: usize| {
            let spots = start..count.min(start + tile);
            let solved =
                self.solve_tile(spots.clone(), problem, schedule, run, || (done.load(Ordering::Relaxed), count));
            done.fetch_add(spots.len(), Ordering::Relaxed);
            solved
        };
        let tiles = (0..count).into_par_iter().step_by(tile).map(solve_tile).collect::<Result<Vec<_>>>()?;
        Ok(tiles.into_iter().flatten().collect())
    }

    fn solve_tile(
        &self,
        spots: Range<usize>,
        problem: &dyn Fn(usize) -> Problem,
        schedule: Schedule,
        run: &Run,
        progress: impl Fn() -> (usize, usize),
    ) -> Result<Vec<Solution>> {
        let problems: Vec<Problem> = spots.map(problem).collect();
        let (n_types, mut tile) = (self.by_gene.nrows(), Tile::new(self, &problems));
        let mut solutions = vec![Solution { weights: vec![0.0; n_types], steps: 0, converged: false }; problems.len()];
        let mut paths =
            vec![Path { optimum: vec![0.0; n_types], gaps: vec![0.0; n_types], share: 1.0 }; problems.len()];
        let mut moving = Vec::from_iter(0..problems.len());
        // Step 0 starts from zero, where all genes weigh the same, and goes all the way: it is plain NNLS.
        for step in 0..=schedule.max_steps {
            let (done, total) = progress();
            run.report("reweighting", done, total)?;
            tile.form_equations(&moving, &solutions);
            for (place, &spot) in moving.iter().enumerate() {
                let (solution, path) = (&mut solutions[spot], &mut paths[spot]);
                let is_optimal = tile.optimise(place, spot, &mut path.optimum);
                let change = SHORTEST_STEP * path.advance(&mut solution.weights, step, schedule.longest_step);
                let allowed_change = schedule.absolute + schedule.relative * solution.weights.iter().sum::<f64>();
                solution.converged = step > 0 && is_optimal && change <= allowed_change;
                solution.steps = step;
            }
            moving.retain(|&spot| !solutions[spot].converged);
            if moving.is_empty() {
                break;
            }
        }
        Ok(solutions)
    }
}

/// Where one spot is heading.
#[derive(Clone)]
struct Path {
    /// The solution under the current gene weights.
    optimum: Vec<f64>,
    /// The optimum less the weights, before the last step.
    gaps: Vec<f64>,
    /// The share of that gap which the last step closed.
    share: f64,
}

impl Path {
    /// Moves `weights` towards the optimum, and returns how far it was.
    ///
    /// The step is the one that would have closed the last gap, had the gap changed in proportion (Aitken's rule).
    fn advance(&mut self, weights: &mut [f64], step: usize, longest_step: f64) -> f64 {
        /// A spot that has not settled by now may be cycling, which short steps cure.
        const BOLD_STEPS: usize = 20;
        let (mut squares, mut closed) = (0.0, 0.0);
        for ((gap, optimum), weight) in self.gaps.iter_mut().zip(&self.optimum).zip(weights.iter()) {
            squares += *gap * *gap;
            closed += *gap * (*gap - (optimum - weight));
            *gap = optimum - weight;
        }
        self.share = match step {
            0 => 1.0,
            BOLD_STEPS.. => SHORTEST_STEP,
            2.. if closed > 0.0 => (self.share * squares / closed).clamp(SHORTEST_STEP, longest_step),
            _ => longest_step,
        };
        axpy(weights, self.share, &self.gaps);
        self.gaps.iter().map(|gap| gap.abs()).sum()
    }
}

/// The normal equations of the spots still moving. Each buffer holds one stretch for each of them.
struct Tile<'a> {
    design: &'a Design,
    problems: &'a [Problem],
    gene_weights: Vec<f64>,
    grams: Vec<f64>,
    targets: Vec<f64>,
    whole_gram: Vec<f64>,
    scratch: Vec<f64>,
    solver: NnlsSolver,
}

impl<'a> Tile<'a> {
    fn new(design: &'a Design, problems: &'a [Problem]) -> Self {
        let (n_types, n_genes) = design.by_gene.shape();
        Self {
            gene_weights: vec![0.0; n_genes * problems.len()],
            grams: vec![0.0; grams::packed_len(n_types) * problems.len()],
            targets: vec![0.0; n_types * problems.len()],
            whole_gram: vec![0.0; n_types * n_types],
            scratch: Vec::new(),
            solver: NnlsSolver::new(n_types),
            design,
            problems,
        }
    }

    fn form_equations(&mut self, moving: &[usize], solutions: &[Solution]) {
        let (by_gene, count) = (&self.design.by_gene, moving.len());
        let (n_types, n_genes) = by_gene.shape();
        let (weights, problems) = (&mut self.gene_weights, || moving.iter().map(|&spot| &self.problems[spot]));
        let current: Vec<f64> = moving.iter().flat_map(|&spot| solutions[spot].weights.iter().copied()).collect();
        let current = View::by_columns(&current, n_types, count);
        multiply(ViewMut::by_columns(weights, n_genes, count), View::from(by_gene).t(), current);
        for (fitted, problem) in weights.chunks_exact_mut(n_genes).zip(problems()) {
            let allowed = problem.allowed.as_ref().map(|allowed| allowed.genes.as_slice());
            vectorized(
                #[inline(always)]
                || weigh(fitted, cap(problem.dampening), allowed),
            );
        }
        self.grams.fill(0.0);
        let by_spot = View::by_columns(weights, n_genes, count);
        grams::add_weighted(&mut self.grams, by_gene.as_slice(), n_types, by_spot, &mut self.scratch);
        for (weights, problem) in weights.chunks_exact_mut(n_genes).zip(problems()) {
            weights.iter_mut().zip(problem.mixture.as_slice()).for_each(|(weight, value)| *weight *= value);
        }
        let weighted_mixtures = View::by_columns(weights, n_genes, count);
        multiply(ViewMut::by_columns(&mut self.targets, n_types, count), by_gene, weighted_mixtures);
    }

    /// Moves `optimum` to the solution of the equations at `place`, which are those of `spot`.
    fn optimise(&mut self, place: usize, spot: usize, optimum: &mut [f64]) -> bool {
        let n_types = optimum.len();
        grams::unpack(&self.grams[place * grams::packed_len(n_types)..], n_types, &mut self.whole_gram);
        self.whole_gram.iter_mut().step_by(n_types + 1).for_each(|diagonal| *diagonal *= self.design.ridge);
        let target = &mut self.targets[place * n_types..][..n_types];
        // No entry of the Gram matrix is negative, so a type with no target never gains weight.
        mask(target, self.problems[spot].allowed.as_ref().map(|allowed| allowed.types.as_slice()));
        self.solver.refine(&self.whole_gram, target, optimum)
    }
}
