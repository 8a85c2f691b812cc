//! Vectors and matrices small enough for the cache, padded to whole SIMD vectors.

use std::ops::{Deref, DerefMut};

use cellmosaic_numeric::simd::{Lanes, MOST_LANES, Simd};

/// SIMD vectors of a product that are summed at once. For two products they fit the registers of AVX2.
const BLOCK: usize = 4;

/// A vector that starts on a cache line, and is padded to a multiple of [`MOST_LANES`].
#[derive(Default)]
pub(super) struct Padded {
    buffer: Vec<f32>,
    start: usize,
    len: usize,
}

impl Padded {
    pub(super) fn filled(len: usize, value: f32) -> Self {
        let mut padded = Self::default();
        padded.resize(len);
        padded.fill(value);
        padded
    }

    /// Makes room for `len` entries, which hold any finite values.
    pub(super) fn resize(&mut self, len: usize) {
        self.len = len.next_multiple_of(MOST_LANES);
        if self.buffer.len() < self.len + MOST_LANES {
            self.buffer = vec![0.0; self.len + MOST_LANES];
            self.start = self.buffer.as_ptr().addr().wrapping_neg() / size_of::<f32>() % MOST_LANES;
        }
    }

    #[inline(always)]
    pub(super) fn lanes<S: Simd>(&self, simd: S, at: usize) -> Lanes<S> {
        Lanes::load(simd, &self.buffer[self.start + at..])
    }

    #[inline(always)]
    pub(super) fn set<S: Simd>(&mut self, at: usize, lanes: Lanes<S>) {
        lanes.store(&mut self.buffer[self.start + at..]);
    }

    /// Where each SIMD vector starts.
    #[inline(always)]
    pub(super) fn offsets<S: Simd>(&self) -> impl Iterator<Item = usize> + use<S> {
        (0..self.len / S::F32_LANES).map(|vector| vector * S::F32_LANES)
    }
}

impl Deref for Padded {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.buffer[self.start..][..self.len]
    }
}

impl DerefMut for Padded {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.buffer[self.start..][..self.len]
    }
}

/// A matrix stored by column, each column being padded.
#[derive(Default)]
pub(super) struct Matrix {
    values: Padded,
    stride: usize,
    columns: usize,
}

impl Matrix {
    /// The padding is zero.
    pub(super) fn from_fn(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let mut matrix = Self::default();
        matrix.resize(rows, columns);
        for (column, values) in matrix.columns_mut().enumerate() {
            values[..rows].iter_mut().enumerate().for_each(|(row, value)| *value = entry(row, column) as f32);
        }
        matrix
    }

    /// Takes a new shape, of at least one row. Its entries hold any finite values.
    pub(super) fn resize(&mut self, rows: usize, columns: usize) {
        (self.stride, self.columns) = (rows.next_multiple_of(MOST_LANES), columns);
        self.values.resize(self.stride * columns);
    }

    #[inline(always)]
    pub(super) fn column(&self, column: usize) -> &[f32] {
        &self.values[column * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub(super) fn columns_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.values.chunks_exact_mut(self.stride)
    }

    /// Fills the columns from the rows of `other`, and the padding with `padding`.
    #[inline(always)]
    pub(super) fn transpose_from(&mut self, other: &Self, padding: f32) {
        let sources = other.values.chunks_exact(other.stride);
        for (row, column) in self.columns_mut().enumerate() {
            let (values, rest) = column.split_at_mut(sources.len());
            values.iter_mut().zip(sources.clone()).for_each(|(value, source)| *value = source[row]);
            rest.fill(padding);
        }
    }

    /// Multiplies each of `vectors` by the matrix.
    #[inline(always)]
    pub(super) fn times<S: Simd, const N: usize>(&self, simd: S, vectors: [&Padded; N], products: [&mut Padded; N]) {
        self.multiply::<S, N, false>(simd, vectors, products);
    }

    /// Multiplies the first vector by the matrix, and the second by that of the squares of its entries.
    #[inline(always)]
    pub(super) fn moments<S: Simd>(&self, simd: S, vectors: &[Padded; 2], products: &mut [Padded; 2]) {
        self.multiply::<S, 2, true>(simd, vectors.each_ref(), products.each_mut());
    }

    #[inline(always)]
    fn multiply<S: Simd, const N: usize, const POWERS: bool>(
        &self,
        simd: S,
        vectors: [&Padded; N],
        mut products: [&mut Padded; N],
    ) {
        for first in (0..self.stride).step_by(BLOCK * S::F32_LANES) {
            match (self.stride - first) / S::F32_LANES {
                1 => self.multiply_rows::<S, N, POWERS, 1>(simd, first, vectors, &mut products),
                2 => self.multiply_rows::<S, N, POWERS, 2>(simd, first, vectors, &mut products),
                3 => self.multiply_rows::<S, N, POWERS, 3>(simd, first, vectors, &mut products),
                _ => self.multiply_rows::<S, N, POWERS, BLOCK>(simd, first, vectors, &mut products),
            }
        }
    }

    #[inline(always)]
    fn multiply_rows<S: Simd, const N: usize, const POWERS: bool, const HEIGHT: usize>(
        &self,
        simd: S,
        first: usize,
        vectors: [&Padded; N],
        products: &mut [&mut Padded; N],
    ) {
        let zero = Lanes::splat(simd, 0.0);
        let (mut sums, mut factors) = ([[zero; N]; HEIGHT], [&[][..]; N]);
        factors.iter_mut().zip(vectors).for_each(|(factors, vector)| *factors = &vector[..self.columns]);
        for (index, column) in (0..self.columns).zip(self.values.chunks_exact(self.stride)) {
            let column = &column[first..first + HEIGHT * S::F32_LANES];
            for (vector, sums) in sums.iter_mut().enumerate() {
                let entries = Lanes::load(simd, &column[vector * S::F32_LANES..]);
                for (power, (sum, factors)) in sums.iter_mut().zip(factors).enumerate() {
                    let entries = if POWERS && power > 0 { entries * entries } else { entries };
                    *sum = entries.mul_add(zero.constant(factors[index]), *sum);
                }
            }
        }
        for (vector, sums) in sums.into_iter().enumerate() {
            for (product, sum) in products.iter_mut().zip(sums) {
                product.set(first + vector * S::F32_LANES, sum);
            }
        }
    }
}

/// Two vectors of zeros.
pub(super) fn pair(len: usize) -> [Padded; 2] {
    [Padded::filled(len, 0.0), Padded::filled(len, 0.0)]
}
