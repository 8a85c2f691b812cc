//! A method's raw answer, and the one place where RNA and cells are converted.

use nalgebra::{DMatrix, DVector};

use crate::table::row_shares;
use crate::{Scale, Shares, Signatures};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Cells,
    CellWeights,
    Rna,
}

/// A method's answer in its own unit, for [`Matched::finish`](crate::Matched::finish).
///
/// Every matrix is matched spots × matched types, finite and not negative. Rows need not sum to 1.
#[derive(Clone, Debug)]
pub struct Estimate {
    unit: Unit,
    pub(crate) values: DMatrix<f64>,
    pub(crate) rna: Option<DMatrix<f64>>,
    pub(crate) intervals: Option<[DMatrix<f64>; 2]>,
    pub(crate) converged: Option<Vec<bool>>,
}

/// An [`Estimate`] in the units of a [`Composition`](crate::Composition).
pub(crate) struct Converted {
    pub(crate) proportions: DMatrix<f64>,
    pub(crate) shares_of: Shares,
    pub(crate) rna_shares: DMatrix<f64>,
    /// The cells in each spot, if the estimate counts them.
    pub(crate) cells: Option<DVector<f64>>,
}

impl Estimate {
    /// Numbers of cells.
    pub fn cells(values: DMatrix<f64>) -> Self {
        Self { unit: Unit::Cells, values, rna: None, intervals: None, converged: None }
    }

    /// Weights on the signatures as given: cells, up to a factor for each spot.
    pub fn cell_weights(values: DMatrix<f64>) -> Self {
        Self { unit: Unit::CellWeights, ..Self::cells(values) }
    }

    /// Each type's RNA over the matched genes, up to a factor for each spot.
    pub fn rna(values: DMatrix<f64>) -> Self {
        Self { unit: Unit::Rna, ..Self::cells(values) }
    }

    /// Gives the method's own figure for each type's RNA, in place of cells × signature totals.
    #[must_use]
    pub fn with_rna(self, rna: DMatrix<f64>) -> Self {
        Self { rna: Some(rna), ..self }
    }

    /// Adds the ends of a 90% interval of each final proportion.
    #[must_use]
    pub fn with_intervals(self, lower: DMatrix<f64>, upper: DMatrix<f64>) -> Self {
        Self { intervals: Some([lower, upper]), ..self }
    }

    /// Says which spots converged, where they are fitted apart. Otherwise all share the fit's verdict.
    #[must_use]
    pub fn with_converged(self, converged: Vec<bool>) -> Self {
        Self { converged: Some(converged), ..self }
    }

    pub(crate) fn is_of_rna(&self) -> bool {
        self.unit == Unit::Rna
    }

    pub(crate) fn matrices(&self) -> impl Iterator<Item = &DMatrix<f64>> {
        [&self.values].into_iter().chain(&self.rna).chain(self.intervals.iter().flatten())
    }

    pub(crate) fn convert(self, signatures: &Signatures) -> Converted {
        let totals = signatures.totals();
        let times_totals = |values: &DMatrix<f64>, power: i32| {
            let mut scaled = values.clone();
            scaled.column_iter_mut().zip(&totals).for_each(|(mut column, total)| column *= total.powi(power));
            scaled
        };
        let (cells, rna) = match self.unit {
            Unit::Rna => (times_totals(&self.values, -1), self.rna.unwrap_or(self.values)),
            Unit::Cells | Unit::CellWeights => {
                let rna = self.rna.unwrap_or_else(|| times_totals(&self.values, 1));
                (self.values, rna)
            }
        };
        // Relative signatures all hold the same RNA over their own genes, so weights on them are shares of RNA.
        let (shares_of, rna) = match signatures.scale() {
            Scale::CountsPerCell => (Shares::Cells, rna),
            Scale::Relative => (Shares::Rna, cells.clone()),
        };
        let totals = (self.unit == Unit::Cells && shares_of == Shares::Cells).then(|| cells.column_sum());
        Converted { proportions: row_shares(cells), shares_of, rna_shares: row_shares(rna), cells: totals }
    }
}
