//! Markers from the ranks of single cells. Only the non-zeros are sorted: the zeros are one tie.

use cellmosaic_core::{Reference, Result, setting};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use statrs::function::erf::erfc;

use super::Markers;

/// Markers by fold change and a Wilcoxon rank-sum test of each type against all other cells, in the manner of DWLS.
///
/// The score is log₂(mean in the type + c) − log₂(mean in the other cells + c), on the counts as given. The genes whose
/// score passes the threshold are tested, and their two-sided p-values (normal approximation, corrected for ties) get
/// the Benjamini–Hochberg adjustment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RankSum {
    /// The pseudo-count c. Default 0.1.
    pub pseudocount: f64,
    /// A marker's score, which is its log₂ fold change, must be above this. Default 0.5.
    pub least_log2_fold: f64,
    /// The false discovery rate: a marker's adjusted p-value must be at most this. 1 turns the test off. Default 0.01.
    pub largest_adjusted_p: f64,
}

impl Default for RankSum {
    fn default() -> Self {
        Self { pseudocount: 0.1, least_log2_fold: 0.5, largest_adjusted_p: 0.01 }
    }
}

impl RankSum {
    /// The markers of each type.
    ///
    /// # Errors
    /// If a setting is out of range.
    pub fn markers(&self, reference: &Reference) -> Result<Markers> {
        setting::positive("pseudocount", self.pseudocount)?;
        setting::require("least_log2_fold", self.least_log2_fold, !self.least_log2_fold.is_nan(), "a number")?;
        setting::within("largest_adjusted_p", self.largest_adjusted_p, 0.0..=1.0)?;
        let (sizes, n_cells) = (sizes(reference), reference.labels().len() as f64);
        let by_type = reference.counts().group_totals(reference.labels());
        let totals = by_type.column_sum();
        let log2_fold = |gene: usize, cell_type: usize| {
            let (inside, size) = (by_type[(gene, cell_type)], sizes[cell_type]);
            let outside = (totals[gene] - inside) / (n_cells - size).max(1.0);
            let fold = ((inside / size + self.pseudocount) / (outside + self.pseudocount)).log2();
            (inside > 0.0 && (fold > self.least_log2_fold || sizes.len() == 1)).then_some(fold)
        };
        if sizes.len() == 1 {
            return Ok(Markers::from_scores(reference.signatures(), log2_fold));
        }

        let ranks = rank_genes(reference, &vec![1.0; n_cells as usize], &vec![1.0; sizes.len()]);
        let p_value = |gene: usize, cell_type: usize| {
            let (Ranks { means, ties }, size) = (&ranks[gene], sizes[cell_type]);
            let variance = (n_cells - size) / (12.0 * size) * (n_cells + 1.0 - ties / (n_cells * (n_cells - 1.0)));
            if variance > 0.0 { erfc((means[cell_type] - n_cells / 2.0).abs() / (2.0 * variance).sqrt()) } else { 1.0 }
        };
        let cutoff_of = |cell_type| {
            let tested = (0..ranks.len()).filter(|&gene| log2_fold(gene, cell_type).is_some());
            discovery_cutoff(tested.map(|gene| p_value(gene, cell_type)).collect(), self.largest_adjusted_p)
        };
        let cutoffs: Vec<f64> = (0..sizes.len()).map(cutoff_of).collect();
        Ok(Markers::from_scores(reference.signatures(), |gene, cell_type| {
            log2_fold(gene, cell_type).filter(|_| p_value(gene, cell_type) <= cutoffs[cell_type])
        }))
    }
}

/// The largest p-value whose Benjamini-Hochberg adjustment is at most `rate`; negative if there is none.
fn discovery_cutoff(mut p_values: Vec<f64>, rate: f64) -> f64 {
    p_values.sort_unstable_by(f64::total_cmp);
    let passes = |&(rank, &p_value): &(usize, &f64)| p_value * p_values.len() as f64 <= rate * (rank + 1) as f64;
    p_values.iter().enumerate().rfind(passes).map_or(-1.0, |(_, &p_value)| p_value)
}

/// Markers by the area under the ROC curve, as SPOTlight's tutorial chooses them.
///
/// The AUC against another type is the probability that the gene's count, divided by the library size, is higher in a
/// random cell of this type than in a random cell of the other, with ties counted as one half. The score is the mean
/// AUC over the other types, so all types have equal weight whatever their numbers of cells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PairwiseAuc {
    /// A marker's mean AUC must be above this. Default 0.8.
    pub least_auc: f64,
}

impl Default for PairwiseAuc {
    fn default() -> Self {
        Self { least_auc: 0.8 }
    }
}

impl PairwiseAuc {
    /// The markers of each type.
    ///
    /// # Errors
    /// If the setting is out of range.
    pub fn markers(&self, reference: &Reference) -> Result<Markers> {
        setting::within("least_auc", self.least_auc, 0.0..=1.0)?;
        let weights: Vec<f64> = sizes(reference).into_iter().map(f64::recip).collect();
        let ranks = rank_genes(reference, reference.counts().row_totals().as_slice(), &weights);
        let (means, n_others) = (reference.signatures().values(), (weights.len() - 1) as f64);
        Ok(Markers::from_scores(reference.signatures(), |gene, cell_type| {
            if means[(gene, cell_type)] == 0.0 || n_others == 0.0 {
                return (means[(gene, cell_type)] > 0.0).then_some(1.0);
            }
            // The mean rank is the sum of the areas against every type, and against itself a type scores one half.
            let area = (ranks[gene].means[cell_type] - 0.5) / n_others;
            // Equal areas must tie whatever the order in which they were summed.
            Some((area * 1e12).round() / 1e12).filter(|&area| area > self.least_auc)
        }))
    }
}

fn sizes(reference: &Reference) -> Vec<f64> {
    reference.labels().sizes().into_iter().map(|size| size as f64).collect()
}

/// How the cells rank on one gene. A cell's rank is the weight of the cells below it and half the weight of its tie.
struct Ranks {
    /// The mean rank of the cells of each type.
    means: Vec<f64>,
    /// The sum of t³ − t over the ties, t being the weight of one.
    ties: f64,
}

/// Ranks count / `divisors[cell]` on every gene, each cell having the weight of its type.
fn rank_genes(reference: &Reference, divisors: &[f64], weights: &[f64]) -> Vec<Ranks> {
    let (by_gene, labels, sizes) = (reference.counts().matrix().to_csc(), reference.labels().codes(), sizes(reference));
    let rank = |gene: usize| {
        let column = by_gene.outer_view(gene).expect("the gene is in range");
        let seen = column.iter().filter(|(_, count)| **count > 0.0);
        // The bits of positive floats sort as the floats do.
        let mut cells: Vec<(u64, usize)> =
            seen.map(|(cell, &count)| ((f64::from(count) / divisors[cell]).to_bits(), labels[cell])).collect();
        cells.sort_unstable();

        let mut zeros = sizes.clone();
        cells.iter().for_each(|&(_, cell_type)| zeros[cell_type] -= 1.0);
        let mut below: f64 = zeros.iter().zip(weights).map(|(zeros, weight)| zeros * weight).sum();
        let mut means: Vec<f64> = zeros.iter().map(|zeros| zeros * below / 2.0).collect();
        let mut ties = below.powi(3) - below;
        for tie in cells.chunk_by(|a, b| a.0 == b.0) {
            let weight: f64 = tie.iter().map(|&(_, cell_type)| weights[cell_type]).sum();
            tie.iter().for_each(|&(_, cell_type)| means[cell_type] += below + weight / 2.0);
            below += weight;
            ties += weight.powi(3) - weight;
        }
        means.iter_mut().zip(&sizes).for_each(|(sum, size)| *sum /= size);
        Ranks { means, ties }
    };
    (0..by_gene.cols()).into_par_iter().map(rank).collect()
}
