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
    const LANES: usize = 4;
    let (len, count) = (packed_len(size), weights.shape().1);
    let mut padded = vec![[0.0; LANES]; size.div_ceil(LANES)];
    scratch.resize(BLOCK_GENES * len + LANES, 0.0);
    for (block, rows) in rows.chunks(BLOCK_GENES * size).enumerate() {
        vectorized(
            #[inline(always)]
            || {
                for (gene, row) in rows.chunks_exact(size).enumerate() {
                    padded.as_flattened_mut()[..size].copy_from_slice(row);
                    for (index, factor) in row.iter().enumerate() {
                        // Whole vectors are written; what spills past a row is overwritten by the next.
                        let products = scratch[gene * len + packed_len(index)..].as_chunks_mut::<LANES>().0;
                        for (products, values) in products.iter_mut().zip(&padded[..=index / LANES]) {
                            *products =
                                [factor * values[0], factor * values[1], factor * values[2], factor * values[3]];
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
