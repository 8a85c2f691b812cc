//! AnnData's data frames and their columns, in the encodings of each version.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Note, NoteKind};

use crate::dataset::coordinates_in;
use crate::frame::{Cells, Column};
use crate::tree::{Field, Kind, Node, Numbers, Store};
use crate::{Frame, Result};

/// An attribute of ours: the headings of a data frame in which some cannot be the names of HDF5 nodes.
pub(crate) const TRUE_HEADINGS: &str = "cellmosaic-column-names";

/// Reads a data frame. A column of a kind that has no labels or numbers is left out with a note.
pub fn read_frame(store: &dyn Store, name: &str, notes: &mut Vec<Note>) -> Result<Frame> {
    match store.node(name)? {
        Node::Absent => return Err(store.damaged(name, "it is missing")),
        Node::Array(_) => return read_records(store, name),
        Node::Group => {}
    }
    let index = store.text_attribute(name, "_index")?.pop().unwrap_or_else(|| "_index".into());
    let place = format!("{name}/{index}");
    let rows = match store.node(&place)? {
        Node::Array(_) if !store.has(&format!("{name}/__categories/{index}"))? => store.name_list(&place)?,
        _ => {
            let column = read_column(store, name, &index)?.ok_or_else(|| store.damaged(&place, "it holds no names"))?;
            column.labels().map(|label| label.unwrap_or_default().into_owned()).collect()
        }
    };
    let mut frame = Frame::new(store.path(), rows);
    let (stored, mut headings) =
        (store.text_attribute(name, "column-order")?, store.text_attribute(name, TRUE_HEADINGS)?);
    if headings.len() != stored.len() {
        headings.clone_from(&stored);
    }
    for (stored, heading) in stored.iter().zip(headings) {
        match read_column(store, name, stored)? {
            Some(column) if column.len() == frame.rows.len() => frame.columns.push((heading, column)),
            Some(_) => return Err(store.damaged(&format!("{name}/{stored}"), "its length is not that of the index")),
            None => notes.push(Note::info(
                NoteKind::NotUsed,
                format!("{name}/{stored} holds neither labels nor numbers, and is skipped"),
            )),
        }
    }
    Ok(frame)
}

fn read_column(store: &dyn Store, frame: &str, heading: &str) -> Result<Option<Column>> {
    let name = format!("{frame}/{heading}");
    if !matches!(store.node(&name)?, Node::Group) {
        return read_list(store, &name, &format!("{frame}/__categories/{heading}"));
    }
    let child = |child| format!("{name}/{child}");
    if store.has(&child("codes"))? {
        return coded(store, &store.number_list(&child("codes"))?, &child("categories")).map(Some);
    }
    if !store.has(&child("mask"))? {
        return Ok(None);
    }
    let Some(values) = read_list(store, &child("values"), &child("categories"))? else { return Ok(None) };
    let mask = store.number_list(&child("mask"))?.to_indices();
    if mask.len() != values.len() {
        return Err(store.damaged(&name, "its mask and values differ in length"));
    }
    Ok(Some(values.pick(mask.iter().enumerate().map(|(row, &missing)| (missing == 0).then_some(row)))))
}

/// A plain array, which holds codes if the node `categories` is there.
fn read_list(store: &dyn Store, name: &str, categories: &str) -> Result<Option<Column>> {
    let array = match store.node(name)? {
        Node::Array(array) if array.shape.len() == 1 => array,
        Node::Absent => return Err(store.damaged(name, "it is missing")),
        _ => return Ok(None),
    };
    Ok(Some(match array.kind {
        Kind::Text => Column::from_labels(store.texts(name)?),
        Kind::Bool => {
            Column(Cells::Coded { codes: store.number_list(name)?.to_indices(), names: ["False", "True"].into() })
        }
        Kind::Number => numbers_or_codes(store, &store.number_list(name)?, categories)?,
        Kind::Record | Kind::Other => return Ok(None),
    }))
}

fn numbers_or_codes(store: &dyn Store, numbers: &Numbers, categories: &str) -> Result<Column> {
    /// Past 2⁵³, neighbouring whole numbers are the same float.
    const LARGEST_EXACT: f64 = 9e15;
    if store.has(categories)? {
        return coded(store, numbers, categories);
    }
    let values = numbers.to_f64();
    let are_ids = matches!(numbers, Numbers::I64(_) | Numbers::U64(_)) && values.iter().any(|&v| v > LARGEST_EXACT);
    Ok(if are_ids { Column::from_labels(numbers.to_texts()) } else { Column::from_numbers(values) })
}

fn coded(store: &dyn Store, codes: &Numbers, categories: &str) -> Result<Column> {
    let names = match store.node(categories)? {
        Node::Group => store.name_list(&format!("{categories}/values"))?,
        Node::Array(array) if array.kind == Kind::Bool => {
            let name = |flag| if flag == 0 { "False" } else { "True" }.to_owned();
            store.number_list(categories)?.to_indices().into_iter().map(name).collect()
        }
        _ => store.name_list(categories)?,
    };
    let codes = codes.to_indices();
    if codes.iter().any(|&code| code != u32::MAX && code as usize >= names.len()) {
        return Err(store.damaged(categories, "a code has no category"));
    }
    Ok(Column(Cells::Coded { codes, names: names.into() }))
}

/// Before version 0.7 a data frame was an array of records, with its categories in `uns`.
fn read_records(store: &dyn Store, name: &str) -> Result<Frame> {
    let mut fields = store.fields(name)?;
    let index = fields.iter().position(|(heading, _)| heading == "index").unwrap_or(0);
    let mut frame = match (!fields.is_empty()).then(|| fields.remove(index).1) {
        Some(Field::Texts(names)) => Frame::new(store.path(), names),
        Some(Field::Numbers(numbers)) => Frame::new(store.path(), numbers.to_texts()),
        None => return Err(store.damaged(name, "it holds no names")),
    };
    for (heading, field) in fields {
        let column = match field {
            Field::Texts(labels) => Column::from_labels(labels),
            Field::Numbers(numbers) => numbers_or_codes(store, &numbers, &format!("uns/{heading}_categories"))?,
        };
        if column.len() == frame.rows.len() {
            frame.insert(heading, column);
        }
    }
    Ok(frame)
}

/// The entry `key` of `obsm`, stored as an array, a data frame, or a field of records.
pub fn read_points(store: &dyn Store, key: &str, n_obs: usize) -> Result<Option<DMatrix<f64>>> {
    let name = format!("obsm/{key}");
    let numbers = if let Node::Array(_) = store.node("obsm")? {
        match store.fields("obsm")?.into_iter().find(|(field, _)| field == key) {
            Some((_, Field::Numbers(numbers))) => numbers,
            _ => return Ok(None),
        }
    } else {
        match store.node(&name)? {
            Node::Array(array) if array.kind == Kind::Number && array.shape.first() == Some(&n_obs) => {
                store.numbers(&name, 0..n_obs)?
            }
            Node::Group if !store.text_attribute(&name, "_index")?.is_empty() => {
                let frame = read_frame(store, &name, &mut Vec::new())?;
                if frame.rows.len() != n_obs {
                    return Err(store.damaged(&name, "its length is not that of obs"));
                }
                let columns: Vec<Vec<f64>> = frame.columns().filter_map(|(_, column)| column.numbers().ok()).collect();
                let in_order = || DMatrix::from_vec(n_obs, columns.len(), columns.concat());
                return Ok(Some(coordinates_in(&frame)?.unwrap_or_else(in_order)));
            }
            _ => return Ok(None),
        }
    };
    let width = numbers.len() / n_obs.max(1);
    Ok((width * n_obs == numbers.len()).then(|| DMatrix::from_row_slice(n_obs, width, &numbers.to_f64())))
}
