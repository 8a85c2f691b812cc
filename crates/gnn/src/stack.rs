//! Layers one after another.

use cellmosaic_core::{Result, Stream, setting};
use cellmosaic_train::burn::module::Module;
use cellmosaic_train::burn::tensor::{Device, Tensor};
use cellmosaic_train::{Activation, Dense, burn, dropout};
use serde::{Deserialize, Serialize};

use crate::{AttentionWeights, GatV2, Gcn, Sgc, Topology};

/// Any layer of this crate.
#[derive(Module, Debug)]
#[allow(clippy::large_enum_variant, reason = "a network has few layers")]
pub enum Layer {
    /// A layer that ignores the graph.
    Dense(Dense),
    /// A graph convolution.
    Gcn(Gcn),
    /// A simple graph convolution.
    Sgc(Sgc),
    /// Graph attention.
    GatV2(GatV2),
}

/// A sequence of layers of any kinds. Build it yourself, or from an [`Architecture`].
#[derive(Module, Debug)]
pub struct Stack {
    /// The layers, from first to last.
    pub layers: Vec<Layer>,
    /// The dropout probability between layers in training, at least 0 and below 1.
    pub dropout: f32,
}

impl Stack {
    /// The outputs of each node. Dropout is on if there is a `stream`. Panics if a shape does not fit.
    #[track_caller]
    pub fn forward(&self, features: Tensor<2>, topology: &Topology, stream: Option<&mut Stream>) -> Tensor<2> {
        self.forward_with_attention(features, topology, stream).0
    }

    /// As [`forward`](Self::forward), with the weights of each attention layer.
    #[track_caller]
    pub fn forward_with_attention(
        &self,
        mut features: Tensor<2>,
        topology: &Topology,
        mut stream: Option<&mut Stream>,
    ) -> (Tensor<2>, Vec<AttentionWeights>) {
        let mut attention = Vec::new();
        for (depth, layer) in self.layers.iter().enumerate() {
            features = dropout(features, self.dropout, stream.as_deref_mut().filter(|_| depth > 0));
            features = match layer {
                Layer::Dense(layer) => layer.forward(features),
                Layer::Gcn(layer) => layer.forward(features, topology),
                Layer::Sgc(layer) => layer.forward(features, topology),
                Layer::GatV2(layer) => {
                    let (output, weights) = layer.forward(features, topology, stream.as_deref_mut());
                    attention.push(weights);
                    output
                }
            };
        }
        (features, attention)
    }
}

/// A kind of hidden layer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Operator {
    /// [`Dense`]: a multi-layer perceptron, which ignores the graph.
    Mlp,
    /// [`Gcn`]: a graph convolution.
    Gcn,
    /// [`Sgc`]: a simple graph convolution.
    Sgc {
        /// The number of propagation steps in each layer.
        hops: usize,
    },
    /// [`GatV2`]: graph attention.
    GatV2 {
        /// The number of heads, each of the full width.
        heads: usize,
        /// The dropout probability of the attention weights.
        dropout: f32,
    },
}

/// The settings of a network with hidden layers of one kind and a dense output layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Architecture {
    /// The kind of hidden layer. Default GCN.
    pub operator: Operator,
    /// The number of hidden layers, up to 64. Default 2.
    pub layers: usize,
    /// The width of each hidden layer, or of each attention head. Width × heads is at most 4,096. Default 64.
    pub width: usize,
    /// The activation of the hidden layers. Default ReLU.
    pub activation: Activation,
    /// The activation of the output layer. Default identity.
    pub output: Activation,
    /// The dropout probability of the hidden features. Default 0.
    pub dropout: f32,
}

impl Default for Architecture {
    fn default() -> Self {
        let (activation, output) = (Activation::Relu, Activation::Identity);
        Self { operator: Operator::Gcn, layers: 2, width: 64, activation, output, dropout: 0.0 }
    }
}

impl Architecture {
    /// Checks the settings.
    ///
    /// # Errors
    /// [`Error::Setting`](cellmosaic_core::Error::Setting) for the first that is out of range.
    pub fn check(&self) -> Result<()> {
        setting::within("layers", self.layers, 1..=64)?;
        setting::within("width", self.width, 1..=4096)?;
        setting::within("dropout", self.dropout, 0.0..=0.99)?;
        match self.operator {
            Operator::Mlp | Operator::Gcn => Ok(()),
            Operator::Sgc { hops } => setting::within("hops", hops, 1..=64),
            Operator::GatV2 { heads, dropout } => {
                setting::within("heads", heads, 1..=4096 / self.width)?;
                setting::within("attention_dropout", dropout, 0.0..=0.99)
            }
        }
    }

    /// A newly initialised network with `[inputs, outputs]` features.
    ///
    /// # Errors
    /// If a setting is out of range, or there are no inputs or no outputs.
    pub fn init(&self, [mut inputs, outputs]: [usize; 2], stream: &mut Stream, device: &Device) -> Result<Stack> {
        self.check()?;
        setting::at_least("number of inputs and outputs", inputs.min(outputs), 1)?;
        let mut layers = Vec::new();
        for _ in 0..self.layers {
            let (widths, activation) = ([inputs, self.width], self.activation);
            inputs = self.width;
            layers.push(match self.operator {
                Operator::Mlp => Layer::Dense(Dense::new(widths, activation, stream, device)),
                Operator::Gcn => Layer::Gcn(Gcn::new(widths, activation, stream, device)),
                Operator::Sgc { hops } => Layer::Sgc(Sgc::new(widths, hops, activation, stream, device)),
                Operator::GatV2 { heads, dropout } => {
                    inputs *= heads;
                    Layer::GatV2(GatV2 { dropout, ..GatV2::new(widths, heads, activation, stream, device) })
                }
            });
        }
        layers.push(Layer::Dense(Dense::new([inputs, outputs], self.output, stream, device)));
        Ok(Stack { layers, dropout: self.dropout })
    }
}
