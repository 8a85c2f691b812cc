//! Results that say how far to trust a fit. They are known by name and shape, whichever method gives them.

use cellmosaic_core::{Output, OutputData, Table};

use super::{Report, Thumbnails, column, extras, mean};
use crate::{Figure, Ramp, Shading, Unit};

const FIT_SCORE: &str = "fit_score";
const UNEXPLAINED: &str = "unexplained";
const UNEXPLAINED_GENES: &str = "unexplained_genes";
const PRESENCE: &str = "presence";
const CONFUSABLE_PAIRS: &str = "confusable_pairs";
const SELF_TEST: &str = "self_test";

/// Whether `output` is one of those shown here.
pub(super) fn shows(report: &Report<'_>, output: &Output) -> bool {
    let OutputData::Table(table) = &output.data else { return false };
    let by_spot = || table.rows() == report.composition.spots();
    match output.name {
        FIT_SCORE | UNEXPLAINED => table.columns().len() == 1 && by_spot(),
        PRESENCE => table.columns() == report.composition.types() && by_spot(),
        UNEXPLAINED_GENES | CONFUSABLE_PAIRS | SELF_TEST => !table.columns().is_empty(),
        _ => false,
    }
}

/// The table called `name`, and its description.
fn find<'a>(report: &'a Report<'_>, name: &str) -> Option<(&'a Table, &'static str)> {
    let output = report.outputs.iter().find(|output| output.name == name && shows(report, output))?;
    if let OutputData::Table(table) = &output.data { Some((table, output.description)) } else { None }
}

pub(super) fn headline(report: &Report<'_>) -> Option<(&'static str, String)> {
    let (table, _) = find(report, UNEXPLAINED)?;
    Some(("Unexplained by any type", Unit::Share.write(mean(column(table, 0), &report.fitted))))
}

pub(super) fn presence(report: &Report<'_>) -> Option<Figure> {
    let (table, _) = find(report, PRESENCE)?;
    let bars = report.bars_by_type(Unit::Share, |index| {
        let sure = column(table, index).iter().filter(|&&probability| probability >= 0.9).count();
        (sure as f64 / report.fitted.len() as f64, None)
    });
    let caption =
        format!("The share of {}s where the type is present with a probability of 90% or more.", report.noun());
    Some(Figure::plot("Surely present", bars).with_caption(caption))
}

pub(super) fn quality(report: &Report<'_>, thumbnails: &Thumbnails) -> Vec<Figure> {
    let by_spot = |name, title: &str, unit| {
        let (table, about) = find(report, name)?;
        let shading = Shading { ramp: Ramp::Warm, unit, range: None };
        Some(
            Figure::plot(title, thumbnails.widened().draw(&report.where_fitted(table, 0), shading, title))
                .with_caption(about),
        )
    };
    let listed =
        |name, title, corner| find(report, name).map(|(table, about)| extras::listing(title, about, corner, table, 60));
    let figures = [
        by_spot(FIT_SCORE, "Fit score", Unit::Plain),
        by_spot(UNEXPLAINED, "Unexplained share", Unit::Share),
        listed(UNEXPLAINED_GENES, "Genes behind the unexplained share", "Gene"),
        listed(CONFUSABLE_PAIRS, "Types that the data cannot tell apart", "Pair"),
        listed(SELF_TEST, "Self-test", "Type"),
    ];
    figures.into_iter().flatten().collect()
}
