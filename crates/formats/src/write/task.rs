//! Spots and references as .h5ad.

use std::path::Path;

use cellmosaic_core::{CellsPerSpot, Names, Positions, Reference, SparseMatrix, Spots};
use cellmosaic_files::InFile;

use super::anndata::write_h5ad;
use crate::dataset::{PROBE_POOL, PROBE_PREFIX};
use crate::{Column, Frame, Result};

/// Writes spots as an .h5ad that anndata and [`open`](crate::open) can read. The file is written atomically.
///
/// The counts are a CSR `X`, and the positions are `obsm["spatial"]`. `obs` has `sample` (the slide) and, where they
/// are informative, `batch`, `in_tissue`, `n_cells` and `neg_probe_<pool>` (the mean of each pool's control probes).
///
/// # Errors
/// If the file cannot be written.
pub fn write_spots(path: impl AsRef<Path>, spots: &Spots) -> Result<()> {
    let (mut obs, mut var) = (Frame::new(&path, spots.names()), Frame::new(&path, spots.counts().genes()));
    obs.insert("sample", spots.slides().into());
    if spots.batches() != spots.slides() {
        obs.insert("batch", spots.batches().into());
    }
    if spots.on_tissue().contains(&false) {
        obs.insert("in_tissue", Column::from_numbers(spots.on_tissue().iter().map(|&on| on.into()).collect()));
    }
    if let CellsPerSpot::Each(cells) = spots.cells_per_spot() {
        obs.insert("n_cells", Column::from_numbers(cells.iter().map(|cells| cells.unwrap_or(f64::NAN)).collect()));
    }
    if let Some(controls) = spots.controls() {
        var.insert(PROBE_POOL, (&controls.gene_pools).into());
        for (pool, probes) in controls.probe_pools.names().iter().zip(controls.probe_pools.members()) {
            let means = controls.counts.select_genes(&probes).row_totals() / probes.len() as f64;
            obs.insert(format!("{PROBE_PREFIX}{pool}"), Column::from_numbers(means.data.into()));
        }
    }
    write_counts(path.as_ref(), spots.counts().matrix(), &obs, &var, spots.positions())
}

/// Writes single cells as an .h5ad, with `cell_type`, `batch` and the covariates in `obs`.
///
/// # Errors
/// If the file cannot be written.
pub fn write_reference(path: impl AsRef<Path>, reference: &Reference) -> Result<()> {
    let counts = reference.counts();
    let mut obs = Frame::new(&path, counts.rows());
    reference.covariates().iter().for_each(|(name, levels)| obs.insert(name, levels.into()));
    obs.insert("cell_type", reference.labels().into());
    if reference.batches().n_groups() > 1 {
        obs.insert("batch", reference.batches().into());
    }
    write_counts(path.as_ref(), counts.matrix(), &obs, &Frame::new(&path, counts.genes()), None)
}

/// Writes any spots × genes matrix as an .h5ad, with positions joined by name.
///
/// # Errors
/// If the names do not fit the shape, a spot has no position, or the file cannot be written.
pub fn write_matrix(
    path: impl AsRef<Path>,
    matrix: &SparseMatrix,
    rows: &Names,
    genes: &Names,
    positions: Option<&Positions>,
) -> Result<()> {
    let path = path.as_ref();
    cellmosaic_core::Error::check_length("spot names", matrix.rows(), rows.len()).in_file(path)?;
    cellmosaic_core::Error::check_length("gene names", matrix.cols(), genes.len()).in_file(path)?;
    let positions = positions.map(|positions| positions.select_named(rows)).transpose().in_file(path)?;
    write_counts(path, matrix, &Frame::new(path, rows), &Frame::new(path, genes), positions.as_ref())
}

/// As [`write_matrix`], with annotations, and positions in the order of the rows.
pub fn write_counts(
    path: &Path,
    matrix: &SparseMatrix,
    obs: &Frame,
    var: &Frame,
    positions: Option<&Positions>,
) -> Result<()> {
    write_h5ad(path, |root| {
        root.sparse("X", matrix)?;
        root.frame("obs", obs)?;
        root.frame("var", var)?;
        let obsm = root.dict("obsm")?;
        positions.map_or(Ok(()), |positions| obsm.dense("spatial", positions.coordinates(), |value| value))
    })
}
