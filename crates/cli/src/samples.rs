//! `cellmosaic samples`.

use std::path::PathBuf;

use cellmosaic::io::{Slide, read_samples};
use cellmosaic::{Names, Note, NoteKind};
use clap::Args;

use crate::Result;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic samples samples.csv
  cellmosaic samples samples.xlsx --json

A sample sheet has a row for each slide. Relative paths start from its folder:
  sample,path,positions
  Tonsil 1,runs/A1/outs,
  Tonsil 2,counts.csv,places.csv";

/// Check a sample sheet, and list its slides
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// A table with the columns sample and path, and optionally positions, annotations and columns of your own
    sheet: PathBuf,
    /// Print one JSON list
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal) -> Result {
        let (slides, mut notes) = read_samples(&self.sheet)?;
        let paths =
            slides.iter().flat_map(|slide| [&slide.path].into_iter().chain(&slide.positions).chain(&slide.annotations));
        let absent: Names = paths.filter(|path| !path.exists()).map(|path| path.to_string_lossy()).collect();
        notes.extend(Note::warning(NoteKind::MissingNames, "paths that do not exist").about(&absent));
        terminal.notes(&notes);
        let width = slides.iter().map(|slide| slide.name.chars().count()).max().unwrap_or(0).min(60);
        let line = |slide: &Slide| format!("{:width$}  {}\n", slide.name, slide.path.display());
        terminal.print(if self.json { serde_json::to_string(&slides)? } else { slides.iter().map(line).collect() })
    }
}
