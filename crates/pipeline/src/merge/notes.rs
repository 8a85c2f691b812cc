//! The notes of many slides, said once.

use std::collections::HashMap;

use cellmosaic_core::{Level, Names, Note};

use super::Part;
use crate::private::{Folders, paths_in};

/// A warning that more slides than this give, each with details of its own, becomes one line.
const MOST_VARIANTS: usize = 5;

/// What all slides noted, and each warning with the slides that gave it. The rest stays in their own records.
pub(super) fn gather(parts: &[Part], slides: &Names) -> Vec<Note> {
    // Each kind of note is known by its words before the details.
    let (mut kinds, mut places) = (Vec::<(String, Vec<(&String, Note)>)>::new(), HashMap::new());
    for (slide, part) in slides.iter().zip(parts) {
        for note in Folders::of(paths_in(&part.record.inputs)).hide(&part.record.notes) {
            let kind = note.message.split(": ").next().unwrap_or_default().to_owned();
            let place = *places.entry((kind.clone(), note.level == Level::Warning)).or_insert(kinds.len());
            if place == kinds.len() {
                kinds.push((kind, Vec::new()));
            }
            kinds[place].1.push((slide, note));
        }
    }
    let mut notes = Vec::new();
    for (kind, given) in kinds {
        let first = &given[0].1;
        let is_same = given.iter().all(|(_, note)| note == first);
        if is_same && given.len() >= parts.len() {
            notes.push(first.clone());
        } else if first.level == Level::Warning && given.len() <= MOST_VARIANTS {
            notes.extend(given.iter().map(|(slide, note)| Note::warning(format!("slide {slide:?}: {note}"))));
        } else if first.level == Level::Warning {
            let mut givers = Vec::from_iter(given.iter().map(|&(slide, _)| slide));
            givers.dedup();
            let message = format!("{}; slides", if is_same { &first.message } else { &kind });
            notes.extend(Note::warning(message).about(&givers.into()));
        }
    }
    notes
}
