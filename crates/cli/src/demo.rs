//! `cellmosaic demo`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::pipeline::{ChosenMethod, DEFAULT_METHOD, demo};
use clap::Args;

use crate::Result;
use crate::terminal::Terminal;

/// Simulate a tissue, deconvolve it, and print the score against the truth
#[derive(Args)]
#[command(after_help = "Examples:\n  cellmosaic demo\n  cellmosaic demo --method cell2location --out try")]
pub(crate) struct Arguments {
    /// The folder for the simulated files and the result
    #[arg(long, short, value_name = "DIR", default_value = "demo")]
    out: PathBuf,
    /// The method, as listed by `cellmosaic methods`
    #[arg(long, short, value_name = "NAME", default_value = DEFAULT_METHOD)]
    method: String,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let (outcome, scores) = demo(ChosenMethod::named(&self.method, &[])?, &self.out, run)?;
        crate::deconvolve::summarise(&outcome, &self.out, terminal);
        terminal.print(format_args!("Scores against the simulated truth:\n{scores}"))
    }
}
