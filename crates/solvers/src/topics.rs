//! What NMFreg and SPOTlight share: scaling genes by their spread, and fitting spots to the topics of a reference.

use cellmosaic_core::{Counts, Groups};
use cellmosaic_normalize::{Moments, Transform};
use cellmosaic_numeric::{NnlsBatch, Operator, gram, nnls};
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

/// Which standard deviations scale the spots' genes in [`NmfReg`](crate::NmfReg) and [`Spotlight`](crate::Spotlight).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GeneScaling {
    /// Those of the reference cells, so that a spot's result does not depend on the other spots.
    #[default]
    Reference,
    /// Those of the slide's spots, as in the originals. This removes gene-wise platform effects, but overestimates
    /// types that are rare or absent.
    Slide,
}

/// One over each gene's standard deviation, or 1 for a constant gene.
pub(crate) fn inverse_deviations(counts: &Counts, transform: Transform) -> DVector<f64> {
    let variances = Moments::of(counts, &Groups::single("all", counts.n_rows()), transform).variances;
    variances.column(0).map(inverse_deviation)
}

pub(crate) fn inverse_deviation(variance: f64) -> f64 {
    if variance > 0.0 { variance.sqrt().recip() } else { 1.0 }
}

/// The non-negative weights on genes × topics `topics` of each spot, once its genes are multiplied by `scales`.
pub(crate) fn fit_topics(counts: &Counts, scales: &DVector<f64>, topics: &DMatrix<f64>) -> NnlsBatch {
    let scaled = topics.map_with_location(|gene, _, value| value * scales[gene]);
    nnls(&gram(topics), &counts.matrix().times(&scaled))
}
