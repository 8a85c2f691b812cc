//! Comparing motifs with a database.

use cellmosaic_core::Run;
use cellmosaic_numeric::vectorized;
use rayon::prelude::*;
use serde::Serialize;

use crate::{Motif, Result};

const SCORE_BINS: f64 = 100.0;
const MEDIAN_BINS: usize = 1000;
/// Entries that a convolution or a sum of scores works on side by side.
const BLOCK: usize = 32;

/// How well one target matches a query.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Match {
    /// The target's index in the database.
    pub target: usize,
    /// The chance of so good a score against a random target of this width, on either strand.
    pub p_value: f64,
    /// The p-value times the number of targets.
    pub e_value: f64,
    /// The Benjamini–Hochberg q-value among this query's targets.
    pub q_value: f64,
    /// The score of the best alignment.
    pub score: i32,
    /// The target's position, from 0, under the query's first. It counts on the strand that matched.
    pub offset: isize,
    /// The positions that the two share.
    pub overlap: usize,
    /// Whether the target's reverse complement matched.
    pub reverse: bool,
}

/// Tomtom (Gupta et al. 2007) with the complete scores of Tanaka et al. 2011, in the form of memelite 0.5.
///
/// Two positions score minus the Euclidean distance of their shares, centred on the median over the database and
/// rounded to 100 levels. An alignment sums these, and its null distribution is their convolution. The null comes
/// from the targets, so p-values change with the database and mean little with fewer than about 50.
///
/// ```
/// use cellmosaic_deepcat::{Motif, Tomtom};
///
/// let motif = |word: &str| {
///     let counts: Vec<_> = word.chars().map(|letter| ['A', 'C', 'G', 'T'].map(|base| f64::from(base == letter))).collect();
///     Motif::from_counts(word, "", &counts)
/// };
/// let database = Tomtom::new(&[motif("TTGACC")?, motif("GCCACGTGGA")?])?;
/// let best = database.search(&motif("CACGTG")?)[0];
/// assert_eq!((best.target, best.offset, best.overlap), (1, 2, 6));
/// # Ok::<(), cellmosaic_deepcat::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tomtom {
    /// The share of each base in every position of every target, each followed by its reverse complement.
    pool: [Vec<f64>; 4],
    widths: Vec<usize>,
    /// Each width, and the targets that have it.
    by_width: Vec<(usize, Vec<usize>)>,
}

/// A query's whole-number scores against the pool.
struct ColumnScores {
    /// Query positions × pool.
    levels: Vec<u8>,
    /// The score of a median position, which a position that hangs over the target's end gets.
    unaligned: i32,
}

/// The chances of the scores from `least` up.
#[derive(Clone)]
struct Null {
    least: usize,
    chances: Vec<f64>,
}

impl Tomtom {
    /// Prepares a database.
    ///
    /// # Errors
    /// If it is empty.
    pub fn new(targets: &[Motif]) -> Result<Self> {
        if targets.is_empty() {
            return Err(cellmosaic_core::Error::Empty { what: "target motifs" }.into());
        }
        let both = |target: &Motif| [target.shares(), target.reverse_complement().shares()].concat();
        let positions: Vec<[f64; 4]> = targets.iter().flat_map(both).collect();
        let widths: Vec<usize> = targets.iter().map(Motif::width).collect();
        let mut order: Vec<usize> = (0..targets.len()).collect();
        order.sort_by_key(|&target| widths[target]);
        let by_width = order.chunk_by(|&first, &second| widths[first] == widths[second]);
        let by_width = by_width.map(|targets| (widths[targets[0]], targets.into())).collect();
        let pool = [0, 1, 2, 3].map(|base| positions.iter().map(|shares| shares[base]).collect());
        Ok(Self { pool, widths, by_width })
    }

    /// Each query's matches with an E-value below `largest_e_value`, best first, on all cores.
    ///
    /// # Errors
    /// If the run is cancelled.
    pub fn search_all(&self, queries: &[Motif], largest_e_value: f64, run: &Run) -> Result<Vec<Vec<Match>>> {
        let mut found = Vec::with_capacity(queries.len());
        let search = |query| self.search(query).into_iter().take_while(|hit| hit.e_value < largest_e_value).collect();
        for chunk in queries.chunks(16 * rayon::current_num_threads()) {
            found.par_extend(chunk.par_iter().map(search));
            run.report("matching motifs", found.len(), queries.len())?;
        }
        Ok(found)
    }

    /// How every target matches `query`, best first.
    pub fn search(&self, query: &Motif) -> Vec<Match> {
        let mut matches = vectorized(
            #[inline(always)]
            || {
                let scores = self.column_scores(query);
                let mut matches = self.align(&scores, query.width());
                self.add_p_values(&scores, query.width(), &mut matches);
                matches
            },
        );
        matches.sort_by(|first, second| first.p_value.total_cmp(&second.p_value));
        let (count, mut q_value) = (matches.len() as f64, 1.0_f64);
        for (rank, hit) in matches.iter_mut().enumerate().rev() {
            hit.e_value = hit.p_value * count;
            q_value = q_value.min(hit.e_value / (rank + 1) as f64);
            hit.q_value = q_value;
        }
        matches
    }

    #[inline(always)]
    fn column_scores(&self, query: &Motif) -> ColumnScores {
        let len = self.pool[0].len();
        let (mut centred, mut bins) = (vec![0.0; query.width() * len], vec![0; len]);
        let (mut least, mut most) = (0.0_f64, 0.0_f64);
        let [adenine, cytosine, guanine, thymine] = self.pool.each_ref().map(|shares| &shares[..len]);
        for (row, shares) in centred.chunks_exact_mut(len).zip(query.shares()) {
            for at in 0..len {
                let gaps = [
                    adenine[at] - shares[0],
                    cytosine[at] - shares[1],
                    guanine[at] - shares[2],
                    thymine[at] - shares[3],
                ];
                row[at] = -(gaps[0] * gaps[0] + gaps[1] * gaps[1] + gaps[2] * gaps[2] + gaps[3] * gaps[3]).sqrt();
            }
            let [low, high] = extremes(row);
            let median = if low < high { binned_median(row, [low, high], &mut bins) } else { low };
            row.iter_mut().for_each(|score| *score -= median);
            (least, most) = (least.min(low - median), most.max(high - median));
        }
        let floor = least.floor();
        let scale = (SCORE_BINS / (most - floor).max(1.0)).floor();
        let mut levels = vec![0; centred.len()];
        for (level, score) in levels.iter_mut().zip(&centred) {
            *level = whole_part((score - floor) * scale + 0.5) as u8;
        }
        ColumnScores { levels, unaligned: (-floor * scale) as i32 }
    }

    /// The best alignment with each target. The reverse strand wins a tie.
    #[inline(always)]
    fn align(&self, scores: &ColumnScores, width: usize) -> Vec<Match> {
        let (len, mut start, mut matches) = (self.pool[0].len(), 0, Vec::with_capacity(self.widths.len()));
        // Zeros lie between the targets, so that one sliding sum scores every offset against all of them.
        let mut places = Vec::with_capacity(len);
        for (strand, &span) in self.widths.iter().flat_map(|span| [span, span]).enumerate() {
            let first = places.len() + (strand + 1) * (width - 1);
            places.extend(first..first + span);
        }
        let offsets = len + 2 * self.widths.len() * (width - 1);
        let (mut spaced, mut sums) = (vec![0_i16; offsets + width], vec![0_i16; offsets]);
        for (position, levels) in scores.levels.chunks_exact(len).enumerate() {
            for (&place, &level) in places.iter().zip(levels) {
                spaced[place] = i16::from(level) - scores.unaligned as i16;
            }
            sums.iter_mut().zip(&spaced[position..]).for_each(|(sum, gain)| *sum += gain);
        }
        for (target, &span) in self.widths.iter().enumerate() {
            let each = span + width - 1;
            let (forward, backward) = sums[start..start + 2 * each].split_at(each);
            start += 2 * each;
            let [ahead, behind] = [forward, backward].map(|sums| sums.iter().copied().fold(i16::MIN, i16::max));
            let (reverse, best) = (behind >= ahead, ahead.max(behind));
            let at = if reverse { backward } else { forward }.iter().position(|&sum| sum == best).unwrap_or(0);
            let (score, offset) =
                (i32::from(best) + scores.unaligned * width as i32, at as isize - (width as isize - 1));
            let overlap = (at + 1).min(each - at).min(width).min(span);
            matches.push(Match { target, p_value: 0.0, e_value: 0.0, q_value: 0.0, score, offset, overlap, reverse });
        }
        matches
    }

    /// Goes through every run of query positions that can lie on a target, and takes the offsets as independent.
    #[inline(always)]
    fn add_p_values(&self, scores: &ColumnScores, width: usize, matches: &mut [Match]) {
        let nulls: Vec<Null> = scores.levels.chunks_exact(self.pool[0].len()).map(Null::of).collect();
        let (widest, mut tails) = (self.by_width.last().map_or(0, |group| group.0), Vec::new());
        for first in 0..width {
            let mut null = Null { least: 0, chances: vec![1.0] };
            for (last, next) in nulls.iter().enumerate().skip(first).take(widest) {
                null = null.plus(next);
                null.tails(&mut tails);
                let (run, ends) = (last - first + 1, (first == 0, last == width - 1));
                let least = null.least as i32 + scores.unaligned * (width - run) as i32;
                for (span, targets) in self.by_width.iter().filter(|group| group.0 >= run) {
                    let offsets = match ends {
                        (true, true) => span - run + 1,
                        (false, false) => usize::from(*span == run),
                        _ => 1,
                    };
                    for _ in 0..offsets {
                        for &target in targets {
                            let hit = &mut matches[target];
                            let tail = tails.get((hit.score - least).max(0) as usize).map_or(0.0, |tail| tail.min(1.0));
                            // The chance of either event, in a form that keeps the digits of small ones.
                            hit.p_value += tail * (1.0 - hit.p_value);
                        }
                    }
                }
            }
        }
        matches.iter_mut().for_each(|hit| hit.p_value *= 2.0 - hit.p_value);
    }
}

impl Null {
    fn of(levels: &[u8]) -> Self {
        let mut counts = [0_u32; 256];
        levels.iter().for_each(|&level| counts[usize::from(level)] += 1);
        let least = counts.iter().position(|&count| count > 0).unwrap_or(0);
        let most = counts.iter().rposition(|&count| count > 0).unwrap_or(0);
        Self {
            least,
            chances: counts[least..=most].iter().map(|&count| f64::from(count) / levels.len() as f64).collect(),
        }
    }

    /// The distribution of the sum of two independent scores.
    #[inline(always)]
    fn plus(&self, other: &Self) -> Self {
        let (margin, len) = (other.chances.len() - 1, self.chances.len() + other.chances.len() - 1);
        let mut padded = vec![0.0; margin + len + BLOCK];
        padded[margin..][..self.chances.len()].copy_from_slice(&self.chances);
        let mut chances = Vec::with_capacity(len + BLOCK);
        for start in (0..len).step_by(BLOCK) {
            let mut sums = [0.0; BLOCK];
            for (chances, weight) in padded[start..].windows(BLOCK).zip(other.chances.iter().rev()) {
                for lane in 0..BLOCK {
                    sums[lane] += weight * chances[lane];
                }
            }
            chances.extend(sums);
        }
        chances.truncate(len);
        Self { least: self.least + other.least, chances }
    }

    /// The chance of each score or a higher one, summed from the top so that small ones survive.
    #[inline(always)]
    fn tails(&self, tails: &mut Vec<f64>) {
        tails.clone_from(&self.chances);
        let mut sum = 0.0;
        for tail in tails.iter_mut().rev() {
            sum += *tail;
            *tail = sum;
        }
    }
}

/// Rounds down a small number that is not negative. Unlike `as`, this vectorises.
#[inline(always)]
fn whole_part(value: f64) -> u32 {
    const ONES_IN_LAST_PLACE: f64 = (1_u64 << 52) as f64;
    (value.floor() + ONES_IN_LAST_PLACE).to_bits() as u32
}

#[inline(always)]
fn extremes(values: &[f64]) -> [f64; 2] {
    let (mut lows, mut highs) = ([f64::MAX; BLOCK], [f64::MIN; BLOCK]);
    for chunk in values.chunks(BLOCK) {
        for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(chunk) {
            (*low, *high) = (if value < *low { value } else { *low }, if value > *high { value } else { *high });
        }
    }
    [lows.into_iter().fold(f64::MAX, f64::min), highs.into_iter().fold(f64::MIN, f64::max)]
}

/// The mean of the bin in which the running count reaches half of the values.
#[inline(always)]
fn binned_median(values: &[f64], [low, high]: [f64; 2], bins: &mut [u32]) -> f64 {
    for (bin, value) in bins.iter_mut().zip(values) {
        *bin = whole_part((value - low) / (high - low) * (MEDIAN_BINS - 1) as f64);
    }
    let (mut counts, mut sums) = ([0_u32; MEDIAN_BINS], [0.0; MEDIAN_BINS]);
    for (&bin, value) in bins.iter().zip(values) {
        counts[bin as usize] += 1;
        sums[bin as usize] += value;
    }
    let mut running = 0;
    let reaches_half = |count: &u32| {
        running += *count as usize;
        2 * running >= values.len()
    };
    let middle = counts.iter().position(reaches_half).unwrap_or(0);
    sums[middle] / f64::from(counts[middle])
}
