use cellmosaic_bayes::{Cell2location, Cell2locationExtras, Colocation, Density, Network, Schedule};
use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::*;

use crate::tissue::{GENES, cells, expected, rmse, sample, signatures};

fn slide(spots: usize) -> Spots {
    let cells = cells(spots);
    let mean = CellsPerSpot::Mean(cells.values().sum() / spots as f64);
    Spots::new(sample(&expected(&cells, &signatures(GENES)), "spot")).with_cells_per_spot(mean).unwrap()
}

fn fit(settings: &Cell2location, spots: &Spots) -> Fit<Cell2locationExtras> {
    settings.fit(spots, signatures(GENES), &Run::default()).unwrap()
}

/// Guessing the mean composition scores about 0.25, and the counting noise alone about 0.02.
const GOOD_RMSE: f64 = 0.04;

#[test]
fn it_recovers_planted_cells_and_says_how() {
    let fit = fit(&Cell2location::default(), &slide(100));
    assert!(rmse(fit.proportions(), &cells(100).row_shares()) < GOOD_RMSE);
    let (trace, abundance) = (&fit.convergence.trace, fit.composition.abundance.as_ref().unwrap().values());
    assert!(fit.convergence.converged && fit.convergence.steps < 3000 && trace[trace.len() - 1].1 < trace[0].1);
    assert!((abundance.sum() / cells(100).values().sum() - 1.0).abs() < 1e-9);
    assert!(
        fit.extras.abundance_q05.values() < abundance
            && fit.extras.abundance_q05.values() < fit.extras.abundance_q95.values()
    );
    assert!((fit.extras.posterior.get("w_sf").unwrap().mean() * fit.extras.cell_scale - abundance).amax() < 1e-9);
    assert_eq!(fit.extras.posterior.variables().len(), 17);
}

#[test]
fn expression_by_type_shares_out_the_counts() {
    let (spots, mut shared) = (slide(30), DMatrix::zeros(30, GENES));
    let extras = fit(&Cell2location::default(), &spots).extras;
    for (_, matrix) in extras.expression_by_type() {
        matrix.iter().for_each(|(&value, (spot, gene))| shared[(spot as usize, gene as usize)] += f64::from(value));
    }
    let counts = spots.counts().to_dense();
    assert!(shared <= counts.add_scalar(1e-3) && shared.sum() > 0.98 * counts.sum());
    assert!((extras.expected_counts(0).iter().sum::<f64>() / counts.row(0).sum() - 1.0).abs() < 0.1);
    assert_eq!(extras.expression_of("type1").unwrap(), extras.expression_by_type().nth(1).unwrap().1);
    assert!(extras.expression_of("type9").is_err());
}

#[test]
fn batches_of_different_depth_get_their_own_sensitivity() {
    let mut means = expected(&cells(100), &signatures(GENES));
    means.row_iter_mut().step_by(2).for_each(|mut row| row *= 4.0);
    let batches = Groups::from_labels((0..100).map(|spot| ["deep", "shallow"][spot % 2]));
    let known = CellsPerSpot::Each(cells(100).values().column_sum().iter().map(|&cells| Some(cells)).collect());
    let spots = Spots::new(sample(&means, "spot")).with_batches(batches).unwrap().with_cells_per_spot(known).unwrap();
    let fit = fit(&Cell2location::default(), &spots);
    let detection = fit.extras.posterior.get("detection_mean_y_e").unwrap().mean();
    assert!((detection[0] / detection[1] - 4.0).abs() < 0.8, "{detection}");
    assert!(rmse(fit.proportions(), &cells(100).row_shares()) < GOOD_RMSE);
}

#[test]
fn the_original_steps_reach_the_same_answer() {
    let schedule = Schedule { max_steps: 3000, rate: 0.01, ..Schedule::original() };
    let plain = fit(&Cell2location { schedule, ..Cell2location::default() }, &slide(50));
    assert_eq!(plain.convergence.steps, 3000);
    assert!(rmse(plain.proportions(), fit(&Cell2location::default(), &slide(50)).proportions()) < 0.02);
}

#[test]
fn a_fit_in_phases_is_right_and_the_same_on_any_threads() {
    let signatures = signatures(1500);
    let spots = Spots::new(sample(&(expected(&cells(100), &signatures) * 0.1), "spot"));
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Cell2location::default().fit(&spots, &signatures, &Run::seeded(3)).unwrap())
    };
    let fit = on(1);
    assert!(rmse(fit.proportions(), &cells(100).row_shares()) < GOOD_RMSE);
    assert!(fit == on(2));
}

#[test]
fn too_few_steps_are_reported_and_a_cancelled_run_stops() {
    let settings =
        Cell2location { schedule: Schedule { max_steps: 7, ..Schedule::default() }, ..Cell2location::default() };
    assert_eq!(fit(&settings, &slide(5)).composition.status, [Status::NotConverged; 5]);
    let run = Run::default();
    let canceller = run.canceller();
    let run = run.on_progress(move |at| {
        if at.done == 3 {
            canceller.cancel();
        }
    });
    assert!(matches!(settings.fit(&slide(5), signatures(GENES), &run), Err(Error::Cancelled)));
}

#[test]
fn the_geomx_model_takes_out_the_background_that_its_probes_measure() {
    let signal = expected(&cells(40), &signatures(GENES)) * 20.0;
    let background = signal.column_sum() * 0.004;
    let counts = sample(&signal.map_with_location(|spot, _, mean| mean + background[spot]), "spot");
    let probes = sample(&DMatrix::from_fn(40, 10, |spot, _| background[spot]), "spot");
    let missing = Cell2location::geomx().fit(&Spots::new(counts.clone()), signatures(GENES), &Run::default());
    assert!(matches!(missing, Err(Error::MissingInput { .. })));

    let spots = Spots::new(counts).with_controls(Controls::one_pool(probes, GENES)).unwrap();
    let error = |settings| rmse(fit(&settings, &spots).proportions(), &cells(40).row_shares());
    let (with_probes, without) = (error(Cell2location::geomx()), error(Cell2location::default()));
    assert!(with_probes < GOOD_RMSE, "{with_probes}, against {without} without the probes");
}

/// κ = scale · w.
struct Scaling {
    scale: f32,
}

impl Network for Scaling {
    fn forward(&mut self, abundance: &DMatrix<f32>) -> DMatrix<f32> {
        abundance * self.scale
    }

    fn backward(&mut self, kappa_gradient: &DMatrix<f32>) -> DMatrix<f32> {
        kappa_gradient * self.scale
    }

    fn step(&mut self, _: f32) {}
}

#[test]
fn gradients_pass_through_a_network() {
    let (matched, network) = (Matched::new(&slide(3), &signatures(GENES)).unwrap(), &mut Scaling { scale: 1.5 });
    let density = Density::new(&Cell2location::default(), &matched, Some(network)).unwrap();
    let gradient = density.evaluate(density.start(), Some(network)).unwrap().1;
    for at in density.variables().filter(|(name, _)| ["w_sf", "a_sf"].contains(name)).flat_map(|(_, range)| range) {
        let mut moved = |step: f64| {
            let mut logs = density.start().to_vec();
            logs[at] += step;
            density.evaluate(&logs, Some(network)).unwrap().0
        };
        // The network is in single precision.
        let expected = (moved(1e-3) - moved(-1e-3)) / 2e-3;
        assert!((gradient[at] - expected).abs() < 2e-3 * (1.0 + expected.abs()), "{} against {expected}", gradient[at]);
    }
    let fit = Cell2location::default().fit_with_network(
        "scaled",
        &Matched::new(&slide(60), &signatures(GENES)).unwrap(),
        network,
        &Run::default(),
    );
    assert!(rmse(fit.unwrap().proportions(), &cells(60).row_shares()) < GOOD_RMSE);
}

#[test]
fn colocation_finds_planted_groups_and_skips_empty_spots() {
    let loadings =
        cells(60).values().columns(0, 2).map_with_location(|spot, _, cells| if spot == 7 { 0.0 } else { cells });
    let abundance = loadings * DMatrix::from_row_slice(2, 4, &[4.0, 2.0, 0.0, 0.0, 0.0, 0.0, 1.0, 2.0]);
    let abundance = Table::new(abundance, Names::numbered("spot", 60), ["a", "b", "c", "d"]).unwrap();
    let found = Colocation { factors: 2, ..Colocation::default() }.fit(&abundance, &Run::default()).unwrap();
    let members = |factor| {
        String::from_iter(
            found.top_types(factor, 10).into_iter().filter(|(_, share)| *share > 0.9).map(|(name, _)| name),
        )
    };
    assert!(["ab", "ba"].contains(&&*members(0)) && ["cd", "dc"].contains(&&*members(1)), "{found:?}");
    assert!(found.stability.values().min() > 0.99 && found.loadings.values().row(7).sum() == 0.0);
    assert!((found.loadings.values().sum() / abundance.values().sum() - 1.0).abs() < 0.05);
}

#[test]
fn surroundings_stay_on_their_slide() {
    let places = Positions::new(DMatrix::from_fn(4, 2, |spot, _| spot as f64), Names::numbered("spot", 4)).unwrap();
    let spots =
        slide(4).with_positions(&places).unwrap().with_slides(Groups::from_labels(["a", "b", "a", "b"])).unwrap();
    let wider = Colocation::with_surroundings(&cells(4), &spots.located().unwrap(), 1).unwrap();
    assert_eq!(wider.get("spot1", "type3 nearby"), cells(4).get("spot3", "type3"));
}

#[test]
fn a_slide_of_nearly_one_type_is_not_taken_for_a_platform_effect() {
    let few = cells(100);
    let values = few.values().map_with_location(|_, kind, cells| if kind == 0 { 60.0 + 4.0 * cells } else { cells });
    let truth = Table::new(values, few.rows(), few.columns()).unwrap();
    let spots = Spots::new(sample(&expected(&truth, &signatures(GENES)), "spot"));
    let fit = fit(&Cell2location::default(), &spots.with_cells_per_spot(CellsPerSpot::Mean(75.0)).unwrap());
    assert!(rmse(fit.proportions(), &truth.row_shares()) < GOOD_RMSE, "{:?}", fit.composition.mean_proportions());
}
