//! Naming and concatenating the spots of several slides, before or after a fit.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Groups, Histologies, Names, Note, NoteKind, Positions, Result};
use cellmosaic_formats::{Frame, Slide, make_unique};

/// The name of every spot, as `<slide>_<name>`, made unique.
pub fn spot_names<'a>(slides: &Names, parts: impl Iterator<Item = &'a Names>, notes: &mut Vec<Note>) -> Names {
    let names =
        slides.iter().zip(parts).flat_map(|(slide, spots)| spots.iter().map(move |spot| format!("{slide}_{spot}")));
    make_unique(&names.collect(), notes)
}

/// The slide of each spot: the name of its part, followed by its slide within that part if the part has several.
pub fn slide_labels<'a>(slides: &Names, parts: impl Iterator<Item = &'a Groups>) -> Groups {
    Groups::from_labels(
        slides
            .iter()
            .zip(parts)
            .flat_map(|(slide, inner)| (0..inner.len()).map(move |spot| slide_label(slide, inner, inner.label(spot)))),
    )
}

fn slide_label(part: &str, inner: &Groups, slide: &str) -> String {
    if inner.n_groups() > 1 { format!("{part}_{slide}") } else { part.into() }
}

/// Each part's histologies, under the names that [`slide_labels`] gives its slides.
pub fn histologies<'a>(slides: &Names, parts: impl Iterator<Item = (&'a Groups, &'a Histologies)>) -> Histologies {
    let renamed = slides.iter().zip(parts).flat_map(|(part, (inner, histologies))| {
        histologies.iter().map(move |(slide, histology)| (slide_label(part, inner, slide), histology.clone()))
    });
    renamed.collect()
}

/// Gives the spots the columns of the sample sheet, given each part's row of it and its number of spots.
pub fn add_sheet_columns(annotations: &mut Frame, parts: &[(&Slide, usize)]) {
    let headings = Names::from_iter(parts.iter().flat_map(|(slide, _)| &slide.columns).map(|(heading, _)| heading));
    let codes =
        Vec::from_iter(parts.iter().enumerate().flat_map(|(part, &(_, spots))| std::iter::repeat_n(part, spots)));
    for heading in headings.distinct().0.iter() {
        let value = |(slide, _): &(&Slide, usize)| {
            slide.columns.iter().find(|(other, _)| other == heading).map(|(_, value)| value.clone()).unwrap_or_default()
        };
        annotations.fill(heading, &codes, &parts.iter().map(value).collect());
    }
}

/// The concatenated positions; `None` unless every part has positions.
pub fn positions<'a>(
    parts: impl ExactSizeIterator<Item = Option<&'a Positions>>,
    names: &Names,
    notes: &mut Vec<Note>,
) -> Result<Option<Positions>> {
    let (n_parts, placed) = (parts.len(), Vec::from_iter(parts.flatten().map(Positions::coordinates)));
    if placed.len() < n_parts {
        notes.extend(
            (!placed.is_empty())
                .then(|| Note::warning(NoteKind::NotUsed, "positions are not used, because a slide has none")),
        );
        return Ok(None);
    }
    Positions::new(rows(&placed), names).map(Some)
}

/// Concatenates the rows of matrices, padding with zeros any that has fewer columns.
pub fn rows(parts: &[&DMatrix<f64>]) -> DMatrix<f64> {
    let (height, width) = (parts.iter().map(|part| part.nrows()).sum(), parts.iter().map(|part| part.ncols()).max());
    let (mut all, mut first) = (DMatrix::zeros(height, width.unwrap_or(0)), 0);
    for part in parts {
        all.view_mut((first, 0), part.shape()).copy_from(part);
        first += part.nrows();
    }
    all
}
