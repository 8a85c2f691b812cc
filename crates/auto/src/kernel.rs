//! The one hot loop: the gradient of a Poisson mixture over the non-zeros.

use cellmosaic_numeric::rows::sum;
use cellmosaic_numeric::simd::{MOST_LANES, Simd, WithSimd, dispatch};

use crate::products::Selected;
use crate::rows::Rows;

/// Added to a mean before dividing by it.
pub(crate) const LEAST_MEAN: f32 = 1e-20;
/// The rows of a block hold about this many values, so that they stay in the first-level cache.
const BLOCK_VALUES: usize = 6144;
const LONGEST_BLOCK: usize = 128;

/// The non-zeros of one row or column of the counts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entries {
    pub(crate) indices: Vec<u32>,
    pub(crate) values: Vec<f32>,
}

impl Entries {
    pub(crate) fn with_capacity(len: usize) -> Self {
        Self { indices: Vec::with_capacity(len), values: Vec::with_capacity(len) }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, f32)> + Clone + '_ {
        self.indices.iter().map(|&index| index as usize).zip(self.values.iter().copied())
    }

    #[inline]
    pub(crate) fn push(&mut self, index: usize, value: f32) {
        self.indices.push(index as u32);
        self.values.push(value);
    }

    /// Becomes the non-zeros of `counts` in the first `n_genes` genes.
    pub(crate) fn set_counts(&mut self, counts: impl Iterator<Item = (usize, f32)>, n_genes: usize) {
        let room = counts.size_hint().1.unwrap_or(n_genes);
        self.indices.resize(room, 0);
        self.values.resize(room, 0.0);
        let (indices, values) = (&mut self.indices[..room], &mut self.values[..room]);
        // No branches: which genes are left out cannot be predicted.
        let len = counts.fold(0, |len, (gene, count)| {
            (indices[len], values[len]) = (gene as u32, count);
            len + usize::from((gene < n_genes) & (count > 0.0))
        });
        self.indices.truncate(len);
        self.values.truncate(len);
    }

    /// Becomes the weighted shares of `counts`, and returns their weighted total. Genes past the last weight are left out.
    pub(crate) fn set_shares(&mut self, counts: impl Iterator<Item = (usize, f32)>, gene_weights: &[f32]) -> f32 {
        self.set_counts(counts, gene_weights.len());
        self.values.iter_mut().zip(&self.indices).for_each(|(value, &gene)| *value *= gene_weights[gene as usize]);
        let total = sum(&self.values).max(LEAST_MEAN);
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
        let block = (BLOCK_VALUES / stride).clamp(MOST_LANES, LONGEST_BLOCK) / MOST_LANES * MOST_LANES;
        let blocks = self.indices.chunks(block).zip(self.values.chunks(block));
        // Three short loops over a block keep the processor busier than one long chain for each entry.
        for ((indices, values), means) in blocks.zip(self.means.chunks_mut(block)) {
            let (rows, mut ratios) = (Selected { table, stride: stride as u32, indices }, [0.0; LONGEST_BLOCK]);
            rows.add_inner_products(simd, &self.weights[..stride], &mut ratios);
            for ((ratio, value), mean) in ratios.iter_mut().zip(values).zip(means) {
                (*mean, *ratio) = (*ratio, value / (*ratio + LEAST_MEAN));
            }
            rows.add_multiples(simd, &ratios, &mut self.gradient[..stride]);
        }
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
        check_sweep(|table, entries, weights| {
            let (mut gradient, mut means) = (vec![9.0; weights.len()], Vec::new());
            sweep(table, entries, weights, &mut gradient, &mut means);
            (gradient, means)
        });
    }

    /// Checks the gradient and the means that `sweep` gives for a table, entries and weights.
    pub(crate) fn check_sweep(mut sweep: impl FnMut(&Rows, &Entries, &[f32]) -> (Vec<f32>, Vec<f32>)) {
        for (width, len) in (1..150).step_by(3).zip([0, 1, 3, 4, 7, 101, 16, 300, 145].into_iter().cycle()) {
            let (table, mut entries) = (table(1000, width), Entries::default());
            (0..len).for_each(|entry| entries.push(3 * entry + 1, 1.0 + entry as f32));
            let weights = row(&Vec::from_iter((0..width).map(|state| 1.0 / (1 + state) as f32)));
            let (gradient, means) = sweep(&table, &entries, &weights);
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
