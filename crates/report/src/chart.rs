//! Non-spatial charts. Each is a struct of public fields with an `svg` method.

mod axis;
mod bars;
mod heatmap;
mod lines;

pub(crate) use axis::Axis;
pub use bars::{Bar, Bars, StackedBars};
pub use heatmap::Heatmap;
pub use lines::{Histogram, Lines, Series};
