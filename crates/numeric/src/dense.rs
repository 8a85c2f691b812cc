//! Dense matrix products: a safe wrapper of the `gemm` crate, which picks its instruction set at run time.

use std::ops::Range;

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::{View, ViewMut};

/// `f32` or `f64`.
#[doc(hidden)]
pub trait Float: nalgebra::RealField + Copy + sealed::Sealed {}

impl Float for f32 {}
impl Float for f64 {}

mod sealed {
    use super::{View, ViewMut};

    /// Not generic, so that `gemm` is compiled here and not again in every crate that multiplies.
    pub trait Sealed: Sized {
        fn gemm(out: ViewMut<'_, Self>, keep: Self, scale: Self, left: View<'_, Self>, right: View<'_, Self>);
    }

    impl Sealed for f32 {
        fn gemm(out: ViewMut<'_, f32>, keep: f32, scale: f32, left: View<'_, f32>, right: View<'_, f32>) {
            super::checked_gemm(out, keep, scale, left, right);
        }
    }

    impl Sealed for f64 {
        fn gemm(out: ViewMut<'_, f64>, keep: f64, scale: f64, left: View<'_, f64>, right: View<'_, f64>) {
            super::checked_gemm(out, keep, scale, left, right);
        }
    }
}

#[allow(unsafe_code, reason = "the kernels of gemm take raw pointers")]
fn checked_gemm<T: Float>(out: ViewMut<'_, T>, keep: T, scale: T, left: View<'_, T>, right: View<'_, T>) {
    let ((rows, columns), depth) = (out.shape(), left.shape().1);
    assert_eq!((left.shape(), right.shape()), ((rows, depth), (depth, columns)), "shapes of a matrix product");
    // SAFETY: each view was checked, when made, to lie inside its slice, and the shapes agree. No two entries of
    // `out` overlap, and it is borrowed mutably, so it overlaps neither input. `T` is f32 or f64.
    unsafe {
        gemm::gemm(
            rows,
            columns,
            depth,
            out.data.as_mut_ptr(),
            out.layout.column_stride as isize,
            out.layout.row_stride as isize,
            keep != T::zero(),
            left.data.as_ptr(),
            left.layout.column_stride as isize,
            left.layout.row_stride as isize,
            right.data.as_ptr(),
            right.layout.column_stride as isize,
            right.layout.row_stride as isize,
            keep,
            scale,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

/// `out = keep · out + scale · left · right`, on this thread. With `keep` zero, `out` is not read.
#[doc(hidden)]
pub fn multiply_scaled<'a, T: Float>(
    out: impl Into<ViewMut<'a, T>>,
    keep: T,
    scale: T,
    left: impl Into<View<'a, T>>,
    right: impl Into<View<'a, T>>,
) {
    T::gemm(out.into(), keep, scale, left.into(), right.into());
}

/// `out = left · right`, on this thread.
///
/// ```
/// use cellmosaic_numeric::{View, ViewMut, multiply};
///
/// let (row, mut outer) = ([1.0_f32, 2.0], [0.0; 4]);
/// let row = View::by_rows(&row, 1, 2);
/// multiply(ViewMut::by_rows(&mut outer, 2, 2), row.t(), row);
/// assert_eq!(outer, [1.0, 2.0, 2.0, 4.0]);
/// ```
#[doc(hidden)]
pub fn multiply<'a, T: Float>(
    out: impl Into<ViewMut<'a, T>>,
    left: impl Into<View<'a, T>>,
    right: impl Into<View<'a, T>>,
) {
    multiply_scaled(out, T::zero(), T::one(), left, right);
}

/// `out += left · right`, on this thread.
#[doc(hidden)]
pub fn multiply_add<'a, T: Float>(
    out: impl Into<ViewMut<'a, T>>,
    left: impl Into<View<'a, T>>,
    right: impl Into<View<'a, T>>,
) {
    multiply_scaled(out, T::one(), T::one(), left, right);
}

/// `left · right`, on all cores.
pub fn product<'a, T: Float>(left: impl Into<View<'a, T>>, right: impl Into<View<'a, T>>) -> DMatrix<T> {
    let (left, right) = (left.into(), right.into());
    let ((rows, depth), columns) = (left.shape(), right.shape().1);
    assert_eq!(depth, right.shape().0, "inner sizes of a matrix product");
    let serial = |left: View<'_, T>, right: View<'_, T>| {
        let mut out = DMatrix::zeros(left.shape().0, right.shape().1);
        multiply(&mut out, left, right);
        out
    };
    let tiles = tiles(rows.max(columns).max(depth), rows.saturating_mul(columns).saturating_mul(depth));
    if tiles.len() < 2 {
        return serial(left, right);
    }
    let mut out = DMatrix::zeros(rows, columns);
    if columns >= rows.max(depth) {
        out.as_mut_slice().par_chunks_mut(rows * tiles[0].len()).zip(tiles).for_each(|(chunk, tile)| {
            multiply(ViewMut::by_columns(chunk, rows, tile.len()), left, right.columns(tile));
        });
    } else if rows >= depth {
        let parts: Vec<_> = tiles.par_iter().map(|tile| serial(left.rows(tile.clone()), right)).collect();
        tiles.iter().zip(&parts).for_each(|(tile, part)| out.rows_mut(tile.start, tile.len()).copy_from(part));
    } else {
        let part = |tile: Range<usize>| serial(left.columns(tile.clone()), right.rows(tile));
        tiles.into_par_iter().map(part).collect::<Vec<_>>().iter().for_each(|part| out += part);
    }
    out
}

/// The Gram matrix `matrixᵀ · matrix`, exactly symmetric, on all cores.
pub fn gram<'a, T: Float>(matrix: impl Into<View<'a, T>>) -> DMatrix<T> {
    let matrix = matrix.into();
    let mut gram = product(matrix.t(), matrix);
    gram.fill_upper_triangle_with_lower_triangle();
    gram
}

/// Cuts the longest side of a product into pieces that depend on its shape alone, never on the threads.
fn tiles(len: usize, multiplications: usize) -> Vec<Range<usize>> {
    const LEAST_WORK: usize = 1 << 20;
    const LEAST_LEN: usize = 192;
    const MOST_TILES: usize = 64;
    let count = (multiplications / LEAST_WORK).min(len / LEAST_LEN).clamp(1, MOST_TILES);
    let step = len.div_ceil(count).max(1).next_multiple_of(16);
    (0..len).step_by(step).map(|start| start..len.min(start + step)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{on_threads, uniform};

    #[test]
    fn products_of_every_shape_match_nalgebra_on_any_threads() {
        let shapes = [
            (3, 4, 5),
            (1, 9, 1),
            (7, 1, 7),
            (4, 0, 3),
            (0, 2, 2),
            (3000, 40, 30),
            (30, 3000, 40),
            (9, 1300, 5),
            (40, 30, 3000),
        ];
        for (rows, depth, columns) in shapes {
            let (left, right) = (uniform(rows, depth, 1), uniform(depth, columns, 2));
            let found = on_threads(3, || product(&left, &right));
            assert!((&found - &left * &right).norm() < 1e-9, "{rows} {depth} {columns}");
            assert_eq!(found, on_threads(1, || product(&left, &right)));
        }
    }

    #[test]
    fn views_transpose_slice_and_accumulate() {
        let (left, right) = (uniform(9, 6, 1).cast::<f32>(), uniform(9, 5, 2).cast::<f32>());
        let mut out = DMatrix::from_element(8, 5, 1.0_f32);
        multiply_scaled(ViewMut::from(&mut out).rows(1..5), 2.0, 3.0, View::from(&left).columns(2..6).t(), &right);
        let expected = (left.columns(2, 4).transpose() * &right * 3.0).add_scalar(2.0);
        assert!((out.rows(1, 4) - expected).amax() < 1e-5);
        assert_eq!(out.row(0).sum() + out.row(5).sum(), 10.0);
    }

    #[test]
    #[should_panic(expected = "does not fit")]
    fn a_view_cannot_outrun_its_slice() {
        View::strided(&[0.0; 6], 2, 3, 4, 1);
    }

    #[test]
    #[should_panic(expected = "overlap")]
    fn written_entries_cannot_overlap() {
        ViewMut::strided(&mut [0.0; 6], 2, 3, 2, 1);
    }
}
