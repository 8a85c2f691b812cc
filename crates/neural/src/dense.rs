//! Sparse rows as a network's dense input.

use cellmosaic_core::SparseMatrix;

/// The given rows of `matrix` in full, one after another.
pub(crate) fn dense_rows(matrix: &SparseMatrix, rows: impl ExactSizeIterator<Item = usize>) -> Vec<f32> {
    let mut values = vec![0.0; rows.len() * matrix.cols()];
    for (row, dense) in rows.zip(values.chunks_exact_mut(matrix.cols())) {
        let stored = matrix.indptr().outer_inds_sz(row);
        for (&column, &value) in matrix.indices()[stored.clone()].iter().zip(&matrix.data()[stored]) {
            dense[column as usize] = value;
        }
    }
    values
}
