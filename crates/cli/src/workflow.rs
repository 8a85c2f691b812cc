//! `cellmosaic workflow`.

use std::fs;
use std::path::PathBuf;

use cellmosaic::io::write_whole;
use cellmosaic::{Note, NoteKind};
use clap::Args;

use crate::Result;
use crate::terminal::Terminal;

const FILES: [(&str, &str); 4] = [
    ("Snakefile", include_str!("../workflow/Snakefile")),
    ("config.yaml", include_str!("../workflow/config.yaml")),
    ("profiles/default/config.yaml", include_str!("../workflow/profiles/default/config.yaml")),
    ("profiles/slurm/config.yaml", include_str!("../workflow/profiles/slurm/config.yaml")),
];

const EXAMPLES: &str = "\
Examples:
  cellmosaic workflow --out study

In that folder, list the slides in samples.csv, name the reference in config.yaml, and run one of
  snakemake --cores 8
  snakemake --profile profiles/slurm

A file that is already there is kept.";

/// Write a Snakemake workflow that fits a study with one job for each slide
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The folder of the study
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal) -> Result {
        let mut notes = Vec::new();
        for (name, text) in FILES {
            let path = self.out.join(name);
            if path.symlink_metadata().is_err() {
                write_whole(&path, |path| fs::write(path, text))?;
            } else if fs::read(&path).ok().is_none_or(|present| present != text.as_bytes()) {
                let advice = "it differs from this version's, and is kept; delete it to get a new one";
                notes.push(Note::warning(NoteKind::NotUsed, advice).in_file(&path));
            }
        }
        terminal.wrote(&notes, &self.out);
        Ok(())
    }
}
