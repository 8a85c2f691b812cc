//! A dense matrix laid out for many small regressions on it.

use std::sync::OnceLock;

use cellmosaic_numeric::simd::{Lanes, MOST_LANES, Simd, WithSimd, dispatch};
use cellmosaic_numeric::{dot, vectorized};
use nalgebra::DMatrix;

/// Rows that are worked on together, so that the backward product finds them still in the cache.
pub(crate) const BLOCK: usize = 256;
/// Columns that share one sweep over the rows.
const GROUP: usize = 4;
/// The Gram kernel keeps this many × [`GROUP`] sums in registers, over this many rows.
const WEIGHTED: usize = 3;
const GRAM_ROWS: usize = 512;
/// With this many columns it pays to pass over the rows of weight zero, such as censored genes, if most are.
const WIDE: usize = 20;
/// Up to this many columns, a Gram matrix is a few plain products, and setting the kernel up would cost more.
const NARROW: usize = 2;
/// The share added to the diagonal of a Gram matrix. It is well above single-precision rounding, and makes identical
/// columns move together.
const RIDGE: f64 = 2e-6;

/// A rows × columns matrix, with a single-precision copy for Gram matrices.
pub(crate) struct Design {
    values: DMatrix<f64>,
    /// The transpose, which is made when rows are first passed over.
    by_rows: OnceLock<DMatrix<f64>>,
    /// Each column over its largest entry, padded with zeros to whole vectors.
    single: Vec<Vec<f32>>,
    largest: Vec<f64>,
    /// The first column that equals each in single precision, which is itself unless it has a twin.
    firsts: Vec<usize>,
    all: Vec<usize>,
}

impl Design {
    pub(crate) fn new(values: DMatrix<f64>) -> Self {
        let largest: Vec<f64> = values.column_iter().map(|column| column.amax().max(f64::MIN_POSITIVE)).collect();
        let single = values.column_iter().zip(&largest).map(|(column, &largest)| padded(column.as_slice(), largest));
        let single: Vec<Vec<f32>> = single.collect();
        let first = |own| single.iter().position(|other| other == own).unwrap_or(0);
        let (firsts, all) = (single.iter().map(first).collect(), (0..values.ncols()).collect());
        Self { values, by_rows: OnceLock::new(), single, largest, firsts, all }
    }

    /// The design of these rows alone.
    pub(crate) fn select_rows(&self, rows: &[usize]) -> Self {
        let (by_rows, width) = (self.by_rows(), self.all.len());
        let mut values = vec![0.0; rows.len() * width];
        for (place, &row) in rows.iter().enumerate() {
            let own = &by_rows[row * width..][..width];
            values[place..].iter_mut().step_by(rows.len()).zip(own).for_each(|(value, own)| *value = *own);
        }
        let single = values.chunks(rows.len()).zip(&self.largest).map(|(column, &largest)| padded(column, largest));
        Self {
            single: single.collect(),
            values: DMatrix::from_vec(rows.len(), width, values),
            by_rows: OnceLock::new(),
            largest: self.largest.clone(),
            firsts: self.firsts.clone(),
            all: self.all.clone(),
        }
    }

    fn by_rows(&self) -> &[f64] {
        self.by_rows.get_or_init(|| self.values.transpose()).as_slice()
    }

    pub(crate) fn values(&self) -> &DMatrix<f64> {
        &self.values
    }

    pub(crate) fn n_rows(&self) -> usize {
        self.values.nrows()
    }

    /// The index of every column.
    pub(crate) fn all(&self) -> &[usize] {
        &self.all
    }

    #[inline(always)]
    fn part(&self, column: usize, start: usize, len: usize) -> &[f64] {
        &self.values.as_slice()[column * self.n_rows() + start..][..len]
    }

    /// The whole matrix times `weights`.
    pub(crate) fn means(&self, weights: &[f64]) -> Vec<f64> {
        let mut means = vec![0.0; self.n_rows()];
        self.times(&self.all, weights, 0, &mut means);
        means
    }

    /// The whole transpose times `derivatives`.
    pub(crate) fn transposed(&self, derivatives: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.all.len()];
        self.add_transposed(&self.all, 0, derivatives, &mut sums);
        sums
    }

    /// Writes the weighted sum of `columns`, for the rows from `start`. A weight of zero costs nothing.
    pub(crate) fn times(&self, columns: &[usize], weights: &[f64], start: usize, means: &mut [f64]) {
        let len = means.len();
        let terms = columns.iter().zip(weights).filter(|(_, weight)| **weight != 0.0);
        means.fill(0.0);
        add_weighted(terms.map(|(&column, &weight)| (self.part(column, start, len), weight)), means);
    }

    /// Adds to `sums` the product of each of `columns` with `derivatives`, for the rows from `start`.
    pub(crate) fn add_transposed(&self, columns: &[usize], start: usize, derivatives: &[f64], sums: &mut [f64]) {
        match few_non_zero(derivatives, columns.len()).filter(|_| columns == self.all) {
            Some(rows) => {
                let (by_rows, width) = (self.by_rows(), columns.len());
                add_weighted(
                    rows.iter().map(|&row| (&by_rows[(start + row) * width..][..width], derivatives[row])),
                    sums,
                );
            }
            None => dispatch(Transposed { design: self, columns, start, derivatives, sums }),
        }
    }

    /// The whole symmetric matrix Xᵀ diag(`weights`) X on `columns`, to single precision and with a small ridge.
    pub(crate) fn gram(&self, columns: &[usize], weights: &[f64]) -> Vec<f64> {
        let size = columns.len();
        if size <= NARROW {
            return self.narrow_gram(columns, weights);
        }
        let unit = weights
            .iter()
            .fold(f64::MIN_POSITIVE, |unit, weight| if weight.abs() > unit { weight.abs() } else { unit });
        let (mut lower, mut gram) = (vec![0.0; size * size], vec![0.0; size * size]);
        let parts = Vec::from_iter(columns.iter().map(|&column| self.single[column].as_slice()));
        match few_non_zero(weights, size) {
            Some(rows) => {
                let mut packed = vec![[0.0; GRAM_ROWS]; size];
                for rows in rows.chunks(GRAM_ROWS) {
                    for (packed, part) in packed.iter_mut().zip(&parts) {
                        packed.iter_mut().zip(rows).for_each(|(value, &row)| *value = part[row]);
                    }
                    let weights = padded(&Vec::from_iter(rows.iter().map(|&row| weights[row])), unit);
                    let parts = Vec::from_iter(packed.iter().map(|part| part.as_slice()));
                    dispatch(Gram { parts: &parts, weights: &weights, lower: &mut lower });
                }
            }
            None => dispatch(Gram { parts: &parts, weights: &padded(weights, unit), lower: &mut lower }),
        }
        // Twins read the same entries. Their own differ by rounding, which the ridge would magnify into unequal shares.
        let source = |&own: &usize| columns.iter().take_while(|&&other| self.firsts[other] != self.firsts[own]).count();
        let sources: Vec<usize> = columns.iter().map(source).collect();
        for row in 0..size {
            for column in 0..=row {
                let (later, earlier) = (sources[row].max(sources[column]), sources[row].min(sources[column]));
                let entry =
                    lower[later * size + earlier] * unit * self.largest[columns[row]] * self.largest[columns[column]];
                (gram[row * size + column], gram[column * size + row]) = (entry, entry);
            }
            gram[row * (size + 1)] *= 1.0 + RIDGE;
        }
        gram
    }

    fn narrow_gram(&self, columns: &[usize], weights: &[f64]) -> Vec<f64> {
        let size = columns.len();
        let (mut gram, mut weighted) = (vec![0.0; size * size], [0.0; BLOCK]);
        for (start, weights) in (0..).step_by(BLOCK).zip(weights.chunks(BLOCK)) {
            let part = |place: usize| self.part(columns[place], start, weights.len());
            for row in 0..size {
                weighted.iter_mut().zip(part(row)).zip(weights).for_each(|((to, value), weight)| *to = value * weight);
                (0..=row).for_each(|column| gram[row * size + column] += dot(part(column), &weighted[..weights.len()]));
            }
        }
        for row in 0..size {
            (0..row).for_each(|column| gram[column * size + row] = gram[row * size + column]);
            gram[row * (size + 1)] *= 1.0 + RIDGE;
        }
        gram
    }
}

/// Where `weights` are not zero, if it pays to visit only those rows of `n_columns` columns.
fn few_non_zero(weights: &[f64], n_columns: usize) -> Option<Vec<usize>> {
    if n_columns < WIDE {
        return None;
    }
    let (mut rows, mut count) = (vec![0; weights.len()], 0);
    for (row, &weight) in weights.iter().enumerate() {
        rows[count] = row;
        count += usize::from(weight != 0.0);
    }
    rows.truncate(count);
    (2 * count < weights.len()).then_some(rows)
}

/// Adds each vector times its weight to `sums`, four at a time.
#[inline(always)]
fn add_weighted<'a>(mut terms: impl Iterator<Item = (&'a [f64], f64)>, sums: &mut [f64]) {
    vectorized(
        #[inline(always)]
        || {
            let len = sums.len();
            while let Some(first) = terms.next() {
                let mut next = || terms.next().unwrap_or((first.0, 0.0));
                let group = [first, next(), next(), next()];
                let (a, b, c, d) = (&group[0].0[..len], &group[1].0[..len], &group[2].0[..len], &group[3].0[..len]);
                for at in 0..len {
                    sums[at] += (group[0].1 * a[at] + group[1].1 * b[at]) + (group[2].1 * c[at] + group[3].1 * d[at]);
                }
            }
        },
    );
}

fn padded(values: &[f64], unit: f64) -> Vec<f32> {
    let (mut single, factor) = (vec![0.0; values.len().next_multiple_of(MOST_LANES)], unit.recip());
    single.iter_mut().zip(values).for_each(|(single, value)| *single = (value * factor) as f32);
    single
}

struct Transposed<'a> {
    design: &'a Design,
    columns: &'a [usize],
    start: usize,
    derivatives: &'a [f64],
    sums: &'a mut [f64],
}

impl WithSimd for Transposed<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (derivatives, last_derivatives) = S::as_simd_f64s(self.derivatives);
        for (columns, sums) in self.columns.chunks(GROUP).zip(self.sums.chunks_mut(GROUP)) {
            let mut parts = [(derivatives, last_derivatives); GROUP];
            for (part, &column) in parts.iter_mut().zip(columns) {
                *part = S::as_simd_f64s(self.design.part(column, self.start, self.derivatives.len()));
            }
            let mut totals = [simd.splat_f64s(0.0); GROUP];
            for (row, &derivative) in derivatives.iter().enumerate() {
                for (total, part) in totals.iter_mut().zip(&parts) {
                    *total = simd.mul_add_e_f64s(derivative, part.0[row], *total);
                }
            }
            for ((sum, total), part) in sums.iter_mut().zip(totals).zip(parts) {
                *sum += simd.reduce_sum_f64s(total) + dot(part.1, last_derivatives);
            }
        }
    }
}

struct Gram<'a> {
    parts: &'a [&'a [f32]],
    weights: &'a [f32],
    lower: &'a mut [f64],
}

impl WithSimd for Gram<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let size = self.parts.len();
        let mut weighted = [[0.0; GRAM_ROWS]; WEIGHTED];
        for (start, weights) in (0..).step_by(GRAM_ROWS).zip(self.weights.chunks(GRAM_ROWS)) {
            let part = |place: usize| &self.parts[place.min(size - 1)][start..][..weights.len()];
            for first_row in (0..size).step_by(WEIGHTED) {
                for (offset, weighted) in weighted.iter_mut().enumerate() {
                    for ((product, value), weight) in weighted.iter_mut().zip(part(first_row + offset)).zip(weights) {
                        *product = value * weight;
                    }
                }
                for first_column in (0..size.min(first_row + WEIGHTED)).step_by(GROUP) {
                    let parts =
                        [part(first_column), part(first_column + 1), part(first_column + 2), part(first_column + 3)];
                    let sums = tile(simd, &weighted, parts);
                    for (row, sums) in (first_row..size).zip(sums) {
                        for (column, sum) in (first_column..=row).zip(sums) {
                            self.lower[row * size + column] += f64::from(sum);
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn tile<'a, S: Simd>(
    simd: S,
    weighted: &'a [[f32; GRAM_ROWS]; WEIGHTED],
    parts: [&'a [f32]; GROUP],
) -> [[f32; GROUP]; WEIGHTED] {
    let mut sums = [[Lanes::splat(simd, 0.0); GROUP]; WEIGHTED];
    let vectors = |values: &'a [f32]| values.chunks_exact(S::F32_LANES);
    let (a, b, c, d) = (vectors(parts[0]), vectors(parts[1]), vectors(parts[2]), vectors(parts[3]));
    let (first, second, third) = (vectors(&weighted[0]), vectors(&weighted[1]), vectors(&weighted[2]));
    for ((((a, b), c), d), ((first, second), third)) in a.zip(b).zip(c).zip(d).zip(first.zip(second).zip(third)) {
        let rows = [Lanes::load(simd, first), Lanes::load(simd, second), Lanes::load(simd, third)];
        for (column, values) in [a, b, c, d].into_iter().enumerate() {
            let values = Lanes::load(simd, values);
            for row in 0..WEIGHTED {
                sums[row][column] = rows[row].mul_add(values, sums[row][column]);
            }
        }
    }
    let mut totals = [[0.0; GROUP]; WEIGHTED];
    for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *total = sum.sum();
    }
    totals
}

#[cfg(test)]
mod tests {
    use nalgebra::DVector;

    use super::*;

    #[test]
    fn kernels_equal_plain_products_on_odd_shapes() {
        for (rows, columns) in [(1, 1), (7, 2), (33, 5), (600, 13), (1025, 7), (1700, 23)] {
            let values = DMatrix::from_fn(rows, columns, |row, column| ((row * 7 + column * 13) % 11 + column) as f64);
            let by_row =
                DVector::from_fn(rows, |row, _| f64::from(columns < WIDE || row % 3 == 0) * (1.0 + (row % 5) as f64));
            let by_column = DVector::from_fn(columns, |column, _| (column % 3) as f64);
            let design = Design::new(values.clone());
            assert_eq!(design.means(by_column.as_slice()), (&values * by_column).as_slice());
            assert_eq!(design.transposed(by_row.as_slice()), values.tr_mul(&by_row).as_slice());

            let backwards = Vec::from_iter((0..columns).rev());
            let chosen = values.select_columns(&backwards);
            let expected = chosen.tr_mul(&(DMatrix::from_diagonal(&by_row) * &chosen));
            for (found, expected) in design.gram(&backwards, by_row.as_slice()).iter().zip(&expected) {
                assert!((found - expected).abs() <= 2.0 * RIDGE * expected, "{found} {expected}");
            }
        }
    }
}
