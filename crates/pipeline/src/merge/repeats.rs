//! Finding a slide that two results both hold.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cellmosaic_core::{Groups, Names};
use cellmosaic_io::SavedResult;
use xxhash_rust::xxh3::Xxh3;

use super::agreement::mismatch;
use super::part::Part;
use crate::Result;

const REMEDY: &str = "give each slide once, alone or within a merged result";

/// Refuses a copy of a result, and a result beside a study that holds its slide.
///
/// Names alone show nothing, since two studies may each have a `slide1`.
pub(super) fn check(parts: &[Part], names: &Names, saved: &[SavedResult]) -> Result<()> {
    let mut seen: HashMap<u128, Vec<usize>> = HashMap::new();
    let is_study = |place: usize| {
        parts[place].record.inputs.contains_key("results")
            || saved[place].slides.as_ref().is_some_and(|slides| slides.n_groups() > 1)
    };
    for (place, result) in saved.iter().enumerate() {
        let whole = Groups::single(&names[place], result.composition.status.len());
        let slides = result.slides.as_ref().filter(|_| is_study(place)).unwrap_or(&whole);
        for (slide, spots) in slides.names().iter().zip(slides.members()) {
            let Some(digest) = digest(result, &spots) else { continue };
            let holders = seen.entry(digest).or_default();
            // Single slides that were fitted by different commands were asked for one by one.
            let is_repeat = |&&other: &&usize| {
                other != place && (is_study(place) || is_study(other) || saved[other].run_json == result.run_json)
            };
            if let Some(&other) = holders.iter().find(is_repeat) {
                return Err(mismatch(&parts[other], &parts[place], format!("both hold the slide {slide:?}"), REMEDY));
            }
            holders.push(place);
        }
    }
    // A slide that has been fitted again since has other numbers, but the same place and name.
    for (study, result) in parts.iter().zip(saved) {
        let sources = study.record.inputs.get("results").and_then(|paths| paths.as_array()).into_iter().flatten();
        let sources = Vec::from_iter(sources.filter_map(|path| result_file(path.as_str()?.as_ref())));
        for (part, name) in parts.iter().zip(names.iter()).filter(|(part, _)| part.path != study.path) {
            if result.slides.as_ref().is_some_and(|slides| slides.names().contains(name))
                && result_file(&part.path).is_some_and(|file| sources.contains(&file))
            {
                return Err(mismatch(part, study, format!("both hold the slide {name:?}"), REMEDY));
            }
        }
    }
    Ok(())
}

fn result_file(path: &Path) -> Option<PathBuf> {
    if path.is_dir() { path.join("result.h5ad") } else { path.into() }.canonicalize().ok()
}

/// Of the proportions of these spots, in whatever order of types. `None` if none is a fraction, as different slides
/// of empty or pure spots may well agree.
fn digest(result: &SavedResult, spots: &[usize]) -> Option<u128> {
    let (table, mut digest, mut has_fraction) = (&result.composition.proportions, Xxh3::new(), false);
    let mut types = Vec::from_iter(0..table.columns().len());
    types.sort_unstable_by_key(|&column| &table.columns()[column]);
    for column in types {
        let values = Vec::from_iter(spots.iter().map(|&spot| table.values()[(spot, column)] as f32));
        has_fraction |= values.iter().any(|value| value.fract() != 0.0);
        digest.update(Vec::from_iter(values.into_iter().map(f32::to_le_bytes)).as_flattened());
    }
    has_fraction.then(|| digest.digest128())
}
