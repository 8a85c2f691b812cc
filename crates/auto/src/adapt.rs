//! Learning how the slide's cell types differ from the reference's, and which genes to trust.

use cellmosaic_core::{Result, Run};
use cellmosaic_numeric::{dot, gram, product};
use rayon::prelude::*;

use crate::Constants;
use crate::bulk::Bulk;
use crate::dictionary::Dictionary;
use crate::kernel::sweep;
use crate::rows::Rows;
use crate::sample::Sample;
use crate::states::States;

const FIRST_STEPS: usize = 7;
const ROUNDS: usize = 12;
const STEPS_IN_A_ROUND: usize = 2;
/// The counts that hold every factor at its start, however small the slide.
const LEAST_ANCHOR: f32 = 3.0;
/// From `least_spread` to this much above it, the bulk's factors go from ignored to fully believed.
const SPREAD_RAMP: f64 = 0.4;
/// The spread at which the constants `type_anchor` and `type_anchor_mean` hold as they are.
const USUAL_SPREAD: f64 = 0.3;
const LEAST_SPREAD: f64 = 0.1;
/// A fitted gene scatters less than counting noise would, but not by more than this.
const LEAST_DISPERSION: f64 = 0.7;
/// A marker of a type that the sample lacks has no signal, but still shows that the type is absent.
const LEAST_SIGNAL_SHARE: f64 = 0.02;

/// What was learned from the sample.
pub(crate) struct Adapted {
    /// Genes × types.
    pub(crate) factors: Rows,
    pub(crate) gene_weights: Vec<f32>,
    pub(crate) dispersion: f64,
}

/// The share of the scatter about the fit that is not counting noise.
pub(crate) fn excess_share(dispersion: f64) -> f64 {
    1.0 - dispersion.max(1.0).recip()
}

pub(crate) fn adapt(
    sample: &mut Sample,
    states: &States,
    bulk: &Bulk,
    gene_weights: &[f32],
    effort: usize,
    constants: &Constants,
    run: &Run,
) -> Result<Adapted> {
    let mut factors = Factors::new(sample, states, bulk, gene_weights, constants);
    let mut dictionary = Dictionary::new(states, &factors.whole(), gene_weights);
    let mut shares = sample.start(&states.even_shares());
    let mut loads = sample.climb(&dictionary, &mut shares, effort * FIRST_STEPS);
    for round in 0..ROUNDS {
        run.report("platform effect", round, ROUNDS)?;
        factors.update(states, &dictionary, &sample.attribute(&dictionary, &loads), &loads);
        dictionary = Dictionary::new(states, &factors.whole(), gene_weights);
        loads = sample.climb(&dictionary, &mut shares, effort * STEPS_IN_A_ROUND);
    }
    let scatter = gene_scatter(sample, &dictionary, &loads);
    let weighted = |value: &dyn Fn(usize) -> f64| {
        let weight = |gene: usize| scatter[gene].expected * f64::from(gene_weights[gene]);
        (0..scatter.len()).map(|gene| weight(gene) * value(gene)).sum::<f64>()
            / (0..scatter.len()).map(weight).sum::<f64>()
    };
    let dispersion = weighted(&|gene| scatter[gene].noise.ln()).exp().max(1.0);
    // Where counting noise is the only error the likelihood already weighs genes rightly.
    let power = constants.signal_power * excess_share(dispersion);
    let trust = |gene: usize| {
        let Scatter { signal, noise, .. } = scatter[gene];
        (signal / (signal + noise)).max(LEAST_SIGNAL_SHARE).powf(power).max(1e-6)
    };
    let mean_trust = weighted(&trust);
    let gene_weights = (0..scatter.len()).map(|gene| gene_weights[gene] * (trust(gene) / mean_trust) as f32).collect();
    Ok(Adapted { factors: factors.whole(), gene_weights, dispersion })
}

/// Gamma-Poisson estimates of a factor for each gene, times one for each gene and type.
///
/// The priors grow with the counts. Left to a likelihood that takes every molecule as independent evidence, a rare
/// type would be bent to fit the variation within a common one.
struct Factors {
    from_bulk: Vec<f32>,
    /// Genes × (types + 1); the last column is the gene's own factor.
    learned: Rows,
    gene_anchors: Vec<f32>,
    type_anchors: Vec<f32>,
}

impl Factors {
    fn new(sample: &Sample, states: &States, bulk: &Bulk, gene_weights: &[f32], constants: &Constants) -> Self {
        let belief = ((bulk.spread - constants.least_spread) / SPREAD_RAMP).clamp(0.0, 1.0);
        let (totals, spread) = (sample.gene_totals(), bulk.spread.max(LEAST_SPREAD));
        let mean = totals.iter().zip(gene_weights).map(|(total, weight)| f64::from(total * weight)).sum::<f64>()
            / totals.len() as f64;
        let type_anchor = |(&total, &weight): (&f32, &f32)| {
            let counts =
                constants.type_anchor * f64::from(total) + constants.type_anchor_mean * mean / f64::from(weight);
            LEAST_ANCHOR + (counts * (USUAL_SPREAD / spread).sqrt()) as f32
        };
        let gene_anchor = |total: &f32| LEAST_ANCHOR + total * (constants.gene_anchor / spread.powi(2)) as f32;
        Self {
            from_bulk: bulk.ratios.iter().map(|ratio| ratio.powf(belief) as f32).collect(),
            learned: Rows::build(totals.len(), states.n_types + 1, |_, row| row.fill(1.0)),
            gene_anchors: totals.iter().map(gene_anchor).collect(),
            type_anchors: totals.iter().zip(gene_weights).map(type_anchor).collect(),
        }
    }

    fn whole(&self) -> Rows {
        let n_types = self.learned.width() - 1;
        Rows::build(self.learned.len(), n_types, |gene, row| {
            let learned = self.learned.row(gene);
            let common = self.from_bulk[gene] * learned[n_types];
            row.iter_mut().zip(learned).for_each(|(factor, learned)| *factor = common * learned);
        })
    }

    fn update(&mut self, states: &States, dictionary: &Dictionary, attributed: &Rows, loads: &Rows) {
        let (n_types, loads) = (states.n_types, Vec::from_iter(loads.weighted_sum(|_| 1.0).iter().map(|&x| x as f32)));
        self.learned.padded_rows_mut().enumerate().for_each_init(
            || vec![[0.0_f32; 2]; n_types],
            |sums, (gene, learned)| {
                sums.fill([0.0; 2]);
                let (counts, rates) = (attributed.row(gene), dictionary.table.row(gene));
                for (state, &owner) in states.owners.iter().enumerate() {
                    sums[owner] = [sums[owner][0] + counts[state], sums[owner][1] + rates[state] * loads[state]];
                }
                let [seen, expected] = sums.iter().fold([0.0; 2], |all, part| [all[0] + part[0], all[1] + part[1]]);
                let (last, anchor) = (learned[n_types], self.gene_anchors[gene]);
                learned[n_types] = (seen + anchor) / (expected / last + anchor);
                let (change, anchor) = (learned[n_types] / last, self.type_anchors[gene]);
                for (factor, [seen, expected]) in learned.iter_mut().zip(&*sums) {
                    *factor = (seen + anchor) / (expected * change / *factor + anchor);
                }
            },
        );
    }
}

/// One gene over the sample. Both variances are in units of counting noise.
struct Scatter {
    expected: f64,
    /// How much the fitted counts differ from those of one composition everywhere.
    signal: f64,
    /// How much the counts differ from the fit.
    noise: f64,
}

/// Sums over every spot, zeros too, come from the loads' cross-products.
fn gene_scatter(sample: &Sample, dictionary: &Dictionary, loads: &Rows) -> Vec<Scatter> {
    let (rates, wide_loads) = (dictionary.table.to_matrix().transpose(), loads.to_matrix());
    let squares = product(&gram(&wide_loads), &rates);
    let depths = &wide_loads * rates.column_sum();
    let (totals, by_depth) = (wide_loads.row_sum_tr(), wide_loads.tr_mul(&depths));
    let (all_counts, depth_squares) = (depths.sum(), depths.norm_squared());
    let scatter = |(gradient, means): &mut (Vec<f32>, Vec<f32>), gene: usize| {
        let (entries, rates) = (&sample.by_gene[gene], rates.column(gene));
        sweep(loads, entries, dictionary.table.padded_row(gene), gradient, means);
        let at_counts = |(&count, &mean): (&f32, &f32)| f64::from(count) * f64::from(count - 2.0 * mean);
        let (expected, squares) = (rates.dot(&totals), dot(rates.as_slice(), squares.column(gene).as_slice()));
        let residual = squares + entries.values.iter().zip(&*means).map(at_counts).sum::<f64>();
        let share = expected / all_counts;
        let signal = squares - 2.0 * share * rates.dot(&by_depth) + share * share * depth_squares;
        Scatter { expected, signal: signal.max(0.0) / expected, noise: (residual / expected).max(LEAST_DISPERSION) }
    };
    (0..rates.ncols()).into_par_iter().map_init(|| (vec![0.0; loads.stride()], Vec::new()), scatter).collect()
}
