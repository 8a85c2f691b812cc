//! What each kernel and each strong word of the k-mer path reads, and which tasks it moves.

use std::collections::BTreeMap;

use cellmosaic_core::Run;
use cellmosaic_core::nalgebra::DVector;
use cellmosaic_dna::kmers::{LinearModel, other_strand, words};

use super::knockout::{Stretch, knock_out};
use super::pattern::{Background, Pattern};
use crate::model::Firing;
use crate::{Extraction, Model, Result};

/// A kernel is read where it fires above this share of its strongest, and in at least so many sequences.
const THRESHOLD: f32 = 0.8;
const FEWEST_READ: usize = 20;
/// The most sites of a candidate that are knocked out.
const PROBES: usize = 4;
/// The words of the k-mer path that are taken for each task.
const WORDS: usize = 3;
/// The bases on either side of a kernel or a word that are counted with it.
const FLANK: usize = 4;
/// A position at either end of a motif holds this many bits, beyond those that few sites give by chance.
pub(super) const LEAST_BITS: f64 = 0.2;

pub(super) struct Candidate {
    pub(super) pattern: Pattern,
    /// The mean fall of each task's logit when one of its sites is knocked out.
    pub(super) effects: DVector<f64>,
}

pub(super) fn find(model: &Model, sequences: &[&[u8]], background: &Background, run: &Run) -> Result<Vec<Candidate>> {
    let mut readers = Vec::new();
    for member in &model.members {
        let by_kernel = member.firings(sequences, THRESHOLD, FEWEST_READ.min(sequences.len() / 4), run)?;
        readers.extend(by_kernel.into_iter().map(|firings| (model.settings().kernel_width, firings)));
    }
    readers.extend(model.linear.iter().flat_map(|linear| occurrences(linear, sequences)));

    for (width, firings) in &mut readers {
        *width += 2 * FLANK;
        firings.iter_mut().for_each(|firing| firing.start -= FLANK as isize);
    }

    // A briefly trained model gets fewer, so that explaining it does not outlast its training.
    let epochs = model.histories().map(<[_]>::len).sum::<usize>() / model.members.len();
    let probes = (epochs * sequences.len() / (2 * readers.len())).clamp(1, PROBES);
    let mut patterns = Vec::new();
    let mut stretches: Vec<Stretch> = Vec::new();
    for (width, firings) in readers.iter().filter(|(_, firings)| firings.len() >= Extraction::default().least_sites) {
        let shares = |counts: [f64; 4]| {
            let unread = firings.len() as f64 - counts.iter().sum::<f64>();
            [0, 1, 2, 3].map(|base| (counts[base] + unread * background.0[base]) / firings.len() as f64)
        };
        let whole = Pattern(Firing::count(firings, sequences, *width).into_iter().map(shares).collect());
        // Three degrees of freedom give 3 / (2 n ln 2) bits.
        let by_chance = 1.5 / (firings.len() as f64 * std::f64::consts::LN_2);
        let Some((pattern, first)) = whole.core(LEAST_BITS + by_chance, background).filter(|core| !core.0.is_run())
        else {
            continue;
        };
        for probe in 0..probes {
            let firing = firings[probe * firings.len() / probes];
            let [one, other] = [first, first + pattern.0.len() - 1]
                .map(|position| firing.base(position, *width).clamp(0, model.length() as isize - 1) as usize);
            stretches.push((firing.sequence, one.min(other)..one.max(other) + 1));
        }
        patterns.push(pattern);
    }
    let [before, after] = knock_out(model, sequences, &stretches, run)?;
    let falls = before - after;
    let candidate = |(index, pattern)| Candidate { pattern, effects: falls.rows(index * probes, probes).row_mean_tr() };
    Ok(patterns.into_iter().enumerate().map(candidate).collect())
}

/// The places of each strong word, and its length.
fn occurrences(linear: &LinearModel, sequences: &[&[u8]]) -> Vec<(usize, Vec<Firing>)> {
    let (length, by_task) = linear.strongest_words(sequences, WORDS);
    let mut found: BTreeMap<usize, Vec<Firing>> =
        by_task.into_iter().flatten().map(|word| (word, Vec::new())).collect();
    let as_found = |word: usize| {
        [(word, false), (other_strand(word, length), true)].into_iter().find(|own| found.contains_key(&own.0))
    };
    let wanted: Vec<Option<(usize, bool)>> = (0..1 << (2 * length)).map(as_found).collect();
    for (sequence, codes) in sequences.iter().enumerate() {
        for (start, (word, reverse)) in words(codes, length).filter_map(|(start, word)| Some((start, wanted[word]?))) {
            found.entry(word).or_default().push(Firing { sequence, start: start as isize, reverse });
        }
    }
    found.into_values().map(|firings| (length, firings)).collect()
}
