//! A SpatialData store: one of its tables, placed by the shapes or points that the table describes.

mod transformation;

use std::path::{Path, PathBuf};

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Groups, Names, Note, NoteKind, file_name};
use cellmosaic_files::{InFile, quote};

use self::transformation::Transformation;
use super::folder::{Folder, choose_bins, is_zarr};
use crate::dataset::Placement;
use crate::opening::Opening;
use crate::tree::Store;
use crate::tree::zarr::Zarr;
use crate::{Column, Dataset, Error, Format, Frame, Result};

/// The first stores had the second name.
const TABLES: [&str; 2] = ["tables", "table"];

/// The table to read, if `path` is a SpatialData store, and otherwise `path`.
pub(crate) fn find_table(path: &Path, request: &Opening<'_>, notes: &mut Vec<Note>) -> Result<PathBuf> {
    let has = |group: &&str| is_zarr(&path.join(group));
    if has(&"obs") || !TABLES.iter().chain(&["shapes", "points", "labels", "images"]).any(has) {
        return Ok(path.into());
    }
    let folder = path.join(TABLES.into_iter().find(has).unwrap_or(TABLES[0]));
    let mut tables = Folder::list(&folder).map(Folder::into_entries).unwrap_or_default();
    tables.retain(|table| is_zarr(table));
    if tables.is_empty() {
        return Err(Error::unrecognised(path, "this SpatialData store has no table", "add a table of counts to it"));
    }
    if let Some(table) =
        tables.iter().find(|table| request.options.matrix.as_ref().is_some_and(|name| table.ends_with(name)))
    {
        return Ok(table.clone());
    }
    match choose_bins(&folder, &tables, request.options.bin_size, notes)? {
        Some(bins) => Ok(bins.clone()),
        None if tables.len() == 1 => Ok(tables.remove(0)),
        None => {
            let names = Vec::from_iter(tables.iter().map(|table| file_name(table)));
            Err(Error::choice(path, "it holds several tables", &names, "matrix"))
        }
    }
}

/// Places the rows of a store's table at the centres of their shapes or points. Other datasets are left alone.
pub(crate) fn place(dataset: &mut Dataset) -> Result<()> {
    let is_table = |tables: &&Path| TABLES.contains(&file_name(tables).as_str());
    let path = dataset.path.clone();
    let Some(store) = path.parent().filter(is_table).and_then(Path::parent).filter(|store| is_zarr(store)) else {
        return Ok(());
    };
    dataset.format = Format::SpatialData;
    let table = Zarr::open(&path)?;
    let [regions, instances] = ["region_key", "instance_key"].map(|key| Ok(table.text_attribute("", key)?.pop()));
    let (Some(regions), Some(instances)): (Option<String>, _) = (regions?, instances?) else { return Ok(()) };
    let (regions, instances) = (dataset.obs.groups(&regions)?, dataset.obs.require(&instances)?.clone());

    let (mut coordinates, mut systems) = (DMatrix::from_element(regions.len(), 3, f64::NAN), Vec::new());
    for (name, rows) in regions.names().iter().zip(regions.members()) {
        let Some(element) = Element::read(store, name, &mut dataset.files)? else {
            // The cells of a raster have their centres in the table, if anywhere.
            let message = format!("the table describes {}, which is neither shapes nor points in Parquet", quote(name));
            let note = if dataset.placement.is_some() { Note::info } else { Note::warning };
            dataset.notes.push(note(NoteKind::NotUsed, message).in_file(store));
            return Ok(());
        };
        let lookup = element.names.lookup();
        for row in rows {
            if let Some(&place) = instances.label(row).and_then(|instance| lookup.get(&*instance)) {
                coordinates.row_mut(row).copy_from_slice(&element.centres[place]);
            }
        }
        let message = format!("positions are those of {}, in the system {}", quote(name), quote(&element.system));
        dataset.notes.push(Note::info(NoteKind::ReadAs, message));
        systems.push(element.system);
    }
    if coordinates.column(2).iter().any(|z| z.is_nan()) {
        coordinates = coordinates.remove_column(2);
    }
    // Nothing relates the coordinates of one system to those of another.
    if systems.iter().any(|system| *system != systems[0]) && dataset.obs.column("library_id").is_none() {
        let slides = Groups::from_labels(regions.codes().iter().map(|&region| &systems[region]));
        dataset.obs.insert("library_id", Column::from(&slides));
    }
    dataset.placement = Some(Placement { coordinates, source: store.into(), is_required: true });
    Ok(())
}

/// Shapes or points, in one coordinate system.
struct Element {
    names: Names,
    /// z is NaN in a plane.
    centres: Vec<[f64; 3]>,
    system: String,
}

impl Element {
    fn read(store: &Path, name: &str, files: &mut Vec<PathBuf>) -> Result<Option<Self>> {
        let stored = |kind: &str| {
            let folders = Folder::list(&store.join(kind)).ok()?.into_entries();
            let folder = folders.into_iter().find(|folder| file_name(folder) == name)?;
            Some(folder.join(format!("{kind}.parquet"))).filter(|data| data.exists()).zip(Some(folder))
        };
        let Some((data, folder)) = stored("shapes").or_else(|| stored("points")) else { return Ok(None) };
        let transformation = Transformation::choose(&Zarr::open(&folder)?.attribute("", "coordinateTransformations")?)
            .map_err(|cause| Error::invalid(&folder, "transformation", cause, "give it an affine one"))?;
        let (mut names, mut centres) = (Vec::new(), Vec::new());
        for part in if data.is_dir() { Folder::list(&data)?.into_entries() } else { vec![data] } {
            if part.extension().is_some_and(|ending| ending == "parquet") {
                let frame = read_part(&part)?;
                let (x, y, z) = (frame.numbers("x")?, frame.numbers("y")?, frame.numbers("z").unwrap_or_default());
                let centre =
                    |row: usize| transformation.apply([x[row], y[row], z.get(row).copied().unwrap_or(f64::NAN)]);
                centres.extend((0..x.len()).map(centre));
                names.extend(frame.rows.iter().cloned());
                files.push(part);
            }
        }
        let names = Names::from(names);
        names.check_unique("instance").in_file(&folder)?;
        Ok(Some(Self { names, centres, system: transformation.system }))
    }
}

#[cfg(feature = "parquet")]
fn read_part(path: &Path) -> Result<Frame> {
    super::parquet::read_indexed(path)
}

#[cfg(not(feature = "parquet"))]
fn read_part(path: &Path) -> Result<Frame> {
    Err(Error::NeedsFeature { path: path.into(), format: "Parquet", feature: "parquet" })
}
