//! Reading one thing with the defaults.

use std::path::Path;

use cellmosaic_core::{Reference, Spots, Table};

use crate::{ReferenceOptions, Result, SpotData, SpotOptions, open};

/// Reads the spots of any file or folder that [`open`] takes. Every fit passes on their [notes](Spots::notes).
///
/// # Errors
/// As for [`open`] and [`Dataset::into_spots`](crate::Dataset::into_spots).
pub fn read_spots(path: impl AsRef<Path>) -> Result<Spots> {
    let SpotData { spots, notes, .. } = open(path)?.into_spots(&SpotOptions::default())?;
    Ok(spots.with_notes(notes))
}

/// Reads single cells whose types are in the column `cell_type`.
///
/// # Errors
/// As for [`open`] and [`Dataset::into_reference`](crate::Dataset::into_reference).
pub fn read_reference(path: impl AsRef<Path>) -> Result<Reference> {
    open(path)?.into_reference(&ReferenceOptions::default())
}

/// Reads a text table of numbers with named rows and columns, or the proportions of a result's .h5ad.
///
/// Text columns, and a row or column named `Total` or `Sum`, are left out.
///
/// # Errors
/// If the file is not such a table, or a value is missing or not a number.
pub fn read_table(path: impl AsRef<Path>) -> Result<Table> {
    #[cfg(feature = "hdf5")]
    {
        use cellmosaic_formats::signature::Signature;
        if Signature::of(path.as_ref())? == Signature::Hdf5 {
            return cellmosaic_results::read_proportions(path.as_ref());
        }
    }
    cellmosaic_formats::read_table(path)
}
