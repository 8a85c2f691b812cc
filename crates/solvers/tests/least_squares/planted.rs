//! Planted truth, optimality conditions, and what a spot's answer may depend on.

use cellmosaic_core::{DynMethod, Groups, Method, Run, Sources};
use cellmosaic_eval::{Simulator, SyntheticCells, score};
use cellmosaic_solvers::spatial_dwls::Clustering;
use cellmosaic_solvers::{Card, Dwls, GeneScaling, NmfReg, Nnls, Ols, SpatialDwls, Spotlight};

use crate::{solvers, tissue};

#[test]
fn planted_proportions_are_recovered() {
    // Spots and cells are deep enough that sampling noise cannot hide a bias.
    let (run, cells) = (
        Run::seeded(1),
        SyntheticCells {
            genes: 200,
            types: 5,
            cells_per_type: 20,
            counts_per_cell: 1e6,
            biological_variation: 0.02,
            marker_fold: 1.0,
        },
    );
    let signatures = cells.signatures(&run).unwrap();
    let simulator = Simulator { spots: 49, platform_effect: 0.0, counts_per_spot: Some(1e7), ..Default::default() };
    let tissue = simulator.simulate(&signatures, &run).unwrap();
    let sources = Sources::from(&cells.cells_of(&signatures, &run).unwrap().with_signatures(&signatures).unwrap());
    // Each is tested without the setting that biases it by design: enrichment, or smoothing.
    let unbiased: [(&dyn DynMethod, f64); 7] = [
        (&Ols::default(), 0.002),
        (&Nnls::default(), 0.002),
        (&Dwls::default(), 0.002),
        (&SpatialDwls { least_enrichment: -100.0, least_share: 0.0, ..SpatialDwls::default() }, 0.002),
        (&Card { tolerance: 1e-8, max_steps: 20_000, ..Card::default() }, 0.01),
        (&NmfReg { factors: Some(5), tolerance: 1e-7, max_steps: 2000, ..NmfReg::default() }, 0.05),
        (&Spotlight { smoothing: 0.0, ..Spotlight::default() }, 0.05),
    ];
    let error = |solver: &dyn DynMethod| {
        score(&tissue.truth, solver.fit_dyn(&tissue.spots, &sources, &run).unwrap().proportions()).unwrap().rmse
    };
    let errors = unbiased.map(|(solver, limit)| (solver.name(), error(solver), limit));
    assert!(errors.iter().all(|(_, error, limit)| error < limit), "{errors:?}");
}

#[test]
fn any_number_of_threads_gives_the_same_bytes() {
    let (tissue, reference) = tissue(800, 100, 4);
    for solver in solvers() {
        let fit_on = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| solver.fit_dyn(&tissue.spots, &Sources::from(&reference), &Run::default()).unwrap())
        };
        assert!(fit_on(1) == fit_on(3), "{}", solver.name());
    }
}

#[test]
fn least_squares_meets_its_optimality_conditions() {
    for (genes, types) in [(200, 3), (60, 12), (25, 20)] {
        let (tissue, _) = tissue(50, genes, types);
        let (counts, design, run) = (tissue.spots.counts().to_dense(), tissue.signatures.values(), Run::default());
        let gradients = |weights: &nalgebra::DMatrix<f64>| {
            (weights * design.transpose() - &counts) * design / (&counts * design).max()
        };
        let free = Ols::default().fit(&tissue.spots, &tissue.signatures, &run).unwrap().extras.coefficients;
        assert!(gradients(free.values()).amax() < 1e-10);
        let bounded = Nnls::default().fit(&tissue.spots, &tissue.signatures, &run).unwrap().extras.coefficients;
        assert!(bounded.values().zip_map(&gradients(bounded.values()), f64::min).amax() < 1e-10);
    }
}

#[test]
fn undampened_dwls_is_nnls() {
    let ((tissue, _), run) = (tissue(30, 100, 4), Run::default());
    let dwls = Dwls { select_markers: false, dampening: Some(1), ..Dwls::default() };
    let dwls = dwls.fit(&tissue.spots, &tissue.signatures, &run).unwrap();
    let nnls = Nnls::default().fit(&tissue.spots, &tissue.signatures, &run).unwrap();
    assert!((dwls.proportions().values() - nnls.proportions().values()).amax() < 1e-10);
}

#[test]
fn with_the_references_scaling_a_spot_does_not_depend_on_the_others() {
    let (tissue, reference) = tissue(40, 120, 4);
    let alone = tissue.spots.select(&[7], &Vec::from_iter(0..120));
    for scaling in [GeneScaling::Reference, GeneScaling::Slide] {
        let nmfreg = NmfReg { scaling, factors: Some(6), ..NmfReg::default() };
        for solver in [&nmfreg as &dyn DynMethod, &Spotlight { scaling, ..Spotlight::default() }] {
            let fit = |spots| solver.fit_dyn(spots, &Sources::from(&reference), &Run::default()).unwrap();
            let change = (fit(&tissue.spots).proportions().values().row(7) - fit(&alone).proportions().values()).amax();
            assert_eq!(change < 1e-12, scaling == GeneScaling::Reference, "{}", solver.name());
        }
    }
}

#[test]
fn nmfreg_calls_pure_cells_and_names_the_types_it_cannot_find() {
    let (_, reference) = tissue(4, 200, 4);
    let cells = cellmosaic_core::Spots::new(reference.counts().clone());
    let fit_with =
        |factors| NmfReg { factors: Some(factors), ..NmfReg::default() }.fit(&cells, &reference, &Run::default());
    let calls = fit_with(8).unwrap().extras.calls;
    let right = (0..calls.len()).filter(|&cell| calls.label(cell) == reference.labels().label(cell)).count();
    assert!(right >= calls.len() * 95 / 100, "{right}");
    assert!(fit_with(2).unwrap().notes.iter().any(|note| note.message.contains("won no factor")));
}

#[test]
fn spatial_dwls_takes_clusters_and_leaves_no_small_share_of_an_absent_type() {
    let (_, reference) = tissue(4, 200, 4);
    let (cells, run) = (cellmosaic_core::Spots::new(reference.counts().clone()), Run::default());
    let settings = SpatialDwls { least_share: 0.3, ..SpatialDwls::default() };
    let given = settings.fit_clusters(&cells, &reference, reference.labels(), &run).unwrap();
    let pure =
        (0..cells.len()).filter(|&cell| given.proportions().values()[(cell, reference.labels().codes()[cell])] == 1.0);
    assert!(pure.count() >= cells.len() * 95 / 100);

    let batched = cells.clone().with_batches(reference.labels().clone()).unwrap();
    assert!(
        given
            == SpatialDwls { clustering: Clustering::Batches, ..settings.clone() }
                .fit(&batched, &reference, &run)
                .unwrap()
    );
    let found = settings.fit(&cells, &reference, &run).unwrap().extras.clusters;
    let pairs = Groups::from_labels(
        (0..cells.len()).map(|cell| format!("{} {}", found.label(cell), reference.labels().label(cell))),
    );
    assert_eq!((found.n_groups(), pairs.n_groups()), (4, 4));
}
