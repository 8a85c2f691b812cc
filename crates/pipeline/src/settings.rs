//! Changing any struct of settings by name.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result};

/// A change to one setting, written `key=value`.
///
/// The key is the name of a field, with dots between the parts of a nested one. The value is a number, `true` or
/// `false`, a word, a list with commas, or JSON (`null` unsets an optional setting).
///
/// ```
/// use cellmosaic_eval::Simulator;
/// use cellmosaic_pipeline::Setting;
///
/// let simulator = Setting::apply_all(&["spots=400".parse()?, "design=paper".parse()?], Simulator::default())?;
/// assert_eq!(simulator.spots, 400);
/// # Ok::<(), cellmosaic_pipeline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub(crate) key: String,
    pub(crate) value: String,
}

impl Setting {
    /// Settings are nested two or three deep; a key with more parts than this is a mistake.
    const MOST_PARTS: usize = 8;

    /// `settings` after each of `changes`, in order.
    ///
    /// # Errors
    /// [`Error::Setting`] if there is no such setting, or the value is of the wrong kind.
    pub fn apply_all<T: Serialize + DeserializeOwned>(changes: &[Self], settings: T) -> Result<T> {
        changes.iter().try_fold(settings, |settings, change| {
            let [first, others @ ..] = change.readings().map(|value| change.place(value, to_json(&settings)));
            let changed = serde_json::from_value(first);
            let changed = changed.or_else(|error| others.into_iter().find_map(read).ok_or(error));
            changed.map_err(|error| Error::Setting { setting: change.to_string(), cause: error.to_string() })
        })
    }

    /// Every setting of `settings`, with its current value.
    pub fn all_of(settings: &impl Serialize) -> Vec<Self> {
        flatten(&to_json(settings)).into_iter().map(|(key, value)| Self { key, value }).collect()
    }

    /// A change for each field, whole, which unlike [`all_of`](Self::all_of) survives dots in the keys of a map.
    pub(crate) fn fields_of(settings: &Value) -> Vec<Self> {
        let fields = settings.as_object().into_iter().flatten();
        fields.map(|(key, value)| Self { key: key.clone(), value: value.to_string() }).collect()
    }

    /// The value as a file; `None` for `null`.
    pub(crate) fn path(&self) -> Option<std::path::PathBuf> {
        serde_json::from_str(&self.value).unwrap_or_else(|_| Some(self.value.as_str().into()))
    }

    /// What the value may mean, likeliest first: JSON, a word, a list of either.
    fn readings(&self) -> [Value; 4] {
        let json = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        let items = || self.value.split(',').map(str::trim);
        [json(&self.value), self.value.as_str().into(), items().map(json).collect(), items().collect()]
    }

    fn place(&self, value: Value, mut settings: Value) -> Value {
        let mut place = &mut settings;
        for part in self.key.split('.') {
            if !place.is_object() {
                *place = Map::new().into();
            }
            place = &mut place[part];
        }
        *place = value;
        settings
    }
}

fn read<T: DeserializeOwned>(value: Value) -> Option<T> {
    serde_json::from_value(value).ok()
}

pub(crate) fn to_json(settings: &impl Serialize) -> Value {
    // Through text, so that an `f32` keeps its short form.
    let text = serde_json::to_string(settings);
    text.and_then(|text| serde_json::from_str(&text)).expect("settings are plain data with string keys")
}

/// Every setting as the `(key, value)` that would set it.
pub(crate) fn flatten(settings: &Value) -> Vec<(String, String)> {
    let of_field = |(key, value): (&String, &Value)| match value {
        Value::Object(fields) if !fields.is_empty() => {
            flatten(value).into_iter().map(|(inner, text)| (format!("{key}.{inner}"), text)).collect()
        }
        Value::String(word) => vec![(key.clone(), word.clone())],
        other => vec![(key.clone(), other.to_string())],
    };
    settings.as_object().into_iter().flatten().flat_map(of_field).collect()
}

impl FromStr for Setting {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_key = |key: &str| !key.is_empty() && key.split('.').count() <= Self::MOST_PARTS;
        match text.split_once('=') {
            Some((key, value)) if is_key(key) => {
                Ok(Self { key: key.trim().replace('-', "_"), value: value.trim().to_owned() })
            }
            _ => Err(Error::Setting { setting: text.to_owned(), cause: "write it as KEY=VALUE".to_owned() }),
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.key, self.value)
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct Example {
        max_steps: usize,
        label: String,
        genes: Vec<String>,
        ranks: Vec<usize>,
        inner: Option<Box<Example>>,
    }

    fn changed(changes: &[&str]) -> Result<Example> {
        Setting::apply_all(&changes.iter().map(|text| text.parse()).collect::<Result<Vec<_>>>()?, Example::default())
    }

    #[test]
    fn a_value_is_read_as_the_kind_that_its_setting_takes() {
        let example = changed(&["max-steps=3", "label=7", "genes=ACTB, 18", "ranks=4", "inner.label=a=b"]).unwrap();
        assert_eq!((example.max_steps, &example.label[..], &example.ranks[..]), (3, "7", &[4][..]));
        assert_eq!(example.genes, ["ACTB", "18"]);
        assert!(flatten(&to_json(&example)).contains(&("inner.label".into(), "a=b".into())));
    }

    #[test]
    fn a_mistake_names_the_setting_and_what_would_do() {
        let message = |change| changed(&[change]).unwrap_err().to_string();
        assert!(message("steps=3").contains("steps=3") && message("steps=3").contains("max_steps"));
        assert!(message("max_steps=-1").contains("max_steps=-1"));
        assert!(message("max_steps").contains("KEY=VALUE"));
    }
}
