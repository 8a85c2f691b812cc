//! The locally connected layers, and the squared error on the log scale.

use std::ops::Range;
use std::sync::Arc;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Counts, Run, SparseMatrix};
use cellmosaic_numeric::rows::long_sum;
use cellmosaic_numeric::simd::{Formula, Precision, Real};
use cellmosaic_numeric::{Operator, View, ViewMut, multiply, multiply_add, scaled_sparse};
use cellmosaic_train::burn::module::{Module, Param};
use cellmosaic_train::burn::tensor::Tensor;
use cellmosaic_train::burn::tensor::activation::relu;
use cellmosaic_train::{RowTiles, burn, cpu, host_op, sum_in_order, tensor, uniform};
use rayon::prelude::*;

use super::LocNet;
use crate::dense::densify;
use crate::from_cells::descent::fused_loss;

/// The spots whose means are in the cache together.
const SPOTS_AT_ONCE: usize = 32;
/// Spread over the types of each spot at the start: a share whose root is zero would never move.
const STARTING_FLOOR: f64 = 0.01;

/// The parameters. A weight is stored as its departure from 1, in units that give it its own learning rate.
#[derive(Module, Debug)]
pub(super) struct Network {
    /// Cells × width, the cells of one type after another: the blocks of the block-diagonal matrix.
    first: Param<Tensor<2>>,
    /// Types × outputs × inputs.
    later: Vec<Param<Tensor<3>>>,
    /// Spots × types: the square root of each type's RNA, as a share of the spot's total.
    pub(super) roots: Param<Tensor<2>>,
}

/// The data of a fit.
pub(super) struct Problem<'a> {
    settings: &'a LocNet,
    counts: &'a Counts,
    depths: Vec<f32>,
    /// For each type, cells × genes, scaled to sum to 1.
    cells: Arc<[SparseMatrix]>,
    /// For each cell, one over the number of its type.
    cell_shares: Vec<f32>,
}

impl<'a> Problem<'a> {
    pub(super) fn new(settings: &'a LocNet, counts: &'a Counts, cells: &Counts, members: &[Vec<usize>]) -> Self {
        let of_type = |members: &Vec<usize>| {
            let cells = cells.select_rows(members);
            let total = cells.row_totals().sum().max(f64::MIN_POSITIVE);
            scaled_sparse(cells.matrix(), |_, _, count| (f64::from(count) / total) as f32)
        };
        Self {
            settings,
            counts,
            depths: counts.row_totals().iter().map(|&total| total as f32).collect(),
            cells: members.iter().map(of_type).collect(),
            cell_shares: members.iter().flat_map(|cells| vec![(cells.len() as f32).recip(); cells.len()]).collect(),
        }
    }

    /// What one unit of a stored weight is worth.
    fn unit(&self) -> f64 {
        self.settings.profile_rate / self.settings.rate
    }

    /// The network that gives nearly the mean profiles, and these spots × types shares of RNA.
    pub(super) fn start(&self, shares: &DMatrix<f64>, run: &Run) -> Network {
        let (hidden, n_types, mut stream) = (&self.settings.hidden, self.cells.len(), run.stream("weights", 0));
        let widths = Vec::from_iter(hidden.iter().copied().chain([1]));
        // Hidden units must start apart, or they would stay equal.
        let noise = if hidden.is_empty() { 0.0 } else { (0.5 / self.unit().max(1.0)) as f32 };
        let first = uniform([self.cell_shares.len(), widths[0]], noise, &mut stream, &cpu());
        let later = widths.windows(2).map(|pair| uniform([n_types, pair[1], pair[0]], noise, &mut stream, &cpu()));
        let root = |share: &f64| (share + STARTING_FLOOR / n_types as f64).sqrt() as f32;
        let roots = tensor(shares.transpose().iter().map(root).collect(), [shares.nrows(), n_types], &cpu());
        Network { first, later: later.collect(), roots: Param::from_tensor(roots) }
    }

    fn weights<const D: usize>(&self, stored: &Param<Tensor<D>>, is_last: bool) -> Tensor<D> {
        let departure = stored.val() * self.unit();
        if is_last && !self.settings.signed { departure.exp() } else { departure + 1.0 }
    }

    /// Types × genes, each row summing to 1.
    pub(super) fn profiles(&self, network: &Network) -> Tensor<2> {
        let mut units = relu(self.mix_cells(self.weights(&network.first, network.later.is_empty())));
        for (layer, stored) in network.later.iter().enumerate() {
            let weights = self.weights(stored, layer + 1 == network.later.len()) / stored.dims()[2] as f32;
            units = relu(weights.matmul(units));
        }
        let profiles = units.reshape([self.cells.len(), self.counts.n_genes()]);
        profiles.clone() / (profiles.sum_dim(1) + 1e-15)
    }

    /// Types × width × genes: each type's cells times their own rows of `weights`.
    fn mix_cells(&self, weights: Tensor<2>) -> Tensor<3> {
        let (cells, width, n_genes) = (self.cells.clone(), weights.dims()[1], self.counts.n_genes());
        let single = |matrix: &DMatrix<f64>| Vec::from_iter(matrix.iter().map(|&value| value as f32));
        host_op([weights.into()], [cells.len(), width, n_genes], |[weights]| {
            let mut rest = weights.iter().map(|&weight| f64::from(weight));
            let block = |cells: &SparseMatrix| {
                DMatrix::from_row_iterator(cells.rows(), width, rest.by_ref().take(cells.rows() * width))
            };
            let blocks = Vec::from_iter(cells.iter().map(block));
            let mix = |(cells, block): (&SparseMatrix, _)| single(&cells.transposed_times(block));
            let units: Vec<Vec<f32>> = cells.par_iter().zip(&blocks).map(mix).collect();
            (units.concat().into(), move |upstream: &[f32], _| {
                let of_type = |(cells, upstream): (&SparseMatrix, &[f32])| {
                    let gradients =
                        DMatrix::from_iterator(n_genes, width, upstream.iter().map(|&gradient| gradient.into()));
                    single(&cells.times(&gradients).transpose())
                };
                [cells.par_iter().zip(upstream.par_chunks(width * n_genes)).map(of_type).collect::<Vec<_>>().concat()]
            })
        })
    }

    /// Spots × types: the counts of each type.
    pub(super) fn amounts(&self, roots: &[f32]) -> Vec<f32> {
        let spots = roots.chunks_exact(self.cells.len()).zip(&self.depths);
        spots.flat_map(|(roots, depth)| roots.iter().map(move |root| depth * root * root)).collect()
    }

    /// The sum over spots of the mean squared error and the penalty.
    pub(super) fn loss(&self, network: &Network) -> Tensor<1> {
        let error = fused_loss([network.roots.val().into(), self.profiles(network).into()], |[roots, profiles]| {
            self.log_error(&roots, &profiles)
        });
        let cell_shares = tensor(self.cell_shares.clone(), [self.cell_shares.len(), 1], &error.device());
        let per_unit = (self.cells.len() * network.first.dims()[1]) as f32;
        let first = (network.first.val().square() * cell_shares).sum() / per_unit;
        let departure = network.later.iter().fold(first, |sum, stored| sum + stored.val().square().mean());
        error + departure * (self.settings.penalty * self.unit().powi(2) * self.depths.len() as f64)
    }

    /// The error, and its gradients with respect to the roots and the profiles.
    fn log_error(&self, roots: &[f32], profiles: &[f32]) -> (f64, [Vec<f32>; 2]) {
        let (n_types, n_genes, amounts) = (self.cells.len(), self.counts.n_genes(), self.amounts(roots));
        let (amounts, profiles) =
            (View::by_rows(&amounts, self.depths.len(), n_types), View::by_rows(profiles, n_types, n_genes));
        let formula = LogError { pseudocount: self.settings.pseudocount, weight: (n_genes as f64).recip() };
        let of_tile = |(tile, of_amounts): (Range<usize>, &mut [f32])| {
            let (mut loss, mut of_profiles) = (0.0, vec![0.0; n_types * n_genes]);
            let [mut means, mut counts] = [(); 2].map(|()| vec![0.0; SPOTS_AT_ONCE * n_genes]);
            for (start, of_amounts) in tile.step_by(SPOTS_AT_ONCE).zip(of_amounts.chunks_mut(SPOTS_AT_ONCE * n_types)) {
                let len = of_amounts.len() / n_types;
                let (amounts, means, counts) =
                    (amounts.rows(start..start + len), &mut means[..len * n_genes], &mut counts[..len * n_genes]);
                multiply(ViewMut::by_rows(means, len, n_genes), amounts, profiles);
                densify(counts, n_genes, (start..start + len).map(|spot| self.counts.row(spot)));
                <f32 as Precision>::map(formula, [], [means, counts]);
                loss += long_sum(counts);
                let gradients = View::by_rows(means, len, n_genes);
                multiply(ViewMut::by_rows(of_amounts, len, n_types), gradients, profiles.t());
                multiply_add(ViewMut::by_rows(&mut of_profiles, n_types, n_genes), amounts.t(), gradients);
            }
            (loss, of_profiles)
        };
        let mut of_roots = vec![0.0; roots.len()];
        let (losses, of_profiles): (Vec<f64>, Vec<_>) =
            RowTiles::new(self.depths.len()).of(&mut of_roots, n_types).map(of_tile).unzip();
        for (at, (gradient, root)) in of_roots.iter_mut().zip(roots).enumerate() {
            *gradient *= 2.0 * root * self.depths[at / n_types];
        }
        (losses.iter().sum(), [of_roots, sum_in_order(&of_profiles, n_types * n_genes)])
    }
}

/// Turns a mean and its count into the gradient and the value of the weighted squared error.
#[derive(Clone, Copy)]
struct LogError {
    pseudocount: f64,
    weight: f64,
}

impl Formula<0, 2> for LogError {
    #[inline(always)]
    fn apply<R: Real>(self, []: [R; 0], [mean, count]: [R; 2]) -> [R; 2] {
        let pseudocount = mean.like(self.pseudocount);
        let inverse = mean.like(1.0) / (mean + pseudocount);
        let error = ((count + pseudocount) * inverse).ln();
        [error * inverse * mean.like(-2.0 * self.weight), error * error * mean.like(self.weight)]
    }
}

#[cfg(test)]
mod tests {
    use cellmosaic_train::testing::check_gradients;

    use super::*;
    use crate::from_cells::testing::slide;

    #[test]
    fn gradients_match_finite_differences_at_any_depth() {
        let (spots, reference) = slide(40, 21, 5);
        for (hidden, signed) in [(vec![], false), (vec![], true), (vec![3, 2], false)] {
            let settings = LocNet { hidden, signed, penalty: 0.1, profile_rate: 0.02, ..LocNet::default() };
            let problem = Problem::new(&settings, spots.counts(), reference.counts(), &reference.labels().members());
            let network = problem.start(&DMatrix::from_element(40, 3, 0.3), &Run::default());
            let gap = check_gradients(&network, |network| problem.loss(network));
            assert!(gap < 0.02, "{settings:?}: {gap}");
        }
    }
}
