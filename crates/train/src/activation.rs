//! Activations, as the last stage of a fused operation.

use burn::tensor::{Tensor, activation};
use cellmosaic_numeric::rows::add;
use cellmosaic_numeric::simd::{Formula, Precision, Real};
use cellmosaic_numeric::vectorized;
use serde::{Deserialize, Serialize};

/// The activation function that a layer applies to each of its outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    /// f(x) = x.
    #[default]
    Identity,
    /// f(x) = max(x, 0).
    Relu,
    /// f(x) = x if x > 0, and eˣ − 1 otherwise.
    Elu,
    /// f(x) = ln(1 + eˣ).
    Softplus,
}

impl Activation {
    /// Adds `bias` to each row and applies the function, in place. `rows` is row-major, with `bias.len()` columns.
    pub fn apply(self, rows: &mut [f32], bias: &[f32]) {
        vectorized(
            #[inline(always)]
            || rows.chunks_exact_mut(bias.len()).for_each(|row| add(row, bias)),
        );
        if self != Self::Identity {
            f32::map(Function(self), [], [rows]);
        }
    }

    /// Applies the function to a tensor with burn's own operations.
    pub fn of<const D: usize>(self, input: Tensor<D>) -> Tensor<D> {
        match self {
            Self::Identity => input,
            Self::Relu => activation::relu(input),
            Self::Elu => activation::elu(input, 1.0),
            Self::Softplus => -activation::log_sigmoid(-input),
        }
    }

    /// The backward pass of [`apply`](Self::apply). It turns the `gradient` with respect to the `outputs` into that
    /// with respect to the inputs, and returns the gradient of a bias of length `width`.
    #[doc(hidden)]
    pub fn differentiate(self, outputs: &[f32], gradient: &mut [f32], width: usize) -> Vec<f32> {
        if self != Self::Identity {
            f32::map(TimesDerivative(self), [outputs], [gradient]);
        }
        column_sums(gradient, width)
    }
}

pub(crate) fn column_sums(rows: &[f32], width: usize) -> Vec<f32> {
    let mut sums = vec![0.0; width];
    vectorized(
        #[inline(always)]
        || rows.chunks_exact(width).for_each(|row| add(&mut sums, row)),
    );
    sums
}

#[derive(Clone, Copy)]
struct Function(Activation);

impl Formula<0, 1> for Function {
    #[inline(always)]
    fn apply<R: Real>(self, []: [R; 0], [x]: [R; 1]) -> [R; 1] {
        let (zero, one) = (x.like(0.0), x.like(1.0));
        [match self.0 {
            Activation::Identity => x,
            Activation::Relu => zero.max(x),
            Activation::Elu => zero.max(x) + (zero.min(x).exp() - one),
            // The floor keeps later products clear of subnormal numbers, which are slow.
            Activation::Softplus => x.like(-30.0).max(x).softplus(),
        }]
    }
}

/// Multiplies a gradient by the derivative where the function's value is y.
#[derive(Clone, Copy)]
struct TimesDerivative(Activation);

impl Formula<1, 1> for TimesDerivative {
    #[inline(always)]
    fn apply<R: Real>(self, [y]: [R; 1], [gradient]: [R; 1]) -> [R; 1] {
        let one = y.like(1.0);
        let derivative = match self.0 {
            Activation::Identity => one,
            Activation::Relu => (y * y.like(f32::MAX.into())).min(one),
            Activation::Elu => (y + one).min(one),
            // 1 − e⁻ʸ, held between bounds that keep its digits when y is small.
            Activation::Softplus => (one - (-y).exp()).max(y - y * y * y.like(0.5)).min(y),
        };
        [gradient * derivative]
    }
}
