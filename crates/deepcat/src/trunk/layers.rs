//! Affine maps, layer normalisation and dropout over rows of floats, each with its backward pass.
//!
//! A layer holds only where its weights lie in one flat list. Gradients have the same layout and are added to.
//! Closures given to `vectorized` are `move`: a loop that reads its constants through references stays scalar.

use std::ops::Range;

use cellmosaic_numeric::rows::{add, standardize, standardize_backward};
use cellmosaic_numeric::{View, ViewMut, multiply, multiply_add, vectorized};

/// Hands out places in the flat list of weights.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub(crate) len: usize,
    pub(crate) affines: Vec<Affine>,
    pub(crate) norms: Vec<Norm>,
}

impl Layout {
    pub(crate) fn affine(&mut self, inputs: usize, outputs: usize) -> Affine {
        let affine = Affine { at: self.len, inputs, outputs };
        self.len += (inputs + 1) * outputs;
        self.affines.push(affine);
        affine
    }

    pub(crate) fn norm(&mut self, width: usize) -> Norm {
        let norm = Norm { at: self.len, width };
        self.len += 2 * width;
        self.norms.push(norm);
        norm
    }
}

/// `buffer` at this length. Its contents are stale, which spares clearing what is about to be written.
pub(crate) fn sized(buffer: &mut Vec<f32>, len: usize) -> &mut [f32] {
    buffer.resize(len, 0.0);
    buffer
}

/// `buffer` as this many zeros.
pub(crate) fn zeroed(buffer: &mut Vec<f32>, len: usize) -> &mut [f32] {
    buffer.clear();
    sized(buffer, len)
}

/// A matrix of inputs × outputs, followed by a row of biases.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Affine {
    at: usize,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
}

impl Affine {
    pub(crate) fn matrix(&self) -> Range<usize> {
        self.at..self.at + self.inputs * self.outputs
    }

    pub(crate) fn biases(&self) -> Range<usize> {
        self.matrix().end..self.matrix().end + self.outputs
    }

    /// The matrix with the biases as its last row, for inputs that end in a one.
    pub(crate) fn extended<'a>(&self, weights: &'a [f32]) -> View<'a, f32> {
        View::by_rows(&weights[self.at..], self.inputs + 1, self.outputs)
    }

    pub(crate) fn extended_mut<'a>(&self, gradient: &'a mut [f32]) -> ViewMut<'a, f32> {
        ViewMut::by_rows(&mut gradient[self.at..], self.inputs + 1, self.outputs)
    }

    pub(crate) fn forward(&self, weights: &[f32], input: &[f32], output: &mut Vec<f32>) {
        let rows = input.len() / self.inputs;
        let output = sized(output, rows * self.outputs);
        output.chunks_exact_mut(self.outputs).for_each(|row| row.copy_from_slice(&weights[self.biases()]));
        let matrix = self.extended(weights).rows(0..self.inputs);
        multiply_add(ViewMut::by_rows(output, rows, self.outputs), View::by_rows(input, rows, self.inputs), matrix);
    }

    /// Adds to the gradient of the weights.
    pub(crate) fn learn(&self, input: &[f32], upstream: &[f32], gradient: &mut [f32]) {
        let rows = input.len() / self.inputs;
        let (input, upstream_rows) =
            (View::by_rows(input, rows, self.inputs), View::by_rows(upstream, rows, self.outputs));
        multiply_add(self.extended_mut(gradient).rows(0..self.inputs), input.t(), upstream_rows);
        let (biases, rows) = (&mut gradient[self.biases()], upstream.chunks_exact(self.outputs));
        vectorized(
            #[inline(always)]
            move || {
                for row in rows {
                    add(biases, row);
                }
            },
        );
    }

    /// Writes the gradient of the input.
    pub(crate) fn pass_back(&self, weights: &[f32], upstream: &[f32], downstream: &mut Vec<f32>) {
        let rows = upstream.len() / self.outputs;
        let downstream = ViewMut::by_rows(sized(downstream, rows * self.inputs), rows, self.inputs);
        let matrix = self.extended(weights).rows(0..self.inputs);
        multiply(downstream, View::by_rows(upstream, rows, self.outputs), matrix.t());
    }

    /// Adds to the gradient of the input.
    pub(crate) fn add_back(&self, weights: &[f32], upstream: &[f32], downstream: &mut [f32]) {
        let rows = upstream.len() / self.outputs;
        let matrix = self.extended(weights).rows(0..self.inputs);
        let downstream = ViewMut::by_rows(downstream, rows, self.inputs);
        multiply_add(downstream, View::by_rows(upstream, rows, self.outputs), matrix.t());
    }
}

/// Layer normalisation: a row of gains, then a row of shifts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Norm {
    at: usize,
    width: usize,
}

/// The output of a [`Norm`], and what its backward pass needs.
#[derive(Debug, Default)]
pub(crate) struct Normed {
    pub(crate) output: Vec<f32>,
    standard: Vec<f32>,
    scales: Vec<f32>,
}

impl Norm {
    pub(crate) fn gains(&self) -> Range<usize> {
        self.at..self.at + self.width
    }

    pub(crate) fn shifts(&self) -> Range<usize> {
        self.at + self.width..self.at + 2 * self.width
    }

    pub(crate) fn forward(&self, weights: &[f32], input: &[f32], normed: &mut Normed) {
        let (width, gains, shifts) = (self.width, &weights[self.gains()], &weights[self.shifts()]);
        let outputs = sized(&mut normed.output, input.len()).chunks_exact_mut(width);
        let standards = sized(&mut normed.standard, input.len());
        let scales = sized(&mut normed.scales, input.len() / width);
        vectorized(
            #[inline(always)]
            move || {
                standards.copy_from_slice(input);
                standardize(standards, width, scales);
                for (output, standard) in outputs.zip(standards.chunks_exact(width)) {
                    for (((output, standard), gain), shift) in output.iter_mut().zip(standard).zip(gains).zip(shifts) {
                        *output = standard * gain + shift;
                    }
                }
            },
        );
    }

    /// Turns `flow` from the gradient of the output into that of the input.
    pub(crate) fn backward(&self, weights: &[f32], normed: &Normed, flow: &mut [f32], gradient: &mut [f32]) {
        let (width, gains) = (self.width, &weights[self.gains()]);
        let (of_gains, of_shifts) = gradient[self.at..self.at + 2 * width].split_at_mut(width);
        let rows = flow.chunks_exact_mut(width).zip(normed.standard.chunks_exact(width)).zip(&normed.scales);
        vectorized(
            #[inline(always)]
            move || {
                for ((flow, standard), &scale) in rows {
                    add(of_shifts, flow);
                    for (((flow, standard), gain), of_gain) in
                        flow.iter_mut().zip(standard).zip(gains).zip(&mut *of_gains)
                    {
                        *of_gain += *flow * standard;
                        *flow *= gain;
                    }
                    standardize_backward(flow, standard, scale);
                }
            },
        );
    }
}

/// A dropout mask that is a hash of each entry's index, so the backward pass draws it again and stores nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mask {
    pub(crate) rate: f32,
    pub(crate) key: u32,
}

impl Mask {
    /// An independent mask for one more place.
    pub(crate) fn branch(self, place: usize) -> Self {
        Self { key: hash(hash(self.key) ^ place as u32), ..self }
    }

    /// What the entries that stay are multiplied by.
    pub(crate) fn gain(self) -> f32 {
        1.0 / (1.0 - self.rate)
    }

    pub(crate) fn apply(self, values: &mut [f32]) {
        if self.rate == 0.0 {
            return;
        }
        let (threshold, gain) = ((f64::from(self.rate) * f64::from(u32::MAX)) as u32, self.gain());
        vectorized(
            #[inline(always)]
            move || {
                let mut counter = self.key;
                for value in values {
                    *value *= if hash(counter) < threshold { 0.0 } else { gain };
                    counter = counter.wrapping_add(1);
                }
            },
        );
    }
}

/// Wellons's `lowbias32`.
#[inline(always)]
fn hash(word: u32) -> u32 {
    let word = (word ^ (word >> 16)).wrapping_mul(0x7feb_352d);
    let word = (word ^ (word >> 15)).wrapping_mul(0x846c_a68b);
    word ^ (word >> 16)
}
