//! Where genes lie, from GFF3 files.

use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;

use cellmosaic_files::quote;
use noodles_gff::feature::record::Strand;
use noodles_gff::record::attributes::field::Value;

use crate::lines::for_each_line;
use crate::{Error, Result};

/// A stretch of a chromosome. It prints as `Chr1:3631-5899(+)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Locus {
    /// The chromosome's id.
    pub chromosome: String,
    /// The first base, counting from 1.
    pub start: u32,
    /// The last base, included.
    pub end: u32,
    /// Whether it is read on the minus strand.
    pub reverse: bool,
}

impl Locus {
    /// Reads `chromosome:start-end`, with or without a strand in brackets after it.
    #[doc(hidden)]
    pub fn parse(text: &str) -> Option<Self> {
        let (chromosome, rest) = text.rsplit_once(':')?;
        let (start, end) = rest.split('(').next()?.split_once('-')?;
        let (start, end) = (start.parse().ok()?, end.parse().ok()?);
        Some(Self { chromosome: chromosome.into(), start, end, reverse: rest.ends_with("(-)") })
    }
}

impl fmt::Display for Locus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}-{}({})", self.chromosome, self.start, self.end, if self.reverse { '-' } else { '+' })
    }
}

/// A gene and where it lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gene {
    /// Its id.
    pub id: String,
    /// Its first and last base, and its strand.
    pub locus: Locus,
}

/// Which lines of a GFF3 file are genes, and what they are called.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GeneFilter {
    /// The feature type, in the third column. Default `gene`.
    pub feature: String,
    /// Keeps only genes of this biotype, and those that state none. Default `protein_coding`.
    pub biotype: Option<String>,
    /// The attribute that holds the id. By default the first of `locus_tag`, `gene_id` and `ID` that a gene has.
    pub id_attribute: Option<String>,
}

impl Default for GeneFilter {
    fn default() -> Self {
        Self { feature: "gene".into(), biotype: Some("protein_coding".into()), id_attribute: None }
    }
}

impl GeneFilter {
    /// Reads the genes of a GFF3 file, plain or gzipped, in its order.
    ///
    /// # Errors
    /// If the file cannot be read, a line is not GFF3, a gene has no id or strand, or no gene passes.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Vec<Gene>> {
        let (path, mut genes) = (path.as_ref(), Vec::new());
        for_each_line(path, |line| {
            if !line.starts_with('#') {
                genes.extend(self.gene(line)?);
            }
            Ok(if line == "##FASTA" { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        if genes.is_empty() {
            let biotype = self.biotype.as_ref().map(|biotype| format!(" and biotype {biotype:?}")).unwrap_or_default();
            let cause = format!("no line has the type {:?}{biotype}", self.feature);
            return Err(Error::needs_option(cause, "choose another biotype, or another type", "feature").at(path, None));
        }
        Ok(genes)
    }

    fn gene(&self, line: &str) -> Result<Option<Gene>> {
        // A line whose last column is empty has lost its tab to trimming.
        let (padded, mut parsed) = (format!("{line}\t"), noodles_gff::Line::default());
        let read = noodles_gff::io::Reader::new(padded.as_bytes()).read_line(&mut parsed);
        let Some(Ok(record)) = read.ok().and_then(|_| parsed.as_record()) else {
            return Err(Error::data("the line does not have nine columns between tabs", "give a GFF3 file"));
        };
        let attributes = record.attributes();
        let value_of = |key: &&str| {
            let (_, value) =
                attributes.iter().map_while(Result::ok).find(|(tag, _)| tag.trim_ascii() == key.as_bytes())?;
            let text = match value {
                Value::String(text) => text.to_string(),
                Value::Array(parts) => Vec::from_iter(parts.iter().map(|part| part.to_string())).join(","),
            };
            Some(text.trim().to_owned())
        };
        let first_of = |keys: &[&str]| keys.iter().find_map(value_of);
        if *record.ty() != self.feature {
            return Ok(None);
        }
        let biotype = first_of(&["gene_biotype", "biotype", "gene_type"]);
        if self.biotype.as_ref().zip(biotype).is_some_and(|(wanted, found)| *wanted != found) {
            return Ok(None);
        }
        let id = self
            .id_attribute
            .as_deref()
            .map_or_else(|| first_of(&["locus_tag", "gene_id", "ID"]), |key| first_of(&[key]));
        let Some(id) = id.filter(|id| !id.is_empty() && !id.contains(char::is_whitespace)) else {
            let remedy = "give GFF3 (not GTF), or name the attribute";
            return Err(Error::needs_option(
                "the gene has no id of one word among its attributes",
                remedy,
                "id_attribute",
            ));
        };
        let place = |position: std::io::Result<_>| u32::try_from(usize::from(position.ok()?)).ok();
        let range = place(record.start()).zip(place(record.end())).filter(|(start, end)| start <= end);
        let Some((start, end)) = range else {
            let cause = format!("the gene {} has no range", quote(&id));
            return Err(Error::data(cause, "give whole numbers from 1 as its start and end, the smaller first"));
        };
        let Ok(strand @ (Strand::Forward | Strand::Reverse)) = record.strand() else {
            return Err(Error::data(format!("the gene {} has no strand", quote(&id)), "give + or -"));
        };
        let chromosome = record.reference_sequence_name().to_string();
        Ok(Some(Gene { id, locus: Locus { chromosome, start, end, reverse: strand == Strand::Reverse } }))
    }
}
