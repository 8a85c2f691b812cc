//! From the variables of the spatial model to the fused pass, and back.

use cellmosaic_counts::pass::Point;
use nalgebra::DMatrix;

use super::model::Spatial;
use crate::variational::{Draw, Float, Site, add, multiply};

impl Spatial {
    /// The unknowns of the pass, each a product of variables.
    pub(super) fn point<T: Float>(&self, draw: &Draw<T>) -> Point<T> {
        let matrix = |site: Site| DMatrix::from_column_slice(site.rows, site.columns, site.of(&draw.values));
        let mut point = Point {
            weights: matrix(self.abundance()),
            exposure: matrix(self.detection),
            gain: DMatrix::from_element(self.ambient.rows, self.ambient.columns, T::one()),
            background: matrix(self.ambient),
            dispersion: matrix(self.overdispersion),
        };
        for (matrix, site) in [(&mut point.weights, self.detection), (&mut point.gain, self.gene_gain)] {
            matrix.as_mut_slice().chunks_mut(site.rows).for_each(|column| multiply(column, site.of(&draw.values)));
        }
        multiply(point.dispersion.as_mut_slice(), self.overdispersion.of(&draw.values));
        if let Some(probes) = &self.probes {
            probes.adjust(draw, &mut point);
        }
        point
    }

    /// Adds the gradient of the likelihood with respect to the logarithms of the variables, given `derivatives`, its
    /// gradient at `point`.
    pub(super) fn add_likelihood_gradient<T: Float>(
        &self,
        point: &Point<T>,
        mut derivatives: Point<T>,
        gradient: &mut [T],
    ) {
        // The derivative with respect to the logarithm of a product is that for each of its factors.
        for (derivatives, values) in derivatives.parts_mut().into_iter().zip(point.parts()) {
            multiply(derivatives.as_mut_slice(), values.as_slice());
        }
        let factors = [
            (&derivatives.weights, self.abundance()),
            (&derivatives.weights, self.detection),
            (&derivatives.exposure, self.detection),
            (&derivatives.gain, self.gene_gain),
            (&derivatives.background, self.ambient),
            (&derivatives.dispersion, self.overdispersion),
            (&derivatives.dispersion, self.overdispersion),
        ];
        for (derivatives, site) in factors {
            derivatives
                .as_slice()
                .chunks(site.range().len())
                .for_each(|derivatives| add(site.of_mut(gradient), derivatives));
        }
        if let Some(probes) = &self.probes {
            probes.add_gain_gradient(&derivatives.gain, gradient);
        }
    }
}
