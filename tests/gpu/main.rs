//! Networks on a GPU against the same networks on the CPU.

use cellmosaic::Processor;
use cellmosaic::eval::Simulation;
use cellmosaic::gnn::burn::Tensor;
use cellmosaic::gnn::burn::module::{Module, ModuleVisitor, Param};
use cellmosaic::gnn::burn::tensor::Gradients;
use cellmosaic::gnn::{Activation, Architecture, Operator, Topology, device, to_matrix, to_tensor};
use cellmosaic::graph::Graph;
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::pipeline::{ChosenMethod, METHODS, Setting};
use cellmosaic::prelude::*;

/// The gradient of each weight tensor, as a row.
struct Rows(Gradients, Vec<DMatrix<f32>>);

impl ModuleVisitor for Rows {
    fn visit_float<const D: usize>(&mut self, weights: &Param<Tensor<D>>) {
        self.1.push(to_matrix(weights.val().grad(&self.0).expect("a gradient").reshape([1, -1])));
    }
}

/// The output of two layers under dropout, the attention weights, and the gradients of the input and every weight.
fn pass(operator: Operator, activation: Activation, processor: Processor) -> Vec<DMatrix<f32>> {
    let (run, device) = (Run::default(), device(processor).unwrap());
    let edges = (0..200).map(|edge| (edge % 57, edge * edge % 53, 0.5 + (edge % 3) as f32));
    let topology = Topology::new(&Graph::from_edges(60, edges).unwrap());
    let architecture = Architecture { operator, width: 7, activation, dropout: 0.1, ..Architecture::default() };
    let stack = architecture.init([9, 3], &mut run.stream("weights", 0), &device).unwrap();
    let input = DMatrix::from_fn(60, 9, |row, column| 3.0 * ((row * row + 7 * column) as f32).sin());
    let input = to_tensor(&input, &device).require_grad();

    let (output, attention) = stack.forward_with_attention(input.clone(), &topology, Some(&mut run.stream("drop", 0)));
    let gradients = output.clone().square().sum().backward();
    let found = vec![to_matrix(output), to_matrix(input.grad(&gradients).unwrap())];
    let mut rows = Rows(gradients, found);
    stack.visit(&mut rows);
    for layer in attention {
        let weights = Vec::from_iter(layer.edges().flat_map(|edge| edge.2.to_vec()));
        rows.1.push(DMatrix::from_vec(1, weights.len(), weights));
    }
    rows.1
}

#[test]
#[ignore = "needs a GPU, or a software driver such as lavapipe"]
fn a_gpu_gives_every_layer_s_outputs_and_gradients() {
    for (operator, activation) in [
        (Operator::Mlp, Activation::Identity),
        (Operator::Gcn, Activation::Relu),
        (Operator::Sgc { hops: 2 }, Activation::Elu),
        (Operator::GatV2 { heads: 3, dropout: 0.3 }, Activation::Softplus),
    ] {
        let [expected, found] = [Processor::Cpu, Processor::Gpu].map(|processor| pass(operator, activation, processor));
        assert_eq!(found.len(), expected.len());
        for (index, (found, expected)) in found.iter().zip(&expected).enumerate() {
            // Single precision, summed in different orders.
            let gap = (found - expected).amax();
            assert!(gap < 1e-4 * expected.amax().max(0.1), "{operator:?}, result {index}: {gap}");
        }
    }
}

/// Settings that make each network take only a few steps.
fn brief(method: &str) -> &'static [&'static str] {
    match method {
        "mlp-c2l" | "sgc-c2l" | "gat-c2l" => &["model.schedule.max_steps=5", "width=8"],
        "gnn-deconvolver" => &["epochs=4", "mixtures=40", "width=8", "rates=[0.01]", "weight_decays=[0.001]"],
        "dstg" => &["epochs=4", "mixtures=40", "components=4"],
        "scaden" => &["training.epochs=2", "mixtures=40", "width=16"],
        "locnet" => &["max_steps=10"],
        "destvi" => &["reference_steps=4", "spatial_steps=4", "refining_steps=2", "hidden=8"],
        "tangram" => &["steps=10"],
        other => panic!("say how to make {other} brief"),
    }
}

fn tissue() -> Simulation {
    let run = Run::default();
    let cells = SyntheticCells { genes: 40, types: 3, cells_per_type: 20, ..Default::default() };
    Simulator { spots: 36, ..Default::default() }.simulate(&cells.reference(&run).unwrap(), &run).unwrap()
}

#[test]
#[ignore = "needs a GPU, or a software driver such as lavapipe"]
fn a_gpu_trains_every_method_as_the_cpu_does() {
    let tissue = tissue();
    let sources = Sources::from(tissue.reference.as_ref().unwrap());
    let has_device = |name: &&str| {
        let settings = ChosenMethod::named(name, &[]).unwrap().settings();
        settings.iter().any(|setting| setting.to_string().starts_with("device="))
    };
    let names = Vec::from_iter(METHODS.iter().map(|entry| entry.name).filter(has_device));
    assert!(names.contains(&"gat-c2l"));
    for name in names {
        let [expected, found] = ["device=cpu", "device=gpu"].map(|device| {
            let settings: Vec<Setting> =
                brief(name).iter().chain([&device]).map(|text| text.parse().unwrap()).collect();
            let fit = ChosenMethod::named(name, &settings).unwrap().fit_dyn(&tissue.spots, &sources, &Run::default());
            fit.unwrap().proportions().values().clone()
        });
        let gap = (found - expected).amax();
        println!("{name}: {gap:e}");
        // Adam's first steps are as long for a gradient that is only rounding as for any other.
        assert!(gap < 1e-3, "{name}: {gap}");
    }
}
