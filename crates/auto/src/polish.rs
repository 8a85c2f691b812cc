//! Corrections that the likelihood cannot make, from what is known of how cells fall into spots.

use cellmosaic_numeric::stats::{mean, median, quantile, variance};
use rayon::prelude::*;

use crate::passes::Passes;
use crate::rows::{Rows, normalize, spread_indices};
use crate::{AutoPlatform, Constants};

const MOST_SPOTS: usize = 20_000;
/// With fewer spots than this, a type's lowest decile and skew mean nothing.
const LEAST_SPOTS: usize = 30;
/// Taking the background away leaves at least this much, so that the spots keep their order.
const LEAST_KEPT: f32 = 0.03;

/// The share of RNA that each type seems to have where it is absent.
///
/// Stray molecules and a mismatched reference lift a type by the same amount everywhere. Two things show it: shares
/// that pile up at a floor above zero, and shares that vary less than a few whole cells must.
pub(crate) fn background(
    shares: &Rows,
    sizes: &[f64],
    cells_per_spot: Option<f64>,
    platform: &AutoPlatform,
    constants: &Constants,
) -> Vec<f32> {
    let spots = spread_indices(shares.len(), MOST_SPOTS);
    if spots.len() < LEAST_SPOTS {
        return vec![0.0; sizes.len()];
    }
    let rna_of = |&spot: &usize| shares.row(spot).iter().zip(sizes).map(|(&share, size)| f64::from(share) * size).sum();
    let totals: Vec<f64> = spots.iter().map(rna_of).collect();
    let spread = platform.spread().powi(2);
    let belief = platform.excess() * spread / (spread + constants.background_spread.powi(2)).max(f64::MIN_POSITIVE);
    let of_type = |index: usize| {
        let cells: Vec<f64> = spots.iter().map(|&spot| f64::from(shares.row(spot)[index])).collect();
        let mut rna: Vec<f64> = cells.iter().zip(&totals).map(|(cells, total)| cells * sizes[index] / total).collect();
        let (usual, usual_rna) = (mean(&cells), mean(&rna));
        let floor = skewness(&rna).clamp(0.0, 1.0) * quantile(&mut rna, 0.1);
        let allowed = cells_per_spot.map_or(usual, |number| number * variance(&cells) / (1.0 - usual).max(1e-6));
        let too_steady = (usual_rna * (1.0 - allowed / usual)).min(median(&mut rna));
        // Spots may cut through cells, so steadiness counts as evidence only where a large background is likely.
        let too_steady = too_steady * platform.foreignness();
        let found = (constants.background_decile * floor).max(constants.background_variance * too_steady);
        (belief * found).clamp(0.0, 1.0) as f32
    };
    (0..sizes.len()).into_par_iter().map(of_type).collect()
}

fn skewness(values: &[f64]) -> f64 {
    let (centre, deviation) = (mean(values), variance(values).sqrt().max(1e-12));
    values.iter().map(|value| ((value - centre) / deviation).powi(3)).sum::<f64>() / values.len() as f64
}

/// Takes the background away, allows for cells of uneven size, and shrinks fragments of a cell.
///
/// `error` is a usual type's standard error from one count.
pub(crate) fn polish(
    passes: &mut Passes,
    sizes: &[f64],
    cells: &[f32],
    error: f64,
    platform: &AutoPlatform,
    constants: &Constants,
) {
    let (excess, mean_cells) =
        (platform.excess(), cells.iter().map(|&n| f64::from(n)).sum::<f64>() / cells.len() as f64);
    // A count of a few cells, each of its own size, follows their RNA less than in proportion.
    let power = (constants.size_scatter * excess / mean_cells.sqrt()).min(1.0) - 1.0;
    let to_cells: Vec<f32> =
        sizes.iter().zip(&platform.cell_factors).map(|(size, by)| size.powf(power) as f32 * by).collect();
    let fragment = (constants.fragment * (1.0 - excess) + constants.fragment_overdispersed * excess) as f32;
    let (noise, spots) = ((constants.fragment_errors * error) as f32, &passes.spots);
    passes.shares.update(|spot, shares| {
        shares.iter_mut().zip(sizes).for_each(|(share, &size)| *share *= size as f32);
        normalize(shares);
        for ((share, background), to_cells) in shares.iter_mut().zip(&platform.background).zip(&to_cells) {
            *share = (*share - background).max(LEAST_KEPT * *share) * to_cells;
        }
        normalize(shares);
        // Less than a cell is likely to be noise, but only as far as noise reaches: mixtures need not be whole cells.
        let halved_at = (cells[spot] / fragment + spots[spot].depth.sqrt() / noise).recip();
        shares.iter_mut().for_each(|share| *share /= 1.0 + (halved_at / share.max(f32::MIN_POSITIVE)).min(1e9).powi(2));
        normalize(shares);
    });
}
