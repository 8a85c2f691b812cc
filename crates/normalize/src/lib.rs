//! Normalisation of gene counts: geNorm, background, profiles and marker genes.

mod markers;
mod moments;
mod summary;
mod transform;
mod variable;

pub use markers::{FoldChange, Marker, Markers, PairwiseAuc, RankSum, is_mitochondrial};
pub use moments::Moments;
pub use summary::{median, quantile};
pub use transform::Transform;
pub use variable::{anova_genes, variable_genes};
