//! Tools for DNA sequences and motifs that need no neural network, which DeepCAT uses before and after training.
//!
//! A *task* is one binary prediction problem, such as whether a gene is up-regulated by heat.
//!
//! | To | Use |
//! |---|---|
//! | Extract promoters and terminators from a genome | [`Sequences`], [`GeneFilter`], [`Windows`] |
//! | Label and split them | [`FoldChanges`], [`Labels`], [`Split`], [`Dataset`], [`TaskProfiles`] |
//! | Fit and score models of k-mer counts | [`Linear`], [`Forest`], [`Scores`] |
//! | Read, draw and compare motifs | [`read_motifs`], [`Motif`], [`Tomtom`] |
//! | Run these steps on files, as the command line does | [`jobs`] |

mod changes;
mod dataset;
#[doc(hidden)]
pub mod enrichment;
#[doc(hidden)]
pub mod error;
mod genes;
mod groups;
pub mod jobs;
#[doc(hidden)]
pub mod kmers;
#[doc(hidden)]
pub mod labels;
mod lines;
#[doc(hidden)]
pub mod motif;
#[doc(hidden)]
pub mod places;
#[doc(hidden)]
pub mod scores;
#[doc(hidden)]
pub mod sequences;
mod split;
mod tables;
mod tomtom;
#[doc(hidden)]
pub mod windows;

pub use changes::FoldChanges;
pub use dataset::{Dataset, Examples};
#[doc(inline)]
pub use error::{Error, Result};
pub use genes::{Gene, GeneFilter, Locus};
pub use groups::{Dendrogram, Merge, TaskProfiles};
#[doc(inline)]
pub use kmers::{Forest, Kmers, Linear, Loss};
#[doc(inline)]
pub use labels::{Direction, Labels};
#[doc(inline)]
pub use motif::{Motif, Prior, read_motifs, write_meme};
#[doc(inline)]
pub use scores::{Areas, Ranged, Scores, TaskScore};
#[doc(inline)]
pub use sequences::Sequences;
pub use split::{HeldOut, Part, Split};
pub use tomtom::{Match, Tomtom};
#[doc(inline)]
pub use windows::Windows;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
