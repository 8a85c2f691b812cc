//! Finding coordinates among the columns of a table.

use std::path::PathBuf;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Note, NoteKind, Positions};
use cellmosaic_files::{InFile, list};

use crate::names::heading_key;
use crate::{Error, Frame, Result};

/// The headings of x, y and perhaps z, the most specific first.
const AXES: [&[&str]; 15] = [
    &["pxlcolinfullres", "pxlrowinfullres"],
    &["xcentroid", "ycentroid"],
    &["centerxglobalpx", "centeryglobalpx"],
    &["centerx", "centery"],
    &["xcoord", "ycoord", "zcoord"],
    &["roicoordinatex", "roicoordinatey"],
    &["imagecol", "imagerow"],
    &["x", "y", "z"],
    &["spatialx", "spatialy", "spatialz"],
    &["xum", "yum", "zum"],
    &["xpixel", "ypixel"],
    &["pixelx", "pixely"],
    &["coordx", "coordy", "coordz"],
    &["xcoordinate", "ycoordinate", "zcoordinate"],
    &["xposition", "yposition", "zposition"],
];

/// Coordinates in the order of the spots, with NaN where a spot has none.
#[derive(Debug)]
pub(crate) struct Placement {
    pub(crate) coordinates: DMatrix<f64>,
    pub(crate) source: PathBuf,
    /// Whether a spot with no position is an error, as it is when the positions have a file of their own.
    pub(crate) is_required: bool,
}

impl Placement {
    /// The positions of the spots at `rows`, which are called `names`.
    pub(super) fn positions(&self, rows: &[usize], names: &Names, notes: &mut Vec<Note>) -> Result<Option<Positions>> {
        let coordinates = self.coordinates.select_rows(rows);
        let is_lost = |&spot: &usize| coordinates.row(spot).iter().any(|value| !value.is_finite());
        let lost = names.select(&Vec::from_iter((0..rows.len()).filter(is_lost)));
        if lost.is_empty() {
            return Positions::new(coordinates, names).map(Some).in_file(&self.source);
        }
        if self.is_required {
            let cause = format!("{} of the {} spots have none ({})", lost.len(), rows.len(), lost.examples());
            return Err(Error::invalid(&self.source, "positions", cause, "give the positions made with this matrix"));
        }
        notes.extend(
            Note::warning(NoteKind::NotUsed, "positions are not used, because some spots have none").about(&lost),
        );
        Ok(None)
    }
}

/// The columns of `table` that are headed as coordinates.
pub(crate) fn coordinates_in(table: &Frame) -> Result<Option<DMatrix<f64>>> {
    // A unit in brackets is no part of the name.
    let key = |heading: &str| heading_key(heading.split(['(', '[']).next().unwrap_or(heading));
    let headed = |axis: &&str| table.columns().map(|(heading, _)| heading).find(|heading| key(heading) == *axis);
    let found = AXES.iter().map(|axes| Vec::from_iter(axes.iter().map_while(headed))).find(|found| found.len() > 1);
    found.map(|headings| matrix_of(table, &headings)).transpose()
}

/// As [`coordinates_in`], or else the table's only two or three columns of numbers.
pub(crate) fn require_coordinates(table: &Frame, notes: &mut Vec<Note>) -> Result<DMatrix<f64>> {
    if let Some(coordinates) = coordinates_in(table)? {
        return Ok(coordinates);
    }
    let headings: Vec<&str> = table.columns().map(|(heading, _)| heading).collect();
    let names_an_axis = headings.iter().any(|heading| AXES.concat().contains(&heading_key(heading).as_str()));
    let numeric: Vec<&str> = headings.iter().copied().filter(|heading| table.numbers(heading).is_ok()).collect();
    if names_an_axis || !(2..=3).contains(&numeric.len()) {
        let cause = format!("no two of {} are known as coordinates", list(&headings));
        return Err(Error::invalid(&table.path, "header", cause, "head the coordinates x and y"));
    }
    notes.push(Note::info(
        NoteKind::ReadAs,
        format!("the coordinates are taken to be the columns {}, in order", list(&numeric)),
    ));
    matrix_of(table, &numeric)
}

fn matrix_of(table: &Frame, headings: &[&str]) -> Result<DMatrix<f64>> {
    let mut columns: Vec<Vec<f64>> = headings.iter().map(|heading| table.numbers(heading)).collect::<Result<_>>()?;
    columns.pop_if(|last| headings.len() == 3 && last.iter().all(|value| value.is_nan()));
    Ok(DMatrix::from_vec(table.rows.len(), columns.len(), columns.concat()))
}
