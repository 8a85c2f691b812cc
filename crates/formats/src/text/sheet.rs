//! A text table with a header and row names, read once from top to bottom.

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Note, NoteKind, Table};
use cellmosaic_files::{BUFFER_BYTES, open_text};
use cellmosaic_files::{InFile, quote};

use super::dialect::{Dialect, find_header};
use super::escape::unescape;
use super::keys::{Key, annotates_counts, count_up, holds_words, is_corner, is_made_up, names_rows};
use super::line::Line;
use super::number::{NumberReader, is_missing, is_number};
use super::open_workbook;
use super::totals::{Totals, is_total};
use crate::column::Cells;
use crate::matrix::Matrix;
use crate::signature::Signature;
use crate::sparse::Sparse;
use crate::{Error, Frame, Result};

/// The lines from which the layout is judged.
const HEAD_LINES: usize = 40;
/// The head is cut short here, and a line that does not end within it is refused.
const LARGEST_HEAD: usize = 32 << 20;
const VISIUM_HEADINGS: [&str; 6] =
    ["barcode", "in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"];

/// Whether a table may come without a header.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Headings {
    Required,
    /// Space Ranger 1 writes positions with none.
    OptionalForPositions,
}

type NumberedRow = (u64, Vec<String>);

pub(crate) struct Sheet {
    path: PathBuf,
    text: Box<dyn Read + Send>,
    dialect: Dialect,
    headings: Vec<String>,
    /// The first lines of values.
    sample: Vec<Line>,
    key: Key,
    allows_missing: bool,
}

impl Sheet {
    pub(crate) fn open(path: &Path, wanted: Headings, notes: &mut Vec<Note>) -> Result<Self> {
        Self::open_named(path, None, wanted, notes)
    }

    /// As [`open`](Self::open), choosing the sheet if the file is a workbook.
    pub(crate) fn open_named(
        path: &Path,
        sheet: Option<&str>,
        wanted: Headings,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        let mut rest =
            if Signature::of(path)? == Signature::Workbook { open_workbook(path, sheet)? } else { open_text(path)? };
        let (head, whole_lines) = read_head(path, &mut rest)?;
        let no_table = |cause| Error::unrecognised(path, cause, "give a table with a header and a column of names");
        if head.iter().all(u8::is_ascii_whitespace) {
            return Err(no_table("the file is empty"));
        }
        let detected = Dialect::detect(&head[..whole_lines]);
        let (dialect, mut lines) = detected.ok_or_else(|| no_table("no tab, comma or other separator was found"))?;
        let titles = find_header(&lines);
        if titles > 0 {
            let line = lines[titles].number;
            notes.push(
                Note::info(NoteKind::ReadAs, format!("the lines above the header, line {line}, are skipped"))
                    .in_file(path),
            );
        }
        let mut sample = lines.split_off(titles);
        let headings = match implied_headings(&sample[0]).filter(|_| wanted == Headings::OptionalForPositions) {
            Some(headings) => headings,
            None => read_headings(path, &sample.remove(0), &sample)?,
        };
        // The Single Cell Portal's tables give the type of each column on a second line.
        if sample.first().is_some_and(|line| {
            line.cell(0).eq_ignore_ascii_case(b"TYPE") && matches!(line.cell(1), b"numeric" | b"group")
        }) {
            sample.remove(0);
        }
        if sample.is_empty() {
            return Err(no_table("the table has a header but no rows"));
        }
        let key =
            Key::find(&headings, &sample).ok_or_else(|| no_table("every column holds numbers, and none names"))?;
        Ok(Self {
            path: path.into(),
            text: Box::new(Cursor::new(head).chain(rest)),
            dialect,
            headings,
            sample,
            key,
            allows_missing: false,
        })
    }

    /// The heading of the row names.
    pub(crate) fn corner(&self) -> &str {
        match self.key {
            Key::Column(column) | Key::InField { number: column, .. } => &self.headings[column],
        }
    }

    /// Reads every column as an annotation.
    pub(crate) fn into_frame(self, notes: &mut Vec<Note>) -> Result<Frame> {
        let columns = self.other_columns().collect();
        self.read(columns, &[], notes, |_| ())
    }

    /// The headings, and up to `most` rows as they are written, each with its line and a cell for every heading.
    pub(crate) fn into_rows(self, most: usize) -> Result<(Vec<String>, Vec<NumberedRow>)> {
        let Self { path, text, dialect, headings, sample, .. } = self;
        let (mut reader, mut line, mut rows) = (dialect.reader(text), Line::default(), Vec::new());
        while reader.next(&mut line).map_err(|cause| Error::damaged(&path, place_after(line.number), cause))? {
            if line.number < sample[0].number {
                continue;
            }
            let place = format!("line {}", line.number);
            if line.width() > headings.len() {
                let cause = format!("it has {} fields, but the table has {}", line.width(), headings.len());
                return Err(Error::invalid(&path, place, cause, "put names that hold the separator in quotes"));
            }
            if rows.len() == most {
                return Err(Error::invalid(&path, place, format_args!("the limit is {most} rows"), "split the table"));
            }
            let cells = (0..headings.len()).map(|column| cell_text(&path, &line, column).map(str::to_owned));
            rows.push((line.number, cells.collect::<Result<_>>()?));
        }
        Ok((headings, rows))
    }

    /// Reads a table of counts: its rows with their annotations, its headings, and a lane for each row.
    pub(crate) fn into_counts(self, notes: &mut Vec<Note>) -> Result<(Frame, Names, Matrix)> {
        let (annotations, columns, headings) = self.split_columns(annotates_counts)?;
        let mut lanes = Sparse::new(columns.len());
        let frame = self.read(annotations, &columns, notes, |row| lanes.push_lane(row.iter().copied()))?;
        Ok((frame, headings, Matrix::Loaded(lanes)))
    }

    /// As [`into_counts`](Self::into_counts), in double precision and with NaN for missing values.
    pub(crate) fn into_measurements(self, notes: &mut Vec<Note>) -> Result<(Frame, Names, Matrix)> {
        let (table, frame) = Self { allows_missing: true, ..self }.into_table(annotates_counts, notes)?;
        Ok((frame, table.columns().clone(), Matrix::Dense(table.into_values())))
    }

    /// Reads a table of numbers, and beside it the columns of words and those whose heading `annotates`.
    pub(crate) fn into_table(self, annotates: fn(&str) -> bool, notes: &mut Vec<Note>) -> Result<(Table, Frame)> {
        let (annotations, columns, headings) = self.split_columns(annotates)?;
        let mut values = Vec::new();
        let frame = self.read(annotations, &columns, notes, |row| values.extend_from_slice(row))?;
        let values = DMatrix::from_row_slice(frame.rows.len(), columns.len(), &values);
        Ok((Table::new(values, &frame.rows, headings).in_file(&frame.path)?, frame))
    }

    /// The columns but the names, row numbers and empty margins.
    fn other_columns(&self) -> impl Iterator<Item = usize> + '_ {
        let numbers_rows = |column: usize| {
            let is_whole = |line: &Line| line.cell(column).iter().all(u8::is_ascii_digit);
            is_made_up(&self.headings, column) && self.sample.iter().all(is_whole)
        };
        let is_margin = |column: usize| self.key.uses(column) || self.headings[column].is_empty();
        (0..self.headings.len()).filter(move |&column| !is_margin(column) && !numbers_rows(column))
    }

    /// The columns of annotations, those of values, and the headings of the latter.
    fn split_columns(&self, annotates: fn(&str) -> bool) -> Result<(Vec<usize>, Vec<usize>, Names)> {
        // One of x, y and z without the others is a name like any other.
        let has = |axis: &str| self.headings.iter().any(|heading| heading.eq_ignore_ascii_case(axis));
        let has_axes = has("x") && has("y");
        let is_known = |heading: &str| annotates(heading) && (heading.len() > 1 || has_axes);
        let numbers_rows = |column| {
            column < 2 && self.sample.len() >= 20 && count_up(self.sample.iter().map(|line| line.cell(column)))
        };
        let is_annotation = |&column: &usize| {
            is_known(&self.headings[column]) || holds_words(column, &self.sample) || numbers_rows(column)
        };
        let (annotations, columns): (Vec<usize>, Vec<usize>) = self.other_columns().partition(is_annotation);
        let headings: Names = columns.iter().map(|&column| &self.headings[column]).collect();
        let refuse = |cause| Err(Error::unrecognised(&self.path, cause, "give a table of numbers with a header"));
        if columns.is_empty() {
            return refuse("no column holds numbers");
        }
        let are_numbers = headings.iter().all(|heading| is_number(heading.as_bytes()));
        let is_headed =
            || is_corner(self.corner()) || (headings.len() > 2 && count_up(headings.iter().map(String::as_bytes)));
        if are_numbers && (headings.check_unique("column").is_err() || !is_headed()) {
            return refuse("the first line holds values, not headings");
        }
        Ok((annotations, columns, headings))
    }

    /// Reads the names and `annotations`, and hands each row's numbers in `columns` to `take`.
    fn read(
        self,
        annotations: Vec<usize>,
        columns: &[usize],
        notes: &mut Vec<Note>,
        mut take: impl FnMut(&[f64]),
    ) -> Result<Frame> {
        let Self { path, text, dialect, headings, sample, key, allows_missing } = self;
        let refuse = |line: u64, column: usize, cause: &str, remedy: &str| {
            let place = format!("line {line}, field {} ({})", column + 1, quote(&headings[column]));
            Error::invalid(&path, place, cause, remedy)
        };
        let unheaded: Vec<usize> = (1..headings.len()).filter(|&c| headings[c].is_empty() && !key.uses(c)).collect();
        let (mut reader, mut line, mut numbers) =
            (dialect.reader(text), Line::default(), NumberReader::new(dialect.delimiter));
        let (mut names, mut row, mut totals) = (Vec::new(), vec![0.0; columns.len()], Totals::new(columns.len()));
        let mut written = vec![(String::new(), Vec::new()); annotations.len()];
        while reader.next(&mut line).map_err(|cause| Error::damaged(&path, place_after(line.number), cause))? {
            if line.number < sample[0].number {
                continue;
            }
            if line.cells.len() < headings.len() || line.width() > headings.len() {
                let cause = format!("it has {} fields, but the table has {}", line.width(), headings.len());
                let remedy = "check that the file is whole, and that names holding the separator are in quotes";
                return Err(Error::invalid(&path, format_args!("line {}", line.number), cause, remedy));
            }
            if let Some(&column) = unheaded.iter().find(|&&column| !line.cell(column).is_empty()) {
                return Err(refuse(line.number, column, "the column has no heading", "name it or remove it"));
            }
            let name = row_name(&path, key, &line)?;
            if is_total(&name) {
                notes.push(
                    Note::info(NoteKind::ReadAs, format!("the totals on line {} are skipped", line.number))
                        .in_file(&path),
                );
                continue;
            }
            for (value, &column) in row.iter_mut().zip(columns) {
                let cell = line.cell(column);
                let missing = || (allows_missing && is_missing(cell)).then_some(f64::NAN);
                *value = numbers.read(cell, (line.number, column)).or_else(missing).ok_or_else(|| {
                    let shown = quote(&String::from_utf8_lossy(cell));
                    let (cause, remedy) = match is_missing(cell) {
                        true => ("is a missing value", "write 0 if that is meant, or remove the row"),
                        false => ("is not a number", NumberReader::REMEDY),
                    };
                    refuse(line.number, column, &format!("{shown} {cause}"), remedy)
                })?;
            }
            take(&row);
            totals.add(&row);
            for ((text, ends), &column) in written.iter_mut().zip(&annotations) {
                text.push_str(cell_text(&path, &line, column)?);
                ends.push(text.len());
            }
            names.push(name);
        }
        if let Some(((line, column), cause)) = numbers.doubt() {
            return Err(refuse(line, column, &cause, NumberReader::REMEDY));
        }
        let last_row = names.last().filter(|_| totals.last_row_is_sum(&row)).map(|name| ("row", name));
        let last_column =
            columns.last().filter(|_| totals.last_column_is_sum()).map(|&last| ("column", &headings[last]));
        if let Some((axis, name)) = last_row.or(last_column) {
            let place = format!("the last {axis}, {}", quote(name));
            return Err(Error::invalid(&path, place, "it is the sum of the others", "remove it, or name it Total"));
        }
        let column = |(&column, (text, ends)): (&usize, _)| {
            (headings[column].clone(), Cells::Written { text, ends, delimiter: dialect.delimiter }.into())
        };
        Ok(Frame { columns: annotations.iter().zip(written).map(column).collect(), rows: names.into(), path })
    }
}

fn place_after(line: u64) -> String {
    format!("after line {line}")
}

/// The start of the text, and how much of that is whole lines.
fn read_head(path: &Path, text: &mut dyn Read) -> Result<(Vec<u8>, usize)> {
    let (mut head, mut line_ends) = (Vec::new(), 0);
    let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
    while line_ends < HEAD_LINES && head.len() < LARGEST_HEAD {
        let start = head.len();
        let read = text.take(BUFFER_BYTES as u64).read_to_end(&mut head);
        let read = read.map_err(|cause| Error::damaged(path, format_args!("byte {start} of the text"), cause))?;
        if head[start..].contains(&0) {
            let remedy = "give .h5ad, 10x, Zarr, .rds or a text table (an .xls file must be exported first)";
            return Err(Error::unrecognised(path, "it holds NUL bytes, so it is not text", remedy));
        }
        if read < BUFFER_BYTES {
            let len = head.len();
            return Ok((head, len));
        }
        line_ends += head[start..].iter().filter(|byte| is_line_end(byte)).count();
    }
    let too_long = || Error::invalid(path, "line 1", "it is longer than 32 MiB", "save the data as .h5ad or MTX");
    let whole_lines = head.iter().rposition(is_line_end).ok_or_else(too_long)? + 1;
    Ok((head, whole_lines))
}

/// The headings of a table of positions whose first line is already a name and numbers.
fn implied_headings(first: &Line) -> Option<Vec<String>> {
    let headings: &[&str] = match first.width() {
        6 => &VISIUM_HEADINGS,
        width @ 3..=4 => &["name", "x", "y", "z"][..width],
        _ => return None,
    };
    let is_named = !first.cell(0).is_empty() && !names_rows(first.cell(0));
    let is_values = is_named && (1..headings.len()).all(|column| is_number(first.cell(column)));
    is_values.then(|| headings.iter().map(|&heading| heading.to_owned()).collect())
}

fn read_headings(path: &Path, header: &Line, below: &[Line]) -> Result<Vec<String>> {
    // R's `write.table` leaves out the heading of the row names.
    let longer = below.iter().filter(|line| line.width() == header.width() + 1).count();
    let all_longer = below.iter().all(|line| line.cells.len() > header.width());
    let has_corner = header.cell(0).is_empty() || names_rows(header.cell(0));
    let lacks_corner = longer > 0 && all_longer && (header.cells.len() == header.width() || !has_corner);
    let headings = (0..header.width()).map(|column| cell_text(path, header, column).map(str::to_owned));
    lacks_corner.then(|| Ok(String::new())).into_iter().chain(headings).collect()
}

fn cell_text<'a>(path: &Path, line: &'a Line, column: usize) -> Result<&'a str> {
    let text = str::from_utf8(line.cell(column)).map_err(|_| {
        let place = format!("line {}, field {}", line.number, column + 1);
        Error::invalid(path, place, "the text is not UTF-8", "save the table again as \"CSV UTF-8\"")
    })?;
    // Quotes survive when a space stands between them and the separator.
    let is_padded = line.cells.get(column).is_some_and(|cell| cell.starts_with(b" "));
    let unquoted = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(|_| is_padded);
    Ok(unescape(unquoted.unwrap_or(text).trim()))
}

fn row_name(path: &Path, key: Key, line: &Line) -> Result<String> {
    let part = |column| match cell_text(path, line, column)? {
        "" => Err(Error::invalid(path, format_args!("line {}", line.number), "the row has no name", "give it one")),
        text => Ok(text),
    };
    let whole = |column| part(column).map(|text| text.strip_suffix(".0").unwrap_or(text));
    match key {
        Key::Column(column) => part(column).map(str::to_owned),
        Key::InField { number, field } => Ok(format!("{}_{}", whole(number)?, whole(field)?)),
    }
}
