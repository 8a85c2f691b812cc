//! Results that say how far to trust a fit. They are known by their role, whichever method gives them.

use cellmosaic_core::{Output, Role, Table};

use super::{Report, Thumbnails, mean};
use crate::text::{counted, heading, number};
use crate::{Bar, Bars, Figure, Page, Ramp, Shading, Unit};

/// One number for each spot: its role, title and shading.
const BY_SPOT: [(Role, &str, Shading); 3] = [
    (Role::FitScore, "Fit score", Shading { ramp: Ramp::Viridis, unit: Unit::Plain, range: None }),
    (Role::Unexplained, "Unexplained fraction", Shading { ramp: Ramp::Warm, ..Shading::SHARES }),
    (Role::Misfit, "Residual error", Shading { ramp: Ramp::Warm, unit: Unit::Plain, range: None }),
];

/// Whether `output` is one of those shown here, and has the shape of its role.
pub(super) fn shows(report: &Report<'_>, output: &Output) -> bool {
    let Some((role, table)) = output.role.zip(output.table()) else { return false };
    let by_spot = || table.rows() == report.composition.spots();
    let has = |name| table.columns().position(name).is_some();
    match role {
        Role::Presence | Role::StandardErrors | Role::MarkerCounts => {
            table.columns() == report.composition.types() && by_spot()
        }
        Role::UnexplainedGenes => has("excess_share"),
        Role::SelfTest => has("pearson"),
        Role::ConfusablePairs => has("correlation"),
        role => BY_SPOT.iter().any(|known| known.0 == role) && table.columns().len() == 1 && by_spot(),
    }
}

/// The table with this role, and its description.
pub(super) fn find<'a>(report: &'a Report<'_>, role: Role) -> Option<(&'a Table, &'a str)> {
    let output = report.outputs.iter().find(|output| output.role == Some(role) && shows(report, output))?;
    Some((output.table()?, &output.description))
}

/// One number for each spot that says how well it is fitted.
pub(super) struct BySpot {
    pub(super) title: &'static str,
    pub(super) about: String,
    pub(super) values: Vec<f64>,
    pub(super) shading: Shading,
}

pub(super) fn by_spot(report: &Report<'_>) -> impl Iterator<Item = BySpot> {
    let of_role = |(role, title, shading): (Role, &'static str, Shading)| {
        let (table, about) = find(report, role)?;
        let typical = mean(table.column(0), &report.fitted);
        // Stretched over the whole ramp, a harmless few percent would look alarming.
        let range = (shading.unit == Unit::Share && typical < 0.1).then_some([0.0, 0.25]);
        let about = format!("{about} The mean is {}.", shading.unit.write(typical));
        Some(BySpot {
            title,
            about,
            values: report.where_fitted(table, 0).into(),
            shading: Shading { range, ..shading },
        })
    };
    let cells = report.composition.abundance.as_ref().map(|abundance| {
        let totals = abundance.row_sums(|_| 1.0);
        let totals = Vec::from_iter(totals.into_iter().map(|cells| if cells > 0.0 { cells } else { f64::NAN }));
        let typical = number(mean(&totals, &report.fitted));
        let about = format!("Estimated, at {typical} on average. It should follow the density of nuclei.");
        BySpot { title: "Number of cells", about, values: totals, shading: Shading::default() }
    });
    let [score, others @ ..] = BY_SPOT.map(of_role);
    [score, cells].into_iter().chain(others).flatten()
}

/// What a method says of its uncertainty, other than intervals.
pub(super) fn uncertainty(report: &Report<'_>) -> impl Iterator<Item = Figure> {
    let errors = find(report, Role::StandardErrors).map(|(table, about)| {
        let bars = report.bars_by_type(Unit::Share, |index| (mean(table.column(index), &report.fitted), None));
        Figure::plot("Mean standard error", bars).with_caption(about)
    });
    let presence = find(report, Role::Presence).map(|(table, _)| {
        let share_above = |least: f64| {
            report.bars_by_type(Unit::Share, |index| {
                let count = table.one_column(index).iter().filter(|&&probability| probability >= least).count();
                (count as f64 / report.fitted.len() as f64, None)
            })
        };
        [("Very probably present", 0.9), ("Probably present", 0.5)].map(|(title, least)| {
            let (noun, chance) = (report.noun(), Unit::Share.write(least));
            let caption =
                format!("The fraction of {noun}s that hold a cell of the type with a probability of {chance} or more.");
            Figure::plot(title, share_above(least)).with_caption(caption)
        })
    });
    presence.into_iter().flatten().chain(errors)
}

/// Adds how well each spot is fitted, and what is left over.
pub(super) fn quality(report: &Report<'_>, thumbnails: &Thumbnails, page: &mut Page) {
    let widened = thumbnails.widened();
    let figure = |BySpot { title, about, values, shading }| {
        Figure::plot(title, widened.draw(&values, shading, title)).with_caption(about)
    };
    page.figures(by_spot(report).map(figure).chain(unexplained_genes(report)));
}

fn unexplained_genes(report: &Report<'_>) -> Option<Figure> {
    let (table, _) = find(report, Role::UnexplainedGenes)?;
    let shares = table.column(table.columns().position("excess_share")?);
    let bar = |(gene, &share): (&String, &f64)| Bar { color: Ramp::Warm.at(0.6), ..Bar::new(gene, share) };
    let mut bars: Vec<Bar> = table.rows().iter().zip(shares).take(20).map(bar).collect();
    bars.sort_by(|first, second| second.value.total_cmp(&first.value));
    let caption = "Each gene's contribution to the unexplained RNA, beyond what known types account for. If they \
                   are markers of one cell type, add it to the reference. They mean little when little is \
                   unexplained.";
    Some(
        Figure::plot("Genes behind the unexplained fraction", Bars { bars, unit: Unit::Share }.svg())
            .with_caption(caption),
    )
}

/// Adds a section on which types these data can tell apart.
pub(super) fn resolution(report: &Report<'_>, page: &mut Page) {
    let (test, pairs) = (find(report, Role::SelfTest), find(report, Role::ConfusablePairs));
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
        listed(report, "Types that are too alike", "Pair", table).with_caption(caption)
    });
    let scores = test.map(|(table, _)| {
        listed(report, "Self-test: all scores", "Type", table)
            .with_caption("Errors are in proportions; a positive bias is an overestimate.")
    });
    page.section("Telling types apart").paragraph(&verdict).figures(pairs).figures(bars.into_iter().chain(scores));
}

fn listed(report: &Report<'_>, title: &str, corner: &str, table: &Table) -> Figure {
    let names: Vec<String> =
        table.columns().iter().map(|name| if name == "rmse" { "RMSE".into() } else { heading(name) }).collect();
    let header: Vec<&str> = [corner].into_iter().chain(names.iter().map(String::as_str)).collect();
    let row = |(row, name): (usize, &String)| {
        let numbers = (0..names.len()).map(|index| number((1e3 * table.column(index)[row]).round() / 1e3));
        [name.clone()].into_iter().chain(numbers).collect()
    };
    Figure::table(title, &header, report.marked(table.rows()).iter().enumerate().take(1_000).map(row).collect())
}
