//! Niches, and the layout of types.

use cellmosaic_compare::{Arrangement, Niches};
use cellmosaic_core::{Run, Status};
use cellmosaic_graph::Neighbours;
use nalgebra::DMatrix;

use crate::{Study, composition_of, normal};

#[test]
fn bands_become_niches_that_slides_share() {
    // The second slide has the bands the other way up.
    let band = |spot: usize| if spot < 900 { spot / 300 } else { 5 - spot / 300 };
    let mut study = Study::new(2, 30, 1, |spot, index| if index == band(spot) { 30.0 } else { 1.0 });
    study.composition.status[7] = Status::NoCounts;
    let found =
        Niches::default().find(&study.composition, &study.positions, Some(&study.slides), &Run::default()).unwrap();
    assert_eq!((found.composition.rows().len(), found.label(7)), (3, None));
    let agreeing = (0..1800).filter(|&spot| found.codes[spot] == found.codes[300 * band(spot) + 165]).count();
    assert!(agreeing > 1700, "{agreeing}");
    assert!(found.by_slide.values().iter().all(|share| (share - 1.0 / 3.0).abs() < 0.05));
}

#[test]
fn a_methods_own_smoothing_is_not_taken_for_patches() {
    let mut study = Study::new(1, 30, 2, |_, _| 1.0);
    let scattered = DMatrix::from_fn(900, 4, |_, _| normal(&mut study.stream).exp());
    let nearest = Neighbours::nearest(&study.positions, None, 8).unwrap();
    let smooth = |shares: &DMatrix<f64>| {
        composition_of(shares.map_with_location(|spot, index, own| {
            own + nearest.of(spot).iter().map(|&other| shares[(other as usize, index)]).sum::<f64>() / 4.0
        }))
    };
    let smoothed = smooth(&scattered);
    let z_scores = |composition, borrowed_from| {
        let found = Arrangement::new(composition, &study.positions, None, borrowed_from, &Run::default()).unwrap();
        Vec::from_iter(found.autocorrelation.iter().map(|found| found.moran.z_score))
    };
    assert!(z_scores(&smoothed, 0).iter().all(|&z| z > 10.0));
    assert!(z_scores(&smoothed, 8).iter().all(|&z| z < 3.0), "{:?}", z_scores(&smoothed, 8));
    let patchy = Study::new(1, 30, 2, |spot, index| if spot / 225 == index { 3.0 } else { 1.0 }).composition;
    let patchy = smooth(patchy.proportions.values());
    assert!(z_scores(&patchy, 8).iter().all(|&z| z > 5.0), "{:?}", z_scores(&patchy, 8));
}
