//! ROC-AUC and PR-AUC by task, with bootstrap ranges.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Run, Table};
use cellmosaic_numeric::simd::Real;
use cellmosaic_numeric::stats;
use rand::RngExt;
use rayon::prelude::*;
use serde::Serialize;

use crate::labels::known_total;
use crate::{Error, Labels, Result};

const RESAMPLES: usize = 300;

#[doc(hidden)]
pub fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// The mean binary cross-entropy, in which an unknown label counts 0.
#[doc(hidden)]
pub fn cross_entropy(logits: &DMatrix<f64>, labels: &DMatrix<f64>) -> f64 {
    let add =
        |sum: f64, logit: f64, label: f64| if label.is_nan() { sum } else { sum + logit.softplus() - logit * label };
    logits.zip_fold(labels, 0.0, add) / labels.len() as f64
}

/// A score with its 95% bootstrap percentile interval, from 300 resamples of the sequences.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Ranged {
    /// The score on the original sequences.
    pub value: f64,
    /// The lower limit of the interval.
    pub low: f64,
    /// The upper limit of the interval.
    pub high: f64,
}

impl std::fmt::Display for Ranged {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:.3} ({:.3} to {:.3})", self.value, self.low, self.high)
    }
}

/// The areas under the ROC and precision–recall curves. Each is `None` unless both classes occur.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Areas {
    /// The area under the ROC curve. Ties count half.
    pub roc_auc: Option<Ranged>,
    /// The average precision, which is the step-wise area under the precision–recall curve. Its chance level is the
    /// prevalence.
    pub average_precision: Option<Ranged>,
    /// That area by the trapezoidal rule, as in the original DeepCAT code. It is optimistic: a constant prediction
    /// scores about 0.5.
    pub pr_trapezoid: Option<Ranged>,
}

/// How well one task is predicted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TaskScore {
    /// The task.
    pub task: String,
    /// The number of its positives among the scored sequences.
    pub positives: usize,
    /// Its ROC-AUC and PR-AUC.
    #[serde(flatten)]
    pub areas: Areas,
}

/// The ROC-AUC and PR-AUC of predictions, by task and averaged. Each task is scored on the sequences whose label in it
/// is known.
///
/// ```
/// use cellmosaic_core::{Run, Table, nalgebra::dmatrix};
/// use cellmosaic_dna::{Labels, Scores};
///
/// let table = |values| Table::new(values, ["a", "b", "c", "d"], ["heat"]);
/// let labels = Labels::new(table(dmatrix![1.0; 0.0; 1.0; 0.0])?)?;
/// let scores = Scores::new(&labels, &table(dmatrix![0.9; 0.8; 0.7; 0.1])?, &Run::default())?;
/// assert_eq!(scores.mean.roc_auc.map(|area| area.value), Some(0.75));
/// # Ok::<(), cellmosaic_dna::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Scores {
    /// The number of sequences.
    pub sequences: usize,
    /// The means over the tasks that have both classes.
    #[serde(flatten)]
    pub mean: Areas,
    /// The mean fraction of positives in those tasks.
    pub prevalence: Option<f64>,
    /// The scores of each task.
    pub tasks: Vec<TaskScore>,
}

/// The three areas on the sequences as they are, then on each resample.
type Trials = Vec<Option<[f64; 3]>>;

impl Scores {
    /// Scores the predictions for the labelled sequences and tasks, which are found by name.
    ///
    /// # Errors
    /// If a prediction is missing or is not a number, or the run is cancelled.
    pub fn new(labels: &Labels, predictions: &Table, run: &Run) -> Result<Self> {
        Self::weighted(labels, &[(1.0, predictions)], run)
    }

    /// The scores of `first` minus those of `second`, with a paired bootstrap. If `first` is from a model of all tasks
    /// and `second` from models of groups of tasks, a difference below zero indicates negative transfer.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn difference(labels: &Labels, first: &Table, second: &Table, run: &Run) -> Result<Self> {
        Self::weighted(labels, &[(1.0, first), (-1.0, second)], run)
    }

    /// A weighted sum of the scores of several predictions on the same resamples, such as their mean over seeds.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn weighted(labels: &Labels, terms: &[(f64, &Table)], run: &Run) -> Result<Self> {
        let (sequences, tasks) = labels.values().shape();
        let aligned =
            terms.iter().map(|(weight, table)| Ok((*weight, align(labels, table)?))).collect::<Result<Vec<_>>>()?;
        let mut draws = vec![vec![1_u16; sequences]];
        for resample in 0..RESAMPLES {
            let (mut stream, mut times) = (run.stream("deepcat bootstrap", resample as u64), vec![0; sequences]);
            (0..sequences).for_each(|_| times[stream.random_range(0..sequences)] += 1);
            draws.push(times);
        }
        let of_task = |task: usize| -> Result<Trials> {
            run.report("scoring", task, tasks)?;
            let mut sums = vec![Some([0.0; 3]); draws.len()];
            for (weight, scores) in &aligned {
                for (sum, areas) in
                    sums.iter_mut().zip(trials(labels.table().column(task), scores.column(task).as_slice(), &draws))
                {
                    *sum = sum.zip(areas).map(|(sum, areas)| [0, 1, 2].map(|kind| sum[kind] + weight * areas[kind]));
                }
            }
            Ok(sums)
        };
        let by_task = (0..tasks).into_par_iter().map(of_task).collect::<Result<Vec<_>>>()?;
        let mean_of = |trial: usize| {
            let areas: Vec<[f64; 3]> = by_task.iter().filter_map(|trials| trials[trial]).collect();
            let mean = |kind: usize| areas.iter().map(|areas| areas[kind]).sum::<f64>() / areas.len() as f64;
            (!areas.is_empty()).then(|| [0, 1, 2].map(mean))
        };
        let totals = |task: usize| known_total(labels.table().column(task));
        let shares: Vec<f64> = (0..tasks)
            .filter(|&task| labels.varies(task))
            .map(totals)
            .map(|(positives, known)| positives / known)
            .collect();
        let score = |(task, trials): (usize, &Trials)| TaskScore {
            task: labels.tasks()[task].clone(),
            positives: totals(task).0 as usize,
            areas: summarise(trials),
        };
        Ok(Self {
            sequences,
            mean: summarise(&(0..draws.len()).map(mean_of).collect()),
            prevalence: (!shares.is_empty()).then(|| stats::mean(&shares)),
            tasks: by_task.iter().enumerate().map(score).collect(),
        })
    }
}

/// The predictions in the order of the labels.
#[doc(hidden)]
pub fn align(labels: &Labels, predictions: &Table) -> Result<DMatrix<f64>> {
    let rows = predictions.rows().locate(labels.table().rows(), "predictions")?;
    let columns = predictions.columns().locate(labels.tasks(), "predicted tasks")?;
    let values = predictions.select_rows(&rows).select_columns(&columns).into_values();
    if values.iter().any(|value| value.is_nan()) {
        return Err(Error::data("a prediction is not a number", "give one for every sequence and task"));
    }
    Ok(values)
}

/// The areas when each sequence counts as often as it was drawn. One sort serves all the resamples.
fn trials(labels: &[f64], scores: &[f64], draws: &[Vec<u16>]) -> Trials {
    let mut order: Vec<usize> = (0..scores.len()).filter(|&index| !labels[index].is_nan()).collect();
    order.sort_by(|&first, &second| scores[second].total_cmp(&scores[first]));
    let ties: Vec<&[usize]> = order.chunk_by(|&first, &second| scores[first] == scores[second]).collect();
    let trial = |times: &Vec<u16>| {
        let (mut misses, mut hits, mut precision_before, mut areas) = (0.0, 0.0, 1.0, [0.0; 3]);
        for tied in &ties {
            let mut drawn = [0_u32; 2];
            tied.iter().for_each(|&index| drawn[labels[index] as usize] += u32::from(times[index]));
            let [new_misses, new_hits] = drawn.map(f64::from);
            areas[0] += new_misses * (hits + new_hits / 2.0);
            (misses, hits) = (misses + new_misses, hits + new_hits);
            let precision = if misses + hits > 0.0 { hits / (misses + hits) } else { 1.0 };
            areas[1] += new_hits * precision;
            areas[2] += new_hits * (precision + precision_before) / 2.0;
            precision_before = precision;
        }
        (misses > 0.0 && hits > 0.0).then(|| [areas[0] / (misses * hits), areas[1] / hits, areas[2] / hits])
    };
    draws.iter().map(trial).collect()
}

fn summarise(trials: &Trials) -> Areas {
    let ranged = |kind: usize| {
        let (value, mut resampled) =
            (trials[0]?[kind], trials.iter().flatten().map(|areas| areas[kind]).collect::<Vec<_>>());
        Some(Ranged {
            value,
            low: stats::quantile(&mut resampled, 0.025),
            high: stats::quantile(&mut resampled, 0.975),
        })
    };
    Areas { roc_auc: ranged(0), average_precision: ranged(1), pr_trapezoid: ranged(2) }
}

#[cfg(test)]
mod tests {
    use cellmosaic_numeric::{average_precision, roc_auc};

    #[test]
    fn a_resample_scores_as_its_repeated_sequences_do() {
        let (present, scores) = ([false, true, false, true, true, false], [5.0, 4.0, 3.0, 3.0, 1.0, 0.0]);
        let [roc, precision, _] =
            super::trials(&present.map(f64::from), &scores, &[vec![0, 2, 1, 1, 1, 2]])[0].unwrap();
        let drawn = [1, 1, 2, 3, 4, 5, 5];
        let (present, scores) = (drawn.map(|index| present[index]), drawn.map(|index| scores[index]));
        assert!((roc - roc_auc(&present, &scores).unwrap()).abs() < 1e-12);
        assert!((precision - average_precision(&present, &scores).unwrap()).abs() < 1e-12);
    }
}
