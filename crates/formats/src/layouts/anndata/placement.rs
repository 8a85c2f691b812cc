//! Finding the slide's coordinates in an AnnData file.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Groups, Names, Note, NoteKind};

use super::elements::read_points;
use super::entries::mapping;
use crate::dataset::{Placement, coordinates_in};
use crate::tree::Store;
use crate::{Frame, Result};

/// The last two are where squidpy and spatialdata-io put the slide's coordinates, when `spatial` has each field's own.
pub(crate) const POSITION_KEYS: [&str; 6] =
    ["spatial", "X_spatial", "spatial3d", "spatial_3d", "spatial_fov", "global"];

/// The first positions among `obsm` and `obs`, or later ones that keep the fields of view much further apart,
/// and where they were.
pub(super) fn read_placement(
    store: &dyn Store,
    obs: &Frame,
    notes: &mut Vec<Note>,
) -> Result<Option<(Placement, String)>> {
    let has_fields = obs.column("fov").is_some();
    let mut found = Vec::new();
    for key in POSITION_KEYS {
        if found.is_empty() || has_fields {
            let points = read_points(store, key, obs.rows.len())?.filter(|points| (2..=3).contains(&points.ncols()));
            found.extend(points.map(|points| (format!("obsm/{key}"), points)));
        }
    }
    if found.is_empty() || has_fields {
        found.extend(coordinates_in(obs).ok().flatten().map(|points| ("columns of obs".to_owned(), points)));
    }
    if found.is_empty() {
        let looks_meant = |key: &String| ["spatial", "coord"].iter().any(|word| key.to_lowercase().contains(word));
        let passed_over: Names = mapping(store, "obsm")?.into_iter().map(|e| e.name).filter(looks_meant).collect();
        let note = Note::warning(NoteKind::NotUsed, "entries of obsm that are not taken as positions");
        notes.extend(note.about(&passed_over).map(|note| note.adding("put x and y in obsm[\"spatial\"]")));
        return Ok(None);
    }
    let fields = (found.len() > 1).then(|| obs.groups("fov").ok()).flatten();
    let apart = Vec::from_iter(fields.iter().flat_map(|fields| found.iter().map(|(_, at)| apartness(at, fields))));
    let better = apart.iter().position(|&share| share > 2.0 * apart[0] && share > 0.5);
    let (source, coordinates) = found.swap_remove(better.unwrap_or(0));
    if source != "obsm/spatial" {
        notes.push(Note::info(NoteKind::ReadAs, format!("positions are taken from {source}")));
    }
    Ok(Some((Placement { coordinates, source: store.path().into(), is_required: false }, source)))
}

/// The share of the points' variance that lies between the groups.
fn apartness(points: &DMatrix<f64>, groups: &Groups) -> f64 {
    let scatter = |points: &DMatrix<f64>| points.row_variance().sum() * points.nrows() as f64;
    let within: f64 = groups.members().iter().map(|members| scatter(&points.select_rows(members))).sum();
    1.0 - within / scatter(points)
}
