//! The Adam update (Kingma and Ba 2015), for use inside a formula.

use super::Real;

/// The constants of one step of Adam, with its bias corrections folded in. Its ε is 10⁻⁸.
///
/// ```
/// use cellmosaic_numeric::simd::Adam;
///
/// /// // The size of the first step is the learning rate, whatever the gradient.
/// let [parameter, _, _] = Adam::at(0, 0.1, [0.9, 0.999]).ascend(250.0_f64, [1.0, 0.0, 0.0]);
/// assert!((parameter - 1.1).abs() < 1e-9);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Adam {
    /// The learning rate.
    pub rate: f64,
    decays: [f64; 2],
    corrected_rate: f64,
    epsilon: f64,
}

impl Adam {
    /// Step number `step`, counted from 0, with `decays` as β₁ and β₂.
    pub fn at(step: usize, rate: f64, decays: [f64; 2]) -> Self {
        let [first, second] = decays.map(|decay| 1.0 - decay.powf(step as f64 + 1.0));
        Self { rate, decays, corrected_rate: rate * second.sqrt() / first, epsilon: 1e-8 * second.sqrt() }
    }

    /// Takes one step of gradient ascent along the gradient `slope`, and updates the parameter's two moment estimates.
    #[inline(always)]
    pub fn ascend<R: Real>(self, slope: R, [parameter, mean, square]: [R; 3]) -> [R; 3] {
        // The square of a larger slope would overflow single precision.
        let slope = slope.min(slope.like(1e15)).max(slope.like(-1e15));
        let mean = (slope - mean).times_plus(slope.like(1.0 - self.decays[0]), mean);
        let square = (slope * slope - square).times_plus(slope.like(1.0 - self.decays[1]), square);
        [
            (mean / (square.sqrt() + slope.like(self.epsilon))).times_plus(slope.like(self.corrected_rate), parameter),
            mean,
            square,
        ]
    }
}
