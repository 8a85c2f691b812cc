//! The fully connected layer.

use std::borrow::Cow;
use std::ops::Range;

use burn::module::{Module, Param};
use burn::tensor::{Device, Tensor};
use cellmosaic_core::{Stream, large_zeros};
use cellmosaic_numeric::rows::add;
use cellmosaic_numeric::{View, ViewMut, multiply};
use rayon::prelude::*;

use crate::activation::column_sums;
use crate::{Activation, Values, host_op, uniform};

/// A fully connected layer, activation(X W + b), computed in one multi-threaded pass on the CPU.
#[derive(Module, Debug)]
pub struct Dense {
    /// The weights W, inputs × outputs.
    pub weight: Param<Tensor<2>>,
    /// The bias b, with one entry for each output.
    pub bias: Param<Tensor<1>>,
    /// The activation function.
    #[module(skip)]
    pub activation: Activation,
}

impl Dense {
    /// A layer of `[inputs, outputs]` whose weights and biases are uniform on ±1/√inputs, as PyTorch's are.
    pub fn new([inputs, outputs]: [usize; 2], activation: Activation, stream: &mut Stream, device: &Device) -> Self {
        let bound = (inputs as f32).sqrt().recip();
        let weight = uniform([inputs, outputs], bound, stream, device);
        Self { weight, bias: uniform([outputs], bound, stream, device), activation }
    }

    /// The outputs of each row of `input`. Panics if it has the wrong number of columns.
    #[track_caller]
    pub fn forward(&self, input: Tensor<2>) -> Tensor<2> {
        affine(input, self.weight.val(), self.bias.val(), self.activation)
    }
}

/// `input` × `weight` on all threads. Panics if their shapes do not fit.
#[track_caller]
#[doc(hidden)]
pub fn linear(input: Tensor<2>, weight: Tensor<2>) -> Tensor<2> {
    let bias = Tensor::zeros([weight.dims()[1]], &weight.device());
    affine(input, weight, bias, Activation::Identity)
}

#[track_caller]
fn affine(input: Tensor<2>, weight: Tensor<2>, bias: Tensor<1>, activation: Activation) -> Tensor<2> {
    let ([rows, given], [inputs, outputs]) = (input.dims(), weight.dims());
    assert_eq!([given, bias.dims()[0]], [inputs, outputs], "the widths of a dense layer's input and bias");
    let tiles = RowTiles::new(rows);
    host_op([input.into(), weight.into(), bias.into()], [rows, outputs], |[input, weight, bias]| {
        let mut output = large_zeros(rows * outputs);
        tiles.of(&mut output, outputs).for_each(|(tile, output)| {
            let (input, weight) = (View::by_rows(&input, rows, inputs), View::by_rows(&weight, inputs, outputs));
            multiply(ViewMut::by_rows(output, tile.len(), outputs), input.rows(tile), weight);
            activation.apply(output, &bias);
        });
        let output = Values::from(output);
        (output.clone(), move |upstream: &[f32], [wants_input, _, _]: [bool; 3]| {
            let mut of_input = large_zeros(rows * inputs);
            let of_tile = |(tile, of_input): (Range<usize>, &mut [f32])| {
                let entries = tile.start * outputs..tile.end * outputs;
                let mut gradient = Cow::from(&upstream[entries.clone()]);
                let of_bias = match activation {
                    Activation::Identity => column_sums(&gradient, outputs),
                    _ => activation.differentiate(&output[entries], gradient.to_mut(), outputs),
                };
                let gradient = View::by_rows(&gradient, tile.len(), outputs);
                if wants_input {
                    let weight = View::by_rows(&weight, inputs, outputs);
                    multiply(ViewMut::by_rows(of_input, tile.len(), inputs), gradient, weight.t());
                }
                let (mut of_weight, input) = (vec![0.0; inputs * outputs], View::by_rows(&input, rows, inputs));
                multiply(ViewMut::by_rows(&mut of_weight, inputs, outputs), input.rows(tile).t(), gradient);
                (of_weight, of_bias)
            };
            let (of_weight, of_bias): (Vec<_>, Vec<_>) = tiles.of(&mut of_input, inputs).map(of_tile).unzip();
            [of_input, sum_in_order(&of_weight, inputs * outputs), sum_in_order(&of_bias, outputs)]
        })
    })
}

/// Cuts rows into tiles for threads. The cut depends only on the number of rows, and so does the rounding of sums.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct RowTiles {
    rows: usize,
    height: usize,
}

impl RowTiles {
    /// Up to 32 tiles, of at least 256 rows.
    pub fn new(rows: usize) -> Self {
        Self { rows, height: rows.div_ceil(32).max(256) }
    }

    /// The rows of each tile.
    pub fn ranges(self) -> impl IndexedParallelIterator<Item = Range<usize>> {
        (0..self.rows).into_par_iter().step_by(self.height).map(move |start| start..self.rows.min(start + self.height))
    }

    /// The rows of each tile, and its part of `values`, which has `width` numbers a row.
    pub fn of(
        self,
        values: &mut [f32],
        width: usize,
    ) -> impl IndexedParallelIterator<Item = (Range<usize>, &mut [f32])> {
        self.ranges().zip(values.par_chunks_mut(self.height * width))
    }
}

/// The sum of `parts`, each of length `len`, from first to last.
#[doc(hidden)]
pub fn sum_in_order(parts: &[Vec<f32>], len: usize) -> Vec<f32> {
    let mut sums = vec![0.0; len];
    parts.iter().for_each(|part| add(&mut sums, part));
    sums
}
