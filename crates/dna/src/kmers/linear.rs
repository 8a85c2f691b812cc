//! Logistic regression and the linear SVM, for all tasks at once.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Run, Table, setting};
use cellmosaic_numeric::{View, product};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Counter, Kmers, other_strand, words};
use crate::groups::correlations;
use crate::labels::{known_total, log_odds};
use crate::scores::sigmoid;
use crate::{Dataset, Part, Result, Sequences};

/// The costs that are tried, smallest first, until the validation loss rises.
const COSTS: [f64; 11] = [1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1];
const MOST_STEPS: usize = 300;
/// A fit ends when a step lowers the objective by less than this share of the loss.
const TOLERANCE: f64 = 2e-5;

/// What a [`Linear`] model minimises for each sequence and task, with y = ±1 and z the score.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// ln(1 + exp(−yz)).
    Logistic,
    /// max(0, 1 − yz)², with balanced class weights: a linear SVM.
    SquaredHinge,
}

/// A linear model of standardised k-mer counts. It minimises ½‖w‖² + `cost` · Σ loss, by conjugate gradients.
///
/// The default is logistic regression on canonical 6-mers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Linear {
    /// The loss.
    pub loss: Loss,
    /// The features.
    pub kmers: Vec<Kmers>,
    /// The inverse regularisation strength C. By default it is chosen to minimise the validation loss.
    pub cost: Option<f64>,
    /// The strength of multi-task sharing, from 0 to 1. The prior correlation of a k-mer's weights in two tasks is this
    /// value times the correlation of the tasks' labels. Default 0.
    pub sharing: f64,
}

impl Default for Linear {
    fn default() -> Self {
        Self { loss: Loss::Logistic, kmers: vec![Kmers::default()], cost: None, sharing: 0.0 }
    }
}

/// Weights of raw counts: features × tasks, a row after another, then a row of intercepts.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct LinearModel {
    counter: Counter,
    pub weights: Vec<f32>,
}

impl LinearModel {
    /// `read` gives the saved weights, if they have the shape that it is told.
    #[doc(hidden)]
    pub fn load(
        kmers: &[Kmers],
        tasks: usize,
        read: impl FnOnce(&[usize]) -> cellmosaic_core::Result<Vec<f32>>,
    ) -> Result<Self> {
        let counter = Counter::new(kmers)?;
        Ok(Self { weights: read(&[counter.features + 1, tasks])?, counter })
    }

    /// The length of the longest words, and for each task the `most` of them that raise its score most:
    /// by weight times the root of their count in `sequences`, as a rare word's weight is large and says little.
    #[doc(hidden)]
    pub fn strongest_words(&self, sequences: &[&[u8]], most: usize) -> (usize, Vec<Vec<usize>>) {
        let blocks = &self.counter.blocks;
        let tasks = self.weights.len() / (self.counter.features + 1);
        let longest = (0..blocks.len()).max_by_key(|&block| blocks[block].0.length).unwrap_or(0);
        let first: usize = blocks[..longest].iter().map(|block| block.0.len()).sum();
        let (block, columns) = &blocks[longest];
        let mut counts = vec![0.0_f64; block.words()];
        sequences
            .iter()
            .flat_map(|codes| words(codes, block.length))
            .for_each(|(_, word)| counts[columns[word]] += 1.0);
        let of_task = |task: usize| {
            let weight = |word: usize| {
                let features = (0..block.regions).map(|region| first + region * block.words() + columns[word]);
                features.map(|feature| f64::from(self.weights[feature * tasks + task])).fold(f64::MIN, f64::max)
            };
            let words = (0..columns.len()).filter(|&word| !block.canonical || word <= other_strand(word, block.length));
            cellmosaic_numeric::stats::highest(
                words.map(|word| (word, weight(word) * counts[columns[word]].sqrt())),
                most,
            )
        };
        (block.length, (0..tasks).map(of_task).collect())
    }

    /// Sequences × tasks.
    #[doc(hidden)]
    pub fn scores(&self, sequences: &[&[u8]]) -> DMatrix<f64> {
        let tasks = self.weights.len() / (self.counter.features + 1);
        let row = |feature: usize| &self.weights[feature * tasks..][..tasks];
        let mut scores = row(self.counter.features).repeat(sequences.len());
        scores.par_chunks_mut(tasks).zip(sequences).for_each(|(scores, codes)| {
            self.counter.visit(codes, |feature| cellmosaic_numeric::rows::add(scores, row(feature)));
        });
        DMatrix::from_row_slice(sequences.len(), tasks, &scores).cast()
    }
}

impl Linear {
    /// A linear SVM on canonical 6-mers.
    pub fn svm() -> Self {
        Self { loss: Loss::SquaredHinge, ..Self::default() }
    }

    /// The k-mer path of DeepCAT for sequences of length `bases`: [regional](Kmers::regional) k-mers, with `sharing` at
    /// 0.9.
    pub fn regional(bases: usize) -> Self {
        Self { kmers: Kmers::regional(bases), sharing: 0.9, ..Self::default() }
    }

    /// Trains on `data`, and returns the sigmoid of the score of each of `sequences` in each task. Those of an SVM
    /// rank the sequences, but are not probabilities.
    ///
    /// # Errors
    /// If a setting is out of range, or the run is cancelled.
    pub fn predict(&self, data: &Dataset, sequences: &Sequences, run: &Run) -> Result<Table> {
        let scores = self.fit(data, false, run)?.scores(&sequences.all_codes());
        Ok(Table::new(scores.map(sigmoid), sequences.ids(), data.tasks())?)
    }

    /// With `graded`, it learns from the fold changes where the labels have them.
    #[doc(hidden)]
    pub fn fit(&self, data: &Dataset, graded: bool, run: &Run) -> Result<LinearModel> {
        setting::within("sharing", self.sharing, 0.0..=1.0)?;
        self.cost.map_or(Ok(()), |cost| setting::within("cost", cost, 1e-12..=1e6))?;
        let (counter, [train, valid]) =
            (Counter::new(&self.kmers)?, [Part::Train, Part::Valid].map(|part| data.part(part)));
        let (mut counts, features) = (counter.count(&train.sequences.all_codes())?, counter.features);
        let (means, scales) = standardize(&mut counts, &self.kmers);
        let [targets, held_out] = [train, valid].map(|part| Targets::new(self.loss, part.labels.targets(graded)));
        let tasks = data.tasks().len();
        let intercepts = match self.loss {
            Loss::Logistic => log_odds(train.labels.targets(graded)),
            Loss::SquaredHinge => vec![0.0; tasks],
        };
        let prior = correlations(train.labels.targets(graded)) * self.sharing
            + DMatrix::identity(tasks, tasks) * (1.0 - self.sharing);
        let mut problem = Problem {
            inputs: View::by_rows(&counts, counts.len() / features, features),
            scores: DMatrix::from_fn(counts.len() / features, tasks, |_, task| intercepts[task]),
            prior: prior.cast(),
            weights: DMatrix::zeros(features, tasks),
            duals: DMatrix::zeros(features, tasks),
            intercepts,
            targets,
        };
        let costs = self.cost.as_ref().map_or(&COSTS[..], std::slice::from_ref);
        let mut best: Option<(f64, LinearModel)> = None;
        for (done, cost) in costs.iter().enumerate() {
            problem.minimize(cost.recip(), || run.report("fitting k-mers", done, costs.len()))?;
            let mut raw = DMatrix::from_fn(tasks, features + 1, |task, feature| match scales.get(feature) {
                Some(scale) => problem.weights[(feature, task)] * scale,
                None => problem.intercepts[task],
            });
            for task in 0..tasks {
                raw[(task, features)] -=
                    raw.row(task).iter().zip(&means).map(|(&weight, &mean)| f64::from(weight * mean)).sum::<f64>()
                        as f32;
            }
            let model = LinearModel { counter: counter.clone(), weights: raw.data.into() };
            let loss = held_out.loss(&model.scores(&valid.sequences.all_codes()).cast());
            if best.as_ref().is_some_and(|best| loss >= best.0) {
                break;
            }
            best = Some((loss, model));
        }
        Ok(best.expect("at least one cost is tried").1)
    }
}

/// Centres each column and gives it its block's variance. Returns the means, and the factors applied after them.
fn standardize(counts: &mut [f32], blocks: &[Kmers]) -> (Vec<f32>, Vec<f32>) {
    let variances: Vec<f64> = blocks.iter().flat_map(|block| std::iter::repeat_n(block.weight, block.len())).collect();
    let (rows, mut sums) = ((counts.len() / variances.len()) as f64, vec![[0.0; 2]; variances.len()]);
    for row in counts.chunks_exact(variances.len()) {
        for (sums, count) in sums.iter_mut().zip(row.iter().copied().map(f64::from)) {
            *sums = [sums[0] + count, sums[1] + count * count];
        }
    }
    let summary = |([sum, squares], wanted): (&[f64; 2], f64)| {
        let variance = (squares - sum * sum / rows) / rows;
        ((sum / rows) as f32, if variance > 1e-9 { (wanted / variance).sqrt() as f32 } else { 0.0 })
    };
    let (means, scales): (Vec<f32>, Vec<f32>) = sums.iter().zip(variances).map(summary).unzip();
    for row in counts.chunks_exact_mut(means.len()) {
        row.iter_mut().zip(&means).zip(&scales).for_each(|((count, mean), scale)| *count = (*count - mean) * scale);
    }
    (means, scales)
}

/// Each target from 0 to 1, and its weight in the loss, which is 0 if it is unknown.
struct Targets {
    loss: Loss,
    weighted: DMatrix<[f32; 2]>,
}

impl Targets {
    fn new(loss: Loss, targets: &DMatrix<f64>) -> Self {
        let totals: Vec<_> = targets.column_iter().map(known_total).collect();
        let weighted = targets.map_with_location(|_, task, target| {
            let (positives, known) = totals[task];
            let class = if target == 1.0 { positives } else { known - positives };
            match loss {
                _ if target.is_nan() => [0.0; 2],
                Loss::Logistic => [target as f32, 1.0],
                Loss::SquaredHinge => [target as f32, (known / (2.0 * class)) as f32],
            }
        });
        Self { loss, weighted }
    }

    fn loss(&self, scores: &DMatrix<f32>) -> f64 {
        let loss = |(pair, &score): (&[f32; 2], &f32)| {
            let [target, weight, score] = [pair[0], pair[1], score].map(f64::from);
            match self.loss {
                Loss::Logistic => weight * (cellmosaic_numeric::simd::Real::softplus(score) - target * score),
                Loss::SquaredHinge => weight * (1.0 - (2.0 * target - 1.0) * score).max(0.0).powi(2),
            }
        };
        self.weighted.iter().zip(scores).map(loss).sum()
    }

    /// The first and second derivative of the loss in a score.
    fn derivatives(&self, [target, weight]: [f32; 2], score: f32) -> [f32; 2] {
        let sign = 2.0 * target - 1.0;
        match self.loss {
            Loss::Logistic => {
                let chance = 1.0 / (1.0 + (-score).exp());
                [weight * (chance - target), weight * chance * (1.0 - chance)]
            }
            Loss::SquaredHinge if sign * score < 1.0 => [2.0 * weight * (score - sign), 2.0 * weight],
            Loss::SquaredHinge => [0.0; 2],
        }
    }
}

/// Σ loss + penalty/2 · tr(W P⁻¹ Wᵀ), with P the prior correlation of the tasks.
struct Problem<'a> {
    inputs: View<'a, f32>,
    targets: Targets,
    prior: DMatrix<f32>,
    weights: DMatrix<f32>,
    /// W P⁻¹. Carrying it beside W spares inverting P, which may be singular.
    duals: DMatrix<f32>,
    intercepts: Vec<f32>,
    scores: DMatrix<f32>,
}

fn inner(left: &[f32], right: &[f32]) -> f64 {
    let chunks = left.chunks(1024).zip(right.chunks(1024));
    chunks.map(|(left, right)| f64::from(cellmosaic_numeric::dot(left, right))).sum()
}

impl Problem<'_> {
    /// Conjugate gradients (Fletcher–Reeves), preconditioned by the prior, from the present weights.
    fn minimize(&mut self, penalty: f64, proceed: impl Fn() -> cellmosaic_core::Result<()>) -> Result<()> {
        let least_gain = TOLERANCE * self.targets.loss(&self.scores);
        let (mut dual_way, mut intercept_way) = (self.duals.scale(0.0), vec![0.0; self.intercepts.len()]);
        let mut size_before = f64::INFINITY;
        for _ in 0..MOST_STEPS {
            proceed()?;
            let both =
                self.targets.weighted.zip_map(&self.scores, |target, score| self.targets.derivatives(target, score));
            let (slopes, curvatures) = (both.map(|both| both[0]), both.map(|both| both[1]).row_sum());
            let gradient = product(self.inputs.t(), &slopes) + &self.duals * penalty as f32;
            let (rate, of_intercepts) = ((penalty as f32 + curvatures.mean()).recip(), slopes.row_sum());
            let intercept_steps = of_intercepts.zip_map(&curvatures, |slope, curvature| slope / (curvature + 1.0));
            let size = f64::from(rate) * inner(gradient.as_slice(), product(&gradient, &self.prior).as_slice())
                + inner(of_intercepts.as_slice(), intercept_steps.as_slice());
            let kept = (size / size_before).min(1.0) as f32;
            dual_way = dual_way * kept - gradient * rate;
            intercept_way.iter_mut().zip(&intercept_steps).for_each(|(way, step)| *way = *way * kept - step);
            let way = product(&dual_way, &self.prior);
            let mut change = product(self.inputs, &way);
            change.column_iter_mut().zip(&intercept_way).for_each(|(mut task, &way)| task.add_scalar_mut(way));
            let [slope, curvature] =
                [&self.duals, &dual_way].map(|duals| penalty * inner(duals.as_slice(), way.as_slice()));
            let (length, gain) = self.line_search(&change, slope, curvature);
            self.weights += way * length;
            self.duals += &dual_way * length;
            self.scores += change * length;
            self.intercepts.iter_mut().zip(&intercept_way).for_each(|(intercept, way)| *intercept += way * length);
            if gain <= least_gain {
                break;
            }
            size_before = size;
        }
        Ok(())
    }

    /// How far to go along `change`, by Newton's method inside a bracket, and about how much that gains.
    fn line_search(&self, change: &DMatrix<f32>, penalty_slope: f64, penalty_curvature: f64) -> (f32, f64) {
        let (mut length, mut bracket, mut first_slope) = (0.0, [0.0, f64::INFINITY], None);
        for _ in 0..20 {
            let (mut slope, mut curvature) = (penalty_slope + length * penalty_curvature, penalty_curvature + 1e-30);
            for ((&target, score), &change) in self.targets.weighted.iter().zip(&self.scores).zip(change) {
                let [first, second] = self.targets.derivatives(target, score + length as f32 * change);
                slope += f64::from(first * change);
                curvature += f64::from(second * change * change);
            }
            let first_slope = *first_slope.get_or_insert(slope);
            if first_slope >= 0.0 || slope.abs() < -0.01 * first_slope {
                break;
            }
            bracket[usize::from(slope > 0.0)] = length;
            let newton = length - slope / curvature;
            length = if bracket[0] < newton && newton < bracket[1] { newton } else { bracket[0].midpoint(bracket[1]) };
        }
        (length as f32, -0.5 * length * first_slope.unwrap_or(0.0))
    }
}
