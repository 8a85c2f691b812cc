//! GNNDeconvolver, DSTG and Scaden. Their gradients are checked beside their networks.

mod gnn_deconvolver;
mod real;
mod scaden;

use cellmosaic_core::{DynMethod, Error, LabelledSpots, Method, Reference, Run, Sources, Table};
use cellmosaic_eval::mixtures::Mixtures;
use cellmosaic_eval::{Comparison, SyntheticCells};
use cellmosaic_neural::{Dstg, GnnDeconvolver, Scaden};
use cellmosaic_train::Training;

fn reference() -> Reference {
    let cells =
        SyntheticCells { genes: 80, types: 4, cells_per_type: 100, biological_variation: 0.1, ..Default::default() };
    cells.reference(&Run::seeded(1)).unwrap()
}

fn slide(spots: usize, seed: u64) -> LabelledSpots {
    Mixtures { spots, ..Default::default() }.draw(&reference(), &Run::seeded(100 + seed)).unwrap()
}

/// The error of `found`, as a share of that of guessing the true mean composition.
fn relative_error(truth: &Table, found: &Table) -> f64 {
    let comparison = Comparison::new(truth, found).unwrap();
    comparison.scores().rmse / comparison.constant_guess().scores().rmse
}

fn quick_gnn() -> GnnDeconvolver {
    GnnDeconvolver { width: 32, components: Some(20), mixtures: 400, epochs: 80, ..GnnDeconvolver::default() }
}

fn quick_scaden() -> Scaden {
    let training = Training { rate: 0.01, ..Scaden::default().training };
    Scaden { width: 32, mixtures: 1500, training, ..Scaden::default() }
}

fn methods() -> [Box<dyn DynMethod>; 3] {
    [Box::new(quick_gnn()), Box::new(Dstg::default()), Box::new(quick_scaden())]
}

#[test]
fn each_recovers_planted_mixtures_from_a_reference() {
    let slide = slide(120, 0);
    for method in methods() {
        let fit = method.fit_dyn(slide.spots(), &(&reference()).into(), &Run::default()).unwrap();
        let error = relative_error(slide.truth(), fit.proportions());
        // Half the error of the constant guess is three quarters of the variance explained.
        assert!(fit.convergence.converged && error < 0.5, "{}: {error}", method.name());
    }
}

#[test]
fn each_says_what_it_needs_beyond_signatures() {
    for method in methods() {
        let error = method.fit_dyn(slide(5, 0).spots(), &reference().signatures().into(), &Run::default()).unwrap_err();
        assert!(matches!(error, Error::MissingInput { needs, .. } if needs.contains("single cells")), "{error}");
    }
}

#[test]
fn a_diverging_run_is_an_error_that_names_its_method() {
    let rate = 1e30;
    let methods: [Box<dyn DynMethod>; 3] = [
        Box::new(GnnDeconvolver { rates: vec![rate], ..quick_gnn() }),
        Box::new(Dstg { rate, ..Dstg::default() }),
        Box::new(Scaden { training: Training { rate, ..Training::default() }, ..quick_scaden() }),
    ];
    for method in methods {
        let error = method.fit_dyn(slide(20, 0).spots(), &Sources::from(&reference()), &Run::default()).unwrap_err();
        assert!(matches!(error, Error::Diverged { method: name, .. } if name == method.name()), "{error}");
    }
}

#[test]
fn a_network_that_learned_nothing_is_not_called_converged() {
    let fit = Dstg { rate: 1e-9, epochs: 2, ..Dstg::default() }.fit(slide(20, 0).spots(), reference(), &Run::default());
    let fit = fit.unwrap();
    assert!(!fit.convergence.converged && fit.notes.iter().any(|note| note.message.contains("more epochs")));
}

#[test]
fn dstg_predicts_linked_and_isolated_spots() {
    let slide = slide(400, 0);
    let fit = Dstg { mixtures: 150, ..Dstg::default() }.fit(slide.spots(), reference(), &Run::default()).unwrap();
    let (linked, isolated): (Vec<usize>, Vec<usize>) =
        (0..400).partition(|&spot| fit.extras.links.values()[spot] > 0.0);
    assert!(fit.extras.links.values().max() <= 5.0);
    for spots in [linked, isolated] {
        let error = relative_error(&slide.truth().select_rows(&spots), fit.proportions());
        assert!(spots.len() > 10 && error < 0.6, "{error} on {} spots", spots.len());
    }
}
