//! Results that say how far to trust a fit. They are known by name and shape, whichever method gives them.

use cellmosaic_core::{Output, OutputData, Table};

use super::{Report, Thumbnails, column, mean};
use crate::text::{counted, heading, number};
use crate::{Bar, Bars, Figure, Page, Ramp, Shading, Unit};

const FIT_SCORE: &str = "fit_score";
const UNEXPLAINED: &str = "unexplained";
const UNEXPLAINED_GENES: &str = "unexplained_genes";
const PRESENCE: &str = "presence";
const STANDARD_ERRORS: &str = "standard_errors";
const CONFUSABLE_PAIRS: &str = "confusable_pairs";
const SELF_TEST: &str = "self_test";

/// One number for each spot: its name, title and shading.
const BY_SPOT: [(&str, &str, Shading); 4] = [
    (FIT_SCORE, "Fit score", Shading { ramp: Ramp::Viridis, unit: Unit::Plain, range: None }),
    (UNEXPLAINED, "Unexplained share", Shading { ramp: Ramp::Warm, ..Shading::SHARES }),
    ("residuals", "Residuals", Shading { ramp: Ramp::Warm, ..Shading::SHARES }),
    ("log_error", "Log error", Shading { ramp: Ramp::Warm, unit: Unit::Plain, range: None }),
];

/// Whether `output` is one of those shown here.
pub(super) fn shows(report: &Report<'_>, output: &Output) -> bool {
    let OutputData::Table(table) = &output.data else { return false };
    let by_spot = || table.rows() == report.composition.spots();
    let has = |name| table.columns().position(name).is_some();
    match output.name {
        PRESENCE | STANDARD_ERRORS => table.columns() == report.composition.types() && by_spot(),
        UNEXPLAINED_GENES => has("excess_share"),
        SELF_TEST => has("pearson"),
        CONFUSABLE_PAIRS => has("correlation"),
        name => BY_SPOT.iter().any(|known| known.0 == name) && table.columns().len() == 1 && by_spot(),
    }
}

/// The table called `name`, and its description.
fn find<'a>(report: &'a Report<'_>, name: &str) -> Option<(&'a Table, &'static str)> {
    let output = report.outputs.iter().find(|output| output.name == name && shows(report, output))?;
    if let OutputData::Table(table) = &output.data { Some((table, output.description)) } else { None }
}

fn average(report: &Report<'_>, name: &str) -> Option<f64> {
    Some(mean(column(find(report, name)?.0, 0), &report.fitted))
}

pub(super) fn headline(report: &Report<'_>) -> Vec<(&'static str, String)> {
    let score = average(report, FIT_SCORE).map(|score| ("Mean fit score", format!("{score:.2}")));
    let unexplained = average(report, UNEXPLAINED).map(|share| ("RNA unexplained", Unit::Share.write(share)));
    score.into_iter().chain(unexplained).filter(|_| !report.fitted.is_empty()).collect()
}

/// What a method says of its uncertainty, other than intervals.
pub(super) fn uncertainty(report: &Report<'_>) -> impl Iterator<Item = Figure> {
    let errors = find(report, STANDARD_ERRORS).map(|(table, about)| {
        let bars = report.bars_by_type(Unit::Share, |index| (mean(column(table, index), &report.fitted), None));
        Figure::plot("Mean standard error", bars).with_caption(about)
    });
    let presence = find(report, PRESENCE).map(|(table, _)| {
        let share_above = |least: f64| {
            report.bars_by_type(Unit::Share, |index| {
                let count = column(table, index).iter().filter(|&&probability| probability >= least).count();
                (count as f64 / report.fitted.len() as f64, None)
            })
        };
        [("Surely present", 0.9), ("Probably present", 0.5)].map(|(title, least)| {
            let (noun, chance) = (report.noun(), Unit::Share.write(least));
            let caption =
                format!("The share of {noun}s that hold a cell of the type with a probability of {chance} or more.");
            Figure::plot(title, share_above(least)).with_caption(caption)
        })
    });
    presence.into_iter().flatten().chain(errors)
}

/// Adds how well each spot is fitted, and what is left over. `cells` goes with them.
pub(super) fn quality(report: &Report<'_>, thumbnails: &Thumbnails, cells: Option<Figure>, page: &mut Page) {
    let by_spot = |(name, title, shading): (&str, &str, Shading)| {
        let (table, about) = find(report, name)?;
        let typical = average(report, name)?;
        // Stretched over the whole ramp, a harmless few percent would look alarming.
        let range = (shading.unit == Unit::Share && typical < 0.1).then_some([0.0, 0.25]);
        let shading = Shading { range, ..shading };
        let plot = thumbnails.widened().draw(&report.where_fitted(table, 0), shading, title);
        Some(Figure::plot(title, plot).with_caption(format!("{about} The mean is {}.", shading.unit.write(typical))))
    };
    let [score, others @ ..] = BY_SPOT.map(by_spot);
    page.figures([score, cells].into_iter().chain(others).chain([unexplained_genes(report)]).flatten());
}

fn unexplained_genes(report: &Report<'_>) -> Option<Figure> {
    let (table, _) = find(report, UNEXPLAINED_GENES)?;
    let shares = column(table, table.columns().position("excess_share")?);
    let bar = |(gene, &share): (&String, &f64)| Bar { color: Ramp::Warm.at(0.6), ..Bar::new(gene, share) };
    let mut bars: Vec<Bar> = table.rows().iter().zip(shares).take(20).map(bar).collect();
    bars.sort_by(|first, second| second.value.total_cmp(&first.value));
    let caption = "Each gene's part of the unexplained RNA, beyond what known types account for. If they are markers of \
                   one cell type, add it to the reference. They mean little when little is unexplained.";
    Some(
        Figure::plot("Genes behind the unexplained share", Bars { bars, unit: Unit::Share }.svg())
            .with_caption(caption),
    )
}

/// Adds a section on which types these data can tell apart.
pub(super) fn resolution(report: &Report<'_>, page: &mut Page) {
    let (test, pairs) = (find(report, SELF_TEST), find(report, CONFUSABLE_PAIRS));
    if test.is_none() && pairs.is_none() {
        return;
    }
    let verdict = match pairs.map_or(0, |(table, _)| table.rows().len()) {
        0 => "No pair of types was found too alike to tell apart at this depth.".into(),
        count => format!("{} of types cannot be told apart well at this depth.", counted(count, "pair")),
    };
    let bars = test.map(|(table, about)| {
        let correlation = |index: usize| table.get(&report.composition.types()[index], "pearson").unwrap_or(f64::NAN);
        let bars = report.bars_by_type(Unit::Plain, |index| ((100.0 * correlation(index)).round() / 100.0, None));
        Figure::plot("Self-test: correlation with the truth", bars).with_caption(about)
    });
    let pairs = pairs.map(|(table, about)| {
        let caption =
            format!("{about} The correlation is that of their errors: near −1, what one gains the other loses.");
        listed("Types that are too alike", "Pair", table).with_caption(caption)
    });
    let scores = test.map(|(table, _)| {
        listed("Self-test: all scores", "Type", table)
            .with_caption("Errors are in proportions; a positive bias is an overestimate.")
    });
    page.section("Telling types apart").paragraph(&verdict).figures(pairs).figures(bars.into_iter().chain(scores));
}

fn listed(title: &str, corner: &str, table: &Table) -> Figure {
    let names: Vec<String> =
        table.columns().iter().map(|name| if name == "rmse" { "RMSE".into() } else { heading(name) }).collect();
    let header: Vec<&str> = [corner].into_iter().chain(names.iter().map(String::as_str)).collect();
    let row = |(row, name): (usize, &String)| {
        let numbers = (0..names.len()).map(|index| number((1e3 * column(table, index)[row]).round() / 1e3));
        [name.clone()].into_iter().chain(numbers).collect()
    };
    Figure::table(title, &header, table.rows().iter().enumerate().take(1_000).map(row).collect())
}
