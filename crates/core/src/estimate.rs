//! A method's raw estimate, and its conversion between RNA fractions and cell proportions.

use nalgebra::{DMatrix, DVector};

use crate::table::row_shares;
use crate::{Scale, Shares, Signatures};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Cells,
    CellWeights,
    Rna,
}

/// A method's estimate in its own unit, to be passed to [`Matched::finish`](crate::Matched::finish).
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
    /// An estimate of absolute numbers of cells.
    pub fn cells(values: DMatrix<f64>) -> Self {
        Self { unit: Unit::Cells, values, rna: None, intervals: None, converged: None }
    }

    /// An estimate of regression weights on the signatures as given. Within a spot, they are proportional to numbers of
    /// cells.
    pub fn cell_weights(values: DMatrix<f64>) -> Self {
        Self { unit: Unit::CellWeights, ..Self::cells(values) }
    }

    /// An estimate of each type's RNA in the matched genes, up to a scale factor for each spot.
    pub fn rna(values: DMatrix<f64>) -> Self {
        Self { unit: Unit::Rna, ..Self::cells(values) }
    }

    /// Sets the method's own estimate of each type's RNA, in place of cells × signature totals.
    #[must_use]
    pub fn with_rna(self, rna: DMatrix<f64>) -> Self {
        Self { rna: Some(rna), ..self }
    }

    /// Adds the bounds of a 90% interval for each final proportion.
    #[must_use]
    pub fn with_intervals(self, lower: DMatrix<f64>, upper: DMatrix<f64>) -> Self {
        Self { intervals: Some([lower, upper]), ..self }
    }

    /// Records which spots converged, for a method that fits spots independently. Without it, every spot takes the
    /// convergence flag of the whole fit.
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
