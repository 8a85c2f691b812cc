//! Flags that several commands share.

use std::path::PathBuf;

use cellmosaic::Processor;
use cellmosaic::bayes::Colocation;
use cellmosaic::io::{
    CellNumbers, GenesIn, Keep, OpenOptions, ReferenceOptions, Region, Request, Source, read_samples,
};
use cellmosaic::pipeline::{ChosenMethod, DEFAULT_METHOD, Estimator, Setting, SignatureRecipe};
use clap::{ArgGroup, Args, ValueEnum};

use crate::Result;
use crate::terminal::Terminal;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Device {
    /// The CPU
    Cpu,
    /// A GPU for Tangram with single cells (needs the feature `gpu`); other networks run on the CPU
    Gpu,
}

impl From<Device> for Processor {
    fn from(device: Device) -> Self {
        match device {
            Device::Cpu => Self::Cpu,
            Device::Gpu => Self::Gpu,
        }
    }
}

#[derive(Args)]
pub(crate) struct Slides {
    /// The spots: an instrument's folder, .h5ad, Zarr, a 10x matrix or a table. Give one for each slide
    #[arg(required_unless_present = "samples", conflicts_with = "samples")]
    spots: Vec<PathBuf>,
    /// In place of SPOTS, a sample sheet: a table of slides with the columns sample and path
    #[arg(long, value_name = "FILE")]
    samples: Option<PathBuf>,
    /// The mean number of cells in a spot, or the column that holds each spot's number, such as a nuclei count
    #[arg(long, value_name = "NUMBER|COLUMN", allow_negative_numbers = true)]
    cells_per_spot: Option<CellNumbers>,
    /// The column that says which slide a spot is on, if one file holds several
    #[arg(long, value_name = "COLUMN")]
    slide_key: Option<String>,
    #[command(flatten)]
    dropping: Dropping,
}

#[derive(Args)]
pub(crate) struct Dropping {
    /// Leave these genes out of the spots: names, patterns such as 'RP[LS]*' or MT-, or a file of them
    #[arg(long, value_name = "GENES", value_delimiter = ',')]
    drop_genes: Vec<String>,
    /// Do not fit spots with fewer total counts than this; they still have rows in the result
    #[arg(long, value_name = "N")]
    min_counts: Option<u64>,
}

impl Dropping {
    pub(crate) fn add_to(self, request: &mut Request) {
        request.drop_genes.extend(self.drop_genes.iter().map(|genes| genes.trim().to_owned()));
        request.min_counts = self.min_counts.or(request.min_counts);
    }
}

impl Slides {
    /// The path that stands for them all.
    pub(crate) fn path(&self) -> PathBuf {
        self.samples.iter().chain(&self.spots).next().expect("clap requires one of the two").clone()
    }

    /// Completes a request for [`path`](Self::path), keeping what it has where no flag says otherwise.
    pub(crate) fn add_to(self, request: &mut Request, terminal: &Terminal) -> Result {
        if let Some(sheet) = &self.samples {
            let notes;
            (request.slides, notes) = read_samples(sheet)?;
            terminal.notes_so_far(&notes);
        }
        self.dropping.add_to(request);
        request.more_spots = self.spots.into_iter().skip(1).collect();
        request.slide_key = self.slide_key.or(request.slide_key.take());
        request.cells_per_spot = self.cells_per_spot.or(request.cells_per_spot.take());
        Ok(())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Method")]
pub(crate) struct Fitting {
    /// The method, as listed by `cellmosaic methods`
    #[arg(long, short, value_name = "NAME", default_value = DEFAULT_METHOD)]
    method: String,
    /// Change a setting of the method, as listed by `cellmosaic methods NAME`; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) set: Vec<Setting>,
}

impl Fitting {
    pub(crate) fn method(&self) -> Result<ChosenMethod> {
        Ok(ChosenMethod::named(&self.method, &self.set)?)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Further results")]
pub(crate) struct Colocating {
    /// Also find this many groups of co-located cell types, by NMF as in cell2location
    #[arg(long, value_name = "GROUPS")]
    colocation: Option<usize>,
    /// Change a setting of that analysis; see `cellmosaic methods colocation`
    #[arg(long, value_name = "KEY=VALUE", requires = "colocation")]
    colocation_set: Vec<Setting>,
}

impl Colocating {
    pub(crate) fn settings(&self) -> Result<Option<Colocation>> {
        let of = |factors| Setting::apply_all(&self.colocation_set, Colocation { factors, ..Colocation::default() });
        Ok(self.colocation.map(of).transpose()?)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub(crate) struct Opening {
    /// The matrix to read: X, layers/NAME, raw/X, a genome or a table [default: the one that holds counts]
    #[arg(long, value_name = "NAME")]
    matrix: Option<String>,
    /// The size of Visium HD bins, in µm: any multiple of a stored bin size [default: 8]
    #[arg(long, value_name = "SIZE")]
    bin_size: Option<u32>,
    /// Read only the spots in this rectangle, in the units of the positions
    #[arg(long, value_name = "X0,Y0,X1,Y1", allow_hyphen_values = true)]
    region: Option<Region>,
    /// Whether a table has its genes in rows or in columns [default: inferred from its names]
    #[arg(long, value_name = "rows|columns")]
    genes_in: Option<GenesIn>,
    /// A table of positions (name, x, y and optionally z), joined by name
    #[arg(long, value_name = "FILE")]
    positions: Option<PathBuf>,
    /// A table of further columns, such as labels, joined by name
    #[arg(long, value_name = "FILE")]
    annotations: Option<PathBuf>,
}

impl From<Opening> for OpenOptions {
    fn from(Opening { matrix, bin_size, region, genes_in, positions, annotations }: Opening) -> Self {
        Self { matrix, bin_size, region, genes_in, positions, annotations, ..Self::default() }
    }
}

impl Opening {
    /// These flags, and `earlier` where they are silent.
    pub(crate) fn or(self, earlier: &OpenOptions) -> OpenOptions {
        let (matrix, bin_size) = (self.matrix.clone().or(earlier.matrix.clone()), self.bin_size.or(earlier.bin_size));
        let (region, genes_in) = (self.region.or(earlier.region), self.genes_in.or(earlier.genes_in));
        OpenOptions { matrix, bin_size, region, genes_in, ..self.into() }
    }
}

#[derive(Args)]
pub(crate) struct Labels {
    /// The column that holds each cell's type
    #[arg(long, value_name = "COLUMN", default_value = "cell_type")]
    pub(crate) label_key: String,
    /// Use only the rows with this value, or with COLUMN!=VALUE the rows without it; repeat it to allow more values or
    /// to filter on more columns
    #[arg(long, value_name = "COLUMN=VALUE")]
    pub(crate) keep: Vec<Keep>,
}

impl From<Labels> for ReferenceOptions {
    fn from(Labels { label_key, keep }: Labels) -> Self {
        Self { label_key, keep, ..Self::default() }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Cell types", group(ArgGroup::new("source").required(true)))]
pub(crate) struct CellTypes {
    /// Labelled single cells, in any format that `inspect` opens
    #[arg(long, value_name = "FILE", group = "source")]
    reference: Option<PathBuf>,
    /// A genes × types table of mean counts per cell
    #[arg(long, value_name = "FILE", group = "source")]
    signatures: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) labels: Labels,
    /// A table of the reference's labels, if its own file has none
    #[arg(long, visible_alias = "labels", value_name = "FILE", conflicts_with = "signatures")]
    reference_annotations: Option<PathBuf>,
    /// As --matrix, for the reference
    #[arg(long, value_name = "NAME", conflicts_with = "signatures")]
    reference_matrix: Option<String>,
    /// As --genes-in, for the reference or signatures
    #[arg(long, value_name = "rows|columns")]
    reference_genes_in: Option<GenesIn>,
}

impl CellTypes {
    pub(crate) fn is_empty(&self) -> bool {
        self.reference.is_none() && self.signatures.is_none()
    }

    pub(crate) fn request(self, spots: PathBuf, opening: Opening) -> Request {
        let source = source(self.reference, self.signatures).expect("clap requires one of the two");
        let source_open = OpenOptions {
            matrix: self.reference_matrix,
            genes_in: self.reference_genes_in,
            annotations: self.reference_annotations,
            ..OpenOptions::default()
        };
        let Labels { label_key, keep } = self.labels;
        Request { open: opening.into(), source_open, label_key, keep, ..Request::new(spots, source) }
    }
}

pub(crate) fn source(reference: Option<PathBuf>, signatures: Option<PathBuf>) -> Option<Source> {
    reference.map(Source::Reference).or(signatures.map(Source::Signatures))
}

#[derive(Args)]
#[command(next_help_heading = "Making signatures from a reference")]
pub(crate) struct Recipe {
    /// The column of batches, such as donors
    #[arg(long, value_name = "COLUMN")]
    pub(crate) batch_key: Option<String>,
    /// A column of another technical covariate in the reference, such as the assay; may be repeated
    #[arg(long, value_name = "COLUMN")]
    pub(crate) covariate: Vec<String>,
    /// How signatures are estimated [default: regression if the reference has batches or covariates, else means]
    #[arg(long, value_name = "NAME")]
    signature_method: Option<SignatureMethod>,
    /// Keep only the genes that pass cell2location's filter on the reference
    #[arg(long)]
    filter_genes: bool,
    /// Change a setting of that filter or method, such as profiles.average=median; see `methods signatures`
    #[arg(long, value_name = "KEY=VALUE")]
    signature_set: Vec<Setting>,
}

#[derive(Clone, Copy, ValueEnum)]
enum SignatureMethod {
    /// The mean count of each gene in each type
    Means,
    /// Negative binomial regression, which corrects for batches and covariates
    Regression,
    /// Means or medians, with library size scaling and filters on cells and types
    Profiles,
}

impl Recipe {
    /// Puts the columns into `request`, and gives the rest.
    pub(crate) fn add_to(self, request: &mut Request) -> Result<SignatureRecipe> {
        let recipe = self.recipe();
        (request.batch_key, request.covariates) = (self.batch_key, self.covariate);
        recipe
    }

    pub(crate) fn recipe(&self) -> Result<SignatureRecipe> {
        let estimator = self.signature_method.map(|method| match method {
            SignatureMethod::Means => Estimator::Means,
            SignatureMethod::Regression => Estimator::Regression,
            SignatureMethod::Profiles => Estimator::Profiles,
        });
        let recipe = SignatureRecipe { estimator, filter_genes: self.filter_genes, ..SignatureRecipe::default() };
        Ok(Setting::apply_all(&self.signature_set, recipe)?)
    }
}

/// Reads `5x4`.
pub(crate) fn pair<T: std::str::FromStr>(text: &str) -> std::result::Result<[T; 2], &'static str> {
    let read = |(first, second): (&str, &str)| Some([first.trim().parse().ok()?, second.trim().parse().ok()?]);
    text.split_once('x').and_then(read).ok_or("write two numbers with an x between them, such as 5x4")
}
