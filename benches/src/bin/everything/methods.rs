//! The deconvolution methods, from the pipeline's own list.

use cellmosaic::pipeline::{METHODS, MethodEntry};
use cellmosaic::{Run, Sources};
use cellmosaic_benches::{Result, Task};

use crate::job::{Job, seconds};

/// The methods that take no gradient steps. They would finish the smaller kind of input too soon to be timed.
const QUICK: [&str; 11] = [
    "auto",
    "ols",
    "nnls",
    "lognormal",
    "spatialdecon",
    "dwls",
    "spatial-dwls",
    "nmfreg",
    "spotlight",
    "card",
    "rna-sieve",
];

pub(crate) fn built() -> impl Iterator<Item = &'static MethodEntry> {
    METHODS.iter().filter(|entry| entry.missing_feature().is_none())
}

pub(crate) fn needs_labelled_spots(method: &str) -> bool {
    method == "gnn-deconvolver"
}

/// The reference or signatures of a task, with its labelled spots only for a method that cannot do without.
pub(crate) fn sources(task: &Task, method: &str) -> Sources {
    let labelled = task.labelled.clone().filter(|_| needs_labelled_spots(method));
    labelled.into_iter().fold(task.sources(), Sources::with_labelled)
}

pub(crate) fn jobs() -> Vec<Job> {
    let job = |entry: &'static MethodEntry| {
        let name = entry.name;
        let mut command = format!("deconvolve spots.h5ad --reference reference.h5ad --method {name} --out out");
        if needs_labelled_spots(name) {
            command += " --labelled labelled_spots.h5ad --labelled-truth labelled_truth.csv";
        }
        let peer = match name {
            "auto" | "cell2location" | "stereoscope" | "ols" | "nnls" | "nmfreg" | "rctd" => Some("methods"),
            "gnn-deconvolver" | "dstg" | "scaden" => Some("supervised"),
            "tangram" | "destvi" => Some("from_cells"),
            _ => None,
        };
        let input = if QUICK.contains(&name) { "slide" } else { "section" };
        Job { peer, ..Job::new(name, input, || fit(entry)).command(command) }
    };
    built().map(job).collect()
}

fn fit(entry: &MethodEntry) -> Result<f64> {
    let (method, task) = (entry.with_settings(&[])?, Task::load("./")?);
    let sources = sources(&task, entry.name);
    seconds(|| Ok(method.fit_dyn(&task.spots, &sources, &Run::default())?))
}
