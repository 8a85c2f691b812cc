//! Keeping the user's folders out of a report, which is made to be mailed.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{MAIN_SEPARATOR, Path};

use cellmosaic_core::Note;
use serde_json::Value;

/// The keys of a record's inputs and settings that hold a path or a list of them.
const PATH_KEYS: [&str; 13] = [
    "spots",
    "more-spots",
    "samples",
    "results",
    "reference",
    "signatures",
    "prepared",
    "labelled",
    "labelled-truth",
    "positions",
    "annotations",
    "reference-annotations",
    "trained",
];

pub(crate) fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy()
}

/// `value`, cut to file names if `key` is one that holds paths.
pub(crate) fn without_folders(key: &str, value: &Value) -> Value {
    match value {
        Value::String(path) if PATH_KEYS.contains(&key) => file_name(path.as_ref()).into(),
        Value::Array(values) => values.iter().map(|value| without_folders(key, value)).collect(),
        other => other.clone(),
    }
}

/// The paths among a record's inputs.
pub(crate) fn paths_in(inputs: &BTreeMap<String, Value>) -> impl Iterator<Item = &Path> {
    let values = PATH_KEYS.iter().filter_map(|&key| inputs.get(key));
    let values = values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    values.filter_map(Value::as_str).map(Path::new)
}

/// What to replace in a message, and by what, longest first.
pub(crate) struct Folders(Vec<(String, String)>);

impl Folders {
    pub(crate) fn of<'a>(paths: impl Iterator<Item = &'a Path>) -> Self {
        let mut changes = Vec::new();
        for path in paths {
            changes.push((path.to_string_lossy().into_owned(), file_name(path).into_owned()));
            // A note may name a file that lay beside an input.
            let folder = path.parent().filter(|folder| folder.is_absolute() && folder.parent().is_some());
            changes.extend(folder.map(|folder| (format!("{}{MAIN_SEPARATOR}", folder.display()), String::new())));
        }
        changes
            .sort_unstable_by(|first, second| (Reverse(first.0.len()), first).cmp(&(Reverse(second.0.len()), second)));
        changes.dedup();
        Self(changes)
    }

    pub(crate) fn hide(&self, notes: &[Note]) -> Vec<Note> {
        let hidden = |note: &Note| Note {
            level: note.level,
            message: self.0.iter().fold(note.message.clone(), |message, (from, to)| message.replace(from, to)),
        };
        notes.iter().map(hidden).collect()
    }
}
