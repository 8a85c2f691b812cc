//! The positions in a Seurat object's images.

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Note, NoteKind};

use crate::dataset::coordinates_in;
use crate::layouts::rds::frame;
use crate::layouts::rds::object::Object;
use crate::{Column, Frame, Result};

/// The spots of one image.
struct Image {
    spots: Vec<String>,
    /// A row for each.
    points: DMatrix<f64>,
    in_tissue: Option<Vec<f64>>,
}

/// The position of each spot in the first image that has it. Several images are slides, and get a column of `obs`.
pub(super) fn place(
    path: &Path,
    images: Option<&Object>,
    obs: &mut Frame,
    notes: &mut Vec<Note>,
) -> Result<Option<DMatrix<f64>>> {
    let (names, len) = (obs.rows().clone(), obs.rows().len());
    let (rows, mut points) = (names.lookup(), DMatrix::from_element(len, 2, f64::NAN));
    let (mut slide_of, mut slides, mut tissue) = (vec![u32::MAX; len], Vec::new(), vec![1.0; len]);
    let mut unused = Vec::new();
    for (name, image) in images.into_iter().flat_map(Object::named) {
        let Some(image) = read(path, image)? else {
            unused.push(name);
            continue;
        };
        let slide = slides.len() as u32;
        for (spot, row) in image.spots.iter().enumerate().filter_map(|(spot, name)| Some((spot, *rows.get(&**name)?))) {
            if slide_of[row] == u32::MAX {
                slide_of[row] = slide;
                (0..2).for_each(|axis| points[(row, axis)] = image.points[(spot, axis)]);
                tissue[row] = image.in_tissue.as_ref().map_or(1.0, |flags| flags[spot]);
            }
        }
        // An image that adds no spot is a close-up of another, or belongs to another assay.
        slides.extend(slide_of.contains(&slide).then_some(name));
    }
    let message = "images with neither coordinates nor centroids, not used";
    notes.extend(Note::warning(NoteKind::NotUsed, message).about(&unused.into()));
    if tissue.contains(&0.0) && obs.column("in_tissue").is_none() {
        obs.insert("in_tissue", Column::from_numbers(tissue));
    }
    let heading = ["library_id", "slide", "section"].into_iter().find(|heading| obs.column(heading).is_none());
    if let Some(heading) = heading.filter(|_| slides.len() > 1) {
        obs.insert(heading, Column::from_codes(slide_of, Names::from(slides.clone())));
    }
    Ok((!slides.is_empty()).then_some(points))
}

fn read(path: &Path, image: &Object) -> Result<Option<Image>> {
    // VisiumV1 and SlideSeq have a table, and the classes that extend FOV have centroids.
    if let Some((table, spots)) = image.slot("coordinates").and_then(|table| Some((table, frame::row_names(table)?))) {
        let table = frame::read(path, Some(table), spots.clone(), &mut Vec::new());
        let in_tissue = table.numbers("tissue").ok();
        return Ok(coordinates_in(&table)?.map(|points| Image { spots, points, in_tissue }));
    }
    let mut boundaries = image.slot("boundaries").into_iter().flat_map(Object::items);
    Ok(boundaries.find(|boundary| boundary.class() == "Centroids").and_then(|centroids| {
        let spots = centroids.slot("cells")?.texts()?;
        let mut points = frame::points(centroids.slot("coords")?, spots.len())?;
        // Until Seurat began to mark its Visium images in this way, their x was the row of the pixel.
        if image.class() == "VisiumV2" && image.text("coords_x_orientation") != "horizontal" {
            points.swap_columns(0, 1);
        }
        Some(Image { spots, points, in_tissue: None })
    }))
}

/// The positions of the spots in a reduction, joined by name.
pub(super) fn embedded(reduction: &Object, obs: &Frame) -> Option<DMatrix<f64>> {
    let matrix = reduction.slot("cell.embeddings")?;
    let cells = Names::from(matrix.axis_names(0)?);
    let (points, rows) = (frame::points(matrix, cells.len())?, cells.lookup());
    let coordinate = |spot: usize, axis| rows.get(&*obs.rows()[spot]).map_or(f64::NAN, |&row| points[(row, axis)]);
    Some(DMatrix::from_fn(obs.rows().len(), points.ncols(), coordinate))
}
