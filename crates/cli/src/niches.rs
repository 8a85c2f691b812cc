//! `cellmosaic niches`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::compare::Niches;
use cellmosaic::pipeline::{NichesJob, OpenedResult};
use clap::Args;

use crate::Result;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic niches result
  cellmosaic niches study --count 6 --neighbours 36 --out study-niches

All slides share one set of niches. niches.csv is a table of annotations, which other commands
take with --annotations.";

/// Find niches of similar composition, and test spatial autocorrelation and neighbourhood enrichment
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The folder that `deconvolve` or `merge` wrote, or its result.h5ad
    result: PathBuf,
    /// The folder to write into
    #[arg(long, short, value_name = "DIR", default_value = "niches")]
    out: PathBuf,
    /// The number of niches [default: the fewest that explain 90% of the variance that 20 explain]
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// The number of nearest spots in a neighbourhood
    #[arg(long, value_name = "N", default_value_t = Niches::default().neighbours)]
    neighbours: usize,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let mut job = NichesJob::default();
        job.niches = Niches { count: self.count, neighbours: self.neighbours };
        let found = job.run(&OpenedResult::read(&self.result)?, &self.out, run)?;
        terminal.conclude(&found.notes, "assigned each fitted spot to a niche", &self.out);
        Ok(())
    }
}
