//! Reading signatures, compositions, positions and labels.

use std::path::Path;

use cellmosaic_core::{Names, Note, NoteKind, Positions, Signatures, Table};
use cellmosaic_files::InFile;

use crate::dataset::{
    Genomes, gene_lists, harmonise_genes, merge_repeats, overlap, require_coordinates, warn_of_dates,
};
use crate::not_signatures::{check_layout, check_values};
use crate::signature::{Signature, name_of, refuse_gzipped};
use crate::text::{Headings, List, Sheet, annotates_signatures, is_total, names_genes};
use crate::{Dataset, Frame, GenesIn, Held, Result};

/// Reads a text table of numbers with named rows and columns, such as true or estimated compositions.
///
/// Text columns, and a row or column named `Total` or `Sum`, are left out.
///
/// # Errors
/// If the file is not such a table, or a value is missing or not a number.
pub fn read_table(path: impl AsRef<Path>) -> Result<Table> {
    let path = path.as_ref();

    let (table, _) = Sheet::open(path, Headings::Required, &mut Vec::new())?.into_table(is_total, &mut Vec::new())?;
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
        return crate::layouts::parquet::read(path);
        #[cfg(not(feature = "parquet"))]
        return Err(crate::Error::NeedsFeature { path: path.into(), format: "Parquet", feature: "parquet" });
    }
    refuse_gzipped(path)?;
    if name_of(path).trim_end_matches(".gz").ends_with(".geojson") {
        return crate::layouts::geojson::read(path);
    }
    Sheet::open(path, Headings::OptionalForPositions, notes)?.into_frame(notes)
}

/// Reads the names in a list of genes, with or without a header. Of a table, it reads the column of genes.
///
/// # Errors
/// If the file is not such a list.
pub fn read_gene_list(path: impl AsRef<Path>) -> Result<Names> {
    let list = List::read(path.as_ref())?;
    let len = list.lengths().into_iter().min().unwrap_or(0);
    Ok(list.into_features(len).rows)
}

/// Reads a table of positions: names, and columns called `x`, `y` and optionally `z`, or an instrument's names for
/// them.
///
/// # Errors
/// If no columns are coordinates, one is missing, or a name repeats.
pub fn read_positions(path: impl AsRef<Path>) -> Result<Positions> {
    let table = read_frame(&path)?;
    Positions::new(require_coordinates(&table, &mut Vec::new())?, table.rows).in_file(path.as_ref())
}

/// Reads a text table of mean counts per cell, with the genes in its rows or its columns.
///
/// The rows are the genes if their heading says so or they outnumber the columns. Genes with the same name are summed.
///
/// # Errors
/// If the file is not a table of numbers, a value is negative, or a type is named twice; or if it holds
/// logarithms, marker flags, the statistics of a test, or a row for each gene and type.
pub fn read_signatures(path: impl AsRef<Path>) -> Result<Signatures> {
    Held::default().read_signatures(path.as_ref())
}

#[doc(hidden)]
impl Held {
    pub fn read_signatures(&self, path: &Path) -> Result<Signatures> {
        let mut table = SignatureTable::read(path, self)?;
        table.orient(None, &[]);
        table.finish()
    }
}

/// A table of signatures as it was read, before its genes are matched with those of the spots.
#[doc(hidden)]
pub struct SignatureTable {
    table: Table,
    corner: String,
    /// The rows of the table, with their columns of words.
    genes: Frame,
    notes: Vec<Note>,
}

impl SignatureTable {
    pub fn read(path: &Path, held: &Held) -> Result<Self> {
        if let Some(table) = held.table(path) {
            let genes = Frame::new(path, table.rows());
            check_layout(table, &genes)?;
            return Ok(Self { table: table.clone(), corner: String::new(), genes, notes: Vec::new() });
        }
        if matches!(Signature::of(path)?, Signature::Hdf5 | Signature::R) || path.is_dir() {
            let remedy = "give signatures as a text table, or single cells";
            return Err(crate::Error::needs_option(
                path,
                "it is not a table of signatures",
                remedy,
                "Source::Reference",
            ));
        }
        let mut notes = Vec::new();
        let sheet = Sheet::open(path, Headings::Required, &mut notes)?;
        let corner = sheet.corner().to_owned();
        let (table, genes) = sheet.into_table(annotates_signatures, &mut notes)?;
        check_layout(&table, &genes)?;
        let words: Names = genes.columns().map(|(heading, _)| heading).collect();
        notes.extend(Note::info(NoteKind::ReadAs, "columns of the signatures that are not cell types").about(&words));
        Ok(Self { table, corner, genes, notes })
    }

    /// The candidate lists of its gene names.
    pub fn gene_lists(&self) -> Vec<Names> {
        self.axes().into_iter().chain(gene_lists(&self.genes).split_off(1)).collect()
    }

    /// Orients the table, and renames its genes and those of `spots` so that they match.
    pub fn match_with(&mut self, spots: &mut Dataset, genes_in: Option<GenesIn>) -> Result<()> {
        self.orient(genes_in, &gene_lists(&spots.var));
        if let Some(genomes) = Genomes::of(&self.genes)
            && let Some(genome) = genomes.only()
        {
            genomes.choose(&mut self.genes, genome);
        }
        spots.notes.extend(harmonise_genes(&mut spots.var, &mut self.genes));
        spots.check_shared(&self.genes)
    }

    fn axes(&self) -> [Names; 2] {
        [self.table.rows().clone(), self.table.columns().clone()]
    }

    /// Puts the genes in the rows: as `given`, or on the axis that matches `known_genes`, or on the longer one.
    fn orient(&mut self, given: Option<GenesIn>, known_genes: &[Names]) {
        let [rows, columns] = self
            .axes()
            .map(|axis| (known_genes.iter().map(|known| overlap(&axis, known)).max().unwrap_or(0), axis.len()));
        let in_columns = if names_genes(&self.corner) { columns.0 > rows.0 } else { columns > rows };
        if given.map_or(in_columns, |given| given == GenesIn::Columns) {
            self.table = self.table.transpose();
            self.genes = Frame::new(&self.genes.path, self.table.rows());
            self.notes.push(Note::info(NoteKind::ReadAs, "the signatures have their genes in columns"));
        }
    }

    pub fn finish(mut self) -> Result<Signatures> {
        let path = &self.genes.path;
        merge_repeats(&self.genes.rows, &mut self.notes);
        self.notes.extend(warn_of_dates(self.table.rows(), path));
        let signatures = Signatures::new(self.table.values().clone(), &self.genes.rows, self.table.columns());
        let signatures = signatures.in_file(path)?;
        check_values(&signatures, path).map(|()| signatures.with_notes(self.notes))
    }
}
