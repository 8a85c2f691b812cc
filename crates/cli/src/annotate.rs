//! `cellmosaic annotate`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::pipeline::{AnnotateJob, Setting};
use clap::Args;

use crate::Result;
use crate::inputs::{CellTypes, Dropping, Opening};
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic annotate cosmx_export --signatures profiles.csv --out types
  cellmosaic annotate cells.h5ad --reference atlas.h5ad --set prior=flat --out types

The types are in labels.csv. Negative probes, where the input has them, give each cell's background.";

/// Annotate each single cell with its most probable type
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The cells, in any format that `inspect` opens
    cells: PathBuf,
    /// The folder to write into
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// A column that groups cells by other evidence, such as protein stains; each group gets its own prior over the
    /// types
    #[arg(long, value_name = "COLUMN")]
    cohort_key: Option<String>,
    /// Do not adapt the reference to the platform, as in Insitutype: faster, but overconfident, and less accurate
    /// across platforms
    #[arg(long)]
    no_adapt: bool,
    /// Change a setting, as listed by `cellmosaic methods annotate`; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<Setting>,
    #[command(flatten)]
    dropping: Dropping,
    #[command(flatten)]
    cell_types: CellTypes,
    #[command(flatten)]
    opening: Opening,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let mut job = AnnotateJob::new(self.cell_types.request(self.cells, self.opening));
        self.dropping.add_to(&mut job.inputs);
        job.typing = Setting::apply_all(&self.set, job.typing)?;
        (job.cohort_key, job.adapt) = (self.cohort_key, !self.no_adapt);
        terminal.conclude(&job.run(&self.out, run)?.notes, "assigned a type to each cell", &self.out);
        Ok(())
    }
}
