//! A vector of log-normal factors of the variational posterior, and their updates.
//!
//! Both w and z enter the ELBO through terms d_g E ln Σ_f c_gf θ_f, whose gradient is the expected count
//! n_f = Σ_g d_g E r_gf, with r_gf = c_gf θ_f / Σ_h c_gh θ_h the *responsibility* of f for g. The expected
//! responsibilities are computed from *effective* values of θ, which lie below the means where σ is large. To find
//! one, the genes are pooled into a single one with the same Σ d r and Σ d r², and its responsibility is integrated
//! over θ_f by Gauss-Hermite quadrature.

use cellmosaic_numeric::rows::{sum, sum_of};
use cellmosaic_numeric::simd::{Lanes, Simd};

use super::matrix::{Padded, pair};

/// Log means stay in this range, so that the square of a value is a normal `f32`.
const LOG_MEANS: (f32, f32) = (-18.0, 18.0);
/// The range of 1/σ².
pub(super) const PRECISIONS: (f32, f32) = (0.05, 1e8);
/// The weights of three-point Gauss-Hermite quadrature, at −√3, 0 and √3.
pub(super) const WEIGHTS: [f32; 3] = [1.0 / 6.0, 2.0 / 3.0, 1.0 / 6.0];
/// The range of a pooled responsibility, whose odds must be finite.
const RESPONSIBILITIES: (f32, f32) = (1e-7, 0.99);
/// The least ratio of an effective value to the mean.
const SMALLEST_RATIO: f32 = 1e-4;
/// Keeps the pooled responsibility of a factor with no count finite.
const SMALLEST_MOMENT: f32 = 1e-9;
const STARTING_PRECISION: f32 = 4.0;
const MOMENTUM: f32 = 0.8;

/// The factors of w or of z in one spot.
pub(super) struct Factors {
    len: usize,
    ln_means: Padded,
    /// 1/σ².
    precisions: Padded,
    /// The effective values over the means.
    ratios: Padded,
    velocities: Padded,
    /// The effective values, and the means.
    pub(super) values: [Padded; 2],
    /// Σ_g d_g r_gf / θ_f and Σ_g d_g (r_gf / θ_f)², at the effective values.
    pub(super) moments: [Padded; 2],
}

/// What the terms of the ELBO, other than the entropy, say about one SIMD vector of factors.
pub(super) struct Terms<S: Simd> {
    /// The coefficient of ln θ.
    pub(super) shape: Lanes<S>,
    /// The gradient with respect to the mean, negated.
    pub(super) rate: Lanes<S>,
    /// E θ² I(θ) of the term that gives `rate`, where I is the negated second derivative.
    pub(super) curvature: Lanes<S>,
    /// A bound on that curvature when all the factors move together, which damps the step.
    pub(super) damping: Lanes<S>,
}

impl Factors {
    /// `len` factors, in vectors that have room for `room`.
    pub(super) fn new(len: usize, room: usize) -> Self {
        let zeros = || Padded::filled(room, 0.0);
        let (values, moments) = (pair(room), pair(room));
        Self { len, ln_means: zeros(), precisions: zeros(), ratios: zeros(), velocities: zeros(), values, moments }
    }

    #[inline(always)]
    pub(super) fn start(&mut self, ln_means: &Padded) {
        self.ln_means.copy_from_slice(ln_means);
        self.precisions.fill(STARTING_PRECISION);
        self.ratios.fill(1.0);
        self.velocities.fill(0.0);
    }

    /// Adds `shift` to the log means, and brings `values` up to date.
    #[inline(always)]
    pub(super) fn shift<S: Simd>(&mut self, simd: S, shift: f32) {
        for at in self.ln_means.offsets::<S>() {
            let ln_mean = (self.ln_means.lanes(simd, at) + shift).clamp(LOG_MEANS.0, LOG_MEANS.1);
            let mean = ln_mean.exp();
            self.ln_means.set(at, ln_mean);
            self.values[0].set(at, mean * self.ratios.lanes(simd, at));
            self.values[1].set(at, mean);
        }
    }

    #[inline(always)]
    pub(super) fn means(&self) -> &Padded {
        &self.values[1]
    }

    /// The sum of the means.
    #[inline(always)]
    pub(super) fn total(&self) -> f32 {
        sum(&self.means()[..self.len])
    }

    /// E ln θ, the log mean less σ²/2.
    #[inline(always)]
    pub(super) fn locations<S: Simd>(&self, simd: S, at: usize) -> Lanes<S> {
        self.ln_means.lanes(simd, at) - self.precisions.lanes(simd, at).recip() * 0.5
    }

    /// The mean of the [`locations`](Self::locations).
    #[inline(always)]
    pub(super) fn mean_location(&self) -> f32 {
        let parameters = [&self.ln_means[..self.len], &self.precisions];
        sum_of(parameters, |[ln_mean, precision]| ln_mean - 0.5 / precision) / self.len as f32
    }

    /// The nodes ξ for which E θ g(θ) = mean · Σ_k `WEIGHTS`_k g(mean · ξ_k).
    #[inline(always)]
    pub(super) fn nodes<S: Simd>(&self, simd: S, at: usize) -> [Lanes<S>; 3] {
        let variance = self.precisions.lanes(simd, at).recip();
        let (middle, factor) = ((variance * 0.5).exp(), (variance * 3.0).sqrt().exp());
        [middle / factor, middle, middle * factor]
    }

    /// Takes an EM step with momentum, given `moments`. Sets 1/σ² = shape + E θ² I(θ), where the ELBO is stationary.
    #[inline(always)]
    pub(super) fn update<S: Simd>(&mut self, simd: S, at: usize, nodes: [Lanes<S>; 3], terms: Terms<S>) {
        let (effective, mean) = (self.values[0].lanes(simd, at), self.values[1].lanes(simd, at));
        let (zero, first) = (mean.constant(0.0), self.moments[0].lanes(simd, at).max(mean.constant(SMALLEST_MOMENT)));
        let count = effective * first;
        let pooled =
            (effective * self.moments[1].lanes(simd, at) / first).clamp(RESPONSIBILITIES.0, RESPONSIBILITIES.1);
        let odds = pooled / ((-pooled + 1.0) * self.ratios.lanes(simd, at));
        let [mut expected, mut square] = [zero; 2];
        for (node, weight) in nodes.into_iter().zip(WEIGHTS) {
            let rest = (odds * node + 1.0).recip();
            expected += rest * weight;
            square += rest * rest * node * weight;
        }
        let ratio = expected / (-odds * expected + 1.0).max(zero.constant(SMALLEST_RATIO));
        self.ratios.set(at, ratio.clamp(SMALLEST_RATIO, 1.0));
        let precision = terms.shape + terms.curvature + count * odds * square / expected;
        self.precisions.set(at, precision.clamp(PRECISIONS.0, PRECISIONS.1));

        // The step is about ln(rising / falling), the logarithm of EM's multiplier. A negative rate changes sides.
        let linear = mean * terms.rate;
        let rising = terms.shape + count + terms.damping - linear.min(zero);
        let falling = terms.damping + linear.max(zero);
        let step = (rising - falling) / (rising + falling) * 2.0;
        // Momentum restarts where the gradient turns against it. Otherwise w and z oscillate together.
        let velocity = self.velocities.lanes(simd, at);
        let velocity = (velocity * step).if_below(zero, step, velocity * MOMENTUM + step).clamp(-1.0, 1.0);
        self.velocities.set(at, velocity);
        self.ln_means.set(at, self.ln_means.lanes(simd, at) + velocity);
    }

    /// The log mean and the precision of each factor.
    pub(super) fn parameters(&self) -> impl Iterator<Item = [f32; 2]> {
        (0..self.len).map(|at| [self.ln_means[at], self.precisions[at]])
    }
}
