//! Detecting tables that are given as signatures but hold something else.

use std::path::Path;

use cellmosaic_core::{Counts, Signatures, Table, looks_log_scaled};
use cellmosaic_files::list;

use crate::names::heading_key;
use crate::{Error, Frame, Result};

/// The headings of Seurat's, scanpy's, presto's, DESeq2's, edgeR's and limma's tables of markers.
const STATISTICS: &str = "pval pvals pvalue pvaladj pvalsadj padj adjpval fdr qval qvalue logfc log2fc avglogfc \
    avglog2fc avgdiff logfoldchanges log2foldchange pct1 pct2 auc myauc";
const REMEDY: &str = "give each type's mean counts, with a column for each type, or give the single cells";

/// Refuses a table of markers, and one with a row for each gene and type.
pub(crate) fn check_layout(table: &Table, words: &Frame) -> Result<()> {
    let is_statistic = |heading: &&String| STATISTICS.split(' ').any(|known| known == heading_key(heading));
    let statistics = Vec::from_iter(table.columns().iter().filter(is_statistic));
    if !statistics.is_empty() {
        let cause = format!("it holds the results of a test ({}), not signatures", list(&statistics));
        return Err(Error::unrecognised(&words.path, cause, REMEDY));
    }
    let (rows, distinct) = (table.rows().len(), table.rows().distinct().0.len());
    let repeats = |(_, column): (&str, &crate::Column)| column.distinct(rows).len() < rows;
    if 2 * distinct <= rows || (table.columns().len() == 1 && words.columns().any(repeats)) {
        return Err(Error::unrecognised(&words.path, "it is a long table, with a row for each gene and type", REMEDY));
    }
    Ok(())
}

/// Refuses flags and logarithms.
pub(crate) fn check_values(signatures: &Signatures, path: &Path) -> Result<()> {
    const FEWEST_GENES_TO_JUDGE: usize = 10;
    let values = signatures.values();
    if values.max() == 1.0 && values.iter().all(|value| value.fract() == 0.0) {
        return Err(Error::unrecognised(
            path,
            "it holds only 0 and 1, which mark genes and do not measure them",
            REMEDY,
        ));
    }
    // Small shares are their own logarithms, so types that have one total are not judged.
    let totals = signatures.totals();
    let have_one_total = totals.len() > 1 && totals.max() < 1.001 * totals.min();
    let by_type = || Counts::from_dense(&values.transpose(), signatures.types(), signatures.genes());
    let may_be_logarithms = !have_one_total && signatures.n_genes() >= FEWEST_GENES_TO_JUDGE && values.max() < 32.0;
    if may_be_logarithms
        && (look_like_log_cpm(values.as_slice()) || by_type().is_ok_and(|types| looks_log_scaled(types.matrix())))
    {
        let remedy = "undo the logarithm, or give each type's mean counts or the single cells";
        return Err(Error::unrecognised(
            path,
            "its values look log-scaled, and signatures must add up as counts do",
            remedy,
        ));
    }
    Ok(())
}

/// log₂ of counts per million ends between 12 and 20, and has no tail even on a short list of genes.
fn look_like_log_cpm(values: &[f64]) -> bool {
    const FEWEST_VALUES: usize = 100;
    let mut values = Vec::from_iter(values.iter().copied().filter(|&value| value > 0.0 && value.fract() != 0.0));
    values.sort_unstable_by(f64::total_cmp);
    let [.., largest] = *values else { return false };
    values.len() >= FEWEST_VALUES && (12.0..20.0).contains(&largest) && largest < 2.5 * values[values.len() / 2]
}
