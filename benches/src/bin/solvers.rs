//! The classical solvers: their time at two sizes, their accuracy on the real tasks, and CARD's memory.
//!
//! `solvers speed [METHOD...]`, `solvers accuracy [METHOD...]` or `solvers memory`. The speed is that on
//! `RAYON_NUM_THREADS` threads, or on all cores.

use cellmosaic::bayes::Cell2location;
use cellmosaic::eval::{Simulator, SyntheticCells};
use cellmosaic::solvers::{
    Card, Dwls, LogNormal, NmfReg, Nnls, Ols, Rctd, RnaSieve, SpatialDecon, SpatialDwls, Spotlight,
};
use cellmosaic::{DynMethod, Error, Method, Run, Sources, Spots};
use cellmosaic_benches::{Result, Results, Task, peak_memory, peers, tasks, timed};

const SIZES: [usize; 2] = [5000, 50_000];

fn solvers() -> Vec<Box<dyn DynMethod>> {
    vec![
        Box::new(Ols::default()),
        Box::new(Nnls::default()),
        Box::new(LogNormal::default()),
        Box::new(SpatialDecon::default()),
        Box::new(Dwls::default()),
        Box::new(SpatialDwls::default()),
        Box::new(NmfReg::default()),
        Box::new(Spotlight::default()),
        Box::new(Card::default()),
        Box::new(Rctd::default()),
        Box::new(RnaSieve::default()),
    ]
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (command, named) = arguments.split_first().map_or(("", &[][..]), |(first, rest)| (first.as_str(), rest));
    let mut methods = solvers();
    if command == "speed" {
        methods.push(Box::new(Cell2location::default()));
    }
    methods.retain(|method| named.is_empty() || named.iter().any(|name| name == method.name()));
    match command {
        "speed" => speed(&methods),
        "accuracy" => accuracy(&methods),
        "memory" => memory(),
        _ => Err("usage: solvers speed [METHOD...] | accuracy [METHOD...] | memory".into()),
    }
}

/// A slide of 2,000 counts a spot with a platform effect, and a reference of 100 cells a type.
fn simulate(spots: usize, genes: usize, types: usize) -> Result<(Spots, Sources)> {
    let (run, cells) = (Run::seeded(1), SyntheticCells { genes, types, ..SyntheticCells::default() });
    let signatures = cells.signatures(&run)?;
    let simulator = Simulator { spots, counts_per_spot: Some(2000.0), platform_effect: 0.5, ..Simulator::default() };
    Ok((simulator.simulate(&signatures, &run)?.spots, Sources::from(&cells.cells_of(&signatures, &run)?)))
}

/// The seconds that a fit takes: the least of five if it is brief.
fn seconds(method: &dyn DynMethod, (spots, sources): &(Spots, Sources)) -> Result<f64> {
    let mut least = f64::INFINITY;
    for _ in 0..5 {
        let (fit, seconds) = timed(|| method.fit_dyn(spots, sources, &Run::default()));
        fit?;
        least = least.min(seconds);
        if least > 0.25 {
            break;
        }
    }
    Ok(least)
}

fn speed(methods: &[Box<dyn DynMethod>]) -> Result<()> {
    let (results, threads) = (Results::open("solvers"), rayon::current_num_threads());
    let slides = [simulate(SIZES[0], 500, 12)?, simulate(SIZES[1], 500, 12)?];
    println!("Seconds on {threads} threads\n\n| Method | {} spots | {} spots |\n|---|---|---|", SIZES[0], SIZES[1]);
    for solver in methods {
        let method = solver.name();
        let cell = |size: usize| -> Result<String> {
            // The yardstick is timed at the smaller size only.
            if method == Cell2location::NAME && size > 0 {
                return Ok(String::new());
            }
            let key = format!("speed-{method}-{}-{threads}", SIZES[size]);
            Ok(format!("{:.3}", results.get_or_run(&key, || seconds(solver.as_ref(), &slides[size]))?))
        };
        println!("| `{method}` | {} | {} |", cell(0)?, cell(1)?);
    }
    Ok(())
}

fn accuracy(methods: &[Box<dyn DynMethod>]) -> Result<()> {
    let (results, peers) = (Results::open("solvers"), peers()?);
    println!(
        "RMSE of proportions\n\n| Task | {} | SciPy |\n|{}",
        Vec::from_iter(methods.iter().map(|method| method.name())).join(" | "),
        "---|".repeat(methods.len() + 2)
    );
    for name in tasks("nnls")? {
        let (task, mut row) = (Task::load(&name)?, format!("| `{name}` |"));
        for solver in methods {
            let method = solver.name();
            let rmse = results.get_or_run(&format!("rmse-{method}-{name}"), || {
                match solver.fit_dyn(&task.spots, &task.sources(), &Run::default()) {
                    Err(Error::MissingInput { .. }) => Ok(None),
                    Err(error @ Error::Unsuitable { .. }) => {
                        eprintln!("{name}: {error}");
                        Ok(None)
                    }
                    fit => Ok(Some(task.score(fit?.proportions())?.rmse)),
                }
            })?;
            row += &rmse.map_or(" |".to_owned(), |rmse| format!(" {rmse:.4} |"));
        }
        let scipy = peers.iter().find(|peer| peer.task == name && peer.method == "nnls").ok_or("no row for SciPy")?;
        println!("{row} {:.4} |", scipy.rmse);
    }
    Ok(())
}

/// The peak of the whole process, so it includes the counts and their simulation.
fn memory() -> Result<()> {
    let slide = simulate(100_000, 2000, 20)?;
    let (seconds, entries) = (seconds(&Card::default(), &slide)?, slide.0.counts().matrix().nnz());
    let peak = peak_memory().ok_or("peak memory is known only on Linux")?;
    println!("card on 100,000 spots x 2,000 genes x 20 types ({entries} non-zeros): {seconds:.1} s, peak {peak:.2} GB");
    Ok(())
}
