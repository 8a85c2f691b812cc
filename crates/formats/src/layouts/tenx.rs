//! What Space Ranger and Xenium write beside a matrix.

use std::path::Path;

use cellmosaic_core::{Groups, Note, NoteKind};

use super::companions::Companions;
use super::file_name::FileName;
use super::platforms::TENX_MATRICES;
use crate::dataset::require_coordinates;
use crate::histology::{Imaging, RESOLUTIONS};
use crate::opening::Opening;
use crate::signature::name_of;
use crate::tables::read_annotations;
use crate::text::{Headings, Sheet};
use crate::{Column, Dataset, Format, Result};

/// Adds the positions and the libraries of a 10x matrix, if it has any.
pub(crate) fn complete(dataset: &mut Dataset, request: &Opening<'_>) -> Result<()> {
    let is_own_folder = |folder: &&Path| dataset.format == Format::TenxMtx && FileName::of(folder).holds_counts();
    let own_folder = dataset.path.parent().filter(is_own_folder).map(Path::to_owned);
    let mut places = Vec::from_iter([dataset.path.clone()].into_iter().chain(own_folder));
    // A matrix in a folder of its own is known by that folder's name.
    let name = name_of(&places[places.len() - 1]);
    let markers: &[&str] = match &name {
        name if name.contains("cell_feature_matrix") => &["cells.csv", "cells.parquet"],
        name if name.contains("feature_cell_matrix") => &["cell_segmentations"],
        _ => &["tissue_positions"],
    };
    let (around, mut passed_over) =
        (Vec::from_iter(places.drain(..).map(|at| Companions::of(&at, &request.other_inputs))), Vec::new());
    name_libraries(dataset, around.iter().find_map(|files| files.list(&["aggregation"])).as_deref());

    let Some(file) = around.iter().find_map(|files| files.positions(markers, &mut passed_over)) else {
        let packed = Note::warning(NoteKind::NotUsed, "the positions in it are not used; unpack it");
        passed_over.extend(around.iter().find_map(Companions::packed_positions).map(|file| packed.in_file(&file)));
        dataset.notes.extend(passed_over.into_iter().filter(|_| request.positions.is_none()));
        return Ok(());
    };
    // They must fit if the matrix has the instrument's name; another may just lie near them.
    let is_required = request.positions.is_none() && TENX_MATRICES.iter().any(|stem| name.contains(stem));
    let placed = read_annotations(&file, &mut dataset.notes).and_then(|table| {
        let coordinates = require_coordinates(&table, &mut dataset.notes)?;
        dataset.place(&table, &coordinates, is_required)
    });
    match placed {
        Err(error) if is_required => return Err(error),
        Err(error) => {
            dataset.notes.push(error.to_note(NoteKind::NotUsed, "these positions beside the matrix are not used"))
        }
        Ok(()) if markers[0] == "cells.csv" => dataset.format = Format::Xenium,
        Ok(()) => {
            let is_hd = [".parquet", ".geojson"].iter().any(|ending| name_of(&file).ends_with(ending));
            dataset.format = if is_hd { Format::VisiumHd } else { Format::Visium };
            find_images(dataset, around, request);
        }
    }
    if name.contains("filtered") && request.positions.is_none() {
        let off = dataset.obs.numbers("in_tissue").unwrap_or_default().iter().filter(|&&flag| flag == 0.0).count();
        let doubt = format!("it puts {off} spots of a filtered matrix off the tissue, so it may be another sample's");
        let doubt =
            Note::warning(NoteKind::ReadAs, doubt).in_file(&file).advising("if so, give the right one", "positions");
        dataset.notes.extend((off > 0).then_some(doubt));
    }
    Ok(())
}

/// Visium HD keeps its scale factors with each size of bin, and may keep the images only beside `binned_outputs`.
fn find_images(dataset: &mut Dataset, mut around: Vec<Companions>, request: &Opening<'_>) {
    let Some(scale_factors) = around.iter().find_map(|files| files.own("scalefactors")) else { return };
    let binned = dataset.path.ancestors().take(4).find(|folder| name_of(folder).ends_with("_outputs"));
    around.extend(binned.map(|folder| Companions::of(folder, &request.other_inputs)));
    let image = RESOLUTIONS.into_iter().find_map(|resolution| {
        let marker = format!("tissue_{resolution}_image.png");
        Some((resolution, around.iter().find_map(|files| files.own(&marker))?))
    });
    dataset.files.extend([&scale_factors].into_iter().chain(image.as_ref().map(|(_, file)| file)).cloned());
    dataset.imaging = Imaging::Files { scale_factors, image };
}

/// `aggr` joins libraries into one matrix, and ends each barcode with its library's line in `aggregation.csv`.
fn name_libraries(dataset: &mut Dataset, aggregation: Option<&Path>) {
    const MOST: usize = 10_000;
    let number =
        |barcode: &String| barcode.rsplit_once('-')?.1.parse::<usize>().ok().filter(|n| (1..=MOST).contains(n));
    let Some(numbers) = dataset.obs.rows.iter().map(number).collect::<Option<Vec<_>>>() else { return };
    if numbers.iter().all(|&number| number == numbers[0]) || dataset.obs.column("library_id").is_some() {
        return;
    }
    let read = |file| Sheet::open(file, Headings::Required, &mut Vec::new()).and_then(|sheet| sheet.into_rows(MOST));
    let lines = aggregation.and_then(|file| read(file).ok()).map(|(_, lines)| lines).unwrap_or_default();
    let name =
        |&number: &usize| lines.get(number - 1).map_or_else(|| number.to_string(), |(_, cells)| cells[0].clone());
    dataset.obs.insert("library_id", Column::from(&Groups::from_labels(numbers.iter().map(name))));
    dataset.files.extend(aggregation.map(Path::to_owned));
}
