//! Comparing motifs with a database.

mod levels;
mod null;

use cellmosaic_core::Run;
use cellmosaic_numeric::vectorized;
use rayon::prelude::*;
use serde::Serialize;

use crate::{Motif, Result};
use levels::{Levels, Pool};
use null::Null;

/// How well one target matches a query.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Match {
    /// The target's index in the database.
    pub target: usize,
    /// The probability of a score at least this high against a random target of this width, on either strand.
    pub p_value: f64,
    /// The p-value times the number of targets.
    pub e_value: f64,
    /// The Benjamini–Hochberg q-value among this query's targets.
    pub q_value: f64,
    /// The score of the best alignment.
    pub score: i32,
    /// The position in the target, from 0, that is aligned with the query's first, counted on the strand that matched.
    pub offset: isize,
    /// The number of aligned positions.
    pub overlap: usize,
    /// Whether the target's reverse complement matched.
    pub reverse: bool,
}

/// Tomtom (Gupta et al. 2007) with the complete scores of Tanaka et al. 2011, in the form of memelite 0.5.
///
/// The score of two positions is minus the Euclidean distance between their base frequencies, centred on its median
/// over the database and quantised to 100 levels. An alignment's score is the sum over its positions, and its null
/// distribution is the convolution of theirs. The null is estimated from the targets, so p-values depend on the
/// database and are unreliable with fewer than about 50 motifs.
///
/// ```
/// use cellmosaic_dna::{Motif, Tomtom};
///
/// let motif = |word: &str| {
///     let counts: Vec<_> = word.chars().map(|letter| ['A', 'C', 'G', 'T'].map(|base| f64::from(base == letter))).collect();
///     Motif::from_counts(word, "", &counts)
/// };
/// let database = Tomtom::new(&[motif("TTGACC")?, motif("GCCACGTGGA")?])?;
/// let best = database.search(&motif("CACGTG")?)[0];
/// assert_eq!((best.target, best.offset, best.overlap), (1, 2, 6));
/// # Ok::<(), cellmosaic_dna::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tomtom {
    /// For each width, the first position of each of its targets and of that target's reverse complement; then their
    /// second positions, and so on. One shifted sum then serves all the targets of a width.
    pool: Pool,
    /// Each width, and the targets that have it.
    by_width: Vec<(usize, Vec<usize>)>,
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
        let mut order: Vec<usize> = (0..targets.len()).collect();
        order.sort_by_key(|&target| targets[target].width());
        let by_width = order.chunk_by(|&first, &second| targets[first].width() == targets[second].width());
        let by_width: Vec<(usize, Vec<usize>)> = by_width.map(|own| (targets[own[0]].width(), own.into())).collect();
        let mut positions = Vec::with_capacity(2 * targets.iter().map(Motif::width).sum::<usize>());
        for (span, own) in &by_width {
            for position in 0..*span {
                for shares in own.iter().map(|&target| targets[target].shares()) {
                    let [adenine, cytosine, guanine, thymine] = shares[span - 1 - position];
                    positions.extend([shares[position], [thymine, guanine, cytosine, adenine]]);
                }
            }
        }
        Ok(Self { pool: Pool::new(positions), by_width })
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
                let mut levels = Levels::new(&self.pool, query.shares());
                let (mut matches, nulls) = self.align(&mut levels, query.width());
                self.add_p_values(&nulls, levels.unaligned().into(), &mut matches);
                matches
            },
        );
        // The bits of a number that is not negative sort as it does.
        matches.sort_by_cached_key(|hit| (hit.p_value.to_bits(), hit.target));
        let (count, mut q_value) = (matches.len() as f64, 1.0_f64);
        for (rank, hit) in matches.iter_mut().enumerate().rev() {
            hit.e_value = hit.p_value * count;
            q_value = q_value.min(hit.e_value / (rank + 1) as f64);
            hit.q_value = q_value;
        }
        matches
    }

    /// The best alignment with each target, in the order of the pool, and the null of each position of the query.
    #[inline(always)]
    fn align(&self, levels: &mut Levels<'_>, width: usize) -> (Vec<Match>, Vec<Null>) {
        // For each width, offsets × strands of what an alignment gains over a query that is not aligned at all.
        let mut gains: Vec<Vec<i16>> =
            self.by_width.iter().map(|(span, targets)| vec![0; (span + width - 1) * 2 * targets.len()]).collect();
        let (unaligned, mut row, mut nulls) = (levels.unaligned(), vec![0; self.pool.len()], Vec::with_capacity(width));
        for position in 0..width {
            levels.fill(position, &mut row);
            nulls.push(Null::of(&row));
            let mut rest = &row[..];
            for ((span, targets), gains) in self.by_width.iter().zip(&mut gains) {
                let strands = 2 * targets.len();
                let own = rest.split_off(..span * strands).unwrap_or_default();
                for (gain, &level) in gains[(width - 1 - position) * strands..].iter_mut().zip(own) {
                    *gain += i16::from(level) - unaligned;
                }
            }
        }
        let mut matches = Vec::new();
        for ((span, targets), gains) in self.by_width.iter().zip(&gains) {
            // The gain in the high half and the offset, reversed, in the low, so that the first offset wins a tie.
            let mut best = vec![i32::MIN; 2 * targets.len()];
            for (at, gains) in gains.chunks_exact(best.len()).enumerate() {
                for (best, &gain) in best.iter_mut().zip(gains) {
                    *best = (*best).max(i32::from(gain) << 16 | i32::from(!(at as u16)));
                }
            }
            for (&target, &[ahead, behind]) in targets.iter().zip(best.as_chunks().0) {
                let reverse = behind >> 16 >= ahead >> 16;
                let best = if reverse { behind } else { ahead };
                let (score, at) = ((best >> 16) + i32::from(unaligned) * width as i32, usize::from(!(best as u16)));
                let offset = at as isize - (width as isize - 1);
                let overlap = (at + 1).min(span + width - 1 - at).min(width).min(*span);
                matches.push(Match {
                    target,
                    p_value: 0.0,
                    e_value: 0.0,
                    q_value: 0.0,
                    score,
                    offset,
                    overlap,
                    reverse,
                });
            }
        }
        (matches, nulls)
    }

    /// Goes through every run of query positions that can lie on a target, and takes the offsets as independent.
    #[inline(always)]
    fn add_p_values(&self, nulls: &[Null], unaligned: i32, matches: &mut [Match]) {
        let (width, widest) = (nulls.len(), self.by_width.last().map_or(0, |group| group.0));
        let (lowest, mut tails, mut scratch) = (matches.iter().map(|hit| hit.score).min().unwrap_or(0), vec![], vec![]);
        for first in 0..width {
            let mut null = Null::zero();
            for (last, next) in nulls.iter().enumerate().skip(first).take(widest) {
                null.add(next, &mut scratch);
                let (run, ends) = (last - first + 1, (first == 0, last == width - 1));
                let (overhang, mut start) = (unaligned * (width - run) as i32, 0);
                let beyond = null.tails(lowest - overhang, &mut tails) + overhang;
                for (span, targets) in &self.by_width {
                    let offsets = match ends {
                        (true, true) => (span + 1).saturating_sub(run),
                        (false, false) => usize::from(*span == run),
                        _ => usize::from(*span >= run),
                    };
                    for _ in 0..offsets {
                        for hit in &mut matches[start..][..targets.len()] {
                            let tail = tails[((beyond - hit.score).max(0) as usize).min(tails.len() - 1)];
                            // The chance of either event, in a form that keeps the digits of small ones.
                            hit.p_value += tail * (1.0 - hit.p_value);
                        }
                    }
                    start += targets.len();
                }
            }
        }
        matches.iter_mut().for_each(|hit| hit.p_value = (hit.p_value * (2.0 - hit.p_value)).min(1.0));
    }
}
