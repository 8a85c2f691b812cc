//! The cell-type composition of each spot.

use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::{Error, Groups, Names, Result, Table};

/// Whether a spot was fitted, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Fitted.
    Fitted,
    /// Fitted, but the method stopped before its convergence test passed.
    NotConverged,
    /// Not fitted: it has no count in the genes used.
    NoCounts,
    /// Not fitted: it lies off the tissue.
    OffTissue,
    /// Not fitted: it has counts, but the method gave every type a weight of zero.
    Unexplained,
    /// Not fitted: its total count is below the requested minimum.
    FewCounts,
}

impl Status {
    /// Every status, in the order of its code in result files.
    #[doc(hidden)]
    pub const ALL: [Self; 6] =
        [Self::Fitted, Self::NotConverged, Self::NoCounts, Self::OffTissue, Self::Unexplained, Self::FewCounts];

    /// The index of this status in [`ALL`](Self::ALL).
    #[doc(hidden)]
    pub fn code(self) -> u32 {
        Self::ALL.iter().position(|&known| known == self).map_or(u32::MAX, |code| code as u32)
    }

    /// Whether the spot has proportions. Unfitted spots are rows of zeros, and should be left out of summaries.
    #[inline]
    pub fn is_fitted(self) -> bool {
        matches!(self, Self::Fitted | Self::NotConverged)
    }

    /// The name used in result files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fitted => "fitted",
            Self::NotConverged => "not_converged",
            Self::NoCounts => "no_counts",
            Self::OffTissue => "off_tissue",
            Self::Unexplained => "unexplained",
            Self::FewCounts => "few_counts",
        }
    }
}

/// Whether proportions are fractions of a spot's cells or of its RNA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shares {
    /// Fractions of the spot's cells.
    Cells,
    /// Fractions of the spot's RNA, because the signatures do not say how much RNA a cell holds.
    Rna,
}

/// A 90% interval for each proportion.
#[derive(Clone, Debug, PartialEq)]
pub struct Intervals {
    /// The lower bounds, spots × types.
    pub lower: Table,
    /// The upper bounds, spots × types.
    pub upper: Table,
}

/// The cell types in each spot. Every table is spots × types, with one row for each spot given, in order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Composition {
    /// The proportion of each type. The row of a fitted spot sums to 1, and any other row is all zeros.
    pub proportions: Table,
    /// Whether the proportions are fractions of cells or of RNA.
    pub shares_of: Shares,
    /// The fraction of the spot's RNA that comes from each type.
    pub rna_shares: Table,
    /// Numbers of cells, if the method estimates them.
    pub abundance: Option<Table>,
    /// 90% intervals of the proportions, if the method gives them.
    pub intervals: Option<Intervals>,
    /// Whether each spot was fitted, and if not, why.
    pub status: Vec<Status>,
}

impl Composition {
    /// A composition with no cell numbers and no intervals.
    pub fn new(proportions: Table, shares_of: Shares, rna_shares: Table, status: Vec<Status>) -> Self {
        Self { proportions, shares_of, rna_shares, abundance: None, intervals: None, status }
    }

    /// Each table of the composition, with its name in result files.
    pub fn tables(&self) -> impl Iterator<Item = (&'static str, &Table)> {
        let ends = self.intervals.iter().flat_map(|ends| [("lower", &ends.lower), ("upper", &ends.upper)]);
        let abundance = self.abundance.iter().map(|abundance| ("abundance", abundance));
        [("proportions", &self.proportions), ("rna_shares", &self.rna_shares)].into_iter().chain(abundance).chain(ends)
    }

    /// Groups × types: the mean proportions of each group's fitted spots, and zeros where it has none.
    ///
    /// # Errors
    /// If `groups` does not have one label for each spot.
    pub fn means_by(&self, groups: &Groups) -> Result<Table> {
        Error::check_length("group labels", self.status.len(), groups.len())?;
        let mut sums = DMatrix::zeros(groups.n_groups(), self.types().len());
        for (mut sums, column) in sums.column_iter_mut().zip(self.proportions.values().column_iter()) {
            column.iter().zip(groups.codes()).for_each(|(share, &group)| sums[group] += share);
        }
        Ok(Table::new(sums, groups.names(), self.types())?.row_shares())
    }

    /// The names of the spots.
    pub fn spots(&self) -> &Names {
        self.proportions.rows()
    }

    /// The names of the cell types.
    pub fn types(&self) -> &Names {
        self.proportions.columns()
    }

    /// The indices of the spots that have proportions.
    pub fn fitted_spots(&self) -> Vec<usize> {
        (0..self.status.len()).filter(|&spot| self.status[spot].is_fitted()).collect()
    }

    /// The mean proportion of each type over the fitted spots.
    pub fn mean_proportions(&self) -> Vec<f64> {
        let fitted = self.fitted_spots().len().max(1) as f64;
        self.proportions.values().column_iter().map(|column| column.sum() / fitted).collect()
    }

    /// The index of each spot's most abundant type (the first, if tied), or `u32::MAX` for a row of zeros.
    #[doc(hidden)]
    pub fn dominant_codes(&self) -> Vec<u32> {
        let (mut largest, mut codes) = (vec![0.0; self.spots().len()], vec![u32::MAX; self.spots().len()]);
        for (shares, code) in self.proportions.values().column_iter().zip(0..) {
            for (spot, &share) in shares.iter().enumerate() {
                if share > largest[spot] {
                    (largest[spot], codes[spot]) = (share, code);
                }
            }
        }
        codes
    }
}
