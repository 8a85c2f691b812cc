//! The files of a result, but for `run.json`.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use cellmosaic_bayes::Cell2locationExtras;
use cellmosaic_core::{Fit, Groups, Output, Positions};
use cellmosaic_io::{Format, Frame, Request, write_labels};
use cellmosaic_report::{Description, Placement, Report, YAxis};

use crate::error::both_sides;
use crate::output::Files;
use crate::record::describe_request;
use crate::settings::flatten;
use crate::{Result, RunRecord};

pub(super) const ALWAYS_WRITTEN: [&str; 6] =
    ["proportions.csv", "rna_shares.csv", "status.csv", "result.h5ad", "report.html", "run.json"];
pub(super) const EXTRAS: &str = "extras/";

#[cfg_attr(not(feature = "hdf5"), expect(dead_code, reason = "some fields go only into .h5ad files"))]
pub(super) struct ResultFolder<'a> {
    pub(super) request: &'a Request,
    /// Every file that was read.
    pub(super) inputs: &'a [PathBuf],
    pub(super) fit: &'a Fit<Vec<Output>>,
    pub(super) record: &'a RunRecord,
    pub(super) positions: Option<&'a Positions>,
    pub(super) slides: &'a Groups,
    pub(super) annotations: &'a Frame,
    pub(super) format: Format,
    pub(super) expression: Option<&'a Cell2locationExtras>,
}

impl ResultFolder<'_> {
    pub(super) fn write(&self, files: &mut Files<'_>) -> Result<()> {
        let write_data = || {
            #[cfg(feature = "hdf5")]
            self.write_h5ad(files)?;
            self.write_tables(files)
        };
        let (written, page) = rayon::join(write_data, || self.page());
        written.and_then(|()| files.text("report.html", &page?))
    }

    fn write_tables(&self, files: &mut Files<'_>) -> Result<()> {
        let composition = &self.fit.composition;
        let intervals = composition.intervals.as_ref();
        let tables = [
            ("proportions.csv", Some(&composition.proportions)),
            ("rna_shares.csv", Some(&composition.rna_shares)),
            ("abundance.csv", composition.abundance.as_ref()),
            ("lower.csv", intervals.map(|intervals| &intervals.lower)),
            ("upper.csv", intervals.map(|intervals| &intervals.upper)),
        ];
        for (name, table) in tables.into_iter().filter_map(|(name, table)| Some((name, table?))) {
            files.table(name, "spot", table)?;
        }
        let status = Groups::from_labels(composition.status.iter().map(|status| status.name()));
        let columns = [("status", &status), ("slide", self.slides)];
        files.add("status.csv", |path| write_labels(path, "spot", composition.spots(), &columns))?;
        self.fit.extras.iter().try_for_each(|output| files.output(EXTRAS, output))
    }

    #[cfg(feature = "hdf5")]
    fn write_h5ad(&self, files: &mut Files<'_>) -> Result<()> {
        let result = cellmosaic_io::ResultFile {
            composition: &self.fit.composition,
            positions: self.positions,
            slides: Some(self.slides),
            annotations: Some(self.annotations),
            outputs: &self.fit.extras,
            run_json: &self.record.to_json(),
        };
        files.add("result.h5ad", |path| cellmosaic_io::write_result(path, &result))?;

        let Some(fitted) = self.expression else { return Ok(()) };
        let positions = self.positions.map(|positions| positions.select_named(fitted.spots())).transpose()?;
        let mut names = Vec::new();
        for (index, (cell_type, matrix)) in fitted.expression_by_type().enumerate() {
            // A type may be called anything, so its number keeps the file apart and `index.csv` has the true name.
            let safe = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
            let name = format!("{}_{}.h5ad", index + 1, String::from_iter(cell_type.chars().take(60).map(safe)));
            files.add(&format!("expression/{name}"), |path| {
                cellmosaic_io::write_matrix(path, &matrix, fitted.spots(), fitted.genes(), positions.as_ref())
            })?;
            names.push(name);
        }
        let names = Groups::from_labels(names);
        files.add("expression/index.csv", |path| write_labels(path, "type", fitted.types(), &[("file", &names)]))
    }

    /// The page is made to be mailed, so its notes name files and never the user's folders.
    fn without_folders(&self) -> Fit<Vec<Output>> {
        let others = self.inputs.iter().chain(&self.request.more_spots).map(PathBuf::as_path);
        let mut paths = Vec::from_iter(others.chain(both_sides(self.request)));
        paths.sort_by_key(|path| Reverse(path.as_os_str().len()));
        let mut fit = self.fit.clone();
        for note in &mut fit.notes {
            for path in &paths {
                note.message = note.message.replace(&*path.to_string_lossy(), &file_name(path));
            }
        }
        fit
    }

    fn page(&self) -> Result<String> {
        let y_axis = if self.format.y_points_down() { YAxis::Down } else { YAxis::Up };
        let fit = self.without_folders();
        let report = Report::new(&fit, Placement { positions: self.positions, slides: Some(self.slides), y_axis })?;
        let RunRecord { version, method, citation, settings, seed, .. } = self.record;
        let mut facts = vec![("cellmosaic".to_owned(), version.clone()), ("seed".to_owned(), seed.to_string())];
        facts.extend(flatten(&describe_request(self.request, |path| file_name(path).into()).into_iter().collect()));
        let title = file_name(&self.request.spots).into_owned();
        let (method, citation) = (method.clone(), citation.clone());
        Ok(report.html(&Description { title, method, citation, facts, settings: flatten(settings) }))
    }
}

fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy()
}
