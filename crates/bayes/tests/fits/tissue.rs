//! A small simulated tissue with a known answer.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::*;
use cellmosaic_counts::NegativeBinomial;
use rand::RngExt;
use rand_distr::Distribution;

pub(crate) const GENES: usize = 120;
pub(crate) const TYPES: usize = 4;

/// Counts around `means` (rows × genes), with the scatter of real data.
pub(crate) fn sample(means: &DMatrix<f64>, prefix: &str) -> Counts {
    let mut stream = Run::default().stream(prefix, 0);
    let counts = means.map(|mean| NegativeBinomial::new(mean, 20.0).unwrap().sample(&mut stream));
    Counts::from_dense(&counts, Names::numbered(prefix, means.nrows()), Names::numbered("gene", means.ncols())).unwrap()
}

pub(crate) fn signatures(genes: usize) -> Signatures {
    let mut stream = Run::default().stream("signatures", 0);
    let values = DMatrix::from_fn(genes, TYPES, |_, _| stream.random_range(-3.0..2.5_f64).exp());
    Signatures::new(values, Names::numbered("gene", genes), Names::numbered("type", TYPES)).unwrap()
}

/// Spots × types whole cells, about eight a spot, with types missing from some spots.
pub(crate) fn cells(spots: usize) -> Table {
    let mut stream = Run::default().stream("cells", 0);
    let cells = DMatrix::from_fn(spots, TYPES, |spot, kind| {
        f64::from(stream.random_range(-2..6).max(i32::from(spot % TYPES == kind)))
    });
    Table::new(cells, Names::numbered("spot", spots), Names::numbered("type", TYPES)).unwrap()
}

pub(crate) fn expected(cells: &Table, signatures: &Signatures) -> DMatrix<f64> {
    cells.values() * signatures.values().transpose()
}

pub(crate) fn rmse(found: &Table, expected: &Table) -> f64 {
    (found.values() - expected.values()).norm() / (found.values().len() as f64).sqrt()
}
