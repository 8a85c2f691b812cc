//! The sections of a fit's page, in order.

use cellmosaic_core::{Level, Shares, Status};
use rayon::prelude::*;

use super::{
    Colocation, Description, MANY_SPOTS, MOST_BARS, MOST_NAMED, Report, Thumbnails, extras, mean, trace_chart, trust,
};
use crate::text::{counted, heading, number};
use crate::{Figure, Page, Ramp, Shading, TissueMap, Unit};

/// The most types that get a map, and the most panels in all those maps.
const MOST_MAPS: usize = 400;
const MOST_MAP_PANELS: usize = 4_000;

impl Report<'_> {
    /// What a row is called.
    pub(super) fn noun(&self) -> &'static str {
        if self.map.is_some() { "spot" } else { "sample" }
    }

    /// A caption's last sentence, if `shown` is not every type.
    fn only_the_commonest(&self, shown: usize) -> String {
        if shown < self.order.len() {
            format!(" Only the {shown} most abundant types are shown.")
        } else {
            String::new()
        }
    }
}

pub(super) fn page(report: &Report<'_>, description: &Description) -> Page {
    let whole = if report.composition.shares_of == Shares::Cells { "cells" } else { "RNA" };
    let method =
        if description.method.is_empty() { String::new() } else { format!(" with the method {}", description.method) };
    let subtitle =
        format!("Each cell type's share of the {whole} in each {}, estimated by cellmosaic{method}.", report.noun());
    let mut page = Page::new(if description.title.is_empty() { "Cell types" } else { &description.title }, subtitle);

    let n_maps =
        report.order.len().min(MOST_MAPS).min(MOST_MAP_PANELS / report.map.as_ref().map_or(1, TissueMap::n_panels));
    let thumbnails = Thumbnails::new(report.map.as_ref(), n_maps + 4 + extras::n_maps(report));
    headline(report, &mut page);
    overview(report, &mut page);
    composition(report, &mut page);
    each_type(report, &thumbnails, n_maps, &mut page);
    colocation(report, &mut page);
    uncertainty(report, &thumbnails, &mut page);
    quality(report, &thumbnails, &mut page);
    trust::resolution(report, &mut page);
    convergence(report, &mut page);
    extras::section(report, &thumbnails, &mut page);
    settings(report, description, &mut page);
    page
}

fn headline(report: &Report<'_>, page: &mut Page) {
    let (n_fitted, n_spots) = (report.fitted.len(), report.composition.status.len());
    let of_all = if n_fitted < n_spots { format!(", of {}", number(n_spots as f64)) } else { String::new() };
    let fitted = heading(&format!("{}s fitted{of_all}", report.noun()));
    let mut numbers =
        vec![(fitted.as_str(), number(n_fitted as f64)), ("Cell types", number(report.order.len() as f64))];
    numbers.extend(report.slides.map(|slides| ("Slides", number(slides.n_groups() as f64))));
    let cells = format!("Cells a {}, roughly", report.noun());
    if let Some(abundance) = report.composition.abundance.as_ref().filter(|_| n_fitted > 0) {
        numbers.push((&cells, number(abundance.values().as_slice().iter().sum::<f64>() / n_fitted as f64)));
    }
    numbers.append(&mut trust::headline(report));
    let warnings = || report.notes.iter().filter(|note| note.level == Level::Warning);
    numbers.push(("Converged", if report.convergence.converged { "Yes" } else { "No" }.into()));
    numbers.push(("Warnings", number(warnings().count() as f64)));
    page.numbers(&numbers).notes(warnings());
}

fn overview(report: &Report<'_>, page: &mut Page) {
    let Some(map) = &report.map else { return };
    let labels = report.dominant_categories();
    let mut caption =
        "The most abundant type in each spot. The legend gives the share of spots that each type leads.".to_owned();
    if let Some(slides) = report.slides {
        caption += " Each slide is scaled to fill its panel.";
        if slides.n_groups() > TissueMap::MOST_PANELS {
            caption += &format!(" Maps show only the first {} slides.", TissueMap::MOST_PANELS);
        }
    }
    let pies = report.pie_map().map(|pies| Figure::plot("The mixture in each spot", pies));
    page.section("Tissue").paragraph("Click any plot to enlarge it.");
    if map.n_spots() > MANY_SPOTS {
        let regions = map.with_size_limit((map.n_spots() / 32).max(4_000)).labels(&labels, &report.categories);
        let caption = "The type that leads the most spots in each small square. This shows regions, and hides scattered cells. The legend counts spots, as below.";
        page.figures([Figure::plot("Regions", regions).with_caption(caption)]);
    }
    page.figures([Figure::plot("Dominant type", map.labels(&labels, &report.categories)).with_caption(caption)])
        .figures(pies);
}

fn composition(report: &Report<'_>, page: &mut Page) {
    let (noun, shown) = (report.noun(), report.only_the_commonest(MOST_NAMED));
    let overall = Figure::plot("Overall", report.composition());
    let spread = report.bars_by_type(Unit::Share, |index| {
        let reached = report.composition.proportions.column(index).iter().filter(|&&share| share >= 0.1).count();
        (reached as f64 / report.fitted.len() as f64, None)
    });
    page.section("Composition").figures([
        overall.with_caption(format!("The mean proportion over the fitted {noun}s.{shown}")),
        Figure::plot("How widespread", spread)
            .with_caption(format!("The share of {noun}s where the type makes up 10% or more.")),
    ]);
    if let Some(plot) = report.composition_by_slide() {
        let is_cut = report.slides.is_some_and(|slides| slides.n_groups() > MOST_BARS);
        let caption = if is_cut { format!("Only the first {MOST_BARS} slides are shown.") } else { String::new() };
        page.figures([Figure::plot("By slide", plot).with_caption(caption)]);
    }
    if report.map.is_none() {
        page.figures(report.composition_by_spot().map(|plot| Figure::plot("By sample", plot)));
    }
}

fn each_type(report: &Report<'_>, thumbnails: &Thumbnails, n_maps: usize, page: &mut Page) {
    let mut text = match &thumbnails.0 {
        Some(_) => "The most abundant type comes first. Each map has its own colour scale.",
        // The bars by sample have already shown every number.
        None if report.fitted.len() < 20 => return,
        None => "How each type's proportion varies from sample to sample, the most abundant type first.",
    }
    .to_owned();
    if thumbnails.0.as_ref().is_some_and(TissueMap::merges_spots) {
        text += " Each pixel is the mean of neighbouring spots.";
    }
    if thumbnails.0.as_ref().is_some_and(|map| map.spots().any(|spot| !report.composition.status[spot].is_fitted())) {
        text += " Grey spots were not fitted.";
    }
    let figure = |(rank, &index): (usize, &usize)| {
        let values = report.where_fitted(&report.composition.proportions, index);
        Figure::plot(&report.composition.types()[index], thumbnails.draw(&values, Shading::SHARES, "Proportion"))
            .with_swatch(report.categories[rank.min(MOST_NAMED)].color)
            .with_caption(format!("{} on average", Unit::Share.write(report.means[index])))
    };
    let figures: Vec<Figure> = report.order[..n_maps].par_iter().enumerate().map(figure).collect();
    page.section("Each type").paragraph(&(text + &report.only_the_commonest(n_maps))).gallery(figures);
}

fn colocation(report: &Report<'_>, page: &mut Page) {
    let Some(colocation) = Colocation::of(report) else { return };
    page.section("Co-location").paragraph(&format!(
        "The correlation of each pair of types' proportions across {}. Proportions sum to 1, so abundant types tend \
         to look as if they avoided the others.{}",
        colocation.across,
        report.only_the_commonest(MOST_NAMED)
    ));
    let all =
        Figure::plot("All pairs", colocation.heatmap()).with_caption("Red pairs are found together, blue pairs apart.");
    let closest = colocation.closest_pairs().map(|plot| Figure::plot("Most often together", plot));
    page.figures([all].into_iter().chain(closest));
}

fn uncertainty(report: &Report<'_>, thumbnails: &Thumbnails, page: &mut Page) {
    page.section("Uncertainty");
    if let Some((intervals, by_type)) = report.composition.intervals.as_ref().zip(report.uncertainty()) {
        let noun = report.noun();
        let width = |(spot, rank): (usize, Option<usize>)| {
            let entry = rank.map(|rank| (spot, report.order[rank]));
            entry.map_or(f64::NAN, |entry| intervals.upper.values()[entry] - intervals.lower.values()[entry])
        };
        let widths: Vec<f64> = report.dominant_ranks().into_iter().enumerate().map(width).collect();
        let by_spot = thumbnails.widened().draw(&widths, Shading { ramp: Ramp::Warm, ..Shading::SHARES }, "Width");
        let typical = Unit::Share.write(mean(&widths, &report.fitted));
        page.figures([
            Figure::plot("By type", by_type).with_caption(format!(
                "The mean estimate and 90% interval in the tenth of the {noun}s where the type is highest. A whisker \
                 that reaches zero means that the type may be absent even there."
            )),
            Figure::plot(format!("By {noun}"), by_spot).with_caption(format!(
                "The width of the 90% interval of each {noun}'s dominant type: {typical} on average. Wider is less sure."
            )),
        ]);
    } else {
        page.paragraph("This method gives no intervals for its proportions.");
    }
    page.figures(trust::uncertainty(report));
}

fn quality(report: &Report<'_>, thumbnails: &Thumbnails, page: &mut Page) {
    let outcomes = [
        (Status::Fitted, "fitted"),
        (Status::NotConverged, "fitted without converging"),
        (Status::NoCounts, "with no count in the genes used"),
        (Status::FewCounts, "with too few counts"),
        (Status::Unexplained, "that no type explains"),
        (Status::OffTissue, "off the tissue"),
    ];
    let tally = |(status, outcome): (Status, &str)| {
        let count = report.composition.status.iter().filter(|&&other| other == status).count();
        (count > 0).then(|| format!("{} {outcome}", counted(count, report.noun())))
    };
    let tallies: Vec<String> = outcomes.into_iter().filter_map(tally).collect();
    page.section("Fit quality").paragraph(&(tallies.join("; ") + "."));
    let cells = report.composition.abundance.as_ref().map(|abundance| {
        let totals = abundance.values().column_sum().map(|cells| if cells > 0.0 { cells } else { f64::NAN });
        let plot = thumbnails.widened().draw(totals.as_slice(), Shading::default(), "Cells");
        Figure::plot(format!("Cells in each {}", report.noun()), plot)
            .with_caption("Estimated. It should follow the density of nuclei.")
    });
    trust::quality(report, thumbnails, cells, page);
}

fn convergence(report: &Report<'_>, page: &mut Page) {
    let (steps, trace) = (counted(report.convergence.steps, "step"), &report.convergence.trace);
    page.section("Convergence").paragraph(&match (report.convergence.converged, report.convergence.steps) {
        (true, 0) => "The fit has no steps to show.".into(),
        (true, _) => format!("The fit converged in {steps}."),
        (false, _) => format!("The fit stopped after {steps}, before its convergence test passed. Treat it with care."),
    });
    let whole = report.convergence().map(|plot| Figure::plot("The whole fit", plot).with_caption("Lower is better."));
    let end = (trace.len() >= 10).then(|| {
        Figure::plot("Its second half", trace_chart(&trace[trace.len() / 2..]))
            .with_caption("The same curve, magnified.")
    });
    page.figures(whole.into_iter().chain(end));
}

fn settings(report: &Report<'_>, description: &Description, page: &mut Page) {
    page.section("Method");
    if !description.citation.is_empty() {
        page.paragraph(&format!("Citation: {}", description.citation));
    }
    let table = |title, pairs: &[(String, String)]| {
        let rows: Vec<_> = pairs.iter().map(|(name, value)| vec![name.clone(), value.clone()]).collect();
        (!rows.is_empty()).then(|| Figure::table(title, &[], rows))
    };
    page.figures(table("Run", &description.facts).into_iter().chain(table("Settings", &description.settings)));
    page.notes(report.notes.iter().filter(|note| note.level == Level::Info));
}
