//! What is known of the spots beside the fit, and the composition of each group of them.

use cellmosaic_core::{Error, Names, Result};
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::Report;
use crate::text::{listing, number};
use crate::{Category, Figure, Page, Ramp, Shading, Svg, TissueMap, Unit};

/// The name of the grouping by slide.
pub(super) const SLIDE: &str = "slide";
/// The most groups × types of all the groupings of a page.
const MOST_CELLS: usize = 6_000;
pub(super) const SHADING: Shading = Shading { ramp: Ramp::Viridis, unit: Unit::Plain, range: None };

/// An annotation of each spot, in the order of the fit's spots.
///
/// ```
/// use cellmosaic_report::Annotation;
///
/// let regions = Annotation::Labels { names: ["tumour", "stroma"].into(), codes: vec![Some(0), None, Some(1)] };
/// let nuclei = Annotation::Numbers(vec![4.0, f64::NAN, 11.0]);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub enum Annotation {
    /// A category, such as a pathologist's region or a patient's condition.
    Labels {
        /// The categories, in the order in which to show them.
        names: Names,
        /// The category of each spot, as an index into `names`.
        codes: Vec<Option<usize>>,
    },
    /// A continuous value, with NaN where it is missing.
    Numbers(Vec<f64>),
}

/// The mean proportions of the groups that have a fitted spot.
#[derive(PartialEq)]
struct Grouped {
    names: Names,
    sizes: Vec<usize>,
    /// Groups × types.
    means: DMatrix<f64>,
}

impl Report<'_> {
    /// Adds an annotation, which can then be mapped, and by whose labels the composition is grouped.
    ///
    /// # Errors
    /// If it does not have one entry for each spot.
    pub fn with_annotation(mut self, name: impl Into<String>, annotation: Annotation) -> Result<Self> {
        let len = match &annotation {
            Annotation::Labels { codes, .. } => codes.len(),
            Annotation::Numbers(values) => values.len(),
        };
        Error::check_length("annotated spots", self.composition.status.len(), len)?;
        self.annotations.push((name.into(), annotation));
        Ok(self)
    }

    /// The names that [`annotation_map`](Self::annotation_map) takes.
    pub fn annotation_names(&self) -> impl Iterator<Item = &str> {
        self.annotations.iter().map(|(name, _)| name.as_str())
    }

    /// The names that [`composition_by`](Self::composition_by) takes: `slide` if there are several, and the
    /// annotations that are labels.
    pub fn grouping_names(&self) -> impl Iterator<Item = &str> {
        let labelled =
            self.annotations.iter().filter(|(_, annotation)| matches!(annotation, Annotation::Labels { .. }));
        self.slides.map(|_| SLIDE).into_iter().chain(labelled.map(|(name, _)| name.as_str()))
    }

    /// The map of an annotation. `None` if none has that name.
    pub fn annotation_map(&self, name: &str) -> Option<Svg> {
        let (map, (_, annotation)) = self.map.as_ref().zip(self.annotations.iter().find(|(other, _)| other == name))?;
        Some(match annotation {
            Annotation::Labels { names, codes } => map.labels(codes, &Category::distinct(names.iter())).labelled(name),
            Annotation::Numbers(values) => map.values(values, SHADING).captioned(name),
        })
    }

    /// The mean proportions in each of the first 250 groups of a [grouping](Self::grouping_names). `None` if none
    /// has that name, or no fitted spot is in a group.
    pub fn composition_by(&self, name: &str) -> Option<Svg> {
        let grouped = self.grouped(name)?;
        self.stacked(&grouped.means, grouped.names)
    }

    fn grouped(&self, name: &str) -> Option<Grouped> {
        let (names, codes) =
            match (self.slides.filter(|_| name == SLIDE), self.annotations.iter().find(|(other, _)| other == name)) {
                (Some(slides), _) => (slides.names(), &slides.codes().iter().copied().map(Some).collect()),
                (None, Some((_, Annotation::Labels { names, codes }))) => (names, codes),
                _ => return None,
            };
        // Spots of no group that is shown go to one more, which is dropped.
        let rest = names.len().min(TissueMap::MOST_CATEGORIES);
        let groups = Vec::from_iter(codes.iter().map(|code| code.map_or(rest, |code| code.min(rest)) as u8));
        let mut sizes = vec![0; rest + 1];
        self.fitted.iter().for_each(|&spot| sizes[usize::from(groups[spot])] += 1);
        let kept = Vec::from_iter((0..rest).filter(|&group| sizes[group] > 0));
        let means_of = |index: usize| {
            let mut sums = [0.0; 256];
            let shares = self.composition.proportions.column(index);
            shares.iter().zip(&groups).for_each(|(share, &group)| sums[usize::from(group)] += share);
            Vec::from_iter(kept.iter().map(|&group| sums[group] / sizes[group] as f64))
        };
        let means = (0..self.order.len()).into_par_iter().flat_map_iter(means_of).collect();
        (!kept.is_empty()).then(|| Grouped {
            names: names.select(&kept),
            sizes: kept.iter().map(|&group| sizes[group]).collect(),
            means: DMatrix::from_vec(kept.len(), self.order.len(), means),
        })
    }
}

/// Adds a chart and a table for each grouping that divides the spots, as far as the page has room.
pub(super) fn groupings(report: &Report<'_>, page: &mut Page) {
    let (mut room, mut left_out, mut is_first) = (MOST_CELLS, Vec::new(), true);
    let by_slide = report.slides.and_then(|_| report.grouped(SLIDE));
    for name in report.grouping_names() {
        let Some(grouped) = report.grouped(name).filter(|grouped| grouped.names.len() > 1) else { continue };
        // The column that the slides were taken from.
        if name != SLIDE && by_slide.as_ref() == Some(&grouped) {
            continue;
        }
        let cells = grouped.names.len() * report.categories.len();
        if cells > room && !is_first {
            left_out.push(name);
            continue;
        }
        room = room.saturating_sub(cells);
        let title = format!("By {name}");
        let chart = report.stacked(&grouped.means, grouped.names.clone()).map(|plot| Figure::plot(&title, plot));
        page.folded(&title, is_first, chart.into_iter().chain([table(report, name, &grouped)]));
        is_first = false;
    }
    if !left_out.is_empty() {
        page.paragraph(&format!(
            "There is no room for {}; `cellmosaic plot --composition --by` draws any.",
            listing(&left_out, 20)
        ));
    }
}

fn table(report: &Report<'_>, name: &str, grouped: &Grouped) -> Figure {
    let shares = report.by_category(&grouped.means);
    let count = crate::text::heading(&format!("{}s", report.noun()));
    let types = report.categories.iter().map(|category| category.name.as_str());
    let header = Vec::from_iter([name, &count].into_iter().chain(types));
    let row = |(row, group): (usize, &String)| {
        let shares = (0..shares.ncols()).map(|column| Unit::Share.write(shares[(row, column)]));
        [group.clone(), number(grouped.sizes[row] as f64)].into_iter().chain(shares).collect()
    };
    let caption = format!("The mean proportions over each group's fitted {}s.", report.noun());
    Figure::table(format!("The numbers by {name}"), &header, grouped.names.iter().enumerate().map(row).collect())
        .with_caption(caption)
}
