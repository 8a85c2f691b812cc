//! The same training in burn's own operations. It is what runs on a GPU, and the plain twin of the fused step.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Convergence, Result, Run};
use cellmosaic_train::burn::module::{Module, Param};
use cellmosaic_train::burn::tensor::activation::{log_softmax, sigmoid, softmax};
use cellmosaic_train::burn::tensor::{Device, Tensor};
use cellmosaic_train::{Values, burn, tensor, to_tensor};

use super::mapping::{Placed, starting_logits};
use super::objective::{Objective, Verdict};
use super::strips::Prediction;
use crate::from_cells::descent::fused_loss;

#[derive(Module, Debug)]
pub(super) struct Logits {
    /// Rows × spots.
    pub(super) mapping: Param<Tensor<2>>,
    /// Rows × 1.
    pub(super) filter: Option<Param<Tensor<2>>>,
}

impl Logits {
    pub(super) fn new(n_rows: usize, objective: &Objective, device: &Device, run: &Run) -> Self {
        let (mapping, filter) = starting_logits(n_rows, objective, run);
        let parameter = |values, columns| Param::from_tensor(tensor(values, [n_rows, columns], device));
        Self { mapping: parameter(mapping, objective.n_spots()), filter: filter.map(|filter| parameter(filter, 1)) }
    }

    fn kept(&self) -> Option<Tensor<2>> {
        self.filter.as_ref().map(|filter| sigmoid(filter.val()))
    }

    /// (Genes + 1) × spots, given the [`design`].
    fn predict(&self, design: &Tensor<2>, shares: Tensor<2>) -> Tensor<2> {
        design.clone().matmul(self.kept().into_iter().fold(shares, |shares, kept| shares * kept))
    }

    pub(super) fn loss(&self, design: &Tensor<2>, objective: &Objective) -> Tensor<1> {
        let shares = softmax(self.mapping.val(), 1);
        let mut loss = fused_loss([self.predict(design, shares.clone()).into()], |[values]| {
            let (verdict, slopes) = judge(&values, objective);
            (verdict.loss, [slopes])
        });
        if objective.settings.entropy_weight > 0.0 {
            loss = loss - (shares * log_softmax(self.mapping.val(), 1)).sum() * objective.settings.entropy_weight;
        }
        if let Some((kept, target)) = self.kept().zip(objective.target) {
            loss = loss + (kept.clone().sum() - target).abs() + (kept.clone() - kept.square()).sum();
        }
        loss
    }
}

/// The verdict on a prediction stored gene by gene, and its gradient in the same order.
fn judge(values: &[f32], objective: &Objective) -> (Verdict, Vec<f32>) {
    let n_spots = objective.n_spots();
    let mut prediction = Prediction::zeros(objective.counts.n_genes(), n_spots);
    values.iter().enumerate().for_each(|(at, &value)| *prediction.entry(at / n_spots, at % n_spots) = value);
    let verdict = prediction.judge(objective);
    (verdict, (0..values.len()).map(|at| *prediction.entry(at / n_spots, at % n_spots)).collect())
}

/// The genes × rows `counts`, over one more row with the cells in each.
pub(super) fn design(counts: DMatrix<f32>, masses: &[f32], device: &Device) -> Tensor<2> {
    let n_genes = counts.nrows();
    let mut design = counts.insert_row(n_genes, 0.0);
    design.row_mut(n_genes).copy_from_slice(masses);
    to_tensor(&design, device)
}

pub(super) fn train(
    counts: DMatrix<f32>,
    masses: &[f32],
    objective: &Objective,
    device: &Device,
    run: &Run,
) -> Result<(Placed, Convergence)> {
    let (design, logits) = (design(counts, masses, device), Logits::new(masses.len(), objective, device, run));
    let descent = objective.settings.descent();
    let (logits, convergence) = descent.train(logits, |logits, _, _| logits.loss(&design, objective), run)?;
    let shares = softmax(logits.mapping.val(), 1);
    let prediction = Values::of(logits.predict(&design.without_autodiff(), shares.clone()));
    let placed = Placed {
        shares: Values::of(shares).to_vec(),
        filter: logits.kept().map(|kept| Values::of(kept).to_vec()),
        gene_scores: judge(&prediction, objective).0.gene_scores,
    };
    Ok((placed, convergence))
}
