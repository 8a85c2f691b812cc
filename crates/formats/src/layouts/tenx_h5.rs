//! The HDF5 matrices of Cell Ranger, Space Ranger and Xenium.

use crate::matrix::Matrix;
use crate::tree::{Container, Node, Store, StoredMatrix};
use crate::{Column, Dataset, Error, Format, Frame, Result};

/// Reads the group `matrix`, or before Cell Ranger 3 the group of one genome.
pub(crate) fn open(container: &Container, store: &dyn Store, genome: Option<&str>) -> Result<Dataset> {
    let mut groups = Vec::new();
    for group in store.children("")? {
        if matches!(store.node(&group)?, Node::Group) && store.has(&format!("{group}/barcodes"))? {
            groups.push(group);
        }
    }
    let path = store.path();
    let group = match (groups.as_slice(), genome) {
        ([], _) => {
            return Err(Error::unrecognised(path, "it is HDF5, but neither AnnData nor 10x", "save it as .h5ad"));
        }
        // One group may hold several genomes, which are told apart later.
        ([only], _) => only,
        (_, None) => return Err(Error::choice(path, "it holds several genomes", &groups, "matrix")),
        (_, Some(wanted)) => {
            let missing = || Error::choice(path, format!("it has no {wanted:?}"), &groups, "matrix");
            groups.iter().find(|group| *group == wanted).ok_or_else(missing)?
        }
    };
    let list = |name: &str| store.name_list(&format!("{group}/{name}"));
    let (symbols, columns): (_, &[_]) = if store.has(&format!("{group}/features"))? {
        (
            "features/name",
            &[("gene_ids", "features/id"), ("feature_types", "features/feature_type"), ("genome", "features/genome")],
        )
    } else {
        ("gene_names", &[("gene_ids", "genes")])
    };
    let (obs, mut features) = (Frame::new(path, list("barcodes")?), Frame::new(path, list(symbols)?));
    for (heading, name) in columns {
        if store.has(&format!("{group}/{name}"))? {
            let column = Column::from_labels(list(name)?);
            if column.len() != features.rows.len() {
                return Err(store.damaged(name, "its length is not that of the feature names"));
            }
            features.insert(*heading, column);
        }
    }
    let (shape, place) = ([obs.rows.len(), features.rows.len()], format!("{group}/shape"));
    if store.number_list(&place)?.to_sizes() != Some(vec![shape[1], shape[0]]) {
        return Err(store.damaged(&place, format_args!("it is not {} features by {} barcodes", shape[1], shape[0])));
    }
    // Features × barcodes stored by column is barcodes × features stored by row.
    let matrix = StoredMatrix::compressed(container, store, group, shape, true)?;
    let mut dataset = Dataset::new(path, Format::TenxH5, Matrix::Stored(matrix), obs, &features)?;
    if groups.len() > 1 || genome == Some(group) {
        dataset.matrix_name.clone_from(group);
    }
    Ok(dataset)
}
