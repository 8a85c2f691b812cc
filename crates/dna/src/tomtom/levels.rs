//! The whole-number score of each position of a query against each position of the database.
//!
//! Distances are first taken roughly, in 16 bits. The few whose rounding could change an extreme, the median or a
//! level are taken again in double precision, so the levels are exactly those of the plain calculation.

const SCORE_BINS: f64 = 100.0;
const MEDIAN_BINS: f64 = 1000.0;
/// A rough distance counts steps of 2⁻¹⁵, and is less than one step from the true one.
const FRACTION_BITS: u32 = 15;
const STEPS: i32 = 1 << FRACTION_BITS;
/// Flags that are skipped together when none is set.
const WORD: usize = 16;

/// The positions of all targets, on both strands.
#[derive(Clone, Debug)]
pub(super) struct Pool {
    shares: Vec<[f64; 4]>,
    /// The same by base, in steps.
    rough: [Vec<f32>; 4],
    /// Whether a position has one base only, as an earlier one does. Such positions are common, and the farthest.
    is_repeat: Vec<bool>,
}

/// The scores of one query, where a score is minus a distance.
pub(super) struct Levels<'a> {
    pool: &'a Pool,
    query: &'a [[f64; 4]],
    /// Query positions × pool.
    distances: Vec<u16>,
    medians: Vec<f64>,
    floor: f64,
    scale: f64,
    flags: Vec<u8>,
}

impl Pool {
    pub(super) fn new(shares: Vec<[f64; 4]>) -> Self {
        let in_steps = |base: usize| shares.iter().map(|shares| shares[base] as f32 * STEPS as f32).collect();
        let mut seen = [false; 4];
        let is_repeat = |shares: &[f64; 4]| {
            let only = (0..4).find(|&base| (0..4).all(|other| shares[other] == f64::from(other == base)));
            only.is_some_and(|base| std::mem::replace(&mut seen[base], true))
        };
        Self { rough: [0, 1, 2, 3].map(in_steps), is_repeat: shares.iter().map(is_repeat).collect(), shares }
    }

    pub(super) fn len(&self) -> usize {
        self.shares.len()
    }

    #[inline(always)]
    fn score(&self, at: usize, shares: &[f64; 4]) -> f64 {
        let gap = |base: usize| self.shares[at][base] - shares[base];
        -(gap(0) * gap(0) + gap(1) * gap(1) + gap(2) * gap(2) + gap(3) * gap(3)).sqrt()
    }

    #[inline(always)]
    fn rough_distances(&self, shares: &[f64; 4], distances: &mut [u16]) {
        /// Adding this leaves the nearest whole number in the low bits. Unlike `as`, that vectorises.
        const ROUNDER: f32 = (1 << 23) as f32;
        let ([adenine, cytosine, guanine, thymine], own) =
            (&self.rough, shares.map(|share| share as f32 * STEPS as f32));
        for ((((distance, a), c), g), t) in distances.iter_mut().zip(adenine).zip(cytosine).zip(guanine).zip(thymine) {
            let (a, c, g, t) = (a - own[0], c - own[1], g - own[2], t - own[3]);
            *distance = ((a * a + c * c + (g * g + t * t)).sqrt() + ROUNDER).to_bits() as u16;
        }
    }

    /// The least, the median and the greatest score of a position. As in memelite, the median is the mean of the
    /// bin, out of a thousand, that holds the middle score.
    #[inline(always)]
    fn summary(&self, shares: &[f64; 4], distances: &[u16], flags: &mut [u8]) -> [f64; 3] {
        let (mut nearest, mut farthest) = (u16::MAX, 0);
        for &distance in distances {
            (nearest, farthest) = (nearest.min(distance), farthest.max(distance));
        }
        let (mut low, mut high) = (f64::MAX, f64::MIN);
        let (near, far) = (nearest + 1, farthest.saturating_sub(1));
        for ((flag, &distance), is_repeat) in flags.iter_mut().zip(distances).zip(&self.is_repeat) {
            *flag = u8::from(((distance <= near) | (distance >= far)) & !is_repeat);
        }
        for at in flagged(flags) {
            let score = self.score(at, shares);
            (low, high) = (low.min(score), high.max(score));
        }
        if low == high {
            return [low; 3];
        }

        let (half, reach) = (distances.len().div_ceil(2), (farthest - nearest) / (MEDIAN_BINS as u16 - 1) + 4);
        while farthest - nearest > 2 * reach {
            let middle = nearest + (farthest - nearest) / 2;
            if count_beyond(distances, middle) >= half { nearest = middle + 1 } else { farthest = middle }
        }
        // The middle distance is now between those two, and its whole bin within `reach` of them.
        let (near, far) = (nearest.saturating_sub(reach), farthest + reach);
        for (flag, &distance) in flags.iter_mut().zip(distances) {
            *flag = u8::from((near <= distance) & (distance <= far));
        }
        let mut scores = Vec::with_capacity(distances.len() / 64);
        for at in flagged(flags) {
            scores.push(self.score(at, shares));
        }
        let bin = |score: f64| ((score - low) / (high - low) * (MEDIAN_BINS - 1.0)) as u32;
        let middle = bin(*scores.select_nth_unstable_by(half - 1 - count_beyond(distances, far), f64::total_cmp).1);
        scores.retain(|&score| bin(score) == middle);
        [low, cellmosaic_numeric::stats::mean(&scores), high]
    }
}

impl<'a> Levels<'a> {
    #[inline(always)]
    pub(super) fn new(pool: &'a Pool, query: &'a [[f64; 4]]) -> Self {
        let (mut distances, mut flags) =
            (vec![0; query.len() * pool.len()], vec![0; pool.len().next_multiple_of(WORD)]);
        let (mut medians, mut least, mut most) = (Vec::with_capacity(query.len()), 0.0_f64, 0.0_f64);
        for (row, shares) in distances.chunks_exact_mut(pool.len()).zip(query) {
            pool.rough_distances(shares, row);
            let [low, median, high] = pool.summary(shares, row, &mut flags);
            (least, most) = (least.min(low - median), most.max(high - median));
            medians.push(median);
        }
        let floor = least.floor();
        Self { pool, query, distances, medians, floor, scale: (SCORE_BINS / (most - floor).max(1.0)).floor(), flags }
    }

    /// The level of a median position, which one that hangs over the target's end gets.
    pub(super) fn unaligned(&self) -> i16 {
        (-self.floor * self.scale) as i16
    }

    /// The level of one position of the query against each of the pool.
    #[inline(always)]
    pub(super) fn fill(&mut self, position: usize, levels: &mut [u8]) {
        let (median, floor, scale) = (self.medians[position], self.floor, self.scale);
        let unrounded = |score: f64| (score - median - floor) * scale + 0.5;
        let (slope, doubt) = (scale as u16, scale as u16 + 1);
        let start = (unrounded(0.0) * f64::from(STEPS)) as i32 + i32::from(doubt);
        let distances = &self.distances[position * self.pool.len()..][..self.pool.len()];
        for ((level, flag), &distance) in levels.iter_mut().zip(&mut self.flags).zip(distances) {
            let steps = start - i32::from(distance) * i32::from(slope);
            (*level, *flag) = ((steps >> FRACTION_BITS) as u8, u8::from((steps & (STEPS - 1)) as u16 <= 2 * doubt));
        }
        for at in flagged(&self.flags) {
            levels[at] = unrounded(self.pool.score(at, &self.query[position])) as u8;
        }
    }
}

#[inline(always)]
fn count_beyond(distances: &[u16], bound: u16) -> usize {
    let mut count = 0;
    for chunk in distances.chunks(u16::MAX.into()) {
        let mut within = 0_u16;
        for &distance in chunk {
            within = within.wrapping_add(u16::from(distance <= bound));
        }
        count += chunk.len() - usize::from(within);
    }
    count
}

/// Where the flags, which are 0 or 1 and mostly 0, are set.
#[inline(always)]
fn flagged(flags: &[u8]) -> impl Iterator<Item = usize> {
    let (mut words, mut start, mut bits) = (flags.as_chunks::<WORD>().0.iter().enumerate(), 0, 0_u128);
    std::iter::from_fn(move || {
        while bits == 0 {
            let (index, word) = words.next()?;
            (start, bits) = (index * WORD, u128::from_le_bytes(*word));
        }
        let at = start + bits.trailing_zeros() as usize / 8;
        bits &= bits - 1;
        Some(at)
    })
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    /// The same levels, with every distance in double precision.
    fn plain(pool: &Pool, query: &[[f64; 4]]) -> Vec<Vec<u8>> {
        let centred = |shares| {
            let mut scores: Vec<f64> = (0..pool.len()).map(|at| pool.score(at, shares)).collect();
            let mut sorted = scores.clone();
            sorted.sort_by(f64::total_cmp);
            let (low, high, middle) = (sorted[0], sorted[pool.len() - 1], sorted[pool.len().div_ceil(2) - 1]);
            let bin = |score: f64| ((score - low) / (high - low) * 999.0) as u32;
            sorted.retain(|&score| bin(score) == bin(middle));
            let median = if low == high { low } else { cellmosaic_numeric::stats::mean(&sorted) };
            scores.iter_mut().for_each(|score| *score -= median);
            scores
        };
        let rows: Vec<Vec<f64>> = query.iter().map(centred).collect();
        let floor = rows.iter().flatten().copied().fold(0.0, f64::min).floor();
        let scale = (100.0 / (rows.iter().flatten().copied().fold(0.0, f64::max) - floor).max(1.0)).floor();
        rows.iter().map(|row| row.iter().map(|score| ((score - floor) * scale + 0.5) as u8).collect()).collect()
    }

    #[test]
    fn rough_distances_change_no_level() {
        let mut stream = cellmosaic_core::Run::default().stream("positions", 0);
        // Few sites give many ties, and a high floor gives positions that hardly differ.
        for (len, sites, floor) in
            [(1, 9, 0), (2, 9, 0), (37, 1, 0), (900, 3, 0), (900, 9, 90_000), (4000, 1000, 0), (70_000, 50, 0)]
        {
            let mut position = |_| {
                let counts = [(); 4].map(|()| f64::from(floor + stream.random_range(0..=sites)).powi(3));
                let total: f64 = counts.iter().sum();
                counts.map(|count| if total > 0.0 { count / total } else { 0.25 })
            };
            let (pool, query) =
                (Pool::new((0..len).map(&mut position).collect()), Vec::from_iter((0..8).map(position)));
            let (mut levels, mut found) = (Levels::new(&pool, &query), vec![0; len]);
            for (position, expected) in plain(&pool, &query).into_iter().enumerate() {
                levels.fill(position, &mut found);
                assert!(found == expected, "position {position} against {len}");
            }
        }
    }
}
