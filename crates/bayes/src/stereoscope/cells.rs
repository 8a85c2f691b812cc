//! Stereoscope's first stage: each gene's sizes and odds in the reference, by maximum likelihood.
//!
//! Given the odds φ, the size W of a type satisfies Σ r (ψ(x + r) − ψ(r)) = ln(1 + φ) Σ r over its cells, with
//! r = L W; iterating that is an EM algorithm. The odds are right when the expected total, φ Σ r, is the one seen,
//! which bisection finds. Zeros enter only through the totals.

use cellmosaic_core::{Reference, Result, Run};
use cellmosaic_counts::pass::digamma_rise;
use cellmosaic_numeric::simd::{Formula, Precision, Real};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

const ODDS: (f64, f64) = (1e-3, 1e4);
/// Enough to find the odds to 1%.
const BISECTIONS: usize = 11;
const SWEEPS_PER_BISECTION: usize = 3;

pub(super) struct Profiles {
    /// W, genes × types.
    pub(super) sizes: DMatrix<f64>,
    /// φ.
    pub(super) odds: DVector<f64>,
}

impl Profiles {
    pub(super) fn fit(reference: &Reference, run: &Run) -> Result<Self> {
        let (counts, members) = (reference.counts(), reference.labels().members());
        let depths = counts.row_totals();
        let type_depths: Vec<f64> = members.iter().map(|cells| cells.iter().map(|&cell| depths[cell]).sum()).collect();
        let mut genes = vec![Gene::default(); counts.n_genes()];
        for cells in &members {
            for &cell in cells {
                for (gene, count) in counts.row(cell).filter(|&(_, count)| count > 0.0) {
                    genes[gene].counts.push(count);
                    genes[gene].depths.push(depths[cell] as f32);
                }
            }
            genes.iter_mut().for_each(|gene| gene.ends.push(gene.counts.len()));
        }
        let mut fitted = Vec::new();
        for chunk in genes.chunks(1024) {
            run.report("reference", fitted.len(), genes.len())?;
            fitted.par_extend(chunk.par_iter().map(|gene| gene.fit(&type_depths)));
        }
        Ok(Self {
            sizes: DMatrix::from_fn(genes.len(), members.len(), |gene, kind| fitted[gene].0[kind]),
            odds: DVector::from_fn(genes.len(), |gene, _| fitted[gene].1),
        })
    }
}

/// The cells in which one gene is seen, type by type.
#[derive(Clone, Default)]
struct Gene {
    counts: Vec<f32>,
    depths: Vec<f32>,
    /// Where each type's cells end.
    ends: Vec<usize>,
}

impl Gene {
    fn spans(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        [0].iter().chain(&self.ends).zip(&self.ends).map(|(&start, &end)| start..end)
    }

    /// Each type's sum of `values`, over its depth.
    fn rates(&self, values: &[f32], type_depths: &[f64]) -> Vec<f64> {
        let rate = |(span, &depth): (std::ops::Range<usize>, &f64)| {
            values[span].iter().map(|&value| f64::from(value)).sum::<f64>() / depth.max(f64::MIN_POSITIVE)
        };
        self.spans().zip(type_depths).map(rate).collect()
    }

    /// The size of each type, and the odds.
    fn fit(&self, type_depths: &[f64]) -> (Vec<f64>, f64) {
        let total = |rates: &[f64]| rates.iter().zip(type_depths).map(|(rate, depth)| rate * depth).sum::<f64>();
        // The rates φW hardly move with φ, so each bisection starts from the last one's.
        let mut rates = self.rates(&self.counts, type_depths);
        let (seen, (mut low, mut high), mut odds) = (total(&rates), ODDS, 1.0);
        let mut scratch = self.depths.clone();
        for _ in 0..BISECTIONS {
            odds = (low * high).sqrt();
            for _ in 0..SWEEPS_PER_BISECTION {
                for (span, rate) in self.spans().zip(&rates) {
                    let size = (rate / odds) as f32;
                    scratch[span.clone()]
                        .iter_mut()
                        .zip(&self.depths[span])
                        .for_each(|(own, depth)| *own = depth * size);
                }
                f32::map(ExpectedBursts, [&self.counts], [&mut scratch]);
                rates =
                    self.rates(&scratch, type_depths).into_iter().map(|bursts| bursts * odds / odds.ln_1p()).collect();
            }
            *(if total(&rates) < seen { &mut low } else { &mut high }) = odds;
        }
        (rates.into_iter().map(|rate| rate / odds).collect(), odds)
    }
}

/// From a size r to r (ψ(x + r) − ψ(r)): the expected number of bursts behind a count x.
#[derive(Clone, Copy)]
struct ExpectedBursts;

impl Formula<1, 1> for ExpectedBursts {
    #[inline(always)]
    fn apply<R: Real>(self, [count]: [R; 1], [size]: [R; 1]) -> [R; 1] {
        let size = size.max(size.like(1e-12));
        [size * digamma_rise(count, size)]
    }
}

#[cfg(test)]
mod tests {
    use cellmosaic_core::Run;
    use cellmosaic_counts::NegativeBinomial;
    use rand_distr::Distribution;

    use super::*;

    #[test]
    fn a_gene_recovers_the_law_it_was_drawn_from() {
        let (sizes, odds, mut stream) = ([2e-4, 3e-3], 2.5, Run::default().stream("test", 0));
        let (mut gene, mut type_depths) = (Gene::default(), [0.0; 2]);
        for (size, type_depth) in sizes.into_iter().zip(&mut type_depths) {
            for depth in (0..20_000).map(|cell| f64::from(500 + cell % 1000)) {
                *type_depth += depth;
                let count = NegativeBinomial::new(odds * size * depth, size * depth).unwrap().sample(&mut stream);
                if count > 0.0 {
                    gene.counts.push(count as f32);
                    gene.depths.push(depth as f32);
                }
            }
            gene.ends.push(gene.counts.len());
        }
        let (found_sizes, found_odds) = gene.fit(&type_depths);
        // About four standard errors.
        for (found, planted) in found_sizes.into_iter().zip(sizes).chain([(found_odds, odds)]) {
            assert!((found / planted - 1.0).abs() < 0.07, "{found} against {planted}");
        }
    }
}
