use cellmosaic_core::{CellsPerSpot, Controls};

use super::*;
use crate::golden::{Golden, check_by_differences, matrix};

fn spots(golden: &Golden) -> Spots {
    Spots::new(golden.counts()).with_batches(golden.groups("batch")).unwrap()
}

fn signatures(golden: &Golden) -> nalgebra::DMatrix<f64> {
    matrix(&golden.0["inputs"]["signatures"]).transpose()
}

#[test]
fn densities_and_gradients_match_the_package() {
    for golden in ["spatial", "spatial_custom"].map(Golden::read) {
        let number = |name: &str| golden.0["inputs"]["hyper"][name].as_f64().unwrap();
        let settings = Cell2location {
            detection_alpha: number("detection_alpha"),
            types_per_spot: number("A_factors_per_location"),
            groups_per_spot: number("B_groups_per_location"),
            groups: number("n_groups") as usize,
            cells_mean_to_variance: number("N_cells_mean_var_ratio"),
            abundance_mean_to_variance: number("w_sf_mean_var_ratio"),
            schedule: Schedule::original(),
            ..Cell2location::default()
        };
        let spots = spots(&golden).with_cells_per_spot(CellsPerSpot::Mean(number("N_cells_per_location"))).unwrap();
        let model = Spatial::new(&settings, &spots, &signatures(&golden)).unwrap();
        assert_eq!(model.hierarchy.sites().len(), 17);
        golden.check(&model.hierarchy, &|draw| model.exact(draw, None));
    }
}

#[test]
fn geomx_gradients_match_finite_differences() {
    let golden = Golden::read("spatial");
    let nuclei = CellsPerSpot::Each([Some(30.0), None, Some(0.0), Some(8.0), Some(12.0), Some(90.0)].into());
    let probes = Controls::one_pool(golden.counts().select_genes(&[1, 2]), golden.counts().n_genes());
    let spots = spots(&golden).with_cells_per_spot(nuclei).unwrap().with_controls(probes).unwrap();
    let settings = Cell2location {
        groups: 3,
        detection_by_batch: true,
        detection_alpha_by_batch: [("1".into(), 200.0)].into(),
        ..Cell2location::geomx()
    };
    let model = Spatial::new(&settings, &spots, &signatures(&golden)).unwrap();
    let logs: Vec<f64> =
        model.hierarchy.start().iter().zip(0..).map(|(ln, at)| ln + 0.3 * f64::from(at).sin()).collect();
    check_by_differences(&logs, &|draw| model.exact(draw, None));
}
