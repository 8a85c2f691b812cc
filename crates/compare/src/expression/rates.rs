//! Each type's rate of each gene in the spots of one unit and group.

use std::ops::Range;

use cellmosaic_core::Counts;
use cellmosaic_numeric::{View, multiply_add, multiply_scaled, product};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

/// The genes and spots of a dense block of counts, which stays in the cache.
pub(super) const BLOCK: [usize; 2] = [64, 256];
/// The ridge that keeps a singular problem solvable, as a share of the counts.
const RIDGE: f64 = 1e-8;
/// The spots that a sample needs beyond its number of types, for its residuals to say anything.
const SPARE_SPOTS: usize = 5;

/// The fitted spots.
pub(super) struct Data {
    pub(super) counts: Counts,
    /// The row of the counts for each spot of the composition.
    pub(super) places: Vec<usize>,
    pub(super) depths: DVector<f64>,
    /// Types × rows: shares of RNA.
    pub(super) shares: DMatrix<f64>,
}

impl Data {
    /// Genes × rows.
    fn dense(&self, rows: impl ExactSizeIterator<Item = usize>, genes: &Range<usize>) -> DMatrix<f64> {
        let mut block = DMatrix::zeros(genes.len(), rows.len());
        for (mut column, row) in block.column_iter_mut().zip(rows) {
            let (stored, counts) = self.counts.row_slices(row);
            let first = stored.partition_point(|&gene| (gene as usize) < genes.start);
            for (&gene, &count) in stored[first..].iter().zip(&counts[first..]) {
                let Some(entry) = column.get_mut(gene as usize - genes.start) else { break };
                *entry = f64::from(count);
            }
        }
        block
    }
}

/// The regression of one unit's counts in one group on its shares.
pub(super) struct Sample {
    pub(super) rows: Vec<usize>,
    /// Types × spots: the counts that each type gave.
    pub(super) rna: DMatrix<f64>,
    /// Types × spots: the weights of the spots' counts in each type's rate.
    pub(super) filter: DMatrix<f64>,
    /// Types × types: the covariance of the rates of a Poisson gene whose rate is 1 in all types.
    pub(super) covariance: DMatrix<f64>,
    /// Whether each type can be told from the others.
    pub(super) is_resolved: Vec<bool>,
    /// Genes × types.
    pub(super) rates: DMatrix<f64>,
    /// Genes × types: their variances, from the residuals.
    pub(super) sandwich: DMatrix<f64>,
    /// The total of each gene.
    pub(super) totals: DVector<f64>,
    /// What each total would be if the scatter were Poisson's.
    pub(super) scatter: DVector<f64>,
    /// Genes × types for each tile, if there are tiles: its part in the errors of the rates.
    pub(super) influences: Vec<DMatrix<f64>>,
}

/// The parts of a [`Sample`] for a block of genes.
struct Block {
    rates: DMatrix<f64>,
    /// A column for each type's sandwich, and one for the scatter.
    squares: DMatrix<f64>,
    influences: Vec<DMatrix<f64>>,
}

impl Sample {
    /// `tiles` are places in `spots`.
    pub(super) fn fit(data: &Data, spots: &[usize], tiles: Option<&[Vec<usize>]>) -> Self {
        let rows = Vec::from_iter(spots.iter().map(|&spot| data.places[spot]));
        let (shares, depths) = (data.shares.select_columns(&rows), data.depths.select_rows(&rows));
        let (n_types, rna) = (shares.nrows(), shares.map_with_location(|_, spot, share| share * depths[spot]));
        let ridge = RIDGE * depths.sum();
        let information = product(&rna, View::from(&shares).t()) + DMatrix::identity(n_types, n_types) * ridge;
        let covariance = information.cholesky().expect("the ridge makes it positive definite").inverse();
        let filter = product(&covariance, &shares);
        // Where the ridge has a say in a rate, the spots have none.
        let is_resolved = covariance.diagonal().map(|variance| ridge * variance < 0.01);
        let has_room = rows.len() >= SPARE_SPOTS + rna.column_sum().iter().filter(|&&total| total > 0.0).count();

        // A residual is small by its spot's leverage.
        let kept = rna.component_mul(&filter).row_sum().map(|leverage| (1.0 - leverage).max(0.05));
        let weights = DMatrix::from_fn(n_types + 1, rows.len(), |row, spot| {
            let weight = if row < n_types { filter[(row, spot)].powi(2) } else { depths[spot].recip() };
            weight / kept[spot]
        });
        let whole = [Vec::from_iter(0..rows.len())];
        let pieces = |places: &[usize]| {
            let of_piece = |places: &[usize]| {
                (
                    Vec::from_iter(places.iter().map(|&place| rows[place])),
                    [&filter, &rna, &weights].map(|all| all.select_columns(places)),
                )
            };
            Vec::from_iter(places.chunks(BLOCK[1]).map(of_piece))
        };
        let parts = Vec::from_iter(tiles.unwrap_or(&whole).iter().map(|places| pieces(places)));
        let fit_block = |genes: Range<usize>| {
            let zeros = |columns: usize| DMatrix::zeros(genes.len(), columns);
            let mut block = Block { rates: zeros(n_types), squares: zeros(n_types + 1), influences: Vec::new() };
            for (rows, [filter, ..]) in parts.iter().flatten() {
                multiply_add(&mut block.rates, &data.dense(rows.iter().copied(), &genes), View::from(filter).t());
            }
            for pieces in &parts {
                let mut influence = tiles.map(|_| zeros(n_types));
                for (rows, [filter, rna, weights]) in pieces {
                    let mut residuals = data.dense(rows.iter().copied(), &genes);
                    multiply_scaled(&mut residuals, 1.0, -1.0, &block.rates, rna);
                    influence.iter_mut().for_each(|sums| multiply_add(sums, &residuals, View::from(filter).t()));
                    residuals.apply(|residual| *residual *= *residual);
                    multiply_add(&mut block.squares, &residuals, View::from(weights).t());
                }
                block.influences.extend(influence);
            }
            block
        };
        let blocks: Vec<Block> = gene_blocks(data.counts.n_genes()).into_par_iter().map(fit_block).collect();

        let (rates, squares) =
            (stack(blocks.iter().map(|block| &block.rates)), stack(blocks.iter().map(|block| &block.squares)));
        let of_tile = |tile: usize| stack(blocks.iter().map(|block| &block.influences[tile]));
        Self {
            totals: (&rates * rna.column_sum()).map(|total| total.max(0.0)),
            scatter: squares.column(n_types) * depths.mean(),
            sandwich: squares.remove_column(n_types),
            influences: (0..blocks[0].influences.len()).map(of_tile).collect(),
            is_resolved: is_resolved.iter().map(|&is_resolved| is_resolved && has_room).collect(),
            rows,
            rna,
            filter,
            covariance,
            rates,
        }
    }

    /// All its counts.
    pub(super) fn depth(&self) -> f64 {
        self.rna.sum()
    }

    /// Genes × types: the variances of the rates, if the counts were Poisson with these `rates`.
    pub(super) fn poisson_variances(&self, rates: &DMatrix<f64>) -> DMatrix<f64> {
        let squares = self.filter.component_mul(&self.filter);
        product(rates, &product(&self.rna, View::from(&squares).t()))
    }

    /// Genes × `places`: the residuals of those spots, each over the root of its depth.
    pub(super) fn residuals(&self, data: &Data, places: &[usize], genes: &Range<usize>) -> DMatrix<f64> {
        let mut residuals = data.dense(places.iter().map(|&place| self.rows[place]), genes);
        let rates = View::from(&self.rates).rows(genes.clone());
        multiply_scaled(&mut residuals, 1.0, -1.0, rates, &self.rna.select_columns(places));
        for (mut column, &place) in residuals.column_iter_mut().zip(places) {
            column /= data.depths[self.rows[place]].sqrt();
        }
        residuals
    }
}

pub(super) fn gene_blocks(n_genes: usize) -> Vec<Range<usize>> {
    (0..n_genes).step_by(BLOCK[0]).map(|first| first..n_genes.min(first + BLOCK[0])).collect()
}

/// One matrix under another. There is at least one.
pub(super) fn stack<'a>(parts: impl Iterator<Item = &'a DMatrix<f64>> + Clone) -> DMatrix<f64> {
    let width = parts.clone().next().map_or(0, DMatrix::ncols);
    let (mut whole, mut first) = (DMatrix::zeros(parts.clone().map(DMatrix::nrows).sum(), width), 0);
    for part in parts {
        whole.rows_mut(first, part.nrows()).copy_from(part);
        first += part.nrows();
    }
    whole
}
