//! The checks, on simulated tissues whose faults are known.

use cellmosaic_checks::{Checks, Unexplained, Verdict};
use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::rand::RngExt;
use cellmosaic_core::{Composition, Counts, Level, Names, Run, Shares, Signatures, Spots, Status, Table};
use cellmosaic_eval::{Simulation, Simulator, SyntheticCells};
use cellmosaic_numeric::stats::pearson;

fn signatures(seed: u64) -> Signatures {
    SyntheticCells { genes: 400, types: 6, ..Default::default() }.signatures(&Run::seeded(seed)).unwrap()
}

fn tissue(platform_effect: f64) -> Simulation {
    Simulator { spots: 400, platform_effect, ..Default::default() }.simulate(&signatures(1), &Run::default()).unwrap()
}

fn check(spots: &Spots, signatures: &Signatures, shares: &Table) -> Checks {
    let status = vec![Status::Fitted; spots.len()];
    let composition = Composition::new(shares.row_shares(), Shares::Cells, shares.row_shares(), status);
    Checks::new(spots, signatures, &composition).unwrap()
}

/// The same profiles on other genes, as the types of another organ have.
fn another_organ() -> Signatures {
    let known = signatures(2);
    let genes = Names::from_iter((0..400).map(|gene| &known.genes()[gene * 37 % 400]));
    Signatures::new(known.values().clone(), genes, known.types()).unwrap()
}

#[test]
fn another_platform_is_sound_and_another_organ_is_a_mismatch() {
    for platform_effect in [0.0, 0.8] {
        let Simulation { spots, truth, .. } = tissue(platform_effect);
        assert_eq!(check(&spots, &signatures(1), &truth).verdict, Verdict::Sound);
        let wrong = check(&spots, &another_organ(), &truth);
        assert_eq!((wrong.verdict, wrong.notes().last().unwrap().level), (Verdict::Mismatch, Level::Warning));
    }
}

#[test]
fn a_map_made_from_markers_that_are_only_noise_is_unreliable() {
    let (known, mut stream) = (signatures(1), Run::default().stream("noise", 0));
    let rates = known.values().column_mean();
    let values = DMatrix::from_fn(400, 400, |_, gene| {
        (0..20).filter(|_| stream.random_bool((rates[gene] / 200.0).min(0.9))).count() as f64
    });
    let spots = Spots::new(Counts::from_dense(&values, Names::numbered("spot", 400), known.genes()).unwrap());
    let leads = known.values().map_with_location(|gene, _, rate| f64::from(rate > 2.0 * rates[gene]));
    let map = Table::new((values * leads).add_scalar(1.0), spots.names(), known.types()).unwrap();
    let checks = check(&spots, &known, &map);
    assert!(checks.types.iter().all(|check| check.reliability < 0.5), "{:?}", checks.types);
    assert_ne!(checks.verdict, Verdict::Sound);
}

#[test]
fn a_type_with_a_scrambled_map_is_the_least_reliable() {
    let Simulation { spots, truth, .. } = tissue(0.3);
    let mut values = truth.values().clone();
    (0..400).for_each(|spot| values[(spot, 2)] = truth.values()[(spot * 37 % 400, 2)]);
    let checks = check(&spots, &signatures(1), &Table::new(values, truth.rows(), truth.columns()).unwrap());
    let least = checks.types.iter().min_by(|one, other| one.reliability.total_cmp(&other.reliability)).unwrap();
    assert!(least.name == truth.columns()[2] && least.reliability < 0.5, "{:?}", checks.types);
}

#[test]
fn types_that_differ_by_three_percent_are_confused() {
    let (Simulation { spots, truth, .. }, known) = (tissue(0.3), signatures(1));
    let twin = |gene: usize| known.values()[(gene, 0)] * (0.97 + 0.06 * (gene % 2) as f64);
    let values =
        DMatrix::from_fn(400, 7, |gene, column| if column < 6 { known.values()[(gene, column)] } else { twin(gene) });
    let types = Names::from_iter(known.types().iter().map(String::as_str).chain(["twin"]));
    let shares = Table::new(truth.values().clone().insert_column(6, 0.0), truth.rows(), &types).unwrap();
    let checks = check(&spots, &Signatures::new(values, known.genes(), &types).unwrap(), &shares);
    assert_eq!(checks.of_type("twin").unwrap().confused_with, [types[0].clone()]);
    assert_eq!(checks.types[0].confused_with, ["twin"]);
}

#[test]
fn a_few_spots_are_not_called_sound() {
    let Simulation { spots, truth, .. } = tissue(0.0);
    let few = spots.only(&spots.names()[..5], spots.counts().genes()).unwrap();
    assert_eq!(check(&few, &signatures(1), &truth.select_rows(&[0, 1, 2, 3, 4])).verdict, Verdict::Doubtful);
}

#[test]
fn a_study_is_a_mismatch_if_most_spots_are_and_sound_if_all_are() {
    let Simulation { spots, truth, .. } = tissue(0.3);
    let [right, wrong] = [signatures(1), another_organ()].map(|known| check(&spots, &known, &truth));
    let verdict = |second, spots| Checks::of_study(&[("a", 100, &right), ("b", spots, second)]).unwrap().verdict;
    let found = [verdict(&right, 50), verdict(&wrong, 50), verdict(&wrong, 150)];
    assert_eq!(found, [Verdict::Sound, Verdict::Doubtful, Verdict::Mismatch]);
}

#[test]
fn the_unexplained_share_finds_half_the_types_across_platforms_and_is_small_with_them_all() {
    let (Simulation { spots, truth, .. }, known) = (tissue(0.8), signatures(1));
    let (shares, run) = (truth.row_shares(), Run::default());
    let with_all = Unexplained::find(&spots, &known, &run).unwrap().shares.values().mean();
    let is_found = |&removed: &usize| {
        let rest =
            known.only_types(Names::from_iter(known.types().iter().filter(|name| **name != known.types()[removed])));
        let found = Unexplained::find(&spots, &rest.unwrap(), &run).unwrap().shares;
        pearson(found.column(0), shares.column(removed)) > 0.8 && found.values().mean() > 3.0 * with_all
    };
    let found = Vec::from_iter((0..6).filter(is_found));
    assert!(found.len() >= 3 && with_all < 0.005, "{found:?}, and {with_all} with all the types");
}
