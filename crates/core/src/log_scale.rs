//! Distinguishing log-transformed counts from counts that are merely fractional.

use std::f64::consts::{LN_2, LN_10};

use crate::SparseMatrix;

const SAMPLED_ROWS: usize = 200;
/// log₂ of a million counts per million, with a margin.
const LARGEST_LOGARITHM: f32 = 21.0;
/// With this many values, real counts have a long tail and logarithms do not.
const VALUES_TO_JUDGE_THE_TAIL: usize = 1000;
/// A few control probes have no tail either.
const COLUMNS_TO_JUDGE_THE_TAIL: usize = 10;
const LN_BASES: [f64; 3] = [1.0, LN_2, LN_10];

/// Whether a matrix, with a row for each spot or cell, seems to hold log(1 + x) of counts.
///
/// The test uses a sample of up to 200 rows. It is false if any value exceeds 21, and otherwise true if
/// back-transforming (in base e, 2 or 10) turns the non-integer values into integers. It is also true if most non-zero
/// values are non-integers, they are not integer multiples of their row's smallest value, and one of these holds:
///
/// - Back-transforming gives every row the same total.
/// - Back-transforming gives integer multiples of each row's smallest value.
/// - The sample has at least 1,000 non-zero values and 10 columns, its maximum is under 12 times its median, and at
///   most half of its values are near 1.
pub fn looks_log_scaled(matrix: &SparseMatrix) -> bool {
    let sample = || matrix.outer_iterator().step_by(matrix.outer_dims().div_ceil(SAMPLED_ROWS).max(1));
    let are_whole = |values: &[f32]| values.iter().fold(true, |all, &value| all & (value as i32 as f32 == value));
    if sample().all(|row| are_whole(row.data())) {
        return false;
    }
    let rows: Vec<Vec<f64>> = sample()
        .map(|row| row.data().iter().filter(|&&value| value > 0.0).map(|&value| f64::from(value)).collect())
        .filter(|row: &Vec<f64>| !row.is_empty())
        .collect();
    let values = rows.concat();
    let fractions: Vec<f64> = values.iter().copied().filter(|value| value.fract() != 0.0).collect();
    if fractions.is_empty() || matrix.data().iter().any(|&value| value > LARGEST_LOGARITHM) {
        return false;
    }
    // In base 2 a count of 1 stays 1, so the logarithms of sparse counts are mostly whole.
    if LN_BASES.into_iter().any(|ln_base| undo_to_whole_numbers(&fractions, ln_base)) {
        return true;
    }
    if 2 * fractions.len() <= values.len() || are_whole_multiples(&rows) {
        return false;
    }
    let undoes_cleanly = |ln_base: f64| {
        let undone: Vec<Vec<f64>> =
            rows.iter().map(|row| row.iter().map(|value| (value * ln_base).exp_m1()).collect()).collect();
        have_equal_totals(&undone) || are_whole_multiples(&undone)
    };
    LN_BASES.into_iter().any(undoes_cleanly) || (matrix.cols() >= COLUMNS_TO_JUDGE_THE_TAIL && has_no_tail(values))
}

fn undo_to_whole_numbers(fractions: &[f64], ln_base: f64) -> bool {
    let undone = fractions.iter().map(|value| (value * ln_base).exp_m1());
    let small: Vec<f64> = undone.filter(|&count| count < 30.0).collect();
    small.len() >= 5 && small.iter().all(|count| (count / count.round() - 1.0).abs() < 1e-4)
}

fn have_equal_totals(rows: &[Vec<f64>]) -> bool {
    let totals: Vec<f64> = rows.iter().map(|row| row.iter().sum()).collect();
    totals.len() > 1 && totals.iter().all(|total| (total / totals[0] - 1.0).abs() < 1e-3)
}

/// Whether the small values of each row are whole multiples of its smallest, as scaled counts are.
fn are_whole_multiples(rows: &[Vec<f64>]) -> bool {
    let (mut tested, mut whole) = (0, 0);
    for row in rows {
        let unit = row.iter().copied().fold(f64::INFINITY, f64::min);
        for multiple in row.iter().map(|value| value / unit).filter(|multiple| (1.01..20.0).contains(multiple)) {
            tested += 1;
            whole += usize::from((multiple - multiple.round()).abs() < 0.03);
        }
    }
    tested >= 3 && 10 * whole >= 7 * tested
}

fn has_no_tail(mut values: Vec<f64>) -> bool {
    values.sort_unstable_by(f64::total_cmp);
    // Low counts have no tail, but most are 1, and stay near it when corrected for background.
    let are_low_counts = 2 * values.iter().filter(|value| (0.7..=1.2).contains(*value)).count() > values.len();
    let is_short = values[values.len() - 1] < 12.0 * values[values.len() / 2];
    values.len() >= VALUES_TO_JUDGE_THE_TAIL && is_short && !are_low_counts
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;
    use rand::RngExt;

    use crate::{Counts, Error, Names, Run};

    /// Whether sparse counts, changed by `change(count, row's total, a number from 0 to 1)`, are refused as logarithms.
    fn is_refused(genes: usize, change: fn(f64, f64, f64) -> f64) -> bool {
        let mut random = Run::seeded(1).stream("counts", 0);
        let counts = DMatrix::from_fn(4000 / genes, genes, |_, _| (-random.random::<f64>().ln() * 0.9).floor());
        let totals = counts.column_sum().add_scalar(1.0);
        let values = counts.map_with_location(|row, _, count| change(count, totals[row], random.random()));
        let counts = Counts::from_dense(&values, Names::numbered("s", values.nrows()), Names::numbered("g", genes));
        matches!(counts.unwrap().check_not_logarithms(), Err(Error::LogScaled { .. }))
    }

    #[test]
    fn logarithms_are_told_from_other_fractions() {
        assert!(is_refused(80, |count, _, _| (1.0 + count).log2()));
        assert!(is_refused(80, |count, _, _| (1.0 + count).log10()));
        assert!(is_refused(80, |count, total, _| (1e4 * count / total).ln_1p()));
        assert!(is_refused(80, |count, _, noise| (100.0 * count * (1.0 + noise)).ln_1p()));
        assert!(!is_refused(80, |count, _, _| count / 2.0));
        assert!(!is_refused(80, |count, total, _| 50.0 * count / total));
        assert!(!is_refused(2, |count, _, noise| 3.0 + count + noise));
    }

    #[test]
    fn low_counts_corrected_for_background_are_not_logarithms() {
        assert!(!is_refused(80, |count, _, noise| count * (0.8 + 0.2 * noise)));
        assert!(!is_refused(80, |count, _, noise| (count - 0.3 * noise).max(0.0)));
    }
}
