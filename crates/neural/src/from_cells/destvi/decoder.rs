//! The frozen decoder: from a type and a state to a profile, and from a profile's gradient back to the state's.

use cellmosaic_numeric::rows::{axpy, softmax};
use cellmosaic_numeric::{View, ViewMut, multiply, multiply_add, vectorized};

use super::layers::Normalised;

/// Two blocks and an affine map to the genes.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Decoder {
    pub(super) hidden: usize,
    /// Latent × hidden, hidden × hidden and hidden × genes.
    pub(super) weights: [Vec<f32>; 3],
    /// Types × the outputs of each layer.
    pub(super) offsets: [Vec<f32>; 3],
}

/// Some profiles, and what their gradients need.
pub(super) struct Decoded {
    /// A row for each state, summing to 1.
    pub(super) profiles: Vec<f32>,
    blocks: [Normalised; 2],
}

impl Decoder {
    pub(super) fn latent(&self) -> usize {
        self.weights[0].len() / self.hidden
    }

    pub(super) fn n_genes(&self) -> usize {
        self.weights[2].len() / self.hidden
    }

    pub(super) fn n_types(&self) -> usize {
        self.offsets[0].len() / self.hidden
    }

    fn weights(&self, layer: usize) -> View<'_, f32> {
        let widths = [self.latent(), self.hidden, self.hidden, self.n_genes()];
        View::by_rows(&self.weights[layer], widths[layer], widths[layer + 1])
    }

    /// One layer, with `shift` added to every row.
    fn affine(&self, layer: usize, input: &[f32], types: &[usize], shift: &[f32]) -> Vec<f32> {
        let (weights, rows) = (self.weights(layer), types.len());
        let (inputs, outputs) = weights.shape();
        let mut sums = Vec::with_capacity(rows * outputs);
        vectorized(
            #[inline(always)]
            || {
                for (row, code) in types.iter().enumerate() {
                    sums.extend_from_slice(&self.offsets[layer][code * outputs..][..outputs]);
                    axpy(&mut sums[row * outputs..], 1.0, shift);
                }
            },
        );
        multiply_add(ViewMut::by_rows(&mut sums, rows, outputs), View::by_rows(input, rows, inputs), weights);
        sums
    }

    /// The profiles of these states of these types, on a slide with this `platform` effect on the log scale.
    pub(super) fn decode(&self, states: &[f32], types: &[usize], platform: &[f32]) -> Decoded {
        let (first, units) = Normalised::new(self.affine(0, states, types, &[]), self.hidden);
        let (second, units) = Normalised::new(self.affine(1, &units, types, &[]), self.hidden);
        let mut profiles = self.affine(2, &units, types, platform);
        softmax(&mut profiles, self.n_genes());
        Decoded { profiles, blocks: [first, second] }
    }

    /// The gradient of the states, once the profiles of `decoded` have been replaced by the gradient of their logits.
    pub(super) fn backward(&self, decoded: Decoded) -> Vec<f32> {
        let rows = decoded.profiles.len() / self.n_genes();
        (0..3).rev().fold(decoded.profiles, |of_outputs, layer| {
            let (inputs, outputs) = self.weights(layer).shape();
            let (mut gradients, of_outputs) = (vec![0.0; rows * inputs], View::by_rows(&of_outputs, rows, outputs));
            multiply(ViewMut::by_rows(&mut gradients, rows, inputs), of_outputs, self.weights(layer).t());
            if layer > 0 {
                decoded.blocks[layer - 1].backward(&mut gradients);
            }
            gradients
        })
    }

    /// The decoder of only these genes and types.
    pub(super) fn select(&self, genes: &[usize], types: &[usize]) -> Self {
        let of_genes = |rows: &[f32]| {
            Vec::from_iter(rows.chunks_exact(self.n_genes()).flat_map(|row| genes.iter().map(|&gene| row[gene])))
        };
        let [first, second, biases] = self.offsets.each_ref().map(|rows| select_rows(rows, self.n_types(), types));
        Self {
            hidden: self.hidden,
            weights: [self.weights[0].clone(), self.weights[1].clone(), of_genes(&self.weights[2])],
            offsets: [first, second, of_genes(&biases)],
        }
    }
}

/// Some of the `n_rows` equal parts of `values`.
pub(super) fn select_rows(values: &[f32], n_rows: usize, rows: &[usize]) -> Vec<f32> {
    let width = values.len() / n_rows;
    rows.iter().flat_map(|row| &values[row * width..][..width]).copied().collect()
}
