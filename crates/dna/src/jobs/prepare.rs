//! Windows, labels and splits.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use cellmosaic_core::{Groups, Names, Note, NoteKind, Run};
use cellmosaic_files::{OutputFile, write_whole};
use cellmosaic_formats::write_table;

use crate::error::InFile;
use crate::labels::known_total;
use crate::{Direction, FoldChanges, GeneFilter, HeldOut, Part, Result, Sequences, Split, Windows};

/// Extracts each gene's sequence window into a FASTA file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WindowsJob {
    /// The genome, as FASTA.
    pub genome: PathBuf,
    /// Its genes, as GFF3 or GTF.
    pub annotation: PathBuf,
    /// Which genes to take.
    pub filter: GeneFilter,
    /// The lengths of the window's pieces.
    pub windows: Windows,
}

impl WindowsJob {
    /// Writes the file `out`.
    ///
    /// # Errors
    /// As [`Windows::cut`], or if a file cannot be read or written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        let file = OutputFile::new(out, &[self.genome.clone(), self.annotation.clone()], run)?;
        let genes = self.filter.read(&self.annotation)?;
        let (sequences, mut notes) =
            self.windows.cut(&Sequences::read(&self.genome)?, &genes).in_file(&self.annotation)?;
        notes.push(Note::info(
            NoteKind::Summary,
            format!("Cut {} windows of {} bases", sequences.ids().len(), sequences.length()?),
        ));
        let write = |path: &Path| sequences.write_fasta(BufWriter::new(std::fs::File::create(path)?));
        file.write(run, |path| write_whole(path, write))?;
        Ok(notes)
    }
}

/// Turns log2 fold changes into labels.
#[derive(Clone, Debug, PartialEq)]
pub struct LabelsJob {
    /// The results of a contrast in each file, or a column for each condition: see [`FoldChanges`].
    pub fold_changes: Vec<PathBuf>,
    /// The smallest absolute log2 fold change that counts as a response. Default 1.
    pub threshold: f64,
    /// The direction of a response. Default up.
    pub direction: Direction,
    /// The largest adjusted p-value that counts as a response, if a file has p-values. Default 0.05.
    pub adjusted_p: f64,
}

impl Default for LabelsJob {
    fn default() -> Self {
        Self { fold_changes: Vec::new(), threshold: 1.0, direction: Direction::Up, adjusted_p: 0.05 }
    }
}

impl LabelsJob {
    /// Writes the table `out`.
    ///
    /// # Errors
    /// As [`FoldChanges::read`] and [`FoldChanges::labels`], or if the file cannot be written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        let file = OutputFile::new(out, &self.fold_changes, run)?;
        let changes = FoldChanges::read(&self.fold_changes)?;
        let labels = changes.labels(self.threshold, self.direction, self.adjusted_p).in_file(&self.fold_changes[0])?;
        let constant: Names =
            labels.tasks().iter().enumerate().filter(|task| !labels.varies(task.0)).map(|task| task.1).collect();
        file.write(run, |path| write_table(path, "id", labels.table()))?;
        let (positives, known) = known_total(labels.values());
        let mut notes = changes.notes().to_vec();
        let mut summary = format!("{:.1}% of the labels are positive", 100.0 * positives / known);
        if known < labels.values().len() as f64 {
            summary += &format!(", and {} more are unknown", labels.values().len() as f64 - known);
        }
        notes.push(Note::info(NoteKind::Summary, summary));
        notes.extend(Note::warning(NoteKind::Unsuitable, "Tasks with only one class").about(&constant));
        Ok(notes)
    }
}

/// A kind of [`Split`].
#[derive(Clone, Debug, PartialEq)]
pub enum Scheme {
    /// [`Split::random`].
    Random(HeldOut),
    /// [`Split::blocked`], with blocks of this many bases.
    Blocked(HeldOut, u32),
    /// [`Split::by_chromosome`].
    Chromosomes {
        /// The chromosomes for validation.
        valid: Vec<String>,
        /// The chromosomes for the test.
        test: Vec<String>,
    },
}

/// Splits the sequences of a FASTA file.
#[derive(Clone, Debug, PartialEq)]
pub struct SplitJob {
    /// The sequences.
    pub sequences: PathBuf,
    /// How to split them.
    pub scheme: Scheme,
}

impl SplitJob {
    /// Writes the table `out`.
    ///
    /// # Errors
    /// As for the [`Split`], or if a file cannot be read or written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        let file = OutputFile::new(out, std::slice::from_ref(&self.sequences), run)?;
        let sequences = Sequences::read(&self.sequences)?;
        let split = match &self.scheme {
            Scheme::Random(held_out) => Split::random(sequences.ids(), *held_out, run),
            Scheme::Blocked(held_out, length) => Split::blocked(&sequences, *length, *held_out, run),
            Scheme::Chromosomes { valid, test } => Split::by_chromosome(&sequences, valid, test),
        };
        let split = split.in_file(&self.sequences)?;
        file.write(run, |path| write_split(path, &split))?;
        let [train, valid, test] =
            [Part::Train, Part::Valid, Part::Test].map(|part| split.parts().iter().filter(|&&own| own == part).count());
        Ok(vec![Note::info(
            NoteKind::Summary,
            format!("{train} sequences to train on, {valid} for validation and {test} for the test"),
        )])
    }
}

#[doc(hidden)]
pub fn write_split(path: &Path, split: &Split) -> cellmosaic_files::Result<()> {
    let parts = Groups::from_labels(split.parts().iter().map(|part| part.name()));
    cellmosaic_formats::write_labels(path, "id", split.ids(), &[("split", &parts)])
}
