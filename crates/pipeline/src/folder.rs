//! The files of a result.

use cellmosaic_checks::{Checks, TypeCheck};
use cellmosaic_core::{Fit, Groups, Output, Positions, Run, file_name};
use cellmosaic_io::{Format, Frame, OutputFolder, write_labels};
use cellmosaic_report::{Description, Placement, Report, YAxis};
use serde_json::Value;

use crate::clock::Clock;
use crate::output::{Destination, Files};
use crate::record::EXTRAS;
use crate::settings::flatten;
use crate::{Result, RunRecord};

#[cfg_attr(not(feature = "hdf5"), expect(dead_code, reason = "some fields go only into .h5ad files"))]
pub(crate) struct ResultFolder<'a> {
    /// The heading of the report.
    pub(crate) title: String,

    pub(crate) fit: &'a Fit<Vec<Output>>,
    pub(crate) positions: Option<&'a Positions>,
    pub(crate) slides: &'a Groups,
    /// Whether to write the composition of each slide.
    pub(crate) by_slide: bool,
    pub(crate) annotations: &'a Frame,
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
        let mut files = destination.open(run)?;
        self.write_beside(&mut files, &record, |files| self.write_tables(files))?;
        clock.lap("writing");
        record.effort = Some(clock.effort());
        files.write_record("run.json", &record.to_json())?;
        files.commit()?;
        Ok(record)
    }

    /// Writes `result.h5ad`, `checks.csv` and the report, with whatever `tables` writes.
    pub(crate) fn write_beside(
        &self,
        files: &mut OutputFolder,
        record: &RunRecord,
        tables: impl FnOnce(&mut OutputFolder) -> Result<()> + Send,
    ) -> Result<()> {
        let write_data = || {
            #[cfg(feature = "hdf5")]
            self.write_h5ad(files, record)?;
            record.checks.iter().try_for_each(|checks| write_checks(files, checks))?;
            tables(files)
        };
        let (written, page) = rayon::join(write_data, || self.page(record));
        written?;
        Ok(files.write_text("report.html", &page?)?)
    }

    fn write_tables(&self, files: &mut OutputFolder) -> Result<()> {
        let composition = &self.fit.composition;
        composition.tables().try_for_each(|(name, table)| files.table(&format!("{name}.csv"), "spot", table))?;
        let status = Groups::from_labels(composition.status.iter().map(|status| status.name()));
        let columns = [("status", &status), ("slide", self.slides)];
        files.write("status.csv", |path| write_labels(path, "spot", composition.spots(), &columns))?;
        if self.by_slide {
            files.table("composition_by_slide.csv", "slide", &composition.means_by(self.slides)?)?;
        }
        self.fit.extras.iter().try_for_each(|output| files.output(EXTRAS, output))
    }

    #[cfg(feature = "hdf5")]
    fn write_h5ad(&self, files: &mut OutputFolder, record: &RunRecord) -> Result<()> {
        let result = cellmosaic_io::ResultFile {
            composition: &self.fit.composition,
            positions: self.positions,
            slides: Some(self.slides),
            annotations: Some(self.annotations),
            outputs: &self.fit.extras,
            run_json: &record.to_json(),
        };
        files.write("result.h5ad", |path| cellmosaic_io::write_result(path, &result))?;

        for output in &self.fit.extras {
            if let cellmosaic_core::OutputData::Expression(expression) = &output.data {
                Self::write_expression(files, &result, &**expression)?;
            }
        }
        Ok(())
    }

    #[cfg(feature = "hdf5")]
    fn write_expression(
        files: &mut OutputFolder,
        result: &cellmosaic_io::ResultFile<'_>,
        expression: &dyn cellmosaic_core::Expression,
    ) -> Result<()> {
        let ([spots, genes, types], mut names) = (expression.axes(), Vec::new());
        for (index, (cell_type, matrix)) in types.iter().zip(expression.by_type()).enumerate() {
            // A type may be called anything, so its number keeps the file apart and `index.csv` has the true name.
            let safe = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
            let name = format!("{}_{}.h5ad", index + 1, String::from_iter(cell_type.chars().take(60).map(safe)));
            files.write(&format!("expression/{name}"), |path| {
                cellmosaic_io::write_expression(path, result, &matrix, spots, genes)
            })?;
            names.push(name);
        }
        let names = Groups::from_labels(names);
        Ok(files
            .write(crate::record::EXPRESSION_INDEX, |path| write_labels(path, "type", types, &[("file", &names)]))?)
    }

    /// The page is made to be mailed, so it names files and never the user's folders.
    pub(crate) fn page(&self, record: &RunRecord) -> Result<String> {
        let RunRecord { version, method, citation, settings, seed, inputs, files, format, .. } = record;
        let y_axis = if format.is_none_or(Format::y_points_down) { YAxis::Down } else { YAxis::Up };
        let report = Report::new(self.fit, Placement { positions: self.positions, slides: Some(self.slides), y_axis })?;
        let shown = |(key, value): (&String, &Value)| {
            let names = |paths: &Vec<_>| {
                Vec::from_iter(paths.iter().map(|path: &std::path::PathBuf| file_name(path))).join(", ").into()
            };
            (key.clone(), files.get(key).map_or_else(|| value.clone(), names))
        };
        // The slides are named in the maps, and their files in the record.
        let inputs = inputs.iter().filter(|(key, _)| !matches!(key.as_str(), "slides" | "results"));
        let mut facts = vec![("cellmosaic".to_owned(), version.clone()), ("seed".to_owned(), seed.to_string())];
        facts.extend(flatten(&inputs.map(shown).collect()));
        let settings = flatten(&settings.as_object().into_iter().flatten().map(shown).collect());
        let (title, method, citation) = (self.title.clone(), method.clone(), citation.clone());
        Ok(report.html(&Description { title, method, citation, facts, settings }))
    }
}

fn write_checks(files: &mut OutputFolder, checks: &Checks) -> Result<()> {
    let column = |cell: fn(&TypeCheck) -> String| Groups::from_labels(checks.types.iter().map(cell));
    let columns = [
        ("mean_proportion", &column(|check| format!("{:.4}", check.mean_proportion))),
        ("marker_agreement", &column(|check| format!("{:.3}", check.marker_agreement))),
        ("reference_cells", &column(|check| check.reference_cells.map(|cells| cells.to_string()).unwrap_or_default())),
        ("confused_with", &column(|check| check.confused_with.join("; "))),
        ("reliability", &column(|check| format!("{:.4}", check.reliability))),
    ];
    let types = checks.types.iter().map(|check| &check.name).collect();
    Ok(files.write("checks.csv", |path| write_labels(path, "type", &types, &columns))?)
}
