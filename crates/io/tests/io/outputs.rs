//! What is written comes back unchanged, and appears whole or not at all.

use std::fs;
use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::*;
use cellmosaic_io::{Error, *};

use crate::{Scratch, counts};

const AWKWARD: [&str; 9] =
    ["<script>", "L2/3 IT", "Müller, glia", "=1+1", "say \"hi\"; bye", "a//b", "_index", "T", "T/NK"];

fn shares(rows: usize) -> Table {
    let values = DMatrix::from_fn(rows, AWKWARD.len(), |row, column| ((row + column) % 5) as f64 / 16.0);
    Table::new(values, Names::numbered("@spot", rows), AWKWARD).unwrap()
}

fn listing(folder: &Path) -> Vec<String> {
    let mut names: Vec<String> =
        fs::read_dir(folder).unwrap().map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn tables_and_labels_round_trip_with_awkward_names() {
    let (scratch, table) = (Scratch::new(), shares(9000));
    let path = scratch.path("table.csv");
    write_table(&path, "spot", &table).unwrap();
    assert_eq!(read_table(&path).unwrap(), table);
    assert!(fs::read_to_string(&path).unwrap().contains(",'=1+1,"));

    let (rows, labels) = (Names::from(AWKWARD), Groups::from_labels(AWKWARD));
    write_labels(&path, "spot", &rows, &[("cell_type", &labels)]).unwrap();
    let frame = read_frame(&path).unwrap();
    assert_eq!((frame.rows(), &frame.groups("cell_type").unwrap()), (&rows, &labels));
}

#[test]
fn spots_and_references_round_trip() {
    let (scratch, counts) = (Scratch::new(), counts(18, 7));
    let halves = Groups::from_labels((0..18).map(|spot| if spot < 9 { "left" } else { "right" }));
    let positions = Positions::new(DMatrix::from_fn(18, 3, |spot, axis| (spot * axis) as f64 / 3.0), counts.rows());
    let spots = Spots::new(counts.clone()).with_positions(&positions.unwrap()).unwrap();
    let spots = spots.with_slides(halves.clone()).unwrap().with_tissue((0..18).map(|spot| spot > 1).collect()).unwrap();
    write_spots(scratch.path("spots.h5ad"), &spots).unwrap();
    assert_eq!(read_spots(scratch.path("spots.h5ad")).unwrap(), spots);

    let labels = Groups::from_labels(AWKWARD.iter().cycle().take(18));
    let reference = Reference::new(counts, labels).unwrap().with_batches(halves).unwrap();
    write_reference(scratch.path("cells.h5ad"), &reference).unwrap();
    let options = ReferenceOptions { batch_key: Some("batch".into()), ..ReferenceOptions::default() };
    let read = open(scratch.path("cells.h5ad")).unwrap().into_reference(&options).unwrap();
    assert_eq!(
        (read.counts(), read.labels(), read.batches()),
        (reference.counts(), reference.labels(), reference.batches())
    );
}

#[test]
fn a_result_round_trips_and_repeats_its_bytes() {
    let (scratch, table) = (Scratch::new(), shares(4));
    let status = vec![Status::Fitted, Status::NoCounts, Status::OffTissue, Status::Fitted];
    let mut composition = Composition::new(table.clone(), Shares::Cells, table.clone(), status);
    composition.intervals = Some(Intervals { lower: table.clone(), upper: table.clone() });
    let positions = Positions::new(DMatrix::from_fn(4, 2, |spot, axis| (spot + axis) as f64), table.rows()).unwrap();
    let slides = Groups::from_labels(["a", "a", "b", "b"]);
    let mut annotations = Frame::new("input", table.rows());
    annotations.insert("status", Column::from_labels(["ill", "well", "", "ill"]));
    annotations.insert("area/µm", Column::from_numbers(vec![1.5, f64::NAN, 2.0, 3.0]));
    let outputs = [
        Output::new("deviation", "", &table),
        Output::new("loadings", "", &table.transpose()),
        Output::new("status", "", OutputData::Labels(table.rows().clone(), slides.clone())),
        Output::new("class", "", OutputData::Labels(["x"].into(), Groups::single("y", 1))),
        Output::new("loss", "", 1.5),
    ];
    let result = ResultFile {
        composition: &composition,
        positions: Some(&positions),
        slides: Some(&slides),
        annotations: Some(&annotations),
        outputs: &outputs,
        run_json: "{}",
    };
    // Left in place for `check_h5ad.py` to open with anndata.
    let (path, again) = (Path::new(env!("CARGO_TARGET_TMPDIR")).join("awkward.h5ad"), scratch.path("again.h5ad"));
    write_result(&path, &result).unwrap();
    write_result(&again, &result).unwrap();
    assert_eq!(fs::read(&path).unwrap(), fs::read(&again).unwrap());
    let saved = read_result(&path).unwrap();
    assert_eq!((saved.composition, saved.positions, saved.slides), (composition, Some(positions), Some(slides)));
}

fn run(folder: &Path, kind: &str, files: &[&str], text: &str) -> OutputFolder {
    let mut out = OutputFolder::create(folder, kind, &[]).unwrap();
    files.iter().for_each(|name| out.write_text(name, text).unwrap());
    out
}

#[test]
fn a_run_replaces_only_its_own_kind_of_unedited_files() {
    let scratch = Scratch::new();
    let folder = scratch.path("out");
    run(&folder, "task", &["truth.csv"], "task").commit().unwrap();
    run(&folder, "result", &["a.csv", "stale.csv", "edited.csv", "extras/b.csv"], "old").commit().unwrap();
    scratch.file("out/notes.txt", "mine");
    scratch.file("out/edited.csv", "old, and mine");
    run(&folder, "result", &["a.csv"], "new").commit().unwrap();
    assert_eq!(
        listing(&folder),
        [".cellmosaic-result", ".cellmosaic-task", "a.csv", "edited.csv", "notes.txt", "truth.csv"]
    );
    assert_eq!(fs::read_to_string(folder.join("a.csv")).unwrap(), "new");
}

#[test]
fn an_unfinished_run_leaves_nothing_and_spoils_nothing() {
    let scratch = Scratch::new();
    let folder = scratch.path("deep/out");
    drop(run(&folder, "result", &["a.csv"], "lost"));
    assert!(!scratch.path("deep").exists());

    run(&folder, "result", &["a.csv"], "old").commit().unwrap();
    let mut out = run(&folder, "result", &["a.csv"], "new");
    let full = |path: &Path| {
        fs::write(path, "half").unwrap();
        Err(Error::Write { path: path.into(), cause: std::io::ErrorKind::StorageFull.into() })
    };
    assert!(out.write("b.csv", full).unwrap_err().to_string().contains("out/b.csv: cannot be written"));
    drop(out);
    assert_eq!(listing(&folder), [".cellmosaic-result", "a.csv"]);

    // The last move fails, because a file stands where its folder must go.
    scratch.file("deep/out/extras", "mine");
    assert!(run(&folder, "result", &["a.csv", "extras/b.csv"], "new").commit().is_err());
    assert_eq!(fs::read_to_string(folder.join("a.csv")).unwrap(), "old");
}

#[test]
fn what_a_killed_run_left_is_cleared_but_a_live_run_is_not() {
    let scratch = Scratch::new();
    let (abandoned, folder) = (scratch.file("out/.cellmosaic-partial-x/lock", ""), scratch.path("out"));
    let live = run(&folder, "task", &["a.csv"], "live");
    run(&folder, "result", &["b.csv"], "new").commit().unwrap();
    assert!(!abandoned.exists());
    assert_eq!(live.commit().unwrap(), [folder.join("a.csv")]);
}

#[test]
fn inputs_are_neither_replaced_nor_removed() {
    let scratch = Scratch::new();
    let folder = scratch.path("out");
    run(&folder, "result", &["a.csv"], "input").commit().unwrap();
    let mut out = OutputFolder::create(&folder, "result", &[scratch.path("out/../out/a.csv")]).unwrap();
    assert!(matches!(out.write_text("a.csv", ""), Err(Error::WouldOverwrite { .. })));
    assert!(out.write_text("../escape.csv", "").is_err());
    out.commit().unwrap();
    assert_eq!(fs::read_to_string(folder.join("a.csv")).unwrap(), "input");
}
