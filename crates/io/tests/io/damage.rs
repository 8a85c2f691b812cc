//! Cut, flipped and boastful files give an error or a result: never a panic, a hang or a huge allocation.

use std::fs;
use std::path::Path;

use cellmosaic_core::rand::RngExt;
use cellmosaic_core::{Run, Spots};
use cellmosaic_io::*;

use crate::tables::gzip;
use crate::{Scratch, counts, message};

const TRIALS: u64 = 60;

/// Reads `input` with its `file` cut short, then with bytes flipped. Gives how many cuts were refused.
pub(crate) fn batter(input: &Path, file: &Path) -> u64 {
    let (whole, mut refused) = (fs::read(file).unwrap(), 0);
    read_spots(input).unwrap();
    for trial in 0..TRIALS {
        let mut random = Run::seeded(6).stream("damage", trial);
        fs::write(file, &whole[..random.random_range(0..whole.len())]).unwrap();
        refused += u64::from(read_spots(input).is_err());
        let mut flipped = whole.clone();
        (0..=trial % 4).for_each(|_| flipped[random.random_range(0..whole.len())] ^= random.random_range(1..=255_u8));
        fs::write(file, flipped).unwrap();
        if let Err(error) = read_spots(input) {
            assert_eq!(error.to_string().lines().count(), 1, "{error}");
        }
    }
    fs::write(file, whole).unwrap();
    refused
}

fn as_csv() -> Vec<u8> {
    let (counts, mut text) = (counts(30, 20), Vec::new());
    format_table(
        &mut text,
        "spot",
        &cellmosaic_core::Table::new(counts.to_dense(), counts.rows(), counts.genes()).unwrap(),
    )
    .unwrap();
    text
}

#[test]
fn h5ad_withstands_damage() {
    let scratch = Scratch::new();
    let path = scratch.path("spots.h5ad");
    write_spots(&path, &Spots::new(counts(30, 20))).unwrap();
    assert_eq!(batter(&path, &path), TRIALS);
}

#[test]
fn tables_withstand_damage() {
    let scratch = Scratch::new();
    let (plain, zipped) = (scratch.file("a.csv", as_csv()), scratch.file("b.csv.gz", gzip(as_csv())));
    // Plain text cut at the end of a line is a shorter table; nothing can tell.
    assert!(batter(&plain, &plain) > TRIALS * 8 / 10);
    assert_eq!(batter(&zipped, &zipped), TRIALS);
}

fn mtx_folder(scratch: &Scratch, matrix: &str) {
    scratch.file("raw_feature_bc_matrix/barcodes.tsv", "a\nb\nc\n");
    scratch.file("raw_feature_bc_matrix/features.tsv", "1\tx\tGene Expression\n2\ty\tGene Expression\n");
    scratch.file(
        "raw_feature_bc_matrix/matrix.mtx",
        format!("%%MatrixMarket matrix coordinate integer general\n{matrix}"),
    );
}

#[test]
fn visium_folders_withstand_damage() {
    let scratch = Scratch::new();
    mtx_folder(&scratch, "2 3 3\n1 1 4\n2 2 15\n1 3 277\n");
    let positions = scratch.file("spatial/tissue_positions_list.csv", "c,1,0,0,5,6\nb,0,0,2,3,4\na,1,0,4,1,2\n");
    let (folder, inner) = (scratch.path(""), scratch.path("raw_feature_bc_matrix"));
    assert_eq!(read_spots(&folder).unwrap().on_tissue(), [true, false, true]);
    // A cut within the last value gets a warning.
    assert!(batter(&folder, &inner.join("matrix.mtx")) > TRIALS * 9 / 10);
    for file in [inner.join("barcodes.tsv"), inner.join("features.tsv"), positions] {
        assert!(batter(&folder, &file) > TRIALS / 3);
    }
}

#[test]
fn enormous_shapes_are_refused() {
    let scratch = Scratch::new();
    for (sizes, expected) in [("4000000000 4000000000 1", "are listed"), ("2 3 9000000000000", "not 9000000000000")] {
        mtx_folder(&scratch, &format!("{sizes}\n1 1 4\n"));
        assert!(message(read_spots(scratch.path(""))).contains(expected));
    }
    for huge in ["X", "obs/_index"] {
        let path = scratch.path("huge.h5ad");
        let file = rust_hdf5::H5File::create(&path).unwrap();
        for name in ["obs", "var"] {
            file.create_group(name).unwrap();
        }
        for (name, shape) in [("X", &[2, 2][..]), ("obs/_index", &[2]), ("var/_index", &[2])] {
            let declared: Vec<u64> = shape.iter().map(|&len| if name == huge { 1 << 30 } else { len }).collect();
            file.new_dataset::<i32>().shape(declared).chunk(shape).resizable().create(name).unwrap();
        }
        file.close().unwrap();
        assert!(message(open(&path)).contains("too large for a file"));
    }
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn samples_withstand_damage() {
    let samples = ["h5ad/made_csr_f32_gzip.h5ad", "h5ad/made_dense_f64_lzf.h5ad", "h5ad/made_hdf5_latest.h5ad"];
    let zipped = cfg!(feature = "zarr").then_some("zarr/anndata_0.7.0.zarr.zip");
    for sample in samples.into_iter().chain(["10x_h5/cellranger_1.2.h5"]).chain(zipped) {
        let scratch = Scratch::new();
        let path = scratch.file(sample, fs::read(crate::samples::data().join("formats").join(sample)).unwrap());
        assert_eq!(batter(&path, &path), TRIALS, "{sample}");
    }
}
