//! One function for each job.

use cellmosaic::bayes::Colocation;
use cellmosaic::eval::{Simulator, SyntheticCells};
use cellmosaic::io::{Source, SpotOptions, open_with, read_measurements};
use cellmosaic::normalize::{GeNorm, Recipe, Scaling};
use cellmosaic::pipeline::{
    AnnotateJob, ChosenMethod, DeconvolveJob, ScoreJob, Setting, SignatureRecipe, SignaturesJob,
};
use cellmosaic::{Names, Sources};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{Inputs, required, settings};
use crate::results::{Fit, Object, counts, groups, spots, table};
use crate::work::{Call, OrRaise, Said, exception_naming, said};

fn recipe(changes: &[String]) -> PyResult<SignatureRecipe> {
    Setting::apply_all(&settings(changes)?, SignatureRecipe::default()).or_raise()
}

/// `changes` are those of the method, and those of making signatures.
#[pyfunction]
pub(crate) fn deconvolve(
    py: Python<'_>,
    inputs: Inputs,
    method: &str,
    changes: [Vec<String>; 2],
    colocation: Option<usize>,
    call: Call,
) -> PyResult<Fit> {
    let (held, options) = inputs.split(py)?;
    let mut job = if let Some(markers) = &options.markers {
        let mut job = DeconvolveJob::markers("", markers, &settings(&changes[0])?).or_raise()?;
        job.inputs = options.request(job.inputs.source, &held)?;
        job
    } else {
        let method = ChosenMethod::named(method, &settings(&changes[0])?).or_raise()?;
        let source = options.source().or(method.model_file().map(|model| Source::Signatures(model.into())));
        let mut job = DeconvolveJob::new(options.request(required(&source, "reference")?, &held)?);
        job.method = method;
        job
    };
    job.signatures = recipe(&changes[1])?;
    job.colocation = colocation.map(|factors| Colocation { factors, ..Colocation::default() });
    call.run(py, move |run| {
        job.fit(run).map(|result| Fit(result.into())).map_err(|error| exception_naming(error, &options.columns()))
    })
}

#[pyfunction]
pub(crate) fn annotate(
    py: Python<'_>,
    inputs: Inputs,
    adapt: bool,
    cohort_key: Option<String>,
    changes: Vec<String>,
    call: Call,
) -> PyResult<Fit> {
    let (held, options) = inputs.split(py)?;
    let mut job = AnnotateJob::new(options.request(required(&options.source(), "reference")?, &held)?);
    let columns = [options.columns(), Vec::from_iter(cohort_key.clone().map(|column| ("cohort_key", column)))].concat();
    job.typing = Setting::apply_all(&settings(&changes)?, job.typing).or_raise()?;
    (job.adapt, job.cohort_key) = (adapt, cohort_key);
    call.run(py, move |run| {
        job.fit(run).map(|(_, result)| Fit(result.into())).map_err(|error| exception_naming(error, &columns))
    })
}

#[pyfunction]
pub(crate) fn signatures<'py>(
    py: Python<'py>,
    inputs: Inputs,
    gene_key: Option<String>,
    changes: Vec<String>,
    call: Call,
) -> PyResult<(Bound<'py, PyAny>, Said)> {
    let (held, options) = inputs.split(py)?;
    let mut job = SignaturesJob::new(required(&options.reference, "reference")?);
    let columns = [options.columns(), Vec::from_iter(gene_key.clone().map(|column| ("gene_key", column)))].concat();
    (job.open, job.cells, job.gene_key, job.recipe) =
        (options.open(&held)?, options.cells()?, gene_key, recipe(&changes)?);
    let made = call.run(py, move |run| job.make(run).map_err(|error| exception_naming(error, &columns)))?;
    Ok((table(py, made.table(), false)?, said(made.notes())))
}

/// The scores as JSON. The proportions stand in the place of the spots.
#[pyfunction]
pub(crate) fn score(py: Python<'_>, inputs: Inputs, present_above: f64, by_type: bool) -> PyResult<(String, Said)> {
    let (held, options) = inputs.split(py)?;
    let job = ScoreJob::new(required(&options.truth, "truth")?, required(&options.spots, "proportions")?);
    let sheet = py.detach(|| ScoreJob { present_above, by_type, ..job }.run_with(&held)).or_raise()?;
    Ok((serde_json::to_string(&sheet).expect("scores are plain data"), said(&sheet.notes)))
}

/// `changes` are those of the tissue, and those of the made-up cells.
#[pyfunction]
pub(crate) fn simulate<'py>(py: Python<'py>, inputs: Inputs, changes: [Vec<String>; 2], call: Call) -> Object<'py> {
    let (held, options) = inputs.split(py)?;
    let simulator = Setting::apply_all(&settings(&changes[0])?, Simulator::default()).or_raise()?;
    let cells = SyntheticCells::default();
    let cells = SyntheticCells { types: simulator.design.n_types().unwrap_or(cells.types), ..cells };
    let cells = Setting::apply_all(&settings(&changes[1])?, cells).or_raise()?;
    let tissue = call.run(py, move |run| {
        let sources = match options.source() {
            None => Sources::from(&cells.reference(run).or_raise()?),
            Some(Source::Signatures(path)) => Sources::from(&held.read_signatures(&path).or_raise()?),
            Some(Source::Reference(path)) => {
                let labels = options.cells()?;
                let cells = open_with(path, &options.open(&held)?).and_then(|cells| cells.into_reference(&labels));
                Sources::from(&cells.map_err(|error| exception_naming(error, &options.columns()))?)
            }
        };
        simulator.simulate(&sources, run).or_raise()
    })?;
    let parts = spots(py, &tissue.spots)?;
    parts.set_item("truth", table(py, &tissue.truth, false)?)?;
    parts.set_item("signatures", table(py, tissue.signatures.table(), false)?)?;
    if let Some(reference) = &tissue.reference {
        parts.set_item("reference", (counts(py, reference.counts())?, groups(py, reference.labels())?))?;
    }
    parts.set_item("notes", said(&tissue.notes))?;
    Ok(parts.into_any())
}

/// The tables by the names of their files. The expression stands in the place of the spots.
#[pyfunction]
pub(crate) fn genorm<'py>(
    py: Python<'py>,
    inputs: Inputs,
    best: Option<usize>,
    zeros_as_ones: bool,
    cycle_efficiency: Option<f64>,
    changes: Vec<String>,
    call: Call,
) -> PyResult<(Bound<'py, PyDict>, Said)> {
    let (held, options) = inputs.split(py)?;
    let scaling =
        Scaling::GeNorm { ranking: Setting::apply_all(&settings(&changes)?, GeNorm::default()).or_raise()?, best };
    let recipe =
        Recipe { cycle_efficiency, zeros_as_ones, scaling, log_pseudocount: None, profiles: Default::default() };
    let done = call.run(py, move |_| {
        let path = required(&options.spots, "expression")?;
        let expression = match held.table(&path) {
            Some(table) => table.clone(),
            None => read_measurements(path, &options.open(&held)?).or_raise()?.genes,
        };
        recipe.apply(expression, &Names::default(), None, None).or_raise()
    })?;
    let tables = PyDict::new(py);
    done.tables.iter().try_for_each(|(name, values)| tables.set_item(name, table(py, values, false)?))?;
    Ok((tables, said(&done.notes)))
}

/// The counts, positions, slides and annotations of a file or folder.
#[pyfunction]
pub(crate) fn read<'py>(py: Python<'py>, inputs: Inputs, call: Call) -> Object<'py> {
    let (held, options) = inputs.split(py)?;
    let data = call.run(py, move |_| {
        let dataset = open_with(required(&options.spots, "path")?, &options.open(&held)?).or_raise()?;
        dataset.into_spots(&SpotOptions::default()).or_raise()
    })?;
    let (parts, columns) = (spots(py, &data.spots)?, PyDict::new(py));
    for (heading, column) in data.annotations.columns() {
        // Labels such as 01 stay text.
        let number = |label: &str| label.parse::<f64>().ok().filter(|number| number.to_string() == label);
        match column
            .labels()
            .map(|label| label.map_or(Some(f64::NAN), |label| number(&label)))
            .collect::<Option<Vec<_>>>()
        {
            Some(numbers) => columns.set_item(heading, numbers)?,
            None => columns.set_item(heading, Vec::from_iter(column.labels()))?,
        }
    }
    parts.set_item("annotations", columns)?;
    parts.set_item("notes", said(&data.notes))?;
    Ok(parts.into_any())
}
