//! Merging the method-specific results of all the slides, each by its own rule.

use std::collections::BTreeMap;

use cellmosaic_core::nalgebra::{DMatrix, DVector};
use cellmosaic_core::{Groups, Merging, Names, Note, NoteKind, Output, OutputData, Table};
use cellmosaic_io::{Frame, SavedResult, join};

use super::part::Part;
use crate::{ExtraRecord, stack};

/// Each result that any slide has, with its data unless those are labels or cannot be merged.
pub(super) struct Merged<'a>(Vec<(&'a String, &'a ExtraRecord, Option<OutputData>)>);

/// Each table leaves `saved` as it is joined, so that only one is held twice.
pub(super) fn join<'a>(
    parts: &'a [Part],
    slides: &Names,
    saved: &mut [SavedResult],
    notes: &mut Vec<Note>,
) -> Merged<'a> {
    let spots = join::spot_names(slides, saved.iter().map(|result| result.composition.spots()), &mut Vec::new());
    let (mut merged, mut left) = (Vec::new(), Vec::new());
    for (name, extra) in BTreeMap::from_iter(parts.iter().flat_map(|part| &part.record.extras)) {
        let taken = saved.iter_mut().flat_map(|result| result.tables.extract_if(.., |(other, _)| other == name));
        let tables = Vec::from_iter(taken.map(|(_, table)| table));
        let is_by_spot = tables.iter().zip(&*saved).all(|(table, result)| table.rows() == result.composition.spots());
        let table = match extra.merging {
            Merging::Mean => mean_rows(&tables),
            Merging::Join if tables.len() < saved.len() => None,
            Merging::Join if is_by_spot => stack::tables(&Vec::from_iter(&tables), &spots),
            Merging::Join => tables.iter().all(|table| *table == tables[0]).then(|| tables[0].clone()),
            _ => {
                slides
                    .iter()
                    .zip(&mut *saved)
                    .for_each(|(slide, result)| name_by_slide(&mut result.annotations, name, slide));
                None
            }
        };
        left.extend((table.is_none() && !tables.is_empty()).then_some(name));
        let is_shared = parts.iter().all(|part| part.record.extras.get(name) == Some(extra));
        let number = extra.value.filter(|_| is_shared).map(OutputData::Number);
        merged.push((name, extra, table.map(OutputData::Table).or(number)));
    }
    let message = "results that differ by slide, and stay in each slide's folder";
    notes.extend(Note::info(NoteKind::Comparability, message).about(&left.into()));
    Merged(merged)
}

/// Group 1 of one slide is not group 1 of another.
fn name_by_slide(annotations: &mut Frame, column: &str, slide: &str) {
    if let Ok(groups) = annotations.groups(column) {
        let own = Groups::from_labels((0..groups.len()).map(|spot| format!("{slide}_{}", groups.label(spot))));
        annotations.insert(column, (&own).into());
    }
}

fn mean_rows(tables: &[Table]) -> Option<Table> {
    let (columns, mut rows) = (tables.first()?.columns(), BTreeMap::<&String, Vec<DVector<f64>>>::new());
    for table in tables.iter().filter(|table| table.columns() == columns) {
        for (name, row) in table.rows().iter().zip(table.values().row_iter()) {
            rows.entry(name).or_default().push(row.transpose());
        }
    }
    let means = Vec::from_iter(rows.values().map(|each| each.iter().sum::<DVector<f64>>() / each.len() as f64));
    let values = DMatrix::from_fn(means.len(), columns.len(), |row, column| means[row][column]);
    Table::new(values, Names::from_iter(rows.into_keys()), columns).ok()
}

impl Merged<'_> {
    /// Labels are taken from the joined `annotations`.
    pub(super) fn into_outputs(self, spots: &Names, annotations: &Frame) -> Vec<Output> {
        let output = |(name, extra, data): (&String, &ExtraRecord, Option<OutputData>)| {
            let labels = || {
                annotations.columns().find(|(heading, _)| heading == name)?;
                Some(OutputData::Labels(spots.clone(), annotations.groups(name).ok()?))
            };
            extra.output(name, data.or_else(labels)?)
        };
        self.0.into_iter().filter_map(output).collect()
    }
}
