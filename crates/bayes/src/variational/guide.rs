//! The approximate posterior: an independent log-normal for every variable.

use std::f64::consts::TAU;

use cellmosaic_numeric::simd::{Formula, Real};
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::{ENTRIES_PER_TASK, Float, Site};

const STARTING_SCALE: f64 = 0.1;
/// Values are kept between e to the minus and the plus of this, so that a product of two is a normal `f32`.
const LARGEST_LOG: f64 = 40.0;

/// A value of every variable, and its logarithm.
#[derive(Clone, Debug)]
pub(crate) struct Draw<T> {
    pub(crate) logs: Vec<T>,
    pub(crate) values: Vec<T>,
    /// What a variable's own prior takes for its logarithm. The prior is linear in it, so its expectation can serve.
    pub(crate) own_logs: Vec<T>,
    /// The same for its value.
    pub(crate) own_values: Vec<T>,
}

impl<T: Float> Draw<T> {
    pub(crate) fn at(logs: &[f64]) -> Self {
        let values: Vec<T> = logs.iter().map(|&ln| T::of(ln.exp())).collect();
        let logs: Vec<T> = logs.iter().map(|&ln| T::of(ln)).collect();
        Self { own_logs: logs.clone(), own_values: values.clone(), logs, values }
    }
}

/// A variable with scale σ = softplus(raw scale) is exp(ln mean − σ²/2 + σ · noise), for standard normal noise.
#[derive(Clone, Debug)]
pub(crate) struct Guide<T> {
    pub(crate) ln_means: Vec<T>,
    pub(crate) raw_scales: Vec<T>,
}

impl<T: Float> Guide<T> {
    /// The guide whose medians have these logarithms.
    pub(crate) fn starting_at(logs: &[f64]) -> Self {
        Self {
            ln_means: logs.iter().map(|&ln| T::of(ln + 0.5 * STARTING_SCALE * STARTING_SCALE)).collect(),
            raw_scales: vec![T::of(STARTING_SCALE.exp_m1().ln()); logs.len()],
        }
    }

    /// Fills `draw`, given the noise of each task of [`ENTRIES_PER_TASK`] variables. With `expectations`, the
    /// variables' own priors see those in place of the draw.
    pub(crate) fn sample(&self, noise: &[&[T]], expectations: bool, draw: &mut Draw<T>) {
        let inputs = tasks([&self.ln_means, &self.raw_scales]).into_par_iter().zip(noise);
        let outputs = tasks_mut([&mut draw.logs, &mut draw.values, &mut draw.own_logs, &mut draw.own_values]);
        inputs.zip(outputs).for_each(|(([ln_means, raw_scales], noise), outputs)| {
            T::map(Sample { expectations }, [ln_means, raw_scales, noise], outputs);
        });
    }

    /// The log density of the logarithms that `noise` draws.
    pub(crate) fn log_density(&self, noise: &[&[T]]) -> f64 {
        let of_entry = |(&raw_scale, &noise): (&T, &T)| {
            let [raw_scale, noise]: [f64; 2] = [raw_scale.into(), noise.into()];
            -0.5 * (noise * noise + TAU.ln()) - raw_scale.softplus().ln()
        };
        let of_task = |(raw_scales, noise): (&[T], &&[T])| raw_scales.iter().zip(*noise).map(of_entry).sum::<f64>();
        self.raw_scales.par_chunks(ENTRIES_PER_TASK).zip(noise).map(of_task).collect::<Vec<_>>().iter().sum()
    }

    /// The mean of each variable of `site`.
    pub(crate) fn means(&self, site: Site) -> DMatrix<f64> {
        DMatrix::from_iterator(site.rows, site.columns, site.of(&self.ln_means).iter().map(|&ln| f64::exp(ln.into())))
    }
}

/// Equally long slices, cut alike into tasks.
pub(crate) fn tasks<T, const N: usize>(slices: [&[T]; N]) -> Vec<[&[T]; N]> {
    let mut chunks = slices.map(|slice| slice.chunks(ENTRIES_PER_TASK));
    (0..chunks[0].len()).map(|_| chunks.each_mut().map(|chunks| chunks.next().unwrap_or_default())).collect()
}

/// As [`tasks`], for writing.
pub(crate) fn tasks_mut<T, const N: usize>(slices: [&mut [T]; N]) -> Vec<[&mut [T]; N]> {
    let mut chunks = slices.map(|slice| slice.chunks_mut(ENTRIES_PER_TASK));
    (0..chunks[0].len()).map(|_| chunks.each_mut().map(|chunks| chunks.next().unwrap_or_default())).collect()
}

#[derive(Clone, Copy)]
struct Sample {
    expectations: bool,
}

impl Formula<3, 4> for Sample {
    #[inline(always)]
    fn apply<R: Real>(self, [ln_mean, raw_scale, noise]: [R; 3], _: [R; 4]) -> [R; 4] {
        let scale = raw_scale.softplus();
        let location = (scale * scale).times_plus(noise.like(-0.5), ln_mean);
        let ln_value = scale.times_plus(noise, location);
        let value = bounded_exp(ln_value);
        if self.expectations {
            [ln_value, value, location, bounded_exp(ln_mean)]
        } else {
            [ln_value, value, ln_value, value]
        }
    }
}

#[inline(always)]
fn bounded_exp<R: Real>(ln: R) -> R {
    ln.max(ln.like(-LARGEST_LOG)).min(ln.like(LARGEST_LOG)).exp()
}
