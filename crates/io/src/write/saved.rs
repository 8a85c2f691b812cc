//! Reading results back, and joining those of several slides.

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Composition, Groups, Intervals, Names, Note, Positions, Shares, Status, Table};

use super::result::{RESERVED, STATUSES};
use crate::error::InFile;
use crate::formats::anndata::{read_frame, read_points};
use crate::store::{Container, Node, Store};
use crate::{Error, Frame, Result, join};

/// A result read back by [`read_result`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SavedResult {
    /// The cell types in each spot.
    pub composition: Composition,
    /// Where the spots lie.
    pub positions: Option<Positions>,
    /// The slide of each spot.
    pub slides: Option<Groups>,
    /// The input's own annotations, and any labels that the method gave the spots.
    pub annotations: Frame,
    /// The method's own tables, by name. Its single numbers are in the record.
    pub tables: Vec<(String, Table)>,
    /// The record of the run, as JSON.
    pub run_json: String,
}

fn not_ours(path: &Path) -> Error {
    Error::unrecognised(path, "it is not a result of cellmosaic", "give the result.h5ad of a run")
}

/// Reads a file made by [`write_result`](crate::write_result).
///
/// # Errors
/// If it is not such a file, or is damaged.
pub fn read_result(path: impl AsRef<Path>) -> Result<SavedResult> {
    let path = path.as_ref();
    let store = &*Container::Hdf5(path.into()).open()?;
    let text = |name: &str| store.text(name)?.ok_or_else(|| not_ours(path));
    let shares_of = if text("uns/cellmosaic/shares_of")? == "cells" { Shares::Cells } else { Shares::Rna };
    let mut obs = read_frame(store, "obs", &mut Vec::new())?;
    let status_of = |label: &str| STATUSES.into_iter().find(|status| status.name() == label);
    let status: Option<Vec<Status>> = obs.require("status")?.labels().map(|label| status_of(&label?)).collect();
    let proportions = read_shares(store, "proportions", &obs.rows)?.ok_or_else(|| not_ours(path))?;
    let like_them = |name| match read_shares(store, name, &obs.rows)? {
        Some(table) if table.columns() != proportions.columns() => {
            Err(store.damaged(&format!("obsm/{name}"), "its types are not those of the proportions"))
        }
        table => Ok(table),
    };
    let composition = Composition {
        shares_of,
        rna_shares: like_them("rna_shares")?.ok_or_else(|| not_ours(path))?,
        abundance: like_them("abundance")?,
        intervals: like_them("lower")?.zip(like_them("upper")?).map(|(lower, upper)| Intervals { lower, upper }),
        status: status.ok_or_else(|| not_ours(path))?,
        proportions,
    };
    let points = read_points(store, "spatial", obs.rows.len())?;
    let slides = obs.groups("slide").ok();
    obs.columns.retain(|(heading, _)| !RESERVED[..3].contains(&heading.as_str()));
    Ok(SavedResult {
        composition,
        positions: points.map(|points| Positions::new(points, &obs.rows)).transpose().in_file(path)?,
        slides,
        tables: read_tables(store, &obs.rows)?,
        annotations: obs,
        run_json: text("uns/cellmosaic/run")?,
    })
}

/// Only the proportions of a result.
pub(crate) fn read_proportions(path: &Path) -> Result<Table> {
    let store = &*Container::Hdf5(path.into()).open()?;
    store.text("uns/cellmosaic/shares_of")?.ok_or_else(|| not_ours(path))?;
    read_shares(store, "proportions", &read_frame(store, "obs", &mut Vec::new())?.rows)?.ok_or_else(|| not_ours(path))
}

fn read_shares(store: &dyn Store, key: &str, spots: &Names) -> Result<Option<Table>> {
    let name = format!("obsm/{key}");
    if !store.has(&name)? {
        return Ok(None);
    }
    let table = table_of(&read_frame(store, &name, &mut Vec::new())?, spots)?;
    table.check_non_negative("share").in_file(store.path())?;
    Ok(Some(table))
}

fn table_of(frame: &Frame, rows: &Names) -> Result<Table> {
    let headings: Vec<&str> = frame.columns().map(|(heading, _)| heading).collect();
    let mut values = Vec::with_capacity(frame.rows.len() * headings.len());
    for heading in &headings {
        values.extend(frame.numbers(heading)?);
    }
    Table::new(DMatrix::from_vec(frame.rows.len(), headings.len(), values), rows, headings).in_file(&frame.path)
}

/// The data frames of numbers. Anything else, such as what scanpy has added, is passed over.
fn read_tables(store: &dyn Store, spots: &Names) -> Result<Vec<(String, Table)>> {
    let mut tables = Vec::new();
    for (group, rows) in [("obsm", Some(spots)), ("uns/cellmosaic", None)] {
        let mut names = store.children(group)?;
        names.sort_unstable();
        for name in names.into_iter().filter(|name| !RESERVED.contains(&name.as_str())) {
            let place = format!("{group}/{name}");
            if matches!(store.node(&place)?, Node::Group) && !store.text_attribute(&place, "_index")?.is_empty() {
                let frame = read_frame(store, &place, &mut Vec::new())?;
                tables.extend(table_of(&frame, rows.unwrap_or(&frame.rows)).ok().map(|table| (name, table)));
            }
        }
    }
    Ok(tables)
}

impl SavedResult {
    /// Lays the results of several slides end to end, with each spot named `<slide>_<name>`, and says what it left out.
    ///
    /// Types are joined by name. Of the method's tables, it keeps those with a row a spot and the same columns in every part,
    /// and those that are equal in every part. The record is the first part's. It does not ask whether the results
    /// are comparable.
    ///
    /// # Errors
    /// Unless there is one part for each of `slides`, whose names differ, and all have the same types.
    pub fn join(slides: &Names, mut parts: Vec<Self>) -> cellmosaic_core::Result<(Self, Vec<Note>)> {
        cellmosaic_core::Error::check_length("results, one a slide", slides.len(), parts.len())?;
        slides.check_unique("slide")?;
        let first = parts.first().ok_or(cellmosaic_core::Error::Empty { what: "results" })?;
        let (types, mut notes) = (first.composition.types().clone(), Vec::new());
        for part in &parts {
            cellmosaic_core::Error::check_length("cell types", types.len(), part.composition.types().len())?;
            part.composition.types().locate(&types, "cell types of another result")?;
        }
        let names = join::spot_names(slides, parts.iter().map(|part| part.composition.spots()), &mut notes);
        let whole = |part: &Self| Groups::single("slide", part.composition.status.len());
        let inner = Vec::from_iter(parts.iter().map(|part| part.slides.clone().unwrap_or_else(|| whole(part))));
        let tables = join_tables(&mut parts, &names, &mut notes);

        let stacked = |table: fn(&Composition) -> Option<&Table>| {
            stack(&parts.iter().map(|part| table(&part.composition)).collect::<Option<Vec<_>>>()?, &names)
        };
        let required = |table| stacked(table).ok_or(cellmosaic_core::Error::Empty { what: "shares for every type" });
        let ends = stacked(|part| Some(&part.intervals.as_ref()?.lower));
        let ends = ends.zip(stacked(|part| Some(&part.intervals.as_ref()?.upper)));
        let composition = Composition {
            proportions: required(|part| Some(&part.proportions))?,
            shares_of: parts[0].composition.shares_of,
            rna_shares: required(|part| Some(&part.rna_shares))?,
            abundance: stacked(|part| part.abundance.as_ref()),
            intervals: ends.map(|(lower, upper)| Intervals { lower, upper }),
            status: parts.iter().flat_map(|part| part.composition.status.iter().copied()).collect(),
        };
        let joined = Self {
            composition,
            positions: join::positions(parts.iter().map(|part| part.positions.as_ref()), &names, &mut notes)?,
            slides: Some(join::slide_labels(slides, inner.iter())),
            annotations: join::annotations(&Vec::from_iter(parts.iter().map(|part| &part.annotations)), &names),
            tables,
            run_json: parts.swap_remove(0).run_json,
        };
        Ok((joined, notes))
    }
}

/// One table under another, in the first one's order of columns; `None` unless all have the same columns.
fn stack(tables: &[&Table], rows: &Names) -> Option<Table> {
    let columns = tables[0].columns();
    let aligned = |table: &&Table| {
        let places = table.columns().locate(columns, "columns").ok()?;
        (places.len() == table.columns().len()).then(|| table.select_columns(&places))
    };
    let tables: Vec<Table> = tables.iter().map(aligned).collect::<Option<_>>()?;
    Table::new(join::rows(&Vec::from_iter(tables.iter().map(Table::values))), rows, columns).ok()
}

/// Each table leaves the parts as it is joined, so that only one is held twice.
fn join_tables(parts: &mut [SavedResult], spots: &Names, notes: &mut Vec<Note>) -> Vec<(String, Table)> {
    let (mut joined, mut left) = (Vec::new(), Vec::new());
    for name in Vec::from_iter(parts[0].tables.iter().map(|(name, _)| name.clone())) {
        let take = |part: &mut SavedResult| {
            let place = part.tables.iter().position(|(other, _)| *other == name)?;
            Some(part.tables.remove(place).1)
        };
        let each: Vec<Table> = parts.iter_mut().filter_map(take).collect();
        let whole = if each.len() < parts.len() {
            None
        } else if each.iter().zip(&*parts).all(|(table, part)| table.rows() == part.composition.spots()) {
            stack(&Vec::from_iter(&each), spots)
        } else {
            each.iter().all(|table| *table == each[0]).then(|| each[0].clone())
        };
        match whole {
            Some(table) => joined.push((name, table)),
            None => left.push(name),
        }
    }
    notes.extend(Note::info("results that differ by slide, and stay in each slide's folder").about(&left.into()));
    joined
}
