//! `cellmosaic prepare`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::io::SampleSize;
use cellmosaic::pipeline::PrepareJob;
use clap::Args;

use crate::Result;
use crate::inputs::{CellTypes, Fitting, Opening, Recipe, Slides};
use crate::opened::Listing;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic prepare --samples samples.csv --reference atlas.h5ad --out prepared.h5ad
  cellmosaic prepare left.h5ad right.h5ad --reference cells.h5ad --method rctd --out prepared.h5ad

Then fit each slide with `deconvolve SLIDE --prepared FILE`, and join the results with `merge`.
Slides are read one at a time, and one that cannot be used is left out with a warning.";

/// Estimate once what a study's slides have in common: signatures, genes and platform effect
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The .h5ad file to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    slides: Slides,
    /// Estimate the platform effect from at most this many spots, sampled from all the slides
    #[arg(long, value_name = "N", default_value_t = SampleSize::default().most_spots)]
    sample_spots: usize,
    /// Limit that sample to this many non-zero counts, which take 8 bytes each
    #[arg(long, value_name = "N", default_value_t = SampleSize::default().most_values)]
    sample_values: usize,
    #[command(flatten)]
    cell_types: CellTypes,
    #[command(flatten)]
    fitting: Fitting,
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    opening: Opening,
    #[command(flatten)]
    listing: Listing,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let mut job = PrepareJob::new(self.cell_types.request(self.slides.path(), self.opening));
        job.method = self.fitting.method()?;
        job.signatures = self.recipe.add_to(&mut job.inputs)?;
        job.sample = SampleSize { most_spots: self.sample_spots, most_values: self.sample_values };
        self.slides.add_to(&mut job.inputs, terminal)?;
        let prepared = job.run(&self.out, run)?;
        terminal.wrote(&prepared.notes(), &self.out);
        self.listing.print(prepared.source_files(), terminal)
    }
}
