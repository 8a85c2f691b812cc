//! Ground-truth data and accuracy metrics for cell-type deconvolution.
//!
//! | To | Use |
//! |---|---|
//! | Score proportions, overall, by type, by spot or on a subset of types | [`score`], [`Comparison`] |
//! | Assess proportions without a ground truth | [`score_proteins`], [`RankedBrayCurtis`] |
//! | Simulate a tissue from signatures or single cells | [`Simulator`] |
//! | Generate synthetic signatures and single cells | [`SyntheticCells`] |
//! | Bin real, labelled cells into spots | [`PseudoSpots`] |
//! | Draw mixtures with no positions, for training and self-tests | [`mixtures`] |
//! | Split samples into labelled and query, within or across patients | [`Splitting`] |
//!
//! ```
//! use cellmosaic_core::Run;
//! use cellmosaic_eval::{Comparison, Simulator, SyntheticCells};
//!
//! let run = Run::seeded(1);
//! let signatures = SyntheticCells { genes: 200, types: 8, ..Default::default() }.signatures(&run)?;
//! let tissue = Simulator { spots: 100, ..Default::default() }.simulate(&signatures, &run)?;
//! let perfect = Comparison::new(&tissue.truth, &tissue.truth)?;
//! assert_eq!(perfect.scores().rmse, 0.0);
//! assert!(perfect.constant_guess().scores().rmse > 0.05);
//! # Ok::<(), cellmosaic_core::Error>(())
//! ```

mod metrics;
pub mod mixtures;
mod proteins;
mod pseudospots;
mod ranked;
mod rows;
mod simulate;
mod splits;
mod synthetic;

pub use metrics::{Comparison, Scores, TypeScores, score};
pub use proteins::{ProteinScores, score_proteins};
pub use pseudospots::{Binned, PseudoSpots, Tiling};
pub use ranked::RankedBrayCurtis;
pub use simulate::{Design, Simulation, Simulator, Subset};
pub use splits::{Split, Splitting};
pub use synthetic::{SyntheticCells, padded_names};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
