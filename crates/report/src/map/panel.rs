//! Dividing spots among panels, and finding how large to draw them.

use cellmosaic_core::{Groups, Positions};

use super::YAxis;
use crate::text::number;

/// A slide is drawn a plane at a time if it has no more heights than this.
const MOST_PLANES: usize = 24;
const SLABS: usize = 6;

/// The spots of one slide, or of one plane of it.
#[derive(Debug)]
pub(super) struct Panel {
    pub(super) name: String,
    /// The name of its slide, if the spots have any.
    pub(super) slide: Option<String>,
    pub(super) spots: Vec<usize>,
    /// The centres from the top left, in units of the usual distance between neighbours.
    pub(super) points: Vec<[f32; 2]>,
    /// The width and height, in the same unit.
    pub(super) size: [f64; 2],
    pub(super) pattern: Pattern,
    /// The length of that unit, in the unit of the positions.
    pub(super) pitch: f64,
    /// The position of the top left corner; `None` if y grows up, as no image's does.
    pub(super) origin: Option<[f64; 2]>,
}

/// How spots are set out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pattern {
    /// On a square grid that runs along the axes.
    Squares,
    /// Evenly, as on a hexagonal or a tilted grid.
    Even,
    /// Anyhow, as beads and cells are.
    Scattered,
}

/// A panel for each slide that has any of `spots`, cut along z where that makes no more than `most` panels.
pub(super) fn panels(
    positions: &Positions,
    slides: Option<&Groups>,
    y: YAxis,
    spots: &[usize],
    most: usize,
) -> Vec<Panel> {
    let mut members = vec![Vec::new(); slides.map_or(1, Groups::n_groups)];
    spots.iter().for_each(|&spot| members[slides.map_or(0, |slides| slides.codes()[spot])].push(spot));
    let name = |slide: usize| slides.filter(|slides| slides.n_groups() > 1).map_or("", |slides| &slides.names()[slide]);
    let members = members.into_iter().enumerate().filter(|(_, spots)| !spots.is_empty());
    let members = Vec::from_iter(members.take(most));

    let cuts = most / members.len().max(1);
    let mut panels = Vec::new();
    for (slide, spots) in members {
        let bounds = Bounds::of(positions, &spots);
        for (layer, spots) in layers(positions, spots, &bounds, cuts) {
            let name = [name(slide), &layer].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ");
            let slide = slides.map(|slides| slides.names()[slide].clone());
            panels.push(Panel { slide, ..Panel::new(name, spots, positions, &bounds, y) });
        }
    }
    panels
}

/// The box around a slide. Its numbers are halved, so that no difference of two overflows.
struct Bounds {
    low: [f64; 3],
    extent: [f64; 3],
}

impl Bounds {
    fn of(positions: &Positions, spots: &[usize]) -> Self {
        let (mut low, mut extent) = ([0.0; 3], [0.0; 3]);
        for (axis, column) in positions.coordinates().column_iter().enumerate() {
            let halves = || spots.iter().map(|&spot| column[spot] / 2.0);
            low[axis] = halves().fold(f64::MAX, f64::min);
            extent[axis] = halves().fold(f64::MIN, f64::max) - low[axis];
        }
        Self { low, extent }
    }

    fn longer_side(&self) -> f64 {
        self.extent[0].max(self.extent[1])
    }
}

/// The planes of a stack of sections, slabs of a volume, or else all the spots as one layer with no name.
fn layers(positions: &Positions, spots: Vec<usize>, bounds: &Bounds, most: usize) -> Vec<(String, Vec<usize>)> {
    if bounds.extent[2] == 0.0 {
        return vec![(String::new(), spots)];
    }
    let height = |spot: usize| positions.coordinates()[(spot, 2)];
    let mut sorted = spots.clone();
    sorted.sort_by(|&a, &b| height(a).total_cmp(&height(b)));
    let planes = || sorted.chunk_by(|&a, &b| height(a) == height(b));
    let n_planes = planes().count();
    if n_planes <= MOST_PLANES.min(most) && 2 * n_planes <= spots.len() {
        return planes().map(|plane| (format!("z = {}", number(height(plane[0]))), plane.to_vec())).collect();
    }
    let is_thin = bounds.extent[2] < 0.1 * bounds.longer_side();
    if is_thin || spots.len() < 50 * SLABS {
        return vec![(String::new(), spots)];
    }
    let name = |slab: &[usize]| format!("z {} to {}", number(height(slab[0])), number(height(slab[slab.len() - 1])));
    sorted.chunks(spots.len().div_ceil(SLABS.min(most))).map(|slab| (name(slab), slab.to_vec())).collect()
}

impl Panel {
    fn new(name: String, spots: Vec<usize>, positions: &Positions, bounds: &Bounds, y_axis: YAxis) -> Self {
        let side = if bounds.longer_side() > 0.0 { bounds.longer_side() } else { 1.0 };
        let extent = [0, 1].map(|axis| bounds.extent[axis] / side);
        let place = |spot: usize| {
            let [x, y] = [0, 1].map(|axis| (positions.coordinates()[(spot, axis)] / 2.0 - bounds.low[axis]) / side);
            [x, if y_axis == YAxis::Up { extent[1] - y } else { y }]
        };
        let points: Vec<[f64; 2]> = spots.iter().map(|&spot| place(spot)).collect();
        let (pitch, pattern) = spacing(&points);
        // Regions picked far apart would otherwise be specks.
        let visible = 0.2 * extent[0].min(extent[1]) / (spots.len() as f64).sqrt();
        let pitch = if pattern == Pattern::Scattered { pitch.max(visible) } else { pitch };
        // Dots may be wider than the pitch, and a few spots should not each fill the panel.
        let size = extent.map(|extent| (extent / pitch + if pattern == Pattern::Squares { 1.0 } else { 1.5 }).max(3.0));
        let margin = [0, 1].map(|axis| (size[axis] - extent[axis] / pitch) / 2.0);
        let margin =
            if pattern == Pattern::Squares { margin.map(|margin| (margin - 0.49).floor() + 0.5) } else { margin };
        let points = points.iter().map(|point| [0, 1].map(|axis| (point[axis] / pitch + margin[axis]) as f32));
        let (points, pitch) = (points.collect(), 2.0 * side * pitch);
        let origin = (y_axis == YAxis::Down).then(|| [0, 1].map(|axis| 2.0 * bounds.low[axis] - margin[axis] * pitch));
        Self { name, slide: None, spots, points, size, pattern, pitch, origin }
    }
}

/// The usual distance between neighbours among points of the unit square, from a sample of them.
fn spacing(points: &[[f64; 2]]) -> (f64, Pattern) {
    const SAMPLE: usize = 48;
    const LEAST: f64 = 1e-4;
    // Steps of the golden ratio do not fall into step with the rows of a grid.
    let pick = |index: usize| points[((index as f64 * 0.618_033_988_75).fract() * points.len() as f64) as usize];
    let sample: Vec<[f64; 2]> = (0..SAMPLE).map(pick).collect();
    let mut nearest = [1.0f64; SAMPLE];
    for [x, y] in points {
        for (least, other) in nearest.iter_mut().zip(&sample) {
            let squared = (x - other[0]).powi(2) + (y - other[1]).powi(2);
            *least = if squared > 1e-18 && squared < *least { squared } else { *least };
        }
    }
    nearest.sort_unstable_by(f64::total_cmp);
    let [shortest, short, median] = [0, SAMPLE / 8, SAMPLE / 2].map(|rank| nearest[rank].sqrt().max(LEAST));
    let on_grid = |coordinate: &f64| (coordinate / shortest - (coordinate / shortest).round()).abs() < 0.02;
    if points.len() > 1 && points.iter().flatten().all(on_grid) && median < 2.5 * shortest {
        (shortest, Pattern::Squares)
    } else if short > 0.9 * shortest.max(median / 2.0) && nearest[SAMPLE / 4].sqrt() < 1.1 * shortest {
        (short, Pattern::Even)
    } else {
        (median, Pattern::Scattered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lattice(place: impl Fn(f64, f64) -> [f64; 2]) -> Vec<[f64; 2]> {
        (0..900).map(|spot| place(f64::from(spot % 30), f64::from(spot / 30))).collect()
    }

    #[test]
    fn the_pitch_and_pattern_of_grids_are_found() {
        let squares = spacing(&lattice(|column, row| [column / 40.0, row / 40.0]));
        let hexagons = spacing(&lattice(|column, row| [(column + row % 2.0 / 2.0) / 40.0, row * 0.867 / 40.0]));
        let beads =
            spacing(&lattice(|column, row| [(column * 7.3 + row * row).sin().abs(), (column * row).cos().abs()]));
        assert_eq!([squares.1, hexagons.1, beads.1], [Pattern::Squares, Pattern::Even, Pattern::Scattered]);
        assert!((squares.0 - 0.025).abs() < 1e-9 && (hexagons.0 - 0.025).abs() < 1e-9);
    }
}
