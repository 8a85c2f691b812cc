//! Named DNA sequences, and FASTA files.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::Path;

use cellmosaic_core::Names;
use cellmosaic_files::quote;

use crate::error::InFile;
use crate::lines::for_each_line;
use crate::{Error, Result};

/// The code of any base but A, C, G and T, which are 0 to 3.
#[doc(hidden)]
pub const UNKNOWN: u8 = 4;
#[doc(hidden)]
pub const LETTERS: [char; 5] = ['A', 'C', 'G', 'T', 'N'];

#[doc(hidden)]
pub fn complement(code: u8) -> u8 {
    if code < UNKNOWN { 3 - code } else { UNKNOWN }
}

#[doc(hidden)]
pub fn reverse_complement(codes: &[u8]) -> Vec<u8> {
    codes.iter().rev().map(|&code| complement(code)).collect()
}

fn encode(letters: &str, codes: &mut Vec<u8>) -> Result<()> {
    codes.reserve(letters.len());
    for letter in letters.chars() {
        codes.push(match letter.to_ascii_uppercase() {
            'A' => 0,
            'C' => 1,
            'G' => 2,
            'T' | 'U' => 3,
            'N' | 'R' | 'Y' | 'S' | 'W' | 'K' | 'M' | 'B' | 'D' | 'H' | 'V' | 'X' | '-' | '.' => UNKNOWN,
            ' ' | '\t' => continue,
            _ => return Err(Error::data(format!("{letter:?} is not a base"), "give DNA in IUPAC letters")),
        });
    }
    Ok(())
}

/// DNA sequences with unique ids. Case is ignored, U is T, and every ambiguity code is N.
///
/// ```
/// use cellmosaic_dna::Sequences;
///
/// let sequences = Sequences::new([("gene", "aaCGr")])?;
/// assert_eq!(sequences.letters(0), "AACGN");
/// assert_eq!(sequences.reverse_complement().letters(0), "NCGTT");
/// # Ok::<(), cellmosaic_dna::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sequences {
    ids: Names,
    records: Vec<Record>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Record {
    /// What follows the id on a FASTA header line.
    pub description: String,
    pub codes: Vec<u8>,
}

impl Sequences {
    /// Sequences from pairs of an id and letters.
    ///
    /// # Errors
    /// If there are none, one is empty, an id repeats, or a letter is not an IUPAC code.
    pub fn new(sequences: impl IntoIterator<Item = (impl Into<String>, impl AsRef<str>)>) -> Result<Self> {
        let (mut ids, mut records) = (Vec::new(), Vec::new());
        for (id, letters) in sequences {
            let mut record = Record::default();
            encode(letters.as_ref(), &mut record.codes)?;
            ids.push(id.into());
            records.push(record);
        }
        Self::from_records(ids.into(), records)
    }

    #[doc(hidden)]
    pub fn from_records(ids: Names, records: Vec<Record>) -> Result<Self> {
        if ids.is_empty() {
            return Err(cellmosaic_core::Error::Empty { what: "sequences" }.into());
        }
        ids.check_unique("sequence")?;
        match records.iter().position(|record| record.codes.is_empty()) {
            Some(empty) => Err(Error::data(format!("the sequence {} has no bases", quote(&ids[empty])), "remove it")),
            None => Ok(Self { ids, records }),
        }
    }

    /// Reads a FASTA file, plain or gzipped, with lines of any length. An id is the first word of its header.
    ///
    /// # Errors
    /// As [`new`](Self::new), or if the file cannot be read or is not FASTA.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut ids, mut records) = (path.as_ref(), Vec::new(), Vec::<Record>::new());
        for_each_line(path, |line| {
            match (line.strip_prefix('>').map(str::trim_start), records.last_mut()) {
                (Some(""), _) => return Err(Error::data("the header has no id", "put one after the '>'")),
                (Some(header), _) => {
                    let (id, description) = header.split_once(char::is_whitespace).unwrap_or((header, ""));
                    ids.push(id.to_owned());
                    records.push(Record { description: description.trim().into(), codes: Vec::new() });
                }
                _ if line.starts_with([';', '#']) => {}
                (None, Some(record)) => encode(line, &mut record.codes)?,
                (None, None) => return Err(Error::data("the file does not start with '>'", "give a FASTA file")),
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Self::from_records(ids.into(), records).in_file(path)
    }

    /// Writes FASTA, with each sequence on one line.
    ///
    /// # Errors
    /// Those of `writer`.
    pub fn write_fasta(&self, mut writer: impl Write) -> io::Result<()> {
        for (index, (id, record)) in self.ids.iter().zip(&self.records).enumerate() {
            writeln!(writer, ">{}\n{}", format!("{id} {}", record.description).trim_end(), self.letters(index))?;
        }
        writer.flush()
    }

    /// The ids, in order.
    pub fn ids(&self) -> &Names {
        &self.ids
    }

    /// One sequence in upper case. Panics if `index` is out of range.
    pub fn letters(&self, index: usize) -> String {
        self.codes(index).iter().map(|&code| LETTERS[usize::from(code)]).collect()
    }

    #[doc(hidden)]
    pub fn codes(&self, index: usize) -> &[u8] {
        &self.records[index].codes
    }

    #[doc(hidden)]
    pub fn all_codes(&self) -> Vec<&[u8]> {
        self.records.iter().map(|record| &record.codes[..]).collect()
    }

    #[doc(hidden)]
    pub fn description(&self, index: usize) -> &str {
        &self.records[index].description
    }

    /// The sequences at `indices`, in that order. Panics if one is out of range.
    pub fn select(&self, indices: &[usize]) -> Self {
        Self { ids: self.ids.select(indices), records: indices.iter().map(|&at| self.records[at].clone()).collect() }
    }

    /// The reverse complement of each sequence.
    pub fn reverse_complement(&self) -> Self {
        self.map(reverse_complement)
    }

    /// Each sequence truncated, or padded with N, at its end to `length` bases.
    pub fn with_length(&self, length: usize) -> Self {
        self.map(|codes| codes.iter().copied().chain(std::iter::repeat(UNKNOWN)).take(length).collect())
    }

    fn map(&self, change: impl Fn(&[u8]) -> Vec<u8>) -> Self {
        let change = |record: &Record| Record { description: record.description.clone(), codes: change(&record.codes) };
        Self { ids: self.ids.clone(), records: self.records.iter().map(change).collect() }
    }

    /// The common length of the sequences; 0 if there are none.
    ///
    /// # Errors
    /// If two differ.
    pub fn length(&self) -> Result<usize> {
        let length = self.records.first().map_or(0, |record| record.codes.len());
        self.check_length(length, || format!("{} has", quote(&self.ids[0])))?;
        Ok(length)
    }

    /// `source` completes the sentence "… but … 200".
    #[doc(hidden)]
    pub fn check_length(&self, length: usize, source: impl Fn() -> String) -> Result<()> {
        let Some(odd) = self.records.iter().position(|record| record.codes.len() != length) else { return Ok(()) };
        let (id, found) = (quote(&self.ids[odd]), self.codes(odd).len());
        let remedy = "give sequences of one length, or cut and pad their ends";
        Err(Error::needs_option(
            format!("the sequence {id} has {found} bases, but {} {length}", source()),
            remedy,
            "length",
        ))
    }
}
