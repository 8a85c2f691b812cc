//! A first platform effect, from the summed counts of all spots.

use cellmosaic_numeric::{gram, stats::median};
use nalgebra::{DMatrix, DVector};

/// Of Student's t, the prior of the genes' log factors.
pub const DEGREES_OF_FREEDOM: f64 = 4.0;
const MOST_STEPS: usize = 30;
/// The spread stays at 1 for this many steps, while the weights are still far off.
const WARM_UP: usize = 4;
const TOLERANCE: f64 = 0.01;
const LEAST_SPREAD: f64 = 0.04;
const SD_PER_MEDIAN_DEVIATION: f64 = 1.4826;
/// The logarithm of a smaller total says more about counting noise than about the platform.
const WELL_COUNTED: f64 = 10.0;

/// How the summed counts differ from the mixture of the profiles that comes nearest to them.
pub struct Bulk {
    /// Observed over expected for each gene, drawn towards 1 where counts are few.
    pub ratios: Vec<f64>,
    /// The robust standard deviation of the log ratios, less counting noise.
    pub spread: f64,
    /// Each type's part of that mixture, in the units of its profile.
    pub mixture: DVector<f64>,
}

impl Bulk {
    /// The share of an even mixture's squared error, in the genes that tell the types apart, that the fitted mixture
    /// removes. Near 1 the sums speak of the composition, and near 0 of the platform.
    pub fn explained(&self, profiles: &DMatrix<f64>, totals: &[f64]) -> f64 {
        let (floor, sizes) = (0.1 / totals.len() as f64, profiles.row_sum());
        let [observed, fitted, even] =
            [DVector::from_column_slice(totals), profiles * &self.mixture, profiles.column_sum()]
                .map(|sums| (&sums / sums.sum()).add_scalar(floor));
        let [mut left, mut before] = [0.0; 2];
        for (gene, rates) in profiles.row_iter().enumerate() {
            let shares = rates.component_div(&sizes);
            let weight = observed[gene].sqrt() * shares.variance().sqrt() / (shares.mean() + floor);
            left += weight * (observed[gene] / fitted[gene]).ln().powi(2);
            before += weight * (observed[gene] / even[gene]).ln().powi(2);
        }
        if left < before { 1.0 - left / before } else { 0.0 }
    }
}

/// Fits the log totals under Student's t, with a unit normal prior on the log weights about their mean.
pub fn fit(profiles: &DMatrix<f64>, totals: &[f64]) -> Bulk {
    let n_types = profiles.ncols();
    let observed = DVector::from_iterator(totals.len(), totals.iter().map(|total| total + 0.5));
    let start = DVector::from_element(n_types, (observed.sum() / profiles.sum()).ln());
    let centring = DMatrix::identity(n_types, n_types).add_scalar(-1.0 / n_types as f64);
    let (mut log_weights, mut spread, mut jacobian) = (start, 1.0, profiles.clone());
    for step in 0..MOST_STEPS {
        let weights = log_weights.map(f64::exp);
        let means = profiles * &weights;
        let residuals = observed.zip_map(&means, |observed, mean| (observed / mean).ln());
        if step >= WARM_UP {
            spread = robust_spread(&observed, &means, &residuals);
        }
        let root_precisions = residuals.zip_map(&observed, |residual, observed| {
            let variance = spread * spread + observed.recip();
            ((DEGREES_OF_FREEDOM + 1.0) / (DEGREES_OF_FREEDOM * variance + residual * residual)).sqrt()
        });
        let scales = root_precisions.component_div(&means);
        for ((mut column, profile), weight) in jacobian.column_iter_mut().zip(profiles.column_iter()).zip(&weights) {
            column.zip_zip_apply(&profile, &scales, |entry, rate, scale| *entry = weight * rate * scale);
        }
        let slope = jacobian.tr_mul(&residuals.component_mul(&root_precisions)) - &centring * &log_weights;
        let Some(curvature) = (gram(&jacobian) + &centring).cholesky() else { break };
        let change = curvature.solve(&slope);
        log_weights += &change / change.amax().max(1.0);
        if step > WARM_UP && change.dot(&weights.component_mul(&change)) < TOLERANCE.powi(2) * weights.sum() {
            break;
        }
    }
    let mixture = log_weights.map(f64::exp);
    let (means, prior_counts) = (profiles * &mixture, spread.powi(-2));
    let ratio = |(total, mean): (&f64, &f64)| (total + prior_counts) / (mean + prior_counts);
    Bulk { ratios: totals.iter().zip(&means).map(ratio).collect(), spread, mixture }
}

fn robust_spread(observed: &DVector<f64>, means: &DVector<f64>, residuals: &DVector<f64>) -> f64 {
    let level = |gene: usize| (observed[gene] + means[gene]) / 2.0;
    let least = WELL_COUNTED.min(median(&mut Vec::from_iter((0..means.len()).map(level))).max(observed.mean()));
    let genes: Vec<usize> = (0..means.len()).filter(|&gene| level(gene) >= least).collect();
    let deviation = median(&mut Vec::from_iter(genes.iter().map(|&gene| residuals[gene].abs())));
    let noise = median(&mut Vec::from_iter(genes.iter().map(|&gene| level(gene).recip())));
    ((SD_PER_MEDIAN_DEVIATION * deviation).powi(2) - noise).max(LEAST_SPREAD.powi(2)).sqrt()
}
