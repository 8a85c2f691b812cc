//! The variation of every pair of genes, from half of one matrix product.

use std::f64::consts::LOG2_E;

use cellmosaic_core::{Error, Names, Result, large_zeros};
use cellmosaic_numeric::{View, axpy, dot, ln, multiply, vectorized};
use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::expression::mean_present;

/// Genes to a panel: enough for the product to run at full speed, few enough to waste little above the diagonal.
const PANEL: usize = 96;

/// log₂ of samples × genes values, less each gene's mean. Missing values stay NaN.
pub(super) fn centred_logs(values: &DMatrix<f64>) -> DMatrix<f64> {
    let (mut logs, n_samples) = (large_zeros(values.len()), values.nrows());
    logs.par_chunks_mut(n_samples).zip(values.as_slice().par_chunks(n_samples)).for_each(|(gene, values)| {
        vectorized(
            #[inline(always)]
            || {
                for (log, &value) in gene.iter_mut().zip(values) {
                    *log = if value.is_nan() { value } else { LOG2_E * ln(value) };
                }
            },
        );
        let mean = mean_present(gene.iter().copied());
        gene.iter_mut().for_each(|value| *value -= mean);
    });
    DMatrix::from_vec(n_samples, values.ncols(), logs)
}

/// The lower triangle of V. Panel p has the columns of [`PANEL`] genes from p · `PANEL`, and the rows from there on.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pairwise {
    panels: Vec<DMatrix<f64>>,
}

impl Pairwise {
    pub(super) fn of(logs: &DMatrix<f64>, genes: &Names) -> Result<Self> {
        let starts = (0..logs.ncols()).into_par_iter().step_by(PANEL);
        let squares: Vec<f64> = logs.column_iter().map(|gene| dot(gene.as_slice(), gene.as_slice())).collect();
        if !squares.iter().any(|square| square.is_nan()) {
            return Ok(Self { panels: starts.map(|start| complete_panel(logs, &squares, start)).collect() });
        }
        let powers = [0, 1, 2].map(|power| logs.map(|log| if log.is_nan() { 0.0 } else { log.powi(power) }));
        let panels: Vec<Result<DMatrix<f64>>> = starts.map(|start| gapped_panel(&powers, genes, start)).collect();
        Ok(Self { panels: panels.into_iter().collect::<Result<_>>()? })
    }

    pub(super) fn get(&self, first: usize, second: usize) -> f64 {
        let (earlier, later) = (first.min(second), first.max(second));
        self.panels[earlier / PANEL][(later - earlier / PANEL * PANEL, earlier % PANEL)]
    }

    /// Each gene's sum over all others.
    pub(super) fn sums(&self) -> Vec<f64> {
        let mut sums = vec![0.0; self.panels[0].nrows()];
        for (gene, column) in self.panels.iter().flat_map(DMatrix::column_iter).enumerate() {
            let later = &column.as_slice()[gene % PANEL + 1..];
            sums[gene] += later.iter().sum::<f64>();
            axpy(&mut sums[gene + 1..], 1.0, later);
        }
        sums
    }

    /// Takes the pairs with `removed` out of the sums of the genes `left`, which rise. Other sums lose their meaning.
    pub(super) fn subtract(&self, removed: usize, left: &[usize], sums: &mut [f64]) {
        let (own, mut earlier) = (removed / PANEL, &left[..left.partition_point(|&gene| gene < removed)]);
        for (panel, start) in self.panels[..=own].iter().zip((0..).step_by(PANEL)) {
            let (row, stride) = (&panel.as_slice()[removed - start..], panel.nrows());
            let genes = earlier.split_off(..earlier.partition_point(|&gene| gene < start + PANEL)).unwrap_or_default();
            genes.iter().for_each(|&gene| sums[gene] -= row[(gene - start) * stride]);
        }
        let column = self.panels[own].column(removed % PANEL);
        vectorized(
            #[inline(always)]
            || axpy(&mut sums[removed..], -1.0, &column.as_slice()[removed % PANEL..]),
        );
    }
}

/// The panel of leftᵀ right that begins at gene `start`.
fn products(left: &DMatrix<f64>, right: &DMatrix<f64>, start: usize) -> DMatrix<f64> {
    let (n_genes, end) = (left.ncols(), left.ncols().min(start + PANEL));
    let mut panel = DMatrix::zeros(n_genes - start, end - start);
    multiply(&mut panel, View::from(left).columns(start..n_genes).t(), View::from(right).columns(start..end));
    panel
}

fn complete_panel(logs: &DMatrix<f64>, squares: &[f64], start: usize) -> DMatrix<f64> {
    let (mut panel, per_sample) = (products(logs, logs, start), 1.0 / (logs.nrows() - 1) as f64);
    for (column, own) in panel.as_mut_slice().chunks_mut(squares.len() - start).zip(&squares[start..]) {
        vectorized(
            #[inline(always)]
            || {
                for (entry, other) in column.iter_mut().zip(&squares[start..]) {
                    *entry = ((own + other - 2.0 * *entry).max(0.0) * per_sample).sqrt();
                }
            },
        );
    }
    panel.fill_diagonal(0.0);
    panel
}

/// A panel in which each pair uses the samples that have both genes. Missing values are 0 in each power of the logs.
fn gapped_panel([seen, logs, squares]: &[DMatrix<f64>; 3], genes: &Names, start: usize) -> Result<DMatrix<f64>> {
    let shared = products(seen, seen, start);
    if let Some(index) = shared.iter().position(|&samples| samples < 2.0) {
        let (first, second) = (&genes[start + index / shared.nrows()], &genes[start + index % shared.nrows()]);
        let pair = if first == second { format!("{first:?} is") } else { format!("{first:?} and {second:?} are both") };
        return Err(Error::Unsuitable {
            method: "geNorm",
            cause: format!("{pair} measured in fewer than 2 samples"),
            remedy: "leave out the genes that are mostly missing".into(),
        });
    }
    let sums = products(logs, seen, start) - products(seen, logs, start);
    let squares = products(squares, seen, start) + products(seen, squares, start) - 2.0 * products(logs, logs, start);
    let mut panel = squares.zip_zip_map(&sums, &shared, |squares, sum, samples| {
        ((squares - sum * sum / samples).max(0.0) / (samples - 1.0)).sqrt()
    });
    panel.fill_diagonal(0.0);
    Ok(panel)
}
