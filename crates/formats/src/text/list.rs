//! A list of barcodes or genes: a line for each, with or without a header and further columns.

use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use cellmosaic_files::{BUFFER_BYTES, open_text};

use super::keys::{names_rows, names_spots};
use crate::column::Cells;
use crate::dataset::is_tenx_type;
use crate::names::heading_key;
use crate::{Column, Error, Frame, Result};

const SYMBOL_HEADINGS: [&str; 7] = ["symbol", "genesymbol", "genename", "geneshortname", "featurename", "name", "gene"];

type Columns = Vec<(String, Vec<String>)>;

pub(crate) struct List {
    path: PathBuf,
    /// At least one. The header, if there is one, is still in them.
    columns: Vec<Vec<String>>,
}

impl List {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let (mut rest, mut head) = (open_text(path)?, Vec::new());
        let read = (&mut rest).take(BUFFER_BYTES as u64).read_to_end(&mut head);
        read.map_err(|cause| Error::damaged(path, "first lines", cause))?;
        let delimiter = delimiter_of(&head);
        let mut builder = csv::ReaderBuilder::new();
        let mut reader =
            builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(head.as_slice().chain(rest));
        let (mut columns, mut record) = (vec![Vec::new()], csv::StringRecord::new());
        loop {
            let line = columns[0].len() + 1;
            if !reader
                .read_record(&mut record)
                .map_err(|cause| Error::damaged(path, format_args!("line {line}"), cause))?
            {
                return Ok(Self { path: path.into(), columns });
            }
            match line {
                _ if record.iter().all(|cell| cell.trim().is_empty()) => continue,
                _ if is_remark(record[0].as_bytes()) && record.iter().skip(1).all(str::is_empty) => continue,
                1 => columns.resize(record.len(), Vec::new()),
                // R leaves out the heading of the row names.
                2 if record.len() == columns.len() + 1 => columns.insert(0, vec![String::new()]),
                _ if record.len() == columns.len() => {}
                _ => {
                    let cause = format!("it has {} fields, but the list has {}", record.len(), columns.len());
                    return Err(Error::invalid(
                        path,
                        format_args!("line {line}"),
                        cause,
                        "check that the file is whole",
                    ));
                }
            }
            columns.iter_mut().zip(&record).for_each(|(column, cell)| column.push(cell.trim().to_owned()));
        }
    }

    /// The numbers of entries that it may have: its first line is a header, is none, or could be either.
    pub(crate) fn lengths(&self) -> Vec<usize> {
        let (lines, first) = (self.columns[0].len(), || self.columns.iter().filter_map(|column| column.first()));
        // A word that comes again below, as the biotype `gene` does, heads nothing.
        let is_heading = |column: &Vec<String>| {
            column.split_first().is_some_and(|(cell, below)| names_rows(cell.as_bytes()) && !below.contains(cell))
        };
        if self.columns.iter().any(is_heading) {
            vec![lines - 1]
        } else if first().any(|cell| matches!(cell.as_str(), "" | "x" | "0" | "V1")) {
            vec![lines, lines - 1]
        } else {
            vec![lines]
        }
    }

    /// The last `len` lines in columns, with any headings above them, and without row numbers that stand beside names.
    fn take_columns(&mut self, len: usize) -> Columns {
        let behead = |mut cells: Vec<String>| (if cells.len() > len { cells.remove(0) } else { String::new() }, cells);
        let mut columns = Vec::from_iter(self.columns.drain(..).map(behead));
        let counts_from = |first: usize| columns[0].1.iter().zip(first..).all(|(cell, row)| cell.parse() == Ok(row));
        if columns.len() > 1
            && columns[0].0.is_empty()
            && !columns[1].0.is_empty()
            && (counts_from(0) || counts_from(1))
        {
            columns.remove(0);
        }
        columns
    }

    /// The column `key` names the rows, and the others that have headings describe them.
    fn frame_of(&self, mut columns: Columns, key: usize) -> Frame {
        let mut frame = Frame::new(&self.path, columns.remove(key).1);
        for (heading, cells) in columns.into_iter().filter(|(heading, _)| !heading.is_empty()) {
            let ends = cells.iter().scan(0, |end, cell| Some(*end + cell.len()).inspect(|&next| *end = next)).collect();
            frame.insert(heading, Column::from(Cells::Written { text: cells.concat(), ends, delimiter: b',' }));
        }
        frame
    }

    /// Barcodes are in the column so headed, or else the first.
    pub(crate) fn into_barcodes(mut self, len: usize) -> Frame {
        let columns = self.take_columns(len);
        let key = columns.iter().position(|(heading, _)| names_spots(heading));
        self.frame_of(columns, key.unwrap_or(0))
    }

    /// Genes are named by their symbols: the column so headed, or else an unheaded second one, as 10x has it.
    pub(crate) fn into_features(mut self, len: usize) -> Frame {
        let mut columns = self.take_columns(len);
        let holds_types = |cells: &[String]| cells.iter().any(|cell| is_tenx_type(cell));
        let holds_names =
            |cells: &[String]| 2 * cells.iter().collect::<HashSet<_>>().len() >= len && !holds_types(cells);
        let headed = |key: &&str| columns.iter().position(|(heading, _)| heading_key(heading) == *key);
        let second = || {
            columns.get(1).filter(|(_, cells)| holds_names(cells) && cells.iter().any(|c| c.parse::<f64>().is_err()))
        };
        let key = SYMBOL_HEADINGS
            .iter()
            .find_map(headed)
            .unwrap_or_else(|| usize::from(second().is_some_and(|(heading, _)| heading.is_empty())));
        if let Some((heading, _)) = columns.iter_mut().find(|(_, cells)| holds_types(cells)) {
            *heading = "feature_types".into();
        }
        // A gene with no symbol goes by its ID.
        if let [(_, ids), .., (_, symbols)] = &mut columns[..=key] {
            symbols
                .iter_mut()
                .zip(ids)
                .filter(|(symbol, _)| symbol.is_empty())
                .for_each(|(symbol, id)| symbol.clone_from(id));
        }
        if columns[0].0.is_empty() {
            columns[0].0 = "gene_ids".into();
        }
        self.frame_of(columns, key)
    }
}

/// A comment, or the line with which Excel names its separator.
fn is_remark(line: &[u8]) -> bool {
    line.starts_with(b"#") || line.starts_with(b"sep=")
}

/// Names may hold any separator, so one counts only if it is on each of the first lines.
fn delimiter_of(head: &[u8]) -> u8 {
    let lines = head.split(|&byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii);
    let lines = Vec::from_iter(lines.filter(|line| !line.is_empty() && !is_remark(line)).take(20));
    let below_header = &lines[usize::from(lines.len() > 1)..];
    let splits = |&mark: &u8| below_header.iter().all(|line| line.contains(&mark) && (mark != b' ' || line[0] == b'"'));
    b"\t,; ".iter().copied().find(splits).unwrap_or(b'\t')
}
