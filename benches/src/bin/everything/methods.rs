//! The deconvolution methods, from the pipeline's own list.

use std::path::Path;

use cellmosaic::auto::Auto;
use cellmosaic::io::{Request, Source};
use cellmosaic::pipeline::{ChosenMethod, DeconvolveJob, METHODS, MergeJob, MethodEntry, PrepareJob};
use cellmosaic::{Method, Run, Sources};
use cellmosaic_benches::{Result, Task};

use crate::job::{Job, seconds};

/// These would finish the smaller kind of input too soon to be timed. `rctd` is not among them for its peer's sake.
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

fn learns_from_labelled_spots(method: &str) -> bool {
    method == "gnn-deconvolver"
}

/// The reference or signatures of a task, with its labelled spots only for a method that is made to train on them.
pub(crate) fn sources(task: &Task, method: &str) -> Sources {
    let labelled = task.labelled.clone().filter(|_| learns_from_labelled_spots(method));
    labelled.into_iter().fold(task.sources(), Sources::with_labelled)
}

pub(crate) fn jobs() -> Vec<Job> {
    let job = |entry: &'static MethodEntry| {
        let name = entry.name;
        let mut command = format!("deconvolve spots.h5ad --reference reference.h5ad --method {name} --out out");
        if learns_from_labelled_spots(name) {
            command += " --labelled labelled_spots.h5ad --labelled-truth labelled_truth.csv";
        }
        let peer = match name {
            "auto" | "cell2location" | "stereoscope" | "ols" | "nnls" | "nmfreg" | "rctd" => Some("methods"),
            "gnn-deconvolver" => Some("supervised"),
            "tangram" | "destvi" => Some("from_cells"),
            _ => None,
        };
        let input = if QUICK.contains(&name) { "slide" } else { "section" };
        Job { peer, ..Job::new(name, input, || fit(entry)).command(command) }
    };
    // FlashDeconv uses only the mean of each type, so this is the like comparison.
    let from_signatures = Job::new("auto-signatures", "slide", || {
        let task = Task::load("./")?;
        seconds(|| Ok(Auto::default().fit(&task.spots, &task.signatures, &Run::default())?))
    });
    let from_signatures = from_signatures.command("deconvolve spots.h5ad --signatures signatures.csv --out out");
    let prepare = Job::new("prepare", "slide", || {
        let job = PrepareJob::new(request("spots.h5ad"));
        seconds(|| Ok(job.run(Path::new("prepared.h5ad"), &Run::default())?))
    });
    let others = [
        from_signatures.peer("methods"),
        prepare.command("prepare spots.h5ad --signatures signatures.csv --out out"),
        Job::new("merge", "slide", merge).command("merge first second --out out"),
    ];
    built().map(job).chain(others).collect()
}

pub(crate) fn request(spots: &str) -> Request {
    Request::new(spots, Source::Signatures("signatures.csv".into()))
}

/// It leaves two results in the folder, for the command to use.
fn merge() -> Result<f64> {
    for (spots, out) in [("spots.h5ad", "first"), ("labelled_spots.h5ad", "second")] {
        let mut job = DeconvolveJob::new(request(spots));
        job.method = ChosenMethod::named("nnls", &[])?;
        job.run(Path::new(out), &Run::default())?;
    }
    seconds(|| Ok(MergeJob::new(["first", "second"]).run(Path::new("merged"), &Run::default())?))
}

fn fit(entry: &MethodEntry) -> Result<f64> {
    let (method, task) = (entry.with_settings(&[])?, Task::load("./")?);
    let sources = sources(&task, entry.name);
    seconds(|| Ok(method.fit_dyn(&task.spots, &sources, &Run::default())?))
}
