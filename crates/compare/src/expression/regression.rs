//! Regression across genes, most of which have not changed.

use cellmosaic_numeric::stats::median;
use cellmosaic_numeric::{View, gram};
use nalgebra::{DMatrix, DVector};

/// The square of the width of Cauchy's weights at which 95% of the efficiency is kept.
const WIDTH: f64 = 5.69;
/// The median of the square of a standard normal variable.
const MEDIAN_SQUARE: f64 = 0.455;
const STEPS: usize = 6;

/// The coefficients of the genes × terms `design`, with Cauchy's loss and normal priors of deviation `spread` about 0.
pub(super) fn robust(
    design: &DMatrix<f64>,
    values: &DVector<f64>,
    variances: &DVector<f64>,
    spread: f64,
) -> DVector<f64> {
    let (mut roots, mut coefficients) =
        (variances.map(|variance| variance.sqrt().recip()), DVector::zeros(design.ncols()));
    for _ in 0..STEPS {
        let weighted = design.map_with_location(|gene, _, value| value * roots[gene] * spread);
        let precision = gram(View::from(&weighted)) + DMatrix::identity(design.ncols(), design.ncols());
        let Some(factor) = precision.cholesky() else { break };
        coefficients = factor.solve(&weighted.tr_mul(&values.component_mul(&roots))) * spread;
        let squares = (values - design * &coefficients).zip_map(variances, |error, variance| error * error / variance);
        let scale = (median(squares.clone().as_mut_slice()) / MEDIAN_SQUARE).max(1.0);
        roots = squares.zip_map(variances, |square, variance| (variance * (scale + square / WIDTH)).sqrt().recip());
    }
    coefficients
}
