//! From files to a result folder: all that the `cellmosaic` command does, as library calls.
//!
//! Each command has a job of the same name: a plain struct with a `run` method. A job's files are written together or
//! not at all, and never replace an input.
//!
//! | Command | Job |
//! |---|---|
//! | `deconvolve` | [`DeconvolveJob`], with a [`ChosenMethod`]; its `run.json` is a [`RunRecord`] |
//! | `prepare`, `merge` | `PrepareJob`, which gives a `Prepared` study, and `MergeJob`, with the feature `hdf5` |
//! | `compare`, `niches` | `CompareJob` and `NichesJob`, on an `OpenedResult`, with the feature `hdf5` |
//! | `signatures` | [`SignaturesJob`], with a [`SignatureRecipe`] |
//! | `score` | [`ScoreJob`] |
//! | `normalize` | [`NormalizeJob`] |
//! | `annotate` | [`AnnotateJob`] |
//! | `simulate`, `pseudospots`, `demo` | `SimulateJob`, `PseudoSpotsJob` and `demo`, with the feature `hdf5` |
//! | `methods` | [`METHODS`] |
//!
//! ```
//! use cellmosaic_core::Run;
//! use cellmosaic_io::{Request, Source};
//! use cellmosaic_pipeline::{ChosenMethod, DeconvolveJob};
//!
//! # let folder = tempfile::tempdir()?;
//! # let [spots, signatures, out] = ["spots.csv", "signatures.csv", "result"].map(|name| folder.path().join(name));
//! std::fs::write(&spots, "spot,CD3E,MS4A1\na,30,10\nb,0,25\n")?;
//! std::fs::write(&signatures, "gene,T,B\nCD3E,12,0\nMS4A1,0,12\n")?;
//!
//! let mut job = DeconvolveJob::new(Request::new(spots, Source::Signatures(signatures)));
//! job.method = ChosenMethod::named("nnls", &[])?;
//! let outcome = job.run(&out, &Run::default())?;
//! assert!((outcome.fit.proportions().get("a", "T").unwrap() - 0.75).abs() < 1e-6);
//! assert!(out.join("report.html").exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `hdf5` (default) | .h5ad and 10x HDF5 in; `result.h5ad` and task folders out; studies fitted slide by slide |
//! | `parquet`, `xlsx`, `zarr` | Those formats. Parquet, which Visium HD needs, takes a C compiler |
//! | `neural` | The methods that train a network, on burn |

#![cfg_attr(docsrs, feature(doc_cfg))]

mod annotate;
mod clock;
mod deconvolution;
mod deconvolve;
#[cfg(feature = "hdf5")]
mod demo;
mod destination;
mod device;
mod error;
mod figures;
#[cfg(feature = "hdf5")]
mod findings;
mod fingerprint;
mod folder;
mod markers;
mod meanings;
#[cfg(feature = "hdf5")]
mod merge;
mod methods;
mod normalize;
mod output;
mod panels;
#[cfg(feature = "hdf5")]
mod plot;
#[cfg(feature = "hdf5")]
mod prepare;

mod record;
#[cfg(feature = "hdf5")]
mod saved;
mod scoring;
mod settings;
mod signatures;
mod stack;
#[cfg(feature = "hdf5")]
mod tasks;

pub use annotate::AnnotateJob;
pub use deconvolution::Deconvolution;
pub use deconvolve::{DeconvolveJob, Outcome};
#[cfg(feature = "hdf5")]
pub use demo::demo;

pub use cellmosaic_files::WRITING;
pub use cellmosaic_normalize::{Normalized, Scaling};
pub use error::{Error, Result};
#[cfg(feature = "hdf5")]
pub use findings::{Cells, CompareJob, Comparison, FoundNiches, NichesJob, OpenedResult, Sheet};
pub use fingerprint::Fingerprints;
pub use meanings::Explained;
#[cfg(feature = "hdf5")]
pub use merge::MergeJob;
pub use methods::{ChosenMethod, DEFAULT_METHOD, METHODS, MethodEntry};
pub use normalize::NormalizeJob;
#[cfg(feature = "hdf5")]
pub use plot::{Plot, PlotJob, ReportJob};
#[cfg(feature = "hdf5")]
pub use prepare::{PrepareJob, Prepared};
pub use record::{Effort, ExtraRecord, RunRecord};
pub use scoring::{ScoreJob, ScoreSheet};
pub use settings::Setting;
pub use signatures::{Estimator, SignatureRecipe, SignaturesJob};
#[cfg(feature = "hdf5")]
pub use tasks::{PseudoSpotsJob, Shape, SimulateJob};

/// The version of cellmosaic, as results record it.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
