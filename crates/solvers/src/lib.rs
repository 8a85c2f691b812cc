//! Classical cell-type deconvolution solvers, from NNLS to RCTD.
//!
//! Each is a struct of settings that implements [`Method`](cellmosaic_core::Method), and its page gives the formula,
//! the defaults and where it departs from the original. All run on the caller's rayon pool, in time linear in the
//! number of spots.
//!
//! | Solver | Idea | Needs |
//! |---|---|---|
//! | [`Ols`] | Least squares | Signatures |
//! | [`Nnls`] | Non-negative least squares | Signatures |
//! | [`LogNormal`] | Least squares on the log scale | Signatures |
//! | [`SpatialDecon`] | Log-normal regression with background, gene weights and outlier removal | Signatures |
//! | [`Dwls`] | Weighted least squares, so that highly expressed genes do not dominate | Signatures; single cells give better markers |
//! | [`SpatialDwls`] | DWLS on the types enriched in each cluster | As for DWLS |
//! | [`NmfReg`] | Regression on NMF factors of the reference | Single cells |
//! | [`Spotlight`] | Regression on topics seeded by markers | Single cells |
//! | [`Card`] | Least squares with a spatial prior | Positions, and signatures or marker lists |
//! | [`Rctd`] | A Poisson log-normal likelihood with a platform effect | Signatures or single cells |
//! | [`RnaSieve`] | A normal likelihood that models the reference's sampling error, with confidence intervals | Single cells |
//!
//! ```
//! use cellmosaic_core::{Counts, DynMethod, Run, Signatures, Sources, Spots, nalgebra::dmatrix};
//! use cellmosaic_solvers::{Dwls, Nnls};
//!
//! let genes = ["CD3E", "MS4A1", "ACTB"];
//! let signatures = Signatures::new(dmatrix![10.0, 0.0; 0.0, 8.0; 5.0, 5.0], genes, ["T", "B"])?;
//! let spots = Spots::new(Counts::from_dense(&dmatrix![30.0, 8.0, 20.0], ["spot"], genes)?);
//! let solvers: [&dyn DynMethod; 2] = [&Nnls::default(), &Dwls::default()];
//! for solver in solvers {
//!     let fit = solver.fit_dyn(&spots, &Sources::from(&signatures), &Run::default())?;
//!     assert!((fit.proportions().get("spot", "T").unwrap() - 0.75).abs() < 1e-9);
//! }
//! # Ok::<(), cellmosaic_core::Error>(())
//! ```

pub mod card;
pub mod dwls;
pub mod lognormal;
pub mod nmfreg;
pub mod nnls;
pub mod ols;
pub mod rctd;
mod regression;
pub mod rna_sieve;
mod selection;
pub mod spatial_dwls;
pub mod spatialdecon;
pub mod spotlight;
#[cfg(test)]
mod testing;
mod topics;

pub use card::{Card, CardExtras};
pub use dwls::{Dwls, DwlsExtras};
pub use lognormal::{LogNormal, LogNormalExtras};
pub use nmfreg::{NmfReg, NmfRegExtras};
pub use nnls::{Nnls, NnlsExtras};
pub use ols::{Ols, OlsExtras};
pub use rctd::{Rctd, RctdExtras};
pub use rna_sieve::{RnaSieve, RnaSieveExtras};
pub use spatial_dwls::{SpatialDwls, SpatialDwlsExtras};
pub use spatialdecon::{SpatialDecon, SpatialDeconExtras};
pub use spotlight::{Spotlight, SpotlightExtras};
pub use topics::GeneScaling;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
