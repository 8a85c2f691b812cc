//! AnnData of every version, in HDF5 or Zarr.

pub(super) mod counts;
mod elements;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Note, NoteKind};

pub(crate) use elements::TRUE_HEADINGS;
pub use elements::{read_frame, read_points};

use crate::dataset::{Placement, coordinates_in};
use crate::matrix::Matrix;
use crate::opening::{Opening, Wanted};
use crate::tree::{Container, Node, Store, StoredMatrix};
use crate::{Dataset, Error, Format, Frame, Result};

pub(super) const POSITION_KEYS: [&str; 4] = ["spatial", "X_spatial", "spatial3d", "spatial_3d"];

pub(crate) fn open(container: &Container, store: &dyn Store, format: Format, request: &Opening<'_>) -> Result<Dataset> {
    let (path, mut notes) = (store.path(), Vec::new());
    let names = matrix_names(store)?;
    if names.is_empty() {
        return Err(Error::unrecognised(path, "it has no matrix: no X, layer or raw", "save it with its counts in X"));
    }
    let obs = read_frame(store, "obs", &mut notes)?;
    let mut read = |name: &str| read_matrix(container, store, name, obs.rows.len(), &mut notes);
    let choice = match request.options.matrix.as_deref() {
        None => counts::find(&names, request.wanted != Wanted::Description, &mut counts::sampling(store, read))?,
        Some(wanted) => {
            let spellings = [wanted.to_owned(), format!("layers/{wanted}"), format!("{wanted}/X")];
            let name = spellings.iter().find(|name| names.contains(name));
            let name = name.ok_or_else(|| Error::choice(path, format!("it has no {wanted:?}"), &names, "matrix"))?;
            counts::Choice { name: name.clone(), found: read(name)?, lacks_counts: None, note: None }
        }
    };
    let placement = read_placement(store, &obs, &mut notes)?;
    let (matrix, var) = choice.found;
    let mut dataset = Dataset::new(path, format, Matrix::Stored(matrix), obs, &var)?;
    notes.dedup();
    dataset.notes.extend(choice.note.into_iter().chain(notes));
    Ok(Dataset { matrix_name: choice.name, lacks_counts: choice.lacks_counts, placement, ..dataset })
}

/// `X`, then the layers, then `raw/X`.
fn matrix_names(store: &dyn Store) -> Result<Vec<String>> {
    let mut names = Vec::from_iter(store.has("X")?.then(|| "X".to_owned()));
    if matches!(store.node("layers")?, Node::Group) {
        names.extend(store.children("layers")?.iter().map(|layer| format!("layers/{layer}")));
    }
    names.extend((store.has("raw/X")? || store.has("raw.X")?).then(|| "raw/X".to_owned()));
    Ok(names)
}

/// A matrix and its features.
fn read_matrix(
    container: &Container,
    store: &dyn Store,
    name: &str,
    n_obs: usize,
    notes: &mut Vec<Note>,
) -> Result<(StoredMatrix, Frame)> {
    let (name, var) = match name {
        "raw/X" if store.has(name)? => (name, "raw/var"),
        "raw/X" => ("raw.X", "raw.var"),
        _ => (name, "var"),
    };
    let var = read_frame(store, var, notes)?;
    let shape = [n_obs, var.rows.len()];
    let check = |declared: &[usize]| match declared == shape {
        true => Ok(()),
        false => {
            Err(store.damaged(name, format_args!("it declares the shape {declared:?}, but its names give {shape:?}")))
        }
    };
    if let Node::Array(array) = store.node(name)? {
        check(&array.shape)?;
        return Ok((StoredMatrix::dense(container, store, name, &array)?, var));
    }
    check(&[store.size_attribute(name, "shape")?, store.size_attribute(name, "h5sparse_shape")?].concat())?;
    let encoding = [store.text_attribute(name, "encoding-type")?, store.text_attribute(name, "h5sparse_format")?];
    let by_row = match encoding.concat().first().map(String::as_str) {
        Some("csr_matrix" | "csr") => true,
        Some("csc_matrix" | "csc") => false,
        _ => return Err(store.damaged(name, "it is neither dense, CSR nor CSC")),
    };
    Ok((StoredMatrix::compressed(container, store, name, shape, by_row)?, var))
}

fn read_placement(store: &dyn Store, obs: &Frame, notes: &mut Vec<Note>) -> Result<Option<Placement>> {
    let placed = |coordinates: DMatrix<f64>| Placement { coordinates, source: store.path().into(), is_required: false };
    for key in POSITION_KEYS {
        match read_points(store, key, obs.rows.len())? {
            Some(points) if (2..=3).contains(&points.ncols()) => return Ok(Some(placed(points))),
            Some(points) => notes
                .push(Note::warning(NoteKind::NotUsed, format!("obsm/{key} has {} columns: not used", points.ncols()))),
            None => {}
        }
    }
    let in_columns = coordinates_in(obs).ok().flatten();
    notes.extend(in_columns.as_ref().map(|_| Note::info(NoteKind::ReadAs, "positions are taken from columns of obs")));
    Ok(in_columns.map(placed))
}
