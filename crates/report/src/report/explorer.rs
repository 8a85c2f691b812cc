//! The data of the map to explore, which `assets/explorer.js` draws.
//!
//! A mark is a spot or, where the spots would not fit into the page, a square of them.

use cellmosaic_core::{OutputData, Status};
use rayon::prelude::*;
use serde::Serialize;

use super::packed::{Packed, deflated};
use super::{Annotation, MARKER_SHADING, Report, annotations, trust, verdict};
use crate::map::Geometry;
use crate::text::heading;
use crate::{Category, Color, Ramp, Shading, TissueMap, Unit};

const MOST_TYPES: usize = 400;
const MOST_ANNOTATIONS: usize = 40;
/// The steps from 0 to 100% of a proportion, in two bytes and in one.
const FINE: u16 = 10_000;
const COARSE: u16 = 200;

#[derive(Serialize)]
struct Explorer<'a> {
    noun: &'static str,
    /// What the proportions are shares of.
    whole: &'static str,
    /// The decimals of a percentage that are known.
    decimals: u8,
    /// A JSON list with a name for each mark: that of the middle one of its spots.
    names: String,
    /// The spots of each mark, if any has several.
    sizes: Option<Packed>,
    x: Packed,
    y: Packed,
    panels: Vec<Panel<'a>>,
    layers: Vec<Layer>,
}

#[derive(Serialize)]
struct Panel<'a> {
    name: &'a str,
    marks: usize,
    size: [f64; 2],
    diameter: f64,
    square: bool,
    microns: Option<f64>,
    /// The id of the picture, its corner and its size.
    image: Option<(&'a str, [f64; 2], [f64; 2])>,
}

#[derive(Clone, Copy, Serialize)]
enum Menu {
    Types,
    Checks,
    Annotations,
}

#[derive(Serialize)]
struct Layer {
    menu: Menu,
    name: String,
    about: String,
    values: Packed,
    /// Those of the categories or the steps of the scale, and last that of a missing value.
    colors: Vec<String>,
    #[serde(flatten)]
    key: Key,
    /// The colour of a cell type, which only a layer of proportions has.
    swatch: Option<String>,
    interval: Option<[Packed; 2]>,
    markers: Option<Box<Layer>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Key {
    Categories {
        categories: Vec<String>,
    },
    /// `range` is in the unit of the values, and `ends` label it.
    Scale {
        range: [f64; 2],
        ends: [String; 2],
        percent: bool,
    },
}

/// What the marks of a page can take for each spot, in bytes of base64.
struct Cost {
    /// With intervals, and with each proportion to a hundredth of a percent.
    detailed: usize,
    plain: usize,
}

fn cost(report: &Report<'_>) -> Cost {
    let names = report.composition.spots();
    let name = names.iter().take(100).map(String::len).max().unwrap_or(0) / 2;
    let types = report.order.len().min(MOST_TYPES);
    let markers = if report.has_markers() { types * 3 / 4 } else { 0 };
    let intervals = if report.composition.intervals.is_some() { 4 * types } else { 0 };
    let others = 5 + report.annotations.len().min(MOST_ANNOTATIONS);
    Cost {
        detailed: (name + 4 + 2 * types + markers + intervals + 4 * others) * 4 / 3,
        plain: (name + 4 + types + markers + 2 * others) * 4 / 3,
    }
}

/// The most bytes that the explorer can use.
pub(super) fn wanted_bytes(report: &Report<'_>) -> usize {
    report.map.as_ref().map_or(0, |map| map.n_spots() * cost(report).detailed)
}

/// JSON of about `bytes` at most.
pub(super) fn json(report: &Report<'_>, map: &TissueMap, bytes: usize) -> String {
    let cost = cost(report);
    let map = &map.with_most_marks(bytes / cost.plain);
    let source = Source { report, map, is_detailed: map.n_spots() * cost.detailed <= bytes };
    let geometry = map.geometry();
    let along = |axis: usize| {
        let centres = geometry
            .iter()
            .flat_map(|panel| panel.centres.iter().map(|centre| f64::from(centre[axis]) / panel.size[axis]));
        Packed::spanning(&Vec::from_iter(centres))
    };
    let names = || {
        let names = map.marks(|spots| &report.composition.spots()[spots[spots.len() / 2] as usize]);
        deflated(&serde_json::to_vec(&names).expect("names are text"))
    };
    let (names, layers) = rayon::join(names, || source.layers());
    let sizes = map.marks(|spots| spots.len() as f64);
    let explorer = Explorer {
        noun: report.noun(),
        whole: report.whole(),
        decimals: source.is_detailed.into(),
        names,
        sizes: sizes.iter().any(|&size| size > 1.0).then(|| Packed::floats(&sizes)),
        x: along(0),
        y: along(1),
        panels: geometry.iter().map(panel).collect(),
        layers,
    };
    serde_json::to_string(&explorer).expect("it is plain data")
}

fn panel<'a>(geometry: &'a Geometry<'_>) -> Panel<'a> {
    let Geometry { name, size, centres, diameter, is_square, backdrop } = geometry;
    Panel {
        name,
        marks: centres.len(),
        size: *size,
        diameter: *diameter,
        square: *is_square,
        microns: backdrop.microns,
        image: backdrop.image.as_ref().map(|crop| (crop.picture.id.as_str(), crop.corner, crop.size)),
    }
}

struct Source<'a> {
    report: &'a Report<'a>,
    map: &'a TissueMap,
    is_detailed: bool,
}

impl Source<'_> {
    fn layers(&self) -> Vec<Layer> {
        let report = self.report;
        let dominant = || self.labels(Menu::Types, "Dominant type", &report.dominant_categories(), &report.categories);
        let ranks = (0..report.order.len().min(MOST_TYPES)).into_par_iter();
        let ((dominant, others), types): (_, Vec<Layer>) = rayon::join(
            || rayon::join(dominant, || Vec::from_iter(self.checks().chain(self.annotations()))),
            || ranks.map(|rank| self.cell_type(rank)).collect(),
        );
        [dominant].into_iter().chain(types).chain(others).collect()
    }

    fn cell_type(&self, rank: usize) -> Layer {
        let (report, index) = (self.report, self.report.order[rank]);
        let steps = if self.is_detailed { FINE } else { COARSE };
        let shares = |table| self.map.means(&report.where_fitted(table, index));
        let pack = |shares: &[f64]| Packed::rounded(shares, [0.0, 1.0], steps);
        let label = &report.labels[index];
        let markers = report.marker_counts(index).map(|rates| {
            let rates = self.map.means(&rates);
            let scale = MARKER_SHADING.fitted_to(&rates);
            let pack = |rates: &[f64]| Packed::rounded(rates, scale.range(), crate::key::ColorScale::LEVELS as u16 - 1);
            let about = format!("Per 1,000 counts: {}", report.marker_names(index));
            Box::new(Layer {
                about,
                ..scaled(Menu::Types, &format!("Markers of {label}"), &rates, MARKER_SHADING, pack)
            })
        });
        let doubt = report.checks.and_then(|checks| verdict::doubt(checks, &report.composition.types()[index]));
        let intervals = report.composition.intervals.as_ref().filter(|_| self.is_detailed);
        Layer {
            about: format!("Proportion of {}. {}", report.whole(), doubt.unwrap_or_default()),
            swatch: Some(report.color(rank).to_string()),
            interval: intervals.map(|ends| [&ends.lower, &ends.upper].map(|table| pack(&shares(table)))),
            markers,
            ..scaled(Menu::Types, label, &shares(&report.composition.proportions), Shading::SHARES, pack)
        }
    }

    fn checks(&self) -> impl Iterator<Item = Layer> {
        let report = self.report;
        let codes = Vec::from_iter(report.composition.status.iter().map(|status| Some(status.code() as usize)));
        let outcomes = Category::distinct(Status::ALL.map(|status| status.name().replace('_', " ")));
        let status = (report.fitted.len() < self.map.n_spots()
            || report.composition.status.contains(&Status::NotConverged))
        .then(|| self.labels(Menu::Checks, "Status", &codes, &outcomes));
        let numbers = trust::by_spot(report).map(|check| Layer {
            about: check.about,
            ..self.numbers(Menu::Checks, check.title, &check.values, check.shading)
        });
        let width = report.interval_widths().map(|widths| Layer {
            about: "The width of the 90% interval of the dominant type. A wider interval means more uncertainty."
                .into(),
            ..self.numbers(Menu::Checks, "Uncertainty", &widths, Shading { ramp: Ramp::Warm, ..Shading::SHARES })
        });
        numbers.chain(width).chain(status)
    }

    /// Those of the user that vary, and then the method's own labels.
    fn annotations(&self) -> impl Iterator<Item = Layer> {
        let report = self.report;
        let given = report.annotations.iter().filter_map(|(name, annotation)| match annotation {
            Annotation::Labels { codes, .. } if codes.iter().all(|code| *code == codes[0]) => None,
            Annotation::Labels { names, codes } => {
                Some(self.labels(Menu::Annotations, name, codes, &Category::distinct(names.iter())))
            }
            Annotation::Numbers(values) => Some(self.numbers(Menu::Annotations, name, values, annotations::SHADING)),
        });
        let own = report.outputs.iter().filter_map(|output| match &output.data {
            OutputData::Labels(rows, labels) if rows == report.composition.spots() => {
                let (codes, categories) = report.categorised(labels);
                Some(Layer {
                    about: output.description.clone(),
                    ..self.labels(Menu::Annotations, &heading(&output.name), &codes, &categories)
                })
            }
            _ => None,
        });
        given.chain(own).take(MOST_ANNOTATIONS)
    }

    fn numbers(&self, menu: Menu, name: &str, values: &[f64], shading: Shading) -> Layer {
        let pack = if self.is_detailed { Packed::floats } else { Packed::spanning };
        scaled(menu, name, &self.map.means(values), shading, pack)
    }

    fn labels(&self, menu: Menu, name: &str, codes: &[Option<usize>], categories: &[Category]) -> Layer {
        let categories = &categories[..categories.len().min(TissueMap::MOST_CATEGORIES)];
        let colors = categories.iter().map(|category| category.color).chain([Color::FAINT]);
        let key = Key::Categories { categories: categories.iter().map(|category| category.name.clone()).collect() };
        Layer::new(menu, name, Packed::codes(&self.map.commonest(codes, categories.len())), colors, key)
    }
}

/// A layer of one number for each mark.
fn scaled(menu: Menu, name: &str, marks: &[f64], shading: Shading, pack: impl Fn(&[f64]) -> Packed) -> Layer {
    let scale = shading.fitted_to(marks);
    let key = Key::Scale { range: scale.range(), ends: scale.end_labels(), percent: shading.unit == Unit::Share };
    Layer::new(menu, name, pack(marks), scale.colors().into_iter(), key)
}

impl Layer {
    fn new(menu: Menu, name: &str, values: Packed, colors: impl Iterator<Item = Color>, key: Key) -> Self {
        let colors = colors.map(|color| color.to_string()).collect();
        Self {
            menu,
            name: name.into(),
            about: String::new(),
            values,
            colors,
            key,
            swatch: None,
            interval: None,
            markers: None,
        }
    }
}
