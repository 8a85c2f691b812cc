//! Moran's I and Geary's C.

use std::f64::consts::SQRT_2;

use cellmosaic_core::{Error, Result, Table, large_zeros};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use statrs::function::erf::erfc;

use crate::Graph;
use crate::neighbours::unit_of;

/// A statistic, and its test against the null hypothesis that the values are randomly permuted over the nodes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistic {
    /// The observed value.
    pub value: f64,
    /// Its expectation under permutation.
    pub expected: f64,
    /// Its distance from that expectation in standard deviations, signed so that it is positive when neighbours are
    /// alike.
    pub z_score: f64,
    /// The one-sided p-value for positive autocorrelation, by the normal approximation.
    pub p_value: f64,
}

/// The spatial autocorrelation of one variable.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Autocorrelation {
    /// Moran's I: near 1 when neighbours are alike, near 0 when unrelated.
    pub moran: Statistic,
    /// Geary's C: near 0 when neighbours are alike, near 1 when unrelated.
    pub geary: Statistic,
}

/// Moran's I and Geary's C of each column of `values`, which has a row for each node.
///
/// With z the centred values, w the weights without self-loops and S their sum, I = n Σ w_ij z_i z_j / (S Σ z²) and C =
/// (n − 1) Σ w_ij (z_i − z_j)² / (2 S Σ z²). The tests use Cliff and Ord's exact variances under permutation, so the
/// values need not be normal. A difference between slides counts as autocorrelation. A constant column, or one on a
/// graph with no edges, gets the expected values and p = 1. With fewer than four nodes, p is also 1.
///
/// ```
/// use cellmosaic_core::{Names, Table, nalgebra::DMatrix};
/// use cellmosaic_graph::{Graph, autocorrelation};
///
/// let path = Graph::from_edges(20, (1..20).map(|node| (node - 1, node, 1.0)))?.symmetric();
/// let ramp = Table::new(DMatrix::from_fn(20, 1, |node, _| node as f64), Names::numbered("node", 20), ["ramp"])?;
/// let found = autocorrelation(&path, &ramp)?[0];
/// assert!(found.moran.value > 0.85 && found.moran.p_value < 1e-4);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
///
/// # Errors
/// If `values` has the wrong number of rows, or an entry that is not finite.
pub fn autocorrelation(graph: &Graph, values: &Table) -> Result<Vec<Autocorrelation>> {
    let (len, matrix) = (graph.n_nodes(), values.values());
    Error::check_length("rows, one a node", len, matrix.nrows())?;
    if let Some(index) = matrix.iter().position(|value| !value.is_finite()) {
        let (row, column) = (values.rows()[index % len].clone(), values.columns()[index / len].clone());
        return Err(Error::Value { what: "value", row, column, value: matrix[index], expected: "finite" });
    }
    let weights = Weights::new(graph.looped(0.0));
    Ok((0..matrix.ncols()).into_par_iter().map(|column| weights.test(matrix.column(column).as_slice())).collect())
}

/// A graph without self-loops, and Cliff and Ord's sums S₀, S₁ and S₂ of its weights.
struct Weights {
    graph: Graph,
    /// The node that each edge leaves, so that one flat loop covers all edges.
    sources: Vec<u32>,
    sums: [f64; 3],
}

impl Weights {
    fn new(graph: Graph) -> Self {
        let reversed = graph.transposed();
        let both_ways = |(node, other, weight): (usize, usize, f32)| {
            f64::from(weight) * (f64::from(weight) + f64::from(reversed.weight(node, other as u32)))
        };
        let (outward, inward) = (graph.degrees(), reversed.degrees());
        let by_node = outward.iter().zip(inward).map(|(outward, inward)| (outward + inward).powi(2)).sum();
        let mut sources = large_zeros(graph.n_edges());
        (0..graph.n_nodes()).for_each(|node| sources[graph.edge_range(node)].fill(node as u32));
        Self { sums: [outward.iter().sum(), graph.edges().map(both_ways).sum(), by_node], sources, graph }
    }

    fn test(&self, values: &[f64]) -> Autocorrelation {
        let (n, [s0, s1, s2], unit) = (values.len() as f64, self.sums, unit_of(values.iter().copied()));
        let expected_moran = -(n - 1.0).max(1.0).recip();
        if s0 == 0.0 || values.iter().all(|&value| value == values[0]) {
            let [moran, geary] = [expected_moran, 1.0].map(|expected| Statistic::new(expected, expected, 0.0, 1.0));
            return Autocorrelation { moran, geary };
        }
        let mean = values.iter().map(|value| value / unit).sum::<f64>() / n;
        let centred: Vec<f64> = values.iter().map(|value| value / unit - mean).collect();
        let add_powers = |(squares, fourths), square: f64| (squares + square, fourths + square * square);
        let (squares, fourths) = centred.iter().map(|value| value * value).fold((0.0, 0.0), add_powers);
        let (mut products, mut differences) = (0.0, 0.0);
        let matrix = self.graph.matrix();
        for ((&node, &other), &weight) in self.sources.iter().zip(matrix.indices()).zip(matrix.data()) {
            let (ours, theirs) = (centred[node as usize], centred[other as usize]);
            products += f64::from(weight) * ours * theirs;
            differences += f64::from(weight) * (ours - theirs).powi(2);
        }

        let (kurtosis, nn, s00) = (n * fourths / (squares * squares), n * n, s0 * s0);
        let moran_square = n * ((nn - 3.0 * n + 3.0) * s1 - n * s2 + 3.0 * s00)
            - kurtosis * ((nn - n) * s1 - 2.0 * n * s2 + 6.0 * s00);
        let geary_square = (n - 1.0) * s1 * (nn - 3.0 * n + 3.0 - (n - 1.0) * kurtosis)
            - (n - 1.0) * s2 * (nn + 3.0 * n - 6.0 - (nn - n + 2.0) * kurtosis) / 4.0
            + s00 * (nn - 3.0 - (n - 1.0).powi(2) * kurtosis);
        let scale = if n < 4.0 { 0.0 } else { ((n - 2.0) * (n - 3.0) * s00).recip() };
        let moran_variance = moran_square * scale / (n - 1.0) - expected_moran.powi(2);
        Autocorrelation {
            moran: Statistic::new(n * products / (s0 * squares), expected_moran, moran_variance, 1.0),
            geary: Statistic::new((n - 1.0) * differences / (2.0 * s0 * squares), 1.0, geary_square * scale / n, -1.0),
        }
    }
}

impl Statistic {
    /// `sign` is the direction in which the statistic moves when neighbours are alike.
    fn new(value: f64, expected: f64, variance: f64, sign: f64) -> Self {
        // On a complete graph every shuffle gives the same value, and the variance is only rounding.
        if variance < 1e-13 {
            return Self { value, expected, z_score: 0.0, p_value: 1.0 };
        }
        let z_score = sign * (value - expected) / variance.sqrt();
        Self { value, expected, z_score, p_value: erfc(z_score / SQRT_2) / 2.0 }
    }
}
