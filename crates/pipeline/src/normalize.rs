//! Putting the samples of a table on one scale.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Error as CoreError, Groups, Names, Note, Run, Table};
use cellmosaic_io::{Measurements, OpenOptions, read_frame, read_measurements};
use cellmosaic_normalize::{GeNorm, Negatives, Profiles, SizeFactors, Stability};
use cellmosaic_normalize::{from_cycles, log2, zeros_as_ones};
use serde::Serialize;
use serde_json::json;

use crate::Result;
use crate::error::concerning;
use crate::output::Destination;
use crate::record::{job_json, path_json};

/// What each sample is divided by.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scaling {
    /// The geometric mean of the genes that geNorm finds most stable.
    #[serde(rename = "genorm")]
    GeNorm {
        /// How the genes are ranked.
        ranking: GeNorm,
        /// How many to use; `None` for the fewest with V(n/n+1) under 0.15.
        best: Option<usize>,
    },
    /// The geometric mean of these genes.
    Housekeeping(Vec<String>),
    /// The upper quartile of its genes.
    Q3,
    /// The geometric mean of the negative probes of each gene's pool.
    Negative,
    /// Its total.
    Total,
    /// Nothing.
    None,
}

/// Normalises a table of expression, as `cellmosaic normalize` does.
///
/// | File | Holds |
/// |---|---|
/// | `normalized.csv` | Genes × samples |
/// | `factors.csv` | What each sample was divided by |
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
    /// The negative probes, besides any known by their names.
    pub negatives: Vec<String>,
    /// A table with a row for each gene and probe, and its column of probe pools.
    pub pools: Option<(PathBuf, String)>,
    /// What to divide each sample by.
    pub scaling: Scaling,
    /// With `Some(c)`, `normalized.csv` holds log₂(x + c).
    pub log_pseudocount: Option<f64>,
    /// The samples' column of types, to make signatures of. Samples with none are left out of them.
    pub label_key: Option<String>,
    /// How to make those signatures.
    pub profiles: Profiles,
}

/// What a [`NormalizeJob`] wrote.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Normalized {
    /// Each table, by the name of its file.
    pub tables: Vec<(&'static str, Table)>,
    /// What was chosen or left out.
    pub notes: Vec<Note>,
}

impl NormalizeJob {
    /// Only `scaling`.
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

        run.report("normalising", 0, 1)?;
        let probes: Names = read.controls.columns().iter().chain(&self.negatives).collect();
        let done = self.normalize(table, &probes, pools.as_ref(), labels.as_deref());
        let mut done = done.map_err(concerning(&[&self.table]))?;
        done.notes.splice(..0, read.notes);

        Destination { folder: out, kind: "normalization", inputs: &read.files }.write(run, |files| {
            for (name, table) in &done.tables {
                files.table(name, if table.rows() == read.genes.rows() { "sample" } else { "gene" }, table)?;
            }
            files.text("normalization.json", &job_json("normalize", self.describe(), &done.notes))
        })?;
        Ok(done)
    }

    fn normalize(
        &self,
        mut table: Table,
        probes: &Names,
        pools: Option<&Groups>,
        labels: Option<&[Option<Cow<'_, str>>]>,
    ) -> cellmosaic_core::Result<Normalized> {
        if let Some(efficiency) = self.cycle_efficiency {
            table = from_cycles(&table, efficiency)?;
        }
        if self.zeros_as_ones {
            table = zeros_as_ones(&table);
        }
        let mut done = Normalized::default();
        let mut genes = self.scale(&table, probes, pools, &mut done)?;
        if let Some(labels) = labels {
            let labelled = Vec::from_iter((0..labels.len()).filter(|&sample| labels[sample].is_some()));
            let types = Groups::from_labels(labels.iter().flatten());
            let signatures = self.profiles.of_table(&genes.select_rows(&labelled), &types)?;
            done.notes.push(Note::info(format!("signatures are made from {} labelled samples", labelled.len())));
            done.notes.extend_from_slice(signatures.notes());
            done.tables.push(("signatures.csv", signatures.table().clone()));
        }
        if let Some(pseudocount) = self.log_pseudocount {
            genes = log2(&genes, pseudocount)?;
        }
        done.tables.push(("normalized.csv", genes.transpose()));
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

    /// The scaled genes of `table`, without its negative `probes`.
    fn scale(
        &self,
        table: &Table,
        probes: &Names,
        pools: Option<&Groups>,
        done: &mut Normalized,
    ) -> cellmosaic_core::Result<Table> {
        let (mut genes, mut negatives) = (table.clone(), None);
        if !probes.is_empty() {
            let (rest, split) = Negatives::split(table, probes, pools)?;
            (genes, negatives) = (rest, Some(split));
        }
        let factors = match &self.scaling {
            Scaling::GeNorm { ranking, best } => {
                let stability = ranking.rank(&genes)?;
                let chosen = stability.best(best.unwrap_or_else(|| enough_genes(&stability, &mut done.notes)))?;
                done.notes.extend(Note::info("housekeeping genes chosen by geNorm").about(&chosen));
                done.tables.push(("genorm.csv", stability.table()));
                Some(SizeFactors::housekeeping(&genes, &chosen)?)
            }
            Scaling::Housekeeping(chosen) => Some(SizeFactors::housekeeping(&genes, &chosen.iter().collect())?),
            Scaling::Q3 => Some(SizeFactors::quantile(&genes, 0.75)?),
            Scaling::Total => Some(SizeFactors::total(&genes)?),
            Scaling::Negative => {
                let negatives = negatives.as_mut().ok_or(CoreError::Empty { what: "negative probes" })?;
                let columns = Vec::from_iter(negatives.factors()?.iter().map(|pool| pool.factors().clone()));
                let pools = negatives.background().levels().columns().clone();
                done.tables.push(("factors.csv", Table::new(DMatrix::from_columns(&columns), genes.rows(), pools)?));
                (genes, *negatives) = negatives.normalize(&genes)?;
                None
            }
            Scaling::None => None,
        };
        if let Some(factors) = factors {
            genes = factors.apply(&genes)?;
            negatives = negatives.map(|negatives| negatives.scaled(&factors)).transpose()?;
            done.tables.push(("factors.csv", factors.table()));
        }
        done.tables.extend(negatives.map(|negatives| ("background.csv", negatives.background().levels().clone())));
        Ok(genes)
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

/// The usual number of genes; or, where the V curve never falls far enough, the number at its lowest point.
fn enough_genes(stability: &Stability, notes: &mut Vec<Note>) -> usize {
    let cutoff = Stability::USUAL_CUTOFF;
    stability.enough_genes(cutoff).unwrap_or_else(|| {
        let lowest = stability.variation().iter().zip(2..).min_by(|left, right| left.0.total_cmp(right.0));
        notes.push(Note::warning(format!("V(n/n+1) never falls under {cutoff}, so its lowest point sets n")));
        lowest.map_or(3, |(_, count)| count.max(3))
    })
}

fn side_by_side(left: &Table, right: &Table) -> cellmosaic_core::Result<Table> {
    let columns: Names = left.columns().iter().chain(right.columns().iter()).collect();
    let values = [left.values().as_slice(), right.values().as_slice()].concat();
    Table::new(DMatrix::from_vec(left.rows().len(), columns.len(), values), left.rows(), columns)
}
