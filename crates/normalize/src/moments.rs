//! The mean and variance of each gene in each group, from the non-zeros alone.

use cellmosaic_core::{Counts, Groups};
use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::Transform;

/// A variance below this share of the squared mean is rounding error.
const ROUNDING: f64 = 1e-12;
const LEAST_TILE: usize = 1024;
const MOST_TILES: usize = 64;

/// Summaries of each gene within each group of rows. Every matrix is genes × groups.
///
/// ```
/// use cellmosaic_core::{Counts, Groups, nalgebra::dmatrix};
/// use cellmosaic_normalize::{Moments, Transform};
///
/// let counts = Counts::from_dense(&dmatrix![0.0; 4.0], ["a", "b"], ["CD3E"])?;
/// let moments = Moments::of(&counts, &Groups::single("all", 2), Transform::Raw);
/// assert_eq!((moments.means[0], moments.variances[0], moments.detected[0]), (2.0, 8.0, 0.5));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[doc(hidden)]
pub struct Moments {
    /// The means.
    pub means: DMatrix<f64>,
    /// The variances, with divisor n − 1; exactly 0 for a constant gene or a group of one.
    pub variances: DMatrix<f64>,
    /// The fraction of rows in which the gene is not zero.
    pub detected: DMatrix<f64>,
}

impl Moments {
    /// Summarises the transformed counts. Panics unless `groups` has one entry a row.
    pub fn of(counts: &Counts, groups: &Groups, transform: Transform) -> Self {
        assert_eq!(groups.len(), counts.n_rows(), "one group for each row");
        Self::of_members(counts, &groups.members(), transform)
    }

    /// As [`of`](Self::of), for groups given by their rows. A group with no row gets zeros.
    pub fn of_members(counts: &Counts, members: &[Vec<usize>], transform: Transform) -> Self {
        let tile = LEAST_TILE.max(counts.n_rows().div_ceil(MOST_TILES));
        let sum_group = |rows: &Vec<usize>| {
            let tiles: Vec<_> = rows.par_chunks(tile).map(|rows| power_sums(counts, rows, transform)).collect();
            tiles.into_iter().fold(DMatrix::zeros(3, counts.n_genes()), |total, sums| total + sums)
        };
        let sums: Vec<DMatrix<f64>> = members.par_iter().map(sum_group).collect();
        let size = |group: usize| members[group].len().max(1) as f64;
        let mean_power = |power| {
            DMatrix::from_fn(counts.n_genes(), sums.len(), |gene, group| sums[group][(power, gene)] / size(group))
        };
        let (means, mut variances) = (mean_power(1), mean_power(2));
        for (group, mut column) in variances.column_iter_mut().enumerate() {
            column.zip_apply(&means.column(group), |square, mean| {
                let spread = *square - mean * mean;
                *square =
                    if spread > ROUNDING * mean * mean { spread * size(group) / (size(group) - 1.0) } else { 0.0 };
            });
        }
        Self { means, variances, detected: mean_power(0) }
    }
}

/// Row p holds each gene's sum of its non-zero values to the power p, for p = 0, 1, 2.
fn power_sums(counts: &Counts, rows: &[usize], transform: Transform) -> DMatrix<f64> {
    let mut sums = vec![[0.0; 3]; counts.n_genes()];
    let mut values = Vec::new();
    for &row in rows {
        let (genes, counts) = counts.row_slices(row);
        transform.fill(counts, &mut values);
        for (&gene, &value) in genes.iter().zip(&values).filter(|&(_, &value)| value > 0.0) {
            let [seen, sum, squares] = &mut sums[gene as usize];
            (*seen, *sum, *squares) = (*seen + 1.0, *sum + value, *squares + value * value);
        }
    }
    DMatrix::from_vec(3, counts.n_genes(), sums.into_flattened())
}
