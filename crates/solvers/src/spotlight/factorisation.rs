//! Non-smooth NMF under the Kullback-Leibler divergence (Pascual-Montano et al. 2006), on the non-zeros alone.

use cellmosaic_core::{Counts, Result, Run};
use cellmosaic_numeric::double_lanes;
use cellmosaic_numeric::simd::{Simd, WithSimd, dispatch};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::Spotlight;

/// Where the entries that no marker or label speaks for start.
const UNSEEDED: f64 = 1e-12;
/// Entries shrink geometrically. They are held here, because arithmetic on subnormal numbers is slow.
const FLOOR: f64 = 1e-100;

pub(super) struct Factors {
    /// Genes × topics, each column summing to 1.
    pub(super) gene_topics: DMatrix<f64>,
    /// Cells × topics.
    pub(super) cell_topics: DMatrix<f64>,
    pub(super) iterations: usize,
    pub(super) converged: bool,
}

/// Factorises `cells`, each gene times its scale, starting from genes × types `markers` and the cells' `labels`.
pub(super) fn fit(
    settings: &Spotlight,
    cells: &Counts,
    scales: &DVector<f64>,
    markers: &DMatrix<f64>,
    labels: &[usize],
    run: &Run,
) -> Result<Factors> {
    // Topics run down the columns of both factors, padded with zeros to whole vectors.
    let (n_genes, n_topics) = markers.shape();
    let stride = n_topics.next_multiple_of(double_lanes());
    let seeded = |topic, seed: Option<f64>| if topic < n_topics { seed.unwrap_or(UNSEEDED) } else { 0.0 };
    let is_shared: Vec<bool> =
        markers.row_iter().map(|row| row.iter().filter(|&&weight| weight > 0.0).count() > 1).collect();
    let own_weight = |gene, topic| {
        (topic < n_topics).then(|| markers[(gene, topic)]).filter(|&weight| weight > 0.0 && !is_shared[gene])
    };
    let mut genes = DMatrix::from_fn(stride, n_genes, |topic, gene| seeded(topic, own_weight(gene, topic)));
    let mut loadings =
        DMatrix::from_fn(stride, labels.len(), |topic, cell| seeded(topic, (labels[cell] == topic).then_some(1.0)));

    let (smoothing, tile) = (Smoothing { share: settings.smoothing, n_topics }, labels.len().div_ceil(16).max(32));
    let (mut iterations, mut converged) = (0, false);
    while iterations < settings.max_steps && !converged {
        run.report("factorising", iterations, settings.max_steps)?;
        let mut topic_totals = genes.column_sum();
        smoothing.apply(topic_totals.as_mut_slice());
        let pass = |(index, loadings)| {
            let topic_totals = topic_totals.as_slice();
            dispatch(Pass {
                cells,
                scales: scales.as_slice(),
                genes: &genes,
                topic_totals,
                smoothing,
                first: index * tile,
                loadings,
            })
        };
        let parts: Vec<DMatrix<f64>> =
            loadings.as_mut_slice().par_chunks_mut(tile * stride).enumerate().map(pass).collect();
        // The update's divisor is one number for each topic, so scaling the topics to sum to 1 cancels it.
        let mut updated = parts.into_iter().fold(DMatrix::zeros(stride, n_genes), |sum, part| sum + part);
        updated.component_mul_assign(&genes);
        let mut largest_change = 0.0_f64;
        for (mut topic, before) in updated.row_iter_mut().zip(genes.row_iter()).take(n_topics) {
            let total = topic.sum().max(f64::MIN_POSITIVE);
            topic.apply(|weight| *weight = (*weight / total).max(FLOOR));
            largest_change = largest_change.max(topic.iter().zip(&before).map(|(new, old)| (new - old).abs()).sum());
        }
        (genes, iterations) = (updated, iterations + 1);
        converged = iterations >= LEAST_ITERATIONS && largest_change / 2.0 < settings.tolerance;
    }
    let unpadded = |factor: &DMatrix<f64>| {
        factor.rows(0, n_topics).transpose().map(|value| if value > FLOOR { value } else { 0.0 })
    };
    Ok(Factors { gene_topics: unpadded(&genes), cell_topics: unpadded(&loadings), iterations, converged })
}

/// Unseeded entries need some iterations to grow before they move anything, so an early lull is not convergence.
const LEAST_ITERATIONS: usize = 50;

/// The matrix S = (1 − θ) I + θ / K.
#[derive(Clone, Copy)]
struct Smoothing {
    share: f64,
    n_topics: usize,
}

impl Smoothing {
    #[inline(always)]
    fn apply(self, topics: &mut [f64]) {
        let topics = &mut topics[..self.n_topics];
        let spread = self.share * topics.iter().sum::<f64>() / self.n_topics as f64;
        topics.iter_mut().for_each(|value| *value = (1.0 - self.share) * *value + spread);
    }
}

/// Updates H for a tile of cells, and returns their part of the numerator of W's update.
struct Pass<'a> {
    cells: &'a Counts,
    scales: &'a [f64],
    genes: &'a DMatrix<f64>,
    topic_totals: &'a [f64],
    smoothing: Smoothing,
    first: usize,
    loadings: &'a mut [f64],
}

impl WithSimd for Pass<'_> {
    type Output = DMatrix<f64>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> DMatrix<f64> {
        let (stride, n_genes) = self.genes.shape();
        let (genes, vectors) = (S::as_simd_f64s(self.genes.as_slice()).0, stride / S::F64_LANES);
        let mut numerators = DMatrix::zeros(stride, n_genes);
        let (mut blended, mut gains, mut ratios) = (vec![0.0; stride], vec![0.0; stride], Vec::new());
        for (cell, loadings) in (self.first..).zip(self.loadings.chunks_exact_mut(stride)) {
            let (indices, counts) = self.cells.row_slices(cell);
            ratios.resize(indices.len(), 0.0);
            for updates_cell in [true, false] {
                blended.copy_from_slice(loadings);
                self.smoothing.apply(&mut blended);
                let blended = S::as_simd_f64s(&blended).0;
                for (&gene, (ratio, &count)) in indices.iter().zip(ratios.iter_mut().zip(counts)) {
                    let mut fitted = simd.splat_f64s(FLOOR * FLOOR);
                    for (&weight, &loading) in genes[gene as usize * vectors..][..vectors].iter().zip(blended) {
                        fitted = simd.mul_add_e_f64s(weight, loading, fitted);
                    }
                    *ratio = f64::from(count) * self.scales[gene as usize] / simd.reduce_sum_f64s(fitted);
                }
                if updates_cell {
                    gains.fill(0.0);
                    let sums = S::as_mut_simd_f64s(&mut gains).0;
                    for (&gene, &ratio) in indices.iter().zip(&ratios) {
                        add_scaled(simd, sums, ratio, &genes[gene as usize * vectors..][..vectors]);
                    }
                    self.smoothing.apply(&mut gains);
                    for topic in 0..self.smoothing.n_topics {
                        loadings[topic] = (loadings[topic] * gains[topic] / self.topic_totals[topic]).max(FLOOR);
                    }
                } else {
                    let sums = S::as_mut_simd_f64s(numerators.as_mut_slice()).0;
                    for (&gene, &ratio) in indices.iter().zip(&ratios) {
                        add_scaled(simd, &mut sums[gene as usize * vectors..][..vectors], ratio, blended);
                    }
                }
            }
        }
        numerators
    }
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, sums: &mut [S::f64s], scale: f64, terms: &[S::f64s]) {
    let scale = simd.splat_f64s(scale);
    for (sum, &term) in sums.iter_mut().zip(terms) {
        *sum = simd.mul_add_e_f64s(scale, term, *sum);
    }
}
