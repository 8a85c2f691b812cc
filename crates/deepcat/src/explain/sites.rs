//! Where motifs lie in the sequences.

use std::ops::{Range, RangeInclusive};

use cellmosaic_dna::kmers::words;
use cellmosaic_dna::places::Places;
use rayon::prelude::*;

use super::pattern::{Background, NARROWEST, Pattern};
use crate::Locus;

/// A site has this share of its motif's best log-odds. A long motif's own sites seldom do, so for it one standard
/// deviation below their mean is enough, if that is still this many bits.
const LEAST_SHARE: f64 = 0.75;
const LEAST_BITS: f64 = 7.0;

/// One occurrence of a motif. Of overlapping occurrences, only the best-scoring is kept.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Site {
    /// The index of the sequence.
    pub sequence: usize,
    /// The index of the motif.
    pub motif: usize,
    /// Its bases in the sequence, counting from 1.
    pub bases: RangeInclusive<usize>,
    /// Whether the motif matches the reverse strand.
    pub reverse: bool,
    /// Its log-odds score against the sequences' base composition, as a fraction of the motif's maximum score.
    pub score: f64,
    /// Its genomic coordinates, if those of the sequence are known.
    pub locus: Option<Locus>,
}

impl Site {
    /// Its bases, counting from 0.
    pub(crate) fn indices(&self) -> Range<usize> {
        self.bases.start() - 1..*self.bases.end()
    }

    pub(super) fn middle(&self) -> usize {
        self.bases.start().midpoint(*self.bases.end())
    }
}

/// One strand of a motif.
struct Reader {
    motif: usize,
    reverse: bool,
    /// What each base of each position, or N, loses against the best, as a share of the motif's best score.
    losses: Vec<[f64; 5]>,
    /// Where its most telling word starts.
    anchor: usize,
    least_score: f64,
}

impl Reader {
    fn new(motif: usize, reverse: bool, pattern: &Pattern, background: &Background) -> Self {
        let weights = pattern.weights(background);
        let top = |weights: &[f64; 4]| weights.iter().copied().fold(f64::MIN, f64::max);
        let best: f64 = weights.iter().map(top).sum();
        let losses: Vec<[f64; 5]> = weights
            .iter()
            .map(|own| std::array::from_fn(|base| own.get(base).map_or(1.0, |weight| (top(own) - weight) / best)))
            .collect();
        let totals = losses.windows(NARROWEST).map(|word| word.as_flattened().iter().sum());
        let mut mean = 0.0;
        let mut variance = 0.0;
        for (shares, weights) in pattern.0.iter().zip(&weights) {
            let moment =
                |power| shares.iter().zip(weights).map(|(share, weight)| share * weight.powi(power)).sum::<f64>();
            mean += moment(1);
            variance += (moment(2) - moment(1).powi(2)).max(0.0);
        }
        let least_score = LEAST_SHARE.min((mean - variance.sqrt()).max(LEAST_BITS) / best);
        Self {
            motif,
            reverse,
            least_score,
            anchor: cellmosaic_numeric::stats::highest(totals.enumerate(), 1)[0],
            losses,
        }
    }

    fn score(&self, first: usize, codes: &[u8]) -> f64 {
        1.0 - self.losses[first..].iter().zip(codes).map(|(losses, &code)| losses[usize::from(code)]).sum::<f64>()
    }
}

/// The sites of all patterns, by sequence and then by position.
pub(super) fn find(patterns: &[Pattern], sequences: &[&[u8]], background: &Background, places: &Places) -> Vec<Site> {
    let strands = |(motif, pattern): (usize, &Pattern)| {
        [(false, pattern), (true, &pattern.reverse_complement())]
            .map(|(reverse, own)| Reader::new(motif, reverse, own, background))
    };
    let readers: Vec<Reader> = patterns.iter().enumerate().flat_map(strands).collect();
    // Only the few readers whose anchor allows a word are tried where it stands.
    let allowing = |word: usize| {
        let codes: [u8; NARROWEST] = std::array::from_fn(|base| (word >> (2 * (NARROWEST - 1 - base)) & 3) as u8);
        readers.iter().filter(|reader| reader.score(reader.anchor, &codes) >= reader.least_score).collect()
    };
    let by_word: Vec<Vec<&Reader>> = (0..1 << (2 * NARROWEST)).map(allowing).collect();
    let in_sequence = |(sequence, codes): (usize, &&[u8])| {
        let site = |at: usize, reader: &Reader| {
            let first = at.checked_sub(reader.anchor)?;
            let indices = first..first + reader.losses.len();
            let score = reader.score(0, codes.get(indices.clone())?);
            let Reader { motif, reverse, .. } = *reader;
            (score >= reader.least_score && places.is_whole(&indices)).then(|| {
                let locus = places.locus(sequence, &indices, reverse);
                Site { sequence, motif, bases: first + 1..=indices.end, reverse, score, locus }
            })
        };
        let tried =
            words(codes, NARROWEST).flat_map(|(at, word)| by_word[word].iter().map(move |&reader| (at, reader)));
        let mut found: Vec<Site> = tried.filter_map(|(at, reader)| site(at, reader)).collect();
        found.sort_by_key(|site| (site.motif, *site.bases.start()));
        found.dedup_by(|next, kept| {
            let overlaps = next.motif == kept.motif && next.bases.start() <= kept.bases.end();
            if overlaps && next.score > kept.score {
                std::mem::swap(next, kept);
            }
            overlaps
        });
        found.sort_by_key(|site| *site.bases.start());
        found
    };
    sequences.par_iter().enumerate().flat_map_iter(in_sequence).collect()
}
