//! Maximum-likelihood cell typing with background. See [`Typing`].

mod background;
mod likelihood;
mod zeros;

pub use background::Background;
use cellmosaic_core::{Error, Extras, Groups, Matched, Names, Note, NoteKind, Output, OutputData, Result, Run};
use cellmosaic_core::{Signatures, Spots, Table, setting};
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use likelihood::Likelihood;

/// The label of a cell that has no count in the genes used, or lies off the tissue.
pub const UNDEFINED: &str = "undefined";
/// A cohort's prior is shrunk towards the overall frequencies with this pseudo-count.
const PRIOR_CELLS: f64 = 100.0;
const LEAST_PRIOR: f64 = 1e-4;
/// The exact model sums over every way to split a count.
const LARGEST_EXACT: u64 = 1_000_000;

/// The prior over a cell's type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Prior {
    /// The frequencies of the maximum-likelihood types in the cell's cohort, or in all cells if there are no cohorts.
    #[default]
    Cohort,
    /// Every type is equally likely.
    Flat,
}

/// How background enters a count; see [`technical`](crate::technical).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Model {
    /// NB(b + sμ, θ).
    #[default]
    Simplified,
    /// Poisson(b) + NB(sμ, θ), on counts rounded to whole numbers, up to 10⁶. It is many times slower.
    Exact,
}

/// Assigns each cell the type with the highest posterior probability.
///
/// This is the supervised model of Danaher et al. 2022 (Insitutype). Cell i has background b_i and signal
/// t_i = Σ_g max(x_ig − b_i, 0). With p_gk the relative expression of gene g in the signature of type k,
///
/// ```text
/// L_ik = Σ_g ln NB(x_ig; b_i + t_i p_gk, θ)
/// ```
///
/// In a cohort of N cells, of which N_k have their maximum likelihood under type k, the prior is
/// (100 f_k + N_k) / (100 + N) + 10⁻⁴, where f_k is the frequency of such cells overall.
///
/// Unlike the original, nothing is rounded, θ may be fractional, a type with no assigned cell keeps its column, ties
/// are broken by name, and empty cells do not enter the prior. The time is proportional to the number of non-zero
/// counts.
///
/// ```
/// use cellmosaic_core::{Counts, Run, Signatures, Spots, nalgebra::dmatrix};
/// use cellmosaic_counts::typing::{Context, Typing};
///
/// let genes = ["CD3E", "MS4A1"];
/// let signatures = Signatures::new(dmatrix![9.0, 0.5; 0.5, 6.0], genes, ["T", "B"])?;
/// let cells = Spots::new(Counts::from_dense(&dmatrix![1.0, 7.0; 0.0, 0.0], ["a", "b"], genes)?);
/// let found = Typing::default().annotate(&cells, &signatures, &Context::default(), &Run::default())?;
/// assert_eq!([found.labels.label(0), found.labels.label(1)], ["B", "undefined"]);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Typing {
    /// The negative binomial size θ, from 0.001 to 10⁶. Default 10.
    pub size: f64,
    /// The prior over types. Default: by cohort.
    pub prior: Prior,
    /// How background enters a count. Default: simplified.
    pub model: Model,
    /// Whether empty cells count towards the first type in the prior, as in the original. Default: no.
    pub count_empty_cells: bool,
}

impl Default for Typing {
    fn default() -> Self {
        Self { size: 10.0, prior: Prior::Cohort, model: Model::Simplified, count_empty_cells: false }
    }
}

/// What is known of the cells besides their counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Context {
    /// Where each cell's background comes from.
    pub background: Background,
    /// Groups of cells that are alike by other evidence, such as stains or neighbourhood.
    pub cohorts: Option<Groups>,
}

/// The result of [`Typing`], with a row for every cell given and a column for every type.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Annotation {
    /// The most probable type of each cell, or [`UNDEFINED`].
    pub labels: Groups,
    /// The posterior probability of that type; 0 if undefined.
    pub confidence: Vec<f64>,
    /// The background of each cell, in counts per gene.
    pub background: Vec<f64>,
    /// Cells × types posterior probabilities. An undefined cell is all zeros.
    pub probabilities: Table,
    /// Cells × types log-likelihoods.
    pub log_likelihoods: Table,
    /// Genes × types mean counts of the cells assigned to each type, less their background. Zero for a type with no
    /// cell.
    pub profiles: Table,
    /// Notes and warnings about the input and the fit.
    pub notes: Vec<Note>,
}

impl Extras for Annotation {
    fn outputs(&self) -> Vec<Output> {
        let cells = self.probabilities.rows();
        let summary = DMatrix::from_vec(cells.len(), 2, [&self.confidence[..], &self.background].concat());
        let summary = Table::new(summary, cells, ["probability", "background"]).expect("there is one row a cell");
        let labels = OutputData::Labels(cells.clone(), self.labels.clone());
        vec![
            Output::new("labels", "The most probable type of each cell.", labels),
            Output::new("cells", "The probability of each cell's type, and its background per gene.", &summary),
            Output::new("probabilities", "The probability of each type for each cell.", &self.probabilities),
            Output::new("log_likelihoods", "Each cell's log-likelihood under each type.", &self.log_likelihoods),
            Output::new("profiles", "The mean counts, less background, of the cells of each type.", &self.profiles),
        ]
    }
}

impl Typing {
    /// Assigns a type to every cell. Genes are matched by name.
    ///
    /// # Errors
    /// If the size is out of range, `context` does not have one valid entry a cell, no cell has a count in a shared
    /// gene, or the run is cancelled.
    pub fn annotate(&self, cells: &Spots, signatures: &Signatures, context: &Context, run: &Run) -> Result<Annotation> {
        self.annotate_with(cells, signatures, context, &|_, _, gap| -gap, run)
    }

    /// As [`annotate`](Self::annotate). `log_odds` takes a cell, a type, and how far the type's log posterior is below the best.
    #[doc(hidden)]
    pub fn annotate_with(
        &self,
        cells: &Spots,
        signatures: &Signatures,
        context: &Context,
        log_odds: &(dyn Fn(usize, usize, f64) -> f64 + Sync),
        run: &Run,
    ) -> Result<Annotation> {
        setting::within("size", self.size, 1e-3..=1e6)?;
        let cohorts = context.cohorts.clone().unwrap_or_else(|| Groups::single("all", cells.len()));
        Error::check_length("cohort labels", cells.len(), cohorts.len())?;
        let matched = Matched::new(cells, signatures)?;
        self.check_counts(cells)?;
        let mut notes = signatures.notes().to_vec();
        let genes_used = format!("genes used: {}, of {} in the cells", matched.n_genes(), cells.counts().n_genes());
        let has_few = matched.n_genes() < 10.max(cells.counts().n_genes().min(signatures.n_genes()) / 10);
        notes.push(if has_few {
            Note::warning(NoteKind::GenesUsed, genes_used + "; that is few")
        } else {
            Note::info(NoteKind::GenesUsed, genes_used)
        });
        let (background, negatives) = context.background.levels(cells, &mut notes)?;
        let types = signatures.types();
        let likelihoods = Likelihood::new(self, cells.counts(), &matched, types.len()).of_cells(&background, run)?;

        // In order of name, so that the first of a tie does not depend on the order of the signatures.
        let mut candidates = matched.type_indices().to_vec();
        candidates.sort_unstable_by_key(|&cell_type| &types[cell_type]);
        let mut is_typed = vec![false; cells.len()];
        matched.spot_indices().iter().for_each(|&cell| is_typed[cell] = true);
        let undefined: Names =
            (0..cells.len()).filter(|&cell| !is_typed[cell]).map(|cell| &cells.names()[cell]).collect();
        notes.extend(
            Note::warning(NoteKind::CellsLeftOut, "cells off the tissue or with no count in those genes, undefined")
                .about(&undefined),
        );
        let silent: Names =
            (0..types.len()).filter(|index| !candidates.contains(index)).map(|index| &types[index]).collect();
        notes.extend(
            Note::warning(NoteKind::TypesLeftOut, "types whose signature is zero in those genes, never called")
                .about(&silent),
        );
        let ln_priors = self.ln_priors(&likelihoods, &candidates, &cohorts, &is_typed);

        let mut probabilities = DMatrix::zeros(types.len(), cells.len());
        let columns = probabilities.as_mut_slice().par_chunks_mut(types.len()).enumerate();
        let call = |(cell, posterior): (usize, &mut [f64])| {
            if !is_typed[cell] {
                return (types.len(), 0.0);
            }
            let score = |cell_type| likelihoods[(cell_type, cell)] + ln_priors[(cell_type, cohorts.codes()[cell])];
            let highest = score(first_best(&candidates, score));
            candidates.iter().for_each(|&index| posterior[index] = log_odds(cell, index, highest - score(index)).exp());
            let best = first_best(&candidates, |cell_type| posterior[cell_type]);
            let total: f64 = posterior.iter().sum();
            posterior.iter_mut().for_each(|probability| *probability /= total);
            (best, posterior[best])
        };
        let (calls, confidence): (Vec<usize>, Vec<f64>) = columns.map(call).unzip();

        let profiles = updated_profiles(cells, types, &calls, &negatives)?;
        Ok(Annotation {
            labels: Groups::from_labels(calls.iter().map(|&call| types.get(call).map_or(UNDEFINED, String::as_str))),
            probabilities: Table::new(by_cell(probabilities), cells.names(), types)?,
            log_likelihoods: Table::new(by_cell(likelihoods), cells.names(), types)?,
            confidence,
            background,
            profiles,
            notes,
        })
    }

    fn check_counts(&self, cells: &Spots) -> Result<()> {
        let mut counts = cells.counts().matrix().data().iter().map(|&count| count as u64);
        match (self.model == Model::Exact).then(|| counts.find(|&count| count > LARGEST_EXACT)).flatten() {
            Some(found) => {
                let (what, remedy) = ("counts of one gene in one cell", "use the simplified model");
                Err(Error::TooLarge { what, found, limit: LARGEST_EXACT, remedy })
            }
            None => Ok(()),
        }
    }

    /// Types × cohorts, from the types × cells likelihoods.
    fn ln_priors(
        &self,
        scores: &DMatrix<f64>,
        candidates: &[usize],
        cohorts: &Groups,
        is_typed: &[bool],
    ) -> DMatrix<f64> {
        let mut tallies = DMatrix::zeros(scores.nrows(), cohorts.n_groups());
        if self.prior == Prior::Flat {
            return tallies;
        }
        for cell in (0..is_typed.len()).filter(|&cell| is_typed[cell] || self.count_empty_cells) {
            let best = if is_typed[cell] { first_best(candidates, |cell_type| scores[(cell_type, cell)]) } else { 0 };
            tallies[(best, cohorts.codes()[cell])] += 1.0;
        }
        let (overall, sizes) = (tallies.column_sum() / tallies.sum(), tallies.row_sum());
        tallies.map_with_location(|cell_type, cohort, cells: f64| {
            ((PRIOR_CELLS * overall[cell_type] + cells) / (PRIOR_CELLS + sizes[cohort]) + LEAST_PRIOR).ln()
        })
    }
}

fn first_best(candidates: &[usize], score: impl Fn(usize) -> f64) -> usize {
    candidates.iter().copied().reduce(|best, next| if score(next) > score(best) { next } else { best }).unwrap_or(0)
}

/// Turns types × cells into cells × types, a cache-sized run of cells at a time.
fn by_cell(by_type: DMatrix<f64>) -> DMatrix<f64> {
    const RUN: usize = 256;
    let (n_types, n_cells) = by_type.shape();
    let mut values = vec![0.0; n_types * n_cells];
    for (run, cells) in by_type.as_slice().chunks(RUN * n_types).enumerate() {
        for cell_type in 0..n_types {
            let targets = values[cell_type * n_cells + run * RUN..].iter_mut();
            targets.zip(cells.chunks_exact(n_types)).for_each(|(target, cell)| *target = cell[cell_type]);
        }
    }
    DMatrix::from_vec(n_cells, n_types, values)
}

/// `calls` are indices into `types`, or one past the last for an undefined cell.
fn updated_profiles(cells: &Spots, types: &Names, calls: &[usize], negatives: &[f64]) -> Result<Table> {
    let groups = Groups::from_codes(calls.to_vec(), Names::numbered("", types.len() + 1))?;
    let totals = cells.counts().group_totals(&groups);
    let mut profiles = DMatrix::zeros(totals.nrows(), types.len());
    for (members, totals) in groups.members().iter().zip(totals.column_iter()) {
        if calls[members[0]] < types.len() {
            let background: f64 = members.iter().map(|&cell| negatives[cell]).sum();
            let profile = totals.map(|total| (total - background).max(0.0) / members.len() as f64);
            profiles.set_column(calls[members[0]], &profile);
        }
    }
    Table::new(profiles, cells.counts().genes(), types)
}
