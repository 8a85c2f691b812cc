//! The likelihood of a whole spots × genes matrix, and its gradients, in one fused pass.
//!
//! For spot s of batch e and gene g, the mixture is
//!
//! > μ_sg = gain_ge · Σ_f weights_sf · signatures_gf + background_ge · exposure_s
//!
//! and a [`Family`] says how the count scatters around it. Spots lie in the SIMD lanes, 48 to a tile. For each block
//! of 48 genes the product, the derivatives and the product back are all made while the block is in cache, so no
//! spots × genes array ever exists. Tiles run on the caller's rayon pool and are summed in a fixed order.
//!
//! A pass can be cut into *phases*. In each, every spot meets a different share of the genes, and every gene a
//! share of the spots; the phases' gradients add up to the whole. [`Rotation`] turns that into a cheap, low-noise
//! gradient for each step of an optimiser.
//!
//! ```
//! use cellmosaic_core::{Counts, Groups, nalgebra::dmatrix};
//! use cellmosaic_counts::pass::{Family, Pass, Point};
//!
//! let counts = Counts::from_dense(&dmatrix![6.0, 0.0], ["spot"], ["CD3E", "MS4A1"])?;
//! let signatures = dmatrix![3.0, 0.0; 0.0, 3.0];
//! let pass = Pass::new(&counts, &Groups::single("all", 1), &signatures, Family::NegativeBinomial)?;
//! let point = Point {
//!     weights: dmatrix![1.0, 1.0],
//!     exposure: dmatrix![1.0],
//!     gain: dmatrix![1.0; 1.0],
//!     background: dmatrix![0.01; 0.01],
//!     dispersion: dmatrix![0.1; 0.1],
//! };
//! let gradient = pass.gradient(&point);
//! assert!(gradient.weights[0] > 0.0 && gradient.weights[1] < 0.0);
//! # Ok::<(), cellmosaic_core::Error>(())
//! ```

mod family;
mod kernel;
mod layout;
mod plain;
mod point;
mod rotation;

use cellmosaic_core::{Counts, Error, Groups, Result};
use cellmosaic_numeric::simd::dispatch;
use nalgebra::DMatrix;
use rayon::prelude::*;

pub use self::family::{Family, digamma_rise, ln_gamma_rise};
use self::kernel::{TileDerivatives, TileGradient, TileLikelihood};
use self::layout::Layout;
pub use self::point::Point;
pub use self::rotation::Rotation;
use crate::Histogram;

/// Tiles whose results are held at once.
const TILES_PER_WAVE: usize = 128;

/// Counts and signatures, laid out for repeated evaluation. See the [module](self).
#[derive(Debug)]
pub struct Pass {
    counts: Counts,
    batches: Groups,
    signatures: DMatrix<f64>,
    family: Family,
    layout: Layout,
    histogram: Histogram,
}

impl Pass {
    /// Lays out spots × genes `counts` and genes × types `signatures`, with the phases that suit their size.
    ///
    /// # Errors
    /// If there is no spot, gene or type, or the shapes disagree.
    pub fn new(counts: &Counts, batches: &Groups, signatures: &DMatrix<f64>, family: Family) -> Result<Self> {
        Self::with_phases(counts, batches, signatures, family, Self::natural_phases(counts, batches))
    }

    /// The most phases, up to 16, that leave every spot 700 genes, and every gene some spots of a batch, in each.
    pub fn natural_phases(counts: &Counts, batches: &Groups) -> usize {
        layout::natural_phases(counts, batches)
    }

    /// As [`new`](Self::new), cut into `phases` phases (at least 1, at most one a gene).
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn with_phases(
        counts: &Counts,
        batches: &Groups,
        signatures: &DMatrix<f64>,
        family: Family,
        phases: usize,
    ) -> Result<Self> {
        Error::check_length("batch labels", counts.n_rows(), batches.len())?;
        Error::check_length("rows of signatures, one a gene", counts.n_genes(), signatures.nrows())?;
        if batches.is_empty() || signatures.is_empty() {
            return Err(Error::Empty { what: "spots, genes or cell types" });
        }
        Ok(Self {
            layout: Layout::new(counts, batches, signatures, phases.clamp(1, counts.n_genes())),
            histogram: Histogram::new(counts, batches),
            counts: counts.clone(),
            batches: batches.clone(),
            signatures: signatures.clone(),
            family,
        })
    }

    /// The number of phases.
    pub fn phases(&self) -> usize {
        self.layout.stripes.len()
    }

    /// A point of the right shape, with every entry equal to `value`.
    pub fn point<T: nalgebra::Scalar>(&self, value: T) -> Point<T> {
        let (spots, (genes, types)) = (self.counts.n_rows(), self.signatures.shape());
        let per_gene = DMatrix::from_element(genes, self.batches.n_groups(), value.clone());
        Point {
            weights: DMatrix::from_element(spots, types, value.clone()),
            exposure: DMatrix::from_element(spots, 1, value),
            gain: per_gene.clone(),
            background: per_gene.clone(),
            dispersion: per_gene,
        }
    }

    /// The log likelihood, constants included. Panics unless `point` has the shape of [`point`](Self::point).
    pub fn log_likelihood(&self, point: &Point<f32>) -> f64 {
        let of_tile = |tile| dispatch(TileLikelihood { pass: self, tile, point });
        let tiles: Vec<f64> = self.layout.tiles.par_iter().map(of_tile).collect();
        tiles.iter().sum::<f64>() + self.family.constant(&self.histogram, point)
    }

    /// The gradient of the log likelihood. Panics unless `point` has the shape of [`point`](Self::point).
    pub fn gradient(&self, point: &Point<f32>) -> Point<f32> {
        let mut gradient = self.point(0.0);
        for phase in 0..self.phases() {
            self.add_phase(point, phase, &mut gradient);
        }
        self.family.add_histogram_gradient(&self.histogram, point, &mut gradient);
        gradient
    }

    /// Adds the terms of one phase, less those that the histogram gives.
    fn add_phase(&self, point: &Point<f32>, phase: usize, gradient: &mut Point<f32>) {
        let stripe_of = |tile: usize| (tile + phase) % self.phases();
        let tiles: Vec<_> = self.layout.tiles.iter().enumerate().collect();
        for wave in tiles.chunks(TILES_PER_WAVE) {
            let derivatives = |&(index, tile): &(usize, _)| {
                dispatch(TileGradient { pass: self, tile, stripe: stripe_of(index), point })
            };
            let results: Vec<TileDerivatives> = wave.par_iter().with_max_len(1).map(derivatives).collect();
            let finished = || wave.iter().zip(&results);
            let Point { weights, exposure, gain, background, dispersion } = &mut *gradient;
            rayon::join(
                || finished().for_each(|(&(_, tile), derivatives)| derivatives.add_to_spots(tile, weights, exposure)),
                || {
                    for (&(index, tile), derivatives) in finished() {
                        let genes = &self.layout.stripes[stripe_of(index)].genes;
                        derivatives.add_to_genes(genes, tile.batch, [gain, background, dispersion]);
                    }
                },
            );
        }
    }
}
