//! Weights and dropout from the caller's stream.

use burn::module::Param;
use burn::tensor::{Device, Tensor};
use cellmosaic_core::Stream;
use rand::{Rng, RngExt};

use crate::tensor;

/// A trainable tensor whose entries are uniform between −`bound` and `bound`.
#[doc(hidden)]
pub fn uniform<const D: usize>(
    shape: [usize; D],
    bound: f32,
    stream: &mut Stream,
    device: &Device,
) -> Param<Tensor<D>> {
    let values = (0..shape.iter().product()).map(|_| bound * (2.0 * stream.random::<f32>() - 1.0));
    Param::from_tensor(tensor(values.collect(), shape, device))
}

/// Trainable weights with the uniform spread of Glorot and Bengio (2010).
#[doc(hidden)]
pub fn glorot(shape: [usize; 2], stream: &mut Stream, device: &Device) -> Param<Tensor<2>> {
    uniform(shape, (6.0 / (shape[0] + shape[1]) as f32).sqrt(), stream, device)
}

/// `len` factors, each 0 with the given `probability` and 1 / (1 − `probability`) otherwise.
///
/// Panics unless the probability is at least 0 and below 1.
#[doc(hidden)]
pub fn dropout_mask(len: usize, probability: f32, stream: &mut Stream) -> Vec<f32> {
    assert!((0.0..1.0).contains(&probability), "a dropout probability of {probability}");
    let (threshold, kept) = ((f64::from(probability) * 2_f64.powi(32)) as u32, (1.0 - probability).recip());
    (0..len).map(|_| kept * f32::from(stream.next_u32() >= threshold)).collect()
}

/// Multiplies `input` by a fresh [`dropout_mask`]. With no `stream`, as in prediction, it passes unchanged.
#[doc(hidden)]
pub fn dropout<const D: usize>(input: Tensor<D>, probability: f32, stream: Option<&mut Stream>) -> Tensor<D> {
    let Some(stream) = stream.filter(|_| probability != 0.0) else { return input };
    let mask = dropout_mask(input.shape().num_elements(), probability, stream);
    let mask = tensor(mask, input.dims(), &input.device());
    input * mask
}
