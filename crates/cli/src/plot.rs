//! `cellmosaic plot`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::pipeline::{Plot, PlotJob};
use clap::Args;

use crate::Result;
use crate::terminal::Terminal;

const USAGE: &str = "\
cellmosaic plot [OPTIONS] <RESULT> --type <NAME> --out <FILE>
       cellmosaic plot [OPTIONS] <RESULT> <--dominant|--pies|--composition> --out <FILE>";

const EXAMPLES: &str = "\
Examples:
  cellmosaic plot result --type Astrocyte --out astrocytes.png
  cellmosaic plot result --dominant --out dominant.svg
  cellmosaic plot study --composition --by condition --out composition.svg

These are the figures of the report. Maps lie on the tissue image, if the slide had one.";

/// Save one figure of a result, as SVG or PNG
#[derive(Args)]
#[command(after_help = EXAMPLES, override_usage = USAGE)]
pub(crate) struct Arguments {
    /// A folder that `deconvolve` or `merge` wrote
    result: PathBuf,
    /// The file to write, ending in .svg or .png
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    figure: Figure,
    /// Group the composition by `slide`, an annotation, or a column of the sample sheet
    #[arg(long, value_name = "COLUMN", conflicts_with_all = ["cell_type", "markers", "dominant", "pies", "annotation"])]
    by: Option<String>,
    /// A table of further annotations, with a row for each spot; may be repeated
    #[arg(long, value_name = "FILE")]
    annotations: Vec<PathBuf>,
    /// The resolution of a PNG, in dots per inch
    #[arg(long, value_name = "N", default_value_t = 300.0)]
    dpi: f64,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Figure {
    /// Map the proportions of one cell type
    #[arg(long = "type", value_name = "NAME")]
    cell_type: Option<String>,
    /// Map the counts of one cell type's marker genes
    #[arg(long, value_name = "NAME")]
    markers: Option<String>,
    /// Map each spot's most abundant type
    #[arg(long)]
    dominant: bool,
    /// Draw a pie chart for each spot, for up to 5,000 spots
    #[arg(long)]
    pies: bool,
    /// Map an annotation
    #[arg(long, value_name = "COLUMN")]
    annotation: Option<String>,
    /// Chart the mean proportions
    #[arg(long)]
    composition: bool,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let plot = match self.figure {
            Figure { cell_type: Some(name), .. } => Plot::Type(name),
            Figure { markers: Some(name), .. } => Plot::Markers(name),
            Figure { annotation: Some(name), .. } => Plot::Annotation(name),
            Figure { dominant: true, .. } => Plot::Dominant,
            Figure { pies: true, .. } => Plot::Pies,
            _ => Plot::Composition(self.by),
        };
        let mut job = PlotJob::new(self.result, plot);
        job.annotations = self.annotations;
        job.dpi = self.dpi;
        terminal.wrote(&job.run(&self.out, run)?, &self.out);
        Ok(())
    }
}
