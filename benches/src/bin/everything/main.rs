//! The figures of `docs/benchmarks.md`: every method, reader, graph and metric, beside its peer.

mod accuracy;
mod files;
mod findings;
mod graphs;
mod job;
mod methods;
#[cfg(feature = "deepcat")]
mod sequences;
mod speed;
mod summaries;

use cellmosaic_benches::Result;
use clap::{Parser, Subcommand};

use crate::job::Job;

/// Measure cellmosaic. Results are saved under target/benchmarks as they come, so a stopped run resumes
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Time every job at two sizes: through the library, through the command line, and by its peer
    Speed(speed::Options),
    /// Score every method on the tasks in $CELLMOSAIC_DATA
    Accuracy {
        /// Only these methods
        methods: Vec<String>,
    },
    /// Time one library call on the input in the current folder, in a process that holds nothing else
    #[command(hide = true)]
    Call { job: String },
}

fn jobs() -> Vec<Job> {
    let jobs =
        [methods::jobs(), findings::jobs(), files::jobs(), graphs::jobs(), summaries::jobs()].into_iter().flatten();
    #[cfg(feature = "deepcat")]
    let jobs = jobs.chain(sequences::jobs());
    jobs.collect()
}

fn main() -> Result<()> {
    match Arguments::parse().command {
        Command::Speed(options) => speed::run(jobs(), &options),
        Command::Accuracy { methods } => accuracy::run(&methods),
        Command::Call { job } => {
            // With the main thread in the pool, one thread means one.
            rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;
            let job = jobs().into_iter().find(|known| known.name == job).ok_or("there is no such job")?;
            println!("{}", (job.library)()?);
            Ok(())
        }
    }
}
