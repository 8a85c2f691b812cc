//! `cellmosaic completions`.

use cellmosaic::pipeline::METHODS;
use clap::builder::PossibleValuesParser;
use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;

use crate::Result;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic completions bash > ~/.local/share/bash-completion/completions/cellmosaic
  cellmosaic completions zsh > ~/.zfunc/_cellmosaic
  cellmosaic completions fish > ~/.config/fish/completions/cellmosaic.fish";

/// Print a shell completion script for commands, flags and methods
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The shell
    shell: Shell,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal) -> Result {
        // The parser takes any name, so that the pipeline can forgive its case and say what a build lacks.
        let names = || PossibleValuesParser::new(METHODS.iter().map(|entry| entry.name));
        let with_methods = |command: Command| command.mut_arg("method", |method| method.value_parser(names()));
        let mut command = ["demo", "deconvolve", "prepare"]
            .into_iter()
            .fold(crate::Arguments::command(), |all, name| all.mut_subcommand(name, with_methods));
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "cellmosaic", &mut script);
        terminal.print_exactly(&script)
    }
}
