//! `cellmosaic deepcat predict`, `explain`, `motifs`, `mutate` and `tomtom`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::deepcat::jobs::{
    DatabaseFile, ExplainJob, ModelInput, MotifsJob, MutagenesisJob, PredictJob, TomtomJob,
};
use cellmosaic::deepcat::{Extraction, Windows};
use clap::Args;

use super::Written;
use crate::inputs::Device;

#[derive(Args)]
struct Input {
    /// The folder that `train` wrote, or the model in it
    #[arg(long, value_name = "PATH")]
    model: PathBuf,
    /// The sequences, plain or gzipped
    #[arg(long, value_name = "FASTA")]
    sequences: PathBuf,
    /// Truncate each sequence at its end, or pad it with N, to this length
    #[arg(long, value_name = "BASES")]
    length: Option<usize>,
}

impl Input {
    fn on(self, device: Device) -> ModelInput {
        ModelInput { model: self.model, sequences: self.sequences, length: self.length, device: device.into() }
    }
}

#[derive(Args)]
pub(super) struct Known {
    /// Known motifs to search, as JASPAR, MEME or TRANSFAC; may be repeated
    #[arg(long, value_name = "FILE")]
    database: Vec<PathBuf>,
    /// Report only the matches with an E-value below this
    #[arg(long, value_name = "E", default_value_t = DatabaseFile::default().largest_e_value, requires = "database")]
    e_value: f64,
}

impl From<Known> for DatabaseFile {
    fn from(known: Known) -> Self {
        Self { paths: known.database, largest_e_value: known.e_value }
    }
}

/// Predict each sequence's probability in each task
#[derive(Args)]
pub(super) struct Predict {
    #[command(flatten)]
    input: Input,
    /// The table to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// DeepCAT always runs on the CPU; gpu only adds a note
    #[arg(long, value_enum, default_value = "cpu")]
    device: Device,
}

impl Predict {
    pub(super) fn run(self, run: &Run) -> Written {
        Ok((PredictJob(self.input.on(self.device)).run(&self.out, run)?, self.out))
    }
}

/// Find which motifs drive each task's predictions, at which positions and in which genes
#[derive(Args)]
pub(super) struct Explain {
    #[command(flatten)]
    input: Input,
    /// The labels, against which each motif is tested
    #[arg(long, value_name = "CSV")]
    labels: Option<PathBuf>,
    /// The split that the model was trained on; its test set is held out [default: all sequences are held out]
    #[arg(long, value_name = "CSV")]
    split: Option<PathBuf>,
    /// The folder to write
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    known: Known,
    /// Plot the contribution of every base of this sequence
    #[arg(long, value_name = "ID")]
    gene: Option<String>,
    /// The task of that plot [default: the one with the highest probability]
    #[arg(long, value_name = "NAME", requires = "gene")]
    task: Option<String>,
    /// The five lengths that `windows` used, such as 1000,500,0,500,1000 [default: read from the FASTA headers]
    #[arg(long, value_name = "LENGTHS")]
    window: Option<Windows>,
}

impl Explain {
    pub(super) fn run(self, run: &Run) -> Written {
        let Self { input, labels, split, out, known, gene, task, window } = self;
        let job =
            ExplainJob { input: input.on(Device::Cpu), labels, split, database: known.into(), window, gene, task };
        Ok((job.run(&out, run)?, out))
    }
}

/// Turn each convolutional kernel into a motif, with its logo and matches, and summarise the attention
#[derive(Args)]
pub(super) struct Motifs {
    #[command(flatten)]
    input: Input,
    /// The folder to write
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    known: Known,
    /// Count a site if its activation exceeds this fraction of the kernel's maximum; DeepBind uses 0
    #[arg(long, value_name = "SHARE", default_value_t = Extraction::default().threshold)]
    threshold: f32,
    /// Treat a kernel with fewer sites than this as inactive
    #[arg(long, value_name = "N", default_value_t = Extraction::default().least_sites)]
    least_sites: usize,
    /// Trim the positions at a motif's ends whose information content is below this
    #[arg(long, value_name = "BITS", default_value_t = Extraction::default().least_bits)]
    trim: f64,
}

impl Motifs {
    pub(super) fn run(self, run: &Run) -> Written {
        let extraction = Extraction { threshold: self.threshold, least_sites: self.least_sites, least_bits: self.trim };
        let job = MotifsJob { input: self.input.on(Device::Cpu), extraction, database: self.known.into() };
        Ok((job.run(&self.out, run)?, self.out))
    }
}

/// Run in silico mutagenesis: the change in each task's logit for every substitution in one sequence
#[derive(Args)]
pub(super) struct Mutate {
    #[command(flatten)]
    input: Input,
    /// The sequence to mutate
    #[arg(long)]
    id: String,
    /// The table to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// DeepCAT always runs on the CPU; gpu only adds a note
    #[arg(long, value_enum, default_value = "cpu")]
    device: Device,
}

impl Mutate {
    pub(super) fn run(self, run: &Run) -> Written {
        Ok((MutagenesisJob { input: self.input.on(self.device), id: self.id }.run(&self.out, run)?, self.out))
    }
}

/// Match motifs against a database of known motifs, with Tomtom
#[derive(Args)]
#[command(mut_arg("database", |database| database.required(true)))]
pub(super) struct Tomtom {
    /// The motifs to look up, as JASPAR, MEME or TRANSFAC
    queries: PathBuf,
    #[command(flatten)]
    known: Known,
    /// The table to write, with a row for each match
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
}

impl Tomtom {
    pub(super) fn run(self, run: &Run) -> Written {
        Ok((TomtomJob { queries: self.queries, database: self.known.into() }.run(&self.out, run)?, self.out))
    }
}
