//! The tasks, and the scores of one fit.

use std::hash::{DefaultHasher, Hash, Hasher};

use cellmosaic::eval::{PseudoSpots, Scores, Tiling, score};
use cellmosaic::{CellsPerSpot, LabelledSpots, Run, Sources, Spots, Table, io};
use cellmosaic_benches::{Result, Results, Task, timed};
use serde::{Deserialize, Serialize};

/// The tasks that have labelled spots from the query's own platform.
pub(crate) const TASKS: [&str; 6] =
    ["ctd-lung", "ctd-lung5", "ctd-kidney", "ctd-liver", "merfish-mpoa", "seqfish-embryo"];
/// The sides of `merfish-mpoa`'s other spots, in µm. Its own are 100.
const OTHER_SIDES: [u32; 2] = [50, 200];

pub(crate) struct Case {
    pub(crate) name: String,
    /// They are told their true mean number of cells, as the peers were.
    pub(crate) spots: Spots,
    /// The reference or signatures, without the labelled spots.
    pub(crate) sources: Sources,
    pub(crate) labelled: LabelledSpots,
    pub(crate) truth: Table,
}

/// One fit.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Measured {
    pub(crate) scores: Scores,
    pub(crate) validation_rmse: Option<f64>,
    pub(crate) seconds: f64,
}

impl Case {
    pub(crate) fn load(name: &str) -> Result<Self> {
        let task = Task::load(name)?;
        let (spots, sources) = (task.spots_with_mean_cells()?, task.sources());
        let (labelled, truth) = task.labelled.zip(task.truth).ok_or("the task has no labelled spots or no truth")?;
        Ok(Self { name: name.into(), spots, sources, labelled, truth })
    }

    /// The six tasks, and then `merfish-mpoa` with both its sections binned anew.
    pub(crate) fn all() -> Result<Vec<Self>> {
        let mut cases = TASKS.into_iter().map(Self::load).collect::<Result<Vec<_>>>()?;
        let task = Task::load("merfish-mpoa")?;
        for side in OTHER_SIDES {
            let bin = |file: &str| -> Result<_> {
                let (cells, typed) =
                    (io::read_spots(task.folder.join(file))?, io::read_reference(task.folder.join(file))?);
                let labels = Vec::from_iter((0..cells.len()).map(|cell| Some(typed.labels().label(cell))));
                let squares = PseudoSpots::new(Tiling::Squares { size: side.into() });
                Ok(squares.bin(&cells.located().ok_or("the cells have no positions")?, &labels, &Run::default())?)
            };
            let (query, known) = (bin("cells.h5ad")?, bin("reference.h5ad")?);
            cases.push(Self {
                name: format!("merfish-{side}um"),
                spots: query.spots.with_cells_per_spot(CellsPerSpot::Mean(query.truth.values().column_sum().mean()))?,
                sources: task.sources(),
                labelled: LabelledSpots::new(known.spots, &known.truth)?,
                truth: query.truth,
            });
        }
        Ok(cases)
    }
}

/// What a fit gives: proportions and its validation error if it has one, or `None` if the task lacks what it needs.
pub(crate) type Answer = Option<(Table, Option<f64>)>;

/// Scores `fit` against `truth`, or reads the result saved for this `task` and `settings`.
pub(crate) fn measure(
    task: &str,
    settings: &str,
    truth: &Table,
    fit: impl FnOnce() -> Result<Answer>,
) -> Result<Option<Measured>> {
    let mut hasher = DefaultHasher::new();
    settings.hash(&mut hasher);
    let label = settings.split(' ').next().unwrap_or_default();
    Results::open("spatialctd").get_or_run(&format!("{task}.{label}.{:016x}", hasher.finish()), || {
        let (answer, seconds) = timed(fit);
        let Some((proportions, validation_rmse)) = answer? else { return Ok(None) };
        Ok(Some(Measured { scores: score(truth, &proportions)?, validation_rmse, seconds }))
    })
}

/// Prints the head of a Markdown table.
pub(crate) fn print_head(first: &str, columns: &[&str]) {
    println!("\n| {first} | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()));
}
