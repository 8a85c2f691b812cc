//! Every search against a plain one, and the rest against cases worked by hand.

mod algebra;
mod communities;
mod kernel;
mod search;
mod statistics;

use cellmosaic_core::{Names, Positions, Run};
use nalgebra::DMatrix;
use rand::RngExt;

fn uniform(rows: usize, columns: usize, seed: u64) -> DMatrix<f64> {
    let mut stream = Run::seeded(seed).stream("test", 0);
    DMatrix::from_fn(rows, columns, |_, _| stream.random())
}

fn positions(points: &DMatrix<f64>) -> Positions {
    Positions::new(points.clone(), Names::numbered("spot", points.nrows())).unwrap()
}

/// A square or cubic lattice of step 1.
fn grid(side: usize, dimensions: usize) -> DMatrix<f64> {
    let len = side.pow(dimensions as u32);
    DMatrix::from_fn(len, dimensions, |spot, axis| (spot / side.pow(axis as u32) % side) as f64)
}

fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}
