//! `cellmosaic deepcat train`, `baseline` and `presets`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::deepcat::jobs::{self, BaselineJob, DataFiles, KernelSource, TrainJob};
use cellmosaic::deepcat::{DeepCat, Forest, Linear, MotifRule};
use cellmosaic::pipeline::Setting;
use clap::{Args, ValueEnum};

use super::Written;
use super::apply::Known;
use crate::Result;
use crate::inputs::Device;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic deepcat train --sequences windows.fa --labels labels.csv --out model
  cellmosaic deepcat train ... --preset published --from-motifs jaspar.meme --checkpoints progress
  cellmosaic deepcat train ... --set groups=3 --fold-changes log2fc.csv --negative-transfer
  cellmosaic deepcat train ... --set head=multi_gate --set training.epochs=20";

#[derive(Args)]
struct Data {
    /// The sequences, plain or gzipped, all of one length
    #[arg(long, value_name = "FASTA")]
    sequences: PathBuf,
    /// A row for each sequence: its id, then 0, 1 or NA for each task
    #[arg(long, value_name = "CSV")]
    labels: PathBuf,
    /// A table with the columns id and split (train, valid or test) [default: 70%, 10% and 20% at random]
    #[arg(long, value_name = "CSV")]
    split: Option<PathBuf>,
    /// Truncate each sequence at its end, or pad it with N, to this length
    #[arg(long, value_name = "BASES")]
    length: Option<usize>,
}

impl From<Data> for DataFiles {
    fn from(Data { sequences, labels, split, length }: Data) -> Self {
        Self { sequences, labels, split, length }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Rule {
    /// The position weight matrix divided by its highest possible score
    Scaled,
    /// The position weight matrix in natural log-odds
    LogOdds,
    /// The base probabilities minus 0.25, placed among random weights as in DanQ
    Danq,
}

/// Train a model, score it on the test split and explain it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Train {
    #[command(flatten)]
    data: Data,
    /// The folder to write
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// The settings to start from
    #[arg(long, value_name = "NAME", default_value = "default", value_parser = DeepCat::PRESETS)]
    preset: String,
    /// Change a setting; `deepcat presets` lists them
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Setting>,
    /// Initialise the convolutional kernels from these known motifs
    #[arg(long, value_name = "FILE", group = "transfer")]
    from_motifs: Option<PathBuf>,
    /// How a motif becomes a kernel [default: log-odds if the network has a direct path, else scaled]
    #[arg(long, value_enum, value_name = "RULE", requires = "from_motifs")]
    motif_rule: Option<Rule>,
    /// Initialise the convolutional kernels from those of this trained model
    #[arg(long, value_name = "PATH", group = "transfer")]
    from_model: Option<PathBuf>,
    /// Do not train the kernels that were initialised from motifs or a model
    #[arg(long, requires = "transfer")]
    freeze: bool,
    /// The files that the labels were made from; their fold changes are used as training targets and to group the tasks
    #[arg(long, value_name = "CSV", num_args = 1..)]
    fold_changes: Vec<PathBuf>,
    /// With --set groups=K, also train all tasks jointly, and report each task's joint score minus its grouped score
    #[arg(long)]
    negative_transfer: bool,
    /// Only train and score; `explain` can follow later
    #[arg(long, conflicts_with = "database")]
    no_explain: bool,
    #[command(flatten)]
    known: Known,
    /// Save a checkpoint in this folder after each epoch, and resume from the one that it holds
    #[arg(long, value_name = "DIR")]
    checkpoints: Option<PathBuf>,
    /// DeepCAT always runs on the CPU; gpu only adds a note
    #[arg(long, value_enum, default_value = "cpu")]
    device: Device,
}

impl Train {
    pub(super) fn run(self, run: &Run) -> Written {
        let rule = self.motif_rule.map(|rule| match rule {
            Rule::Scaled => MotifRule::Scaled,
            Rule::LogOdds => MotifRule::LogOdds,
            Rule::Danq => MotifRule::DanQ,
        });
        let from_motifs = self.from_motifs.map(|path| KernelSource::Motifs(path, rule));
        let job = TrainJob {
            data: self.data.into(),
            settings: Setting::apply_all(&self.set, DeepCat { frozen: self.freeze, ..DeepCat::preset(&self.preset)? })?,
            kernels: from_motifs.or(self.from_model.map(KernelSource::Model)),
            fold_changes: self.fold_changes,
            negative_transfer: self.negative_transfer,
            unexplained: self.no_explain,
            database: self.known.into(),
            checkpoints: self.checkpoints,
            device: self.device.into(),
        };
        Ok((job.run(&self.out, run)?, self.out))
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// A linear support vector machine
    Svm,
    /// Logistic regression
    Logistic,
    /// A random forest
    Forest,
}

/// Train and score a model of 6-mer counts; for DanQ use `train --preset danq`
#[derive(Args)]
pub(super) struct Baseline {
    /// The model
    #[arg(value_enum)]
    kind: Kind,
    #[command(flatten)]
    data: Data,
    /// The folder to write
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// Change a setting, such as cost=1e-5 or trees=500
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Setting>,
}

impl Baseline {
    pub(super) fn run(self, run: &Run) -> Written {
        let baseline = match self.kind {
            Kind::Svm => jobs::Baseline::Linear(Setting::apply_all(&self.set, Linear::svm())?),
            Kind::Logistic => jobs::Baseline::Linear(Setting::apply_all(&self.set, Linear::default())?),
            Kind::Forest => jobs::Baseline::Forest(Setting::apply_all(&self.set, Forest::default())?),
        };
        Ok((BaselineJob { data: self.data.into(), baseline }.run(&self.out, run)?, self.out))
    }
}

/// List the settings of a preset
#[derive(Args)]
pub(super) struct Presets {
    /// The preset
    #[arg(default_value = "default", value_parser = DeepCat::PRESETS)]
    name: String,
}

impl Presets {
    pub(super) fn run(self, terminal: &Terminal) -> Result {
        let settings = Setting::all_of(&DeepCat::preset(&self.name)?);
        terminal.print(settings.iter().map(|setting| format!("{setting}\n")).collect::<String>())
    }
}
