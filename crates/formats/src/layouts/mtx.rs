//! A 10x matrix as a Matrix Market file with its lists of barcodes and features.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use cellmosaic_core::{Note, NoteKind};
use cellmosaic_files::quote;
use cellmosaic_files::{BUFFER_BYTES, open_text};
use rayon::prelude::*;

use super::folder::Folder;
use crate::matrix::Matrix;
use crate::sparse::Sparse;
use crate::{Column, Dataset, Error, Format, Frame, Result};

/// The text that is parsed while the next is unzipped.
const BATCH_BYTES: u64 = 1 << 20;
const LONGEST_LINE: u64 = 1 << 16;

pub(crate) fn open(path: &Path) -> Result<Dataset> {
    let folder = Folder::around(path)?;
    let list = |markers: &[&str]| {
        let remedy = "put barcodes.tsv and features.tsv (or genes.tsv) beside it";
        let missing = || Error::unrecognised(path, format!("its list of {} was not found", markers[0]), remedy);
        folder.companion(path, &["matrix", ".mtx"], markers).ok_or_else(missing)
    };
    let (barcode_file, feature_file) = (list(&["barcodes"])?, list(&["features", "genes"])?);
    let obs = Frame::new(&barcode_file, read_list(&barcode_file)?.swap_remove(0));
    let mut columns = read_list(&feature_file)?;
    let mut features = Frame::new(&feature_file, columns[usize::from(columns.len() > 1)].clone());
    if columns.len() > 2 {
        features.insert("feature_types", Column::from_labels(columns.swap_remove(2)));
    }
    if columns.len() > 1 {
        features.insert("gene_ids", Column::from_labels(columns.swap_remove(0)));
    }
    let mut notes = Vec::new();
    let lanes = read_matrix(path, obs.rows.len(), features.rows.len(), &mut notes)?;
    let mut dataset = Dataset::new(path, Format::TenxMtx, Matrix::Loaded(lanes), obs, &features)?;
    dataset.notes.extend(notes);
    dataset.files.extend([barcode_file, feature_file]);
    Ok(dataset)
}

/// The columns, at least one, of a list with tabs and no header.
fn read_list(path: &Path) -> Result<Vec<Vec<String>>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).delimiter(b'\t').from_reader(open_text(path)?);
    let mut columns = vec![Vec::new()];
    for record in reader.records() {
        let record =
            record.map_err(|cause| Error::damaged(path, format_args!("line {}", columns[0].len() + 1), cause))?;
        columns.resize(record.len().max(1), Vec::new());
        columns.iter_mut().zip(&record).for_each(|(column, cell)| column.push(cell.trim().to_owned()));
    }
    Ok(columns)
}

/// A row and a column, from 0, and the value there.
type Entry = ([u32; 2], f32);

struct Header {
    path: PathBuf,
    shape: [usize; 2],
    n_entries: usize,
    has_values: bool,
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
        let (has_values, is_symmetric) = match *banner.split_whitespace().collect::<Vec<_>>() {
            ["%%matrixmarket", "matrix", "coordinate", field, symmetry @ ("general" | "symmetric")]
                if field != "complex" =>
            {
                (field != "pattern", symmetry == "symmetric")
            }
            _ => {
                let cause = format!("{} does not start a sparse matrix of real numbers", quote(&banner));
                return Err(Error::invalid(path, "line 1", cause, "give a Matrix Market file in coordinate form"));
            }
        };
        let mut sizes = next_line()?;
        while sizes.is_empty() || sizes.starts_with('%') {
            sizes = next_line()?;
        }
        let numbers: Option<Vec<usize>> = sizes.split_whitespace().map(|size| size.parse().ok()).collect();
        match numbers.as_deref() {
            Some(&[rows, columns, n_entries]) if rows == columns || !is_symmetric => {
                Ok(Self { path: path.into(), shape: [rows, columns], n_entries, has_values, is_symmetric, n_lines })
            }
            _ => Err(Error::damaged(path, format_args!("line {n_lines}"), "it is not the size of the matrix")),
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
        for (index, &len) in place.iter_mut().zip(&self.shape) {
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
fn read_matrix(path: &Path, n_barcodes: usize, n_features: usize, notes: &mut Vec<Note>) -> Result<Sparse> {
    let mut text = BufReader::with_capacity(BUFFER_BYTES, open_text(path)?);
    let header = Header::read(path, &mut text)?;
    let barcode_axis = match header.shape {
        shape if shape == [n_features, n_barcodes] => 1,
        shape if shape == [n_barcodes, n_features] => 0,
        [rows, columns] => {
            let cause =
                format!("it is {rows} × {columns}, but {n_features} features and {n_barcodes} barcodes are listed");
            let remedy = "give the lists that were made with it, without headers";
            return Err(Error::invalid(path, format_args!("line {}", header.n_lines), cause, remedy));
        }
    };
    let mut read_batch = || {
        let mut batch = Vec::with_capacity(BATCH_BYTES as usize + 64);
        let read = (&mut text).take(BATCH_BYTES).read_to_end(&mut batch);
        let read = read.and_then(|_| (&mut text).take(LONGEST_LINE).read_until(b'\n', &mut batch));
        read.map(|_| batch).map_err(|cause| Error::damaged(path, "entries", cause))
    };
    let (mut runs, mut n_entries, mut batch) = (None, 0, read_batch()?);
    while !batch.is_empty() {
        let (next, added) = rayon::join(&mut read_batch, || add_batch(&header, &batch, &mut runs, &mut n_entries));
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
    let no_entries = || Runs { axis: barcode_axis, labels: Vec::new(), lanes: Sparse::new(n_features) };
    Ok(runs.unwrap_or_else(no_entries).into_lanes(barcode_axis, header.shape))
}

fn add_batch(header: &Header, batch: &[u8], runs: &mut Option<Runs>, n_entries: &mut usize) -> Result<()> {
    const PARTS: usize = 8;
    let line_start = |part| {
        let near = batch.len() * part / PARTS;
        batch[near..].iter().position(|&byte| byte == b'\n').map_or(batch.len(), |end| near + end + 1)
    };
    let cuts: Vec<usize> = [0].into_iter().chain((1..=PARTS).map(line_start)).collect();
    let parts: Vec<_> = cuts.par_windows(2).map(|cut| header.parse(&batch[cut[0]..cut[1]])).collect();
    for entries in parts {
        let entries = entries.map_err(|rest| {
            let line = String::from_utf8_lossy(rest.split(|&byte| byte == b'\n').next().unwrap_or(rest));
            let cause = format!("it is not a row, a column and a value within the shape {:?}", header.shape);
            Error::damaged(&header.path, format_args!("the line {}", quote(&line)), cause)
        })?;
        let runs = runs.get_or_insert_with(|| {
            let changes = |axis: usize| entries.windows(2).filter(|pair| pair[0].0[axis] != pair[1].0[axis]).count();
            let axis = usize::from(changes(1) <= changes(0));
            Runs { axis, labels: Vec::new(), lanes: Sparse::new(header.shape[1 - axis]) }
        });
        *n_entries += entries.len();
        for ([row, column], value) in entries {
            runs.push([row, column], value);
            if header.is_symmetric && row != column {
                runs.push([column, row], value);
            }
        }
    }
    Ok(())
}
