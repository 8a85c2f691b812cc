//! Maps of numbers, labels and mixtures over the tissue.

mod backdrop;
mod badges;
mod geometry;
mod panel;
mod raster;
mod sheet;

use std::sync::{Arc, OnceLock};

use cellmosaic_core::{Error, Groups, Histologies, Positions, Result, Spots, setting};
use nalgebra::DMatrix;

use self::backdrop::Backdrop;
pub(crate) use self::geometry::Geometry;
use self::panel::Panel;
use self::raster::Raster;
use self::sheet::Frame;
use crate::key::{ColorScale, Entry, badge, with_legend};
use crate::svg::NARROW;
use crate::{Canvas, Category, Color, Shading, Svg, Unit};

/// Under marks, the image is paled so that their colours stand out.
const UNDER_MARKS: f64 = 0.7;

/// The direction of the y axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum YAxis {
    /// y increases downwards, as in an image. This is the convention of Visium, Xenium and scanpy's spatial plots.
    #[default]
    Down,
    /// y increases upwards, as on a graph.
    Up,
}

/// Where spots lie. The default is one slide with no positions, as for bulk samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placement<'a> {
    /// The position of each spot.
    pub positions: Option<&'a Positions>,
    /// The slide of each spot.
    pub slides: Option<&'a Groups>,
    /// The direction of the y axis.
    pub y_axis: YAxis,
}

impl<'a> Placement<'a> {
    /// The positions and slides of `spots`, with y growing down.
    pub fn of(spots: &'a Spots) -> Self {
        Self { positions: spots.positions(), slides: Some(spots.slides()), y_axis: YAxis::Down }
    }
}

/// The spots of one or more slides, laid out once for any number of maps.
///
/// Each slide has its own panel and scale. In three dimensions, a stack of sections is drawn one plane at a time, a
/// volume as six slabs, and a thin section from above. Spots are drawn as dots or squares if they are few, and
/// otherwise rasterised into an embedded PNG.
///
/// The values to map are in the order of the positions. A spot with no value is grey.
///
/// ```
/// use cellmosaic_core::{Positions, nalgebra::dmatrix};
/// use cellmosaic_report::{Placement, Shading, TissueMap, YAxis};
///
/// let positions = Positions::new(dmatrix![0.0, 0.0; 1.0, 0.0; 0.5, 0.9], ["a", "b", "c"])?;
/// let map = TissueMap::new(Placement { positions: Some(&positions), slides: None, y_axis: YAxis::Up })?;
/// let svg = map.with_width(300.0).values(&[120.0, 800.0, f64::NAN], Shading::default());
/// assert_eq!(svg.size()[0], 300.0);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TissueMap {
    panels: Arc<[Panel]>,
    /// One for each panel, or none.
    backdrops: Arc<[Backdrop]>,
    width: f64,
    bytes: usize,
    rasters: Arc<OnceLock<Option<Vec<Raster>>>>,
}

impl TissueMap {
    /// The maximum number of panels in a map. Further slides are not drawn.
    pub const MOST_PANELS: usize = 100;
    /// The maximum number of categories in a map. Spots of further categories are drawn as if they had no value.
    pub const MOST_CATEGORIES: usize = 250;

    /// Lays out every spot.
    ///
    /// # Errors
    /// If there are no positions, or not one slide label for each.
    pub fn new(placement: Placement<'_>) -> Result<Self> {
        Self::of_spots(placement, &Vec::from_iter(0..placement.positions.map_or(0, Positions::len)))
    }

    /// Lays out only the spots at these indices, such as those on the tissue.
    ///
    /// # Errors
    /// As for [`new`](Self::new), or if an index is out of range.
    pub fn of_spots(placement: Placement<'_>, spots: &[usize]) -> Result<Self> {
        let Placement { positions, slides, y_axis } = placement;
        let (positions, &last) = positions.zip(spots.iter().max()).ok_or(Error::Empty { what: "positions to map" })?;
        setting::require("spot index", last, last < positions.len(), format_args!("below {}", positions.len()))?;
        Error::check_length("slide labels", positions.len(), slides.map_or(positions.len(), Groups::len))?;
        let panels = panel::panels(positions, slides, y_axis, spots, Self::MOST_PANELS);
        let map = Self {
            panels: panels.into(),
            backdrops: Arc::default(),
            width: 0.0,
            bytes: 1_500_000,
            rasters: Arc::default(),
        };
        let widest = if map.spread() > 3.0 { 1080.0 } else { (680.0 * map.spread()).min(820.0) };
        Ok(map.with_width((26.0 * map.spots_across()).max(130.0 * map.spread()).min(widest)))
    }

    /// The same map over each slide's tissue image, and with a scale bar, as far as they are known. An image is drawn
    /// only where y grows down.
    #[must_use]
    pub fn with_histology(&self, histologies: &Histologies) -> Self {
        Self { backdrops: backdrop::backdrops(&self.panels, histologies).into(), ..self.clone() }
    }

    /// The tissue images alone, cropped and placed as in the maps. `None` if there are none.
    pub fn histology(&self) -> Option<Svg> {
        let mut canvas = Canvas::default();
        let (_, height) = sheet::arrange(&mut canvas, &self.panels, &self.backdrops, self.width, 1.0);
        self.has_image().then(|| canvas.finish("Tissue image", [self.width, height]))
    }

    /// The same map, this many pixels wide without its legend (from 240 to 4,000).
    #[must_use]
    pub fn with_width(&self, width: f64) -> Self {
        Self { width: if width.is_nan() { self.width } else { width.clamp(240.0, 4_000.0) }, ..self.clone() }
    }

    /// The same map, with its spots limited to about this many bytes (1.5 MB by default). To meet the limit,
    /// neighbouring spots are pooled into one pixel, which shows their mean or their most frequent label.
    #[must_use]
    pub fn with_size_limit(&self, bytes: usize) -> Self {
        Self { bytes, rasters: Arc::default(), ..self.clone() }
    }

    /// A map of one number for each spot, with a colour bar. Numbers that are not finite count as missing.
    pub fn values(&self, values: &[f64], shading: Shading) -> Svg {
        let marks = self.means(values);
        let scale = shading.fitted_to(&marks);
        let levels: Vec<u8> = marks.into_iter().map(|value| scale.level(value)).collect();
        let (mut canvas, _, height) = self.paint(&levels, &scale.colors());
        scale.draw_bar(&mut canvas, [self.width / 2.0, height + ColorScale::BAR_HEIGHT / 2.0 + 2.0]);
        canvas.finish("Map", [self.width, height + ColorScale::BAR_HEIGHT])
    }

    /// A map of one category for each spot, given as an index into `categories`.
    ///
    /// The legend gives each category's percentage of the labelled spots, and omits empty categories. If more than
    /// eight remain, they are numbered in the legend and on the map.
    pub fn labels(&self, labels: &[Option<usize>], categories: &[Category]) -> Svg {
        let categories = &categories[..categories.len().min(Self::MOST_CATEGORIES)];
        let category_of = |spot: usize| labels.get(spot).copied().flatten().filter(|&label| label < categories.len());
        let levels = self.commonest(labels, categories.len());
        let colors: Vec<Color> = categories.iter().map(|category| category.color).chain([Color::FAINT]).collect();
        let (mut canvas, frames, height) = self.paint(&levels, &colors);

        let mut counts = vec![0usize; categories.len() + 1];
        self.spots().for_each(|spot| counts[category_of(spot).unwrap_or(categories.len())] += 1);
        let labelled: usize = counts[..categories.len()].iter().sum();
        let present: Vec<usize> = (0..categories.len()).filter(|&category| counts[category] > 0).collect();
        let places =
            (present.len() > 8).then(|| badges::places(&frames, [self.width, height], &category_of, categories.len()));
        let mut entries = Vec::new();
        for (number, &category) in (1..).zip(&present) {
            if let Some(place) = places.as_ref().and_then(|places| places[category]) {
                canvas
                    .tooltip(&categories[category].name, |canvas| badge(canvas, place, colors[category], Some(number)));
            }
            let detail = Unit::Share.write(counts[category] as f64 / labelled as f64);
            entries.push(Entry {
                number: places.is_some().then_some(number),
                detail,
                ..(&categories[category]).into()
            });
        }
        entries.extend((counts[categories.len()] > 0).then(missing));
        with_legend(&canvas.finish("", [self.width, height]), &entries, "Map of categories")
    }

    /// A map with a pie for each spot, from spots × `categories` weights. It suits a few thousand spots at most.
    ///
    /// Slices under 2% are merged into a grey one. The size limit does not apply.
    pub fn pies(&self, weights: &DMatrix<f64>, categories: &[Category]) -> Svg {
        let (other, unknown) = (categories.len(), categories.len() + 1);
        let slices = |spot: usize| {
            let row = (0..weights.ncols()).map(|column| weights.get((spot, column)).copied().unwrap_or(0.0).max(0.0));
            let total: f64 = row.clone().sum();
            if !total.is_normal() {
                return vec![(unknown, 1.0)];
            }
            let shares = row.map(|weight| weight / total).enumerate().take(categories.len());
            let mut slices: Vec<(usize, f64)> = shares.filter(|&(_, share)| share >= 0.02).collect();
            let rest = 1.0 - slices.iter().map(|(_, share)| share).sum::<f64>();
            slices.extend((rest > 1e-3).then_some((other, rest)));
            slices
        };
        let mut entries: Vec<Entry> = categories.iter().map(Entry::from).collect();
        entries.extend([(&Category { name: "Smaller slices".into(), color: Color::OTHER }).into(), missing()]);
        let colors: Vec<Color> = entries.iter().map(|entry| entry.category.color).collect();
        let mut canvas = Canvas::default();
        let (frames, height) = sheet::arrange(&mut canvas, &self.panels, &self.backdrops, self.width, UNDER_MARKS);
        frames.iter().for_each(|frame| frame.pies(&mut canvas, &slices, &colors));

        let mut is_used = vec![false; entries.len()];
        self.spots().flat_map(slices).for_each(|(category, _)| is_used[category] = true);
        let entries: Vec<Entry> =
            entries.into_iter().zip(is_used).filter_map(|(entry, used)| used.then_some(entry)).collect();
        with_legend(&canvas.finish("", [self.width, height]), &entries, "Map with a pie for each spot")
    }

    pub(crate) fn width(&self) -> f64 {
        self.width
    }

    pub(crate) fn has_image(&self) -> bool {
        self.backdrops.iter().any(|backdrop| backdrop.image.is_some())
    }

    /// `draw` on this map, and on one for a phone.
    pub(crate) fn responsive(&self, draw: impl Fn(&Self) -> Svg) -> Svg {
        const BYTES: usize = 100_000;
        let narrow = if self.bytes > BYTES { self.with_size_limit(BYTES) } else { self.clone() };
        draw(self).or_narrow(draw(&narrow.with_width(NARROW)))
    }

    /// The same map with a mark for each spot or, if they are more than `most`, for squares of them.
    pub(crate) fn with_most_marks(&self, most: usize) -> Self {
        let rasters = (self.n_spots() > most).then(|| self.rasterize(most, true));
        Self { rasters: Arc::new(rasters.into()), ..self.clone() }
    }

    /// The mean of the finite `values` of each mark.
    pub(crate) fn means(&self, values: &[f64]) -> Vec<f64> {
        self.marks(|spots| {
            let known = spots.iter().filter_map(|&spot| values.get(spot as usize)).filter(|value| value.is_finite());
            let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
            sum / count
        })
    }

    /// The commonest label of each mark, among those below `n_labels`; `n_labels` where it has none.
    pub(crate) fn commonest(&self, labels: &[Option<usize>], n_labels: usize) -> Vec<u8> {
        let mut votes = Vec::new();
        self.marks(|spots| {
            votes.clear();
            votes.extend(spots.iter().filter_map(|&spot| labels.get(spot as usize)?.filter(|&label| label < n_labels)));
            votes.sort_unstable();
            // Ties go by place, as always giving them to the first or last category would enlarge it.
            let turn = |run: &[usize]| (run[0] as u32 ^ spots[0]).wrapping_mul(0x9e37_79b9);
            let commonest = votes.chunk_by(|a, b| a == b).max_by_key(|run| (run.len(), turn(run)));
            commonest.map_or(n_labels, |run| run[0]) as u8
        })
    }

    pub(crate) fn n_panels(&self) -> usize {
        self.panels.len()
    }

    /// The spots that are drawn.
    pub(crate) fn spots(&self) -> impl Iterator<Item = usize> {
        self.panels.iter().flat_map(|panel| panel.spots.iter().copied())
    }

    /// How many times as wide as that of one square slide the map must be to show as much.
    pub(crate) fn spread(&self) -> f64 {
        let (aspect, columns) = sheet::shape(&self.panels);
        aspect * columns as f64
    }

    /// How many spots would fit side by side across the map.
    pub(crate) fn spots_across(&self) -> f64 {
        let (aspect, columns) = sheet::shape(&self.panels);
        self.panels.iter().map(|panel| panel.size[0].max(aspect * panel.size[1])).fold(0.0, f64::max) * columns as f64
    }

    /// Whether several spots share a pixel to keep to the size limit.
    pub(crate) fn merges_spots(&self) -> bool {
        self.rasters().is_some_and(|rasters| rasters.iter().any(|raster| raster.side > 1.2))
    }

    /// The spots in each square of a grid of about `count` squares over all the panels.
    pub(crate) fn patches(&self, count: usize) -> Vec<Vec<u32>> {
        let rasters = self.rasterize(count, false);
        rasters.iter().flat_map(Raster::pixels).filter(|spots| !spots.is_empty()).map(<[u32]>::to_vec).collect()
    }

    pub(crate) fn n_spots(&self) -> usize {
        self.panels.iter().map(|panel| panel.spots.len()).sum()
    }

    fn rasterize(&self, pixels: usize, fill: bool) -> Vec<Raster> {
        let per_spot = pixels as f64 / self.n_spots() as f64;
        self.panels
            .iter()
            .map(|panel| Raster::new(panel, (per_spot * panel.spots.len() as f64).max(16.0), fill))
            .collect()
    }

    /// A raster for each panel, or none if the spots can be drawn one by one.
    fn rasters(&self) -> Option<&[Raster]> {
        // A dot takes up to 13 bytes and a colour's path 30; a pixel, once compressed and encoded, about 1.
        let colors = (self.panels.len() * usize::from(ColorScale::LEVELS)).min(self.n_spots());
        let as_dots = self.n_spots() <= 20_000 && 13 * self.n_spots() + 30 * colors <= self.bytes;
        self.rasters.get_or_init(|| (!as_dots).then(|| self.rasterize(self.bytes, true))).as_deref()
    }

    /// Sums up the spots of each dot, or of each pixel that has any, a panel after another.
    pub(crate) fn marks<T>(&self, mut summary: impl FnMut(&[u32]) -> T) -> Vec<T> {
        match self.rasters() {
            Some(rasters) => {
                rasters.iter().flat_map(Raster::pixels).filter(|spots| !spots.is_empty()).map(summary).collect()
            }
            None => self.spots().map(|spot| summary(&[spot as u32])).collect(),
        }
    }

    /// Paints the [`marks`](Self::marks) in the colours at `levels`. Returns the frames and the height too.
    fn paint(&self, mut levels: &[u8], colors: &[Color]) -> (Canvas, Vec<Frame<'_>>, f64) {
        let mut canvas = Canvas::default();
        let (frames, height) = sheet::arrange(&mut canvas, &self.panels, &self.backdrops, self.width, UNDER_MARKS);
        for (index, frame) in frames.iter().enumerate() {
            let raster = self.rasters().map(|rasters| &rasters[index]);
            let filled = |raster: &Raster| raster.pixels().filter(|spots| !spots.is_empty()).count();
            let own;
            (own, levels) = levels.split_at(raster.map_or(frame.panel.spots.len(), filled));
            match raster {
                Some(raster) => frame.picture(&mut canvas, raster, own, colors),
                None => frame.dots(&mut canvas, own, colors),
            }
        }
        (canvas, frames, height)
    }
}

fn missing() -> Entry {
    (&Category { name: "No result".into(), color: Color::FAINT }).into()
}
