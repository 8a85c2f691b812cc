//! A result as the input of downstream analyses.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Composition, Groups, Histologies, Note, Positions, file_name};
use cellmosaic_io::{Column, Frame, read_frame};
use cellmosaic_report::Placement;

use crate::figures::y_axis_of;
use crate::saved::{read_saved, result_file};
use crate::{Result, RunRecord};

/// A composition with all that is known of its spots, as [`CompareJob`](crate::CompareJob) and
/// [`NichesJob`](crate::NichesJob) take it. Everything is in the composition's order.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OpenedResult {
    /// The cell types in each spot.
    pub composition: Composition,
    /// Where the spots lie.
    pub positions: Option<Positions>,
    /// The slide of each spot.
    pub slides: Groups,
    /// The columns to compare by.
    pub annotations: Frame,
    /// How the composition was made, if that is known.
    pub record: Option<RunRecord>,
    pub(super) histologies: Histologies,
    /// The result's own file first.
    pub(super) files: Vec<PathBuf>,
    pub(super) notes: Vec<Note>,
}

impl OpenedResult {
    /// A result of one slide, with no positions or annotations. `name` identifies it in messages.
    pub fn new(name: impl Into<PathBuf>, composition: Composition) -> Self {
        let name = name.into();
        Self {
            positions: None,
            slides: Groups::single("slide", composition.spots().len()),
            annotations: Frame::new(&name, composition.spots()),
            record: None,
            histologies: Histologies::default(),
            files: vec![name],
            notes: Vec::new(),
            composition,
        }
    }

    /// Reads a result's folder, or its `result.h5ad`.
    ///
    /// # Errors
    /// If it is not a result, or is damaged.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let (saved, record) = read_saved(path.as_ref())?;
        let bare = Self::new(result_file(path.as_ref()), saved.composition);
        Ok(Self {
            positions: saved.positions,
            slides: saved.slides.unwrap_or(bare.slides.clone()),
            annotations: saved.annotations,
            record: Some(record),
            histologies: saved.histologies,
            ..bare
        })
    }

    /// Adds the columns of a table, joined by the spots' names. They replace any of the same names.
    ///
    /// # Errors
    /// If the table cannot be read, or names none of the spots.
    pub fn annotated(mut self, table: impl AsRef<Path>) -> Result<Self> {
        let (more, notes) = read_frame(&table)?.aligned(self.composition.spots())?;
        more.columns().for_each(|(heading, column)| self.annotations.insert(heading, column.clone()));
        self.notes.extend(notes);
        self.files.push(table.as_ref().into());
        Ok(self)
    }

    /// The annotations, with the slides as a column unless one has that name.
    pub(super) fn columns(&self) -> Frame {
        let mut columns = self.annotations.clone();
        if columns.column("slide").is_none() && self.slides.len() == columns.rows().len() && self.slides.n_groups() > 1
        {
            columns.insert("slide", Column::from(&self.slides));
        }
        columns
    }

    /// Pages are made to be mailed, so this is never a folder's name.
    pub(super) fn title(&self) -> String {
        self.record.as_ref().and_then(|record| record.title.clone()).unwrap_or_else(|| file_name(&self.files[0]))
    }

    pub(super) fn placement(&self) -> Placement<'_> {
        let y_axis = y_axis_of(self.record.as_ref().and_then(|record| record.format));
        Placement { positions: self.positions.as_ref(), slides: Some(&self.slides), y_axis }
    }
}
