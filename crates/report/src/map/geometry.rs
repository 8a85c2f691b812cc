//! Where a map's marks lie, for a script that draws them itself.

use super::TissueMap;
use super::backdrop::Backdrop;
use super::panel::{Panel, Pattern};
use super::sheet::OVER_TISSUE;

/// The marks of one panel, in the order of [`TissueMap::marks`] and in the panel's unit.
pub(crate) struct Geometry<'a> {
    pub(crate) name: &'a str,
    pub(crate) size: [f64; 2],
    pub(crate) centres: Vec<[f32; 2]>,
    pub(crate) diameter: f64,
    pub(crate) is_square: bool,
    pub(crate) backdrop: Backdrop,
}

impl TissueMap {
    pub(crate) fn geometry(&self) -> Vec<Geometry<'_>> {
        let of_panel = |index: usize| {
            let Panel { name, size, points, pattern, .. } = &self.panels[index];
            let backdrop = self.backdrops.get(index).cloned().unwrap_or_default();
            let (centres, diameter, is_square) = match (self.rasters(), pattern) {
                (Some(rasters), _) => (rasters[index].centres().collect(), rasters[index].side, true),
                (None, Pattern::Even) if backdrop.image.is_some() => (points.clone(), OVER_TISSUE, false),
                (None, Pattern::Scattered) => (points.clone(), 1.2, false),
                (None, _) => (points.clone(), 1.0, *pattern == Pattern::Squares),
            };
            Geometry { name, size: *size, centres, diameter, is_square, backdrop }
        };
        (0..self.panels.len()).map(of_panel).collect()
    }
}
