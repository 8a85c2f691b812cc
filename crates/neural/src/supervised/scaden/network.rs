//! One network of Scaden's three, and their input.

use std::ops::RangeInclusive;

use cellmosaic_core::Stream;
use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_train::burn::module::Module;
use cellmosaic_train::burn::tensor::Tensor;
use cellmosaic_train::{Activation, Dense, burn, dropout, linear};

use crate::supervised::Loss;
use crate::supervised::tensors::{constant, layer};

pub(super) const NETWORKS: usize = 3;
/// The dropout after each layer of each network, the read-out included.
const DROPOUT: [[f32; 5]; NETWORKS] = [[0.0; 5], [0.0, 0.3, 0.2, 0.1, 0.0], [0.0, 0.6, 0.3, 0.1, 0.0]];

/// Four hidden layers, each half as wide as the one before, and a read-out.
#[derive(Module, Debug)]
pub(super) struct Perceptron {
    pub(super) layers: Vec<Dense>,
    /// Which of the three it is. Each is twice as wide as the one before.
    pub(super) index: usize,
}

impl Perceptron {
    /// The range of the setting `width`.
    pub(super) const WIDTHS: RangeInclusive<usize> = 8..=1024;

    pub(super) fn new(index: usize, shape: [usize; 3], stream: &mut Stream) -> Self {
        let layers = Self::layout(index, shape).map(|(widths, activation)| layer(widths, activation, stream));
        Self { layers: layers.into(), index }
    }

    /// Each layer's inputs, outputs and activation.
    pub(super) fn layout(index: usize, [genes, width, types]: [usize; 3]) -> [([usize; 2], Activation); 5] {
        let first = width << index;
        let widths = [genes, first, first / 2, first / 4, first / 8, types];
        let activation = |layer| if layer < 4 { Activation::Relu } else { Activation::Identity };
        std::array::from_fn(|layer| ([widths[layer], widths[layer + 1]], activation(layer)))
    }

    /// The spots × types outputs, with dropout if there is a `stream`.
    pub(super) fn forward(&self, inputs: Tensor<2>, mut stream: Option<&mut Stream>) -> Tensor<2> {
        let layers = self.layers.iter().zip(DROPOUT[self.index]);
        layers.fold(inputs, |values, (layer, chance)| dropout(layer.forward(values), chance, stream.as_deref_mut()))
    }
}

/// The types × spots shares, averaged over the `networks`.
pub(super) fn mean_shares(networks: &[Perceptron], loss: Loss, inputs: &Tensor<2>) -> DMatrix<f64> {
    let shares = networks.iter().map(|network| loss.shares(network.forward(inputs.clone(), None)));
    shares.sum::<DMatrix<f64>>() / networks.len() as f64
}

/// The logarithms of rows of `(gene, count)`, each row scaled to run from 0 to 1.
pub(super) fn scaled_logs(
    rows: impl ExactSizeIterator<Item = impl Iterator<Item = (usize, f32)>>,
    genes: usize,
) -> Vec<f32> {
    let mut values = vec![0.0; rows.len() * genes];
    for (row, logs) in rows.zip(values.chunks_exact_mut(genes)) {
        let (mut least, mut most, mut stored) = (f32::MAX, 0.0_f32, 0);
        for (gene, count) in row {
            logs[gene] = (1.0 + count).log2();
            (least, most, stored) = (least.min(logs[gene]), most.max(logs[gene]), stored + 1);
        }
        let least = if stored == genes { least } else { 0.0 };
        let scale = if most > least { (most - least).recip() } else { 0.0 };
        logs.iter_mut().for_each(|log| *log = (*log - least) * scale);
    }
    values
}

/// Each gene's mean, and one scale for all. Networks learn faster from inputs that are centred.
pub(super) struct Centring {
    means: Vec<f32>,
    scale: f32,
}

impl Centring {
    /// From some `rows` of inputs.
    pub(super) fn of(rows: Vec<f32>, genes: usize) -> Self {
        /// The root mean square of the centred inputs.
        const SPREAD: f64 = 0.3;
        let columns = DMatrix::from_vec(genes, rows.len() / genes, rows).cast::<f64>();
        let scale = (SPREAD / columns.column_variance().mean().max(1e-4).sqrt()) as f32;
        Self { means: columns.column_mean().iter().map(|&mean| mean as f32).collect(), scale }
    }

    pub(super) fn apply(&self, mut rows: Vec<f32>) -> Vec<f32> {
        for row in rows.chunks_exact_mut(self.means.len()) {
            row.iter_mut().zip(&self.means).for_each(|(value, mean)| *value = (*value - mean) * self.scale);
        }
        rows
    }

    /// The network that does with plain inputs what `network` does with centred ones.
    pub(super) fn fold_into(&self, mut network: Perceptron) -> Perceptron {
        let first = &mut network.layers[0];
        let weight = first.weight.val() * self.scale;
        let shift = linear(constant(self.means.clone(), self.means.len()), weight.clone());
        first.bias = first.bias.clone().map(|bias| bias - shift.squeeze_dim(0));
        first.weight = first.weight.clone().map(|_| weight);
        network
    }
}

#[cfg(test)]
mod tests {
    use cellmosaic_core::Run;
    use cellmosaic_core::nalgebra::{self, dmatrix};
    use cellmosaic_train::testing::check_gradients;
    use cellmosaic_train::to_matrix;

    use super::*;
    use crate::supervised::examples::Labels;

    #[test]
    fn each_row_runs_from_zero_to_one() {
        let rows = [vec![(0, 3.0), (2, 15.0)], vec![(0, 1.0), (1, 3.0), (2, 7.0)], vec![]];
        let found = scaled_logs(rows.into_iter().map(Vec::into_iter), 3);
        assert_eq!(found, [0.5, 0.0, 1.0, 0.0, 0.5, 1.0, 0.0, 0.0, 0.0]);
    }

    #[test]
    fn folding_the_centring_in_keeps_the_outputs() {
        let rows = vec![0.5, 0.0, 1.0, 0.1, 0.9, 1.0];
        let centring = Centring::of(rows.clone(), 3);
        let network = Perceptron::new(1, [3, 16, 2], &mut Run::default().stream("weights", 0)).valid();
        let expected = to_matrix(network.forward(constant(centring.apply(rows.clone()), 3), None));
        let found = to_matrix(centring.fold_into(network).forward(constant(rows, 3), None));
        assert!((&found - &expected).amax() < 1e-4 * expected.amax(), "{found} {expected}");
    }

    #[test]
    fn the_gradients_match_finite_differences_under_dropout() {
        let run = Run::default();
        let rows = [[(0, 3.0), (2, 15.0)], [(1, 9.0), (3, 2.0)]];
        let inputs = constant(scaled_logs(rows.into_iter().map(IntoIterator::into_iter), 4), 4);
        let labels = Labels::first(dmatrix![0.1, 1.0; 0.9, 0.0; 0.0, 0.0]);
        for index in 0..NETWORKS {
            let network = Perceptron::new(index, [4, 32, 3], &mut run.stream("weights", 0));
            let gap = check_gradients(&network, |network| {
                Loss::SquaredError.mean(network.forward(inputs.clone(), Some(&mut run.stream("dropout", 0))), &labels)
            });
            // Central differences in single precision keep about three digits, less any kink that a step crosses.
            assert!(gap < 0.02, "network {index}: {gap}");
        }
    }
}
