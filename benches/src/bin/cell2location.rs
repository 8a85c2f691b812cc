//! cell2location beside the package.
//!
//! - With no argument: agreement with its 30,000-step fit.
//! - With the path of a task folder: agreement with ten times the steps.
//! - With `two-stage` and the folder of a large sparse task: agreement with a joint fit of some of its spots.

use cellmosaic::bayes::{Cell2location, Schedule};
use cellmosaic::eval::score;
use cellmosaic::{Method, Run, Spots, io};
use cellmosaic_benches::{Result, Results, Task, data_folder};

const SEEDS: u64 = 3;
/// Few enough spots to be fitted jointly.
const JOINT_SPOTS: usize = 14_000;

fn main() -> Result<()> {
    match Vec::from_iter(std::env::args().skip(1)).as_slice() {
        [] => agreement(&Results::open("cell2location")),
        [mode, folder] if mode == "two-stage" => two_stages(&Task::load(folder)?),
        [folder, ..] => longer_fit(&Task::load(folder)?),
    }
}

/// As the package was run: told the true mean number of cells, where the truth counts cells.
fn spots_of(task: &Task) -> Result<Spots> {
    let told = task.spots_with_mean_cells()?;
    Ok(if told.cells_per_spot().mean() > Some(1.01) { told } else { task.spots.clone() })
}

fn agreement(results: &Results) -> Result<()> {
    let task = Task::load("merfish-mpoa")?;
    let package = io::read_table(data_folder()?.join("../golden/cell2location/merfish-mpoa.csv"))?;
    let defaults = (0..SEEDS).map(|seed| ("default", Schedule::default(), seed));
    for (name, schedule, seed) in defaults.chain([("original", Schedule::original(), 0)]) {
        let correlation: f64 = results.get_or_run(&format!("agreement-{name}-{seed}"), || {
            let method = Cell2location { schedule, ..Cell2location::default() };
            let fit = method.fit(&spots_of(&task)?, task.sources().signatures(), &Run::seeded(seed))?;
            Ok(score(&package, fit.proportions())?.pearson)
        })?;
        println!("Correlation with the package's 30,000 steps, {name} schedule, seed {seed}: {correlation:.4}");
    }
    Ok(())
}

fn longer_fit(task: &Task) -> Result<()> {
    let (spots, run) = (spots_of(task)?, Run::default());
    let fit = Cell2location::default().fit(&spots, &task.signatures, &run)?;
    let (steps, proportions) = (fit.convergence.steps, fit.composition.proportions);
    println!("{steps} steps: RMSE {:.4}", task.score(&proportions)?.rmse);

    let schedule = Schedule { max_steps: 10 * steps, stop_early: false, ..Schedule::default() };
    let longer = Cell2location { schedule, ..Cell2location::default() }.fit(&spots, &task.signatures, &run)?;
    let (correlation, rmse) =
        (score(longer.proportions(), &proportions)?.pearson, task.score(longer.proportions())?.rmse);
    println!("Ten times the steps: correlation {correlation:.4}, RMSE {rmse:.4}");
    Ok(())
}

fn two_stages(task: &Task) -> Result<()> {
    let spots = spots_of(task)?;
    let rows = Vec::from_iter((0..spots.len()).step_by(spots.len().div_ceil(JOINT_SPOTS)));
    let subset = spots.only(spots.names().select(&rows), spots.counts().genes())?;
    let fit = |spots: &Spots| Cell2location::default().fit(spots, &task.signatures, &Run::default());
    let staged = fit(&spots)?.proportions().select_rows(&rows);
    let joint = fit(&subset)?.composition.proportions;
    let truth = task.truth.as_ref().ok_or("the task has no truth.csv")?;
    let truth = truth.select_rows(&truth.rows().locate(subset.names(), "spots of the truth")?);
    println!("On {} spots:", rows.len());
    println!("Two stages: RMSE {:.4}", score(&truth, &staged)?.rmse);
    println!("Joint: RMSE {:.4}", score(&truth, &joint)?.rmse);
    println!("Correlation between them: {:.4}", score(&joint, &staged)?.pearson);
    Ok(())
}
