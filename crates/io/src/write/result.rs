//! A fit as an .h5ad that scanpy plots at once.

use std::path::Path;

use cellmosaic_core::{Composition, Groups, Output, OutputData, Positions, Shares, Status};

use super::anndata::{Group, write_h5ad};
use crate::error::InFile;
use crate::frame::Cells;
use crate::{Column, Frame, Result};

pub(super) const STATUSES: [Status; 5] =
    [Status::Fitted, Status::NotConverged, Status::NoCounts, Status::OffTissue, Status::Unexplained];
/// The names in `obs`, `obsm` and `uns["cellmosaic"]` that a method's own outputs must not take.
pub(super) const RESERVED: [&str; 11] = [
    "status",
    "dominant_type",
    "slide",
    "spatial",
    "proportions",
    "rna_shares",
    "abundance",
    "lower",
    "upper",
    "run",
    "shares_of",
];

/// What goes into a result's .h5ad. Everything with a row a spot is in the composition's order.
#[derive(Clone, Copy, Debug)]
pub struct ResultFile<'a> {
    /// The cell types in each spot.
    pub composition: &'a Composition,
    /// Where the spots lie.
    pub positions: Option<&'a Positions>,
    /// The slide of each spot.
    pub slides: Option<&'a Groups>,
    /// The input's own annotations, to plot beside the result.
    pub annotations: Option<&'a Frame>,
    /// The method's own results.
    pub outputs: &'a [Output],
    /// A record of the run, as JSON.
    pub run_json: &'a str,
}

/// Writes a result as .h5ad, in single precision. The file appears whole or not at all.
///
/// | Where | What |
/// |---|---|
/// | `X`, with the types as `var` | the proportions, so that `color="T cell"` works in scanpy's plots |
/// | `obsm` | `spatial`, and the data frames `proportions`, `rna_shares`, `abundance`, `lower`, `upper` |
/// | `obs` | `status`, `dominant_type`, `slide`, and the annotations |
/// | `uns["cellmosaic"]` | `run` (JSON) and `shares_of` |
///
/// A method's outputs go to `obsm` or `obs` if they have a row a spot, and otherwise to `uns["cellmosaic"]`.
///
/// # Errors
/// If something does not have one row a spot, or the file cannot be written.
pub fn write_result(path: impl AsRef<Path>, result: &ResultFile<'_>) -> Result<()> {
    let (path, composition) = (path.as_ref(), result.composition);
    let lengths = [
        ("statuses", Some(composition.status.len())),
        ("positions", result.positions.map(Positions::len)),
        ("slide labels", result.slides.map(Groups::len)),
        ("annotated rows", result.annotations.map(|frame| frame.rows.len())),
    ];
    for (what, found) in lengths {
        let expected = composition.spots().len();
        cellmosaic_core::Error::check_length(what, expected, found.unwrap_or(expected)).in_file(path)?;
    }
    let mut obs = describe_spots(path, result);
    let mut outputs = Vec::new();
    for Output { name, data, .. } in result.outputs {
        let name = if RESERVED.contains(name) { format!("method_{name}") } else { (*name).to_owned() };
        match data {
            OutputData::Labels(rows, labels) if rows == composition.spots() => obs.insert(name, labels.into()),
            _ => outputs.push((name, data)),
        }
    }
    write_h5ad(path, |root| {
        root.dense("X", composition.proportions.values(), |value| value as f32)?;
        root.frame("obs", &obs)?;
        root.frame("var", &Frame::new(path, composition.types()))?;
        let (obsm, uns) = (root.dict("obsm")?, root.dict("uns")?.dict("cellmosaic")?);
        write_composition(&obsm, composition)?;
        if let Some(positions) = result.positions {
            obsm.dense("spatial", positions.coordinates(), |value| value)?;
        }
        uns.text("run", result.run_json)?;
        uns.text("shares_of", if composition.shares_of == Shares::Cells { "cells" } else { "rna" })?;
        outputs.iter().try_for_each(|(name, data)| match data {
            OutputData::Table(table) if table.rows() == composition.spots() => obsm.table(name, table, true),
            OutputData::Table(table) => uns.table(name, table, false),
            OutputData::Number(number) => uns.number(name, *number),
            OutputData::Model(_) => Ok(()),
            OutputData::Labels(rows, labels) => {
                uns.frame(name, &Frame { columns: vec![(name.clone(), labels.into())], ..Frame::new(path, rows) })
            }
        })
    })
}

fn write_composition(obsm: &Group, composition: &Composition) -> rust_hdf5::Result<()> {
    let intervals = composition.intervals.as_ref();
    let tables = [
        ("proportions", Some(&composition.proportions)),
        ("rna_shares", Some(&composition.rna_shares)),
        ("abundance", composition.abundance.as_ref()),
        ("lower", intervals.map(|intervals| &intervals.lower)),
        ("upper", intervals.map(|intervals| &intervals.upper)),
    ];
    tables.into_iter().try_for_each(|(name, table)| table.map_or(Ok(()), |table| obsm.table(name, table, true)))
}

fn describe_spots(path: &Path, result: &ResultFile<'_>) -> Frame {
    let composition = result.composition;
    let mut obs = Frame::new(path, composition.spots());
    let code = |status: &Status| STATUSES.iter().position(|known| known == status).map_or(u32::MAX, |code| code as u32);
    let (codes, names) = (composition.status.iter().map(code).collect(), STATUSES.map(Status::name).into());
    obs.insert("status", Column(Cells::Coded { codes, names }));

    let (mut largest, mut codes) = (vec![0.0; obs.rows.len()], vec![u32::MAX; obs.rows.len()]);
    for (shares, code) in composition.proportions.values().column_iter().zip(0..) {
        for (spot, &share) in shares.iter().enumerate() {
            if share > largest[spot] {
                (largest[spot], codes[spot]) = (share, code);
            }
        }
    }
    obs.insert("dominant_type", Column(Cells::Coded { codes, names: composition.types().clone() }));
    if let Some(slides) = result.slides {
        obs.insert("slide", slides.into());
    }
    for (heading, column) in result.annotations.iter().flat_map(|frame| frame.columns()) {
        // scanpy cannot colour by a name that is both a column and a type.
        let is_taken = RESERVED[..3].contains(&heading) || composition.types().position(heading).is_some();
        obs.insert(if is_taken { format!("input_{heading}") } else { heading.into() }, column.clone());
    }
    obs
}
