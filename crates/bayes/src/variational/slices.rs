//! Entry-by-entry arithmetic on slices of either precision.

pub(crate) use cellmosaic_numeric::rows::add;

use super::{Draw, Float, Site};

pub(crate) fn multiply<T: Float>(products: &mut [T], factors: &[T]) {
    products.iter_mut().zip(factors).for_each(|(product, &factor)| *product *= factor);
}

impl Site {
    /// Adds derivatives with respect to this site's values to a gradient with respect to logarithms.
    pub(crate) fn add_derivatives<T: Float>(self, draw: &Draw<T>, derivatives: &[T], gradient: &mut [T]) {
        let terms = derivatives.iter().zip(self.of(&draw.values));
        self.of_mut(gradient).iter_mut().zip(terms).for_each(|(sum, (&derivative, &value))| *sum += derivative * value);
    }
}
