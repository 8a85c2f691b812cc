//! Objects of Seurat 3 to 5.

mod assay;
mod images;

use std::path::Path;

use cellmosaic_core::{Note, NoteKind};
use cellmosaic_files::list;

use self::assay::Assay;
use super::contents::{Contents, choose, names_positions};
use super::frame::{self, counted};
use super::matrix::Layer;
use super::object::Object;
use crate::{Error, Frame, Result};

pub(super) fn read(path: &Path, mut object: Object, wanted: Option<&str>) -> Result<Contents> {
    let assays = object.take("assays").into_named().into_iter();
    let mut assays = Vec::from_iter(assays.map(|(name, assay)| Assay::new(name, assay)));
    // The active assay is often made from another, or is of proteins or of predictions.
    assays.sort_by_key(|assay| {
        let (is_usual, is_active) =
            (["RNA", "Spatial"].contains(&&*assay.name), assay.name == object.text("active.assay"));
        (!is_usual, !assay.has("counts"), assay.is_corrected() || assay.name == "sketch", !is_active)
    });
    let (place, wanted) = wanted.map_or(Ok((0, None)), |wanted| locate(path, &assays, wanted))?;
    if assays.get(place).is_none_or(|assay| assay.layer_names().is_empty()) {
        let found = assays.get(place).map_or("it has no assay".into(), |assay| format!("{} is empty", assay.name));
        return Err(Error::NoCounts { path: path.into(), found });
    }
    let mut assay = assays.remove(place);
    let others = Vec::from_iter(assays.into_iter().map(|other| other.name));

    let (mut notes, has_counts) = (Vec::new(), assay.has("counts"));
    let names = wanted.map_or_else(|| assay.layer_names(), |layer| vec![layer.into()]);
    let choice = choose(path, names, wanted, |name| assay.take_layer(path, name, &mut notes))?;
    let matrix_name = format!("{}/{}", assay.name, choice.name);
    let lacks_counts = choice.lacks_counts.map(|found| {
        let empty = if has_counts { "" } else { "counts is empty, " };
        let others =
            if others.is_empty() { String::new() } else { format!("; its other assays are {}", list(&others)) };
        format!("in the assay {}, {empty}{found}{others}", assay.name)
    });
    notes.extend(choice.note);
    let message = format!("the matrix is {matrix_name}; assays not read");
    let unread = Note::info(NoteKind::ReadAs, message).about(&others.into());
    notes.extend(unread.map(|note| note.advising("choose another", "matrix")));
    if assay.is_corrected() {
        let message = format!("{matrix_name} is corrected by SCTransform, and is not the raw counts");
        notes.push(Note::warning(NoteKind::Unsuitable, message));
    }

    let Layer { lanes, genes, cells } = choice.found;
    let var = assay.annotate_genes(path, genes.unwrap_or_else(|| counted(lanes.width)), &mut notes);
    let mut obs = annotate_cells(path, &object, cells.unwrap_or_else(|| counted(lanes.n_lanes())), &mut notes)?;
    let coordinates = match images::place(path, object.slot("images"), &mut obs, &mut notes)? {
        Some(coordinates) => Some(coordinates),
        None => {
            let mut reductions = object.slot("reductions").into_iter().flat_map(Object::named);
            let spatial = reductions.find(|(name, _)| names_positions(name));
            spatial.and_then(|(_, reduction)| images::embedded(reduction, &obs))
        }
    };
    Ok(Contents { matrix_name, lacks_counts, lanes, obs, var, coordinates, notes })
}

/// The place of the assay, and the layer, that `ASSAY`, `ASSAY/LAYER` or a layer of the first assay names.
fn locate<'a>(path: &Path, assays: &[Assay], wanted: &'a str) -> Result<(usize, Option<&'a str>)> {
    let layer_of = |assay: &Assay| match wanted.strip_prefix(&assay.name)? {
        "" => Some(None),
        rest => rest.strip_prefix('/').filter(|layer| assay.has(layer)).map(Some),
    };
    let named = assays.iter().enumerate().find_map(|(place, assay)| Some((place, layer_of(assay)?)));
    named.or_else(|| assays.first()?.has(wanted).then_some((0, Some(wanted)))).ok_or_else(|| {
        let layers =
            |assay: &Assay| Vec::from_iter(assay.layer_names().iter().map(|name| format!("{}/{name}", assay.name)));
        Error::choice(path, format!("it has no {wanted:?}"), &Vec::from_iter(assays.iter().flat_map(layers)), "matrix")
    })
}

/// The object's `meta.data` for the assay's `cells`, with the active identities as `ident`.
fn annotate_cells(path: &Path, object: &Object, cells: Vec<String>, notes: &mut Vec<Note>) -> Result<Frame> {
    let (mut obs, table) = (Frame::new(path, cells), object.slot("meta.data"));
    let rows = table.and_then(frame::row_names).unwrap_or_else(|| obs.rows().to_vec());
    if rows.len() > obs.rows().len() {
        let message = format!("the matrix has {} of the object's {} cells", obs.rows().len(), rows.len());
        notes.push(Note::warning(NoteKind::CellsLeftOut, message));
    }
    let table = frame::read(path, table, rows, notes);
    frame::join(&mut obs, &table, notes)?;
    if obs.column("ident").is_none() {
        // Identities go stale when cells are renamed by hand, which is no reason to refuse the object.
        _ = frame::join_vector(&mut obs, "ident", object.slot("active.ident"), &mut Vec::new());
    }
    Ok(obs)
}
