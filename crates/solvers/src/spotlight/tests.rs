use super::*;
use crate::testing::{difference, markers, reference, spots, table};

/// The original stopped after 420 iterations.
fn original() -> Spotlight {
    Spotlight {
        markers: markers(),
        scaling: GeneScaling::Slide,
        tolerance: 0.0,
        max_steps: 420,
        ..Spotlight::default()
    }
}

#[test]
fn the_original_is_reproduced() {
    let fit = original().fit(&spots(), reference(), &Run::default()).unwrap();
    let expected = table("spotlight/proportions.csv");
    assert!(difference(fit.proportions(), &expected) < 1e-8);
    assert!(difference(&fit.extras.residuals, &expected.select_columns(&[5])) < 1e-8);
    assert!(difference(&fit.extras.gene_topics, &table("spotlight/w.csv")) < 1e-8);
    // These are stored to twelve digits, and reach a few hundred.
    assert!(difference(&fit.extras.cell_topics, &table("spotlight/h.csv")) < 1e-7);
    assert!(difference(&fit.extras.type_topics, &table("spotlight/type_topics.csv")) < 1e-7);
    assert!(difference(&fit.extras.spot_topics, &table("spotlight/spot_topics.csv")) < 1e-7);
}

#[test]
fn the_default_stopping_rule_is_close_to_the_original() {
    let settings = Spotlight { markers: markers(), scaling: GeneScaling::Slide, ..Spotlight::default() };
    let fit = settings.fit(&spots(), reference(), &Run::default()).unwrap();
    assert!(fit.convergence.converged);
    // A share may cross the threshold of 0.01.
    assert!(difference(fit.proportions(), &table("spotlight/proportions.csv")) < 0.011);
}

#[test]
fn cells_need_not_be_sorted_by_type() {
    let (sorted, order) = (reference(), Vec::from_iter((0..300).map(|cell| (cell * 7 + 299) % 300)));
    let cells = sorted.counts().select_rows(&order);
    let cells = cells.renamed(sorted.counts().rows(), sorted.counts().genes()).unwrap();
    let shuffled = Reference::new(cells, sorted.labels().select(&order)).unwrap();
    let fit = original().fit(&spots(), &shuffled, &Run::default()).unwrap();
    assert!(difference(fit.proportions(), &table("spotlight/proportions.csv")) < 1e-8);
}

#[test]
fn a_type_without_a_given_marker_is_named() {
    let mut settings = original();
    settings.markers.remove("typeC");
    assert!(settings.fit(&spots(), reference(), &Run::default()).unwrap_err().to_string().contains("typeC"));
}
