//! Neighbourhood enrichment: which labels are adjacent more often than by chance.

use cellmosaic_core::{Error, Groups, Result, Run, Table, setting};
use nalgebra::DMatrix;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Graph;
use crate::neighbours::slides_or_one;

/// Neighbourhood enrichment, as in Figure 2 of Viñas et al. (2023): a permutation test of the number of edges between
/// each pair of labels.
///
/// Labels are permuted within each slide, so two types that merely occur on the same slide are not enriched.
///
/// ```
/// use cellmosaic_core::{Groups, Run};
/// use cellmosaic_graph::{Enrichment, Graph};
///
/// let path = Graph::from_edges(40, (1..40).map(|cell| (cell - 1, cell, 1.0)))?.symmetric();
/// let types = Groups::from_labels((0..40).map(|cell| if cell < 20 { "tumour" } else { "stroma" }));
/// let scores = Enrichment::default().scores(&path, &types, None, &Run::default())?;
/// assert!(scores.z_scores.get("tumour", "stroma").unwrap() < -5.0);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Enrichment {
    /// The number of permutations. Default 1,000.
    pub shuffles: usize,
}

impl Default for Enrichment {
    fn default() -> Self {
        Self { shuffles: 1000 }
    }
}

/// The result of [`Enrichment`]. Each table has a row for the label of a node and a column for that of its neighbour.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EnrichmentScores {
    /// The number of edges, whatever their weights, without self-loops.
    pub counts: Table,
    /// The mean number of edges over the permutations.
    pub expected: Table,
    /// (`counts` − `expected`) divided by the standard deviation over the permutations, or zero where that is zero.
    pub z_scores: Table,
}

impl Enrichment {
    /// The maximum number of distinct labels.
    pub const MOST_LABELS: usize = 2000;

    /// The scores of each pair of `labels`. With no `slides`, all nodes are on one.
    ///
    /// # Errors
    /// If there are fewer than two shuffles or too many labels, a length is wrong, or the run is cancelled.
    pub fn scores(
        &self,
        graph: &Graph,
        labels: &Groups,
        slides: Option<&Groups>,
        run: &Run,
    ) -> Result<EnrichmentScores> {
        const BATCH: usize = 16;
        setting::at_least("shuffles", self.shuffles, 2)?;
        setting::within("number of different labels", labels.n_groups(), 0..=Self::MOST_LABELS)?;
        Error::check_length("labels", graph.n_nodes(), labels.len())?;
        let (slides, graph, size) =
            (slides_or_one(slides, labels.len())?.members(), graph.looped(0.0), labels.n_groups());
        let count = |codes: &[u16]| {
            let mut counts = vec![0_u32; size * size];
            for (node, &code) in codes.iter().enumerate() {
                let row = &mut counts[usize::from(code) * size..];
                graph.neighbours(node).iter().for_each(|&other| row[usize::from(codes[other as usize])] += 1);
            }
            DMatrix::from_row_iterator(size, size, counts.into_iter().map(f64::from))
        };
        let codes: Vec<u16> = labels.codes().iter().map(|&code| code as u16).collect();
        let found = count(&codes);
        let excess = |shuffle: usize| {
            let (mut shuffled, mut stream) = (codes.clone(), run.stream("enrichment", shuffle as u64));
            for members in &slides {
                let mut own: Vec<u16> = members.iter().map(|&node| codes[node]).collect();
                own.shuffle(&mut stream);
                members.iter().zip(own).for_each(|(&node, code)| shuffled[node] = code);
            }
            &found - count(&shuffled)
        };
        let [mut sums, mut squares] = [(); 2].map(|()| DMatrix::<f64>::zeros(size, size));
        for start in (0..self.shuffles).step_by(BATCH) {
            run.report("shuffling labels", start, self.shuffles)?;
            for excess in (start..self.shuffles.min(start + BATCH)).into_par_iter().map(excess).collect::<Vec<_>>() {
                squares += excess.component_mul(&excess);
                sums += excess;
            }
        }
        let (means, squares) = (sums / self.shuffles as f64, squares / self.shuffles as f64);
        let z_score =
            |mean: f64, square: f64| if square > mean * mean { mean / (square - mean * mean).sqrt() } else { 0.0 };
        let table = |values| Table::new(values, labels.names(), labels.names());
        Ok(EnrichmentScores {
            z_scores: table(means.zip_map(&squares, z_score))?,
            expected: table(&found - means)?,
            counts: table(found)?,
        })
    }
}
