//! From a network's outputs to shares, and how far those are from the truth.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_numeric::project_on_simplex;
use cellmosaic_train::burn::Tensor;
use cellmosaic_train::{Values, host_op};
use serde::{Deserialize, Serialize};

use super::examples::Labels;

/// Shares differ by tenths where a softmax's inputs differ by units, so this lets one rate suit both.
const SPARSEMAX_SCALE: f64 = 0.1;

/// How a network's outputs z become proportions p, and the loss that training minimises given the true proportions y.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// p = softmax(z), and the loss is the cross-entropy −Σ y ln p.
    CrossEntropy,
    /// p = softmax(z), and the loss is the mean of (p − y)² over the types.
    SquaredError,
    /// Sparsemax (Martins and Astudillo 2016): p is the Euclidean projection of u = z / 10 onto the simplex, and the
    /// loss is 5 (|y − u|² − |p − u|²). Proportions are then piecewise linear in z, and can be exactly zero.
    Sparsemax,
}

impl Loss {
    /// The types × spots shares of spots × types `outputs`. A spot with an output that is not finite gets NaN.
    pub(super) fn shares(self, outputs: Tensor<2>) -> DMatrix<f64> {
        let [spots, types] = outputs.dims();
        let (outputs, mut shares) = (Values::of(outputs), DMatrix::zeros(types, spots));
        for (outputs, shares) in outputs.chunks_exact(types).zip(shares.as_mut_slice().chunks_exact_mut(types)) {
            self.fill_shares(outputs, shares);
        }
        shares
    }

    /// Outputs that give these `shares`, if training should start from them. Random outputs leave a softmax near even
    /// shares, but would be errors of sparsemax's shares that training is slow to undo.
    pub(super) fn start(self, shares: &[f64]) -> Option<Vec<f32>> {
        (self == Self::Sparsemax).then(|| shares.iter().map(|share| (share / SPARSEMAX_SCALE) as f32).collect())
    }

    /// Returns ln Σ exp z for a softmax.
    fn fill_shares(self, outputs: &[f32], shares: &mut [f64]) -> f64 {
        if !outputs.iter().all(|output| output.is_finite()) {
            shares.fill(f64::NAN);
            return f64::NAN;
        }
        if self == Self::Sparsemax {
            shares.iter_mut().zip(outputs).for_each(|(share, &output)| *share = SPARSEMAX_SCALE * f64::from(output));
            project_on_simplex(shares);
            return 0.0;
        }
        let largest = outputs.iter().copied().fold(f32::MIN, f32::max);
        // The floor keeps gradients clear of subnormal numbers, which are slow.
        shares.iter_mut().zip(outputs).for_each(|(share, output)| *share = (output - largest).max(-30.0).exp().into());
        let total: f64 = shares.iter().sum();
        shares.iter_mut().for_each(|share| *share /= total);
        f64::from(largest) + total.ln()
    }

    /// The mean loss over the rows of `outputs` that have `labels`.
    pub(super) fn mean(self, outputs: Tensor<2>, labels: &Labels) -> Tensor<1> {
        let (types, weight) = (outputs.dims()[1], (labels.rows.len() as f64).recip());
        host_op([outputs.into()], [1], |[outputs]| {
            let (mut total, mut gradients, mut shares) = (0.0, vec![0.0; outputs.len()], vec![0.0; types]);
            for (&row, truth) in labels.rows.iter().zip(labels.shares.as_slice().chunks_exact(types)) {
                let entries = row * types..(row + 1) * types;
                total += self.of_spot(&outputs[entries.clone()], truth, &mut shares);
                gradients[entries]
                    .iter_mut()
                    .zip(&shares)
                    .for_each(|(gradient, found)| *gradient = (weight * found) as f32);
            }
            (vec![(weight * total) as f32].into(), move |upstream: &[f32], _| {
                gradients.iter_mut().for_each(|gradient| *gradient *= upstream[0]);
                [gradients]
            })
        })
    }

    /// One spot's loss. Its gradient is left in `gradients`, which hold the shares on the way.
    fn of_spot(self, outputs: &[f32], truth: &[f64], gradients: &mut [f64]) -> f64 {
        let log_total = self.fill_shares(outputs, gradients);
        let per_type = (truth.len() as f64).recip();
        let overlap: f64 = gradients.iter().zip(truth).map(|(share, truth)| share * (share - truth)).sum();
        let mut loss = 0.0;
        for ((gradient, &output), &truth) in gradients.iter_mut().zip(outputs).zip(truth) {
            let (share, error, output) = (*gradient, *gradient - truth, f64::from(output));
            let (term, derivative) = match self {
                Self::CrossEntropy => (truth * (log_total - output), error),
                Self::SquaredError => (per_type * error * error, 2.0 * per_type * share * (error - overlap)),
                Self::Sparsemax => (error * (output - (share + truth) / (2.0 * SPARSEMAX_SCALE)), error),
            };
            loss += term;
            *gradient = derivative;
        }
        loss
    }
}
