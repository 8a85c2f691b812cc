//! Parametric analysis of gene set enrichment (Kim and Volsky 2005) on normalised counts.

use cellmosaic_core::Counts;
use cellmosaic_numeric::stats;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use crate::selection::MarkerLists;

/// Counts of marker genes, read as if every spot held the same total over the matched genes.
pub(super) struct Normalised {
    pub(super) counts: Counts,
    pub(super) scales: DVector<f64>,
}

impl Normalised {
    /// The total that Giotto scales spots to.
    const TOTAL: f64 = 6000.0;

    pub(super) fn new(counts: Counts, totals: DVector<f64>) -> Self {
        Self { counts, scales: totals.map(|total| Self::TOTAL / total) }
    }

    /// Each gene's mean over `spots`.
    pub(super) fn mean(&self, spots: &[usize]) -> DVector<f64> {
        let mut mean = DVector::zeros(self.counts.n_genes());
        for &spot in spots {
            let scale = self.scales[spot] / spots.len() as f64;
            self.counts.row(spot).for_each(|(gene, count)| mean[gene] += f64::from(count) * scale);
        }
        mean
    }
}

/// For each type, the rows of `signatures` in which it is highest. They are the matched `genes`.
pub(super) fn gene_sets(signatures: &DMatrix<f64>, genes: &[usize], lists: &MarkerLists) -> Vec<Vec<usize>> {
    const FEWEST_GENES: usize = 2;
    const LENT_MARKERS: usize = 5;
    let highest: Vec<f64> = signatures.row_iter().map(|row| row.max()).collect();
    let set_of = |(cell_type, markers): (usize, &Vec<usize>)| {
        let is_highest = |row: usize| signatures[(row, cell_type)] == highest[row];
        let is_short = (0..genes.len()).filter(|&row| is_highest(row)).count() < FEWEST_GENES;
        let lent = &markers[..if is_short { LENT_MARKERS.min(markers.len()) } else { 0 }];
        (0..genes.len()).filter(|&row| is_highest(row) || lent.contains(&genes[row])).collect()
    };
    lists.by_type.iter().enumerate().map(set_of).collect()
}

/// Spots × sets: how far each set's mean log fold change over `means` stands above that of all genes, in standard errors.
pub(super) fn scores(data: &Normalised, means: &[f64], sets: &[Vec<usize>]) -> DMatrix<f64> {
    const LEAST_DEVIATION: f64 = 1e-9;
    let n_spots = data.counts.n_rows();
    let when_zero = Vec::from_iter(means.iter().map(|mean| -(1.0 + mean).log2()));
    let mut scores = DMatrix::zeros(sets.len(), n_spots);
    scores.as_mut_slice().par_chunks_mut(sets.len()).enumerate().for_each(|(spot, scores)| {
        let mut folds = when_zero.clone();
        data.counts
            .row(spot)
            .for_each(|(gene, count)| folds[gene] += (1.0 + f64::from(count) * data.scales[spot]).log2());
        let (mean, deviation) = (stats::mean(&folds), stats::variance(&folds).sqrt());
        for (score, set) in
            scores.iter_mut().zip(sets).filter(|(_, set)| !set.is_empty() && deviation > LEAST_DEVIATION)
        {
            *score = set.iter().map(|&gene| folds[gene] - mean).sum::<f64>() / (deviation * (set.len() as f64).sqrt());
        }
    });
    scores.transpose()
}

#[cfg(test)]
mod tests {
    use cellmosaic_core::Names;
    use nalgebra::{dmatrix, dvector};

    use super::*;

    #[test]
    fn a_score_worked_by_hand() {
        // The means are 3 and 1, so the first spot's log fold changes are 3 − 2, 3 − 2, 0 − 1 and 0 − 1.
        let counts = dmatrix![7.0, 7.0, 0.0, 0.0; 1.0, 1.0, 1.0, 1.0; 1.0, 1.0, 2.0, 2.0];
        let counts = Counts::from_dense(&counts, Names::numbered("spot", 3), Names::numbered("gene", 4)).unwrap();
        let data = Normalised::new(counts, dvector![6000.0, 6000.0, 6000.0]);
        let found = scores(&data, data.mean(&[0, 1, 2]).as_slice(), &[vec![0, 1], vec![2]]);
        let deviation = f64::sqrt(4.0 / 3.0);
        assert!((found.row(0) - dmatrix![f64::sqrt(2.0) / deviation, -1.0 / deviation]).amax() < 1e-12);
    }
}
