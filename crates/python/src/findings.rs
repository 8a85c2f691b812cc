//! Comparisons and niches.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cellmosaic::io::{Held, OpenOptions, SpotOptions, open_with};
use cellmosaic::pipeline::{self, Cells, CompareJob, FoundNiches, NichesJob, OpenedResult, RunRecord, Sheet};
use cellmosaic::{Composition, Shares, Status, Table};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Inputs, Options, required};
use crate::results::{Object, bytes, groups, table};
use crate::work::{Call, OrRaise, Said, exception_naming, said};

/// Where a result is: in a folder, or in an AnnData with its tables held beside it.
#[derive(FromPyObject)]
pub(crate) struct Opening {
    result: PathBuf,
    /// The proportions and the shares of RNA.
    tables: Option<[PathBuf; 2]>,
    record: Option<String>,
    annotations: Option<PathBuf>,
}

impl Opening {
    fn open(&self, held: &Held, options: &Options) -> PyResult<OpenedResult> {
        let result = match &self.tables {
            None => OpenedResult::read(&self.result).or_raise()?,
            Some(tables) => self.assemble(tables, held, options)?,
        };
        self.annotations.iter().try_fold(result, OpenedResult::annotated).or_raise()
    }

    /// Positions and slides are found by the readers' rules, as they were for the fit.
    fn assemble(&self, tables: &[PathBuf; 2], held: &Held, options: &Options) -> PyResult<OpenedResult> {
        let record = self.record.as_deref().map(RunRecord::from_json).transpose().or_raise()?;
        let of_fit = || Some(record.as_ref()?.inputs.get("slide-key")?.as_str()?.to_owned());
        let choices = SpotOptions { slide_key: options.library_key.clone().or_else(of_fit), ..SpotOptions::default() };
        let data = open_with(&self.result, &OpenOptions { held: held.clone(), ..OpenOptions::default() })
            .and_then(|dataset| dataset.into_spots(&choices))
            .map_err(|error| exception_naming(error, &options.columns()))?;
        let shares = |path: &Path| {
            let given = required(&held.table(path), "key")?;
            given.check_non_negative("proportion").or_raise()?;
            Ok::<_, PyErr>(
                Table::new(given.values().clone(), data.spots.names(), given.columns()).or_raise()?.row_shares(),
            )
        };
        let proportions = shares(&tables[0])?;
        let status = |&total: &f64| if total > 0.0 { Status::Fitted } else { Status::NoCounts };
        let status = proportions.values().column_sum().iter().map(status).collect();
        let composition = Composition::new(proportions, Shares::Cells, shares(&tables[1])?, status);
        let mut result = OpenedResult::new(&self.result, composition);
        result.positions = data.spots.positions().cloned();
        result.slides = data.spots.slides().clone();
        result.annotations = data.annotations;
        result.record = record;
        Ok(result)
    }
}

/// Each column as codes and categories, or as numbers with NaN for none.
fn sheet<'py>(py: Python<'py>, sheet: &Sheet) -> PyResult<Bound<'py, PyDict>> {
    let columns = PyDict::new(py);
    for (heading, cells) in &sheet.0 {
        match cells {
            Cells::Labels(labels) => columns.set_item(heading, groups(py, labels)?)?,
            Cells::Numbers(numbers) => columns
                .set_item(heading, bytes(py, numbers.iter().map(|number| number.unwrap_or(f64::NAN).to_ne_bytes()))?)?,
        }
    }
    Ok(columns)
}

/// The counts, if any, stand in the place of the slides. `sides` are the group and the baseline.
#[pyfunction]
pub(crate) fn compare(
    py: Python<'_>,
    inputs: Inputs,
    opening: Opening,
    by: String,
    unit: Option<String>,
    sides: [Vec<String>; 2],
    call: Call,
) -> PyResult<Comparison> {
    let (held, options) = inputs.split(py)?;
    let columns = Vec::from_iter([("by", by.clone())].into_iter().chain(unit.clone().map(|unit| ("unit", unit))));
    let mut job = CompareJob::new(by);
    job.unit = unit;
    [job.group, job.versus] = sides;
    job.counts = options.slides.iter().map(|(_, path)| path.clone()).collect();
    job.open = options.open(&held)?;
    call.run(py, move |run| {
        let found = job.compare(&opening.open(&held, &options)?, run);
        Ok(Comparison(found.map_err(|error| exception_naming(error, &columns))?.into()))
    })
}

#[pyfunction]
pub(crate) fn niches(
    py: Python<'_>,
    inputs: Inputs,
    opening: Opening,
    count: Option<usize>,
    neighbours: usize,
    call: Call,
) -> PyResult<Niches> {
    let (held, options) = inputs.split(py)?;
    let mut job = NichesJob::default();
    job.niches = cellmosaic::compare::Niches { count, neighbours };
    call.run(py, move |run| {
        let result = opening.open(&held, &options)?;
        Ok(Niches { found: job.find(&result, run).or_raise()?.into(), spots: result.composition.spots().clone() })
    })
}

#[pyclass(frozen)]
pub(crate) struct Comparison(Arc<pipeline::Comparison>);

#[pymethods]
impl Comparison {
    fn sheets<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let sheets = PyDict::new(py);
        self.0.sheets().iter().try_for_each(|(name, columns)| sheets.set_item(name, sheet(py, columns)?))?;
        Ok(sheets)
    }

    fn notes(&self) -> Said {
        said(&self.0.notes)
    }

    fn report(&self) -> String {
        self.0.report()
    }

    fn save(&self, py: Python<'_>, folder: PathBuf, call: Call) -> PyResult<()> {
        let found = Arc::clone(&self.0);
        call.run(py, move |run| found.save(&folder, run).or_raise())
    }
}

#[pyclass(frozen)]
pub(crate) struct Niches {
    found: Arc<FoundNiches>,
    spots: cellmosaic::Names,
}

#[pymethods]
impl Niches {
    /// The spots, and their codes and categories, in which a spot of no niche is pandas' -1.
    fn labels<'py>(&self, py: Python<'py>) -> Object<'py> {
        let niches = &self.found.niches;
        let codes = bytes(py, niches.codes.iter().map(|code| code.map_or(-1, |code| code as i32).to_ne_bytes()))?;
        Ok((&self.spots[..], (codes, &niches.composition.rows()[..])).into_pyobject(py)?.into_any())
    }

    fn tables<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (tables, FoundNiches { niches, arrangement, .. }) = (PyDict::new(py), &*self.found);
        tables.set_item("composition", table(py, &niches.composition, false)?)?;
        tables.set_item("by_slide", table(py, &niches.by_slide, false)?)?;
        tables.set_item("enrichment", table(py, &arrangement.enrichment.z_scores, false)?)?;
        Ok(tables)
    }

    fn autocorrelation<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        sheet(py, &self.found.autocorrelation())
    }

    fn notes(&self) -> Said {
        said(&self.found.notes)
    }

    fn report(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.found.report()).or_raise()
    }

    fn save(&self, py: Python<'_>, folder: PathBuf, call: Call) -> PyResult<()> {
        let found = Arc::clone(&self.found);
        call.run(py, move |run| found.save(&folder, run).or_raise())
    }
}
