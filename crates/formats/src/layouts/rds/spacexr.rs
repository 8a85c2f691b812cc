//! The `Reference` and `SpatialRNA` of spacexr, the package of RCTD.

use std::path::Path;

use super::contents::{Contents, choose};
use super::export::SPACEXR_COUNTS;
use super::frame::{self, counted};
use super::matrix::Layer;
use super::object::Object;
use crate::{Frame, Result};

pub(super) fn read(path: &Path, mut object: Object, wanted: Option<&str>) -> Result<Contents> {
    let read = |name: &str| Layer::read(path, name, object.take(name), SPACEXR_COUNTS);
    let choice = choose(path, vec!["counts".into()], wanted, read)?;
    let Layer { lanes, genes, cells } = choice.found;
    let mut obs = Frame::new(path, cells.unwrap_or_else(|| counted(lanes.n_lanes())));
    let var = Frame::new(path, genes.unwrap_or_else(|| counted(lanes.width)));

    let mut notes = Vec::from_iter(choice.note);
    for (slot, heading) in [("cell_types", "cell_type"), ("nUMI", "nUMI")] {
        frame::join_vector(&mut obs, heading, object.slot(slot), &mut notes)?;
    }
    if let Some((table, rows)) = object.slot("coords").and_then(|table| Some((table, frame::row_names(table)?))) {
        frame::join(&mut obs, &frame::read(path, Some(table), rows, &mut notes), &mut notes)?;
    }
    Ok(Contents {
        matrix_name: choice.name,
        lacks_counts: choice.lacks_counts,
        lanes,
        obs,
        var,
        coordinates: None,
        notes,
    })
}
