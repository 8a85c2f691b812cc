//! `cellmosaic signatures`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::io::ReferenceOptions;
use cellmosaic::pipeline::SignaturesJob;
use clap::Args;

use crate::Result;
use crate::inputs::{Labels, Opening, Recipe};
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic signatures cells.h5ad --out signatures.csv
  cellmosaic signatures atlas.h5ad --keep tissue=lung --batch-key donor_id --out lung.csv";

/// Estimate cell-type signatures (a genes × types table) from labelled single cells
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Labelled single cells, in any format that `inspect` opens
    reference: PathBuf,
    /// The table to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    labels: Labels,
    /// Name the genes by this column of the reference, such as feature_name [default: its row names]
    #[arg(long, value_name = "COLUMN")]
    gene_key: Option<String>,
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    opening: Opening,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let mut job = SignaturesJob::new(self.reference);
        job.recipe = self.recipe.recipe()?;
        job.open = self.opening.into();
        job.gene_key = self.gene_key;
        let Recipe { batch_key, covariate: covariates, .. } = self.recipe;
        job.cells = ReferenceOptions { batch_key, covariates, ..self.labels.into() };
        terminal.wrote(job.run(&self.out, run)?.notes(), &self.out);
        Ok(())
    }
}
