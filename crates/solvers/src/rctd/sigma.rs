//! Choosing σ: fit a sample of spots, move to the σ that suits those fits best, and repeat.

use std::collections::BTreeMap;

use cellmosaic_core::{Result, Run, Spots};
use rayon::prelude::*;

use super::Problem;
use super::likelihood::{Likelihood, ROWS};
use crate::regression::{Minimum, Stop, each};
use crate::selection::spread_by_total;

const SAMPLED_SPOTS: usize = 1000;
/// Spots up to this deep say little about σ, and are sampled only if there are no others.
const SHALLOW: f64 = 300.0;
const MOST_ROUNDS: usize = 8;
/// The grid of σ: 0.10 to 0.70 in steps of 0.01, then to 2 in steps of 0.02. The search starts at 1.
const LAST: usize = 125;
const START: usize = 75;
/// The fits assumed another σ, which shifts their level, so each σ is scored at the best of these.
const RESCALINGS: [f64; 5] = [0.8, 0.9, 1.0, 1.1, 1.2];
/// Distances are tallied in bins this wide. That adds 3·10⁻⁵ to a variance of at least 0.01.
const BIN: f64 = 0.02;
const BINS: usize = 2048;

fn sigma_at(place: usize) -> f64 {
    (10 + place + place.saturating_sub(60)) as f64 / 100.0
}

pub(super) fn estimate(problem: &Problem<'_>, spots: &Spots, run: &Run) -> Result<Likelihood> {
    let (totals, names) = (problem.totals, spots.names().select(problem.ordered.matched.spot_indices()));
    let any_deep = totals.iter().any(|&total| total > SHALLOW);
    let deep = (0..totals.len()).filter(|&spot| totals[spot] > SHALLOW || !any_deep).collect();
    let sample = spread_by_total(deep, totals, &names, SAMPLED_SPOTS);
    let problem = Problem { stop: Stop { tolerance: 1e-2, ..problem.stop }, ..*problem };

    let (mut place, mut fits): (usize, Vec<Minimum>) = (START, Vec::new());
    let mut tables = BTreeMap::from([(START, Likelihood::new(sigma_at(START)))]);
    for round in 0..MOST_ROUNDS {
        let zeros = problem.zeros(&tables[&place]);
        let fitted = each(sample.len(), "choosing sigma", run, |index| {
            let minimum = problem.spot(sample[index], &tables[&place], &zeros).fit_all(fits.get(index));
            let loss = problem.whole_spot(sample[index], &tables[&place]).loss;
            let bin = |(gene, &mean): (usize, &f64)| {
                let bin = (loss.distance(gene, mean) / BIN + (BINS / 2) as f64) as usize;
                (usize::from(loss.rows[gene]) * BINS + bin.min(BINS - 1)) as u32
            };
            let bins: Vec<u32> = problem.design.means(&minimum.weights).iter().enumerate().map(bin).collect();
            (minimum, bins)
        })?;
        drop(zeros);
        let mut tallies = vec![0_u32; ROWS * BINS];
        fitted.iter().flat_map(|fit| &fit.1).for_each(|&bin| tallies[bin as usize] += 1);
        let tallies: Vec<(usize, u32)> = tallies.into_iter().enumerate().filter(|entry| entry.1 > 0).collect();
        fits = fitted.into_iter().map(|fit| fit.0).collect();

        let score_at = |place| score(tables.entry(place).or_insert_with(|| Likelihood::new(sigma_at(place))), &tallies);
        let best = climb(place, if round == 0 { 32 } else { 2 }, score_at);
        if std::mem::replace(&mut place, best) == best {
            break;
        }
    }
    Ok(tables.remove(&place).expect("the best place was scored"))
}

fn score(likelihood: &Likelihood, tallies: &[(usize, u32)]) -> f64 {
    let rescaled = |factor: &f64| {
        let shift = factor.ln() + (0.5 - (BINS / 2) as f64) * BIN;
        let term = |&(bin, pairs): &(usize, u32)| {
            f64::from(pairs) * likelihood.at(bin / BINS, (bin % BINS) as f64 * BIN + shift)
        };
        tallies.iter().map(term).sum::<f64>()
    };
    RESCALINGS.par_iter().map(rescaled).reduce(|| f64::MIN, f64::max)
}

/// Walks the grid uphill from `place`, halving the stride whenever neither side is higher.
fn climb(mut place: usize, mut stride: usize, mut height: impl FnMut(usize) -> f64) -> usize {
    let mut known = BTreeMap::new();
    let mut height = |place| *known.entry(place).or_insert_with(|| height(place));
    while stride > 0 {
        let here = height(place);
        match [place.saturating_sub(stride), LAST.min(place + stride)].into_iter().find(|&next| height(next) > here) {
            Some(next) => place = next,
            None => stride /= 2,
        }
    }
    place
}
