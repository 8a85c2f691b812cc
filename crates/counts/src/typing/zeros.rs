//! The likelihood of a cell whose every count is zero, without a visit to each gene.
//!
//! It depends on the cell only through one number u, in F_k(u) = Σ_g ln(1 + u p_gk). As a function of ln u, F is
//! analytic within π of the real line, so a short Chebyshev series on each piece of that line gives it to rounding.

use std::collections::{BTreeMap, BTreeSet};
use std::f64::consts::PI;

use nalgebra::DMatrix;
use rayon::prelude::*;

/// On pieces of width 1 the error falls twelvefold with each term.
const TERMS: usize = 13;

/// F for every type, on the pieces that the cells need.
pub(super) struct ZeroSums {
    /// Types × terms coefficients, by the floor of ln u.
    pieces: BTreeMap<i32, DMatrix<f64>>,
}

impl ZeroSums {
    /// Takes the genes × types shares p, and every u that will be asked for.
    pub(super) fn new(shares: &DMatrix<f64>, arguments: &[f64]) -> Self {
        let mut starts = BTreeSet::new();
        starts.extend(arguments.iter().filter(|&&u| u > 0.0).map(|u| u.ln().floor() as i32));
        let angle = |node: usize| PI * (node as f64 + 0.5) / TERMS as f64;
        let to_coefficients = DMatrix::from_fn(TERMS, TERMS, |node, term| {
            (term as f64 * angle(node)).cos() * if term == 0 { 1.0 } else { 2.0 } / TERMS as f64
        });
        let piece = |start: i32| {
            let at_nodes = DMatrix::from_fn(shares.ncols(), TERMS, |cell_type, node| {
                let u = (f64::from(start) + (1.0 + angle(node).cos()) / 2.0).exp();
                shares.column(cell_type).iter().map(|share| (u * share).ln_1p()).sum::<f64>()
            });
            // A plain sum, so that identical types get identical bits.
            let coefficient = |cell_type, term| at_nodes.row(cell_type).tr_dot(&to_coefficients.column(term));
            (start, DMatrix::from_fn(shares.ncols(), TERMS, coefficient))
        };
        Self { pieces: starts.into_par_iter().map(piece).collect() }
    }

    /// Adds `factor` · F_k(u) to entry k of `sums`.
    #[inline(always)]
    pub(super) fn add(&self, u: f64, factor: f64, sums: &mut [f64]) {
        if u == 0.0 {
            return;
        }
        let start = u.ln().floor();
        let position = 2.0 * (u.ln() - start) - 1.0;
        let (mut previous, mut polynomial) = (position, 1.0);
        for coefficients in self.pieces[&(start as i32)].as_slice().chunks_exact(sums.len()) {
            cellmosaic_numeric::axpy(sums, factor * polynomial, coefficients);
            (previous, polynomial) = (polynomial, 2.0 * position * polynomial - previous);
        }
    }
}
