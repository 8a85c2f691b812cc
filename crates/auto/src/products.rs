//! The two products of some rows of a table with a vector, from which every sweep over non-zeros is made.

use cellmosaic_numeric::simd::{Lanes, Simd};

/// The vectors of a row that are kept in registers at once.
pub(crate) const STRIP: usize = 8;

/// The rows at `indices` of a table that is stored by row. Rows may be read in any whole number of vectors.
#[derive(Clone, Copy)]
pub(crate) struct Selected<'a> {
    pub(crate) table: &'a [f32],
    /// Narrow, which spares a test for overflow at each row.
    pub(crate) stride: u32,
    pub(crate) indices: &'a [u32],
}

/// Calls a method with the vectors in `len` values as a constant, which unrolls its loops.
macro_rules! with_width {
    ($len:expr, $rows:ident . $method:ident $arguments:tt) => {
        match $len / S::F32_LANES {
            1 => $rows.$method::<S, 1> $arguments,
            2 => $rows.$method::<S, 2> $arguments,
            3 => $rows.$method::<S, 3> $arguments,
            4 => $rows.$method::<S, 4> $arguments,
            5 => $rows.$method::<S, 5> $arguments,
            6 => $rows.$method::<S, 6> $arguments,
            7 => $rows.$method::<S, 7> $arguments,
            _ => $rows.$method::<S, STRIP> $arguments,
        }
    };
}

/// The length of strips that split `len` values, a whole number of vectors, about evenly.
#[inline(always)]
fn strip_len<S: Simd>(len: usize) -> usize {
    let vectors = len / S::F32_LANES;
    S::F32_LANES * if vectors <= STRIP { STRIP } else { vectors.div_ceil(vectors.div_ceil(STRIP)) }
}

impl Selected<'_> {
    /// Adds each row's inner product with `vector` to its entry of `sums`, which is padded to whole vectors.
    #[inline(always)]
    pub(crate) fn add_inner_products<S: Simd>(self, simd: S, vector: &[f32], sums: &mut [f32]) {
        let len = strip_len::<S>(vector.len());
        for (index, strip) in vector.chunks(len).enumerate() {
            let rows = Self { table: &self.table[index * len..], ..self };
            with_width!(strip.len(), rows.inner_products_in_strip(simd, strip, sums));
        }
    }

    /// Adds each row, times its entry of `factors`, to `sums`.
    #[inline(always)]
    pub(crate) fn add_multiples<S: Simd>(self, simd: S, factors: &[f32], sums: &mut [f32]) {
        let len = strip_len::<S>(sums.len());
        for (index, strip) in sums.chunks_mut(len).enumerate() {
            let rows = Self { table: &self.table[index * len..], ..self };
            with_width!(strip.len(), rows.multiples_in_strip(simd, factors, strip));
        }
    }

    #[inline(always)]
    fn row<S: Simd, const N: usize>(self, simd: S, index: u32) -> [Lanes<S>; N] {
        let start = index as usize * self.stride as usize;
        vectors(simd, &self.table[start..start + N * S::F32_LANES])
    }

    #[inline(always)]
    fn inner_products_in_strip<S: Simd, const N: usize>(self, simd: S, vector: &[f32], sums: &mut [f32]) {
        let vector: [_; N] = vectors(simd, vector);
        for (indices, sums) in self.indices.chunks(S::F32_LANES).zip(sums.chunks_exact_mut(S::F32_LANES)) {
            Lanes::sums(
                #[inline(always)]
                |entry| {
                    let Some(&index) = indices.get(entry) else { return Lanes::splat(simd, 0.0) };
                    let row: [_; N] = self.row(simd, index);
                    let mut sum = row[0] * vector[0];
                    for at in 1..N {
                        sum = row[at].mul_add(vector[at], sum);
                    }
                    sum
                },
            )
            .add_to(sums);
        }
    }

    #[inline(always)]
    fn multiples_in_strip<S: Simd, const N: usize>(self, simd: S, factors: &[f32], sums: &mut [f32]) {
        // Several sets of partial sums hide the latency of each multiply-add.
        let sets = const { [4, 4, 3, 2, 2, 2, 1, 1][N - 1] };
        let mut partial = [[Lanes::splat(simd, 0.0); N]; 4];
        let (indices, factors) = (self.indices.chunks_exact(sets), factors[..self.indices.len()].chunks_exact(sets));
        for (&index, &factor) in indices.remainder().iter().zip(factors.remainder()) {
            add_multiple(self.row(simd, index), factor, &mut partial[0]);
        }
        for (indices, factors) in indices.zip(factors) {
            for set in 0..sets {
                add_multiple(self.row(simd, indices[set]), factors[set], &mut partial[set]);
            }
        }
        for at in 0..N {
            let mut sum = partial[0][at];
            for set in &partial[1..sets] {
                sum += set[at];
            }
            sum.add_to(&mut sums[at * S::F32_LANES..]);
        }
    }
}

#[inline(always)]
fn vectors<S: Simd, const N: usize>(simd: S, values: &[f32]) -> [Lanes<S>; N] {
    let mut vectors = [Lanes::splat(simd, 0.0); N];
    for (at, vector) in vectors.iter_mut().enumerate() {
        *vector = Lanes::load(simd, &values[at * S::F32_LANES..]);
    }
    vectors
}

#[inline(always)]
fn add_multiple<S: Simd, const N: usize>(row: [Lanes<S>; N], factor: f32, sums: &mut [Lanes<S>; N]) {
    for at in 0..N {
        sums[at] = row[at].mul_add(row[at].constant(factor), sums[at]);
    }
}
