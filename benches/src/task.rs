//! Task folders, and the peers' scores on them.

use std::path::{Path, PathBuf};

use cellmosaic::eval::{Scores, score};
use cellmosaic::{CellsPerSpot, LabelledSpots, Reference, Signatures, Sources, Spots, Table, io};
use serde::Deserialize;

use crate::Result;

/// The folder `data` of `$CELLMOSAIC_DATA`, which holds the tasks and `peers.csv`.
pub fn data_folder() -> Result<PathBuf> {
    let root = std::env::var_os("CELLMOSAIC_DATA").ok_or("set CELLMOSAIC_DATA to the folder that holds `data`")?;
    Ok(Path::new(&root).join("data"))
}

/// One row of `peers.csv`: a method's scores on a task.
#[derive(Clone, Debug, Deserialize)]
#[allow(missing_docs, reason = "the scores are those of `eval::Scores`")]
pub struct Peer {
    pub task: String,
    pub method: String,
    pub rmse: f64,
    pub pearson: f64,
    pub jsd: f64,
    pub auprc: f64,
}

/// The rows of `peers.csv`.
pub fn peers() -> Result<Vec<Peer>> {
    Ok(csv::Reader::from_path(data_folder()?.join("peers.csv"))?.deserialize().collect::<csv::Result<_>>()?)
}

/// The names of the tasks on which `method` has a row in `peers.csv`.
pub fn tasks(method: &str) -> Result<Vec<String>> {
    Ok(peers()?.into_iter().filter(|peer| peer.method == method).map(|peer| peer.task).collect())
}

/// The contents of a task folder.
#[derive(Clone, Debug)]
pub struct Task {
    /// The folder.
    pub folder: PathBuf,
    /// `spots.h5ad`.
    pub spots: Spots,
    /// `signatures.csv`.
    pub signatures: Signatures,
    /// `reference.h5ad`.
    pub reference: Option<Reference>,
    /// `labelled_spots.h5ad` with `labelled_truth.csv`.
    pub labelled: Option<LabelledSpots>,
    /// `truth.csv`, which is for scoring only.
    pub truth: Option<Table>,
}

impl Task {
    /// Loads the task of this name in [`data_folder`], or the task folder at this path if it has a separator.
    pub fn load(name: &str) -> Result<Self> {
        let folder = if name.contains(std::path::is_separator) { name.into() } else { data_folder()?.join(name) };
        let file = |name| Some(folder.join(name)).filter(|path| path.exists());
        let labelled = match file("labelled_spots.h5ad").zip(file("labelled_truth.csv")) {
            Some((spots, truth)) => Some(LabelledSpots::new(io::read_spots(spots)?, &io::read_table(truth)?)?),
            None => None,
        };
        Ok(Self {
            spots: io::read_spots(folder.join("spots.h5ad"))?,
            signatures: io::read_signatures(folder.join("signatures.csv"))?,
            reference: file("reference.h5ad").map(io::read_reference).transpose()?,
            truth: file("truth.csv").map(io::read_table).transpose()?,
            labelled,
            folder,
        })
    }

    /// The reference if there is one, or else the signatures; without the labelled spots.
    pub fn sources(&self) -> Sources {
        self.reference.as_ref().map_or_else(|| Sources::from(&self.signatures), Sources::from)
    }

    /// The spots, told their true mean number of cells as the peers were.
    pub fn spots_with_mean_cells(&self) -> Result<Spots> {
        let mean = self.known_truth()?.values().column_sum().mean();
        Ok(self.spots.clone().with_cells_per_spot(CellsPerSpot::Mean(mean))?)
    }

    /// The scores of `proportions` against the truth.
    pub fn score(&self, proportions: &Table) -> Result<Scores> {
        Ok(score(self.known_truth()?, proportions)?)
    }

    fn known_truth(&self) -> Result<&Table> {
        Ok(self.truth.as_ref().ok_or_else(|| format!("{} has no truth.csv", self.folder.display()))?)
    }
}
