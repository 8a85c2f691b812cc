//! The φ step: each gene's means, corrected by all the samples together.

use cellmosaic_core::{Result, Run, SparseMatrix, Spots};
use cellmosaic_numeric::{NnlsSolver, axpy};
use nalgebra::DMatrix;

use super::sample::{Model, SampleFit, own_variance};
use crate::regression::{Design, Ordered, each, times};
use crate::selection::by_name;

/// The counts of the matched samples, in order of name, in the ordered genes.
pub(super) struct ByGene {
    /// The matched index of each sample.
    samples: Vec<usize>,
    counts: SparseMatrix,
}

impl ByGene {
    pub(super) fn new(spots: &Spots, ordered: &Ordered<'_>) -> Self {
        let matched = ordered.matched;
        let samples = by_name(&spots.names().select(matched.spot_indices()), 0..matched.n_spots());
        let rows: Vec<usize> = samples.iter().map(|&sample| matched.spot_indices()[sample]).collect();
        let genes: Vec<usize> = ordered.genes.iter().map(|&gene| matched.gene_indices()[gene]).collect();
        Self { samples, counts: spots.counts().select(&rows, &genes).matrix().to_csc() }
    }
}

/// For each gene, minimises Σ_k m_k (φ_k − φ̃_k)² / σ²_k + Σ_j (ψ_j − b_j · φ)² / (n_j v_j) over φ ≥ 0, with φ̃ from
/// `observed` and v from `current`.
pub(super) fn correct(
    observed: &Model,
    current: &Model,
    by_gene: &ByGene,
    fits: &[SampleFit],
    run: &Run,
) -> Result<DMatrix<f64>> {
    let (n_genes, size) = observed.means.values().shape();
    let fits: Vec<&SampleFit> = by_gene.samples.iter().map(|&sample| &fits[sample]).collect();
    let cells = Design::new(DMatrix::from_fn(fits.len(), size, |sample, column| fits[sample].minimum.weights[column]));
    let totals = cells.values().column_sum();
    let rows = each(n_genes, "correcting means", run, |gene| {
        let row = |design: &Design| Vec::from_iter(design.values().row(gene).iter().copied());
        let mut means = row(&current.means);
        let (mut residuals, mut precisions) = (cells.means(&means), cells.means(&row(&current.second_moments)));
        for (sample, (precision, residual)) in precisions.iter_mut().zip(&mut residuals).enumerate() {
            if totals[sample] > 0.0 {
                *precision = 1.0 / (fits[sample].excess * own_variance(*precision, *residual, 1.0 / totals[sample]));
            }
            *residual *= -*precision;
        }
        for (sample, &count) in by_gene.counts.outer_view(gene).expect("the gene is in range").iter() {
            residuals[sample] += f64::from(count) * precisions[sample];
        }

        let (mut gram, mut target) = (cells.gram(cells.all(), &precisions), vec![0.0; size]);
        times(&gram, &means, &mut target);
        axpy(&mut target, 1.0, &cells.transposed(&residuals));
        for (column, (mean, variance)) in row(&observed.means).into_iter().zip(row(&observed.variances)).enumerate() {
            let precision = 1.0 / (variance * observed.mean_noise[column]);
            gram[column * (size + 1)] += precision;
            target[column] += precision * mean;
        }
        NnlsSolver::new(size).refine(&gram, &target, &mut means);
        means
    })?;
    Ok(DMatrix::from_row_slice(n_genes, size, &rows.concat()))
}
