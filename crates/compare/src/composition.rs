//! Whether a type is commoner in one group than in another.

use std::f64::consts::LN_2;

use cellmosaic_core::{Composition, Note, Positions, Result, Run};
use cellmosaic_numeric::stats::{mean, q_values, variance};
use nalgebra::DMatrix;

use crate::design::Plan;
use crate::inference::{Candidates, Noise, logarithmic_mean};
use crate::space::Tiles;
use crate::{Contrast, Design, Replication};

/// A smaller mean counts as this in a ratio, which so stays finite.
const LEAST_SHARE: f64 = 1e-4;
/// The weight of the even prior on the noise. Types are few and their errors are linked, so they must not outweigh it.
const PRIOR_TYPES: f64 = 10.0;

/// The test of one type's proportion in one contrast.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TypeChange {
    /// The contrast, as an index into [`CompositionTest::contrasts`].
    pub contrast: usize,
    /// The type.
    pub cell_type: String,
    /// Its mean proportion in the group, with all units weighted equally.
    pub mean_group: f64,
    /// Its mean proportion in the baseline.
    pub mean_versus: f64,
    /// log₂(`mean_group` / `mean_versus`), with each mean raised to at least 0.0001.
    pub log2_ratio: f64,
    /// The 95% confidence interval of `log2_ratio`.
    pub interval: [f64; 2],
    /// The two-sided p-value.
    pub p: f64,
    /// The Benjamini–Hochberg adjusted p-value (false discovery rate), over all the rows.
    pub q: f64,
}

/// Differential abundance: tests whether each type's proportion differs between groups of spots.
///
/// Proportions sum to 1, so an increase in one type lowers all the others. A ratio compares proportions, not cell
/// densities.
///
/// **With replicate units**, such as patients, each unit contributes one mean proportion to each group that it holds.
/// The statistic is logit(mean of the group) − logit(mean of the baseline). Its variance is the larger of the jackknife
/// estimate and the estimate from the units' own logits, paired if the design is paired. Variances are moderated across
/// types by empirical Bayes, as in propeller (Phipson et al. 2022, Bioinformatics 38:4720).
///
/// **On one slide**, the statistic is the difference of the two regions' means. Spatial correlation is modelled as a
/// Matérn random field, and the test averages over the posterior of the field's range and variance, given the variation
/// within the regions.
///
/// ```
/// use cellmosaic_compare::{CompositionTest, Design};
/// use cellmosaic_core::{Composition, Groups, Names, Run, Shares, Status, Table, nalgebra::DMatrix};
///
/// // Six patients with 50 spots each. T cells are about 20% in the first three, and 40% in the others.
/// let t_cells = [0.19, 0.22, 0.2, 0.41, 0.37, 0.43];
/// let shares = DMatrix::from_fn(300, 2, |spot, column| [t_cells[spot / 50], 1.0 - t_cells[spot / 50]][column]);
/// let shares = Table::new(shares, Names::numbered("spot", 300), ["T", "other"])?;
/// let composition = Composition::new(shares.clone(), Shares::Cells, shares, vec![Status::Fitted; 300]);
///
/// let design = Design::new((0..300).map(|spot| Some(if spot < 150 { "control" } else { "treated" })))?
///     .with_units(Groups::from_labels((0..300).map(|spot| (spot / 50).to_string())))?;
/// let found = &CompositionTest::new(&composition, &design, &Run::default())?.rows[0];
/// assert!(found.interval[0] < 1.0 && 1.0 < found.interval[1] && found.q < 0.01);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CompositionTest {
    /// The contrasts that could be tested.
    pub contrasts: Vec<Contrast>,
    /// One row for each type in each contrast.
    pub rows: Vec<TypeChange>,
    /// How each contrast is replicated, and why any others could not be tested.
    pub notes: Vec<Note>,
}

/// One type's means on the two sides, and the difference that is tested.
struct Estimate {
    means: [f64; 2],
    difference: f64,
    /// The slope of the logarithm of a share against the scale of the difference.
    slope: f64,
}

impl CompositionTest {
    /// Tests every type in every contrast of `design`, on the fitted spots.
    ///
    /// # Errors
    /// If the design does not have one label for each spot, no contrast is replicated, or the run is cancelled.
    pub fn new(composition: &Composition, design: &Design, run: &Run) -> Result<Self> {
        composition.proportions.check_entries("proportion", "from 0 to 1", |share| (0.0..1.001).contains(&share))?;
        let (plans, notes) = design.plans(composition)?;
        let columns = Vec::from_iter((0..composition.types().len()).map(|index| composition.proportions.column(index)));
        let mut rows = Vec::new();
        for (contrast, plan) in plans.iter().enumerate() {
            run.report("comparing types", contrast, plans.len())?;
            let (estimates, candidates) = match (plan.contrast.replication, &design.positions) {
                (Replication::OneSlide, Some(positions)) => in_space(&columns, plan, positions),
                _ => columns.iter().map(|shares| between_units(shares, plan)).unzip(),
            };
            for ((estimate, noise), name) in
                estimates.iter().zip(Noise::learn(candidates, PRIOR_TYPES)).zip(composition.types().iter())
            {
                let [versus, group] = estimate.means.map(|mean| mean.max(LEAST_SHARE));
                let log2_ratio = (group / versus).log2();
                // Scaled as the estimate is, the interval leaves out 0 just when p < 0.05.
                let is_flat = log2_ratio.abs() < 1e-6;
                let scale = if is_flat { estimate.slope / LN_2 } else { log2_ratio / estimate.difference };
                let margin = noise.margin() * scale;
                rows.push(TypeChange {
                    contrast,
                    cell_type: name.clone(),
                    mean_group: estimate.means[1],
                    mean_versus: estimate.means[0],
                    log2_ratio,
                    interval: [log2_ratio - margin, log2_ratio + margin],
                    p: if is_flat { 1.0 } else { noise.p_value(estimate.difference) },
                    q: 1.0,
                });
            }
        }
        let adjusted = q_values(&Vec::from_iter(rows.iter().map(|row| row.p)));
        rows.iter_mut().zip(adjusted).for_each(|(row, q)| row.q = q);
        Ok(Self { contrasts: plans.into_iter().map(|plan| plan.contrast).collect(), rows, notes })
    }
}

fn mean_over(shares: &[f64], spots: &[usize]) -> f64 {
    spots.iter().map(|&spot| shares[spot]).sum::<f64>() / spots.len() as f64
}

fn between_units(shares: &[f64], plan: &Plan) -> (Estimate, Candidates) {
    let of_units =
        plan.sides.each_ref().map(|units| Vec::from_iter(units.iter().map(|spots| mean_over(shares, spots))));
    let means = of_units.each_ref().map(|values| mean(values));
    // Half a spot more of the type, and of the others, keeps a few stray cells against none from being a vast change.
    let offset = 0.5 / plan.sides.iter().map(|units| units.iter().flatten().count()).min().unwrap_or(1) as f64;
    let logit = |share: f64| ((share + offset) / ((1.0 - share).max(0.0) + offset)).ln();
    let pseudovalues = [0, 1].map(|side| {
        let count = of_units[side].len() as f64;
        let without = |value: &f64| logit((count * means[side] - value).max(0.0) / (count - 1.0));
        Vec::from_iter(of_units[side].iter().map(|value| (count - 1.0) * without(value)))
    });
    let (jackknife, freedom) = variance_of_difference(pseudovalues, plan);
    // Shares are skewed, and the jackknife is too small in a study that happens to have no high unit.
    let logits = of_units.each_ref().map(|values| values.iter().map(|&value| logit(value)).collect());
    let observed = jackknife.max(variance_of_difference(logits, plan).0);
    let variances = Vec::from_iter((-50..=16).map(|step| (f64::from(step) / 3.0).exp()));
    let log_likelihood = |variance: &f64| -freedom / 2.0 * (variance.ln() + observed / variance);
    let estimate = Estimate { means, difference: logit(means[1]) - logit(means[0]), slope: (1.0 - means[0]).max(0.0) };
    (estimate, Candidates { log_likelihoods: variances.iter().map(log_likelihood).collect(), variances })
}

/// That of the means of the two sides' values, with Welch's degrees of freedom.
fn variance_of_difference([versus, group]: [Vec<f64>; 2], plan: &Plan) -> (f64, f64) {
    let parts = match plan.contrast.replication {
        Replication::Paired(_) => vec![group.iter().zip(&versus).map(|(group, versus)| group - versus).collect()],
        _ => vec![versus, group],
    };
    let of_mean = |values: &Vec<f64>| variance(values) / values.len() as f64;
    let total: f64 = parts.iter().map(of_mean).sum();
    let spread: f64 = parts.iter().map(|values| of_mean(values).powi(2) / (values.len() - 1) as f64).sum();
    // A type that never varies has none, and so teaches the others nothing.
    (total, if total > 1e-16 { total * total / spread } else { 0.0 })
}

fn in_space(columns: &[&[f64]], plan: &Plan, positions: &Positions) -> (Vec<Estimate>, Vec<Candidates>) {
    let regions = plan.sides.each_ref().map(|units| units[0].as_slice());
    let (tiles, weights) = (Tiles::new(positions, regions), regions.map(|spots| (spots.len() as f64).recip()));
    let field = tiles.field(&tiles.sums(|side, _| weights[side].powi(2)), &tiles.sums(|side, _| weights[side]));
    let of_type = |shares: &&[f64]| {
        let means = regions.map(|spots| mean_over(shares, spots));
        // Neighbours share the field, so the scatter within tiles is the independent noise.
        let (mut squares, mut freedom) = (0.0, 0.0);
        for (spots, members) in regions.iter().zip(&tiles.members) {
            for own in members {
                let values = Vec::from_iter(own.iter().map(|&place| shares[spots[place]]));
                squares += variance(&values) * (own.len() - 1) as f64;
                freedom += (own.len() - 1) as f64;
            }
        }
        let independent = (squares / freedom).max(LEAST_SHARE * LEAST_SHARE) * (weights[0] + weights[1]);
        let residuals = tiles.sums(|side, place| weights[side] * (shares[regions[side][place]] - means[side]));
        let residuals = DMatrix::from_columns(&[residuals / independent.sqrt()]);
        let candidates = Candidates {
            log_likelihoods: field.log_likelihoods(&residuals).data.into(),
            variances: field.inflations.iter().map(|inflation| inflation * independent).collect(),
        };
        let slope = logarithmic_mean(means.map(|mean| mean.max(LEAST_SHARE))).recip();
        (Estimate { means, difference: means[1] - means[0], slope }, candidates)
    };
    columns.iter().map(of_type).unzip()
}
