//! Tests of the types' shares.

use cellmosaic_compare::{CompositionTest, Design, TypeChange};
use cellmosaic_core::Run;
use nalgebra::DMatrix;

use crate::{Study, composition_of, share_below};

fn rows(study: &Study, design: &Design) -> Vec<TypeChange> {
    CompositionTest::new(&study.composition, design, &Run::default()).unwrap().rows
}

#[test]
fn patches_and_donors_are_not_findings() {
    for (n_slides, side, design) in
        [(6, 8, Study::halves as fn(&Study) -> Design), (4, 8, Study::halves_of_each), (1, 20, Study::halves)]
    {
        let studies = (0..80).map(|seed| Study::new(n_slides, side, seed, |_, _| 1.0));
        let p_values = Vec::from_iter(studies.flat_map(|study| rows(&study, &design(&study))).map(|row| row.p));
        // Of 320 valid tests, a share of 0.05 ± 0.015.
        assert!((0.01..0.09).contains(&share_below(0.05, &p_values)), "{n_slides}: {}", share_below(0.05, &p_values));
    }
}

#[test]
fn a_type_that_grows_is_found_and_its_interval_agrees() {
    for (n_slides, side) in [(12, 16), (1, 40)] {
        let grows =
            |spot: usize, index: usize| if index == 0 && 2 * spot >= n_slides * side * side { 4.0 } else { 1.0 };
        let study = Study::new(n_slides, side, 1, grows);
        let rows = rows(&study, &study.halves());
        assert!(rows[0].log2_ratio > 0.6 && rows[0].q < 0.01, "{:?}", rows[0]);
        for row in rows {
            assert!(((row.mean_group / row.mean_versus).log2() - row.log2_ratio).abs() < 1e-12);
            assert_eq!(row.p < 0.05, row.interval[0] * row.interval[1] > 0.0);
        }
    }
}

#[test]
fn absent_and_constant_types_get_finite_rows() {
    for (n_slides, side) in [(4, 6), (1, 12)] {
        let mut study = Study::new(n_slides, side, 1, |_, _| 1.0);
        let weight = |spot: usize, index: usize| [0.0, 1.0, f64::from(spot >= 72), f64::from(spot < 72)][index];
        study.composition = composition_of(DMatrix::from_fn(144, 4, weight));
        let rows = rows(&study, &study.halves());
        assert!(rows.iter().all(|row| row.interval.iter().all(|end| end.is_finite()) && row.p > 0.0));
        assert_eq!([rows[0].p, rows[1].p, rows[0].log2_ratio], [1.0, 1.0, 0.0]);
        assert!(rows[2].log2_ratio > 10.0);
    }
}
