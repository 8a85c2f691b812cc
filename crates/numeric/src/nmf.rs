//! Non-negative matrix factorisation by coordinate descent.

use cellmosaic_core::{Result, Run, Stream, setting};
use nalgebra::DMatrix;
use rand_distr::{Distribution, StandardNormal};
use rayon::prelude::*;

use crate::{Operator, gram, vectorized};

/// Factorises a non-negative S × F matrix X into W H, as scikit-learn's `NMF(init="random", solver="cd")` does.
///
/// It minimises, over W ≥ 0 and H ≥ 0 and with entry-wise norms,
///
/// ```text
/// ½ ‖X − W H‖² + l1 (F ‖W‖₁ + S ‖H‖₁) + ½ l2 (F ‖W‖² + S ‖H‖²)
/// ```
///
/// ```
/// use cellmosaic_core::Run;
/// use cellmosaic_numeric::Nmf;
/// use nalgebra::dmatrix;
///
/// let (data, run) = (dmatrix![1.0, 2.0; 3.0, 6.0], Run::default());
/// let fit = Nmf::new(1).fit(&data, &mut run.stream("nmf", 0), &run)?;
/// assert!((fit.loadings * fit.factors - data).amax() < 1e-9);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Nmf {
    /// The number of factors.
    pub rank: usize,
    /// The weight of the L1 (lasso) penalty.
    pub l1: f64,
    /// The weight of the L2 (ridge) penalty.
    pub l2: f64,
    /// The convergence tolerance: the fit stops when the L1 norm of an iteration's projected gradient is at most this
    /// fraction of the first iteration's.
    pub tolerance: f64,
    /// The maximum number of iterations, each of which is one pass over W and one over H.
    pub max_steps: usize,
}

/// The factors that [`Nmf`] found.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NmfFit {
    /// W, rows × rank.
    pub loadings: DMatrix<f64>,
    /// H, rank × columns.
    pub factors: DMatrix<f64>,
    /// The number of iterations taken.
    pub steps: usize,
    /// Whether the tolerance was met.
    pub converged: bool,
}

impl Nmf {
    /// The settings for this rank, with no penalties, a tolerance of 10⁻⁴ and at most 200 iterations.
    pub fn new(rank: usize) -> Self {
        Self { rank, l1: 0.0, l2: 0.0, tolerance: 1e-4, max_steps: 200 }
    }

    /// Factorises `data`, starting from entries |N(0, 1)| √(mean(X) / rank) drawn from `stream`.
    ///
    /// # Errors
    /// If a setting is out of range, or the run is cancelled.
    pub fn fit(&self, data: &dyn Operator, stream: &mut Stream, run: &Run) -> Result<NmfFit> {
        setting::within("rank", self.rank, 1..=10_000)?;
        setting::non_negative("l1", self.l1)?;
        setting::non_negative("l2", self.l2)?;
        setting::non_negative("tolerance", self.tolerance)?;
        let (rows, columns) = (data.n_rows(), data.n_columns());
        let total = data.times(&DMatrix::from_element(columns, 1, 1.0)).sum();
        let scale = (total / (rows as f64 * columns as f64 * self.rank as f64).max(1.0)).sqrt();
        let mut draw = |_, _| scale * f64::abs(StandardNormal.sample(stream));
        let mut factors = DMatrix::from_fn(columns, self.rank, &mut draw);
        let mut loadings = DMatrix::from_fn(rows, self.rank, &mut draw);

        let (mut first, mut steps, mut converged) = (None, 0, false);
        while steps < self.max_steps && !converged {
            run.report("factorising", steps, self.max_steps)?;
            let mut violation = self.sweep(&mut loadings, &factors, &data.times(&factors));
            violation += self.sweep(&mut factors, &loadings, &data.transposed_times(&loadings));
            converged = violation <= self.tolerance * *first.get_or_insert(violation);
            steps += 1;
        }
        Ok(NmfFit { loadings, factors: factors.transpose(), steps, converged })
    }

    /// Minimises over each column of `moving` in turn, and returns the summed projected gradients met.
    fn sweep(&self, moving: &mut DMatrix<f64>, fixed: &DMatrix<f64>, targets: &DMatrix<f64>) -> f64 {
        let (rows, scale) = (moving.nrows(), fixed.nrows() as f64);
        let mut curvature = gram(fixed);
        (0..self.rank).for_each(|factor| curvature[(factor, factor)] += self.l2 * scale);
        // Rows are independent, so each task takes the same stretch of every column.
        let mut tasks: Vec<Vec<&mut [f64]>> = (0..rows.div_ceil(TASK_ROWS)).map(|_| Vec::new()).collect();
        for column in moving.as_mut_slice().chunks_mut(rows.max(1)) {
            tasks.iter_mut().zip(column.chunks_mut(TASK_ROWS)).for_each(|(task, stretch)| task.push(stretch));
        }
        let run_task = |(task, mut columns): (usize, Vec<&mut [f64]>)| {
            let targets = &targets.as_slice()[task * TASK_ROWS..];
            vectorized(
                #[inline(always)]
                || sweep_rows(&mut columns, targets, rows, curvature.as_slice(), self.l1 * scale),
            )
        };
        tasks.into_par_iter().enumerate().map(run_task).collect::<Vec<f64>>().iter().sum()
    }
}

const TASK_ROWS: usize = 256;

/// Sweeps a stretch of rows, which lie in the SIMD lanes. The columns of `targets` are `stride` apart.
#[inline(always)]
fn sweep_rows(columns: &mut [&mut [f64]], targets: &[f64], stride: usize, curvature: &[f64], l1: f64) -> f64 {
    const LANES: usize = 32;
    let (rank, rows) = (columns.len(), columns[0].len());
    let (mut block, mut violations) = (vec![[0.0; LANES]; rank], [0.0; LANES]);
    for start in (0..rows).step_by(LANES) {
        let len = LANES.min(rows - start);
        for (values, column) in block.iter_mut().zip(columns.iter()) {
            *values = [0.0; LANES];
            values[..len].copy_from_slice(&column[start..][..len]);
        }
        for (factor, weights) in curvature.chunks_exact(rank).enumerate() {
            let mut gradients = [0.0; LANES];
            for (values, weight) in block.iter().zip(weights) {
                for lane in 0..LANES {
                    gradients[lane] += weight * values[lane];
                }
            }
            let step = if weights[factor] > 0.0 { weights[factor].recip() } else { 0.0 };
            let (values, targets) = (&mut block[factor], &targets[factor * stride + start..][..len]);
            for lane in 0..len {
                let gradient = gradients[lane] - targets[lane] + l1;
                violations[lane] += if values[lane] > 0.0 || gradient < 0.0 { gradient.abs() } else { 0.0 };
                values[lane] = (values[lane] - gradient * step).max(0.0);
            }
            columns[factor][start..][..len].copy_from_slice(&values[..len]);
        }
    }
    violations.iter().sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{on_threads, sparse, stream, uniform};

    #[test]
    fn a_planted_product_is_recovered() {
        let thinned = |rows, columns, seed| uniform(rows, columns, seed).map(|value| (value - 0.4).max(0.0));
        let data = thinned(300, 3, 1) * thinned(3, 20, 2);
        let nmf = Nmf { tolerance: 1e-7, max_steps: 5000, ..Nmf::new(3) };
        let fit = nmf.fit(&data, &mut stream(3), &Run::default()).unwrap();
        assert!(fit.converged && (fit.loadings * fit.factors - data).amax() < 1e-4);
    }

    #[test]
    fn a_penalised_fit_is_stationary() {
        let (data, nmf) =
            (uniform(40, 9, 1) * 5.0, Nmf { l1: 0.02, l2: 0.03, tolerance: 1e-9, max_steps: 50_000, rank: 3 });
        let NmfFit { loadings, factors, converged, .. } = nmf.fit(&data, &mut stream(2), &Run::default()).unwrap();
        assert!(converged);
        let residual = &loadings * &factors - &data;
        let sides =
            [(&residual * factors.transpose(), &loadings, 9.0), (loadings.transpose() * &residual, &factors, 40.0)];
        for (gradients, values, scale) in sides {
            for (gradient, value) in gradients.iter().zip(values) {
                assert!(value.min(gradient + scale * (nmf.l1 + nmf.l2 * value)).abs() < 1e-5);
            }
        }
    }

    #[test]
    fn storage_and_threads_do_not_matter() {
        let (sparse, dense) = sparse(600, 50, 0.3, 1);
        let nmf = Nmf { max_steps: 5, ..Nmf::new(4) };
        let fit = |data: &dyn Operator, threads| {
            on_threads(threads, || nmf.fit(data, &mut stream(2), &Run::default()).unwrap())
        };
        assert_eq!(fit(&sparse, 1), fit(&sparse, 3));
        assert!((fit(&sparse, 1).factors - fit(&dense, 1).factors).amax() < 1e-9);
    }
}
