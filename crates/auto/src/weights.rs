//! The weight of each gene in the quasi-likelihood.

use cellmosaic_numeric::{dot, gram, product};
use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::constants::Constants;
use crate::dictionary::Dictionary;
use crate::kernel::sweep;
use crate::rows::Rows;
use crate::sample::Sample;
use crate::states::abundance_weights;

/// A gene that every type expresses alike still says how much RNA a spot holds.
const LEAST_SPECIFICITY: f64 = 0.003;
/// A fitted gene scatters less than counting noise would, but not by more than this.
const LEAST_DISPERSION: f64 = 0.8;

/// From 0, where the counts scatter about the fit by counting noise alone, to 1.
pub(crate) fn inexactness(overdispersion: f64, constants: &Constants) -> f64 {
    overdispersion / (overdispersion + constants.half_excess)
}

pub(crate) struct GeneWeights<'a> {
    totals: &'a [f64],
    /// From the genes' totals and the reference alone.
    before_fit: Vec<f64>,
}

impl<'a> GeneWeights<'a> {
    /// `profiles` and `sampling_errors` are genes × types.
    pub(crate) fn new(
        totals: &'a [f64],
        profiles: &DMatrix<f64>,
        sampling_errors: &DMatrix<f64>,
        constants: &Constants,
    ) -> Self {
        let (mut before_fit, sums) = (abundance_weights(totals, constants), profiles.column_sum());
        let split = profiles.map_with_location(|gene, _, rate| rate / sums[gene]);
        // The Kullback-Leibler divergence of the gene's split between the types from an even one.
        let specificities = split.map(|part| part * (part * split.ncols() as f64).ln()).column_sum();
        let errors = split.component_mul(sampling_errors).column_sum();
        for ((weight, specificity), error) in before_fit.iter_mut().zip(&specificities).zip(&errors) {
            *weight *= (specificity.max(0.0) + LEAST_SPECIFICITY).powf(constants.specificity_power);
            *weight /= 1.0 + constants.sampling_weight * error;
        }
        Self { totals, before_fit }
    }

    pub(crate) fn first(&self) -> Vec<f32> {
        self.with_unit_mean(self.before_fit.clone())
    }

    /// The weights after a fit, and the slide's dispersion. They are all 1 if the model is exact.
    pub(crate) fn refined(&self, scatter: &[Scatter], constants: &Constants) -> (Vec<f32>, f64) {
        let dispersions = Vec::from_iter(scatter.iter().map(|of| (of.squares / of.expected).max(LEAST_DISPERSION)));
        let counts = Vec::from_iter(self.before_fit.iter().zip(self.totals).map(|(weight, total)| weight * total));
        let logarithms = Vec::from_iter(dispersions.iter().map(|dispersion| dispersion.ln()));
        let dispersion = (dot(&counts, &logarithms) / counts.iter().sum::<f64>()).exp().max(1.0);
        let power = inexactness(dispersion - 1.0, constants);
        let weight = |(weight, own): (&f64, f64)| (weight / own.powf(constants.dispersion_power)).powf(power);
        (self.with_unit_mean(self.before_fit.iter().zip(dispersions).map(weight).collect()), dispersion)
    }

    /// Scaled so that the mean count has a weight of 1.
    fn with_unit_mean(&self, weights: Vec<f64>) -> Vec<f32> {
        let weighted = dot(&weights, self.totals);
        let scale = if weighted > 0.0 { self.totals.iter().sum::<f64>() / weighted } else { 1.0 };
        weights.into_iter().map(|weight| (weight * scale) as f32).collect()
    }
}

/// One gene's fit, summed over spots.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scatter {
    expected: f64,
    /// Of the residuals.
    squares: f64,
}

/// Adds a sample's to `scatter`. Sums over every spot, zeros too, come from the loads' cross-products.
pub(crate) fn add_scatter(scatter: &mut [Scatter], sample: &Sample, dictionary: &Dictionary, loads: &Rows) {
    let (rates, wide_loads) = (dictionary.table.to_matrix().transpose(), loads.to_matrix());
    let (squares, totals) = (product(&gram(&wide_loads), &rates), wide_loads.row_sum_tr());
    let memory = || (vec![0.0; loads.stride()], Vec::new());
    scatter.par_iter_mut().enumerate().for_each_init(memory, |(gradient, means), (gene, scatter)| {
        let (entries, rates) = (&sample.by_gene[gene], rates.column(gene));
        sweep(loads, entries, dictionary.table.padded_row(gene), gradient, means);
        let at_counts = |(&count, &mean): (&f32, &f32)| f64::from(count) * (f64::from(count) - 2.0 * f64::from(mean));
        scatter.expected += rates.dot(&totals);
        scatter.squares += dot(rates.as_slice(), squares.column(gene).as_slice());
        scatter.squares += entries.values.iter().zip(&*means).map(at_counts).sum::<f64>();
    });
}
