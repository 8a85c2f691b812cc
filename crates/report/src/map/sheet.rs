//! Setting panels side by side, and painting their spots.

use std::f64::consts::TAU;
use std::fmt::Write;

use super::backdrop::{BAR_STRIP, Backdrop, scale_bar};
use super::panel::{Panel, Pattern};
use super::raster::Raster;
use crate::svg::rounded;
use crate::{Canvas, Color, Font};

/// Spots are written in whole numbers up to this across the sheet: short, and finer than any screen.
const FINE: f64 = 9_990.0;
/// Over an image, dots of this many pitches leave the tissue between them to be seen.
pub(super) const OVER_TISSUE: f64 = 0.82;
/// Marks that leave no gaps let it show through.
const SEE_THROUGH: &str = r#" opacity="0.75""#;

/// Where a panel lies on the sheet.
pub(super) struct Frame<'a> {
    pub(super) panel: &'a Panel,
    corner: [f64; 2],
    /// Pixels to one unit of the panel.
    scale: f64,
    /// Pixels to one written unit.
    grain: f64,
    has_image: bool,
}

/// The usual width of the panels over their height, and the number of columns that makes a landscape sheet.
pub(super) fn shape(panels: &[Panel]) -> (f64, usize) {
    let mut aspects: Vec<f64> = panels.iter().map(|panel| panel.size[0] / panel.size[1]).collect();
    aspects.sort_unstable_by(f64::total_cmp);
    let aspect = aspects.get(aspects.len() / 2).map_or(1.0, |aspect| aspect.clamp(0.8, 8.0));
    let rows = (panels.len() as f64 * aspect / 2.2).sqrt().round().max(1.0) as usize;
    (aspect, panels.len().div_ceil(rows).max(1))
}

/// Draws the names and `backdrops` of the panels on a sheet `width` wide, with images of this `opacity`. Returns
/// their frames and the sheet's height.
pub(super) fn arrange<'a>(
    canvas: &mut Canvas,
    panels: &'a [Panel],
    backdrops: &[Backdrop],
    width: f64,
    opacity: f64,
) -> (Vec<Frame<'a>>, f64) {
    let (aspect, columns) = shape(panels);
    let title = if panels.iter().any(|panel| !panel.name.is_empty()) { 20.0 } else { 0.0 };
    let (stride, margin) =
        (width / columns as f64, if panels.len() > 1 { (0.04 * width / columns as f64).max(4.0) } else { 2.0 });
    let inner = (stride - 2.0 * margin).max(1.0);
    let cell = [inner, inner / aspect];
    let strip = if backdrops.iter().any(|backdrop| backdrop.microns.is_some()) { BAR_STRIP } else { 0.0 };
    let row_height = title + cell[1] + strip + 2.0 * margin;
    let frame = |(index, panel): (usize, &'a Panel)| {
        let (middle, top) = (((index % columns) as f64 + 0.5) * stride, (index / columns) as f64 * row_height);
        if title > 0.0 {
            canvas.text([middle, top + 14.0], &panel.name, Font::sized(11.0).centred().within(inner));
        }
        let scale = (cell[0] / panel.size[0]).min(cell[1] / panel.size[1]);
        let corner =
            [middle - scale * panel.size[0] / 2.0, top + title + margin + (cell[1] - scale * panel.size[1]) / 2.0];
        let Backdrop { image, microns } = backdrops.get(index).cloned().unwrap_or_default();
        if let Some(crop) = &image {
            let at = [0, 1].map(|axis| corner[axis] + scale * crop.corner[axis]);
            canvas.picture(&crop.picture, at, crop.size.map(|side| scale * side), opacity);
        }
        if let Some(microns) = microns {
            scale_bar(canvas, [corner[0], corner[1] + scale * panel.size[1]], scale * panel.size[0], microns / scale);
        }
        Frame { panel, corner, scale, grain: width / FINE, has_image: image.is_some() }
    };
    (panels.iter().enumerate().map(frame).collect(), panels.len().div_ceil(columns) as f64 * row_height)
}

impl Frame<'_> {
    /// Where a point of the panel lies on the sheet.
    pub(super) fn at(&self, point: [f32; 2]) -> [f64; 2] {
        [0, 1].map(|axis| self.corner[axis] + self.scale * f64::from(point[axis]))
    }

    /// The diameter of a spot, in pixels. Where spots are sparse, it may grow to `most` times their usual distance.
    fn diameter(&self, most: f64) -> f64 {
        let room = (self.panel.size[0] * self.panel.size[1] / self.panel.spots.len() as f64).sqrt();
        let pitches = match self.panel.pattern {
            Pattern::Squares => 1.0,
            Pattern::Even => (0.65 * room).clamp(1.0, most),
            Pattern::Scattered => most,
        };
        (self.scale * pitches).max(1.5)
    }

    fn written(&self, at: [f64; 2]) -> [i32; 2] {
        at.map(|length| (length / self.grain).round() as i32)
    }

    /// Each spot as a dot or a square: one path a colour, whose strokes are nearly all cap. With no length at all,
    /// some readers of PDF would not draw them.
    pub(super) fn dots(&self, canvas: &mut Canvas, levels: &[u8], colors: &[Color]) {
        let mut paths = vec![String::new(); colors.len()];
        for (&point, &level) in self.panel.points.iter().zip(levels) {
            let [x, y] = self.written(self.at(point));
            let _ = write!(paths[usize::from(level)], "M{x} {y}h1");
        }
        let is_spaced = self.has_image && self.panel.pattern == Pattern::Even && self.scale >= 3.0;
        let diameter =
            if is_spaced { OVER_TISSUE * self.scale } else { self.diameter(if self.scale < 6.0 { 1.4 } else { 1.1 }) };
        let (grain, diameter) = (self.grain as f32, (diameter / self.grain).round());
        let opacity = if self.has_image && !is_spaced { SEE_THROUGH } else { "" };
        // Squares overlap a little and are not smoothed, so that no seam shows between them.
        let (diameter, style) = match self.panel.pattern {
            Pattern::Squares => (diameter + 2.0, r#"stroke-linecap="square" shape-rendering="crispEdges""#),
            Pattern::Even | Pattern::Scattered => (diameter, r#"stroke-linecap="round""#),
        };
        canvas.markup(format_args!(r#"<g transform="scale({grain})" stroke-width="{diameter}" {style}{opacity}>"#));
        for (path, color) in paths.iter().zip(colors).filter(|(path, _)| !path.is_empty()) {
            canvas.markup(format_args!(r#"<path stroke="{color}" d="{path}"/>"#));
        }
        canvas.markup(format_args!("</g>"));
    }

    /// The panel as a picture.
    pub(super) fn picture(&self, canvas: &mut Canvas, raster: &Raster, levels: &[u8], colors: &[Color]) {
        let ([x, y], pixel) = (self.corner.map(rounded), raster.side * self.scale);
        let ([width, height], address) =
            (raster.shape.map(|n| rounded(n as f64 * pixel)), raster.picture(levels, colors));
        // Sharp edges suit large pixels, but make fine ones shimmer.
        let style = if pixel >= 2.0 { r#" style="image-rendering:pixelated""# } else { "" };
        let opacity = if self.has_image { SEE_THROUGH } else { "" };
        canvas.markup(format_args!(
            r#"<image x="{x}" y="{y}" width="{width}" height="{height}" preserveAspectRatio="none"{style}{opacity} xlink:href="{address}"/>"#
        ));
    }

    /// Each spot as a pie. `slices` gives a spot's indices into `colors`, with shares that sum to 1.
    pub(super) fn pies(&self, canvas: &mut Canvas, slices: &dyn Fn(usize) -> Vec<(usize, f64)>, colors: &[Color]) {
        let (mut paths, radius) = (vec![String::new(); colors.len()], (0.48 * self.diameter(1.0) / self.grain).round());
        let rim = |turn: f64| [(turn * TAU).sin(), -(turn * TAU).cos()].map(|part| (radius * part).round() as i32);
        canvas.markup(format_args!(r#"<g transform="scale({})">"#, self.grain as f32));
        let mut flush = |paths: &mut [String]| {
            for (path, color) in paths.iter_mut().zip(colors).filter(|(path, _)| !path.is_empty()) {
                canvas.markup(format_args!(r#"<path fill="{color}" d="{path}"/>"#));
                path.clear();
            }
        };
        for (&point, &spot) in self.panel.points.iter().zip(&self.panel.spots) {
            let ([x, y], mut turn) = (self.written(self.at(point)), 0.0);
            for (color, share) in slices(spot) {
                let (path, mut from) = (&mut paths[color], rim(turn));
                let _ = write!(path, "M{x} {y}l{} {}", from[0], from[1]);
                // Short arcs stay round when their ends are rounded, and a whole circle cannot be one arc.
                let arcs = (3.0 * share).ceil();
                for arc in 1..=arcs as u8 {
                    let to = rim(turn + share * f64::from(arc) / arcs);
                    let _ = write!(path, "a{radius} {radius} 0 0 1 {} {}", to[0] - from[0], to[1] - from[1]);
                    from = to;
                }
                turn += share;
            }
            // Pies that may overlap are drawn whole, one after another; the rest share a path for each colour.
            if self.panel.pattern == Pattern::Scattered {
                flush(&mut paths);
            }
        }
        flush(&mut paths);
        canvas.markup(format_args!("</g>"));
    }
}
