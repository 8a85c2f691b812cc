//! Whole pages, for usual and awkward fits.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::*;
use cellmosaic_report::*;

use crate::tissue::{fit, grid, noise, plots, positions, texts};

fn page(fit: &Fit<Vec<Output>>, positions: Option<&Positions>, slides: Option<&Groups>) -> String {
    Report::new(fit, Placement { positions, slides, y_axis: YAxis::Down }).unwrap().html(&Description::default())
}

fn labels(html: &str) -> Vec<String> {
    plots(html).iter().map(|plot| plot.root_element().attribute("aria-label").unwrap().to_owned()).collect()
}

fn table(rows: &Names, columns: impl Into<Names>) -> Table {
    let columns = columns.into();
    Table::new(DMatrix::from_fn(rows.len(), columns.len(), noise), rows, columns).unwrap()
}

#[test]
fn a_page_has_every_section_and_a_map_for_each_type() {
    let html = page(&fit(100, ["T", "B", "NK"], noise), Some(&grid(10)), None);
    for section in
        ["Tissue", "Composition", "Each type", "Co-location", "Uncertainty", "Fit quality", "Convergence", "Method"]
    {
        assert!(html.contains(&format!(">{section}</h2>")), "{section}");
    }
    let labels = labels(&html);
    assert!(
        ["T", "B", "NK", "Dominant type", "The mixture in each spot"]
            .iter()
            .all(|label| labels.contains(&label.to_string()))
    );
}

#[test]
fn names_stay_text() {
    let names = ["<script>", "L2/3 IT", "Müller, glia", "=1+1", "\"><img src=x>", "&amp; ]]>", "bell\u{7}"];
    let mut fit = fit(49, names, noise);
    fit.notes =
        vec![Note::warning(NoteKind::Unsuitable, names.concat()), Note::info(NoteKind::Summary, names.concat())];
    let (spots, slides) = (fit.composition.spots().clone(), Groups::from_labels(names.iter().cycle().take(49)));
    fit.extras = vec![
        Output::new("by_spot", "<script>", &table(&spots, names[..2].to_vec())),
        Output::new("by_type", "<script>", &table(&names.into(), names)),
        Output::new("listed", "<script>", &table(&names.into(), ["<script>", "<img src=x>"])),
        Output::new("labels", "<script>", OutputData::Labels(spots, slides.clone())),
    ];
    let (text, positions) = (names.concat(), grid(7));
    let pairs = vec![(text.clone(), text.clone())];
    let description = Description {
        title: text.clone(),
        method: text.clone(),
        citation: text,
        facts: pairs.clone(),
        settings: pairs,
    };
    for positions in [Some(&positions), None] {
        let report = Report::new(&fit, Placement { positions, slides: Some(&slides), y_axis: YAxis::Down }).unwrap();
        let html = report.html(&description);
        // The page's own: one for every page, and the explorer's with its data.
        let scripts = if positions.is_some() { 3 } else { 1 };
        assert_eq!([html.matches("<script").count(), html.matches("</script").count()], [scripts; 2]);
        assert!(!html.contains("<img") && plots(&html).len() > 10);
        let shown = texts(&report.composition().to_string());
        assert!(names[..6].iter().all(|name| shown.contains(&name.to_string())), "{shown:?}");
    }
}

#[test]
fn summaries_leave_out_unfitted_spots() {
    let fit = fit(4, ["T", "B"], |spot, kind| [[1.0, 0.0], [0.0, 0.0], [1.0, 1.0], [0.0, 0.0]][spot][kind]);
    let slides = Groups::from_labels(["left", "left", "right", "right"]);
    let report = Report::new(&fit, Placement { slides: Some(&slides), ..Placement::default() }).unwrap();
    assert!(texts(&report.composition().to_string()).ends_with(&["75%".into(), "25%".into()]));
    let by_slide = texts(&report.composition_by_slide().unwrap().to_string());
    assert_eq!(Vec::from_iter(by_slide.iter().filter(|text| text.contains(':'))), ["T: 100%", "T: 50%", "B: 50%"]);
}

#[test]
fn colocation_is_found_among_spots_and_among_their_neighbourhoods() {
    // A and B share the left half, and C has the right. On the large grid no spot holds both A and B.
    for side in [10, 160] {
        let weight = |spot: usize, kind: usize| match (spot % side < side / 2, side) {
            (false, _) => f64::from(kind == 2),
            (true, 10) => f64::from(kind < 2),
            (true, _) => f64::from(kind == spot % 2),
        };
        let (fit, positions) = (fit(side * side, ["A", "B", "C"], weight), grid(side));
        let report = Report::new(&fit, Placement { positions: Some(&positions), ..Placement::default() }).unwrap();
        let texts = texts(&report.colocation().unwrap().to_string());
        let entry = |pair| texts.iter().find_map(|text| text.strip_prefix(pair)?.replace('−', "-").parse::<f64>().ok());
        // Spot by spot, A and B would correlate at −1/3 on the large grid.
        assert!(entry("A × B: ").unwrap() > 0.8 && entry("A × C: ").unwrap() < -0.9, "{texts:?}");
    }
}

#[test]
fn awkward_fits_give_sound_pages() {
    let places: [&dyn Fn(usize) -> [f64; 2]; 5] = [
        &|_| [3.0, 3.0],
        &|spot| [spot as f64, 0.0],
        &|spot| [0.0, 1e-300 * spot as f64],
        &|spot| [noise(spot, 0), if spot == 0 { 1e9 } else { noise(spot, 1) }],
        &|spot| [f64::MAX * (2.0 * noise(spot, 0) - 1.0), f64::MIN * noise(spot, 1)],
    ];
    for (n_spots, n_types, scale) in
        [(1, 1, 1.0), (1, 5, 1.0), (2, 70, 1.0), (30, 3, 0.0), (30, 0, 1.0), (0, 3, 1.0), (21_000, 2, 1.0)]
    {
        let fit = fit(n_spots, Names::numbered("t", n_types), |spot, kind| scale * noise(spot, kind));
        for positions in places.iter().map(|place| Some(positions(n_spots, place))).chain([None]) {
            let html = page(&fit, positions.as_ref(), None);
            let plots = plots(&html);
            let values = plots.iter().flat_map(|plot| plot.descendants()).flat_map(|node| node.attributes());
            let mut values = values.filter(|attribute| attribute.name() != "href").map(|attribute| attribute.value());
            assert!(values.all(|value| !value.contains("NaN") && !value.contains("inf")), "{n_spots} × {n_types}");
            assert!(!plots.is_empty() && !html.contains("NaN%") && html.len() < 2_000_000, "{n_spots} × {n_types}");
        }
    }
}

#[test]
fn bulk_samples_get_bars_in_place_of_maps() {
    let labels = labels(&page(&fit(6, ["T", "B", "NK"], noise), None, None));
    assert!(labels.contains(&"By sample".into()) && !labels.contains(&"Dominant type".into()));
}

#[test]
fn extras_are_shown_by_their_shape() {
    let mut fit = fit(100, Names::numbered("t", 6), noise);
    let (spots, types, genes) = (fit.composition.spots(), fit.composition.types(), Names::numbered("g", 500));
    fit.extras = vec![
        Output::new("depth", "", &table(spots, ["depth"])),
        Output::new("weights", "", &table(spots, types)),
        Output::new("sensitivity", "", &table(&genes, ["mean"])),
        Output::new("confusion", "", &table(types, types)),
        Output::new("profiles", "", &table(&genes, types)),
        Output::new("dispersion", "How much counts vary.", 0.25),
    ];
    let html = page(&fit, Some(&grid(10)), None);
    let labels = labels(&html);
    for label in ["Depth", "Sensitivity", "Weights: mean over the spots", "Confusion"] {
        assert!(labels.contains(&label.into()), "{label}");
    }
    assert!(html.contains("<td>Dispersion</td><td>0.25</td>") && html.contains("the start of 500 rows and 6 columns"));
}

#[test]
fn what_says_how_far_to_trust_a_fit_has_its_own_place() {
    let mut fit = fit(100, ["T", "B", "NK"], noise);
    let (spots, types) = (fit.composition.spots(), fit.composition.types());
    let constant = |value| Table::new(DMatrix::from_element(100, 1, value), spots, ["value"]).unwrap();
    fit.extras = vec![
        Output::new("fit_score", "", &constant(0.9)).with_role(Role::FitScore),
        Output::new("unexplained", "", &constant(0.125)).with_role(Role::Unexplained),
        Output::new("unexplained_genes", "", &table(&["KRT8"].into(), ["excess_share", "fold"]))
            .with_role(Role::UnexplainedGenes),
        Output::new("presence", "", &table(spots, types)).with_role(Role::Presence),
        Output::new("confusable_pairs", "", &table(&["T | NK"].into(), ["correlation", "standard_error"]))
            .with_role(Role::ConfusablePairs),
        Output::new("self_test", "", &table(types, ["pearson", "rmse", "bias"])).with_role(Role::SelfTest),
    ];
    let html = page(&fit, Some(&grid(10)), None);
    for text in [
        "mean is 0.9.",
        "mean is 12.5%",
        ">KRT8<",
        "Very probably present",
        "<td>T | NK<",
        "1 pair of types",
        "Self-test",
    ] {
        assert!(html.contains(text), "{text}");
    }
    assert!(!html.contains("More results"));
}

#[test]
fn half_a_million_noisy_bins_stay_under_20_mb() {
    let mut fit = fit(707 * 707, Names::numbered("t", 36), noise);
    fit.extras.push(Output::new("markers", "", &fit.composition.proportions).with_role(Role::MarkerCounts));
    let html = page(&fit, Some(&grid(707)), None);
    assert!(html.len() < 20_000_000 && html.matches("<image").count() > 36, "{}", html.len());
}

#[test]
fn dozens_of_slides_stay_under_20_mb_on_any_number_of_threads() {
    let positions = positions(48_000, |spot| {
        [(spot % 40) as f64 + (spot / 40 % 2) as f64 / 2.0, (spot % 1_000 / 40) as f64 * 0.866]
    });
    let slides =
        Groups::from_codes((0..48_000).map(|spot| spot / 1_000).collect(), Names::numbered("slide ", 48)).unwrap();
    let fit = fit(48_000, Names::numbered("t", 50), noise);
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| page(&fit, Some(&positions), Some(&slides)))
    });
    assert!(one == three && one.len() < 20_000_000 && one.matches(">slide 47<").count() > 50, "{}", one.len());
}
