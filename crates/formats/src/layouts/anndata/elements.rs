//! AnnData's data frames and their columns, in the encodings of each version.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Note, NoteKind};

use super::entries::{self, Entry, encoding, is_frame};
use crate::column::{Column, Dtype, LARGEST_EXACT, Scalar};
use crate::dataset::coordinates_in;
use crate::tree::{Field, Kind, Node, Numbers, Store};
use crate::{Frame, Result};

/// Reads a data frame. A column of a kind that has no labels or numbers is left out with a note.
pub fn read_frame(store: &dyn Store, name: &str, notes: &mut Vec<Note>) -> Result<Frame> {
    match store.node(name)? {
        Node::Absent => return Err(store.damaged(name, "it is missing")),
        Node::Array(_) => return read_records(store, name),
        Node::Group => {}
    }
    let (index, entries) = entries::columns(store, name)?;
    let mut columns = Vec::new();
    for Entry { name: heading, node } in entries {
        match read_column(store, name, &node)? {
            Some(column) => columns.push((heading, column)),
            None => notes.push(Note::info(
                NoteKind::NotUsed,
                format!("{name}/{heading} holds neither labels nor numbers, and is skipped"),
            )),
        }
    }
    let rows = match index {
        Some(index) => read_index(store, name, &index)?,
        None => (0..columns.first().map_or(0, |(_, column)| column.len())).map(|row| row.to_string()).collect(),
    };
    match columns.iter().find(|(_, column)| column.len() != rows.len()) {
        Some((heading, _)) => Err(store.damaged(&format!("{name}/{heading}"), "its length is not that of the index")),
        None => Ok(Frame { columns, ..Frame::new(store.path(), rows) }),
    }
}

fn read_index(store: &dyn Store, frame: &str, node: &str) -> Result<Vec<String>> {
    if matches!(store.node(node)?, Node::Array(_)) && !store.has(&old_categories(frame, node))? {
        return store.name_list(node);
    }
    let column = read_column(store, frame, node)?.ok_or_else(|| store.damaged(node, "it holds no names"))?;
    Ok(column.labels().map(|label| label.unwrap_or_default().into_owned()).collect())
}

/// Where version 0.7 keeps the categories of a column.
fn old_categories(frame: &str, node: &str) -> String {
    format!("{frame}/__categories{}", &node[frame.len()..])
}

fn read_column(store: &dyn Store, frame: &str, node: &str) -> Result<Option<Column>> {
    let child = |child| format!("{node}/{child}");
    if !matches!(store.node(node)?, Node::Group) {
        let categories = old_categories(frame, node);
        return match store.has(&categories)? {
            true => coded(store, &store.number_list(node)?, &categories, false).map(Some),
            false => read_list(store, node),
        };
    }
    encoding(store, node)?;
    if store.has(&child("codes"))? {
        let is_ordered = store.size_attribute(node, "ordered")? == [1];
        return coded(store, &store.number_list(&child("codes"))?, &child("categories"), is_ordered).map(Some);
    }
    if !store.has(&child("mask"))? {
        return Ok(None);
    }
    let Some(values) = read_list(store, &child("values"))? else { return Ok(None) };
    let mask = store.number_list(&child("mask"))?.to_indices();
    if mask.len() != values.len() {
        return Err(store.damaged(node, "its mask and values differ in length"));
    }
    Ok(Some(values.pick(mask.iter().enumerate().map(|(row, &missing)| (missing == 0).then_some(row)))))
}

/// A plain array.
fn read_list(store: &dyn Store, name: &str) -> Result<Option<Column>> {
    let array = match store.node(name)? {
        Node::Array(array) if array.shape.len() == 1 => array,
        Node::Absent => return Err(store.damaged(name, "it is missing")),
        _ => return Ok(None),
    };
    Ok(Some(match array.kind {
        Kind::Text => Column::from_labels(store.texts(name)?).typed(Dtype::Plain(Scalar::Text)),
        Kind::Bool => Column::from_flags(store.number_list(name)?.to_indices()),
        Kind::Number => column_of(&store.number_list(name)?),
        Kind::Record | Kind::Other => return Ok(None),
    }))
}

fn scalar_of(numbers: &Numbers) -> Scalar {
    match numbers {
        Numbers::F32(_) => Scalar::Single,
        Numbers::F64(_) => Scalar::Double,
        _ => Scalar::Whole,
    }
}

fn column_of(numbers: &Numbers) -> Column {
    let (values, scalar) = (numbers.to_f64(), scalar_of(numbers));
    let are_ids = scalar == Scalar::Whole && values.iter().any(|value| value.abs() > LARGEST_EXACT);
    let column = if are_ids { Column::from_labels(numbers.to_texts()) } else { Column::from_numbers(values) };
    column.typed(Dtype::Plain(scalar))
}

fn coded(store: &dyn Store, codes: &Numbers, categories: &str, is_ordered: bool) -> Result<Column> {
    let is_nullable = matches!(store.node(categories)?, Node::Group);
    let list = if is_nullable { &format!("{categories}/values") } else { categories };
    let (names, of) = match store.list(list)?.kind {
        Kind::Text => (store.texts(list)?, Scalar::Text),
        Kind::Bool => {
            let flags = Column::from_flags(store.number_list(list)?.to_indices());
            (flags.labels().map(|flag| flag.unwrap_or_default().into_owned()).collect(), Scalar::Flag)
        }
        _ => store.number_list(list).map(|numbers| (numbers.to_texts(), scalar_of(&numbers)))?,
    };
    let codes = codes.to_indices();
    if codes.iter().any(|&code| code != u32::MAX && code as usize >= names.len()) {
        return Err(store.damaged(categories, "a code has no category"));
    }
    let names = Names::from(names);
    // pandas allows no repeats among categories.
    let dtype = names.check_unique("category").is_ok().then_some(Dtype::Categories { of, is_ordered });
    Ok(Column { dtype, ..Column::from_codes(codes, names) })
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
        let categories = format!("uns/{heading}_categories");
        let column = match field {
            Field::Texts(labels) => Column::from_labels(labels),
            Field::Numbers(codes) if store.has(&categories)? => coded(store, &codes, &categories, false)?,
            Field::Numbers(numbers) => column_of(&numbers),
        };
        if column.len() == frame.rows.len() {
            frame.insert(heading, column);
        }
    }
    Ok(frame)
}

/// The entry `key` of `obsm`: an array of numbers or of their text, a data frame, or a field of records.
pub fn read_points(store: &dyn Store, key: &str, n_obs: usize) -> Result<Option<DMatrix<f64>>> {
    let values = if let Node::Array(_) = store.node("obsm")? {
        match store.fields("obsm")?.into_iter().find(|(field, _)| field == key) {
            Some((_, Field::Numbers(numbers))) => numbers.to_f64(),
            _ => return Ok(None),
        }
    } else {
        let Some(node) = entries::find(store, &format!("obsm/{key}"))? else { return Ok(None) };
        match store.node(&node)? {
            Node::Array(array) if array.shape.first() == Some(&n_obs) => match array.kind {
                Kind::Number => store.numbers(&node, 0..n_obs)?.to_f64(),
                Kind::Text => store.texts(&node)?.iter().map(|text| text.trim().parse().unwrap_or(f64::NAN)).collect(),
                _ => return Ok(None),
            },
            Node::Group if is_frame(store, &node)? => {
                let frame = read_frame(store, &node, &mut Vec::new())?;
                if frame.rows.len() != n_obs {
                    return Err(store.damaged(&node, "its length is not that of obs"));
                }
                let columns: Vec<Vec<f64>> = frame.columns().filter_map(|(_, column)| column.numbers().ok()).collect();
                let in_order = || DMatrix::from_vec(n_obs, columns.len(), columns.concat());
                return Ok(Some(coordinates_in(&frame)?.unwrap_or_else(in_order)));
            }
            _ => return Ok(None),
        }
    };
    let width = values.len() / n_obs.max(1);
    Ok((width * n_obs == values.len()).then(|| DMatrix::from_row_slice(n_obs, width, &values)))
}
