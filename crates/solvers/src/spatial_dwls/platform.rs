//! What SpatialDWLS learns from all the spots of a study.

use cellmosaic_core::{Error, Names, Result, setting};
use serde::{Deserialize, Serialize};

use super::clusters::Atlas;
use crate::dwls::dampening::LARGEST_DAMPENING;

/// The mean expression, the clusters, and each cluster's types and dampening, as one fit found them.
///
/// Pass it to [`Method::fit_with`](cellmosaic_core::Method::fit_with) to fit further slides with the same values. It
/// can be serialised with serde for use in another process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpatialDwlsPlatform {
    pub(super) genes: Vec<String>,
    pub(super) types: Vec<String>,
    /// The mean normalised count of each gene.
    pub(super) means: Vec<f64>,
    /// Absent if the clusters were given.
    pub(super) atlas: Option<Atlas>,
    pub(super) clusters: Vec<Cluster>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Cluster {
    pub(super) name: String,
    pub(super) passes: [Plan; 2],
}

/// How one pass treats a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Plan {
    /// Whether each type is fitted.
    pub(super) types: Vec<bool>,
    /// Absent until the pass has been made.
    pub(super) dampening: Option<u32>,
}

impl SpatialDwlsPlatform {
    /// Checks that it is whole, and that it is of these marker genes and types.
    pub(super) fn check(&self, genes: &Names, types: &Names) -> Result<()> {
        if self.genes != **genes || self.types != **types {
            return Err(Error::Unsuitable {
                method: "spatial-dwls",
                cause: "the marker genes or the types are not those of the platform".into(),
                remedy: "use the same reference, settings and genes for every slide".into(),
            });
        }
        Error::check_length("means of the platform", genes.len(), self.means.len())?;
        self.means.iter().try_for_each(|&mean| setting::non_negative("mean of the platform", mean))?;
        for plan in self.clusters.iter().flat_map(|cluster| &cluster.passes) {
            Error::check_length("types of a cluster", types.len(), plan.types.len())?;
            setting::within("dampening of a cluster", plan.dampening.unwrap_or(1), 1..=LARGEST_DAMPENING)?;
        }
        self.atlas.as_ref().map_or(Ok(()), |atlas| atlas.check(genes.len()))
    }
}
