//! Entry-by-entry arithmetic on slices of either precision.

use nalgebra::DMatrix;

use super::{Draw, Float, Site};

pub(crate) fn add<T: Float>(sums: &mut [T], terms: &[T]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term);
}

pub(crate) fn multiply<T: Float>(products: &mut [T], factors: &[T]) {
    products.iter_mut().zip(factors).for_each(|(product, &factor)| *product *= factor);
}

/// Scales each row, none of which may be all zero, to sum to 1.
pub(crate) fn row_shares(mut matrix: DMatrix<f64>) -> DMatrix<f64> {
    let totals = matrix.column_sum();
    matrix.column_iter_mut().for_each(|mut column| column.component_div_assign(&totals));
    matrix
}

impl Site {
    /// Adds derivatives with respect to this site's values to a gradient with respect to logarithms.
    pub(crate) fn add_slopes<T: Float>(self, draw: &Draw<T>, slopes: &[T], gradient: &mut [T]) {
        let terms = slopes.iter().zip(self.of(&draw.values));
        self.of_mut(gradient).iter_mut().zip(terms).for_each(|(sum, (&slope, &value))| *sum += slope * value);
    }
}
