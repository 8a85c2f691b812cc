//! Scoring a file of proportions against a file of truth.

use std::fmt;
use std::path::PathBuf;

use cellmosaic_core::Note;
use cellmosaic_eval::{Comparison, Scores, TypeScores};
use cellmosaic_io::{Held, align_table, read_frame, read_table};
use serde::Serialize;

use crate::Result;
use crate::error::concerning;

/// Scores proportions against a truth, as `cellmosaic score` does.
#[derive(Clone, Debug, PartialEq)]
pub struct ScoreJob {
    /// A spots × types table of the true cell numbers or proportions.
    pub truth: PathBuf,
    /// A spots × types table, or a result folder.
    pub proportions: PathBuf,
    /// A table with a row for each type and a column `subset`, to score each subset as well.
    pub subsets: Option<PathBuf>,
    /// A type is present in a spot where its true value is above this. Default 0; Viñas et al. (2023) use 0.1.
    pub present_above: f64,
    /// Whether to score each type as well.
    pub by_type: bool,
}

/// What [`ScoreJob`] finds. It displays as a table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ScoreSheet {
    /// The scores over all spots and types.
    #[serde(flatten)]
    pub overall: Scores,
    /// The scores of a baseline that gives every spot the true mean composition.
    pub constant_guess: Scores,
    /// The name and scores of each subset.
    pub by_subset: Vec<(String, Scores)>,
    /// The scores of each type, if they were asked for.
    pub by_type: Vec<TypeScores>,
    /// Notes on the names that differ between the two tables.
    pub notes: Vec<Note>,
}

impl ScoreJob {
    /// A job that computes only the overall scores.
    pub fn new(truth: impl Into<PathBuf>, proportions: impl Into<PathBuf>) -> Self {
        Self { truth: truth.into(), proportions: proportions.into(), subsets: None, present_above: 0.0, by_type: false }
    }

    /// Reads the tables and scores them.
    ///
    /// # Errors
    /// If a table cannot be read, or they cannot be [compared](Comparison::new).
    pub fn run(&self) -> Result<ScoreSheet> {
        self.run_with(&Held::default())
    }

    #[doc(hidden)]
    pub fn run_with(&self, held: &Held) -> Result<ScoreSheet> {
        cellmosaic_core::setting::non_negative("present_above", self.present_above)?;
        let is_folder = self.proportions.is_dir();
        let proportions = if is_folder { self.proportions.join("proportions.csv") } else { self.proportions.clone() };
        let read = |path| held.table(path).cloned().map_or_else(|| read_table(path), Ok);
        let (truth, estimate) = (read(&self.truth)?, read(&proportions)?);
        let (truth, mut notes) = align_table(&truth, estimate.rows(), estimate.columns());
        let comparison = Comparison::new(&truth, &estimate).map_err(concerning(&[&self.truth, &proportions]))?;
        let comparison = comparison.present_above(self.present_above);
        notes.extend_from_slice(comparison.notes());

        let mut by_subset = Vec::new();
        if let Some(file) = &self.subsets {
            let types = read_frame(file)?;
            let subsets = types.groups("subset")?;
            for (name, members) in subsets.names().iter().zip(subsets.members()) {
                let subset = comparison.subset(&types.rows().select(&members)).map_err(concerning(&[file]))?;
                by_subset.push((name.clone(), subset.scores()));
            }
        }
        Ok(ScoreSheet {
            overall: comparison.scores(),
            constant_guess: comparison.constant_guess().scores(),
            by_subset,
            by_type: if self.by_type { comparison.by_type() } else { Vec::new() },
            notes,
        })
    }
}

impl fmt::Display for ScoreSheet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subsets = self.by_subset.iter().map(|(name, scores)| (name.as_str(), scores));
        let columns =
            [("estimate", &self.overall), ("constant guess", &self.constant_guess)].into_iter().chain(subsets);
        let mut rows = vec![vec![String::new()]];
        rows.extend(named(&self.overall).map(|(metric, _)| vec![metric.to_owned()]));
        for (name, scores) in columns {
            rows[0].push(name.to_owned());
            rows[1..].iter_mut().zip(named(scores)).for_each(|(row, (_, value))| row.push(format!("{value:.4}")));
        }
        write_aligned(formatter, &rows)?;
        if self.by_type.is_empty() {
            return Ok(());
        }
        let header = ["type", "true mean", "estimated mean", "rmse", "mae", "pearson", "auprc"].map(String::from);
        let of_type = |scores: &TypeScores| -> Vec<String> {
            let values = [scores.true_mean, scores.estimated_mean, scores.rmse, scores.mae, scores.pearson];
            let cells = values.map(Some).into_iter().chain([scores.auprc]);
            let cells = cells.map(|value| value.map_or("-".to_owned(), |value| format!("{value:.4}")));
            [scores.name.clone()].into_iter().chain(cells).collect()
        };
        writeln!(formatter)?;
        write_aligned(formatter, &Vec::from_iter([header.into()].into_iter().chain(self.by_type.iter().map(of_type))))
    }
}

fn named(scores: &Scores) -> [(&'static str, f64); 9] {
    [
        ("rmse", scores.rmse),
        ("pearson", scores.pearson),
        ("jsd", scores.jsd),
        ("auprc", scores.auprc),
        ("mse", scores.mse),
        ("mae", scores.mae),
        ("js_divergence", scores.js_divergence),
        ("cross_entropy", scores.cross_entropy),
        ("bray_curtis", scores.bray_curtis),
    ]
}

/// The first column to the left, and the others to the right.
fn write_aligned(formatter: &mut fmt::Formatter<'_>, rows: &[Vec<String>]) -> fmt::Result {
    const WIDEST: usize = 60;
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    for row in rows {
        write!(formatter, "{:<1$}", row[0], widths[0])?;
        row.iter().zip(&widths).skip(1).try_for_each(|(cell, width)| write!(formatter, "  {cell:>width$}"))?;
        writeln!(formatter)?;
    }
    Ok(())
}
