//! Squared error on the log scale.

use cellmosaic_numeric::{dot, ln, vectorized};

use super::{BLOCK, Design, Loss, Minimum, Stop, minimise};
use crate::lognormal::Zeros;

/// The least background, as a share of the detection limit. It keeps every mean positive.
const LEAST_BACKGROUND: f64 = 1e-4;

/// Σ_g w_g (ln y_g − ln(b_g + mean_g))².
pub(crate) struct LogLoss {
    pub(crate) weights: Vec<f64>,
    pub(crate) background: Vec<f64>,
    /// The value that a zero stands for.
    pub(crate) limit: f64,
    ln_observed: Vec<f64>,
    /// The most that a residual can be: 0 for a censored gene, which any low mean explains.
    ceilings: Vec<f64>,
    total: f64,
}

impl LogLoss {
    /// Equal weights and no background. A zero stands at the detection limit: 1, or the least positive value if lower.
    pub(crate) fn new(observed: &[f64], zeros: Zeros) -> Self {
        let limit = observed.iter().fold(1.0, |limit, &value| if value > 0.0 && value < limit { value } else { limit });
        let ceiling = if zeros == Zeros::Censored { 0.0 } else { f64::MAX };
        let mut ln_observed = observed.to_vec();
        vectorized(
            #[inline(always)]
            || {
                for value in &mut ln_observed {
                    *value = ln(value.max(limit));
                }
            },
        );
        Self {
            weights: vec![1.0; observed.len()],
            background: vec![LEAST_BACKGROUND * limit; observed.len()],
            ceilings: observed.iter().map(|&value| if value > 0.0 { f64::MAX } else { ceiling }).collect(),
            total: observed.iter().sum(),
            ln_observed,
            limit,
        }
    }

    pub(crate) fn with_background(mut self, background: impl Iterator<Item = f64>) -> Self {
        self.background.iter_mut().zip(background).for_each(|(least, given)| *least = least.max(given));
        self
    }

    /// Minimises the loss from equal weights that give the observed total. `design_total` is the sum of the design.
    pub(crate) fn fit(&self, design: &Design, design_total: f64, stop: Stop) -> Minimum {
        let start = if design_total > 0.0 { self.total / design_total } else { 0.0 };
        minimise(design, design.all(), self, vec![start; design.all().len()], stop)
    }
}

impl Loss for LogLoss {
    fn evaluate(&self, start: usize, means: &[f64], derivatives: &mut [f64], curvatures: &mut [f64]) -> f64 {
        let len = means.len().min(BLOCK);
        let (weights, background) = (&self.weights[start..][..len], &self.background[start..][..len]);
        let (ln_observed, ceilings) = (&self.ln_observed[start..][..len], &self.ceilings[start..][..len]);
        let (means, derivatives, curvatures) = (&means[..len], &mut derivatives[..len], &mut curvatures[..len]);
        vectorized(
            #[inline(always)]
            move || {
                let mut squares = [0.0; BLOCK];
                for gene in 0..len {
                    let mean = means[gene] + background[gene];
                    let residual = ln_observed[gene] - ln(mean);
                    let counts = f64::from(u8::from(residual < ceilings[gene]));
                    let (inverse, residual) = (1.0 / mean, residual * counts);
                    squares[gene] = residual * residual;
                    derivatives[gene] = -2.0 * weights[gene] * inverse * residual;
                    curvatures[gene] = 2.0 * weights[gene] * inverse * inverse * counts;
                }
                dot(&squares, weights)
            },
        )
    }
}
