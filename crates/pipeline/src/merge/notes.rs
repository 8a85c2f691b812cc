//! Combining the notes that several slides repeat.

use cellmosaic_core::{Level, Names, Note, NoteKind};

use super::part::Part;

/// Warnings of one kind that more slides than this give become one line.
const MOST_VARIANTS: usize = 5;

/// What all slides noted, and each warning with the slides that gave it. The rest stays in their own records.
pub(super) fn gather(parts: &[Part], slides: &Names) -> Vec<Note> {
    let is_said_by_all = |note: &&Note| parts.iter().all(|part| part.record.notes.contains(note));
    // The text of a note with no kind may hold the user's folders, so it is not repeated.
    let is_typed = |note: &&Note| note.kind != NoteKind::Unknown;
    let mut notes = Vec::from_iter(parts[0].record.notes.iter().filter(is_typed).filter(is_said_by_all).cloned());

    let mut warnings = Vec::<Vec<(&String, &Note)>>::new();
    for (slide, part) in slides.iter().zip(parts) {
        for note in part.record.notes.iter().filter(|note| note.level == Level::Warning && !notes.contains(note)) {
            match warnings.iter_mut().find(|alike| alike[0].1.kind == note.kind) {
                Some(alike) => alike.push((slide, note)),
                None => warnings.push(vec![(slide, note)]),
            }
        }
    }
    for alike in warnings {
        let of_slide = |&(slide, note): &(&String, &Note)| {
            let mut said = Note::warning(note.kind, format!("slide {slide:?}: {}", note.message));
            (said.subjects, said.option) = (note.subjects.clone(), note.option.clone());
            said
        };
        let (givers, first) = (Names::from_iter(alike.iter().map(|&(slide, _)| slide)).distinct().0, alike[0].1);
        if !is_typed(&first) {
            let message = "slides with warnings from an earlier version, which their own run.json has";
            notes.extend(Note::warning(NoteKind::Comparability, message).about(&givers));
        } else if alike.len() <= MOST_VARIANTS {
            notes.extend(alike.iter().map(of_slide));
        } else {
            let message = format!("{}; slides with a warning of this kind", of_slide(&alike[0]).message);
            notes.extend(Note::warning(first.kind, message).about(&givers));
        }
    }
    notes
}
