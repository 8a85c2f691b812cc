//! cell2location beside the package.
//!
//! - With no argument: accuracy on every task that the package was run on, and agreement with its 30,000-step fit.
//! - With the path of a task folder: the time of a step and of a whole pass, and agreement with ten times the steps.

use cellmosaic::bayes::{Cell2location, Schedule, Stereoscope};
use cellmosaic::counts::pass::{Family, Pass};
use cellmosaic::eval::score;
use cellmosaic::{Matched, Method, Run, Spots, io};
use cellmosaic_benches::{Result, Results, Task, data_folder, geometric_mean, peers, timed};

const SEEDS: u64 = 3;

fn main() -> Result<()> {
    let results = Results::open("cell2location");
    match std::env::args().nth(1) {
        Some(folder) => speed(&Task::load(&folder)?),
        None => accuracy(&results).and_then(|()| agreement(&results)),
    }
}

/// As the package was run: told the true mean number of cells, where the truth counts cells.
fn spots_of(task: &Task) -> Result<Spots> {
    let told = task.spots_with_mean_cells()?;
    Ok(if told.cells_per_spot().mean() > Some(1.01) { told } else { task.spots.clone() })
}

fn accuracy(results: &Results) -> Result<()> {
    println!("| Task | Package | Ours | Ratio | Steps | Stereoscope |\n|---|---|---|---|---|---|");
    let mut ratios = Vec::new();
    for peer in peers()?.into_iter().filter(|peer| peer.method == "cell2location") {
        let (rmse, steps, stereoscope): (f64, usize, Option<f64>) = results.get_or_run(&peer.task, || {
            let (task, run) = (Task::load(&peer.task)?, Run::default());
            let fit = Cell2location::default().fit(&spots_of(&task)?, task.sources().signatures(), &run)?;
            let stereoscope = task.reference.as_ref().map(|cells| Stereoscope::default().fit(&task.spots, cells, &run));
            let stereoscope = stereoscope.transpose()?.map(|fit| task.score(fit.proportions())).transpose()?;
            Ok((task.score(fit.proportions())?.rmse, fit.convergence.steps, stereoscope.map(|scores| scores.rmse)))
        })?;
        let (ratio, stereoscope) = (rmse / peer.rmse, stereoscope.map_or("–".into(), |rmse| format!("{rmse:.4}")));
        println!("| `{}` | {:.4} | {rmse:.4} | {ratio:.2} | {steps} | {stereoscope} |", peer.task, peer.rmse);
        ratios.push(ratio);
    }
    println!("\nGeometric mean of the ratios: {:.3}", geometric_mean(&ratios));
    Ok(())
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

fn speed(task: &Task) -> Result<()> {
    let (spots, run) = (spots_of(task)?, Run::default());
    let matched = Matched::new(&spots, &task.signatures)?;
    let signatures = matched.signatures().values();
    let pass = Pass::new(matched.counts(), matched.spots().batches(), signatures, Family::NegativeBinomial)?;
    let point = pass.point(0.1);
    let fastest = (0..5).map(|_| timed(|| pass.gradient(&point)).1).fold(f64::INFINITY, f64::min);
    println!("One whole pass: {:.0} ms, in {} phases", 1e3 * fastest, pass.phases());

    let (fit, seconds) = timed(|| Cell2location::default().fit(&spots, &task.signatures, &run));
    let (steps, proportions) = fit.map(|fit| (fit.convergence.steps, fit.composition.proportions))?;
    let (per_step, rmse) = (1e3 * seconds / steps as f64, task.score(&proportions)?.rmse);
    println!("Fit: {seconds:.1} s, {steps} steps of {per_step:.1} ms, RMSE {rmse:.4}");

    let schedule = Schedule { most_steps: 10 * steps, stop_early: false, ..Schedule::default() };
    let longer = Cell2location { schedule, ..Cell2location::default() }.fit(&spots, &task.signatures, &run)?;
    let (correlation, rmse) =
        (score(longer.proportions(), &proportions)?.pearson, task.score(longer.proportions())?.rmse);
    println!("Ten times the steps: correlation {correlation:.4}, RMSE {rmse:.4}");
    Ok(())
}
