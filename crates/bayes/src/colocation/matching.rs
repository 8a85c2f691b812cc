//! The assignment problem, by the Hungarian method.

use nalgebra::DMatrix;

/// A different column for each row, such that the sum of `gains` is the largest. There must be enough columns.
pub(super) fn best_partners(gains: &DMatrix<f64>) -> Vec<usize> {
    let (n_rows, n_columns) = gains.shape();
    let (mut partner_of, mut owner_of) = (vec![0; n_rows], vec![None; n_columns]);
    // Prices keep every slack at zero or more, and that of each pair at zero.
    let (mut row_prices, mut column_prices) = (vec![0.0; n_rows], vec![0.0; n_columns]);
    for newcomer in 0..n_rows {
        // Dijkstra's search over slacks, for the nearest column that has no owner.
        let (mut distances, mut reached_from) = (vec![f64::INFINITY; n_columns], vec![newcomer; n_columns]);
        let (mut open, mut passed) = (Vec::from_iter(0..n_columns), Vec::new());
        let (mut row, mut distance) = (newcomer, 0.0);
        let mut column = loop {
            for &column in &open {
                let through_row = distance + row_prices[row] + column_prices[column] - gains[(row, column)];
                if through_row < distances[column] {
                    (distances[column], reached_from[column]) = (through_row, row);
                }
            }
            open.sort_by(|&left, &right| distances[right].total_cmp(&distances[left]));
            let nearest = open.pop().expect("there are at least as many columns as rows");
            distance = distances[nearest];
            let Some(owner) = owner_of[nearest] else { break nearest };
            passed.push((owner, nearest));
            row = owner;
        };
        row_prices[newcomer] -= distance;
        for (owner, column) in passed {
            row_prices[owner] -= distance - distances[column];
            column_prices[column] += distance - distances[column];
        }
        loop {
            let row = reached_from[column];
            owner_of[column] = Some(row);
            std::mem::swap(&mut partner_of[row], &mut column);
            if row == newcomer {
                break;
            }
        }
    }
    partner_of
}

#[cfg(test)]
mod tests {
    use cellmosaic_core::Run;
    use rand::RngExt;

    use super::*;

    fn best_by_search(gains: &DMatrix<f64>) -> f64 {
        let with = |column| gains[(0, column)] + best_by_search(&gains.clone().remove_row(0).remove_column(column));
        if gains.nrows() == 0 { 0.0 } else { (0..gains.ncols()).map(with).fold(f64::NEG_INFINITY, f64::max) }
    }

    #[test]
    fn it_finds_what_a_full_search_finds() {
        for case in 0..60 {
            let (mut stream, rows) = (Run::default().stream("test", case as u64), 1 + case % 5);
            let gains = DMatrix::from_fn(rows, rows + case % 3, |_, _| stream.random_range(-1.0..1.0));
            let found: f64 = best_partners(&gains).into_iter().enumerate().map(|pair| gains[pair]).sum();
            assert!((found - best_by_search(&gains)).abs() < 1e-12, "{gains}");
        }
    }
}
