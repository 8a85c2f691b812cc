//! The methods' own results, over all the slides.

use std::collections::BTreeMap;

use cellmosaic_core::nalgebra::{DMatrix, DVector};
use cellmosaic_core::{Groups, Names, Note, Output, OutputData, Table};
use cellmosaic_io::SavedResult;

use super::Part;
use crate::ExtraRecord;

/// The tables that say how well types can be told apart, which matters as much to a study as to a slide.
const POOLED: [&str; 2] = ["self_test", "confusable_pairs"];

/// Gives every result the same tables of [`POOLED`]: each row of any slide, as its mean over the slides that have it.
pub(super) fn pool(saved: &mut [SavedResult]) {
    for name in POOLED {
        let taken = saved.iter_mut().flat_map(|result| result.tables.extract_if(.., |(other, _)| other == name));
        if let Some(table) = mean_rows(&Vec::from_iter(taken.map(|(_, table)| table))) {
            saved.iter_mut().for_each(|result| result.tables.push((name.to_owned(), table.clone())));
        }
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

/// Group 1 of one slide is not group 1 of another, whether it is a cluster of spots or a group of types.
pub(super) fn keep_apart(parts: &[Part], slides: &Names, saved: &mut [SavedResult]) -> Option<Note> {
    let mut had_colocation = false;
    for ((part, slide), result) in parts.iter().zip(slides.iter()).zip(saved) {
        had_colocation |= result.tables.extract_if(.., |(name, _)| name.starts_with("colocation_")).count() > 0;
        if let Ok(clusters) = result.annotations.groups("clusters")
            && part.record.extras.contains_key("clusters")
        {
            let own = Groups::from_labels((0..clusters.len()).map(|spot| format!("{slide}_{}", clusters.label(spot))));
            result.annotations.insert("clusters", (&own).into());
        }
    }
    had_colocation.then(|| Note::info("each slide's co-location stays in its folder; --colocation finds that of all"))
}

/// The extras that `joined` has, and the numbers on which all parts agree.
pub(super) fn outputs(parts: &[Part], joined: &SavedResult) -> Vec<Output> {
    let output = |(name, extra): (&String, &ExtraRecord)| {
        // The name comes from a file, and will name one.
        let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
        let table = joined.tables.iter().find(|(other, _)| other == name).map(|(_, table)| table.into());
        let is_shared = parts.iter().all(|part| part.record.extras.get(name) == Some(extra));
        let number = extra.value.filter(|_| is_shared).map(OutputData::Number);
        let labels = || {
            joined.annotations.columns().find(|(heading, _)| heading == name)?;
            Some(OutputData::Labels(joined.composition.spots().clone(), joined.annotations.groups(name).ok()?))
        };
        let data = table.or(number).or_else(labels).filter(|_| is_plain)?;
        // Outputs are named by constants. These few short texts live as long as the process instead.
        Some(Output::new(name.clone().leak(), extra.description.clone().leak(), data))
    };
    BTreeMap::from_iter(parts.iter().flat_map(|part| &part.record.extras)).into_iter().filter_map(output).collect()
}
