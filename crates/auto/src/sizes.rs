//! From counts to cells: how much RNA a cell holds, and how many cells a spot.

use cellmosaic_core::{CellsPerSpot, Scale, Signatures};
use cellmosaic_numeric::gram;
use cellmosaic_numeric::stats::median;
use nalgebra::{DMatrix, DVector};

use crate::constants::Constants;
use crate::neighbourhood::Layout;
use crate::passes::Passes;
use crate::rows::normalize;
use crate::sample::spread_over;

/// No type's RNA differs from the median type's by more than this factor, so that no ratio overflows.
const LARGEST_SIZE: f64 = 1e4;
const MOST_SPOTS: usize = 20_000;
/// Neighbouring spots share their errors, so no slide counts for more independent spots than this.
const INDEPENDENT_SPOTS: f64 = 100.0;
const LEAST_DOUBT_WITH_NUCLEI: f64 = 0.1;
const GAUSS_NEWTON_STEPS: usize = 4;

/// The RNA in one cell of each type, as the reference has it.
pub(crate) struct Sizes {
    /// Over that of the median type.
    pub(crate) relative: Vec<f64>,
    /// That of the median type, if the signatures are in counts per cell.
    pub(crate) counts_per_cell: Option<f64>,
}

impl Sizes {
    /// No relative size is below `least`.
    pub(crate) fn of(signatures: &Signatures, least: f64) -> Self {
        let totals = signatures.totals();
        let usual = median(&mut Vec::from(totals.as_slice()));
        let relative = |total: &f64| (total / usual).clamp(LARGEST_SIZE.recip(), LARGEST_SIZE).hypot(least);
        let counts_per_cell = (signatures.scale() == Scale::CountsPerCell).then_some(usual);
        Self { relative: totals.iter().map(relative).collect(), counts_per_cell }
    }
}

/// How far the exponent of those sizes falls from 1.
///
/// Another platform's sizes are less believed. And a count of a few cells, each of its own size, follows their RNA
/// less than in proportion.
pub(crate) fn attenuation(spread: f64, cells_per_spot: f64, constants: &Constants) -> f64 {
    constants.size_doubt * (spread.powi(2) / (spread.powi(2) + 0.5) + cells_per_spot.max(1.0).sqrt().recip())
}

/// Multiplies each type's cells by its factor.
pub(crate) fn rescale(passes: &mut Passes, factors: &[f32]) {
    for (spot, fitted) in passes.spots.iter_mut().enumerate() {
        let shares = passes.shares.row_mut(spot);
        shares.iter_mut().zip(factors).for_each(|(share, factor)| *share *= factor);
        fitted.amount *= shares.iter().sum::<f32>();
        normalize(shares);
    }
}

/// The cells in each spot, up to one factor for all.
pub(crate) fn levels(passes: &Passes, constants: &Constants) -> Vec<f64> {
    passes.spots.iter().map(|spot| f64::from(spot.amount).powf(constants.depth_power)).collect()
}

/// The cells in each spot, at least 1: its nuclei, or else `mean` times its level over the usual one.
pub(crate) fn numbers(known: &CellsPerSpot, levels: &[f64], mean: f64, study_level: Option<f64>) -> Vec<f32> {
    let is_each = matches!(known, CellsPerSpot::Each(_)) && known.mean().is_some();
    let anchors = (0..levels.len()).filter(|&spot| !is_each || known.of(spot).is_some()).map(|spot| levels[spot]);
    let own_level = anchors.clone().sum::<f64>() / anchors.count() as f64;
    let per_level = mean / study_level.filter(|_| !is_each).unwrap_or(own_level).max(f64::MIN_POSITIVE);
    let cells =
        |(spot, level): (usize, &f64)| known.of(spot).filter(|_| is_each).unwrap_or(per_level * level).max(1.0) as f32;
    levels.iter().enumerate().map(cells).collect()
}

/// A factor for each type's cells, by ridge regression of the spots' log amounts of RNA on their composition.
///
/// Spots rich in a type that is larger than the reference says hold more RNA than their nuclei explain. With no nuclei,
/// they are taken to hold as many cells as others of their slide. `doubt`, from 0 to about 1, scales the prior variance.
pub(crate) fn factors(
    passes: &Passes,
    layout: &Layout,
    known: &CellsPerSpot,
    doubt: f64,
    constants: &Constants,
) -> Vec<f32> {
    let (n_types, has_rna) = (passes.shares.width(), |&spot: &usize| passes.spots[spot].depth >= 1.0);
    let all = Vec::from_iter((0..passes.spots.len()).filter(has_rna));
    let counted = Vec::from_iter(all.iter().copied().filter(|&spot| known.of(spot).is_some_and(|cells| cells > 0.0)));
    let has_nuclei = counted.len() >= 3 * n_types;
    let (spots, doubt) = if has_nuclei { (counted, doubt.max(LEAST_DOUBT_WITH_NUCLEI)) } else { (all, doubt) };
    let spots = spread_over(&spots, MOST_SPOTS);
    let slides = layout.slides.select(&spots).members();
    let worth = (INDEPENDENT_SPOTS / spots.len() as f64).min(1.0);

    // A column for each type's log factor, one for the exponent of the nuclei, and last the residuals.
    let (mut terms, mut columns) = (DVector::<f64>::zeros(n_types + 1), DMatrix::zeros(spots.len(), n_types + 2));
    terms[n_types] = 1.0;
    for _ in 0..GAUSS_NEWTON_STEPS {
        let factors = terms.map(f64::exp);
        for (row, &spot) in spots.iter().enumerate() {
            let cells = passes.shares.row(spot).iter().zip(&factors).map(|(&share, factor)| f64::from(share) * factor);
            let (total, nuclei) =
                (cells.clone().sum::<f64>(), known.of(spot).filter(|_| has_nuclei).map_or(0.0, f64::ln));
            cells.enumerate().for_each(|(column, cells)| columns[(row, column)] = -cells / total);
            columns[(row, n_types)] = nuclei;
            columns[(row, n_types + 1)] = (f64::from(passes.spots[spot].amount) * total).ln() - terms[n_types] * nuclei;
        }
        for mut column in columns.column_iter_mut() {
            for rows in &slides {
                let mean = rows.iter().map(|&row| column[row]).sum::<f64>() / rows.len() as f64;
                rows.iter().for_each(|&row| column[row] -= mean);
            }
        }
        let products = gram(&columns);
        let variance = (products[(n_types + 1, n_types + 1)] / spots.len() as f64).max(1e-4);
        let ridge = variance / worth / (constants.size_variance * doubt).max(1e-12);
        let penalties = DVector::from_fn(n_types + 1, |term, _| if term < n_types { ridge } else { 1e-6 });
        let curvature = products.view((0, 0), (n_types + 1, n_types + 1)) + DMatrix::from_diagonal(&penalties);
        let Some(curvature) = curvature.cholesky() else { break };
        terms +=
            curvature.solve(&(products.column(n_types + 1).rows(0, n_types + 1) - penalties.component_mul(&terms)));
        terms.rows_mut(0, n_types).apply(|term| *term = term.clamp(-2.0, 2.0));
    }
    terms.iter().take(n_types).map(|term| term.exp() as f32).collect()
}
