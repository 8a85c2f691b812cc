//! The two fits of one segment, and their standard errors.

use cellmosaic_numeric::dot;

use super::inputs::Segment;
use super::{Errors, SpatialDecon};
use crate::regression::{Design, LogLoss, Minimum, Stop, UNDETERMINED, evaluate, inverse, minimise};

/// What all segments share.
pub(super) struct Problem<'a> {
    pub(super) settings: &'a SpatialDecon,
    pub(super) design: &'a Design,
    /// The sum of the design.
    pub(super) total: f64,
    /// The merged type of each column.
    pub(super) groups: &'a [usize],
}

pub(super) struct SegmentFit {
    pub(super) minimum: Minimum,
    /// The variance of the weight of each merged type, up to the last that has a column.
    pub(super) variances: Vec<f64>,
    /// The rows of the design that the second fit left out.
    pub(super) outliers: Vec<u32>,
    /// The log₂ residuals, if they are wanted.
    pub(super) residuals: Vec<f64>,
}

impl Problem<'_> {
    pub(super) fn fit(&self, segment: &Segment) -> SegmentFit {
        let Self { settings, design, .. } = *self;
        let stop = Stop { tolerance: settings.tolerance, max_steps: settings.max_steps };
        let mut loss =
            LogLoss::new(&segment.expression, settings.zeros).with_background(segment.background.iter().copied());
        if let Some(raw) = &segment.raw {
            loss.weights.iter_mut().zip(raw).for_each(|(weight, &raw)| *weight = settings.weighting.of(raw));
        }
        let mut minimum = loss.fit(design, self.total, stop);

        let ratios = |weights: &[f64]| {
            let (mut ratios, floor) = (design.means(weights), settings.residual_floor);
            for ((ratio, observed), background) in ratios.iter_mut().zip(&segment.expression).zip(&segment.background) {
                *ratio = observed.max(floor) / (*ratio + background).max(floor);
            }
            ratios
        };
        let allowed = (-settings.outlier_log2).exp2()..=settings.outlier_log2.exp2();
        let is_outlier = |(gene, ratio): (u32, f64)| (!allowed.contains(&ratio)).then_some(gene);
        let mut outliers: Vec<u32> = (0..).zip(ratios(&minimum.weights)).filter_map(is_outlier).collect();
        // With no count left there would be nothing to fit.
        let n_seen = segment.expression.iter().filter(|&&value| value > 0.0).count();
        if outliers.iter().filter(|&&gene| segment.expression[gene as usize] > 0.0).count() == n_seen {
            outliers.clear();
        }
        if !outliers.is_empty() {
            outliers.iter().for_each(|&gene| loss.weights[gene as usize] = 0.0);
            let second = minimise(design, design.all(), &loss, minimum.weights, stop);
            minimum = Minimum { steps: minimum.steps + second.steps, ..second };
        }

        let residuals =
            if settings.residuals { ratios(&minimum.weights).into_iter().map(f64::log2).collect() } else { Vec::new() };
        let covariance = self.covariance(segment, &loss, &minimum, design.n_rows() - outliers.len());
        let mut variances = vec![0.0; self.groups.iter().max().map_or(0, |last| last + 1)];
        for (row, &group) in covariance.chunks_exact(self.groups.len()).zip(self.groups) {
            variances[group] +=
                row.iter().zip(self.groups).filter(|entry| *entry.1 == group).map(|entry| entry.0).sum::<f64>();
        }
        SegmentFit { minimum, variances, outliers, residuals }
    }

    fn covariance(&self, segment: &Segment, loss: &LogLoss, minimum: &Minimum, n_kept: usize) -> Vec<f64> {
        let (design, size) = (self.design, self.groups.len());
        // The curvature of the loss is 2 w / μ², or 0 where a zero is explained.
        let mut curvatures = vec![0.0; design.n_rows()];
        evaluate(design, design.all(), loss, &minimum.weights, &mut vec![0.0; size], &mut curvatures);
        if self.settings.errors == Errors::Original
            && let Some(covariance) = self.original(segment, loss, minimum, &curvatures)
        {
            return covariance;
        }
        let residual_variance = if n_kept > size { minimum.loss.max(0.0) / (n_kept - size) as f64 } else { 1.0 };
        let unit = 2.0 * if self.settings.errors == Errors::Residual { residual_variance } else { 1.0 };
        let inverse = inverse(design.gram(design.all(), &curvatures), size);
        inverse.map_or_else(
            || vec![UNDETERMINED; size * size],
            |inverse| inverse.iter().map(|entry| unit * entry).collect(),
        )
    }

    /// The original's covariance, unless its Hessian is not positive definite.
    fn original(&self, segment: &Segment, loss: &LogLoss, minimum: &Minimum, curvatures: &[f64]) -> Option<Vec<f64>> {
        let (design, size) = (self.design, self.groups.len());
        let mut halves = design.means(&minimum.weights);
        for (gene, half) in halves.iter_mut().enumerate() {
            let ratio = segment.expression[gene].max(loss.limit) / (*half + loss.background[gene]);
            *half = curvatures[gene] / 2.0 * (1.0 + ratio.ln());
        }
        // Taking the background's coefficient as free removes its direction from the Hessian.
        let weighted: Vec<f64> = halves.iter().zip(&segment.background).map(|(half, level)| half * level).collect();
        let (cross, own) = (design.transposed(&weighted), dot(&weighted, &segment.background));
        let mut hessian = design.gram(design.all(), &halves);
        if own != 0.0 {
            hessian.iter_mut().enumerate().for_each(|(at, entry)| *entry -= cross[at / size] * cross[at % size] / own);
        }
        inverse(hessian, size)
    }
}
