//! The expression profile of each cell type.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use crate::names::pick;
use crate::{Counts, Error, Groups, Names, Note, NoteKind, Result, Table};

/// The unit of the signatures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    /// Mean counts per cell (up to one factor for all types), so RNA fractions can be converted to cell proportions.
    CountsPerCell,
    /// Each type was normalised separately, so only RNA fractions can be estimated.
    Relative,
}

/// The genes × cell types matrix of mean expression, cheap to clone.
#[derive(Clone, Debug)]
pub struct Signatures {
    table: Table,
    scale: Scale,
    cells_per_type: Option<Vec<usize>>,
    notes: Vec<Note>,
}

/// Notes tell how the signatures were made, and are not compared.
impl PartialEq for Signatures {
    fn eq(&self, other: &Self) -> bool {
        let Self { table, scale, cells_per_type, notes: _ } = self;
        (table, scale, cells_per_type) == (&other.table, &other.scale, &other.cells_per_type)
    }
}

impl Signatures {
    /// A type with fewer reference cells than this, which is RCTD's minimum, gets a warning.
    pub const FEW_CELLS: usize = 25;

    /// Takes a genes × types matrix of mean counts per cell. Genes with the same name are summed.
    ///
    /// If every type sums to the same power of ten, as with fractions or counts per million, the scale is taken to be
    /// [`Scale::Relative`]; [`with_scale`](Self::with_scale) overrides that.
    ///
    /// # Errors
    /// If there is no gene or type, a value is negative or not finite, a type's name repeats, or the names do not fit
    /// the shape.
    pub fn new(values: DMatrix<f64>, genes: impl Into<Names>, types: impl Into<Names>) -> Result<Self> {
        Self::from_table(Table::new(values, genes, types)?)
    }

    /// The mean of each type, from the genes × types sums of the counts of cells with these `labels`.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    #[doc(hidden)]
    pub fn from_totals(mut totals: DMatrix<f64>, genes: impl Into<Names>, labels: &Groups) -> Result<Self> {
        let sizes = labels.sizes();
        totals.column_iter_mut().zip(&sizes).for_each(|(mut column, &size)| column /= size as f64);
        let rare = labels
            .names()
            .iter()
            .zip(&sizes)
            .filter(|(_, size)| **size < Self::FEW_CELLS)
            .map(|(name, _)| name)
            .collect();
        let message = format!("types with under {} reference cells, whose signatures are noisy", Self::FEW_CELLS);
        let note = Note::warning(NoteKind::WeakTypes, message).about(&rare);
        Self::new(totals, genes, labels.names())?
            .with_scale(Scale::CountsPerCell)
            .with_notes(note)
            .with_cells_per_type(sizes)
    }

    /// As [`new`](Self::new), from a genes × types table.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn from_table(mut table: Table) -> Result<Self> {
        table.columns().check_unique("cell type")?;
        for (names, what) in [(table.rows(), "genes"), (table.columns(), "cell types")] {
            if names.is_empty() {
                return Err(Error::Empty { what });
            }
        }
        let in_range = |value| (0.0..=f64::from(Counts::LARGEST)).contains(&value);
        table.check_entries("signature", "a mean count from 0 to 1e15, not a scaled or missing value", in_range)?;
        let (genes, places) = table.rows().distinct();
        if genes.len() < places.len() {
            let mut values = DMatrix::zeros(genes.len(), table.columns().len());
            for (mut merged, column) in values.column_iter_mut().zip(table.values().column_iter()) {
                places.iter().zip(&column).for_each(|(&place, value)| merged[place] += value);
            }
            table = Table::new(values, genes, table.columns())?;
        }
        let totals = table.values().row_sum();
        let power_of_ten = 10_f64.powf(totals[0].log10().round());
        let is_normalised = totals.iter().all(|total| (total / power_of_ten - 1.0).abs() < 1e-3);
        let scale = if is_normalised && totals.len() > 1 { Scale::Relative } else { Scale::CountsPerCell };
        Ok(Self { table, scale, cells_per_type: None, notes: Vec::new() })
    }

    /// Sets the unit of the signatures.
    #[must_use]
    pub fn with_scale(self, scale: Scale) -> Self {
        Self { scale, ..self }
    }

    /// Records how many reference cells each signature summarises.
    ///
    /// # Errors
    /// If there is not one number for each type.
    pub fn with_cells_per_type(self, cells_per_type: Vec<usize>) -> Result<Self> {
        Error::check_length("cell numbers", self.n_types(), cells_per_type.len())?;
        Ok(Self { cells_per_type: Some(cells_per_type), ..self })
    }

    /// Adds notes on how the signatures were made. Every fit passes them on.
    #[must_use]
    pub fn with_notes(mut self, notes: impl IntoIterator<Item = Note>) -> Self {
        self.notes.extend(notes);
        self
    }

    /// The genes × types matrix.
    pub fn values(&self) -> &DMatrix<f64> {
        self.table.values()
    }

    /// The matrix with its names.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The names of the genes.
    pub fn genes(&self) -> &Names {
        self.table.rows()
    }

    /// The names of the cell types.
    pub fn types(&self) -> &Names {
        self.table.columns()
    }

    /// The number of genes.
    pub fn n_genes(&self) -> usize {
        self.genes().len()
    }

    /// The number of cell types.
    pub fn n_types(&self) -> usize {
        self.types().len()
    }

    /// The unit of the signatures.
    pub fn scale(&self) -> Scale {
        self.scale
    }

    /// How many reference cells each signature summarises, if known.
    pub fn cells_per_type(&self) -> Option<&[usize]> {
        self.cells_per_type.as_deref()
    }

    /// Notes on how the signatures were made.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The total of each signature: the RNA in one cell of each type.
    pub fn totals(&self) -> DVector<f64> {
        self.values().row_sum_tr()
    }

    /// The genes of these names, in that order.
    ///
    /// # Errors
    /// If one is not there, or is given twice.
    pub fn only_genes(&self, genes: impl Into<Names>) -> Result<Self> {
        Ok(self.select_genes(&self.genes().locate_each_once(genes, "genes of the signatures")?))
    }

    /// The types of these names, in that order.
    ///
    /// # Errors
    /// If one is not there, or is given twice.
    pub fn only_types(&self, types: impl Into<Names>) -> Result<Self> {
        Ok(self.select_types(&self.types().locate_each_once(types, "types of the signatures")?))
    }

    /// The given genes, in that order. Panics if one is out of range; none may repeat.
    #[must_use]
    #[doc(hidden)]
    pub fn select_genes(&self, genes: &[usize]) -> Self {
        Self { table: self.table.select_rows(genes), ..self.clone() }
    }

    /// The given types, in that order. Panics if one is out of range; none may repeat.
    #[must_use]
    #[doc(hidden)]
    pub fn select_types(&self, types: &[usize]) -> Self {
        let cells_per_type = self.cells_per_type.as_ref().map(|cells| pick(cells, types));
        Self { table: self.table.select_columns(types), cells_per_type, ..self.clone() }
    }
}

impl From<&Signatures> for Signatures {
    fn from(signatures: &Signatures) -> Self {
        signatures.clone()
    }
}
