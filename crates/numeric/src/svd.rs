//! Leading singular vectors and principal components.

use cellmosaic_core::Stream;
use nalgebra::{DMatrix, DVector};
use rand::RngExt;

use crate::{Operator, gram, product};

/// X ≈ `left` · diag(`values`) · `right`ᵀ.
#[derive(Clone, Debug, PartialEq)]
pub struct Svd {
    /// Rows × rank, with orthonormal columns.
    pub left: DMatrix<f64>,
    /// The singular values, largest first.
    pub values: DVector<f64>,
    /// Columns × rank, with orthonormal columns. In each, the entry of largest absolute value is positive.
    pub right: DMatrix<f64>,
}

/// The `rank` leading singular triplets, by randomised subspace iteration (Halko, Martinsson and Tropp 2011).
///
/// Singular values below 10⁻⁶ of the largest count as zero and are left out, so there may be fewer triplets. The result
/// is exact when the matrix has at most `rank` + 10 rows or columns. Otherwise, triplets that are well separated from
/// the rest of the spectrum are accurate, and the others are approximate.
pub fn truncated_svd(data: &dyn Operator, rank: usize, stream: &mut Stream) -> Svd {
    const SPARE_VECTORS: usize = 10;
    const ITERATIONS: usize = 5;
    let full_rank = data.n_rows().min(data.n_columns());
    let width = rank.saturating_add(SPARE_VECTORS).min(full_rank);
    let mut right = DMatrix::from_fn(data.n_columns(), width, |_, _| stream.random_range(-1.0..1.0));
    for _ in 0..if width < full_rank { ITERATIONS } else { 1 } {
        let left = thin_svd(&data.times(&right)).left;
        right = thin_svd(&data.transposed_times(&left)).left;
    }
    let Svd { left, values, right: rotation } = thin_svd(&data.times(&right));
    let rank = rank.min(values.len());
    let (mut left, mut right) =
        (left.columns(0, rank).into_owned(), product(&right, &rotation.columns(0, rank).into_owned()));
    for (mut left, mut right) in left.column_iter_mut().zip(right.column_iter_mut()) {
        if right[right.iamax()] < 0.0 {
            left.neg_mut();
            right.neg_mut();
        }
    }
    Svd { left, values: values.rows(0, rank).into_owned(), right }
}

/// The decomposition of a tall matrix, from the eigenvectors of its Gram matrix.
fn thin_svd(tall: &DMatrix<f64>) -> Svd {
    const LEAST_RATIO: f64 = 1e-12;
    let gram = gram(tall);
    let eigen = if gram.is_empty() { None } else { gram.try_symmetric_eigen(f64::EPSILON, 1000 * tall.ncols()) };
    let (squares, vectors) = eigen.map_or_else(
        || (DVector::zeros(0), DMatrix::zeros(tall.ncols(), 0)),
        |eigen| (eigen.eigenvalues, eigen.eigenvectors),
    );
    let floor = LEAST_RATIO * squares.iter().copied().fold(0.0, f64::max);
    let mut kept: Vec<usize> = (0..squares.len()).filter(|&index| squares[index] > floor).collect();
    kept.sort_by(|&first, &second| squares[second].total_cmp(&squares[first]));
    let (values, right) = (squares.select_rows(&kept).map(f64::sqrt), vectors.select_columns(&kept));
    let left = product(tall, &right.map_with_location(|_, column, value| value / values[column]));
    Svd { left, values, right }
}

/// Principal components of the rows of a matrix.
#[derive(Clone, Debug, PartialEq)]
pub struct Pca {
    /// Rows × components.
    pub scores: DMatrix<f64>,
    /// The loadings: columns × components, orthonormal.
    pub axes: DMatrix<f64>,
    /// The mean of each column.
    pub means: DVector<f64>,
    /// The variance along each component, largest first.
    pub variances: DVector<f64>,
}

impl Pca {
    /// The scores of other rows on the same components.
    pub fn project(&self, data: &dyn Operator) -> DMatrix<f64> {
        Centred { data, means: &self.means }.times(&self.axes)
    }
}

/// Up to `rank` principal components, by [`truncated_svd`]. Centring is implicit, so sparse data stay sparse.
///
/// ```
/// use cellmosaic_core::Run;
///
/// let on_a_line = nalgebra::dmatrix![0.0, 0.0; 3.0, 4.0; 6.0, 8.0];
/// let found = cellmosaic_numeric::pca(&on_a_line, 2, &mut Run::default().stream("pca", 0));
/// assert!((found.scores - nalgebra::dmatrix![-5.0; 0.0; 5.0]).amax() < 1e-9);
/// ```
pub fn pca(data: &dyn Operator, rank: usize, stream: &mut Stream) -> Pca {
    let rows = data.n_rows();
    let means = data.transposed_times(&DMatrix::from_element(rows, 1, 1.0)).column(0) / rows.max(1) as f64;
    let Svd { left, values, right } = truncated_svd(&Centred { data, means: &means }, rank, stream);
    Pca {
        scores: left.map_with_location(|_, component, value| value * values[component]),
        variances: values.map(|value| value * value / (rows.max(2) - 1) as f64),
        axes: right,
        means,
    }
}

/// A matrix less its column means.
struct Centred<'a> {
    data: &'a dyn Operator,
    means: &'a DVector<f64>,
}

impl Operator for Centred<'_> {
    fn n_rows(&self) -> usize {
        self.data.n_rows()
    }

    fn n_columns(&self) -> usize {
        self.data.n_columns()
    }

    fn times(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        let mut product = self.data.times(right);
        for (mut column, right) in product.column_iter_mut().zip(right.column_iter()) {
            column.add_scalar_mut(-self.means.dot(&right));
        }
        product
    }

    fn transposed_times(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        let mut product = self.data.transposed_times(right);
        for (mut column, right) in product.column_iter_mut().zip(right.column_iter()) {
            column.axpy(-right.sum(), self.means, 1.0);
        }
        product
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{sparse, stream, uniform};

    #[test]
    fn leading_values_match_a_full_decomposition() {
        let centred = |rows, columns, seed| uniform(rows, columns, seed).add_scalar(-0.5);
        let data = centred(120, 4, 1) * centred(4, 70, 2) + centred(120, 70, 3) * 0.1;
        let found = truncated_svd(&data, 4, &mut stream(4));
        assert!((&found.values - data.singular_values().rows(0, 4)).amax() < 1e-8);
        assert!((gram(&found.left) - DMatrix::identity(4, 4)).amax() < 1e-10);
        assert!((&data * &found.right - found.left * DMatrix::from_diagonal(&found.values)).amax() < 1e-10);
    }

    #[test]
    fn all_components_of_sparse_data_rebuild_it() {
        for (rows, columns) in [(40, 12), (12, 40)] {
            let (sparse, dense) = sparse(rows, columns, 0.4, 1);
            let found = pca(&sparse, 50, &mut stream(2));
            assert_eq!(found.variances.len(), columns.min(rows - 1));
            let rebuilt = (&found.scores * found.axes.transpose())
                .map_with_location(|_, column, value| value + found.means[column]);
            assert!((rebuilt - &dense).amax() < 1e-9);
            assert!((found.project(&dense) - found.scores).amax() < 1e-9);
        }
    }

    #[test]
    fn a_matrix_of_zeros_has_no_components() {
        assert_eq!(pca(&DMatrix::zeros(5, 3), 2, &mut stream(1)).scores.shape(), (5, 0));
    }
}
