//! The sections of a fit's page, in order.

use cellmosaic_core::Status;
use rayon::prelude::*;

use super::{
    Colocation, Description, MANY_SPOTS, MOST_NAMED, Report, Thumbnails, annotations, explorer, extras, mean,
    trace_chart, trust, verdict,
};
use crate::text::counted;
use crate::{Figure, Page, Ramp, Shading, TissueMap, Unit};

/// The most types that get a map, and the most panels in all those maps.
const MOST_MAPS: usize = 400;
const MOST_MAP_PANELS: usize = 4_000;
/// More pies would be too small to read on a page.
const MOST_PIES: usize = 1_500;
/// What a page may take. The map to explore gets what the plots leave.
const PAGE_BYTES: usize = 19_000_000;
/// What all the small maps may take together, when that map wants much and when it wants little.
const SMALL_MAP_BYTES: [usize; 2] = [3_500_000, 11_000_000];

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
    let subtitle = format!(
        "Each cell type's proportion of the {} in each {}, estimated by cellmosaic.",
        report.whole(),
        report.noun()
    );
    let title = if description.title.is_empty() { verdict::title(report) } else { description.title.clone() };
    let mut page = Page::new(title, subtitle);

    let n_maps =
        report.order.len().min(MOST_MAPS).min(MOST_MAP_PANELS / report.map.as_ref().map_or(1, TissueMap::n_panels));
    let n_small = if report.has_markers() { 2 * n_maps } else { n_maps } + 8 + 2 * extras::n_maps(report);
    let [least, most] = SMALL_MAP_BYTES;
    let small_bytes = (least + most).saturating_sub(explorer::wanted_bytes(report)).clamp(least, most);
    let thumbnails = Thumbnails::new(report.map.as_ref(), n_small, small_bytes);
    verdict::opening(report, description, &mut page);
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
    if let Some(map) = &report.map {
        page.set_explorer(explorer::json(report, map, PAGE_BYTES.saturating_sub(page.len()).max(PAGE_BYTES / 10)));
    }
    page
}

fn overview(report: &Report<'_>, page: &mut Page) {
    let Some(map) = &report.map else { return };
    page.section("Explore").explorer_frame();
    let mut caption =
        "The most abundant type in each spot. The legend gives the fraction of spots in which each type is dominant."
            .to_owned();
    if let Some(slides) = report.slides {
        caption += " Each slide is scaled to fill its panel.";
        if slides.n_groups() > TissueMap::MOST_PANELS {
            caption += &format!(" Maps show only the first {} slides.", TissueMap::MOST_PANELS);
        }
    }
    let regions = || {
        let (labels, coarse) = (report.dominant_categories(), map.with_size_limit((map.n_spots() / 32).max(4_000)));
        let caption = "The type that is dominant in the most spots in each small square. This shows regions, and \
                       hides scattered cells. The legend counts spots, as below.";
        Figure::plot("Regions", coarse.responsive(|map| map.labels(&labels, &report.categories))).with_caption(caption)
    };
    let (regions, dominant) = rayon::join(|| (map.n_spots() > MANY_SPOTS).then(regions), || report.dominant_map());
    let pies = (map.n_spots() <= MOST_PIES).then(|| report.pie_map());
    let image = map.has_image().then(|| map.responsive(|map| map.histology().expect("it has an image")));
    page.section("Tissue")
        .figures(image.map(|plot| Figure::plot("Histology", plot)))
        .figures(regions)
        .figures(dominant.map(|plot| Figure::plot("Dominant type", plot).with_caption(caption)))
        .figures(pies.flatten().map(|pies| Figure::plot("The mixture in each spot", pies)));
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
            .with_caption(format!("The fraction of {noun}s where the type makes up 10% or more.")),
    ]);
    annotations::groupings(report, page);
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
    if thumbnails.0.is_some() && report.has_markers() {
        text += " Beside each are the counts of its marker genes, as measured. A map that its markers do not follow is \
                 suspect; one that they do follow is not thereby proved, since the fit used them too.";
    }
    let figures = |(rank, &index): (usize, &usize)| {
        let plot = match &thumbnails.0 {
            Some(map) => report.draw_type(map, index),
            None => thumbnails.draw(
                &report.where_fitted(&report.composition.proportions, index),
                Shading::SHARES,
                "Proportion",
            ),
        };
        let (label, doubt) = (
            &report.labels[index],
            report.checks.and_then(|checks| verdict::doubt(checks, &report.composition.types()[index])),
        );
        let caption = format!("{} on average. {}", Unit::Share.write(report.means[index]), doubt.unwrap_or_default());
        let markers = thumbnails.0.as_ref().and_then(|map| report.draw_markers(map, index));
        let markers = markers
            .map(|plot| Figure::plot(format!("Markers of {label}"), plot).with_caption(report.marker_names(index)));
        [Figure::plot(label, plot).with_swatch(report.color(rank)).with_caption(caption)].into_iter().chain(markers)
    };
    let figures: Vec<Figure> = report.order[..n_maps].par_iter().enumerate().flat_map_iter(figures).collect();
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
    page.section("Uncertainty").figures(verdict::table(report));
    if let Some((widths, by_type)) = report.interval_widths().zip(report.uncertainty()) {
        let noun = report.noun();
        let by_spot = thumbnails.widened().draw(&widths, Shading { ramp: Ramp::Warm, ..Shading::SHARES }, "Width");
        let typical = Unit::Share.write(mean(&widths, &report.fitted));
        page.figures([
            Figure::plot("By type", by_type).with_caption(format!(
                "The mean estimate and 90% interval in the tenth of the {noun}s where the type is highest. A whisker \
                 that reaches zero means that the type may be absent even there."
            )),
            Figure::plot(format!("By {noun}"), by_spot).with_caption(format!(
                "The width of the 90% interval of each {noun}'s dominant type: {typical} on average. A wider \
                 interval means more uncertainty."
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
    trust::quality(report, thumbnails, page);
}

fn convergence(report: &Report<'_>, page: &mut Page) {
    let (steps, trace) = (counted(report.convergence.steps, "iteration"), &report.convergence.trace);
    page.section("Convergence").paragraph(&match (report.convergence.converged, report.convergence.steps) {
        (true, 0) => "The fit has no iterations to show.".into(),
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
    page.notes(report.notes.iter().filter(|note| !verdict::is_prominent(note)));
}
