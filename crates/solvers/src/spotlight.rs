//! SPOTlight: regression on topics seeded with marker genes.

mod factorisation;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use cellmosaic_core::{
    Convergence, Error, Estimate, Extras, Fit, Groups, Matched, Method, Note, NoteKind, Output, Role, Splitting,
};
use cellmosaic_core::{Reference, Result, Run, Spots, Table, setting};
use cellmosaic_normalize::{PairwiseAuc, Transform, variable_genes};
use cellmosaic_numeric::{gram, nnls, product, stats};
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::selection::{MarkerLists, by_name, counts_in, spread_by_total};
use crate::topics::{GeneScaling, fit_topics, inverse_deviations};

/// SPOTlight: learns one NMF topic for each type from the reference cells, then regresses each spot's topics on the
/// types' topics.
///
/// X holds the cells' counts of the marker genes, each divided by its standard deviation. It is factorised by
/// non-smooth NMF under the Kullback-Leibler divergence, with W initialised from the markers and H from the labels.
/// With K types, and T the median H of each type, the coefficients x of a spot y are given by
///
/// ```text
/// X ≈ W S H,  S = (1 − θ) I + θ / K      p = NNLS(W, y)      x = NNLS(Tᵀ, p)
/// ```
///
/// Elosua-Bayes et al. 2021, Nucleic Acids Research 49:e50.
///
/// | Setting | Default | Original |
/// |---|---|---|
/// | `markers` | found, by `least_auc` | given |
/// | `least_auc` | 0.8 | 0.8 in its tutorial |
/// | `variable_genes` | 0 | none; 3000 in its tutorial |
/// | `cells_per_type` | 100 | all; subsampled in its tutorial |
/// | `smoothing` (θ) | 0.5 | 0.5 |
/// | `scaling` | `reference` | `slide` |
/// | `least_share` | 0.01 | 0.01 |
/// | `tolerance` | 10⁻⁴ | none |
/// | `max_steps` | 2000 | 2000 |
///
/// # Departures from the original
/// - The original solves with T in place of Tᵀ, which permutes the types unless the cells are sorted.
/// - The factorisation stops when W converges. The original stops when the cells' assignments to topics no longer
///   change, but the initialisation already fixes those.
/// - By default a spot's result does not depend on the other spots. A gene with no variance is left unscaled.
///
/// ```
/// use cellmosaic_core::{Counts, Method, Names, Reference, Run, Spots, nalgebra::dmatrix};
/// use cellmosaic_solvers::Spotlight;
///
/// let cells = dmatrix![9.0, 0.0; 11.0, 0.0; 0.0, 9.0; 0.0, 11.0];
/// let cells = Counts::from_dense(&cells, Names::numbered("cell", 4), ["CD3E", "MS4A1"])?;
/// let reference = Reference::from_labels(cells, ["T", "T", "B", "B"].map(Some))?;
/// let spots = Spots::new(Counts::from_dense(&dmatrix![30.0, 10.0], ["spot"], ["CD3E", "MS4A1"])?);
/// let fit = Spotlight::default().fit(&spots, &reference, &Run::default())?;
/// assert!((fit.proportions().get("spot", "T").unwrap() - 0.75).abs() < 0.01);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Spotlight {
    /// For each type, the weight of each of its marker genes; if empty, markers are found in the reference.
    pub markers: BTreeMap<String, BTreeMap<String, f64>>,
    /// A gene is chosen as a marker if its mean pairwise AUC against the other types is above this. The AUC becomes its
    /// weight.
    pub least_auc: f64,
    /// The number of highly variable genes to add to the markers.
    pub variable_genes: usize,
    /// The maximum number of reference cells of each type, chosen to span the range of library sizes evenly.
    pub cells_per_type: usize,
    /// The smoothing parameter θ of non-smooth NMF, from 0 (plain NMF) to below 1. A larger value gives sparser topics.
    pub smoothing: f64,
    /// Whether the spots' genes are divided by their standard deviations in the reference or on the slide.
    pub scaling: GeneScaling,
    /// Proportions below this are set to 0, except for a spot's largest.
    pub least_share: f64,
    /// The convergence tolerance: stop when an iteration moves at most this fraction of any topic's weight between
    /// genes.
    pub tolerance: f64,
    /// The maximum number of NMF iterations.
    pub max_steps: usize,
}

impl Default for Spotlight {
    fn default() -> Self {
        Self {
            markers: BTreeMap::new(),
            least_auc: 0.8,
            variable_genes: 0,
            cells_per_type: 100,
            smoothing: 0.5,
            scaling: GeneScaling::default(),
            least_share: 0.01,
            tolerance: 1e-4,
            max_steps: 2000,
        }
    }
}

/// The results of [`Spotlight`] other than the composition. Each topic is named after the type that seeded it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SpotlightExtras {
    /// Genes × topics: W.
    pub gene_topics: Table,
    /// Cells used × topics: Hᵀ.
    pub cell_topics: Table,
    /// Types × topics: T.
    pub type_topics: Table,
    /// Spots × topics: p.
    pub spot_topics: Table,
    /// A row for each spot, with the column `residual`: ‖p − Tᵀx‖² / ‖p‖².
    pub residuals: Table,
}

impl Extras for SpotlightExtras {
    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("gene_topics", "The weight of each scaled gene in each topic.", &self.gene_topics),
            Output::new("type_topics", "The median of each topic over the cells of each type.", &self.type_topics),
            Output::new("spot_topics", "The weight of each topic in each spot.", &self.spot_topics),
            Output::new("residuals", "The fraction of each spot's topics that no type explains.", &self.residuals)
                .with_role(Role::Misfit),
        ]
    }
}

impl Method for Spotlight {
    type Spots = Spots;
    type Source = Reference;
    type Extras = SpotlightExtras;
    const NAME: &'static str = "spotlight";
    const CITATION: &'static str = "Elosua-Bayes et al. 2021, Nucleic Acids Research 49:e50";

    fn check(&self) -> Result<()> {
        let mut weights = self.markers.values().flat_map(BTreeMap::values);
        weights.try_for_each(|&weight| setting::within("markers", weight, 1e-9..=1e9))?;
        setting::within("least_auc", self.least_auc, 0.0..=1.0)?;
        setting::at_least("cells_per_type", self.cells_per_type, 1)?;
        setting::require("smoothing", self.smoothing, (0.0..1.0).contains(&self.smoothing), "from 0 to below 1")?;
        setting::within("least_share", self.least_share, 0.0..=1.0)?;
        setting::non_negative("tolerance", self.tolerance)?;
        setting::at_least("max_steps", self.max_steps, 1)
    }

    fn splitting(&self) -> Splitting<'_> {
        if self.scaling == GeneScaling::Reference { Splitting::Apart } else { Splitting::Joint }
    }

    fn estimate(&self, spots: &Spots, reference: &Reference, run: &Run) -> Result<Fit<SpotlightExtras>> {
        let matched = Matched::new(spots, reference.signatures())?;
        reference.labels().names().locate(&self.markers.keys().collect(), "types of the reference")?;
        let (reference, types) = (matched.reference(reference)?, matched.signatures().types());
        let (markers, marker_note) = self.marker_weights(&reference)?;
        let all = reference.counts();
        let mut genes: Vec<usize> = (0..all.n_genes()).filter(|&gene| markers.row(gene).max() > 0.0).collect();
        if self.variable_genes > 0 {
            genes.extend(variable_genes(all, self.variable_genes));
        }
        if self.scaling == GeneScaling::Slide {
            let totals = spots.counts().gene_totals();
            genes.retain(|&gene| totals[matched.gene_indices()[gene]] > 0.0);
        }
        if genes.is_empty() {
            let (cause, remedy) = ("no marker gene has a count".into(), "lower least_auc or set variable_genes".into());
            return Err(Error::Unsuitable { method: Self::NAME, cause, remedy });
        }
        let (genes, totals) = (by_name(all.genes(), genes), all.row_totals());
        let sample = |cells| spread_by_total(cells, totals.as_slice(), all.rows(), self.cells_per_type);
        let used = by_name(all.rows(), reference.labels().members().into_iter().flat_map(sample));
        let (cells, labels) = (all.select(&used, &genes), reference.labels().select(&used));

        let cell_scales = inverse_deviations(&cells, Transform::Raw);
        let factors =
            factorisation::fit(self, &cells, &cell_scales, &markers.select_rows(&genes), labels.codes(), run)?;
        let profiles = type_profiles(&factors.cell_topics, &labels);

        let counts = counts_in(spots, &matched, &genes);
        let spot_scales = match self.scaling {
            GeneScaling::Reference => cell_scales,
            GeneScaling::Slide => inverse_deviations(&counts, Transform::Raw),
        };
        let topics = fit_topics(&counts, &spot_scales, &factors.gene_topics);
        let weights = nnls(&gram(&profiles), &product(&topics.solutions, &profiles));
        let misfit = product(&weights.solutions, &profiles.transpose()) - &topics.solutions;
        let squares = |values: &DMatrix<f64>| values.component_mul(values).column_sum();
        let residuals = squares(&misfit).zip_map(&squares(&topics.solutions), |part, whole| part / whole.max(1e-300));

        let extras = SpotlightExtras {
            gene_topics: Table::new(factors.gene_topics, cells.genes(), types)?,
            cell_topics: Table::new(factors.cell_topics, cells.rows(), types)?,
            type_topics: Table::new(profiles.transpose(), types, types)?,
            spot_topics: matched.spot_table(topics.solutions, types)?,
            residuals: matched
                .spot_table(DMatrix::from_column_slice(residuals.len(), 1, residuals.as_slice()), ["residual"])?,
        };
        let converged = topics.converged.iter().zip(&weights.converged).map(|(first, second)| first & second).collect();
        let estimate = Estimate::cell_weights(self.without_small_shares(weights.solutions)).with_converged(converged);
        let mut fit =
            matched.finish(Self::NAME, estimate, Convergence::after(factors.iterations, factors.converged), extras)?;
        fit.notes.push(Note::info(
            NoteKind::GenesUsed,
            format!("genes fitted: {}; reference cells used: {}", genes.len(), used.len()),
        ));
        fit.notes.extend(marker_note);
        Ok(fit)
    }
}

impl Spotlight {
    /// Genes × types: the weight of each marker, and 0 elsewhere.
    fn marker_weights(&self, reference: &Reference) -> Result<(DMatrix<f64>, Option<Note>)> {
        let signatures = reference.signatures();
        let mut weights = DMatrix::zeros(signatures.n_genes(), signatures.n_types());
        if self.markers.is_empty() {
            let markers = PairwiseAuc { least_auc: self.least_auc }.markers(reference)?;
            let lists = MarkerLists::new(&markers, signatures, |_| true)?;
            for (cell_type, genes) in lists.by_type.iter().enumerate() {
                // A gene that only tops up a list weighs what a gene of no merit would.
                genes.iter().for_each(|&gene| weights[(gene, cell_type)] = 0.5);
                markers.of_type(cell_type).iter().for_each(|marker| weights[(marker.gene, cell_type)] = marker.score);
            }
            return Ok((weights, lists.note));
        }
        let lookup = signatures.genes().lookup();
        for (name, mut column) in signatures.types().iter().zip(weights.column_iter_mut()) {
            for (gene, &weight) in self.markers.get(name).into_iter().flatten() {
                lookup.get(gene.as_str()).into_iter().for_each(|&gene| column[gene] = weight);
            }
            let expected = "a table with a marker of every type among the genes common to the spots and the reference";
            setting::require(
                "markers",
                format_args!("without a usable gene for {name:?}"),
                column.max() > 0.0,
                expected,
            )?;
        }
        Ok((weights, None))
    }

    /// Sets the shares below the threshold to zero, but never a spot's largest.
    fn without_small_shares(&self, mut weights: DMatrix<f64>) -> DMatrix<f64> {
        for mut spot in weights.row_iter_mut() {
            let least = (self.least_share * spot.sum()).min(spot.max());
            spot.apply(|weight| *weight = if *weight < least { 0.0 } else { *weight });
        }
        weights
    }
}

/// Topics × types: each type's median cell, or its mean cell if the medians are all but zero.
fn type_profiles(cell_topics: &DMatrix<f64>, labels: &Groups) -> DMatrix<f64> {
    const NEGLIGIBLE: f64 = 1e-6;
    let mut profiles = DMatrix::zeros(cell_topics.ncols(), labels.n_groups());
    for (mut profile, cells) in profiles.column_iter_mut().zip(labels.members()) {
        let mut topics = cell_topics.select_rows(&cells);
        let means = topics.row_mean_tr();
        profile
            .iter_mut()
            .zip(topics.as_mut_slice().chunks_mut(cells.len()))
            .for_each(|(entry, topic)| *entry = stats::median(topic));
        if profile.sum() < NEGLIGIBLE * means.sum() {
            profile.copy_from(&means);
        }
    }
    profiles
}
