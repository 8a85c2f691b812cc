//! Files from instruments and other programs, in `$CELLMOSAIC_DATA`, against what Python read from them.

use std::path::{Path, PathBuf};

use cellmosaic_io::{Error, OpenOptions, Request, Source, inspect, load, open, read_spots, read_table};

pub(crate) fn data() -> PathBuf {
    std::env::var_os("CELLMOSAIC_DATA").expect("set CELLMOSAIC_DATA").into()
}

fn is_compiled_out(error: &Error) -> bool {
    matches!(error, Error::NeedsFeature { feature: "zarr", .. } if !cfg!(feature = "zarr"))
        || matches!(error, Error::NeedsFeature { feature: "parquet", .. } if !cfg!(feature = "parquet"))
}

/// What is wrong with our reading of one row of `expected.tsv`.
fn check_row(formats: &Path, row: &[&str]) -> Result<(), String> {
    let options = OpenOptions { matrix: Some(row[11].into()), ..OpenOptions::default() };
    let must_fail = row[10].contains("must be a clear error") || row[4] == "NA";
    let summary = match inspect(formats.join(row[0]), &options) {
        Err(error) if must_fail || is_compiled_out(&error) => return Ok(()),
        Err(error) => return Err(error.to_string()),
        Ok(_) if must_fail => return Err("it was accepted".into()),
        Ok(summary) => serde_json::to_value(summary).unwrap(),
    };
    let keys = "format n_obs n_vars sum nonzeros first_obs first_var first_x first_y".split(' ').zip(1..);
    for (key, column) in keys.chain([("weighted_sum", 12)]) {
        let agrees = match (&summary[key], row[column].parse::<f64>()) {
            // The table's own tolerance: its fractions have six decimals.
            (serde_json::Value::Number(ours), Ok(theirs)) => {
                (ours.as_f64().unwrap() - theirs).abs() <= 1e-6 * theirs.abs().max(1.0)
            }
            (serde_json::Value::Null, _) => matches!(row[column], "NA" | "NaN"),
            (ours, _) => ours == row[column],
        };
        if !agrees {
            return Err(format!("{key} is {}, not {}", summary[key], row[column]));
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn every_expected_row_is_met() {
    let formats = data().join("formats");
    let expected = std::fs::read_to_string(formats.join("expected.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = expected.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    let wrong = |row: &Vec<&str>| check_row(&formats, row).err().map(|cause| format!("{}: {cause}", row[0]));
    let failures: Vec<String> = rows.iter().filter_map(wrong).collect();
    assert!(rows.len() > 70 && failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn unusable_samples_are_refused_with_their_cause() {
    for (path, cause) in [
        ("h5ad/anndata_0.11.4_no_X.h5ad", "no matrix"),
        ("h5ad/squidpy_nan.h5ad", "NaN"),
        ("h5ad/squidpy_visium.h5ad", "log-scaled"),
        ("h5ad/made_lognorm_only.h5ad", "X looks log-scaled"),
        ("h5ad/anndata_0.5_pbmc68k.h5ad", "scaled data do, raw/X looks log-scaled"),
        ("10x_h5/atac_peaks_only.h5", "is a gene"),
        ("10x_h5/cellranger_1.2_two_genomes.h5", "hg19_chr21"),
        ("table/made_r_na.csv", "line 3, field 4"),
        ("visium_hd/empty", "no counts"),
        ("visium_hd/empty/binned_outputs/square_002um/filtered_feature_bc_matrix", "no counts"),
        ("visium_hd/seurat/binned_outputs/square_016um", "2053 of the 2695"),
    ] {
        let error = read_spots(data().join("formats").join(path)).expect_err(path);
        assert!(is_compiled_out(&error) || error.to_string().contains(cause), "{error}");
    }
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn the_counts_are_found_and_equal_the_base_matrix() {
    let formats = data().join("formats");
    let base = read_spots(formats.join("table/made_base")).unwrap();
    for (path, matrix) in [
        ("h5ad/made_lognorm_counts_layer.h5ad", "layers/counts"),
        ("h5ad/made_lognorm_counts_raw.h5ad", "raw/X"),
        ("h5ad/made_csr_unsorted.h5ad", "X"),
        ("h5ad/made_csc_i64_gzip.h5ad", "X"),
        ("h5ad/made_many_chunks.h5ad", "X"),
        ("10x_mtx/made_prefixed_antibody", "counts"),
        ("table/made_r_write_table.txt", "counts"),
    ] {
        assert_eq!(open(formats.join(path)).unwrap().matrix_name(), matrix);
        assert_eq!(read_spots(formats.join(path)).unwrap().counts(), base.counts(), "{path}");
    }
    assert_eq!(read_spots(formats.join("h5ad/made_two_slides.h5ad")).unwrap().slides().n_groups(), 2);
    assert_eq!(read_spots(formats.join("h5ad/made_duplicate_genes.h5ad")).unwrap().counts().n_genes(), 37);
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn platforms_keep_their_controls_and_tissue_flags() {
    let spots = |path: &str| read_spots(data().join(path)).unwrap_or_else(|error| panic!("{error}"));
    for (path, probes, pools) in [
        ("data/geomx-pellets/raw", 2, 2),
        ("data/geomx-pellets/spots.h5ad", 2, 2),
        ("formats/geomx/mini/normalized.csv", 1, 1),
        ("formats/merscope/made_shuffled", 5, 1),
        ("formats/cosmx/made_legacy", 5, 1),
        ("formats/spatialctd", 19, 1),
    ] {
        let controls = spots(path).controls().cloned().expect(path);
        assert_eq!((controls.counts.n_genes(), controls.gene_pools.n_groups()), (probes, pools), "{path}");
    }
    assert_eq!(spots("formats/visium/raw_mtx").on_tissue().iter().filter(|&&on| on).count(), 22);
    let (ctd, truth) = (spots("formats/spatialctd"), read_table(data().join("formats/spatialctd/ground_truth.csv")));
    assert_eq!(truth.unwrap().rows(), ctd.positions().unwrap().names());
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn every_task_loads() {
    let tasks = data().join("data").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let tasks: Vec<PathBuf> =
        tasks.filter(|t| t.join("spots.h5ad").exists() && t.join("signatures.csv").exists()).collect();
    assert!(tasks.len() > 10);
    for task in tasks {
        let reference = Some(task.join("reference.h5ad")).filter(|path| path.exists()).map(Source::Reference);
        let mut request = Request::new(&task, reference.unwrap_or(Source::Signatures(task.join("signatures.csv"))));
        request.labelled = Some((task.join("labelled_spots.h5ad"), task.join("labelled_truth.csv")));
        request.labelled.take_if(|(spots, _)| !spots.exists());
        let inputs = load(&request).unwrap_or_else(|error| panic!("{error}"));
        let mut types = read_table(task.join("signatures.csv")).unwrap().columns().to_vec();
        types.retain(|name| inputs.sources.signatures().types().position(name).is_none());
        assert!(types.is_empty(), "{task:?} lost {types:?}");
    }
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn real_signatures_are_not_taken_for_logarithms_or_markers() {
    let list = |folder: PathBuf| folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let files = list(data().join("data")).flat_map(list).chain(list(data().join("sequenced")));
    let holds_them = |path: &PathBuf| {
        let path = path.strip_prefix(data()).unwrap().to_str().unwrap();
        path.contains(".csv") && (path.contains("signatures") || path.contains("profiles"))
    };
    let outcomes = Vec::from_iter(files.filter(holds_them).map(|path| cellmosaic_io::read_signatures(path).err()));
    assert!(outcomes.len() > 10 && outcomes.iter().all(Option::is_none), "{outcomes:?}");
}
