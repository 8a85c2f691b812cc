//! `cellmosaic deepcat`.

mod apply;
mod prepare;
mod train;

use cellmosaic::Run;
use clap::{Args, Subcommand};

use crate::Result;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic deepcat simulate --out plant
  cellmosaic deepcat windows --genome plant/genome.fa --annotation plant/genes.gff3 --out windows.fa
  cellmosaic deepcat labels plant/log2fc.csv --out labels.csv
  cellmosaic deepcat split windows.fa --block 300000 --out split.csv
  cellmosaic deepcat train --sequences windows.fa --labels labels.csv --split split.csv --fold-changes plant/log2fc.csv --out model
  cellmosaic deepcat predict --model model --sequences others.fa --out predictions.csv
  cellmosaic deepcat explain --model model --sequences windows.fa --gene gene1 --out explained";

/// Predict stress responses from DNA, and find the motifs behind them
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Simulate(prepare::Simulate),
    Windows(prepare::Windows),
    Labels(prepare::Labels),
    Split(prepare::Split),
    Train(Box<train::Train>),
    Baseline(train::Baseline),
    Presets(train::Presets),
    Predict(apply::Predict),
    Explain(apply::Explain),
    Motifs(apply::Motifs),
    Mutate(apply::Mutate),
    Tomtom(apply::Tomtom),
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let (notes, out) = match self.command {
            Command::Simulate(command) => command.run(run),
            Command::Windows(command) => command.run(run),
            Command::Labels(command) => command.run(run),
            Command::Split(command) => command.run(run),
            Command::Train(command) => command.run(run),
            Command::Baseline(command) => command.run(run),
            Command::Presets(command) => return command.run(terminal),
            Command::Predict(command) => command.run(run),
            Command::Explain(command) => command.run(run),
            Command::Motifs(command) => command.run(run),
            Command::Mutate(command) => command.run(run),
            Command::Tomtom(command) => command.run(run),
        }?;
        terminal.wrote(&notes, &out);
        Ok(())
    }
}

/// The notes of a command, and what it wrote.
type Written = Result<(Vec<cellmosaic::Note>, std::path::PathBuf)>;
