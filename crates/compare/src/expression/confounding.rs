//! The changes of a type's rates that errors in the shares could cause.

use cellmosaic_core::Run;
use cellmosaic_numeric::stats::{highest, median};
use cellmosaic_numeric::{View, gram, multiply_add, product, truncated_svd};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::COMMON_GENES;
use super::pooling::{Pair, Pooled};
use super::rates::{Data, Sample, gene_blocks, stack};
use super::regression::robust;

/// The genes by which a type's leakage into the others is measured.
const MARKERS: usize = 10;
const PROGRAMMES: usize = 20;
/// The spots and genes in which the programmes are sought.
const SEARCHED: [usize; 2] = [4000, 1000];
/// The error of a fitted share, against its spread over the spots: that of a correlation of 0.95 with the truth.
const SHARE_ERROR: f64 = 0.3;

/// What each type seems to express because its share is in part another's.
pub(super) struct Leakage {
    /// Genes × types: each rate, less twice the largest leak into it.
    margins: DMatrix<f64>,
    /// Genes × types: the square of the change that the other types' changes leave.
    pub(super) variances: DMatrix<f64>,
}

impl Leakage {
    pub(super) fn new(pooled: &Pooled<'_>) -> Self {
        let (level, errors) = (&pooled.level, pooled.level_variance.map(f64::sqrt));
        let (sure, n_types) = (level.zip_map(&errors, |rate, error| (rate - 2.0 * error).max(0.0)), level.ncols());
        let usual_errors =
            Vec::from_iter(errors.row_iter().map(|row| median(&mut Vec::from_iter(row.iter().copied()))));
        // A type does not express another's best markers, so its rate of them is the leak. Sources are in rows.
        let mut leaks = DMatrix::<f64>::zeros(n_types, n_types);
        for source in 0..n_types {
            let specificity = |gene: usize| {
                let others = (0..n_types).filter(|&other| other != source).map(|other| sure[(gene, other)]);
                (gene, sure[(gene, source)] / (others.fold(0.0, f64::max) + usual_errors[gene]))
            };
            let mut markers =
                highest((0..level.nrows()).filter(|&gene| sure[(gene, source)] > 0.0).map(specificity), MARKERS);
            // Where a panel has few markers, a gene that the type shares would count as leaked.
            markers.retain(|&gene| specificity(gene).1 > 2.0);
            if !markers.is_empty() {
                let totals = level.select_rows(&markers).row_sum();
                leaks.set_row(source, &(&totals / totals[source]));
                leaks[(source, source)] = 0.0;
            }
        }
        let changes = pooled
            .variance
            .map_with_location(|gene, index, variance| (pooled.difference((gene, index)).powi(2) - variance).max(0.0));
        // What a type shares with the source would be there without the leak, so only the source's excess counts.
        let margin = |gene: usize, index: usize, rate: f64| {
            let leaked = |source: usize| leaks[(source, index)] * (sure[(gene, source)] - rate).max(0.0);
            rate - 2.0 * (0..n_types).map(leaked).fold(0.0, f64::max)
        };
        Self { margins: level.map_with_location(margin), variances: product(&changes, &leaks.component_mul(&leaks)) }
    }

    pub(super) fn explains(&self, pair: Pair) -> bool {
        self.margins[pair] < 0.0
    }
}

/// The ways in which spots of one group differ beyond their fitted shares: by errors in those, by states of a type, and
/// by types that the reference lacks.
///
/// Such a programme may differ between the groups as the known types do, and is then laid to the type that it goes with.
pub(super) struct Programmes {
    /// Genes × programmes: the change of a spot's rates with one standard deviation of each.
    loadings: DMatrix<f64>,
    /// For each type, the most that a programme can add to its rates, in those deviations.
    limits: DVector<f64>,
}

impl Programmes {
    pub(super) fn new(data: &Data, samples: &[Vec<Sample>; 2], pooled: &Pooled<'_>, run: &Run) -> Self {
        let (n_genes, n_types) = pooled.level.shape();
        let deviations = pooled.means.zip_map(&pooled.dispersions, |mean, dispersion| (mean * dispersion).sqrt());
        let (mut scatter, mut shift) = (DMatrix::zeros(n_types, n_types), DVector::zeros(n_types));
        let (mut totals, mut squares, mut n_spots) = (DVector::zeros(n_types), DVector::zeros(n_types), 0);
        for (side, samples) in samples.iter().enumerate() {
            for sample in samples {
                let shares = data.shares.select_columns(&sample.rows);
                let mean = shares.column_mean();
                scatter += gram(View::from(&shares.map_with_location(|index, _, share| share - mean[index])).t());
                shift += mean * ([-1.0, 1.0][side] / samples.len() as f64);
                totals += shares.column_sum();
                squares += shares.component_mul(&shares).column_sum();
                n_spots += sample.rows.len();
            }
        }
        let spread = (scatter / n_spots as f64).symmetric_eigen();
        let distance = shift.norm() / spread.eigenvalues.sum().max(1e-12).sqrt();
        // A type's share of the spots in which it is found.
        let usual_shares = squares.zip_map(&totals, |squares: f64, total: f64| (squares / total.max(1e-12)).max(1e-3));

        let errors =
            spread.eigenvectors * DMatrix::from_diagonal(&spread.eigenvalues.map(|value| value.max(0.0).sqrt()));
        let of_errors = product(&(&pooled.rates[0] + &pooled.rates[1]), &errors) * (SHARE_ERROR / 2.0);
        let both = stack([&of_errors.transpose(), &in_residuals(data, samples, &deviations, n_spots, run)].into_iter());
        // Programmes that overlap would each be given the whole change, so they are turned to be orthogonal.
        let common =
            both.columns(0, n_genes.min(COMMON_GENES)).map_with_location(|_, gene, value| value / deviations[gene]);
        let rotation = gram(View::from(&common).t()).symmetric_eigen().eigenvectors;
        Self { loadings: product(View::from(&both).t(), &rotation), limits: usual_shares.map(|share| distance / share) }
    }

    /// For each gene, the part of the type's change that the programmes could have caused.
    pub(super) fn bias(&self, pooled: &Pooled<'_>, cell_type: usize) -> DVector<f64> {
        let (common, limit) = (self.loadings.nrows().min(COMMON_GENES), self.limits[cell_type]);
        let changes = DVector::from_fn(common, |gene, _| pooled.difference((gene, cell_type)));
        let variances = pooled.variance.column(cell_type).rows(0, common).into_owned();
        let amounts = robust(&self.loadings.rows(0, common).into_owned(), &changes, &variances, limit);
        &self.loadings * amounts.map(|amount| amount.clamp(-limit, limit))
    }
}

/// Programmes × genes: the principal components of the residuals of evenly spaced spots.
fn in_residuals(
    data: &Data,
    samples: &[Vec<Sample>; 2],
    deviations: &DVector<f64>,
    n_spots: usize,
    run: &Run,
) -> DMatrix<f64> {
    let step = n_spots.div_ceil(SEARCHED[0]);
    let chosen = Vec::from_iter(
        samples.iter().flatten().map(|sample| (sample, Vec::from_iter((0..sample.rows.len()).step_by(step)))),
    );
    let genes = 0..deviations.len().min(SEARCHED[1]);
    let parts =
        Vec::from_iter(chosen.iter().map(|(sample, places)| sample.residuals(data, places, &genes).transpose()));
    let standard = stack(parts.iter()).map_with_location(|_, gene, residual| residual / deviations[gene]);
    let rank = PROGRAMMES.min(standard.nrows().min(standard.ncols()) / 10).max(1);
    let scores = truncated_svd(&standard, rank, &mut run.stream("programmes", 0)).left;

    let depth: f64 =
        chosen.iter().flat_map(|(sample, places)| places.iter().map(|&place| data.depths[sample.rows[place]])).sum();
    let of_block = |genes: std::ops::Range<usize>| {
        let (mut loadings, mut first) = (DMatrix::zeros(genes.len(), scores.ncols()), 0);
        for (sample, places) in &chosen {
            let own = View::from(&scores).rows(first..first + places.len());
            multiply_add(&mut loadings, &sample.residuals(data, places, &genes), own);
            first += places.len();
        }
        loadings / depth.sqrt()
    };
    let blocks: Vec<_> = gene_blocks(deviations.len()).into_par_iter().map(of_block).collect();
    stack(blocks.iter()).transpose()
}
