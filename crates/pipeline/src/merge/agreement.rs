//! Whether results used the same signatures and platform effect.

use std::collections::BTreeSet;
use std::fmt::Display;

use cellmosaic_core::{Names, Note, NoteKind};

use super::part::Part;
use crate::device::DEVICE;
use crate::{Error, Result, RunRecord};

const PREPARE: &str = "fit every slide with one file from `cellmosaic prepare`";

pub(super) fn mismatch(first: &Part, other: &Part, difference: impl Display, remedy: &'static str) -> Error {
    Error::Mismatch { results: [first.path.clone(), other.path.clone()], difference: difference.to_string(), remedy }
}

/// Refuses what would make the merged table wrong, and warns of what makes slides less comparable.
pub(super) fn check(parts: &[Part], slides: &Names, assume_same_signatures: bool) -> Result<Vec<Note>> {
    parts[1..].iter().try_for_each(|other| same_question(&parts[0], other))?;
    let (marked, unmarked): (Vec<&Part>, Vec<&Part>) =
        parts.iter().partition(|part| part.record.fingerprints.is_some());
    if let Some(part) = unmarked.first().filter(|_| parts.len() > 1 && !assume_same_signatures) {
        return Err(Error::NoFingerprints { path: part.path.clone() });
    }
    // A result with no fingerprints comes from before there were preparations.
    parts[1..].iter().try_for_each(|other| same_preparation(&parts[0], other))?;
    marked.iter().try_for_each(|other| same_signatures(marked[0], other))?;
    if parts.len() == 1 {
        return Ok(Vec::new());
    }

    let first = &parts[0].record;
    let unlike = |message: &str, differs: &dyn Fn(&RunRecord) -> bool| {
        let names = slides.iter().zip(parts).filter(|(_, part)| differs(&part.record)).map(|(name, _)| name);
        Note::warning(NoteKind::Comparability, message).about(&names.collect())
    };
    let genes = |record: &RunRecord| record.fingerprints.as_ref().map(|prints| prints.genes.clone());
    let is_apart = !first.fits_spots_apart && preparation(first).is_none();
    let notes = [
        is_apart.then(|| {
            Note::warning(
                NoteKind::Comparability,
                format!(
                    "{} adapted to each slide by itself, so a difference between slides may be technical; to compare \
                 them, {PREPARE}, or give them all to one `deconvolve`",
                    first.method
                ),
            )
        }),
        unlike("slides whose signatures were not recorded, and are assumed to match", &|record| {
            genes(record).is_none()
        }),
        unlike("slides fitted on other genes than the first, which `cellmosaic prepare` prevents", &|record| {
            genes(record).zip(genes(first)).is_some_and(|(ours, theirs)| ours != theirs)
        }),
        unlike("slides that differ from the first in having a reference's cells or only its signatures", &|record| {
            record.signatures.is_some() != first.signatures.is_some()
        }),
        unlike("slides that learned from other labelled spots than the first", &|record| {
            ["labelled", "labelled-truth"].iter().any(|&key| record.inputs.get(key) != first.inputs.get(key))
        }),
        unlike("slides fitted by another version of cellmosaic than the first", &|record| {
            record.version != first.version
        }),
    ];
    Ok(notes.into_iter().flatten().collect())
}

fn same_question(first: &Part, other: &Part) -> Result<()> {
    let (ours, theirs) = (&first.record, &other.record);
    let [our_types, their_types] = [ours, theirs].map(|record| BTreeSet::from_iter(&record.types));
    if let Some(name) = our_types.symmetric_difference(&their_types).next() {
        let difference = format!("they were made from different signatures, as only one has the type {name:?}");
        return Err(mismatch(first, other, difference, "fit every slide with the same signatures"));
    }
    if ours.method != theirs.method {
        let difference = format!("their methods are {} and {}", ours.method, theirs.method);
        return Err(mismatch(first, other, difference, "fit every slide with one method"));
    }
    // A setting that only one has was added by a later version, and had its default before.
    for (key, value) in ours.settings.as_object().into_iter().flatten().filter(|(key, _)| *key != DEVICE) {
        if let Some(another) = theirs.settings.get(key).filter(|another| *another != value) {
            let difference = format!("their settings differ: {key} is {value} and {another}");
            return Err(mismatch(first, other, difference, "fit every slide with the same settings"));
        }
    }
    if ours.shares_of != theirs.shares_of {
        let difference = "they were made from different signatures, as one holds proportions of cells and one of RNA";
        return Err(mismatch(first, other, difference, "fit every slide with the same signatures"));
    }
    Ok(())
}

fn preparation(record: &RunRecord) -> Option<&String> {
    record.fingerprints.as_ref()?.preparation.as_ref()
}

fn same_preparation(first: &Part, other: &Part) -> Result<()> {
    match [first, other].map(|part| preparation(&part.record)) {
        [ours, theirs] if ours == theirs => Ok(()),
        [Some(_), Some(_)] => {
            let difference = "they come from different preparations, so their signatures or platform effects differ";
            Err(mismatch(first, other, difference, PREPARE))
        }
        _ => Err(mismatch(first, other, "only one was fitted with the signatures of a prepared study", PREPARE)),
    }
}

fn same_signatures(first: &Part, other: &Part) -> Result<()> {
    let [ours, theirs] = [first, other].map(|part| part.record.fingerprints.as_ref().map(|prints| &prints.signatures));
    if ours == theirs {
        return Ok(());
    }
    let difference = "they were made from different signatures, or from the same with genes named another way";
    Err(mismatch(first, other, difference, "fit every slide with one file from `cellmosaic prepare` or `signatures`"))
}
