//! The tissue image of a slide, and its physical scale.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::{Error, Result, setting};

/// The [`Histology`] of each slide that has one, by the slide's name.
pub type Histologies = BTreeMap<String, Histology>;

/// The image and scale factors needed to draw a slide's spots on its tissue. Any of them may be unknown.
///
/// ```
/// use cellmosaic_core::{Histology, TissueImage};
///
/// // One pixel of this image spans 20 units of the positions, which is 10 µm.
/// let image = TissueImage::new([2, 1], vec![200, 90, 160, 255, 255, 255], 0.05)?;
/// let histology = Histology { image: Some(image), microns_per_unit: Some(0.5), ..Histology::default() };
/// assert_eq!(histology.image.unwrap().size(), [2, 1]);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histology {
    /// The stained section, such as Space Ranger's H&E image.
    pub image: Option<TissueImage>,
    /// The micrometres in one unit of the positions.
    pub microns_per_unit: Option<f64>,
    /// The diameter of a spot, in the unit of the positions.
    pub spot_diameter: Option<f64>,
}

/// An RGB image whose top left corner is the origin of the positions, with y growing down. Cheap to clone.
#[derive(Clone, PartialEq)]
pub struct TissueImage {
    size: [usize; 2],
    rgb: Arc<[u8]>,
    scale: f64,
}

impl fmt::Debug for TissueImage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("TissueImage").field("size", &self.size).field("scale", &self.scale).finish()
    }
}

impl TissueImage {
    /// Takes the width and height, the RGB bytes in row-major order, and the number of pixels in one unit of the
    /// positions (Space Ranger's `tissue_hires_scalef`).
    ///
    /// # Errors
    /// If the image is empty, the bytes do not fill it, or the scale is not a positive number.
    pub fn new(size: [usize; 2], rgb: Vec<u8>, scale: f64) -> Result<Self> {
        setting::at_least("side of the image", size[0].min(size[1]), 1)?;
        Error::check_length("bytes of the image", size[0].saturating_mul(size[1]).saturating_mul(3), rgb.len())?;
        setting::positive("scale of the image", scale)?;
        Ok(Self { size, rgb: rgb.into(), scale })
    }

    /// The width and height in pixels.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// Red, green and blue for each pixel, row by row.
    pub fn rgb(&self) -> &[u8] {
        &self.rgb
    }

    /// The pixels in one unit of the positions.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// The image downsampled, by averaging square blocks of pixels, so that no side exceeds `most` pixels.
    #[must_use]
    pub fn reduced(&self, most: usize) -> Self {
        if self.size.iter().all(|&side| side <= most) {
            return self.clone();
        }
        self.part(self.size.map(|side| 0..side), most)
    }

    /// As [`reduced`](Self::reduced), for these columns and rows only. Panics if they are empty or out of range.
    #[doc(hidden)]
    pub fn part(&self, [columns, rows]: [Range<usize>; 2], most: usize) -> Self {
        let factor = columns.len().max(rows.len()).div_ceil(most.max(1));
        let size = [columns.len(), rows.len()].map(|side| side.div_ceil(factor));
        let mut rgb = Vec::with_capacity(3 * size[0] * size[1]);
        let mut sums = vec![0u32; 3 * columns.len()];
        for first in rows.clone().step_by(factor) {
            let band = first..rows.end.min(first + factor);
            sums.fill(0);
            for row in band.clone() {
                let bytes = &self.rgb[3 * (row * self.size[0] + columns.start)..][..sums.len()];
                sums.iter_mut().zip(bytes).for_each(|(sum, &byte)| *sum += u32::from(byte));
            }
            for square in sums.as_chunks::<3>().0.chunks(factor) {
                let weight = 1.0 / (square.len() * band.len()) as f32;
                let total = |channel: usize| square.iter().map(|pixel| u64::from(pixel[channel])).sum::<u64>();
                rgb.extend([0, 1, 2].map(|channel| (total(channel) as f32 * weight + 0.5) as u8));
            }
        }
        Self { size, rgb: rgb.into(), scale: self.scale / factor as f64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reduced_image_averages_squares_and_keeps_its_place() {
        let greys = [0, 10, 100, 20, 30, 200, 50, 70, 9];
        let image = TissueImage::new([3, 3], greys.iter().flat_map(|&grey| [grey; 3]).collect(), 0.5).unwrap();
        let small = image.reduced(2);
        assert_eq!((small.size(), small.scale()), ([2, 2], 0.25));
        assert_eq!(Vec::from_iter(small.rgb().iter().step_by(3).copied()), [15, 150, 60, 9]);
        assert_eq!(image.part([1..3, 2..3], 5).rgb(), [70, 70, 70, 9, 9, 9]);
        assert!(TissueImage::new([2, 2], vec![0; 11], 1.0).is_err());
    }
}
