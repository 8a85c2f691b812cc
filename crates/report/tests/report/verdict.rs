//! What a page says first, and how it marks the types in doubt.

use cellmosaic_checks::Checks;
use cellmosaic_core::{Note, NoteKind};
use cellmosaic_report::*;
use serde_json::json;

use crate::tissue::{fit, grid, noise, plots, texts};

const TYPES: [&str; 5] = ["Tcell", "Bcell", "Mast", "CD4", "CD8"];

/// Mast is unreliable, and CD4 and CD8 are confused.
fn checks(verdict: &str) -> Checks {
    let check = |name| {
        let partner = [("CD4", "CD8"), ("CD8", "CD4")].into_iter().filter(|pair| pair.0 == name).map(|pair| pair.1);
        json!({ "name": name, "mean_proportion": 0.2, "marker_agreement": 0.5, "reference_cells": null,
            "confused_with": Vec::from_iter(partner), "reliability": if name == "Mast" { 0.2 } else { 0.9 } })
    };
    let evidence = json!({ "marker_agreement": 0.5, "foreign_expression": 0.1 });
    serde_json::from_value(
        json!({ "verdict": verdict, "reasons": ["the reason"], "evidence": evidence, "checks": TYPES.map(check) }),
    )
    .unwrap()
}

/// CD4 and CD8 go together, and so do Tcell and Bcell.
fn page(checks: &Checks) -> String {
    let mut fit = fit(100, TYPES, |spot, kind| noise(spot, [0, 0, 1, 2, 2][kind]));
    fit.notes.push(Note::info(NoteKind::PlatformEffect, "another platform"));
    let positions = grid(10);
    let report = Report::new(&fit, Placement { positions: Some(&positions), ..Placement::default() }).unwrap();
    report
        .with_checks(checks)
        .with_source("atlas.h5ad")
        .html(&Description { method: "auto".into(), ..Description::default() })
}

#[test]
fn the_verdict_comes_first() {
    let html = page(&checks("sound"));
    let opening = html.split("<main>").nth(1).unwrap().split("</section>").next().unwrap();
    for words in [
        "Sound: the reference suits the slide, but some types are doubtful",
        "100 spots were fitted by the method auto with 5 cell types from atlas.h5ad.",
        "The reason.",
        "Do not rely on Mast:",
        "cannot tell CD4 from CD8",
        "Another platform.",
    ] {
        assert!(opening.contains(words), "{words}: {opening}");
    }
    assert!(!opening.contains("<figure") && !html.contains("<dd>"));
}

#[test]
fn a_doubtful_type_is_marked_in_every_plot() {
    for (verdict, doubtful) in [("sound", &TYPES[2..]), ("mismatch", &TYPES[..])] {
        let html = page(&checks(verdict));
        let shown = String::from_iter(
            plots(&html).iter().flat_map(|plot| texts(plot.input_text())).filter(|text| !text.contains('…')),
        );
        for name in TYPES {
            let (all, marked) = (shown.matches(name).count(), shown.matches(&format!("{name} (?)")).count());
            assert!(all > 10 && marked == if doubtful.contains(&name) { all } else { 0 }, "{name}: {marked} of {all}");
        }
    }
}

#[test]
fn types_that_cannot_be_told_apart_are_not_charted_as_neighbours() {
    let html = page(&checks("sound"));
    let chart = plots(&html).into_iter().find(|plot| plot.input_text().contains("Most often together")).unwrap();
    let pairs = Vec::from_iter(texts(chart.input_text()).into_iter().filter(|text| text.contains(" and ")));
    assert!(pairs.len() == 1 && pairs[0].contains("Tcell") && pairs[0].contains("Bcell"), "{pairs:?}");
}

#[test]
fn an_estimate_is_written_with_its_interval() {
    let bars = Bars { bars: vec![Bar { interval: Some([0.1, 0.4]), ..Bar::new("T", 0.25) }], unit: Unit::Share };
    assert_eq!(texts(&bars.svg().to_string()).last().unwrap(), "25% (10 to 40%)");
}
