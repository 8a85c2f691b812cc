//! Convolution and max-pooling in one pass over base codes.
//!
//! On one-hot input a convolution is a sum of table rows, and its gradient reaches only the position that won each
//! pool. The tables hold the sums for every pair of bases, which halves the look-ups and fits the first-level cache.

use cellmosaic_dna::sequences::{UNKNOWN, complement};
use cellmosaic_numeric::simd::{Lanes, MOST_LANES, Simd, WithSimd, dispatch};
use cellmosaic_numeric::vectorized;

/// The pairs of A, C, G, T and unknown.
const PAIRS: usize = 25;
/// The vectors of kernels that are summed side by side.
const VECTORS: usize = 4;

/// How kernels move along a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scan {
    pub(crate) kernels: usize,
    pub(crate) width: usize,
    pub(crate) pool: usize,
    pub(crate) windows: usize,
    /// Unknown bases put before the sequence.
    pub(crate) margin: usize,
    pub(crate) both_strands: bool,
    /// Whether each kernel has a bias of its own in each window.
    pub(crate) positional: bool,
}

/// The sums of a kernel's weights for each pair of bases.
pub(crate) struct Tables {
    padded: Vec<f32>,
    /// Where they start, on a cache line, as the scan is bound by its loads.
    start: usize,
}

impl Scan {
    /// The number of positional biases: windows × kernels, or none.
    pub(crate) fn positional_biases(&self) -> usize {
        usize::from(self.positional) * self.windows * self.kernels
    }

    /// The bases that the kernels see on one strand.
    pub(crate) fn span(&self) -> usize {
        self.windows * self.pool + self.width - 1
    }

    /// Appends the bases that the kernels see: the sequence in its margins, then, if asked, the other strand.
    pub(crate) fn lay_out(&self, codes: &[u8], strands: &mut Vec<u8>) {
        let start = strands.len();
        strands.resize(start + self.margin, UNKNOWN);
        strands.extend_from_slice(codes);
        strands.resize(start + self.span(), UNKNOWN);
        if self.both_strands {
            strands.extend_from_within(start..);
            let other = &mut strands[start + self.span()..];
            other.reverse();
            other.iter_mut().for_each(|code| *code = complement(*code));
        }
    }

    /// The length of what [`lay_out`](Self::lay_out) appends.
    pub(crate) fn laid_out(&self) -> usize {
        self.span() * (1 + usize::from(self.both_strands))
    }

    /// The look-up tables of `weights` (kernels × width × 4), as blocks of kernels × steps × pairs × one block.
    pub(crate) fn tables(&self, weights: &[f32]) -> Tables {
        let (block, steps) = (dispatch(BlockLength), self.width.div_ceil(2));
        let mut padded = vec![0.0; self.kernels.next_multiple_of(block) * steps * PAIRS + MOST_LANES];
        let start = padded.as_ptr().align_offset(MOST_LANES * size_of::<f32>()).min(MOST_LANES);
        let tables = &mut padded[start..];
        for (kernel, weights) in weights.chunks_exact(4 * self.width).enumerate() {
            for (step, weights) in weights.chunks(8).enumerate() {
                let mut both = [0.0; 10];
                both.chunks_mut(5).zip(weights.chunks(4)).for_each(|(to, from)| to[..4].copy_from_slice(from));
                let rows = &mut tables[(kernel / block * steps + step) * PAIRS * block + kernel % block..];
                (0..PAIRS).for_each(|pair| rows[pair * block] = both[pair / 5] + both[5 + pair % 5]);
            }
        }
        Tables { padded, start }
    }

    /// Writes each window's best score for each kernel, and where in `strands` it starts (windows × kernels).
    pub(crate) fn forward(&self, tables: &Tables, strands: &[u8], scores: &mut [f32], winners: &mut [f32]) {
        let next = strands[1..].iter().chain([&UNKNOWN]);
        let pairs: Vec<u8> = strands.iter().zip(next).map(|(first, second)| 5 * first + second).collect();
        dispatch(Forward { scan: *self, tables: &tables.padded[tables.start..], pairs: &pairs, scores, winners });
    }

    /// Adds to `gradient` (kernels × width × 4) the winning bases, each weighted by its score's gradient.
    pub(crate) fn backward(&self, strands: &[u8], winners: &[f32], upstream: &[f32], gradient: &mut [f32]) {
        const CHUNK: usize = 2 * MOST_LANES;
        let mut one_hot = vec![0.0_f32; 4 * strands.len() + CHUNK];
        for (row, &code) in one_hot.chunks_exact_mut(4).zip(strands).filter(|(_, code)| **code != UNKNOWN) {
            row[usize::from(code)] = 1.0;
        }
        let (mut hits, Self { kernels, width, .. }) = (vec![(0, 0.0); self.windows], *self);
        vectorized(
            #[inline(always)]
            move || {
                for (kernel, gradient) in gradient.chunks_exact_mut(4 * width).enumerate() {
                    for (window, hit) in hits.iter_mut().enumerate() {
                        let at = window * kernels + kernel;
                        *hit = (4 * winners[at] as u32 as usize, upstream[at]);
                    }
                    for (index, gradient) in gradient.chunks_mut(CHUNK).enumerate() {
                        let (bases, mut sums) = (&one_hot[index * CHUNK..], [0.0; CHUNK]);
                        for &(start, weight) in &hits {
                            let bases = &bases[start..start + CHUNK];
                            for lane in 0..CHUNK {
                                sums[lane] += weight * bases[lane];
                            }
                        }
                        gradient.iter_mut().zip(&sums).for_each(|(gradient, sum)| *gradient += sum);
                    }
                }
            },
        );
    }
}

struct BlockLength;

impl WithSimd for BlockLength {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> usize {
        VECTORS * S::F32_LANES
    }
}

struct Forward<'a> {
    scan: Scan,
    tables: &'a [f32],
    pairs: &'a [u8],
    scores: &'a mut [f32],
    /// Positions as floats, which share the scores' lanes. They are exact, as sequences are far shorter than 2²⁴.
    winners: &'a mut [f32],
}

impl WithSimd for Forward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { scan, tables, pairs, scores, winners } = self;
        let (lanes, block, steps) = (S::F32_LANES, VECTORS * S::F32_LANES, scan.width.div_ceil(2));
        let zero = Lanes::splat(simd, 0.0);
        for (first, table) in (0..scan.kernels).step_by(block).zip(tables.chunks_exact(steps * PAIRS * block)) {
            let count = block.min(scan.kernels - first);
            for window in 0..scan.windows {
                let (mut best, mut best_start) = ([zero.constant(f32::MIN); VECTORS], [zero; VECTORS]);
                // A window holds the same bases on both strands, so on the other it counts from the far end.
                let mirrored = scan.span() + (scan.windows - 1 - window) * scan.pool;
                for &from in &[window * scan.pool, mirrored][..1 + usize::from(scan.both_strands)] {
                    for start in from..from + scan.pool {
                        let (mut sums, mut rows) = ([zero; VECTORS], 0);
                        for &pair in pairs[start..start + scan.width].iter().step_by(2) {
                            let at = rows + usize::from(pair) * block;
                            let row = &table[at..at + block];
                            for (vector, sum) in sums.iter_mut().enumerate() {
                                *sum += Lanes::load(simd, &row[vector * lanes..]);
                            }
                            rows += PAIRS * block;
                        }
                        let here = zero.constant(start as u32 as f32);
                        for vector in 0..VECTORS {
                            best_start[vector] = best[vector].if_below(sums[vector], here, best_start[vector]);
                            best[vector] = best[vector].max(sums[vector]);
                        }
                    }
                }
                for (vectors, out) in [(best, &mut *scores), (best_start, &mut *winners)] {
                    let mut values = [0.0; VECTORS * MOST_LANES];
                    for (vector, lanes_of) in vectors.into_iter().enumerate() {
                        lanes_of.store(&mut values[vector * lanes..]);
                    }
                    out[window * scan.kernels + first..][..count].copy_from_slice(&values[..count]);
                }
            }
        }
    }
}
