//! The search for the dampening j under which least squares is most stable.
//!
//! Between j and j + 1 only the genes above the cap change their weight, all by one factor. So the genes are put in
//! bins by the first cap that they fit under, and one pass over them gives the normal equations of every j.

use cellmosaic_core::Run;
use cellmosaic_numeric::{View, axpy, cholesky, stats};
use nalgebra::{DMatrix, DVector};
use rand::seq::index;

use super::grams::{self, packed_len};
use super::reweighting::{Design, cap, weigh};

/// Past this, the weights span more than double precision can solve with.
pub(crate) const LARGEST_DAMPENING: u32 = 30;

/// Genes × subsets: whether each gene is in each subset.
pub(crate) struct Subsets(pub(super) DMatrix<bool>);

impl Subsets {
    pub(crate) const MOST: usize = 10_000;

    /// Random halves of the genes.
    pub(crate) fn draw(n_genes: usize, count: usize, run: &Run) -> Self {
        let mut members = DMatrix::from_element(n_genes, count, false);
        for subset in 0..count {
            let genes = index::sample(&mut run.stream("dwls subsets", subset as u64), n_genes, n_genes / 2);
            genes.into_iter().for_each(|gene| members[(gene, subset)] = true);
        }
        Self(members)
    }
}

/// The first j with the lowest score.
pub(crate) fn choose(design: &Design, mixture: &DVector<f64>, subsets: &Subsets) -> u32 {
    let scores = scores(design, mixture, subsets);
    let lowest = scores.iter().copied().fold(f64::INFINITY, f64::min);
    // Scores that differ by rounding alone are a tie.
    scores.iter().position(|&score| score <= lowest * (1.0 + 1e-9)).map_or(1, |index| index as u32 + 1)
}

/// For j = 1, 2, …: the variance over the subsets of each type's unconstrained weight, averaged over the types.
pub(super) fn scores(design: &Design, mixture: &DVector<f64>, subsets: &Subsets) -> Vec<f64> {
    const GROUP: usize = 25;
    let (start, n_subsets) = (design.unweighted(mixture), subsets.0.ncols());
    let (n_types, len) = (start.len(), packed_len(start.len() + 1));
    let mut weights = design.by_gene.tr_mul(&start);
    weigh(weights.as_mut_slice(), f64::INFINITY, None);
    let largest = weights.max().log2().ceil().clamp(1.0, f64::from(LARGEST_DAMPENING)) as u32;
    let mut bins = vec![Vec::new(); largest as usize + 1];
    for (gene, weight) in weights.iter().enumerate() {
        bins[weight.log2().ceil().min(f64::from(largest)) as usize].push(gene);
    }

    let mut solutions = vec![DMatrix::zeros(n_subsets, n_types); largest as usize];
    let (mut gram, mut factor, mut scratch) = (vec![0.0; n_types * n_types], vec![0.0; n_types * n_types], Vec::new());
    for first in (0..n_subsets).step_by(GROUP) {
        let count = GROUP.min(n_subsets - first);
        // With the mixture as one more type, the last row of a Gram matrix is the right-hand side.
        let mut add_bin = |sums: &mut [f64], genes: &[usize], weight: &dyn Fn(usize) -> f64| {
            let row =
                |&gene: &usize| design.by_gene.as_slice()[gene * n_types..][..n_types].iter().chain([&mixture[gene]]);
            let rows: Vec<f64> = genes.iter().flat_map(row).copied().collect();
            let entry = |gene, subset| if subsets.0[(gene, first + subset)] { weight(gene) } else { 0.0 };
            let weights = DMatrix::from_fn(genes.len(), count, |place, subset| entry(genes[place], subset));
            grams::add_weighted(sums, &rows, n_types + 1, View::from(&weights), &mut scratch);
        };
        let (mut sums, mut capped) = (vec![0.0; len * count], Vec::new());
        for genes in bins[1..].iter().rev() {
            add_bin(&mut sums, genes, &|_| 1.0);
            capped.push(sums.clone());
        }
        sums.fill(0.0);
        for ((dampening, genes), capped) in (1..).zip(&bins).zip(capped.iter().rev()) {
            add_bin(&mut sums, genes, &|gene| weights[gene]);
            let mut systems = sums.clone();
            axpy(&mut systems, cap(dampening), capped);
            for (subset, system) in (first..).zip(systems.chunks_exact_mut(len)) {
                grams::unpack(system, n_types, &mut gram);
                let solution = &mut system[packed_len(n_types)..][..n_types];
                if cholesky::factor_semidefinite(&gram, n_types, &mut factor) {
                    cholesky::solve(&factor, n_types, solution);
                    let total: f64 = solution.iter().sum();
                    let scale = if total == 0.0 { 0.0 } else { start.sum() / total };
                    let mut row = solutions[dampening as usize - 1].row_mut(subset);
                    row.iter_mut().zip(solution.iter()).for_each(|(entry, weight)| *entry = scale * weight);
                }
            }
        }
    }
    let score = |solutions: &DMatrix<f64>| solutions.as_slice().chunks(n_subsets).map(stats::variance).sum::<f64>();
    solutions.iter().map(|solutions| score(solutions) / n_types as f64).collect()
}
