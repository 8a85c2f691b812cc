//! Genes that set one cell type apart from the others.

mod ranks;

use cellmosaic_core::{Names, Result, Signatures, Table, setting};
use nalgebra::DMatrix;
pub use ranks::{PairwiseAuc, RankSum};
use serde::{Deserialize, Serialize};

/// One marker of one type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marker {
    /// The gene's index in the signatures or reference.
    pub gene: usize,
    /// The marker's score, where higher is better. [`FoldChange`], [`RankSum`] and [`PairwiseAuc`] each define their
    /// own.
    pub score: f64,
}

/// The markers of each type, best first. Made by [`FoldChange`], [`RankSum`] or [`PairwiseAuc`].
///
/// A gene may mark several types, and a type may have no marker. Ties are broken by gene name, so the order of the
/// genes does not matter. If there is only one type, every gene that it expresses is a marker.
#[derive(Clone, Debug, PartialEq)]
pub struct Markers {
    by_type: Vec<Vec<Marker>>,
    genes: Names,
    types: Names,
}

impl Markers {
    /// Ranks the `(gene, type)` pairs to which `score` gives a value.
    fn from_scores(signatures: &Signatures, score: impl Fn(usize, usize) -> Option<f64>) -> Self {
        let genes = signatures.genes();
        let of_type = |cell_type| {
            let mut markers: Vec<Marker> =
                (0..genes.len()).filter_map(|gene| Some(Marker { gene, score: score(gene, cell_type)? })).collect();
            markers
                .sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then_with(|| genes[a.gene].cmp(&genes[b.gene])));
            markers
        };
        let by_type = (0..signatures.n_types()).map(of_type).collect();
        Self { by_type, genes: genes.clone(), types: signatures.types().clone() }
    }

    /// The markers of one type, best first. Panics if it is out of range.
    pub fn of_type(&self, cell_type: usize) -> &[Marker] {
        &self.by_type[cell_type]
    }

    /// The names of the types.
    pub fn types(&self) -> &Names {
        &self.types
    }

    /// The best `count` markers of each type.
    #[must_use]
    pub fn top(&self, count: usize) -> Self {
        self.map(|markers| markers[..count.min(markers.len())].to_vec())
    }

    /// The markers whose gene passes `keep`.
    #[must_use]
    pub fn filter(&self, keep: impl Fn(usize) -> bool) -> Self {
        self.map(|markers| markers.iter().copied().filter(|marker| keep(marker.gene)).collect())
    }

    fn map(&self, change: impl Fn(&Vec<Marker>) -> Vec<Marker>) -> Self {
        Self {
            by_type: self.by_type.iter().map(change).collect(),
            genes: self.genes.clone(),
            types: self.types.clone(),
        }
    }

    /// The indices of the genes that mark any type, in ascending order.
    pub fn genes(&self) -> Vec<usize> {
        let mut genes: Vec<usize> = self.by_type.iter().flatten().map(|marker| marker.gene).collect();
        genes.sort_unstable();
        genes.dedup();
        genes
    }

    /// The scores as a table of those [`genes`](Self::genes) × types, 0 where a gene does not mark a type.
    pub fn table(&self) -> Table {
        let mut scores = DMatrix::zeros(self.genes.len(), self.types.len());
        for (cell_type, markers) in self.by_type.iter().enumerate() {
            markers.iter().for_each(|marker| scores[(marker.gene, cell_type)] = marker.score);
        }
        Table::new(scores, &self.genes, &self.types).expect("the names give the shape").select_rows(&self.genes())
    }
}

/// Markers from signatures alone, as RCTD and CARD choose them.
///
/// The score of gene g in type k is ln(μ_gk + c) − ln(mean of μ_g over the other types + c).
///
/// ```
/// use cellmosaic_core::{Signatures, nalgebra::dmatrix};
/// use cellmosaic_normalize::FoldChange;
///
/// let signatures = Signatures::new(dmatrix![9.0, 1.0; 5.0, 5.0; 0.0, 3.0], ["CD3E", "ACTB", "CD19"], ["T", "B"])?;
/// let markers = FoldChange::default().markers(&signatures)?;
/// assert_eq!(markers.genes(), [0, 2]);
/// assert_eq!(markers.of_type(1)[0].gene, 2);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FoldChange {
    /// The pseudo-count c. Default 10⁻⁶.
    pub pseudocount: f64,
    /// A marker's mean in its type must be above this. Default 0.
    pub least_mean: f64,
    /// A marker's score, which is its natural log fold change, must be above this. Default 1.25.
    pub least_log_fold: f64,
}

impl Default for FoldChange {
    fn default() -> Self {
        Self { pseudocount: 1e-6, least_mean: 0.0, least_log_fold: 1.25 }
    }
}

impl FoldChange {
    /// The markers of each type.
    ///
    /// # Errors
    /// If a setting is out of range.
    pub fn markers(&self, signatures: &Signatures) -> Result<Markers> {
        setting::positive("pseudocount", self.pseudocount)?;
        setting::non_negative("least_mean", self.least_mean)?;
        setting::require("least_log_fold", self.least_log_fold, !self.least_log_fold.is_nan(), "a number")?;
        let (means, n_others) = (signatures.values(), signatures.n_types() - 1);
        let totals = means.column_sum();
        Ok(Markers::from_scores(signatures, |gene, cell_type| {
            let own = Some(means[(gene, cell_type)]).filter(|&own| own > self.least_mean)?;
            let others = (totals[gene] - own) / n_others.max(1) as f64;
            let log_fold = ((own + self.pseudocount) / (others + self.pseudocount)).ln();
            (log_fold > self.least_log_fold || n_others == 0).then_some(log_fold)
        }))
    }
}
