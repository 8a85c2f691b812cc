//! A range of numbers with round ticks.

use crate::Unit;

/// Past this, differences of two values could overflow.
const LARGEST: f64 = 1e300;

/// A finite range that is never empty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub(crate) low: f64,
    pub(crate) high: f64,
    step: f64,
    unit: Unit,
}

impl Axis {
    /// A range with round ends that holds `low` and `high`, in about `steps` steps at most.
    pub(crate) fn around(low: f64, high: f64, steps: u8, unit: Unit) -> Self {
        let Self { low, high, .. } = Self::exact(low, high, unit);
        let least = (high - low) / f64::from(steps);
        let power = 10f64.powf(least.log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|step| step * power >= 0.999 * least).unwrap_or(10.0);
        Self { low: step * (low / step + 1e-6).floor(), high: step * (high / step - 1e-6).ceil(), step, unit }
    }

    /// As [`around`](Self::around), for the finite ones among `values`.
    pub(crate) fn spanning(values: impl Iterator<Item = f64>, steps: u8, unit: Unit) -> Self {
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let (low, high) = values.filter(|value| value.is_finite()).fold((f64::NAN, f64::NAN), widen);
        Self::around(low, high, steps, unit)
    }

    /// From `low` to `high`, or a little more if those are the same.
    pub(crate) fn exact(low: f64, high: f64, unit: Unit) -> Self {
        let [low, high] = [low, high].map(|end| if end.is_nan() { 0.0 } else { end.clamp(-LARGEST, LARGEST) });
        let is_wide = high - low > (1e-12 * low.abs()).max(1.0 / LARGEST);
        let high = if is_wide { high } else { low + low.abs().max(1.0) };
        Self { low, high, step: (high - low) / 100.0, unit }
    }

    /// 0 at the low end and 1 at the high end.
    pub(crate) fn fraction(&self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    pub(crate) fn n_steps(&self) -> usize {
        ((self.high - self.low) / self.step).round() as usize
    }

    /// The fraction and the label of each tick.
    pub(crate) fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let values = (0..=self.n_steps()).map(|tick| self.low + tick as f64 * self.step);
        values.map(|value| (self.fraction(value), self.label(value)))
    }

    pub(crate) fn label(&self, value: f64) -> String {
        self.unit.write_tick(if value.abs() < 1e-6 * self.step { 0.0 } else { value }, self.step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round() {
        let labels: Vec<String> = Axis::around(0.0, 0.37, 5, Unit::Share).ticks().map(|(_, label)| label).collect();
        assert_eq!(labels, ["0%", "10%", "20%", "30%", "40%"]);
    }

    #[test]
    fn any_two_numbers_give_a_usable_axis() {
        let numbers = [f64::NEG_INFINITY, f64::MIN, -3.0, 0.0, 1e-320, 1.0, 1.0 + 1e-15, 7e11, f64::MAX, f64::NAN];
        for (low, high) in numbers.into_iter().flat_map(|low| numbers.map(|high| (low, high))) {
            let axis = Axis::around(low, high, 5, Unit::Plain);
            assert!((1..=7).contains(&axis.n_steps()), "{low} to {high}: {axis:?}");
            assert!(axis.ticks().all(|(fraction, _)| (-0.01..1.01).contains(&fraction)), "{low} to {high}: {axis:?}");
        }
    }
}
