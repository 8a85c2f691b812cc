//! Labelling clusters from marker lists.

use cellmosaic_core::{Counts, Groups, Names, Run};
use cellmosaic_normalize::OverRepresentation;
use nalgebra::DMatrix;
use rand::RngExt;

fn list(name: &str, genes: std::ops::Range<usize>) -> (String, Names) {
    (name.into(), genes.map(|gene| format!("g{gene}")).collect())
}

fn counts(values: &DMatrix<f64>) -> Counts {
    Counts::from_dense(values, Names::numbered("cell", values.nrows()), Names::numbered("g", values.ncols())).unwrap()
}

#[test]
fn scores_are_those_of_scipy() {
    // The top 5% of 2,000 genes are the first hundred.
    let cells = counts(&DMatrix::from_fn(1, 2000, |_, gene| (2000 - gene) as f64));
    let markers = [list("some", 96..136), list("all", 0..100), list("few", 99..1099), list("none", 100..120)];
    for (background, expected) in [
        (None, [0.865744698, 171.039834918, 0.000000000, 0.0]),
        (Some(20_000), [4.329494984, 272.025329332, 0.002545308, 0.0]),
    ] {
        let settings = OverRepresentation { background, ..OverRepresentation::default() };
        let found = settings.label(&cells, &Groups::single("0", 1), &markers, &Run::default()).unwrap();
        for (found, expected) in found.cell_scores.values().iter().zip(expected) {
            // Nine decimals were printed.
            assert!((found - expected).abs() < 1e-8, "{found} against {expected}");
        }
    }
}

#[test]
fn planted_types_are_named_and_the_rest_is_noted() {
    let mut stream = Run::default().stream("counts", 0);
    let mut count = |cell: usize, gene: usize| match cell % 4 {
        3 => 0.0,
        cluster => {
            f64::from(stream.random_range(0..3) + stream.random_range(0..6) * i32::from(gene / 8 == cluster % 2))
        }
    };
    let cells = counts(&DMatrix::from_fn(200, 150, &mut count));
    let clusters = Groups::from_labels((0..200).map(|cell| (cell % 4).to_string()));
    let markers = [list("B", 8..16), list("T", 0..8), list("other", 20..60), list("unmeasured", 147..160)];
    let label = |markers| OverRepresentation::default().label(&cells, &clusters, markers, &Run::default());

    let found = label(&markers).unwrap();
    assert_eq!([0, 1, 2, 3].map(|cell| found.labels.label(cell)), ["T", "B", "T", "undefined"]);
    assert_eq!(found.scores.values().shape(), (4, 3));
    let notes: String = found.notes.iter().map(ToString::to_string).collect();
    assert!(["10 (\"g150\"", "\"unmeasured\"", "(\"3\")"].iter().all(|words| notes.contains(words)), "{notes}");
    assert!(label(&markers[3..]).unwrap_err().to_string().contains("least_markers"));
}
