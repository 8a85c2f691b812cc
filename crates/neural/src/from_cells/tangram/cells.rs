//! Predictions from single cells, which stay sparse.

use std::ops::Range;

use cellmosaic_core::SparseMatrix;
use rayon::prelude::*;

use super::mapping::Predictor;
use super::objective::{Evaluation, Objective};
use super::strips::{BLOCK, Blocks, Line, Prediction, WIDTH};

pub(super) struct Cells {
    /// X, with one more gene that is 1 in every cell and so counts the cells in a spot.
    by_cell: Blocks,
    /// Its transpose.
    by_gene: Blocks,
    /// Ŷ, and after a evaluation its gradient.
    prediction: Prediction,
    n_spots: usize,
}

impl Cells {
    pub(super) fn new(cells: &SparseMatrix, n_spots: usize) -> Self {
        let (n_cells, n_genes) = cells.shape();
        let counts = cells.iter().map(|(&count, (cell, gene))| (cell as usize, gene as usize, count));
        let entries = Vec::from_iter(counts.chain((0..n_cells).map(|cell| (cell, n_genes, 1.0))));
        Self {
            by_cell: Blocks::new([n_cells, n_genes + 1], entries.iter().copied()),
            by_gene: Blocks::new(
                [n_genes + 1, n_cells],
                entries.iter().map(|&(cell, gene, count)| (gene, cell, count)),
            ),
            prediction: Prediction::zeros(n_genes, n_spots),
            n_spots,
        }
    }
}

impl Predictor for Cells {
    fn evaluate(&mut self, shares: &[f32], filter: Option<&[f32]>, objective: &Objective) -> Evaluation {
        let n_spots = self.n_spots;
        self.prediction.strips_mut().for_each(|(spots, genes)| {
            genes.fill(Line::ZERO);
            let mut lines = vec![Line::ZERO; BLOCK];
            for (block, shares) in shares.chunks(BLOCK * n_spots).enumerate() {
                for (at, (line, shares)) in lines.iter_mut().zip(shares.chunks_exact(n_spots)).enumerate() {
                    line.0[..spots.len()].copy_from_slice(&shares[spots.clone()]);
                    if let Some(kept) = filter.map(|filter| filter[block * BLOCK + at]) {
                        line.0.iter_mut().for_each(|share| *share *= kept);
                    }
                }
                self.by_gene.multiply_add(block, 0, &lines, genes);
            }
        });
        self.prediction.evaluate(objective)
    }

    fn backward(&self, rows: Range<usize>, gradients: &mut [f32]) {
        let mut lines = vec![Line::ZERO; rows.len()];
        for (start, genes) in (0..).step_by(WIDTH).zip(self.prediction.strips()) {
            lines.fill(Line::ZERO);
            for (block, genes) in genes.chunks(BLOCK).enumerate() {
                self.by_cell.multiply_add(block, rows.start, genes, &mut lines);
            }
            let len = WIDTH.min(self.n_spots - start);
            for (gradients, line) in gradients.chunks_exact_mut(self.n_spots).zip(&lines) {
                gradients[start..start + len].copy_from_slice(&line.0[..len]);
            }
        }
    }
}
