//! The fused trunk against the same network in burn's own operations, and against finite differences.

use std::ops::Range;
use std::sync::Arc;

use cellmosaic_core::Run;
use cellmosaic_dna::sequences::UNKNOWN;
use cellmosaic_numeric::rows::EPSILON;
use cellmosaic_train::burn::tensor::activation::{relu, softmax};
use cellmosaic_train::burn::tensor::{Tensor, TensorData};
use cellmosaic_train::{Values, cpu};
use rand::RngExt;

use super::Trunk;
use super::encoder::{Encoder, Layer, Sizes};
use super::layers::{Affine, Mask, Norm};
use super::scan::Scan;

/// The features of each sequence, from the weights in the trunk's order.
fn features(trunk: &Trunk, weights: Tensor<1>, sequences: &[&[u8]]) -> Tensor<2> {
    let (Scan { kernels, width, .. }, count) = (trunk.scan, sequences.len());
    let mut pass = Pass { weights, first: 0 };
    let mut scores = scores(&trunk.scan, pass.part(0..kernels * width * 4).reshape([kernels, width * 4]), sequences);
    let positional = kernels * (width * 4 + 1)..kernels * (width * 4 + 1) + trunk.scan.positional_biases();
    if trunk.scan.positional {
        scores = scores + pass.part(positional.clone()).reshape([1, trunk.scan.windows, kernels]);
    }
    let activations = relu(scores.clone() + pass.part(kernels * width * 4..kernels * (width * 4 + 1)));
    pass.first = positional.end;
    let mut parts = Vec::from_iter(trunk.encoder.as_ref().map(|encoder| pass.encode(encoder, activations.clone())));
    if trunk.direct {
        let tops = scores.clone().detach().max_dim(1);
        parts.extend([(scores - tops.clone()).exp().sum_dim(1).log() + tops, activations.clone().mean_dim(1)]);
    }
    if parts.is_empty() { activations } else { Tensor::cat(parts, 2) }.reshape([count, trunk.features()])
}

/// Sequences × windows × kernels.
fn scores(scan: &Scan, kernels: Tensor<2>, sequences: &[&[u8]]) -> Tensor<3> {
    let mut codes = Vec::new();
    sequences.iter().for_each(|sequence| scan.lay_out(sequence, &mut codes));
    let one_hot: Vec<f32> =
        codes.iter().flat_map(|&code| (0..UNKNOWN).map(move |base| f32::from(base == code))).collect();
    let (strands, positions) = (codes.len() / scan.span(), scan.windows * scan.pool);
    let one_hot = Tensor::<3>::from_data(TensorData::new(one_hot, [strands, scan.span(), 4]), &kernels.device());
    let spans = Tensor::cat((0..scan.width).map(|offset| one_hot.clone().narrow(1, offset, positions)).collect(), 2);
    let scores = spans.reshape([strands * positions, 4 * scan.width]).matmul(kernels.transpose());
    let best = scores.reshape([strands * scan.windows, scan.pool, scan.kernels]).max_dim(1);
    let best = best.reshape([sequences.len(), strands / sequences.len() * scan.windows, scan.kernels]);
    if !scan.both_strands {
        return best;
    }
    best.clone().narrow(1, 0, scan.windows).max_pair(best.narrow(1, scan.windows, scan.windows).flip([1]))
}

struct Pass {
    weights: Tensor<1>,
    /// Where the layout's places count from.
    first: usize,
}

impl Pass {
    fn part(&self, range: Range<usize>) -> Tensor<3> {
        self.weights.clone().narrow(0, self.first + range.start, range.len()).reshape([1, 1, range.len()])
    }

    fn affine(&self, map: Affine, input: Tensor<3>) -> Tensor<3> {
        let ([count, rows, _], matrix) = (input.dims(), self.part(map.matrix()).reshape([map.inputs, map.outputs]));
        input.reshape([count * rows, map.inputs]).matmul(matrix).reshape([count, rows, map.outputs])
            + self.part(map.biases())
    }

    fn norm(&self, norm: Norm, input: Tensor<3>) -> Tensor<3> {
        let centred = input.clone() - input.mean_dim(2);
        let deviation = (centred.clone().square().mean_dim(2) + EPSILON).sqrt();
        centred / deviation * self.part(norm.gains()) + self.part(norm.shifts())
    }

    fn encode(&self, encoder: &Encoder, activations: Tensor<3>) -> Tensor<3> {
        let ([count, windows, _], device) = (activations.dims(), activations.device());
        let content = match encoder.projection {
            Some((map, norm)) => self.norm(norm, self.affine(map, activations)),
            None => Tensor::cat(vec![Tensor::zeros([count, windows, 1], &device), activations], 2),
        };
        let positions = TensorData::new(encoder.positions.clone(), [1, encoder.tokens, encoder.width]);
        let tokens = Tensor::cat(vec![Tensor::zeros([count, 1, encoder.width], &device), content], 1);
        let mut tokens = tokens + Tensor::from_data(positions, &device);
        for (index, layer) in encoder.layers.iter().enumerate() {
            tokens = self.layer(layer, tokens, if index + 1 == encoder.layers.len() { 1 } else { encoder.tokens });
        }
        self.norm(encoder.last_norm, tokens)
    }

    /// The first `rows` of the layer's output.
    fn layer(&self, layer: &Layer, tokens: Tensor<3>, rows: usize) -> Tensor<3> {
        let ([count, all, width], heads) = (tokens.dims(), layer.attention.heads);
        let input = self.norm(layer.norms[0], tokens.clone());
        let [queries, keys, values] = [(0, rows), (1, all), (2, all)].map(|(map, rows)| {
            let mapped = self.affine(layer.attention.maps[map], input.clone().narrow(1, 0, rows));
            mapped.reshape([count, rows, heads, width / heads]).swap_dims(1, 2)
        });
        let attention = softmax(queries.matmul(keys.transpose()) / ((width / heads) as f32).sqrt(), 3);
        let mixed = attention.matmul(values).swap_dims(1, 2).reshape([count, rows, width]);
        let tokens = tokens.narrow(1, 0, rows) + self.affine(layer.join, mixed);
        let hidden = relu(self.affine(layer.widen, self.norm(layer.norms[1], tokens.clone())));
        tokens + self.affine(layer.narrow, hidden)
    }
}

struct Case {
    trunk: Arc<Trunk>,
    sequences: Vec<Vec<u8>>,
    weights: Vec<f32>,
    upstream: Vec<f32>,
}

/// Sizes that fill no vector and no tile, with N among the bases.
fn case(both_strands: bool, layers: usize, projection: Option<usize>, direct: bool) -> Case {
    let scan = Scan {
        kernels: 35,
        width: 9,
        pool: 4,
        windows: 5,
        margin: 2 * usize::from(both_strands),
        both_strands,
        positional: direct,
    };
    let sizes = Sizes { kernels: 35, windows: 5, projection, layers, heads: 3, feed_forward: 7 };
    let (trunk, mut stream) =
        (Trunk::new(scan, (layers > 0).then_some(sizes), direct), Run::default().stream("case", 0));
    let base = |draw: u8| if draw == 0 { UNKNOWN } else { draw % 4 };
    let sequences = (0..19).map(|_| (0..29).map(|_| base(stream.random_range(0..25))).collect()).collect();
    let mut draw = |len| (0..len).map(|_| stream.random_range(-0.5..0.5)).collect();
    let (weights, upstream) =
        (draw(35 * 37 + scan.positional_biases() + trunk.layout.len), draw(19 * trunk.features()));
    Case { trunk: Arc::new(trunk), sequences, weights, upstream }
}

fn assert_close(found: &[f32], expected: &[f32]) {
    // Single precision, summed in different orders.
    let tolerance = 1e-4 * expected.iter().fold(0.0_f32, |top, value| top.max(value.abs()));
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "entry {index}: {found} against {expected}");
    }
}

#[test]
fn the_fused_trunk_matches_tensor_operations_and_their_gradients() {
    let cases = [
        case(false, 2, None, false),
        case(true, 3, Some(12), true),
        case(true, 0, None, true),
        case(false, 0, None, false),
    ];
    for Case { trunk, sequences, weights, upstream } in cases {
        let sequences: Vec<&[u8]> = sequences.iter().map(Vec::as_slice).collect();
        let tensor = Tensor::<1>::from_floats(&weights[..], &cpu()).require_grad();
        let expected = features(&trunk, tensor.clone(), &sequences).reshape([-1]);
        let gradients = (expected.clone() * Tensor::<1>::from_floats(&upstream[..], &cpu())).sum().backward();
        let (found, pass) = trunk.forward(&weights, &sequences, Mask::default());
        assert_close(&found, &Values::of(expected));
        assert_close(&pass.backward(&weights, &upstream), &Values::of(tensor.grad(&gradients).unwrap()));
    }
}

#[test]
fn gradients_under_dropout_match_finite_differences() {
    let (Case { trunk, sequences, weights, upstream }, mask) =
        (case(true, 2, Some(12), true), Mask { rate: 0.3, key: 7 });
    let sequences: Vec<&[u8]> = sequences.iter().map(Vec::as_slice).collect();
    let gradient = trunk.forward(&weights, &sequences, mask).1.backward(&weights, &upstream);
    let first = weights.len() - trunk.layout.len;
    for map in &trunk.layout.affines {
        // Along the gradient of one matrix, the directional derivative is that gradient's length.
        let range = first + map.matrix().start..first + map.matrix().end;
        let length = gradient[range.clone()].iter().map(|entry| entry * entry).sum::<f32>().sqrt();
        let at = |step: f32| {
            let mut moved = weights.clone();
            range.clone().for_each(|index| moved[index] += step * gradient[index] / length);
            let features = trunk.forward(&moved, &sequences, mask).0;
            features.iter().zip(&upstream).map(|(feature, weight)| f64::from(feature * weight)).sum::<f64>()
        };
        let derivative = (at(0.005) - at(-0.005)) as f32 / 0.01;
        // The step crosses a few of the rectifiers' corners.
        assert!((derivative - length).abs() < 0.03 * length, "{map:?}: {derivative} against {length}");
    }
}

#[test]
fn dropout_drops_its_share_and_keeps_the_mean() {
    let mut values = vec![1.0_f32; 40_000];
    Mask { rate: 0.2, key: 1 }.branch(3).apply(&mut values);
    // Five standard errors.
    assert!((values.iter().sum::<f32>() / 40_000.0 - 1.0).abs() < 0.0125);
    assert!(values.iter().all(|&value| value == 0.0 || value == 1.25));
}
