//! How well the counts can distinguish the cell types.

use cellmosaic_core::Names;
use cellmosaic_numeric::gram;
use nalgebra::DMatrix;

/// A share lies between 0 and 1 whatever the counts, which gives it this precision for free.
const BOUNDED_PRECISION: f64 = 12.0;
/// A pair is confusable if its errors are at least this opposed …
const OPPOSED: f64 = -0.5;
/// … and the share of RNA that could pass from one to the other is at least this large.
const TROUBLING_ERROR: f64 = 0.04;

/// Two cell types whose summed proportion is estimated much more precisely than their difference.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ConfusablePair {
    /// The two types.
    pub types: [String; 2],
    /// The correlation of their estimation errors. Near −1, overestimating one means underestimating the other.
    pub correlation: f64,
    /// The standard error of half the difference between their RNA fractions, in a spot of typical library size.
    pub standard_error: f64,
}

/// The covariance of the estimated RNA fractions in a spot of typical library size.
#[doc(hidden)]
pub struct Resolution {
    covariance: DMatrix<f64>,
    depth: f64,
}

impl Resolution {
    /// Inverts the Fisher information of a spot with `depth` independent counts. `scaled` is genes × types: each rate
    /// divided by its gene's standard deviation for a single count.
    pub fn new(scaled: &DMatrix<f64>, depth: f64) -> Self {
        let bound = DMatrix::identity(scaled.ncols(), scaled.ncols());
        let information = gram(scaled) * depth + &bound * BOUNDED_PRECISION;
        let covariance = information.cholesky().map_or(bound / BOUNDED_PRECISION, |factor| factor.inverse());
        Self { covariance, depth }
    }

    /// Each type's standard error, multiplied by the square root of the library size.
    pub fn errors(&self) -> Vec<f64> {
        self.covariance.diagonal().iter().map(|variance| (variance * self.depth).sqrt()).collect()
    }

    /// The confusable pairs, worst first.
    pub fn confusable(&self, types: &Names) -> Vec<ConfusablePair> {
        let pair = |first: usize, second: usize| {
            let [one, other, both] = [(first, first), (second, second), (first, second)].map(|at| self.covariance[at]);
            ConfusablePair {
                types: [types[first].clone(), types[second].clone()],
                correlation: both / (one * other).sqrt(),
                standard_error: (one + other - 2.0 * both).max(0.0).sqrt() / 2.0,
            }
        };
        let mut pairs: Vec<ConfusablePair> = (0..types.len())
            .flat_map(|second| (0..second).map(move |first| pair(first, second)))
            .filter(|pair| pair.correlation < OPPOSED && pair.standard_error > TROUBLING_ERROR)
            .collect();
        pairs.sort_by(|first, second| second.standard_error.total_cmp(&first.standard_error));
        pairs
    }
}
