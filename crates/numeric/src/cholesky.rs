//! Cholesky factors of small symmetric positive definite matrices, in place and without allocating.
//!
//! A matrix is `size × size` values stored by row, of which only the lower triangle is read or written. (A whole
//! symmetric nalgebra matrix serves as it is.)
//!
//! ```
//! use cellmosaic_numeric::cholesky;
//!
//! let (mut matrix, mut target) = ([4.0, 2.0, 2.0, 10.0], [8.0, 22.0]);
//! assert!(cholesky::factor(&mut matrix, 2));
//! cholesky::solve(&matrix, 2, &mut target);
//! assert_eq!(target, [1.0, 2.0]);
//! ```

use crate::{axpy, dot, vectorized};

/// Replaces the lower triangle of A with L, where A = L Lᵀ. Returns `false` if A is not positive definite.
#[must_use]
pub fn factor(matrix: &mut [f64], size: usize) -> bool {
    vectorized(
        #[inline(always)]
        || {
            // A column at a time, so that its entries do not wait for each other.
            for column in 0..size {
                let (above, below) = matrix[..size * size].split_at_mut((column + 1) * size);
                let pivot_row = &mut above[column * size..][..=column];
                let pivot = pivot_row[column] - dot(&pivot_row[..column], pivot_row);
                if !(pivot > 0.0 && pivot.is_finite()) {
                    return false;
                }
                pivot_row[column] = pivot.sqrt();
                let inverse = pivot_row[column].recip();
                for row in below.chunks_exact_mut(size) {
                    row[column] = (row[column] - dot(&row[..column], pivot_row)) * inverse;
                }
            }
            true
        },
    )
}

/// The relative amount by which the diagonal of a singular matrix is increased.
pub const RIDGE: f64 = 1e-8;

/// Writes the [`factor`] of a positive semi-definite `matrix` to `lower`, adding a [`RIDGE`] if it is singular.
///
/// Solving then gives, of all the solutions, nearly the one of least norm. Returns `false` if even that fails.
#[must_use]
pub fn factor_semidefinite(matrix: &[f64], size: usize, lower: &mut [f64]) -> bool {
    const LEAST_PIVOT: f64 = 1e-11;
    let diagonal = (0..size * size).step_by(size + 1);
    lower.copy_from_slice(matrix);
    if factor(lower, size) && diagonal.clone().all(|at| lower[at] * lower[at] > LEAST_PIVOT * matrix[at]) {
        return true;
    }
    lower.copy_from_slice(matrix);
    diagonal.for_each(|at| lower[at] = if matrix[at] == 0.0 { 1.0 } else { matrix[at] * (1.0 + RIDGE) });
    factor(lower, size)
}

/// Replaces `target` with A⁻¹ `target`, given the [`factor`] of A.
pub fn solve(factor: &[f64], size: usize, target: &mut [f64]) {
    vectorized(
        #[inline(always)]
        || {
            forward(factor, size, &mut target[..size]);
            backward(factor, size, &mut target[..size]);
        },
    );
}

/// Writes all of A⁻¹ to `inverse`, given the [`factor`] of A.
pub fn invert(factor: &[f64], size: usize, inverse: &mut [f64]) {
    for index in 0..size {
        let row = &mut inverse[index * size..][..size];
        row.fill(0.0);
        row[index] = 1.0;
        solve(factor, size, row);
    }
}

/// ln det A, given the [`factor`] of A.
pub fn log_determinant(factor: &[f64], size: usize) -> f64 {
    2.0 * (0..size).map(|index| factor[index * (size + 1)].ln()).sum::<f64>()
}

/// Solves with the leading rows of L, which lie `stride` apart.
#[inline(always)]
pub(crate) fn forward(factor: &[f64], stride: usize, target: &mut [f64]) {
    for index in 0..target.len() {
        let row = &factor[index * stride..][..=index];
        target[index] = (target[index] - dot(&row[..index], target)) * row[index].recip();
    }
}

/// Solves with the transpose of the leading rows of L, which lie `stride` apart.
#[inline(always)]
pub(crate) fn backward(factor: &[f64], stride: usize, target: &mut [f64]) {
    for index in (0..target.len()).rev() {
        let row = &factor[index * stride..][..=index];
        let value = target[index] * row[index].recip();
        target[index] = value;
        axpy(&mut target[..index], -value, row);
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;

    use super::*;
    use crate::gram;
    use crate::testing::uniform;

    #[test]
    fn inverse_and_determinant_match_nalgebra() {
        for size in [1, 2, 9, 30] {
            let matrix = gram(&uniform(60, size, 1));
            let (mut lower, mut inverse) = (matrix.clone(), DMatrix::zeros(size, size));
            assert!(factor(lower.as_mut_slice(), size));
            invert(lower.as_slice(), size, inverse.as_mut_slice());
            assert!((&matrix * inverse - DMatrix::identity(size, size)).amax() < 1e-11);
            assert!((log_determinant(lower.as_slice(), size) - matrix.determinant().ln()).abs() < 1e-10);
        }
    }

    #[test]
    fn a_singular_system_gets_its_least_solution() {
        let (mut lower, mut target) = ([0.0; 9], [4.0, 4.0, 0.0]);
        assert!(factor_semidefinite(&[2.0, 2.0, 0.0, 2.0, 2.0, 0.0, 0.0, 0.0, 0.0], 3, &mut lower));
        solve(&lower, 3, &mut target);
        assert!((target[0] - 1.0).abs() < 1e-6 && (target[1] - 1.0).abs() < 1e-6 && target[2] == 0.0);
    }

    #[test]
    fn indefinite_and_undefined_matrices_are_refused() {
        assert!(!factor(&mut [1.0, 2.0, 2.0, 1.0], 2));
        assert!(!factor(&mut [f64::NAN], 1));
    }
}
