//! The RNA that no type of the reference explains.

use cellmosaic_core::{Matched, Result, Run, Signatures, Spots, Table};
use cellmosaic_numeric::stats::{highest, median, quantile};
use cellmosaic_numeric::{View, gram, multiply, product, vectorized};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use crate::survey::{Survey, sorted_once};

/// Beside the known types' markers, the search takes the genes that vary most, and those most in excess.
const VARIABLE_GENES: usize = 300;
const EXCESS_GENES: usize = 100;
const LEAST_SPREAD: f64 = 0.15;
/// A gene's factor in the fit of the known types is at most this many spreads, or it would hide a missing type.
const MOST_SPREADS: f64 = 1.5;
/// A fit that stops early leaves residuals that go together, as a missing type's do.
const FITTING_STEPS: usize = 24;
/// Their counts and fitted means stay in the second-level cache through all the steps.
const SPOTS_IN_A_TILE: usize = 64;
/// The squared coefficient of variation that is allowed for beyond counting noise, and the largest residual.
const SCATTER: f32 = 0.05;
const LARGEST_RESIDUAL: f32 = 8.0;
const MODULE_GENES: usize = 20;
const POWER_STEPS: usize = 8;
/// The share of the spots that is taken to hold none of the missing type.
const FREE_SPOTS: f64 = 0.05;

/// The RNA of each spot that no type of the reference explains, and the genes that account for it.
///
/// The known types are fitted to a sample of the spots, with a scale factor for each gene. The markers of a missing
/// type have residuals that are correlated across spots, which a platform effect does not cause. The 20 genes whose
/// residuals correlate most, with weights for their excess over the reference, form a module that gives each spot a
/// score. The residual counts are regressed on this score to estimate the unexplained fraction of each spot's RNA. That
/// fraction covers only the expression that distinguishes the missing type, so it is well below the type's proportion.
///
/// Only one module is found. It may be a cell state that the reference lacks, such as an interferon response, so look
/// at the genes as well as the map.
///
/// ```
/// use cellmosaic_checks::Unexplained;
/// use cellmosaic_core::Run;
/// use cellmosaic_eval::{Simulator, SyntheticCells};
///
/// let run = Run::default();
/// let signatures = SyntheticCells { genes: 300, types: 4, ..Default::default() }.signatures(&run)?;
/// let spots = Simulator { spots: 400, ..Default::default() }.simulate(&signatures, &run)?.spots;
/// let mean = |types: &[String]| {
///     Unexplained::find(&spots, &signatures.only_types(types.to_vec())?, &run).map(|found| found.shares.values().mean())
/// };
/// assert!(mean(&signatures.types()[1..])? > mean(signatures.types())?);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Unexplained {
    /// Spots × 1: the unexplained fraction of each spot's RNA.
    pub shares: Table,
    /// The genes of the module, by decreasing loading. `excess_share` is the gene's fraction of the unexplained RNA.
    /// `fold` is 1 + e / m, where e is the gene's excess over the fit in the spots with the most unexplained RNA, and m
    /// is its mean, both as fractions of the library size.
    pub genes: Table,
}

impl Unexplained {
    /// Looks for a type that `signatures` lack.
    ///
    /// # Errors
    /// If the spots and signatures cannot be [matched](Matched::new), or the run is cancelled.
    pub fn find(spots: &Spots, signatures: &Signatures, run: &Run) -> Result<Self> {
        Self::of_matched(&Matched::new(spots, signatures)?, run)
    }

    #[doc(hidden)]
    pub fn of_matched(matched: &Matched, run: &Run) -> Result<Self> {
        run.report("unexplained fraction", 0, 1)?;
        let search = Search::new(Survey::new(matched));
        let fitted = search.fit_known();
        let residuals = search.residuals(&fitted);
        let (loadings, strength) = search.module(&residuals);
        let Search { survey, genes, counts, .. } = &search;
        let usual = median(&mut Vec::from_iter(genes.iter().map(|&gene| survey.observed[gene])));
        let mut weights = vec![0.0; matched.n_genes()];
        for (&gene, &loading) in genes.iter().zip(&loadings) {
            weights[gene] =
                f64::from(loading).powi(2) / (survey.observed[gene] * (survey.observed[gene] + usual)).sqrt();
        }
        let score = |spot: usize| {
            let add = |[score, depth]: [f64; 2], (gene, count): (usize, f32)| {
                [score + weights[gene] * f64::from(count), depth + f64::from(count)]
            };
            let [score, depth] = matched.row(spot).fold([0.0; 2], add);
            score / depth
        };
        let scores: Vec<f64> = (0..matched.n_spots()).into_par_iter().map(score).collect();
        let mut sampled = Vec::from_iter(survey.spots.iter().map(|&spot| scores[spot]));

        // The rise with the score of each gene's counts beyond the fit, in a regression weighted by depth.
        let depths = DVector::from_column_slice(&survey.depths);
        let centred = DVector::from_column_slice(&sampled);
        let centred = centred.add_scalar(-centred.dot(&depths) / depths.sum());
        let (variation, of_module) = (centred.component_mul(&centred).dot(&depths), &residuals * &loadings);
        let (lead, centred) = (residuals.tr_mul(&of_module), centred.cast::<f32>());
        let least_lead = 3.0 * of_module.norm() / (sampled.len() as f32).sqrt();
        let slope = |column: usize| {
            let takes_part = variation > 0.0 && (loadings[column] > 0.0 || lead[column] > least_lead);
            if takes_part {
                (f64::from(counts.column(column).dot(&centred) - fitted.column(column).dot(&centred)) / variation)
                    .max(0.0)
            } else {
                0.0
            }
        };
        let slopes = Vec::from_iter((0..genes.len()).map(slope));
        let [base, peak] = [FREE_SPOTS, 1.0 - FREE_SPOTS].map(|level| quantile(&mut sampled, level));
        let total: f64 = slopes.iter().sum();
        // A smooth ceiling keeps the order of the spots.
        let share = |score: &f64| -(-strength * total * (score - base).max(0.0)).exp_m1();
        let shares = DMatrix::from_iterator(scores.len(), 1, scores.iter().map(share));

        let telling = (0..genes.len()).filter(|&column| strength * slopes[column] * f64::from(loadings[column]) > 0.0);
        let telling = highest(telling.map(|column| (column, f64::from(loadings[column]))), MODULE_GENES);
        let values = DMatrix::from_fn(telling.len(), 2, |row, figure| {
            let (slope, gene) = (slopes[telling[row]], genes[telling[row]]);

            [slope / total, 1.0 + slope * (peak - base) / survey.observed[gene]][figure]
        });
        let names = telling.iter().map(|&column| &matched.signatures().genes()[genes[column]]);
        let genes = Table::new(values, cellmosaic_core::Names::from_iter(names), ["excess_share", "fold"])?;
        Ok(Self { shares: matched.spot_table(shares, ["unexplained"])?, genes })
    }
}

/// The genes among which a missing type is sought.
struct Search<'a> {
    survey: Survey<'a>,
    genes: Vec<usize>,
    /// Sampled spots × genes.
    counts: DMatrix<f32>,
    /// Each gene's log excess over the mixture, beyond the usual gene's.
    excesses: Vec<f64>,
    spread: f64,
}

impl<'a> Search<'a> {
    fn new(survey: Survey<'a>) -> Self {
        let Survey { matched, observed, floor, depths, .. } = &survey;
        let (all, total, spread) = (0..matched.n_genes(), depths.iter().sum::<f64>(), survey.spread.max(LEAST_SPREAD));
        let abundant = highest(all.clone().map(|gene| (gene, observed[gene])), (all.len() / 3).max(20));
        let usual = median(&mut Vec::from_iter(abundant.iter().map(|&gene| survey.log_excess(gene))));
        let excesses = Vec::from_iter(all.clone().map(|gene| survey.log_excess(gene) - usual));
        let (mut squares, mut holders) = (vec![0.0; all.len()], vec![0_u32; all.len()]);
        for (&spot, depth) in survey.spots.iter().zip(depths) {
            let weight = (depth * total).recip();
            for (gene, count) in matched.row(spot) {
                squares[gene] += weight * f64::from(count * count);
                holders[gene] += 1;
            }
        }
        let variation = |gene: usize| {
            let (share, noise) = (observed[gene], observed[gene] * depths.len() as f64 / total);
            (gene, (squares[gene] - share * share - noise) * share.sqrt() / (share + floor).powi(2))
        };
        let seen = || all.clone().filter(|&gene| holders[gene] >= 5 && observed[gene] * total >= 10.0);
        let in_excess = seen().map(|gene| (gene, observed[gene].sqrt() * (excesses[gene] - spread)));
        let chosen = [highest(seen().map(variation), VARIABLE_GENES), highest(in_excess, EXCESS_GENES)];
        let genes = sorted_once(survey.markers.iter().chain(&chosen).flatten().copied());
        let excesses = genes.iter().map(|&gene| excesses[gene]).collect();
        Self { counts: survey.counts(&genes), survey, genes, excesses, spread }
    }

    /// Spots × genes: what the known types would give, by expectation–maximisation, with each gene scaled to its total.
    fn fit_known(&self) -> DMatrix<f32> {
        let Self { survey, genes, counts, excesses, .. } = self;
        let (usual, most) =
            (median(&mut Vec::from_iter(genes.iter().map(|&gene| survey.observed[gene]))), MOST_SPREADS * self.spread);
        let rates = DMatrix::from_fn(genes.len(), survey.mixture.len(), |row, column| {
            ((survey.profiles[(genes[row], column)] + 0.1 * survey.floor) * excesses[row].clamp(-4.0, most).exp())
                as f32
        });
        let weight =
            |row: usize| (most - excesses[row]).min(0.0).exp() / (1.0 + survey.observed[genes[row]] / usual).sqrt();
        let mut weighted = rates.map_with_location(|row, _, rate| rate * weight(row) as f32);
        weighted.column_iter_mut().for_each(|mut column| column /= column.sum());
        let even = 0.3 / survey.mixture.len() as f64;
        let fit_tile = |first: usize| {
            let counts = counts.rows(first, SPOTS_IN_A_TILE.min(counts.nrows() - first)).into_owned();
            let start = |spot: usize, column: usize| survey.depths[first + spot] * (survey.mixture[column] + even);
            let mut loads = DMatrix::from_fn(counts.nrows(), rates.ncols(), |spot, column| start(spot, column) as f32);
            let (mut ratios, mut updates) = (counts.clone(), loads.clone());
            for step in 0..FITTING_STEPS {
                multiply(&mut ratios, &loads, View::from(&rates).t());
                vectorized(
                    #[inline(always)]
                    || {
                        let entries = ratios.as_mut_slice().iter_mut().zip(counts.as_slice());
                        entries.for_each(|(mean, count)| *mean = count / (*mean + 1e-12));
                    },
                );
                multiply(&mut updates, &ratios, &weighted);
                // Going half as far again halves the steps that are needed.
                let further = |ratio: f32| if step < 2 { 1.0 } else { ratio.sqrt().min(1.5) };
                loads.zip_apply(&updates, |load, ratio| *load = (*load * ratio * further(ratio)).max(1e-6));
            }
            loads
        };
        let firsts = Vec::from_iter((0..counts.nrows()).step_by(SPOTS_IN_A_TILE));
        let tiles: Vec<DMatrix<f32>> = firsts.into_par_iter().map(fit_tile).collect();
        let load = |spot: usize, column: usize| tiles[spot / SPOTS_IN_A_TILE][(spot % SPOTS_IN_A_TILE, column)];
        let mut fitted = product(&DMatrix::from_fn(counts.nrows(), rates.ncols(), load), View::from(&rates).t());
        fitted
            .column_iter_mut()
            .zip(counts.column_iter())
            .for_each(|(mut means, counts)| means *= counts.sum() / means.sum());
        fitted
    }

    /// Spots × genes: centred Pearson residuals, over the root of the number of spots.
    fn residuals(&self, fitted: &DMatrix<f32>) -> DMatrix<f32> {
        let (mut residuals, Survey { depths, observed, .. }) = (fitted.clone(), &self.survey);
        for ((mut column, counts), &gene) in residuals.column_iter_mut().zip(self.counts.column_iter()).zip(&self.genes)
        {
            for ((mean, count), depth) in column.as_mut_slice().iter_mut().zip(counts.as_slice()).zip(depths) {
                // Halfway to the gene's mean, since a missing type's markers are fitted as nearly nothing.
                let level = 0.5 * (*mean + (depth * observed[gene]) as f32);
                let residual = (count - *mean) / (level + SCATTER * level * level + 1e-3).sqrt();
                *mean = residual.clamp(-LARGEST_RESIDUAL, LARGEST_RESIDUAL);
            }
            column.add_scalar_mut(-column.mean());
            column /= (depths.len() as f32).sqrt();
        }
        residuals
    }

    /// The loadings of the genes whose residuals go together most, by a truncated power iteration; and from 0 to 1,
    /// how far that is beyond chance.
    fn module(&self, residuals: &DMatrix<f32>) -> (DVector<f32>, f64) {
        let mut links = gram(residuals);
        let scales = links.diagonal().map(|variance| variance.sqrt().max(1.0).recip());
        let weights = links.diagonal().map_with_location(|row, _, variance| {
            scales[row]
                * variance.sqrt().min(2.0)
                * (self.excesses[row] / self.spread + 0.5).clamp(0.0, 4.0).sqrt() as f32
        });
        links.fill_diagonal(0.0);
        let weighted = links.map_with_location(|row, column, link| link * weights[row] * weights[column]);
        let pull = |links: &[f32]| f64::from(links.iter().map(|link| link.max(0.0).powi(2)).sum::<f32>());
        let seed = highest(weighted.as_slice().chunks(weights.len()).map(pull).enumerate(), 1)[0];
        let mut loadings = weighted.column(seed).map(|link| link.max(0.0));
        loadings[seed] = loadings.max().max(1e-6);
        for _ in 0..POWER_STEPS {
            let next = &weighted * &loadings;
            // Some of the old vector stays, or two genes would swap places for ever.
            let next = next.map(|loading| loading.max(0.0)) + &loadings * (0.3 * next.norm() / loadings.norm() + 1e-9);
            loadings.fill(0.0);
            let kept = highest(next.iter().map(|&loading| f64::from(loading)).enumerate(), MODULE_GENES);
            kept.into_iter().for_each(|gene| loadings[gene] = next[gene]);
            loadings.normalize_mut();
        }
        let scaled = loadings.component_mul(&scales);
        let found = f64::from(scaled.dot(&(links * &scaled)));
        let by_chance = 2.0 * (MODULE_GENES as f64 / residuals.nrows() as f64).sqrt();
        (loadings, if found > 0.0 { found * found / (found * found + by_chance * by_chance) } else { 0.0 })
    }
}
