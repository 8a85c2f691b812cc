//! Dense measurements that need not be counts, such as qPCR cycles.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Groups, Note, Table};
use cellmosaic_files::InFile;

use crate::dataset::PROBE_POOL;
use crate::matrix::Matrix;
use crate::names::make_unique;
use crate::open::open_as;
use crate::opening::{Opening, Wanted};
use crate::{Error, Frame, OpenOptions, Result};

/// 2 GB of doubles.
const MOST_VALUES: usize = 1 << 28;

/// What [`read_measurements`] read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Measurements {
    /// Samples × genes, of any sign, with NaN where a value is missing.
    pub genes: Table,
    /// Samples × negative controls; there may be no columns.
    pub controls: Table,
    /// The probe pool of each gene, if known.
    pub gene_pools: Option<Groups>,
    /// The probe pool of each control, if known.
    pub control_pools: Option<Groups>,
    /// The annotations of the samples.
    pub samples: Frame,
    /// Notes on how the file was read, and what was left out.
    pub notes: Vec<Note>,
    /// The files that were read, which no output may replace.
    pub files: Vec<PathBuf>,
}

/// Reads anything that [`open`](crate::open) accepts as a dense table. The values need not be counts.
///
/// In a text table, an empty cell, `NA` and `Undetermined` are NaN, and values keep double precision. Repeated
/// names get the suffixes `-1`, `-2` and so on, since such values cannot be added up.
///
/// # Errors
/// As for [`open_with`](crate::open_with), and past 2²⁸ values.
pub fn read_measurements(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Measurements> {
    let mut request = Opening::new(options, &[])?;
    request.wanted = Wanted::Measurements;
    let mut dataset = open_as(path.as_ref(), &request)?;
    let (path, rows, columns) = (&dataset.path, dataset.obs.rows.len(), dataset.n_features);
    let values = match dataset.matrix {
        Matrix::Dense(values) => values,
        _ if rows.saturating_mul(columns) > MOST_VALUES => {
            let cause = format!("{rows} × {columns} values are more than the {MOST_VALUES} of a dense table");
            return Err(Error::invalid(path, &dataset.matrix_name, cause, "give fewer samples or genes"));
        }
        matrix => matrix.into_dense([rows, columns])?,
    };
    let samples = Frame { rows: make_unique(&dataset.obs.rows, &mut dataset.notes), ..dataset.obs };
    let mut table = |features: &Frame, columns: &[usize]| {
        let names = make_unique(&features.rows, &mut dataset.notes);
        Table::new(values.select_columns(columns), &samples.rows, names).in_file(path)
    };
    Ok(Measurements {
        genes: table(&dataset.var, &dataset.gene_columns)?,
        controls: table(&dataset.probes, &dataset.probe_columns)?,
        gene_pools: dataset.var.groups(PROBE_POOL).ok(),
        control_pools: dataset.probes.groups(PROBE_POOL).ok(),
        samples,
        notes: dataset.notes,
        files: dataset.files,
    })
}
