//! Spatial statistics.

mod autocorrelation;
mod enrichment;
mod profile;

pub use autocorrelation::{Autocorrelation, Statistic, autocorrelation};
pub use enrichment::{Enrichment, EnrichmentScores};
pub use profile::{DistanceBin, DistanceProfile};
