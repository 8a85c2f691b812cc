//! The log-likelihood of every cell under every type.
//!
//! It is that of an empty cell, plus x ln(m / (m + θ)) and a constant for each count x of mean m. The ratios are
//! multiplied together, bit by bit of the counts, so that a cell costs one logarithm a type and not one a count.

use std::f64::consts::LN_2;

use cellmosaic_core::{Counts, Matched, Result, Run};
use cellmosaic_numeric::vectorized;
use nalgebra::DMatrix;
use rayon::prelude::*;
use statrs::function::gamma::ln_gamma;

use super::zeros::ZeroSums;
use super::{Model, Typing};
use crate::technical::WithBackground;
use crate::{NegativeBinomial, Poisson};

/// Types that are worked on together, in vector registers.
const BLOCK: usize = 8;
/// So many means can be multiplied with no overflow or underflow.
const SAFE_FACTORS: usize = 12;
/// Whole counts below this are multiplied; any others take a logarithm each.
const SMALL_COUNTS: usize = 1024;
const CELLS_A_TILE: usize = 1024;
const TILES_A_REPORT: usize = 64;

pub(super) struct Likelihood<'a> {
    settings: &'a Typing,
    counts: &'a Counts,
    /// Where each gene of the counts stands among the matched genes.
    matched_gene: Vec<Option<u32>>,
    /// Matched genes × all types.
    shares: DMatrix<f64>,
    /// The same, for each block of types and then each gene.
    blocks: Vec<Vec<[f64; BLOCK]>>,
    /// lnΓ(x + θ) − lnΓ(θ) − lnΓ(x + 1) for the small counts.
    constants: Vec<f64>,
}

/// One cell's small counts, and for each of their bits the genes that have it set.
#[derive(Default)]
struct Scratch {
    small: Vec<(u32, u32)>,
    with_bit: Vec<u32>,
    products: Vec<Product>,
}

impl<'a> Likelihood<'a> {
    pub(super) fn new(settings: &'a Typing, counts: &'a Counts, matched: &Matched, n_types: usize) -> Self {
        let mut matched_gene = vec![None; counts.n_genes()];
        matched.gene_indices().iter().zip(0..).for_each(|(&gene, index)| matched_gene[gene] = Some(index));
        let mut shares = DMatrix::zeros(matched.n_genes(), n_types);
        for (signature, &cell_type) in matched.signatures().values().column_iter().zip(matched.type_indices()) {
            shares.set_column(cell_type, &(signature / signature.sum()));
        }
        let block = |first: usize| {
            let lanes =
                |gene: usize| std::array::from_fn(|lane| shares.get((gene, first + lane)).copied().unwrap_or(0.0));
            (0..shares.nrows()).map(lanes).collect()
        };
        let blocks = (0..n_types).step_by(BLOCK).map(block).collect();
        let constants = (0..SMALL_COUNTS).map(|count| constant(count as f64, settings.size)).collect();
        Self { settings, counts, matched_gene, shares, blocks, constants }
    }

    #[inline(always)]
    fn row(&self, cell: usize) -> impl Iterator<Item = (u32, f32)> {
        self.counts.row(cell).filter_map(|(gene, count)| Some((self.matched_gene[gene]?, count)))
    }

    /// The types × cells log-likelihoods.
    pub(super) fn of_cells(&self, background: &[f64], run: &Run) -> Result<DMatrix<f64>> {
        let (n_cells, n_types) = (background.len(), self.shares.ncols());
        let signal = |cell| self.row(cell).map(|(_, count)| (f64::from(count) - background[cell]).max(0.0)).sum();
        let signals: Vec<f64> = (0..n_cells).into_par_iter().map(signal).collect();
        let arguments: Vec<f64> = (0..n_cells).map(|cell| self.argument(signals[cell], background[cell])).collect();
        let zeros = ZeroSums::new(&self.shares, &arguments);

        let mut likelihoods = vec![0.0; n_types * n_cells];
        for (batch, values) in likelihoods.chunks_mut(TILES_A_REPORT * CELLS_A_TILE * n_types).enumerate() {
            run.report("typing cells", batch * TILES_A_REPORT * CELLS_A_TILE, n_cells)?;
            values.par_chunks_mut(CELLS_A_TILE * n_types).enumerate().for_each(|(tile, values)| {
                let (first, mut scratch) = ((batch * TILES_A_REPORT + tile) * CELLS_A_TILE, Scratch::default());
                vectorized(
                    #[inline(always)]
                    || {
                        for (cell, sums) in (first..).zip(values.chunks_exact_mut(n_types)) {
                            zeros.add(arguments[cell], -self.settings.size, sums);
                            match self.settings.model {
                                Model::Exact => self.add_exact(cell, signals[cell], background[cell], sums),
                                Model::Simplified => {
                                    self.add_simplified(cell, signals[cell], background[cell], &mut scratch, sums);
                                }
                            }
                        }
                    },
                );
            });
        }
        Ok(DMatrix::from_vec(n_types, n_cells, likelihoods))
    }

    /// The u at which a cell reads the [`ZeroSums`].
    fn argument(&self, signal: f64, background: f64) -> f64 {
        signal / (self.settings.size + if self.settings.model == Model::Simplified { background } else { 0.0 })
    }

    fn add_exact(&self, cell: usize, signal: f64, background: f64, sums: &mut [f64]) {
        for (sum, shares) in sums.iter_mut().zip(self.shares.column_iter()) {
            *sum -= background * shares.len() as f64;
            for (gene, count) in self.row(cell) {
                let signal = NegativeBinomial { mean: signal * shares[gene as usize], size: self.settings.size };
                let model = WithBackground { background: Poisson { mean: background }, signal };
                *sum += model.ln_pmf(count.round() as u32) - model.ln_pmf(0);
            }
        }
    }

    #[inline(always)]
    fn add_simplified(&self, cell: usize, signal: f64, background: f64, scratch: &mut Scratch, sums: &mut [f64]) {
        let (size, Scratch { small, with_bit, products }) = (self.settings.size, scratch);
        let mut shared = -size * (background / size).ln_1p() * self.shares.nrows() as f64;
        let mut any_bits = 0;
        small.clear();
        for (gene, count) in self.row(cell) {
            let whole = count as u32;
            if whole as f32 == count && (whole as usize) < SMALL_COUNTS {
                small.push((gene, whole));
                shared += self.constants[whole as usize];
                any_bits |= whole;
            } else {
                shared += constant(count.into(), size);
                for (sum, share) in sums.iter_mut().zip(&self.shares.row(gene as usize)) {
                    *sum -= f64::from(count) * (size / (background + signal * share)).ln_1p();
                }
            }
        }

        products.clear();
        products.resize(self.blocks.len(), Product::ONE);
        with_bit.resize(small.len(), 0);
        for bit in (0..u32::BITS - any_bits.leading_zeros()).rev() {
            let mut len = 0;
            for &(gene, count) in small.iter() {
                with_bit[len] = gene;
                len += (count >> bit & 1) as usize;
            }
            for (product, shares) in products.iter_mut().zip(&self.blocks) {
                product.square();
                for genes in with_bit[..len].chunks(SAFE_FACTORS) {
                    let (mut above, mut below) = ([1.0; BLOCK], [1.0; BLOCK]);
                    for &gene in genes {
                        let shares = &shares[gene as usize];
                        for lane in 0..BLOCK {
                            let mean = background + signal * shares[lane];
                            above[lane] *= mean;
                            below[lane] *= mean + size;
                        }
                    }
                    product.multiply(std::array::from_fn(|lane| above[lane] / below[lane]));
                }
            }
        }
        for (sums, product) in sums.chunks_mut(BLOCK).zip(products.iter()) {
            sums.iter_mut().enumerate().for_each(|(lane, sum)| *sum += shared + product.ln(lane));
        }
    }
}

fn constant(count: f64, size: f64) -> f64 {
    ln_gamma(count + size) - ln_gamma(size) - ln_gamma(count + 1.0)
}

/// A block of products, each held as mantissa · 2^exponent so that it cannot underflow.
#[derive(Clone, Copy)]
struct Product {
    mantissas: [f64; BLOCK],
    exponents: [i64; BLOCK],
}

impl Product {
    const ONE: Self = Self { mantissas: [1.0; BLOCK], exponents: [0; BLOCK] };

    #[inline(always)]
    fn multiply(&mut self, factors: [f64; BLOCK]) {
        const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
        for (lane, factor) in factors.into_iter().enumerate() {
            let bits = (self.mantissas[lane] * factor).to_bits();
            self.exponents[lane] += (bits >> FRACTION_BITS) as i64 - 1023;
            self.mantissas[lane] = f64::from_bits(bits & ((1 << FRACTION_BITS) - 1) | 1_f64.to_bits());
        }
    }

    #[inline(always)]
    fn square(&mut self) {
        self.exponents = self.exponents.map(|exponent| 2 * exponent);
        self.multiply(self.mantissas);
    }

    #[inline(always)]
    fn ln(&self, lane: usize) -> f64 {
        self.mantissas[lane].ln() + LN_2 * self.exponents[lane] as f64
    }
}
