//! `SummarizedExperiment` and all that extends it, such as `SingleCellExperiment` and `SpatialExperiment`.

use std::collections::HashMap;
use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Note, NoteKind};

use super::contents::{Contents, choose, names_positions};
use super::export::{self, BIOCONDUCTOR_ASSAYS};
use super::frame::{self, counted};
use super::matrix::{Layer, is_empty};
use super::object::Object;
use crate::dataset::coordinates_in;
use crate::{Column, Error, Frame, Result};

pub(super) fn read(path: &Path, mut object: Object, wanted: Option<&str>) -> Result<Contents> {
    let mut stored = object.take("assays");
    if stored.slot("data").is_none() {
        return Err(export::after(path, "its assays are in a form older than Bioconductor 3.10", BIOCONDUCTOR_ASSAYS));
    }
    let mut assays = stored.take("data").take("listData").into_named();
    assays.retain(|(_, matrix)| !is_empty(matrix));
    if assays.is_empty() {
        return Err(Error::NoCounts { path: path.into(), found: "it has no assay with values".into() });
    }
    let names = assays.iter().map(|(name, _)| name.clone()).collect();
    let mut assays: HashMap<String, Object> = assays.into_iter().rev().collect();
    let read = |name: &str| Layer::read(path, name, assays.remove(name).unwrap_or_default(), BIOCONDUCTOR_ASSAYS);
    let choice = choose(path, names, wanted, read)?;
    let (Layer { lanes, genes, cells }, mut notes) = (choice.found, Vec::from_iter(choice.note));

    // The object's names overrule the matrix's own, which R leaves as they were when the object's are changed.
    let places: [&[&str]; 3] = [&["rowRanges", "partitioning", "NAMES"], &["rowRanges", "ranges", "NAMES"], &["NAMES"]];
    let genes = places.iter().find_map(|place| object.at(place)?.texts()).or(genes);
    let of_genes = object.slot("rowRanges").unwrap_or(&object).slot("elementMetadata");
    let var = frame::read(path, of_genes, genes.unwrap_or_else(|| counted(lanes.width)), &mut notes);
    let cells = object.slot("colData").and_then(frame::row_names).or(cells).unwrap_or_else(|| counted(lanes.n_lanes()));
    let mut obs = frame::read(path, object.slot("colData"), cells.clone(), &mut notes);

    let internal = |name| frame::columns(object.slot("int_colData")?).item(name);
    // Early versions of SpatialExperiment keep `in_tissue` here.
    let spatial_data = frame::read(path, internal("spatialData"), cells, &mut notes);
    frame::join(&mut obs, &spatial_data, &mut notes)?;
    let reductions = internal("reducedDims").into_iter().flat_map(|table| frame::columns(table).named());
    let reductions = reductions.filter(|(name, _)| names_positions(name)).map(|(_, matrix)| matrix);
    let mut matrices = internal("spatialCoords").into_iter().chain(reductions).filter(|matrix| !is_empty(matrix));
    let coordinates = matrices.next().map(|matrix| positions(matrix, &obs, &mut notes)).transpose()?.flatten();
    Ok(Contents { matrix_name: choice.name, lacks_counts: choice.lacks_counts, lanes, obs, var, coordinates, notes })
}

/// The columns of `matrix` that are headed as coordinates, or else all of them in order.
fn positions(matrix: &Object, obs: &Frame, notes: &mut Vec<Note>) -> Result<Option<DMatrix<f64>>> {
    let Some(points) = frame::points(matrix, obs.rows().len()) else {
        notes.push(Note::warning(NoteKind::NotUsed, "its coordinates are not two or three numbers a spot: not used"));
        return Ok(None);
    };
    let mut table = Frame::new(&obs.path, obs.rows());
    for (heading, values) in matrix.axis_names(1).into_iter().flatten().zip(points.column_iter()) {
        table.insert(heading, Column::from_numbers(values.as_slice().into()));
    }
    Ok(coordinates_in(&table)?.or(Some(points)))
}
