//! From a dataset to a single-cell reference, however large.

use std::collections::HashSet;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Groups, Names, Note, NoteKind, Reference, Scale, Signatures};
use cellmosaic_files::{InFile, list};

use super::gene_counts;
use super::keep::kept_rows;
use super::scaling::cells_look_scaled;
use crate::names::{letters, make_unique};
use crate::sparse::DROPPED;
use crate::{Dataset, Error, Frame, Keep, Result};

/// A column with more different labels than this does not hold cell types.
const MOST_TYPES: usize = 5000;

/// Which annotations of a [`Dataset`] describe its cells, and how many cells to hold in memory.
#[derive(Clone, Debug, PartialEq)]
pub struct ReferenceOptions {
    /// The column of cell types; `cell_type` by default.
    pub label_key: String,
    /// The column of batches, such as donors.
    pub batch_key: Option<String>,
    /// Columns of other technical effects, such as the assay.
    pub covariates: Vec<String>,
    /// Filters on the cells; with none, all are kept.
    pub keep: Vec<Keep>,
    /// The approximate limit on the non-zero counts held in memory, at 8 bytes each; 40 million by default.
    ///
    /// Above the limit, the signatures are still the exact means of all cells, but only a subsample of cells is held.
    /// It is spread evenly through each type, with the same maximum number of cells for every type.
    pub most_values: usize,
}

impl Default for ReferenceOptions {
    fn default() -> Self {
        let (covariates, keep) = (Vec::new(), Vec::new());
        Self { label_key: "cell_type".into(), batch_key: None, covariates, keep, most_values: 40_000_000 }
    }
}

impl Dataset {
    /// Reads the labelled cells, in one pass over the file.
    ///
    /// Cells with no label, or a label such as `unknown`, are left out. Genes with the same name are summed. If the
    /// cells were normalised to a common library size, the signatures are [`Scale::Relative`]. The notes are attached
    /// to the reference's signatures.
    ///
    /// # Errors
    /// If the values are not counts, a column is missing, no cell has a label, or the file is damaged.
    pub fn into_reference(mut self, options: &ReferenceOptions) -> Result<Reference> {
        self.obs.require(&options.label_key)?;
        self.check_counts()?;
        let kept = kept_rows(&self.obs, &options.keep, &mut self.notes)?;
        let (genes, places) = self.gene_places();
        let Self { path, matrix, obs, mut notes, .. } = self;
        // Reference cells need no positions.
        notes.retain(|note| note.option.as_deref() != Some("positions"));
        let (cells, labels) = labelled_cells(&obs, &options.label_key, kept, &mut notes)?;
        notes.extend(mixed_assays(&obs, &cells, options));

        let values_per_cell = matrix.n_values().div_ceil(obs.rows.len()).max(1);
        let held = sample_of(&labels, options.most_values / values_per_cell);
        let rows: Vec<usize> = held.iter().map(|&cell| cells[cell]).collect();
        let n_rows = obs.rows.len();
        let obs = { obs }.select(&rows);
        let batches = options.batch_key.as_ref().map(|key| obs.groups(key)).transpose()?;
        let covariates: Vec<Groups> = options.covariates.iter().map(|key| obs.groups(key)).collect::<Result<_>>()?;
        // No result names a reference cell, so repeated names do no harm.
        let names = make_unique(&obs.rows, &mut Vec::new());

        let mut totals = None;
        let lanes = if held.len() == cells.len() {
            matrix.rows(&rows)?
        } else {
            let mut type_of = vec![None; n_rows];
            cells.iter().zip(labels.codes()).for_each(|(&row, &code)| type_of[row] = Some(code as u32));
            let totals = totals.insert(DMatrix::<f64>::zeros(genes.len(), labels.n_groups())).as_mut_slice();
            matrix.stream(&rows, &mut |block| {
                block.for_each(|row, column, value| {
                    if let (Some(code), gene) = (type_of[row], places[column])
                        && gene != DROPPED
                    {
                        // A negative value must not hide in a sum.
                        let value = if value >= 0.0 { value.into() } else { f64::NAN };
                        totals[code as usize * genes.len() + gene as usize] += value;
                    }
                });
            })?
        };
        let counts = gene_counts(&path, lanes, names, genes.clone(), &places)?;
        let mut reference = Reference::new(counts, labels.select(&held)).in_file(&path)?;
        if let Some(totals) = totals {
            let signatures = Signatures::from_totals(totals, &genes, &labels).in_file(&path)?;
            reference = reference.with_signatures(&signatures).in_file(&path)?;
            let (all, held) = (cells.len(), held.len());
            let message = format!("signatures are the means of all {all} cells; methods that need cells get {held}");
            notes.push(Note::info(NoteKind::Summary, message));
        }
        if cells_look_scaled(reference.counts()) {
            let signatures = reference.signatures().clone().with_scale(Scale::Relative);
            reference = reference.with_signatures(&signatures).in_file(&path)?;
            let message = "its cells were scaled to one total, which hides their sizes, so results are proportions \
                           of RNA; give raw counts for proportions of cells";
            notes.push(Note::warning(NoteKind::Units, message).in_file(&path));
        }
        if let Some(batches) = batches {
            reference = reference.with_batches(batches).in_file(&path)?;
        }
        for (key, levels) in options.covariates.iter().zip(covariates) {
            reference = reference.with_covariate(key, levels).in_file(&path)?;
        }
        let (cells, types, genes) = (cells.len(), labels.n_groups(), genes.len());
        let size =
            Note::info(NoteKind::Summary, format!("{cells} cells of {types} types, and {genes} genes")).in_file(&path);
        Ok(reference.with_notes([size].into_iter().chain(notes)))
    }
}

/// Those of `rows` that have a label, and their labels.
fn labelled_cells(obs: &Frame, key: &str, rows: Vec<usize>, notes: &mut Vec<Note>) -> Result<(Vec<usize>, Groups)> {
    let types = obs.cell_types(key)?;
    let label = |row: usize| types[row].as_deref();
    let (cells, unlabelled): (Vec<usize>, Vec<usize>) = rows.into_iter().partition(|&row| label(row).is_some());
    let message = "reference cells with a missing or unknown label, left out";
    notes.extend(Note::warning(NoteKind::CellsLeftOut, message).about(&obs.rows.select(&unlabelled)));
    let labels = Groups::from_labels(cells.iter().filter_map(|&row| label(row)));
    if !(1..=MOST_TYPES).contains(&labels.n_groups()) {
        let cause = format!("it has {} different labels, not 1 to {MOST_TYPES}", labels.n_groups());
        return Err(Error::invalid(&obs.path, format!("column {key:?}"), cause, "name the column of cell types"));
    }
    let mut spellings = HashSet::new();
    let twins: Names = labels.names().iter().filter(|name| !spellings.insert(letters(name))).collect();
    notes.extend(
        Note::warning(NoteKind::SimilarTypes, "types kept apart that differ from another only in case or accents")
            .about(&twins),
    );
    let column = obs.require(key)?;
    let respelled: Vec<usize> = cells.iter().copied().filter(|&row| column.label(row) != types[row]).collect();
    let message = "cells whose label differs from a commoner one only in case or accents, given that one";
    notes.extend(Note::info(NoteKind::Respelled, message).about(&obs.rows.select(&respelled)));
    Ok((cells, labels))
}

/// Assays differ in counts per cell by orders of magnitude, so a plain mean over several is a poor signature.
fn mixed_assays(obs: &Frame, cells: &[usize], options: &ReferenceOptions) -> Option<Note> {
    let is_modelled = options.batch_key.iter().chain(&options.covariates).any(|key| key.starts_with("assay"));
    let assays = obs.column("assay").filter(|_| !is_modelled)?.pick(cells.iter().copied().map(Some));
    let assays = assays.distinct(13);
    let mixed = || Note::warning(NoteKind::PlatformEffect, format!("the reference mixes the assays {}", list(&assays)));
    (assays.len() > 1).then(|| mixed().advising("keep only one, or model the column assay", "covariates"))
}

/// About `most` of the cells, in order: small types whole, and large ones thinned evenly to one size.
fn sample_of(labels: &Groups, most: usize) -> Vec<usize> {
    const FEWEST_OF_A_TYPE: usize = 10;
    let sizes = labels.sizes();
    let fits = |cap: &usize| sizes.iter().map(|size| size.min(cap)).sum::<usize>() <= most;
    let cap = Vec::from_iter(1..=labels.len()).partition_point(fits).max(FEWEST_OF_A_TYPE);
    let thinned = |members: Vec<usize>| {
        let taken = members.len().min(cap);
        (0..taken).map(move |place| members[place * members.len() / taken])
    };
    let mut sample: Vec<usize> = labels.members().into_iter().flat_map(thinned).collect();
    sample.sort_unstable();
    sample
}
