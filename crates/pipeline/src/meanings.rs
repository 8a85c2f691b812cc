//! What each setting means, from the documentation of its field.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde_json::Value;

use crate::Setting;

/// A setting at its default, with what it means.
///
/// ```
/// use cellmosaic_pipeline::Explained;
///
/// let all = Explained::all_of::<cellmosaic_solvers::Rctd>();
/// let mode = all.iter().find(|setting| setting.default.to_string() == "mode=full").unwrap();
/// assert_eq!(mode.meaning, "How many types a spot may hold.");
/// assert_eq!(mode.choices[1].0, "doublet");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explained {
    /// The setting with its default value.
    pub default: Setting,
    /// Its documentation, as one paragraph.
    pub meaning: String,
    /// Its possible values, each with its documentation, if it is an enumeration.
    pub choices: Vec<(String, String)>,
}

impl Explained {
    /// Every setting of a struct of settings.
    pub fn all_of<T: Default + Serialize + JsonSchema>() -> Vec<Self> {
        let generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
        let schema = generator.into_root_schema_for::<T>().to_value();
        let explain = |default: Setting| {
            // The entries of a list or a map mean what it does.
            let mut fields = vec![&schema];
            for name in default.key.split('.') {
                fields
                    .extend(forms(fields[fields.len() - 1]).into_iter().find_map(|form| form["properties"].get(name)));
            }
            let meaning = fields[1..].iter().rev().map(|field| prose(field)).find(|prose| !prose.is_empty());
            let choices = forms(fields[fields.len() - 1]).into_iter().filter_map(|form| {
                let wrapper = || form["required"].as_array().filter(|keys| keys.len() == 1)?[0].as_str();
                Some((form["const"].as_str().or_else(wrapper)?.to_owned(), prose(form)))
            });
            Self { meaning: meaning.unwrap_or_default(), choices: choices.collect(), default }
        };
        Setting::all_of(&T::default()).into_iter().map(explain).collect()
    }
}

/// A schema, and those of the variants of its option or enum.
fn forms(schema: &Value) -> Vec<&Value> {
    let variants = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    [schema].into_iter().chain(variants.flat_map(forms)).collect()
}

/// The first paragraph of a description, without the targets of its links.
fn prose(schema: &Value) -> String {
    let paragraph = schema["description"].as_str().and_then(|text| text.split("\n\n").next()).unwrap_or_default();
    let mut pieces = paragraph.split("](");
    let first = pieces.next().unwrap_or_default().to_owned();
    let text = pieces.fold(first, |text, piece| {
        let (before, label) = text.rsplit_once('[').unwrap_or(("", &text));
        [before, label, piece.split_once(')').map_or(piece, |(_, after)| after)].concat()
    });
    text.replace('\n', " ").replace("[`", "`").replace("`]", "`")
}
