//! Explaining a model, and the files of an explanation.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use cellmosaic_core::{Groups, Names, Note, NoteKind, Run};
use cellmosaic_dna::error::InFile;
use cellmosaic_dna::sequences::{LETTERS, reverse_complement};
use cellmosaic_files::OutputFolder;
use cellmosaic_formats::{write_labels, write_table};

use super::apply::write_motifs;
use super::{DatabaseFile, Destination, ModelInput, device_notes};
use crate::{
    Driver, Enrichment, ExplainOptions, Explanation, Labels, Part, Report, Result, Sequences, Site, Split, Windows,
};

pub(super) const EXPLANATION_FILES: [&str; 9] = [
    "motifs_by_task.csv",
    "genes_by_task.csv",
    "sites.csv",
    "sites.bed",
    "motifs.meme",
    "matches.csv",
    "contributions.csv",
    "contributions.svg",
    "report.html",
];

/// Finds which motifs drive each task of a saved model, and where they act.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExplainJob {
    /// The model, and the sequences to find sites in.
    pub input: ModelInput,
    /// The labels, as a table. Without them, drivers are not tested for enrichment.
    pub labels: Option<PathBuf>,
    /// The split that the model was trained with. Without it all sequences are taken as held out.
    pub split: Option<PathBuf>,
    /// Known motifs to compare the model's with.
    pub database: DatabaseFile,
    /// As [`ExplainOptions::window`].
    pub window: Option<Windows>,
    /// As [`ExplainOptions::gene`].
    pub gene: Option<String>,
    /// As [`ExplainOptions::task`].
    pub task: Option<String>,
}

impl ExplainJob {
    /// Writes `motifs_by_task.csv`, `sites.csv`, `motifs.meme` and `report.html` into `out`, and where they apply
    /// `genes_by_task.csv`, `sites.bed`, `matches.csv`, `contributions.csv` and `contributions.svg`.
    ///
    /// # Errors
    /// As [`Model::explain`](crate::Model::explain), or if a file cannot be read or written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        let others = self.labels.iter().chain(&self.split).chain(&self.database.paths).cloned();
        let inputs: Vec<PathBuf> = self.input.files().into_iter().chain(others).collect();
        let destination = Destination::new(out, "deepcat-explain", &inputs, &EXPLANATION_FILES, run)?;
        let (model, sequences) = self.input.load()?;
        let mut notes = device_notes(self.input.device);
        let read_labels = |path: &PathBuf| -> Result<Labels> {
            let labels = Labels::read(path)?;
            labels.tasks().locate(&model.tasks(), "labels").in_file(path)?;
            Ok(labels)
        };
        let options = ExplainOptions {
            labels: self.labels.as_ref().map(read_labels).transpose()?,
            held_out: self.split.as_ref().map(Split::read).transpose()?.map(|split| held_out(&split, &mut notes)),
            database: self.database.load(&mut notes)?,
            window: self.window,
            gene: self.gene.clone(),
            task: self.task.clone(),
        };
        if self.labels.is_some() && self.split.is_none() {
            let message = "All sequences are taken as held out, and q is too small if the model was trained on any";
            notes.push(
                Note::warning(NoteKind::Assumed, message).advising("give the split that it was trained on", "split"),
            );
        }
        let explanation = model.explain(&sequences, &options, run).in_file(&self.input.sequences)?;
        notes.extend(explanation.notes.iter().cloned());
        let mut report =
            Report::new("DeepCAT motifs by task", &format!("In {} sequences", sequences.ids().len()), &notes);
        report.explanation(&explanation);
        let mut folder = destination.open(run)?;
        write_explanation(&mut folder, &explanation, &sequences)?;
        folder.write_text("report.html", &report.html())?;
        folder.commit()?;
        Ok(notes)
    }
}

/// The ids of the test part, or of the validation part if there is none.
pub(super) fn held_out(split: &Split, notes: &mut Vec<Note>) -> Names {
    let part = if split.parts().contains(&Part::Test) { Part::Test } else { Part::Valid };
    if part == Part::Valid {
        let message = "There is no test part, so motifs are tested on the validation part, which makes the tests \
                       slightly optimistic";
        notes.push(Note::warning(NoteKind::Unsuitable, message));
    }
    split.ids().iter().zip(split.parts()).filter(|(_, own)| **own == part).map(|(id, _)| id).collect()
}

/// A heading, and what a row has under it.
pub(super) type Column<'a, T> = (&'a str, &'a dyn Fn(&T) -> String);

pub(super) fn write_rows<T>(path: &Path, rows: &[T], columns: &[Column<'_, T>]) -> cellmosaic_files::Result<()> {
    let (corner, name) = columns[0];
    let cells: Vec<Groups> = columns[1..].iter().map(|column| Groups::from_labels(rows.iter().map(column.1))).collect();
    let others: Vec<_> = columns[1..].iter().map(|column| column.0).zip(&cells).collect();
    write_labels(path, corner, &rows.iter().map(name).collect(), &others)
}

/// All the [`EXPLANATION_FILES`] that apply, but the report.
pub(super) fn write_explanation(
    folder: &mut OutputFolder,
    explanation: &Explanation,
    sequences: &Sequences,
) -> Result<()> {
    folder.write("motifs_by_task.csv", |path| write_drivers(path, explanation))?;
    if explanation.drivers.iter().any(Driver::is_supported) {
        folder.write("genes_by_task.csv", |path| write_genes(path, explanation))?;
    }
    folder.write("sites.csv", |path| write_sites(path, explanation, sequences))?;
    if explanation.places.are_known() {
        folder.write_text("sites.bed", &bed(explanation))?;
    }
    write_motifs(folder, &explanation.motifs, explanation.database.as_ref(), &explanation.matches)?;
    if let Some((example, picture)) = explanation.example.as_ref().zip(explanation.picture()) {
        folder.write("contributions.csv", |path| write_table(path, "base", &example.table))?;
        folder.write_text("contributions.svg", &picture.to_string())?;
    }
    Ok(())
}

fn write_drivers(path: &Path, explanation: &Explanation) -> cellmosaic_files::Result<()> {
    let Explanation { tasks, motifs, drivers, .. } = explanation;
    let tested =
        |cell: fn(Enrichment) -> String| move |driver: &Driver| driver.enrichment.map(cell).unwrap_or_default();
    let matched = |cell: fn((&crate::Motif, &crate::Match)) -> String| {
        move |driver: &Driver| explanation.best_match(driver.motif).map(cell).unwrap_or_default()
    };
    write_rows(
        path,
        drivers,
        &[
            ("task", &|driver| tasks[driver.task].clone()),
            ("motif", &|driver| motifs[driver.motif].id().into()),
            ("consensus", &|driver| motifs[driver.motif].consensus()),
            ("importance", &|driver| format!("{:.4}", driver.importance)),
            ("effect", &|driver| format!("{:.4}", driver.effect)),
            ("odds_ratio", &tested(|found| format!("{:.3}", found.odds_ratio.value))),
            ("odds_ratio_low", &tested(|found| format!("{:.3}", found.odds_ratio.low))),
            ("odds_ratio_high", &tested(|found| format!("{:.3}", found.odds_ratio.high))),
            ("p", &tested(|found| format!("{:.3e}", found.p_value))),
            ("q", &tested(|found| format!("{:.3e}", found.q_value))),
            ("carriers", &tested(|found| found.carriers.to_string())),
            ("positive_carriers", &tested(|found| found.positive_carriers.to_string())),
            ("start", &|driver| driver.bases.start().to_string()),
            ("end", &|driver| driver.bases.end().to_string()),
            ("centre", &|driver| driver.centre.to_string()),
            ("region", &|driver| explanation.region(driver).unwrap_or_default()),
            ("match", &matched(|(known, _)| known.id().into())),
            ("match_name", &matched(|(known, _)| known.label().into())),
            ("match_e_value", &matched(|(_, hit)| format!("{:.3e}", hit.e_value))),
            ("family", &|driver| explanation.family(driver.motif).unwrap_or_default().into()),
        ],
    )
}

fn write_genes(path: &Path, explanation: &Explanation) -> cellmosaic_files::Result<()> {
    let Explanation { tasks, motifs, drivers, ids, .. } = explanation;
    let rows: Vec<(&Driver, usize)> = drivers
        .iter()
        .filter(|driver| driver.is_supported())
        .flat_map(|driver| driver.positives.iter().map(move |&row| (driver, row)))
        .collect();
    write_rows(
        path,
        &rows,
        &[
            ("task", &|(driver, _)| tasks[driver.task].clone()),
            ("motif", &|(driver, _)| motifs[driver.motif].id().into()),
            ("id", &|&(_, row)| ids[row].clone()),
        ],
    )
}

pub(super) fn strand(reverse: bool) -> &'static str {
    if reverse { "reverse" } else { "forward" }
}

fn write_sites(path: &Path, explanation: &Explanation, sequences: &Sequences) -> cellmosaic_files::Result<()> {
    let letters = |site: &Site| {
        let codes = &sequences.codes(site.sequence)[site.indices()];
        let facing = if site.reverse { reverse_complement(codes) } else { codes.into() };
        facing.into_iter().map(|code| LETTERS[usize::from(code)]).collect()
    };
    write_rows(
        path,
        &explanation.sites,
        &[
            ("id", &|site| explanation.ids[site.sequence].clone()),
            ("motif", &|site| explanation.motifs[site.motif].id().into()),
            ("start", &|site| site.bases.start().to_string()),
            ("end", &|site| site.bases.end().to_string()),
            ("strand", &|site| strand(site.reverse).into()),
            ("score", &|site| format!("{:.3}", site.score)),
            ("bases", &letters),
            ("from_gene", &|site| explanation.places.name(site.indices().start).unwrap_or_default()),
            ("locus", &|site| site.locus.as_ref().map(ToString::to_string).unwrap_or_default()),
        ],
    )
}

/// BED6 in the order of the genome, with names such as `motif1:AT1G01010`.
fn bed(explanation: &Explanation) -> String {
    let mut placed: Vec<_> = explanation.sites.iter().filter_map(|site| Some((site.locus.as_ref()?, site))).collect();
    placed.sort_by_key(|(locus, site)| (&locus.chromosome, locus.start, site.motif, site.sequence));
    // The two pieces of a short gene's window overlap.
    placed.dedup_by_key(|(locus, site)| (*locus, site.motif, site.sequence));
    let mut text = String::new();
    for (locus, site) in placed {
        let name = format!("{}:{}", explanation.motifs[site.motif].id(), explanation.ids[site.sequence]);
        let strand = if locus.reverse { '-' } else { '+' };
        // Writing to a string cannot fail.
        let _ = writeln!(
            text,
            "{}\t{}\t{}\t{name}\t{:.0}\t{strand}",
            locus.chromosome,
            locus.start - 1,
            locus.end,
            1000.0 * site.score
        );
    }
    text
}
