//! Summaries of a slice of numbers.

/// The mean; 0 for no values.
pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

/// The variance with divisor n − 1; 0 for fewer than two values.
pub fn variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len().max(2) - 1) as f64
}

/// Pearson's correlation; 0 if either side is constant. Panics if the lengths differ.
pub fn pearson(first: &[f64], second: &[f64]) -> f64 {
    assert_eq!(first.len(), second.len(), "lengths of paired values");
    let is_constant = |values: &[f64]| values.iter().all(|&value| value == values[0]);
    if is_constant(first) || is_constant(second) {
        return 0.0;
    }
    let (first_mean, second_mean) = (mean(first), mean(second));
    let (mut cross, mut first_squares, mut second_squares) = (0.0, 0.0, 0.0);
    for (first, second) in first.iter().zip(second) {
        let (first, second) = (first - first_mean, second - second_mean);
        cross += first * second;
        first_squares += first * first;
        second_squares += second * second;
    }
    let norm = f64::sqrt(first_squares) * f64::sqrt(second_squares);
    if norm == 0.0 { 0.0 } else { (cross / norm).clamp(-1.0, 1.0) }
}

/// The Jensen-Shannon divergence of two compositions, given as pairs of proportions, in nats: from 0 to ln 2.
///
/// Its square root is the Jensen-Shannon distance.
///
/// ```
/// let apart = cellmosaic_numeric::stats::js_divergence([(1.0, 0.0), (0.0, 1.0)]);
/// assert_eq!(apart, std::f64::consts::LN_2);
/// ```
pub fn js_divergence(shares: impl IntoIterator<Item = (f64, f64)>) -> f64 {
    let term = |own: f64, other: f64| if own > 1e-300 { own * (2.0 * own / (own + other)).ln() } else { 0.0 };
    let terms = shares.into_iter().map(|(first, second)| (term(first, second) + term(second, first)) / 2.0);
    terms.fold(0.0, |sum, term| sum + term).max(0.0)
}

/// The quantile at `probability`, interpolated as R and NumPy do by default. It reorders `values`; NaN if empty.
///
/// ```
/// assert_eq!(cellmosaic_numeric::stats::quantile(&mut [4.0, 1.0, 3.0, 2.0], 0.75), 3.25);
/// ```
pub fn quantile(values: &mut [f64], probability: f64) -> f64 {
    if values.is_empty() {
        return f64::NAN;
    }
    let place = probability.clamp(0.0, 1.0) * (values.len() - 1) as f64;
    let (_, &mut below, rest) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    if place.fract() == 0.0 {
        return below;
    }
    let above = rest.iter().copied().fold(f64::INFINITY, f64::min);
    if above == below { below } else { below * (1.0 - place.fract()) + above * place.fract() }
}

/// The median. It reorders `values`; NaN if empty.
pub fn median(values: &mut [f64]) -> f64 {
    quantile(values, 0.5)
}

/// The rank of each value, from 1 for the smallest. Ties get their mean rank.
pub fn ranks(values: &[f64]) -> Vec<f64> {
    // Whole numbers that sort as the values do are the quickest to compare. Adding zero makes −0 positive.
    let key = |value: f64| if value < 0.0 { !value.to_bits() } else { (value + 0.0).to_bits() | 1 << 63 };
    let mut order: Vec<(u64, usize)> = values.iter().map(|&value| key(value)).zip(0..).collect();
    order.sort_unstable_by_key(|&(key, _)| key);
    let (mut ranks, mut passed) = (vec![0.0; values.len()], 0);
    for tied in order.chunk_by(|first, second| first.0 == second.0) {
        tied.iter().for_each(|&(_, index)| ranks[index] = passed as f64 + (tied.len() + 1) as f64 / 2.0);
        passed += tied.len();
    }
    ranks
}

/// The indices with the `most` highest scores, highest first. Ties go to the lower index.
pub fn highest(scored: impl Iterator<Item = (usize, f64)>, most: usize) -> Vec<usize> {
    let mut scored = Vec::from_iter(scored);
    let order = |one: &(usize, f64), other: &(usize, f64)| other.1.total_cmp(&one.1).then(one.0.cmp(&other.0));
    if scored.len() > most {
        scored.select_nth_unstable_by(most, order);
        scored.truncate(most);
    }
    scored.sort_unstable_by(order);
    scored.into_iter().map(|(index, _)| index).collect()
}

/// The p-values adjusted for the false discovery rate (Benjamini and Hochberg). Any that are NaN are not counted.
pub fn q_values(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).filter(|&index| !p_values[index].is_nan()).collect();
    order.sort_by(|&one, &other| p_values[one].total_cmp(&p_values[other]));
    let mut q_values = p_values.to_vec();
    let mut least = 1.0_f64;
    for (rank, &index) in order.iter().enumerate().rev() {
        least = least.min(p_values[index] * order.len() as f64 / (rank + 1) as f64);
        q_values[index] = least;
    }
    q_values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cases_worked_by_hand() {
        assert_eq!(variance(&[1.0, 2.0, 6.0]), 7.0);
        assert!((pearson(&[1.0, 2.0, 3.0], &[1.0, 3.0, 2.0]) - 0.5).abs() < 1e-15);
        assert_eq!(pearson(&[0.1; 3], &[1.0, 3.0, 2.0]), 0.0);
        assert_eq!((median(&mut [9.0, 1.0, 4.0]), median(&mut [9.0, 1.0, 4.0, 2.0])), (4.0, 3.0));
        assert_eq!((quantile(&mut [2.0, 1.0], 0.0), quantile(&mut [2.0, 1.0], 1.0)), (1.0, 2.0));
        assert_eq!(ranks(&[5.0, 1.0, 5.0, 0.0]), [3.5, 2.0, 3.5, 1.0]);
        assert_eq!(ranks(&[-1.0, 0.0, -0.0, -2.0, f64::INFINITY]), [2.0, 3.5, 3.5, 1.0, 5.0]);
    }

    #[test]
    fn q_values_worked_by_hand() {
        assert_eq!(q_values(&[0.5, 0.01, 0.375, 0.125]), [0.5, 0.04, 0.5, 0.25]);
    }

    #[test]
    fn q_values_skip_what_is_unknown() {
        let found = q_values(&[0.5, f64::NAN, 0.125, 0.4]);
        assert!(matches!(found[..], [0.5, unknown, 0.375, 0.5] if unknown.is_nan()), "{found:?}");
    }
}
