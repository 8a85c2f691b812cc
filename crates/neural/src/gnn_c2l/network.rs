//! A burn network in the place that cell2location keeps for one.

use cellmosaic_bayes::Network;
use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Run, Stream};
use cellmosaic_gnn::burn::optim::{GradientsParams, ModuleOptimizer};
use cellmosaic_gnn::burn::tensor::Tensor;
use cellmosaic_gnn::{Stack, Topology, cpu};
use cellmosaic_train::{Optimizer, to_matrix, to_tensor};

/// The weights are shared by all spots, so their learning rate is this fraction of the other parameters'.
const RATE_FACTOR: f64 = 0.1;

/// A [`Stack`] of layers on a graph of spots, as the [`Network`] of
/// [`Cell2location::fit_with_network`](cellmosaic_bayes::Cell2location::fit_with_network).
///
/// The stack must have an input and an output for each matched type, and its outputs must not be negative.
pub struct GammaNetwork {
    stack: Stack,
    topology: Topology,
    optimizer: ModuleOptimizer,
    /// Copied for each pass, so that the dropout stays the same until the weights move.
    dropout: Stream,
    steps: u64,
    run: Run,
    /// The last w and κ.
    pass: Option<[Tensor<2>; 2]>,
    gradients: GradientsParams,
    pub(super) holds_platform: bool,
}

impl GammaNetwork {
    /// Wraps `stack` on a graph with a node for each matched spot. Dropout masks are drawn from `run`.
    pub fn new(stack: Stack, topology: Topology, run: &Run) -> Self {
        let (optimizer, gradients) = (Optimizer::Adam.init(0.0), GradientsParams::new());
        Self {
            stack,
            topology,
            optimizer,
            dropout: run.stream("dropout", 0),
            steps: 0,
            run: run.clone(),
            pass: None,
            holds_platform: false,
            gradients,
        }
    }

    /// The layers, with their current weights.
    pub fn stack(&self) -> &Stack {
        &self.stack
    }

    /// The gradient of the loss with respect to the weights, from the last [`backward`](Network::backward).
    pub fn gradients(&self) -> &GradientsParams {
        &self.gradients
    }
}

impl Network for GammaNetwork {
    fn forward(&mut self, abundance: &DMatrix<f32>) -> DMatrix<f32> {
        let input = to_tensor(abundance, &cpu()).require_grad();
        let output = self.stack.forward(input.clone(), &self.topology, Some(&mut self.dropout.clone()));
        self.pass = Some([input, output.clone()]);
        to_matrix(output)
    }

    fn backward(&mut self, kappa_gradient: &DMatrix<f32>) -> DMatrix<f32> {
        let [input, output] = self.pass.take().expect("each backward pass follows a forward one");
        let gradients = (output * to_tensor(kappa_gradient, &cpu())).sum().backward();
        let of_input = input.grad(&gradients).expect("the input is tracked");
        self.gradients = GradientsParams::from_grads(gradients, &self.stack);
        to_matrix(of_input)
    }

    fn holds_platform(&self) -> bool {
        self.holds_platform
    }

    fn step(&mut self, rate: f32) {
        let gradients = std::mem::take(&mut self.gradients);
        // A step in each hidden layer is magnified by those after it, and at the full rate deep networks collapse.
        let hidden = self.stack.layers.len().max(2) - 1;
        let rate = RATE_FACTOR * f64::from(rate) / hidden.pow(2) as f64;
        self.stack = self.optimizer.step(rate, self.stack.clone(), gradients);
        self.steps += 1;
        self.dropout = self.run.stream("dropout", self.steps);
    }
}
