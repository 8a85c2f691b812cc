//! The files of a result.

use std::path::PathBuf;

use cellmosaic_bayes::Cell2locationExtras;
use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Fit, Groups, Output, Positions, Run, Table};
use cellmosaic_io::{Format, Frame, write_labels};
use cellmosaic_report::{Description, Placement, Report, YAxis};
use serde_json::Value;

use crate::clock::Clock;
use crate::output::{Destination, Files};
use crate::private::{Folders, paths_in, without_folders};
use crate::settings::flatten;
use crate::{Result, RunRecord};

pub(crate) const ALWAYS_WRITTEN: [&str; 6] =
    ["proportions.csv", "rna_shares.csv", "status.csv", "result.h5ad", "report.html", "run.json"];
pub(crate) const EXTRAS: &str = "extras/";

#[cfg_attr(not(feature = "hdf5"), expect(dead_code, reason = "some fields go only into .h5ad files"))]
pub(crate) struct ResultFolder<'a> {
    /// The heading of the report.
    pub(crate) title: String,
    /// Every file that was read.
    pub(crate) inputs: &'a [PathBuf],
    pub(crate) fit: &'a Fit<Vec<Output>>,
    pub(crate) positions: Option<&'a Positions>,
    pub(crate) slides: &'a Groups,
    /// Whether to write the composition of each slide.
    pub(crate) by_slide: bool,
    pub(crate) annotations: &'a Frame,
    pub(crate) expression: Option<&'a Cell2locationExtras>,
}

impl ResultFolder<'_> {
    /// Gives `record` back with the time taken.
    pub(crate) fn write(
        &self,
        destination: &Destination<'_>,
        mut record: RunRecord,
        mut clock: Clock,
        run: &Run,
    ) -> Result<RunRecord> {
        destination.write(run, |files| {
            let write_data = || {
                #[cfg(feature = "hdf5")]
                self.write_h5ad(files, &record)?;
                self.write_tables(files)
            };
            let (written, page) = rayon::join(write_data, || self.page(&record));
            written.and_then(|()| files.text("report.html", &page?))?;
            clock.lap("writing");
            record.effort = Some(clock.effort());
            files.text("run.json", &record.to_json())
        })?;
        Ok(record)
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
        if self.by_slide {
            files.table("composition_by_slide.csv", "slide", &self.composition_by_slide()?)?;
        }
        self.fit.extras.iter().try_for_each(|output| files.output(EXTRAS, output))
    }

    #[cfg(feature = "hdf5")]
    fn write_h5ad(&self, files: &mut Files<'_>, record: &RunRecord) -> Result<()> {
        let result = cellmosaic_io::ResultFile {
            composition: &self.fit.composition,
            positions: self.positions,
            slides: Some(self.slides),
            annotations: Some(self.annotations),
            outputs: &self.fit.extras,
            run_json: &record.to_json(),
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

    /// Slides × types: the mean proportions of the fitted spots, and zeros where there are none.
    fn composition_by_slide(&self) -> cellmosaic_core::Result<Table> {
        let (proportions, slides) = (self.fit.proportions(), self.slides);
        let mut sums = DMatrix::zeros(slides.n_groups(), proportions.columns().len());
        for (mut sums, column) in sums.column_iter_mut().zip(proportions.values().column_iter()) {
            column.iter().zip(slides.codes()).for_each(|(share, &slide)| sums[slide] += share);
        }
        Ok(Table::new(sums, slides.names(), proportions.columns())?.row_shares())
    }

    /// The page is made to be mailed, so it names files and never the user's folders.
    fn page(&self, record: &RunRecord) -> Result<String> {
        let RunRecord { version, method, citation, settings, seed, inputs, format, .. } = record;
        let y_axis = if format.is_none_or(Format::y_points_down) { YAxis::Down } else { YAxis::Up };
        let folders = Folders::of(self.inputs.iter().map(PathBuf::as_path).chain(paths_in(inputs)));
        let fit = Fit { notes: folders.hide(&self.fit.notes), ..self.fit.clone() };
        let report = Report::new(&fit, Placement { positions: self.positions, slides: Some(self.slides), y_axis })?;
        let shown = |(key, value): (&String, &Value)| (key.clone(), without_folders(key, value));
        // The slides are named in the maps, and their files in the record.
        let inputs = inputs.iter().filter(|(key, _)| !matches!(key.as_str(), "slides" | "results"));
        let mut facts = vec![("cellmosaic".to_owned(), version.clone()), ("seed".to_owned(), seed.to_string())];
        facts.extend(flatten(&inputs.map(shown).collect()));
        let settings = flatten(&settings.as_object().into_iter().flatten().map(shown).collect());
        let (title, method, citation) = (self.title.clone(), method.clone(), citation.clone());
        Ok(report.html(&Description { title, method, citation, facts, settings }))
    }
}
