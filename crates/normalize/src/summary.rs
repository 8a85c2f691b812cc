//! Order statistics, defined as R and NumPy define them.

use cellmosaic_core::Names;

/// The quantile at `level`, interpolating linearly between neighbours. It reorders `values`, and is 0 for none.
///
/// ```
/// assert_eq!(cellmosaic_normalize::quantile(&mut [4.0, 1.0, 3.0, 2.0], 0.75), 3.25);
/// ```
pub fn quantile(values: &mut [f64], level: f64) -> f64 {
    if values.is_empty() {
        return 0.0;
    }
    let position = (values.len() - 1) as f64 * level.clamp(0.0, 1.0);
    let (_, &mut below, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let next = above.iter().copied().reduce(f64::min).filter(|_| position.fract() > 0.0);
    next.map_or(below, |next| below + position.fract() * (next - below))
}

/// The [`quantile`] at one half.
pub fn median(values: &mut [f64]) -> f64 {
    quantile(values, 0.5)
}

/// Where the `count` highest scores stand, in rising order. Names settle ties, so the order of the genes does not.
pub(crate) fn highest(scores: &[f64], names: &Names, count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..scores.len()).collect();
    order.sort_unstable_by(|&a, &b| scores[b].total_cmp(&scores[a]).then_with(|| names[a].cmp(&names[b])));
    order.truncate(count);
    order.sort_unstable();
    order
}
