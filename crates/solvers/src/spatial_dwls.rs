//! SpatialDWLS: DWLS on the types that are enriched in each cluster of spots.

mod clusters;
mod enrichment;
mod passes;
mod platform;

use cellmosaic_core::{
    Error, Extras, Fit, Groups, Matched, Merging, Method, Note, NoteKind, Output, OutputData, Share, Splitting, Study,
};
use cellmosaic_core::{Result, Run, Sources, Spots, Table, setting};
use nalgebra::DVector;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::dwls::dampening::LARGEST_DAMPENING;
use crate::dwls::reweighting::{SHORTEST_STEP, Solution};
use crate::dwls::{check_size, markers, summarise};
use crate::selection::{by_name, counts_in};
use clusters::Atlas;
use enrichment::Normalised;
use passes::Slide;
use platform::Cluster;
pub use platform::SpatialDwlsPlatform;

/// Where the clusters of [`SpatialDwls`] come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Clustering {
    /// Leiden communities among the 15 nearest neighbours in 10 principal components of the marker genes.
    #[default]
    Leiden,
    /// The [batches](Spots::batches) of the spots, which may be any column of labels.
    Batches,
}

/// SpatialDWLS: runs [`Dwls`](crate::Dwls) twice in each cluster of spots, each time on fewer types.
///
/// Each marker gene is assigned to the type that expresses it most. Let F be a spot's log fold changes against the
/// slide's mean, and m and s the mean and standard deviation of F over the genes. The enrichment (PAGE score) of a type
/// with marker genes A is
///
/// ```text
/// z = (mean of F over A − m) √|A| / s
/// ```
///
/// The first pass fits the types whose z exceeds `least_enrichment` in some spot of the cluster, and always at least
/// two types. The second refits each spot with only the types whose proportion reached `least_share`. Positions are not
/// used.
///
/// Dong and Yuan 2021, Genome Biology 22:145. No output of the original was available to test against.
///
/// | Setting | Default | Original |
/// |---|---|---|
/// | `clustering` | `leiden` | given, by default Leiden |
/// | `resolution` | 0.4 | chosen beforehand |
/// | `markers_per_type` | 100 | chosen beforehand |
/// | `least_enrichment` | 2 | 2 |
/// | `least_share` | 0.02 | 1 / 50 cells |
/// | `dampening` | searched for each cluster | the same |
/// | `longest_step` | 1 | 0.2 |
/// | `tolerance` | 0.001 of Σx | 0.01, whatever the units |
/// | `max_steps` | 1000 | 1000 |
///
/// # Departures from the original
/// - If only one type is present in a cluster, its proportion is 1, not 0.
/// - A spot is normalised by its total over the genes that the reference has, so other genes do not affect the result.
/// - A type that has the highest expression of fewer than two genes is also assigned its top-ranked markers.
/// - Markers are chosen as in [`Dwls`](crate::Dwls), whose other departures and limit of 400 types apply too.
///
/// ```
/// use cellmosaic_core::{Counts, Groups, Run, Signatures, Spots, nalgebra::dmatrix};
/// use cellmosaic_solvers::SpatialDwls;
///
/// let genes = ["CD3E", "MS4A1"];
/// let signatures = Signatures::new(dmatrix![9.0, 0.0; 0.0, 9.0], genes, ["T", "B"])?;
/// let spots = Spots::new(Counts::from_dense(&dmatrix![30.0, 10.0; 1.0, 99.0], ["a", "b"], genes)?);
/// let clusters = Groups::from_labels(["cortex", "follicle"]);
/// let fit = SpatialDwls::default().fit_clusters(&spots, &signatures, &clusters, &Run::default())?;
/// assert!((fit.proportions().get("a", "T").unwrap() - 0.75).abs() < 1e-9);
/// assert_eq!(fit.proportions().get("b", "B"), Some(1.0));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SpatialDwls {
    /// Where the clusters come from: `leiden`, or `batches` to use the spots' batch labels.
    pub clustering: Clustering,
    /// The resolution of the Leiden clustering; higher gives more clusters.
    pub resolution: f64,
    /// The maximum number of marker genes for each type.
    pub markers_per_type: usize,
    /// A type is fitted in a cluster if its enrichment (the PAGE z-score) exceeds this in any spot of the cluster.
    pub least_enrichment: f64,
    /// A type is kept in a spot's second pass if its proportion in the first is at least this.
    pub least_share: f64,
    /// A fixed dampening constant j, from 1 (plain NNLS) to 30, which caps the gene weights at 2^(j − 1). If unset, j
    /// is chosen for each cluster.
    pub dampening: Option<u32>,
    /// The largest step size, as a fraction of the distance to the reweighted solution, from 0.2 (as in the original)
    /// to 1.
    pub longest_step: f64,
    /// The convergence tolerance: stop when a step of size 0.2 would change the coefficients by at most this fraction
    /// of their sum.
    pub tolerance: f64,
    /// The maximum number of reweighting iterations for one spot in each pass.
    pub max_steps: usize,
}

impl Default for SpatialDwls {
    fn default() -> Self {
        Self {
            clustering: Clustering::default(),
            resolution: 0.4,
            markers_per_type: 100,
            least_enrichment: 2.0,
            least_share: 0.02,
            dampening: None,
            longest_step: 1.0,
            tolerance: 1e-3,
            max_steps: 1000,
        }
    }
}

/// The results of [`SpatialDwls`] other than the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SpatialDwlsExtras {
    /// The cluster of each spot, or [`NO_CLUSTER`](Self::NO_CLUSTER).
    pub clusters: Groups,
    /// Spots × types: the enrichment z.
    pub enrichment: Table,
}

impl SpatialDwlsExtras {
    /// The label of a spot that lies off the tissue or has no counts.
    pub const NO_CLUSTER: &'static str = "(none)";
}

impl Extras for SpatialDwlsExtras {
    fn outputs(&self) -> Vec<Output> {
        let clusters = OutputData::Labels(self.enrichment.rows().clone(), self.clusters.clone());
        vec![
            Output::new("clusters", "The cluster of each spot.", clusters).merged_by(Merging::WithinSlide),
            Output::new("enrichment", "The PAGE score of each type in each spot.", &self.enrichment),
        ]
    }
}

impl Method for SpatialDwls {
    type Spots = Spots;
    type Source = Sources;
    type Extras = SpatialDwlsExtras;
    const NAME: &'static str = "spatial-dwls";
    const CITATION: &'static str = "Dong and Yuan 2021, Genome Biology 22:145";

    fn check(&self) -> Result<()> {
        setting::positive("resolution", self.resolution)?;
        setting::at_least("markers_per_type", self.markers_per_type, 1)?;
        setting::require("least_enrichment", self.least_enrichment, !self.least_enrichment.is_nan(), "a number")?;
        setting::within("least_share", self.least_share, 0.0..=1.0)?;
        setting::within("dampening", self.dampening.unwrap_or(1), 1..=LARGEST_DAMPENING)?;
        setting::within("longest_step", self.longest_step, SHORTEST_STEP..=1.0)?;
        setting::non_negative("tolerance", self.tolerance)?;
        setting::at_least("max_steps", self.max_steps, 1)
    }

    fn splitting(&self) -> Splitting<'_> {
        Splitting::Shares(self)
    }

    fn estimate(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<SpatialDwlsExtras>> {
        Ok(self.fit_any(spots, sources, self.given_clusters(spots), None, run)?.0)
    }
}

impl Share for SpatialDwls {
    type Platform = SpatialDwlsPlatform;

    fn learn_platform(&self, sample: &Spots, sources: &Sources, _: &Study, run: &Run) -> Result<SpatialDwlsPlatform> {
        Ok(self.fit_any(sample, sources, self.given_clusters(sample), None, run)?.1)
    }

    fn estimate_with(
        &self,
        spots: &Spots,
        sources: &Sources,
        platform: &SpatialDwlsPlatform,
        run: &Run,
    ) -> Result<Fit<SpatialDwlsExtras>> {
        Ok(self.fit_any(spots, sources, self.given_clusters(spots), Some(platform), run)?.0)
    }
}

impl SpatialDwls {
    /// As [`fit`](Method::fit), with a cluster given for each spot.
    ///
    /// # Errors
    /// As for [`fit`](Method::fit), or if the number of labels is not the number of spots.
    pub fn fit_clusters(
        &self,
        spots: &Spots,
        source: impl Into<Sources>,
        clusters: &Groups,
        run: &Run,
    ) -> Result<Fit<SpatialDwlsExtras>> {
        self.check()?;
        Error::check_length("cluster labels", spots.len(), clusters.len())?;
        Ok(self.fit_any(spots, &source.into(), Some(clusters), None, run)?.0)
    }

    fn given_clusters<'a>(&self, spots: &'a Spots) -> Option<&'a Groups> {
        (self.clustering == Clustering::Batches).then(|| spots.batches())
    }

    fn fit_any(
        &self,
        spots: &Spots,
        sources: &Sources,
        clusters: Option<&Groups>,
        given: Option<&SpatialDwlsPlatform>,
        run: &Run,
    ) -> Result<(Fit<SpatialDwlsExtras>, SpatialDwlsPlatform)> {
        let matched = Matched::new(spots, sources.signatures())?;
        check_size(&matched)?;
        let (lists, names) = (markers::find(&matched, sources)?, matched.signatures().genes());
        let mut genes = lists.union(self.markers_per_type, names);
        if genes.is_empty() {
            genes = by_name(names, 0..names.len());
        }
        let signatures = matched.signatures().values().select_rows(&genes);
        let owned = enrichment::gene_sets(&signatures, &genes, &lists);
        let counts = counts_in(spots, &matched, &genes);
        let total = |spot| matched.row(spot).map(|(_, count)| f64::from(count)).sum();
        let data =
            Normalised::new(counts, DVector::from_vec((0..matched.n_spots()).into_par_iter().map(total).collect()));
        let types = matched.signatures().types();
        given.map_or(Ok(()), |given| given.check(data.counts.genes(), types))?;
        let own_means = || data.mean(&Vec::from_iter(0..matched.n_spots())).as_slice().to_vec();
        let means = given.map_or_else(own_means, |given| given.means.clone());
        let scores = enrichment::scores(&data, &means, &owned);
        let (clusters, atlas) = match clusters {
            Some(clusters) => (clusters.select(matched.spot_indices()), None),
            None => {
                let known = given.and_then(|given| given.atlas.clone());
                let atlas = known.map_or_else(|| Atlas::learn(&data, self.resolution, run), Ok)?;
                (atlas.assign(&data)?, Some(atlas))
            }
        };

        let (slide, members) =
            (Slide { settings: self, data: &data, signatures: &signatures, owned: &owned, run }, clusters.members());
        let fit_cluster = |(name, spots): (&String, &Vec<usize>)| {
            let known = given.and_then(|given| given.clusters.iter().find(|cluster| cluster.name == *name));
            let mut passes = known.map_or_else(|| slide.plan(spots, &scores), |cluster| cluster.passes.clone());
            Ok((slide.fit_cluster(spots, &mut passes)?, Cluster { name: name.clone(), passes }))
        };
        let filled = clusters.names().par_iter().zip(&members).filter(|(_, spots)| !spots.is_empty());
        let (fitted, plans): (Vec<_>, Vec<_>) = filled.map(fit_cluster).collect::<Result<_>>()?;
        let mut solved: Vec<(usize, Solution)> =
            members.into_iter().flatten().zip(fitted.into_iter().flatten()).collect();
        solved.sort_unstable_by_key(|&(spot, _)| spot);
        let (estimate, convergence) = summarise(&Vec::from_iter(solved.into_iter().map(|(_, solution)| solution)));

        let mut labels = vec![SpatialDwlsExtras::NO_CLUSTER; spots.len()];
        matched.spot_indices().iter().enumerate().for_each(|(spot, &given)| labels[given] = clusters.label(spot));
        let extras =
            SpatialDwlsExtras { clusters: Groups::from_labels(labels), enrichment: matched.spot_type_table(scores)? };
        let mut fit = matched.finish(Self::NAME, estimate, convergence, extras)?;
        fit.notes
            .push(Note::info(NoteKind::GenesUsed, format!("genes fitted: {}; clusters: {}", genes.len(), plans.len())));
        fit.notes.extend(lists.note);
        let (genes, types) = (data.counts.genes().to_vec(), types.to_vec());
        Ok((fit, SpatialDwlsPlatform { genes, types, means, atlas, clusters: plans }))
    }
}
