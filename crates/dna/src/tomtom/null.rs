//! The distribution of a score against a random target.

use cellmosaic_numeric::vectorized;

/// Entries that a convolution works on side by side.
const BLOCK: usize = 32;

/// The chances of the scores from `least` up.
pub(super) struct Null {
    least: usize,
    chances: Vec<f64>,
}

impl Null {
    /// The score of no positions.
    pub(super) fn zero() -> Self {
        Self { least: 0, chances: vec![1.0] }
    }

    pub(super) fn of(levels: &[u8]) -> Self {
        // Neighbours are often equal, and with one tally each addition would wait for the last.
        let (mut tallies, (chunks, rest)) = ([[0_u32; 256]; 4], levels.as_chunks::<4>());
        for chunk in chunks {
            tallies.iter_mut().zip(chunk).for_each(|(tally, &level)| tally[usize::from(level)] += 1);
        }
        rest.iter().for_each(|&level| tallies[0][usize::from(level)] += 1);
        let counts: [u32; 256] = std::array::from_fn(|level| tallies.iter().map(|tally| tally[level]).sum());
        let least = counts.iter().position(|&count| count > 0).unwrap_or(0);
        let most = counts.iter().rposition(|&count| count > 0).unwrap_or(0);
        Self {
            least,
            chances: counts[least..=most].iter().map(|&count| f64::from(count) / levels.len() as f64).collect(),
        }
    }

    /// Adds an independent score. `padded` is scratch.
    // Inlined into the search, its sums do not stay in registers.
    #[inline(never)]
    pub(super) fn add(&mut self, other: &Self, padded: &mut Vec<f64>) {
        let (own, margin) = (self.chances.len(), other.chances.len() - 1);
        padded.clear();
        padded.resize(margin, 0.0);
        padded.extend_from_slice(&self.chances);
        padded.resize(own + 2 * margin + BLOCK, 0.0);
        self.chances.resize((own + margin).next_multiple_of(BLOCK), 0.0);
        vectorized(
            #[inline(always)]
            || {
                for (start, block) in (0_usize..).step_by(BLOCK).zip(self.chances.as_chunks_mut::<BLOCK>().0) {
                    // The other weights would meet only padding.
                    let (first, last) = ((start + 1).saturating_sub(own), margin.min(start + BLOCK - 1));
                    let (windows, mut sums) = (padded[start + margin - last..].windows(BLOCK), [0.0; BLOCK]);
                    for (chances, weight) in windows.zip(other.chances[first..=last].iter().rev()) {
                        for lane in 0..BLOCK {
                            sums[lane] += weight * chances[lane];
                        }
                    }
                    *block = sums;
                }
            },
        );
        self.chances.truncate(own + margin);
        self.least += other.least;
    }

    /// Lists the chance of each score or a higher one, from the highest down to `lowest`, so that small chances
    /// survive the sum. It starts with a 0 for the score that is returned, which cannot be reached.
    #[inline(always)]
    pub(super) fn tails(&self, lowest: i32, tails: &mut Vec<f64>) -> i32 {
        let (skipped, mut sum) = (((lowest - self.least as i32).max(0) as usize).min(self.chances.len()), 0.0_f64);
        tails.clear();
        tails.push(0.0);
        tails.extend(self.chances[skipped..].iter().rev().map(move |chance| {
            sum += chance;
            sum
        }));
        (self.least + self.chances.len()) as i32
    }
}
