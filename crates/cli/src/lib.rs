//! The `cellmosaic` command: arguments, a progress bar and exit codes around [`cellmosaic::pipeline`].

mod annotate;
mod compare;
mod completions;
mod deconvolve;
#[cfg_attr(not(feature = "deepcat"), path = "deepcat/absent.rs")]
mod deepcat;
mod demo;
mod inputs;
mod inspect;
mod merge;
mod methods;
mod niches;
mod normalize;
mod opened;
mod plot;
mod prepare;
mod pseudospots;
mod report;
mod samples;
mod score;
mod signatures;
mod simulate;
mod terminal;
mod workflow;

use std::ffi::OsString;

use cellmosaic::pipeline;
use clap::{Parser, Subcommand, value_parser};

use crate::terminal::{INTERRUPTED, Terminal, as_flag, tell};

/// The end of a command. An error is shown as it displays, so it must be whole.
type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const EXAMPLES: &str = "\
Examples:
  cellmosaic demo
  cellmosaic inspect visium/outs
  cellmosaic deconvolve visium/outs --reference cells.h5ad --out result
  cellmosaic deconvolve --samples samples.csv --reference cells.h5ad --out study
  cellmosaic compare study --by condition --counts samples.csv --out findings

`cellmosaic COMMAND --help` gives a command's flags, with examples.
Results go to files or standard output; progress and notes go to standard error.
Exit codes: 0 done, 1 bad data or a failed write, 2 bad arguments, 130 interrupted.";

const EVERYWHERE: &str = "For every command";

/// Cell-type deconvolution for spatial transcriptomics
#[derive(Parser)]
#[command(name = "cellmosaic", version, max_term_width = 100, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The random seed; a given seed gives the same result on any number of threads
    #[arg(long, global = true, value_name = "N", default_value_t = 0, help_heading = EVERYWHERE)]
    seed: u64,
    /// The number of threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = value_parser!(u16).range(..=1024), help_heading = EVERYWHERE)]
    threads: Option<u16>,
    /// Show only warnings and errors
    #[arg(long, short, global = true, help_heading = EVERYWHERE)]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Arguments),
    Deconvolve(Box<deconvolve::Arguments>),
    Compare(compare::Arguments),
    Niches(niches::Arguments),
    Methods(methods::Arguments),
    Inspect(inspect::Arguments),
    Plot(plot::Arguments),
    Report(report::Arguments),
    Signatures(signatures::Arguments),
    Prepare(Box<prepare::Arguments>),
    Merge(merge::Arguments),
    Samples(samples::Arguments),
    Workflow(workflow::Arguments),
    Normalize(normalize::Arguments),
    Annotate(annotate::Arguments),
    Simulate(simulate::Arguments),
    Pseudospots(pseudospots::Arguments),
    Score(score::Arguments),
    Deepcat(deepcat::Arguments),
    Completions(completions::Arguments),
}

fn run(arguments: Arguments, terminal: &Terminal) -> Result {
    let run = &terminal.run(arguments.seed);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(arguments.threads.unwrap_or(0).into());
    // With the main thread in the pool, one thread means one, and parallel work starts without a hand-over.
    pool.use_current_thread().build_global()?;
    match arguments.command {
        Command::Demo(command) => command.run(terminal, run),
        Command::Deconvolve(command) => command.run(terminal, run),
        Command::Compare(command) => command.run(terminal, run),
        Command::Niches(command) => command.run(terminal, run),
        Command::Methods(command) => command.run(terminal),
        Command::Inspect(command) => command.run(terminal),
        Command::Plot(command) => command.run(terminal, run),
        Command::Report(command) => command.run(terminal, run),
        Command::Signatures(command) => command.run(terminal, run),
        Command::Prepare(command) => command.run(terminal, run),
        Command::Merge(command) => command.run(terminal, run),
        Command::Samples(command) => command.run(terminal),
        Command::Workflow(command) => command.run(terminal),
        Command::Normalize(command) => command.run(terminal, run),
        Command::Annotate(command) => command.run(terminal, run),
        Command::Simulate(command) => command.run(terminal, run),
        Command::Pseudospots(command) => command.run(terminal, run),
        Command::Score(command) => command.run(terminal),
        Command::Deepcat(command) => command.run(terminal, run),
        Command::Completions(command) => command.run(terminal),
    }
}

fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    #[cfg(feature = "deepcat")]
    if let Some(error) = error.downcast_ref::<cellmosaic::deepcat::Error>() {
        return error.describe(as_flag);
    }
    match (error.downcast_ref::<pipeline::Error>(), error.downcast_ref::<cellmosaic::io::Error>()) {
        (Some(error), _) => error.describe(as_flag),
        (_, Some(error)) => error.describe(as_flag),
        _ => error.to_string(),
    }
}

/// Runs the command with these `arguments`, of which the first is the program's name, and returns the exit code.
///
/// It sets up the global thread pool and the Ctrl-C handler, and exits the process on a bad argument, so call it only
/// once, as the last thing that a program does.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = Arguments::parse_from(arguments);
    let terminal = Terminal::new(arguments.quiet);
    let Err(error) = run(arguments, &terminal) else { return 0 };
    terminal.clear();
    let known = error.downcast_ref::<pipeline::Error>();
    if terminal.was_interrupted() {
        tell(terminal::INTERRUPTION);
        return INTERRUPTED;
    }
    tell(format_args!("error: {}", describe(&*error)));
    if known.is_some_and(pipeline::Error::is_usage) { 2 } else { 1 }
}

#[test]
fn the_arguments_are_consistent() {
    <Arguments as clap::CommandFactory>::command().debug_assert();
}
