//! `cellmosaic compare`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::pipeline::{CompareJob, OpenedResult};
use clap::Args;

use crate::Result;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic compare study --by condition --unit patient --counts samples.csv --out findings
  cellmosaic compare result --by region --group tumour --versus stroma --out findings
  cellmosaic compare result --by niche --annotations niches/niches.csv --counts outs --out findings

Patients or slides are the replicates, paired if each holds both groups. On a single slide the
tests allow for spatial correlation. Of two groups, the later in the alphabet is compared with the
earlier; of more, each with the rest. Open report.html first.";

/// Test for differential abundance and cell-type-specific expression between conditions or regions
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The folder that `deconvolve` or `merge` wrote, or its result.h5ad
    result: PathBuf,
    /// The column of groups: an annotation of the spots, or a column of the sample sheet
    #[arg(long, value_name = "COLUMN")]
    by: String,
    /// The folder to write into
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// The column of biological replicates [default: a column such as patient or donor, or else the slides]
    #[arg(long, value_name = "COLUMN")]
    unit: Option<String>,
    /// Compare only this group with the baseline; repeat the flag to pool several
    #[arg(long, value_name = "LABEL")]
    group: Vec<String>,
    /// The baseline group; repeat the flag to pool several
    #[arg(long, value_name = "LABEL")]
    versus: Vec<String>,
    /// A table of further columns, joined by the spots' names; may be repeated
    #[arg(long, value_name = "FILE")]
    annotations: Vec<PathBuf>,
    /// The spots or sample sheet that were fitted, to test differential expression within each type too
    #[arg(long, value_name = "SPOTS", num_args = 1..)]
    counts: Vec<PathBuf>,
    /// The matrix of those files that holds the counts [default: the one that was fitted]
    #[arg(long, value_name = "NAME", requires = "counts")]
    matrix: Option<String>,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let result = self.annotations.iter().try_fold(OpenedResult::read(&self.result)?, OpenedResult::annotated)?;
        let mut job = CompareJob::new(self.by);
        job.unit = self.unit;
        job.group = self.group;
        job.versus = self.versus;
        job.counts = self.counts;
        job.open.matrix = self.matrix;
        let found = job.run(&result, &self.out, run)?;

        let shares = found.composition.rows.iter().filter(|row| row.q < 0.05).count();
        let genes = found.expression.as_ref().map(|test| test.rows.iter().filter(|row| row.q < 0.05).count());
        let shares = (!found.is_circular).then(|| format!("{shares} in a type's proportion"));
        let changes = Vec::from_iter(
            shares.into_iter().chain(genes.map(|genes| format!("{genes} in a gene's expression within a type"))),
        );
        let done = match changes.is_empty() {
            true => "described the niches".to_owned(),
            false => format!("changes at q < 0.05: {}", changes.join(", and ")),
        };
        terminal.conclude(&found.notes, done, &self.out);
        Ok(())
    }
}
