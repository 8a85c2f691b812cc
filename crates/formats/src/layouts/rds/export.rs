//! For each thing that cannot be read, the lines of R that export it.

use std::fmt::Display;
use std::path::Path;

use cellmosaic_files::quote;

use super::object::{Data, Object};
use crate::Error;

const SAVE: &str = "saveRDS(x, \"plain.rds\")";

/// Makes the counts of a Seurat object plain sparse matrices.
pub(super) const SEURAT_LAYERS: &str = "library(Seurat); \
    for (l in Layers(x, search = \"counts\")) LayerData(x, l) <- as(LayerData(x, l), \"dgCMatrix\")";
/// The same for Bioconductor's classes, in their present form.
pub(super) const BIOCONDUCTOR_ASSAYS: &str = "library(SummarizedExperiment); x <- updateObject(x); \
    assays(x) <- lapply(assays(x), as, \"CsparseMatrix\")";
/// The same for spacexr's.
pub(super) const SPACEXR_COUNTS: &str = "x@counts <- as(x@counts, \"dgCMatrix\")";

fn in_r(path: &Path, cause: impl Display, lines: impl Display) -> Error {
    Error::unrecognised(path, cause, format_args!("export it in R: {lines}"))
}

fn reading(path: &Path) -> String {
    format!("x <- readRDS({:?})", path.to_string_lossy())
}

/// `lines` change the object `x` into one that can be read.
pub(super) fn after(path: &Path, cause: impl Display, lines: &str) -> Error {
    in_r(path, cause, format_args!("{}; {lines}; {SAVE}", reading(path)))
}

pub(super) fn workspace(path: &Path) -> Error {
    let lines = format!("x <- get(load({:?})[1]); {SAVE}", path.to_string_lossy());
    in_r(path, "it is a workspace from save(), not one object from saveRDS()", lines)
}

pub(super) fn other_encoding(path: &Path) -> Error {
    let cause = "it is stored as text, in a machine's own byte order or with Zstandard";
    in_r(path, cause, format_args!("{}; {SAVE}", reading(path)))
}

pub(super) fn too_intricate(path: &Path, cause: &str) -> Error {
    after(path, cause, "x <- Seurat::CreateSeuratObject(Seurat::GetAssayData(x, NULL, \"counts\"), meta.data = x[[]])")
}

pub(super) fn other_class(path: &Path, object: &Object) -> Error {
    let cause = |what: &str| format!("it holds {what}, not a Seurat, Bioconductor or spacexr object");
    match (object.class(), &object.data) {
        ("seurat", _) => after(path, "it is an object of Seurat 2", "x <- Seurat::UpdateSeuratObject(x)"),
        (_, Data::List(_)) if object.slot("row.names").is_some() => {
            in_r(path, cause("a data frame"), format_args!("{}; write.csv(x, \"table.csv\")", reading(path)))
        }
        (_, Data::List(_)) => after(path, cause("a list"), "x <- x[[1]]"),
        _ if object.shape().is_some() => after(path, cause("a bare matrix"), "x <- Seurat::CreateSeuratObject(x)"),
        (class, _) => {
            let what = if class.is_empty() { "a plain value".into() } else { format!("the class {}", quote(class)) };
            after(path, cause(&what), "x <- Seurat::as.Seurat(x)")
        }
    }
}
