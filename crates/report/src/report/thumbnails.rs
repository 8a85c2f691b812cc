//! The small plots of a page.

use crate::svg::NARROW;
use crate::{Histogram, Shading, Svg, TissueMap};

/// How the small plots of one number for each spot are drawn: as maps, or without positions as histograms.
pub(super) struct Thumbnails(pub(super) Option<TissueMap>);

impl Thumbnails {
    /// For a page with `count` of them, which may take `bytes` together.
    pub(super) fn new(map: Option<&TissueMap>, count: usize, bytes: usize) -> Self {
        Self(map.map(|map| {
            let width = if map.spread() > 4.5 {
                1080.0
            } else if map.spread() > 1.9 {
                540.0
            } else {
                256.0
            };
            map.with_width(width).with_size_limit((bytes / count.max(1)).min(400_000))
        }))
    }

    /// The same, but at least half a page wide.
    pub(super) fn widened(&self) -> Self {
        Self(self.0.as_ref().map(|map| {
            if map.spread() > 1.9 { map.clone() } else { map.with_width((400.0 * map.spread()).min(520.0)) }
        }))
    }

    pub(super) fn draw(&self, values: &[f64], shading: Shading, name: &str) -> Svg {
        match &self.0 {
            Some(map) if map.width() > NARROW => map.responsive(|map| map.values(values, shading)),
            Some(map) => map.values(values, shading),
            None => Histogram { values, unit: shading.unit, x_title: name, y_title: "Samples" }.svg(),
        }
    }
}
