//! Finding niches.

use std::path::Path;

use cellmosaic_compare::{Arrangement, NicheMap, Niches};
use cellmosaic_core::{Error as CoreError, Groups, Note, NoteKind, Run};
use cellmosaic_io::write_labels;
use serde_json::json;

use super::{OpenedResult, Sheet, pages};
use crate::error::concerning;
use crate::output::{Destination, Files};
use crate::record::{job_json, path_json};
use crate::{Result, RunRecord};

const FILES: [&str; 7] = [
    "niches.csv",
    "niche_composition.csv",
    "niches_by_slide.csv",
    "autocorrelation.csv",
    "enrichment.csv",
    "report.html",
    "niches.json",
];
/// What is allowed for a method that is unknown, or uses neighbours and does not give their number.
const USUAL_NEIGHBOURS: usize = 8;

/// Finds niches (neighbourhoods of similar composition) and tests the spatial arrangement of the types, as
/// `cellmosaic niches` does.
///
/// | File | Holds |
/// |---|---|
/// | `niches.csv` | `spot` and `niche`, which is empty for a spot that was not fitted. It is a table of annotations |
/// | `niche_composition.csv`, `niches_by_slide.csv` | The tables of a [`NicheMap`] |
/// | `autocorrelation.csv`, `enrichment.csv` | An [`Arrangement`]; the second has its z-scores |
/// | `report.html`, `niches.json` | Maps and charts; the settings and the notes |
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct NichesJob {
    /// The method.
    pub niches: Niches,
}

/// What a [`NichesJob`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FoundNiches {
    /// The niches.
    pub niches: NicheMap,
    /// The spatial autocorrelation and neighbourhood enrichment of the types.
    pub arrangement: Arrangement,
    /// The notes of every step.
    pub notes: Vec<Note>,
    pub(super) result: OpenedResult,
    settings: serde_json::Value,
}

impl NichesJob {
    /// Does the job, and writes into the folder `out`.
    ///
    /// # Errors
    /// As for [`find`](Self::find), or if the output cannot be written. The folder is then unchanged.
    pub fn run(&self, result: &OpenedResult, out: &Path, run: &Run) -> Result<FoundNiches> {
        Destination::new(out, "set of niches", &result.files, &FILES, run)?;
        let found = self.find(result, run)?;
        found.save(out, run)?;
        Ok(found)
    }

    /// Does the job, and writes nothing.
    ///
    /// # Errors
    /// If the result has no positions, a setting is out of range, or the run is cancelled.
    pub fn find(&self, result: &OpenedResult, run: &Run) -> Result<FoundNiches> {
        let borrowed_from = result.record.as_ref().map_or(USUAL_NEIGHBOURS, borrowed_from);
        let find = || {
            let positions = result.positions.as_ref().ok_or_else(|| CoreError::Unsuitable {
                method: "niches",
                cause: "the spots have no positions".into(),
                remedy: "fit them again with a table of their positions".into(),
            })?;
            let (composition, slides) = (&result.composition, Some(&result.slides));
            let niches = self.niches.find(composition, positions, slides, run)?;
            Ok((niches, Arrangement::new(composition, positions, slides, borrowed_from, run)?))
        };
        let (niches, arrangement) = find().map_err(concerning(&result.files))?;
        let mut notes = [&result.notes[..], &niches.notes].concat();
        if borrowed_from > 0 {
            notes.push(Note::info(
                NoteKind::Summary,
                format!(
                    "the fit may have let each spot borrow from {borrowed_from} neighbours, which makes a test between \
                     neighbours circular; autocorrelation and enrichment use only spots with no such neighbour in \
                     common"
                ),
            ));
        }
        let settings = json!({
            "result": path_json(&result.files[0]),
            "niches": self.niches,
            "borrowed_from": borrowed_from,
            "seed": run.seed(),
        });
        Ok(FoundNiches { niches, arrangement, notes, result: result.clone(), settings })
    }
}

/// The number of neighbours that the method let a spot borrow from, by its setting of that name.
fn borrowed_from(record: &RunRecord) -> usize {
    let setting = record.settings.get("neighbours");
    setting.map_or(0, |count| count.as_u64().map_or(USUAL_NEIGHBOURS, |count| count.min(100) as usize))
}

impl FoundNiches {
    /// The table of `autocorrelation.csv`.
    pub fn autocorrelation(&self) -> Sheet {
        Sheet::of_autocorrelation(&self.arrangement, self.result.composition.types())
    }

    /// The text of `report.html`.
    ///
    /// # Errors
    /// If no spot has a position to map.
    pub fn report(&self) -> Result<String> {
        Ok(pages::of_niches(self)?)
    }

    /// Writes the folder `out`.
    ///
    /// # Errors
    /// If it cannot be written, or the run is cancelled. The folder is then unchanged.
    pub fn save(&self, out: &Path, run: &Run) -> Result<()> {
        let mut files = Destination::new(out, "set of niches", &self.result.files, &FILES, run)?.open(run)?;
        let spots = self.result.composition.spots();
        let labels = Groups::from_labels((0..spots.len()).map(|spot| self.niches.label(spot).unwrap_or_default()));
        files.write("niches.csv", |path| write_labels(path, "spot", spots, &[("niche", &labels)]))?;
        files.table("niche_composition.csv", "niche", &self.niches.composition)?;
        files.table("niches_by_slide.csv", "slide", &self.niches.by_slide)?;
        files.write("autocorrelation.csv", |path| self.autocorrelation().write(path))?;
        files.table("enrichment.csv", "type", &self.arrangement.enrichment.z_scores)?;
        files.write_text("report.html", &self.report()?)?;
        files.write_record("niches.json", &job_json("niches", self.settings.clone(), &self.notes))?;
        files.commit()?;
        Ok(())
    }
}
