//! The readers and writers.

use cellmosaic::report::{Description, Placement, Report};
use cellmosaic::{Composition, Convergence, Fit, Output, Shares, Status, io};
use cellmosaic_benches::Result;

use crate::job::{Job, seconds};

/// Each format, the kind of input that has it, and its path there.
const FORMATS: [(&str, &str, &str); 14] = [
    ("h5ad", "bins", "plain.h5ad"),
    ("h5ad-gzip", "bins", "gzip.h5ad"),
    ("zarr", "bins", "counts.zarr"),
    ("10x-h5", "bins", "tenx/counts.h5"),
    ("visium", "bins", "visium"),
    ("visium-hd", "bins", "hd"),
    ("xenium", "bins", "xenium"),
    ("10x-mtx", "text", "mtx"),
    ("csv-gzip", "text", "csv/counts.csv.gz"),
    ("cosmx", "text", "cosmx"),
    ("merscope", "text", "merscope"),
    ("slideseq", "text", "slideseq"),
    ("spatialctd", "text", "spatialctd"),
    ("geomx", "text", "geomx/export.xlsx"),
];

pub(crate) fn jobs() -> Vec<Job> {
    let readers = FORMATS.map(|(format, input, path)| {
        let read = move || seconds(|| Ok(io::read_spots(path)?));
        Job::new(&format!("read-{format}"), input, read).command(format!("inspect {path}"))
    });
    let others = [
        Job::new("read-reference", "bins", || seconds(|| Ok(io::read_reference("plain.h5ad")?)))
            .command("signatures plain.h5ad --out out"),
        Job::new("write-h5ad", "bins", || {
            let spots = io::read_spots("plain.h5ad")?;
            seconds(|| Ok(io::write_spots("written.h5ad", &spots)?))
        }),
        Job::new("read-table", "points", || seconds(|| Ok(io::read_table("estimate.csv")?))),
        Job::new("write-table", "points", || {
            let table = io::read_table("estimate.csv")?;
            seconds(|| Ok(io::write_table("written.csv", "spot", &table)?))
        }),
    ];
    let with_peers = readers.into_iter().chain(others).map(|job| job.peer("files"));
    with_peers.chain([Job::new("report", "points", report)]).collect()
}

/// A page of random proportions, which compress worst.
fn report() -> Result<f64> {
    let (shares, positions) = (io::read_table("estimate.csv")?, io::read_positions("lattice.csv")?);
    let composition = Composition::new(shares.clone(), Shares::Cells, shares, vec![Status::Fitted; positions.len()]);
    let fit = Fit::new(composition, Convergence::exact(), Vec::new(), Vec::<Output>::new());
    let placement = Placement { positions: Some(&positions), ..Placement::default() };
    seconds(|| Ok(Report::new(&fit, placement)?.html(&Description::default())))
}
