//! Which spots of a file are one slide.

use cellmosaic_core::Run;
use cellmosaic_core::rand::RngExt;

use crate::{Scratch, read};

/// The number of slides in a table of 800 spots with these `headings`, whose labels and positions come from `spot`.
fn slides_among(headings: &str, mut spot: impl FnMut(usize) -> (String, [f64; 2])) -> usize {
    let line = |(row, (labels, [x, y])): (usize, (String, [f64; 2]))| format!("s{row},{labels},{x},{y},1\n");
    let lines = String::from_iter((0..800).map(|row| (row, spot(row))).map(line));
    read(Scratch::new().file("t.csv", format!("barcode,{headings},x,y,CD3E\n{lines}"))).spots.slides().n_groups()
}

/// Two arrays of 400 spots, 100 apart, of which the second is moved by `offset`.
fn on_arrays(row: usize, offset: [f64; 2]) -> [f64; 2] {
    let moved = (row / 400) as f64;
    [(row % 20) as f64 * 100.0 + moved * offset[0], (row % 400 / 20) as f64 * 100.0 + moved * offset[1]]
}

#[test]
fn groups_that_lie_over_one_another_are_slides() {
    for heading in ["orig.ident", "region", "library", "batch", "Donor ID", "anything"] {
        for (offset, slides) in [([0.0, 0.0], 2), ([50.0, 50.0], 2), ([1017.0, 31.0], 2), ([2000.0, 0.0], 1)] {
            let found = slides_among(heading, |row| (format!("g{}", row / 400), on_arrays(row, offset)));
            assert_eq!(found, slides, "{heading}, {offset:?}");
        }
    }
    let layered = |row: usize| (format!("L{},g{}", row % 400 / 100, row / 400), on_arrays(row, [17.0, 31.0]));
    assert_eq!(slides_among("region,donor", layered), 2);
}

#[test]
fn parts_of_one_slide_and_types_that_mingle_are_not() {
    let mut random = Run::seeded(3).stream("places", 0);
    let mut scattered = |heading, label: fn(usize, f64) -> usize| {
        slides_among(heading, |row| {
            let point: [f64; 2] = random.random();
            (format!("g{}", label(row, point[0])), point)
        })
    };
    assert_eq!(scattered("region", |_, x| (4.0 * x) as usize), 1);
    assert_eq!(scattered("cell_type", |row, _| row / 400), 1);
    assert_eq!(scattered("orig.ident", |row, _| row / 400), 2);
    let speckled = |row| (format!("g{}", random.random_range(0..5)), on_arrays(row, [2000.0, 0.0]));
    assert_eq!(slides_among("region", speckled), 1);
}
