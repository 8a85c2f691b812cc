//! Against Insitutype 2.0, on the simulated cells that `tests/golden/insitutype/README.md` describes.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Counts, Run, Signatures, Spots};
use cellmosaic_counts::typing::{Background, Context, Typing};
use cellmosaic_io::{read_frame, read_table};

fn golden(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/insitutype").join(file)
}

#[test]
fn typing_matches_insitutype() {
    let counts = read_table(golden("counts.csv.gz")).unwrap().transpose();
    let cells = Spots::new(Counts::from_dense(counts.values(), counts.rows(), counts.columns()).unwrap());
    let signatures = Signatures::from_table(read_table(golden("profiles.csv")).unwrap()).unwrap();
    let (known, calls) = (read_frame(golden("cells.csv")).unwrap(), read_frame(golden("calls.csv")).unwrap());
    let background = Background::NegativeMeans(known.numbers("neg_mean").unwrap());
    let context = Context { background, cohorts: Some(known.groups("cohort").unwrap()) };
    let typing = Typing { count_empty_cells: true, ..Typing::default() };
    let found = typing.annotate(&cells, &signatures, &context, &Run::default()).unwrap();

    assert!((found.log_likelihoods.values() - read_table(golden("loglik.csv")).unwrap().values()).amax() < 1e-8);
    assert_eq!(found.labels, calls.groups("type").unwrap());
    let (background, confidence) = (calls.numbers("background").unwrap(), calls.numbers("prob").unwrap());
    assert!((0..200).all(|cell| (found.background[cell] - background[cell]).abs() < 1e-8));
    // The original rounds to two decimals. It also gives the empty last cell a probability, where we give none.
    let with_prior = read_table(golden("loglik_with_prior.csv")).unwrap();
    for (cell, expected) in with_prior.values().row_iter().enumerate().take(199) {
        assert!((found.confidence[cell] - confidence[cell]).abs() < 0.01);
        let offsets = expected - found.probabilities.values().row(cell).map(f64::ln);
        assert!(offsets.max() - offsets.min() < 2.0 * 0.0051, "cell {cell}: {offsets}");
    }
}
