//! `cellmosaic normalize`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::normalize::{GeNorm, Ranking};
use cellmosaic::pipeline::{Error, NormalizeJob, Scaling, Setting};
use clap::{Args, ValueEnum};

use crate::Result;
use crate::inputs::Opening;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic normalize qpcr.csv --cycles --out normalized
  cellmosaic normalize geomx_export --method q3 --log --out normalized
  cellmosaic normalize counts.csv --candidates 50 --best 27 --probes probes.csv --pool-key Module \\
      --annotations samples.csv --label-key cell_line --profile-set average=median --out normalized";

/// Normalise the samples of a table, by geNorm or another size factor
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// A table of counts, expression or qPCR Cq values, or anything else that `inspect` opens
    table: PathBuf,
    /// The folder to write into
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// The size factor by which each sample is divided
    #[arg(long, short, value_name = "NAME", default_value = "genorm", conflicts_with = "housekeeping")]
    method: Method,
    /// Divide by the geometric mean of these housekeeping genes instead
    #[arg(long, value_name = "GENE,...", value_delimiter = ',')]
    housekeeping: Vec<String>,
    /// The values are qPCR cycle numbers (Cq or Ct)
    #[arg(long)]
    cycles: bool,
    /// The PCR efficiency, as the fold amplification in one cycle
    #[arg(long, value_name = "NUMBER", default_value_t = 2.0, requires = "cycles")]
    efficiency: f64,
    /// Read each 0 as 1, as the GeoMx tools do
    #[arg(long, conflicts_with = "cycles")]
    zeros_as_ones: bool,
    /// Write log2(x + pseudocount)
    #[arg(long)]
    log: bool,
    /// The pseudocount [default: 1, or 0 with --cycles]
    #[arg(long, value_name = "NUMBER", requires = "log")]
    pseudocount: Option<f64>,
    /// Rank only this many genes, those with the highest means [default: all]
    #[arg(long, value_name = "N", help_heading = "geNorm")]
    candidates: Option<usize>,
    /// Use this many of the most stable genes [default: the fewest with a pairwise variation V(n/n+1) under 0.15]
    #[arg(long, value_name = "N", help_heading = "geNorm")]
    best: Option<usize>,
    /// Rank by one pass over all candidates, not by stepwise exclusion
    #[arg(long, help_heading = "geNorm")]
    single_pass: bool,
    /// Further negative probes, besides those that are recognised by their names
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = "Background")]
    negatives: Vec<String>,
    /// A table that gives the probe pool of each gene and negative probe
    #[arg(long, value_name = "FILE", requires = "pool_key", help_heading = "Background")]
    probes: Option<PathBuf>,
    /// The column of that table that holds the probe pools
    #[arg(long, value_name = "COLUMN", requires = "probes", help_heading = "Background")]
    pool_key: Option<String>,
    /// The column that holds each sample's cell type; a signature is also written for each type
    #[arg(long, value_name = "COLUMN", help_heading = "Profiles")]
    label_key: Option<String>,
    /// Change a setting of those signatures, such as average=median; see `cellmosaic methods normalize`
    #[arg(long, value_name = "KEY=VALUE", requires = "label_key", help_heading = "Profiles")]
    profile_set: Vec<Setting>,
    #[command(flatten)]
    opening: Opening,
}

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    /// The geometric mean of the genes that geNorm finds most stable
    Genorm,
    /// The upper quartile of the sample's values
    Q3,
    /// The geometric mean of the negative probes in each gene's pool
    Negative,
    /// The sample's total (library size)
    Total,
    /// No scaling
    None,
}

impl Arguments {
    fn scaling(&self) -> Result<Scaling> {
        let ranking = if self.single_pass { Ranking::SinglePass } else { Ranking::Stepwise };
        let ranking = GeNorm { candidates: self.candidates, ranking };
        let tunes_genorm = self.best.is_some() || ranking != GeNorm::default();
        Ok(match self.method {
            Method::Genorm if self.housekeeping.is_empty() => Scaling::GeNorm { ranking, best: self.best },
            _ if tunes_genorm => {
                let asked = "--candidates, --best or --single-pass";
                return Err(Error::Needs { asked, needs: "--method genorm" }.into());
            }
            Method::Genorm => Scaling::Housekeeping(self.housekeeping.clone()),
            Method::Q3 => Scaling::Q3,
            Method::Negative => Scaling::Negative,
            Method::Total => Scaling::Total,
            Method::None => Scaling::None,
        })
    }

    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let mut job = NormalizeJob::new(&self.table, self.scaling()?);
        job.open = self.opening.into();
        job.cycle_efficiency = self.cycles.then_some(self.efficiency);
        job.zeros_as_ones = self.zeros_as_ones;
        job.negatives = self.negatives;
        job.pools = self.probes.zip(self.pool_key);
        // Quantities from cycle numbers are far below 1, so a pseudocount of 1 would flatten them.
        job.log_pseudocount = self.log.then(|| self.pseudocount.unwrap_or(if self.cycles { 0.0 } else { 1.0 }));
        job.label_key = self.label_key;
        job.profiles = Setting::apply_all(&self.profile_set, job.profiles)?;
        terminal.wrote(&job.run(&self.out, run)?.notes, &self.out);
        Ok(())
    }
}
