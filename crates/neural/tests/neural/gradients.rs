use cellmosaic_bayes::{Cell2location, Density};
use cellmosaic_core::{Matched, Run};
use cellmosaic_gnn::burn::Tensor;
use cellmosaic_gnn::burn::module::{Module, ModuleMapper, Param};
use cellmosaic_gnn::burn::optim::GradientsParams;
use cellmosaic_gnn::{Activation, Architecture, Operator, Topology, cpu};
use cellmosaic_graph::Neighbours;
use cellmosaic_neural::GammaNetwork;

use crate::tissue;

/// Moves one tensor of weights by `step` along its gradient, and notes that gradient's length.
struct Nudge<'a> {
    gradients: &'a GradientsParams,
    /// The tensors to pass over first.
    skip: isize,
    step: f32,
    length: Option<f64>,
}

impl ModuleMapper for Nudge<'_> {
    fn map_float<const D: usize>(&mut self, weights: Param<Tensor<D>>) -> Param<Tensor<D>> {
        self.skip -= 1;
        if self.skip != -1 {
            return weights;
        }
        let gradient = self.gradients.get::<D>(weights.id).expect("every weight has a gradient");
        let length = gradient.clone().square().sum().into_scalar::<f32>().sqrt();
        self.length = Some(length.into());
        Param::from_tensor((weights.val() + gradient * (self.step / length)).detach())
    }
}

/// A longer step crosses corners of LeakyReLU, and a shorter one drowns in the network's single precision.
const STEP: f32 = 0.002;

fn assert_slope(rise: f64, expected: f64, what: &str) {
    let found = rise / f64::from(2.0 * STEP);
    assert!((found - expected).abs() < 3e-3 * (1.0 + expected.abs()), "{what}: {found}, not {expected}");
}

#[test]
fn the_joint_gradient_matches_finite_differences_through_the_network() {
    let (tissue, run) = (tissue(16), Run::default());
    let matched = Matched::new(&tissue.spots, &tissue.signatures).unwrap();
    let topology = Topology::new(&Neighbours::nearest(matched.spots().positions().unwrap(), None, 3).unwrap().graph());
    let operators =
        [(Operator::Mlp, 6), (Operator::Sgc { hops: 1 }, 6), (Operator::GatV2 { heads: 2, dropout: 0.2 }, 14)];
    for (operator, n_tensors) in operators {
        let (activation, output) = (Activation::Softplus, Activation::Softplus);
        let architecture = Architecture { operator, layers: 2, width: 5, activation, output, dropout: 0.0 };
        let stack = architecture.init([9, 9], &mut run.stream("weights", 0), &cpu()).unwrap();
        let network = |stack| GammaNetwork::new(stack, topology.clone(), &run);
        let mut centre = network(stack.clone());
        let settings = Cell2location { groups: 3, ..Cell2location::default() };
        let density = Density::new(&settings, &matched, Some(&mut centre)).unwrap();
        let logs: Vec<f64> =
            density.start().iter().zip(0..).map(|(start, at)| start + f64::from(at * at).sin()).collect();
        let gradient = density.evaluate(&logs, Some(&mut centre)).unwrap().1;

        let through_network = density.variables().filter(|(name, _)| ["w_sf", "a_sf"].contains(name));
        for index in through_network.flat_map(|(_, range)| range.step_by(7)) {
            let [above, below] = [STEP, -STEP].map(|step| {
                let mut logs = logs.clone();
                logs[index] += f64::from(step);
                density.evaluate(&logs, Some(&mut network(stack.clone()))).unwrap().0
            });
            assert_slope(above - below, gradient[index], &format!("{operator:?}, variable {index}"));
        }
        for skip in 0..=n_tensors {
            let [(above, length), (below, _)] = [STEP, -STEP].map(|step| {
                let mut nudge = Nudge { gradients: centre.gradients(), skip, step, length: None };
                (density.evaluate(&logs, Some(&mut network(stack.clone().map(&mut nudge)))).unwrap().0, nudge.length)
            });
            assert_eq!(length.is_some(), skip < n_tensors);
            assert_slope(below - above, length.unwrap_or(0.0), &format!("{operator:?}, tensor {skip}"));
        }
    }
}
