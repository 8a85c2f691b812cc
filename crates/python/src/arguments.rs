//! Python's arguments as the libraries' requests.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use cellmosaic::Table;
use cellmosaic::io::{Held, OpenOptions, ReferenceOptions, Request, Slide, Source};
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::pipeline::Setting;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::tree::{InMemory, Nodes, to_vec};
use crate::work::OrRaise;

/// A data frame of numbers: its values column by column, its index and its columns.
#[derive(FromPyObject)]
struct Frame(Py<PyAny>, Vec<String>, Vec<String>);

/// What `cellmosaic._inputs` gathers. An object in memory stands under a path of its own, such as `<spots>`.
#[derive(FromPyObject)]
pub(crate) struct Inputs {
    trees: Vec<Nodes>,
    tables: BTreeMap<PathBuf, Frame>,
    pub(crate) options: Options,
}

#[derive(FromPyObject)]
pub(crate) struct Options {
    pub(crate) spots: Option<PathBuf>,
    pub(crate) slides: Vec<(Option<String>, PathBuf)>,
    pub(crate) reference: Option<PathBuf>,
    pub(crate) signatures: Option<PathBuf>,
    pub(crate) markers: Option<PathBuf>,
    pub(crate) truth: Option<PathBuf>,
    labelled: Option<PathBuf>,
    labels: Option<PathBuf>,
    label_key: String,
    layer: Option<String>,
    reference_layer: Option<String>,
    pub(crate) library_key: Option<String>,
    batch_key: Option<String>,
    covariates: Vec<String>,
    cells_per_spot: Option<String>,
    keep: Vec<String>,
    drop_genes: Vec<String>,
    min_counts: Option<u64>,
    bin_size: Option<u32>,
    region: Option<String>,
}

impl Inputs {
    pub(crate) fn split(self, py: Python<'_>) -> PyResult<(Held, Options)> {
        let mut held = Held::default();
        for nodes in self.trees {
            held.add_anndata(Arc::new(InMemory(Arc::new(nodes))));
        }
        for (path, Frame(values, rows, columns)) in self.tables {
            let values = DMatrix::from_vec(rows.len(), columns.len(), to_vec(values.bind(py))?);
            held.add_table(path, Table::new(values, rows, columns).or_raise()?);
        }
        Ok((held, self.options))
    }
}

pub(crate) fn required<T: Clone>(value: &Option<T>, name: &str) -> PyResult<T> {
    value.clone().ok_or_else(|| PyValueError::new_err(format!("the argument `{name}` is needed")))
}

pub(crate) fn settings(changes: &[String]) -> PyResult<Vec<Setting>> {
    changes.iter().map(|change| change.parse::<Setting>().or_raise()).collect()
}

impl Options {
    pub(crate) fn source(&self) -> Option<Source> {
        self.reference.clone().map(Source::Reference).or(self.signatures.clone().map(Source::Signatures))
    }

    pub(crate) fn open(&self, held: &Held) -> PyResult<OpenOptions> {
        let region =
            self.region.as_deref().map(str::parse).transpose().map_err(|error: cellmosaic::Error| error).or_raise()?;
        let (matrix, held) = (self.layer.clone(), held.clone());
        Ok(OpenOptions { matrix, bin_size: self.bin_size, region, held, ..OpenOptions::default() })
    }

    pub(crate) fn open_source(&self, held: &Held) -> OpenOptions {
        let (matrix, annotations) = (self.reference_layer.clone(), self.labels.clone());
        OpenOptions { matrix, annotations, held: held.clone(), ..OpenOptions::default() }
    }

    pub(crate) fn cells(&self) -> PyResult<ReferenceOptions> {
        let refuse = |error: &dyn std::fmt::Display| PyValueError::new_err(format!("`keep`: {error}"));
        Ok(ReferenceOptions {
            label_key: self.label_key.clone(),
            batch_key: self.batch_key.clone(),
            covariates: self.covariates.clone(),
            keep: self.keep.iter().map(|keep| keep.parse().map_err(|error| refuse(&error))).collect::<PyResult<_>>()?,
            ..ReferenceOptions::default()
        })
    }

    pub(crate) fn request(&self, source: Source, held: &Held) -> PyResult<Request> {
        let ReferenceOptions { label_key, batch_key, covariates, keep, .. } = self.cells()?;
        let mut slides = Slide::named_after(&Vec::from_iter(self.slides.iter().map(|(_, path)| path.clone())));
        slides
            .iter_mut()
            .zip(&self.slides)
            .for_each(|(slide, (name, _))| slide.name = name.clone().unwrap_or(slide.name.clone()));
        let refuse = |error: &dyn std::fmt::Display| PyValueError::new_err(format!("`cells_per_spot`: {error}"));
        Ok(Request {
            slides,
            open: self.open(held)?,
            source_open: self.open_source(held),
            labelled: self.labelled.clone().zip(self.truth.clone()),
            label_key,
            slide_key: self.library_key.clone(),
            batch_key,
            covariates,
            keep,
            drop_genes: self.drop_genes.clone(),
            min_counts: self.min_counts,
            cells_per_spot: self
                .cells_per_spot
                .as_deref()
                .map(|cells| cells.parse().map_err(|error| refuse(&error)))
                .transpose()?,
            ..Request::new(required(&self.spots, "spots")?, source)
        })
    }

    /// The arguments that name a column, each with that column.
    pub(crate) fn columns(&self) -> Vec<(&'static str, String)> {
        let single = [
            ("library_key", &self.library_key),
            ("batch_key", &self.batch_key),
            ("cells_per_spot", &self.cells_per_spot),
        ];
        let single = single.into_iter().filter_map(|(argument, column)| Some((argument, column.clone()?)));
        let covariates = self.covariates.iter().map(|column| ("covariates", column.clone()));
        single.chain(covariates).chain([("label_key", self.label_key.clone())]).collect()
    }
}
