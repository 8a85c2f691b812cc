//! Telling logarithms of counts from counts that are merely fractional.

use std::f64::consts::{LN_2, LN_10};

use crate::SparseMatrix;

const SAMPLED_ROWS: usize = 200;
/// log₂ of a million counts per million, with a margin.
const LARGEST_LOGARITHM: f32 = 21.0;
/// With this many values, real counts have a long tail and logarithms do not.
const VALUES_TO_JUDGE_THE_TAIL: usize = 1000;

/// Whether a matrix, with a row for each spot or cell, seems to hold log(1 + x) of counts.
///
/// It does when most values are fractions, none is above 21, and one of these holds on a sample of rows:
/// undoing the logarithm (base e, 2 or 10) gives every row the same total; undoing it gives whole multiples of the
/// row's smallest value; or there are many values, they are not such multiples as they stand, and they have no tail.
pub fn looks_log_scaled(matrix: &SparseMatrix) -> bool {
    let rows: Vec<Vec<f64>> = matrix
        .outer_iterator()
        .step_by(matrix.outer_dims().div_ceil(SAMPLED_ROWS).max(1))
        .map(|row| row.data().iter().filter(|&&value| value > 0.0).map(|&value| f64::from(value)).collect())
        .filter(|row: &Vec<f64>| !row.is_empty())
        .collect();
    let values = rows.concat();
    let fractions = values.iter().filter(|value| value.fract() != 0.0).count();
    if 2 * fractions <= values.len() || matrix.data().iter().any(|&value| value > LARGEST_LOGARITHM) {
        return false;
    }
    if are_whole_multiples(&rows) {
        return false;
    }
    let undoes_cleanly = |ln_base: f64| {
        let undone: Vec<Vec<f64>> =
            rows.iter().map(|row| row.iter().map(|value| (value * ln_base).exp_m1()).collect()).collect();
        have_equal_totals(&undone) || are_whole_multiples(&undone)
    };
    [1.0, LN_2, LN_10].into_iter().any(undoes_cleanly) || has_no_tail(values)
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
    values.len() >= VALUES_TO_JUDGE_THE_TAIL && values[values.len() - 1] < 12.0 * values[values.len() / 2]
}
