use cellmosaic_core::Signatures;
use rand::RngExt;

use super::*;
use crate::testing::{counts, difference, records, table};

fn random(rows: usize, columns: usize, seed: u64) -> DMatrix<f64> {
    let mut stream = Run::seeded(seed).stream("test", 0);
    DMatrix::from_fn(rows, columns, |_, _| 100.0 * stream.random::<f64>().powi(4))
}

fn weights_at(signatures: &DMatrix<f64>, solution: &DVector<f64>, dampening: u32) -> DVector<f64> {
    let fitted = signatures * solution;
    fitted.map(|value| (fitted.max() / value).powi(2).min(2_f64.powi(dampening as i32 - 1)))
}

#[test]
fn a_solution_is_optimal_under_its_own_weights() {
    for seed in 0..20 {
        let (signatures, dampening) = (random(150, 2 + seed as usize % 6, seed), 1 + seed as u32 % 12);
        let mixture =
            &signatures * random(signatures.ncols(), 1, seed + 100).column(0) + random(150, 1, seed + 200) * 5.0;
        let problem = |_| Problem { mixture: mixture.clone(), dampening, allowed: None };
        let schedule = Schedule { absolute: 0.0, relative: 1e-12, longest_step: 1.0, max_steps: 1000 };
        let solved = Design::new(&signatures).solve(1, &problem, schedule, &Run::default()).unwrap().remove(0);
        assert!(solved.converged);
        let solution = DVector::from_vec(solved.weights);
        let weights = weights_at(&signatures, &solution, dampening);
        let scale = signatures.tr_mul(&mixture.component_mul(&weights)).max();
        let gradient = signatures.tr_mul(&(&signatures * &solution - &mixture).component_mul(&weights)) / scale;
        assert!(solution.zip_map(&gradient, f64::min).amax() < 1e-8);
    }
}

#[test]
fn scores_equal_those_of_refitting_every_subset() {
    let (signatures, subsets) = (random(60, 3, 1), Subsets::draw(60, 30, &Run::default()));
    let (design, mixture) = (Design::new(&signatures), signatures.column_sum() + random(60, 1, 2) * 0.1);
    let (start, scores) = (design.unweighted(&mixture), dampening::scores(&design, &mixture, &subsets));
    assert!(scores.len() > 5);
    for (dampening, score) in (1..).zip(scores) {
        let weights = weights_at(&signatures, &start, dampening);
        let refit = |subset| {
            let weighted = signatures
                .map_with_location(|gene, _, value| value * weights[gene] * f64::from(subsets.0[(gene, subset)]));
            let solution = weighted.tr_mul(&signatures).lu().solve(&weighted.tr_mul(&mixture)).unwrap();
            &solution * start.sum() / solution.sum()
        };
        let solutions = DMatrix::from_columns(&Vec::from_iter((0..30).map(refit)));
        assert!((solutions.column_variance().mean() * 30.0 / 29.0 / score - 1.0).abs() < 1e-8);
    }
}

fn published(file: &str) -> std::path::PathBuf {
    std::path::absolute(std::env::var("CELLMOSAIC_DATA").expect("CELLMOSAIC_DATA is set"))
        .unwrap()
        .join("golden/dwls")
        .join(file)
}

fn published_table(file: &str) -> Table {
    table(published(file))
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn the_published_results_are_reproduced() {
    let [signatures, bulk, settings, subsets, plain, dampened] = [
        "signature.csv.gz",
        "bulk.csv.gz",
        "dampening.csv",
        "subsets.csv.gz",
        "published_nnls.csv",
        "published_dwls.csv",
    ]
    .map(published_table);
    let (design, subsets) = (Design::new(signatures.values()), Subsets(subsets.values().map(|flag| flag > 0.0)));
    let scores = records(published("dampening_scores.csv"));
    for (sample, name) in bulk.columns().iter().enumerate() {
        let (mixture, dampening) = (bulk.values().column(sample).into_owned(), settings.get(name, "j").unwrap() as u32);
        let start = design.unweighted(&mixture);
        assert!((&start / start.sum() - plain.values().column(sample)).amax() < 1e-8);

        assert_eq!(dampening::choose(&design, &mixture, &subsets), dampening, "{name}");
        let expected = scores.iter().filter(|fields| fields[0] == *name).map(|fields| &fields[2]);
        for (found, expected) in dampening::scores(&design, &mixture, &subsets).into_iter().zip(expected) {
            assert!((found / expected.parse::<f64>().unwrap() - 1.0).abs() < 1e-6, "{name}: {found} {expected}");
        }

        let problem = |_| Problem { mixture: mixture.clone(), dampening, allowed: None };
        let schedule = Schedule { absolute: 0.01, relative: 0.0, longest_step: 0.2, max_steps: 1000 };
        let solved = design.solve(1, &problem, schedule, &Run::default()).unwrap().remove(0);
        assert_eq!(solved.steps as f64, settings.get(name, "iterations").unwrap());
        let weights = DVector::from_vec(solved.weights);
        assert!((&weights / weights.sum() - dampened.values().column(sample)).amax() < 1e-8);
    }
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn the_whole_method_is_close_to_the_published_results() {
    let table = published_table("signature.csv.gz");
    let signatures = Signatures::new(table.values().clone(), table.rows(), table.columns()).unwrap();
    let samples = Spots::new(counts(&published_table("bulk.csv.gz")));
    let fit = Dwls { select_markers: false, ..Dwls::default() }.fit(&samples, &signatures, &Run::default()).unwrap();
    // Other random subsets move the original's own answers by about this much.
    let difference = difference(fit.proportions(), &published_table("published_dwls.csv").transpose());
    assert!(difference < 0.1, "{difference}");
}
