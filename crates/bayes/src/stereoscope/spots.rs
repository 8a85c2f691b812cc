//! Stereoscope's second stage: the mixture in each spot.

use cellmosaic_core::{Counts, Groups, Result};
use cellmosaic_counts::pass::{Family, Pass, Point, Rotation};
use cellmosaic_numeric::simd::{Formula, Precision, Real};
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::cells::Profiles;
use crate::schedule::Climb;
use crate::variational::{tasks, tasks_mut};
use cellmosaic_numeric::simd::Adam;

/// The share of a spot's counts that the noise term holds at the start.
const STARTING_NOISE: f64 = 0.01;

pub(super) struct Mixtures {
    pass: Pass,
    rotation: Rotation,
    /// v, u, β, softplus(η) and the fixed odds.
    point: Point<f32>,
    /// Adam's two moments.
    moments: [Point<f32>; 2],
    /// How many of the point's parts move. The fifth, the odds, always stays as the reference left it.
    free_parts: usize,
}

impl Mixtures {
    pub(super) fn new(counts: &Counts, profiles: &Profiles, accelerate: bool) -> Result<Self> {
        let (batches, sizes) = (Groups::single("all", counts.n_rows()), &profiles.sizes);
        let phases = if accelerate { Pass::natural_phases(counts, &batches) } else { 1 };
        let pass = Pass::with_phases(counts, &batches, sizes, Family::GammaPoisson, phases)?;
        let (depths, mut point) = (counts.row_totals(), pass.point(1.0));
        point.background.fill(0.0.softplus());
        point.dispersion.copy_from(&profiles.odds);
        point.weights.column_iter_mut().for_each(|mut column| column.copy_from(&(&depths / sizes.ncols() as f64)));
        point.exposure.copy_from(&(&depths * STARTING_NOISE / point.background.dot(&point.dispersion)));
        Ok(Self {
            rotation: Rotation::new(&pass),
            point: point.map(|value| value as f32),
            moments: [pass.point(0.0), pass.point(0.0)],
            free_parts: 4,
            pass,
        })
    }

    /// Fixes β and softplus(η).
    pub(super) fn hold(&mut self, [factors, noise_levels]: [Vec<f32>; 2]) {
        self.point.gain.copy_from_slice(&factors);
        self.point.background.copy_from_slice(&noise_levels);
        self.free_parts = 2;
    }

    pub(super) fn point(&self) -> &Point<f32> {
        &self.point
    }

    /// η, from its softplus.
    fn noise_levels(&self) -> impl Iterator<Item = f32> + '_ {
        self.point.background.iter().map(|&level| level + (-(-level).exp_m1()).ln())
    }
}

impl Climb for Mixtures {
    fn step(&mut self, _: usize, adam: Adam) {
        let mut derivatives = self.rotation.gradient(&self.pass, &self.point);
        for ((derivative, noise), level) in
            derivatives.background.iter_mut().zip(self.noise_levels()).zip(&self.point.background)
        {
            *derivative += noise / (-level).exp_m1();
        }
        let [means, squares] = self.moments.each_mut().map(Point::parts_mut);
        for (((derivatives, values), means), squares) in
            derivatives.parts().into_iter().zip(self.point.parts_mut()).zip(means).zip(squares).take(self.free_parts)
        {
            let state = tasks_mut([values, means, squares].map(DMatrix::as_mut_slice));
            tasks([derivatives.as_slice()])
                .into_par_iter()
                .zip(state)
                .for_each(|(derivatives, state)| f32::map(LogStep(adam), derivatives, state));
        }
    }

    fn answer(&mut self) -> DMatrix<f64> {
        cellmosaic_core::row_shares(self.point.weights.clone().cast())
    }

    fn loss(&mut self) -> f64 {
        self.noise_levels().map(|noise| 0.5 * f64::from(noise).powi(2)).sum::<f64>()
            - self.pass.log_likelihood(&self.point)
    }
}

/// A step of Adam on the logarithm of a value.
#[derive(Clone, Copy)]
struct LogStep(Adam);

impl Formula<1, 3> for LogStep {
    #[inline(always)]
    fn apply<R: Real>(self, [derivative]: [R; 1], [value, mean, square]: [R; 3]) -> [R; 3] {
        let [step, mean, square] = self.0.ascend(derivative * value, [value.like(0.0), mean, square]);
        // The floor keeps products clear of the slow subnormal numbers.
        [(value * step.exp()).max(value.like(1e-10)), mean, square]
    }
}
