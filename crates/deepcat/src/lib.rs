//! DeepCAT predicts stress responses from DNA sequence, and identifies the motifs behind them (Venegas 2024,
//! *Integrative Learning of Cellular Systems and Networks*, chapter 3).
//!
//! A *task* is one binary label of a gene, such as "up-regulated by heat". A *kernel* is a convolutional filter, which
//! acts as a position weight matrix. The *k-mer path* is a linear model of k-mer counts whose logits are blended with
//! the networks'.
//!
//! | To | Use |
//! |---|---|
//! | Extract promoters and terminators from a genome | [`Sequences`], [`GeneFilter`], [`Windows`] |
//! | Label and split them | [`FoldChanges`], [`Labels`], [`Split`], [`Dataset`] |
//! | Train, predict, save and load | [`DeepCat`], [`Model`] |
//! | Start from known motifs or another model | [`read_motifs`], [`Kernels`], [`TrainOptions`] |
//! | Group tasks, or give them towers and experts | [`TaskProfiles`], [`Head`] |
//! | Compare with baselines | [`Linear`], [`Forest`], [`DeepCat::danq`], [`Scores`] |
//! | Learn which motif drives which task, and where | [`Model::explain`], [`Explanation`] |
//! | Interpret kernels, attention and single bases | [`Model::motifs`], [`Tomtom`], [`Model::attention`], [`Model::mutagenesis`], [`Report`] |
//! | Go from files to a folder of results, as the command line does | [`jobs`] |
//!
//! ```
//! use cellmosaic_core::{Names, Run, Table, nalgebra::DMatrix, rand::RngExt};
//! use cellmosaic_deepcat::*;
//!
//! // Random DNA, with a heat-shock element in every second sequence.
//! let (run, ids) = (Run::seeded(1), Names::numbered("gene", 300));
//! let mut stream = run.stream("bases", 0);
//! let sequences = Sequences::new(ids.iter().enumerate().map(|(index, id)| {
//!     let mut letters: String = (0..60).map(|_| ['A', 'C', 'G', 'T'][stream.random_range(0..4)]).collect();
//!     if index % 2 == 1 {
//!         letters.replace_range(index % 50..index % 50 + 10, "GAAGCTTCTA");
//!     }
//!     (id, letters)
//! }))?;
//! let labels = Labels::new(Table::new(DMatrix::from_fn(300, 1, |row, _| (row % 2) as f64), &ids, ["heat"])?)?;
//! let data = Dataset::new(&sequences, &labels, &Split::random(&ids, HeldOut::default(), &run)?)?;
//!
//! let model = DeepCat { kernels: 16, ensemble: 1, ..DeepCat::default() }.train(&data, &run)?;
//! let test = data.part(Part::Test);
//! let scores = Scores::new(&test.labels, &model.predict(&test.sequences, &run)?, &run)?;
//! assert!(scores.mean.roc_auc.is_some_and(|area| area.value > 0.95));
//!
//! let options = ExplainOptions { labels: Some(labels), held_out: Some(test.sequences.ids().clone()), ..Default::default() };
//! let explanation = model.explain(&sequences, &options, &run)?;
//! let first = &explanation.drivers[0];
//! assert!(first.is_supported() && explanation.motifs[first.motif].consensus().contains("GAAGCTTC"));
//! # Ok::<(), Error>(())
//! ```
//!
//! DeepCAT runs on the CPU, where the convolution and the transformer are one fused SIMD operation. One seed gives
//! identical results on any number of threads. Asking for [`Processor::Gpu`] changes nothing but a job's notes.

mod explain;
pub mod jobs;
mod model;
mod network;
mod reading;
mod report;
mod seeds;
mod settings;
mod transfer;
mod trunk;

pub use cellmosaic_dna::{
    Areas, Dataset, Dendrogram, Direction, Error, Examples, FoldChanges, Forest, Gene, GeneFilter, HeldOut, Kmers,
    Labels, Linear, Locus, Loss, Match, Merge, Motif, Part, Prior, Ranged, Result, Scores, Sequences, Split,
    TaskProfiles, TaskScore, Tomtom, Windows, read_motifs, write_meme,
};
pub use cellmosaic_train::{Epoch, Optimizer, Processor, RateSchedule, Training};
pub use explain::{BaseContributions, Driver, Enrichment, ExplainOptions, Explanation, Site};
pub use model::{AttentionMap, Contributions, Extraction, Link, Model, TrainOptions};
pub use reading::{Database, Reading};
pub use report::Report;
pub use settings::{DeepCat, Head, Strands};
pub use transfer::{Kernels, MotifRule};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
