//! The same training in burn's own operations. It maps single cells on a GPU, and the tests check the fused step
//! of every mode against it.

use cellmosaic_core::nalgebra::{DMatrix, DVector};
use cellmosaic_core::{Convergence, Result, Run};
use cellmosaic_train::burn::module::{Module, Param};
use cellmosaic_train::burn::tensor::activation::{log_softmax, sigmoid, softmax};
use cellmosaic_train::burn::tensor::{Device, Tensor};
use cellmosaic_train::{Values, burn, tensor, to_tensor};

use super::mapping::{Placed, starting_logits};
use super::objective::Objective;

/// Keeps a root or a logarithm of nothing finite, and its gradient too.
const TINY: f32 = 1e-20;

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

    /// The `shares` of each row, less what the filter drops.
    fn placed(&self, shares: Tensor<2>) -> Tensor<2> {
        self.kept().into_iter().fold(shares, |shares, kept| shares * kept)
    }

    pub(super) fn loss(&self, problem: &Problem) -> Tensor<1> {
        let (shares, objective) = (softmax(self.mapping.val(), 1), problem.objective);
        let mut loss = problem.misfit(self.placed(shares.clone()));
        if objective.settings.entropy_weight > 0.0 {
            loss = loss - (shares * log_softmax(self.mapping.val(), 1)).sum() * objective.settings.entropy_weight;
        }
        if let Some((kept, target)) = self.kept().zip(objective.target) {
            loss = loss + (kept.clone().sum() - target).abs() + (kept.clone() - kept.square()).sum();
        }
        loss
    }
}

/// The reference and the slide, held on the device so that a step moves nothing to or from it.
pub(super) struct Problem<'a> {
    objective: &'a Objective<'a>,
    /// Genes × rows. Each gene peaks at 1, which its cosine does not notice and which keeps squares in range.
    design: Tensor<2>,
    /// Genes × 1: each gene's peak, over the highest.
    peaks: Tensor<2>,
    /// 1 × rows: the cells in each.
    masses: Tensor<2>,
    /// 1 × spots.
    density: Tensor<2>,
    genes: Directions,
    spots: Option<Directions>,
}

impl<'a> Problem<'a> {
    /// `counts` are genes × rows, and `masses` the cells in each row.
    pub(super) fn new(mut counts: DMatrix<f32>, masses: &[f32], objective: &'a Objective, device: &Device) -> Self {
        let peaks = counts.compress_columns(DVector::repeat(counts.nrows(), TINY), |peaks, row| {
            peaks.zip_apply(&row, |peak, count| *peak = peak.max(count));
        });
        counts.column_iter_mut().for_each(|mut row| row.component_div_assign(&peaks));
        let line = |values: Vec<f32>| {
            let len = values.len();
            tensor(values, [1, len], device)
        };
        Self {
            objective,
            design: to_tensor(&counts, device),
            peaks: tensor((&peaks / peaks.max()).data.into(), [peaks.len(), 1], device),
            masses: line(masses.into()),
            density: line(objective.density.iter().map(|&share| share as f32).collect()),
            genes: Directions::new(objective, 1, device),
            spots: objective.weighs_spots().then(|| Directions::new(objective, 0, device)),
        }
    }

    /// The density's divergence, less the mean cosines, of rows × spots that are `placed`.
    fn misfit(&self, placed: Tensor<2>) -> Tensor<1> {
        let (settings, wanted) = (self.objective.settings, &self.density);
        let (prediction, masses) = (self.design.clone().matmul(placed.clone()), self.masses.clone().matmul(placed));
        let found = masses.clone() / masses.sum_dim(1);
        let divergence = wanted.clone() * (wanted.clone().clamp_min(TINY).log() - found.clamp_min(TINY).log());
        let of_genes = self.genes.mean_cosine(prediction.clone()) * settings.gene_weight;
        let loss = divergence.sum() * settings.density_weight - of_genes;
        match &self.spots {
            Some(spots) => loss - spots.mean_cosine(prediction * self.peaks.clone()) * settings.spot_weight,
            None => loss,
        }
    }
}

/// The slide as genes × spots, scaled to length 1 along one axis.
struct Directions {
    counts: Tensor<2>,
    axis: usize,
    /// How many of the lines along the axis have counts.
    n_lines: usize,
}

impl Directions {
    fn new(objective: &Objective, axis: usize, device: &Device) -> Self {
        let (norms, shape) =
            ([&objective.spot_norms, &objective.gene_norms][axis], [objective.counts.n_genes(), objective.n_spots()]);
        let mut values = vec![0.0; shape[0] * shape[1]];
        for (&count, (spot, gene)) in objective.counts.matrix().iter().filter(|entry| *entry.0 > 0.0) {
            let (spot, gene) = (spot as usize, gene as usize);
            values[gene * shape[1] + spot] = (f64::from(count) / norms[[spot, gene][axis]]) as f32;
        }
        Self { counts: tensor(values, shape, device), axis, n_lines: norms.iter().filter(|&&norm| norm > 0.0).count() }
    }

    fn cosines(&self, prediction: Tensor<2>) -> Tensor<2> {
        let lengths = prediction.clone().square().sum_dim(self.axis).clamp_min(TINY).sqrt();
        (prediction * self.counts.clone()).sum_dim(self.axis) / lengths
    }

    fn mean_cosine(&self, prediction: Tensor<2>) -> Tensor<1> {
        self.cosines(prediction).sum() / self.n_lines as f64
    }
}

pub(super) fn train(
    counts: DMatrix<f32>,
    masses: &[f32],
    objective: &Objective,
    device: &Device,
    run: &Run,
) -> Result<(Placed, Convergence)> {
    let problem = Problem::new(counts, masses, objective, device);
    let (logits, descent) = (Logits::new(masses.len(), objective, device, run), objective.settings.descent());
    let (logits, convergence) = descent.train(logits, |logits, _, _| logits.loss(&problem), run)?;
    let shares = softmax(logits.mapping.val(), 1);
    let genes = Directions { counts: problem.genes.counts.without_autodiff(), ..problem.genes };
    let scores = genes.cosines(problem.design.without_autodiff().matmul(logits.placed(shares.clone())));
    let placed = Placed {
        shares: Values::of(shares).to_vec(),
        filter: logits.kept().map(|kept| Values::of(kept).to_vec()),
        gene_scores: Values::of(scores).iter().map(|&score| score.into()).collect(),
    };
    Ok((placed, convergence))
}
