//! How often each count occurs, which is all that the Gamma functions of a likelihood depend on.

use cellmosaic_core::{Counts, Groups};
use cellmosaic_numeric::simd::{Lanes, MOST_LANES, Real, Simd, WithSimd, dispatch};
use rayon::prelude::*;

use crate::NegativeBinomial;
use crate::negative_binomial::excess_rise_at_large_size;

const SERIES_PER_TASK: usize = 512;

/// The distinct non-zero counts of each gene in each batch, and how often they occur.
///
/// A *series* is one gene in one batch; series `batch · genes + gene` is the layout of a genes × batches matrix.
/// The negative binomial's lnΓ and ψ are needed once for each distinct count, and so stay out of the loop over spots.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Histogram {
    starts: Vec<usize>,
    counts: Vec<f32>,
    frequencies: Vec<f32>,
}

impl Histogram {
    /// Tallies `counts`. Panics unless `batches` has one entry a row.
    pub fn new(counts: &Counts, batches: &Groups) -> Self {
        assert_eq!(batches.len(), counts.n_rows(), "one batch for each row");
        let mut histogram = Self { starts: vec![0], counts: Vec::new(), frequencies: Vec::new() };
        for rows in batches.members() {
            let tally_from = |first| tally(counts, &rows, first, SERIES_PER_TASK.min(counts.n_genes() - first));
            let tallies: Vec<_> =
                (0..counts.n_genes()).into_par_iter().step_by(SERIES_PER_TASK).map(tally_from).collect();
            for levels in tallies.iter().flatten() {
                histogram.counts.extend(levels.iter().map(|level| level.0));
                histogram.frequencies.extend(levels.iter().map(|level| level.1));
                histogram.starts.push(histogram.counts.len());
            }
        }
        // A vector may be loaded from the last level on.
        histogram.counts.extend([1.0; MOST_LANES]);
        histogram.frequencies.extend([0.0; MOST_LANES]);
        histogram
    }

    /// The `(count, frequency)` pairs of one series, in rising order.
    pub fn levels(&self, series: usize) -> impl Iterator<Item = (f64, f64)> + '_ {
        (self.starts[series]..self.starts[series + 1]).map(|at| (self.counts[at].into(), self.frequencies[at].into()))
    }

    /// The log likelihood if every mean equalled its count, given the size of each series.
    pub(crate) fn saturated_log_likelihood(&self, sizes: &[f32]) -> f64 {
        let of_series = |(series, &size): (usize, &f32)| -> f64 {
            let ln_pmf = |count| NegativeBinomial { mean: count, size: size.into() }.ln_pmf(count);
            self.levels(series).map(|(count, frequency)| frequency * ln_pmf(count)).sum()
        };
        sizes.par_iter().enumerate().map(of_series).collect::<Vec<_>>().iter().sum()
    }

    /// For each series with size α, the sums over its counts x of ψ(x + α) − ψ(α) − ln(1 + x/α), and of ln(1 + x/α).
    pub fn digamma_sums(&self, sizes: &[f32]) -> Vec<[f32; 2]> {
        let mut sums = vec![[0.0; 2]; sizes.len()];
        let tasks = sums.par_chunks_mut(SERIES_PER_TASK).zip(sizes.par_chunks(SERIES_PER_TASK)).enumerate();
        tasks.for_each(|(task, (sums, sizes))| {
            dispatch(DigammaSums { histogram: self, first: task * SERIES_PER_TASK, sizes, sums });
        });
        sums
    }
}

/// The levels of `len` genes from `first` on, over `rows`.
fn tally(counts: &Counts, rows: &[usize], first: usize, len: usize) -> Vec<Vec<(f32, f32)>> {
    // Nearly all counts are small whole numbers, which need no sorting.
    const SMALL: usize = 32;
    let (mut small, mut others) = (vec![[0_u32; SMALL]; len], vec![Vec::new(); len]);
    for &row in rows {
        let (genes, values) = counts.row_slices(row);
        let [start, end] = [first, first + len].map(|bound| genes.partition_point(|&gene| (gene as usize) < bound));
        for (&gene, &count) in genes[start..end].iter().zip(&values[start..end]) {
            match small[gene as usize - first].get_mut(count as usize) {
                Some(frequency) if count == count as usize as f32 => *frequency += 1,
                _ => others[gene as usize - first].push(count),
            }
        }
    }
    let levels = |(small, mut others): ([u32; SMALL], Vec<f32>)| {
        others.sort_unstable_by(f32::total_cmp);
        let small = (1..SMALL).filter(|&count| small[count] > 0).map(|count| (count as f32, small[count] as f32));
        let mut levels: Vec<_> = small.chain(others.chunk_by(f32::eq).map(|run| (run[0], run.len() as f32))).collect();
        levels.sort_unstable_by(|left, right| left.0.total_cmp(&right.0));
        levels
    };
    small.into_iter().zip(others).map(levels).collect()
}

struct DigammaSums<'a> {
    histogram: &'a Histogram,
    first: usize,
    sizes: &'a [f32],
    sums: &'a mut [[f32; 2]],
}

impl WithSimd for DigammaSums<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Histogram { starts, counts, frequencies } = self.histogram;
        let zero = Lanes::splat(simd, 0.0);
        let lane = Lanes::load(simd, &std::array::from_fn::<f32, MOST_LANES, _>(|lane| lane as f32));
        for ((sums, &size), span) in self.sums.iter_mut().zip(self.sizes).zip(starts[self.first..].windows(2)) {
            let (sizes, mut excess, mut logarithm) = (zero.constant(size), zero, zero);
            for at in (span[0]..span[1]).step_by(S::F32_LANES) {
                let count = Lanes::load(simd, &counts[at..]);
                let left = zero.constant((span[1] - at) as f32);
                let frequency = lane.if_below(left, Lanes::load(simd, &frequencies[at..]), zero);
                let rise = if size < 6.0 {
                    (count + sizes).digamma_excess() - sizes.digamma_excess()
                } else {
                    excess_rise_at_large_size(count, sizes)
                };
                excess = frequency.mul_add(rise, excess);
                logarithm = frequency.mul_add((count * size.recip()).ln_1p(), logarithm);
            }
            *sums = [excess.sum(), logarithm.sum()];
        }
    }
}
