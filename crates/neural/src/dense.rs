//! Sparse rows as a network's dense input.

use cellmosaic_core::SparseMatrix;

/// The given rows of `matrix` in full, one after another.
pub(crate) fn dense_rows(matrix: &SparseMatrix, rows: impl ExactSizeIterator<Item = usize>) -> Vec<f32> {
    let mut values = vec![0.0; rows.len() * matrix.cols()];
    let entries = |row| {
        let stored = matrix.indptr().outer_inds_sz(row);
        matrix.indices()[stored.clone()]
            .iter()
            .map(|&column| column as usize)
            .zip(matrix.data()[stored].iter().copied())
    };
    densify(&mut values, matrix.cols(), rows.map(entries));
    values
}

/// Writes sparse rows into `dense`, whose rows are `width` long.
pub(crate) fn densify<R: Iterator<Item = (usize, f32)>>(
    dense: &mut [f32],
    width: usize,
    rows: impl Iterator<Item = R>,
) {
    dense.fill(0.0);
    for (target, row) in dense.chunks_exact_mut(width).zip(rows) {
        row.for_each(|(column, value)| target[column] = value);
    }
}
