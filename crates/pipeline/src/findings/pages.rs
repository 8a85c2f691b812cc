//! The reports of a comparison and of niches.

use cellmosaic_compare::{ExpressionTest, GeneChange, TypeChange};
use cellmosaic_core::Result;
use cellmosaic_report::{
    Bar, Bars, Category, Color, Figure, Heatmap, Page, Ramp, Shading, StackedBars, TissueMap, Unit,
};

use super::{Comparison, FoundNiches};

const LEVEL: f64 = 0.05;
/// The genes that are shown for each type, and for each comparison.
const MOST_GENES: [usize; 2] = [10, 60];

fn chance(value: f64) -> String {
    if value < 0.001 { format!("{value:.0e}") } else { format!("{value:.3}") }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub(super) fn of_comparison(found: &Comparison) -> String {
    let mut page = Page::new(&found.title, format!("Compared by {}", found.by));
    let types = found.composition.rows.iter().filter(|row| row.q < LEVEL).count();
    let mut numbers = vec![("Comparisons", found.composition.contrasts.len().to_string())];
    numbers.extend((!found.is_circular).then(|| ("Changes in proportion at q < 0.05", types.to_string())));
    if let Some(test) = &found.expression {
        numbers.push((
            "Changes in expression at q < 0.05",
            test.rows.iter().filter(|row| row.q < LEVEL).count().to_string(),
        ));
    }
    page.numbers(&numbers).notes(&found.notes).section("Composition").paragraph(
        "Proportions sum to one, so an increase in one type lowers all the others. A ratio says that a type is a \
         larger part of the tissue, not that it has more cells per unit area. When one type rises and the rest \
         fall alike, the rise is the likely cause.",
    );
    for (index, contrast) in found.composition.contrasts.iter().enumerate() {
        let mut rows = Vec::from_iter(found.composition.rows.iter().filter(|row| row.contrast == index));
        rows.sort_by(|one, other| other.log2_ratio.total_cmp(&one.log2_ratio));
        let bar = |row: &&TypeChange| Bar {
            color: if row.q < LEVEL || found.is_circular { Color::ACCENT } else { Color::OTHER },
            interval: (!found.is_circular).then_some(row.interval),
            ..Bar::new(&row.cell_type, row.log2_ratio)
        };
        let cells = |row: &&TypeChange| {
            let q = if found.is_circular { "circular".into() } else { chance(row.q) };
            vec![
                row.cell_type.clone(),
                percent(row.mean_group),
                percent(row.mean_versus),
                format!("{:.2}", row.log2_ratio),
                q,
            ]
        };
        let caption = match found.is_circular {
            true => "log2 ratio of the mean proportions.".into(),
            false => format!("log2 ratio with its 95% interval, {}. Grey is q ≥ 0.05.", contrast.replication),
        };
        let header = ["Type", &contrast.group, &contrast.versus, "log2 ratio", "q"];
        page.figures([
            Figure::plot(contrast.to_string(), Bars { bars: rows.iter().map(bar).collect(), unit: Unit::Plain }.svg())
                .with_caption(caption),
            Figure::table("Mean proportions", &header, rows.iter().map(cells).collect()),
        ]);
    }
    if let Some(test) = &found.expression {
        add_expression(&mut page, test);
    }
    page.finish()
}

fn add_expression(page: &mut Page, test: &ExpressionTest) {
    page.section("Expression within types").paragraph(
        "A gene is tested in a type only where that type's counts of it can be separated from those of the other \
         types. A pair in left_out.csv was not tested, and may still differ. Rates are counts per 10,000 counts of \
         the type.",
    );
    for (index, contrast) in test.contrasts.iter().enumerate() {
        let (mut tallies, mut shown) = (vec![[0_usize; 3]; test.types.len()], Vec::new());
        for row in test.rows.iter().filter(|row| row.contrast == index) {
            let [tested, higher, lower] = &mut tallies[row.cell_type];
            *tested += 1;
            if row.q < LEVEL {
                shown.extend((*higher + *lower < MOST_GENES[0]).then_some(row));
                *(if row.rate_group > row.rate_versus { higher } else { lower }) += 1;
            }
        }
        let tally = |(name, counts): (&String, &[usize; 3])| {
            [name.clone()].into_iter().chain(counts.map(|count| count.to_string())).collect()
        };
        let gene = |row: &GeneChange| {
            let change = format!("{:.2} ± {:.2}", row.log2_fold_change, row.standard_error);
            let rates = format!("{:.1} / {:.1}", row.rate_group, row.rate_versus);
            vec![test.types[row.cell_type].clone(), test.genes[row.gene].clone(), rates, change, chance(row.q)]
        };
        let genes = Vec::from_iter(shown.into_iter().take(MOST_GENES[1]).map(gene));
        let tallies = test.types.iter().zip(&tallies).map(tally).collect();
        let summary = Figure::table(contrast.to_string(), &["Type", "Genes tested", "Higher", "Lower"], tallies);
        let surest = (!genes.is_empty()).then(|| {
            Figure::table("Most significant changes", &["Type", "Gene", "Rates", "log2 fold change", "q"], genes)
                .with_caption("Up to ten for each type. All are in expression.csv.")
        });
        page.figures([summary.with_caption("Genes that change at q < 0.05.")].into_iter().chain(surest));
    }
}

pub(super) fn of_niches(found: &FoundNiches) -> Result<String> {
    let FoundNiches { niches, arrangement, notes, result, .. } = found;
    let map = TissueMap::of_spots(result.placement(), &result.composition.fitted_spots())?
        .with_histology(&result.histologies);
    let categories = Category::distinct(niches.composition.rows().iter());
    let mut page = Page::new(result.title(), "Neighbourhoods of similar composition");
    page.notes(notes).section("Niches").figures([Figure::plot("Map", map.labels(&niches.codes, &categories))]);
    let by_slide = (niches.by_slide.rows().len() > 1)
        .then(|| Figure::plot("On each slide", StackedBars::new(niches.by_slide.clone()).svg()));
    let made_of = Figure::plot("Composition of each niche", StackedBars::new(niches.composition.clone()).svg());
    page.figures(
        [made_of
            .with_caption("This is descriptive, not a test, since the niches were derived from these proportions.")]
        .into_iter()
        .chain(by_slide),
    );

    let types = result.composition.types().iter().zip(&arrangement.autocorrelation);
    let mut bars = Vec::from_iter(types.map(|(name, found)| Bar::new(name, found.moran.value)));
    bars.sort_by(|one, other| other.value.total_cmp(&one.value));
    let table = arrangement.enrichment.z_scores.clone();
    let largest = table.values().amax().clamp(3.0, 20.0).ceil();
    let shading = Shading { ramp: Ramp::Diverging, range: Some([-largest, largest]), ..Shading::default() };
    page.section("Spatial arrangement").figures([
        Figure::plot("Spatial autocorrelation", Bars { bars, unit: Unit::Plain }.svg())
            .with_caption("Moran's I of each type's proportion: 0 is scattered and 1 is smooth."),
        Figure::plot("Neighbourhood enrichment", Heatmap { table, shading }.svg())
            .with_caption("z-scores of pairs of dominant types, against labels shuffled within each slide."),
    ]);
    Ok(page.finish())
}
