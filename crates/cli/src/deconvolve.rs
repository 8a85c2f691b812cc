//! `cellmosaic deconvolve`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::bayes::Colocation;
use cellmosaic::io::CellNumbers;
use cellmosaic::pipeline::{ChosenMethod, DEFAULT_METHOD, Deconvolution, Outcome, Setting};
use clap::Args;

use crate::Result;
use crate::inputs::{CellTypes, Opening, Recipe};
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic deconvolve visium/outs --reference cells.h5ad --out result
  cellmosaic deconvolve left.h5ad right.h5ad --signatures signatures.csv --out both
  cellmosaic deconvolve spots.h5ad --reference atlas.h5ad --keep tissue=lung --batch-key donor_id \\
      --method cell2location --cells-per-spot 8 --set detection_alpha=200 --out result

Open report.html in the result first. Beside it are proportions.csv, result.h5ad and run.json.";

/// Find the cell types in each spot
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The spots: an instrument's folder, .h5ad, Zarr, a 10x matrix or a table. Several are fitted together
    #[arg(required = true)]
    spots: Vec<PathBuf>,
    /// The folder to write into
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// One of those listed by `cellmosaic methods`
    #[arg(long, short, value_name = "NAME", default_value = DEFAULT_METHOD)]
    method: String,
    /// Change a setting of the method, as listed by `cellmosaic methods NAME`; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Setting>,
    /// The mean number of cells in a spot, or the column that holds each spot's
    #[arg(long, value_name = "NUMBER|COLUMN", allow_negative_numbers = true)]
    cells_per_spot: Option<CellNumbers>,
    /// The column that says which slide a spot is on
    #[arg(long, value_name = "COLUMN")]
    slide_key: Option<String>,
    /// Other spots whose composition is known, for a method to learn from
    #[arg(long, value_name = "FILE", requires = "labelled_truth")]
    labelled: Option<PathBuf>,
    /// Their spots × types table of cell numbers or proportions
    #[arg(long, value_name = "FILE", requires = "labelled")]
    labelled_truth: Option<PathBuf>,
    /// Also find this many groups of types that occur together
    #[arg(long, value_name = "GROUPS")]
    colocation: Option<usize>,
    /// Change a setting of that analysis; see `cellmosaic methods colocation`
    #[arg(long, value_name = "KEY=VALUE", requires = "colocation")]
    colocation_set: Vec<Setting>,
    /// Also write each type's expected expression in each spot (cell2location only)
    #[arg(long)]
    expression: bool,
    #[command(flatten)]
    cell_types: CellTypes,
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    opening: Opening,
}

impl Arguments {
    pub(crate) fn run(mut self, terminal: &Terminal, run: &Run) -> Result {
        let mut job = Deconvolution::new(self.cell_types.request(self.spots.remove(0), self.opening));
        job.method = ChosenMethod::named(&self.method, &self.set)?;
        job.signatures = self.recipe.recipe()?;
        let colocation =
            |factors| Setting::apply_all(&self.colocation_set, Colocation { factors, ..Colocation::default() });
        job.colocation = self.colocation.map(colocation).transpose()?;
        job.expression = self.expression;
        job.inputs.more_spots = self.spots;
        job.inputs.labelled = self.labelled.zip(self.labelled_truth);
        job.inputs.slide_key = self.slide_key;
        job.inputs.batch_key = self.recipe.batch_key;
        job.inputs.covariates = self.recipe.covariate;
        job.inputs.cells_per_spot = self.cells_per_spot;
        summarise(&job.run(&self.out, run)?, &self.out, terminal);
        Ok(())
    }
}

pub(crate) fn summarise(Outcome { fit, record, .. }: &Outcome, out: &std::path::Path, terminal: &Terminal) {
    terminal.notes(&fit.notes);
    let (method, seconds) = (&record.method, record.effort.as_ref().map_or(0.0, |effort| effort.seconds));
    let (fitted, all, types) = (fit.composition.fitted_spots().len(), fit.composition.status.len(), record.types.len());
    terminal.say(format_args!("{method} fitted {fitted} of {all} spots with {types} cell types in {seconds:.1} s"));
    terminal.say(format_args!("wrote {}; open {}", out.display(), out.join("report.html").display()));
}
