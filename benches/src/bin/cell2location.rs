//! cell2location beside the package.
//!
//! - With no argument: agreement with its 30,000-step fit.
//! - With the path of a task folder: agreement with ten times the steps.

use cellmosaic::bayes::{Cell2location, Schedule};
use cellmosaic::eval::score;
use cellmosaic::{Method, Run, Spots, io};
use cellmosaic_benches::{Result, Results, Task, data_folder};

const SEEDS: u64 = 3;

fn main() -> Result<()> {
    match std::env::args().nth(1) {
        Some(folder) => longer_fit(&Task::load(&folder)?),
        None => agreement(&Results::open("cell2location")),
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
