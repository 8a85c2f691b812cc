//! Smooth random patterns on a square lattice.

use cellmosaic_core::{Run, Stream};
use nalgebra::DMatrix;
use rand_distr::{Distribution, Gamma};
use rayon::prelude::*;

use crate::synthetic::normal;

const EXTENT: f64 = 100.0;
/// The η of a field's covariance, 2η⁴ exp(−d² / 2l²), for each kind of pattern.
const REGIONAL_AMPLITUDE: f64 = 1.5;
const UBIQUITOUS_AMPLITUDE: f64 = 0.5;
/// Below this share of its maximum, a pattern is absent.
const FLOOR: f64 = 0.1;

/// The first points, row by row, of the smallest square lattice that has enough.
pub(super) struct Lattice {
    side: usize,
    len: usize,
}

impl Lattice {
    pub(super) fn holding(len: usize) -> Self {
        Self { side: (len - 1).isqrt() + 1, len }
    }

    fn coordinate(&self, step: usize) -> f64 {
        EXTENT * step as f64 / (self.side - 1).max(1) as f64
    }

    pub(super) fn position(&self, spot: usize) -> [f64; 2] {
        [spot % self.side, spot / self.side].map(|step| self.coordinate(step))
    }

    /// The regional patterns of one slide and then its ubiquitous ones, each with a value for every spot.
    pub(super) fn patterns(&self, n_regional: usize, n_ubiquitous: usize, slide: usize, run: &Run) -> Vec<Vec<f64>> {
        let lengths = Gamma::new(9.6, 1.0 / 1.2).expect("positive constants");
        let weights = |pattern: usize| -> Vec<f64> {
            let mut stream = run.stream("pattern", (slide * (n_regional + n_ubiquitous) + pattern) as u64);
            let amplitude: f64 = if pattern < n_regional { REGIONAL_AMPLITUDE } else { UBIQUITOUS_AMPLITUDE };
            let field = self.field(lengths.sample(&mut stream), &mut stream);
            field.iter().take(self.len).map(|value| (2_f64.sqrt() * amplitude.powi(2) * value).exp()).collect()
        };
        let mut patterns: Vec<Vec<f64>> = (0..n_regional + n_ubiquitous).into_par_iter().map(weights).collect();
        let (regional, ubiquitous) = patterns.split_at_mut(n_regional);
        for kind in [regional, ubiquitous] {
            let totals: Vec<f64> = (0..self.len).map(|spot| kind.iter().map(|pattern| pattern[spot]).sum()).collect();
            for pattern in kind {
                pattern.iter_mut().zip(&totals).for_each(|(weight, total)| *weight /= total);
                let peak = pattern.iter().copied().fold(0.0, f64::max);
                pattern.iter_mut().for_each(|share| *share = if *share < FLOOR * peak { 0.0 } else { *share / peak });
            }
        }
        patterns
    }

    /// A Gaussian field with covariance exp(−d² / 2·length²).
    fn field(&self, length: f64, stream: &mut Stream) -> DMatrix<f64> {
        let root = self.covariance_root(length);
        &root * DMatrix::from_fn(root.ncols(), root.ncols(), |_, _| normal(stream)) * root.transpose()
    }

    /// A with A·Aᵀ the covariance along one axis: Gaussian bumps on knots half a length apart. Unlike a Cholesky
    /// factor it has few columns and needs no jitter, so a field costs time in proportion to its spots.
    fn covariance_root(&self, length: f64) -> DMatrix<f64> {
        let n_knots = (2.0 * EXTENT / length).ceil() as usize + 17;
        let scale = (2.0 * std::f64::consts::PI).powf(-0.25);
        DMatrix::from_fn(self.side, n_knots, |step, knot| {
            scale * (-(self.coordinate(step) / length + 4.0 - knot as f64 / 2.0).powi(2)).exp()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_gives_the_squared_exponential_covariance() {
        let lattice = Lattice::holding(2500);
        for length in [2.0, 8.0, 30.0] {
            let root = lattice.covariance_root(length);
            let distance = |row, column| (lattice.coordinate(row) - lattice.coordinate(column)) / length;
            let expected = DMatrix::from_fn(50, 50, |row, column| (-distance(row, column).powi(2) / 2.0).exp());
            // The sum over knots is a quadrature whose error is about exp(−2π²).
            assert!((&root * root.transpose() - expected).amax() < 1e-7);
        }
    }
}
