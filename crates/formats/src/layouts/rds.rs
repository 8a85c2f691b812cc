//! R objects saved by `saveRDS`: Seurat's, Bioconductor's and spacexr's. Nothing in them is evaluated.

mod bioconductor;
mod bytes;
mod contents;
mod export;
mod frame;
mod matrix;
mod object;
mod parse;
mod seurat;
mod spacexr;

use std::path::Path;

use crate::{Dataset, Result};

/// `wanted` is the matrix that the user chose.
pub(crate) fn open(path: &Path, wanted: Option<&str>) -> Result<Dataset> {
    let object = parse::read(path)?;
    // Many packages extend Bioconductor's classes, so those are known by their slots.
    let contents = match object.class() {
        "Seurat" => seurat::read(path, object, wanted),
        "Reference" | "SpatialRNA" => spacexr::read(path, object, wanted),
        _ if object.slot("assays").is_some() && object.slot("colData").is_some() => {
            bioconductor::read(path, object, wanted)
        }
        _ => Err(export::other_class(path, &object)),
    };
    contents?.into_dataset(path)
}
