//! `cellmosaic report`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::pipeline::ReportJob;
use clap::Args;

use crate::Result;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic report result --annotations regions.csv --out with-regions.html
  cellmosaic report result --title Tonsil --out tonsil.html

Each column of the table can be mapped, and the composition is given for each of its groups.";

/// Write the report of a result again, with further annotations
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// A folder that `deconvolve` or `merge` wrote
    result: PathBuf,
    /// The page to write
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// A table of annotations, with a row for each spot; may be repeated
    #[arg(long, value_name = "FILE")]
    annotations: Vec<PathBuf>,
    /// The title of the report
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let mut job = ReportJob::new(self.result);
        job.annotations = self.annotations;
        job.title = self.title;
        terminal.wrote(&job.run(&self.out, run)?, &self.out);
        Ok(())
    }
}
