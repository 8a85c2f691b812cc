//! Cell-type deconvolution for spatial transcriptomics: estimate the proportion of each cell type in each spot of a
//! slide.
//!
//! A method takes the raw counts of the [`Spots`], which may also be Visium HD bins, GeoMx segments or bulk samples,
//! and a description of the cell types. That is either a [`Reference`] of labelled single cells, or [`Signatures`], a
//! genes × types table of mean counts per cell. It returns a [`Fit`], which holds a spots × types table of proportions.
//!
//! This crate re-exports the `cellmosaic-*` crates, each of which can also be used on its own.
//!
//! # A first fit
//!
//! Every method is a struct of settings with a [`fit`](Method::fit) function, whose [`Run`] argument carries the random
//! seed, progress reports and cancellation. [`Auto`](auto::Auto), the default method, needs no tuning. This example
//! simulates a slide, deconvolves it, and correlates the estimate with the true proportions:
//!
//! ```
//! use cellmosaic::prelude::*;
//!
//! let run = Run::seeded(1);
//! let signatures = SyntheticCells { genes: 500, types: 6, ..Default::default() }.signatures(&run)?;
//! let tissue = Simulator { spots: 400, platform_effect: 0.3, ..Default::default() }.simulate(&signatures, &run)?;
//!
//! let fit = Auto::default().fit(&tissue.spots, &signatures, &run)?;
//! assert!(score(&tissue.truth, fit.proportions())?.pearson > 0.9);
//! # Ok::<(), cellmosaic::Error>(())
//! ```
//!
//! # Your own matrices
//!
//! Pass [`nalgebra`] or [`sprs`] matrices with their row and column names. Counts are spots × genes, as in AnnData.
//! Genes are matched by name, and a [`Fit`] has one row for each spot, in the order given. With signatures in counts
//! per cell, the proportions are those of cells, and `rna_shares` holds the proportions of RNA. The libraries never
//! print: warnings, and lists of the genes or spots that were left out, are in [`Fit::notes`].
//!
//! ```
//! use cellmosaic::nalgebra::{self, dmatrix};
//! use cellmosaic::prelude::*;
//!
//! let counts = Counts::from_dense(&dmatrix![30.0, 40.0; 0.0, 0.0], ["full", "empty"], ["CD3E", "MS4A1"])?;
//! let signatures = Signatures::new(dmatrix![0.0, 40.0; 10.0, 0.0], ["MS4A1", "CD3E"], ["T", "B"])?;
//! let fit = Nnls::default().fit(&Spots::new(counts), &signatures, &Run::default())?;
//!
//! // Three T cells and one B cell, although the B cell holds more of the RNA.
//! assert!((fit.proportions().get("full", "T").unwrap() - 0.75).abs() < 1e-6);
//! assert!(fit.composition.rna_shares.get("full", "T").unwrap() < 0.5);
//! assert_eq!(fit.composition.status[1], Status::NoCounts);
//! # Ok::<(), cellmosaic::Error>(())
//! ```
//!
//! Most data have sparse counts, spot positions and a single-cell reference:
//!
//! ```
//! use cellmosaic::nalgebra::{self, dmatrix};
//! use cellmosaic::prelude::*;
//! use cellmosaic::sprs::CsMat;
//!
//! let (genes, barcodes) = (vec!["CD3E".to_owned(), "MS4A1".to_owned()], ["left", "right"]);
//! let matrix = CsMat::new((2, 2), vec![0, 2, 3], vec![0, 1, 1], vec![90, 30, 120]);
//! let spots = Spots::new(Counts::from_sparse(matrix.view(), barcodes, &genes)?)
//!     .with_positions(&Positions::new(dmatrix![0.0, 0.0; 100.0, 0.0], barcodes)?)?;
//!
//! let cells = CsMat::new((4, 2), vec![0, 1, 2, 3, 4], vec![0, 0, 1, 1], vec![28, 32, 29, 31]);
//! let cells = Counts::from_sparse(cells.view(), ["a", "b", "c", "d"], &genes)?;
//! let reference = Reference::new(cells, Groups::from_labels(["T", "T", "B", "B"]))?;
//!
//! let fit = Auto::default().fit(&spots, &reference, &Run::default())?;
//! assert!(fit.proportions().get("left", "T") > fit.proportions().get("right", "T"));
//! # Ok::<(), cellmosaic::Error>(())
//! ```
//!
//! # From files to a result folder
//!
//! [`io::load`] reads the output of instruments and of other tools, such as Space Ranger folders and .h5ad files.
//! [`pipeline`] runs the same jobs as the `cellmosaic` command, with methods chosen by name.
//!
//! ```
//! use cellmosaic::io::{Request, Source};
//! use cellmosaic::pipeline::{ChosenMethod, DeconvolveJob};
//!
//! # let folder = tempfile::tempdir()?;
//! # let [spots, signatures, out] = ["spots.csv", "signatures.csv", "result"].map(|name| folder.path().join(name));
//! # std::fs::write(&spots, "spot,CD3E,MS4A1\na,30,10\nb,0,25\n")?;
//! # std::fs::write(&signatures, "gene,T,B\nCD3E,12,0\nMS4A1,0,12\n")?;
//! let mut job = DeconvolveJob::new(Request::new(spots, Source::Signatures(signatures)));
//! job.method = ChosenMethod::named("dwls", &["max_steps=200".parse()?])?;
//! job.run(&out, &cellmosaic::Run::default())?;
//! assert!(out.join("report.html").exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Where things are
//!
//! | Module | For |
//! |---|---|
//! | This page | [`Spots`], [`Signatures`], [`Reference`], [`Method`], [`Fit`] and [`Run`]. [`Matched`] helps you write a method |
//! | [`auto`] | The default method, which gives 90% intervals for the proportions |
//! | [`checks`] | Diagnostics for the result of any method: an overall verdict, and the reliability of each type |
//! | [`compare`] | Differential abundance and cell-type-specific differential expression between conditions or regions; niches |
//! | [`bayes`] | cell2location, Stereoscope, signatures by negative binomial regression, and co-location of types |
//! | [`solvers`] | Least squares, RCTD, CARD, SpatialDecon, DWLS, SPOTlight and other classical methods |
//! | `neural`, `gnn` | GNN-C2L, GNNDeconvolver, LocNet, DSTG, Scaden, DestVI and Tangram; the graph layers that they use |
//! | [`normalize`], [`counts`] | Normalisation (geNorm, background) and marker genes; count distributions and cell typing |
//! | [`graph`] | Spatial and expression graphs, Leiden clustering and spatial statistics |
//! | [`eval`] | Simulators, pseudo-spots and accuracy metrics |
//! | [`io`], [`report`], [`pipeline`] | Reading and writing files; plots and HTML reports; the jobs of the command line |
//! | `dna`, `deepcat` | Sequence windows around genes, and motifs; DeepCAT, which predicts stress responses from DNA |
//! | [`numeric`] | NNLS, NMF, SVD and k-means |
//!
//! # Features
//!
//! A feature adds methods or formats, and enabling one never changes a result.
//!
//! | Feature | Adds |
//! |---|---|
//! | None | The methods alone, on matrices in memory |
//! | `io`, `report`, `pipeline` | The modules of those names. `pipeline` enables the other two |
//! | `hdf5` (default) | `pipeline`, with .h5ad and 10x HDF5 in pure Rust |
//! | `zarr`, `rds`, `xlsx` | AnnData Zarr; R objects; Excel workbooks |
//! | `png` | Plots as PNG, with resvg and a font |
//! | `parquet` | The positions of Visium HD and Xenium; it needs a C compiler |
//! | `neural` | The modules `neural` and `gnn`, which depend on the deep-learning framework burn |
//! | `dna` | The module `dna`, which does not depend on burn |
//! | `deepcat` | The module `deepcat`, which depends on burn |
//! | `gpu` | `neural` and `deepcat`, and [`Processor::Gpu`] through wgpu. Only Tangram's cells mode uses the GPU; the other networks run on the CPU, with a note |

#![cfg_attr(docsrs, feature(doc_cfg))]

pub use cellmosaic_auto as auto;
pub use cellmosaic_bayes as bayes;
pub use cellmosaic_checks as checks;
pub use cellmosaic_compare as compare;
#[doc(inline)]
pub use cellmosaic_core::*;
pub use cellmosaic_counts as counts;
#[cfg(feature = "deepcat")]
pub use cellmosaic_deepcat as deepcat;
#[cfg(feature = "dna")]
pub use cellmosaic_dna as dna;
pub use cellmosaic_eval as eval;
#[cfg(feature = "neural")]
pub use cellmosaic_gnn as gnn;
pub use cellmosaic_graph as graph;
#[cfg(feature = "io")]
pub use cellmosaic_io as io;
#[cfg(feature = "neural")]
pub use cellmosaic_neural as neural;
pub use cellmosaic_normalize as normalize;
pub use cellmosaic_numeric as numeric;
#[cfg(feature = "pipeline")]
pub use cellmosaic_pipeline as pipeline;
#[cfg(feature = "report")]
pub use cellmosaic_report as report;
pub use cellmosaic_solvers as solvers;

/// The names that most programs use: `use cellmosaic::prelude::*;`.
pub mod prelude {
    pub use crate::auto::Auto;
    pub use crate::bayes::Cell2location;
    pub use crate::eval::{Simulator, SyntheticCells, score};
    #[cfg(feature = "io")]
    pub use crate::io::{read_reference, read_signatures, read_spots, read_table};
    pub use crate::solvers::{Nnls, Rctd};
    pub use crate::{CellsPerSpot, Composition, Counts, Fit, Groups, Method, Positions, Reference, Run};
    pub use crate::{Signatures, Sources, Spots, Status, Table};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
