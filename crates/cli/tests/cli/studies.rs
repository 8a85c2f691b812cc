//! Studies whose slides are prepared once and fitted apart.

use std::fs;

use cellmosaic::io::{Slide, read_sources, read_sources_record, read_spots, write_sources, write_spots};
use cellmosaic::nalgebra::Vector3;
use cellmosaic::numeric::stats::pearson;
use cellmosaic::pipeline::Prepared;
use cellmosaic::{Counts, Names, Spots};

use crate::Desk;

const SLIDES: [&str; 3] = ["a", "b", "c"];

/// Three slides with a strong platform effect, each rich in another type, and `samples.csv`.
fn study() -> Desk {
    let desk = Desk::new();
    desk.succeed("simulate --spots 300 --genes 120 --types 4 --marker-fold 20 --counts-per-spot 1500 --out task");
    let (spots, truth) = (read_spots(desk.path("task/spots.h5ad")).unwrap(), desk.table("task/truth.csv").row_shares());
    let mut left = Vec::from_iter(0..spots.len());
    for (cell_type, slide) in SLIDES.iter().enumerate() {
        left.sort_by(|&first, &second| {
            truth.values()[(second, cell_type)].total_cmp(&truth.values()[(first, cell_type)])
        });
        let part = spots.select(&Vec::from_iter(left.drain(..100)), &Vec::from_iter(0..120));
        write_spots(desk.path(&format!("{slide}.h5ad")), &part).unwrap();
    }
    desk.write("samples.csv", "sample,path\na,a.h5ad\nb,b.h5ad\nc,c.h5ad\n");
    desk
}

/// Fits each slide with `flags`, merges them, and gives the correlation with the result `joint`.
fn agreement(desk: &Desk, flags: &str) -> f64 {
    SLIDES.iter().for_each(|slide| _ = desk.succeed(&format!("deconvolve {slide}.h5ad {flags} --out {slide}")));
    desk.succeed("merge a b c --out merged");
    let [joint, merged] = ["joint", "merged"].map(|folder| desk.table(&format!("{folder}/proportions.csv")));
    assert_eq!(joint.rows(), merged.rows());
    pearson(joint.values().as_slice(), merged.values().as_slice())
}

fn splitting_changes_little(method: &str) {
    let (desk, flags) = (study(), format!("--reference task/reference.h5ad --method {method} --seed 3"));
    desk.succeed(&format!("deconvolve --samples samples.csv {flags} --out joint"));
    desk.succeed(&format!("prepare --samples samples.csv {flags} --out prepared.h5ad"));
    let (prepared, alone) = (agreement(&desk, "--prepared prepared.h5ad"), agreement(&desk, &flags));
    assert!(prepared > 0.99 && alone < prepared - 0.01, "{prepared} prepared, {alone} alone");
}

#[test]
fn auto_agrees_with_a_joint_run() {
    splitting_changes_little("auto");
}

#[test]
fn cell2location_agrees_with_a_joint_run() {
    splitting_changes_little("cell2location");
}

#[test]
fn rctd_agrees_with_a_joint_run() {
    splitting_changes_little("rctd");
}

#[test]
fn spatial_dwls_agrees_with_a_joint_run() {
    splitting_changes_little("spatial-dwls");
}

#[test]
fn stereoscope_agrees_with_a_joint_run() {
    splitting_changes_little("stereoscope");
}

/// Its spots are shallow and unevenly so, which makes `auto`'s prior matter.
#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn a_real_visium_slide_cut_in_three_agrees_with_a_joint_run() {
    let (desk, data) = (Desk::new(), std::env::var("CELLMOSAIC_DATA").expect("CELLMOSAIC_DATA is set"));
    fs::copy(format!("{data}/data/visium-lymph-node/reference.h5ad"), desk.path("reference.h5ad")).unwrap();
    let spots = read_spots(format!("{data}/data/visium-lymph-node/spots.h5ad")).unwrap();
    let (mut order, places) = (Vec::from_iter(0..spots.len()), spots.positions().unwrap().coordinates());
    order.sort_by(|&first, &second| places[(first, 0)].total_cmp(&places[(second, 0)]));
    for (slide, strip) in SLIDES.iter().zip(order.chunks(spots.len().div_ceil(3))) {
        let part = spots.select(strip, &Vec::from_iter(0..spots.counts().n_genes()));
        write_spots(desk.path(&format!("{slide}.h5ad")), &part).unwrap();
    }
    desk.succeed("deconvolve a.h5ad b.h5ad c.h5ad --reference reference.h5ad --out joint");
    desk.succeed("prepare a.h5ad b.h5ad c.h5ad --reference reference.h5ad --out prepared.h5ad");
    let correlation = agreement(&desk, "--prepared prepared.h5ad");
    assert!(correlation > 0.99, "{correlation}");
}

#[test]
fn a_sample_of_the_spots_stays_within_its_limit_and_serves() {
    let (desk, flags) = (study(), "--samples samples.csv --signatures task/signatures.csv --method rctd");
    desk.succeed(&format!("deconvolve {flags} --out joint"));
    let (_, shown) = desk.succeed(&format!("prepare {flags} --sample-spots 150 --out prepared.h5ad"));
    assert!(shown.contains("estimated from 150 spots, 50.0% of the study"), "{shown}");
    assert!(agreement(&desk, "--prepared prepared.h5ad") > 0.99);
}

#[test]
fn bad_slides_leave_no_trace_in_the_preparation() {
    let desk = study();
    let good = read_spots(desk.path("a.h5ad")).unwrap();
    let write = |name: &str, counts: Counts| write_spots(desk.path(name), &Spots::new(counts)).unwrap();
    let renamed = |genes: Names| good.counts().clone().renamed(good.names(), genes).unwrap();
    write("species.h5ad", renamed(Names::numbered("other", 120)));
    write("panel.h5ad", good.counts().select_genes(&[0, 1, 2, 3, 4]));
    write("shifted.h5ad", renamed(good.counts().genes().iter().cycle().skip(1).take(120).collect()));
    let whole = fs::read(desk.path("a.h5ad")).unwrap();
    desk.write("cut.h5ad", &whole[..whole.len() / 2]);
    let bad = ["species", "panel", "cut", "absent", "shifted"];

    let flags = "--reference task/reference.h5ad";
    desk.succeed(&format!("prepare --samples samples.csv {flags} --out clean.h5ad"));
    let paths = Vec::from_iter(bad.iter().chain(&SLIDES).map(|name| format!("{name}.h5ad"))).join(" ");
    let (_, shown) = desk.succeed(&format!("prepare {paths} {flags} --out prepared.h5ad"));
    let is_warned_of = |name: &&str| {
        shown
            .lines()
            .any(|line| line.starts_with("warning: ") && line.contains(&format!("the slide {name:?} is left out")))
    };
    assert!(bad.iter().all(is_warned_of), "{shown}");
    assert_eq!(Prepared::read(desk.path("prepared.h5ad")).unwrap().slides()[..], SLIDES);
    desk.succeed("deconvolve b.h5ad --prepared clean.h5ad --out clean");
    desk.succeed("deconvolve b.h5ad --prepared prepared.h5ad --out b");
    assert_eq!(desk.text("clean/proportions.csv"), desk.text("b/proportions.csv"));

    desk.refuse("deconvolve panel.h5ad --prepared prepared.h5ad --out bad", 1, &["panel.h5ad", "lacks 115 of the 120"]);
    let (_, shown) = desk.succeed("deconvolve shifted.h5ad --prepared prepared.h5ad --out bad");
    assert!(shown.contains("warning: the slide was not among those prepared"));
    desk.refuse(&format!("prepare cut.h5ad absent.h5ad {flags} --out none.h5ad"), 1, &["cut.h5ad"]);
    desk.refuse(&format!("prepare a.h5ad b.h5ad {flags} --out b.h5ad"), 1, &["b.h5ad", "input"]);
}

#[test]
fn a_prepared_study_has_one_set_of_genes_and_remembers_its_flags() {
    let desk = Desk::new();
    desk.write("fewer.csv", "spot,Ms4a1,Cd3e\nz,10,36\n");
    let flags = "--signatures signatures.csv --method nnls --cells-per-spot 5 --seed 7";
    desk.succeed(&format!("prepare spots.csv fewer.csv {flags} --out prepared.h5ad"));
    desk.succeed(&format!("deconvolve spots.csv fewer.csv {flags} --out joint"));
    for slide in ["spots", "fewer"] {
        desk.succeed(&format!("deconvolve {slide}.csv --prepared prepared.h5ad --out {slide}"));
    }
    desk.succeed("merge spots fewer --out merged");
    assert_eq!(desk.text("merged/proportions.csv"), desk.text("joint/proportions.csv"));
    let record = desk.record("fewer");
    assert_eq!((&record.method[..], record.seed, record.inputs["cells-per-spot"].as_f64()), ("nnls", 7, Some(5.0)));

    desk.succeed(&format!("prepare spots.csv {} --out other.h5ad", flags.replace("--seed 7", "--seed 8")));
    desk.succeed("deconvolve spots.csv --prepared other.h5ad --out other");
    desk.refuse("merge fewer other --out mixed", 1, &["different preparations"]);
    desk.refuse("merge fewer joint --out mixed", 1, &["only one", "prepared"]);
}

#[test]
fn stored_studies_of_every_format_open_and_give_the_same_answers() {
    let (desk, stored) = (Desk::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored"));
    let answers = [
        (1, "auto", [0.692, 0.071, 0.882]),
        (1, "cell2location", [0.514, 0.421, 0.568]),
        (1, "rctd", [0.709, 0.000, 1.000]),
        (1, "stereoscope", [0.803, 0.000, 1.000]),
        (2, "auto", [0.695, 0.070, 0.871]),
        (2, "cell2location", [0.534, 0.349, 0.606]),
        (2, "dwls", [0.713, 0.000, 0.996]),
        (2, "spatial-dwls", [0.713, 0.000, 1.000]),
        (3, "auto", [0.704, 0.009, 0.982]),
        (4, "auto", [0.698, 0.058, 0.891]),
        (4, "cell2location", [0.514, 0.421, 0.568]),
        (4, "rctd", [0.709, 0.000, 1.000]),
    ];
    for (format, method, shares) in answers {
        fs::copy(format!("{stored}/prepared-format-{format}-{method}.h5ad"), desk.path("prepared.h5ad")).unwrap();
        let (_, shown) = desk.succeed("deconvolve spots.csv --prepared prepared.h5ad --out result");
        assert!(!shown.contains("not among those prepared") && desk.record("result").method == method);
        let found = desk.table("result/proportions.csv");
        let gaps = found.values().column(found.columns().position("T").unwrap()) - Vector3::from(shares);
        // Room for another processor's rounding, and for cell2location's draws.
        assert!(gaps.amax() < 0.03, "{method}: {found:?}");
    }
}

#[test]
fn a_later_or_damaged_study_is_refused() {
    let desk = Desk::new();
    desk.succeed("prepare spots.csv --signatures signatures.csv --out prepared.h5ad");
    let path = desk.path("prepared.h5ad");
    let (sources, record) = (read_sources(&path).unwrap(), read_sources_record(&path).unwrap());
    let refused = |words| desk.refuse("deconvolve spots.csv --prepared prepared.h5ad --out result", 1, words);

    write_sources(&path, &sources, &record.replace("\"format_version\":4", "\"format_version\":999")).unwrap();
    refused(&["prepared.h5ad", "999"]);
    write_sources(&path, &sources, &record[..record.len() / 2]).unwrap();
    refused(&["prepared.h5ad", "damaged"]);
    write_sources(&path, &(&sources.signatures().select_types(&[1, 0])).into(), &record).unwrap();
    refused(&["not those that were written"]);
    desk.write("prepared.h5ad", crate::SIGNATURES);
    refused(&["not a prepared study"]);
}

#[test]
fn a_sample_sheet_is_read_as_a_spreadsheet_saves_it() {
    let desk = Desk::new();
    fs::create_dir(desk.path("lab")).unwrap();
    desk.write("lab/places.csv", "spot,x,y\na,0,0\nb,1,0\nc,0,1\n");
    let sheet =
        "\u{feff}Path;Donor;Sample ID;Positions\r\n../spots.csv;3;01;places.csv\r\n;;;\r\nmy run;4;Total;NA\r\n";
    desk.write("lab/sheet.csv", sheet);
    let slide =
        |name, path, donor: &str| Slide { columns: vec![("Donor".into(), donor.into())], ..Slide::new(name, path) };
    let first = Slide { positions: Some("lab/places.csv".into()), ..slide("01", "lab/../spots.csv", "3") };
    let (printed, shown) = desk.succeed("samples lab/sheet.csv --json");
    assert_eq!(printed.trim(), serde_json::to_string(&[first, slide("Total", "lab/my run", "4")]).unwrap());
    assert!(shown.contains("paths that do not exist: 1"));

    for (sheet, words) in [
        ("sample,path\na,one\nA,two\n", ["line 3", "on line 2 too"]),
        ("sample,path\na,one\nb,one\n", ["line 3", "list each slide once"]),
        ("sample,path\na,one\nb,\n", ["line 3", "no path"]),
        ("sample,where\na,one\n", ["no column \"path\"", "\"where\""]),
    ] {
        desk.write("sheet.csv", sheet);
        desk.refuse("samples sheet.csv", 1, &words);
    }
}

#[test]
fn writing_the_workflow_keeps_an_edited_file() {
    let desk = Desk::new();
    desk.write("config.yaml", "method: rctd\n");
    assert!(desk.succeed("workflow --out .").1.contains("config.yaml: it differs"));
    assert_eq!(desk.text("config.yaml"), "method: rctd\n");
    assert!(desk.text("Snakefile").contains("rule merge") && desk.path("profiles/slurm/config.yaml").exists());
}
