//! `cellmosaic deepcat simulate`, `windows`, `labels` and `split`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::deepcat::jobs::{LabelsJob, Scheme, SimulateJob, SplitJob, WindowsJob};
use cellmosaic::deepcat::{self, GeneFilter, HeldOut};
use clap::{Args, ValueEnum};

use super::Written;

/// Simulate a genome with genes, stress responses and known motifs, to try the other commands on
#[derive(Args)]
pub(super) struct Simulate {
    /// The number of genes
    #[arg(long, value_name = "N", default_value_t = SimulateJob::default().genes)]
    genes: usize,
    /// The folder to write
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
}

impl Simulate {
    pub(super) fn run(self, run: &Run) -> Written {
        Ok((SimulateJob { genes: self.genes }.run(&self.out, run)?, self.out))
    }
}

/// Extract the promoter and terminator sequence of each gene from a genome
#[derive(Args)]
pub(super) struct Windows {
    /// The genome, plain or gzipped
    #[arg(long, value_name = "FASTA")]
    genome: PathBuf,
    /// The genome's annotation, plain or gzipped
    #[arg(long, value_name = "GFF3|GTF")]
    annotation: PathBuf,
    /// The FASTA file to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// The number of bases upstream of the gene's start
    #[arg(long, value_name = "N", default_value_t = deepcat::Windows::default().upstream)]
    upstream: usize,
    /// The number of bases from the gene's start onwards
    #[arg(long, value_name = "N", default_value_t = deepcat::Windows::default().after_start)]
    after_start: usize,
    /// The number of Ns between the two pieces; 200 gives the 3,200 bases of Venegas (2024)
    #[arg(long, value_name = "N", default_value_t = deepcat::Windows::default().spacer)]
    spacer: usize,
    /// The number of bases up to the gene's end
    #[arg(long, value_name = "N", default_value_t = deepcat::Windows::default().before_end)]
    before_end: usize,
    /// The number of bases downstream of the gene's end
    #[arg(long, value_name = "N", default_value_t = deepcat::Windows::default().downstream)]
    downstream: usize,
    /// Extract only the bases upstream of the gene's start
    #[arg(long, conflicts_with_all = ["after_start", "spacer", "before_end", "downstream"])]
    promoter_only: bool,
    /// The feature type of the genes
    #[arg(long, value_name = "TYPE", default_value = "gene")]
    feature: String,
    /// Keep the genes of this biotype and those with no biotype; "any" keeps all
    #[arg(long, value_name = "NAME", default_value = "protein_coding")]
    biotype: String,
    /// The attribute that holds a gene's id [default: locus_tag, gene_id or ID]
    #[arg(long, value_name = "KEY")]
    id_attribute: Option<String>,
}

impl Windows {
    pub(super) fn run(self, run: &Run) -> Written {
        let Self {
            genome,
            annotation,
            upstream,
            after_start,
            spacer,
            before_end,
            downstream,
            feature,
            id_attribute,
            ..
        } = self;
        let windows = match self.promoter_only {
            true => deepcat::Windows::promoter(upstream),
            false => deepcat::Windows { upstream, after_start, spacer, before_end, downstream },
        };
        let filter =
            GeneFilter { feature, biotype: Some(self.biotype).filter(|biotype| biotype != "any"), id_attribute };
        Ok((WindowsJob { genome, annotation, filter, windows }.run(&self.out, run)?, self.out))
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Direction {
    /// Up-regulation
    Up,
    /// Down-regulation
    Down,
    /// A change in either direction
    Both,
}

/// Turn the results of DESeq2, edgeR or limma, or a table of log2 fold changes, into labels
#[derive(Args)]
pub(super) struct Labels {
    /// One file for each contrast, named after its task; or one table of genes × conditions
    #[arg(required = true)]
    fold_changes: Vec<PathBuf>,
    /// The table to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// The smallest absolute log2 fold change that counts as a response
    #[arg(long, value_name = "NUMBER", default_value_t = 1.0)]
    threshold: f64,
    /// The direction of a response
    #[arg(long, value_enum, default_value = "up")]
    direction: Direction,
    /// The largest adjusted p-value that counts as a response, if a file has p-values
    #[arg(long, value_name = "P", default_value_t = LabelsJob::default().adjusted_p)]
    adjusted_p: f64,
}

impl Labels {
    pub(super) fn run(self, run: &Run) -> Written {
        let direction = match self.direction {
            Direction::Up => deepcat::Direction::Up,
            Direction::Down => deepcat::Direction::Down,
            Direction::Both => deepcat::Direction::Both,
        };
        let Self { fold_changes, threshold, adjusted_p, out, .. } = self;
        Ok((LabelsJob { fold_changes, threshold, direction, adjusted_p }.run(&out, run)?, out))
    }
}

/// Split sequences into training, validation and test sets: at random, by block or by chromosome
#[derive(Args)]
pub(super) struct Split {
    /// The sequences; blocks and chromosomes need a position such as Chr1:3631-5899 in each header
    sequences: PathBuf,
    /// The table to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// The fraction of the sequences in the validation set
    #[arg(long, value_name = "SHARE", default_value_t = HeldOut::default().valid)]
    valid: f64,
    /// The fraction of the sequences in the test set
    #[arg(long, value_name = "SHARE", default_value_t = HeldOut::default().test)]
    test: f64,
    /// Keep genomic blocks of this many bases in one set, because the windows of neighbouring genes overlap
    #[arg(long, value_name = "BASES")]
    block: Option<u32>,
    /// Validate on these chromosomes
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with_all = ["valid", "test", "block"])]
    valid_chromosomes: Vec<String>,
    /// Test on these chromosomes
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "valid_chromosomes")]
    test_chromosomes: Vec<String>,
}

impl Split {
    pub(super) fn run(self, run: &Run) -> Written {
        let held_out = HeldOut { valid: self.valid, test: self.test };
        let scheme = match self.block {
            Some(length) => Scheme::Blocked(held_out, length),
            None if self.valid_chromosomes.is_empty() => Scheme::Random(held_out),
            None => Scheme::Chromosomes { valid: self.valid_chromosomes, test: self.test_chromosomes },
        };
        Ok((SplitJob { sequences: self.sequences, scheme }.run(&self.out, run)?, self.out))
    }
}
