//! What an R object of any class gives, and the rules that it shares with AnnData.

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Note, NoteKind};

use super::matrix::{Layer, sample};
use crate::dataset::{Placement, coordinates_in};
use crate::layouts::anndata::counts;
use crate::layouts::anndata::placement::POSITION_KEYS;
use crate::matrix::Matrix;
use crate::sparse::Sparse;
use crate::{Dataset, Error, Format, Frame, Result};

pub(super) struct Contents {
    pub(super) matrix_name: String,
    /// What each matrix holds, if none holds counts.
    pub(super) lacks_counts: Option<String>,
    /// A lane for each row of `obs`, and an index for each row of `var`.
    pub(super) lanes: Sparse,
    pub(super) obs: Frame,
    pub(super) var: Frame,
    /// A row for each row of `obs`, with NaN where a spot has no position.
    pub(super) coordinates: Option<DMatrix<f64>>,
    pub(super) notes: Vec<Note>,
}

impl Contents {
    pub(super) fn into_dataset(self, path: &Path) -> Result<Dataset> {
        let Self { matrix_name, lacks_counts, lanes, obs, var, coordinates, mut notes } = self;
        let (shape, named) = ([lanes.width, lanes.n_lanes()], [var.rows().len(), obs.rows().len()]);
        if shape != named {
            let cause = format!("it has the shape {shape:?}, but its names give {named:?}");
            return Err(Error::damaged(path, matrix_name, cause));
        }
        let coordinates = coordinates.or_else(|| {
            let found = coordinates_in(&obs).ok()??;
            notes.push(Note::info(NoteKind::ReadAs, "positions are taken from columns of the cells' annotations"));
            Some(found)
        });
        let placement =
            coordinates.map(|coordinates| Placement { coordinates, source: path.into(), is_required: false });
        let mut dataset = Dataset::new(path, Format::Rds, Matrix::Loaded(lanes), obs, &var)?;
        dataset.notes.extend(notes);
        Ok(Dataset { matrix_name, lacks_counts, placement, ..dataset })
    }
}

/// The layer that the user `wanted`, or else the one of `names` that holds the counts. There is at least one name.
pub(super) fn choose(
    path: &Path,
    mut names: Vec<String>,
    wanted: Option<&str>,
    mut read: impl FnMut(&str) -> Result<Layer>,
) -> Result<counts::Choice<Layer>> {
    let Some(wanted) = wanted else {
        names.sort_by_key(|name| name != "counts");
        return counts::find(&names, true, &mut |name| read(name).map(|layer| (sample(&layer.lanes), layer)));
    };
    match names.iter().any(|name| name == wanted) {
        true => Ok(counts::Choice { name: wanted.into(), found: read(wanted)?, lacks_counts: None, note: None }),
        false => Err(Error::choice(path, format!("it has no {wanted:?}"), &names, "matrix")),
    }
}

/// Whether a reduction of that name holds positions, as it does in an object that was made from AnnData.
pub(super) fn names_positions(name: &str) -> bool {
    POSITION_KEYS.iter().any(|key| key.eq_ignore_ascii_case(name))
}
