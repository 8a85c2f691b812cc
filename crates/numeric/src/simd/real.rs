//! Formulas that are written once, and run on vectors of `f32` or exactly on `f64`.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Lanes, MOST_LANES, Simd, WithSimd, dispatch};

/// The arithmetic that `f64` and [`Lanes`] have in common.
pub trait Real:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    /// `value` as a number like this one.
    fn like(self, value: f64) -> Self;
    /// `self · factor + addend`.
    fn times_plus(self, factor: Self, addend: Self) -> Self;
    /// The natural logarithm.
    fn ln(self) -> Self;
    /// ln(1 + x).
    fn ln_1p(self) -> Self;
    /// ln(1 + x) − x, given x and `one_more` = 1 + x, each to full relative accuracy.
    fn ln_1p_excess(self, one_more: Self) -> Self;
    /// The exponential.
    fn exp(self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// The larger of the two.
    fn max(self, other: Self) -> Self;
    /// The smaller of the two.
    fn min(self, other: Self) -> Self;
    /// ψ(x) − ln x for x > 0, where ψ is the digamma function. It tends to −1/(2x).
    fn digamma_excess(self) -> Self;

    /// The digamma function ψ, for x > 0.
    #[inline(always)]
    fn digamma(self) -> Self {
        self.digamma_excess() + self.ln()
    }

    /// ln(1 + eˣ).
    #[inline(always)]
    fn softplus(self) -> Self {
        self.max(self.like(0.0)) + self.min(-self).exp().ln_1p()
    }
}

macro_rules! forward {
    ($Type:ty: $($method:ident($($argument:ident),*)),*) => {$(
        #[inline(always)]
        fn $method(self $(, $argument: Self)*) -> Self {
            <$Type>::$method(self $(, $argument)*)
        }
    )*};
}

impl Real for f64 {
    forward!(f64: ln(), ln_1p(), exp(), sqrt(), max(other), min(other));

    #[inline(always)]
    fn like(self, value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn times_plus(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    fn ln_1p_excess(self, one_more: Self) -> Self {
        if self.abs() > 0.01 {
            return one_more.ln() - self;
        }
        -self * self * (2..10).rev().fold(0.0, |sum, power| 1.0 / f64::from(power) - self * sum)
    }

    fn digamma_excess(self) -> Self {
        // The recurrence ψ(x) = ψ(x + 1) − 1/x leads to where the asymptotic series is exact to rounding.
        let (mut shifted, mut reciprocals) = (self, 0.0);
        while (0.0..16.0).contains(&shifted) {
            reciprocals += 1.0 / shifted;
            shifted += 1.0;
        }
        let square = 1.0 / (shifted * shifted);
        let series = [1.0 / 132.0, 1.0 / 240.0, 1.0 / 252.0, 1.0 / 120.0, 1.0 / 12.0];
        let tail = square * series.into_iter().fold(0.0, |sum, coefficient| coefficient - square * sum);
        (shifted / self).ln() - reciprocals - 0.5 / shifted - tail
    }
}

impl<S: Simd> Real for Lanes<S> {
    forward!(Lanes<S>: ln(), ln_1p(), ln_1p_excess(one_more), exp(), sqrt(), max(other), min(other));

    #[inline(always)]
    fn like(self, value: f64) -> Self {
        self.constant(value as f32)
    }

    #[inline(always)]
    fn times_plus(self, factor: Self, addend: Self) -> Self {
        self.mul_add(factor, addend)
    }

    #[inline(always)]
    fn digamma_excess(self) -> Self {
        // Three steps of the recurrence, then the asymptotic series at x + 3.
        let (inverse, shifted) = (self.recip(), (self + 3.0).recip());
        let next_two = (self + self + 3.0) / ((self + 1.0) * (self + 2.0));
        let square = shifted * shifted;
        let tail = square * square.polynomial([-1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0]);
        (inverse * 3.0).ln_1p() - inverse - next_two - shifted.mul_add(self.constant(0.5), tail)
    }
}

/// A function from `INPUTS` numbers to `OUTPUTS` numbers, for [`Precision::map`].
pub trait Formula<const INPUTS: usize, const OUTPUTS: usize>: Copy {
    /// Evaluates it. Mark it `#[inline(always)]`. Each output comes in holding its present value.
    fn apply<R: Real>(self, inputs: [R; INPUTS], outputs: [R; OUTPUTS]) -> [R; OUTPUTS];
}

/// `f32`, whose formulas run on SIMD vectors, or `f64`, whose formulas run on scalars in double precision.
///
/// ```
/// use cellmosaic_numeric::simd::{Formula, Precision, Real};
///
/// #[derive(Clone, Copy)]
/// struct AddLogarithm;
///
/// impl Formula<1, 1> for AddLogarithm {
///     #[inline(always)]
///     fn apply<R: Real>(self, [value]: [R; 1], [sum]: [R; 1]) -> [R; 1] {
///         [sum + value.ln()]
///     }
/// }
///
/// let mut sums = [2.0; 3];
/// f32::map(AddLogarithm, [&[1.0; 3]], [&mut sums]);
/// assert_eq!(sums, [2.0; 3]);
/// ```
pub trait Precision: nalgebra::RealField + Copy + Into<f64> {
    /// The nearest number to `value`.
    fn of(value: f64) -> Self;

    /// Applies `formula` entry by entry. Panics if a slice is shorter than the first output.
    fn map<F: Formula<I, O>, const I: usize, const O: usize>(
        formula: F,
        inputs: [&[Self]; I],
        outputs: [&mut [Self]; O],
    );
}

impl Precision for f64 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    fn map<F: Formula<I, O>, const I: usize, const O: usize>(
        formula: F,
        inputs: [&[f64]; I],
        mut outputs: [&mut [f64]; O],
    ) {
        for index in 0..outputs[0].len() {
            let results =
                formula.apply(inputs.map(|input| input[index]), outputs.each_ref().map(|output| output[index]));
            outputs.iter_mut().zip(results).for_each(|(output, result)| output[index] = result);
        }
    }
}

impl Precision for f32 {
    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    fn map<F: Formula<I, O>, const I: usize, const O: usize>(
        formula: F,
        inputs: [&[f32]; I],
        mut outputs: [&mut [f32]; O],
    ) {
        let len = outputs[0].len();
        let whole = len - len % MOST_LANES;
        dispatch(Map { formula, inputs, outputs: outputs.each_mut().map(|output| &mut output[..whole]) });
        if whole < len {
            let padded = |slice: &[f32]| std::array::from_fn(|lane| slice[(whole + lane).min(len - 1)]);
            let last_inputs: [[f32; MOST_LANES]; I] = inputs.map(padded);
            let mut last_outputs: [[f32; MOST_LANES]; O] = outputs.each_ref().map(|output| padded(output));
            let inputs = last_inputs.each_ref().map(|input| &input[..]);
            dispatch(Map { formula, inputs, outputs: last_outputs.each_mut().map(|output| &mut output[..]) });
            for (output, last) in outputs.into_iter().zip(last_outputs) {
                output[whole..len].copy_from_slice(&last[..len - whole]);
            }
        }
    }
}

struct Map<'a, F, const I: usize, const O: usize> {
    formula: F,
    inputs: [&'a [f32]; I],
    outputs: [&'a mut [f32]; O],
}

impl<F: Formula<I, O>, const I: usize, const O: usize> WithSimd for Map<'_, F, I, O> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let zero = Lanes::splat(simd, 0.0);
        for vector in 0..self.outputs[0].len() / S::F32_LANES {
            let start = vector * S::F32_LANES;
            let (mut inputs, mut outputs) = ([zero; I], [zero; O]);
            for (lanes, slice) in inputs.iter_mut().zip(&self.inputs) {
                *lanes = Lanes::load(simd, &slice[start..]);
            }
            for (lanes, slice) in outputs.iter_mut().zip(&self.outputs) {
                *lanes = Lanes::load(simd, &slice[start..]);
            }
            let results = self.formula.apply(inputs, outputs);
            for (lanes, slice) in results.iter().zip(&mut self.outputs) {
                lanes.store(&mut slice[start..]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy)]
    struct Functions;

    impl Formula<1, 4> for Functions {
        #[inline(always)]
        fn apply<R: Real>(self, [x]: [R; 1], _: [R; 4]) -> [R; 4] {
            [x.digamma_excess(), x.ln_1p_excess(x + x.like(1.0)), x.softplus(), (-x.min(x.like(80.0))).softplus()]
        }
    }

    fn evaluate<T: Precision>(points: &[f32]) -> [Vec<T>; 4] {
        let points: Vec<T> = points.iter().map(|&point| T::of(point.into())).collect();
        let mut results = std::array::from_fn(|_| points.clone());
        T::map(Functions, [&points], results.each_mut().map(Vec::as_mut_slice));
        results
    }

    #[test]
    fn vectors_match_their_exact_twin_on_an_odd_length() {
        let points: Vec<f32> = (-300..301).map(|step| 1.1_f32.powi(step)).collect();
        for (fast, exact) in evaluate::<f32>(&points).concat().into_iter().zip(evaluate::<f64>(&points).concat()) {
            // The two excesses are differences, and lose about two digits.
            assert!((f64::from(fast) - exact).abs() <= 3e-5 * exact.abs(), "{fast} against {exact}");
        }
    }

    #[test]
    fn digamma_matches_statrs() {
        for x in (-40..60).map(|step| 1.3_f64.powi(step)) {
            let expected = statrs::function::gamma::digamma(x);
            assert!((x.digamma() - expected).abs() <= 1e-12 * (1.0 + expected.abs()), "at {x}");
        }
    }
}
