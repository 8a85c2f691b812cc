//! Counts of short words, and the models that read them.

mod forest;
mod linear;

pub use forest::Forest;
#[doc(hidden)]
pub use linear::LinearModel;
pub use linear::{Linear, Loss};

use cellmosaic_core::setting;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::sequences::UNKNOWN;

const LONGEST_WORD: usize = 8;
/// The most entries of the table of counts: 16 GiB.
const MOST_COUNTS: u64 = 1 << 32;

/// One block of features: the counts of all k-mers of one length, in each of several equal regions of a sequence.
/// k-mers with an N are skipped. The default is the 2,080 canonical 6-mers of the whole sequence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kmers {
    /// The length k, from 1 to 8.
    pub length: usize,
    /// The number of equal regions, each of which is counted separately.
    pub regions: usize,
    /// Whether a k-mer and its reverse complement are counted as one.
    pub canonical: bool,
    /// The variance to which a linear model scales each count of this block. A larger value penalises the block less.
    pub weight: f64,
}

impl Default for Kmers {
    fn default() -> Self {
        Self { length: 6, regions: 1, canonical: true, weight: 1.0 }
    }
}

impl Kmers {
    /// The blocks of DeepCAT's k-mer path, for sequences of length `bases`: 6-mers down to 2-mers, with finer regions
    /// for shorter k-mers. The blocks of 6-, 5- and 4-mers each have the same total variance, and those of 3- and
    /// 2-mers half of that.
    pub fn regional(bases: usize) -> Vec<Self> {
        let block = |(length, region, most, canonical, share): (usize, usize, usize, bool, f64)| {
            let block = Self { length, regions: (bases / region).clamp(1, most), canonical, weight: 1.0 };
            Self { weight: share * Self::default().len() as f64 / block.len() as f64, ..block }
        };
        [
            (6, 1, 1, true, 1.0),
            (5, 500, 6, true, 1.0),
            (4, 500, 6, false, 1.0),
            (3, 250, 12, false, 0.5),
            (2, 100, 30, false, 0.5),
        ]
        .map(block)
        .into()
    }

    fn check(&self) -> Result<()> {
        setting::within("k-mer length", self.length, 1..=LONGEST_WORD)?;
        setting::within("k-mer regions", self.regions, 1..=1000)?;
        Ok(setting::positive("k-mer weight", self.weight)?)
    }

    fn words(&self) -> usize {
        let all = 1 << (2 * self.length);
        let palindromes = if self.length.is_multiple_of(2) { 1 << self.length } else { 0 };
        if self.canonical { (all + palindromes) / 2 } else { all }
    }

    fn len(&self) -> usize {
        self.words() * self.regions
    }

    /// Each word's column within a region.
    fn columns(&self) -> Vec<usize> {
        let (mut columns, mut next) = (Vec::new(), 0);
        for word in 0..1 << (2 * self.length) {
            let twin = other_strand(word, self.length);
            let is_new = !self.canonical || word <= twin;
            columns.push(if is_new { next } else { columns[twin] });
            next += usize::from(is_new);
        }
        columns
    }
}

/// The reverse complement of a word, which has two bits a base and its first base highest.
#[doc(hidden)]
pub fn other_strand(word: usize, length: usize) -> usize {
    (0..length).fold(0, |twin, base| twin << 2 | (!word >> (2 * base)) & 3)
}

/// Where each word without an N starts, and the word.
#[doc(hidden)]
pub fn words(codes: &[u8], length: usize) -> impl Iterator<Item = (usize, usize)> {
    let (mut word, mut known) = (0, 0);
    codes.iter().enumerate().filter_map(move |(end, &code)| {
        word = (word << 2 | usize::from(code & 3)) & ((1 << (2 * length)) - 1);
        known = if code == UNKNOWN { 0 } else { known + 1 };
        (known >= length).then(|| (end + 1 - length, word))
    })
}

/// Counts the words of several blocks.
#[derive(Clone, Debug)]
struct Counter {
    blocks: Vec<(Kmers, Vec<usize>)>,
    features: usize,
}

impl Counter {
    fn new(blocks: &[Kmers]) -> Result<Self> {
        setting::within("k-mer blocks", blocks.len(), 1..=16)?;
        blocks.iter().try_for_each(Kmers::check)?;
        let features = blocks.iter().map(Kmers::len).sum();
        Ok(Self { blocks: blocks.iter().map(|block| (*block, block.columns())).collect(), features })
    }

    /// Calls `found` with the feature of each word.
    fn visit(&self, codes: &[u8], mut found: impl FnMut(usize)) {
        let mut first = 0;
        for (block, columns) in &self.blocks {
            let (in_region, mut region) = (block.words(), 0);
            for (start, word) in words(codes, block.length) {
                while start * block.regions >= (region + 1) * codes.len() {
                    region += 1;
                }
                found(first + region * in_region + columns[word]);
            }
            first += block.len();
        }
    }

    /// Sequences × features, a row after another.
    fn count(&self, sequences: &[&[u8]]) -> Result<Vec<f32>> {
        let (found, limit) = (sequences.len() as u64 * self.features as u64, MOST_COUNTS);
        cellmosaic_core::Error::check_limit(
            "k-mer counts",
            found,
            limit,
            "use shorter k-mers, fewer regions or no k-mer path",
        )?;
        let mut counts = vec![0.0; found as usize];
        let rows = counts.par_chunks_mut(self.features).zip(sequences);
        rows.for_each(|(row, codes)| self.visit(codes, |feature| row[feature] += 1.0));
        Ok(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strands_share_a_column_and_unknown_bases_break_words() {
        let pairs = Kmers { length: 2, regions: 2, ..Kmers::default() };
        assert_eq!((Kmers::default().len(), pairs.len()), (2080, 20));
        // AAN|TTA: AA in the first region; TT, which is AA, and TA, the last canonical pair, in the second.
        let counts = Counter::new(&[pairs]).unwrap().count(&[&[0, 0, 4, 3, 3, 0]]).unwrap();
        let found: Vec<usize> = (0..20).filter(|&feature| counts[feature] == 1.0).collect();
        assert_eq!((found, counts.iter().sum::<f32>()), (vec![0, 10, 19], 3.0));
    }
}
