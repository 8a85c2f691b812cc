//! Which cell types occur together.

mod matching;

use cellmosaic_core::{Error, Extras, LocatedSpots, Merging, Names, Output, Result, Run, Table, setting};
use cellmosaic_graph::Neighbours;
use cellmosaic_numeric::{Nmf, NmfFit, Operator, stats};
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// Finds groups of cell types that occur together, by non-negative matrix factorisation (NMF) of their abundances.
///
/// With X the spots × types abundances (cell2location uses their 5% quantiles), it minimises over W, H ≥ 0
///
/// > ½ ‖X − WH‖² + a l (F ‖W‖₁ + S ‖H‖₁) + ½ a (1 − l) (F ‖W‖² + S ‖H‖²)
///
/// for S spots and F types, by coordinate descent from several random starts (Kleshchevnikov et al. 2022).
/// The cell2location package reports its last start, and this reports the best. Spots that are all zero are left out.
///
/// ```
/// use cellmosaic_bayes::Colocation;
/// use cellmosaic_core::{Names, Run, Table, nalgebra::dmatrix};
///
/// let cells = dmatrix![8.0, 4.0, 0.0; 4.0, 2.0, 1.0; 0.0, 0.0, 9.0; 2.0, 1.0, 5.0];
/// let cells = Table::new(cells, Names::numbered("spot", 4), ["B", "dendritic", "T"])?;
/// let found = Colocation { factors: 2, ..Colocation::default() }.fit(&cells, &Run::default())?;
/// let shares = found.type_shares.values();
/// assert!(shares[(0, 0)] > 0.9 && shares[(1, 0)] > 0.9 && shares[(2, 0)] < 0.1);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Colocation {
    /// The number of factors, or groups (30). Those that the penalty shrinks to zero are left out.
    pub factors: usize,
    /// The number of random starts (5).
    pub starts: usize,
    /// The strength a of the penalty (0.01).
    pub penalty: f64,
    /// The L1 ratio l of the elastic-net penalty (0.5).
    pub l1_share: f64,
}

impl Default for Colocation {
    fn default() -> Self {
        Self { factors: 30, starts: 5, penalty: 0.01, l1_share: 0.5 }
    }
}

/// The groups that a [`Colocation`] found, largest first.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ColocationFit {
    /// Spots × factors: the cells of each group in each spot.
    pub loadings: Table,
    /// Types × factors: the proportion of each type's abundance that is in each group.
    pub type_shares: Table,
    /// Factors × other starts: the correlation, over the types, with the factor of that start which matches best.
    pub stability: Table,
    /// Whether the best start converged.
    pub converged: bool,
}

impl ColocationFit {
    /// Up to `most` types of factor number `factor`, by descending proportion. Panics if there is no such factor.
    pub fn top_types(&self, factor: usize, most: usize) -> Vec<(&str, f64)> {
        let shares = self.type_shares.values().column(factor);
        let mut types: Vec<_> =
            self.type_shares.rows().iter().map(String::as_str).zip(shares.iter().copied()).collect();
        types.sort_by(|left, right| right.1.total_cmp(&left.1));
        types.into_iter().take_while(|&(_, share)| share > 0.0).take(most).collect()
    }
}

impl Extras for ColocationFit {
    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("colocation_loadings", "The cells of each group of types in each spot.", &self.loadings)
                .merged_by(Merging::WithinSlide),
            Output::new("colocation_types", "How each type is shared among the groups.", &self.type_shares)
                .merged_by(Merging::WithinSlide),
            Output::new(
                "colocation_stability",
                "How well other random starts found each group again.",
                &self.stability,
            )
            .merged_by(Merging::WithinSlide),
        ]
    }
}

impl Colocation {
    /// Factorises a spots × types table.
    ///
    /// # Errors
    /// If a setting is out of range, a value is negative or not finite, all are zero, or the run is cancelled.
    pub fn fit(&self, abundance: &Table, run: &Run) -> Result<ColocationFit> {
        setting::within("factors", self.factors, 1..=1000)?;
        setting::within("starts", self.starts, 1..=1000)?;
        setting::non_negative("penalty", self.penalty)?;
        setting::within("l1_share", self.l1_share, 0.0..=1.0)?;
        abundance.check_non_negative("abundance")?;
        let totals = abundance.values().column_sum();
        let occupied: Vec<usize> = (0..totals.len()).filter(|&spot| totals[spot] > 0.0).collect();
        if occupied.is_empty() {
            return Err(Error::Empty { what: "spots with any cells" });
        }
        let data = abundance.values().select_rows(&occupied);
        let (l1, l2) = (self.penalty * self.l1_share, self.penalty * (1.0 - self.l1_share));
        let nmf = Nmf { rank: self.factors, l1, l2, tolerance: 1e-5, max_steps: 20_000 };
        let from_start = |start| {
            nmf.fit(&data, &mut run.stream("colocation", start as u64), run)
                .map(|fit| (objective(&nmf, &data, &fit), fit))
        };
        let mut fits = (0..self.starts).into_par_iter().map(from_start).collect::<Result<Vec<_>>>()?;
        fits.sort_by(|left, right| left.0.total_cmp(&right.0));

        let best = &fits[0].1;
        let cells = |factor| best.loadings.column(factor).sum() * best.factors.row(factor).sum();
        let mut kept: Vec<usize> = (0..best.factors.nrows()).filter(|&factor| cells(factor) > 0.0).collect();
        kept.sort_by(|&left, &right| cells(right).total_cmp(&cells(left)));
        let (names, factors) =
            (Names::from_iter((1..=kept.len()).map(|rank| format!("factor {rank}"))), best.factors.select_rows(&kept));
        let mut loadings = DMatrix::zeros(totals.len(), kept.len());
        for (column, &factor) in kept.iter().enumerate() {
            let size = factors.row(column).sum();
            occupied
                .iter()
                .zip(&best.loadings.column(factor))
                .for_each(|(&spot, loading)| loadings[(spot, column)] = loading * size);
        }
        let agreement = fits[1..]
            .iter()
            .flat_map(|(_, other)| matched_correlations(&factors.transpose(), &other.factors.transpose()));
        let other_starts = Names::from_iter((2..=self.starts).map(|start| format!("start {start}")));
        Ok(ColocationFit {
            loadings: Table::new(loadings, abundance.rows(), &names)?,
            type_shares: Table::new(factors.transpose(), abundance.columns(), &names)?.row_shares(),
            stability: Table::new(
                DMatrix::from_vec(kept.len(), self.starts - 1, agreement.collect()),
                &names,
                other_starts,
            )?,
            converged: best.converged,
        })
    }

    /// Adds to `abundance` a column `TYPE nearby` for each type: its sum over the `neighbours` nearest other spots on
    /// the same slide. Factorising that finds types that occur in neighbouring spots.
    ///
    /// # Errors
    /// If a spot is missing from the table.
    pub fn with_surroundings(abundance: &Table, spots: &LocatedSpots, neighbours: usize) -> Result<Table> {
        let own = abundance.select_rows(&abundance.rows().locate(spots.names(), "abundances")?);
        let mut nearby = Neighbours::nearest(spots.positions(), Some(spots.slides()), neighbours)?
            .graph()
            .matrix()
            .times(own.values());
        // A spot that was not fitted stays out of the factorisation.
        let is_fitted = own.values().column_sum().map(|total| f64::from(total > 0.0));
        nearby.column_iter_mut().for_each(|mut column| column.component_mul_assign(&is_fitted));
        let names = own.columns().iter().cloned().chain(own.columns().iter().map(|name| format!("{name} nearby")));
        let values =
            DMatrix::from_vec(spots.len(), 2 * nearby.ncols(), [own.values().as_slice(), nearby.as_slice()].concat());
        Table::new(values, spots.names(), Names::from_iter(names))
    }
}

fn objective(nmf: &Nmf, data: &DMatrix<f64>, fit: &NmfFit) -> f64 {
    let penalty = |part: &DMatrix<f64>| nmf.l1 * part.sum() + 0.5 * nmf.l2 * part.norm_squared();
    0.5 * (data - &fit.loadings * &fit.factors).norm_squared()
        + data.ncols() as f64 * penalty(&fit.loadings)
        + data.nrows() as f64 * penalty(&fit.factors)
}

/// The correlation of each column of `ours` with its partner in `theirs`, when partners have the largest sum.
fn matched_correlations(ours: &DMatrix<f64>, theirs: &DMatrix<f64>) -> Vec<f64> {
    let correlation = |own, other| stats::pearson(ours.column(own).as_slice(), theirs.column(other).as_slice());
    let correlations = DMatrix::from_fn(ours.ncols(), theirs.ncols(), correlation);
    matching::best_partners(&correlations).into_iter().enumerate().map(|pair| correlations[pair]).collect()
}
