//! Scalings that keep zeros at zero, and so keep counts sparse.

use std::ops::Range;

use cellmosaic_core::{Counts, SparseMatrix, large_zeros};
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
        rows.into_par_iter().enumerate().for_each(|(row, values)| {
            values.iter_mut().zip(self.row(counts, row)).for_each(|(value, (_, new))| *value = new as f32);
        });
        SparseMatrix::new(matrix.shape(), matrix.proper_indptr().into_owned(), indices, values)
    }

    /// The stored `(gene, value)` pairs of one row, transformed.
    pub fn row(self, counts: &Counts, row: usize) -> impl Iterator<Item = (usize, f64)> + '_ {
        let factor = match self {
            Self::Raw => 1.0,
            Self::Total(target) | Self::LogTotal(target) => {
                let total: f64 = counts.row(row).map(|(_, count)| f64::from(count)).sum();
                if total > 0.0 { target / total } else { 0.0 }
            }
        };
        // Most counts are small whole numbers, whose logarithms are taken once a row.
        let is_log = matches!(self, Self::LogTotal(_));
        let mut known = [f64::NAN; 32];
        counts.row(row).map(move |(gene, count)| {
            let (scaled, whole) = (f64::from(count) * factor, count as u32);
            match known.get_mut(whole as usize).filter(|_| whole as f32 == count) {
                _ if !is_log => (gene, scaled),
                Some(log) => {
                    if log.is_nan() {
                        *log = scaled.ln_1p();
                    }
                    (gene, *log)
                }
                None => (gene, scaled.ln_1p()),
            }
        })
    }
}
