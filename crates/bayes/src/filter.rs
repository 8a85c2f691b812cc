//! cell2location's choice of reference genes.

use cellmosaic_core::{Counts, Error, Note, NoteKind, Reference, Result, setting};
use serde::{Deserialize, Serialize};

/// Keeps the genes that many cells express, or that a few express strongly, as the markers of rare types do.
///
/// A gene detected in n of C cells, with a mean count of a in those, is kept when
/// n > `common_share` · C, or n > `least_cells` and a > `least_mean` (Kleshchevnikov et al. 2022).
/// It is meant for whole transcriptomes; a targeted panel needs no filter.
///
/// ```
/// use cellmosaic_bayes::GeneFilter;
/// use cellmosaic_core::{Counts, nalgebra::dmatrix};
///
/// let cells = Counts::from_dense(&dmatrix![3.0, 0.0; 1.0, 0.0], ["a", "b"], ["ACTB", "OR4F5"])?;
/// assert_eq!(GeneFilter::default().genes(&cells), [0]);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GeneFilter {
    /// A gene detected in more than this fraction of the cells is always kept (0.05).
    pub common_share: f64,
    /// A rarer gene must be detected in more cells than this (15).
    pub least_cells: usize,
    /// A rarer gene must have a higher mean count than this in the cells where it is detected (1.12).
    pub least_mean: f64,
}

impl Default for GeneFilter {
    fn default() -> Self {
        Self { common_share: 0.05, least_cells: 15, least_mean: 1.12 }
    }
}

impl GeneFilter {
    /// The indices of the genes to keep.
    pub fn genes(&self, cells: &Counts) -> Vec<usize> {
        let (mut seen_in, totals) = (vec![0; cells.n_genes()], cells.gene_totals());
        cells.matrix().iter().for_each(|(&count, (_, gene))| seen_in[gene as usize] += usize::from(count > 0.0));
        let is_kept = |&gene: &usize| {
            let seen = seen_in[gene] as f64;
            seen > self.common_share * cells.n_rows() as f64
                || (seen_in[gene] > self.least_cells && totals[gene] / seen > self.least_mean)
        };
        (0..cells.n_genes()).filter(is_kept).collect()
    }

    /// The reference on the genes to keep, with a note of how many they are.
    ///
    /// # Errors
    /// If a setting is out of range, or no gene passes.
    pub fn apply(&self, reference: &Reference) -> Result<Reference> {
        setting::within("common_share", self.common_share, 0.0..=1.0)?;
        setting::non_negative("least_mean", self.least_mean)?;
        let genes = self.genes(reference.counts());
        if genes.is_empty() {
            return Err(Error::Empty { what: "genes that pass the gene filter" });
        }
        let note = Note::info(
            NoteKind::GenesUsed,
            format!("reference genes that pass the filter: {} of {}", genes.len(), reference.counts().n_genes()),
        );
        Ok(reference.select_genes(&genes).with_notes([note]))
    }
}
