//! Products of a sparse matrix with a thin dense one.
//!
//! The sparse matrix is walked a tile of rows and a block of columns at a time, so that the dense rows in use stay in
//! cache. Each sum still meets its terms in index order, so neither tiles nor threads change a result.

use std::ops::Range;

use cellmosaic_core::SparseMatrix;
use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::double_lanes;
use crate::simd::{Simd, WithSimd, dispatch};

const TILE_ROWS: usize = 64;

/// A copy of `matrix` with each stored entry replaced by `change(row, column, value)`, made on all cores.
#[doc(hidden)]
pub fn scaled_sparse(matrix: &SparseMatrix, change: impl Fn(usize, usize, f32) -> f32 + Sync) -> SparseMatrix {
    let mut changed = matrix.clone();
    let mut rest = changed.data_mut();
    let split = |stored: Range<usize>| rest.split_off_mut(..stored.len()).unwrap_or_default();
    let lines: Vec<&mut [f32]> = matrix.indptr().iter_outer_sz().map(split).collect();
    lines.into_par_iter().enumerate().for_each(|(outer, values)| {
        for (value, &inner) in values.iter_mut().zip(&matrix.indices()[matrix.indptr().outer_inds_sz(outer)]) {
            let (row, column) = if matrix.is_csr() { (outer, inner as usize) } else { (inner as usize, outer) };
            *value = change(row, column, *value);
        }
    });
    changed
}

/// Outer × inner, times inner × width.
pub(crate) fn gather(matrix: &SparseMatrix, right: &DMatrix<f64>) -> DMatrix<f64> {
    assert_eq!(matrix.inner_dims(), right.nrows(), "inner sizes of a matrix product");
    let (source, mut target) = (Padded::from_matrix(right), Padded::zeros(matrix.outer_dims(), right.ncols()));
    let stride = source.stride;
    target.values_mut().par_chunks_mut(TILE_ROWS * stride).enumerate().for_each(|(tile, target)| {
        let outer = tile * TILE_ROWS..tile * TILE_ROWS + target.len() / stride;
        let (inner, source) = (0..matrix.inner_dims(), source.values());
        dispatch(Tile::<true> { matrix, outer, inner, source, target, stride });
    });
    target.to_matrix()
}

/// (Outer × inner)ᵀ, times outer × width.
pub(crate) fn scatter(matrix: &SparseMatrix, right: &DMatrix<f64>) -> DMatrix<f64> {
    assert_eq!(matrix.outer_dims(), right.nrows(), "inner sizes of a matrix product");
    let (source, mut target) = (Padded::from_matrix(right), Padded::zeros(matrix.inner_dims(), right.ncols()));
    let (stride, share) = (source.stride, matrix.inner_dims().div_ceil(rayon::current_num_threads()).max(1));
    target.values_mut().par_chunks_mut(share * stride).enumerate().for_each(|(part, target)| {
        let inner = part * share..part * share + target.len() / stride;
        for start in (0..matrix.outer_dims()).step_by(TILE_ROWS) {
            let (outer, source) = (start..matrix.outer_dims().min(start + TILE_ROWS), source.values());
            dispatch(Tile::<false> { matrix, outer, inner: inner.clone(), source, target, stride });
        }
    });
    target.to_matrix()
}

/// A dense matrix stored by row, each row aligned and padded to whole vectors.
struct Padded {
    storage: Vec<f64>,
    offset: usize,
    shape: (usize, usize),
    stride: usize,
}

impl Padded {
    fn zeros(rows: usize, columns: usize) -> Self {
        const LINE: usize = 8;
        let stride = columns.max(1).next_multiple_of(double_lanes());
        let storage = vec![0.0; rows * stride + LINE];
        let offset = storage.as_ptr().align_offset(LINE * size_of::<f64>()).min(LINE);
        Self { storage, offset, shape: (rows, columns), stride }
    }

    fn from_matrix(matrix: &DMatrix<f64>) -> Self {
        let mut padded = Self::zeros(matrix.nrows(), matrix.ncols());
        let stride = padded.stride;
        padded.values_mut().par_chunks_mut(stride).with_min_len(1024).enumerate().for_each(|(row, values)| {
            values.iter_mut().zip(matrix.row(row).iter()).for_each(|(value, &entry)| *value = entry);
        });
        padded
    }

    fn to_matrix(&self) -> DMatrix<f64> {
        let mut matrix = DMatrix::zeros(self.shape.0, self.shape.1);
        for (mut row, values) in matrix.row_iter_mut().zip(self.values().chunks_exact(self.stride)) {
            row.iter_mut().zip(values).for_each(|(entry, &value)| *entry = value);
        }
        matrix
    }

    fn values(&self) -> &[f64] {
        &self.storage[self.offset..][..self.shape.0 * self.stride]
    }

    fn values_mut(&mut self) -> &mut [f64] {
        &mut self.storage[self.offset..][..self.shape.0 * self.stride]
    }
}

/// One rectangle of the sparse matrix. `source` is whole; `target` starts at the rectangle's first row or column.
struct Tile<'a, const GATHER: bool> {
    matrix: &'a SparseMatrix,
    outer: Range<usize>,
    inner: Range<usize>,
    source: &'a [f64],
    target: &'a mut [f64],
    stride: usize,
}

impl<const GATHER: bool> Tile<'_, GATHER> {
    /// Columns to a block: what fits the first-level cache, unless rows would then have too few entries in it.
    fn block_width(&self) -> usize {
        const CACHED_VALUES: usize = 3000;
        const LEAST_ENTRIES: f64 = 48.0;
        /// So few that they stay in the second-level cache, where reading each row straight through is quicker.
        const UNBLOCKED_VALUES: usize = 16_000;
        if self.inner.len() * self.stride <= UNBLOCKED_VALUES {
            return self.inner.len().max(1);
        }
        let cells = self.matrix.rows() as f64 * self.matrix.cols() as f64;
        let spanning = LEAST_ENTRIES * cells / self.matrix.nnz().max(1) as f64;
        (CACHED_VALUES / self.stride).max(spanning as usize).clamp(1, self.inner.len().max(1))
    }
}

impl<const GATHER: bool> WithSimd for Tile<'_, GATHER> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (width, vectors) = (self.block_width(), self.stride / S::F64_LANES);
        let (source, target) = (S::as_simd_f64s(self.source).0, S::as_mut_simd_f64s(self.target).0);
        let mut unread: [(&[u32], &[f32]); TILE_ROWS] = [(&[], &[]); TILE_ROWS];
        for (unread, row) in unread.iter_mut().zip(self.outer.clone()) {
            let stored = self.matrix.indptr().outer_inds_sz(row);
            let before = self.matrix.indices()[stored.clone()].partition_point(|&at| (at as usize) < self.inner.start);
            let stored = stored.start + before..stored.end;
            *unread = (&self.matrix.indices()[stored.clone()], &self.matrix.data()[stored]);
        }
        for start in self.inner.clone().step_by(width) {
            let end = self.inner.end.min(start + width);
            for (place, (indices, values)) in unread[..self.outer.len()].iter_mut().enumerate() {
                let (mut done, mut read) = (0, 0);
                // Each pass keeps up to 13 vectors in registers, which AVX2 has room for.
                macro_rules! pass {
                    ($($count:literal)*) => {
                        match (vectors - done).min(13) {
                            $($count => {
                                let entries = Entries { indices, values, end, vectors };
                                read = if GATHER {
                                    entries.gather::<S, $count>(simd, &source[done..], &mut target[place * vectors + done..])
                                } else {
                                    let source = &source[(self.outer.start + place) * vectors + done..];
                                    entries.scatter::<S, $count>(simd, source, &mut target[done..], self.inner.start)
                                };
                                done += $count;
                            })*
                            _ => unreachable!("a pass covers 1 to 13 vectors"),
                        }
                    };
                }
                while done < vectors {
                    pass!(1 2 3 4 5 6 7 8 9 10 11 12 13);
                }
                (*indices, *values) = (&indices[read..], &values[read..]);
            }
        }
    }
}

/// The unread entries of one row, to be used up to column `end`. Both methods return how many they used.
struct Entries<'a> {
    indices: &'a [u32],
    values: &'a [f32],
    end: usize,
    vectors: usize,
}

impl Entries<'_> {
    #[inline(always)]
    fn gather<S: Simd, const N: usize>(self, simd: S, source: &[S::f64s], target: &mut [S::f64s]) -> usize {
        let mut sums = [simd.splat_f64s(0.0); N];
        sums.copy_from_slice(&target[..N]);
        let mut read = 0;
        for (&index, &value) in self.indices.iter().zip(self.values) {
            if index as usize >= self.end {
                break;
            }
            let (value, terms) = (simd.splat_f64s(f64::from(value)), &source[index as usize * self.vectors..][..N]);
            for vector in 0..N {
                sums[vector] = simd.mul_add_e_f64s(value, terms[vector], sums[vector]);
            }
            read += 1;
        }
        target[..N].copy_from_slice(&sums);
        read
    }

    #[inline(always)]
    fn scatter<S: Simd, const N: usize>(
        self,
        simd: S,
        source: &[S::f64s],
        target: &mut [S::f64s],
        first: usize,
    ) -> usize {
        let mut terms = [simd.splat_f64s(0.0); N];
        terms.copy_from_slice(&source[..N]);
        let mut read = 0;
        for (&index, &value) in self.indices.iter().zip(self.values) {
            if index as usize >= self.end {
                break;
            }
            let value = simd.splat_f64s(f64::from(value));
            let sums = &mut target[(index as usize - first) * self.vectors..][..N];
            for vector in 0..N {
                sums[vector] = simd.mul_add_e_f64s(value, terms[vector], sums[vector]);
            }
            read += 1;
        }
        read
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Operator;
    use crate::testing::{on_threads, sparse, uniform};

    #[test]
    fn both_products_match_the_dense_ones_in_either_storage() {
        for (density, width) in [(0.0, 3), (0.01, 1), (0.3, 0), (0.3, 7), (0.9, 49), (0.5, 131)] {
            let (by_row, dense) = sparse(150, 333, density, 1);
            let (right, left) = (uniform(333, width, 2), uniform(150, width, 3));
            for matrix in [by_row.to_csc(), by_row] {
                let both = || (matrix.times(&right), matrix.transposed_times(&left));
                let found = on_threads(3, both);
                assert!((&found.0 - &dense * &right).norm() < 1e-9);
                assert!((&found.1 - dense.transpose() * &left).norm() < 1e-9);
                assert_eq!(found, on_threads(1, both));
            }
        }
    }

    #[test]
    fn scaling_sees_rows_and_columns() {
        let (by_row, dense) = sparse(5, 8, 0.5, 1);
        for matrix in [by_row.to_csc(), by_row] {
            let scaled = scaled_sparse(&matrix, |row, column, value| value * (row + 10 * column) as f32);
            let expected = dense.map_with_location(|row, column, value| value * (row + 10 * column) as f64);
            assert_eq!(scaled.times(&DMatrix::identity(8, 8)), expected);
        }
    }
}
