//! SpatialDWLS: DWLS on the types that are enriched in each cluster of spots.

mod clusters;
mod enrichment;

use cellmosaic_core::{Error, Extras, Fit, Groups, Matched, Method, Note, Output, OutputData};
use cellmosaic_core::{Result, Run, Sources, Spots, Table, setting};
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::dwls::dampening::{self, LARGEST_DAMPENING, Subsets};
use crate::dwls::reweighting::{Allowed, Design, Problem, SHORTEST_STEP, Schedule, Solution};
use crate::dwls::{check_size, markers, summarise};
use crate::selection::{by_name, counts_in};
use enrichment::Normalised;

/// Where the clusters of [`SpatialDwls`] come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clustering {
    /// Leiden communities among the 15 nearest neighbours in 10 principal components of the marker genes.
    #[default]
    Leiden,
    /// The [batches](Spots::batches) of the spots, which may be any column of labels.
    Batches,
}

/// Runs [`Dwls`](crate::Dwls) twice in each cluster of spots, each time on fewer types.
///
/// Each marker gene belongs to the type that expresses it most. With F a spot's log expression less the slide's,
/// and m and s the mean and deviation of F over the genes, the enrichment (PAGE score) of a type with genes A is
///
/// ```text
/// z = (mean of F over A − m) √|A| / s
/// ```
///
/// The first pass fits the types whose z exceeds 2 somewhere in the cluster, and at least two. The second fits each
/// spot with only the types that got at least one cell's worth of it. Positions are not used.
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
/// - A cluster with one type present is all that type, not all zero.
/// - A type that is highest in fewer than two genes also gets its best markers.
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SpatialDwls {
    /// Where the clusters come from: `leiden`, or `batches` to use the spots' batch labels.
    pub clustering: Clustering,
    /// The resolution of the Leiden clustering; higher gives more clusters.
    pub resolution: f64,
    /// The most marker genes of each type.
    pub markers_per_type: usize,
    /// A type is fitted in a cluster if its enrichment exceeds this in any spot.
    pub least_enrichment: f64,
    /// A type stays in a spot if the first pass gives it at least this share.
    pub least_share: f64,
    /// A fixed dampening j, from 1 to 30, in place of the search.
    pub dampening: Option<u32>,
    /// The most of the way to the weighted solution that one step may go, from 0.2 (as in the original) to 1.
    pub longest_step: f64,
    /// Stop when a fifth of the way to the weighted solution is at most this share of the summed weights.
    pub tolerance: f64,
    /// The most steps for one spot in each pass.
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

/// What [`SpatialDwls`] gives beside the composition.
#[derive(Clone, Debug, PartialEq)]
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
            Output::new("clusters", "The cluster of each spot.", clusters),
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

    fn estimate(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<SpatialDwlsExtras>> {
        self.fit_any(spots, sources, (self.clustering == Clustering::Batches).then(|| spots.batches()), run)
    }
}

impl SpatialDwls {
    /// As [`fit`](Method::fit), with a cluster given for each spot.
    ///
    /// # Errors
    /// As for [`fit`](Method::fit), or unless there is one label a spot.
    pub fn fit_clusters(
        &self,
        spots: &Spots,
        source: impl Into<Sources>,
        clusters: &Groups,
        run: &Run,
    ) -> Result<Fit<SpatialDwlsExtras>> {
        self.check()?;
        Error::check_length("cluster labels", spots.len(), clusters.len())?;
        self.fit_any(spots, &source.into(), Some(clusters), run)
    }

    fn fit_any(
        &self,
        spots: &Spots,
        sources: &Sources,
        clusters: Option<&Groups>,
        run: &Run,
    ) -> Result<Fit<SpatialDwlsExtras>> {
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
        let data = Normalised::new(counts, spots.counts().row_totals().select_rows(matched.spot_indices()));
        let scores = enrichment::scores(&data, &owned);
        let clusters = match clusters {
            Some(clusters) => clusters.select(matched.spot_indices()),
            None => clusters::find(&data, self.resolution, run)?,
        };

        let (slide, members) =
            (Slide { settings: self, data: &data, signatures: &signatures, owned: &owned, run }, clusters.members());
        let fitted = members.par_iter().map(|spots| slide.fit_cluster(spots, &scores)).collect::<Result<Vec<_>>>()?;
        let mut solved: Vec<(usize, Solution)> =
            members.into_iter().flatten().zip(fitted.into_iter().flatten()).collect();
        solved.sort_unstable_by_key(|&(spot, _)| spot);
        let (estimate, convergence) = summarise(&Vec::from_iter(solved.into_iter().map(|(_, solution)| solution)));

        let mut labels = vec![SpatialDwlsExtras::NO_CLUSTER; spots.len()];
        matched.spot_indices().iter().enumerate().for_each(|(spot, &given)| labels[given] = clusters.label(spot));
        let extras =
            SpatialDwlsExtras { clusters: Groups::from_labels(labels), enrichment: matched.spot_type_table(scores)? };
        let mut fit = matched.finish(Self::NAME, estimate, convergence, extras)?;
        fit.notes.push(Note::info(format!("genes fitted: {}; clusters: {}", genes.len(), clusters.n_groups())));
        fit.notes.extend(lists.note);
        Ok(fit)
    }
}

/// What the fits of all clusters share.
struct Slide<'a> {
    settings: &'a SpatialDwls,
    data: &'a Normalised,
    signatures: &'a DMatrix<f64>,
    /// The genes of each type.
    owned: &'a [Vec<usize>],
    run: &'a Run,
}

impl Slide<'_> {
    fn fit_cluster(&self, spots: &[usize], scores: &DMatrix<f64>) -> Result<Vec<Solution>> {
        let highest: Vec<f64> = scores.select_rows(spots).column_iter().map(|scores| scores.max()).collect();
        let mut ranked = highest.clone();
        ranked.sort_by(|first, second| second.total_cmp(first));
        let second = ranked[1.min(ranked.len() - 1)] - 1e-9;
        let enriched: Vec<bool> =
            highest.iter().map(|&score| score > self.settings.least_enrichment || score >= second).collect();
        let first_pass = self.pass(spots, &enriched, None)?;

        let present_in = |solution: &Solution| -> Vec<bool> {
            let largest = solution.weights.iter().copied().fold(0.0, f64::max);
            let least = (self.settings.least_share * solution.weights.iter().sum::<f64>()).min(largest);
            solution.weights.iter().map(|&weight| weight > 0.0 && weight >= least).collect()
        };
        let present: Vec<Vec<bool>> = first_pass.iter().map(present_in).collect();
        let anywhere: Vec<bool> = (0..highest.len()).map(|index| present.iter().any(|types| types[index])).collect();
        if !anywhere.contains(&true) {
            return Ok(first_pass);
        }
        let mut solutions = self.pass(spots, &anywhere, Some(&present))?;
        for ((solution, first), present) in solutions.iter_mut().zip(first_pass).zip(&present) {
            // The present types' own genes may hold no count of this spot.
            if solution.weights.iter().all(|&weight| weight == 0.0) {
                solution.weights =
                    first.weights.iter().zip(present).map(|(weight, &kept)| weight * f64::from(kept)).collect();
            }
        }
        Ok(solutions)
    }

    /// Fits `spots` with the flagged types and their genes, each spot narrowed further to its `present` types.
    fn pass(&self, spots: &[usize], flagged: &[bool], present: Option<&[Vec<bool>]>) -> Result<Vec<Solution>> {
        let indices = |flags: &[bool]| Vec::from_iter((0..flags.len()).filter(|&index| flags[index]));
        let (types, genes) = (indices(flagged), indices(&self.genes_of(flagged)));
        if genes.is_empty() {
            return Ok(vec![Solution { weights: vec![0.0; flagged.len()], steps: 0, converged: true }; spots.len()]);
        }
        let design = Design::new(&self.signatures.select_rows(&genes).select_columns(&types));
        let dampening = self.settings.dampening.unwrap_or_else(|| {
            let mean = self.data.mean(spots).select_rows(&genes);
            dampening::choose(&design, &mean, &Subsets::draw(genes.len(), 100, self.run))
        });
        let narrowed = |present: &Vec<bool>| {
            let own_genes = self.genes_of(present);
            let pick = |flags: &[bool], indices: &[usize]| indices.iter().map(|&index| flags[index]).collect();
            Allowed { types: pick(present, &types), genes: pick(&own_genes, &genes) }
        };
        let problem = |place: usize| Problem {
            mixture: self.data.mean(&spots[place..=place]).select_rows(&genes),
            allowed: present.map(|present| narrowed(&present[place])),
            dampening,
        };
        let schedule = Schedule {
            absolute: 0.0,
            relative: self.settings.tolerance,
            longest_step: self.settings.longest_step,
            max_steps: self.settings.max_steps,
        };
        let mut solutions = design.solve(spots.len(), &problem, schedule, self.run)?;
        for solution in &mut solutions {
            let fitted = std::mem::replace(&mut solution.weights, vec![0.0; flagged.len()]);
            types.iter().zip(fitted).for_each(|(&cell_type, weight)| solution.weights[cell_type] = weight);
        }
        Ok(solutions)
    }

    /// Flags the genes of the flagged types.
    fn genes_of(&self, types: &[bool]) -> Vec<bool> {
        let mut genes = vec![false; self.signatures.nrows()];
        let sets = self.owned.iter().zip(types).filter(|(_, is_flagged)| **is_flagged);
        sets.flat_map(|(set, _)| set).for_each(|&gene| genes[gene] = true);
        genes
    }
}
