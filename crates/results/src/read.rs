//! Reading a result back.

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Composition, Groups, Histologies, Intervals, Names, Positions, Shares, Status, Table};
use cellmosaic_files::InFile;
use cellmosaic_files::{Error, Result};
use cellmosaic_formats::layouts::anndata::entries::{Entry, find, is_frame, mapping};
use cellmosaic_formats::layouts::anndata::{read_frame, read_points};
use cellmosaic_formats::tree::{Container, Store};
use cellmosaic_formats::{Frame, read_histologies};

use crate::write::RESERVED;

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
    /// The tissue image and the scale of each slide that has them.
    pub histologies: Histologies,
    /// The annotations of the input, and any labels that the method gave the spots.
    pub annotations: Frame,
    /// The method-specific tables, by name. Scalar outputs are in the record of the run.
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
    cellmosaic_files::check_finished(path)?;
    let store = &*Container::Hdf5(path.into()).open()?;
    let text = |name| read_text(store, name);
    let shares_of = if text("uns/cellmosaic/shares_of")? == "cells" { Shares::Cells } else { Shares::Rna };
    let mut obs = read_frame(store, "obs", &mut Vec::new())?;
    let status_of = |label: &str| Status::ALL.into_iter().find(|status| status.name() == label);
    let status: Option<Vec<Status>> = obs.require("status")?.labels().map(|label| status_of(&label?)).collect();
    let proportions = read_shares(store, "proportions", obs.rows())?.ok_or_else(|| not_ours(path))?;
    let like_them = |name| match read_shares(store, name, obs.rows())? {
        Some(table) if table.columns() != proportions.columns() => {
            Err(store.damaged(&format!("obsm/{name}"), "its types are not those of the proportions"))
        }
        table => Ok(table),
    };
    let rna_shares = like_them("rna_shares")?.ok_or_else(|| not_ours(path))?;
    let mut composition =
        Composition::new(proportions.clone(), shares_of, rna_shares, status.ok_or_else(|| not_ours(path))?);
    composition.abundance = like_them("abundance")?;
    composition.intervals =
        like_them("lower")?.zip(like_them("upper")?).map(|(lower, upper)| Intervals { lower, upper });
    let points = read_points(store, "spatial", obs.rows().len())?;
    let slides = obs.groups("slide").ok();
    RESERVED[..3].iter().for_each(|heading| _ = obs.remove(heading));
    let mut histologies = read_histologies(store, "uns/spatial")?;
    histologies.append(&mut read_histologies(store, "uns/cellmosaic/spatial")?);
    Ok(SavedResult {
        histologies,
        composition,
        positions: points.map(|points| Positions::new(points, obs.rows())).transpose().in_file(path)?,
        slides,
        tables: read_tables(store, obs.rows())?,
        annotations: obs,
        run_json: text("uns/cellmosaic/run")?,
    })
}

/// Reads only the proportions of a result.
#[doc(hidden)]
pub fn read_proportions(path: &Path) -> Result<Table> {
    let store = &*Container::Hdf5(path.into()).open()?;
    read_text(store, "uns/cellmosaic/shares_of")?;
    read_shares(store, "proportions", read_frame(store, "obs", &mut Vec::new())?.rows())?.ok_or_else(|| not_ours(path))
}

fn read_text(store: &dyn Store, keys: &str) -> Result<String> {
    find(store, keys)?.map(|node| store.text(&node)).transpose()?.flatten().ok_or_else(|| not_ours(store.path()))
}

fn read_shares(store: &dyn Store, key: &str, spots: &Names) -> Result<Option<Table>> {
    let Some(name) = find(store, &format!("obsm/{key}"))? else { return Ok(None) };
    let table = table_of(store, &read_frame(store, &name, &mut Vec::new())?, spots)?;
    table.check_non_negative("proportion").in_file(store.path())?;
    Ok(Some(table))
}

fn table_of(store: &dyn Store, frame: &Frame, rows: &Names) -> Result<Table> {
    let headings: Vec<&str> = frame.columns().map(|(heading, _)| heading).collect();
    let mut values = Vec::with_capacity(frame.rows().len() * headings.len());
    for heading in &headings {
        values.extend(frame.numbers(heading)?);
    }
    Table::new(DMatrix::from_vec(frame.rows().len(), headings.len(), values), rows, headings).in_file(store.path())
}

/// The data frames of numbers. Anything else, such as what scanpy has added, is passed over.
fn read_tables(store: &dyn Store, spots: &Names) -> Result<Vec<(String, Table)>> {
    let mut tables = Vec::new();
    for (group, rows) in [("obsm", Some(spots)), ("uns/cellmosaic", None)] {
        let mut entries = find(store, group)?.map_or(Ok(Vec::new()), |group| mapping(store, &group))?;
        entries.sort_unstable_by(|first, second| first.name.cmp(&second.name));
        for Entry { name, node } in entries.into_iter().filter(|entry| !RESERVED.contains(&entry.name.as_str())) {
            if is_frame(store, &node)? {
                let frame = read_frame(store, &node, &mut Vec::new())?;
                tables.extend(table_of(store, &frame, rows.unwrap_or(frame.rows())).ok().map(|table| (name, table)));
            }
        }
    }
    Ok(tables)
}
