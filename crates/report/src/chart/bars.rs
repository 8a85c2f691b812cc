//! Horizontal bar charts, plain or stacked.

use cellmosaic_core::Table;

use super::Axis;
use crate::key::{Entry, with_legend};
use crate::{Canvas, Category, Color, Font, Svg, Unit, text};

const ROW: f64 = 19.0;
const THICKNESS: f64 = 14.0;
const TICKS: f64 = 20.0;

/// One of [`Bars`].
#[derive(Clone, Debug, PartialEq)]
pub struct Bar {
    /// What it is called.
    pub name: String,
    /// Its length. One that is not finite leaves a gap.
    pub value: f64,
    /// Its colour.
    pub color: Color,
    /// The ends of an error bar.
    pub interval: Option<[f64; 2]>,
}

impl Bar {
    /// A blue bar with no error bar.
    pub fn new(name: impl Into<String>, value: f64) -> Self {
        Self { name: name.into(), value, color: Color::ACCENT, interval: None }
    }
}

/// A horizontal bar chart, with the bars in order from top to bottom.
///
/// ```
/// use cellmosaic_report::{Bar, Bars, Unit};
///
/// let bars = Bars { bars: vec![Bar::new("T", 0.75), Bar::new("B", 0.25)], unit: Unit::Share };
/// assert!(bars.svg().to_string().contains("75%"));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bars {
    /// The bars.
    pub bars: Vec<Bar>,
    /// How their values are written.
    pub unit: Unit,
}

impl Bars {
    /// Draws the chart.
    pub fn svg(&self) -> Svg {
        Svg::responsive(520.0, |width| self.draw(width))
    }

    fn draw(&self, width: f64) -> Svg {
        let ends = |bar: &Bar| [0.0, bar.value].into_iter().chain(bar.interval.into_iter().flatten());
        // Shares that are all tiny should look it.
        let least = (self.unit == Unit::Share).then_some(0.05);
        let written = |bar: &Bar| match bar.interval.map(|ends| ends.map(|end| self.unit.write(end))) {
            Some([low, high]) => format!("{} ({} to {high})", self.unit.write(bar.value), low.trim_end_matches('%')),
            None => self.unit.write(bar.value),
        };
        // At the tip of a whisker, an estimate would be read as its limit; so those numbers form a column.
        let has_whiskers = self.bars.iter().any(|bar| bar.interval.is_some());
        let right = width - 14.0 - text::widest(self.bars.iter().map(written), 11.0, 0.4 * width).max(38.0);
        let names = self.bars.iter().map(|bar| bar.name.as_str()).collect();
        let values = self.bars.iter().flat_map(ends).chain(least);
        let (mut canvas, frame) = Frame::draw(names, |steps| Axis::spanning(values, steps, self.unit), right);
        for (row, bar) in self.bars.iter().enumerate() {
            let middle = Frame::middle(row);
            if bar.value.is_finite() {
                frame.bar(&mut canvas, row, [bar.value.min(0.0), bar.value.max(0.0)], bar.color);
            }
            if let Some(interval) = bar.interval.filter(|ends| ends.iter().all(|end| end.is_finite())) {
                let [low, high] = interval.map(|end| frame.x(end));
                let cap = |x| [[x, middle], [x, middle - 3.0], [x, middle + 3.0], [x, middle]];
                for (color, thickness) in [(Color::PAPER, 2.6), (Color::INK, 1.2)] {
                    canvas.line(&[cap(low), cap(high)].concat(), color, thickness);
                }
            }
            let start = if has_whiskers { right + 10.0 } else { frame.x(bar.value.max(0.0)).min(right) + 5.0 };
            canvas.text([start, middle], &written(bar), Font::SMALL);
        }
        canvas.finish("Bar chart", [width, frame.height])
    }
}

/// A bar for each row of a table, divided among its columns, with the percentage on each part that has room for it.
///
/// ```
/// use cellmosaic_core::{Table, nalgebra::dmatrix};
/// use cellmosaic_report::StackedBars;
///
/// let shares = Table::new(dmatrix![0.75, 0.25; 0.5, 0.5], ["left", "right"], ["T", "B"])?;
/// assert!(StackedBars::new(shares).svg().to_string().contains("T: 75%"));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct StackedBars {
    /// Bars × parts. Each row should sum to at most 1.
    pub shares: Table,
    /// The colour of each part.
    pub colors: Vec<Color>,
}

impl StackedBars {
    /// A chart that colours the parts with [`Color::distinct`].
    pub fn new(shares: Table) -> Self {
        Self { colors: Color::distinct(shares.columns().len()), shares }
    }

    /// Draws the chart.
    pub fn svg(&self) -> Svg {
        Svg::responsive(820.0, |width| self.draw(width))
    }

    fn draw(&self, width: f64) -> Svg {
        let colors = self.colors.iter().copied().chain(std::iter::repeat(Color::OTHER));
        let parts =
            self.shares.columns().iter().zip(colors).map(|(name, color)| Category { name: name.clone(), color });
        let parts: Vec<Category> = parts.collect();
        let names = self.shares.rows().iter().map(String::as_str).collect();
        let (mut canvas, frame) = Frame::draw(names, |steps| Axis::around(0.0, 1.0, steps, Unit::Share), width - 20.0);
        for (row, shares) in self.shares.values().row_iter().enumerate() {
            let mut start = 0.0;
            for (part, &share) in parts.iter().zip(&shares).filter(|(_, share)| share.is_finite() && **share > 0.0) {
                if share >= 0.001 {
                    let tooltip = format!("{}: {}", part.name, Unit::Share.write(share));
                    canvas.tooltip(&tooltip, |canvas| {
                        frame.bar(canvas, row, [start, start + share], part.color);
                        let percent = format!("{:.0}%", 100.0 * share);
                        if frame.x(share) - frame.x(0.0) >= text::width(&percent, 11.0) + 2.0 {
                            let font = Font::sized(11.0).centred().colored(part.color.contrasting());
                            canvas.text([frame.x(start + share / 2.0), Frame::middle(row)], &percent, font);
                        }
                    });
                }
                start += share;
            }
        }
        let entries: Vec<Entry> = parts.iter().map(Entry::from).collect();
        with_legend(&canvas.finish("", [width, frame.height]), &entries, "Stacked bar chart")
    }
}

/// Names down the left and a grid of ticks.
struct Frame {
    axis: Axis,
    left: f64,
    right: f64,
    height: f64,
}

impl Frame {
    /// `axis` is given the most steps that there is room to label.
    fn draw(names: Vec<&str>, axis: impl FnOnce(u8) -> Axis, right: f64) -> (Canvas, Self) {
        let room = text::widest(&names, 12.0, (0.55 * right).min(270.0));
        let axis = axis((((right - room) / 50.0) as u8).clamp(1, 5));
        let frame = Self { axis, left: room + 14.0, right, height: names.len() as f64 * ROW + TICKS };
        let mut canvas = Canvas::default();
        for (fraction, label) in axis.ticks() {
            let x = frame.left + fraction * (right - frame.left);
            canvas.line(&[[x, 0.0], [x, frame.height - TICKS + 2.0]], Color::FAINT, 0.6);
            canvas.text([x, frame.height - 8.0], &label, Font::SMALL.centred());
        }
        for (row, name) in names.into_iter().enumerate() {
            canvas.text([frame.left - 8.0, Self::middle(row)], name, Font::default().ending().within(room));
        }
        (canvas, frame)
    }

    fn middle(row: usize) -> f64 {
        (row as f64 + 0.5) * ROW
    }

    fn x(&self, value: f64) -> f64 {
        self.left + self.axis.fraction(value) * (self.right - self.left)
    }

    fn bar(&self, canvas: &mut Canvas, row: usize, ends: [f64; 2], color: Color) {
        let [start, end] = ends.map(|end| self.x(end));
        canvas.rectangle([start, Self::middle(row) - THICKNESS / 2.0], [end - start, THICKNESS], color);
    }
}
