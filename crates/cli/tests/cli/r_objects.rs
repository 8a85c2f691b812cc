//! R objects, which real R wrote by `tests/r/make.R`.

#![cfg(feature = "rds")]

use std::fs;
use std::path::{Path, PathBuf};

use cellmosaic::io::{self, OpenOptions, SpotData, SpotOptions};

use crate::Desk;

const WITH_POSITIONS: [&str; 10] = [
    "seurat4.rds",
    "seurat4-version2.rds",
    "seurat5.rds",
    "seurat5-early.rds",
    "seurat5-split.rds",
    "sce.rds",
    "sce-r.rds",
    "sce-t.rds",
    "se-dense.rds",
    "spe.rds",
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/r").join(name)
}

fn spots(path: &Path, options: &OpenOptions) -> SpotData {
    io::open_with(path, options).and_then(|dataset| dataset.into_spots(&SpotOptions::default())).unwrap()
}

/// What R wrote as tables.
fn expected() -> SpotData {
    let (positions, genes_in) = (Some(fixture("cells.csv")), Some(io::GenesIn::Columns));
    spots(&fixture("counts.csv"), &OpenOptions { positions, genes_in, ..OpenOptions::default() })
}

fn labels(data: &SpotData, column: &str) -> Vec<String> {
    data.annotations.require(column).unwrap().labels().map(|label| label.unwrap().into_owned()).collect()
}

fn desk_with(names: &[&str]) -> Desk {
    let desk = Desk::new();
    names.iter().for_each(|name| desk.write(name, fs::read(fixture(name)).unwrap()));
    desk
}

/// An uncompressed .rds of these words.
fn serialised(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    b"X\n".iter().copied().chain([2, 0, 0].into_iter().chain(words).flat_map(u32::to_be_bytes)).collect()
}

#[test]
fn every_class_gives_the_counts_positions_and_annotations_that_r_had() {
    let expected = expected();
    for name in WITH_POSITIONS {
        let found = spots(&fixture(name), &OpenOptions::default());
        assert_eq!(found.spots.counts(), expected.spots.counts(), "{name}");
        assert_eq!(found.spots.positions(), expected.spots.positions(), "{name}");
        assert_eq!(labels(&found, "cell_type"), labels(&expected, "cell_type"), "{name}");
        assert_eq!(labels(&found, "donor")[..2], ["01", "1"], "{name}");
        assert_eq!(found.annotations.numbers("sorted").unwrap()[..4], [0.0, 0.0, 0.0, 1.0], "{name}");
    }
    let compact = spots(&fixture("seurat5.rds"), &OpenOptions::default());
    assert_eq!(labels(&compact, "cluster")[..4], ["1", "2", "3", "1"]);
    assert_eq!(compact.annotations.numbers("number").unwrap(), Vec::from_iter((1..=18).map(f64::from)));
    assert_eq!(
        labels(&spots(&fixture("seurat4.rds"), &OpenOptions::default()), "ident"),
        labels(&expected, "cell_type")
    );
}

#[test]
fn a_fit_from_r_objects_is_that_from_the_same_counts_in_h5ad() {
    let (desk, expected) = (desk_with(&["seurat4.rds", "seurat5-split.rds", "sce.rds", "spacexr.rds"]), expected());
    let types = labels(&expected, "cell_type");
    let types = Vec::from_iter(types.iter().map(|label| Some(label.as_str())));
    io::write_spots(desk.path("spots.h5ad"), &expected.spots).unwrap();
    let reference = cellmosaic::Reference::from_labels(expected.spots.counts().clone(), types).unwrap();
    io::write_reference(desk.path("cells.h5ad"), &reference).unwrap();
    let fit = |spots: &str, cells: &str| {
        desk.succeed(&format!("deconvolve {spots} --reference {cells} --method nnls --out result"));
        desk.text("result/proportions.csv")
    };
    let from_h5ad = fit("spots.h5ad", "cells.h5ad");
    for pair in [["seurat4.rds", "seurat5-split.rds"], ["seurat5-split.rds", "seurat4.rds"], ["sce.rds", "spacexr.rds"]]
    {
        assert_eq!(fit(pair[0], pair[1]), from_h5ad, "{pair:?}");
    }
}

#[test]
fn merged_slides_keep_their_images_and_their_own_genes() {
    let (found, expected) = (spots(&fixture("seurat5-merged.rds"), &OpenOptions::default()), expected().spots);
    assert_eq!(found.spots.slides().names()[..], ["left", "right"]);
    assert_eq!((found.spots.slides().sizes(), found.spots.positions()), (vec![9, 9], expected.positions()));
    assert_eq!(found.spots.counts().genes(), expected.counts().genes());
    for spot in 0..18 {
        let kept = expected.counts().row(spot).filter(|&(gene, _)| spot < 9 || gene > 0);
        assert!(found.spots.counts().row(spot).eq(kept), "{spot}");
    }
    assert!(found.notes.iter().any(|note| note.message.contains("differ in their genes")));
}

#[test]
fn another_assay_or_layer_is_chosen_by_name() {
    let shape = |name: &str, matrix: &str| {
        let options = OpenOptions { matrix: Some(matrix.into()), ..OpenOptions::default() };
        let summary = io::inspect(fixture(name), &options).unwrap();
        (summary.matrix, summary.n_obs, summary.n_vars)
    };
    assert_eq!(shape("seurat4.rds", "ADT"), ("ADT/counts".into(), 18, 3));
    assert_eq!(shape("seurat4.rds", "data"), ("Spatial/data".into(), 18, 12));
    assert_eq!(shape("seurat5-split.rds", "Spatial/counts.01"), ("Spatial/counts.01".into(), 9, 12));
    assert_eq!(shape("sce.rds", "logcounts"), ("logcounts".into(), 18, 12));
    desk_with(&["seurat4.rds"]).refuse(
        "inspect seurat4.rds --matrix RNA",
        1,
        &["Spatial/counts", "ADT/counts", "--matrix"],
    );
}

#[test]
fn what_cannot_be_read_gets_the_lines_that_export_it() {
    let desk = desk_with(&["matrix.rds", "workspace.rda", "delayed.rds", "no-counts.rds"]);
    desk.refuse(
        "inspect matrix.rds",
        1,
        &["bare matrix", "readRDS(\"matrix.rds\")", "CreateSeuratObject(x)", "saveRDS"],
    );
    desk.refuse("inspect workspace.rda", 1, &["load(\"workspace.rda\")", "saveRDS"]);
    desk.refuse("inspect delayed.rds", 1, &["DelayedMatrix", "CsparseMatrix", "saveRDS"]);
    desk.refuse("signatures no-counts.rds --out means.csv", 1, &["no counts", "counts is empty", "log-scaled"]);
    desk.refuse("deconvolve spots.csv --signatures matrix.rds --out result", 1, &["matrix.rds", "--reference"]);
}

#[test]
fn no_cut_or_changed_byte_gives_a_panic_and_no_cut_file_is_read() {
    let desk = Desk::new();
    let read = |bytes: &[u8]| {
        desk.write("broken.rds", bytes);
        io::inspect(desk.path("broken.rds"), &OpenOptions::default())
    };
    for name in ["se-dense.rds", "seurat5.rds", "sce.rds", "seurat4-version2.rds"] {
        let whole = fs::read(fixture(name)).unwrap();
        for at in (0..whole.len()).rev().step_by(23) {
            assert!(read(&whole[..at]).is_err(), "{name} cut at {at}");
            let mut changed = whole.clone();
            changed[at] ^= 1 << (at % 8);
            _ = read(&changed);
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn endless_nesting_and_false_lengths_get_a_message_under_a_cap_on_memory() {
    const NULL: u32 = 254;
    let (desk, many) = (Desk::new(), 2_000_000);
    let repeated = |words: &[u32]| words.repeat(many);
    let cases = [
        (repeated(&[19, 1]), "nested more than 1000 deep"),
        (repeated(&[2]), "nested more than 1000 deep"),
        (repeated(&[4, 0]), "nested more than 1000 deep"),
        ([vec![21, 0], repeated(&[NULL, 1, 21])].concat(), "nested more than 1000 deep"),
        ([vec![21, 0, NULL, 1], repeated(&[6, NULL])].concat(), "nested more than 1000 deep"),
        (repeated(&[2, NULL]), "more than 1000000 objects"),
        ([vec![19, u32::MAX >> 1], repeated(&[NULL])].concat(), "more than 1000000 objects"),
        (vec![14, u32::MAX, 1 << 10, 0], "bytes of memory"),
        (vec![16, u32::MAX >> 1], "bytes of memory"),
        (vec![13, 1 << 20, 7], "ends early"),
        (vec![16, 1, 9, u32::MAX >> 1], "ends early"),
    ];
    for (words, cause) in cases {
        desk.write("odd.rds", serialised(words));
        let script = "ulimit -v 1000000; exec \"$0\" --threads 1 inspect odd.rds";
        let mut shell = std::process::Command::new("sh");
        let output = shell.args(["-c", script, crate::BINARY]).current_dir(desk.path("")).output().unwrap();
        let message = crate::errors(&output);
        assert!(output.status.code() == Some(1) && message.contains(cause), "{cause}: {message}");
    }
}

#[test]
#[ignore = "needs the outside data in CELLMOSAIC_DATA"]
fn published_objects_give_their_answers() {
    let folder = PathBuf::from(std::env::var_os("CELLMOSAIC_DATA").unwrap()).join("formats/rds");
    let summary = |name: &str, size: (usize, usize, f64, usize)| {
        let found = io::inspect(folder.join(name), &OpenOptions::default()).unwrap();
        assert_eq!((found.n_obs, found.n_vars, found.sum, found.nonzeros), size, "{name}");
        found
    };
    assert!(summary("made_seurat5.rds", (500, 19_736, 1_608_661.0, 817_300)).obs_columns.contains(&"celltype".into()));
    let slide = summary("spatial_experiment.rds", (90, 17_729, 1_166_435.0, 363_063));
    let first = (slide.first_obs.as_deref(), slide.first_x, slide.first_y);
    assert_eq!(first, (Some("AAACAATCTACTAGCA-1"), Some(3932.0), Some(1360.0)));
    summary("spacexr_reference.rds", (330, 10_237, 1_469_024.0, 457_600));
    assert_eq!(io::read_reference(folder.join("spacexr_reference.rds")).unwrap().signatures().n_types(), 11);
    let message = io::read_spots(folder.join("seurat4_no_counts.rds")).unwrap_err().to_string();
    assert!(message.contains("no counts") && message.contains("counts is empty"), "{message}");
}
