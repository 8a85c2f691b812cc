//! A single-precision matrix whose rows split into whole SIMD vectors.

use cellmosaic_numeric::simd::{MOST_LANES, Simd, WithSimd, dispatch};
use nalgebra::DMatrix;
use rayon::prelude::*;

/// The columns left over are taken this many at a time.
pub(crate) const COLUMNS: usize = 2;

/// Rows are handed to threads, and transposed, in tiles of this many.
const TILE: usize = 32;

/// A matrix stored by row. The padding at the end of each row is zero.
#[derive(Debug)]
pub(crate) struct Rows {
    /// The values begin at `start`, on a cache line, so that no vector lies across two.
    memory: Vec<f32>,
    start: usize,
    width: usize,
    stride: usize,
}

/// The length of a padded row of `width` values.
fn padded(width: usize) -> usize {
    struct LaneCount;
    impl WithSimd for LaneCount {
        type Output = usize;
        fn with_simd<S: Simd>(self, _: S) -> usize {
            S::F32_LANES
        }
    }
    width.next_multiple_of(dispatch(LaneCount).max(COLUMNS))
}

impl Clone for Rows {
    fn clone(&self) -> Self {
        let mut copy = Self::zeros(self.len(), self.width);
        copy.values_mut().copy_from_slice(self.values());
        copy
    }
}

impl Rows {
    pub(crate) fn zeros(len: usize, width: usize) -> Self {
        let stride = padded(width);
        let mut memory = vec![0.0; len * stride + MOST_LANES];
        let start = memory.as_ptr().align_offset(MOST_LANES * size_of::<f32>()).min(MOST_LANES);
        memory.truncate(start + len * stride);
        Self { memory, start, width, stride }
    }

    /// The matrix whose rows `fill` writes, given their index.
    pub(crate) fn build(len: usize, width: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Self {
        let mut rows = Self::zeros(len, width);
        rows.update(fill);
        rows
    }

    /// The matrix with these values, by row and with no padding.
    pub(crate) fn from_slice(values: &[f32], width: usize) -> Self {
        Self::build(values.len() / width, width, |index, row| row.copy_from_slice(&values[index * width..][..width]))
    }

    pub(crate) fn to_vec(&self) -> Vec<f32> {
        (0..self.len()).flat_map(|index| self.row(index)).copied().collect()
    }

    /// Changes every row, on all threads.
    pub(crate) fn update(&mut self, change: impl Fn(usize, &mut [f32]) + Sync) {
        let width = self.width;
        self.padded_rows_mut().enumerate().for_each(|(index, row)| change(index, &mut row[..width]));
    }

    pub(crate) fn padded_rows_mut(&mut self) -> impl IndexedParallelIterator<Item = &mut [f32]> {
        self.memory[self.start..].par_chunks_mut(self.stride).with_min_len(TILE)
    }

    pub(crate) fn len(&self) -> usize {
        self.values().len() / self.stride
    }

    pub(crate) fn width(&self) -> usize {
        self.width
    }

    pub(crate) fn stride(&self) -> usize {
        self.stride
    }

    /// Every row, padding included.
    pub(crate) fn values(&self) -> &[f32] {
        &self.memory[self.start..]
    }

    pub(crate) fn values_mut(&mut self) -> &mut [f32] {
        &mut self.memory[self.start..]
    }

    #[inline]
    pub(crate) fn row(&self, index: usize) -> &[f32] {
        &self.memory[self.start + index * self.stride..][..self.width]
    }

    pub(crate) fn row_mut(&mut self, index: usize) -> &mut [f32] {
        &mut self.memory[self.start + index * self.stride..][..self.width]
    }

    #[inline]
    pub(crate) fn padded_row(&self, index: usize) -> &[f32] {
        &self.memory[self.start + index * self.stride..][..self.stride]
    }

    /// The sum of the rows, each times its `weight`.
    pub(crate) fn weighted_sum(&self, weight: impl Fn(usize) -> f32) -> Vec<f64> {
        let mut sums = vec![0.0; self.width];
        for index in 0..self.len() {
            let weight = weight(index);
            sums.iter_mut().zip(self.row(index)).for_each(|(sum, value)| *sum += f64::from(weight * value));
        }
        sums
    }

    /// The mean of the rows.
    pub(crate) fn mean(&self) -> Vec<f64> {
        self.weighted_sum(|_| 1.0).into_iter().map(|sum| sum / self.len() as f64).collect()
    }

    pub(crate) fn into_matrix(self) -> DMatrix<f64> {
        self.to_matrix()
    }

    pub(crate) fn to_matrix(&self) -> DMatrix<f64> {
        let mut matrix = DMatrix::zeros(self.len(), self.width);
        for start in (0..self.len()).step_by(TILE) {
            for column in 0..self.width {
                for index in start..self.len().min(start + TILE) {
                    matrix[(index, column)] = f64::from(self.memory[self.start + index * self.stride + column]);
                }
            }
        }
        matrix
    }
}

/// Scales `values` to sum to 1.
#[inline]
pub(crate) fn normalize(values: &mut [f32]) {
    let total: f32 = values.iter().sum();
    let scale = total.max(f32::MIN_POSITIVE).recip();
    values.iter_mut().for_each(|value| *value *= scale);
}
