//! Tasks from `cellmosaic simulate`, whose spots hold fractions of cells.

use std::fmt::Write;
use std::path::Path;

use cellmosaic::Run;
use cellmosaic::eval::{Simulator, SyntheticCells};
use cellmosaic::io::Source;
use cellmosaic::pipeline::SimulateJob;
use cellmosaic_benches::{Result, data_folder};

pub(crate) const INDEX: &str = "simulations.csv";

/// Writes them, and their index, into `folder`.
pub(crate) fn write(folder: &Path) -> Result<()> {
    let job = |simulator| SimulateJob { simulator, ..SimulateJob::default() };
    let small = Simulator { cells_per_spot: Some(8.0), ..Simulator::default() };
    let breast = Some(Source::Reference(data_folder()?.join("../sequenced/breast.h5ad")));
    let few_genes = SyntheticCells { genes: 400, types: 6, ..SyntheticCells::default() };
    let jobs = [
        ("simulated-defaults", job(Simulator::default())),
        ("simulated-breast", SimulateJob { source: breast, ..job(Simulator { spots: 200, ..small.clone() }) }),
        (
            "simulated-slides",
            SimulateJob { synthetic: few_genes, ..job(Simulator { spots: 400, slides: 3, ..Simulator::default() }) },
        ),
        (
            "simulated-demo",
            job(Simulator { spots: 1600, counts_per_spot: Some(3000.0), platform_effect: 0.5, ..small }),
        ),
    ];
    let mut index = String::from("name,family,tissue,kind,folder\n");
    for (name, job) in jobs {
        job.run(&folder.join(name), &Run::default())?;
        writeln!(index, "{name},simulation,simulation,simulated,{}", folder.join(name).display())?;
    }
    Ok(std::fs::write(folder.join(INDEX), index)?)
}
