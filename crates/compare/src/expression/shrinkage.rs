//! One gene's fold changes in all types together.

use nalgebra::{DMatrix, DVector};

use super::pooling::Pooled;

/// The scales of Student's priors, in natural logarithms, on the change that all types share and on a type's own.
const SHARED: f64 = 0.5;
const OWN: f64 = 0.25;
const FREEDOM: f64 = 3.0;
/// The deviation of the normal prior on a type's log rate about the gene's mean.
const LEVEL: f64 = 1.5;
const MOST_STEPS: usize = 30;
const TOLERANCE: f64 = 0.01;

/// The posterior mode and deviation of each type's log fold change; `None` for a type with no rates.
///
/// `inflations` are the variances of the types' differences over those from sampling alone.
pub(super) fn changes(pooled: &Pooled<'_>, gene: usize, inflations: &[f64]) -> Vec<Option<[f64; 2]>> {
    let types = Vec::from_iter((0..inflations.len()).filter(|&index| pooled.variance[(gene, index)] > 0.0));
    // On the scale of the gene's mean, the numbers are near 1.
    let mean = pooled.means[gene];
    let of_gene =
        |all: &DMatrix<f64>| DVector::from_iterator(types.len(), types.iter().map(|&index| all[(gene, index)]));
    let rates = pooled.rates.each_ref().map(|rates| of_gene(rates) / mean);
    let errors = pooled.rate_variances.each_ref().map(|variances| of_gene(variances).map(|value| value.sqrt() / mean));
    let starts = [0, 1].map(|side| rates[side].zip_map(&errors[side], |rate, error| rate.max(0.0) + error.min(0.3)));
    let beyond = |&index: &usize| (inflations[index] - 1.0).max(0.0) * pooled.variance[(gene, index)] / (mean * mean);
    let beyond_sampling = Vec::from_iter(types.iter().map(beyond));
    let precisions = [0, 1].map(|side| {
        let correlations = pooled.correlations[side].select_rows(&types).select_columns(&types);
        let mut covariance = correlations.component_mul(&(&errors[side] * errors[side].transpose()));
        for index in 0..types.len() {
            let part = (1.0 + (starts[1 - side][index] / starts[side][index]).powi(2)).recip();
            // No count model is so right that types which the spots barely tell apart have a sum without error.
            covariance[(index, index)] = 1.001 * covariance[(index, index)] + part * beyond_sampling[index];
        }
        covariance.cholesky().map(|factor| factor.inverse())
    });
    let mut found = vec![None; inflations.len()];
    if let [Some(versus), Some(group)] = precisions {
        let changes = mode(&rates, &[versus, group], starts.map(|start| start.map(f64::ln)));
        types.iter().zip(changes.into_iter().flatten()).for_each(|(&index, change)| found[index] = Some(change));
    }
    found
}

/// Gauss-Newton steps on the two groups' log rates, with Student's priors as normal ones whose variances follow.
fn mode(
    rates: &[DVector<f64>; 2],
    precisions: &[DMatrix<f64>; 2],
    mut logs: [DVector<f64>; 2],
) -> Option<Vec<[f64; 2]>> {
    let size = rates[0].len();
    // They start wide, so that a large change is not taken for noise.
    let (mut shared_variance, mut own_variances) = (4.0, DVector::from_element(size, 0.5));
    let mut steps = 0;
    loop {
        let own = own_variances.map(f64::recip);
        let total = 1.0 / shared_variance + own.sum();
        let of_changes = DMatrix::from_diagonal(&own) - &own * own.transpose() / total;
        let (mut curvature, mut gradient) = (DMatrix::zeros(2 * size, 2 * size), DVector::zeros(2 * size));
        let of_levels = DMatrix::identity(size, size) / (4.0 * LEVEL * LEVEL);
        let (same, across) = (&of_levels + &of_changes, of_levels - of_changes);
        for side in 0..2 {
            let means = logs[side].map(f64::exp);
            let of_data = precisions[side].map_with_location(|row, column, value| value * means[row] * means[column]);
            curvature.view_mut((side * size, side * size), (size, size)).copy_from(&(of_data + &same));
            curvature.view_mut((side * size, (1 - side) * size), (size, size)).copy_from(&across);
            let pull = (&precisions[side] * (&rates[side] - &means)).component_mul(&means);
            gradient.rows_mut(side * size, size).copy_from(&(pull - &same * &logs[side] - &across * &logs[1 - side]));
        }
        let factor = curvature.cholesky()?;
        let step = factor.solve(&gradient);
        let length = step.amax();
        for (side, logs) in logs.iter_mut().enumerate() {
            *logs += step.rows(side * size, size) / length.max(1.0);
        }
        let changes = &logs[1] - &logs[0];
        steps += 1;
        if (length < TOLERANCE && steps > 1) || steps == MOST_STEPS {
            let covariance = factor.inverse();
            let variance = |one: usize, other: usize| {
                covariance[(one, one)] + covariance[(other, other)] - 2.0 * covariance[(one, other)]
            };
            return Some((0..size).map(|index| [changes[index], variance(index, size + index).sqrt()]).collect());
        }
        let shared = own.dot(&changes) / total;
        shared_variance = SHARED * SHARED + shared * shared / FREEDOM;
        own_variances = changes.map(|change| OWN * OWN + (change - shared).powi(2) / FREEDOM);
    }
}
