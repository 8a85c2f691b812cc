//! From each unit's rates to each group's, with the candidate variances of their difference.

use cellmosaic_numeric::stats::mean;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::COMMON_GENES;
use super::rates::Sample;
use super::regression::robust;
use crate::Replication;
use crate::inference::Candidates;
use crate::space::{Field, Tiles};

/// A usual coefficient of variation between units. It only sets weights, so a wrong one costs power and no more.
const USUAL_VARIATION: f64 = 0.2;
/// In a variance, every type has at least this share of the gene's mean rate.
const LEAST_RATE: f64 = 0.05;
/// A weighted mean that is worth fewer units than this is in effect one unit's.
const FEWEST_UNITS: f64 = 1.5;

/// A gene and a type.
pub(super) type Pair = (usize, usize);

/// One sample, on the scale of the others. Matrices are genes × types.
struct Unit<'a> {
    sample: &'a Sample,
    /// For each type, the factor that makes its usual gene as in the other samples.
    scales: DVector<f64>,
    /// The variances if the groups do not differ; infinite for a type that is not resolved.
    null_variances: DMatrix<f64>,
    /// Those at its own group's rates.
    own_variances: DMatrix<f64>,
}

impl Unit<'_> {
    fn rate(&self, pair: Pair) -> f64 {
        self.sample.rates[pair] * self.scales[pair.1]
    }

    fn sandwich(&self, pair: Pair) -> f64 {
        self.sample.sandwich[pair] * self.scales[pair.1].powi(2)
    }
}

/// The two groups, the baseline first. Matrices are genes × types.
pub(super) struct Pooled<'a> {
    units: [Vec<Unit<'a>>; 2],
    replication: Replication,
    /// Each gene's share of all the counts.
    pub(super) means: DVector<f64>,
    /// Each gene's variance over its mean.
    pub(super) dispersions: DVector<f64>,
    /// The rates over both groups, weighted so that they are independent of the difference.
    pub(super) level: DMatrix<f64>,
    pub(super) level_variance: DMatrix<f64>,
    pub(super) rates: [DMatrix<f64>; 2],
    /// The variances of those from sampling alone.
    pub(super) rate_variances: [DMatrix<f64>; 2],
    /// Types × types: the correlations of their errors.
    pub(super) correlations: [DMatrix<f64>; 2],
    /// The variance of the difference from sampling alone, if there is no difference.
    pub(super) variance: DMatrix<f64>,
    pub(super) is_replicated: DMatrix<bool>,
}

/// Each gene's share of the counts of `samples`, and its variance over its mean.
fn moments<'a>(samples: impl Iterator<Item = &'a Sample> + Clone) -> [DVector<f64>; 2] {
    // One count more keeps a gene that was not seen from having no variance.
    let totals = samples.clone().map(|sample| &sample.totals).sum::<DVector<f64>>().add_scalar(1.0);
    let scatter: DVector<f64> = samples.clone().map(|sample| &sample.scatter).sum();
    let dispersions = scatter.zip_map(&totals, |scatter, total| (scatter / total).max(1.0));
    [totals / samples.map(Sample::depth).sum::<f64>(), dispersions]
}

/// The quasi-Poisson variances of the rates of `sample`, if the true ones are `rates`.
fn variances(sample: &Sample, rates: &DMatrix<f64>, [means, dispersions]: &[DVector<f64>; 2]) -> DMatrix<f64> {
    let rates = rates.map_with_location(|gene, _, rate| (rate.max(0.0) + LEAST_RATE * means[gene]) * dispersions[gene]);
    let known = |_, cell_type: usize, variance| if sample.is_resolved[cell_type] { variance } else { f64::INFINITY };
    sample.poisson_variances(&rates).map_with_location(known)
}

/// The mean rates of `samples`, by their precisions, and each one's weight for each type.
fn precise_mean<'a>(samples: impl Iterator<Item = &'a Sample> + Clone) -> (DMatrix<f64>, Vec<DVector<f64>>) {
    let precision = |sample: &Sample| {
        let of_type = |index: usize, _, variance: f64| f64::from(sample.is_resolved[index]) / variance;
        sample.covariance.diagonal().map_with_location(of_type)
    };
    let total = samples.clone().map(precision).sum::<DVector<f64>>().add_scalar(f64::MIN_POSITIVE);
    let weights = Vec::from_iter(samples.clone().map(|sample| precision(sample).component_div(&total)));
    let weighted = |(sample, weights): (&Sample, &DVector<f64>)| {
        sample.rates.map_with_location(|_, cell_type, rate| rate * weights[cell_type])
    };
    (samples.zip(&weights).map(weighted).sum(), weights)
}

fn scales(sample: &Sample, level: &DMatrix<f64>, variances: &DMatrix<f64>) -> DVector<f64> {
    let common = level.nrows().min(COMMON_GENES);
    let of_type = |cell_type: usize| {
        if !sample.is_resolved[cell_type] {
            return 1.0;
        }
        let [rates, level, variances] =
            [&sample.rates, level, variances].map(|all| all.column(cell_type).rows(0, common).into_owned());
        let variances = variances.zip_map(&level, |variance, level| variance + (USUAL_VARIATION * level).powi(2));
        let design = DMatrix::from_columns(std::slice::from_ref(&level));
        (1.0 + robust(&design, &(rates - level), &variances, USUAL_VARIATION)[0]).clamp(0.1, 10.0).recip()
    };
    DVector::from_vec((0..level.ncols()).into_par_iter().map(of_type).collect())
}

fn correlations(samples: &[Sample]) -> DMatrix<f64> {
    let weighted =
        |(sample, weights): (&Sample, DVector<f64>)| sample.covariance.component_mul(&(&weights * weights.transpose()));
    let covariance: DMatrix<f64> = samples.iter().zip(precise_mean(samples.iter()).1).map(weighted).sum();
    let deviations = covariance.diagonal().map(|variance| variance.sqrt().max(1e-100));
    covariance.map_with_location(
        |row, column, value| if row == column { 1.0 } else { value / deviations[row] / deviations[column] },
    )
}

impl<'a> Pooled<'a> {
    pub(super) fn new(samples: &'a [Vec<Sample>; 2], replication: Replication) -> Self {
        let (overall, (level, weights)) = (moments(samples.iter().flatten()), precise_mean(samples.iter().flatten()));
        let units = samples.each_ref().map(|samples| {
            let (own, own_rates) = (moments(samples.iter()), precise_mean(samples.iter()).0);
            let unit = |sample: &'a Sample| {
                let null_variances = variances(sample, &level, &overall);
                let scales = scales(sample, &level, &null_variances);
                let scaled = |all: DMatrix<f64>| all.map_with_location(|_, index, value| value * scales[index].powi(2));
                let own_variances = scaled(variances(sample, &own_rates, &own));
                Unit { sample, null_variances: scaled(null_variances), own_variances, scales }
            };
            Vec::from_iter(samples.iter().map(unit))
        });
        let part = |(unit, weights): (&Unit<'_>, &DVector<f64>)| {
            let weighted = |_, index: usize, variance: f64| {
                if weights[index] > 0.0 { weights[index].powi(2) * variance } else { 0.0 }
            };
            unit.null_variances.map_with_location(weighted)
        };
        let ([means, dispersions], zeros) = (overall, level.map(|_| 0.0));
        let mut pooled = Self {
            level_variance: units.iter().flatten().zip(&weights).map(part).sum(),
            rates: [zeros.clone(), zeros.clone()],
            rate_variances: [zeros.clone(), zeros.clone()],
            correlations: samples.each_ref().map(|samples| correlations(samples)),
            is_replicated: zeros.map(|_| false),
            variance: zeros,
            units,
            replication,
            means,
            dispersions,
            level,
        };
        for cell_type in 0..pooled.level.ncols() {
            (0..pooled.level.nrows()).for_each(|gene| pooled.pool((gene, cell_type)));
        }
        pooled
    }

    fn is_paired(&self) -> bool {
        !matches!(self.replication, Replication::Unpaired(..))
    }

    /// Each unit's weight in its group; `None` if a group has no unit that resolves the type.
    fn weights(&self, pair: Pair) -> Option<[Vec<f64>; 2]> {
        let between = (USUAL_VARIATION * self.level[pair]).powi(2);
        let variance = |side: usize, unit: usize| self.units[side][unit].null_variances[pair] + between;
        let [versus, group] = [0, 1].map(|side| {
            let other = |unit: usize| if self.is_paired() { variance(1 - side, unit) } else { 0.0 };
            let weights =
                Vec::from_iter((0..self.units[side].len()).map(|unit| (variance(side, unit) + other(unit)).recip()));
            let total: f64 = weights.iter().sum();
            (total > 0.0).then(|| weights.iter().map(|weight| weight / total).collect())
        });
        Some([versus?, group?])
    }

    fn pool(&mut self, pair: Pair) {
        let Some(weights) = self.weights(pair) else { return };
        let (mut null, mut sandwich) = (0.0, 0.0);
        for (side, weights) in weights.iter().enumerate() {
            let sum = |term: &dyn Fn(&Unit<'_>, f64) -> f64| -> f64 {
                let used = self.units[side].iter().zip(weights).filter(|(_, weight)| **weight > 0.0);
                used.map(|(unit, &weight)| weight * term(unit, weight)).sum()
            };
            let own_sandwich = sum(&|unit, weight| weight * unit.sandwich(pair));
            let own = sum(&|unit, weight| weight * unit.own_variances[pair]).max(own_sandwich);
            null += sum(&|unit, weight| weight * unit.null_variances[pair]);
            sandwich += own_sandwich;
            self.rates[side][pair] = sum(&|unit, _| unit.rate(pair));
            self.rate_variances[side][pair] = own;
        }
        self.variance[pair] = null.max(sandwich);
        let has_enough = |weights: &Vec<f64>| FEWEST_UNITS * sum_of_squares(weights) <= 1.0;
        self.is_replicated[pair] = self.replication == Replication::OneSlide || weights.iter().all(has_enough);
    }

    pub(super) fn difference(&self, pair: Pair) -> f64 {
        self.rates[1][pair] - self.rates[0][pair]
    }

    /// The candidates are coefficients of variation of a unit's true rate about its group's.
    pub(super) fn between_units(&self, pair: Pair) -> Candidates {
        let weights = self.weights(pair).unwrap_or_default();
        let floor = self.level_variance[pair].sqrt();
        let rates = self.rates.each_ref().map(|rates| rates[pair].max(floor));
        // Each list has a mean of its own; an entry is a value, its sampling variance, and the square of its true size.
        let entry = |side: usize, unit: &Unit<'_>| [unit.rate(pair), unit.own_variances[pair], rates[side].powi(2)];
        let mut lists =
            Vec::from([0, 1].map(|side| Vec::from_iter(self.units[side].iter().map(|unit| entry(side, unit)))));
        if self.is_paired() {
            let within = |(versus, group): (&[f64; 3], &[f64; 3])| {
                [group[0] - versus[0], group[1] + versus[1], group[2] + versus[2]]
            };
            lists = vec![lists[0].iter().zip(&lists[1]).map(within).collect()];
        }
        lists.iter_mut().for_each(|list| list.retain(|entry| entry[1].is_finite()));
        let per_variation = mean(&rates).powi(2) * (sum_of_squares(&weights[0]) + sum_of_squares(&weights[1]));
        let variations = || [0.0].into_iter().chain((-12..=6).map(|power| 2_f64.powi(power)));
        Candidates {
            log_likelihoods: variations()
                .map(|variation| lists.iter().map(|list| restricted_likelihood(list, variation)).sum())
                .collect(),
            variances: variations().map(|variation| self.variance[pair] + variation * per_variation).collect(),
        }
    }

    /// The candidates are those of the type's [`field`].
    pub(super) fn in_space(&self, field: &Field, cell_type: usize, genes: &[usize]) -> Vec<Candidates> {
        let units = self.units.each_ref().map(|units| &units[0]);
        let tiles =
            Vec::from_iter(units.iter().flat_map(|unit| unit.sample.influences.iter().map(|tile| (*unit, tile))));
        let residuals = DMatrix::from_fn(tiles.len(), genes.len(), |tile, index| {
            let ((unit, influences), pair) = (tiles[tile], (genes[index], cell_type));
            // Against their own scatter, the tiles show only correlation. Counts with no noise have none.
            let scatter = (units[0].sandwich(pair) + units[1].sandwich(pair)).max(0.25 * self.variance[pair]);
            influences[pair] * unit.scales[cell_type] / scatter.sqrt()
        });
        let log_likelihoods = field.log_likelihoods(&residuals);
        let candidates = |(index, &gene): (usize, &usize)| Candidates {
            log_likelihoods: log_likelihoods.column(index).iter().copied().collect(),
            variances: field.inflations.iter().map(|inflation| inflation * self.variance[(gene, cell_type)]).collect(),
        };
        genes.iter().enumerate().map(candidates).collect()
    }
}

/// The fields by which one type's rate of a gene may vary over the two regions of a slide.
pub(super) fn field(tiles: &Tiles, samples: &[Vec<Sample>; 2], cell_type: usize) -> Field {
    let weight = |side: usize, place: usize| samples[side][0].filter[(cell_type, place)];
    let variances = tiles.sums(|side, place| weight(side, place).powi(2) * samples[side][0].rna.column(place).sum());
    tiles.field(&variances, &tiles.sums(|side, place| weight(side, place) * samples[side][0].rna[(cell_type, place)]))
}

fn sum_of_squares(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum()
}

/// The logarithm of the likelihood of normal values whose one mean is not known.
fn restricted_likelihood(entries: &[[f64; 3]], variation: f64) -> f64 {
    let weighted = || entries.iter().map(|[value, variance, size]| (value, (variance + variation * size).recip()));
    let total: f64 = weighted().map(|(_, weight)| weight).sum();
    let mean = weighted().map(|(value, weight)| value * weight).sum::<f64>() / total;
    -(total.ln() + weighted().map(|(value, weight)| weight * (value - mean).powi(2) - weight.ln()).sum::<f64>()) / 2.0
}
