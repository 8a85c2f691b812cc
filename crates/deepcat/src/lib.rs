//! From a genome to stress responses, and the motifs behind them: DeepCAT (Venegas 2024, chapter 3).
//!
//! | To | Use |
//! |---|---|
//! | Cut promoters and terminators from a genome | [`Sequences`], [`GeneFilter`], [`Windows`] |
//! | Label and split them | [`Labels`], [`Split`], [`Dataset`] |
//! | Train, predict, save and load | [`DeepCat`], [`Model`] |
//! | Start from known motifs or another model | [`read_motifs`], [`Kernels`], [`TrainOptions`] |
//! | Group tasks, or give them towers and experts | [`TaskProfiles`], [`Head`] |
//! | Compare with baselines | [`Linear`], [`Forest`], [`DeepCat::danq`], [`Scores`] |
//! | Read the model | [`Model::motifs`], [`Tomtom`], [`Model::attention`], [`Model::mutagenesis`], [`Report`] |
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
//! let motifs = model.motifs(&test.sequences, Extraction::default(), &run)?;
//! assert!(motifs.iter().any(|motif| motif.consensus().contains("GAAGCTTC")));
//! # Ok::<(), Error>(())
//! ```
//!
//! On the processor, the convolution and the transformer are one fused operation with SIMD kernels, and one seed
//! gives the same bytes on any number of threads. The feature `gpu` adds [`Processor::Gpu`].

mod dataset;
mod dna;
mod error;
mod genes;
mod groups;
pub mod jobs;
mod kmers;
mod labels;
mod lines;
mod model;
mod motif;
mod network;
mod reading;
mod report;
mod scores;
mod settings;
mod split;
mod tomtom;
mod transfer;
mod trunk;
mod windows;

pub use cellmosaic_train::{Epoch, Optimizer, Processor, RateSchedule, Training};
pub use dataset::{Dataset, Examples};
pub use dna::Sequences;
pub use error::{Error, Result};
pub use genes::{Gene, GeneFilter, Locus};
pub use groups::{Dendrogram, Merge, TaskProfiles};
pub use kmers::{Forest, Kmers, Linear, Loss};
pub use labels::{Direction, Labels};
pub use model::{AttentionMap, Contributions, Extraction, Link, Model, TrainOptions};
pub use motif::{Motif, Prior, read_motifs, write_meme};
pub use reading::{Database, Reading};
pub use report::Report;
pub use scores::{Areas, Ranged, Scores, TaskScore};
pub use settings::{DeepCat, Head, Strands};
pub use split::{HeldOut, Part, Split};
pub use tomtom::{Match, Tomtom};
pub use transfer::{Kernels, MotifRule};
pub use windows::Windows;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
