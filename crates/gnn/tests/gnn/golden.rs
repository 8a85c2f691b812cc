//! `layers.json` holds outputs and gradients from torch-geometric 2.8.1 in double precision, on random inputs.

use cellmosaic_gnn::burn::module::Param;
use cellmosaic_gnn::burn::tensor::{Tensor, TensorData};
use cellmosaic_gnn::{Activation, Dense, GatV2, Gcn, Layer, Sgc, Stack, Topology, cpu};
use cellmosaic_graph::Graph;
use cellmosaic_train::Values;
use serde_json::Value;

fn numbers(value: &Value) -> Vec<f32> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        number => vec![number.as_f64().unwrap() as f32],
    }
}

fn matrix(value: &Value, rows: usize) -> Tensor<2> {
    let values = numbers(value);
    let shape = [rows, values.len() / rows];
    Tensor::from_data(TensorData::new(values, shape), &cpu())
}

fn vector(value: &Value) -> Param<Tensor<1>> {
    Param::from_tensor(Tensor::from_floats(&numbers(value)[..], &cpu()))
}

/// Single precision, through sums of a few dozen terms of up to about 20.
fn assert_close(found: &[f32], expected: &Value, what: &str) {
    let expected = numbers(expected);
    assert_eq!(found.len(), expected.len(), "{what}");
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-5 * (1.0 + expected.abs()), "{what}: {found}, not {expected}");
    }
}

#[test]
fn outputs_gradients_and_attention_match_torch_geometric() {
    let golden: Value = serde_json::from_str(include_str!("../golden/layers.json")).unwrap();
    let cases = golden["cases"].as_object().unwrap();
    assert_eq!(cases.len(), 7);
    for (name, case) in cases {
        let ends = numbers(&golden["graphs"][case["graph"].as_str().unwrap()]);
        let graph =
            Graph::from_edges(12, ends.chunks(2).map(|edge| (edge[1] as usize, edge[0] as usize, 1.0))).unwrap();
        let (parameters, activation) = (&case["parameters"], Activation::Identity);
        let mut parts = Vec::new();
        let mut dense = |weight: &'static str, bias: &'static str| {
            let transposed = matrix(&parameters[weight], numbers(&parameters[bias]).len()).transpose().detach();
            let dense = Dense { weight: Param::from_tensor(transposed), bias: vector(&parameters[bias]), activation };
            parts.push((weight, bias, dense.clone()));
            dense
        };
        let layer = match case["layer"].as_str().unwrap() {
            "GCNConv" => Layer::Gcn(Gcn { dense: dense("lin.weight", "bias") }),
            "SGConv" => {
                Layer::Sgc(Sgc { dense: dense("lin.weight", "lin.bias"), hops: case["hops"].as_u64().unwrap() as _ })
            }
            _ => Layer::GatV2(GatV2 {
                source: dense("lin_l.weight", "lin_l.bias"),
                target: dense("lin_r.weight", "lin_r.bias"),
                attention: Param::from_tensor(matrix(&parameters["att"], case["heads"].as_u64().unwrap() as _)),
                bias: vector(&parameters["bias"]),
                activation,
                dropout: 0.5,
            }),
        };
        let (stack, input) = (Stack { layers: vec![layer], dropout: 0.5 }, matrix(&golden["x"], 12).require_grad());
        let (output, attention) = stack.forward_with_attention(input.clone(), &Topology::new(&graph), None);
        assert_close(&Values::of(output.clone()), &case["output"], name);

        let gradients = ((output - matrix(&case["target"], 12)).square().sum() / 2.0).backward();
        let check = |found: Values, key: &str| assert_close(&found, &case["grad"][key], &format!("{name}, {key}"));
        check(Values::of(input.grad(&gradients).unwrap()), "x");
        for (weight, bias, dense) in parts {
            check(Values::of(dense.weight.val().grad(&gradients).unwrap().transpose()), weight);
            check(Values::of(dense.bias.val().grad(&gradients).unwrap()), bias);
        }
        if let Layer::GatV2(layer) = &stack.layers[0] {
            check(Values::of(layer.attention.val().grad(&gradients).unwrap()), "att");
            check(Values::of(layer.bias.val().grad(&gradients).unwrap()), "bias");
            let ends = numbers(&case["attention"]["edges"]);
            let weights = |edge: &[f32]| {
                attention[0].edges().find(|&(node, source, _)| [source as f32, node as f32] == edge).unwrap().2.to_vec()
            };
            assert_close(&Vec::from_iter(ends.chunks(2).flat_map(weights)), &case["attention"]["weights"], name);
        }
    }
}
