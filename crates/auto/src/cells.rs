//! From counts to cells: how much RNA a cell holds, and how many cells a spot.

use cellmosaic_core::{CellsPerSpot, Matched, Note, Scale};
use cellmosaic_numeric::gram;
use cellmosaic_numeric::stats::{median, pearson, variance};
use nalgebra::{DMatrix, DVector};

use crate::passes::Passes;
use crate::rows::spread_indices;
use crate::{AutoPlatform, Constants};

/// Cells grow as this power of the counts; the rest of the variation is in detection and cell size.
const DEPTH_POWER: f64 = 0.7;
/// A type is given at least this share of the median type's RNA, so that no ratio overflows.
const LEAST_SIZE: f64 = 1e-4;
const MOST_SPOTS: usize = 20_000;
/// The prior standard deviation of a type's log size, when nuclei are counted.
const SIZE_DOUBT: f64 = 0.15;
/// Neighbouring spots share their errors, so no slide counts for more independent spots than this.
const INDEPENDENT_SPOTS: f64 = 100.0;
const NUCLEI_STEPS: usize = 5;

/// The counts in one cell of each type over those of the median type, and the latter.
pub(crate) fn sizes(matched: &Matched, platform: &AutoPlatform, constants: &Constants) -> (Vec<f64>, f64) {
    let totals = matched.signatures().totals();
    let usual = median(&mut Vec::from(totals.as_slice()));
    let least = (constants.least_size * platform.excess()).max(LEAST_SIZE);
    let power = (1.0 - constants.size_doubt * platform.foreignness()).max(0.0);
    (
        totals.iter().map(|total| (total / usual).clamp(least, least.max(LEAST_SIZE.recip())).powf(power)).collect(),
        usual,
    )
}

/// The cells in each spot, up to one factor for all.
pub(crate) fn levels(passes: &Passes) -> Vec<f64> {
    passes.spots.iter().map(|spot| f64::from(spot.amount).powf(DEPTH_POWER)).collect()
}

/// The cells in each spot, at least 1, and a note if nothing was known of them.
pub(crate) fn numbers(
    known: &CellsPerSpot,
    passes: &Passes,
    platform: &AutoPlatform,
    scale: Scale,
    usual_size: f64,
) -> (Vec<f32>, Option<Note>) {
    let levels = levels(passes);
    let is_each = matches!(known, CellsPerSpot::Each(_)) && known.mean().is_some();
    let anchors: Vec<f64> =
        (0..levels.len()).filter(|&spot| !is_each || known.of(spot).is_some()).map(|spot| levels[spot]).collect();
    let mean = known.mean().or(platform.study.as_ref().map(|study| study.cells)).unwrap_or_else(|| {
        let by_counts = passes.spots.iter().map(|spot| f64::from(spot.amount)).sum::<f64>() / usual_size;
        let is_comparable = scale == Scale::CountsPerCell && platform.foreignness() == 0.0;
        // Fewer cells than this would make the spots differ more than they do.
        passes.concentration.max(if is_comparable { (by_counts / levels.len() as f64).min(1e6) } else { 0.0 })
    });
    let per_level = match &platform.study {
        Some(study) if !is_each => mean / study.level,
        _ => mean * anchors.len() as f64 / anchors.iter().sum::<f64>().max(f64::MIN_POSITIVE),
    };
    let cells =
        |(spot, level): (usize, &f64)| known.of(spot).filter(|_| is_each).unwrap_or(per_level * level).max(1.0) as f32;
    let note = known.mean().is_none().then(|| {
        Note::info(format!(
            "cells per spot were not given, so cell numbers rest on a rough guess of {mean:.1} a spot; proportions hardly depend on it"
        ))
    });
    (levels.iter().enumerate().map(cells).collect(), note)
}

/// A factor for each type's cells that makes their sum follow the counted nuclei; 1 where none were counted.
pub(crate) fn factors_from_nuclei(known: &CellsPerSpot, passes: &Passes) -> Vec<f32> {
    let counted: Vec<(usize, f64)> =
        (0..passes.spots.len()).filter_map(|spot| Some((spot, known.of(spot).filter(|&cells| cells > 0.0)?))).collect();
    let counted: Vec<_> = spread_indices(counted.len(), MOST_SPOTS).into_iter().map(|index| counted[index]).collect();
    let n_types = passes.shares.width();
    if counted.len() < 3 * n_types {
        return vec![1.0; n_types];
    }
    // ln nuclei = ln Σ share · factor + slope · ln amount + intercept.
    let mut terms = DVector::<f64>::zeros(n_types + 2);
    terms[n_types] = DEPTH_POWER;
    let mut design = DMatrix::from_element(counted.len(), n_types + 2, 1.0);
    let mut unexplained = 0.0;
    for _ in 0..NUCLEI_STEPS {
        let mut residuals = DVector::zeros(counted.len());
        let factors = terms.map(f64::exp);
        for (row, &(spot, nuclei)) in counted.iter().enumerate() {
            let cells = passes.shares.row(spot).iter().zip(&factors).map(|(&share, factor)| f64::from(share) * factor);
            let (total, level) = (cells.clone().sum::<f64>(), f64::from(passes.spots[spot].amount).max(1e-30).ln());
            cells.enumerate().for_each(|(column, cells)| design[(row, column)] = cells / total);
            design[(row, n_types)] = level;
            residuals[row] = (nuclei / total).ln() - terms[n_types] * level - terms[n_types + 1];
        }
        unexplained = residuals.variance();
        let worth = (INDEPENDENT_SPOTS / counted.len() as f64).min(1.0);
        let ridge = (unexplained.max(1e-4) / worth) / SIZE_DOUBT.powi(2);
        let penalties = DVector::from_fn(n_types + 2, |term, _| if term < n_types { ridge } else { 1e-6 });
        let Some(curvature) = (gram(&design) + DMatrix::from_diagonal(&penalties)).cholesky() else { break };
        terms += curvature.solve(&(design.tr_mul(&residuals) - penalties.component_mul(&terms)));
        terms.rows_mut(0, n_types).apply(|term| *term = term.clamp(-2.0, 2.0));
    }
    // Sizes also vary from place to place, so the factors are believed only as far as they improve on depth alone.
    let nuclei = Vec::from_iter(counted.iter().map(|&(_, nuclei)| nuclei.ln()));
    let by_depth = variance(&nuclei) * (1.0 - pearson(&nuclei, design.column(n_types).as_slice()).powi(2));
    let belief = (1.0 - unexplained / by_depth).max(0.0);
    terms.iter().take(n_types).map(|term| (belief * term).exp() as f32).collect()
}
