//! Results say when not to trust them, and defaults are safe.

use cellmosaic::checks::Verdict;
use cellmosaic::io::{read_frame, read_reference, read_spots, write_reference, write_spots};
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::{Counts, Groups, Level, Names, NoteKind, Reference, Spots};

use crate::Desk;

#[test]
fn every_result_has_checks_and_the_command_ends_with_the_verdict() {
    let desk = Desk::with_task();
    let (_, shown) =
        desk.succeed("deconvolve task/spots.h5ad --reference task/reference.h5ad --method rctd --out right");
    assert!(shown.lines().last().unwrap().starts_with("note: verdict: sound"), "{shown}");
    assert!(desk.text("right/run.json").contains(r#""verdict": "sound""#));
    let checks = read_frame(desk.path("right/checks.csv")).unwrap();
    assert_eq!(checks.rows(), desk.table("right/proportions.csv").columns());
    assert!(checks.numbers("reference_cells").unwrap().iter().all(|&cells| cells == 50.0));
    assert!(checks.numbers("reliability").unwrap().iter().all(|chance| (0.0..=1.0).contains(chance)));
    assert!(checks.numbers("reliability").unwrap().iter().sum::<f64>() > 2.0);

    let cells = read_reference(desk.path("task/reference.h5ad")).unwrap();
    let genes = Names::from_iter((0..150).map(|gene| &cells.counts().genes()[gene * 37 % 150]));
    let other =
        Reference::new(cells.counts().clone().renamed(cells.counts().rows(), genes).unwrap(), cells.labels().clone());
    write_reference(desk.path("other.h5ad"), &other.unwrap()).unwrap();
    let (_, shown) = desk.succeed("deconvolve task/spots.h5ad --reference other.h5ad --quiet --out wrong");
    assert!(shown.lines().last().unwrap().starts_with("warning: verdict: mismatch"), "{shown}");
    assert_eq!(desk.record("wrong").checks.unwrap().verdict, Verdict::Mismatch);
}

/// The task's slide, and the same without two genes of every five.
fn whole_and_short(desk: &Desk) -> [Spots; 2] {
    let whole = Spots::new(read_spots(desk.path("task/spots.h5ad")).unwrap().counts().clone());
    let kept = whole.counts().genes().iter().enumerate().filter(|(gene, _)| gene % 5 > 1).map(|(_, name)| name);
    let short = whole.only(whole.names(), Names::from_iter(kept)).unwrap();
    [whole, short]
}

fn distance(one: &DMatrix<f64>, first_row: usize, other: &DMatrix<f64>) -> f64 {
    (one.rows(first_row, other.nrows()) - other).norm() / (other.len() as f64).sqrt()
}

#[test]
fn genes_that_one_slide_lacks_are_not_zeros_and_cost_the_others_nothing() {
    let desk = Desk::with_task();
    let [whole, short] = whole_and_short(&desk);
    write_spots(desk.path("a.h5ad"), &whole).unwrap();
    write_spots(desk.path("b.h5ad"), &short).unwrap();
    let values = whole.counts().to_dense();
    let filled =
        DMatrix::from_fn(200, 150, |spot, gene| values[(spot / 2, gene)] * f64::from(spot % 2 == 0 || gene % 5 > 1));
    let joined = Spots::new(Counts::from_dense(&filled, Names::numbered("spot", 200), whole.counts().genes()).unwrap());
    let slides = Groups::from_labels((0..200).map(|spot| ["a", "b"][spot % 2]));
    write_spots(desk.path("outer.h5ad"), &joined.with_slides(slides).unwrap()).unwrap();

    for method in ["auto", "rctd", "cell2location", "stereoscope", "dwls", "spatial-dwls", "nnls", "rna-sieve"] {
        let fit = |spots: &str| {
            desk.succeed(&format!("deconvolve {spots} --reference task/reference.h5ad --method {method} --out result"));
            (desk.table("result/proportions.csv").into_values(), desk.record("result").notes)
        };
        let (alone, short_alone, (files, notes)) = (fit("a.h5ad").0, fit("b.h5ad").0, fit("a.h5ad b.h5ad"));
        assert!(notes.iter().any(|note| note.kind == NoteKind::GenesLeftOut && note.level == Level::Warning));
        assert!(distance(&files, 0, &alone) < 0.015, "{method}: {}", distance(&files, 0, &alone));
        let (found, by_itself) = (distance(&files, 100, &alone), distance(&short_alone, 0, &alone));
        assert!(found < by_itself + 0.02, "{method}: {found}, against {by_itself}");
        let in_order = Vec::from_iter((0..200).step_by(2).chain((1..200).step_by(2)));
        assert!(distance(&fit("outer.h5ad").0.select_rows(&in_order), 0, &files) < 0.015, "{method}");
    }
}

#[test]
fn a_prepared_study_keeps_the_genes_that_one_slide_lacks() {
    let desk = Desk::with_task();
    let [whole, short] = whole_and_short(&desk);
    write_spots(desk.path("a.h5ad"), &whole).unwrap();
    write_spots(desk.path("b.h5ad"), &short).unwrap();
    desk.succeed("deconvolve a.h5ad --reference task/reference.h5ad --out alone");
    desk.succeed("prepare a.h5ad b.h5ad --reference task/reference.h5ad --out prepared.h5ad");
    desk.succeed("deconvolve a.h5ad --prepared prepared.h5ad --out a");
    assert!(desk.rmse("alone/proportions.csv", "a") < 0.015);
    let (_, shown) = desk.succeed("deconvolve b.h5ad --prepared prepared.h5ad --out b");
    assert!(shown.contains("did not measure") && !shown.contains("not among those prepared"), "{shown}");
    desk.succeed("merge a b --out both");
    assert_eq!(desk.record("both").checks.unwrap().verdict, Verdict::Sound);
}

#[test]
fn a_method_that_cannot_be_split_is_not_prepared() {
    let prepare = "prepare task/spots.h5ad --reference task/reference.h5ad --method card --out prepared.h5ad";
    Desk::with_task().refuse(prepare, 1, &["card", "one fit", "rctd"]);
}

#[test]
fn types_of_under_25_cells_are_named() {
    let desk = Desk::with_task();
    let cells = read_reference(desk.path("task/reference.h5ad")).unwrap();
    let kept = cells
        .labels()
        .members()
        .into_iter()
        .zip([1, 2, 24, 25])
        .flat_map(|(members, most)| members.into_iter().take(most));
    let kept = Vec::from_iter(kept);
    let few = Reference::new(cells.counts().select_rows(&kept), cells.labels().select(&kept)).unwrap();
    write_reference(desk.path("few.h5ad"), &few).unwrap();
    desk.succeed("deconvolve task/spots.h5ad --reference few.h5ad --method nnls --out result");
    let notes = desk.record("result").notes;
    let note = notes.iter().find(|note| note.kind == NoteKind::WeakTypes).unwrap();
    assert_eq!((note.level, &note.subjects[..]), (Level::Warning, &cells.labels().names()[..3]));
}

#[test]
fn annotate_allows_for_the_platform_and_is_calibrated() {
    let desk = Desk::new();
    desk.succeed("simulate --spots 10 --genes 150 --types 6 --out task");
    let cells = read_reference(desk.path("task/reference.h5ad")).unwrap();
    let factor = |gene: usize| (3.0 * ((gene * 61 % 150) as f64 / 150.0 - 0.5)).exp() * 0.05;
    let values = cells.counts().to_dense().map_with_location(|_, gene, count| (count * factor(gene)).round());
    let seen = Counts::from_dense(&values, cells.counts().rows(), cells.counts().genes()).unwrap();
    write_spots(desk.path("cells.h5ad"), &Spots::new(seen)).unwrap();
    let judge = |flags: &str| {
        desk.succeed(&format!("annotate cells.h5ad --signatures task/signatures.csv {flags} --out types"));
        let labels = read_frame(desk.path("types/labels.csv")).unwrap().groups("cell_type").unwrap();
        let right = (0..labels.len()).filter(|&cell| labels.label(cell) == cells.labels().label(cell)).count();
        (right as f64 / labels.len() as f64, desk.table("types/cells.csv").values().column(0).mean())
    };
    let ((plain, _), (right, confidence)) = (judge("--no-adapt"), judge(""));
    assert!(
        right >= plain && (right - confidence).abs() < 0.05,
        "{right} right, {plain} without, sure of {confidence}"
    );
    let saved = cellmosaic::io::read_result(desk.path("types/result.h5ad")).unwrap();
    assert_eq!(saved.composition.types(), cells.labels().names());
    assert!(desk.text("types/report.html").contains("annotate"));
}

#[test]
fn another_species_is_named() {
    let desk = Desk::new();
    desk.write("mouse.csv", "spot,Cd3e,Ms4a1,Lyz2\na,30,10,5\nb,0,25,5\n");
    desk.succeed("deconvolve mouse.csv --signatures signatures.csv --out result");
    let reasons = desk.record("result").checks.unwrap().reasons;
    assert!(reasons.iter().any(|reason| reason.contains("mouse") && reason.contains("human")), "{reasons:?}");
    desk.write("ids.csv", "spot,ENSMUSG00000032093,ENSMUSG00000024673\ns1,30,10\ns2,0,25\n");
    desk.refuse("deconvolve ids.csv --signatures signatures.csv --out other", 1, &["mouse", "human"]);
}
