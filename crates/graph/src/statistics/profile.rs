//! How composition changes with distance.

use cellmosaic_core::{Groups, Positions, Result, Run, Table, setting};
use cellmosaic_numeric::stats::js_divergence;
use nalgebra::DMatrix;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::neighbours::{slides_or_one, unit_of};

/// The partners of one spot that stand for all its partners in a bin.
const PARTNERS: usize = 16;

/// The Jensen–Shannon distance between the compositions of two spots of a slide, as a function of their distance in
/// space, as in Figure 1 of Viñas et al. (2023).
///
/// On a large slide it is estimated from a sample of pairs, weighted so that it estimates the mean over all pairs.
///
/// ```
/// use cellmosaic_core::{Names, Positions, Run, Table, nalgebra::DMatrix};
/// use cellmosaic_graph::DistanceProfile;
///
/// let names = Names::numbered("spot", 30);
/// let row = Positions::new(DMatrix::from_fn(30, 2, |spot, axis| (spot * axis) as f64), &names)?;
/// let gradient = Table::new(DMatrix::from_fn(30, 2, |spot, kind| [spot, 30 - spot][kind] as f64), names, ["T", "B"])?;
/// let bins = DistanceProfile::default().measure(&row, None, &gradient, &Run::default())?;
/// assert!(bins.is_sorted_by_key(|bin| bin.mean));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DistanceProfile {
    /// The number of bins of equal width, up to 1,000. Default 20.
    pub bins: usize,
    /// The greatest distance. By default, half the longest side of any slide.
    pub reach: Option<f64>,
    /// The maximum number of anchors: the spots from which distances are measured. Default 1,000.
    pub anchors: usize,
}

impl Default for DistanceProfile {
    fn default() -> Self {
        Self { bins: 20, reach: None, anchors: 1000 }
    }
}

/// The pairs of spots at one range of distances.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DistanceBin {
    /// The lower edge of the bin. It is exclusive, except that the first bin includes a distance of zero.
    pub from: f64,
    /// The upper edge of the bin, inclusive.
    pub to: f64,
    /// The number of pairs that start at an anchor.
    pub pairs: usize,
    /// The mean Jensen–Shannon distance, with natural logarithms: from 0 to 0.833.
    pub mean: f64,
    /// Its standard deviation over the pairs.
    pub deviation: f64,
}

impl DistanceProfile {
    /// The bins that hold a pair, nearest first. `compositions` are joined to `positions` by name and need not sum
    /// to 1; rows of zeros are left out. `slides` are in the order of `positions`.
    ///
    /// # Errors
    /// If a setting is out of range, a spot has no composition or a negative one, or the run is cancelled.
    pub fn measure(
        &self,
        positions: &Positions,
        slides: Option<&Groups>,
        compositions: &Table,
        run: &Run,
    ) -> Result<Vec<DistanceBin>> {
        setting::within("bins", self.bins, 1..=1000)?;
        setting::positive("reach", self.reach.unwrap_or(1.0))?;
        setting::at_least("anchors", self.anchors, 1)?;
        compositions.check_non_negative("composition")?;
        let rows = compositions.rows().locate(positions.names(), "compositions")?;
        let shares = compositions.select_rows(&rows).row_shares().values().transpose();
        let slides = slides_or_one(slides, positions.len())?;
        let mut members = slides.members();
        members.iter_mut().for_each(|members| members.retain(|&spot| shares.column(spot).sum() > 0.0));

        let unit = unit_of(positions.coordinates().iter().copied());
        let points = positions.coordinates() / unit;
        let longest_side = |members: &Vec<usize>| {
            points.select_rows(members).column_iter().map(|axis| axis.max() - axis.min()).fold(0.0, f64::max)
        };
        let half_side =
            || members.iter().filter(|members| !members.is_empty()).map(longest_side).fold(0.0, f64::max) / 2.0;
        let width = (self.reach.map_or_else(half_side, |reach| reach / unit) / self.bins as f64).max(f64::MIN_POSITIVE);
        let points = points.transpose();

        let of_anchor = |&anchor: &usize| {
            run.report("comparing spots", 0, 1)?;
            let partners = self.partners(&points, anchor, &members[slides.codes()[anchor]], width, run);
            let moments = |(count, sample): (usize, Vec<usize>)| {
                let distances = sample.iter().map(|&other| {
                    js_divergence(shares.column(anchor).iter().copied().zip(shares.column(other).iter().copied()))
                        .sqrt()
                });
                let weight = count as f64 / sample.len().max(1) as f64;
                distances.fold([count as f64, 0.0, 0.0], |[count, sum, squares], distance| {
                    [count, sum + weight * distance, squares + weight * distance * distance]
                })
            };
            Ok(DMatrix::from_iterator(3, self.bins, partners.into_iter().flat_map(moments)))
        };
        let spots = members.concat();
        let anchors: Vec<&usize> = spots.sample(&mut run.stream("anchors", 0), self.anchors).collect();
        let parts = anchors.into_par_iter().map(of_anchor).collect::<Result<Vec<_>>>()?;
        let totals = parts.iter().fold(DMatrix::zeros(3, self.bins), |totals, part| totals + part);
        let bin = |bin: usize| {
            let (pairs, mean) = (totals[(0, bin)], totals[(1, bin)] / totals[(0, bin)]);
            let deviation = (totals[(2, bin)] / pairs - mean * mean).max(0.0).sqrt();
            let [from, to] = [bin, bin + 1].map(|edge| edge as f64 * width * unit);
            DistanceBin { from, to, pairs: pairs as usize, mean, deviation }
        };
        Ok((0..self.bins).map(bin).filter(|bin| bin.pairs > 0).collect())
    }

    /// For each bin, the number of `members` at that distance from `anchor`, and a fair sample of them.
    fn partners(
        &self,
        points: &DMatrix<f64>,
        anchor: usize,
        members: &[usize],
        width: f64,
        run: &Run,
    ) -> Vec<(usize, Vec<usize>)> {
        let (mut bins, mut stream) = (vec![(0, Vec::new()); self.bins], run.stream("partners", anchor as u64));
        for &other in members.iter().filter(|&&other| other != anchor) {
            let bin = (points.column(anchor).metric_distance(&points.column(other)) / width).ceil() as usize;
            let Some((count, sample)) = bins.get_mut(bin.saturating_sub(1)) else { continue };
            *count += 1;
            if sample.len() < PARTNERS {
                sample.push(other);
            } else if let Some(place) = sample.get_mut(stream.random_range(0..*count)) {
                *place = other;
            }
        }
        bins
    }
}
