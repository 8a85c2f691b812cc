//! A 10x matrix as a Matrix Market file with its lists of barcodes and features.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use cellmosaic_core::{Note, NoteKind};
use cellmosaic_files::quote;
use cellmosaic_files::{BUFFER_BYTES, open_text};
use rayon::prelude::*;

use super::companions::Companions;
use crate::matrix::Matrix;
use crate::opening::Opening;
use crate::sparse::Sparse;
use crate::text::List;
use crate::{Dataset, Error, Format, Result};

/// The text that is parsed while the next is unzipped.
const BATCH_BYTES: u64 = 1 << 20;
const LONGEST_LINE: u64 = 1 << 16;

pub(crate) fn open(path: &Path, request: &Opening<'_>) -> Result<Dataset> {
    let companions = Companions::of(path, &request.other_inputs);
    let list = |markers: &[&str]| {
        let remedy = "put barcodes.tsv and features.tsv (or genes.tsv) beside it, with its prefix if it has one";
        let missing = || Error::unrecognised(path, format!("its list of {} was not found", markers[0]), remedy);
        List::read(&companions.list(markers).ok_or_else(missing)?)
    };
    let (barcodes, features) = (list(&["barcodes", "cell_metadata", "cells", "spots"])?, list(&["features", "genes"])?);
    let mut text = BufReader::with_capacity(BUFFER_BYTES, open_text(path)?);
    let (header, mut notes) = (Header::read(path, &mut text)?, Vec::new());
    let (n_barcodes, n_features) = (barcodes.lengths(), features.lengths());
    let fits = |&axis: &usize| n_barcodes.contains(&header.shape[axis]) && n_features.contains(&header.shape[1 - axis]);
    let barcode_axis = [1, 0].into_iter().find(fits).ok_or_else(|| {
        let ([rows, columns], features, barcodes) = (header.shape, n_features[0], n_barcodes[0]);
        let cause = format!("it is {rows} × {columns}, but {features} features and {barcodes} barcodes are listed");
        let remedy = "give the lists that were made with it";
        Error::invalid(path, format_args!("line {}", header.n_lines), cause, remedy)
    })?;
    let obs = barcodes.into_barcodes(header.shape[barcode_axis]);
    let features = features.into_features(header.shape[1 - barcode_axis]);
    let files = [obs.path.clone(), features.path.clone()];
    let lanes = read_matrix(&header, text, barcode_axis, &mut notes)?;
    let mut dataset = Dataset::new(path, Format::TenxMtx, Matrix::Loaded(lanes), obs, &features)?;
    dataset.notes.extend(notes);
    dataset.files.extend(files);
    Ok(dataset)
}

/// A row and a column, from 0, and the value there.
type Entry = ([u32; 2], f32);

struct Header {
    path: PathBuf,
    shape: [usize; 2],
    n_entries: usize,
    has_values: bool,
    /// Whether every value is listed, column by column, with no places.
    is_dense: bool,
    is_symmetric: bool,
    n_lines: usize,
}

impl Header {
    fn read(path: &Path, text: &mut dyn BufRead) -> Result<Self> {
        let mut n_lines = 0;
        let mut next_line = || {
            let mut line = Vec::new();
            n_lines += 1;
            match text.take(LONGEST_LINE).read_until(b'\n', &mut line) {
                Ok(0) => Err(Error::damaged(path, "header", "it ends before the size of the matrix")),
                Ok(_) => Ok(String::from_utf8_lossy(&line).trim().to_ascii_lowercase()),
                Err(cause) => Err(Error::damaged(path, "header", cause)),
            }
        };
        let banner = next_line()?;
        let (is_dense, has_values, is_symmetric) = match *banner.split_whitespace().collect::<Vec<_>>() {
            [
                "%%matrixmarket",
                "matrix",
                form @ ("coordinate" | "array"),
                field,
                symmetry @ ("general" | "symmetric"),
            ] if field != "complex" => (form == "array", field != "pattern", symmetry == "symmetric"),
            _ => {
                let cause = format!("{} does not start a matrix of real numbers", quote(&banner));
                return Err(Error::invalid(path, "line 1", cause, "give a Matrix Market file of counts"));
            }
        };
        let mut sizes = next_line()?;
        while sizes.is_empty() || sizes.starts_with('%') {
            sizes = next_line()?;
        }
        let numbers: Option<Vec<usize>> = sizes.split_whitespace().map(|size| size.parse().ok()).collect();
        let sizes = match *numbers.unwrap_or_default() {
            [rows, columns, ..] if is_symmetric && rows != columns => None,
            [rows, columns, n_entries] if !is_dense => Some(([rows, columns], n_entries)),
            [rows, columns] if is_dense && has_values => {
                let all = rows.saturating_mul(columns);
                Some(([rows, columns], if is_symmetric { all.saturating_add(rows) / 2 } else { all }))
            }
            _ => None,
        };
        let no_size = || Error::damaged(path, format_args!("line {n_lines}"), "it is not the size of the matrix");
        let (shape, n_entries) = sizes.ok_or_else(no_size)?;
        Ok(Self { path: path.into(), shape, n_entries, has_values, is_dense, is_symmetric, n_lines })
    }

    /// Gives the values of a dense matrix their places, from `next` on.
    fn place(&self, entries: &mut [Entry], next: &mut [u32; 2]) {
        for (place, _) in entries {
            let [row, column] = *next;
            let top = if self.is_symmetric { column + 1 } else { 0 };
            (*place, *next) =
                (*next, if (row as usize) + 1 < self.shape[0] { [row + 1, column] } else { [top, column + 1] });
        }
    }

    /// The entries of some whole lines, from 0, or the first line that is not an entry.
    fn parse<'a>(&self, mut text: &'a [u8]) -> Result<Vec<Entry>, &'a [u8]> {
        let mut entries = Vec::with_capacity(text.len() / 10);
        loop {
            text = text.trim_ascii_start();
            if text.is_empty() {
                return Ok(entries);
            }
            let (entry, rest) = self.parse_entry(text).ok_or(text)?;
            entries.push(entry);
            text = rest;
        }
    }

    #[inline]
    fn parse_entry<'a>(&self, mut text: &'a [u8]) -> Option<(Entry, &'a [u8])> {
        let mut place = [0; 2];
        for (index, &len) in place.iter_mut().zip(&self.shape).filter(|_| !self.is_dense) {
            let (number, rest) = leading_number(text)?;
            *index = ((1.0..=len as f64).contains(&number) && number == f64::from(number as u32))
                .then(|| number as u32 - 1)?;
            text = rest;
        }
        let (value, rest) = if self.has_values { leading_number(text)? } else { (1.0, text) };
        matches!(rest.first(), Some(b'\n' | b'\r') | None).then_some(((place, value as f32), rest))
    }
}

/// The number that starts the text, and what follows the spaces after it.
#[inline(always)]
fn leading_number(text: &[u8]) -> Option<(f64, &[u8])> {
    let (mut whole, mut len) = (0_u32, 0);
    while let Some(digit @ b'0'..=b'9') = text.get(len).filter(|_| len < 9) {
        (whole, len) = (10 * whole + u32::from(digit - b'0'), len + 1);
    }
    let is_plain = len > 0 && text.get(len).is_none_or(u8::is_ascii_whitespace);
    let (number, mut len) = if is_plain { (whole.into(), len) } else { fast_float2::parse_partial(text).ok()? };
    while matches!(text.get(len), Some(b' ' | b'\t')) {
        len += 1;
    }
    Some((number, &text[len..]))
}

/// Entries gathered in runs that share a row, or a column, so that sorted files need 8 bytes an entry.
struct Runs {
    /// The axis that a run shares.
    axis: usize,
    labels: Vec<u32>,
    lanes: Sparse,
}

impl Runs {
    #[inline]
    fn push(&mut self, place: [u32; 2], value: f32) {
        if self.labels.last() != Some(&place[self.axis]) {
            if !self.labels.is_empty() {
                self.lanes.end_lane();
            }
            self.labels.push(place[self.axis]);
        }
        self.lanes.push(place[1 - self.axis], value);
    }

    /// A lane for each index along `axis`.
    fn into_lanes(mut self, axis: usize, shape: [usize; 2]) -> Sparse {
        if !self.labels.is_empty() {
            self.lanes.end_lane();
        }
        if axis == self.axis && self.labels.is_sorted() {
            let start = |lane| self.lanes.starts[self.labels.partition_point(|&label| (label as usize) < lane)];
            return Sparse { starts: (0..=shape[axis]).map(start).collect(), ..self.lanes };
        }
        let across = self.lanes.transposed_as(&self.labels, shape[self.axis]);
        if axis == self.axis { across.transposed() } else { across }
    }
}

/// The matrix with a lane for each barcode.
fn read_matrix(
    header: &Header,
    mut text: impl BufRead + Send,
    barcode_axis: usize,
    notes: &mut Vec<Note>,
) -> Result<Sparse> {
    let path = &header.path;
    let mut read_batch = || {
        let mut batch = Vec::with_capacity(BATCH_BYTES as usize + 64);
        let read = (&mut text).take(BATCH_BYTES).read_to_end(&mut batch);
        let read = read.and_then(|_| (&mut text).take(LONGEST_LINE).read_until(b'\n', &mut batch));
        read.map(|_| batch).map_err(|cause| Error::damaged(path, "entries", cause))
    };
    let (mut runs, mut n_entries, mut place, mut batch) = (None, 0, [0; 2], read_batch()?);
    while !batch.is_empty() {
        let (next, added) =
            rayon::join(&mut read_batch, || add_batch(header, &batch, &mut runs, &mut n_entries, &mut place));
        added?;
        if !batch.ends_with(b"\n") {
            notes.push(
                Note::warning(NoteKind::ReadAs, "it has no final line end, so its last value may be cut short")
                    .in_file(path),
            );
        }
        batch = next?;
    }
    if n_entries != header.n_entries {
        return Err(Error::damaged(path, "entries", format!("there are {n_entries}, not {}", header.n_entries)));
    }
    let no_entries =
        || Runs { axis: barcode_axis, labels: Vec::new(), lanes: Sparse::new(header.shape[1 - barcode_axis]) };
    Ok(runs.unwrap_or_else(no_entries).into_lanes(barcode_axis, header.shape))
}

fn add_batch(
    header: &Header,
    batch: &[u8],
    runs: &mut Option<Runs>,
    n_entries: &mut usize,
    next: &mut [u32; 2],
) -> Result<()> {
    const PARTS: usize = 8;
    let line_start = |part| {
        let near = batch.len() * part / PARTS;
        batch[near..].iter().position(|&byte| byte == b'\n').map_or(batch.len(), |end| near + end + 1)
    };
    let cuts: Vec<usize> = [0].into_iter().chain((1..=PARTS).map(line_start)).collect();
    let parts: Vec<_> = cuts.par_windows(2).map(|cut| header.parse(&batch[cut[0]..cut[1]])).collect();
    for entries in parts {
        let mut entries = entries.map_err(|rest| {
            let line = String::from_utf8_lossy(rest.split(|&byte| byte == b'\n').next().unwrap_or(rest));
            let cause = match header.is_dense {
                true => "it is not one value".to_owned(),
                false => format!("it is not a row, a column and a value within the shape {:?}", header.shape),
            };
            Error::damaged(&header.path, format_args!("the line {}", quote(&line)), cause)
        })?;
        *n_entries += entries.len();
        if *n_entries > header.n_entries {
            return Err(Error::damaged(&header.path, "entries", format!("there are more than {}", header.n_entries)));
        }
        if header.is_dense {
            header.place(&mut entries, next);
        }
        let runs = runs.get_or_insert_with(|| {
            let changes = |axis: usize| entries.windows(2).filter(|pair| pair[0].0[axis] != pair[1].0[axis]).count();
            let axis = usize::from(changes(1) <= changes(0));
            Runs { axis, labels: Vec::new(), lanes: Sparse::new(header.shape[1 - axis]) }
        });
        for ([row, column], value) in entries {
            runs.push([row, column], value);
            if header.is_symmetric && row != column {
                runs.push([column, row], value);
            }
        }
    }
    Ok(())
}
