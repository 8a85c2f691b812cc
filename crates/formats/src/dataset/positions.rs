//! Finding coordinates among the columns of a table.

use std::path::PathBuf;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Note, NoteKind, Positions};
use cellmosaic_files::{InFile, list};

use crate::names::heading_key;
use crate::text::annotates_counts;
use crate::{Error, Frame, Result};

/// The headings of x, y and perhaps z, the most specific first.
const AXES: [&[&str]; 18] = [
    &["pxlcolinfullres", "pxlrowinfullres"],
    &["xcentroid", "ycentroid"],
    &["centerxglobalpx", "centeryglobalpx"],
    &["xglobalpx", "yglobalpx"],
    &["xslidemm", "yslidemm"],
    &["centerx", "centery"],
    &["sdimx", "sdimy", "sdimz"],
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
    let headings = || table.columns().map(|(heading, _)| heading);
    let headed = |axis: &&str| headings().find(|heading| key(heading) == *axis);
    let found = AXES.iter().map(|axes| Vec::from_iter(axes.iter().map_while(headed))).find(|found| found.len() > 1);
    let Some(mut found) = found else { return Ok(None) };
    // Of `X` and `x`, the coordinate is the one that is spelled as y is.
    if let Some(x) = headings().find(|x| key(x) == key(found[0]) && respelled(x, 'y').any(|y| y == found[1])) {
        found[0] = x;
    }
    matrix_of(table, &found).map(Some)
}

/// A heading with one of its letters x changed to that of another `axis`, in each way that it can be.
fn respelled(heading: &str, axis: char) -> impl Iterator<Item = String> + '_ {
    heading.match_indices(['x', 'X']).map(move |(at, x)| {
        let axis = if x == "X" { axis.to_ascii_uppercase() } else { axis };
        format!("{}{axis}{}", &heading[..at], &heading[at + 1..])
    })
}

/// As [`coordinates_in`], or else the only columns whose headings differ as x, y and z do, or else the table's only
/// columns of numbers, if they are two, or three that are numbered.
pub(crate) fn require_coordinates(table: &Frame, notes: &mut Vec<Note>) -> Result<DMatrix<f64>> {
    if let Some(coordinates) = coordinates_in(table)? {
        return Ok(coordinates);
    }
    let headings: Vec<&str> = table.columns().map(|(heading, _)| heading).collect();
    let numeric: Vec<&str> = headings.iter().copied().filter(|heading| table.numbers(heading).is_ok()).collect();
    let fellow = |x, axis| respelled(x, axis).find_map(|name| numeric.iter().copied().find(|&other| other == name));
    let axes = |&x| Some(Vec::from_iter([x, fellow(x, 'y')?].into_iter().chain(fellow(x, 'z'))));
    let stem = |heading: &str| heading.trim_end_matches(|letter: char| letter.is_ascii_digit()).to_owned();
    let are_numbered = numeric.len() == 3 && numeric.iter().all(|heading| stem(heading) == stem(numeric[0]));
    let names_an_axis = headings.iter().any(|heading| AXES.concat().contains(&heading_key(heading).as_str()));
    let are_plain = numeric.len() == 2 && !numeric.iter().any(|heading| annotates_counts(heading));
    let chosen = match Vec::from_iter(numeric.iter().filter_map(axes)).as_slice() {
        [only] => only.clone(),
        [] if !names_an_axis && (are_plain || are_numbered) => numeric.clone(),
        _ => {
            let cause = format!("no two of {} are known as coordinates", list(&headings));
            return Err(Error::invalid(&table.path, "header", cause, "head the coordinates x and y"));
        }
    };
    let message = format!("the coordinates are taken to be the columns {}, in order", list(&chosen));
    notes.push(Note::info(NoteKind::ReadAs, message));
    matrix_of(table, &chosen)
}

fn matrix_of(table: &Frame, headings: &[&str]) -> Result<DMatrix<f64>> {
    let mut columns: Vec<Vec<f64>> = headings.iter().map(|heading| table.numbers(heading)).collect::<Result<_>>()?;
    columns.pop_if(|last| headings.len() == 3 && last.iter().all(|value| value.is_nan()));
    Ok(DMatrix::from_vec(table.rows.len(), columns.len(), columns.concat()))
}
