//! Giving each slide of a dataset its image and its scale.

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Histologies, Histology, Names, Note, NoteKind, TissueImage};

use crate::{Dataset, Frame, Result, SpotData, SpotOptions};

/// Visium's spots are 100 µm apart on a hexagonal grid, so these are the micrometres in a column and in a row.
const VISIUM_STEPS: [f64; 2] = [50.0, 86.602_540_378];

impl Dataset {
    /// As [`into_spots`](Self::into_spots), with the tissue image and the scale of each slide that has them.
    ///
    /// They are those of a Visium or Visium HD folder, or of AnnData's `uns["spatial"]`; Xenium and MERSCOPE give
    /// a scale alone. An image is reduced to at most 2,000 pixels a side. One that is damaged, or that the spots
    /// do not lie on, is left out with a warning.
    ///
    /// # Errors
    /// As for [`into_spots`](Self::into_spots).
    pub fn into_spots_with_histology(mut self, options: &SpotOptions) -> Result<(SpotData, Histologies)> {
        let imaging = std::mem::take(&mut self.imaging);
        let (path, bin_microns) = (self.path.clone(), self.bin_microns);
        let (data, libraries) = rayon::join(|| self.into_spots(options), || imaging.read());
        let mut data = data?;
        let libraries = libraries.unwrap_or_else(|error| {
            data.notes.push(error.to_note(NoteKind::NotUsed, "the maps have no tissue image"));
            Histologies::new()
        });
        let mut histologies = by_slide(&mut data, &libraries, &path);
        for histology in histologies.values_mut() {
            let diameter = bin_microns.zip(histology.microns_per_unit).map(|(bin, unit)| f64::from(bin) / unit);
            histology.spot_diameter = diameter.or(histology.spot_diameter);
        }
        Ok((data, histologies))
    }
}

fn by_slide(data: &mut SpotData, libraries: &Histologies, path: &Path) -> Histologies {
    let SpotData { spots, annotations, notes } = data;
    let Some(points) = spots.positions().filter(|_| !libraries.is_empty()) else { return Histologies::new() };
    let (mut histologies, mut unmatched, mut astray) = (Histologies::new(), Vec::new(), Vec::new());
    for (slide, members) in spots.slides().names().iter().zip(spots.slides().members()) {
        let named_in_a_column = || {
            annotations.columns().find_map(|(_, column)| {
                let library = libraries.get(&*column.label(members[0])?)?;
                members.iter().all(|&spot| column.label(spot) == column.label(members[0])).then_some(library)
            })
        };
        let lone = libraries
            .values()
            .next()
            .filter(|lone| libraries.len() == 1 && (spots.slides().n_groups() == 1 || lone.image.is_none()));
        let Some(library) = libraries.get(slide).or(lone).or_else(named_in_a_column) else {
            unmatched.push(slide);
            continue;
        };
        let image = library.image.clone().filter(|image| lies_under(image, points.coordinates(), &members));
        astray.extend((image.is_none() && library.image.is_some()).then_some(slide));
        let microns_per_unit =
            library.microns_per_unit.or_else(|| visium_unit(annotations, points.coordinates(), &members));
        histologies.insert(slide.clone(), Histology { image, microns_per_unit, ..*library });
    }
    for (slides, message) in [
        (unmatched, "slides that are drawn without an image, since none is known by their name"),
        (astray, "slides that are drawn without their image, since most of their spots lie outside it"),
    ] {
        notes.extend(Note::warning(NoteKind::NotUsed, message).in_file(path).about(&Names::from_iter(slides)));
    }
    histologies
}

fn lies_under(image: &TissueImage, points: &DMatrix<f64>, spots: &[usize]) -> bool {
    let is_inside = |&&spot: &&usize| {
        (0..2).all(|axis| (0.0..image.size()[axis] as f64).contains(&(points[(spot, axis)] * image.scale())))
    };
    2 * spots.iter().filter(is_inside).count() > spots.len()
}

/// The micrometres in a pixel, from the pitch of the array: `spot_diameter_fullres` stands for 55 or for 65 µm,
/// by Space Ranger's version.
fn visium_unit(obs: &Frame, points: &DMatrix<f64>, spots: &[usize]) -> Option<f64> {
    let grid = [obs.numbers("array_col").ok()?, obs.numbers("array_row").ok()?];
    if spots.iter().any(|&spot| (grid[0][spot] + grid[1][spot]) % 2.0 != 0.0) {
        return None;
    }
    let spread = |at: &dyn Fn(usize, usize) -> f64| {
        DMatrix::from_fn(spots.len(), 2, |row, axis| at(spots[row], axis)).row_variance().sum().sqrt()
    };
    let unit = spread(&|spot, axis| VISIUM_STEPS[axis] * grid[axis][spot]) / spread(&|spot, axis| points[(spot, axis)]);
    unit.is_normal().then_some(unit)
}
