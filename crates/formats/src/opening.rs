//! What is known when a file is opened.

use std::path::PathBuf;

use cellmosaic_core::{Names, Note};

use crate::tables::read_annotations;
use crate::{Frame, OpenOptions, Result};

/// What the values will be used as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    /// `X` is passed over if another matrix holds the counts.
    Counts,
    /// `X`, whatever it holds.
    Description,
    /// As `Counts`, but a table may have gaps and keeps double precision.
    Measurements,
}

/// The options, with their tables read, and what else the caller knows.
pub(crate) struct Opening<'a> {
    pub(crate) options: &'a OpenOptions,
    /// Lists of names, some of which are the genes of the other input.
    pub(crate) known_genes: &'a [Names],
    /// The files that were given for other purposes.
    pub(crate) other_inputs: Vec<PathBuf>,
    pub(crate) wanted: Wanted,
    pub(crate) positions: Option<Frame>,
    pub(crate) annotations: Option<Frame>,
    pub(crate) notes: Vec<Note>,
}

impl<'a> Opening<'a> {
    pub(crate) fn new(options: &'a OpenOptions, known_genes: &'a [Names]) -> Result<Self> {
        let mut notes = Vec::new();
        let mut read =
            |path: &Option<PathBuf>| path.as_ref().map(|path| read_annotations(path, &mut notes)).transpose();
        let (positions, annotations) = (read(&options.positions)?, read(&options.annotations)?);
        let other_inputs = options.positions.iter().chain(&options.annotations).cloned().collect();
        Ok(Self { options, known_genes, other_inputs, wanted: Wanted::Counts, positions, annotations, notes })
    }
}
