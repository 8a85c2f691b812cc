//! Reading signatures, compositions, positions and labels.

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Note, Positions, Signatures, Table};

use crate::dataset::{merge_repeats, overlap, require_coordinates};
use crate::error::InFile;
use crate::open::Signature;
use crate::text::{Headings, Sheet, names_genes};
use crate::{Frame, GenesIn, Result};

/// Reads a text table of numbers with named rows and columns, such as true or estimated compositions.
///
/// Columns of words, and a row or column named `Total`, are left out. A result's .h5ad gives its proportions.
///
/// # Errors
/// If the file is not such a table, or a value is missing or not a number.
pub fn read_table(path: impl AsRef<Path>) -> Result<Table> {
    let path = path.as_ref();
    #[cfg(feature = "hdf5")]
    if Signature::of(path)? == Signature::Hdf5 {
        return crate::write::read_proportions(path);
    }
    let (table, _) = Sheet::open(path, Headings::Required, &mut Vec::new())?.into_table(&mut Vec::new())?;
    table.rows().check_unique("row").and(table.columns().check_unique("column")).in_file(path)?;
    Ok(table)
}

/// Reads a text or Parquet table of labels and numbers with named rows.
///
/// # Errors
/// If the file is not such a table.
pub fn read_frame(path: impl AsRef<Path>) -> Result<Frame> {
    read_annotations(path.as_ref(), &mut Vec::new())
}

pub(crate) fn read_annotations(path: &Path, notes: &mut Vec<Note>) -> Result<Frame> {
    if Signature::of(path)? == Signature::Parquet {
        #[cfg(feature = "parquet")]
        return crate::formats::parquet::read(path);
        #[cfg(not(feature = "parquet"))]
        return Err(crate::Error::NeedsFeature { path: path.into(), format: "Parquet", feature: "parquet" });
    }
    Sheet::open(path, Headings::OptionalForPositions, notes)?.into_frame(notes)
}

/// Reads a table of positions: names, and columns headed `x`, `y` and perhaps `z`, or as an instrument heads them.
///
/// # Errors
/// If no columns are coordinates, one is missing, or a name repeats.
pub fn read_positions(path: impl AsRef<Path>) -> Result<Positions> {
    let table = read_frame(&path)?;
    Positions::new(require_coordinates(&table, &mut Vec::new())?, table.rows).in_file(path.as_ref())
}

/// Reads a text table of mean counts per cell, with the genes in its rows or its columns.
///
/// The rows are the genes if their heading says so or they outnumber the columns. Genes of one name are added up.
///
/// # Errors
/// If the file is not a table of numbers, a value is negative, or a type is named twice.
pub fn read_signatures(path: impl AsRef<Path>) -> Result<Signatures> {
    let mut table = SignatureTable::read(path.as_ref())?;
    table.orient(None, &[]);
    table.finish()
}

/// Signatures as they were read, whose genes may yet be renamed.
pub(crate) struct SignatureTable {
    table: Table,
    corner: String,
    /// The rows of the table, with their columns of words.
    pub(crate) genes: Frame,
    notes: Vec<Note>,
}

impl SignatureTable {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        if Signature::of(path)? == Signature::Hdf5 || path.is_dir() {
            let remedy = "give single cells with --reference, or signatures as a text table";
            return Err(crate::Error::unrecognised(path, "it is not a table of signatures", remedy));
        }
        let mut notes = Vec::new();
        let sheet = Sheet::open(path, Headings::Required, &mut notes)?;
        let corner = sheet.corner().to_owned();
        let (table, genes) = sheet.into_table(&mut notes)?;
        let words: Names = genes.columns().map(|(heading, _)| heading).collect();
        notes.extend(Note::info("columns of the signatures that are not cell types").about(&words));
        Ok(Self { table, corner, genes, notes })
    }

    pub(crate) fn axes(&self) -> [Names; 2] {
        [self.table.rows().clone(), self.table.columns().clone()]
    }

    /// Puts the genes in the rows: as `given`, or on the axis that matches `known_genes`, or on the longer one.
    pub(crate) fn orient(&mut self, given: Option<GenesIn>, known_genes: &[Names]) {
        let [rows, columns] = self
            .axes()
            .map(|axis| (known_genes.iter().map(|known| overlap(&axis, known)).max().unwrap_or(0), axis.len()));
        let in_columns = if names_genes(&self.corner) { columns.0 > rows.0 } else { columns > rows };
        if given.map_or(in_columns, |given| given == GenesIn::Columns) {
            self.table = self.table.transpose();
            self.genes = Frame::new(&self.genes.path, self.table.rows());
            self.notes.push(Note::info("the signatures have their genes in columns"));
        }
    }

    pub(crate) fn finish(mut self) -> Result<Signatures> {
        let path = &self.genes.path;
        self.table.check_non_negative("signature").in_file(path)?;
        let (genes, places) = merge_repeats(&self.genes.rows, &mut self.notes);
        let mut values = DMatrix::zeros(genes.len(), self.table.columns().len());
        for (mut merged, column) in values.column_iter_mut().zip(self.table.values().column_iter()) {
            places.iter().zip(&column).for_each(|(&place, value)| merged[place as usize] += value);
        }
        Ok(Signatures::new(values, genes, self.table.columns()).in_file(path)?.with_notes(self.notes))
    }
}
