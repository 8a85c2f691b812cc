//! A random forest whose trees predict all tasks at once.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Run, Stream, Table, setting};
use rand::RngExt;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Counter, Kmers};
use crate::labels::log_odds;
use crate::scores::sigmoid;
use crate::{Dataset, Part, Result, Sequences};

/// A random forest (Breiman 2001) on k-mer counts.
///
/// Each tree is grown on a bootstrap sample. At each node, √(number of features) random features are tried, and the
/// split with the lowest Gini impurity, summed over the tasks, is kept. Counts are capped at 255.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Forest {
    /// The features. By default the canonical 6-mers.
    pub kmers: Vec<Kmers>,
    /// The number of trees. Default 200.
    pub trees: usize,
    /// The minimum number of distinct sequences in a leaf. Default 5.
    pub least_leaf: usize,
}

impl Default for Forest {
    fn default() -> Self {
        Self { kmers: vec![Kmers::default()], trees: 200, least_leaf: 5 }
    }
}

struct Grower {
    /// For each feature, its count in each training sequence and then in each sequence to predict.
    columns: Vec<Vec<u8>>,
    /// For each training sequence, where it counts in a tally: the tasks in which it is positive, and after all
    /// tasks those in which it is unknown.
    marks: Vec<Vec<usize>>,
    /// What a leaf predicts for a task in which none of its labels is known.
    prevalences: Vec<f64>,
    tasks: usize,
    least_leaf: usize,
}

/// A training sequence, and how often the bootstrap drew it.
type Draw = (usize, f64);

impl Forest {
    /// Trains on `data`, and predicts each of `sequences` in each task as the fraction of positives in its leaf,
    /// averaged over the trees.
    ///
    /// # Errors
    /// If a setting is out of range, or the run is cancelled.
    pub fn predict(&self, data: &Dataset, sequences: &Sequences, run: &Run) -> Result<Table> {
        setting::within("trees", self.trees, 1..=100_000)?;
        setting::at_least("least_leaf", self.least_leaf, 1)?;
        let (counter, train, tasks) = (Counter::new(&self.kmers)?, data.part(Part::Train), data.tasks().len());
        let counts = counter.count(&[train.sequences.all_codes(), sequences.all_codes()].concat())?;
        let column =
            |feature| counts.iter().skip(feature).step_by(counter.features).map(|&count| count as u8).collect();
        let labels = train.labels.values();
        let marks = |row: usize| {
            let positive = (0..tasks).filter(|&task| labels[(row, task)] == 1.0);
            positive.chain((0..tasks).filter(|&task| labels[(row, task)].is_nan()).map(|task| tasks + task)).collect()
        };
        let grower = Grower {
            columns: (0..counter.features).into_par_iter().map(column).collect(),
            marks: (0..labels.nrows()).map(marks).collect(),
            prevalences: log_odds(labels).into_iter().map(|odds| sigmoid(odds.into())).collect(),
            tasks,
            least_leaf: self.least_leaf,
        };
        let mut sums = DMatrix::zeros(sequences.ids().len(), tasks);
        for wave in (0..self.trees).collect::<Vec<_>>().chunks(4 * rayon::current_num_threads()) {
            run.report("growing trees", wave[0], self.trees)?;
            let tree = |&tree: &usize| grower.grow(&mut run.stream("deepcat forest", tree as u64));
            wave.par_iter().map(tree).collect::<Vec<_>>().iter().for_each(|shares| sums += shares);
        }
        Ok(Table::new(sums / self.trees as f64, sequences.ids(), data.tasks())?)
    }
}

impl Grower {
    /// Grows one tree, sending the sequences to predict down it as it goes.
    fn grow(&self, stream: &mut Stream) -> DMatrix<f64> {
        let (trained, all) = (self.marks.len(), self.columns[0].len());
        let mut draws = vec![0.0; trained];
        (0..trained).for_each(|_| draws[stream.random_range(0..trained)] += 1.0);
        let sample: Vec<Draw> = draws.into_iter().enumerate().filter(|draw| draw.1 > 0.0).collect();
        let (mut shares, mut bins) = (DMatrix::zeros(all - trained, self.tasks), Vec::new());
        let mut nodes = vec![(sample, (trained..all).collect::<Vec<_>>())];
        while let Some((sample, asked)) = nodes.pop() {
            if asked.is_empty() {
                continue;
            }
            let mut totals = vec![0.0; 2 * self.tasks + 2];
            sample.iter().for_each(|draw| self.tally(&mut totals, draw));
            if let Some((column, threshold)) = self.best_split(&sample, &totals, &mut bins, stream) {
                let (low, high) = sample.into_iter().partition(|draw| column[draw.0] <= threshold);
                let (asked_low, asked_high) = asked.into_iter().partition(|&row| column[row] <= threshold);
                nodes.extend([(low, asked_low), (high, asked_high)]);
                continue;
            }
            for (task, (positives, known)) in self.by_task(&totals).enumerate() {
                let share = if known > 0.0 { positives / known } else { self.prevalences[task] };
                asked.iter().for_each(|row| shares[(row - trained, task)] = share);
            }
        }
        shares
    }

    /// Adds to a tally: distinct sequences, draws, the positive draws of each task, then the unknown ones.
    fn tally(&self, tally: &mut [f64], &(row, times): &Draw) {
        tally[0] += 1.0;
        tally[1] += times;
        self.marks[row].iter().for_each(|mark| tally[2 + mark] += times);
    }

    /// Each task's positive draws in a tally, and its draws with a known label.
    fn by_task(&self, tally: &[f64]) -> impl Iterator<Item = (f64, f64)> {
        let (positives, unknown) = tally[2..].split_at(self.tasks);
        positives.iter().zip(unknown).map(|(&positives, unknown)| (positives, tally[1] - unknown))
    }

    /// The column and the largest count that goes left. The Gini impurity falls as Σ positives² / draws rises.
    fn best_split(
        &self,
        sample: &[Draw],
        totals: &[f64],
        bins: &mut Vec<f64>,
        stream: &mut Stream,
    ) -> Option<(&[u8], u8)> {
        if sample.len() / 2 < self.least_leaf {
            return None;
        }
        let (mut best, mut left) = (None, vec![0.0; totals.len()]);
        let purity = |(positives, known): (f64, f64)| positives * positives / known.max(1.0);
        let mut best_purity = self.by_task(totals).map(purity).sum::<f64>() + 1e-9;
        for _ in 0..self.columns.len().isqrt() {
            let column = &self.columns[stream.random_range(0..self.columns.len())];
            let largest = sample.iter().map(|draw| column[draw.0]).max().unwrap_or(0);
            bins.clear();
            bins.resize((usize::from(largest) + 1) * totals.len(), 0.0);
            sample.iter().for_each(|draw| self.tally(&mut bins[usize::from(column[draw.0]) * totals.len()..], draw));
            left.fill(0.0);
            for (threshold, bin) in (0..largest).zip(bins.chunks_exact(totals.len())).filter(|(_, bin)| bin[0] > 0.0) {
                left.iter_mut().zip(bin).for_each(|(left, more)| *left += more);
                if left[0].min(totals[0] - left[0]) < self.least_leaf as f64 {
                    continue;
                }
                let sides = self.by_task(&left).zip(self.by_task(totals));
                let purity: f64 = sides.map(|(low, all)| purity(low) + purity((all.0 - low.0, all.1 - low.1))).sum();
                if purity > best_purity {
                    (best, best_purity) = (Some((&column[..], threshold)), purity);
                }
            }
        }
        best
    }
}
