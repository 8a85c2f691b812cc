//! Charts with two numeric axes.

use super::Axis;
use crate::key::{Entry, with_legend};
use crate::{Canvas, Category, Color, Font, Svg, Unit, text};

/// One of [`Lines`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    /// Its name in the legend.
    pub name: String,
    /// Its `[x, y]` points, in order. Those that are not finite are left out.
    pub points: Vec<[f64; 2]>,
}

/// Curves on shared axes, with a legend if there are several.
///
/// ```
/// use cellmosaic_report::{Lines, Series};
///
/// let loss = Series { name: "training".into(), points: vec![[1.0, 0.9], [2.0, 0.4], [3.0, 0.3]] };
/// let chart = Lines { series: vec![loss], x_title: "Epoch".into(), y_title: "Loss".into() };
/// assert!(chart.svg().to_string().contains("Epoch"));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lines {
    /// The curves. A long one is thinned, keeping the lowest and highest point of each stretch.
    pub series: Vec<Series>,
    /// The title of the x axis.
    pub x_title: String,
    /// The title of the y axis.
    pub y_title: String,
}

impl Lines {
    /// Draws the chart.
    pub fn svg(&self) -> Svg {
        Svg::responsive(520.0, |width| self.draw(width))
    }

    fn draw(&self, width: f64) -> Svg {
        let curves: Vec<Vec<[f64; 2]>> = self.series.iter().map(|series| thinned(&series.points)).collect();
        let axes = [0, 1].map(|axis| Axis::spanning(curves.iter().flatten().map(|point| point[axis]), 6, Unit::Plain));
        let (mut canvas, frame) = Frame::draw(axes, [&self.x_title, &self.y_title], [width, 280.0]);
        let categories = Category::distinct(self.series.iter().map(|series| &series.name));
        for (curve, category) in curves.iter().zip(&categories) {
            let points: Vec<[f64; 2]> = curve.iter().map(|&point| frame.at(point)).collect();
            canvas.line(&points, category.color, 2.0);
            if points.len() <= 30 {
                points.iter().for_each(|&point| canvas.circle(point, 3.5, category.color));
            }
        }
        let label = format!("{} against {}", self.y_title, self.x_title);
        let plot = canvas.finish(&label, frame.size);
        let entries: Vec<Entry> = categories.iter().map(Entry::from).collect();
        if entries.len() > 1 { with_legend(&plot, &entries, &label) } else { plot }
    }
}

fn thinned(points: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let finite: Vec<[f64; 2]> = points.iter().copied().filter(|[x, y]| x.is_finite() && y.is_finite()).collect();
    let mut kept = Vec::new();
    for stretch in finite.chunks(finite.len() / 400 + 1) {
        let by_height = |&a: &usize, &b: &usize| stretch[a][1].total_cmp(&stretch[b][1]);
        let extremes = [(0..stretch.len()).min_by(by_height), (0..stretch.len()).max_by(by_height)];
        kept.extend((0..stretch.len()).filter(|&index| extremes.contains(&Some(index))).map(|index| stretch[index]));
    }
    kept
}

/// A histogram with about thirty bins of equal width.
///
/// ```
/// use cellmosaic_report::{Histogram, Unit};
///
/// let chart = Histogram { values: &[0.1, 0.4, 0.4], unit: Unit::Share, x_title: "T cells", y_title: "Spots" };
/// assert!(chart.svg().to_string().contains("40%"));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Histogram<'a> {
    /// The values. Those that are not finite are left out.
    pub values: &'a [f64],
    /// How the values are formatted on the axis.
    pub unit: Unit,
    /// The title of the x axis.
    pub x_title: &'a str,
    /// The title of the y axis.
    pub y_title: &'a str,
}

impl Histogram<'_> {
    /// Draws the chart.
    pub fn svg(&self) -> Svg {
        let across = Axis::spanning(self.values.iter().copied(), 4, self.unit);
        let n_bins = 10 * across.n_steps().max(1);
        let mut counts = vec![0.0; n_bins];
        for &value in self.values.iter().filter(|value| value.is_finite()) {
            counts[((across.fraction(value) * n_bins as f64) as usize).min(n_bins - 1)] += 1.0;
        }
        let up = Axis::spanning(counts.iter().copied().chain([0.0, 4.0]), 4, Unit::Plain);
        let (mut canvas, frame) = Frame::draw([across, up], [self.x_title, self.y_title], [250.0, 200.0]);
        let bin = (across.high - across.low) / n_bins as f64;
        for (index, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0.0) {
            let start = across.low + index as f64 * bin;
            let ([left, top], [right, bottom]) = (frame.at([start, count]), frame.at([start + bin, 0.0]));
            let height = (bottom - top).max(1.0);
            canvas.rectangle([left, bottom - height], [right - left - 0.6, height], Color::ACCENT);
        }
        canvas.finish(&format!("Histogram of {}", self.x_title), frame.size)
    }
}

/// Ticks, level grid lines and titles.
struct Frame {
    axes: [Axis; 2],
    left: f64,
    size: [f64; 2],
}

impl Frame {
    const TOP: f64 = 10.0;
    const RIGHT: f64 = 22.0;
    const BOTTOM: f64 = 38.0;

    fn draw(axes: [Axis; 2], titles: [&str; 2], size: [f64; 2]) -> (Canvas, Self) {
        let left = text::widest(axes[1].ticks().map(|(_, label)| label), 11.0, 100.0) + 26.0;
        let (frame, mut canvas) = (Self { axes, left, size }, Canvas::default());
        for (fraction, label) in axes[1].ticks() {
            let ends = [frame.within([0.0, fraction]), frame.within([1.0, fraction])];
            canvas.line(&ends, Color::FAINT, 0.6);
            canvas.text([left - 6.0, ends[0][1]], &label, Font::SMALL.ending());
        }
        for (fraction, label) in axes[0].ticks() {
            let [x, y] = frame.within([fraction, 0.0]);
            canvas.line(&[[x, y], [x, y + 4.0]], Color::OTHER, 0.8);
            canvas.text([x, y + 12.0], &label, Font::SMALL.centred());
        }
        let ([x, y], font) = (frame.within([0.5, 0.5]), Font::sized(11.0).centred());
        canvas.text([x, size[1] - 8.0], titles[0], font.within(size[0] - left));
        canvas.text([8.0, y], titles[1], font.turned(-90.0).within(size[1] - Self::BOTTOM));
        (canvas, frame)
    }

    fn within(&self, [across, up]: [f64; 2]) -> [f64; 2] {
        let (right, bottom) = (self.size[0] - Self::RIGHT, self.size[1] - Self::BOTTOM);
        [self.left + across * (right - self.left), bottom - up * (bottom - Self::TOP)]
    }

    fn at(&self, point: [f64; 2]) -> [f64; 2] {
        self.within([0, 1].map(|axis| self.axes[axis].fraction(point[axis])))
    }
}
