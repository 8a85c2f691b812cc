//! A spot as the sum of cells drawn from a mixture of types (Venegas 2024, section 5.1).
//!
//! A cell has type k with probability w_k, and then independent counts NB(μ_gk, θ_gk). A spot of n cells has a
//! multinomial number N_k of each type, and its counts Y are their sum. With Σ_k the covariance within type k and
//! u = Σ w_k μ_k:
//!
//! | | Given N | Given only n |
//! |---|---|---|
//! | Mean | Σ N_k μ_k | n u |
//! | Covariance | Σ N_k Σ_k | n (Σ w_k (Σ_k + μ_k μ_kᵀ) − u uᵀ) |
//! | Distribution of one gene | the convolution of NB(N_k μ_k, N_k θ_k) | the n-fold convolution of the mixture |
//!
//! ```
//! use cellmosaic_core::{Run, Signatures, nalgebra::dmatrix};
//! use cellmosaic_counts::mixture::Mixture;
//!
//! let signatures = Signatures::new(dmatrix![8.0, 0.0; 1.0, 4.0], ["CD3E", "MS4A1"], ["T", "B"])?;
//! let mixture = Mixture::new(&signatures, &[3.0, 1.0], 10.0)?;
//! assert_eq!(mixture.mean(4)[0], 24.0);
//! // Two B cells, the likeliest way to see no CD3E, turn up once in 16 pairs.
//! assert!((mixture.distribution(0, 2, 50)?[0] - 1.0 / 16.0).abs() < 0.002);
//! let spot = mixture.sample(4, &mut Run::seeded(1).stream("spot", 0));
//! assert_eq!(spot.cells.iter().sum::<u32>(), 4);
//! # Ok::<(), cellmosaic_core::Error>(())
//! ```

use cellmosaic_core::{Error, Result, Signatures, setting};
use cellmosaic_numeric::axpy;
use nalgebra::{DMatrix, DVector};
use rand::Rng;
use rand_distr::{Binomial, Distribution};

use crate::{NegativeBinomial, SIZE_RANGE};

/// The cell types of a tissue: their proportions, and the distribution of each gene in each.
#[derive(Clone, Debug, PartialEq)]
pub struct Mixture {
    weights: DVector<f64>,
    means: DMatrix<f64>,
    sizes: DMatrix<f64>,
}

/// One spot drawn from a [`Mixture`].
#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    /// The number of cells of each type.
    pub cells: Vec<u32>,
    /// The count of each gene.
    pub counts: DVector<f64>,
}

impl Mixture {
    /// The largest count to which a distribution can be listed. The cost grows with its square.
    pub const LARGEST_LISTED: usize = 50_000;

    /// Types with these means, in proportion to `weights`, with one negative binomial size throughout.
    ///
    /// # Errors
    /// Unless there is one weight a type, none negative and not all zero, and the size is in [`SIZE_RANGE`].
    pub fn new(signatures: &Signatures, weights: &[f64], size: f64) -> Result<Self> {
        Error::check_length("weights, one a type", signatures.n_types(), weights.len())?;
        weights.iter().try_for_each(|&weight| setting::non_negative("weight", weight))?;
        let total = weights.iter().sum();
        setting::positive("sum of the weights", total)?;
        let means = signatures.values().clone();
        let sizes = means.map(|_| size);
        Self { weights: DVector::from_column_slice(weights) / total, means, sizes: DMatrix::zeros(0, 0) }
            .with_sizes(sizes)
    }

    /// Gives each gene and type its own size.
    ///
    /// # Errors
    /// Unless the matrix is genes × types and every size is in [`SIZE_RANGE`].
    pub fn with_sizes(self, sizes: DMatrix<f64>) -> Result<Self> {
        Error::check_length("rows of sizes, one a gene", self.means.nrows(), sizes.nrows())?;
        Error::check_length("columns of sizes, one a type", self.means.ncols(), sizes.ncols())?;
        sizes.iter().try_for_each(|&size| setting::within("size", size, SIZE_RANGE))?;
        Ok(Self { sizes, ..self })
    }

    /// The probability of each type.
    pub fn weights(&self) -> &DVector<f64> {
        &self.weights
    }

    /// The count of one gene summed over `cells` cells of one type, at least one.
    fn summed(&self, gene: usize, cell_type: usize, cells: u32) -> NegativeBinomial {
        let cells = f64::from(cells);
        NegativeBinomial { mean: cells * self.means[(gene, cell_type)], size: cells * self.sizes[(gene, cell_type)] }
    }

    fn variances(&self) -> DMatrix<f64> {
        self.means.zip_map(&self.sizes, |mean, size| NegativeBinomial { mean, size }.variance())
    }

    fn numbers(&self, cells: &[u32]) -> Result<DVector<f64>> {
        Error::check_length("cell numbers, one a type", self.weights.len(), cells.len())?;
        Ok(DVector::from_iterator(cells.len(), cells.iter().copied().map(f64::from)))
    }

    /// The mean of each gene in a spot of `n_cells` cells.
    pub fn mean(&self, n_cells: u32) -> DVector<f64> {
        &self.means * &self.weights * f64::from(n_cells)
    }

    /// The variance of each gene in a spot of `n_cells` cells.
    pub fn variance(&self, n_cells: u32) -> DVector<f64> {
        (self.variances() + self.deviations().map(|deviation| deviation * deviation))
            * &self.weights
            * f64::from(n_cells)
    }

    /// The covariance of the given genes in a spot of `n_cells` cells. Panics if one is out of range.
    pub fn covariance(&self, n_cells: u32, genes: &[usize]) -> DMatrix<f64> {
        let deviations = self.deviations().select_rows(genes);
        let between = &deviations * DMatrix::from_diagonal(&self.weights) * deviations.transpose();
        let within = self.variances() * &self.weights;
        let add_within = |row: usize, column: usize, between| {
            between + if genes[row] == genes[column] { within[genes[row]] } else { 0.0 }
        };
        between.map_with_location(add_within) * f64::from(n_cells)
    }

    /// Each type's mean less that of the mixture.
    fn deviations(&self) -> DMatrix<f64> {
        let overall = self.mean(1);
        self.means.map_with_location(|gene, _, mean| mean - overall[gene])
    }

    /// The mean of each gene, given the number of cells of each type.
    ///
    /// # Errors
    /// Unless there is one number a type.
    pub fn mean_given(&self, cells: &[u32]) -> Result<DVector<f64>> {
        Ok(&self.means * self.numbers(cells)?)
    }

    /// The variance of each gene, given the number of cells of each type. The genes are then independent.
    ///
    /// # Errors
    /// Unless there is one number a type.
    pub fn variance_given(&self, cells: &[u32]) -> Result<DVector<f64>> {
        Ok(self.variances() * self.numbers(cells)?)
    }

    /// Draws a spot of `n_cells` cells. The cost does not grow with their number.
    pub fn sample<R: Rng + ?Sized>(&self, n_cells: u32, rng: &mut R) -> Draw {
        let (weights, mut left) = (self.weights.as_slice(), n_cells);
        let mut next_type = |cell_type: usize| {
            let chance = weights[cell_type] / weights[cell_type..].iter().sum::<f64>();
            // The chance is 0/0, and refused, only once every cell has been placed.
            let drawn = Binomial::new(left.into(), chance).map_or(0, |binomial| binomial.sample(rng)) as u32;
            left -= drawn;
            drawn
        };
        let cells: Vec<u32> = (0..weights.len()).map(&mut next_type).collect();
        Draw { counts: self.sample_given(&cells, rng).expect("there is one number a type"), cells }
    }

    /// Draws the counts of a spot with this number of cells of each type.
    ///
    /// # Errors
    /// Unless there is one number a type.
    pub fn sample_given<R: Rng + ?Sized>(&self, cells: &[u32], rng: &mut R) -> Result<DVector<f64>> {
        self.numbers(cells)?;
        let draw =
            |gene, _| present(cells).map(|(cell_type, cells)| self.summed(gene, cell_type, cells).sample(rng)).sum();
        Ok(DVector::from_fn(self.means.nrows(), draw))
    }

    /// The probability of each count from 0 to `largest` of one gene, in a spot of `n_cells` cells.
    ///
    /// The values are exact; their sum falls short of 1 by the probability of a larger count.
    ///
    /// # Errors
    /// If the gene is out of range, or `largest` exceeds [`LARGEST_LISTED`](Self::LARGEST_LISTED).
    pub fn distribution(&self, gene: usize, n_cells: u32, largest: usize) -> Result<Vec<f64>> {
        let mut sum = self.no_cells(gene, largest)?;
        let mut one_cell = vec![0.0; largest + 1];
        for (cell_type, &weight) in self.weights.iter().enumerate() {
            axpy(&mut one_cell, weight, &listed(self.summed(gene, cell_type, 1), largest));
        }
        for bit in (0..u32::BITS - n_cells.leading_zeros()).rev() {
            sum = convolve(&sum, &sum);
            if n_cells >> bit & 1 == 1 {
                sum = convolve(&sum, &one_cell);
            }
        }
        Ok(sum)
    }

    /// As [`distribution`](Self::distribution), given the number of cells of each type.
    ///
    /// # Errors
    /// As for [`distribution`](Self::distribution), or unless there is one number a type.
    pub fn distribution_given(&self, gene: usize, cells: &[u32], largest: usize) -> Result<Vec<f64>> {
        self.numbers(cells)?;
        let add =
            |sum: Vec<f64>, (cell_type, cells)| convolve(&sum, &listed(self.summed(gene, cell_type, cells), largest));
        Ok(present(cells).fold(self.no_cells(gene, largest)?, add))
    }

    /// The distribution of an empty spot, once the request has been checked.
    fn no_cells(&self, gene: usize, largest: usize) -> Result<Vec<f64>> {
        setting::within("gene", gene, 0..=self.means.nrows() - 1)?;
        setting::within("largest", largest, 0..=Self::LARGEST_LISTED)?;
        Ok((0..=largest).map(|count| f64::from(count == 0)).collect())
    }
}

fn present(cells: &[u32]) -> impl Iterator<Item = (usize, u32)> {
    cells.iter().copied().enumerate().filter(|&(_, cells)| cells > 0)
}

fn listed(distribution: NegativeBinomial, largest: usize) -> Vec<f64> {
    (0..=largest).map(|count| distribution.ln_pmf(count as f64).exp()).collect()
}

/// The convolution of two lists of one length, cut to that length. Direct sums keep the far tails accurate.
fn convolve(first: &[f64], second: &[f64]) -> Vec<f64> {
    let mut sum = vec![0.0; first.len()];
    for (count, &probability) in first.iter().enumerate().filter(|(_, probability)| **probability > 0.0) {
        axpy(&mut sum[count..], probability, second);
    }
    sum
}
