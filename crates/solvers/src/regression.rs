//! Non-negative regression under any loss that is a sum over genes: the engine of the likelihood solvers.
//!
//! Each step solves a quadratic model exactly under the bounds. The gradient is exact, in double precision; the
//! curvature only steers, so it is built in single precision, and between builds follows BFGS updates.

mod design;
mod log_loss;
mod ordered;

use cellmosaic_core::{Result, Run};
use cellmosaic_numeric::{NnlsSolver, axpy, cholesky, dot};
pub(crate) use design::{BLOCK, Design};
pub(crate) use log_loss::LogLoss;
pub(crate) use ordered::Ordered;
use rayon::prelude::*;

/// The share of the promised decrease that a step must deliver.
const SUFFICIENT: f64 = 1e-4;
const MOST_HALVINGS: usize = 40;
/// The curvature is rebuilt once a step has moved the means by this share, or after this many updates.
const LARGE_MOVE: f64 = 0.1;
const MOST_UPDATES: usize = 10;
/// The variance of a weight that no gene bears on.
pub(crate) const UNDETERMINED: f64 = 1e30;

/// A sum over genes of functions of their means.
pub(crate) trait Loss {
    /// The sum for the genes from `start`, at most [`BLOCK`] of them. Writes each one's derivative, and a
    /// non-negative stand-in for its second derivative.
    fn evaluate(&self, start: usize, means: &[f64], derivatives: &mut [f64], curvatures: &mut [f64]) -> f64;

    /// A term for any genes that the design leaves out, as a function of the weights on `columns`. Adds its gradient.
    fn remainder(&self, _columns: &[usize], _weights: &[f64], _gradient: &mut [f64]) -> f64 {
        0.0
    }

    /// A stand-in for that term's second derivative in one weight.
    fn remainder_curvature(&self, _column: usize) -> f64 {
        0.0
    }
}

/// When a minimisation ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stop {
    /// It has converged once a step promises to lower the loss by less than this.
    pub(crate) tolerance: f64,
    pub(crate) max_steps: usize,
}

/// Where a minimisation ended.
#[derive(Clone, Debug)]
pub(crate) struct Minimum {
    pub(crate) weights: Vec<f64>,
    pub(crate) loss: f64,
    pub(crate) steps: usize,
    pub(crate) converged: bool,
}

/// Minimises `loss` over non-negative weights on some `columns` of the design, from `start`.
pub(crate) fn minimise(design: &Design, columns: &[usize], loss: &dyn Loss, start: Vec<f64>, stop: Stop) -> Minimum {
    let size = columns.len();
    let (mut weights, mut curvatures) = (start, vec![0.0; design.n_rows()]);
    let [mut gradient, mut new_gradient, mut target, mut trial, mut step, mut bent] = [(); 6].map(|()| vec![0.0; size]);
    let mut value = evaluate(design, columns, loss, &weights, &mut gradient, &mut curvatures);
    let (mut solver, mut hessian, mut updates) = (NnlsSolver::new(size), Vec::new(), MOST_UPDATES);

    for steps in 1..=stop.max_steps {
        if updates >= MOST_UPDATES {
            (hessian, updates) = (design.gram(columns, &curvatures), 0);
            let diagonal = hessian.iter_mut().step_by(size + 1).zip(columns);
            diagonal.for_each(|(entry, &column)| *entry += loss.remainder_curvature(column));
        }
        times(&hessian, &weights, &mut target);
        let scale = dot(&weights, &target);
        axpy(&mut target, -1.0, &gradient);
        trial.copy_from_slice(&weights);
        solver.refine(&hessian, &target, &mut trial);
        step.iter_mut().zip(trial.iter().zip(&weights)).for_each(|(step, (new, old))| *step = new - old);
        let promised = -dot(&gradient, &step);
        if promised <= stop.tolerance {
            return Minimum { weights: trial, loss: value - promised / 2.0, steps, converged: true };
        }

        // Rounding in the loss must not refuse the last, smallest steps.
        let (mut length, allowed) = (1.0, value + 1e-14 * value.abs());
        let accepted = (0..MOST_HALVINGS).find_map(|_| {
            let found = evaluate(design, columns, loss, &trial, &mut new_gradient, &mut curvatures);
            if found <= allowed - SUFFICIENT * length * promised {
                return Some(found);
            }
            length /= 2.0;
            trial.iter_mut().zip(&weights).for_each(|(new, old)| *new = (*new + old) / 2.0);
            None
        });
        let Some(found) = accepted else { return Minimum { weights, loss: value, steps, converged: false } };

        step.iter_mut().for_each(|step| *step *= length);
        times(&hessian, &step, &mut bent);
        if length < 1.0 || dot(&step, &bent) > LARGE_MOVE * LARGE_MOVE * scale {
            updates = MOST_UPDATES;
        } else {
            gradient.iter_mut().zip(&new_gradient).for_each(|(change, new)| *change = new - *change);
            update(&mut hessian, &step, &bent, &mut gradient);
            updates += 1;
        }
        value = found;
        std::mem::swap(&mut weights, &mut trial);
        std::mem::swap(&mut gradient, &mut new_gradient);
    }
    Minimum { weights, loss: value, steps: stop.max_steps, converged: false }
}

/// The loss, its gradient and each gene's curvature, a cached block of the design at a time.
pub(crate) fn evaluate(
    design: &Design,
    columns: &[usize],
    loss: &dyn Loss,
    weights: &[f64],
    gradient: &mut [f64],
    curvatures: &mut [f64],
) -> f64 {
    let (mut means, mut derivatives, mut total) = ([0.0; BLOCK], [0.0; BLOCK], 0.0);
    gradient.fill(0.0);
    for (start, curvatures) in (0..).step_by(BLOCK).zip(curvatures.chunks_mut(BLOCK)) {
        let (means, derivatives) = (&mut means[..curvatures.len()], &mut derivatives[..curvatures.len()]);
        design.times(columns, weights, start, means);
        total += loss.evaluate(start, means, derivatives, curvatures);
        design.add_transposed(columns, start, derivatives, gradient);
    }
    total + loss.remainder(columns, weights, gradient)
}

/// `product = matrix · vector`, for a symmetric matrix.
pub(crate) fn times(matrix: &[f64], vector: &[f64], product: &mut [f64]) {
    product.iter_mut().zip(matrix.chunks_exact(vector.len())).for_each(|(entry, row)| *entry = dot(row, vector));
}

/// The inverse of a symmetric matrix, if it is positive definite once its empty rows are taken as [`UNDETERMINED`].
pub(crate) fn inverse(mut matrix: Vec<f64>, size: usize) -> Option<Vec<f64>> {
    matrix.iter_mut().step_by(size + 1).filter(|entry| **entry == 0.0).for_each(|entry| *entry = 1.0 / UNDETERMINED);
    let mut inverse = vec![0.0; size * size];
    cholesky::factor(&mut matrix, size).then(|| cholesky::invert(&matrix, size, &mut inverse))?;
    Some(inverse)
}

/// The BFGS update for a `step` that was expected to change the gradient by `bent` and changed it by `change`.
fn update(hessian: &mut [f64], step: &[f64], bent: &[f64], change: &mut [f64]) {
    let (expected, found) = (dot(step, bent), dot(step, change));
    if expected <= 0.0 {
        return;
    }
    // Powell's damping keeps the matrix positive definite where the loss is not convex.
    if found < 0.2 * expected {
        let share = 0.8 * expected / (expected - found);
        change.iter_mut().zip(bent).for_each(|(change, bent)| *change = share * *change + (1.0 - share) * bent);
    }
    let found = dot(step, change);
    for (index, row) in hessian.chunks_exact_mut(step.len()).enumerate() {
        axpy(row, change[index] / found, change);
        axpy(row, -bent[index] / expected, bent);
    }
}

/// Runs `work` for each index on all cores, reporting progress between batches.
pub(crate) fn each<T: Send>(
    count: usize,
    stage: &'static str,
    run: &Run,
    work: impl Fn(usize) -> T + Sync,
) -> Result<Vec<T>> {
    let (batch, mut results) = (256 * rayon::current_num_threads(), Vec::with_capacity(count));
    for start in (0..count).step_by(batch) {
        run.report(stage, start, count)?;
        results.par_extend((start..count.min(start + batch)).into_par_iter().map(&work));
    }
    run.report(stage, count, count)?;
    Ok(results)
}
