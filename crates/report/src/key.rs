//! What colours mean: legends for categories, and colour bars for numbers.

use crate::chart::Axis;
use crate::svg::NARROW;
use crate::text::{self, Unit};
use crate::{Canvas, Color, Font, Ramp, Svg};

/// One entry of a legend.
#[derive(Clone, Debug, PartialEq)]
pub struct Category {
    /// What it is called.
    pub name: String,
    /// Its colour.
    pub color: Color,
}

impl Category {
    /// Gives each name one of [`Color::distinct`]. Put the names that matter most first.
    pub fn distinct<S: Into<String>>(names: impl IntoIterator<Item = S>) -> Vec<Self> {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        let colors = Color::distinct(names.len());
        names.into_iter().zip(colors).map(|(name, color)| Self { name, color }).collect()
    }
}

/// A category as a legend lists it.
pub(crate) struct Entry {
    pub(crate) category: Category,
    /// The number that marks it in the plot.
    pub(crate) number: Option<usize>,
    /// A figure to the right of its name.
    pub(crate) detail: String,
}

impl From<&Category> for Entry {
    fn from(category: &Category) -> Self {
        Self { category: category.clone(), number: None, detail: String::new() }
    }
}

const ROW: f64 = 20.0;

/// A dot of `color`, with `number` on it if there is one.
pub(crate) fn badge(canvas: &mut Canvas, centre: [f64; 2], color: Color, number: Option<usize>) {
    canvas.circle(centre, if number.is_some() { 9.5 } else { 7.0 }, color);
    if let Some(number) = number {
        canvas.text(centre, &number.to_string(), Font::sized(11.0).bold().centred().colored(color.contrasting()));
    }
}

/// A legend in as many columns as fit into `room`, but at least one.
fn legend(entries: &[Entry], room: f64) -> Svg {
    let names = text::widest(entries.iter().map(|entry| &entry.category.name), 12.0, 210.0);
    let details = text::widest(entries.iter().map(|entry| &entry.detail), 11.0, 60.0);
    let column = names + details + 54.0;
    let rows = entries.len().div_ceil(((room / column) as usize).max(1)).max(1);
    let mut canvas = Canvas::default();
    for (index, entry) in entries.iter().enumerate() {
        let (left, middle) = ((index / rows) as f64 * column, ((index % rows) as f64 + 0.5) * ROW);
        badge(&mut canvas, [left + 10.0, middle], entry.category.color, entry.number);
        canvas.text([left + 24.0, middle], &entry.category.name, Font::default().within(names));
        if !entry.detail.is_empty() {
            canvas.text([left + column - 16.0, middle], &entry.detail, Font::SMALL.ending());
        }
    }
    canvas.finish("Legend", [entries.len().div_ceil(rows) as f64 * column, rows as f64 * ROW])
}

/// `plot` with a legend to its right, or below it where that would be too tall or too wide.
pub(crate) fn with_legend(plot: &Svg, entries: &[Entry], label: &str) -> Svg {
    const GAP: f64 = 18.0;
    let [width, height] = plot.size();
    let mut canvas = Canvas::default();
    canvas.place([0.0, 0.0], plot);
    if entries.len() as f64 * ROW <= height + 3.0 * ROW && width > NARROW && width <= 840.0 {
        let key = legend(entries, 0.0);
        canvas.place([width + GAP, ((height - key.size()[1]) / 2.0).max(0.0)], &key);
        canvas.finish(label, [width + GAP + key.size()[0], height.max(key.size()[1])])
    } else {
        let key = legend(entries, width);
        canvas.place([0.0, height + GAP], &key);
        canvas.finish(label, [width.max(key.size()[0]), height + GAP + key.size()[1]])
    }
}

/// A colour scale for numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shading {
    /// The colours.
    pub ramp: Ramp,
    /// How the colour bar is labelled.
    pub unit: Unit,
    /// The values at the two ends of the ramp. By default it spans the 1st to the 99th percentile, rounded outwards.
    /// For proportions the default starts at 0 and reaches at least 5%, so that noise does not look like a pattern.
    pub range: Option<[f64; 2]>,
}

impl Shading {
    /// For proportions.
    pub const SHARES: Self = Self { ramp: Ramp::Cool, unit: Unit::Share, range: None };

    /// Settles the range for these values.
    pub(crate) fn fitted_to(self, values: &[f64]) -> ColorScale {
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        let axis = match self.range {
            Some([low, high]) => Axis::exact(low, high, self.unit),
            None => {
                let mut sample: Vec<f64> = finite().step_by((values.len() / 20_000) | 1).collect();
                let tail = sample.len() / 100;
                let ranks = sample.len().checked_sub(tail + 1).map(|last| [tail, last]);
                let at = |rank| *sample.select_nth_unstable_by(rank, f64::total_cmp).1;
                let [low, high] = ranks.map_or([0.0, 1.0], |ranks| ranks.map(at));
                match self.unit {
                    Unit::Share => Axis::around(0.0, high.max(0.05), 6, self.unit),
                    Unit::Plain => Axis::around(low, high, 6, self.unit),
                }
            }
        };
        let slack = 1e-9 * (axis.high - axis.low);
        let clipped = [finite().any(|value| value < axis.low - slack), finite().any(|value| value > axis.high + slack)];
        ColorScale { ramp: self.ramp, axis, clipped }
    }
}

/// A [`Shading`] whose range is settled.
pub(crate) struct ColorScale {
    ramp: Ramp,
    axis: Axis,
    /// Whether any value lies below and above the range.
    clipped: [bool; 2],
}

impl ColorScale {
    /// Enough steps to look smooth, few enough to compress well, and odd so that one is the middle.
    pub(crate) const LEVELS: u8 = 49;
    pub(crate) const BAR_HEIGHT: f64 = 24.0;

    /// The index in [`colors`](Self::colors) of `value`.
    pub(crate) fn level(&self, value: f64) -> u8 {
        let last = Self::LEVELS - 1;
        if value.is_finite() { ((self.axis.fraction(value) * f64::from(last) + 0.5) as u8).min(last) } else { last + 1 }
    }

    /// The colour of each level, then that of a missing value.
    pub(crate) fn colors(&self) -> Vec<Color> {
        let steps = (0..Self::LEVELS).map(|level| self.ramp.at(f64::from(level) / f64::from(Self::LEVELS - 1)));
        steps.chain([Color::FAINT]).collect()
    }

    /// A colour bar about `centre`, with the ends of the range on either side.
    pub(crate) fn draw_bar(&self, canvas: &mut Canvas, centre: [f64; 2]) {
        const STEPS: u8 = 30;
        const STEP: f64 = 4.0;
        let ([x, y], half) = (centre, f64::from(STEPS) * STEP / 2.0);
        for step in 0..STEPS {
            // Each step runs under the next, so that no seam shows between them.
            let (left, width) = (x - half + f64::from(step) * STEP, if step + 1 < STEPS { 2.0 * STEP } else { STEP });
            canvas.rectangle([left, y - 4.0], [width, 8.0], self.ramp.at(f64::from(step) / f64::from(STEPS - 1)));
        }
        let [low, high] = self.end_labels();
        canvas.text([x - half - 6.0, y], &low, Font::SMALL.ending());
        canvas.text([x + half + 6.0, y], &high, Font::SMALL);
    }

    pub(crate) fn range(&self) -> [f64; 2] {
        [self.axis.low, self.axis.high]
    }

    pub(crate) fn end_labels(&self) -> [String; 2] {
        let end = |value, clipped, sign| format!("{}{}", if clipped { sign } else { "" }, self.axis.label(value));
        [end(self.axis.low, self.clipped[0], "≤ "), end(self.axis.high, self.clipped[1], "≥ ")]
    }
}
