//! Starting weights, and a network's input.

use cellmosaic_core::Stream;
use cellmosaic_train::burn::tensor::Tensor;
use cellmosaic_train::{Activation, Dense, cpu, glorot, tensor, uniform};

/// The most spots that pass through a network at once when it predicts.
pub(super) const SPOTS_IN_A_TILE: usize = 4096;

/// A layer with Glorot's uniform weights and biases of zero.
pub(super) fn layer([inputs, outputs]: [usize; 2], activation: Activation, stream: &mut Stream) -> Dense {
    let weight = glorot([inputs, outputs], stream, &cpu());
    Dense { weight, bias: uniform([outputs], 0.0, stream, &cpu()), activation }
}

/// Rows of `width` numbers, one after another, as a tensor that needs no gradient.
pub(super) fn constant(values: Vec<f32>, width: usize) -> Tensor<2> {
    let shape = [values.len() / width, width];
    tensor(values, shape, &cpu().without_autodiff())
}
