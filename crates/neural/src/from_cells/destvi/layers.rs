//! The block that all of DestVI's networks are made of, and what the encoders read.

use cellmosaic_core::{Counts, Stream};
use cellmosaic_numeric::rows::{add, standardize, standardize_backward, sum};
use cellmosaic_numeric::simd::{Formula, Precision, Real};
use cellmosaic_numeric::vectorized;
use cellmosaic_train::burn::module::{Module, Param};
use cellmosaic_train::burn::tensor::Tensor;
use cellmosaic_train::{burn, cpu, dropout_mask, host_op, linear, tensor, uniform};

/// An affine map with a bias for each group, layer normalisation, ReLU and dropout.
#[derive(Module, Debug)]
pub(super) struct Block {
    pub(super) weight: Param<Tensor<2>>,
    /// Groups × outputs. It equals a bias and a one-hot input.
    pub(super) offsets: Param<Tensor<2>>,
}

/// The probability of dropping a unit, and where to draw from. `None` in prediction.
pub(super) type Dropout<'a> = Option<(f32, &'a mut Stream)>;

impl Block {
    pub(super) fn new([inputs, outputs]: [usize; 2], groups: usize, stream: &mut Stream) -> Self {
        let bound = ((inputs + groups) as f32).sqrt().recip();
        let weight = uniform([inputs, outputs], bound, stream, &cpu());
        Self { weight, offsets: uniform([groups, outputs], bound, stream, &cpu()) }
    }

    /// `groups` has the group of each row.
    pub(super) fn forward(&self, input: Tensor<2>, groups: &[usize], dropout: Dropout<'_>) -> Tensor<2> {
        let (width, groups) = (self.weight.dims()[1], groups.to_vec());
        let mask = dropout.map(|(probability, stream)| dropout_mask(groups.len() * width, probability, stream));
        let drop = move |values: &mut [f32]| {
            values.iter_mut().zip(mask.iter().flatten()).for_each(|(value, factor)| *value *= factor);
        };
        let inputs = [linear(input, self.weight.val()).into(), self.offsets.val().into()];
        host_op(inputs, [groups.len(), width], |[sums, offsets]| {
            let mut sums = sums.to_vec();
            add_offsets(&mut sums, width, &offsets, &groups);
            let (normalised, mut output) = Normalised::new(sums, width);
            drop(&mut output);
            (output.into(), move |upstream: &[f32], _| {
                let mut gradients = upstream.to_vec();
                drop(&mut gradients);
                normalised.backward(&mut gradients);
                let of_offsets = sum_by_group(&gradients, width, &groups, offsets.len());
                [gradients, of_offsets]
            })
        })
    }
}

/// Adds to each row the row of `offsets` of its group.
pub(super) fn add_offsets(rows: &mut [f32], width: usize, offsets: &[f32], groups: &[usize]) {
    vectorized(
        #[inline(always)]
        || {
            for (row, group) in rows.chunks_exact_mut(width).zip(groups) {
                add(row, &offsets[group * width..]);
            }
        },
    );
}

/// The gradient of the offsets of [`add_offsets`], which are `len` in all.
pub(super) fn sum_by_group(rows: &[f32], width: usize, groups: &[usize], len: usize) -> Vec<f32> {
    let mut sums = vec![0.0; len];
    rows.chunks_exact(width).zip(groups).for_each(|(row, group)| add(&mut sums[group * width..], row));
    sums
}

/// Rows brought to mean 0 and variance 1.
pub(super) struct Normalised {
    values: Vec<f32>,
    inverse_spreads: Vec<f32>,
    width: usize,
}

impl Normalised {
    /// The normalised rows, and their ReLU.
    pub(super) fn new(mut values: Vec<f32>, width: usize) -> (Self, Vec<f32>) {
        let (mut inverse_spreads, mut output) = (vec![0.0; values.len() / width], vec![0.0; values.len()]);

        vectorized(
            #[inline(always)]
            || {
                standardize(&mut values, width, &mut inverse_spreads);
                for (output, &value) in output.iter_mut().zip(&values) {
                    *output = if value < 0.0 { 0.0 } else { value };
                }
            },
        );
        (Self { values, inverse_spreads, width }, output)
    }

    /// Turns the gradient of the ReLU into that of the rows given.
    pub(super) fn backward(&self, gradients: &mut [f32]) {
        vectorized(
            #[inline(always)]
            || {
                for (gradient, &value) in gradients.iter_mut().zip(&self.values) {
                    *gradient = if value < 0.0 { 0.0 } else { *gradient };
                }
                let rows = gradients.chunks_exact_mut(self.width).zip(self.values.chunks_exact(self.width));
                for ((gradients, values), &inverse) in rows.zip(&self.inverse_spreads) {
                    standardize_backward(gradients, values, inverse);
                }
            },
        );
    }
}

/// Turns counts into an encoder's input: ln(1 + x) at a common depth, less each gene's mean.
pub(super) struct Features {
    depth: f32,
    centres: Vec<f32>,
}

impl Features {
    pub(super) fn new(counts: &Counts) -> Self {
        let totals = counts.row_totals();
        let (depth, mut centres) = (totals.mean(), vec![0.0; counts.n_genes()]);
        for row in (0..counts.n_rows()).filter(|&row| totals[row] > 0.0) {
            let scale = depth / totals[row];
            counts.row(row).for_each(|(gene, count)| centres[gene] += (f64::from(count) * scale).ln_1p());
        }
        Self { depth: depth as f32, centres: centres.iter().map(|sum| (sum / totals.len() as f64) as f32).collect() }
    }

    /// The features of dense rows of counts.
    pub(super) fn of(&self, counts: &[f32]) -> Tensor<2> {
        let (width, mut features) = (self.centres.len(), counts.to_vec());
        for row in features.chunks_exact_mut(width) {
            <f32 as Precision>::map(Feature { scale: self.depth / sum(row).max(1e-10) }, [&self.centres], [row]);
        }
        tensor(features, [counts.len() / width, width], &cpu())
    }
}

#[derive(Clone, Copy)]
struct Feature {
    scale: f32,
}

impl Formula<1, 1> for Feature {
    #[inline(always)]
    fn apply<R: Real>(self, [centre]: [R; 1], [count]: [R; 1]) -> [R; 1] {
        [count.times_plus(count.like(self.scale.into()), count.like(1.0)).ln() - centre]
    }
}
