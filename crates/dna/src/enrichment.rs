//! Whether the sequences that carry a motif are positive more often than others of the same composition.

use statrs::function::factorial::ln_binomial;

use crate::Ranged;

/// Strata are about this large, as far as their number allows.
const IN_STRATUM: usize = 40;
const MOST_STRATA: usize = 100;
/// Chances below this share of the largest are dropped from a distribution's tails.
const NEGLIGIBLE: f64 = 1e-100;
/// Log odds ratios are sought between minus and plus this.
const WIDEST: f64 = 30.0;

/// One sequence.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    /// How likely its composition makes the motif. Only the order matters.
    pub propensity: f64,
    pub carries: bool,
    pub is_positive: bool,
}

/// The exact conditional test of a common odds ratio (Birch 1964) in strata of like propensity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Association {
    /// The median-unbiased estimate and the 95% mid-p interval, which may end at 0 or infinity.
    pub odds_ratio: Ranged,
    /// Twice the chance of as many positive carriers or more, so that it agrees with the interval.
    pub p_value: f64,
}

struct Stratum {
    all: u64,
    carriers: u64,
    positives: u64,
    both: u64,
}

/// The distribution of the number of positive carriers, at some odds ratio.
struct Counts {
    first: u64,
    chances: Vec<f64>,
}

impl Counts {
    fn from_logs(first: u64, logs: Vec<f64>) -> (Self, f64) {
        let top = logs.iter().copied().fold(f64::MIN, f64::max);
        let total: f64 = logs.iter().map(|log| (log - top).exp()).sum();
        (Self { first, chances: logs.iter().map(|log| (log - top).exp() / total).collect() }, top + total.ln())
    }

    /// The distribution at an odds ratio that is e^`step` times this one, and the log of its normalising factor.
    fn tilted(&self, step: f64) -> (Self, f64) {
        Self::from_logs(self.first, self.each().map(|(count, chance)| chance.ln() + step * count as f64).collect())
    }

    fn each(&self) -> impl Iterator<Item = (u64, f64)> {
        (self.first..).zip(self.chances.iter().copied())
    }

    fn plus(&self, other: &Self) -> Self {
        let mut chances = vec![0.0; self.chances.len() + other.chances.len() - 1];
        for (shift, &chance) in other.chances.iter().enumerate() {
            cellmosaic_numeric::axpy(&mut chances[shift..], chance, &self.chances);
        }
        let dropped = chances.iter().take_while(|&&chance| chance < NEGLIGIBLE).count();
        chances.drain(..dropped);
        chances.truncate(chances.iter().rposition(|&chance| chance >= NEGLIGIBLE).map_or(0, |last| last + 1));
        Self { first: self.first + other.first + dropped as u64, chances }
    }

    /// The chance of more than `count`, and half that of `count` itself.
    fn mid_tail(&self, count: u64) -> f64 {
        self.each()
            .filter(|own| own.0 >= count)
            .map(|(own, chance)| if own == count { chance / 2.0 } else { chance })
            .sum()
    }
}

impl Stratum {
    fn possible(&self) -> std::ops::RangeInclusive<u64> {
        (self.carriers + self.positives).saturating_sub(self.all)..=self.carriers.min(self.positives)
    }

    /// The noncentral hypergeometric distribution, and the log of its normalising factor over the central one's.
    fn counts(&self, log_ratio: f64) -> (Counts, f64) {
        let Self { all, carriers, positives, .. } = *self;
        let log = |both| {
            ln_binomial(carriers, both) + ln_binomial(all - carriers, positives - both) - ln_binomial(all, positives)
                + log_ratio * both as f64
        };
        Counts::from_logs(*self.possible().start(), self.possible().map(log).collect())
    }
}

impl Association {
    /// `None` if no stratum has both carriers and others, and both positives and negatives.
    pub fn test(mut cases: Vec<Case>) -> Option<Self> {
        cases.sort_by(|one, other| one.propensity.total_cmp(&other.propensity));
        let stratum = |cases: &[Case]| {
            let count = |holds: fn(&&Case) -> bool| cases.iter().filter(holds).count() as u64;
            Stratum {
                all: cases.len() as u64,
                carriers: count(|case| case.carries),
                positives: count(|case| case.is_positive),
                both: count(|case| case.carries && case.is_positive),
            }
        };
        let size = cases.len().div_ceil((cases.len() / IN_STRATUM).clamp(1, MOST_STRATA)).max(1);
        let strata: Vec<_> = cases.chunks(size).map(stratum).filter(|stratum| stratum.possible().count() > 1).collect();
        if strata.is_empty() {
            return None;
        }
        // Around Mantel and Haenszel's estimate the observed count is in the bulk, where nothing underflows.
        let products =
            |cells: fn(&Stratum) -> u64| 0.1 + strata.iter().map(|own| cells(own) as f64 / own.all as f64).sum::<f64>();
        let centre = (products(|own| own.both * (own.all + own.both - own.carriers - own.positives))
            / products(|own| (own.carriers - own.both) * (own.positives - own.both)))
        .ln();
        let mut counts = Counts { first: 0, chances: vec![1.0] };
        let mut log_factor = 0.0;
        for (own, factor) in strata.iter().map(|stratum| stratum.counts(centre)) {
            counts = counts.plus(&own);
            log_factor += factor;
        }
        let seen: u64 = strata.iter().map(|stratum| stratum.both).sum();
        let ratio_at = |tail: f64| {
            let mut bracket = [-WIDEST, WIDEST];
            for _ in 0..30 {
                let middle = bracket[0].midpoint(bracket[1]);
                bracket[usize::from(counts.tilted(middle - centre).0.mid_tail(seen) > tail)] = middle;
            }
            bracket[0].exp()
        };
        let is_fewest = strata.iter().all(|own| own.both == *own.possible().start());
        let is_most = strata.iter().all(|own| own.both == *own.possible().end());
        // At an extreme count the estimate is the ratio at which that count has a chance of a half.
        let odds_ratio = Ranged {
            value: ratio_at(0.5 + 0.25 * (f64::from(is_fewest) - f64::from(is_most))),
            low: if is_fewest { 0.0 } else { ratio_at(0.025) },
            high: if is_most { f64::INFINITY } else { ratio_at(0.975) },
        };
        let untilted = |(count, chance): (u64, f64)| chance * (log_factor - centre * count as f64).exp();
        let tail = if centre > 0.0 { counts.each().filter(|own| own.0 >= seen).map(untilted).sum() } else { 1.0_f64 };
        Some(Self { odds_ratio, p_value: (2.0 * tail).clamp(f64::MIN_POSITIVE, 1.0) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Positive carriers, negative carriers, other positives and other negatives.
    fn cases(propensity: f64, cells: [usize; 4]) -> Vec<Case> {
        let case = |cell: usize| Case { propensity, carries: cell < 2, is_positive: cell.is_multiple_of(2) };
        (0..4).flat_map(|cell| vec![case(cell); cells[cell]]).collect()
    }

    #[test]
    fn one_stratum_gives_fishers_test() {
        // The lady tasting tea: 17 of the 70 draws are as good, and her mid-p interval is 0.31 to 309.
        let Association { odds_ratio, p_value } = Association::test(cases(0.0, [3, 1, 1, 3])).unwrap();
        assert!((p_value - 34.0 / 70.0).abs() < 1e-9);
        assert!((odds_ratio.low - 0.31).abs() < 0.005 && (odds_ratio.high - 308.6).abs() < 0.5, "{odds_ratio}");

        let perfect = Association::test(cases(0.0, [4, 0, 0, 4])).unwrap();
        assert!((perfect.p_value - 2.0 / 70.0).abs() < 1e-9 && perfect.odds_ratio.high.is_infinite());
        assert!(perfect.odds_ratio.low < perfect.odds_ratio.value && perfect.odds_ratio.value < 100.0);
        assert_eq!(Association::test(cases(0.0, [4, 4, 0, 0])), None);
    }

    #[test]
    fn what_composition_explains_is_no_association() {
        // Pooled, the odds ratio is 2.8. Within each kind of sequence it is 1.
        let kind = |index: i32| cases(index.into(), if index < 20 { [2, 6, 8, 24] } else { [24, 8, 6, 2] });
        let Association { odds_ratio, p_value } = Association::test((0..40).flat_map(kind).collect()).unwrap();
        assert!((odds_ratio.value - 1.0).abs() < 0.01 && p_value > 0.9, "{odds_ratio}");
    }
}
