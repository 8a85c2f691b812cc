//! Flags that several commands share.

use std::path::PathBuf;

use cellmosaic::io::{GenesIn, Keep, OpenOptions, ReferenceOptions, Request, Source};
use cellmosaic::pipeline::{Estimator, Setting, SignatureRecipe};
use clap::{Args, ValueEnum};

use crate::Result;

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub(crate) struct Opening {
    /// Which matrix of the file: X, layers/NAME, raw/X or a genome [default: the one that holds counts]
    #[arg(long, value_name = "NAME")]
    matrix: Option<String>,
    /// The size of Visium HD bins, in µm [default: 8]
    #[arg(long, value_name = "SIZE")]
    bin_size: Option<u32>,
    /// Which way round a table lies [default: found from its names]
    #[arg(long, value_name = "rows|columns")]
    genes_in: Option<GenesIn>,
    /// A table of positions (name, x, y and perhaps z), joined by name
    #[arg(long, value_name = "FILE")]
    positions: Option<PathBuf>,
    /// A table of further columns, such as labels, joined by name
    #[arg(long, value_name = "FILE")]
    annotations: Option<PathBuf>,
}

impl From<Opening> for OpenOptions {
    fn from(Opening { matrix, bin_size, genes_in, positions, annotations }: Opening) -> Self {
        Self { matrix, bin_size, genes_in, positions, annotations }
    }
}

#[derive(Args)]
pub(crate) struct Labels {
    /// The column that holds each cell's type
    #[arg(long, value_name = "COLUMN", default_value = "cell_type")]
    pub(crate) label_key: String,
    /// Use only the rows with this value; repeat it for alternatives, or for other columns
    #[arg(long, value_name = "COLUMN=VALUE")]
    pub(crate) keep: Vec<Keep>,
}

impl From<Labels> for ReferenceOptions {
    fn from(Labels { label_key, keep }: Labels) -> Self {
        Self { label_key, keep, ..Self::default() }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Cell types")]
pub(crate) struct CellTypes {
    /// Labelled single cells, in any format that `inspect` opens
    #[arg(long, value_name = "FILE", required_unless_present = "signatures", conflicts_with = "signatures")]
    reference: Option<PathBuf>,
    /// A table of each type's mean counts per cell
    #[arg(long, value_name = "FILE")]
    signatures: Option<PathBuf>,
    #[command(flatten)]
    labels: Labels,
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
    /// A column of another technical effect in the reference, such as the assay; may be repeated
    #[arg(long, value_name = "COLUMN")]
    pub(crate) covariate: Vec<String>,
    /// How cells are summarised [default: regression if the reference has batches or covariates, else means]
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
    Means,
    Regression,
    Profiles,
}

impl Recipe {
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
