//! A single-precision matrix whose rows split into whole SIMD vectors.

use std::ops::{Deref, DerefMut, Range};

use cellmosaic_core::large_zeros;
use cellmosaic_numeric::simd::{MOST_LANES, Simd, WithSimd, dispatch};
use nalgebra::DMatrix;
use rayon::prelude::*;

/// The columns left over are taken this many at a time.
pub(crate) const COLUMNS: usize = 2;

/// Rows are handed to threads, and transposed, in tiles of this many.
const TILE: usize = 32;

/// Values that begin on a cache line, so that no vector lies across two.
#[derive(Debug, Default)]
pub(crate) struct Aligned {
    memory: Vec<f32>,
    range: Range<usize>,
}

impl Aligned {
    fn zeros(len: usize) -> Self {
        let memory = large_zeros::<f32>(len + MOST_LANES);
        let start = memory.as_ptr().align_offset(MOST_LANES * size_of::<f32>()).min(MOST_LANES);
        Self { memory, range: start..start + len }
    }

    /// For scratch space: the values are then any that were left there.
    #[inline]
    pub(crate) fn set_len(&mut self, len: usize) {
        if self.range.start + len > self.memory.len() {
            *self = Self::zeros(2 * len);
        }
        self.range.end = self.range.start + len;
    }
}

impl Deref for Aligned {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.memory[self.range.clone()]
    }
}

impl DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.memory[self.range.clone()]
    }
}

/// A matrix stored by row. The padding at the end of each row is zero.
#[derive(Debug)]
pub(crate) struct Rows {
    values: Aligned,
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
        Self { values: Aligned::zeros(len * stride), width, stride }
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
        self.values.par_chunks_mut(self.stride).with_min_len(TILE)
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
        &self.values
    }

    pub(crate) fn values_mut(&mut self) -> &mut [f32] {
        &mut self.values
    }

    #[inline]
    pub(crate) fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.stride..][..self.width]
    }

    pub(crate) fn row_mut(&mut self, index: usize) -> &mut [f32] {
        &mut self.values[index * self.stride..][..self.width]
    }

    #[inline]
    pub(crate) fn padded_row(&self, index: usize) -> &[f32] {
        &self.values[index * self.stride..][..self.stride]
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
        let (len, mut matrix) = (self.len(), large_zeros(self.len() * self.width));
        for (tile, rows) in self.values.chunks(TILE * self.stride).enumerate() {
            for column in 0..self.width {
                let entries = matrix[column * len + tile * TILE..].iter_mut().zip(rows.chunks_exact(self.stride));
                entries.for_each(|(entry, row)| *entry = f64::from(row[column]));
            }
        }
        DMatrix::from_vec(len, self.width, matrix)
    }
}

/// Scales `values` to sum to 1.
#[inline]
pub(crate) fn normalize(values: &mut [f32]) {
    let total = cellmosaic_numeric::rows::sum(values);
    let scale = total.max(f32::MIN_POSITIVE).recip();
    values.iter_mut().for_each(|value| *value *= scale);
}
