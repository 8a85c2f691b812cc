//! Concatenating the results of several slides.

use cellmosaic_core::{Composition, Groups, Histologies, Names, Note, Positions, Result};
use cellmosaic_io::{Frame, SavedResult, join};

use crate::stack;

pub(super) struct Joined {
    pub(super) composition: Composition,
    pub(super) positions: Option<Positions>,
    pub(super) slides: Groups,
    pub(super) histologies: Histologies,
    pub(super) annotations: Frame,
}

/// Each spot is named `<slide>_<name>`, and types are joined by name.
pub(super) fn results(slides: &Names, parts: &[SavedResult], notes: &mut Vec<Note>) -> Result<Joined> {
    let names = join::spot_names(slides, parts.iter().map(|part| part.composition.spots()), notes);
    let whole = |part: &SavedResult| Groups::single("slide", part.composition.status.len());
    let inner = Vec::from_iter(parts.iter().map(|part| part.slides.clone().unwrap_or_else(|| whole(part))));
    let composition = stack::compositions(&Vec::from_iter(parts.iter().map(|part| &part.composition)), &names)?;
    Ok(Joined {
        composition,
        positions: join::positions(parts.iter().map(|part| part.positions.as_ref()), &names, notes)?,
        slides: join::slide_labels(slides, inner.iter()),
        histologies: join::histologies(slides, inner.iter().zip(parts.iter().map(|part| &part.histologies))),
        annotations: Frame::stack(&Vec::from_iter(parts.iter().map(|part| &part.annotations)), &names),
    })
}
