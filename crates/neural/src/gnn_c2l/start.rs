//! The weights that GNN-C2L's network starts from.

use cellmosaic_gnn::burn::Tensor;
use cellmosaic_gnn::burn::module::Param;
use cellmosaic_gnn::{Dense, Layer, Stack, to_matrix, to_tensor};
use cellmosaic_numeric::simd::Real;
use serde::{Deserialize, Serialize};

/// The share of the random weights that is kept, so that spare units differ from one another and can learn.
const RANDOM_SHARE: f32 = 0.1;

/// How the weights of GNN-C2L's network are initialised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// Near the identity, so that κ ≈ w at the average abundance. Each type passes through a hidden unit of its own,
    /// unless there are fewer units than types.
    #[default]
    Identity,
    /// At random, as in the original. The prior mean is then about 0.7 cells of every type, whatever the tissue.
    Random,
}

impl Start {
    /// Changes a random `stack` of softplus layers, each `width` wide, for types of `mean_abundance`.
    pub(super) fn apply(self, stack: &mut Stack, width: usize, mean_abundance: f64) {
        let (Self::Identity, [hidden @ .., Layer::Dense(read_out)]) = (self, &mut stack.layers[..]) else { return };
        let units = width.min(read_out.weight.dims()[1]);
        let (mut level, mut derivative) = (mean_abundance, 1.0);
        for layer in hidden {
            let dense = match layer {
                Layer::Dense(dense) => dense,
                Layer::Gcn(layer) => &mut layer.dense,
                Layer::Sgc(layer) => &mut layer.dense,
                Layer::GatV2(layer) => &mut layer.source,
            };
            pass_through(dense, [width, units], 1.0, 0.0);
            level = level.softplus();
            derivative *= derivative_at(level);
        }
        // The read-out undoes the hidden layers and its own softplus, to first order.
        let gain = (derivative * derivative_at(mean_abundance)).recip();
        let wanted = mean_abundance + derivative_at(mean_abundance).ln();
        pass_through(read_out, [width, units], gain, wanted - gain * level);
    }
}

/// The derivative of softplus where its value is `output`.
fn derivative_at(output: f64) -> f64 {
    -(-output).exp_m1()
}

/// Makes each output `gain` times the mean of the inputs that carry its type, plus `bias`.
///
/// The first `units` of every `width` inputs or outputs carry a type: attention heads lie side by side.
fn pass_through(layer: &mut Dense, [width, units]: [usize; 2], gain: f64, bias: f64) {
    let (device, random) = (layer.weight.val().device(), to_matrix(layer.weight.val()));
    let weights = random.map_with_location(|input, output, random_weight| {
        let (unit, inputs) = (input % width, layer.weight.dims()[0]);
        let share = gain as f32 / (inputs - unit).div_ceil(width) as f32;
        RANDOM_SHARE * random_weight + if unit == output % width && unit < units { share } else { 0.0 }
    });
    layer.bias = Param::from_tensor(Tensor::full([weights.ncols()], bias, &device));
    layer.weight = Param::from_tensor(to_tensor(&weights, &device));
}
