//! A result as a report, and as single plots.

use std::path::{Path, PathBuf};

use cellmosaic_checks::Checks;
use cellmosaic_core::{Names, Output, Role, Spots, file_name};
use cellmosaic_io::{Column, Format};
use cellmosaic_report::{Annotation, Description, Placement, Report, TissueMap, YAxis};
use serde_json::Value;

use crate::settings::flatten;
use crate::{Deconvolution, Result, RunRecord};

/// The columns that only say where a spot is, or whether it is drawn.
const POSITION_COLUMNS: [&str; 5] = ["array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres", "in_tissue"];
/// The keys, among a record's files, of those that can describe the cell types.
const SOURCES: [&str; 4] = ["trained", "prepared", "reference", "signatures"];

pub(crate) fn marker_output(checks: &Checks, spots: &Spots) -> Output {
    let about = "The counts of each type's markers, which checks.csv lists, per thousand counts of the spot.";
    Output::new("marker_counts", about, &checks.marker_counts(spots.counts())).with_role(Role::MarkerCounts)
}

/// Which way y points on a slide read from this format. Down, as in an image, if the format is unknown.
pub(crate) fn y_axis_of(format: Option<Format>) -> YAxis {
    if format.is_none_or(Format::y_points_down) { YAxis::Down } else { YAxis::Up }
}

impl Deconvolution {
    /// The text of `report.html`. So that the page can be sent to others, it names files but never their folders.
    ///
    /// # Errors
    /// If the fit no longer has a row for each spot.
    pub fn report(&self) -> Result<String> {
        let RunRecord { version, title, method, citation, settings, seed, inputs, files, .. } = &self.record;
        let names = |paths: &Vec<PathBuf>| Vec::from_iter(paths.iter().map(|path| file_name(path))).join(", ");
        let shown = |(key, value): (&String, &Value)| {
            (key.clone(), files.get(key).map_or_else(|| value.clone(), |paths| names(paths).into()))
        };
        // The slides are named in the maps, and their files in the record.
        let inputs = inputs.iter().filter(|(key, _)| !matches!(key.as_str(), "slides" | "results"));
        let mut facts = vec![("cellmosaic".to_owned(), version.clone()), ("seed".to_owned(), seed.to_string())];
        facts.extend(flatten(&inputs.map(shown).collect()));
        let description = Description {
            title: title.clone().or_else(|| self.sample()).unwrap_or_default(),
            method: method.clone(),
            citation: citation.clone(),
            facts,
            settings: flatten(&settings.as_object().into_iter().flatten().map(shown).collect()),
        };
        let source = SOURCES.iter().find_map(|&key| files.get(key)).map(names).unwrap_or_default();
        Ok(self.plots()?.with_source(source).html(&description))
    }

    /// The plots of the result, on its tissue, with its checks and annotations.
    ///
    /// # Errors
    /// If the fit no longer has a row for each spot.
    pub fn plots(&self) -> Result<Report<'_>> {
        let y_axis = y_axis_of(self.record.format);
        let placement = Placement { positions: self.positions.as_ref(), slides: Some(&self.slides), y_axis };
        let mut report = Report::new(&self.fit, placement)?.with_histology(&self.histologies);
        if let Some(checks) = &self.record.checks {
            report = report.with_checks(checks);
        }
        let is_own = |heading: &str| self.fit.extras.iter().any(|output| output.name == heading);
        for (heading, column) in self.annotations.columns() {
            if POSITION_COLUMNS.contains(&heading) || is_own(heading) {
                continue;
            }
            if let Some(annotation) = self.annotation(heading, column) {
                report = report.with_annotation(heading, annotation)?;
            }
        }
        Ok(report)
    }

    /// The sample that the annotations say every spot is of.
    fn sample(&self) -> Option<String> {
        ["library_id", "sample", "sample_id"]
            .into_iter()
            .find_map(|heading| self.annotations.column(heading)?.categories(1)?.0.first().cloned())
    }

    fn annotation(&self, heading: &str, column: &Column) -> Option<Annotation> {
        match column.categories(TissueMap::MOST_CATEGORIES) {
            Some((names, codes)) => (!lists_files(&names)).then_some(Annotation::Labels { names, codes }),
            None => self.annotations.numbers(heading).ok().map(Annotation::Numbers),
        }
    }
}

/// A sample sheet may have a column of further files, whose folders a page must not show.
fn lists_files(labels: &Names) -> bool {
    let has_ending = |label: &str| {
        let ending = Path::new(label).extension().and_then(|ending| ending.to_str());
        ending.is_some_and(|ending| {
            (2..=5).contains(&ending.len()) && ending.starts_with(|c: char| c.is_ascii_lowercase())
        })
    };
    let is_path = |label: &String| {
        label.starts_with(['/', '~']) && label[1..].contains('/')
            || label.contains(":\\")
            || label.contains("://")
            || label.contains(['/', '\\']) && has_ending(label)
    };
    labels.iter().any(is_path)
}
