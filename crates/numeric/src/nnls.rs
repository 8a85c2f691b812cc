//! Non-negative least squares from the Gram matrix.

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::{axpy, cholesky, dot, vectorized};

/// The solutions found by [`nnls`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NnlsBatch {
    /// A row for each problem.
    pub solutions: DMatrix<f64>,
    /// Whether each problem reached its optimum.
    pub converged: Vec<bool>,
}

/// Minimises ‖A x − y‖ over x ≥ 0 for many y, on all cores, given `gram` = AᵀA and a row yᵀA of `targets` for each.
///
/// Where the columns of A are dependent, the answer is the one that [`regularized`] picks.
pub fn nnls(gram: &DMatrix<f64>, targets: &DMatrix<f64>) -> NnlsBatch {
    let size = targets.ncols();
    assert_eq!(gram.shape(), (size, size), "the shape of the Gram matrix");
    let gram = regularized(gram);
    let mut solutions = DMatrix::zeros(size, targets.nrows());
    let mut converged = vec![true; targets.nrows()];
    solutions.as_mut_slice().par_chunks_mut(size.max(1)).zip(&mut converged).enumerate().for_each_init(
        || (NnlsSolver::new(size), Vec::new()),
        |(solver, target), (problem, (solution, converged))| {
            target.clear();
            target.extend(targets.row(problem).iter());
            *converged = solver.solve(gram.as_slice(), target, solution);
        },
    );
    NnlsBatch { solutions: solutions.transpose(), converged }
}

/// `gram` itself if it has full rank, and otherwise with its diagonal raised by one part in 10⁸.
///
/// Among equally good fits, this ridge selects the one of least norm, so identical columns get equal weights and the
/// order of the columns does not matter.
#[doc(hidden)]
pub fn regularized(gram: &DMatrix<f64>) -> DMatrix<f64> {
    const LEAST_EIGENVALUE: f64 = 1e-11;
    let with_diagonal_times =
        |factor: f64| gram.map_with_location(|row, column, value| if row == column { value * factor } else { value });
    let has_full_rank = cholesky::factor(with_diagonal_times(1.0 - LEAST_EIGENVALUE).as_mut_slice(), gram.nrows());
    with_diagonal_times(if has_full_rank { 1.0 } else { 1.0 + cholesky::RIDGE })
}

/// Lawson and Hanson's active-set method with an updated Cholesky factor. It allocates only on construction.
///
/// It minimises ½ xᵀG x − bᵀx over x ≥ 0, for a symmetric positive semi-definite G with both triangles stored.
///
/// ```
/// use cellmosaic_numeric::NnlsSolver;
///
/// let mut solution = [0.0; 2];
/// assert!(NnlsSolver::new(2).solve(&[4.0, 1.0, 1.0, 4.0], &[8.0, 1.0], &mut solution));
/// assert_eq!(solution, [2.0, 0.0]);
/// ```
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct NnlsSolver {
    size: usize,
    /// The variables allowed to be positive, in the order of the factor's rows.
    free: Vec<usize>,
    factor: Vec<f64>,
    /// L⁻¹ b on the free variables.
    reduced: Vec<f64>,
    trial: Vec<f64>,
    descent: Vec<f64>,
    inverse_norms: Vec<f64>,
}

impl NnlsSolver {
    /// A gradient below this share of the largest target is rounding error.
    const TOLERANCE: f64 = 1e-13;
    /// A column with less than this share of its squared length outside the free ones depends on them.
    const LEAST_PIVOT: f64 = 1e-13;

    /// Allocates a solver for problems of `size` variables.
    pub fn new(size: usize) -> Self {
        let (free, factor, zeros) = (Vec::with_capacity(size), vec![0.0; size * size], || vec![0.0; size]);
        Self { size, free, factor, reduced: zeros(), trial: zeros(), descent: zeros(), inverse_norms: zeros() }
    }

    /// Writes the minimiser to `solution`, and returns whether it was reached.
    pub fn solve(&mut self, gram: &[f64], target: &[f64], solution: &mut [f64]) -> bool {
        solution.fill(0.0);
        self.refine(gram, target, solution)
    }

    /// As [`solve`](Self::solve), with a warm start from `solution`. It is faster if the zeros are nearly the right
    /// ones.
    pub fn refine(&mut self, gram: &[f64], target: &[f64], solution: &mut [f64]) -> bool {
        let size = self.size;
        assert_eq!((gram.len(), target.len(), solution.len()), (size * size, size, size), "sizes of the problem");
        vectorized(
            #[inline(always)]
            || self.iterate(gram, target, solution),
        )
    }

    #[inline(always)]
    fn iterate(&mut self, gram: &[f64], target: &[f64], solution: &mut [f64]) -> bool {
        let mut largest = 0.0_f64;
        self.free.clear();
        for index in 0..self.size {
            let diagonal = gram[index * (self.size + 1)];
            self.inverse_norms[index] = if diagonal > 0.0 { diagonal.sqrt().recip() } else { 0.0 };
            largest = largest.max(target[index].abs() * self.inverse_norms[index]);
            if !(solution[index] > 0.0 && self.release(gram, target, index, f64::NEG_INFINITY)) {
                solution[index] = 0.0;
            }
        }
        for _ in 0..10 * self.size + 10 {
            self.move_to_free_optimum(solution);
            self.descent.copy_from_slice(target);
            for &index in &self.free {
                axpy(&mut self.descent, -solution[index], &gram[index * self.size..]);
            }
            self.free.iter().for_each(|&index| self.descent[index] = 0.0);
            loop {
                let Some(steepest) = self.steepest(Self::TOLERANCE * largest) else { return true };
                if self.release(gram, target, steepest, 0.0) {
                    break;
                }
                self.descent[steepest] = 0.0;
            }
        }
        false
    }

    #[inline(always)]
    fn steepest(&self, mut threshold: f64) -> Option<usize> {
        let mut steepest = None;
        for (index, (descent, inverse_norm)) in self.descent.iter().zip(&self.inverse_norms).enumerate() {
            if descent * inverse_norm > threshold {
                (steepest, threshold) = (Some(index), descent * inverse_norm);
            }
        }
        steepest
    }

    /// Frees a variable, unless its column depends on the free ones or its value would not exceed `floor`.
    #[inline(always)]
    fn release(&mut self, gram: &[f64], target: &[f64], index: usize, floor: f64) -> bool {
        let (count, column) = (self.free.len(), &gram[index * self.size..][..self.size]);
        let (above, row) = self.factor.split_at_mut(count * self.size);
        row.iter_mut().zip(&self.free).for_each(|(entry, &other)| *entry = column[other]);
        cholesky::forward(above, self.size, &mut row[..count]);
        let pivot = column[index] - dot(&row[..count], row);
        let unexplained = target[index] - dot(&row[..count], &self.reduced);
        let is_freed = pivot > Self::LEAST_PIVOT * column[index] && unexplained > floor;
        if is_freed {
            row[count] = pivot.sqrt();
            self.reduced[count] = unexplained / row[count];
            self.free.push(index);
        }
        is_freed
    }

    /// Steps towards the optimum over the free variables, fixing at zero each one that gets there first.
    #[inline(always)]
    fn move_to_free_optimum(&mut self, solution: &mut [f64]) {
        loop {
            let trial = &mut self.trial[..self.free.len()];
            trial.copy_from_slice(&self.reduced[..self.free.len()]);
            cholesky::backward(&self.factor, self.size, trial);
            let (mut step, mut blocking) = (f64::INFINITY, None);
            for (place, (&index, &trial)) in self.free.iter().zip(trial.iter()).enumerate() {
                if trial <= 0.0 {
                    let reach = if solution[index] > 0.0 { solution[index] / (solution[index] - trial) } else { 0.0 };
                    if reach < step {
                        (step, blocking) = (reach, Some(place));
                    }
                }
            }
            let Some(place) = blocking else {
                self.free.iter().zip(trial.iter()).for_each(|(&index, &trial)| solution[index] = trial);
                return;
            };
            for (&index, trial) in self.free.iter().zip(trial.iter()) {
                solution[index] = (solution[index] + step * (trial - solution[index])).max(0.0);
            }
            solution[self.free[place]] = 0.0;
            self.fix(place);
        }
    }

    /// Drops one row of the factor, and rotates pairs of columns until it is triangular again.
    #[inline(always)]
    fn fix(&mut self, place: usize) {
        let size = self.size;
        self.free.remove(place);
        let count = self.free.len();
        for row in place..count {
            self.factor.copy_within((row + 1) * size..(row + 1) * size + row + 2, row * size);
        }
        for column in place..count {
            let (kept, removed) = (self.factor[column * (size + 1)], self.factor[column * (size + 1) + 1]);
            let inverse_length = (kept * kept + removed * removed).sqrt().recip();
            let (cosine, sine) = (kept * inverse_length, removed * inverse_length);
            let rotate = |pair: &mut [f64]| {
                (pair[0], pair[1]) = (cosine * pair[0] + sine * pair[1], cosine * pair[1] - sine * pair[0]);
            };
            (column..count).for_each(|row| rotate(&mut self.factor[row * size + column..][..2]));
            rotate(&mut self.reduced[column..][..2]);
        }
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::dmatrix;

    use super::*;
    use crate::gram;
    use crate::testing::uniform;

    /// Karush, Kuhn and Tucker: no gradient is negative, and it vanishes wherever the solution is positive.
    fn assert_optimal(gram: &DMatrix<f64>, targets: &DMatrix<f64>, solutions: &DMatrix<f64>, tolerance: f64) {
        let gradients = (solutions * gram - targets) / targets.amax();
        for (value, gradient) in solutions.iter().zip(&gradients) {
            assert!(*value >= 0.0 && *gradient > -tolerance && (*value == 0.0 || *gradient < tolerance), "{gradient}");
        }
    }

    #[test]
    fn solutions_are_optimal_from_cold_and_warm_starts() {
        for seed in 0..200 {
            let (rows, size) = (1 + seed as usize % 37, 1 + seed as usize % 23);
            let design = uniform(rows, size, seed).add_scalar(if seed % 2 == 0 { 0.0 } else { -0.5 });
            let (gram, targets) = (gram(&design), uniform(5, rows, seed + 1000) * &design);
            let batch = nnls(&gram, &targets);
            assert_eq!(batch.converged, [true; 5]);
            let gram = regularized(&gram);
            assert_optimal(&gram, &targets, &batch.solutions, 1e-9);

            let (first, mut warm) = (targets.rows(0, 1).into_owned(), uniform(1, size, seed));
            assert!(NnlsSolver::new(size).refine(gram.as_slice(), first.as_slice(), warm.as_mut_slice()));
            assert_optimal(&gram, &first, &warm, 1e-9);
        }
    }

    #[test]
    fn identical_columns_share_and_an_empty_one_gets_nothing() {
        let design = dmatrix![1.0, 0.0, 1.0, 0.0; 2.0, 1.0, 2.0, 0.0; 0.0, 3.0, 0.0, 0.0];
        let found = nnls(&gram(&design), &(dmatrix![4.0, 9.0, 3.0] * &design)).solutions;
        assert!((found - dmatrix![2.0, 1.0, 2.0, 0.0]).amax() < 1e-6);
    }
}
