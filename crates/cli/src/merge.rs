//! `cellmosaic merge`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::pipeline::MergeJob;
use clap::Args;

use crate::Result;
use crate::inputs::Colocating;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic merge left right --out both
  cellmosaic merge results/slides/* --colocation 6 --out results/merged

Each spot is named SLIDE_SPOT, after the --slide-name of its job or else its folder. The new folder
is a result like any other, with composition_by_slide.csv. Results that were made with different
signatures, methods or settings are refused.";

/// Merge the results of slides that were fitted separately
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Folders that `deconvolve` wrote
    #[arg(required = true, value_name = "DIR")]
    results: Vec<PathBuf>,
    /// The folder to write into
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// A sample sheet, whose other columns become annotations of the slides with matching names
    #[arg(long, value_name = "FILE")]
    samples: Option<PathBuf>,
    /// The title of the report
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Accept results from an earlier version of cellmosaic, which did not record their signatures
    #[arg(long)]
    assume_same_signatures: bool,
    #[command(flatten)]
    colocating: Colocating,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let mut job = MergeJob::new(self.results);
        job.assume_same_signatures = self.assume_same_signatures;
        job.samples = self.samples;
        job.title = self.title;
        job.colocation = self.colocating.settings()?;
        let fit = job.run(&self.out, run)?.fit;

        let (results, spots) = (job.results.len(), fit.composition.status.len());
        let plural = if results == 1 { "" } else { "s" };
        terminal.conclude(&fit.notes, format_args!("merged the {spots} spots of {results} result{plural}"), &self.out);
        Ok(())
    }
}
