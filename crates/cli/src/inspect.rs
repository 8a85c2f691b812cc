//! `cellmosaic inspect`.

use std::path::PathBuf;

use cellmosaic::io::inspect;
use clap::Args;

use crate::Result;
use crate::inputs::Opening;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic inspect visium/outs
  cellmosaic inspect atlas.h5ad --matrix raw/X --json";

/// Describe the matrix in a file or folder, whether or not it holds counts
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// An instrument's folder, .h5ad, Zarr, .rds, a 10x matrix or a table
    path: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    opening: Opening,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal) -> Result {
        let summary = inspect(&self.path, &self.opening.into())?;
        terminal.print(if self.json { serde_json::to_string(&summary)? } else { summary.to_string() })
    }
}
