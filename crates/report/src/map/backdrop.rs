//! What lies under and beside a panel's spots: the tissue image, and a scale bar.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use cellmosaic_core::{Histologies, TissueImage};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::panel::Panel;
use crate::svg::Picture;
use crate::text::number;
use crate::{Canvas, Color, Font};

/// The pixels of all the images of a map. A stained section takes about half a byte for each.
const PIXELS: f64 = 4e6;
const JPEG_QUALITY: u8 = 85;

#[derive(Clone, Debug, Default)]
pub(crate) struct Backdrop {
    pub(crate) image: Option<Crop>,
    /// The micrometres in one unit of the panel.
    pub(crate) microns: Option<f64>,
}

/// The part of an image that a panel covers, and where it lies in the panel's unit.
#[derive(Clone, Debug)]
pub(crate) struct Crop {
    pub(crate) picture: Arc<Picture>,
    pub(crate) corner: [f64; 2],
    pub(crate) size: [f64; 2],
}

/// One for each panel. Spots with no slides take a lone histology, whatever its name.
pub(super) fn backdrops(panels: &[Panel], histologies: &Histologies) -> Vec<Backdrop> {
    let longest_side = (PIXELS / panels.len() as f64).sqrt() as usize;
    let backdrop = |panel: &Panel| {
        let histology = match &panel.slide {
            Some(slide) => histologies.get(slide),
            None => histologies.values().next().filter(|_| histologies.len() == 1),
        };
        histology.map_or_else(Backdrop::default, |histology| Backdrop {
            image: histology.image.as_ref().and_then(|image| crop(image, panel, longest_side)),
            microns: histology
                .microns_per_unit
                .map(|unit| unit * panel.pitch)
                .filter(|unit| unit.is_normal() && *unit > 0.0),
        })
    };
    panels.par_iter().map(backdrop).collect()
}

fn crop(image: &TissueImage, panel: &Panel, longest_side: usize) -> Option<Crop> {
    let origin = panel.origin?;
    let pixel = |axis: usize, along: f64| {
        ((origin[axis] + along * panel.pitch) * image.scale()).clamp(0.0, image.size()[axis] as f64)
    };
    let ranges = [0, 1].map(|axis| pixel(axis, 0.0).ceil() as usize..pixel(axis, panel.size[axis]) as usize);
    if ranges.iter().any(|range| range.is_empty()) {
        return None;
    }
    let corner = [0, 1].map(|axis| (ranges[axis].start as f64 / image.scale() - origin[axis]) / panel.pitch);
    let part = image.part(ranges, longest_side);
    let [width, height] = part.size().map(|side| side as u16);
    let mut jpeg = Vec::new();
    let mut encoder = jpeg_encoder::Encoder::new(&mut jpeg, JPEG_QUALITY);
    // A nucleus may be one pixel, which differs from its neighbours mostly in hue.
    encoder.set_sampling_factor(jpeg_encoder::SamplingFactor::F_1_1);
    encoder.encode(part.rgb(), width, height, jpeg_encoder::ColorType::Rgb).ok()?;
    let digest = Sha256::digest(&jpeg);
    let id = format!("tissue-{}", String::from_iter(digest[..6].iter().map(|byte| format!("{byte:02x}"))));
    let element = format!(
        r#"<image id="{id}" width="1" height="1" preserveAspectRatio="none" xlink:href="data:image/jpeg;base64,{}"/>"#,
        BASE64_STANDARD.encode(jpeg)
    );
    let size = part.size().map(|side| side as f64 / part.scale() / panel.pitch);
    Some(Crop { picture: Arc::new(Picture { id, element }), corner, size })
}

/// The height of the strip that [`scale_bar`] draws in.
pub(super) const BAR_STRIP: f64 = 16.0;

/// A bar of a round length and its label, from `start`, in a strip `room` pixels wide.
pub(super) fn scale_bar(canvas: &mut Canvas, start: [f64; 2], room: f64, microns_a_pixel: f64) {
    const LABEL: f64 = 48.0;
    let longest = (room / 4.0).min(room - LABEL);
    if longest < 12.0 {
        return;
    }
    let power = 10f64.powf((longest * microns_a_pixel).log10().floor());
    let microns = [5.0, 2.0].into_iter().map(|digit| digit * power).find(|&length| length <= longest * microns_a_pixel);
    let microns = microns.unwrap_or(power);
    let label =
        if microns < 1000.0 { format!("{} µm", number(microns)) } else { format!("{} mm", number(microns / 1000.0)) };
    let ([x, y], length) = (start, microns / microns_a_pixel);
    canvas.rectangle([x, y + 7.0], [length, 3.0], Color::INK);
    canvas.text([x + length + 5.0, y + 8.5], &label, Font::sized(11.0));
}
