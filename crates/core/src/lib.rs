//! The data types and traits that all cellmosaic crates use.
//!
//! | Concept | Type |
//! |---|---|
//! | What was measured | [`Spots`]: [`Counts`], with [`Positions`], slides and batches |
//! | What is known of the cell types | [`Signatures`], a single-cell [`Reference`], or [`LabelledSpots`] |
//! | A deconvolution method | [`Method`], or [`DynMethod`] to choose one at run time |
//! | The result | [`Fit`], which holds a [`Composition`] |
//! | Optional abilities | [`Share`] parameters between slides, load a [`Pretrained`] model, give [`Expression`] |
//! | Seed, progress and cancelling | [`Run`] |
//!
//! Matrices are nalgebra and sprs types, and carry the [`Names`] of their rows and columns.
//!
//! # Writing a method
//!
//! [`Matched`] aligns the genes of the spots and the signatures, and sets aside the spots that cannot be fitted.
//! [`Matched::finish`] restores those spots, and converts the method's estimate into cell-type proportions.
//!
//! ```
//! use cellmosaic_core::nalgebra::{DMatrix, dmatrix};
//! use cellmosaic_core::*;
//!
//! /// Gives each molecule to the type that expresses its gene most.
//! struct Vote;
//!
//! impl Method for Vote {
//!     type Spots = Spots;
//!     type Source = Signatures;
//!     type Extras = ();
//!     const NAME: &'static str = "vote";
//!     const CITATION: &'static str = "An example";
//!
//!     fn estimate(&self, spots: &Spots, signatures: &Signatures, _: &Run) -> Result<Fit> {
//!         let matched = Matched::new(spots, signatures)?;
//!         let mut votes = DMatrix::zeros(matched.n_spots(), matched.n_types());
//!         for spot in 0..matched.n_spots() {
//!             for (gene, count) in matched.row(spot) {
//!                 let (winner, _) = matched.signatures().values().row(gene).transpose().argmax();
//!                 votes[(spot, winner)] += f64::from(count);
//!             }
//!         }
//!         matched.finish(Self::NAME, Estimate::rna(votes), Convergence::exact(), ())
//!     }
//! }
//!
//! let counts = Counts::from_dense(&dmatrix![30.0, 10.0], ["spot"], ["CD3E", "MS4A1"])?;
//! let signatures = Signatures::new(dmatrix![10.0, 0.0; 0.0, 10.0], ["CD3E", "MS4A1"], ["T", "B"])?;
//! let fit = Vote.fit(&Spots::new(counts), &signatures, &Run::default())?;
//! assert_eq!(fit.proportions().get("spot", "T"), Some(0.75));
//! # Ok::<(), Error>(())
//! ```

mod composition;
mod counts;
mod error;
mod estimate;
mod fit;
mod groups;
mod histology;
mod log_scale;
mod matched;
mod memory;
mod method;
mod mitochondria;
mod names;
mod needs;
mod note;
mod output;
mod positions;
mod processor;
mod reference;
mod run;
pub mod setting;
mod signatures;
mod sources;
mod spots;
mod table;
mod unmeasured;

pub use composition::{Composition, Intervals, Shares, Status};
pub use counts::{Counts, SparseMatrix};
pub use error::{Error, Result};
pub use estimate::Estimate;
pub use fit::{Convergence, Fit};
pub use groups::Groups;
pub use histology::{Histologies, Histology, TissueImage};
pub use log_scale::looks_log_scaled;
pub use matched::Matched;
pub use memory::large_zeros;
pub use method::{DynMethod, DynShare, Method, Pretrained, Share, Splitting, Study};
pub use mitochondria::is_mitochondrial;
pub use names::Names;
pub use needs::{FromSources, FromSpots};
pub use note::{Level, Note, NoteKind, Spelling, as_field, file_name};
pub use output::{Expression, Extras, Merging, Output, OutputData, Role};
pub use positions::Positions;
pub use processor::Processor;
pub use reference::Reference;
pub use run::{Canceller, Progress, Run, Stream};
pub use signatures::{Scale, Signatures};
pub use sources::{LabelledSpots, Sources};
pub use spots::{CellsPerSpot, Controls, LocatedSpots, Spots};
pub use table::{Table, row_shares};
pub use unmeasured::Unmeasured;
pub use {nalgebra, rand, sprs};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
