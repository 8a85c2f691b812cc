//! Layers that mix neighbours with fixed weights.

use cellmosaic_core::Stream;
use cellmosaic_train::burn::module::Module;
use cellmosaic_train::burn::tensor::{Device, Tensor};
use cellmosaic_train::{Activation, Dense, burn, linear};

use crate::Topology;

/// The graph convolution of Kipf and Welling (2017): activation(Â X W + b).
#[derive(Module, Debug)]
pub struct Gcn {
    /// W, b and the activation.
    pub dense: Dense,
}

impl Gcn {
    /// A layer of `[inputs, outputs]`, with weights as in [`Dense::new`].
    pub fn new(widths: [usize; 2], activation: Activation, stream: &mut Stream, device: &Device) -> Self {
        Self { dense: Dense::new(widths, activation, stream, device) }
    }

    /// The outputs of each node. Panics unless `features` are nodes × inputs.
    #[track_caller]
    pub fn forward(&self, features: Tensor<2>, topology: &Topology) -> Tensor<2> {
        let Dense { weight, bias, activation } = &self.dense;
        let [inputs, outputs] = weight.dims();
        // Messages are passed on whichever side of W is narrower.
        if inputs <= outputs {
            self.dense.forward(topology.propagate(features))
        } else {
            topology.convolve(linear(features, weight.val()), bias.val(), *activation)
        }
    }
}

/// The simple graph convolution of Wu et al. (2019): activation(Âᴷ X W + b).
#[derive(Module, Debug)]
pub struct Sgc {
    /// W, b and the activation.
    pub dense: Dense,
    /// The number K of propagation steps.
    pub hops: usize,
}

impl Sgc {
    /// A layer of `[inputs, outputs]`, with weights as in [`Dense::new`].
    pub fn new(widths: [usize; 2], hops: usize, activation: Activation, stream: &mut Stream, device: &Device) -> Self {
        Self { dense: Dense::new(widths, activation, stream, device), hops }
    }

    /// The outputs of each node. Panics unless `features` are nodes × inputs.
    #[track_caller]
    pub fn forward(&self, features: Tensor<2>, topology: &Topology) -> Tensor<2> {
        self.dense.forward((0..self.hops).fold(features, |features, _| topology.propagate(features)))
    }
}
