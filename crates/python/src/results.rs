//! Results as bytes and lists, of which the package makes arrays and data frames.

use std::path::PathBuf;
use std::sync::Arc;

use cellmosaic::pipeline::Deconvolution;
use cellmosaic::{Counts, Groups, OutputData, Spots, Status, Table};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict, PyList};

use crate::work::{Call, OrRaise, Said, said};

pub(crate) type Object<'py> = PyResult<Bound<'py, PyAny>>;

pub(crate) fn bytes<'py, const N: usize>(
    py: Python<'py>,
    values: impl ExactSizeIterator<Item = [u8; N]>,
) -> PyResult<Bound<'py, PyByteArray>> {
    PyByteArray::new_with(py, N * values.len(), |bytes| {
        bytes.as_chunks_mut().0.iter_mut().zip(values).for_each(|(place, value)| *place = value);
        Ok(())
    })
}

/// The values column by column, the rows unless they `are_spots`, and the columns.
pub(crate) fn table<'py>(py: Python<'py>, table: &Table, are_spots: bool) -> Object<'py> {
    let column_len = size_of::<f64>() * table.rows().len();
    // A column at a time, so that a table computed from the proportions is not also stored in Rust.
    let values = PyByteArray::new_with(py, column_len * table.columns().len(), |buffer| {
        for (index, column) in buffer.chunks_mut(column_len.max(1)).enumerate() {
            let places = column.as_chunks_mut().0.iter_mut();
            places.zip(&*table.one_column(index)).for_each(|(place, value)| *place = value.to_ne_bytes());
        }
        Ok(())
    })?;
    Ok((values, (!are_spots).then(|| &table.rows()[..]), &table.columns()[..]).into_pyobject(py)?.into_any())
}

/// The codes and the categories.
pub(crate) fn groups<'py>(py: Python<'py>, groups: &Groups) -> Object<'py> {
    let codes = bytes(py, groups.codes().iter().map(|&code| (code as i32).to_ne_bytes()))?;
    Ok((codes, &groups.names()[..]).into_pyobject(py)?.into_any())
}

/// The values, indices and row starts of a CSR matrix, its rows and its genes.
pub(crate) fn counts<'py>(py: Python<'py>, counts: &Counts) -> Object<'py> {
    let (matrix, starts) = (counts.matrix(), counts.matrix().proper_indptr());
    let values = bytes(py, matrix.data().iter().map(|value| value.to_ne_bytes()))?;
    let indices = bytes(py, matrix.indices().iter().map(|index| index.to_ne_bytes()))?;
    Ok((values, indices, &starts[..], &counts.rows()[..], &counts.genes()[..]).into_pyobject(py)?.into_any())
}

/// The counts and slides, and any positions column by column.
pub(crate) fn spots<'py>(py: Python<'py>, spots: &Spots) -> PyResult<Bound<'py, PyDict>> {
    let parts = PyDict::new(py);
    parts.set_item("counts", counts(py, spots.counts())?)?;
    parts.set_item("slides", groups(py, spots.slides())?)?;
    if let Some(positions) = spots.positions() {
        parts.set_item(
            "positions",
            bytes(py, positions.coordinates().as_slice().iter().map(|value| value.to_ne_bytes()))?,
        )?;
    }
    Ok(parts)
}

/// A result that stays in Rust until a part is asked for.
#[pyclass(frozen)]
pub(crate) struct Fit(pub(crate) Arc<Deconvolution>);

#[pymethods]
impl Fit {
    fn spots<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, self.0.fit.composition.spots().iter())
    }

    fn record(&self) -> String {
        self.0.record.to_json()
    }

    fn notes(&self) -> Said {
        said(&self.0.fit.notes)
    }

    fn status<'py>(&self, py: Python<'py>) -> Object<'py> {
        let codes = bytes(py, self.0.fit.composition.status.iter().map(|status| status.code().to_ne_bytes()))?;
        Ok((codes, Status::ALL.map(Status::name)).into_pyobject(py)?.into_any())
    }

    /// As 32-bit signed codes, in which a spot of no type is pandas' -1.
    fn dominant_types<'py>(&self, py: Python<'py>) -> Object<'py> {
        let composition = &self.0.fit.composition;
        let codes = bytes(py, composition.dominant_codes().into_iter().map(u32::to_ne_bytes))?;
        Ok((codes, &composition.types()[..]).into_pyobject(py)?.into_any())
    }

    fn slides<'py>(&self, py: Python<'py>) -> Object<'py> {
        groups(py, &self.0.slides)
    }

    /// The composition's tables.
    fn tables<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let tables = PyDict::new(py);
        self.0
            .fit
            .composition
            .tables()
            .try_for_each(|(name, values)| tables.set_item(name, table(py, values, true)?))?;
        Ok(tables)
    }

    /// The method's own results: tables, numbers, and labels of the spots.
    fn extras<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (extras, spots) = (PyDict::new(py), self.0.fit.composition.spots());
        for output in &self.0.fit.extras {
            match &output.data {
                OutputData::Table(values) => {
                    extras.set_item(&output.name, table(py, values, values.rows() == spots)?)?
                }
                OutputData::Number(number) => extras.set_item(&output.name, number)?,
                OutputData::Labels(rows, labels) if rows == spots => {
                    extras.set_item(&output.name, groups(py, labels)?)?
                }
                _ => {}
            }
        }
        Ok(extras)
    }

    fn report(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.0.report()).or_raise()
    }

    fn save(&self, py: Python<'_>, folder: PathBuf, call: Call) -> PyResult<()> {
        let result = Arc::clone(&self.0);
        call.run(py, move |run| result.save(&folder, run).map(drop).or_raise())
    }
}
