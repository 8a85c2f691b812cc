//! How far each spot's composition is from the most similar other spots.

use cellmosaic_core::{Error, Result, Run, Table, setting};
use cellmosaic_numeric::stats::median;
use cellmosaic_numeric::vectorized;
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Spots whose dissimilarities stay in the first-level cache while the types are summed.
const TILE: usize = 1024;
const SPOTS_IN_A_ROUND: usize = 64;

/// The median over spots of their rank-ordered Bray–Curtis dissimilarities (Venegas 2024, figures A.1 and A.2).
///
/// With each row scaled to sum to 1, spots i and j differ by d_ij = ½ Σ_k |p_ik − p_jk|. Entry r of the curve, from 0,
/// is the median over i of the (r + 1)th smallest d_ij. An estimate whose curve lies below the truth's makes the spots
/// more alike than they are.
///
/// Venegas (2024) describes the curve only in the figures' caption, and this is our interpretation. The other one, each
/// spot's dissimilarity from its truth in ascending order, is
/// [`Comparison::ranked_bray_curtis`](crate::Comparison::ranked_bray_curtis).
///
/// ```
/// use cellmosaic_core::{Run, Table, nalgebra::dmatrix};
/// use cellmosaic_eval::RankedBrayCurtis;
///
/// let shares = Table::new(dmatrix![1.0, 0.0; 0.75, 0.25; 0.0, 1.0], ["a", "b", "c"], ["T", "B"])?;
/// assert_eq!(RankedBrayCurtis::default().curve(&shares, &Run::default())?, [0.25, 1.0]);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RankedBrayCurtis {
    /// The length of the curve, if there are that many other spots. Default 100, and at most 10,000.
    pub ranks: usize,
    /// The median is over at most this many spots, drawn at random. Each is compared with all the others, so the time
    /// is linear in the spots. Default 1,000, and at most 10,000.
    pub most_spots: usize,
}

impl Default for RankedBrayCurtis {
    fn default() -> Self {
        Self { ranks: 100, most_spots: 1000 }
    }
}

impl RankedBrayCurtis {
    /// The curve of a spots × types table of proportions or cell numbers. Rows of zeros are left out.
    ///
    /// # Errors
    /// If a setting is out of range, a value is negative or not finite, under two spots are left, or the run is
    /// cancelled.
    pub fn curve(&self, compositions: &Table, run: &Run) -> Result<Vec<f64>> {
        setting::within("ranks", self.ranks, 1..=10_000)?;
        setting::within("most_spots", self.most_spots, 1..=10_000)?;
        compositions.check_non_negative("composition")?;
        let totals = compositions.values().column_sum();
        let occupied: Vec<usize> = (0..totals.len()).filter(|&spot| totals[spot] > 0.0).collect();
        if occupied.len() < 2 {
            return Err(Error::Empty { what: "pairs of spots with a composition" });
        }
        let shares = compositions.select_rows(&occupied).row_shares().values().map(|share| share as f32);
        let (ranks, drawn) = (self.ranks.min(occupied.len() - 1), self.most_spots.min(occupied.len()));
        let spots = rand::seq::index::sample(&mut run.stream("ranked bray-curtis", 0), occupied.len(), drawn);
        let mut rows = Vec::with_capacity(drawn);
        for round in spots.into_vec().chunks(SPOTS_IN_A_ROUND) {
            run.report("comparing spots", rows.len(), drawn)?;
            rows.par_extend(round.par_iter().map(|&spot| nearest(&shares, spot, ranks)));
        }
        let at_rank = |rank: usize| median(&mut Vec::from_iter(rows.iter().map(|row| f64::from(row[rank]) / 2.0)));
        Ok((0..ranks).map(at_rank).collect())
    }
}

/// The `count` smallest sums of absolute differences between `spot` and another, in rising order.
fn nearest(shares: &DMatrix<f32>, spot: usize, count: usize) -> Vec<f32> {
    // The spot itself is the nearest, and is dropped at the end.
    let (len, mut kept, mut bound) = (shares.nrows(), Vec::new(), f32::INFINITY);
    for start in (0..len).step_by(TILE) {
        let mut sums = [0.0_f32; TILE];
        vectorized(
            #[inline(always)]
            || {
                for column in shares.as_slice().chunks_exact(len) {
                    let own = column[spot];
                    for (sum, other) in sums.iter_mut().zip(&column[start..]) {
                        *sum += (own - other).abs();
                    }
                }
            },
        );
        kept.extend(sums.iter().take(len - start).filter(|&&sum| sum < bound));
        if kept.len() > 2 * count {
            bound = *kept.select_nth_unstable_by(count, f32::total_cmp).1;
            kept.truncate(count + 1);
        }
    }
    kept.sort_unstable_by(f32::total_cmp);
    kept[1..=count].into()
}
