//! The solvers built on a likelihood, through their public interface.

mod awkward;
mod lognormal;
mod outside;
mod rctd;
mod rna_sieve;

use cellmosaic_core::{Counts, Names, Run, Signatures, Spots, Stream};
use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::StandardNormal;

fn stream(seed: u64) -> Stream {
    Run::seeded(seed).stream("test", 0)
}

fn normal(stream: &mut Stream) -> f64 {
    stream.sample(StandardNormal)
}

/// Log-normal means that share a level for each gene, and differ between types by `spread` on the log scale.
fn signatures(n_genes: usize, n_types: usize, spread: f64, stream: &mut Stream) -> Signatures {
    let levels: Vec<f64> = (0..n_genes).map(|_| normal(stream)).collect();
    let mean = |gene: usize, column: usize| (levels[gene] + 0.2 * (column % 4) as f64 + spread * normal(stream)).exp();
    let means = DMatrix::from_fn(n_genes, n_types, mean);
    Signatures::new(means, Names::numbered("gene", n_genes), Names::numbered("type", n_types)).unwrap()
}

/// Spots × types numbers of cells, of which about a third are zero, though never a whole row.
fn cells(n_spots: usize, n_types: usize, most: f64, stream: &mut Stream) -> DMatrix<f64> {
    DMatrix::from_fn(n_spots, n_types, |spot, column| {
        let least = if spot % n_types == column { 0.3 } else { -0.5 };
        most * stream.random_range(least..1.0_f64).max(0.0)
    })
}

fn spots(counts: &DMatrix<f64>, genes: &Names) -> Spots {
    Spots::new(Counts::from_dense(counts, Names::numbered("spot", counts.nrows()), genes).unwrap())
}

fn shares(values: &DMatrix<f64>) -> DMatrix<f64> {
    values.map_with_location(|row, _, value| value / values.row(row).sum())
}

/// Karush, Kuhn and Tucker: no weight can be moved a little, within its bound, so as to lower the `loss`.
fn assert_optimal(weights: &[f64], nudge: f64, slack: f64, loss: impl Fn(&[f64]) -> f64) {
    let least = loss(weights);
    for column in 0..weights.len() {
        for change in [-nudge, nudge] {
            let mut moved = weights.to_vec();
            moved[column] = (moved[column] + change).max(0.0);
            assert!(loss(&moved) >= least - slack, "weight {column} of {weights:?}: {}", loss(&moved) - least);
        }
    }
}
