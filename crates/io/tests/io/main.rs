//! The crate as a caller sees it.
#![cfg(feature = "hdf5")]

mod containers;
mod damage;
mod matching;
mod outputs;
mod samples;
mod tables;

use std::path::PathBuf;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Counts, Names};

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
