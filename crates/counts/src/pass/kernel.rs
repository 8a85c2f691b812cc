//! The work of one tile, written once for every instruction set.

use cellmosaic_numeric::simd::{Lanes, Simd, WithSimd};
use nalgebra::DMatrix;

use super::family::{SMALLEST_MIXTURE, Scatter};
use super::layout::{BLOCK, Block, PANEL, TILE, Tile};
use super::{Family, Pass, Point};

/// Vectors of spots in the register block of a product, where there are registers to spare.
const MOST_VECTORS: usize = 3;

/// One number for each spot of a tile.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Row([f32; TILE]);

const ZEROS: Row = Row([0.0; TILE]);

/// `sums[i] (+)= Σ_k packed[i][k] · rows[k]`, with `packed` holding `PANEL` values of i for each k in turn.
#[inline(always)]
fn multiply<S: Simd, const ADD: bool>(simd: S, packed: &[[f32; PANEL]], rows: &[Row], sums: &mut [Row]) {
    let zero = Lanes::splat(simd, 0.0);
    let vectors = if S::REGISTER_COUNT > 16 || S::F32_LANES == 16 { MOST_VECTORS } else { 2 };
    for (panel, sums) in packed.chunks_exact(rows.len()).zip(sums.as_chunks_mut::<PANEL>().0) {
        for group in 0..TILE / (vectors * S::F32_LANES) {
            let first = group * vectors * S::F32_LANES;
            let mut registers = [[zero; MOST_VECTORS]; PANEL];
            for (factors, row) in panel.iter().zip(rows) {
                let mut loaded = [zero; MOST_VECTORS];
                for (vector, loaded) in loaded[..vectors].iter_mut().enumerate() {
                    *loaded = Lanes::load(simd, &row.0[first + vector * S::F32_LANES..]);
                }
                for (registers, &factor) in registers.iter_mut().zip(factors) {
                    for (register, loaded) in registers.iter_mut().zip(&loaded[..vectors]) {
                        *register = loaded.mul_add(zero.constant(factor), *register);
                    }
                }
            }
            for (registers, sum) in registers.iter().zip(sums.iter_mut()) {
                for (vector, register) in registers[..vectors].iter().enumerate() {
                    let target = &mut sum.0[first + vector * S::F32_LANES..];
                    if ADD { register.add_to(target) } else { register.store(target) }
                }
            }
        }
    }
}

/// A tile's unknowns, and the counts and products of its present block.
struct Workspace {
    weights: Vec<Row>,
    exposure: Row,
    /// 1 for a spot and 0 for padding.
    is_spot: Row,
    counts: [Row; BLOCK],
    products: [Row; BLOCK],
}

/// One gene's unknowns in the batch of a tile.
#[derive(Clone, Copy)]
struct Gene {
    gain: f32,
    background: f32,
    scatter: Scatter,
}

impl Gene {
    #[inline(always)]
    fn new(family: Family, point: &Point<f32>, at: (usize, usize)) -> Self {
        Self { gain: point.gain[at], background: point.background[at], scatter: family.scatter(point.dispersion[at]) }
    }

    #[inline(always)]
    fn mixture<S: Simd>(self, product: Lanes<S>, exposure: Lanes<S>) -> Lanes<S> {
        let background = exposure.mul_add(product.constant(self.background), product.constant(SMALLEST_MIXTURE));
        product.mul_add(product.constant(self.gain), background)
    }
}

impl Workspace {
    fn new(tile: &Tile, point: &Point<f32>) -> Self {
        let gather = |column: &[f32]| {
            let mut row = ZEROS;
            row.0.iter_mut().zip(&tile.spots).for_each(|(lane, &spot)| *lane = column[spot]);
            row
        };
        Self {
            weights: point.weights.as_slice().chunks(point.weights.nrows()).map(gather).collect(),
            exposure: gather(point.exposure.as_slice()),
            is_spot: Row(std::array::from_fn(|lane| f32::from(lane < tile.spots.len()))),
            counts: [ZEROS; BLOCK],
            products: [ZEROS; BLOCK],
        }
    }

    /// Fills in the counts, which must be zero, and the products of block number `index`.
    #[inline(always)]
    fn load<S: Simd>(&mut self, simd: S, tile: &Tile, index: usize, block: &Block) {
        for (gene, lane, count) in tile.entries(index) {
            self.counts[gene].0[lane] = count;
        }
        multiply::<S, false>(simd, &block.forward, &self.weights, &mut self.products);
    }

    /// Replaces the products of the gene in `row` by the derivatives with respect to them and clears its counts.
    /// Returns the gene's own three derivatives.
    #[inline(always)]
    fn differentiate<S: Simd>(
        &mut self,
        simd: S,
        family: Family,
        row: usize,
        gene: Gene,
        exposures: &mut Row,
    ) -> [f32; 3] {
        let zero = Lanes::splat(simd, 0.0);
        let [mut gain, mut background, mut size] = [zero; 3];
        let (counts, products) = (&mut self.counts[row].0, &mut self.products[row].0);
        for vector in 0..TILE / S::F32_LANES {
            let at = vector * S::F32_LANES;
            let (product, exposure) = (Lanes::load(simd, &products[at..]), Lanes::load(simd, &self.exposure.0[at..]));
            // Padding has no count, product or exposure, so it adds nothing to a gene's derivatives.
            let [derivative, size_derivative] =
                family.derivatives(Lanes::load(simd, &counts[at..]), gene.mixture(product, exposure), gene.scatter);
            gain = derivative.mul_add(product, gain);
            background = derivative.mul_add(exposure, background);
            size += size_derivative;
            (derivative * gene.background).add_to(&mut exposures.0[at..]);
            (derivative * gene.gain).store(&mut products[at..]);
            zero.store(&mut counts[at..]);
        }
        [gain.sum(), background.sum(), family.dispersion_derivative(size.sum(), gene.scatter)]
    }
}

/// The gradient from one tile and one stripe.
pub(super) struct TileDerivatives {
    weights: Vec<Row>,
    exposure: Row,
    genes: Vec<[f32; 3]>,
}

impl TileDerivatives {
    pub(super) fn add_to_spots(&self, tile: &Tile, weights: &mut DMatrix<f32>, exposure: &mut DMatrix<f32>) {
        let columns = weights.as_mut_slice().chunks_mut(exposure.nrows()).zip(&self.weights);
        for (column, row) in columns.chain([(exposure.as_mut_slice(), &self.exposure)]) {
            tile.spots.iter().zip(&row.0).for_each(|(&spot, derivative)| column[spot] += derivative);
        }
    }

    pub(super) fn add_to_genes(&self, genes: &[usize], batch: usize, parts: [&mut DMatrix<f32>; 3]) {
        for (index, part) in parts.into_iter().enumerate() {
            let first = batch * part.nrows();
            let column = &mut part.as_mut_slice()[first..];
            genes.iter().zip(&self.genes).for_each(|(&gene, derivatives)| column[gene] += derivatives[index]);
        }
    }
}

pub(super) struct TileGradient<'a> {
    pub(super) pass: &'a Pass,
    pub(super) tile: &'a Tile,
    pub(super) stripe: usize,
    pub(super) point: &'a Point<f32>,
}

impl WithSimd for TileGradient<'_> {
    type Output = TileDerivatives;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> TileDerivatives {
        let Self { pass, tile, point, .. } = self;
        let stripe = &pass.layout.stripes[self.stripe];
        let mut space = Workspace::new(tile, point);
        let mut weights = vec![ZEROS; space.weights.len().next_multiple_of(PANEL)];
        let (mut exposure, mut genes) = (ZEROS, Vec::with_capacity(stripe.genes.len()));
        for (index, (block, members)) in stripe.blocks.iter().zip(stripe.genes.chunks(BLOCK)).enumerate() {
            space.load(simd, tile, stripe.first_block + index, block);
            for (row, &gene) in members.iter().enumerate() {
                let gene = Gene::new(pass.family, point, (gene, tile.batch));
                // Naming the family in each arm gives each its own loop, free of branches.
                genes.push(match pass.family {
                    Family::NegativeBinomial => {
                        space.differentiate(simd, Family::NegativeBinomial, row, gene, &mut exposure)
                    }
                    Family::GammaPoisson => space.differentiate(simd, Family::GammaPoisson, row, gene, &mut exposure),
                });
            }
            multiply::<S, true>(simd, &block.backward, &space.products, &mut weights);
        }
        TileDerivatives { weights, exposure, genes }
    }
}

pub(super) struct TileLikelihood<'a> {
    pub(super) pass: &'a Pass,
    pub(super) tile: &'a Tile,
    pub(super) point: &'a Point<f32>,
}

impl WithSimd for TileLikelihood<'_> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        let Self { pass, tile, point } = self;
        let (mut space, mut total) = (Workspace::new(tile, point), 0.0);
        for stripe in &pass.layout.stripes {
            for (index, (block, members)) in stripe.blocks.iter().zip(stripe.genes.chunks(BLOCK)).enumerate() {
                space.load(simd, tile, stripe.first_block + index, block);
                for ((&gene, counts), products) in members.iter().zip(&mut space.counts).zip(&space.products) {
                    let gene = Gene::new(pass.family, point, (gene, tile.batch));
                    let mut sum = Lanes::splat(simd, 0.0);
                    for vector in 0..TILE / S::F32_LANES {
                        let at = vector * S::F32_LANES;
                        let mixture = gene
                            .mixture(Lanes::load(simd, &products.0[at..]), Lanes::load(simd, &space.exposure.0[at..]));
                        let terms =
                            pass.family.log_likelihood(Lanes::load(simd, &counts.0[at..]), mixture, gene.scatter);
                        sum = terms.mul_add(Lanes::load(simd, &space.is_spot.0[at..]), sum);
                    }
                    total += f64::from(sum.sum());
                    *counts = ZEROS;
                }
            }
        }
        total
    }
}
