//! Many weighted Gram matrices at once, as one matrix product.
//!
//! Each is stored packed: its lower triangle, a row at a time.

use cellmosaic_numeric::{View, ViewMut, multiply_add, vectorized};

/// The number of entries of a packed matrix.
pub(super) fn packed_len(size: usize) -> usize {
    size * (size + 1) / 2
}

/// For each column w of `weights`, adds Σ_g w_g r_g r_gᵀ to one packed matrix of `grams`.
///
/// `rows` holds the r_g, each of `size` entries. Their products are formed a block at a time in `scratch`.
pub(super) fn add_weighted(
    grams: &mut [f64],
    rows: &[f64],
    size: usize,
    weights: View<'_, f64>,
    scratch: &mut Vec<f64>,
) {
    const BLOCK_GENES: usize = 128;
    let (len, count) = (packed_len(size), weights.shape().1);
    scratch.resize(BLOCK_GENES * len, 0.0);
    for (block, rows) in rows.chunks(BLOCK_GENES * size).enumerate() {
        vectorized(
            #[inline(always)]
            || {
                for (row, products) in rows.chunks_exact(size).zip(scratch.chunks_exact_mut(len)) {
                    for (index, factor) in row.iter().enumerate() {
                        for (product, value) in products[packed_len(index)..].iter_mut().zip(&row[..=index]) {
                            *product = factor * value;
                        }
                    }
                }
            },
        );
        let (start, genes) = (block * BLOCK_GENES, rows.len() / size);
        let products = View::by_columns(scratch, len, genes);
        multiply_add(ViewMut::by_columns(grams, len, count), products, weights.rows(start..start + genes));
    }
}

/// Writes the leading `size` rows of a packed matrix to both triangles of `whole`.
pub(super) fn unpack(packed: &[f64], size: usize, whole: &mut [f64]) {
    for row in 0..size {
        for (column, &value) in packed[packed_len(row)..][..=row].iter().enumerate() {
            whole[row * size + column] = value;
            whole[column * size + row] = value;
        }
    }
}
