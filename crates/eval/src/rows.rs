//! Building sparse counts a row at a time, on all threads.

use cellmosaic_core::{Counts, Names, Result, Run, SparseMatrix};
use rand::Rng;
use rand_distr::{Distribution, Poisson};
use rayon::prelude::*;

const ROWS_IN_A_TILE: usize = 32;
/// Tiles are appended a round at a time, so that the matrix is never held twice.
const TILES_IN_A_ROUND: usize = 64;

/// A sum over genes whose cost follows the genes touched.
pub(crate) struct RowSum {
    values: Vec<f64>,
    /// One bit a gene. Scanning it gives the genes in order without a sort.
    touched: Vec<u64>,
}

impl RowSum {
    fn new(n_genes: usize) -> Self {
        Self { values: vec![0.0; n_genes], touched: vec![0; n_genes.div_ceil(64)] }
    }

    #[inline]
    pub(crate) fn add(&mut self, gene: usize, value: f64) {
        self.values[gene] += value;
        self.touched[gene / 64] |= 1 << (gene % 64);
    }

    fn for_each(&mut self, mut visit: impl FnMut(usize, &mut f64)) {
        for (word, mut bits) in self.touched.iter().copied().enumerate() {
            while bits != 0 {
                let gene = 64 * word + bits.trailing_zeros() as usize;
                visit(gene, &mut self.values[gene]);
                bits &= bits - 1;
            }
        }
    }

    /// Replaces each value by a Poisson count whose mean is the value times the gene's factor.
    pub(crate) fn draw_counts(&mut self, factors: &[f64], stream: &mut impl Rng) {
        self.for_each(|gene, value| *value = poisson(*value * factors[gene], stream));
    }

    fn move_into(&mut self, tile: &mut Tile) {
        self.for_each(|gene, value| {
            if *value > 0.0 {
                tile.genes.push(gene as u32);
                tile.counts.push(std::mem::take(value) as f32);
            }
        });
        self.touched.fill(0);
        tile.ends.push(tile.genes.len());
    }
}

/// A Poisson count. A mean of zero gives zero, and one too large to have visible noise gives itself.
pub(crate) fn poisson(mean: f64, stream: &mut impl Rng) -> f64 {
    Poisson::new(mean).map_or(mean, |counts| counts.sample(stream))
}

#[derive(Default)]
struct Tile {
    ends: Vec<usize>,
    genes: Vec<u32>,
    counts: Vec<f32>,
}

/// The counts whose rows `fill` adds up.
pub(crate) fn build_counts(
    rows: Names,
    genes: &Names,
    stage: &'static str,
    run: &Run,
    fill: &(dyn Fn(usize, &mut RowSum) + Sync),
) -> Result<Counts> {
    let make_tile = |sum: &mut RowSum, tile_rows: &[usize]| {
        let mut tile = Tile::default();
        for &row in tile_rows {
            fill(row, sum);
            sum.move_into(&mut tile);
        }
        tile
    };
    let (mut starts, mut columns, mut counts) = (vec![0], Vec::new(), Vec::new());
    for round in Vec::from_iter(0..rows.len()).chunks(ROWS_IN_A_TILE * TILES_IN_A_ROUND) {
        run.report(stage, round[0], rows.len())?;
        let tiles: Vec<Tile> =
            round.par_chunks(ROWS_IN_A_TILE).map_init(|| RowSum::new(genes.len()), make_tile).collect();
        for tile in tiles {
            starts.extend(tile.ends.iter().map(|end| columns.len() + end));
            columns.extend(tile.genes);
            counts.extend(tile.counts);
        }
    }
    Counts::new(SparseMatrix::new((rows.len(), genes.len()), starts, columns, counts), rows, genes)
}
