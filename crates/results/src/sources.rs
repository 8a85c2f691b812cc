//! Writing and reading signatures and their reference cells as one .h5ad, without rounding.

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Counts, Groups, Reference, Scale, Signatures, Sources};
use cellmosaic_files::InFile;
use cellmosaic_files::{Error, Result};
use cellmosaic_formats::layouts::anndata::read_frame;
use cellmosaic_formats::signature::Signature;
use cellmosaic_formats::tree::{Container, Node, Store, StoredMatrix};
use cellmosaic_formats::write::anndata::{Group, write_h5ad};
use cellmosaic_formats::{Column, Frame};

const CELLS: &str = "uns/cellmosaic/cells";

/// Writes signatures, their reference cells if there are any, and the text `record`. The file is written atomically.
/// Labelled spots and notes are not written.
///
/// | Where | What |
/// |---|---|
/// | `X`, with the types as `obs` and the genes as `var` | the signatures, in double precision |
/// /// | `obs["n_cells"]` | the number of reference cells of each type, if known |
/// | `uns["cellmosaic"]` | `prepared` (the record), `scale`, and `cells`: their `counts`, `names` and `groups` |
///
/// # Errors
/// If the file cannot be written.
pub fn write_sources(path: impl AsRef<Path>, sources: &Sources, record: &str) -> Result<()> {
    let (path, signatures) = (path.as_ref(), sources.signatures());
    let mut types = Frame::new(path, signatures.types());
    if let Some(cells) = signatures.cells_per_type() {
        types.insert("n_cells", Column::from_numbers(cells.iter().map(|&cells| cells as f64).collect()));
    }
    write_h5ad(path, |root| {
        root.dense("X", &signatures.values().transpose(), |value| value)?;
        root.frame("obs", &types)?;
        root.frame("var", &Frame::new(path, signatures.genes()))?;
        let ours = root.dict("uns")?.dict("cellmosaic")?;
        ours.text("prepared", record)?;
        ours.text("scale", if signatures.scale() == Scale::Relative { "relative" } else { "counts_per_cell" })?;
        sources.reference().map_or(Ok(()), |reference| write_cells(&ours.dict("cells")?, reference))
    })
}

/// The groups are numbered: the types, the batches, and then each covariate.
fn write_cells(group: &Group, reference: &Reference) -> rust_hdf5::Result<()> {
    group.sparse("counts", reference.counts().matrix())?;
    group.texts("names", reference.counts().rows())?;
    let covariates = reference.covariates().iter().map(|(name, levels)| (name.as_str(), levels));
    let all = [("cell_type", reference.labels()), ("batch", reference.batches())].into_iter().chain(covariates);
    let groupings = group.dict("groups")?;
    all.enumerate().try_for_each(|(index, (name, groups))| {
        let grouping = groupings.dict(&index.to_string())?;
        grouping.text("name", name)?;
        grouping.texts("labels", groups.names())?;
        grouping.list("codes", groups.codes(), |code| code as i32)
    })
}

/// Reads the record of a file made by [`write_sources`], and nothing else.
///
/// # Errors
/// If it is not such a file, or is damaged.
pub fn read_sources_record(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    let not_ours =
        || Error::unrecognised(path, "it is not a prepared study", "give a file made by `cellmosaic prepare`");
    if Signature::of(path)? != Signature::Hdf5 {
        return Err(not_ours());
    }
    Container::Hdf5(path.into()).open()?.text("uns/cellmosaic/prepared")?.ok_or_else(not_ours)
}

/// Reads the signatures and cells of a file made by [`write_sources`].
///
/// # Errors
/// If it is not such a file, or is damaged.
pub fn read_sources(path: impl AsRef<Path>) -> Result<Sources> {
    let (path, container) = (path.as_ref(), Container::Hdf5(path.as_ref().into()));
    let store = &*container.open()?;
    let (types, genes) =
        (read_frame(store, "obs", &mut Vec::new())?, read_frame(store, "var", &mut Vec::new())?.rows().clone());
    let shape = [types.rows().len(), genes.len()];
    if !matches!(store.node("X")?, Node::Array(array) if array.shape == shape) {
        return Err(store.damaged("X", "it is not a table of types by genes"));
    }
    let values = DMatrix::from_vec(shape[1], shape[0], store.numbers("X", 0..shape[0])?.to_f64());
    let scale = match store.text("uns/cellmosaic/scale")?.as_deref() {
        Some("relative") => Scale::Relative,
        Some("counts_per_cell") => Scale::CountsPerCell,
        _ => return Err(store.damaged("uns/cellmosaic/scale", "it is missing or unknown")),
    };
    let mut signatures = Signatures::new(values, &genes, types.rows()).in_file(path)?.with_scale(scale);
    if types.column("n_cells").is_some() {
        let cells = types.numbers("n_cells")?.into_iter().map(|cells| cells as usize);
        signatures = signatures.with_cells_per_type(cells.collect()).in_file(path)?;
    }
    if !store.has(CELLS)? {
        return Ok(Sources::from(&signatures));
    }

    let names = store.name_list(&format!("{CELLS}/names"))?;
    let matrix =
        StoredMatrix::compressed(&container, store, &format!("{CELLS}/counts"), [names.len(), shape[1]], true)?;
    let counts = Counts::new(matrix.read_counts()?, names, genes).in_file(path)?;
    let mut reference = Reference::new(counts, read_groups(store, 0)?.1).in_file(path)?;
    reference = reference.with_batches(read_groups(store, 1)?.1).in_file(path)?;
    for index in 2..store.children(&format!("{CELLS}/groups"))?.len() {
        let (name, levels) = read_groups(store, index)?;
        reference = reference.with_covariate(name, levels).in_file(path)?;
    }
    Ok(Sources::from(&reference.with_signatures(&signatures).in_file(path)?))
}

fn read_groups(store: &dyn Store, index: usize) -> Result<(String, Groups)> {
    let place = format!("{CELLS}/groups/{index}");
    let name = store.text(&format!("{place}/name"))?.ok_or_else(|| store.damaged(&place, "it is missing"))?;
    let codes = store.number_list(&format!("{place}/codes"))?.to_indices().into_iter().map(|code| code as usize);
    let groups = Groups::from_codes(codes.collect(), store.name_list(&format!("{place}/labels"))?);
    Ok((name, groups.in_file(store.path())?))
}
