//! The negative binomial likelihood of one spot, at a cost that follows its non-zero counts.
//!
//! The mean is μ_g = y Σ_f c_gf w_f, where c includes the genes' sensitivities and ambient RNA is a last *source* f
//! with w = 1. With overdispersion φ, the gradient with respect to w_f is y Σ_g c_gf (d_g/μ_g − 1) / (1 + φ_g μ_g).
//!
//! The non-zero counts enter exactly, as do the few zeros of genes whose *excess* φμ can be large. Over the other
//! zeros, Σ c_gf / (1 + φ_g μ_g) = T_f − U_f + …, with T_f = Σ c_gf and U_f = Σ c_gf φ_g μ_g. Each is a sum over all
//! genes (for U, a sources × sources matrix times w) less that over the exact entries. The series is summed by its Padé
//! approximant T²/(T + U), which stays positive.

use cellmosaic_counts::pass::Point;
use cellmosaic_numeric::rows::dot;
use cellmosaic_numeric::simd::{Lanes, Simd};
use nalgebra::DMatrix;

use super::matrix::{Matrix, Padded};

/// The least fraction of a gene's expression that comes from one source. Its square is a normal `f32`.
const SMALLEST_FRACTION: f64 = 1e-9;
/// A zero enters exactly if its φμ could exceed this.
const LARGEST_EXCESS: f32 = 2.0;
/// Keeps T positive where rounding would not.
const SMALLEST_TOTAL: f32 = 1e-20;

/// The genes of one batch, at the posterior means.
pub(super) struct Genes {
    /// Sources × genes: c_gf / ρ_g.
    fractions: Matrix,
    /// ρ_g = Σ_f c_gf, and φ_g ρ_g.
    levels: Vec<[f32; 2]>,
    /// Σ_g c_gf.
    totals: Padded,
    /// Sources × sources: Σ_g φ_g c_gf c_gh.
    moments: Matrix,
    /// Each gene with the largest φ_g μ_g that one UMI of any source gives it, in descending order of that.
    by_excess: Vec<(usize, f32)>,
    sources: usize,
}

impl Genes {
    pub(super) fn new(signatures: &DMatrix<f64>, means: &Point<f64>, batch: usize) -> Self {
        let (genes, types) = signatures.shape();
        let mut rates = signatures.map_with_location(|gene, _, rate| rate * means.gain[(gene, batch)]);
        rates.extend([means.background.column(batch)]);
        let (levels, overdispersion) = (rates.column_sum(), means.dispersion.column(batch));
        let moments = rates.tr_mul(&rates.map_with_location(|gene, _, rate| rate * overdispersion[gene]));
        let (sources, mut totals) = (types + 1, Padded::filled(types + 1, 0.0));
        totals.iter_mut().zip(rates.column_iter()).for_each(|(total, rates)| *total = rates.sum() as f32);
        let sizes = rates.row_sum();
        let excess = |gene| (overdispersion[gene] * rates.row(gene).component_div(&sizes).max()) as f32;
        let mut by_excess = Vec::from_iter((0..genes).map(|gene| (gene, excess(gene))));
        by_excess.sort_by(|left, right| right.1.total_cmp(&left.1));
        let fraction = |source, gene| (rates[(gene, source)] / levels[gene]).max(SMALLEST_FRACTION);
        Self {
            fractions: Matrix::from_fn(sources, genes, fraction),
            levels: (0..genes)
                .map(|gene| [levels[gene] as f32, (levels[gene] * overdispersion[gene]) as f32])
                .collect(),
            totals,
            moments: Matrix::from_fn(sources, sources, |row, column| moments[(row, column)]),
            by_excess,
            sources,
        }
    }
}

/// The counts of one spot that enter exactly.
pub(super) struct Likelihood<'a> {
    genes: &'a Genes,
    entries: Vec<(usize, f32)>,
    /// The fractions, as entries × sources and as its transpose.
    forward: Matrix,
    backward: Matrix,
    counts: Padded,
    levels: Padded,
    overdispersion: Padded,
    /// d_g / (1 + φ_g μ_g).
    pub(super) effective_counts: Padded,
    /// Σ_g c_gf / (1 + φ_g μ_g), over all genes.
    pub(super) rates: Padded,
    by_gene: [Padded; 3],
    by_source: [Padded; 4],
}

impl<'a> Likelihood<'a> {
    pub(super) fn new(genes: &'a Genes) -> Self {
        Self {
            genes,
            entries: Vec::new(),
            forward: Matrix::default(),
            backward: Matrix::default(),
            counts: Padded::default(),
            levels: Padded::default(),
            overdispersion: Padded::default(),
            effective_counts: Padded::default(),
            rates: Padded::filled(genes.sources, 0.0),
            by_gene: Default::default(),
            by_source: std::array::from_fn(|_| Padded::filled(genes.sources, 0.0)),
        }
    }

    /// Takes the `(gene, count)` pairs of a spot, of which there must be at least one. Returns its library size.
    #[inline(always)]
    pub(super) fn load(&mut self, row: impl Iterator<Item = (usize, f32)>) -> f32 {
        self.entries.clear();
        self.entries.extend(row);
        let (non_zeros, library_size) = (self.entries.len(), self.entries.iter().map(|entry| entry.1).sum::<f32>());
        for &(gene, _) in self.genes.by_excess.iter().take_while(|(_, excess)| excess * library_size > LARGEST_EXCESS) {
            if self.entries[..non_zeros].binary_search_by_key(&gene, |entry| entry.0).is_err() {
                self.entries.push((gene, 0.0));
            }
        }
        let len = self.entries.len();
        let inputs = [&mut self.counts, &mut self.levels, &mut self.overdispersion, &mut self.effective_counts];
        for vector in inputs.into_iter().chain(&mut self.by_gene) {
            vector.resize(len);
            vector[len..].fill(0.0);
        }
        self.backward.resize(self.genes.sources, len);
        for ((at, &(gene, count)), column) in self.entries.iter().enumerate().zip(self.backward.columns_mut()) {
            column.copy_from_slice(self.genes.fractions.column(gene));
            self.counts[at] = count;
            [self.levels[at], self.overdispersion[at]] = self.genes.levels[gene];
        }
        self.forward.resize(len, self.genes.sources);
        self.forward.transpose_from(&self.backward, 1.0);
        library_size
    }

    /// Evaluates `effective_counts` and `rates`, with which the gradient is that of a Poisson likelihood. They change
    /// slowly, and so serve several iterations.
    #[inline(always)]
    pub(super) fn reweight<S: Simd>(&mut self, simd: S, weights: &Padded, detection: f32) {
        let [mixtures, weighted, first_order] = &mut self.by_gene;
        self.forward.times(simd, [weights], [mixtures]);
        for at in self.counts.offsets::<S>() {
            let (level, excess) =
                (self.levels.lanes(simd, at), self.overdispersion.lanes(simd, at) * mixtures.lanes(simd, at));
            let weight = (excess * detection + 1.0).recip();
            self.effective_counts.set(at, self.counts.lanes(simd, at) * weight);
            weighted.set(at, level * weight);
            first_order.set(at, level * excess);
        }
        let [exact, totals, excess, all_excess] = &mut self.by_source;
        self.backward.times(simd, [weighted, &self.levels, first_order], [exact, totals, excess]);
        self.genes.moments.times(simd, [weights], [all_excess]);
        let zero = Lanes::splat(simd, 0.0);
        for at in self.rates.offsets::<S>() {
            let total = (self.genes.totals.lanes(simd, at) - totals.lanes(simd, at)).max(zero + SMALLEST_TOTAL);
            let excess = (all_excess.lanes(simd, at) - excess.lanes(simd, at)).max(zero) * detection;
            self.rates.set(at, exact.lanes(simd, at) + total * (total / (total + excess)));
        }
    }

    /// Σ_g d_g (r_gf / w_f)^k for k = 1 and 2, where d are the effective counts and r the responsibilities at
    /// `weights`.
    #[inline(always)]
    pub(super) fn moments<S: Simd>(&mut self, simd: S, weights: &Padded, moments: &mut [Padded; 2]) {
        let [terms @ .., mixtures] = &mut self.by_gene;
        self.forward.times(simd, [weights], [mixtures]);
        for at in self.counts.offsets::<S>() {
            let inverse = mixtures.lanes(simd, at).recip();
            let first = self.effective_counts.lanes(simd, at) * inverse;
            terms[0].set(at, first);
            terms[1].set(at, first * inverse);
        }
        self.backward.moments(simd, terms, moments);
    }

    /// The expected library size at `weights`, for y = 1.
    #[inline(always)]
    pub(super) fn library_size(&self, weights: &[f32]) -> f32 {
        dot(&self.genes.totals[..self.genes.sources], weights)
    }
}
