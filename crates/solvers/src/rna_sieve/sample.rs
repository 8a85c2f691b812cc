//! The fit of one sample, and its standard errors.
//!
//! The unknowns are the cell numbers b = n α. With variances fixed, the best φ for one sample has a closed form:
//! φ_gk = φ̃_gk + (σ²_gk / m_k) b_k e_g / V_g, where e = ψ − φ̃ b and V_g = n v_g + Σ_k b_k² σ²_gk / m_k. Putting it
//! back leaves the equations Σ_g φ_gk e_g / V_g = 0, solved here under b ≥ 0.

use cellmosaic_numeric::{NnlsSolver, axpy, dot, vectorized};
use nalgebra::{DMatrix, DVector};

use super::cells::Cells;
use crate::regression::{Design, Minimum, Ordered, Stop, inverse, times};

/// The Gram matrix is rebuilt when a cell number has changed by this share since it was built.
const LARGE_MOVE: f64 = 0.3;
/// The share of a type's own information, beyond what the other types can mimic, that correcting φ may remove.
const MOST_FLATTENING: f64 = 0.4;
/// No proportion has a standard error above this; it stands for one that the genes do not determine.
const UNDETERMINED: f64 = 1.0;

/// The reference, genes × types in order of name.
pub(super) struct Model {
    pub(super) means: Design,
    /// The sum of the means.
    total: f64,
    pub(super) variances: Design,
    /// σ² + φ².
    pub(super) second_moments: Design,
    /// 1 / m for each type, or 0 once the means are taken as known.
    pub(super) mean_noise: Vec<f64>,
    /// For each type: the RNA of a cell, and the relative variance of that figure and of one cell's size.
    rna: Vec<[f64; 3]>,
}

pub(super) struct SampleFit {
    pub(super) minimum: Minimum,
    /// The factor on the sample's own variance.
    pub(super) excess: f64,
}

/// The terms of the equations at one b, for each gene.
struct Terms {
    residuals: Vec<f64>,
    /// One over V, with V taken at the corrected means.
    precisions: Vec<f64>,
    /// The residual times that.
    scores: Vec<f64>,
    /// The score times e / V, which the correction of φ brings in.
    corrections: Vec<f64>,
}

impl Model {
    pub(super) fn new(ordered: &Ordered<'_>, cells: &Cells) -> Self {
        let (variances, totals) = (ordered.select(&cells.variances), ordered.matched.signatures().totals());
        let rna = |&column: &usize| {
            [totals[column], cells.total_variation[column] / cells.sizes[column], cells.size_variation[column]]
        };
        let mean_noise = ordered.types.iter().map(|&column| cells.sizes[column].recip()).collect();
        Self::with_parts(ordered.select(&cells.means), variances, mean_noise, ordered.types.iter().map(rna).collect())
    }

    pub(super) fn with_known_means(&self, means: DMatrix<f64>) -> Self {
        Self::with_parts(means, self.variances.values().clone(), vec![0.0; self.rna.len()], self.rna.clone())
    }

    fn with_parts(means: DMatrix<f64>, variances: DMatrix<f64>, mean_noise: Vec<f64>, rna: Vec<[f64; 3]>) -> Self {
        let second_moments = Design::new(&variances + means.component_mul(&means));
        Self {
            total: means.sum(),
            means: Design::new(means),
            variances: Design::new(variances),
            second_moments,
            mean_noise,
            rna,
        }
    }

    fn terms(&self, counts: &[f64], cells: &[f64], excess: f64) -> Terms {
        let per_cell = cells.iter().sum::<f64>().recip();
        let squared: Vec<f64> =
            cells.iter().zip(&self.mean_noise).map(|(cells, noise)| cells * cells * noise).collect();
        // The mean that a gene could have and yet show no count in the reference.
        let unseen = cellmosaic_numeric::dot(cells, &self.mean_noise) + 1e-30;
        let mut residuals = counts.to_vec();
        let mut precisions = self.second_moments.means(cells);
        let (mut scores, mut corrections) = (self.means.means(cells), self.variances.means(&squared));
        vectorized(
            #[inline(always)]
            || {
                let terms = precisions.iter_mut().zip(&mut scores).zip(&mut corrections);
                for (((precision, score), correction), entry) in terms.zip(&mut residuals) {
                    let (second_moment, mean, from_reference) = (*precision, *score, *correction);
                    let inverse = 1.0 / (excess * own_variance(second_moment, mean, per_cell) + from_reference);
                    let residual = *entry - mean;
                    *entry = residual;
                    // A count's variance grows with its mean. Left at the noisy φ̃, it would favour the genes that the
                    // reference happened to undercount, and bias the fit.
                    let corrected = mean + from_reference * inverse * residual;
                    *precision = inverse * (mean + unseen) / (corrected + unseen);
                    *score = *precision * residual;
                    *correction = *score * residual * inverse;
                }
            },
        );
        Terms { residuals, precisions, scores, corrections }
    }

    /// For each type, Σ_g (σ²_gk / m_k) · correction, up to its limit: how far correcting φ flattens the fit.
    fn flattening(&self, terms: &Terms, limits: &[f64]) -> Vec<f64> {
        let sums = self.variances.transposed(&terms.corrections);
        sums.into_iter()
            .zip(&self.mean_noise)
            .zip(limits)
            .map(|((sum, noise), &limit)| (sum * noise).min(limit))
            .collect()
    }

    /// The weighted Gram matrix of the means, and the most that each type's flattening may be.
    fn gram(&self, terms: &Terms) -> (Vec<f64>, Vec<f64>) {
        let (gram, size) = (self.means.gram(self.means.all(), &terms.precisions), self.rna.len());
        let limits = inverse(gram.clone(), size).map_or(vec![0.0; size], |inverse| {
            inverse.into_iter().step_by(size + 1).map(|variance| MOST_FLATTENING / variance).collect()
        });
        (gram, limits)
    }

    pub(super) fn fit(&self, counts: &[f64], start: Option<&SampleFit>, stop: Stop) -> SampleFit {
        let size = self.rna.len();
        let even = || vec![counts.iter().sum::<f64>() / self.total.max(1e-300); size];
        let (mut cells, mut excess) =
            start.map_or_else(|| (even(), 1.0), |start| (start.minimum.weights.clone(), start.excess));
        let (mut solver, mut target) = (NnlsSolver::new(size), vec![0.0; size]);
        let (mut gram, mut limits, mut built_at) = (Vec::new(), Vec::new(), (vec![f64::INFINITY; size], excess));
        let (mut steps, mut converged, mut dampings, mut last_steps) = (0, false, vec![0.0; size], vec![0.0; size]);
        while !converged && steps < stop.max_steps && cells.iter().any(|&cells| cells > 0.0) {
            let (terms, total) = (self.terms(counts, &cells, excess), cells.iter().sum::<f64>());
            let has_moved = |now: f64, then: f64, slack: f64| (now - then).abs() > LARGE_MOVE * now.min(then) + slack;
            let any_moved = cells.iter().zip(&built_at.0).any(|(&now, &then)| has_moved(now, then, 1e-4 * total));
            if any_moved || has_moved(excess, built_at.1, 0.0) {
                ((gram, limits), built_at) = (self.gram(&terms), (cells.clone(), excess));
            }
            let mut damped = gram.clone();
            damped.iter_mut().step_by(size + 1).zip(&dampings).for_each(|(entry, damping)| *entry += damping);
            times(&damped, &cells, &mut target);
            axpy(&mut target, 1.0, &self.means.transposed(&terms.scores));
            // At an even start the residuals are not noise, and say nothing about φ or the excess.
            let is_near = steps > 0 || start.is_some();
            if is_near {
                let rates = self.flattening(&terms, &limits);
                target.iter_mut().zip(rates).zip(&cells).for_each(|((sum, rate), cells)| *sum += rate * cells);
                excess = (excess * dot(&terms.scores, &terms.residuals) / counts.len() as f64).clamp(1.0, 1e30);
            }
            let before = cells.clone();
            solver.refine(&damped, &target, &mut cells);
            converged = is_near;
            for column in 0..size {
                let step = cells[column] - before[column];
                converged &= step.abs() <= stop.tolerance * total;
                // Near zero a type changes the variances sharply, and would swing to and fro unless held back.
                if steps > 1 && step * last_steps[column] < -0.5 * last_steps[column].powi(2) {
                    dampings[column] = 2.0 * dampings[column] + limits[column];
                } else if step * last_steps[column] > 0.0 {
                    dampings[column] *= 0.8;
                }
                last_steps[column] = step;
            }
            steps += 1;
        }
        SampleFit { minimum: Minimum { weights: cells, loss: 0.0, steps, converged }, excess }
    }

    /// The shares of cells, and their standard errors.
    pub(super) fn errors(&self, counts: &[f64], fit: &SampleFit) -> (Vec<f64>, Vec<f64>) {
        let (weights, size) = (&fit.minimum.weights, self.rna.len());
        let total: f64 = weights.iter().zip(&self.rna).map(|(weight, rna)| weight / rna[0]).sum();
        if total == 0.0 {
            return (vec![0.0; size], vec![0.0; size]);
        }
        let shares: Vec<f64> = weights.iter().zip(&self.rna).map(|(weight, rna)| weight / rna[0] / total).collect();
        let Some(mut covariance) = self.sandwich(counts, fit) else { return (shares, vec![UNDETERMINED; size]) };
        for (column, (weight, [_, of_mean, of_cell])) in weights.iter().zip(&self.rna).enumerate() {
            covariance[(column, column)] += weight * weight * (of_mean + of_cell / weight.max(1.0));
        }
        let error = |column: usize| {
            let slope = |other: usize, _| {
                (f64::from(u8::from(other == column)) - shares[column]) / (self.rna[other][0] * total)
            };
            let slopes = DVector::from_fn(size, slope);
            slopes.dot(&(&covariance * &slopes)).max(0.0).sqrt().min(UNDETERMINED)
        };
        let errors = (0..size).map(error).collect();
        (shares, errors)
    }

    /// The covariance of b: H⁻¹ J H⁻¹, with H the slope of the equations and J the spread of their terms over genes.
    fn sandwich(&self, counts: &[f64], fit: &SampleFit) -> Option<DMatrix<f64>> {
        let (types, size) = (self.means.all(), self.rna.len());
        if counts.len() <= size {
            return None;
        }
        let terms = self.terms(counts, &fit.minimum.weights, fit.excess);
        let (gram, limits) = self.gram(&terms);
        let mut slope = gram.clone();
        slope
            .iter_mut()
            .step_by(size + 1)
            .zip(self.flattening(&terms, &limits))
            .for_each(|(entry, rate)| *entry -= rate);
        let inverse = DMatrix::from_vec(size, size, inverse(slope, size).or_else(|| inverse(gram, size))?);

        let inflation = counts.len() as f64 / (counts.len() - size) as f64;
        let squares: Vec<f64> = terms.scores.iter().map(|score| inflation * score * score).collect();
        Some(&inverse * DMatrix::from_vec(size, size, self.means.gram(types, &squares)) * &inverse)
    }
}

/// n v, from Σ b (σ² + φ²), Σ b φ and 1 / n. The floor guards against cancellation.
#[inline(always)]
pub(super) fn own_variance(second_moment: f64, mean: f64, per_cell: f64) -> f64 {
    (second_moment - mean * mean * per_cell).max(1e-14 * second_moment)
}
