//! Genes that vary, with or without labels.

use cellmosaic_core::{Counts, Groups, Names, Reference};
use cellmosaic_numeric::stats::median;

use crate::{Moments, Transform};

/// The trend is the median variance in this many runs of genes of similar mean.
const RUNS: usize = 20;
const LEAST_RUN: usize = 25;

/// The indices of the `count` most highly variable genes (or of all that vary, if fewer), in ascending order.
///
/// Rows are normalised to the median library size and transformed by ln(1 + x). A gene's score is its variance minus
/// the mean–variance trend, which represents sampling noise. The trend interpolates the medians of up to 20 bins of
/// genes with similar means.
pub fn variable_genes(counts: &Counts, count: usize) -> Vec<usize> {
    let mut totals: Vec<f64> = counts.row_totals().iter().copied().filter(|&total| total > 0.0).collect();
    if totals.is_empty() {
        return Vec::new();
    }
    let everything = Groups::single("all", counts.n_rows());
    let Moments { means, variances, .. } = Moments::of(counts, &everything, Transform::LogTotal(median(&mut totals)));

    let mut points: Vec<(f64, f64)> =
        means.iter().copied().zip(variances.iter().copied()).filter(|point| point.1 > 0.0).collect();
    points.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let runs = (points.len() / LEAST_RUN).clamp(1, RUNS);
    let centre = |run: usize| {
        let run = &points[run * points.len() / runs..(run + 1) * points.len() / runs];
        let (mut means, mut variances): (Vec<f64>, Vec<f64>) = run.iter().copied().unzip();
        (median(&mut means), median(&mut variances))
    };
    let knots: Vec<(f64, f64)> = [(0.0, 0.0)].into_iter().chain((0..runs).map(centre)).collect();
    let score = |(&mean, &variance): (&f64, &f64)| {
        if variance > 0.0 { variance - interpolate(&knots, mean) } else { f64::NEG_INFINITY }
    };
    let scores: Vec<f64> = means.iter().zip(&variances).map(score).collect();
    highest(&scores, counts.genes(), count.min(points.len()))
}

/// The line through `knots` at `at`, which is past the first knot. It is flat after the last.
fn interpolate(knots: &[(f64, f64)], at: f64) -> f64 {
    let next = knots.partition_point(|knot| knot.0 <= at);
    let left = knots[next - 1];
    knots.get(next).map_or(left.1, |right| left.1 + (right.1 - left.1) * (at - left.0) / (right.0 - left.0))
}

/// The indices of the `count` genes whose raw counts differ most between types by one-way ANOVA, in ascending order.
///
/// Genes are ranked by the fraction of their variance that lies between types, which gives the same order as the F
/// statistic.
pub fn anova_genes(reference: &Reference, count: usize) -> Vec<usize> {
    let Moments { means, variances, .. } = Moments::of(reference.counts(), reference.labels(), Transform::Raw);
    let sizes: Vec<f64> = reference.labels().sizes().into_iter().map(|size| size as f64).collect();
    let share_between = |gene: usize| {
        let weighted = |term: &dyn Fn(usize) -> f64| (0..sizes.len()).map(term).sum::<f64>();
        let overall = weighted(&|group| sizes[group] * means[(gene, group)]) / reference.labels().len() as f64;
        let between = weighted(&|group| sizes[group] * (means[(gene, group)] - overall).powi(2));
        let within = weighted(&|group| (sizes[group] - 1.0) * variances[(gene, group)]);
        if between > 1e-20 * overall * overall { between / (between + within) } else { 0.0 }
    };
    highest(&Vec::from_iter((0..means.nrows()).map(share_between)), reference.counts().genes(), count)
}

/// Where the `count` highest scores stand, in rising order. Names settle ties, so the order of the genes does not.
pub(crate) fn highest(scores: &[f64], names: &Names, count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_unstable_by(|&a, &b| scores[b].total_cmp(&scores[a]).then_with(|| names[a].cmp(&names[b])));
    order.truncate(count);
    order.sort_unstable();
    order
}
