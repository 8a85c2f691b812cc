//! The mapping and its step: the softmax, its gradient and Adam, while a row is in the cache.

use std::ops::Range;

use cellmosaic_core::Run;
use cellmosaic_core::rand::RngExt;
use cellmosaic_numeric::rows::{dot, softmax, softmax_backward};
use cellmosaic_numeric::simd::{Adam, Formula, Precision, Real};
use cellmosaic_numeric::vectorized;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::objective::{Evaluation, Objective};
use super::strips::BLOCK;

/// Something that turns a mapping into predicted counts, and their gradient back into the mapping's.
pub(super) trait Predictor: Sync {
    /// Evaluates rows × spots `shares`, each row times its entry of `filter`, and keeps what `backward` needs.
    fn evaluate(&mut self, shares: &[f32], filter: Option<&[f32]>, objective: &Objective) -> Evaluation;

    /// Writes the gradient of the last evaluation with respect to these rows of the filtered shares.
    fn backward(&self, rows: Range<usize>, gradients: &mut [f32]);
}

/// A trained mapping.
pub(super) struct Placed {
    /// P, rows × spots.
    pub(super) shares: Vec<f32>,
    /// φ, in the constrained mode.
    pub(super) filter: Option<Vec<f32>>,
    pub(super) gene_scores: Vec<f64>,
}

impl Placed {
    /// Adds `amount` times the filtered shares of one row to `spots`.
    pub(super) fn add_row(&self, row: usize, amount: f64, spots: &mut [f64]) {
        let amount = amount * self.filter.as_ref().map_or(1.0, |filter| filter[row].into());
        let shares = &self.shares[row * spots.len()..];
        spots.iter_mut().zip(shares).for_each(|(total, &share)| *total += amount * f64::from(share));
    }
}

/// Numbers with their two moments for Adam.
pub(super) struct Parameters {
    pub(super) values: Vec<f32>,
    pub(super) means: Vec<f32>,
    squares: Vec<f32>,
}

impl Parameters {
    fn new(values: Vec<f32>) -> Self {
        Self { means: vec![0.0; values.len()], squares: vec![0.0; values.len()], values }
    }
}

/// Standard normal logits of the shares, rows × spots, and of the filter if there is one.
pub(super) fn starting_logits(n_rows: usize, objective: &Objective, run: &Run) -> (Vec<f32>, Option<Vec<f32>>) {
    let draw = |purpose, index: usize, values: &mut [f32]| {
        let mut stream = run.stream(purpose, index as u64);
        values.fill_with(|| stream.sample(StandardNormal));
    };
    let (mut logits, mut filter) = (vec![0.0; n_rows * objective.n_spots()], vec![0.0; n_rows]);
    logits.par_chunks_mut(objective.n_spots()).enumerate().for_each(|(row, logits)| draw("mapping", row, logits));
    draw("filter", 0, &mut filter);
    (logits, objective.target.map(|_| filter))
}

/// A mapping in training.
pub(super) struct Mapping {
    pub(super) logits: Parameters,
    pub(super) filter: Option<Parameters>,
    shares: Vec<f32>,
}

impl Mapping {
    pub(super) fn new(n_rows: usize, objective: &Objective, run: &Run) -> Self {
        let (logits, filter) = starting_logits(n_rows, objective, run);
        let (mut shares, n_spots) = (logits.clone(), objective.n_spots());
        shares.par_chunks_mut(n_spots).for_each(|row| _ = softmax(row, n_spots));
        Self { logits: Parameters::new(logits), filter: filter.map(Parameters::new), shares }
    }

    fn kept(&self) -> Option<Vec<f32>> {
        let sigmoid = |logit: &f32| (1.0 + (-logit.max(-40.0)).exp()).recip();
        self.filter.as_ref().map(|filter| filter.values.iter().map(sigmoid).collect())
    }

    /// Takes step number `step`, and returns the loss before it.
    pub(super) fn advance(&mut self, predictor: &mut dyn Predictor, objective: &Objective, step: usize) -> f64 {
        let (kept, n_spots, entropy_weight) = (self.kept(), objective.n_spots(), objective.settings.entropy_weight);
        let mut loss = predictor.evaluate(&self.shares, kept.as_deref(), objective).loss;
        let adam = Adam::at(step, objective.settings.rate, [0.9, 0.999]);

        let (Parameters { values, means, squares }, predictor) = (&mut self.logits, &*predictor);
        let [logits, means, squares, shares] =
            [values, means, squares, &mut self.shares].map(|all| all.par_chunks_mut(BLOCK * n_spots));
        let blocks = (logits, means, squares, shares).into_par_iter().enumerate();
        let of_block = |gradients: &mut Vec<f32>, (block, (logits, means, squares, shares))| {
            let mut all: [&mut [f32]; 4] = [logits, means, squares, shares];
            let rows = block * BLOCK..block * BLOCK + all[0].len() / n_spots;
            gradients.resize(all[0].len(), 0.0);
            predictor.backward(rows.clone(), gradients);
            let of_row = |(at, (row, gradients)): (usize, (usize, &mut [f32]))| {
                let state = all.each_mut().map(|all| &mut all[at * n_spots..][..n_spots]);
                advance_row(state, gradients, kept.as_ref().map_or(1.0, |kept| kept[row]), entropy_weight, adam)
            };
            Vec::from_iter(rows.zip(gradients.chunks_exact_mut(n_spots)).enumerate().map(of_row))
        };
        let rows = blocks.map_init(Vec::new, of_block).collect::<Vec<_>>().concat();
        loss += rows.iter().map(|row| row.entropy_loss).sum::<f64>();

        if let (Some(filter), Some(kept), Some(target)) = (&mut self.filter, kept, objective.target) {
            let excess = kept.iter().map(|&kept| f64::from(kept)).sum::<f64>() - target;
            loss += excess.abs() + kept.iter().map(|&kept| f64::from(kept * (1.0 - kept))).sum::<f64>();
            let gradient = |(row, &kept): (&RowStep, &f32)| {
                (row.of_filter + excess.signum() as f32 + 1.0 - 2.0 * kept) * kept * (1.0 - kept)
            };
            let gradients = Vec::from_iter(rows.iter().zip(&kept).map(gradient));
            f32::map(Step(adam), [&gradients], [&mut filter.values, &mut filter.means, &mut filter.squares]);
        }
        loss
    }

    pub(super) fn finish(self, predictor: &mut dyn Predictor, objective: &Objective) -> Placed {
        let filter = self.kept();
        let gene_scores = predictor.evaluate(&self.shares, filter.as_deref(), objective).gene_scores;
        Placed { shares: self.shares, filter, gene_scores }
    }
}

#[derive(Clone, Copy)]
struct RowStep {
    of_filter: f32,
    entropy_loss: f64,
}

/// One row's step, given the gradient of its filtered shares.
fn advance_row(state: [&mut [f32]; 4], gradients: &mut [f32], kept: f32, entropy_weight: f64, adam: Adam) -> RowStep {
    let [logits, means, squares, shares] = state;
    let of_filter = vectorized(
        #[inline(always)]
        || {
            let of_filter = softmax_backward(shares, gradients);
            if kept != 1.0 {
                gradients.iter_mut().for_each(|gradient| *gradient *= kept);
            }
            of_filter
        },
    );
    let mut entropy = 0.0;
    if entropy_weight > 0.0 {
        let mut logarithms = shares.to_vec();
        f32::map(Logarithm, [], [&mut logarithms]);
        entropy = -dot(shares, &logarithms);
        for ((gradient, share), logarithm) in gradients.iter_mut().zip(&*shares).zip(logarithms) {
            *gradient -= entropy_weight as f32 * share * (logarithm + entropy);
        }
    }
    f32::map(Step(adam), [gradients], [logits, means, squares]);
    shares.copy_from_slice(logits);
    softmax(shares, logits.len());
    RowStep { of_filter, entropy_loss: entropy_weight * f64::from(entropy) }
}

#[derive(Clone, Copy)]
struct Logarithm;

impl Formula<0, 1> for Logarithm {
    #[inline(always)]
    fn apply<R: Real>(self, []: [R; 0], [value]: [R; 1]) -> [R; 1] {
        [value.ln()]
    }
}

/// Moves a parameter down its gradient.
#[derive(Clone, Copy)]
struct Step(Adam);

impl Formula<1, 3> for Step {
    #[inline(always)]
    fn apply<R: Real>(self, [gradient]: [R; 1], state: [R; 3]) -> [R; 3] {
        // The offset is far below Adam's ε, and keeps a tiny gradient's square from being subnormal, which is slow.
        self.0.ascend(gradient.like(1e-16) - gradient, state)
    }
}
