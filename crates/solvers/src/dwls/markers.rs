//! The marker genes of DWLS.

use std::f64::consts::LN_2;

use cellmosaic_core::{Matched, Result, Scale, Signatures, Sources};
use cellmosaic_normalize::{FoldChange, RankSum};
use cellmosaic_numeric::gram;
use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::selection::MarkerLists;

/// Each matched type's markers among the matched genes.
pub(crate) fn find(matched: &Matched, sources: &Sources) -> Result<MarkerLists> {
    let signatures = matched.signatures();
    let markers = if let Some(reference) = sources.reference() {
        RankSum::default().markers(&matched.reference(reference)?)?
    } else {
        // The pseudocount is a tenth of a molecule; signatures with no unit are read as cells of 10,000.
        let is_relative = signatures.scale() == Scale::Relative;
        let molecule = if is_relative { sources.signatures().totals().mean() / 1e4 } else { 1.0 };
        FoldChange { pseudocount: 0.1 * molecule, least_mean: 0.0, least_log_fold: 0.5 * LN_2 }.markers(signatures)?
    };
    MarkerLists::new(&markers, signatures, |gene| !is_micro_rna(&signatures.genes()[gene]))
}

fn is_micro_rna(gene: &str) -> bool {
    gene.starts_with("MIR") || gene.starts_with("Mir")
}

/// The union of each type's best 50 to 200 markers, whichever number conditions the signatures best.
pub(super) fn best_conditioned(lists: &MarkerLists, signatures: &Signatures) -> Vec<usize> {
    const FEWEST: usize = 50;
    const MOST: usize = 200;
    /// Dependent signatures are equally bad at any size, and the most genes are then kept.
    const LEAST_RATIO: f64 = 1e-11;
    let first = lists.union(FEWEST, signatures.genes());
    if first.is_empty() {
        return crate::selection::by_name(signatures.genes(), 0..signatures.n_genes());
    }
    let mut is_used = vec![false; signatures.n_genes()];
    first.iter().for_each(|&gene| is_used[gene] = true);
    let mut grams = vec![(FEWEST, gram(&signatures.values().select_rows(&first)))];
    for rank in FEWEST..MOST {
        let at_rank = lists.by_type.iter().filter_map(|list| list.get(rank).copied());
        let added: Vec<usize> = at_rank.filter(|&gene| !std::mem::replace(&mut is_used[gene], true)).collect();
        if !added.is_empty() {
            grams.push((rank + 1, &grams[grams.len() - 1].1 + gram(&signatures.values().select_rows(&added))));
        }
    }
    let inverse_condition = |(count, gram): (usize, DMatrix<f64>)| {
        let eigenvalues = gram.normalize().symmetric_eigenvalues();
        (count, (eigenvalues.min() / eigenvalues.max()).max(LEAST_RATIO))
    };
    let conditions: Vec<(usize, f64)> = grams.into_par_iter().map(inverse_condition).collect();
    let best = conditions.into_iter().max_by(|first, second| first.1.total_cmp(&second.1));
    lists.union(best.map_or(FEWEST, |(count, _)| count), signatures.genes())
}
