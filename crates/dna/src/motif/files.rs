//! JASPAR, MEME and TRANSFAC files.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::Path;

use cellmosaic_files::quote;

use super::Motif;
use crate::error::InFile;
use crate::lines::for_each_line;
use crate::{Error, Result};

/// What the MEME Suite assumes of a motif that states no `nsites`.
const USUAL_SITES: f64 = 20.0;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Jaspar,
    Meme,
    Transfac,
}

impl Format {
    /// The format that starts with this line, if any does.
    fn of(line: &str) -> Option<Self> {
        match line.split_whitespace().next()? {
            "MEME" | "MOTIF" => Some(Self::Meme),
            "AC" | "ID" | "NA" | "DE" | "P0" | "PO" => Some(Self::Transfac),
            word => word.starts_with('>').then_some(Self::Jaspar),
        }
    }
}

/// The motif being read.
#[derive(Default)]
struct Draft {
    id: String,
    name: String,
    rows: Vec<Vec<f64>>,
    /// The base of each row (JASPAR) or column (TRANSFAC).
    bases: Vec<usize>,
    in_matrix: bool,
    width: Option<f64>,
    sites: Option<f64>,
}

#[derive(Default)]
struct Reader {
    draft: Option<Draft>,
    motifs: Vec<Motif>,
}

/// Reads the motifs of a JASPAR, MEME or TRANSFAC file, plain or gzipped. The format is detected from the content.
///
/// # Errors
/// If the file cannot be read, holds no motif, or holds a matrix that is incomplete or not of DNA.
pub fn read_motifs(path: impl AsRef<Path>) -> Result<Vec<Motif>> {
    let (path, mut format, mut reader) = (path.as_ref(), None, Reader::default());
    for_each_line(path, |line| {
        format = format.or_else(|| Format::of(line));
        match format {
            _ if line.starts_with('#') => {}
            Some(Format::Jaspar) => reader.jaspar(line)?,
            Some(Format::Meme) => reader.meme(line)?,
            Some(Format::Transfac) => reader.transfac(line)?,
            None => {}
        }
        Ok(ControlFlow::Continue(()))
    })?;
    format.map_or(Ok(()), |format| reader.finish(format)).in_file(path)?;
    if reader.motifs.is_empty() {
        return Err(Error::data("there are no motifs", "give a JASPAR, MEME or TRANSFAC file").at(path, None));
    }
    Ok(reader.motifs)
}

/// Writes motifs in MEME's minimal format.
///
/// # Errors
/// Those of `writer`.
pub fn write_meme(motifs: &[Motif], mut writer: impl Write) -> io::Result<()> {
    writeln!(writer, "MEME version 4\n\nALPHABET= ACGT\n\nstrands: + -\n")?;
    writeln!(writer, "Background letter frequencies\nA 0.25 C 0.25 G 0.25 T 0.25")?;
    for motif in motifs {
        let [id, name] = [motif.id(), motif.name()].map(|text| text.replace(char::is_whitespace, "_"));
        let (width, sites) = (motif.width(), motif.sites().round().max(1.0));
        writeln!(writer, "\nMOTIF {}", format!("{id} {name}").trim_end())?;
        writeln!(writer, "letter-probability matrix: alength= 4 w= {width} nsites= {sites} E= 0")?;
        for shares in motif.shares() {
            writeln!(writer, " {}", shares.map(|share| format!("{share:.6}")).join("  "))?;
        }
    }
    writer.flush()
}

fn numbers<'a>(words: impl Iterator<Item = &'a str>) -> Result<Vec<f64>> {
    let wrong = |word: &str| Error::data(format!("{} is not a number", quote(word)), "give a matrix of numbers");
    words.map(|word| word.parse().map_err(|_| wrong(word))).collect()
}

fn base(word: &str) -> Option<usize> {
    ["A", "C", "G", "T", "U"].iter().position(|letter| word.eq_ignore_ascii_case(letter)).map(|base| base.min(3))
}

impl Reader {
    fn start(&mut self, format: Format, header: &str) -> Result<()> {
        self.finish(format)?;
        let mut words = header.split_whitespace().map(String::from);
        let (id, name) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        self.draft = Some(Draft { id, name, ..Draft::default() });
        Ok(())
    }

    fn jaspar(&mut self, line: &str) -> Result<()> {
        if let Some(header) = line.strip_prefix('>') {
            return self.start(Format::Jaspar, header);
        }
        let draft = self.draft.get_or_insert_default();
        let mut words = line.split([' ', '\t', '[', ']', '|', ':']).filter(|word| !word.is_empty()).peekable();
        draft.bases.push(words.next_if(|word| base(word).is_some()).and_then(base).unwrap_or(draft.rows.len()));
        draft.rows.push(numbers(words)?);
        Ok(())
    }

    fn meme(&mut self, line: &str) -> Result<()> {
        if let Some(header) = line.strip_prefix("MOTIF") {
            return self.start(Format::Meme, header);
        }
        let Some(draft) = &mut self.draft else { return Ok(()) };
        if line.starts_with("letter-probability matrix") {
            let spaced = line.replace(['=', ':'], " ");
            let value = |key: &str| spaced.split_whitespace().skip_while(|word| *word != key).nth(1)?.parse().ok();
            (draft.width, draft.sites) = (value("w"), value("nsites").filter(|sites| *sites != 0.0));
            (draft.in_matrix, draft.bases) = (true, vec![0, 1, 2, 3]);
        } else if draft.in_matrix && !line.starts_with(char::is_alphabetic) && !line.starts_with("--") {
            draft.rows.push(numbers(line.split_whitespace())?);
        } else {
            draft.in_matrix = false;
        }
        Ok(())
    }

    fn transfac(&mut self, line: &str) -> Result<()> {
        if line.starts_with("//") {
            return self.finish(Format::Transfac);
        }
        let mut words = line.split_whitespace();
        let tag = words.next().unwrap_or_default();
        let is_row = tag.bytes().all(|byte| byte.is_ascii_digit());
        if !is_row && !matches!(tag, "AC" | "ID" | "NA" | "DE" | "P0" | "PO") {
            return Ok(());
        }
        let draft = self.draft.get_or_insert_default();
        match tag {
            "P0" | "PO" => draft.bases = words.map(|word| base(word).unwrap_or(4)).collect(),
            // A row may end with a consensus letter.
            _ if is_row => draft.rows.push(numbers(words.take(4))?),
            _ if draft.id.is_empty() => draft.id = words.next().unwrap_or_default().into(),
            "ID" | "NA" => draft.name = words.next().unwrap_or_default().into(),
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, format: Format) -> Result<()> {
        let Some(Draft { id, name, mut rows, mut bases, width, sites, .. }) = self.draft.take() else { return Ok(()) };
        let id = if id.is_empty() { format!("motif_{}", self.motifs.len() + 1) } else { id };
        let is_ragged = rows.iter().any(|row| row.len() != rows[0].len());
        if format == Format::Jaspar && !is_ragged {
            let positions = 0..rows.first().map_or(0, Vec::len);
            rows = positions.map(|position| rows.iter().map(|row| row[position]).collect()).collect();
        } else if format == Format::Transfac && bases.is_empty() {
            bases = vec![0, 1, 2, 3];
        }
        let order = [0, 1, 2, 3].map(|base| bases.iter().position(|&other| other == base));
        let is_dna = bases.len() == 4 && !order.contains(&None) && rows.iter().all(|row| row.len() == 4);
        if is_ragged || !is_dna || width.is_some_and(|width| width != rows.len() as f64) {
            let cause = format!("the motif {} that ends here has an incomplete matrix", quote(&id));
            return Err(Error::data(cause, "give a number for each of A, C, G and T at every position"));
        }
        let matrix: Vec<[f64; 4]> = rows.iter().map(|row| order.map(|at| row[at.unwrap_or(0)])).collect();
        self.motifs.push(match format {
            Format::Meme => Motif::from_shares(id, name, &matrix, sites.unwrap_or(USUAL_SITES))?,
            _ => Motif::from_counts(id, name, &matrix)?,
        });
        Ok(())
    }
}
