//! Detecting the format of a path, and opening it.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Names, Note};

use crate::dataset::require_coordinates;
use crate::histology::Imaging;
use crate::layouts::folder::{find_matrix, is_zarr};
use crate::layouts::{mtx, table, tenx};
use crate::opening::Opening;
use crate::signature::{Signature, name_of, refuse_gzipped};
use crate::{Dataset, Error, Format, OpenOptions, Result};

/// Opens a file, or the folder that an instrument wrote. The [crate page](crate#formats) lists the formats.
///
/// Of an AnnData file's matrices, it takes the one that holds counts, or `X` if none does.
///
/// # Errors
/// If the path cannot be read, holds no matrix of genes, or needs a choice that [`open_with`] can make.
pub fn open(path: impl AsRef<Path>) -> Result<Dataset> {
    open_with(path, &OpenOptions::default())
}

/// As [`open`], with options.
///
/// # Errors
/// As for [`open`], and if something chosen is not there.
pub fn open_with(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Dataset> {
    open_knowing(path.as_ref(), options, &[], &[])
}

/// As [`open_with`], given candidate lists of gene names from the other inputs, and the paths of those inputs.
#[doc(hidden)]
pub fn open_knowing(path: &Path, options: &OpenOptions, known_genes: &[Names], others: &[PathBuf]) -> Result<Dataset> {
    let mut request = Opening::new(options, known_genes)?;
    request.other_inputs.extend_from_slice(others);
    open_as(path, &request)
}

pub(crate) fn open_as(path: &Path, request: &Opening<'_>) -> Result<Dataset> {
    let mut notes = request.notes.clone();
    let mut dataset = open_matrix(path, request, &mut notes)?;
    dataset.notes.splice(..0, notes);
    dataset.choose_genome(request.options.matrix.as_deref());
    let has_choice = dataset.matrix_name != "counts";
    if let Some(wanted) = request.options.matrix.as_deref().filter(|_| !has_choice)
        && !matches!(wanted, "X" | "counts")
        && !(wanted == "raw" && dataset.path.to_string_lossy().contains("raw_"))
    {
        return Err(Error::choice(path, format!("it has no {wanted:?}"), &dataset.matrix_choices(), "matrix"));
    }
    if matches!(dataset.format, Format::TenxH5 | Format::TenxMtx) {
        tenx::complete(&mut dataset, request)?;
    }
    if matches!(dataset.format, Format::Xenium | Format::Merscope) {
        dataset.imaging = Imaging::Microns;
    }
    if let Some(size) = request.options.bin_size {
        dataset = dataset.binned(size)?;
    }
    if let Some(table) = &request.annotations {
        dataset.annotate(table)?;
    }
    if let Some(table) = &request.positions {
        let coordinates = require_coordinates(table, &mut dataset.notes)?;
        dataset.place(table, &coordinates, true)?;
        // Other positions than Space Ranger's own may be in any unit.
        if table.column("pxl_col_in_fullres").is_none() {
            dataset.imaging = Imaging::Absent;
        }
    }
    dataset.place_by_names();
    match &request.options.region {
        Some(region) => dataset.cropped(region),
        None => Ok(dataset),
    }
}

fn open_matrix(path: &Path, request: &Opening<'_>, notes: &mut Vec<Note>) -> Result<Dataset> {
    #[cfg(feature = "hdf5")]
    if let Some(tree) = request.options.held.anndata(path) {
        let container = crate::tree::Container::Held(tree.clone());
        return crate::layouts::anndata::open(&container, &*tree.store(), Format::H5ad, request);
    }
    let found = find_matrix(path, request, notes)?;
    if is_zarr(&found) { open_zarr(&found, request) } else { open_file(&found, request) }
}

fn open_file(path: &Path, request: &Opening<'_>) -> Result<Dataset> {
    let name = name_of(path);
    refuse_gzipped(path)?;
    match Signature::of(path)? {
        Signature::Hdf5 => open_hdf5(path, request),
        #[cfg(feature = "rds")]
        Signature::R => crate::layouts::rds::open(path, request.options.matrix.as_deref()),
        #[cfg(not(feature = "rds"))]
        Signature::R => Err(Error::NeedsFeature { path: path.into(), format: "R objects", feature: "rds" }),
        Signature::Zip if name.ends_with(".zip") => open_zarr(path, request),
        _ if name.ends_with(".h5ad") || name.ends_with(".h5") => {
            Err(Error::damaged(path, "first bytes", "they are not those of HDF5"))
        }
        _ if name.trim_end_matches(".gz").ends_with(".mtx") => mtx::open(path, request),
        _ => table::open(path, request),
    }
}

#[cfg(feature = "hdf5")]
fn open_hdf5(path: &Path, request: &Opening<'_>) -> Result<Dataset> {
    let container = crate::tree::Container::Hdf5(path.into());
    let store = container.open()?;
    if store.has("obs")? || store.has("var")? {
        crate::layouts::anndata::open(&container, &*store, Format::H5ad, request)
    } else {
        crate::layouts::tenx_h5::open(&container, &*store, request.options.matrix.as_deref())
    }
}

#[cfg(not(feature = "hdf5"))]
fn open_hdf5(path: &Path, _: &Opening<'_>) -> Result<Dataset> {
    Err(Error::NeedsFeature { path: path.into(), format: "HDF5", feature: "hdf5" })
}

#[cfg(feature = "zarr")]
fn open_zarr(path: &Path, request: &Opening<'_>) -> Result<Dataset> {
    use crate::layouts::{anndata, spatialdata};
    let mut notes = Vec::new();
    let container = crate::tree::Container::zarr(&spatialdata::find_table(path, request, &mut notes)?)?;
    let store = container.open()?;
    if !store.has("obs")? && store.has("tables")? {
        return Err(Error::unrecognised(path, "it is a zipped SpatialData store", "unzip it"));
    }
    let mut dataset = anndata::open(&container, &*store, Format::Zarr, request)?;
    dataset.notes.splice(..0, notes);
    if request.positions.is_none() {
        spatialdata::place(&mut dataset)?;
    }
    Ok(dataset)
}

#[cfg(not(feature = "zarr"))]
fn open_zarr(path: &Path, _: &Opening<'_>) -> Result<Dataset> {
    Err(Error::NeedsFeature { path: path.into(), format: "Zarr", feature: "zarr" })
}
