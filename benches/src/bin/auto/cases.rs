//! The tasks, which `benches/auto/tasks.py` writes once, and what each is measured against.

use std::path::{Path, PathBuf};
use std::process::Command;

use cellmosaic::numeric::stats::pearson;
use cellmosaic::solvers::{Dwls, Nnls, Rctd};
use cellmosaic::{DynMethod, Run, Sources, Spots, Table, io};
use cellmosaic_benches::{Result, Results, Task, data_folder};
use rayon::prelude::*;
use serde::Deserialize;

const PANEL_PEERS: [&str; 5] = ["cell2location", "rctd", "flashdeconv", "tangram", "nnls"];
/// The rows of the whole-transcriptome table that are earlier designs of `auto`.
const NOT_PEERS: [&str; 2] = ["auto", "prototype"];

/// One row of the tasks' index.
#[derive(Clone, Deserialize)]
pub(crate) struct Entry {
    pub(crate) name: String,
    /// `transcriptome`, `panel`, `slide` or `simulation`.
    pub(crate) family: String,
    pub(crate) tissue: String,
    /// `given`, or how it was made.
    pub(crate) kind: String,
    folder: PathBuf,
}

pub(crate) struct Case {
    pub(crate) entry: Entry,
    pub(crate) task: Task,
    pub(crate) sources: Sources,
    /// Told their true mean number of cells where it is known, as the peers were.
    pub(crate) spots: Spots,
    /// Spots × columns of evidence, on a real slide.
    evidence: Option<Table>,
    /// The best peer's RMSE, or its agreement with the evidence.
    pub(crate) best_peer: f64,
}

/// The tasks whose entry is `wanted`.
pub(crate) fn load(wanted: impl Fn(&Entry) -> bool) -> Result<Vec<Case>> {
    let folder = Results::open("auto-tasks").folder().to_owned();
    if !folder.join("index.csv").exists() {
        let python = std::env::var_os("CELLMOSAIC_PYTHON").unwrap_or("python3".into());
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("auto/tasks.py");
        if !Command::new(python).arg(script).arg(data_folder()?.join("..")).arg(&folder).status()?.success() {
            return Err("the tasks could not be written; set CELLMOSAIC_PYTHON to a Python with anndata".into());
        }
        crate::simulations::write(&folder)?;
    }
    let mut entries = Vec::new();
    for index in ["index.csv", crate::simulations::INDEX] {
        entries.extend(csv::Reader::from_path(folder.join(index))?.deserialize().collect::<csv::Result<Vec<Entry>>>()?);
    }
    entries.retain(wanted);
    entries.into_par_iter().map(Case::load).collect()
}

impl Case {
    fn load(entry: Entry) -> Result<Self> {
        let task = Task::load(&entry.folder.to_string_lossy())?;
        let evidence = task.truth.is_none().then(|| io::read_table(entry.folder.join("evidence.csv"))).transpose()?;
        let counts_cells = task.truth.as_ref().is_some_and(|truth| truth.values().column_sum().mean() > 1.01);
        let spots = if counts_cells { task.spots_with_mean_cells()? } else { task.spots.clone() };
        let mut case = Self { sources: task.sources(), entry, task, spots, evidence, best_peer: 0.0 };
        case.best_peer = if case.entry.kind == "given" { case.published()? } else { case.ours()? };
        Ok(case)
    }

    /// The set of tasks that it is averaged with.
    pub(crate) fn group(&self) -> String {
        format!("{}, {}", self.entry.family, if self.entry.kind == "given" { "given" } else { "made" })
    }

    pub(crate) fn is_slide(&self) -> bool {
        self.evidence.is_some()
    }

    fn published(&self) -> Result<f64> {
        #[derive(Deserialize)]
        struct Row {
            task: String,
            method: String,
            rmse: Option<f64>,
            #[serde(default)]
            agreement: Option<f64>,
        }
        let is_panel = self.entry.family == "panel";
        let path = data_folder()?.join(if is_panel { "peers.csv" } else { "../sequenced/peers.csv" });
        let mut rows = csv::Reader::from_path(path)?.deserialize().collect::<csv::Result<Vec<Row>>>()?;
        let is_peer =
            |method: &str| if is_panel { PANEL_PEERS.contains(&method) } else { !NOT_PEERS.contains(&method) };
        rows.retain(|row| row.task == self.entry.name && is_peer(&row.method));
        let least_error = rows.iter().filter_map(|row| row.rmse).reduce(f64::min);
        Ok(least_error.or(rows.iter().filter_map(|row| row.agreement).reduce(f64::max)).ok_or("no peer")?)
    }

    /// No package was run on a made task, so its peers are this workspace's RCTD, DWLS and NNLS. Those of a
    /// simulation are its cell2location and a constant guess.
    fn ours(&self) -> Result<f64> {
        Results::open("auto-peers").get_or_run(&self.entry.name, || {
            let error = |method: &dyn DynMethod| {
                let fit = method.fit_dyn(&self.spots, &self.sources, &Run::default()).ok()?;
                Some(self.task.score(fit.proportions()).ok()?.rmse)
            };
            let errors = if self.entry.family == "simulation" {
                let truth = self.task.truth.as_ref().ok_or("no truth")?.row_shares();
                vec![
                    error(&cellmosaic::bayes::Cell2location::default()),
                    Some(truth.values().row_variance().mean().sqrt()),
                ]
            } else {
                vec![error(&Rctd::default()), error(&Dwls::default()), error(&Nnls::default())]
            };
            Ok(errors.into_iter().flatten().reduce(f64::min).ok_or("no peer could fit the task")?)
        })
    }

    /// Pearson's r of each column of evidence with the sum of the types that head it.
    pub(crate) fn agreement(&self, proportions: &Table) -> Result<Vec<(String, f64)>> {
        let evidence = self.evidence.as_ref().ok_or("no evidence")?;
        let of_column = |(index, heading): (usize, &String)| {
            let types = heading.split('|').next().unwrap_or_default().split('+');
            let columns = Vec::from_iter(types.filter_map(|name| proportions.columns().position(name)));
            let sums = proportions.values().select_columns(&columns).column_sum();
            (heading.clone(), pearson(evidence.values().column(index).as_slice(), sums.as_slice()))
        };
        Ok(evidence.columns().iter().enumerate().map(of_column).collect())
    }

    /// The log of the RMSE over the best peer's; on a real slide, the best peer's mean agreement less ours.
    pub(crate) fn loss(&self, proportions: &Table) -> Result<f64> {
        if self.is_slide() {
            let found = self.agreement(proportions)?;
            return Ok(self.best_peer - found.iter().map(|(_, r)| r).sum::<f64>() / found.len() as f64);
        }
        Ok((self.task.score(proportions)?.rmse / self.best_peer).ln())
    }
}
