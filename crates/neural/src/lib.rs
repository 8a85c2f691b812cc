//! Deconvolution methods that train a network. Each is a struct of settings that implements
//! [`Method`](cellmosaic_core::Method), and its page gives the formula, the defaults and an example.
//!
//! | Method | Idea | Needs |
//! |---|---|---|
//! | [`SgcC2l`], [`GatC2l`], [`MlpC2l`] | GNN-C2L, below: a network over neighbouring spots inside cell2location | Signatures, and positions except for the MLP |
//! | [`GnnDeconvolver`] | A graph convolution from labelled spots to the slide | Labelled spots, or single cells |
//! | [`Dstg`] | A graph convolution from mixtures to the spots most like them | Single cells |
//! | [`Scaden`] | Three multi-layer perceptrons trained on mixtures | Single cells, or a [`ScadenModel`] |
//! | [`LocNet`] | Profiles learned from cells together with the proportions | Single cells |
//! | [`DestVi`] | A deep count model, with a latent state for each type in each spot | Single cells, or a [`DestViModel`] |
//! | [`Tangram`] | A mapping of cells or types onto spots | Signatures, or single cells |
//!
//! A *mixture* is a pseudo-spot: the summed counts of randomly drawn reference cells, whose proportions are known.
//!
//! With the feature `gpu`, [`Tangram`] can map single cells on a GPU. Every other model accepts [`Processor::Gpu`] as
//! its `device`, but runs on the CPU and says so in a note.
//!
//! # GNN-C2L
//!
//! Viñas, Scherer, Simidjievski, Jamnik and Liò, *Spatio-relational inductive biases in spatial cell-type
//! deconvolution*, bioRxiv 2023.05.19.541474 (2023).
//!
//! ## The model
//!
//! The whole of [`Cell2location`](cellmosaic_bayes::Cell2location)'s model is kept, including its abundances w. A
//! network Ψ over the graph of spots maps w to the prior mean κ of new abundances γ, which generate the counts and are
//! the result:
//!
//! > κ = Ψ(w), γ_sf ~ Gamma(v_w κ_sf, v_w), μ_sg = y_s (m_g Σ_f γ_sf c_gf + s_ge)
//!
//! Here s indexes spots, f cell types, g genes and e batches. μ is the expected count, c holds the signatures, and v_w
//! is the prior's rate. As in cell2location, y_s is a spot's detection efficiency, m_g the platform effect of a gene,
//! and s_ge the ambient RNA.
//!
//! The network's weights are trained with the variational parameters, by maximising the evidence lower bound, so no
//! labelled data are needed. Every layer has a softplus activation. [`GammaNetwork`] lets you use your own layers as Ψ.
//!
//! ## Departures from the original
//!
//! - Each slide has its own graph. The original builds one graph from the overlaid coordinates of all sections.
//! - In GAT a spot attends to its own nearest neighbours, the spots that SGC averages over. The original's GAT has
//!   these edges reversed.
//! - Training follows cell2location's [`Schedule`](cellmosaic_bayes::Schedule) and stops at convergence. The network's
//!   learning rate is the schedule's × 0.1 / `layers`². The original takes 25,000 steps at a learning rate of 0.002.
//! - The network is [initialised](Start) near the identity. The original initialises it at random.
//! - Training starts from a fit without the network, whose platform effect m_g is then held fixed (`hold_platform`).
//!   Otherwise the network could shift each type's mean abundance at no cost, and m_g would compensate.
//! - The hyperparameters have cell2location's defaults. Viñas et al. set `detection_alpha` to 200.
//!
//! ## Example
//!
//! ```
//! use cellmosaic_core::{Method, Run};
//! use cellmosaic_eval::{Comparison, Simulator, SyntheticCells};
//! use cellmosaic_neural::SgcC2l;
//!
//! let run = Run::default();
//! let signatures = SyntheticCells { genes: 60, types: 4, ..Default::default() }.signatures(&run)?;
//! let tissue = Simulator { spots: 100, platform_effect: 0.2, ..Default::default() }.simulate(&signatures, &run)?;
//!
//! let fit = SgcC2l::default().fit(&tissue.spots.located().unwrap(), &signatures, &run)?;
//! assert!(fit.convergence.converged);
//! let comparison = Comparison::new(&tissue.truth, fit.proportions())?;
//! assert!(comparison.scores().rmse < comparison.constant_guess().scores().rmse);
//! # Ok::<(), cellmosaic_core::Error>(())
//! ```

mod dense;
mod from_cells;
mod gnn_c2l;

mod supervised;

pub use cellmosaic_core::Processor;
pub use from_cells::{DestVi, DestViExtras, DestViModel, LocNet, LocNetExtras};
pub use from_cells::{Tangram, TangramDensity, TangramExtras, TangramMode};
pub use gnn_c2l::{GammaNetwork, GatC2l, GnnC2lExtras, MlpC2l, SgcC2l, Start};
pub use supervised::{
    Dstg, DstgExtras, GnnDeconvolver, GnnDeconvolverExtras, Loss, Scaden, ScadenExtras, ScadenModel, Trial,
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
