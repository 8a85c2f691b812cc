//! R's data frames, Bioconductor's, and matrices of coordinates.

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Note, NoteKind};

use super::object::{Data, MISSING, Object};
use crate::column::{Dtype, Scalar};
use crate::{Column, Error, Frame, Result};

/// The names of a data frame's rows, unless they are only counted.
pub(super) fn row_names(table: &Object) -> Option<Vec<String>> {
    let names = table.slot("row.names").or_else(|| table.slot("rownames"))?;
    match &names.data {
        Data::Integers(bits) if bits.first() != Some(&MISSING) => Some(bits.iter().map(u32::to_string).collect()),
        _ => names.texts(),
    }
}

/// The columns of either kind of data frame.
pub(super) fn columns(table: &Object) -> &Object {
    table.slot("listData").unwrap_or(table)
}

/// The columns of `table` beside `rows`, which are its own. One with neither labels nor numbers is noted.
pub(super) fn read(path: &Path, table: Option<&Object>, rows: Vec<String>, notes: &mut Vec<Note>) -> Frame {
    let (mut frame, mut skipped) = (Frame::new(path, rows), Vec::new());
    for (heading, values) in table.into_iter().flat_map(|table| columns(table).named()) {
        match column(values).filter(|column| column.len() == frame.rows().len()) {
            Some(column) => frame.insert(heading, column),
            None => skipped.push(heading),
        }
    }
    let message = "columns that hold neither labels nor numbers, skipped";
    notes.extend(Note::info(NoteKind::NotUsed, message).about(&skipped.into()));
    frame
}

fn column(values: &Object) -> Option<Column> {
    Some(match (&values.data, values.slot("levels")) {
        (Data::Integers(bits), Some(levels)) => {
            let levels = levels.texts()?;
            let code = |bits: &u32| if (1..=levels.len()).contains(&(*bits as usize)) { bits - 1 } else { u32::MAX };
            Column::from_codes(bits.iter().map(code).collect(), levels.into())
                .typed(Dtype::Categories { of: Scalar::Text, is_ordered: values.class() == "ordered" })
        }
        (Data::Flags(bits), _) => {
            let code = |&bits: &u32| if bits == MISSING { u32::MAX } else { bits.min(1) };
            Column::from_flags(bits.iter().map(code).collect())
        }
        (Data::Texts { codes, names }, _) => {
            Column::from_codes(codes.clone(), names.clone().into()).typed(Dtype::Plain(Scalar::Text))
        }
        // The package bit64 keeps whole numbers in the bits of doubles.
        (Data::Doubles(values_64), _) if values.class() == "integer64" => {
            let whole = values_64.iter().map(|value| value.to_bits().cast_signed());
            Column::from_labels(Vec::from_iter(
                whole.map(|n| if n == i64::MIN { String::new() } else { n.to_string() }),
            ))
        }
        (Data::Integers(_), _) => Column::from_numbers(values.numbers()?).typed(Dtype::Plain(Scalar::Whole)),
        _ => Column::from_numbers(values.numbers()?).typed(Dtype::Plain(Scalar::Double)),
    })
}

/// A matrix of two or three coordinates for each of `len` points.
pub(super) fn points(matrix: &Object, len: usize) -> Option<DMatrix<f64>> {
    let ([rows, axes], values) = (matrix.shape()?, matrix.numbers()?);
    let fits = rows == len && (2..=3).contains(&axes) && values.len() == rows * axes;
    fits.then(|| DMatrix::from_vec(rows, axes, values))
}

/// The numbers from 1, as names for what has none.
pub(super) fn counted(len: usize) -> Vec<String> {
    (1..=len).map(|number| number.to_string()).collect()
}

/// Adds the columns of `table` to the rows of the same names.
pub(super) fn join(frame: &mut Frame, table: &Frame, notes: &mut Vec<Note>) -> Result<()> {
    // Names may repeat if they are the same on both sides.
    let places = match frame.rows() == table.rows() {
        true => (0..table.rows().len()).map(Some).collect(),
        false => table.locate(frame.rows(), notes)?,
    };
    frame.join(table, &places);
    Ok(())
}

/// Adds a vector as a column: by its names, or in order if it has none.
pub(super) fn join_vector(
    frame: &mut Frame,
    heading: &str,
    values: Option<&Object>,
    notes: &mut Vec<Note>,
) -> Result<()> {
    let names = values.and_then(|values| values.slot("names")?.texts());
    let mut table = Frame::new(&frame.path, names.map_or_else(|| frame.rows().clone(), Into::into));
    let Some(column) = values.and_then(column).filter(|column| !column.is_empty()) else { return Ok(()) };
    if column.len() != table.rows().len() {
        return Err(Error::damaged(&frame.path, heading, "it does not have one value for each name"));
    }
    table.insert(heading, column);
    join(frame, &table, notes)
}
