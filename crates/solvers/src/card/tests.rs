use cellmosaic_core::{Counts, Groups, Positions, Spots};

use super::*;
use crate::testing::{difference, markers, records, reference, spots, table};

const GRID: [f64; 7] = [0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99];

fn original(correlations: &[f64]) -> Card {
    Card { correlations: correlations.to_vec(), objective_tolerance: 1e-4, ..Card::default() }
}

/// Fits from a start that the original drew.
fn fit_from(settings: &Card, basis: &Table, start: &str) -> Model {
    let spots = spots();
    let counts: Counts = spots.counts().select_genes(&spots.counts().genes().locate(basis.rows(), "genes").unwrap());
    let kernel = GaussianKernel::new(spots.positions().unwrap(), None, settings.width).unwrap();
    let start = Model::new(basis.values(), table(start).into_values());
    Problem::new(settings, &counts, &kernel, (0..5).collect(), settings.free).best_fit(&start, &Run::default()).unwrap()
}

fn selected_basis() -> Table {
    let (basis, genes) = (table("card/basis.csv"), records("card/selected_genes.csv").concat());
    basis.select_rows(&basis.rows().locate(&genes.into(), "genes").unwrap())
}

fn proportions(model: &Model) -> Table {
    Table::new(model.abundances.clone(), spots().names(), Names::numbered("type", 5)).unwrap().row_shares()
}

fn assert_parameters(settings: &Card, basis: &Table, start: &str, expected: &str) {
    for (fields, correlation) in records(expected).iter().zip(GRID) {
        let row: Vec<f64> = fields[1..].iter().map(|field| field.parse().unwrap()).collect();
        let model = fit_from(&Card { correlations: vec![correlation], ..settings.clone() }, basis, start);
        assert!((model.objective - row[0]).abs() < 1e-5, "{correlation}: {} {}", model.objective, row[0]);
        let found = [model.noise_variance].into_iter().chain(model.spreads.iter().chain(&model.means).copied());
        assert!(found.zip(row.iter().skip(1)).all(|(found, expected)| (found - expected).abs() < 1e-8));
    }
}

fn default_fit(settings: &Card) -> Fit<CardExtras> {
    settings.fit(&spots().located().unwrap(), &reference(), &Run::default()).unwrap()
}

#[test]
fn the_fit_follows_the_original_from_its_start() {
    let first = fit_from(&Card { max_steps: 1, ..Card::default() }, &selected_basis(), "card/init_v.csv");
    assert!((first.abundances - table("card/v_after_1_iteration.csv").values()).amax() < 1e-8);
    let model = fit_from(&original(&GRID), &selected_basis(), "card/init_v.csv");
    assert_eq!((model.correlation, model.trace.len()), (0.99, 21));
    assert!((&model.abundances - table("card/v.csv").values()).amax() < 1e-8);
    assert!(difference(&proportions(&model), &table("card/proportions.csv")) < 1e-8);
    assert_parameters(&original(&GRID), &selected_basis(), "card/init_v.csv", "card/per_phi.csv");
}

#[test]
fn the_whole_method_agrees_with_the_original() {
    let fit = default_fit(&original(&[0.99]));
    assert!(difference(&fit.extras.basis, &selected_basis()) < 1e-12);
    // The original's own starts differ by 0.003, and it stops up to 0.029 short of convergence.
    assert!(difference(fit.proportions(), &table("card/proportions.csv")) < 0.01);
    assert!(difference(default_fit(&Card::default()).proportions(), &table("card/proportions.csv")) < 0.05);
}

#[test]
fn the_free_fit_follows_the_original_from_its_start() {
    let (settings, basis) = (Card { free: true, ..original(&GRID) }, table("card/free_init_u.csv"));
    let model = fit_from(&settings, &basis, "card/free_init_v.csv");
    assert_eq!(model.trace.len(), 23);
    assert!((&model.basis - table("card/free_u.csv").values()).amax() < 1e-8);
    assert!(difference(&proportions(&model), &table("card/free_proportions.csv")) < 1e-8);
    assert_parameters(&settings, &basis, "card/free_init_v.csv", "card/free_per_phi.csv");
}

#[test]
fn marker_lists_alone_find_each_type_under_its_name() {
    let in_capitals =
        |genes: std::collections::BTreeMap<String, f64>| genes.keys().map(|gene| gene.to_uppercase()).collect();
    let lists: Vec<(String, Names)> = markers().into_iter().map(|(name, genes)| (name, in_capitals(genes))).collect();
    let from_lists = Card::default().fit_markers(&spots().located().unwrap(), &lists, &Run::default()).unwrap();
    let truth = table("inputs/truth_cells.csv").row_shares();
    for fit in [from_lists, default_fit(&Card { free: true, ..Card::default() })] {
        assert_eq!(fit.composition.shares_of, cellmosaic_core::Shares::Rna);
        for (found, truth) in fit.proportions().values().column_iter().zip(truth.values().column_iter()) {
            assert!(cellmosaic_numeric::stats::pearson(found.as_slice(), truth.as_slice()) > 0.85);
        }
    }
}

#[test]
fn imputation_matches_the_original() {
    let model = fit_from(&original(&[0.99]), &selected_basis(), "card/init_v.csv");
    let field =
        Field { abundances: model.abundances, means: model.means, ..default_fit(&Card::default()).extras.field };
    let points = table("card/impute_coords.csv");
    let imputed = field.impute(&Positions::new(points.values().clone(), points.rows()).unwrap(), None).unwrap();
    assert!(difference(&imputed.proportions, &table("card/impute_proportions.csv")) < 1e-8);
    assert_eq!(
        imputed.expression().unwrap().values(),
        &cellmosaic_numeric::product(imputed.abundances.values(), &field.basis.values().transpose())
    );

    let far = field.impute(&Positions::new(nalgebra::dmatrix![1e6, 1e6], ["far"]).unwrap(), None).unwrap();
    assert_eq!(far.abundances.values().as_slice(), field.means.as_slice());
}

#[test]
fn the_grid_covers_each_slide_at_the_density_asked_for() {
    let halves = Groups::from_labels((0..208).map(|spot| if spot < 96 { "lower" } else { "upper" }));
    let spots: Spots = spots().with_slides(halves).unwrap();
    let settings = Card { imputed_per_spot: 4.0, ..Card::default() };
    let extras = settings.fit(&spots.located().unwrap(), &reference(), &Run::default()).unwrap().extras;
    let imputed = extras.imputed.unwrap();
    assert!((550..=900).contains(&imputed.positions.len()), "{}", imputed.positions.len());
    assert!(imputed.proportions.values().column_sum().add_scalar(-1.0).amax() < 1e-12);
    assert!(imputed.positions.names().position("upper_0").is_some());
    assert!(extras.field.impute(&imputed.positions, None).unwrap_err().to_string().contains("lower"));
}
