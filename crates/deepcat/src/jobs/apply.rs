//! Using a saved model, and comparing motifs.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Note, NoteKind, Run};
use cellmosaic_dna::error::InFile;
use cellmosaic_files::{OutputFile, OutputFolder, write_whole};
use cellmosaic_formats::write_table;
use cellmosaic_train::Processor;

use super::explain::{strand, write_rows};
use super::{Destination, MODEL_FILE, device_notes, read_sequences};
use crate::{
    AttentionMap, Database, Extraction, Match, Model, Motif, Reading, Report, Result, Sequences, read_motifs,
    write_meme,
};

const READING_FILES: [&str; 4] = ["motifs.meme", "matches.csv", "attention.csv", "report.html"];

/// The model's file, given that or the folder that holds it.
pub(super) fn model_file(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(MODEL_FILE) } else { path.into() }
}

/// A saved model, and the sequences to give it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelInput {
    /// The model, or the folder that training wrote.
    pub model: PathBuf,
    /// The sequences, as FASTA.
    pub sequences: PathBuf,
    /// If set, each sequence is truncated or padded at its end to this length.
    pub length: Option<usize>,
    /// The device asked for. DeepCAT always runs on the CPU, and a GPU only adds a note that says so.
    pub device: Processor,
}

impl ModelInput {
    pub(super) fn files(&self) -> Vec<PathBuf> {
        vec![model_file(&self.model), self.sequences.clone()]
    }

    pub(super) fn load(&self) -> Result<(Model, Sequences)> {
        Ok((Model::load(model_file(&self.model))?, read_sequences(&self.sequences, self.length)?))
    }
}

/// Files of known motifs.
#[derive(Clone, Debug, PartialEq)]
pub struct DatabaseFile {
    /// JASPAR, MEME or TRANSFAC files, which are searched as one database. If there are none, no search is made.
    pub paths: Vec<PathBuf>,
    /// The E-value threshold of a match. Default 0.1.
    pub largest_e_value: f64,
}

impl Default for DatabaseFile {
    fn default() -> Self {
        Self { paths: Vec::new(), largest_e_value: 0.1 }
    }
}

impl DatabaseFile {
    pub(super) fn load(&self, notes: &mut Vec<Note>) -> Result<Option<Database>> {
        cellmosaic_core::setting::positive("E-value", self.largest_e_value)?;
        let motifs = self.paths.iter().map(read_motifs).collect::<Result<Vec<_>>>()?.concat();
        if (1..50).contains(&motifs.len()) {
            notes.push(Note::warning(
                NoteKind::Unsuitable,
                format!("Tomtom's p-values mean little with only {} known motifs", motifs.len()),
            ));
        }
        Ok((!motifs.is_empty()).then_some(Database { motifs, largest_e_value: self.largest_e_value }))
    }
}

/// Predicts each sequence's probability in each task.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PredictJob(pub ModelInput);

impl PredictJob {
    /// Writes the table `out`.
    ///
    /// # Errors
    /// As [`Model::predict`], or if a file cannot be read or written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        let file = OutputFile::new(out, &self.0.files(), run)?;
        let (model, sequences) = self.0.load()?;
        let predictions = model.predict(&sequences, run).in_file(&self.0.sequences)?;
        file.write(run, |path| write_table(path, "id", &predictions))?;
        Ok(device_notes(self.0.device))
    }
}

/// Runs in silico saturation mutagenesis on one sequence.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MutagenesisJob {
    /// The model and the sequences.
    pub input: ModelInput,
    /// The id of the sequence to mutate.
    pub id: String,
}

impl MutagenesisJob {
    /// Writes the table `out`.
    ///
    /// # Errors
    /// As [`Model::mutagenesis`], or if a file cannot be read or written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        let file = OutputFile::new(out, &self.input.files(), run)?;
        let (model, sequences) = self.input.load()?;
        let effects = model.mutagenesis(&sequences, &self.id, run).in_file(&self.input.sequences)?;
        file.write(run, |path| write_table(path, "substitution", &effects))?;
        Ok(device_notes(self.input.device))
    }
}

/// Converts each kernel of a network to a motif, and averages its attention weights.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MotifsJob {
    /// The model, and sequences that it was not trained on.
    pub input: ModelInput,
    /// How kernels become motifs.
    pub extraction: Extraction,
    /// Known motifs to compare them with.
    pub database: DatabaseFile,
}

impl MotifsJob {
    /// Writes `motifs.meme`, `report.html` and, where there are any, `matches.csv` and `attention.csv` into `out`.
    ///
    /// # Errors
    /// As [`Reading::new`], or if a file cannot be read or written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        let inputs = [self.input.files(), self.database.paths.clone()].concat();
        let destination = Destination::new(out, "deepcat-motifs", &inputs, &READING_FILES, run)?;
        let mut notes = device_notes(self.input.device);
        let (model, sequences) = self.input.load()?;
        let database = self.database.load(&mut notes)?;
        let reading =
            Reading::new(&model, &sequences, self.extraction, database, run).in_file(&self.input.sequences)?;
        notes.push(summary(&reading));
        let mut report =
            Report::new("DeepCAT motifs", &format!("Read from {} sequences", sequences.ids().len()), &notes);
        report.reading(&reading).training(&model);
        let mut folder = destination.open(run)?;
        write_motifs(&mut folder, &reading.motifs, reading.database.as_ref(), &reading.matches)?;
        write_attention(&mut folder, reading.attention.as_ref())?;
        folder.write_text("report.html", &report.html())?;
        folder.commit()?;
        Ok(notes)
    }
}

/// Compares motifs with known ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TomtomJob {
    /// The file of motifs to look up.
    pub queries: PathBuf,
    /// The known motifs.
    pub database: DatabaseFile,
}

impl TomtomJob {
    /// Writes the table `out`, with a row for each match.
    ///
    /// # Errors
    /// As [`Database::search`], or if a file cannot be read or written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        let file =
            OutputFile::new(out, &[&self.database.paths[..], std::slice::from_ref(&self.queries)].concat(), run)?;
        let (queries, mut notes) = (read_motifs(&self.queries)?, Vec::new());
        let database = self.database.load(&mut notes)?.ok_or(cellmosaic_core::Error::Empty { what: "known motifs" })?;
        let matches = database.search(&queries, run)?;
        file.write(run, |path| write_matches(path, &queries, &database, &matches))?;
        let matched = matches.iter().filter(|hits| !hits.is_empty()).count();
        notes.push(Note::info(NoteKind::Summary, format!("{matched} of {} motifs have a match", queries.len())));
        Ok(notes)
    }
}

fn summary(reading: &Reading) -> Note {
    let ([trained, untrained], living, control) = (reading.matched(), reading.motifs.len(), reading.control.len());
    let matched = reading
        .database
        .as_ref()
        .map(|_| format!("; {trained} match a known one ({untrained} of {control} in an untrained network)"));
    Note::info(
        NoteKind::Summary,
        format!("{living} of {} kernels give a motif{}", reading.kernels, matched.unwrap_or_default()),
    )
}

pub(super) fn write_motifs(
    folder: &mut OutputFolder,
    motifs: &[Motif],
    database: Option<&Database>,
    matches: &[Vec<Match>],
) -> Result<()> {
    let write = |path: &Path| write_meme(motifs, std::io::BufWriter::new(std::fs::File::create(path)?));
    folder.write("motifs.meme", |path| write_whole(path, write))?;
    if let Some(database) = database {
        folder.write("matches.csv", |path| write_matches(path, motifs, database, matches))?;
    }
    Ok(())
}

pub(super) fn write_attention(folder: &mut OutputFolder, attention: Option<&AttentionMap>) -> Result<()> {
    if let Some(pairs) = attention.and_then(|map| map.pairs.as_ref()) {
        folder.write("attention.csv", |path| write_table(path, "from", pairs))?;
    }
    Ok(())
}

fn write_matches(
    path: &Path,
    queries: &[Motif],
    database: &Database,
    matches: &[Vec<Match>],
) -> cellmosaic_files::Result<()> {
    let rows: Vec<_> =
        queries.iter().zip(matches).flat_map(|(query, hits)| hits.iter().map(move |hit| (query, hit))).collect();
    write_rows(
        path,
        &rows,
        &[
            ("query", &|(query, _)| query.id().into()),
            ("target", &|(_, hit)| database.motifs[hit.target].id().into()),
            ("target_name", &|(_, hit)| database.motifs[hit.target].name().into()),
            ("p_value", &|(_, hit)| format!("{:.5e}", hit.p_value)),
            ("e_value", &|(_, hit)| format!("{:.5e}", hit.e_value)),
            ("q_value", &|(_, hit)| format!("{:.5e}", hit.q_value)),
            ("score", &|(_, hit)| hit.score.to_string()),
            ("offset", &|(_, hit)| hit.offset.to_string()),
            ("overlap", &|(_, hit)| hit.overlap.to_string()),
            ("strand", &|(_, hit)| strand(hit.reverse).into()),
        ],
    )
}
