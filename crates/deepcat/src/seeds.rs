//! The enriched words that kernels start from.

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_dna::kmers::{other_strand, words};
use cellmosaic_dna::labels::filled;
use cellmosaic_numeric::rows::add;
use rayon::prelude::*;

use crate::trunk::scan::Scan;

/// What a word's own base adds to a kernel's weight at its position.
const STRENGTH: f32 = 1.5;
/// A kernel's positional bias outside its word's stretch.
const ELSEWHERE: f32 = -4.0;
/// The fewest bases of a stretch that is not the whole sequence.
const SHORTEST_STRETCH: usize = 250;
const MOST_WORDS: usize = 4096;
/// The tasks that are tallied in one pass, which bounds its memory.
const TASKS_AT_ONCE: usize = 64;

/// A word in one stretch of the sequences.
#[derive(Clone, Copy, Debug)]
struct Seed {
    word: usize,
    stretch: usize,
    /// Its excess in a task's positives, in standard errors.
    excess: f64,
}

/// Each task's words of one length, most enriched in its positives first.
pub(crate) struct EnrichedWords {
    length: usize,
    scan: Scan,
    /// The windows of each stretch.
    stretches: Vec<Range<usize>>,
    by_task: Vec<Vec<Seed>>,
}

/// The whole sequence and, with positional biases, its halves, quarters and eighths, each overlapping the next.
fn stretches(scan: &Scan) -> Vec<Range<usize>> {
    let mut sizes = [1, 2, 4, 8].map(|parts| scan.windows.div_ceil(parts)).to_vec();
    sizes.dedup();
    sizes.retain(|&size| size == scan.windows || scan.positional && size * scan.pool >= SHORTEST_STRETCH);
    let of_size = |size: usize| {
        let last = scan.windows - size;
        (0..last).step_by((size / 2).max(1)).chain([last]).map(move |first| first..first + size)
    };
    sizes.into_iter().flat_map(of_size).collect()
}

impl EnrichedWords {
    /// `targets` has a row for each sequence and a column for each task.
    pub(crate) fn new(sequences: &[&[u8]], targets: &DMatrix<f64>, length: usize, scan: Scan) -> Self {
        let mut found = Self { length, scan, stretches: stretches(&scan), by_task: Vec::new() };
        let targets = filled(targets);
        for first in (0..targets.ncols()).step_by(TASKS_AT_ONCE) {
            let own = targets.columns(first, TASKS_AT_ONCE.min(targets.ncols() - first)).into_owned();
            let by_stretch: Vec<_> = (0..found.stretches.len())
                .into_par_iter()
                .map(|stretch| found.rank(sequences, &own, stretch))
                .collect();
            let of_task = |task: usize| best(by_stretch.iter().flat_map(|seeds| seeds[task].iter().copied()).collect());
            found.by_task.extend((0..own.ncols()).map(of_task));
        }
        found
    }

    /// Each task's best words in one stretch.
    fn rank(&self, sequences: &[&[u8]], targets: &DMatrix<f64>, stretch: usize) -> Vec<Vec<Seed>> {
        let Self { length, scan, .. } = *self;
        let tasks = targets.ncols();
        let canonical: Vec<u32> =
            (0..1 << (2 * length)).map(|word| word.min(other_strand(word, length)) as u32).collect();
        let mut sums = vec![0.0; canonical.len() * tasks];
        let mut totals = vec![0_u32; canonical.len()];
        let mut last_seen = vec![usize::MAX; canonical.len()];
        let windows = &self.stretches[stretch];
        for (row, (codes, own)) in
            sequences.iter().zip(targets.transpose().cast::<f32>().as_slice().chunks(tasks)).enumerate()
        {
            let end = if windows.end == scan.windows { codes.len() } else { windows.end * scan.pool };
            for (_, word) in words(&codes[windows.start * scan.pool..end], length) {
                let word = canonical[word] as usize;
                // Counting a word once in a sequence keeps a long repeat from passing for many sites.
                if std::mem::replace(&mut last_seen[word], row) != row || !scan.positional {
                    totals[word] += 1;
                    add(&mut sums[word * tasks..][..tasks], own);
                }
            }
        }
        let seen: Vec<usize> = (0..totals.len()).filter(|&word| totals[word] > 0).collect();
        let of_task = |task: usize| {
            let column = targets.column(task);
            let share = column.mean();
            let dispersion = column.norm_squared() / column.sum() - share;
            let seed = |&word: &usize| {
                let expected = f64::from(totals[word]) * share;
                let excess = (f64::from(sums[word * tasks + task]) - expected) / (expected * dispersion + 1.0).sqrt();
                Seed { word, stretch, excess }
            };
            best(seen.iter().map(seed).filter(|seed| seed.excess > 0.0).collect())
        };
        (0..tasks).map(of_task).collect()
    }

    /// Adds a word to the middle of each kernel from `first` on, which then fires above that share of the word's score.
    /// The tasks take turns, and skip words that are one step along from, or differ at one end from, a word already
    /// taken in that stretch.
    pub(crate) fn place(&self, [weights, biases, positional]: [&mut [f32]; 3], first: usize, fires_above: f32) {
        let Scan { kernels, width, .. } = self.scan;
        let shorter = self.length - 1;
        let ends = |seed: &Seed| {
            let ends = [seed.word >> 2, seed.word & ((1 << (2 * shorter)) - 1)];
            ends.map(|end| (end.min(other_strand(end, shorter)), seed.stretch))
        };
        let mut taken = HashSet::new();
        let mut lists: VecDeque<_> = self.by_task.iter().map(|seeds| seeds.iter()).collect();
        let mut free = first..kernels;
        while let Some(mut list) = lists.pop_front() {
            let Some(seed) = list.find(|seed| ends(seed).iter().all(|end| !taken.contains(end))) else { continue };
            let Some(kernel) = free.next() else { return };
            taken.extend(ends(seed));
            biases[kernel] = -fires_above * 0.75 * STRENGTH * self.length as f32;
            let middle = weights[4 * (kernel * width + (width - self.length) / 2)..].chunks_mut(4).take(self.length);
            for (index, position) in middle.enumerate() {
                position.iter_mut().for_each(|weight| *weight -= STRENGTH / 4.0);
                position[(seed.word >> (2 * (shorter - index))) & 3] += STRENGTH;
            }
            for (window, biases) in positional.chunks_mut(kernels).enumerate() {
                biases[kernel] = if self.stretches[seed.stretch].contains(&window) { 0.0 } else { ELSEWHERE };
            }
            lists.push_back(list);
        }
    }
}

/// The most enriched first, and of equals the earlier word and the longer stretch.
fn best(mut seeds: Vec<Seed>) -> Vec<Seed> {
    let order = |one: &Seed, other: &Seed| {
        other.excess.total_cmp(&one.excess).then((one.word, one.stretch).cmp(&(other.word, other.stretch)))
    };
    if seeds.len() > MOST_WORDS {
        seeds.select_nth_unstable_by(MOST_WORDS, order);
        seeds.truncate(MOST_WORDS);
    }
    seeds.sort_unstable_by(order);
    seeds
}
