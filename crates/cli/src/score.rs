//! `cellmosaic score`.

use std::path::PathBuf;

use cellmosaic::pipeline::ScoreJob;
use clap::Args;

use crate::Result;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic score task/truth.csv result/proportions.csv
  cellmosaic score task/truth.csv result --by-type --subsets task/subsets.csv --present-above 0.1

Spots and types are matched by name, and each row is scaled to sum to 1. jsd is the Jensen-Shannon
distance. The constant guess gives every spot the true mean composition.";

/// Score proportions against a known truth
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// A spots × types table of cell numbers or proportions
    truth: PathBuf,
    /// The estimate: a spots × types table, or a result folder
    proportions: PathBuf,
    /// Also score each type
    #[arg(long)]
    by_type: bool,
    /// Also score each subset of types, from a table with the columns type and subset
    #[arg(long, value_name = "FILE")]
    subsets: Option<PathBuf>,
    /// For AUPRC, a type counts as present in a spot if its true value is above this
    #[arg(long, value_name = "NUMBER", default_value_t = 0.0)]
    present_above: f64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal) -> Result {
        let Self { truth, proportions, by_type, subsets, present_above, json } = self;
        let scores = ScoreJob { truth, proportions, subsets, present_above, by_type }.run()?;
        terminal.notes(&scores.notes);
        terminal.print(if json { serde_json::to_string(&scores)? } else { scores.to_string() })
    }
}
