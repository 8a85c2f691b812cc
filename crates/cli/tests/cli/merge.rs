//! Joining results, and refusing those that do not belong together.

use std::fs;

use cellmosaic::io::{read_frame, read_result};

use crate::Desk;

fn fit(desk: &Desk, flags: &str) {
    desk.succeed(&format!("deconvolve spots.csv --method nnls {flags}"));
}

#[test]
fn a_merge_holds_every_spot_under_its_slides_name() {
    let desk = Desk::new();
    desk.succeed("simulate --slides 2 --spots 36 --genes 80 --types 3 --visium --out home");
    let flags = "--signatures home/signatures.csv --method rctd --set mode=doublet";
    desk.succeed(&format!("deconvolve home/slide1 {flags} --out fits/left"));
    desk.succeed(&format!("deconvolve home/slide2 {flags} --slide-name <b>=right --out fits/other"));
    let (_, shown) = desk.succeed("merge fits/left fits/other/result.h5ad --colocation 2 --out both");
    assert!(shown.contains("warning: rctd adapted to each slide by itself"), "{shown}");

    let (merged, by_slide) = (desk.table("both/proportions.csv"), desk.table("both/composition_by_slide.csv"));
    assert_eq!(merged.rows().len(), 72);
    for (slide, folder) in [("left", "left"), ("<b>=right", "other")] {
        let own = desk.table(&format!("fits/{folder}/proportions.csv"));
        for spot in own.rows().iter() {
            assert_eq!(merged.get(&format!("{slide}_{spot}"), "type2").unwrap(), own.get(spot, "type2").unwrap());
        }
        assert!((by_slide.get(slide, "type2").unwrap() - own.values().column(1).mean()).abs() < 1e-6);
    }
    let saved = read_result(desk.path("both/result.h5ad")).unwrap();
    assert_eq!((saved.slides.unwrap().sizes(), saved.positions.unwrap().len()), (vec![36, 36], 72));
    assert!(saved.annotations.column("array_row").is_some());
    let extras = desk.record("both").extras;
    assert!(["weights", "spot_class", "colocation_types"].iter().all(|name| extras.contains_key(*name)));
    assert!(!extras.contains_key("platform_effect"), "each slide has its own");
    assert_eq!(read_frame(desk.path("both/extras/spot_class.csv")).unwrap().rows(), merged.rows());
    let page = desk.text("both/report.html");
    assert!(page.contains("By slide") && page.contains("&lt;b&gt;=right") && !page.contains("home/"));
}

#[test]
fn the_self_test_of_a_study_is_the_mean_of_its_slides() {
    let desk = Desk::new();
    fs::remove_file(desk.path("signatures.csv")).unwrap();
    desk.succeed("simulate --slides 2 --spots 36 --genes 80 --types 3 --visium --out .");
    for slide in ["slide1", "slide2"] {
        desk.succeed(&format!("deconvolve {slide} --signatures signatures.csv --out fits/{slide}"));
    }
    desk.succeed("merge fits/slide1 fits/slide2 --out both");
    let [first, second, both] = ["fits/slide1", "fits/slide2", "both"]
        .map(|folder| desk.table(&format!("{folder}/extras/self_test.csv")).get("type2", "rmse").unwrap());
    assert!(first != second && (both - (first + second) / 2.0).abs() < 1e-6);
    assert!(desk.text("both/report.html").contains("Telling types apart"));
}

#[test]
fn the_same_signatures_merge_in_any_order_and_spelling() {
    let desk = Desk::new();
    desk.write("turned.csv", "gene,B,T\nLyz,2,1\nCd3e,0,12\nMs4a1,10,0\n");
    fit(&desk, "--signatures signatures.csv --out one");
    fit(&desk, "--signatures turned.csv --out two");
    let (_, shown) = desk.succeed("merge one two --out both --quiet");
    assert!(
        shown.starts_with("warning: slide \"two\": by their genes' names") && shown.lines().count() == 1,
        "{shown}"
    );
    let merged = desk.table("both/proportions.csv");
    assert!((merged.get("one_a", "T").unwrap() - merged.get("two_a", "T").unwrap()).abs() < 1e-6);
}

#[test]
fn a_reference_and_its_table_of_signatures_are_the_same_signatures() {
    let desk = Desk::with_task();
    desk.succeed("signatures task/reference.h5ad --out means.csv");
    desk.succeed("deconvolve task/spots.h5ad --signatures means.csv -m nnls --out one");
    desk.succeed("deconvolve task/spots.h5ad --reference task/reference.h5ad -m nnls --out two");
    desk.succeed("merge one two --out both");
}

#[test]
fn results_that_do_not_belong_together_are_refused() {
    let desk = Desk::new();
    fit(&desk, "--signatures signatures.csv --out one");
    for signatures in ["gene,T,B\nCD3E,12,0\nMS4A1,0,10.1\nLYZ,1,2\n", "gene,T,NK\nCD3E,12,0\nMS4A1,0,10\nLYZ,1,2\n"] {
        // The name of the file stays the same.
        desk.write("signatures.csv", signatures);
        fit(&desk, "--signatures signatures.csv --out two");
        desk.refuse("merge one two --out both", 1, &["one and two", "different signatures"]);
        desk.refuse("merge one two --assume-same-signatures --out both", 1, &["different signatures"]);
    }
    desk.write("signatures.csv", crate::SIGNATURES);
    for (out, method) in [("three", "lognormal"), ("four", "lognormal --set background=2")] {
        desk.succeed(&format!("deconvolve spots.csv --signatures signatures.csv --method {method} --out {out}"));
    }
    desk.refuse("merge one three --out both", 1, &["nnls and lognormal"]);
    desk.refuse("merge three four --out both", 1, &["background is"]);
    desk.refuse("merge one ./one/result.h5ad --out both", 1, &["the same result"]);
    fit(&desk, "--signatures signatures.csv --slide-name one --out five");
    desk.refuse("merge one five --out both", 1, &["both slides are named \"one\""]);
    desk.refuse("merge one absent --out both", 1, &["absent", "no such folder"]);
    desk.refuse("merge one spots.csv --out both", 1, &["spots.csv"]);
    desk.refuse("merge one five --out one", 1, &["input"]);
}

#[test]
fn slides_on_other_genes_merge_with_a_warning() {
    let desk = Desk::new();
    fit(&desk, "--signatures signatures.csv --out one");
    desk.write("spots.csv", "spot,CD3E,MS4A1\na,30,10\n");
    fit(&desk, "--signatures signatures.csv --out two");
    assert!(desk.succeed("merge one two --out both").1.contains("warning: slides fitted on other genes"));
}

#[test]
fn a_result_with_no_fingerprints_merges_only_on_the_users_word() {
    let desk = Desk::new();
    fs::create_dir(desk.path("early")).unwrap();
    desk.write("early/result.h5ad", include_bytes!("../stored/result-without-fingerprints.h5ad"));
    fit(&desk, "--signatures signatures.csv --out late");
    desk.refuse("merge late early --out both", 1, &["early", "--assume-same-signatures"]);
    assert!(desk.succeed("merge late early --assume-same-signatures --out both").1.contains("assumed to match"));
    let merged = desk.table("both/proportions.csv");
    assert_eq!(merged.get("early_a", "T").unwrap(), merged.get("late_a", "T").unwrap());
}
