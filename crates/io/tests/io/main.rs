//! The crate as a caller sees it.
#![cfg(feature = "hdf5")]

mod anndata;
mod annotations;
mod choosing;
mod columns;
mod containers;
mod damage;
mod folders;
mod fuzz;
mod genes;
mod histology;
mod matching;
mod outputs;
mod samples;
mod slides;
mod spatialdata;
mod tables;

use std::path::{Path, PathBuf};

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Counts, Level, Names, Note};
use cellmosaic_io::{OpenOptions, SpotData, SpotOptions, open_with};

/// A temporary folder to write inputs into.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn file(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    /// A 10x matrix of the barcodes `a-1`, `b-1` and `c-1` by two genes, whose values add up to 296.
    fn mtx(&self, prefix: &str) -> PathBuf {
        self.file(&format!("{prefix}barcodes.tsv"), "a-1\nb-1\nc-1\n");
        self.file(&format!("{prefix}features.tsv"), "G1\tCd3e\tGene Expression\nG2\tLyz\tGene Expression\n");
        self.file(&format!("{prefix}matrix.mtx"), format!("{MTX_BANNER}2 3 3\n1 1 4\n2 2 15\n1 3 277\n"))
    }
}

const MTX_BANNER: &str = "%%MatrixMarket matrix coordinate integer general\n";

fn read_with(path: impl AsRef<Path>, options: &OpenOptions) -> cellmosaic_io::Result<SpotData> {
    open_with(path, options)?.into_spots(&SpotOptions::default())
}

#[track_caller]
fn read(path: impl AsRef<Path>) -> SpotData {
    read_with(path, &OpenOptions::default()).unwrap()
}

/// The coordinates of the first spot; none if it has no position.
fn first_position(data: &SpotData) -> Vec<f64> {
    data.spots.positions().map(|at| at.coordinates().row(0).iter().copied().collect()).unwrap_or_default()
}

/// The messages of the warnings, one a line.
fn warnings(notes: &[Note]) -> String {
    notes.iter().filter(|note| note.level == Level::Warning).map(|note| format!("{note}\n")).collect()
}

/// The message of an error that must be there.
fn message<T>(result: cellmosaic_io::Result<T>) -> String {
    result.err().expect("an error").to_string()
}

/// Whole counts with zeros among them and no pattern along either axis.
fn counts(rows: usize, genes: usize) -> Counts {
    let values = DMatrix::from_fn(rows, genes, |row, gene| {
        ((row * 7 + gene * gene * 3 + row * gene) % 9).saturating_sub(3) as f64
    });
    Counts::from_dense(&values, Names::numbered("spot", rows), Names::numbered("gene", genes)).unwrap()
}
