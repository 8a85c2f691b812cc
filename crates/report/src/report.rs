//! The plots of a fit, and the page that gathers them.

mod annotations;
mod colocation;
mod explorer;
mod extras;
mod packed;
mod sections;
mod thumbnails;
mod trust;
mod verdict;

use std::borrow::Cow;

use cellmosaic_checks::Checks;
use cellmosaic_core::{
    Composition, Convergence, Error, Extras, Fit, Groups, Histologies, Names, Note, Output, Result, Role, Shares,
    Status, Table,
};
use nalgebra::DMatrix;

pub use self::annotations::Annotation;
use self::colocation::Colocation;
use self::thumbnails::Thumbnails;
use crate::{Bar, Bars, Category, Color, Lines, Placement, Ramp, Series, Shading, StackedBars, Svg, TissueMap, Unit};

/// Types past this many, in order of abundance, share one colour and are left out of charts.
const MOST_NAMED: usize = 60;
/// The most rows of a chart of stacked bars.
const MOST_BARS: usize = 150;
const MOST_PIES: usize = 5_000;
const MARKER_SHADING: Shading = Shading { ramp: Ramp::Cool, unit: Unit::Plain, range: None };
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
///
/// The methods that start with `with_` add the verdict, the tissue image and the spots' annotations.
#[derive(Clone, Debug)]
pub struct Report<'a> {
    composition: &'a Composition,
    convergence: &'a Convergence,
    notes: &'a [Note],
    outputs: Vec<Output>,
    slides: Option<&'a Groups>,
    map: Option<TissueMap>,
    checks: Option<&'a Checks>,
    /// What described the cell types.
    source: String,
    annotations: Vec<(String, Annotation)>,
    /// The names of the types as they are shown, with a mark on the doubtful ones.
    labels: Names,
    /// For each fitted spot, where its most abundant type stands in `order`.
    dominant: Vec<Option<usize>>,
    fitted: Vec<usize>,
    /// The others, but for those that a map leaves out.
    unfitted: Vec<usize>,
    /// The mean proportion of each type.
    means: Vec<f64>,
    /// The types, most abundant first.
    order: Vec<usize>,
    /// One for each of `order` that is named, and perhaps one for the rest.
    categories: Vec<Category>,
}

impl<'a> Report<'a> {
    /// Prepares the plots of `fit`. Positions are joined to its spots by name, and slides by order.
    ///
    /// # Errors
    /// If a spot has no position, there is not one slide label for each spot, or the tables of `fit` differ in shape.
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
        let is_plotted = |spot: usize| map.is_none() || status[spot] != Status::OffTissue;
        let unfitted = (0..spots.len()).filter(|&spot| !status[spot].is_fitted() && is_plotted(spot)).collect();
        let mut ranks = vec![0; types.len()];
        order.iter().enumerate().for_each(|(rank, &index)| ranks[index] = rank);
        Ok(Self {
            composition,
            convergence,
            notes,
            outputs,
            slides,
            map,
            checks: None,
            source: String::new(),
            annotations: Vec::new(),
            labels: types.clone(),
            dominant: composition.dominant_codes().into_iter().map(|code| ranks.get(code as usize).copied()).collect(),
            fitted,
            unfitted,
            means,
            order,
            categories,
        })
    }

    /// Opens the page with the verdict of `checks`, and writes "(?)" after the name of each doubtful type. A type is
    /// doubtful if it is unreliable or confusable with another, or if the verdict is a mismatch.
    #[must_use]
    pub fn with_checks(mut self, checks: &'a Checks) -> Self {
        self.labels = self.composition.types().iter().map(|name| verdict::label(checks, name)).collect();
        for (category, &index) in self.categories.iter_mut().zip(&self.order).take(MOST_NAMED) {
            category.name.clone_from(&self.labels[index]);
        }
        Self { checks: Some(checks), ..self }
    }

    /// Names the source of the signatures, such as the reference's file, for the text of the verdict.
    #[must_use]
    pub fn with_source(self, source: impl Into<String>) -> Self {
        Self { source: source.into(), ..self }
    }

    /// Draws the maps [over the tissue](TissueMap::with_histology), and to scale.
    #[must_use]
    pub fn with_histology(self, histologies: &Histologies) -> Self {
        Self { map: self.map.as_ref().map(|map| map.with_histology(histologies)), ..self }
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
        let labels = self.dominant_categories();
        Some(self.map.as_ref()?.responsive(|map| map.labels(&labels, &self.categories)))
    }

    /// The proportion of one type in each spot. `None` if no type has that name.
    pub fn type_map(&self, name: &str) -> Option<Svg> {
        Some(self.draw_type(self.map.as_ref()?, self.composition.types().position(name)?))
    }

    /// The counts of one type's markers in each spot, per thousand counts. `None` if no type has that name, or the fit
    /// has no output with [`Role::MarkerCounts`].
    pub fn marker_map(&self, name: &str) -> Option<Svg> {
        self.draw_markers(self.map.as_ref()?, self.composition.types().position(name)?)
    }

    /// A pie chart for each spot. `None` above 5,000 spots, where pies are too small to read.
    pub fn pie_map(&self) -> Option<Svg> {
        let map = self.map.as_ref().filter(|map| map.n_spots() <= MOST_PIES)?;
        let width = (26.0 * map.spots_across()).max(260.0 * map.spread()).min(1080.0);
        let shares = self.by_category(self.composition.proportions.values());
        Some(map.with_width(width).responsive(|map| map.pies(&shares, &self.categories)))
    }

    /// The mean proportion of each type.
    pub fn composition(&self) -> Svg {
        self.bars_by_type(Unit::Share, |index| (self.means[index], None)).labelled("Overall composition")
    }

    /// The mean proportions on each of the first 250 slides. `None` if there is only one.
    pub fn composition_by_slide(&self) -> Option<Svg> {
        self.slides.and(self.composition_by(annotations::SLIDE))
    }

    /// The proportions of each spot or sample. `None` if there are more than 150.
    pub fn composition_by_spot(&self) -> Option<Svg> {
        let spots = Some(self.composition.spots()).filter(|spots| spots.len() <= MOST_BARS)?;
        self.stacked(self.composition.proportions.values(), spots.clone())
    }

    /// The correlation of each pair of types' proportions, ordered so that correlated types are adjacent.
    ///
    /// Above 20,000 spots, neighbours are pooled first. `None` with under five spots, or under three types that vary.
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
            let [estimate, lower, upper] = tables.map(|table| mean(&table.one_column(index), &spots[..count]));
            (estimate, Some([lower, upper]))
        });
        Some(bars.labelled("Intervals by type"))
    }

    /// The objective at each recorded iteration. `None` if the method recorded fewer than two.
    pub fn convergence(&self) -> Option<Svg> {
        (self.convergence.trace.len() > 1).then(|| trace_chart(&self.convergence.trace))
    }

    fn draw_type(&self, map: &TissueMap, index: usize) -> Svg {
        let (values, label) = (self.where_fitted(&self.composition.proportions, index), &self.labels[index]);
        map.values(&values, Shading::SHARES)
            .captioned(&format!("{label}, proportion of {}", self.whole()))
            .labelled(label)
    }

    fn draw_markers(&self, map: &TissueMap, index: usize) -> Option<Svg> {
        let caption = format!("Markers of {}, per 1,000 counts", self.labels[index]);
        Some(map.values(&self.marker_counts(index)?, MARKER_SHADING).captioned(&caption))
    }

    fn has_markers(&self) -> bool {
        trust::find(self, Role::MarkerCounts).is_some()
    }

    /// The colour of the type of this rank.
    fn color(&self, rank: usize) -> Color {
        self.categories[rank.min(MOST_NAMED)].color
    }

    /// The width of the interval of each spot's dominant type.
    fn interval_widths(&self) -> Option<Vec<f64>> {
        let intervals = self.composition.intervals.as_ref()?;
        let mut widths = vec![f64::NAN; self.dominant.len()];
        for (spot, (width, rank)) in widths.iter_mut().zip(&self.dominant).enumerate() {
            if let Some(rank) = *rank {
                let (mut lower, mut upper) = ([0.0], [0.0]);
                intervals.lower.read_column(self.order[rank], spot, &mut lower);
                intervals.upper.read_column(self.order[rank], spot, &mut upper);
                *width = upper[0] - lower[0];
            }
        }
        Some(widths)
    }

    /// A method's labels of the fitted spots, and their categories. Types keep the colours that they have elsewhere.
    fn categorised(&self, labels: &Groups) -> (Vec<Option<usize>>, Vec<Category>) {
        let codes = labels.codes().iter().zip(&self.composition.status);
        let names = self.marked(labels.names());
        let own = |name: &String| self.categories.iter().find(|category| category.name == *name).cloned();
        let categories =
            names.iter().map(own).collect::<Option<_>>().unwrap_or_else(|| Category::distinct(names.iter()));
        (codes.map(|(&code, status)| status.is_fitted().then_some(code)).collect(), categories)
    }

    fn marker_counts(&self, index: usize) -> Option<Cow<'_, [f64]>> {
        Some(self.where_fitted(trust::find(self, Role::MarkerCounts)?.0, index))
    }

    /// The first few markers of a type, as a phrase.
    fn marker_names(&self, index: usize) -> String {
        let check = self.checks.and_then(|checks| checks.of_type(&self.composition.types()[index]));
        check.map(|check| crate::text::listing(&check.markers, 4)).unwrap_or_default()
    }

    /// What the proportions are shares of.
    fn whole(&self) -> &'static str {
        if self.composition.shares_of == Shares::Cells { "cells" } else { "RNA" }
    }

    /// `names`, with each type and each of a pair `A | B` as it is shown.
    fn marked(&self, names: &Names) -> Names {
        let types = self.composition.types().lookup();
        let label = |name: &str| types.get(name).map(|&index| self.labels[index].as_str());
        let pair =
            |name: &str| name.split_once(" | ").and_then(|(a, b)| Some(format!("{} | {}", label(a)?, label(b)?)));
        names
            .iter()
            .map(|name| label(name).map(str::to_owned).or_else(|| pair(name)).unwrap_or_else(|| name.clone()))
            .collect()
    }

    /// One column of a table of spots, with NaN for those not fitted.
    fn where_fitted<'t>(&self, table: &'t Table, index: usize) -> Cow<'t, [f64]> {
        let mut values = table.one_column(index);
        self.unfitted.iter().for_each(|&spot| values.to_mut()[spot] = f64::NAN);
        values
    }

    fn dominant_categories(&self) -> Vec<Option<usize>> {
        self.dominant.iter().map(|&rank| Some(rank?.min(MOST_NAMED))).collect()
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

fn mean(values: &[f64], spots: &[usize]) -> f64 {
    spots.iter().map(|&spot| values[spot]).sum::<f64>() / spots.len() as f64
}

fn trace_chart(trace: &[(usize, f64)]) -> Svg {
    let points = trace.iter().map(|&(step, objective)| [step as f64, objective]).collect();
    Lines {
        series: vec![Series { name: String::new(), points }],
        x_title: "Iteration".into(),
        y_title: "Objective".into(),
    }
    .svg()
}
