//! Writing a fit as an .h5ad that scanpy can plot directly.

use std::path::Path;

use cellmosaic_core::{
    Composition, Groups, Histologies, Names, Output, OutputData, Positions, Shares, SparseMatrix, Status,
};
use cellmosaic_files::InFile;
use cellmosaic_files::Result;
use cellmosaic_formats::write::anndata::write_h5ad;
use cellmosaic_formats::write::histology::write_histologies;
use cellmosaic_formats::write::task::write_counts;
use cellmosaic_formats::{Column, Frame};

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

/// The contents of a result's .h5ad. Everything with a row for each spot is in the composition's order.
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
    /// The method-specific results.
    pub outputs: &'a [Output],
    /// A record of the run, as JSON.
    pub run_json: &'a str,
}

/// Writes a result as .h5ad, in single precision. The file is written atomically.
///
/// | Where | What |
/// |---|---|
/// | `X`, with the types as `var` | the proportions, so that `color="T cell"` works in scanpy's plots |
/// | `obsm` | `spatial`, and the data frames `proportions`, `rna_shares`, `abundance`, `lower`, `upper` |
/// | `obs` | `status`, `dominant_type`, `slide`, and the annotations |
/// | `uns["cellmosaic"]` | `run` (JSON) and `shares_of` |
///
/// A method's outputs go to `obsm` or `obs` if they have a row for each spot, and otherwise to `uns["cellmosaic"]`.
///
/// # Errors
/// If an input does not have one row for each spot, or the file cannot be written.
pub fn write_result(path: impl AsRef<Path>, result: &ResultFile<'_>) -> Result<()> {
    write_result_on_tissue(path, result, &Histologies::new())
}

/// As [`write_result`], with each slide's image and scale factors in `uns["spatial"]`, where `scanpy.pl.spatial` and
/// `squidpy.pl.spatial_scatter` find them. The scale of a slide with no image goes to `uns["cellmosaic"]["spatial"]`.
///
/// # Errors
/// As for [`write_result`].
pub fn write_result_on_tissue(
    path: impl AsRef<Path>,
    result: &ResultFile<'_>,
    histologies: &Histologies,
) -> Result<()> {
    let (path, composition) = (path.as_ref(), result.composition);
    let mut obs = describe_spots(path, result)?;
    let mut outputs = Vec::new();
    for Output { name, data, .. } in result.outputs {
        let name = if RESERVED.contains(&name.as_str()) { format!("method_{name}") } else { name.clone() };
        match data {
            OutputData::Labels(rows, labels) if rows == composition.spots() => {
                // The annotations of merged results already have the method's labels; any others are the user's.
                let labels = Column::from(labels);
                if let Some(given) = obs.remove(&name).filter(|given| !given.labels().eq(labels.labels())) {
                    obs.insert(format!("input_{name}"), given);
                }
                obs.insert(name, labels);
            }
            _ => outputs.push((name, data)),
        }
    }
    write_h5ad(path, |root| {
        root.dense("X", composition.proportions.values(), |value| value as f32)?;
        root.frame("obs", &obs)?;
        root.frame("var", &Frame::new(path, composition.types()))?;
        let (obsm, shared) = (root.dict("obsm")?, root.dict("uns")?);
        let uns = shared.dict("cellmosaic")?;
        let (imaged, bare): (Vec<_>, Vec<_>) = histologies.iter().partition(|(_, histology)| histology.image.is_some());
        write_histologies(&shared, &imaged)?;
        write_histologies(&uns, &bare)?;
        composition.tables().try_for_each(|(name, table)| obsm.table(name, table, true))?;
        if let Some(positions) = result.positions {
            obsm.dense("spatial", positions.coordinates(), |value| value)?;
        }
        uns.text("run", result.run_json)?;
        uns.text("shares_of", if composition.shares_of == Shares::Cells { "cells" } else { "rna" })?;
        outputs.iter().try_for_each(|(name, data)| match data {
            OutputData::Table(table) if table.rows() == composition.spots() => obsm.table(name, table, true),
            OutputData::Table(table) => uns.table(name, table, false),
            OutputData::Number(number) => uns.number(name, *number),

            OutputData::Labels(rows, labels) => {
                let mut frame = Frame::new(path, rows);
                frame.insert(name, labels.into());
                uns.frame(name, &frame)
            }
            _ => Ok(()),
        })
    })
}

/// Writes one type's expected counts of `genes` in a result's `spots`, with the `obs` and positions that
/// [`write_result`] gives those spots.
///
/// # Errors
/// If the names do not fit the matrix or the result, or the file cannot be written.
pub fn write_expression(
    path: impl AsRef<Path>,
    result: &ResultFile<'_>,
    matrix: &SparseMatrix,
    spots: &Names,
    genes: &Names,
) -> Result<()> {
    let path = path.as_ref();
    cellmosaic_core::Error::check_length("spot names", matrix.rows(), spots.len()).in_file(path)?;
    cellmosaic_core::Error::check_length("gene names", matrix.cols(), genes.len()).in_file(path)?;
    let rows = result.composition.spots().locate(spots, "spots of the result").in_file(path)?;
    let obs = describe_spots(path, result)?.select(&rows);
    let positions = result.positions.map(|positions| positions.select(&rows));
    write_counts(path, matrix, &obs, &Frame::new(path, genes), positions.as_ref())
}

fn describe_spots(path: &Path, result: &ResultFile<'_>) -> Result<Frame> {
    let composition = result.composition;
    let lengths = [
        ("statuses", Some(composition.status.len())),
        ("positions", result.positions.map(Positions::len)),
        ("slide labels", result.slides.map(Groups::len)),
        ("annotated rows", result.annotations.map(|frame| frame.rows().len())),
    ];
    for (what, found) in lengths {
        let expected = composition.spots().len();
        cellmosaic_core::Error::check_length(what, expected, found.unwrap_or(expected)).in_file(path)?;
    }
    let mut obs = Frame::new(path, composition.spots());
    let codes = composition.status.iter().copied().map(Status::code).collect();
    obs.insert("status", Column::from_codes(codes, Status::ALL.map(Status::name).into()));
    obs.insert("dominant_type", Column::from_codes(composition.dominant_codes(), composition.types().clone()));
    if let Some(slides) = result.slides {
        obs.insert("slide", slides.into());
    }
    for (heading, column) in result.annotations.iter().flat_map(|frame| frame.columns()) {
        // scanpy cannot colour by a name that is both a column and a type.
        let is_taken = RESERVED[..3].contains(&heading) || composition.types().position(heading).is_some();
        obs.insert(if is_taken { format!("input_{heading}") } else { heading.into() }, column.clone());
    }
    Ok(obs)
}
