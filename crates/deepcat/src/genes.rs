//! Where genes lie, from GFF3 files.

use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;

use percent_encoding::percent_decode_str;

use crate::error::quoted;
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
    pub(crate) fn parse(text: &str) -> Option<Self> {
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
            return Err(Error::data(cause, "choose another with --feature or --biotype").at(path, None));
        }
        Ok(genes)
    }

    fn gene(&self, line: &str) -> Result<Option<Gene>> {
        let columns: Vec<&str> = line.splitn(9, '\t').collect();
        let [chromosome, _, feature, start, end, _, strand, _, ref attributes @ ..] = columns[..] else {
            return Err(Error::data("the line does not have nine columns between tabs", "give a GFF3 file"));
        };
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let pairs = || attributes.iter().flat_map(|all| all.split(';')).filter_map(|pair| pair.trim().split_once('='));
        let first_of = |keys: &[&str]| {
            keys.iter().find_map(|key| pairs().find(|pair| pair.0 == *key)).map(|(_, value)| decoded(value))
        };
        if feature != self.feature {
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
            let remedy = "give GFF3 (not GTF), or name the attribute with --id-attribute";
            return Err(Error::data("the gene has no id of one word among its attributes", remedy));
        };
        let range = start.parse::<u32>().ok().zip(end.parse().ok()).filter(|&(start, end)| 0 < start && start <= end);
        let Some((start, end)) = range else {
            let cause = format!("the gene runs from {} to {}", quoted(start), quoted(end));
            return Err(Error::data(cause, "give whole numbers from 1, the smaller first"));
        };
        if !matches!(strand, "+" | "-") {
            return Err(Error::data(format!("the gene's strand is {}", quoted(strand)), "give + or -"));
        }
        Ok(Some(Gene { id, locus: Locus { chromosome: decoded(chromosome), start, end, reverse: strand == "-" } }))
    }
}
