//! What a mapping or a data frame of AnnData holds, by the version of its encoding.

use crate::tree::{Node, Store};
use crate::{Error, Result};

/// An attribute of ours: the headings of a data frame in which some cannot be the names of HDF5 nodes.
pub(crate) const TRUE_HEADINGS: &str = "cellmosaic-column-names";

/// The latest version of each encoding that is read.
const ENCODINGS: [(&str, &str); 9] = [
    ("anndata", "0.1.0"),
    ("categorical", "0.2.0"),
    ("csc_matrix", "0.1.0"),
    ("csr_matrix", "0.1.0"),
    ("dataframe", "0.3.0"),
    ("dict", "0.2.0"),
    ("nullable-boolean", "0.1.0"),
    ("nullable-integer", "0.1.0"),
    ("nullable-string-array", "0.1.0"),
];

/// A key or heading, and the path of the node that holds its value.
pub struct Entry {
    pub name: String,
    pub node: String,
}

/// The type and version of a group's encoding, which are empty in old files. A later version than ours is an error.
pub(super) fn encoding(store: &dyn Store, group: &str) -> Result<[String; 2]> {
    let read = |attribute| Ok(store.text_attribute(group, attribute)?.pop().unwrap_or_default());
    let (kind, version): (String, String) = (read("encoding-type")?, read("encoding-version")?);
    let numbers = |version: &str| Vec::from_iter(version.split('.').map(|part| part.parse().unwrap_or(0_u32)).take(2));
    match ENCODINGS.iter().find(|(known, latest)| *known == kind && numbers(&version) > numbers(latest)) {
        Some((_, latest)) => {
            let cause = format!("its encoding, {kind} {version:?}, is newer than the {latest} that this version reads");
            let remedy = "update cellmosaic, or save the file for an older anndata";
            Err(Error::invalid(store.path(), format_args!("/{group}"), cause, remedy))
        }
        None => Ok([kind, version]),
    }
}

/// From anndata 0.14 the nodes may be numbered, with their names in an attribute or an array.
fn numbered(store: &dyn Store, group: &str, [attribute, array, stem]: [&str; 3]) -> Result<Vec<Entry>> {
    let array = format!("{group}/{array}");
    let names = if store.has(&array)? { store.name_list(&array)? } else { store.text_attribute(group, attribute)? };
    let entry = |(number, name)| Entry { name, node: format!("{group}/{stem}_{number}") };
    Ok(names.into_iter().enumerate().map(entry).collect())
}

/// The entries of a mapping such as `layers`; none if it is absent.
pub fn mapping(store: &dyn Store, group: &str) -> Result<Vec<Entry>> {
    if !matches!(store.node(group)?, Node::Group) {
        return Ok(Vec::new());
    }
    if encoding(store, group)? == ["dict", "0.2.0"] {
        return numbered(store, group, ["dict:keys", "keys", "item"]);
    }
    Ok(store.children(group)?.into_iter().map(|name| Entry { node: format!("{group}/{name}"), name }).collect())
}

/// The node at a path of keys such as `uns/cellmosaic/run`.
pub fn find(store: &dyn Store, keys: &str) -> Result<Option<String>> {
    let Some((parent, key)) = keys.rsplit_once('/') else { return Ok(store.has(keys)?.then(|| keys.into())) };
    let Some(parent) = find(store, parent)? else { return Ok(None) };
    Ok(mapping(store, &parent)?.into_iter().find(|entry| entry.name == key).map(|entry| entry.node))
}

/// Whether the node is a data frame.
pub fn is_frame(store: &dyn Store, node: &str) -> Result<bool> {
    Ok(matches!(store.node(node)?, Node::Group)
        && (encoding(store, node)?[0] == "dataframe" || !store.text_attribute(node, "_index")?.is_empty()))
}

/// The node of a data frame's index, unless its rows are only numbered, and its columns.
pub(super) fn columns(store: &dyn Store, frame: &str) -> Result<(Option<String>, Vec<Entry>)> {
    if encoding(store, frame)? == ["dataframe", "0.3.0"] {
        let mut columns = numbered(store, frame, ["df:columns", "columns", "column"])?;
        let index = store.size_attribute(frame, "df:index")?.pop().filter(|&index| index < columns.len());
        return Ok((index.map(|index| columns.remove(index).node), columns));
    }
    let index = store.text_attribute(frame, "_index")?.pop().unwrap_or_else(|| "_index".into());
    let (stored, mut headings) =
        (store.text_attribute(frame, "column-order")?, store.text_attribute(frame, TRUE_HEADINGS)?);
    if headings.len() != stored.len() {
        headings.clone_from(&stored);
    }
    let entry = |(name, stored)| Entry { name, node: format!("{frame}/{stored}") };
    Ok((Some(format!("{frame}/{index}")), headings.into_iter().zip(stored).map(entry).collect()))
}
