//! Arithmetic on rows of features, written so that it compiles to vector instructions.

use std::ops::Range;

use cellmosaic_core::large_zeros;
use cellmosaic_numeric::vectorized;
use cellmosaic_train::{Activation, RowTiles, sum_in_order};
use rayon::prelude::*;

/// The slope of LeakyReLU below zero.
const LEAK: f32 = 0.2;

/// Runs `work` on each row of `tile`, which is `values`, with the processor's widest instructions.
#[inline(always)]
pub(crate) fn for_each_row(tile: Range<usize>, values: &mut [f32], mut work: impl FnMut(usize, &mut [f32])) {
    let width = values.len() / tile.len();
    vectorized(
        #[inline(always)]
        || {
            for (node, row) in tile.zip(values.chunks_exact_mut(width)) {
                work(node, row);
            }
        },
    );
}

/// The gradients of the input and the bias of `activation`, given its `outputs` and their gradient.
pub(crate) fn backward(activation: Activation, outputs: &[f32], upstream: &[f32], width: usize) -> [Vec<f32>; 2] {
    let mut gradient = large_zeros(upstream.len());
    let of_tile = |(tile, gradient): (Range<usize>, &mut [f32])| {
        let entries = tile.start * width..tile.end * width;
        gradient.copy_from_slice(&upstream[entries.clone()]);
        activation.differentiate(&outputs[entries], gradient, width)
    };
    let of_bias: Vec<_> = RowTiles::new(upstream.len() / width).of(&mut gradient, width).map(of_tile).collect();
    [gradient, sum_in_order(&of_bias, width)]
}

#[inline(always)]
pub(crate) fn leaky(value: f32) -> f32 {
    if value > LEAK * value { value } else { LEAK * value }
}

#[inline(always)]
pub(crate) fn leaky_derivative(value: f32) -> f32 {
    if value > 0.0 { 1.0 } else { LEAK }
}
