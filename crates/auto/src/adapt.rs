//! Learning each type's profile on the slides, by EM on a sample of their spots.

use cellmosaic_core::{Convergence, Result, Run};
use cellmosaic_counts::bulk::{self, Bulk, DEGREES_OF_FREEDOM};
use cellmosaic_numeric::stats::median;
use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::constants::Constants;
use crate::dictionary::Dictionary;
use crate::programme::{SlideFit, with_programme};
use crate::rows::Rows;
use crate::sample::Sample;
use crate::states::States;
use crate::stop::Stop;
use crate::weights::{GeneWeights, Scatter, add_scatter, inexactness};

/// The rounds after which the genes are weighed again. Gene-by-type factors wait for the first, and the test of
/// convergence for the last.
const REWEIGHINGS: [usize; 3] = [2, 6, 11];
const LEAST_TEMPERING: f64 = 0.05;

/// The reference on the genes of the panel.
pub(crate) struct Prior<'a> {
    pub(crate) states: &'a States,
    /// Genes × types, as is the next.
    pub(crate) profiles: &'a DMatrix<f64>,
    pub(crate) sampling_errors: &'a DMatrix<f64>,
}

/// What was learned from the samples.
pub(crate) struct Adapted {
    /// Genes × types.
    pub(crate) factors: Rows,
    pub(crate) gene_weights: Vec<f32>,
    /// How many more counts a cell of each type has in these genes than the gene factors' median would give it.
    pub(crate) size_factors: Vec<f32>,
    pub(crate) spread: f64,
    pub(crate) dispersion: f64,
    pub(crate) slides: Vec<SlideFit>,
    pub(crate) convergence: Convergence,
}

/// Learns from one sample of each slide.
pub(crate) fn adapt(
    samples: Vec<Sample>,
    prior: &Prior<'_>,
    stop: Stop,
    constants: &Constants,
    run: &Run,
) -> Result<Adapted> {
    let (states, mut totals) = (prior.states, vec![0.0; prior.profiles.nrows()]);
    for sample in &samples {
        totals.iter_mut().zip(sample.gene_totals()).for_each(|(total, part)| *total += f64::from(part));
    }
    let bulk = bulk::fit(prior.profiles, &totals);
    let weights = GeneWeights::new(&totals, prior.profiles, prior.sampling_errors, constants);
    let (mut factors, mut gene_weights) = (Factors::new(&totals, &bulk, prior, constants), weights.first());

    // Mostly even: the summed counts say little of a rare type, and EM is slow to raise a share from near zero.
    let (even, mixture) = (states.even_shares(), &bulk.mixture / bulk.mixture.sum());
    let start = |state: usize| 2.0 * even[state] + mixture[states.owners[state]] as f32 * states.frequencies[state];
    let start = with_programme((0..states.len()).map(start).collect());
    let mut slides =
        Vec::from_iter(samples.into_iter().map(|sample| SlideFit::new(sample, &start, states.n_types, constants)));
    slides.iter_mut().for_each(|slide| slide.sample.weigh(&gene_weights));
    let n_spots = slides.iter().map(|slide| slide.loads.len()).sum();

    let mut convergence = Convergence::after(0, false);
    let dispersion = loop {
        let round = convergence.steps;
        run.report("platform effect", round, stop.max_steps)?;
        let mut dictionary = Dictionary::new(states, &factors.whole(), &gene_weights);
        let (mut attributed, mut loads, mut squared_change) = (None::<Rows>, vec![0.0; states.len()], 0.0);
        for slide in &mut slides {
            let found = slide.round(&mut dictionary, states);
            squared_change += found.squared_change;
            loads.iter_mut().zip(slide.loads.weighted_sum(|_| 1.0)).for_each(|(sum, load)| *sum += load as f32);
            match &mut attributed {
                Some(sums) => sums.values_mut().iter_mut().zip(found.attributed.values()).for_each(|(a, b)| *a += b),
                None => attributed = Some(found.attributed),
            }
        }
        convergence.steps += 1;
        convergence.converged = round > REWEIGHINGS[2] && stop.is_met(squared_change, n_spots);
        let is_last = convergence.converged || convergence.steps >= stop.max_steps;
        if is_last || REWEIGHINGS.contains(&round) {
            let mut scatter = vec![Scatter::default(); totals.len()];
            for slide in &slides {
                dictionary.set_programme(&slide.profile);
                add_scatter(&mut scatter, &slide.sample, &dictionary, &slide.loads);
            }
            let (refined, dispersion) = weights.refined(&scatter, constants);
            if is_last {
                break dispersion;
            }
            // In few counts a wrong model does not show as overdispersion.
            let unseen = constants.half_excess * n_spots as f64 / totals.iter().sum::<f64>() / constants.marker_level;
            factors.tempering = inexactness(dispersion - 1.0 + unseen, constants).powi(2).max(LEAST_TEMPERING);
            gene_weights = refined;
            slides.iter_mut().for_each(|slide| slide.sample.weigh(&gene_weights));
        }
        if let Some(attributed) = &attributed {
            factors.update(attributed, &dictionary.table, &loads, &gene_weights, round >= REWEIGHINGS[0]);
        }
    };
    let size_factors = factors.size_factors(&gene_weights);
    let spread = bulk.spread;
    Ok(Adapted { factors: factors.whole(), gene_weights, size_factors, spread, dispersion, slides, convergence })
}

/// Gamma-Poisson estimates of a factor *m* for each gene, times a factor *d* for each gene and type.
///
/// The priors grow with the counts. Left to a likelihood that takes every molecule as independent evidence, a rare
/// type would be bent to fit the variation within a common one.
struct Factors<'a> {
    by_gene: Vec<f32>,
    by_type: Rows,
    /// The part of the pseudo-count of each *d* that the reference sets.
    firmness: Rows,
    totals: &'a [f64],
    spread: f64,
    /// Near 0 where the model is exact: the counts then mean what they say of *m*, and there is no need of *d*.
    tempering: f64,
    prior: &'a Prior<'a>,
    constants: &'a Constants,
}

impl<'a> Factors<'a> {
    fn new(totals: &'a [f64], bulk: &Bulk, prior: &'a Prior<'a>, constants: &'a Constants) -> Self {
        let n_types = prior.states.n_types;
        let firmness = Rows::build(totals.len(), n_types, |gene, row| {
            let (rates, errors) = (prior.profiles.row(gene), prior.sampling_errors.row(gene));
            let highest = rates.max();
            for ((firmness, rate), error) in row.iter_mut().zip(&rates).zip(&errors) {
                *firmness = ((rate / highest).sqrt() / (1.0 + constants.type_prior_sampling * error)) as f32;
            }
        });
        let by_gene = bulk.ratios.iter().map(|&ratio| ratio as f32).collect();
        let by_type = Rows::build(totals.len(), n_types, |_, row| row.fill(1.0));
        Self { by_gene, by_type, firmness, totals, spread: bulk.spread, tempering: 1.0, prior, constants }
    }

    fn whole(&self) -> Rows {
        Rows::build(self.by_type.len(), self.by_type.width(), |gene, row| {
            row.iter_mut().zip(self.by_type.row(gene)).for_each(|(factor, own)| *factor = self.by_gene[gene] * own);
        })
    }

    /// The M step. `attributed` and `rates` are genes × states, and `loads` is summed over the spots.
    fn update(&mut self, attributed: &Rows, rates: &Rows, loads: &[f32], gene_weights: &[f32], by_type: bool) {
        let (states, constants) = (self.prior.states, self.constants);
        let by_owner = |term: &(dyn Fn(usize, &mut [f32]) + Sync)| Rows::build(rates.len(), states.n_types, term);
        let ranges = states.ranges();
        let seen = by_owner(&|gene, sums| {
            let counts = attributed.row(gene);
            sums.iter_mut().zip(&ranges).for_each(|(sum, own)| *sum = counts[own.clone()].iter().sum());
        });
        let expected = by_owner(&|gene, sums| {
            let terms = states.owners.iter().zip(rates.row(gene)).zip(loads);
            terms.for_each(|((&owner, rate), load)| sums[owner] += rate * load);
        });
        let changes = self.update_genes(&seen, &expected);
        if !by_type {
            return;
        }
        let mean_load = loads.iter().sum::<f32>() / states.n_types as f32;
        let commonness = ranges.iter().map(|own| (loads[own.clone()].iter().sum::<f32>() / mean_load).sqrt());
        let (commonness, firmness) = (Vec::from_iter(commonness), &self.firmness);
        self.by_type.update(|gene, factors| {
            let weight = f64::from(gene_weights[gene]);
            let counts = (weight.recip() + constants.type_prior * self.totals[gene] / self.tempering) as f32;
            let (seen, expected, firmness) = (seen.row(gene), expected.row(gene), firmness.row(gene));
            for (index, factor) in factors.iter_mut().enumerate() {
                let pseudo_count = counts * firmness[index] * commonness[index] + f32::EPSILON;
                *factor = (seen[index] + pseudo_count) / (expected[index] * changes[gene] / *factor + pseudo_count);
            }
        });
    }

    /// Steps *m* under Student's t, so that a few genes may go anywhere. Returns the change in each gene's mean.
    fn update_genes(&mut self, seen: &Rows, expected: &Rows) -> Vec<f32> {
        let sums = |gene: usize| {
            let [seen, expected] = [seen, expected].map(|table| f64::from(table.row(gene).iter().sum::<f32>()));
            (seen, expected / f64::from(self.by_gene[gene]))
        };
        let sums: Vec<(f64, f64)> = (0..seen.len()).into_par_iter().map(sums).collect();
        let log_ratios = Vec::from_iter(sums.iter().map(|(seen, expected)| ((seen + 2.0) / (expected + 2.0)).ln()));
        // The spots' loads take over whatever all genes have in common.
        let centre = median(&mut log_ratios.clone());
        let (level, mean_total) = (centre.exp(), self.totals.iter().sum::<f64>() / sums.len() as f64);
        let step = |((factor, (seen, expected)), log_ratio): ((&mut f32, (f64, f64)), f64)| {
            let variance = self.spread.powi(2) + (log_ratio - centre).powi(2) / (DEGREES_OF_FREEDOM - 1.0);
            let pseudo_count = 1.0 + self.tempering * self.constants.gene_prior * mean_total / variance;
            let last = std::mem::replace(factor, ((seen + pseudo_count) / (expected * level + pseudo_count)) as f32);
            *factor / last * level as f32
        };
        self.by_gene.iter_mut().zip(sums).zip(log_ratios).map(step).collect()
    }

    /// A gene's factor is the platform's, and says nothing of a cell's size. A type's own factors only reshape it.
    fn size_factors(&self, gene_weights: &[f32]) -> Vec<f32> {
        let of_type = |index: usize| {
            let mut sums = [0.0; 4];
            for (gene, rate) in self.prior.profiles.column(index).iter().enumerate() {
                let [common, own, weight] =
                    [self.by_gene[gene], self.by_type.row(gene)[index], gene_weights[gene]].map(f64::from);
                let terms = [1.0, common * own, weight * common, weight * common * own];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += rate * term);
            }
            (sums[1] / sums[0] * sums[2] / sums[3]) as f32
        };
        (0..self.by_type.width()).map(of_type).collect()
    }
}
