//! The files of a result.

use cellmosaic_checks::{Checks, TypeCheck};
use cellmosaic_core::{Groups, Run};
use cellmosaic_io::{OutputFolder, write_labels};

use crate::clock::Clock;
use crate::output::{Destination, Files};
use crate::record::EXTRAS;
use crate::{Deconvolution, Result, RunRecord};

impl Deconvolution {
    /// Gives the record with the time taken.
    pub(crate) fn write(&self, destination: &Destination<'_>, mut clock: Clock, run: &Run) -> Result<RunRecord> {
        let mut files = destination.open(run)?;
        self.write_beside(&mut files, |files| self.write_tables(files))?;
        clock.lap("writing");
        let record = RunRecord { effort: Some(clock.effort()), ..self.record.clone() };
        files.write_record("run.json", &record.to_json())?;
        files.commit()?;
        Ok(record)
    }

    /// Writes `result.h5ad`, `checks.csv` and the report, with whatever `tables` writes.
    pub(crate) fn write_beside(
        &self,
        files: &mut OutputFolder,
        tables: impl FnOnce(&mut OutputFolder) -> Result<()> + Send,
    ) -> Result<()> {
        let write_data = || {
            #[cfg(feature = "hdf5")]
            self.write_h5ad(files)?;
            self.record.checks.iter().try_for_each(|checks| write_checks(files, checks))?;
            tables(files)
        };
        let (written, page) = rayon::join(write_data, || self.report());
        written?;
        Ok(files.write_text("report.html", &page?)?)
    }

    fn write_tables(&self, files: &mut OutputFolder) -> Result<()> {
        let composition = &self.fit.composition;
        composition.tables().try_for_each(|(name, table)| files.table(&format!("{name}.csv"), "spot", table))?;
        let status = Groups::from_labels(composition.status.iter().map(|status| status.name()));
        let columns = [("status", &status), ("slide", &self.slides)];
        files.write("status.csv", |path| write_labels(path, "spot", composition.spots(), &columns))?;
        if self.slides.n_groups() > 1 || self.record.inputs.contains_key("results") {
            files.table("composition_by_slide.csv", "slide", &composition.means_by(&self.slides)?)?;
        }
        self.fit.extras.iter().try_for_each(|output| files.output(EXTRAS, output))
    }

    #[cfg(feature = "hdf5")]
    fn write_h5ad(&self, files: &mut OutputFolder) -> Result<()> {
        let result = cellmosaic_io::ResultFile {
            composition: &self.fit.composition,
            positions: self.positions.as_ref(),
            slides: Some(&self.slides),
            annotations: Some(&self.annotations),
            outputs: &self.fit.extras,
            run_json: &self.record.to_json(),
        };
        files.write("result.h5ad", |path| cellmosaic_io::write_result_on_tissue(path, &result, &self.histologies))?;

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
}

fn write_checks(files: &mut OutputFolder, checks: &Checks) -> Result<()> {
    let column = |cell: fn(&TypeCheck) -> String| Groups::from_labels(checks.types.iter().map(cell));
    let columns = [
        ("mean_proportion", &column(|check| format!("{:.4}", check.mean_proportion))),
        ("marker_agreement", &column(|check| format!("{:.3}", check.marker_agreement))),
        ("reference_cells", &column(|check| check.reference_cells.map(|cells| cells.to_string()).unwrap_or_default())),
        ("confused_with", &column(|check| check.confused_with.join("; "))),
        ("reliability", &column(|check| format!("{:.4}", check.reliability))),
        ("markers", &column(|check| check.markers.join("; "))),
    ];
    let types = checks.types.iter().map(|check| &check.name).collect();
    Ok(files.write("checks.csv", |path| write_labels(path, "type", &types, &columns))?)
}
