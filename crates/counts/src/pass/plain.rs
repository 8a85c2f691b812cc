//! The plain twin of the fused pass.

use super::{Family, Pass, Point};
use crate::NegativeBinomial;

impl Pass {
    /// The log likelihood and its gradient in double precision, one count at a time.
    ///
    /// It is hundreds of times slower than [`gradient`](Self::gradient), which is tested against it.
    /// Panics unless `point` has the shape of [`point`](Self::point).
    pub fn plain(&self, point: &Point<f64>) -> (f64, Point<f64>) {
        let (mut total, mut gradient) = (0.0, self.point(0.0));
        for (spot, &batch) in self.batches.codes().iter().enumerate() {
            for (gene, signature) in self.signatures.row_iter().enumerate() {
                let at = (gene, batch);
                let count = self.counts.matrix().get(spot, gene).map_or(0.0, |&count| f64::from(count));
                let (product, dispersion) = (point.weights.row(spot).dot(&signature), point.dispersion[at]);
                let mixture = point.gain[at] * product + point.background[at] * point.exposure[spot];
                let (law, derivative, dispersion_derivative);
                match self.family {
                    Family::NegativeBinomial => {
                        law = NegativeBinomial { mean: mixture, size: dispersion.recip() };
                        derivative = law.mean_gradient(count);
                        dispersion_derivative = -law.size_gradient(count) / (dispersion * dispersion);
                    }
                    Family::GammaPoisson => {
                        law = NegativeBinomial { mean: dispersion * mixture, size: mixture };
                        derivative = law.size_gradient(count) + dispersion * law.mean_gradient(count);
                        dispersion_derivative = 0.0;
                    }
                }
                total += law.ln_pmf(count);
                gradient
                    .weights
                    .row_mut(spot)
                    .zip_apply(&signature, |sum, value| *sum += derivative * point.gain[at] * value);
                gradient.exposure[spot] += derivative * point.background[at];
                gradient.gain[at] += derivative * product;
                gradient.background[at] += derivative * point.exposure[spot];
                gradient.dispersion[at] += dispersion_derivative;
            }
        }
        (total, gradient)
    }
}
