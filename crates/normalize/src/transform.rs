//! Scalings that keep zeros at zero, and so keep counts sparse.

use std::ops::Range;

use cellmosaic_core::{Counts, SparseMatrix, large_zeros};
use cellmosaic_numeric::rows::sum;
use cellmosaic_numeric::{ln, vectorized};
use rayon::prelude::*;

/// How the counts of a spot or cell are normalised. Zeros stay zero, so the counts stay sparse.
///
/// ```
/// use cellmosaic_core::{Counts, nalgebra::dmatrix};
/// use cellmosaic_normalize::Transform;
///
/// let counts = Counts::from_dense(&dmatrix![3.0, 1.0], ["cell"], ["CD3E", "LYZ"])?;
/// assert_eq!(Transform::Total(100.0).apply(&counts).data(), [75.0, 25.0]);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transform {
    /// The counts as they are.
    Raw,
    /// Each row scaled to sum to this total.
    Total(f64),
    /// ln(1 + x) after each row is scaled to sum to this total, as in Seurat's `LogNormalize`.
    LogTotal(f64),
}

impl Transform {
    /// The transformed rows × genes matrix. An empty row stays empty.
    pub fn apply(self, counts: &Counts) -> SparseMatrix {
        let matrix = counts.matrix();
        let (mut indices, mut values) = (large_zeros(matrix.nnz()), large_zeros(matrix.nnz()));
        indices.copy_from_slice(matrix.indices());
        let mut rest = values.as_mut_slice();
        let split = |stored: Range<usize>| rest.split_off_mut(..stored.len()).unwrap_or_default();
        let rows: Vec<&mut [f32]> = matrix.indptr().iter_outer_sz().map(split).collect();
        rows.into_par_iter().enumerate().for_each_init(Vec::new, |exact, (row, values)| {
            self.fill(counts.row_slices(row).1, exact);
            values.iter_mut().zip(&*exact).for_each(|(value, &exact)| *value = exact as f32);
        });
        SparseMatrix::new(matrix.shape(), matrix.proper_indptr().into_owned(), indices, values)
    }

    /// The stored `(gene, value)` pairs of one row, transformed.
    pub fn row(self, counts: &Counts, row: usize) -> impl Iterator<Item = (usize, f64)> + '_ {
        let mut values = Vec::new();
        self.fill(counts.row_slices(row).1, &mut values);
        counts.row(row).map(|(gene, _)| gene).zip(values)
    }

    /// Replaces `values` by the transformed `counts` of one row.
    pub(crate) fn fill(self, counts: &[f32], values: &mut Vec<f64>) {
        values.resize(counts.len(), 0.0);
        vectorized(
            #[inline(always)]
            || {
                values.iter_mut().zip(counts).for_each(|(value, &count)| *value = f64::from(count));
                let (Self::Total(target) | Self::LogTotal(target)) = self else { return };
                let total = sum(values);
                let factor = if total > 0.0 { target / total } else { 0.0 };
                values.iter_mut().for_each(|value| *value *= factor);
                if let Self::LogTotal(_) = self {
                    for value in values.iter_mut() {
                        // The second term restores the digits of a small value that adding 1 rounded away.
                        let one_more = 1.0 + *value;
                        *value = ln(one_more) + (*value - (one_more - 1.0)) / one_more;
                    }
                }
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logarithms_match_the_standard_ones_at_every_scale() {
        let counts = Vec::from_iter((-40..40).map(|power| 2.3_f32.powi(power)).chain([0.0]));
        let (mut scaled, mut logs) = (Vec::new(), Vec::new());
        Transform::Total(1e9).fill(&counts, &mut scaled);
        Transform::LogTotal(1e9).fill(&counts, &mut logs);
        assert!((scaled.iter().sum::<f64>() - 1e9).abs() < 1e-5);
        assert!(scaled.iter().zip(logs).all(|(scaled, log)| (log - scaled.ln_1p()).abs() <= 1e-15 * log));
    }
}
