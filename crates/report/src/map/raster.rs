//! Spots as the pixels of an embedded picture, for when they are too many to draw one by one.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::panel::{Panel, Pattern};
use crate::Color;

/// The spots that colour each pixel: those inside it or, if there are none, the nearest one that reaches it.
#[derive(Debug)]
pub(super) struct Raster {
    pub(super) shape: [usize; 2],
    /// The side of a pixel, in the panel's unit.
    pub(super) side: f64,
    starts: Vec<u32>,
    spots: Vec<u32>,
}

impl Raster {
    /// The finest useful raster of about `most_pixels` at most. Without `fill`, no spot is in two pixels.
    pub(super) fn new(panel: &Panel, most_pixels: f64, fill: bool) -> Self {
        let [width, height] = panel.size;
        let least = (width * height / most_pixels).sqrt().max((width + height) / most_pixels);
        // A whole number of squares to a pixel leaves no moiré.
        let side = if panel.pattern == Pattern::Squares { least.ceil() } else { least.max(0.25) };
        let shape = panel.size.map(|length| ((length / side - 1e-6).ceil() as usize).max(1));
        let index = |axis: usize, at: f64| ((at / side) as usize).min(shape[axis] - 1);
        let pixel_of = |[x, y]: [f32; 2]| index(1, y.into()) * shape[0] + index(0, x.into());

        let mut counts = vec![0u32; shape[0] * shape[1] + 1];
        panel.points.iter().for_each(|&point| counts[pixel_of(point)] += 1);
        let reach = if panel.pattern == Pattern::Even { 0.72 } else { 1.4 };
        let mut nearest = Vec::new();
        if fill && panel.pattern != Pattern::Squares {
            nearest = vec![((reach * reach) as f32, None); counts.len()];
            for (point, &spot) in panel.points.iter().zip(&panel.spots) {
                let [x, y] = point.map(f64::from);
                for row in index(1, y - reach)..=index(1, y + reach) {
                    for column in index(0, x - reach)..=index(0, x + reach) {
                        let squared =
                            ((column as f64 + 0.5) * side - x).powi(2) + ((row as f64 + 0.5) * side - y).powi(2);
                        let pixel = row * shape[0] + column;
                        if counts[pixel] == 0 && (squared as f32) < nearest[pixel].0 {
                            nearest[pixel] = (squared as f32, Some(spot as u32));
                        }
                    }
                }
            }
        }

        let borrowed = || nearest.iter().enumerate().filter_map(|(pixel, &(_, spot))| Some((pixel, spot?)));
        borrowed().for_each(|(pixel, _)| counts[pixel] = 1);
        // A counting sort: each entry holds the end of its pixel's run, and is moved back to the start.
        let (mut starts, mut total) = (counts, 0);
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut spots = vec![0; total as usize];
        let inside = panel.points.iter().zip(&panel.spots).map(|(&point, &spot)| (pixel_of(point), spot as u32));
        for (pixel, spot) in inside.chain(borrowed()) {
            starts[pixel] -= 1;
            spots[starts[pixel] as usize] = spot;
        }
        Self { shape, side, starts, spots }
    }

    /// The spots of each pixel, row by row.
    pub(super) fn pixels(&self) -> impl Iterator<Item = &[u32]> {
        self.starts.windows(2).map(|ends| &self.spots[ends[0] as usize..ends[1] as usize])
    }

    /// The centre of each pixel that has spots, in the panel's unit.
    pub(super) fn centres(&self) -> impl Iterator<Item = [f32; 2]> {
        let filled = self.pixels().enumerate().filter(|(_, spots)| !spots.is_empty());
        filled.map(|(pixel, _)| {
            [pixel % self.shape[0], pixel / self.shape[0]].map(|at| ((at as f64 + 0.5) * self.side) as f32)
        })
    }

    /// A `data:` address of a PNG. `levels` index `colors`, one for each pixel that has spots; the rest are clear.
    pub(super) fn picture(&self, levels: &[u8], colors: &[Color]) -> String {
        let mut levels = levels.iter();
        let shifted = |spots: &[u32]| if spots.is_empty() { 0 } else { levels.next().map_or(0, |level| level + 1) };
        let pixels: Vec<u8> = self.pixels().map(shifted).collect();

        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.shape[0] as u32, self.shape[1] as u32);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette([Color::PAPER].iter().chain(colors).flat_map(|color| color.0).collect::<Vec<u8>>());
        encoder.set_trns([0].as_slice());
        encoder.set_filter(png::Filter::NoFilter);
        encoder.set_deflate_compression(png::DeflateCompression::Level(2));
        let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(&pixels));
        written.expect("the picture has a pixel for each place of its shape, and goes to memory");
        format!("data:image/png;base64,{}", BASE64_STANDARD.encode(bytes))
    }
}
