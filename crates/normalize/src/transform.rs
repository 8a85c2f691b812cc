//! Scalings that keep zeros at zero, and so keep counts sparse.

use cellmosaic_core::{Counts, SparseMatrix};

/// How the counts of a spot or cell are put on a common scale.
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
    /// ln(1 + x) of each row scaled to sum to this total.
    LogTotal(f64),
}

impl Transform {
    /// The transformed rows × genes matrix. An empty row stays empty.
    pub fn apply(self, counts: &Counts) -> SparseMatrix {
        let mut matrix = counts.matrix().clone();
        for (row, mut stored) in matrix.outer_iterator_mut().enumerate() {
            stored.iter_mut().zip(self.row(counts, row)).for_each(|((_, value), (_, new))| *value = new as f32);
        }
        matrix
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
        counts.row(row).map(move |(gene, count)| {
            let scaled = f64::from(count) * factor;
            (gene, if matches!(self, Self::LogTotal(_)) { scaled.ln_1p() } else { scaled })
        })
    }
}
