use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::rand::RngExt;
use cellmosaic_core::{Counts, Error, Groups, LocatedSpots, Names, Positions, Run, Spots};
use cellmosaic_eval::{Binned, PseudoSpots, Tiling};

/// Cells with one count each.
fn cells_at(points: &[[f64; 2]], slides: Groups) -> LocatedSpots {
    let names = Names::numbered("c", points.len());
    let counts = Counts::from_dense(&DMatrix::repeat(points.len(), 1, 1.0), &names, ["gene"]).unwrap();
    let positions = Positions::new(DMatrix::from_row_slice(points.len(), 2, points.as_flattened()), names).unwrap();
    Spots::new(counts).with_positions(&positions).unwrap().with_slides(slides).unwrap().located().unwrap()
}

fn bin(tiling: Tiling, points: &[[f64; 2]]) -> Result<Binned, Error> {
    let cells = cells_at(points, Groups::single("slide", points.len()));
    PseudoSpots::new(tiling).bin(&cells, &vec![Some("T"); points.len()], &Run::default())
}

#[test]
fn every_cell_goes_to_the_nearest_centre_and_no_count_is_lost() {
    let mut stream = Run::default().stream("points", 0);
    let points: Vec<[f64; 2]> = (0..2000).map(|_| [0; 2].map(|_| stream.random_range(-30.0..30.0))).collect();
    for tiling in [Tiling::Squares { size: 7.0 }, Tiling::Hexagons { size: 7.0 }] {
        let binned = bin(tiling, &points).unwrap();
        assert_eq!(binned.spots.counts().row_totals(), binned.truth.values().column_sum());
        assert_eq!(binned.truth.values().sum(), 2000.0);
        let centres = binned.spots.positions().unwrap().coordinates();
        for (point, spot) in points.iter().zip(&binned.spot_of_cell) {
            let distance = |spot| (centres[(spot, 0)] - point[0]).hypot(centres[(spot, 1)] - point[1]);
            assert!((0..centres.nrows()).all(|other| distance(spot.unwrap()) <= distance(other)));
        }
    }
}

#[test]
fn spatialctds_grid_puts_a_boundary_in_the_lower_tile() {
    let points = [[0.0, 0.0], [1094.4, 912.0], [1094.5, 912.5], [5472.0, 3648.0], [1.0, 1.0]];
    let fields = Groups::from_labels(["1", "1", "1", "1", "2"]);
    let tiling = Tiling::Fields { fields, grid: [5, 4], extent: Some([5472.0, 3648.0]) };
    let binned = bin(tiling.clone(), &points).unwrap();
    assert_eq!(binned.spots.names()[..], ["f1_x0_y0", "f1_x1_y1", "f1_x4_y3", "f2_x0_y0"]);
    assert_eq!(binned.spots.cells_per_spot().of(0), Some(2.0));
    assert!(binned.spots.positions().unwrap().coordinates()[(3, 0)] > 5472.0);
    assert!(matches!(bin(tiling, &[[6000.0, 0.0]; 5]), Err(Error::Value { .. })));
}

#[test]
fn a_field_without_an_extent_keeps_the_cells_on_its_far_edge() {
    let tiling = Tiling::Fields { fields: Groups::from_labels(["a", "a", "b"]), grid: [3, 3], extent: None };
    let binned = bin(tiling, &[[10.0, 10.0], [40.0, 70.0], [99.0, 99.0]]).unwrap();
    assert_eq!(binned.spots.names()[..], ["fa_x0_y0", "fa_x2_y2", "fb_x0_y0"]);
    assert_eq!(binned.spots.positions().unwrap().table().get("fa_x2_y2", "y"), Some(60.0));
}

#[test]
fn slides_stay_apart_and_unlabelled_cells_never_enter_the_truth() {
    let cells = cells_at(&[[1.0, 1.0]; 4], Groups::from_labels(["a", "a", "a", "b"]));
    let labels = [Some("T"), Some("B"), None, Some("T")];
    let plain = PseudoSpots::new(Tiling::Squares { size: 10.0 });
    let binned = plain.bin(&cells, &labels, &Run::default()).unwrap();
    assert_eq!(binned.spot_of_cell, [Some(0), Some(0), None, Some(1)]);

    let strict = PseudoSpots { least_cells: 2, count_unlabelled: true, ..plain };
    let binned = strict.bin(&cells, &labels, &Run::default()).unwrap();
    assert_eq!(binned.spot_of_cell, [Some(0), Some(0), Some(0), None]);
    assert_eq!((binned.spots.counts().row_totals()[0], binned.truth.values().sum()), (3.0, 2.0));
}

#[test]
fn a_size_that_makes_no_tiles_is_refused() {
    for size in [0.0, -1.0, f64::NAN, 1e-300] {
        assert!(matches!(bin(Tiling::Squares { size }, &[[1.0, 1.0]]), Err(Error::Setting { .. })));
    }
}
