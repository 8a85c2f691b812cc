//! The error of every method on the real tasks, beside the peers' recorded errors.

use cellmosaic::pipeline::MethodEntry;
use cellmosaic::{Error, Run};
use cellmosaic_benches::{Result, Results, Task, geometric_mean, peers, tasks};

use crate::methods::{built, sources};

const PEERS: [(&str, &str); 5] = [
    ("cell2location", "The cell2location package"),
    ("rctd", "rctd-py"),
    ("flashdeconv", "FlashDeconv"),
    ("tangram", "The Tangram package"),
    ("nnls", "SciPy's NNLS"),
];

pub(crate) fn run(only: &[String]) -> Result<()> {
    let (results, recorded, names) = (Results::open("accuracy"), peers()?, tasks("nnls")?);
    let of_peer = |peer: &str| -> Vec<Option<f64>> {
        let find = |task: &String| recorded.iter().find(|row| row.task == *task && row.method == peer);
        names.iter().map(|task| find(task).map(|row| row.rmse)).collect()
    };
    let peers = PEERS.map(|(peer, title)| (title, of_peer(peer)));
    let best = |task: usize| peers.iter().filter_map(|peer| peer.1[task]).fold(f64::INFINITY, f64::min);
    let show = |title: &str, errors: &[Option<f64>]| {
        let ratios = errors.iter().enumerate().filter_map(|(task, error)| Some((*error)? / best(task)));
        let cells = errors.iter().map(|error| error.map(|error| format!("{error:.4}")).unwrap_or_default());
        println!(
            "| {title} | {:.2} | {} |",
            geometric_mean(&Vec::from_iter(ratios)),
            Vec::from_iter(cells).join(" | ")
        );
    };
    println!("| Method | Ratio | {} |\n|{}", names.join(" | "), "---|".repeat(names.len() + 2));
    let named = only.iter().map(|name| MethodEntry::named(name)).collect::<std::result::Result<Vec<_>, _>>()?;
    for entry in if named.is_empty() { built().collect() } else { named } {
        let on = |task: &String| results.get_or_run(&format!("{}-{task}", entry.name), || error(entry, task));
        show(&format!("`{}`", entry.name), &names.iter().map(on).collect::<Result<Vec<_>>>()?);
    }
    peers.iter().for_each(|(title, errors)| show(title, errors));
    Ok(())
}

/// The RMSE, or `None` if the task lacks something that the method needs.
fn error(entry: &MethodEntry, task: &str) -> Result<Option<f64>> {
    let task = Task::load(task)?;
    let (spots, sources) = (task.spots_with_mean_cells()?, sources(&task, entry.name));
    match entry.with_settings(&[])?.fit_dyn(&spots, &sources, &Run::default()) {
        Err(Error::MissingInput { .. }) => Ok(None),
        fit => Ok(Some(task.score(fit?.proportions())?.rmse)),
    }
}
