//! From a single-cell reference to signatures.

use std::path::{Path, PathBuf};

use cellmosaic_bayes::{GeneFilter, Regression};
use cellmosaic_core::{Note, NoteKind, Reference, Run, Signatures, Sources};
use cellmosaic_files::OutputFile;
use cellmosaic_io::{Dataset, OpenOptions, ReferenceOptions, Request, Source, open_with, write_table};
use cellmosaic_normalize::Profiles;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::concerning;
use crate::{Error, Result};

/// How the cells of a type are summarised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Estimator {
    /// The mean count of each gene.
    Means,
    /// cell2location's negative binomial [`Regression`], which corrects for batches and covariates.
    Regression,
    /// [`Profiles`]: medians, equal totals, and thresholds on cells and types.
    Profiles,
}

/// How signatures are estimated from a reference. The default keeps every gene.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SignatureRecipe {
    /// The estimator. If unset, it is the regression when the reference has several batches or a covariate, and
    /// otherwise the means.
    pub estimator: Option<Estimator>,
    /// Whether to keep only the genes that pass `filter`.
    pub filter_genes: bool,
    /// The settings of the gene filter.
    pub filter: GeneFilter,
    /// The settings of [`Estimator::Regression`].
    pub regression: Regression,
    /// The settings of [`Estimator::Profiles`].
    pub profiles: Profiles,
}

impl SignatureRecipe {
    fn estimator_for(&self, reference: &Reference) -> Estimator {
        let has_effects = reference.batches().n_groups() > 1 || !reference.covariates().is_empty();
        self.estimator.unwrap_or(if has_effects { Estimator::Regression } else { Estimator::Means })
    }

    /// Returns `reference` with its genes filtered and its signatures estimated.
    ///
    /// # Errors
    /// If a setting is out of range, no gene or type is left, or the run is cancelled.
    pub fn apply(&self, reference: &Reference, run: &Run) -> cellmosaic_core::Result<Reference> {
        let estimator = self.estimator_for(reference);
        let unused = [
            ("filter", !self.filter_genes && self.filter != GeneFilter::default()),
            ("regression", estimator != Estimator::Regression && self.regression != Regression::default()),
            ("profiles", estimator != Estimator::Profiles && self.profiles != Profiles::default()),
        ];
        let unused = unused.iter().filter(|(_, is_unused)| *is_unused);
        let doubts = unused.map(|(step, _)| {
            Note::warning(NoteKind::NotUsed, format!("the settings of {step} are unused, as it is off"))
        });

        let reference = reference.clone().with_notes(doubts);
        let reference = if self.filter_genes { self.filter.apply(&reference)? } else { reference };
        let signatures = match estimator {
            Estimator::Means => return Ok(reference),
            Estimator::Regression => self.regression.fit(&reference, run)?.signatures,
            Estimator::Profiles => self.profiles.of_reference(&reference)?,
        };
        // No estimator can bring back the sizes of cells that were scaled.
        let is_scaled = reference.signatures().scale() == cellmosaic_core::Scale::Relative;
        let signatures = if is_scaled { signatures.with_scale(cellmosaic_core::Scale::Relative) } else { signatures };
        let kept = reference.labels().names().locate(signatures.types(), "types of the reference")?;
        reference.select_types(&kept)?.with_signatures(&signatures)
    }

    /// `sources` with its signatures made anew, if it has a reference.
    pub(crate) fn remake(&self, sources: Sources, run: &Run) -> cellmosaic_core::Result<Sources> {
        let Some(reference) = sources.reference() else { return Ok(sources) };
        let remade = Sources::from(&self.apply(reference, run)?);
        Ok(sources.labelled().cloned().into_iter().fold(remade, Sources::with_labelled))
    }

    /// Refuses steps that need cells, if `inputs` has only signatures.
    pub(crate) fn check(&self, inputs: &Request) -> Result<()> {
        let wants_cells = *self != Self::default() || !inputs.covariates.is_empty();
        if wants_cells && matches!(inputs.source, Source::Signatures(_)) {
            let asked = "a covariate, gene filter or way of making signatures";
            return Err(Error::Needs { asked, needs: "a reference of single cells, not signatures" });
        }
        Ok(())
    }

    /// The steps that apply to `reference`, with their settings.
    pub(crate) fn describe(&self, reference: &Reference) -> Value {
        let estimator = self.estimator_for(reference);
        let settings = match estimator {
            Estimator::Means => json!({}),
            Estimator::Regression => json!(self.regression),
            Estimator::Profiles => json!(self.profiles),
        };
        json!({ "estimator": estimator, "settings": settings, "filter": self.filter_genes.then_some(&self.filter) })
    }
}

/// Reads a reference and writes its signatures as a genes × types table, as `cellmosaic signatures` does.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SignaturesJob {
    /// The labelled cells.
    pub reference: PathBuf,
    /// How to open them.
    pub open: OpenOptions,
    /// Their labels, batches and covariates, and which of them to keep.
    pub cells: ReferenceOptions,
    /// The column that names the genes, if not the row names.
    pub gene_key: Option<String>,
    /// How to summarise them.
    pub recipe: SignatureRecipe,
}

impl SignaturesJob {
    /// A job with the default recipe, which takes the types from the column `cell_type`.
    pub fn new(reference: impl Into<PathBuf>) -> Self {
        let (open, cells, recipe) = Default::default();
        Self { reference: reference.into(), open, cells, gene_key: None, recipe }
    }

    /// Does the job, and writes the file `out`.
    ///
    /// # Errors
    /// If the reference cannot be read or summarised, the file cannot be written, or the run is cancelled.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Signatures> {
        run.report("reading", 0, 1)?;
        let dataset = open_with(&self.reference, &self.open)?;
        let file = OutputFile::new(out, dataset.files(), run)?;
        let signatures = self.summarise(dataset, run)?;
        file.write(run, |path| write_table(path, "gene", signatures.table()))?;
        Ok(signatures)
    }

    /// As [`run`](Self::run), with no file written.
    ///
    /// # Errors
    /// If the reference cannot be read or summarised, or the run is cancelled.
    pub fn make(&self, run: &Run) -> Result<Signatures> {
        self.summarise(open_with(&self.reference, &self.open)?, run)
    }

    fn summarise(&self, mut dataset: Dataset, run: &Run) -> Result<Signatures> {
        if let Some(key) = &self.gene_key {
            dataset.name_genes_by(key)?;
        }
        let reference = self.recipe.apply(&dataset.into_reference(&self.cells)?, run);
        Ok(Signatures::from(&reference.map_err(concerning(&[&self.reference]))?))
    }
}
