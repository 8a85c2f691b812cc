//! The zeros of a shallow spot, summed as a series so that a fit's cost follows its non-zero counts.
//!
//! A zero scores f(λ) = −ln P(0 | λ), which is concave and nearly linear for a small mean. Where
//! f(λ_g) ≈ c + a_g λ_g − b_g λ_g² holds for every mean that a spot of some depth can give gene g, the sum over such
//! genes is n c + sᵀw − wᵀB w, with s = Σ a_g μ_g and B = Σ b_g μ_g μ_gᵀ. The other genes keep rows of their own.

use std::sync::OnceLock;

use cellmosaic_numeric::{axpy, dot};

use crate::regression::Design;

/// The most by which a gene's series may miss its score, at these shares of its largest mean.
const TOLERANCE: f64 = 1e-3;
const PROBES: [f64; 4] = [0.02, 0.1, 0.6, 1.2];
/// The series is exact at 0, at this share, and at the largest mean.
const NODE: f64 = 0.25;
/// Spots share a series if their depths are within a doubling. Deeper ones than 2²⁴ have no small means.
const DEPTHS: usize = 25;
/// It pays only if it saves this many rows, and half of them.
const FEWEST_SAVED: usize = 200;
/// The zeros' true curvature is negative. This share of their Fisher information keeps Newton's steps finite.
const DAMPING: f64 = 0.02;

/// The series for each depth, made when a spot first needs it.
pub(super) struct Zeros<'a> {
    design: &'a Design,
    score: Box<dyn Fn(f64) -> f64 + Sync + 'a>,
    /// For each gene, its largest share of one type's counts in these genes.
    largest_shares: Vec<f64>,
    by_depth: [OnceLock<Series>; DEPTHS],
}

struct Series {
    /// The genes whose means are too large for it.
    exact: Vec<usize>,
    /// a and b of each gene; zeros for those.
    coefficients: [Vec<f64>; 2],
    linear: Vec<f64>,
    square: Vec<f64>,
}

/// The score of the zeros that one spot's design leaves out.
pub(super) struct Remainder {
    pub(super) constant: f64,
    /// s, which is about each type's share of the counts that those genes should have.
    pub(super) linear: Vec<f64>,
    square: Vec<f64>,
    depth: f64,
}

impl<'a> Zeros<'a> {
    /// `score` is f.
    pub(super) fn new(design: &'a Design, score: impl Fn(f64) -> f64 + Sync + 'a) -> Self {
        let mut largest_shares = vec![0.0_f64; design.n_rows()];
        for column in design.values().column_iter() {
            let total = column.sum().max(f64::MIN_POSITIVE);
            largest_shares.iter_mut().zip(&column).for_each(|(largest, value)| *largest = largest.max(value / total));
        }
        Self { design, score: Box::new(score), largest_shares, by_depth: Default::default() }
    }

    fn series(&self, depth: f64) -> Series {
        let at_zero = (self.score)(0.0);
        let rise = |mean: f64| (self.score)(mean) - at_zero;
        let (mut exact, mut coefficients) = (Vec::new(), [(); 2].map(|()| vec![0.0; self.design.n_rows()]));
        for (gene, share) in self.largest_shares.iter().enumerate() {
            let most = (depth * share).max(1e-6);
            let [near, far] = [NODE * most, most].map(|mean| rise(mean) / mean);
            let b = ((near - far) / ((1.0 - NODE) * most)).max(0.0);
            let a = far + b * most;
            let misses = |probe: &f64| (rise(probe * most) - probe * most * (a - b * probe * most)).abs() > TOLERANCE;
            match PROBES.iter().any(misses) {
                true => exact.push(gene),
                false => [coefficients[0][gene], coefficients[1][gene]] = [a, b],
            }
        }
        let (linear, square) = sums(self.design, &coefficients);
        Series { exact, coefficients, linear, square }
    }

    /// Given a spot's non-zero `entries`: the design and the counts of the genes that need a row, and the score of
    /// the rest. `None` if too few can be left out.
    pub(super) fn split(&self, entries: &[(usize, f64)]) -> Option<(Design, Vec<f64>, Remainder)> {
        let n_genes = self.design.n_rows();
        let pays = |rows: usize| rows + FEWEST_SAVED.max(n_genes / 2) <= n_genes;
        let depth: f64 = entries.iter().map(|entry| entry.1).sum();
        let doublings = depth.log2().ceil().max(0.0) as usize;
        let series = self.by_depth.get(doublings).filter(|_| depth > 0.0 && pays(entries.len()))?;
        let series = series.get_or_init(|| self.series((doublings as f64).exp2()));
        let mut rows = Vec::from_iter(entries.iter().copied().chain(series.exact.iter().map(|&gene| (gene, 0.0))));
        rows.sort_by_key(|row| row.0);
        rows.dedup_by_key(|row| row.0);
        let (genes, counts): (Vec<usize>, Vec<f64>) = pays(rows.len()).then(|| rows.into_iter().unzip())?;

        let design = self.design.select_rows(&genes);
        let own = series.coefficients.each_ref().map(|all| genes.iter().map(|&gene| all[gene]).collect());
        let (mut linear, mut square) = sums(&design, &own);
        for (part, whole) in [(&mut linear, &series.linear), (&mut square, &series.square)] {
            part.iter_mut().zip(whole).for_each(|(part, whole)| *part = (whole - *part).max(0.0));
        }
        let constant = (n_genes - genes.len()) as f64 * (self.score)(0.0);
        Some((design, counts, Remainder { constant, linear, square, depth }))
    }
}

/// s and B over the rows of a design.
fn sums(design: &Design, [a, b]: &[Vec<f64>; 2]) -> (Vec<f64>, Vec<f64>) {
    (design.transposed(a), design.gram(design.all(), b))
}

impl Remainder {
    /// With L = sᵀw and Q = wᵀB w it is L² / (L + Q), which is L − Q to second order and, unlike that, never falls
    /// however far a trial step goes. Adds its gradient.
    pub(super) fn score(&self, columns: &[usize], weights: &[f64], gradient: &mut [f64]) -> f64 {
        let size = self.linear.len();
        let mut bent = vec![0.0; size];
        let terms = || columns.iter().copied().zip(weights.iter().copied()).filter(|term| term.1 > 0.0);
        terms().for_each(|(column, weight)| axpy(&mut bent, weight, &self.square[column * size..]));
        let [linear, square] =
            [&self.linear, &bent].map(|vector| terms().map(|(column, weight)| weight * vector[column]).sum::<f64>());
        let ratio = if linear > 0.0 { linear / (linear + square) } else { 1.0 };
        for (slope, &column) in gradient.iter_mut().zip(columns) {
            *slope += ratio * ((2.0 - ratio) * self.linear[column] - 2.0 * ratio * bent[column]);
        }
        self.constant + ratio * linear
    }

    pub(super) fn curvature(&self, column: usize) -> f64 {
        DAMPING * self.linear[column].powi(2) / self.depth
    }

    /// Weights near the best, from steps of EM under Poisson noise. Newton's steps are slow from far off.
    pub(super) fn start(&self, design: &Design, counts: &[f64]) -> Vec<f64> {
        const STEPS: usize = 8;
        let mut totals = design.transposed(&vec![1.0; counts.len()]);
        axpy(&mut totals, 1.0, &self.linear);
        let mut weights = vec![self.depth / dot(&totals, &vec![1.0; totals.len()]); totals.len()];
        for _ in 0..STEPS {
            let mut ratios = design.means(&weights);
            ratios.iter_mut().zip(counts).for_each(|(mean, count)| *mean = count / (*mean + 1e-4));
            for ((weight, share), total) in weights.iter_mut().zip(design.transposed(&ratios)).zip(&totals) {
                *weight *= share / total.max(f64::MIN_POSITIVE);
            }
        }
        weights
    }
}
