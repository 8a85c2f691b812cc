//! Deconvolution methods that train a network. Each is a struct of settings that implements
//! [`Method`](cellmosaic_core::Method), and its page gives the formula, the defaults and an example.
//!
//! | Method | Idea | Needs |
//! |---|---|---|
//! | [`SgcC2l`], [`GatC2l`], [`MlpC2l`] | GNN-C2L, below: a network over neighbouring spots inside cell2location | Signatures; positions, but for the MLP |
//! | [`GnnDeconvolver`] | A graph convolution from labelled spots to the slide | Labelled spots, or single cells |
//! | [`Dstg`] | A graph convolution from mixtures to the spots most like them | Single cells |
//! | [`Scaden`] | Three perceptrons trained on mixtures | Single cells, or a [`ScadenModel`] |
//! | [`LocNet`] | Profiles learned from cells together with the proportions | Single cells |
//! | [`DestVi`] | A deep count model, with a state for each type in each spot | Single cells, or a [`DestViModel`] |
//! | [`Tangram`] | A mapping of cells or types onto spots | Signatures, or single cells |
//!
//! With the feature `gpu`, each one's setting `device` can be [`Processor::Gpu`].
//!
//! # GNN-C2L
//!
//! Viñas, Scherer, Simidjievski, Jamnik and Liò, *Spatio-relational inductive biases in spatial cell-type
//! deconvolution*, bioRxiv 2023.05.19.541474 (2023).
//!
//! ## The model
//!
//! Everything of [`Cell2location`](cellmosaic_bayes::Cell2location) is kept, its abundances w included. A network Ψ
//! over the graph of spots turns them into the prior mean of new abundances γ, which make the counts and are the result:
//!
//! > κ = Ψ(w), γ_sf ~ Gamma(v_w κ_sf, v_w), μ_sg = y_s (m_g Σ_f γ_sf c_gf + s_ge)
//!
//! The network's weights are trained with the rest, on the evidence lower bound; no labelled data are needed. Hidden
//! layers and the read-out end in softplus. [`GammaNetwork`] puts any other stack of layers in the same place.
//!
//! ## Departures from the original
//!
//! - The graph is built for each slide. The original lays all sections on top of one another.
//! - A spot attends to its own nearest spots, as it averages over them in SGC. In the original's GAT the edges
//!   are reversed.
//! - It follows cell2location's [`Schedule`](cellmosaic_bayes::Schedule), with the weights at a tenth of its rate
//!   over the square of the depth, and stops when converged. The original takes 25,000 steps at a rate of 0.002.
//! - The network [starts](Start) near the identity. The original starts at random.
//! - It goes on from a fit without the network, and keeps its genes' sensitivities (`hold_platform`). A network can shift
//!   the mean of every type at no cost, and would trade the slide's composition against them.
//! - The settings of the model are cell2location's. The paper's experiments set `detection_alpha` to 200.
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
