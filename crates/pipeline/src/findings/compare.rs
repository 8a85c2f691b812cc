//! Comparing groups of spots.

use std::path::{Path, PathBuf};

use cellmosaic_checks::Verdict;
use cellmosaic_compare::{CompositionTest, Design, ExpressionTest, NicheMap};
use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Groups, Note, NoteKind, Run, Signatures, Spots};
use cellmosaic_io::{Frame, OpenOptions, Request, Source, load_onto, read_samples};
use serde_json::json;

use super::{OpenedResult, Sheet, pages};
use crate::Result;
use crate::error::concerning;
use crate::output::Destination;
use crate::record::{job_json, path_json};

const FILES: [&str; 5] = ["composition.csv", "expression.csv", "left_out.csv", "report.html", "comparison.json"];
/// The columns that by custom say whose tissue a spot is. Each may end in `id`.
const UNIT_COLUMNS: [&str; 6] = ["patient", "donor", "subject", "individual", "animal", "mouse"];
/// A larger file is counts, and no sample sheet.
const LARGEST_SHEET: u64 = 1 << 20;

/// Tests for differences between groups of spots in each type's proportion and, if the counts are given, in its gene
/// expression, as `cellmosaic compare` does.
///
/// | File | Holds |
/// |---|---|
/// | `composition.csv` | A [`CompositionTest`] |
/// | `expression.csv`, `left_out.csv` | An [`ExpressionTest`], and the pairs of type and gene that it leaves out |
/// | `report.html`, `comparison.json` | Charts of both; the settings, the comparisons and the notes |
///
/// ```
/// use cellmosaic_core::{Groups, Run};
/// use cellmosaic_pipeline::{CompareJob, OpenedResult};
/// # use cellmosaic_core::{Composition, Names, Shares, Status, Table, nalgebra::DMatrix};
/// # let shares = DMatrix::from_fn(6, 2, |sample, column| [0.1 + 0.05 * sample as f64, 0.9 - 0.05 * sample as f64][column]);
/// # let shares = Table::new(shares, Names::numbered("sample", 6), ["T", "B"])?;
/// # let composition = Composition::new(shares.clone(), Shares::Cells, shares, vec![Status::Fitted; 6]);
/// # let folder = tempfile::tempdir()?;
/// # let out = folder.path().join("findings");
///
/// // Six bulk samples. `OpenedResult::read` opens a result's folder.
/// let mut result = OpenedResult::new("blood", composition);
/// result.annotations.insert("condition", (&Groups::from_labels(["a", "a", "a", "b", "b", "b"])).into());
/// result.annotations.insert("patient", (&Groups::from_labels(["1", "2", "3", "4", "5", "6"])).into());
/// let found = CompareJob::new("condition").run(&result, &out, &Run::default())?;
/// assert!(found.composition.rows[0].log2_ratio > 0.9 && out.join("composition.csv").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CompareJob {
    /// The column of groups. Spots with no label, or a label such as `unknown`, are left out.
    pub by: String,
    /// The column of biological replicates, which are the independent units of the tests. By default it is a column
    /// named `patient`, `donor`, `subject`, `individual`, `animal` or `mouse`. If there is none, each slide is a unit.
    pub unit: Option<String>,
    /// The labels of the group to test, as in [`Design::comparing`].
    pub group: Vec<String>,
    /// The labels of the baseline group.
    pub versus: Vec<String>,
    /// The counts that were fitted, as they were given to the fit: a path for each slide, or a sample sheet.
    pub counts: Vec<PathBuf>,
    /// How to open them. The matrix, bin size and orientation default to those of the fit.
    pub open: OpenOptions,
}

/// What a [`CompareJob`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// The tests of differential composition.
    pub composition: CompositionTest,
    /// Whether the groups are niches. Niches are derived from the proportions, so the tests of composition are then
    /// circular and are not written.
    pub is_circular: bool,
    /// The tests of differential expression within each type, if counts were given.
    pub expression: Option<ExpressionTest>,
    /// The notes of every step.
    pub notes: Vec<Note>,
    pub(super) title: String,
    pub(super) by: String,
    settings: serde_json::Value,
    opened: Vec<PathBuf>,
}

impl CompareJob {
    /// A job that compares only the composition, with the default units and contrasts.
    pub fn new(by: impl Into<String>) -> Self {
        let (group, versus, counts) = Default::default();
        Self { by: by.into(), unit: None, group, versus, counts, open: OpenOptions::default() }
    }

    /// Does the job, and writes into the folder `out`.
    ///
    /// # Errors
    /// As for [`compare`](Self::compare), or if the output cannot be written. The folder is then unchanged.
    pub fn run(&self, result: &OpenedResult, out: &Path, run: &Run) -> Result<Comparison> {
        Destination::new(out, "comparison", &[&result.files[..], &self.counts].concat(), &FILES, run)?;
        let comparison = self.compare(result, run)?;
        comparison.save(out, run)?;
        Ok(comparison)
    }

    /// Does the job, and writes nothing.
    ///
    /// # Errors
    /// If a column is missing, the design has no replication, the counts cannot be read or lack a fitted spot, or the
    /// run is cancelled.
    pub fn compare(&self, result: &OpenedResult, run: &Run) -> Result<Comparison> {
        let (mut notes, mut opened, columns) = (result.notes.clone(), result.files.clone(), result.columns());
        let design = self.design(result, &columns, &mut notes)?;
        let composition = CompositionTest::new(&result.composition, &design, run).map_err(concerning(&result.files))?;
        notes.extend_from_slice(&composition.notes);
        let is_circular = design.groups().iter().all(|label| NicheMap::is_name(label));
        let circular =
            "niches are derived from the composition, so a test of it between them is circular and has no p-values";
        notes.extend(is_circular.then(|| Note::info(NoteKind::Unsuitable, circular)));
        notes.extend(doubt(result));

        let mut expression = None;
        if !self.counts.is_empty() {
            run.report("reading", 0, 1)?;
            let spots = self.read_counts(result, &mut opened)?;
            let both = [&result.files[0], &self.counts[0]];
            let test = ExpressionTest::new(&result.composition, &spots, &design, run).map_err(concerning(&both))?;
            notes.extend_from_slice(&test.notes);
            expression = Some(test);
        }
        let paths = |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|path| path_json(path)));
        let settings = json!({
            "result": path_json(&result.files[0]),
            "annotations": paths(&result.files[1..]),
            "counts": paths(&self.counts),
            "by": self.by,
            "unit": self.unit.as_deref().or(customary_unit(&columns)),
            "seed": run.seed(),
            "contrasts": composition.contrasts,
        });
        let (title, by) = (result.title(), self.by.clone());
        Ok(Comparison { composition, is_circular, expression, notes, title, by, settings, opened })
    }

    fn design(&self, result: &OpenedResult, columns: &Frame, notes: &mut Vec<Note>) -> Result<Design> {
        let labels = columns.cell_types(&self.by)?;
        let fitted = result.composition.status.iter().map(|status| status.is_fitted());
        let unlabelled = labels.iter().zip(fitted).filter(|(label, is_fitted)| label.is_none() && *is_fitted).count();
        let message = format!("spots with no label in {:?}, which take no part: {unlabelled}", self.by);
        notes.extend((unlabelled > 0).then(|| Note::info(NoteKind::SpotsLeftOut, message)));
        let unit = self.unit.as_deref().or(customary_unit(columns));
        if self.unit.is_none() && (unit.is_some() || result.slides.n_groups() > 1) {
            let message = unit.map_or("each slide is a unit".into(), |unit| format!("the units are in {unit:?}"));
            notes.push(Note::info(NoteKind::Assumed, message).advising("name a column of patients", "unit"));
        }
        let units = unit.map(|unit| units_of(columns, unit, labels.iter().map(Option::is_some))).transpose()?;
        let build = || {
            let mut design = Design::new(labels)?.with_slides(result.slides.clone())?;
            design = units.into_iter().try_fold(design, Design::with_units)?;
            design = result.positions.clone().into_iter().try_fold(design, Design::with_positions)?;
            design.comparing(&self.group, &self.versus)
        };
        build().map_err(concerning(&result.files))
    }

    /// Reads the counts as the fit did, so that the spots get the same names.
    fn read_counts(&self, result: &OpenedResult, opened: &mut Vec<PathBuf>) -> Result<Spots> {
        let first = &self.counts[0];
        let recorded = |key: &str| result.record.as_ref().and_then(|record| record.inputs.get(key)).cloned();
        let mut request = Request::new(first, Source::Signatures(result.files[0].clone()));
        let open = self.open.clone();
        request.open = OpenOptions {
            matrix: open.matrix.clone().or_else(|| serde_json::from_value(recorded("matrix")?).ok()),
            bin_size: open.bin_size.or_else(|| serde_json::from_value(recorded("bin-size")?).ok()),
            genes_in: open.genes_in.or_else(|| serde_json::from_value(recorded("genes-in")?).ok()),
            ..open
        };
        request.more_spots = self.counts[1..].to_vec();
        let is_small = first.metadata().is_ok_and(|about| about.is_file() && about.len() < LARGEST_SHEET);
        if self.counts.len() == 1
            && is_small
            && let Ok((slides, _)) = read_samples(first)
        {
            request.slides = slides;
        }
        // The loader asks for cell types, to spell the genes as they do. There are none here to follow.
        let inputs = load_onto(&request, (&Signatures::new(DMatrix::identity(1, 1), ["gene"], ["type"])?).into())?;
        opened.extend(inputs.files);
        Ok(inputs.spots)
    }
}

fn customary_unit(columns: &Frame) -> Option<&str> {
    let is_named = |heading: &str, name: &str| {
        let letters = heading.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
        letters.strip_suffix("id").unwrap_or(&letters) == name
    };
    UNIT_COLUMNS
        .iter()
        .find_map(|name| columns.columns().map(|(heading, _)| heading).find(|heading| is_named(heading, name)))
}

/// Only a spot that takes part needs a unit.
fn units_of(columns: &Frame, unit: &str, takes_part: impl Iterator<Item = bool>) -> Result<Groups> {
    columns
        .select(&Vec::from_iter(takes_part.enumerate().filter(|(_, does)| *does).map(|(spot, _)| spot)))
        .groups(unit)?;
    Ok(Groups::from_labels(columns.require(unit)?.labels().map(Option::unwrap_or_default)))
}

/// A test is of the fitted shares, and cannot be better than they are.
fn doubt(result: &OpenedResult) -> Option<Note> {
    let checks = result.record.as_ref()?.checks.as_ref()?;
    if checks.verdict == Verdict::Mismatch {
        return Some(Note::warning(
            NoteKind::Verdict,
            "the result's verdict is a mismatch, so no finding can be trusted",
        ));
    }
    let unreliable = checks.types.iter().filter(|check| check.is_unreliable()).map(|check| &check.name).collect();
    Note::info(NoteKind::WeakTypes, "types whose maps, and so whose findings, are more likely wrong than right")
        .about(&unreliable)
}

impl Comparison {
    /// The tables, each by the name of its file without `.csv`.
    pub fn sheets(&self) -> Vec<(&'static str, Sheet)> {
        let mut sheets = vec![("composition", Sheet::of_composition(&self.composition, self.is_circular))];
        if let Some(test) = &self.expression {
            sheets.extend([("expression", Sheet::of_expression(test)), ("left_out", Sheet::of_left_out(test))]);
        }
        sheets
    }

    /// The text of `report.html`.
    pub fn report(&self) -> String {
        pages::of_comparison(self)
    }

    /// Writes the folder `out`.
    ///
    /// # Errors
    /// If it cannot be written, or the run is cancelled. The folder is then unchanged.
    pub fn save(&self, out: &Path, run: &Run) -> Result<()> {
        let mut files = Destination::new(out, "comparison", &self.opened, &FILES, run)?.open(run)?;
        for (name, sheet) in self.sheets() {
            files.write(&format!("{name}.csv"), |path| sheet.write(path))?;
        }
        files.write_text("report.html", &self.report())?;
        files.write_record("comparison.json", &job_json("compare", self.settings.clone(), &self.notes))?;
        files.commit()?;
        Ok(())
    }
}
