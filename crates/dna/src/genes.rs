//! Where genes lie, from GFF3 and GTF files.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;

use cellmosaic_files::quote;
use noodles_gff::Record;
use noodles_gff::feature::record::Strand;
use noodles_gff::record::attributes::field::Value;

use crate::lines::for_each_line;
use crate::{Error, Result, Sequences};

/// A genomic interval. It prints as `Chr1:3631-5899(+)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Locus {
    /// The chromosome's id.
    pub chromosome: String,
    /// The first base, counting from 1.
    pub start: u32,
    /// The last base, included.
    pub end: u32,
    /// Whether it is on the minus strand.
    pub reverse: bool,
}

impl Locus {
    /// The position in a sequence's header, or in its id.
    pub(crate) fn of(sequences: &Sequences, index: usize) -> Option<Self> {
        sequences.description(index).split_whitespace().chain([sequences.ids()[index].as_str()]).find_map(Self::parse)
    }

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

/// A gene and its position in the genome.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gene {
    /// Its id.
    pub id: String,
    /// Its first and last base, and its strand.
    pub locus: Locus,
}

/// Which lines of a GFF3 or GTF file are read as genes, and which attribute holds their ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GeneFilter {
    /// The feature type, in the third column. Default `gene`.
    pub feature: String,
    /// Keeps only genes of this biotype, and those that state none. Default `protein_coding`. It is read from
    /// `gene_biotype`, `biotype`, `gene_type`, Araport's `locus_type` or TAIR's `Note`.
    pub biotype: Option<String>,
    /// The attribute that holds the id. By default the first of `locus_tag`, `gene_id` and `ID` that a gene has.
    pub id_attribute: Option<String>,
}

impl Default for GeneFilter {
    fn default() -> Self {
        Self { feature: "gene".into(), biotype: Some("protein_coding".into()), id_attribute: None }
    }
}

/// The attributes of a line, in either syntax.
struct Attributes {
    pairs: Vec<(String, String)>,
    is_gtf: bool,
}

impl Attributes {
    fn of(record: &Record<'_>, line: &str) -> Self {
        let text = line.splitn(9, '\t').nth(8).unwrap_or_default().trim();
        let is_gtf = !text.split(['"', ';']).next().unwrap_or_default().contains('=');
        let gtf = |field: &str| match field.split_once(' ') {
            Some((key, value)) => (key.into(), value.trim().trim_matches('"').into()),
            // AUGUSTUS gives a gene or a transcript only its bare id.
            None => ("ID".into(), field.into()),
        };
        let gff = |value: Value<'_>| match value {
            Value::String(text) => text.to_string(),
            Value::Array(parts) => Vec::from_iter(parts.iter().map(|part| part.to_string())).join(","),
        };
        let pairs = if is_gtf {
            text.split(';').map(str::trim).filter(|field| *field != ".").map(gtf).collect()
        } else {
            let attributes = record.attributes();
            let pairs = attributes.iter().map_while(Result::ok);
            pairs.map(|(key, value)| (key.to_string().trim().into(), gff(value).trim().into())).collect()
        };
        Self { pairs, is_gtf }
    }

    fn first_of(&self, keys: &[&str]) -> Option<&str> {
        let value_of = |key: &&str| self.pairs.iter().find(|pair| pair.0 == *key && !pair.1.is_empty());
        keys.iter().find_map(value_of).map(|pair| pair.1.as_str())
    }

    fn biotype(&self) -> Option<&str> {
        const TAIR_NOTES: [&str; 6] = ["tRNA", "rRNA", "miRNA", "snRNA", "snoRNA", "other_RNA"];
        let noted = || match self.first_of(&["Note"])? {
            "protein_coding_gene" => Some("protein_coding"),
            note => TAIR_NOTES.contains(&note).then_some(note),
        };
        self.first_of(&["gene_biotype", "biotype", "gene_type", "locus_type"]).or_else(noted)
    }
}

/// The genes of a file so far.
#[derive(Default)]
struct Annotation {
    /// Each gene and, if it is pieced together from its transcripts, the name by which they refer to it.
    genes: Vec<(Gene, Option<String>)>,
    /// The index of each of the latter.
    pieced: HashMap<String, usize>,
    /// The names of all that has a line of its own as a gene, of whatever kind.
    declared: HashSet<String>,
}

impl Annotation {
    fn add_piece(&mut self, parent: &str, piece: Gene) -> Result<()> {
        let Some(&index) = self.pieced.get(parent) else {
            self.pieced.insert(parent.into(), self.genes.len());
            self.genes.push((piece, Some(parent.into())));
            return Ok(());
        };
        let whole = &mut self.genes[index].0.locus;
        if whole.chromosome != piece.locus.chromosome || whole.reverse != piece.locus.reverse {
            let cause = format!("the gene {} lies at both {whole} and {}", quote(&piece.id), piece.locus);
            return Err(Error::data(cause, "give each copy an id of its own"));
        }
        whole.start = whole.start.min(piece.locus.start);
        whole.end = whole.end.max(piece.locus.end);
        Ok(())
    }
}

impl GeneFilter {
    /// Reads the genes of a GFF3 or GTF file, plain or gzipped, in the file's order. A gene that has no line of its own
    /// gets the span of its transcripts.
    ///
    /// # Errors
    /// If the file cannot be read, a line is of neither format, a gene has no id or strand, or no gene passes.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Vec<Gene>> {
        let path = path.as_ref();
        let mut annotation = Annotation::default();
        for_each_line(path, |line| {
            if !["#", "track ", "browser "].iter().any(|start| line.starts_with(start)) {
                self.add(line, &mut annotation)?;
            }
            Ok(if line == "##FASTA" { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let Annotation { mut genes, declared, .. } = annotation;
        genes.retain(|(_, parent)| parent.as_ref().is_none_or(|parent| !declared.contains(parent)));
        if genes.is_empty() {
            let biotype = self.biotype.as_ref().map(|biotype| format!(" and biotype {biotype:?}")).unwrap_or_default();
            let cause = format!("no line has the type {:?}{biotype}", self.feature);
            return Err(Error::needs_option(cause, "choose another biotype, or another type", "feature").at(path, None));
        }
        Ok(genes.into_iter().map(|(gene, _)| gene).collect())
    }

    fn add(&self, line: &str, annotation: &mut Annotation) -> Result<()> {
        // A line whose last column is empty has lost its tab to trimming.
        let padded = format!("{line}\t");
        let mut parsed = noodles_gff::Line::default();
        let read = noodles_gff::io::Reader::new(padded.as_bytes()).read_line(&mut parsed);
        let Some(Ok(record)) = read.ok().and_then(|_| parsed.as_record()) else {
            return Err(Error::data("the line does not have nine tab-separated columns", "give a GFF3 or GTF file"));
        };
        let kind = record.ty();
        let kind: &[u8] = &kind;
        let is_wanted = kind == self.feature.as_bytes();
        let is_gene = kind.ends_with(b"gene");
        let is_transcript = matches!(kind, b"mRNA" | b"transcript");
        let is_exon = matches!(kind, b"exon" | b"CDS") && line.contains("gene_id ");
        if !(is_wanted || self.feature == "gene" && (is_gene || is_transcript || is_exon)) {
            return Ok(());
        }
        let attributes = Attributes::of(&record, line);
        if is_gene {
            annotation
                .declared
                .extend(["ID", "gene_id"].iter().filter_map(|key| attributes.first_of(&[key])).map(String::from));
        }
        if self
            .biotype
            .as_ref()
            .zip(attributes.biotype())
            .is_some_and(|(wanted, found)| !wanted.eq_ignore_ascii_case(found))
        {
            return Ok(());
        }
        let chosen = self.id_attribute.as_deref().map(|key| attributes.first_of(&[key]));
        if is_wanted {
            let keys: &[&str] = match attributes.is_gtf {
                true if is_transcript => &["transcript_id", "ID"],
                true => &["gene_id", "ID"],
                false => &["locus_tag", "gene_id", "ID"],
            };
            annotation.genes.push((gene(&record, chosen.unwrap_or_else(|| attributes.first_of(keys)))?, None));
            return Ok(());
        }
        let keys: &[&str] = if attributes.is_gtf { &["gene_id"] } else { &["Parent", "geneID", "gene_id"] };
        // An assembler gives a lone exon no strand, and such a transcript has no promoter to cut.
        let is_stranded = matches!(record.strand(), Ok(Strand::Forward | Strand::Reverse));
        match attributes
            .first_of(keys)
            .filter(|parent| !is_gene && is_stranded && !annotation.declared.contains(*parent))
        {
            Some(parent) => {
                let bare = ["gene:", "gene-"].iter().find_map(|prefix| parent.strip_prefix(prefix)).unwrap_or(parent);
                annotation.add_piece(parent, gene(&record, chosen.flatten().or(Some(bare)))?)
            }
            None => Ok(()),
        }
    }
}

fn gene(record: &Record<'_>, id: Option<&str>) -> Result<Gene> {
    let Some(id) = id.filter(|id| !id.contains(char::is_whitespace)) else {
        let cause = "the gene has no id of one word among its attributes";
        return Err(Error::needs_option(cause, "name the attribute", "id_attribute"));
    };
    let place = |position: std::io::Result<_>| u32::try_from(usize::from(position.ok()?)).ok();
    let range = place(record.start()).zip(place(record.end())).filter(|(start, end)| start <= end);
    let Some((start, end)) = range else {
        let cause = format!("the gene {} has no range", quote(id));
        return Err(Error::data(cause, "give whole numbers from 1 as its start and end, the smaller first"));
    };
    let Ok(strand @ (Strand::Forward | Strand::Reverse)) = record.strand() else {
        return Err(Error::data(format!("the gene {} has no strand", quote(id)), "give + or -"));
    };
    let chromosome = record.reference_sequence_name().to_string();
    Ok(Gene { id: id.into(), locus: Locus { chromosome, start, end, reverse: strand == Strand::Reverse } })
}
