//! `cellmosaic deconvolve`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::pipeline::{DeconvolveJob, Error, Outcome, Prepared};
use clap::Args;

use crate::Result;
use crate::inputs::{CellTypes, Colocating, Device, Fitting, Opening, Recipe, Slides};
use crate::opened::Listing;
use crate::terminal::Terminal;

const USAGE: &str = "\
cellmosaic deconvolve [OPTIONS] <SPOTS>... --reference <FILE> --out <DIR>
       cellmosaic deconvolve [OPTIONS] <SPOTS>... --signatures <FILE> --out <DIR>
       cellmosaic deconvolve [OPTIONS] <SPOTS>... --markers <FILE> --out <DIR>
       cellmosaic deconvolve [OPTIONS] <SPOTS> --prepared <FILE> --out <DIR>";

const EXAMPLES: &str = "\
Examples:
  cellmosaic deconvolve visium/outs --reference cells.h5ad --out result
  cellmosaic deconvolve left.h5ad right.h5ad --signatures signatures.csv --out both
  cellmosaic deconvolve visium/outs --markers markers.csv --out result
  cellmosaic deconvolve left.h5ad --prepared prepared.h5ad --out left
  cellmosaic deconvolve spots.h5ad --reference atlas.h5ad --keep tissue=lung --batch-key donor_id \\
      --method cell2location --cells-per-spot 8 --set detection_alpha=200 --out result

Several slides are fitted together, each on the genes that it measured, with a graph of neighbours each.
Open report.html in the result first. Beside it are proportions.csv, result.h5ad and run.json.";

/// The flags whose choices a prepared study has already made.
const PREPARED: [&str; 14] = [
    "method",
    "set",
    "label_key",
    "keep",
    "drop_genes",
    "min_counts",
    "reference_annotations",
    "reference_matrix",
    "reference_genes_in",
    "batch_key",
    "covariate",
    "signature_method",
    "filter_genes",
    "signature_set",
];

/// The flags that choose a method, or describe a reference.
const NOT_WITH_MARKERS: [&str; 10] = [
    "method",
    "label_key",
    "labelled",
    "reference_annotations",
    "reference_matrix",
    "reference_genes_in",
    "covariate",
    "signature_method",
    "filter_genes",
    "signature_set",
];

/// Estimate the proportion of each cell type in each spot
#[derive(Args)]
#[command(after_help = EXAMPLES, override_usage = USAGE, mut_group("source", |group| group.required(false)))]
pub(crate) struct Arguments {
    /// The folder to write into
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    slides: Slides,
    /// The name of the slide, in the report and in a later merge
    #[arg(long, value_name = "NAME", conflicts_with = "samples")]
    slide_name: Option<String>,
    /// The title of the report [default: the name of the slide or of its file]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    #[command(flatten)]
    cell_types: CellTypes,
    /// A table of marker genes, with the columns type and gene, in place of a reference; the method is CARD-free
    #[arg(long, value_name = "FILE", group = "source", conflicts_with_all = NOT_WITH_MARKERS, help_heading = "Cell types")]
    markers: Option<PathBuf>,
    /// A file from `cellmosaic prepare`, which also sets the method, its settings and the seed
    #[arg(long, value_name = "FILE", group = "source", conflicts_with_all = PREPARED, help_heading = "Cell types")]
    prepared: Option<PathBuf>,
    /// Other spots whose composition is known, as training data for the methods that use them
    #[arg(long, value_name = "FILE", requires = "labelled_truth", help_heading = "Cell types")]
    labelled: Option<PathBuf>,
    /// The true composition of those spots: a spots × types table of cell numbers or proportions
    #[arg(long, value_name = "FILE", requires = "labelled", help_heading = "Cell types")]
    labelled_truth: Option<PathBuf>,
    #[command(flatten)]
    fitting: Fitting,
    /// Where to run; only Tangram with single cells uses a GPU [default: cpu]
    #[arg(long, value_name = "NAME", help_heading = "Method")]
    device: Option<Device>,
    #[command(flatten)]
    colocating: Colocating,
    /// Also write each type's expected expression in each spot (cell2location and GNN-C2L)
    #[arg(long, help_heading = "Further results")]
    expression: bool,
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    opening: Opening,
    #[command(flatten)]
    listing: Listing,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let mut job = if let Some(path) = &self.prepared {
            let prepared = Prepared::read(path)?;
            let method = prepared.method()?;
            let mut job = DeconvolveJob::prepared(self.slides.path(), prepared, method);
            job.inputs.open = self.opening.or(&job.inputs.open);
            job
        } else if let Some(markers) = &self.markers {
            let mut job = DeconvolveJob::markers(self.slides.path(), markers, &self.fitting.set)?;
            job.inputs.keep = self.cell_types.labels.keep;
            job.inputs.open = self.opening.into();
            job
        } else if self.cell_types.is_empty() {
            let needs = "--reference, --signatures, --markers, --prepared or --set trained=FILE";
            let job = DeconvolveJob::trained(self.slides.path(), self.fitting.method()?);
            let mut job = job.map_err(|_| Error::Needs { asked: "deconvolve", needs })?;
            job.inputs.open = self.opening.into();
            job
        } else {
            let mut job = DeconvolveJob::new(self.cell_types.request(self.slides.path(), self.opening));
            job.method = self.fitting.method()?;
            job.signatures = self.recipe.add_to(&mut job.inputs)?;
            job
        };
        if let Some(device) = self.device {
            job.method = job.method.on(device.into())?;
        }
        job.colocation = self.colocating.settings()?;
        job.expression = self.expression;
        job.slide_name = self.slide_name;
        job.title = self.title;
        job.inputs.labelled = self.labelled.zip(self.labelled_truth);
        self.slides.add_to(&mut job.inputs, terminal)?;
        let outcome = job.run(&self.out, run)?;
        summarise(&outcome, &self.out, terminal);
        self.listing.print(&outcome.opened, terminal)
    }
}

pub(crate) fn summarise(Outcome { fit, record, .. }: &Outcome, out: &std::path::Path, terminal: &Terminal) {
    let (method, seconds) = (&record.method, record.effort.as_ref().map_or(0.0, |effort| effort.seconds));
    let (fitted, all, types) = (fit.composition.fitted_spots().len(), fit.composition.status.len(), record.types.len());
    terminal.conclude(
        &fit.notes,
        format_args!("{method} fitted {fitted} of {all} spots with {types} cell types in {seconds:.1} s"),
        out,
    );
}
