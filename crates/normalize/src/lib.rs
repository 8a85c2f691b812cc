//! Normalisation of gene counts: geNorm, background, profiles and marker genes.
//!
//! | To | Use |
//! |---|---|
//! | Find stable housekeeping genes | [`GeNorm`], and [`from_cycles`] for qPCR |
//! | Normalise samples | [`SizeFactors`] for a table, [`Transform`] for sparse counts, [`log2`] |
//! | Work with probes and their background | [`Negatives`], [`Background`], [`collapse_probes`] |
//! | Estimate an expression profile for each type | [`Profiles`], [`Moments`] |
//! | Select marker genes or highly variable genes | [`FoldChange`], [`RankSum`], [`PairwiseAuc`], [`variable_genes`], [`anova_genes`] |
//! | Annotate clusters from lists of markers | [`OverRepresentation`] |
//!
//! An expression table has a row for each sample and a column for each gene, on a linear scale.
//!
//! ```
//! use cellmosaic_core::{Table, nalgebra::dmatrix};
//! use cellmosaic_normalize::{GeNorm, SizeFactors};
//!
//! // The second sample was read four times as deeply, and only IL6 truly changes.
//! let values = dmatrix![10.0, 20.0, 40.0, 5.0; 40.0, 80.0, 160.0, 400.0];
//! let expression = Table::new(values, ["rest", "stress"], ["ACTB", "GAPDH", "UBC", "IL6"])?;
//! let housekeeping = GeNorm::default().rank(&expression)?.best(3)?;
//! let normalised = SizeFactors::housekeeping(&expression, &housekeeping)?.apply(&expression)?;
//! let fold = normalised.get("stress", "IL6").unwrap() / normalised.get("rest", "IL6").unwrap();
//! assert!((fold - 20.0).abs() < 1e-9);
//! # Ok::<(), cellmosaic_core::Error>(())
//! ```

mod background;
mod expression;
mod genorm;
mod markers;
mod moments;
mod over_representation;
mod profiles;
mod recipe;
mod scaling;
mod transform;
mod variable;

pub use background::{Background, Negatives};
pub use cellmosaic_core::is_mitochondrial;
pub use expression::{collapse_probes, from_cycles, log2, zeros_as_ones};
pub use genorm::{GeNorm, Ranking, Stability};
pub use markers::{FoldChange, Marker, Markers, PairwiseAuc, RankSum};
pub use moments::Moments;
pub use over_representation::{ClusterLabels, OverRepresentation};
pub use profiles::{Average, Profiles, is_unclear_label};
pub use recipe::{Normalized, Recipe, Scaling};
pub use scaling::SizeFactors;
pub use transform::Transform;
pub use variable::{anova_genes, variable_genes};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
