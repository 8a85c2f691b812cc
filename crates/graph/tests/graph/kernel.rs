use cellmosaic_core::Groups;
use cellmosaic_graph::GaussianKernel;
use nalgebra::DMatrix;

use crate::{on_threads, positions, uniform};

#[test]
fn the_kernel_matches_the_sum_over_all_pairs_of_a_slide() {
    for (dimensions, width) in [(2, 0.1), (2, 0.03), (3, 0.3)] {
        let (points, values) = (uniform(1001, dimensions, 1).add_scalar(7.0) * 30.0, uniform(1001, 5, 2));
        let slides =
            Groups::from_codes((0..1001).map(|spot| [0, 0, 1, 2][spot / 450 + spot / 1000]).collect(), ["a", "b", "c"])
                .unwrap();
        let mut exact = DMatrix::zeros(1001, 1001);
        for members in slides.members() {
            let slide = points.select_rows(&members);
            let sigma = width * slide.column_iter().map(|axis| axis.max() - axis.min()).fold(0.0, f64::max);
            for (&row, &column) in members.iter().flat_map(|row| members.iter().map(move |column| (row, column))) {
                let distance = points.row(row).metric_distance(&points.row(column));
                exact[(row, column)] = if row == column { 0.0 } else { (-0.5 * (distance / sigma).powi(2)).exp() };
            }
        }
        let kernel = GaussianKernel::new(&positions(&points), Some(&slides), width).unwrap();
        let (found, expected) = (on_threads(3, || kernel.times(&values)), &exact * &values);
        assert!((&found - &expected).amax() < 2e-7 * expected.amax(), "{dimensions} {width}");
        assert_eq!(found, on_threads(1, || kernel.times(&values)));
        assert!(kernel.degrees().iter().zip(&exact.column_sum()).all(|(found, sum)| (found - sum).abs() <= 1e-6 * sum));
        assert_eq!(kernel.degrees()[1000], 0.0);
    }
}

#[test]
fn spots_at_one_place_all_weigh_one() {
    let kernel = GaussianKernel::new(&positions(&DMatrix::zeros(900, 2)), None, 0.1).unwrap();
    assert!(kernel.degrees().iter().all(|degree| (degree - 899.0).abs() < 1e-9));
}
