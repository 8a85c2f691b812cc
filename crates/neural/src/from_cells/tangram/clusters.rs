//! Predictions from a few types. Ŷ = PᵀX is never formed: its sums come from types × types matrices.

use std::ops::Range;

use cellmosaic_core::nalgebra::{DMatrix, DVector};
use cellmosaic_numeric::{Operator, View, gram, product};

use super::mapping::Predictor;
use super::objective::{Evaluation, Objective, Overlaps};

pub(super) struct Clusters {
    /// Xᵀ, genes × types.
    sums: DMatrix<f64>,
    /// The cells of each type.
    sizes: DVector<f64>,
    /// Y Xᵀ and X Xᵀ, which the spots' cosines need and which never change.
    for_spots: Option<[DMatrix<f64>; 2]>,
    /// Spots × types.
    gradients: DMatrix<f64>,
}

impl Clusters {
    pub(super) fn new(sums: DMatrix<f64>, sizes: DVector<f64>) -> Self {
        Self { sums, sizes, for_spots: None, gradients: DMatrix::zeros(0, 0) }
    }
}

fn row_products(left: &DMatrix<f64>, right: &DMatrix<f64>) -> Vec<f64> {
    left.component_mul(right).column_sum().data.into()
}

fn scaled_rows(matrix: &DMatrix<f64>, factors: &[f64]) -> DMatrix<f64> {
    let mut scaled = matrix.clone();
    for column in scaled.as_mut_slice().chunks_exact_mut(factors.len()) {
        column.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
    }
    scaled
}

impl Predictor for Clusters {
    fn evaluate(&mut self, shares: &[f32], _: Option<&[f32]>, objective: &Objective) -> Evaluation {
        let (counts, sums) = (objective.counts.matrix(), &self.sums);
        let shares = DMatrix::from_iterator(counts.rows(), sums.ncols(), shares.iter().map(|&share| f64::from(share)));
        let genes = Overlaps {
            products: row_products(sums, &counts.transposed_times(&shares)),
            squares: row_products(sums, &product(sums, &gram(&shares))),
        };
        let for_spots = objective.weighs_spots().then(|| {
            let [with_counts, with_sums] = &*self.for_spots.get_or_insert_with(|| [counts.times(sums), gram(sums)]);
            (with_counts, product(&shares, with_sums))
        });
        let spots = for_spots.as_ref().map(|(with_counts, with_prediction)| Overlaps {
            products: row_products(&shares, with_counts),
            squares: row_products(&shares, with_prediction),
        });
        let evaluation = objective.evaluate(&genes, spots.as_ref(), (&shares * &self.sizes).as_slice());

        let between_types = product(View::from(sums).t(), &scaled_rows(sums, &evaluation.genes.of_prediction));
        self.gradients =
            counts.times(&scaled_rows(sums, &evaluation.genes.of_counts)) + product(&shares, &between_types);
        self.gradients.ger(1.0, &DVector::from_column_slice(&evaluation.of_masses), &self.sizes, 1.0);
        if let Some(((with_counts, with_prediction), factors)) = for_spots.zip(evaluation.spots.as_ref()) {
            self.gradients += scaled_rows(with_counts, &factors.of_counts);
            self.gradients += scaled_rows(&with_prediction, &factors.of_prediction);
        }
        evaluation
    }

    fn backward(&self, rows: Range<usize>, gradients: &mut [f32]) {
        let found = &self.gradients.as_slice()[rows.start * self.gradients.nrows()..];
        gradients.iter_mut().zip(found).for_each(|(gradient, &found)| *gradient = found as f32);
    }
}
