//! Random matrices for the tests.

use cellmosaic_core::{Run, SparseMatrix, Stream};
use nalgebra::DMatrix;
use rand::RngExt;

pub(crate) fn stream(seed: u64) -> Stream {
    Run::seeded(seed).stream("test", 0)
}

/// Entries uniform between 0 and 1.
pub(crate) fn uniform(rows: usize, columns: usize, seed: u64) -> DMatrix<f64> {
    let mut stream = stream(seed);
    DMatrix::from_fn(rows, columns, |_, _| stream.random())
}

/// The same whole-number matrix in sparse and dense form.
pub(crate) fn sparse(rows: usize, columns: usize, density: f64, seed: u64) -> (SparseMatrix, DMatrix<f64>) {
    let dense =
        uniform(rows, columns, seed).map(|draw| if draw < density { (draw / density * 9.0).ceil() } else { 0.0 });
    let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in dense.row_iter() {
        for (column, &value) in (0..).zip(row.iter()).filter(|(_, value)| **value > 0.0) {
            indices.push(column);
            values.push(value as f32);
        }
        starts.push(values.len());
    }
    (SparseMatrix::new((rows, columns), starts, indices, values), dense)
}

pub(crate) fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}
