//! AnnData of every version, in HDF5 or Zarr.

pub(super) mod counts;
mod elements;
pub mod entries;
pub(super) mod placement;

use cellmosaic_core::Note;

pub use elements::{read_frame, read_points};
pub(crate) use entries::TRUE_HEADINGS;

use self::entries::{Entry, encoding, mapping};
use self::placement::read_placement;
use crate::dataset::Genomes;
use crate::histology::Imaging;
use crate::matrix::Matrix;
use crate::opening::{Opening, Wanted};
use crate::tree::{Container, Node, Store, StoredMatrix};
use crate::{Dataset, Error, Format, Frame, Result};

pub(crate) fn open(container: &Container, store: &dyn Store, format: Format, request: &Opening<'_>) -> Result<Dataset> {
    let (path, mut notes) = (store.path(), Vec::new());
    encoding(store, "")?;
    let matrices = matrices(store)?;
    let names = Vec::from_iter(matrices.iter().map(|matrix| matrix.name.clone()));
    if names.is_empty() {
        return Err(Error::unrecognised(path, "it has no matrix: no X, layer or raw", "save it with its counts in X"));
    }
    let obs = read_frame(store, "obs", &mut notes)?;
    let mut read = |name: &str| {
        let node = matrices.iter().find(|matrix| matrix.name == name).map_or(name, |matrix| &matrix.node);
        read_matrix(container, store, node, obs.rows.len(), &mut notes)
    };
    let wanted = request.options.matrix.as_deref();
    let spellings = wanted.iter().flat_map(|&name| [name.to_owned(), format!("layers/{name}"), format!("{name}/X")]);
    let choice = match { spellings }.find(|name| names.contains(name)) {
        Some(name) => counts::Choice { found: read(&name)?, name, lacks_counts: None, note: None },
        None => {
            let choice =
                counts::find(&names, request.wanted != Wanted::Description, &mut counts::sampling(store, read))?;
            let is_genome = |wanted: &&str| Genomes::of(&choice.found.1).is_some_and(|genomes| genomes.has(wanted));
            // A table of a SpatialData store is chosen by its name.
            if let Some(wanted) = wanted.filter(|wanted| !is_genome(wanted) && !path.ends_with(wanted)) {
                return Err(Error::choice(path, format!("it has no {wanted:?}"), &names, "matrix"));
            }
            choice
        }
    };
    let (placement, key) = read_placement(store, &obs, &mut notes)?.unzip();
    // The scale factors are those of `obsm["spatial"]` alone.
    let is_in_pixels = key.is_some_and(|key| key == "obsm/spatial");
    let (matrix, var) = choice.found;
    let mut dataset = Dataset::new(path, format, Matrix::Stored(matrix), obs, &var)?;
    notes.dedup();
    dataset.notes.extend(choice.note.into_iter().chain(notes));
    if is_in_pixels {
        dataset.imaging = Imaging::Uns(container.clone());
    }
    Ok(Dataset { matrix_name: choice.name, lacks_counts: choice.lacks_counts, placement, ..dataset })
}

/// `X`, then the layers, then `raw/X`.
fn matrices(store: &dyn Store) -> Result<Vec<Entry>> {
    let fixed = |name: &str| Entry { name: name.into(), node: name.into() };
    let mut matrices = Vec::from_iter(store.has("X")?.then(|| fixed("X")));
    let layers = mapping(store, "layers")?.into_iter();
    matrices.extend(layers.map(|layer| Entry { name: format!("layers/{}", layer.name), ..layer }));
    matrices.extend((store.has("raw/X")? || store.has("raw.X")?).then(|| fixed("raw/X")));
    Ok(matrices)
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
    let [kind, _] = encoding(store, name)?;
    let by_row = match store.text_attribute(name, "h5sparse_format")?.pop().unwrap_or(kind).as_str() {
        "csr_matrix" | "csr" => true,
        "csc_matrix" | "csc" => false,
        "" => return Err(store.damaged(name, "it is neither dense, CSR nor CSC")),
        other => {
            let cause = format!("its encoding, {}, is not supported", cellmosaic_files::quote(other));
            return Err(Error::invalid(store.path(), name, cause, "save it as a dense, CSR or CSC matrix"));
        }
    };
    check(&[store.size_attribute(name, "shape")?, store.size_attribute(name, "h5sparse_shape")?].concat())?;
    Ok((StoredMatrix::compressed(container, store, name, shape, by_row)?, var))
}
