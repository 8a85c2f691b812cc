//! A result to draw findings from.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Composition, Groups, Note, Positions, file_name};
use cellmosaic_io::{Column, Frame, read_frame, read_result};
use cellmosaic_report::{Placement, YAxis};

use crate::{Error, Result, RunRecord};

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
    /// The result's own file first.
    pub(super) files: Vec<PathBuf>,
    pub(super) notes: Vec<Note>,
}

impl OpenedResult {
    /// One slide with no positions or annotations. `name` stands for it in messages.
    pub fn new(name: impl Into<PathBuf>, composition: Composition) -> Self {
        let name = name.into();
        Self {
            positions: None,
            slides: Groups::single("slide", composition.spots().len()),
            annotations: Frame::new(&name, composition.spots()),
            record: None,
            files: vec![name],
            notes: Vec::new(),
            composition,
        }
    }

    /// Reads a result's folder, or its `result.h5ad`.
    ///
    /// # Errors
    /// If it is no result, or is damaged.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = if path.is_dir() { path.join("result.h5ad") } else { path.to_owned() };
        cellmosaic_files::check_finished(&file)?;
        let refuse = |cause: String, remedy: &str| {
            Error::Io(cellmosaic_io::Error::Unrecognised { path: path.into(), cause, remedy: remedy.into() })
        };
        if !file.exists() {
            let cause = if path.is_dir() { "it holds no result.h5ad" } else { "there is no such folder" };
            return Err(refuse(cause.into(), "give the folder of a finished `cellmosaic deconvolve`"));
        }
        let saved = read_result(&file)?;
        let record =
            RunRecord::from_json(&saved.run_json).map_err(|error| refuse(error.to_string(), "fit it again"))?;
        let bare = Self::new(file, saved.composition);
        Ok(Self {
            positions: saved.positions,
            slides: saved.slides.unwrap_or(bare.slides.clone()),
            annotations: saved.annotations,
            record: Some(record),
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

    /// Pages are made to be mailed, so this is never a whole path.
    pub(super) fn title(&self) -> String {
        let file = &self.files[0];
        let folder = file.parent().filter(|folder| file.ends_with("result.h5ad") && folder.file_name().is_some());
        file_name(folder.unwrap_or(file))
    }

    pub(super) fn placement(&self) -> Placement<'_> {
        let points_down =
            self.record.as_ref().and_then(|record| record.format).is_none_or(|format| format.y_points_down());
        let y_axis = if points_down { YAxis::Down } else { YAxis::Up };
        Placement { positions: self.positions.as_ref(), slides: Some(&self.slides), y_axis }
    }
}
