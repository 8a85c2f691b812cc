//! Plots of deconvolution results as SVG, and one-file HTML reports.
//!
//! | To get | Use |
//! |---|---|
//! | The page of a fit, or one of its plots | [`Report`] |
//! | A map of any numbers or labels of spots | [`TissueMap`] |
//! | A chart | [`Bars`], [`StackedBars`], [`Histogram`], [`Lines`], [`Heatmap`] |
//! | A page of your own | [`Page`] |
//!
//! Every plot is an [`Svg`], which can also be saved as PNG with the feature `png`. A page is one self-contained file
//! that is readable without JavaScript, and all text is escaped.
//!
//! ```
//! use cellmosaic_core::nalgebra::dmatrix;
//! use cellmosaic_core::*;
//! use cellmosaic_report::{Description, Placement, Report};
//!
//! let counts = Counts::from_dense(&dmatrix![30.0, 10.0; 0.0, 20.0], ["a", "b"], ["CD3E", "MS4A1"])?;
//! let spots = Spots::new(counts).with_positions(&Positions::new(dmatrix![0.0, 0.0; 1.0, 0.0], ["a", "b"])?)?;
//! # let signatures = Signatures::new(dmatrix![10.0, 0.0; 0.0, 10.0], ["CD3E", "MS4A1"], ["T", "B"])?;
//! # let cells = Estimate::cells(dmatrix![3.0, 1.0; 0.0, 2.0]);
//! # let fit = Matched::new(&spots, &signatures)?.finish("example", cells, Convergence::exact(), ())?;
//! // `fit` is the result of any method on `spots`.
//! let report = Report::new(&fit, Placement::of(&spots))?;
//! let html = report.html(&Description { title: "Tonsil".into(), ..Description::default() });
//! assert!(html.contains("<h1>Tonsil</h1>"));
//!
//! let svg = report.type_map("T").expect("the spots have positions").to_string();
//! assert!(svg.starts_with("<svg"));
//! # Ok::<(), Error>(())
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "png")]
mod bitmap;
mod chart;
mod color;
mod key;
mod map;
mod page;
mod report;
mod svg;
mod text;

pub use chart::{Bar, Bars, Heatmap, Histogram, Lines, Series, StackedBars};
pub use color::{Color, Ramp};
pub use key::{Category, Shading};
pub use map::{Placement, TissueMap, YAxis};
pub use page::{Figure, Page};
pub use report::{Annotation, Description, Report};
pub use svg::{Canvas, Font, Svg};
pub use text::Unit;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
