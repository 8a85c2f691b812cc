//! Telling a row or column of totals from data.

/// Whether a row or column of this name sums up the others.
pub(crate) fn is_total(name: &str) -> bool {
    const NAMES: [&str; 9] =
        ["total", "totals", "grand total", "sum", "sums", "colsums", "rowsums", "total counts", "total_counts"];
    NAMES.iter().any(|total| name.eq_ignore_ascii_case(total))
}

/// Watches the rows of a table for a last row or column, of any name, that is the sum of all the others.
pub(super) struct Totals {
    column_sums: Vec<f64>,
    /// The rows that are not all zero.
    n_filled: usize,
    last_column_is_sum: bool,
}

impl Totals {
    /// With fewer rows or columns than this, a sum may be chance.
    const FEWEST: usize = 4;

    pub(super) fn new(width: usize) -> Self {
        Self { column_sums: vec![0.0; width], n_filled: 0, last_column_is_sum: true }
    }

    pub(super) fn add(&mut self, row: &[f64]) {
        self.column_sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        self.n_filled += usize::from(row.iter().any(|&value| value != 0.0));
        self.last_column_is_sum =
            self.last_column_is_sum && row.last().is_some_and(|&last| is_half(last, row.iter().sum()));
    }

    fn is_large_enough(&self) -> bool {
        let n_columns = self.column_sums.iter().filter(|&&sum| sum != 0.0).count();
        self.n_filled.min(n_columns) >= 2
    }

    pub(super) fn last_row_is_sum(&self, last: &[f64]) -> bool {
        let is_sum = last.iter().zip(&self.column_sums).all(|(&last, &all)| is_half(last, all));
        is_sum && self.is_large_enough() && self.n_filled >= Self::FEWEST
    }

    pub(super) fn last_column_is_sum(&self) -> bool {
        self.last_column_is_sum && self.is_large_enough() && self.column_sums.len() >= Self::FEWEST
    }
}

fn is_half(part: f64, whole: f64) -> bool {
    (2.0 * part - whole).abs() <= 1e-6 * whole.abs()
}
