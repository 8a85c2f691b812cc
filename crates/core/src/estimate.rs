//! A method's raw estimate, and its conversion between RNA fractions and cell proportions.

use nalgebra::DMatrix;

use crate::table::{divide_rows, row_shares};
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
    rna: Option<DMatrix<f64>>,
    rna_per_cell: Option<Vec<f64>>,
    pub(crate) intervals: Option<[DMatrix<f64>; 2]>,
    pub(crate) converged: Option<Vec<bool>>,
}

/// An [`Estimate`] in the units of a [`Composition`](crate::Composition).
pub(crate) struct Converted {
    pub(crate) proportions: DMatrix<f64>,
    pub(crate) shares_of: Shares,
    pub(crate) rna: Rna,
    /// The sum of each spot's values, and whether that is a number of cells.
    pub(crate) totals: Vec<f64>,
    pub(crate) counts_cells: bool,
}

/// Where the proportions of RNA come from.
pub(crate) enum Rna {
    /// They are the proportions themselves.
    Proportions,
    /// The proportions, times this RNA in one cell of each type.
    PerCell(Vec<f64>),
    /// The method estimated them.
    Estimated(DMatrix<f64>),
}

impl Estimate {
    /// An estimate of absolute numbers of cells.
    pub fn cells(values: DMatrix<f64>) -> Self {
        Self { unit: Unit::Cells, values, rna: None, rna_per_cell: None, intervals: None, converged: None }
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

    /// Gives the method's own estimate of the RNA in one cell of each type, in place of the signature totals.
    #[doc(hidden)]
    #[must_use]
    pub fn with_rna_per_cell(self, rna_per_cell: Vec<f64>) -> Self {
        Self { rna_per_cell: Some(rna_per_cell), ..self }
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
        let (mut cells, mut rna) = (self.values, self.rna);
        let sizes = signatures.totals();
        if self.unit == Unit::Rna {
            rna.get_or_insert_with(|| cells.clone());
            cells.column_iter_mut().zip(&sizes).for_each(|(mut column, size)| column *= size.recip());
        }
        let (shares_of, rna) = match (signatures.scale(), rna) {
            // Relative signatures all hold the same RNA over their own genes, so weights on them are proportions of RNA.
            (Scale::Relative, _) => (Shares::Rna, Rna::Proportions),
            (Scale::CountsPerCell, Some(rna)) => (Shares::Cells, Rna::Estimated(row_shares(rna))),
            (Scale::CountsPerCell, None) => {
                (Shares::Cells, Rna::PerCell(self.rna_per_cell.unwrap_or_else(|| sizes.data.into())))
            }
        };
        let totals: Vec<f64> = cells.column_sum().data.into();
        divide_rows(&mut cells, &totals);
        let counts_cells = self.unit == Unit::Cells && shares_of == Shares::Cells;
        Converted { proportions: cells, shares_of, rna, totals, counts_cells }
    }
}
