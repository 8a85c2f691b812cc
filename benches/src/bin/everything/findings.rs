//! The commands that start from a result.

use std::path::Path;

use cellmosaic::io::write_labels;
use cellmosaic::pipeline::{CompareJob, DeconvolveJob, NichesJob, OpenedResult, Plot, PlotJob, ReportJob};
use cellmosaic::{Groups, Run};
use cellmosaic_benches::Result;

use crate::job::{Job, seconds};
use crate::methods::request;

const RESULT: &str = "fitted";
const REGIONS: &str = "regions.csv";

/// Leaves a result in the folder, and a table that cuts its slide in two, which the commands use too.
fn on_result(name: &str, work: fn(&Run) -> Result<()>) -> Job {
    Job::new(name, "slide", move || {
        let run = Run::default();
        if !Path::new(REGIONS).exists() {
            let fit = DeconvolveJob::new(request("spots.h5ad")).run(Path::new(RESULT), &run)?.fit;
            let spots = fit.composition.spots();
            let halves = (0..spots.len()).map(|spot| if 2 * spot < spots.len() { "upper" } else { "lower" });
            write_labels(REGIONS, "spot", spots, &[("region", &Groups::from_labels(halves))])?;
        }
        seconds(|| work(&run))
    })
}

pub(crate) fn jobs() -> Vec<Job> {
    let compare = on_result("compare", |run| {
        let (mut job, result) = (CompareJob::new("region"), OpenedResult::read(RESULT)?.annotated(REGIONS)?);
        job.counts.push("spots.h5ad".into());
        Ok(job.run(&result, Path::new("compared"), run).map(drop)?)
    });
    let niches = on_result("niches", |run| {
        Ok(NichesJob::default().run(&OpenedResult::read(RESULT)?, Path::new("niches"), run).map(drop)?)
    });
    let report =
        on_result("report-again", |run| Ok(ReportJob::new(RESULT).run(Path::new("page.html"), run).map(drop)?));
    let plot =
        on_result("plot", |run| Ok(PlotJob::new(RESULT, Plot::Dominant).run(Path::new("map.svg"), run).map(drop)?));
    vec![
        compare.command(format!("compare {RESULT} --by region --annotations {REGIONS} --counts spots.h5ad --out out")),
        niches.command(format!("niches {RESULT} --out out")),
        report.command(format!("report {RESULT} --out out")),
        plot.command(format!("plot {RESULT} --dominant --out out/map.svg")),
    ]
}
