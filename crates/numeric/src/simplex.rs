//! Euclidean projection onto the probability simplex.

/// Moves `values` to the nearest point whose entries are not negative and sum to 1 (Michelot 1986).
///
/// ```
/// let mut values = [1.0, 0.5, -2.0];
/// cellmosaic_numeric::project_on_simplex(&mut values);
/// assert_eq!(values, [0.75, 0.25, 0.0]);
/// ```
#[doc(hidden)]
pub fn project_on_simplex(values: &mut [f64]) {
    // Measured from the largest entry, the 1 is not lost beside huge values.
    let largest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    values.iter_mut().for_each(|value| *value -= largest);
    let mut shift = -1.0;
    loop {
        let kept = values.iter().filter(|&&value| value > shift);
        let (total, count) = kept.fold((0.0, 0.0), |(total, count), value| (total + value, count + 1.0));
        let next = (total - 1.0) / count;
        if next > shift { shift = next } else { break }
    }
    values.iter_mut().for_each(|value| *value = (*value - shift).max(0.0));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::uniform;

    #[test]
    fn no_corner_lies_beyond_the_projection() {
        for seed in 0..100 {
            let point = uniform(1 + seed as usize % 9, 1, seed).add_scalar(-0.5) * (seed as f64 / 20.0);
            let mut nearest = point.clone();
            project_on_simplex(nearest.as_mut_slice());
            assert!((nearest.sum() - 1.0).abs() < 1e-12 && nearest.min() >= 0.0);
            let outward = &point - &nearest;
            assert!(outward.max() <= outward.dot(&nearest) + 1e-12);
        }
    }
}
