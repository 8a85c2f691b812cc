//! The plots of a fit, and the page that gathers them.

mod colocation;
mod extras;
mod sections;
mod trust;

use cellmosaic_core::{
    Composition, Convergence, Error, Extras, Fit, Groups, Names, Note, Output, Result, Status, Table,
};
use nalgebra::DMatrix;

use self::colocation::Colocation;
use crate::{
    Bar, Bars, Category, Color, Histogram, Lines, Placement, Series, Shading, StackedBars, Svg, TissueMap, Unit,
};

/// Types past this many, in order of abundance, share one colour and are left out of charts.
const MOST_NAMED: usize = 60;
/// The most rows of a chart of stacked bars.
const MOST_BARS: usize = 150;
const MOST_PIES: usize = 1_500;
/// Past this many, spots tend to hold a cell or two each, and patterns show best among neighbourhoods.
const MANY_SPOTS: usize = 20_000;

/// What a page says about the run that made a fit. Every part may be left empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    /// The heading, such as the name of the sample.
    pub title: String,
    /// The name of the method.
    pub method: String,
    /// The work to cite for it.
    pub citation: String,
    /// Names and values that identify the run: version, seed, inputs.
    pub facts: Vec<(String, String)>,
    /// The method's settings, as names and values.
    pub settings: Vec<(String, String)>,
}

/// The plots of a fit: all on one page with [`html`](Self::html), or one at a time as [`Svg`].
///
/// A type has one colour throughout, and the most abundant types get the most distinct ones. Spots off the tissue
/// are not drawn, other unfitted spots are grey, and neither enters a summary. The [crate page](crate) has an example.
#[derive(Clone, Debug)]
pub struct Report<'a> {
    composition: &'a Composition,
    convergence: &'a Convergence,
    notes: &'a [Note],
    outputs: Vec<Output>,
    slides: Option<&'a Groups>,
    map: Option<TissueMap>,
    fitted: Vec<usize>,
    /// The mean proportion of each type.
    means: Vec<f64>,
    /// The types, most abundant first.
    order: Vec<usize>,
    /// One for each of `order` that is named, and perhaps one for the rest.
    categories: Vec<Category>,
}

impl<'a> Report<'a> {
    /// Prepares the plots of `fit`. Positions are joined to its spots by name; slides go by order.
    ///
    /// # Errors
    /// If a spot has no position, there is not one slide label a spot, or the tables of `fit` differ in shape.
    pub fn new<E: Extras>(fit: &'a Fit<E>, placement: Placement<'a>) -> Result<Self> {
        Self::from_parts(&fit.composition, &fit.convergence, &fit.notes, fit.extras.outputs(), placement)
    }

    fn from_parts(
        composition: &'a Composition,
        convergence: &'a Convergence,
        notes: &'a [Note],
        outputs: Vec<Output>,
        placement: Placement<'a>,
    ) -> Result<Self> {
        let (spots, types, status) = (composition.spots(), composition.types(), &composition.status);
        Error::check_length("statuses", spots.len(), status.len())?;
        Error::check_length("slide labels", spots.len(), placement.slides.map_or(spots.len(), Groups::len))?;
        for table in
            composition.intervals.iter().flat_map(|ends| [&ends.lower, &ends.upper]).chain(&composition.abundance)
        {
            Error::check_length("rows, one a spot", spots.len(), table.rows().len())?;
            Error::check_length("columns, one a type", types.len(), table.columns().len())?;
        }
        let shown: Vec<usize> = (0..spots.len()).filter(|&spot| status[spot] != Status::OffTissue).collect();
        let map = match placement.positions.filter(|_| !shown.is_empty()) {
            Some(positions) => {
                let positions = positions.select_named(spots)?;
                Some(TissueMap::of_spots(Placement { positions: Some(&positions), ..placement }, &shown)?)
            }
            None => None,
        };

        let means = composition.mean_proportions();
        let mut order: Vec<usize> = (0..types.len()).collect();
        order.sort_by(|&a, &b| means[b].total_cmp(&means[a]));
        let mut categories = Category::distinct(order.iter().take(MOST_NAMED).map(|&index| &types[index]));
        categories
            .extend((types.len() > MOST_NAMED).then(|| Category { name: "Rarer types".into(), color: Color::OTHER }));
        let (fitted, slides) = (composition.fitted_spots(), placement.slides.filter(|slides| slides.n_groups() > 1));
        Ok(Self { composition, convergence, notes, outputs, slides, map, fitted, means, order, categories })
    }

    /// The whole report, as one HTML document.
    pub fn html(&self, description: &Description) -> String {
        sections::page(self, description).finish()
    }

    /// The layout of the spots, for maps of your own. `None` without positions, as for every map here.
    pub fn tissue(&self) -> Option<&TissueMap> {
        self.map.as_ref()
    }

    /// Each spot in the colour of its most abundant type.
    pub fn dominant_map(&self) -> Option<Svg> {
        Some(self.map.as_ref()?.labels(&self.dominant_categories(), &self.categories))
    }

    /// The proportion of one type in each spot. `None` if no type has that name.
    pub fn type_map(&self, name: &str) -> Option<Svg> {
        let values = self.where_fitted(&self.composition.proportions, self.composition.types().position(name)?);
        Some(self.map.as_ref()?.values(&values, Shading::SHARES).labelled(name))
    }

    /// A pie for each spot. `None` past 1,500 spots, where pies are too small to read.
    pub fn pie_map(&self) -> Option<Svg> {
        let map = self.map.as_ref().filter(|map| map.n_spots() <= MOST_PIES)?;
        let width = (26.0 * map.spots_across()).max(260.0 * map.spread()).min(1080.0);
        Some(map.with_width(width).pies(&self.by_category(self.composition.proportions.values()), &self.categories))
    }

    /// The mean proportion of each type.
    pub fn composition(&self) -> Svg {
        self.bars_by_type(Unit::Share, |index| (self.means[index], None)).labelled("Overall composition")
    }

    /// The mean proportions on each of the first 150 slides. `None` if there is only one.
    pub fn composition_by_slide(&self) -> Option<Svg> {
        let slides = self.slides?;
        let shown = slides.n_groups().min(MOST_BARS);
        let means = self.composition.means_by(slides).ok()?;
        self.stacked(&means.values().rows(0, shown).into(), slides.names()[..shown].iter().collect())
    }

    /// The proportions of each spot or sample. `None` past 150 of them.
    pub fn composition_by_spot(&self) -> Option<Svg> {
        let spots = Some(self.composition.spots()).filter(|spots| spots.len() <= MOST_BARS)?;
        self.stacked(self.composition.proportions.values(), spots.clone())
    }

    /// The correlation of each pair of types' proportions, with types that go together side by side.
    ///
    /// Past 20,000 spots, neighbours are pooled first. `None` with under five spots, or under three types that vary.
    pub fn colocation(&self) -> Option<Svg> {
        Some(Colocation::of(self)?.heatmap())
    }

    /// For each type, its mean proportion and 90% interval in the tenth of the spots where it is highest.
    /// `None` if the fit has no intervals.
    pub fn uncertainty(&self) -> Option<Svg> {
        let intervals = self.composition.intervals.as_ref().filter(|_| !self.fitted.is_empty())?;
        let tables = [&self.composition.proportions, &intervals.lower, &intervals.upper];
        let sample: Vec<usize> = self.fitted.iter().copied().step_by((self.fitted.len() / 20_000) | 1).collect();
        let bars = self.bars_by_type(Unit::Share, |index| {
            let (mut spots, shares) = (sample.clone(), tables[0].column(index));
            let count = spots.len().div_ceil(10);
            spots.select_nth_unstable_by(count - 1, |&a, &b| shares[b].total_cmp(&shares[a]));
            let [estimate, lower, upper] = tables.map(|table| mean(table.column(index), &spots[..count]));
            (estimate, Some([lower, upper]))
        });
        Some(bars.labelled("Intervals by type"))
    }

    /// The objective at each recorded step. `None` if the method recorded fewer than two.
    pub fn convergence(&self) -> Option<Svg> {
        (self.convergence.trace.len() > 1).then(|| trace_chart(&self.convergence.trace))
    }

    /// One column of a table of spots, with NaN for those not fitted.
    fn where_fitted(&self, table: &Table, index: usize) -> Vec<f64> {
        let values = table.column(index).iter().zip(&self.composition.status);
        values.map(|(&value, status)| if status.is_fitted() { value } else { f64::NAN }).collect()
    }

    /// For each fitted spot, where its most abundant type stands in `order`.
    fn dominant_ranks(&self) -> Vec<Option<usize>> {
        let mut best = vec![(0.0, 0); self.composition.status.len()];
        for (rank, &index) in self.order.iter().enumerate() {
            for (best, &share) in best.iter_mut().zip(self.composition.proportions.column(index)) {
                *best = if share > best.0 { (share, rank) } else { *best };
            }
        }
        best.into_iter().map(|(share, rank)| (share > 0.0).then_some(rank)).collect()
    }

    fn dominant_categories(&self) -> Vec<Option<usize>> {
        self.dominant_ranks().into_iter().map(|rank| Some(rank?.min(MOST_NAMED))).collect()
    }

    /// A bar for each named type, from the value and whisker that `measure` gives for its index.
    fn bars_by_type(&self, unit: Unit, measure: impl Fn(usize) -> (f64, Option<[f64; 2]>)) -> Svg {
        let bar = |(&index, category): (&usize, &Category)| {
            let (value, interval) = measure(index);
            Bar { name: category.name.clone(), value, color: category.color, interval }
        };
        Bars { bars: self.order.iter().zip(&self.categories).take(MOST_NAMED).map(bar).collect(), unit }.svg()
    }

    /// Rows × types as rows × `categories`.
    fn by_category(&self, values: &DMatrix<f64>) -> DMatrix<f64> {
        let mut merged = DMatrix::zeros(values.nrows(), self.categories.len());
        for (rank, &index) in self.order.iter().enumerate() {
            merged.column_mut(rank.min(MOST_NAMED)).axpy(1.0, &values.column(index), 1.0);
        }
        merged
    }

    fn stacked(&self, weights: &DMatrix<f64>, rows: Names) -> Option<Svg> {
        let names: Names = self.categories.iter().map(|category| &category.name).collect();
        let shares = Table::new(self.by_category(weights), rows, names).ok()?.row_shares();
        Some(StackedBars { shares, colors: self.categories.iter().map(|category| category.color).collect() }.svg())
    }
}

/// How the small plots of one number for each spot are drawn: as maps, or without positions as histograms.
struct Thumbnails(Option<TissueMap>);

impl Thumbnails {
    /// What all the small maps of a page may take together.
    const BYTES: usize = 12_000_000;

    /// For a page with `count` of them.
    fn new(map: Option<&TissueMap>, count: usize) -> Self {
        Self(map.map(|map| {
            let width = if map.spread() > 4.5 {
                1080.0
            } else if map.spread() > 1.9 {
                540.0
            } else {
                256.0
            };
            map.with_width(width).with_size_limit((Self::BYTES / count.max(1)).min(400_000))
        }))
    }

    /// The same, but at least half a page wide.
    fn widened(&self) -> Self {
        Self(self.0.as_ref().map(|map| {
            if map.spread() > 1.9 { map.clone() } else { map.with_width((400.0 * map.spread()).min(520.0)) }
        }))
    }

    fn draw(&self, values: &[f64], shading: Shading, name: &str) -> Svg {
        match &self.0 {
            Some(map) => map.values(values, shading),
            None => Histogram { values, unit: shading.unit, x_title: name, y_title: "Samples" }.svg(),
        }
    }
}

fn mean(values: &[f64], spots: &[usize]) -> f64 {
    spots.iter().map(|&spot| values[spot]).sum::<f64>() / spots.len() as f64
}

fn trace_chart(trace: &[(usize, f64)]) -> Svg {
    let points = trace.iter().map(|&(step, objective)| [step as f64, objective]).collect();
    Lines { series: vec![Series { name: String::new(), points }], x_title: "Step".into(), y_title: "Objective".into() }
        .svg()
}
