//! Normalising the samples of an expression table.

use std::path::{Path, PathBuf};

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Groups, Names, Run, Table};
use cellmosaic_io::{Measurements, OpenOptions, read_frame, read_measurements};
use cellmosaic_normalize::{Normalized, Profiles, Recipe, Scaling};
use serde_json::json;

use crate::Result;
use crate::error::concerning;
use crate::output::{Destination, Files};
use crate::record::{job_json, path_json};

/// Normalises a table of expression, as `cellmosaic normalize` does.
///
/// | File | Holds |
/// |---|---|
/// | `normalized.csv` | Genes × samples |
/// /// | `factors.csv` | The normalisation factor by which each sample was divided |
/// | `genorm.csv` | geNorm's ranking, M and V curve |
/// | `background.csv` | Samples × pools: the mean of the normalised negative probes, if there are any |
/// | `signatures.csv` | Genes × types, with a [`label_key`](Self::label_key) |
/// | `normalization.json` | The settings and notes |
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NormalizeJob {
    /// The table. A missing value stays missing.
    pub table: PathBuf,
    /// How to open it.
    pub open: OpenOptions,
    /// The amplification efficiency, usually 2, if the values are qPCR cycle numbers.
    pub cycle_efficiency: Option<f64>,
    /// Whether to read each 0 as 1, as the GeoMx tools do.
    pub zeros_as_ones: bool,
    /// The names of negative probes, besides any that are recognised automatically.
    pub negatives: Vec<String>,
    /// A table with a row for each gene and probe, and its column of probe pools.
    pub pools: Option<(PathBuf, String)>,
    /// How each sample's normalisation factor is computed.
    pub scaling: Scaling,
    /// A pseudo-count: with `Some(c)`, `normalized.csv` holds log₂(x + c).
    pub log_pseudocount: Option<f64>,
    /// The column that gives each sample's cell type, if signatures are wanted. Unlabelled samples do not enter them.
    pub label_key: Option<String>,
    /// How to make those signatures.
    pub profiles: Profiles,
}

impl NormalizeJob {
    /// A job that applies `scaling` and no other step.
    pub fn new(table: impl Into<PathBuf>, scaling: Scaling) -> Self {
        Self {
            table: table.into(),
            open: OpenOptions::default(),
            cycle_efficiency: None,
            zeros_as_ones: false,
            negatives: Vec::new(),
            pools: None,
            scaling,
            log_pseudocount: None,
            label_key: None,
            profiles: Profiles::default(),
        }
    }

    /// Does the job, and writes into the folder `out`.
    ///
    /// # Errors
    /// If an input cannot be read or scaled, the output cannot be written, or the run is cancelled.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Normalized> {
        run.report("reading", 0, 1)?;
        let mut read = read_measurements(&self.table, &self.open)?;
        let table = side_by_side(&read.genes, &read.controls)?;
        let pools = self.pools_of(table.columns(), &mut read)?;
        let labels = self.label_key.as_ref().map(|key| read.samples.cell_types(key)).transpose()?;

        let mut names = vec!["normalized.csv", "factors.csv", "genorm.csv", "background.csv", "normalization.json"];
        names.extend(labels.is_some().then_some("signatures.csv"));
        let destination = Destination::new(out, "normalization", &read.files, &names, run)?;

        run.report("normalising", 0, 1)?;
        let probes: Names = read.controls.columns().iter().chain(&self.negatives).collect();
        let Self { cycle_efficiency, zeros_as_ones, scaling, log_pseudocount, profiles, .. } = self.clone();
        let done = Recipe { cycle_efficiency, zeros_as_ones, scaling, log_pseudocount, profiles }.apply(
            table,
            &probes,
            pools.as_ref(),
            labels.as_deref(),
        );
        let mut done = done.map_err(concerning(&[&self.table]))?;
        done.notes.splice(..0, read.notes);

        let mut files = destination.open(run)?;
        for (name, table) in &done.tables {
            files.table(name, if table.rows() == read.genes.rows() { "sample" } else { "gene" }, table)?;
        }
        files.write_record("normalization.json", &job_json("normalize", self.describe(), &done.notes))?;
        files.commit()?;
        Ok(done)
    }

    /// The pool of each of `columns`, which are the genes and then the controls of `read`.
    fn pools_of(&self, columns: &Names, read: &mut Measurements) -> Result<Option<Groups>> {
        if let Some((file, key)) = &self.pools {
            let (probes, notes) = read_frame(file)?.aligned(columns)?;
            read.notes.extend(notes);
            read.files.push(file.clone());
            return Ok(Some(probes.groups(key)?));
        }
        let known = read.gene_pools.as_ref().zip(read.control_pools.as_ref());
        let labels = |pools: &Groups| Vec::from_iter((0..pools.len()).map(|column| pools.label(column).to_owned()));
        Ok(known.map(|(genes, controls)| Groups::from_labels([labels(genes), labels(controls)].concat())))
    }

    fn describe(&self) -> serde_json::Value {
        json!({
            "table": path_json(&self.table),
            "cycle_efficiency": self.cycle_efficiency,
            "zeros_as_ones": self.zeros_as_ones,
            "negatives": self.negatives,
            "pools": self.pools.as_ref().map(|(file, key)| (path_json(file), key)),
            "scaling": self.scaling,
            "log_pseudocount": self.log_pseudocount,
            "label_key": self.label_key,
            "profiles": self.profiles,
        })
    }
}

fn side_by_side(left: &Table, right: &Table) -> cellmosaic_core::Result<Table> {
    let columns: Names = left.columns().iter().chain(right.columns().iter()).collect();
    let values = [left.values().as_slice(), right.values().as_slice()].concat();
    Table::new(DMatrix::from_vec(left.rows().len(), columns.len(), values), left.rows(), columns)
}
