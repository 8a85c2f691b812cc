//! The figures of `docs/locnet-destvi-tangram.md`.
//!
//! Usage: `from_cells accuracy | pellets | speed`.

use cellmosaic::eval::{Comparison, score};
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::neural::{DestVi, LocNet, Tangram, TangramMode};
use cellmosaic::normalize::{Average, GeNorm, Profiles, SizeFactors};
use cellmosaic::solvers::{LogNormal, Nnls};
use cellmosaic::{Counts, DynMethod, Error, Groups, Method, Reference, Run, Spots, Table, io};
use cellmosaic_benches::{Result, Results, Task, data_folder, peers, timed};

const SLIDES: [&str; 2] = ["merfish-mpoa", "seqfish-embryo"];

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("accuracy") => accuracy(),
        Some("pellets") => pellets(),
        Some("speed") => speed(),
        _ => Err("usage: from_cells accuracy | pellets | speed".into()),
    }
}

/// The RMSE of `method`, or a blank if the task has no single cells for it.
fn rmse(label: &str, method: &dyn DynMethod, name: &str, task: &Task) -> Result<String> {
    let rmse = Results::open("from_cells").get_or_run(&format!("{name}-{label}"), || {
        match method.fit_dyn(&task.spots, &task.sources(), &Run::default()) {
            Err(Error::MissingInput { .. }) => Ok(None),
            fit => Ok(Some(task.score(fit?.proportions())?.rmse)),
        }
    })?;
    Ok(rmse.map_or(String::new(), |rmse| format!("{rmse:.4}")))
}

fn accuracy() -> Result<()> {
    println!("| Task | Constant guess | Tangram 1.0.4 | `tangram` | Ratio | `locnet` | Profiles held | `destvi` |");
    println!("|---|---|---|---|---|---|---|---|");
    for peer in peers()?.iter().filter(|peer| peer.method == "tangram") {
        let (name, task) = (&peer.task, Task::load(&peer.task)?);
        let truth = task.truth.as_ref().ok_or("the task has no truth")?;
        let constant = Comparison::new(truth, truth)?.constant_guess().scores().rmse;
        let tangram = rmse("tangram", &Tangram::default(), name, &task)?;
        let ratio = tangram.parse::<f64>()? / peer.rmse;
        let locnet = rmse("locnet", &LocNet::default(), name, &task)?;
        let held = rmse("held", &LocNet { profile_rate: 0.0, ..LocNet::default() }, name, &task)?;
        let destvi = rmse("destvi", &DestVi::default(), name, &task)?;
        println!(
            "| {name} | {constant:.4} | {:.4} | {tangram} | {ratio:.2} | {locnet} | {held} | {destvi} |",
            peer.rmse
        );
    }

    let (name, task) = (SLIDES[0], Task::load(SLIDES[0])?);
    let task = Task { spots: task.spots_with_mean_cells()?, ..task };
    for (label, mode) in [("cells", TangramMode::Cells), ("constrained", TangramMode::Constrained)] {
        println!("\n{name}, {label} mode: {}", rmse(label, &Tangram { mode, ..Tangram::default() }, name, &task)?);
    }
    Ok(())
}

/// Section 5.2.2 of Venegas (2024): two cell lines mixed in known proportions, with pure regions as the reference.
fn pellets() -> Result<()> {
    let folder = data_folder()?.join("geomx-pellets/raw");
    let (raw, probes) = (io::read_table(folder.join("counts.csv"))?, io::read_frame(folder.join("probes.csv"))?);
    let is_negative = probes.select(&probes.rows().locate(raw.columns(), "probes")?).numbers("is.neg")?;
    let raw = raw.select_columns(&Vec::from_iter((0..is_negative.len()).filter(|&probe| is_negative[probe] == 0.0)));
    let housekeeping = GeNorm { candidates: Some(50), ..GeNorm::default() }.rank(&raw)?.best(27)?;
    let expression = SizeFactors::housekeeping(&raw, &housekeeping)?.apply(&raw)?;
    let counts = Counts::from_dense(expression.values(), expression.rows(), expression.columns())?;

    let regions = io::read_frame(folder.join("annotations.csv"))?;
    let share = regions.select(&regions.rows().locate(raw.rows(), "regions")?).numbers("mixprop")?;
    let (pure, mixed): (Vec<usize>, Vec<usize>) = (0..share.len()).partition(|&region| share[region].fract() == 0.0);
    let lines = ["CCRF-CEM", "HEK293T"];
    let truth = DMatrix::from_fn(mixed.len(), 2, |row, line| [1.0 - share[mixed[row]], share[mixed[row]]][line]);
    let truth = Table::new(truth, raw.rows().select(&mixed), lines)?;
    let labels = Groups::from_labels(pure.iter().map(|&region| lines[share[region] as usize]));
    let (spots, reference) =
        (Spots::new(counts.select_rows(&mixed)), Reference::new(counts.select_rows(&pure), labels)?);

    let medians = |equal_medians| {
        Profiles { average: Average::Median, equal_medians, ..Profiles::default() }.of_reference(&reference)
    };
    println!("| Method | Profiles | RMSE | MAE | Pearson |\n|---|---|---|---|---|");
    let print = |method: &str, profiles: &str, found: &Table| -> Result<()> {
        let scores = score(&truth, found)?;
        println!("| {method} | {profiles} | {:.4} | {:.4} | {:.4} |", scores.rmse, scores.mae, scores.pearson);
        Ok(())
    };
    let run = Run::default();
    for (name, profiles) in [
        ("Medians, made equal", medians(true)?),
        ("Medians", medians(false)?),
        ("Means", reference.signatures().clone()),
    ] {
        print("NNLS", name, Nnls::default().fit(&spots, &profiles, &run)?.proportions())?;
        print("Log-normal", name, LogNormal::default().fit(&spots, &profiles, &run)?.proportions())?;
    }
    let free = LocNet { signed: true, penalty: 0.0, ..LocNet::default() };
    for (name, method) in [
        ("Learned, by default", LocNet::default()),
        ("Learned: signed, no penalty", free.clone()),
        ("The same, with hidden layers of 8 and 4", LocNet { hidden: vec![8, 4], ..free }),
    ] {
        print("LocNet", name, method.fit(&spots, &reference, &run)?.proportions())?;
    }
    Ok(())
}

/// The milliseconds of one step, with the preparation and the reading out charged to the few steps taken.
fn speed() -> Result<()> {
    let run = Run::default();
    for name in SLIDES {
        let task = Task::load(name)?;
        let reference = task.reference.as_ref().ok_or("the task has no single cells")?;
        let half = Some((reference.labels().len() / 2) as f64);
        for (mode, steps, target_cells) in
            [(TangramMode::Clusters, 1000, None), (TangramMode::Cells, 50, None), (TangramMode::Constrained, 50, half)]
        {
            let (fit, seconds) =
                timed(|| Tangram { mode, steps, target_cells, ..Tangram::default() }.fit(&task.spots, reference, &run));
            println!("{name}, Tangram, {mode:?}: {:.2} ms", 1000.0 * seconds / fit?.convergence.steps as f64);
        }
        let original = DestVi {
            hidden: 128,
            states: 3,
            spatial_batch: 128,
            reference_steps: 200,
            spatial_steps: 20,
            reference_rate: 0.001,
            spatial_rate: 0.003,
            ..DestVi::default()
        };
        for (size, method) in [("default", DestVi::default()), ("original", original)] {
            let (model, first) = timed(|| method.train(reference, &run));
            let model = model?;
            let (fit, second) = timed(|| method.apply(&model, &task.spots, &run));
            let [first, second] = [first / method.reference_steps as f64, second / fit?.convergence.steps as f64];
            println!(
                "{name}, DestVI, {size} networks: reference {:.2} ms, spatial {:.2} ms",
                1000.0 * first,
                1000.0 * second
            );
        }
    }
    Ok(())
}
