//! The binary on other people's files.

use std::path::PathBuf;

use serde_json::Value;

use crate::{Desk, errors};

fn outside(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CELLMOSAIC_DATA").expect("CELLMOSAIC_DATA is not set")).join(path)
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn inspect_agrees_with_python_on_every_format() {
    let (desk, expected) = (Desk::new(), std::fs::read_to_string(outside("formats/expected.tsv")).unwrap());
    let rows: Vec<Vec<&str>> = expected.lines().map(|line| line.split('\t').collect()).collect();
    let mut compared = 0;
    for row in &rows[1..] {
        let cell = |name: &str| row[rows[0].iter().position(|heading| *heading == name).unwrap()];
        let mut command = desk.command("inspect --json");
        command.arg(outside("formats").join(cell("path")));
        if cell("matrix") != "counts" {
            command.args(["--matrix", cell("matrix")]);
        }
        let output = command.output().unwrap();
        let lacks_feature = !cfg!(all(feature = "zarr", feature = "parquet")) && errors(&output).contains("feature");
        let has_no_matrix = matches!(cell("sum"), "NA" | "NaN") || cell("n_vars") == "0";
        if !output.status.success() && (lacks_feature || has_no_matrix) {
            assert_eq!((output.status.code(), errors(&output).lines().count()), (Some(1), 1));
            continue;
        }
        assert!(output.status.success(), "{}", errors(&output));
        let found: Value = serde_json::from_slice(&output.stdout).unwrap();
        for key in ["n_obs", "n_vars", "sum", "nonzeros", "first_obs", "first_var", "first_x", "first_y"] {
            let agrees = match (&found[key], cell(key)) {
                (Value::String(found), expected) => found == expected,
                (Value::Number(found), expected) => expected.parse().is_ok_and(|expected: f64| {
                    (found.as_f64().unwrap() - expected).abs() <= 1e-6 * expected.abs().max(1.0)
                }),
                (_, expected) => matches!(expected, "NA" | "NaN"),
            };
            assert!(agrees, "{}: {key} is {}, not {}", cell("path"), found[key], cell(key));
        }
        compared += 1;
    }
    assert!(compared > 50);
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn pseudospots_rebuild_a_real_task() {
    let desk = Desk::new();
    let mut command = desk.command("pseudospots --size 100 --out task");
    assert!(command.arg(outside("data/merfish-mpoa/cells.h5ad")).output().unwrap().status.success());
    let [ours, theirs] = [desk.path("task"), outside("data/merfish-mpoa")].map(|task| {
        let spots = cellmosaic::io::read_spots(task.join("spots.h5ad")).unwrap();
        let truth = cellmosaic::io::read_table(task.join("truth.csv")).unwrap();
        (spots.counts().to_dense(), spots.positions().unwrap().coordinates().clone(), truth.into_values())
    });
    assert!(ours == theirs);
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn no_spot_of_a_real_slide_runs_away_with_the_cells() {
    let desk = Desk::new();
    let mut command = desk.command("deconvolve --method cell2location --out result --reference");
    let output = command.args(["sequenced/pdac.h5ad", "data/st-pdac/spots.h5ad"].map(outside)).output().unwrap();
    assert!(output.status.success(), "{}", errors(&output));
    let mut cells = desk.table("result/abundance.csv").values().column_sum();
    assert!(cells.max() < 30.0 * cellmosaic::numeric::stats::median(cells.as_mut_slice()));
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn oligodendrocytes_lie_over_the_white_matter_of_the_image() {
    let (desk, spots) = (Desk::new(), cellmosaic::io::read_spots(outside("sequenced/slide-dlpfc.h5ad")).unwrap());
    std::fs::create_dir_all(desk.path("outs/spatial")).unwrap();
    for file in std::fs::read_dir(outside("sequenced/dlpfc-spatial")).unwrap().map(Result::unwrap) {
        desk.write(&format!("outs/spatial/{}", file.file_name().display()), std::fs::read(file.path()).unwrap());
    }
    let counts = spots.counts();
    let entries = (0..spots.len())
        .flat_map(|spot| counts.row(spot).map(move |(gene, n)| format!("{} {} {n}\n", gene + 1, spot + 1)));
    let entries = Vec::from_iter(entries);
    let banner = format!(
        "%%MatrixMarket matrix coordinate integer general\n{} {} {}\n",
        counts.n_genes(),
        spots.len(),
        entries.len()
    );
    desk.write("outs/matrix.mtx", banner + &entries.concat());
    desk.write("outs/features.tsv", String::from_iter(counts.genes().iter().map(|gene| format!("{gene}\t{gene}\n"))));
    desk.write(
        "outs/barcodes.tsv",
        String::from_iter(spots.names().iter().map(|name| format!("{}\n", name.rsplit(':').next().unwrap()))),
    );
    let mut command = desk.command("deconvolve outs --out result --signatures");
    let output = command.arg(outside("data/brain-signatures/signatures.csv.gz")).output().unwrap();
    assert!(output.status.success(), "{}", errors(&output));

    let saved = cellmosaic::io::read_result(desk.path("result/result.h5ad")).unwrap();
    let (image, places) =
        (saved.histologies["slide"].image.as_ref().unwrap(), saved.positions.as_ref().unwrap().coordinates());
    // Eosin takes green away: the glass is grey, and white matter is stained more deeply than cortex.
    let stain = Vec::from_iter((0..spots.len()).map(|spot| {
        let [x, y] = [0, 1].map(|axis| (places[(spot, axis)] * image.scale()) as usize);
        let [red, green, _] = image.rgb().as_chunks().0[y * image.size()[0] + x];
        f64::from(red) - f64::from(green)
    }));
    assert!(stain.iter().filter(|&&stain| stain > 10.0).count() as f64 > 0.97 * spots.len() as f64);
    let proportions = &saved.composition.proportions;
    let oligodendrocytes = proportions.column(proportions.columns().position("Oligodendrocyte").unwrap());
    assert!(cellmosaic::numeric::stats::pearson(&stain, oligodendrocytes) > 0.5);
}
