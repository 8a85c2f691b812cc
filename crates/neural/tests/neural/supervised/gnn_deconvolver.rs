use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Error, Fit, Groups, LabelledSpots, Method, Names, Positions, Run, Scale, Shares, Sources};
use cellmosaic_core::{Spots, Table};
use cellmosaic_eval::{Simulator, SyntheticCells};
use cellmosaic_neural::{GnnDeconvolver, GnnDeconvolverExtras};

use super::{quick_gnn, reference, relative_error, slide};

fn located(spots: &Spots) -> Spots {
    let grid = DMatrix::from_fn(spots.len(), 2, |spot, axis| [spot % 70, spot / 70][axis] as f64);
    spots.clone().with_positions(&Positions::new(grid, spots.names()).unwrap()).unwrap()
}

fn notes(fit: &Fit<GnnDeconvolverExtras>) -> String {
    Vec::from_iter(fit.notes.iter().map(ToString::to_string)).join("\n")
}

#[test]
fn samples_may_differ_in_positions_genes_and_the_order_of_types() {
    let (first, second, query) = (slide(120, 1), slide(100, 2), slide(60, 0));
    let halves = Groups::from_labels((0..120).map(|spot| ["left", "right"][spot / 60]));
    let first = LabelledSpots::new(located(first.spots()).with_slides(halves).unwrap(), first.truth()).unwrap();
    let fewer_genes = second.spots().select(&Vec::from_iter(0..100), &Vec::from_iter((5..80).rev()));
    let second = LabelledSpots::new(fewer_genes, &second.truth().select_columns(&[3, 1, 0, 2])).unwrap();

    let fit = quick_gnn().fit_labelled(&located(query.spots()), &[first, second], &Run::default()).unwrap();
    assert!(relative_error(query.truth(), fit.proportions()) < 0.4);
    assert!(notes(&fit).contains("220 labelled spots; samples: 3") && notes(&fit).contains("genes used: 75"));
}

#[test]
fn labels_give_shares_of_cells_even_beside_relative_signatures() {
    let (query, signatures) = (slide(60, 0), reference().signatures().clone().with_scale(Scale::Relative));
    let sources = Sources::from(&signatures).with_labelled(slide(200, 1));
    let fit = quick_gnn().fit(query.spots(), sources, &Run::default()).unwrap();
    assert_eq!(fit.composition.shares_of, Shares::Cells);
    assert!(relative_error(query.truth(), fit.proportions()) < 0.4);
}

#[test]
fn validation_chooses_the_settings() {
    let settings =
        GnnDeconvolver { rates: vec![1e-7, 0.03], weight_decays: vec![100.0, 0.003], edges: false, ..quick_gnn() };
    let extras = settings.fit_labelled(slide(30, 0).spots(), &[slide(200, 1)], &Run::default()).unwrap().extras;
    assert_eq!((extras.trials.len(), extras.chosen), (4, extras.trials[3]));
    assert_eq!((extras.chosen.edge_share, extras.chosen.rate, extras.chosen.weight_decay), (0.0, 0.03, 0.003));
}

#[test]
fn edges_help_where_counts_are_few_and_tissue_is_smooth() {
    let signatures = SyntheticCells { genes: 60, types: 4, ..Default::default() }.signatures(&Run::seeded(1)).unwrap();
    let simulator = Simulator {
        spots: 400,
        counts_per_spot: Some(20.0),
        platform_effect: 0.0,
        abundance_noise: 0.1,
        ..Default::default()
    };
    let [known, query] = [1, 2].map(|seed| simulator.simulate(&signatures, &Run::seeded(seed)).unwrap());
    let labelled = [LabelledSpots::new(known.spots, &known.truth).unwrap()];
    let [with, without] = [true, false].map(|edges| {
        let settings = GnnDeconvolver { edges, spatial_weight: 5.0, ..quick_gnn() };
        relative_error(
            &query.truth,
            settings.fit_labelled(&query.spots, &labelled, &Run::default()).unwrap().proportions(),
        )
    });
    assert!(with < 0.95 * without, "{with} with edges, {without} without");
}

#[test]
fn the_original_network_learns_and_stops_when_its_patience_ends() {
    let query = slide(60, 0);
    let (rates, weight_decays) = (vec![0.005], vec![1e-4]);
    let settings = GnnDeconvolver { rates, weight_decays, width: 32, patience: Some(30), ..GnnDeconvolver::original() };
    let fit = settings.fit_labelled(query.spots(), &[slide(200, 1)], &Run::default()).unwrap();
    assert!(fit.extras.chosen.epochs < 2000 && relative_error(query.truth(), fit.proportions()) < 0.7);
}

#[test]
fn a_large_slide_is_predicted_in_strips_and_keeps_its_order() {
    let query = slide(4200, 0);
    let settings = GnnDeconvolver { edge_shares: vec![0.1], refit: false, ..quick_gnn() };
    let fit = settings.fit_labelled(&located(query.spots()), &[slide(200, 1)], &Run::default()).unwrap();
    assert!(relative_error(query.truth(), fit.proportions()) < 0.4);
}

#[test]
fn labelled_spots_that_cannot_teach_are_refused_with_the_cause() {
    let (query, good) = (slide(20, 0), slide(40, 1));
    let error = |labelled| {
        let sources = Sources::from(reference().signatures()).with_labelled(labelled);
        quick_gnn().fit(query.spots(), sources, &Run::default()).unwrap_err()
    };
    let relabelled = |values, types: &Names| {
        LabelledSpots::new(good.spots().clone(), &Table::new(values, good.spots().names(), types).unwrap()).unwrap()
    };
    let empty = relabelled(DMatrix::zeros(40, 4), good.truth().columns());
    assert!(error(empty).to_string().contains("only 0 labelled spots"));
    let other_types = relabelled(good.truth().values().clone(), &Names::numbered("other", 4));
    assert!(matches!(error(other_types), Error::UnknownName { .. }));
    let other_genes =
        good.spots().counts().clone().renamed(good.spots().names(), Names::numbered("other", 80)).unwrap();
    assert!(error(LabelledSpots::new(Spots::new(other_genes), good.truth()).unwrap()).to_string().contains("other0"));
}
