//! The one hot loop: the gradient of a Poisson mixture over the non-zeros.

use cellmosaic_numeric::simd::{Lanes, Simd, WithSimd, dispatch};

use crate::rows::Rows;

/// Added to a mean before dividing by it.
pub(crate) const LEAST_MEAN: f32 = 1e-20;
/// Non-zeros whose sums overlap.
const GROUP: usize = 4;
/// The rows of a block hold about this many values, so that they stay in the first-level cache.
const BLOCK_VALUES: usize = 4096;
const LONGEST_BLOCK: usize = 96;
/// The vectors of the gradient that are kept in registers at once.
const PANEL: usize = 8;

/// The non-zeros of one row or column of the counts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entries {
    pub(crate) indices: Vec<u32>,
    pub(crate) values: Vec<f32>,
}

impl Entries {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, f32)> + Clone + '_ {
        self.indices.iter().map(|&index| index as usize).zip(self.values.iter().copied())
    }

    #[inline]
    pub(crate) fn push(&mut self, index: usize, value: f32) {
        self.indices.push(index as u32);
        self.values.push(value);
    }

    /// Becomes the weighted shares of `counts`, and returns their weighted total. Genes past the last weight are left out.
    pub(crate) fn set_shares(&mut self, counts: impl Iterator<Item = (usize, f32)>, gene_weights: &[f32]) -> f32 {
        let (room, last) = (counts.size_hint().1.unwrap_or(gene_weights.len()), gene_weights.len() - 1);
        self.indices.resize(room, 0);
        self.values.resize(room, 0.0);
        let (indices, values) = (&mut self.indices[..room], &mut self.values[..room]);
        let (len, total) = counts.fold((0, 0.0), |(len, total), (gene, count)| {
            // No branch: which genes are left out cannot be predicted.
            let value = count * gene_weights[gene.min(last)] * f32::from(u8::from(gene <= last));
            (indices[len], values[len]) = (gene as u32, value);
            (len + usize::from(value > 0.0), total + value)
        });
        self.indices.truncate(len);
        self.values.truncate(len);
        let total = f32::max(total, LEAST_MEAN);
        self.values.iter_mut().for_each(|value| *value *= total.recip());
        total
    }
}

/// Writes `means[i] = table[i] · weights` for each entry, and `gradient = Σ table[i] · value[i] / means[i]`.
///
/// With a spot's counts and genes × states, this is the spot's gradient; with a gene's counts and spots × states,
/// the gene's. `weights` and `gradient` are padded rows.
pub(crate) fn sweep(table: &Rows, entries: &Entries, weights: &[f32], gradient: &mut [f32], means: &mut Vec<f32>) {
    means.resize(entries.indices.len(), 0.0);
    gradient.fill(0.0);
    add_gradient(table, &entries.indices, &entries.values, weights, gradient, means);
}

/// As [`sweep`], for some of the entries, adding to `gradient`.
pub(crate) fn add_gradient(
    table: &Rows,
    indices: &[u32],
    values: &[f32],
    weights: &[f32],
    gradient: &mut [f32],
    means: &mut [f32],
) {
    dispatch(Sweep { table, indices, values, weights, gradient, means });
}

struct Sweep<'a> {
    table: &'a Rows,
    indices: &'a [u32],
    values: &'a [f32],
    weights: &'a [f32],
    gradient: &'a mut [f32],
    means: &'a mut [f32],
}

impl WithSimd for Sweep<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (table, stride) = (self.table.values(), self.table.stride());
        let (block, mut ratios) =
            ((BLOCK_VALUES / stride).clamp(GROUP, LONGEST_BLOCK) / GROUP * GROUP, [0.0; LONGEST_BLOCK]);
        let blocks = self.indices.chunks(block).zip(self.values.chunks(block));
        // Three short loops over a block keep the processor busier than one long chain for each entry.
        for ((indices, values), means) in blocks.zip(self.means.chunks_mut(block)) {
            match stride / S::F32_LANES {
                // A width known when compiling unrolls the loop and keeps the weights in registers.
                1 => find_means(simd, table, &self.weights[..S::F32_LANES], indices, means),
                2 => find_means(simd, table, &self.weights[..2 * S::F32_LANES], indices, means),
                3 => find_means(simd, table, &self.weights[..3 * S::F32_LANES], indices, means),
                4 => find_means(simd, table, &self.weights[..4 * S::F32_LANES], indices, means),
                5 => find_means(simd, table, &self.weights[..5 * S::F32_LANES], indices, means),
                6 => find_means(simd, table, &self.weights[..6 * S::F32_LANES], indices, means),
                7 => find_means(simd, table, &self.weights[..7 * S::F32_LANES], indices, means),
                _ => find_means(simd, table, &self.weights[..stride], indices, means),
            }
            for ((ratio, value), mean) in ratios.iter_mut().zip(values).zip(&*means) {
                *ratio = value / (mean + LEAST_MEAN);
            }
            for (index, panel) in self.gradient[..stride].chunks_mut(PANEL * S::F32_LANES).enumerate() {
                let rows = (&table[index * PANEL * S::F32_LANES..], stride);
                match panel.len() / S::F32_LANES {
                    1 => add_rows::<S, 1>(simd, rows, indices, &ratios, panel),
                    2 => add_rows::<S, 2>(simd, rows, indices, &ratios, panel),
                    3 => add_rows::<S, 3>(simd, rows, indices, &ratios, panel),
                    4 => add_rows::<S, 4>(simd, rows, indices, &ratios, panel),
                    5 => add_rows::<S, 5>(simd, rows, indices, &ratios, panel),
                    6 => add_rows::<S, 6>(simd, rows, indices, &ratios, panel),
                    7 => add_rows::<S, 7>(simd, rows, indices, &ratios, panel),
                    _ => add_rows::<S, PANEL>(simd, rows, indices, &ratios, panel),
                }
            }
        }
    }
}

#[inline(always)]
fn find_means<S: Simd>(simd: S, table: &[f32], weights: &[f32], indices: &[u32], means: &mut [f32]) {
    let ((groups, rest), (group_means, rest_means)) = (indices.as_chunks::<GROUP>(), means.as_chunks_mut::<GROUP>());
    for (indices, means) in groups.iter().zip(group_means) {
        *means = dot_rows(simd, table, weights, indices);
    }
    for (&index, mean) in rest.iter().zip(rest_means) {
        [*mean] = dot_rows(simd, table, weights, &[index]);
    }
}

#[inline(always)]
fn dot_rows<S: Simd, const N: usize>(simd: S, table: &[f32], weights: &[f32], indices: &[u32; N]) -> [f32; N] {
    let stride = weights.len();
    let (mut rows, mut sums, mut means) = ([weights; N], [Lanes::splat(simd, 0.0); N], [0.0; N]);
    for entry in 0..N {
        let start = indices[entry] as usize * stride;
        rows[entry] = &table[start..start + stride];
    }
    for vector in 0..stride / S::F32_LANES {
        let at = vector * S::F32_LANES;
        let weights = Lanes::load(simd, &weights[at..]);
        for entry in 0..N {
            sums[entry] = Lanes::load(simd, &rows[entry][at..]).mul_add(weights, sums[entry]);
        }
    }
    for entry in 0..N {
        means[entry] = sums[entry].sum();
    }
    means
}

/// Adds the first `N` vectors of each row, times its ratio, to `panel`.
#[inline(always)]
fn add_rows<S: Simd, const N: usize>(
    simd: S,
    (table, stride): (&[f32], usize),
    indices: &[u32],
    ratios: &[f32],
    panel: &mut [f32],
) {
    let mut sums = [Lanes::splat(simd, 0.0); N];
    for (&index, &ratio) in indices.iter().zip(ratios) {
        let (start, ratio) = (index as usize * stride, Lanes::splat(simd, ratio));
        let row = &table[start..start + N * S::F32_LANES];
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum = Lanes::load(simd, &row[vector * S::F32_LANES..]).mul_add(ratio, *sum);
        }
    }
    for (vector, sum) in sums.into_iter().enumerate() {
        sum.add_to(&mut panel[vector * S::F32_LANES..]);
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn table(genes: usize, width: usize) -> Rows {
        let entry = |gene: usize, state: usize| 0.05 + ((gene * 37 + state * 11 + gene * state) % 17) as f32;
        let totals: Vec<f32> = (0..width).map(|state| (0..genes).map(|gene| entry(gene, state)).sum()).collect();
        Rows::build(genes, width, |gene, row| {
            row.iter_mut().enumerate().for_each(|(state, value)| *value = entry(gene, state) / totals[state]);
        })
    }

    pub(crate) fn row(values: &[f32]) -> Vec<f32> {
        Rows::build(1, values.len(), |_, row| row.copy_from_slice(values)).values().to_vec()
    }

    #[test]
    fn the_sweep_matches_plain_loops_at_every_width_and_length() {
        for (width, len) in (1..150).step_by(3).zip([0, 1, 3, 4, 7, 101].into_iter().cycle()) {
            let (table, mut entries) = (table(400, width), Entries::default());
            (0..len).for_each(|entry| entries.push(3 * entry + 1, 1.0 + entry as f32));
            let weights = row(&Vec::from_iter((0..width).map(|state| 1.0 / (1 + state) as f32)));
            let (mut gradient, mut means) = (vec![9.0; weights.len()], Vec::new());
            sweep(&table, &entries, &weights, &mut gradient, &mut means);
            let mut expected = vec![0.0; width];
            for ((gene, count), found) in entries.iter().zip(means) {
                let mean: f32 = table.row(gene).iter().zip(&weights).map(|(rate, weight)| rate * weight).sum();
                // Only the order of single-precision sums differs.
                assert!((found / mean - 1.0).abs() < 1e-5);
                expected.iter_mut().zip(table.row(gene)).for_each(|(sum, rate)| *sum += rate * count / mean);
            }
            assert!(gradient.iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= 1e-5 * expected));
        }
    }
}
