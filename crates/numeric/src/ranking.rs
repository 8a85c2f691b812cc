//! ROC and precision–recall curves, which measure how well scores rank positives above negatives.
//!
//! Equal scores form one threshold. Every function panics unless there is one score for each flag.

/// The numbers of `[absent, present]` things that score at least each distinct score, highest first.
fn counts_at_thresholds(present: &[bool], scores: &[f64]) -> Vec<[f64; 2]> {
    assert_eq!(present.len(), scores.len(), "one score for each flag");
    let mut ranked: Vec<(f64, bool)> = scores.iter().copied().zip(present.iter().copied()).collect();
    ranked.sort_unstable_by(|first, second| second.0.total_cmp(&first.0));
    let mut counts = [0.0; 2];
    let pass = |tied: &[(f64, bool)]| {
        tied.iter().for_each(|&(_, is_present)| counts[usize::from(is_present)] += 1.0);
        counts
    };
    ranked.chunk_by(|first, second| first.0 == second.0).map(pass).collect()
}

/// `[false positive rate, true positive rate]` from `[0, 0]` to `[1, 1]`. Empty unless both classes occur.
pub fn roc_curve(present: &[bool], scores: &[f64]) -> Vec<[f64; 2]> {
    let counts = counts_at_thresholds(present, scores);
    let Some(&totals) = counts.last().filter(|totals| !totals.contains(&0.0)) else { return Vec::new() };
    [[0.0; 2]].into_iter().chain(counts).map(|[misses, hits]| [misses / totals[0], hits / totals[1]]).collect()
}

/// `[recall, precision]` at each threshold, highest first. Empty if nothing is present.
pub fn precision_recall_curve(present: &[bool], scores: &[f64]) -> Vec<[f64; 2]> {
    let counts = counts_at_thresholds(present, scores);
    let Some(&[_, total]) = counts.last().filter(|totals| totals[1] > 0.0) else { return Vec::new() };
    counts.into_iter().map(|[misses, hits]| [hits / total, hits / (misses + hits)]).collect()
}

/// The area under the [`roc_curve`]; `None` unless both classes occur.
///
/// ```
/// assert_eq!(cellmosaic_numeric::roc_auc(&[true, false, true, false], &[0.9, 0.8, 0.7, 0.1]), Some(0.75));
/// ```
pub fn roc_auc(present: &[bool], scores: &[f64]) -> Option<f64> {
    let curve = roc_curve(present, scores);
    let trapezium = |ends: &[[f64; 2]]| (ends[1][0] - ends[0][0]) * (ends[0][1] + ends[1][1]) / 2.0;
    (!curve.is_empty()).then(|| curve.windows(2).map(trapezium).sum())
}

/// The precision at each threshold, weighted by the recall gained there; `None` if nothing is present.
pub fn average_precision(present: &[bool], scores: &[f64]) -> Option<f64> {
    let curve = precision_recall_curve(present, scores);
    let step = |(area, before), &[recall, precision]: &[f64; 2]| (area + (recall - before) * precision, recall);
    (!curve.is_empty()).then(|| curve.iter().fold((0.0, 0.0), step).0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_form_one_threshold() {
        let (present, scores) = ([true, true, false, false], [2.0, 1.0, 1.0, 1.0]);
        assert_eq!(roc_auc(&present, &scores), Some(0.75));
        assert_eq!(average_precision(&present, &scores), Some(0.5 * 1.0 + 0.5 * 0.5));
    }

    #[test]
    fn a_missing_class_gives_no_score() {
        assert_eq!((roc_auc(&[true], &[1.0]), average_precision(&[true], &[1.0])), (None, Some(1.0)));
        assert_eq!((roc_auc(&[], &[]), average_precision(&[false], &[1.0])), (None, None));
    }
}
