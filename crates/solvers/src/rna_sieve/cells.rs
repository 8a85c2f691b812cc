//! What RNA-Sieve keeps of the reference.

use cellmosaic_core::Reference;
use cellmosaic_normalize::{Moments, Transform};
use cellmosaic_numeric::stats::{mean, median, variance};
use nalgebra::DMatrix;

/// The trimmed cells, each scaled to the median total. Matrices are matched genes × matched types.
pub(super) struct Cells {
    pub(super) means: DMatrix<f64>,
    pub(super) variances: DMatrix<f64>,
    pub(super) detected: DMatrix<f64>,
    /// The number of cells of each type.
    pub(super) sizes: Vec<f64>,
    /// The squared coefficient of variation of each type's totals, before scaling.
    pub(super) total_variation: Vec<f64>,
    /// The part of that which the genes' own noise does not account for.
    pub(super) size_variation: Vec<f64>,
}

impl Cells {
    pub(super) fn summarise(reference: &Reference, trim: f64) -> Self {
        let (counts, mut members) = (reference.counts(), reference.labels().members());
        let totals = counts.row_totals();
        let mut total_variation = Vec::new();
        for cells in &mut members {
            cells.retain(|&cell| totals[cell] > 0.0);
            cells.sort_unstable_by(|&a, &b| {
                totals[a].total_cmp(&totals[b]).then_with(|| counts.rows()[a].cmp(&counts.rows()[b]))
            });
            let own: Vec<f64> = cells.iter().map(|&cell| totals[cell]).collect();
            total_variation.push(variance(&own) / mean(&own).powi(2).max(f64::MIN_POSITIVE));
            let dropped = (trim * cells.len() as f64) as usize;
            *cells = cells[dropped..cells.len() - dropped].to_vec();
        }
        let target = median(&mut Vec::from_iter(members.iter().flatten().map(|&cell| totals[cell]))).max(1e-30);
        let Moments { means, variances, detected } = Moments::of_members(counts, &members, Transform::Total(target));
        let sizes: Vec<f64> = members.iter().map(|cells| cells.len().max(1) as f64).collect();
        let unexplained = |(own, variances): (&f64, f64)| (own - variances / (target * target)).max(0.0);
        let size_variation = total_variation.iter().zip(variances.row_sum().iter().copied()).map(unexplained).collect();
        // A gene that no cell of a type shows may still have one count in that many cells.
        let variances =
            variances.zip_map(&means, f64::max).map_with_location(|_, column, own| own + 1.0 / sizes[column]);
        Self { means, variances, detected, sizes, total_variation, size_variation }
    }
}
