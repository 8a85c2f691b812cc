//! The regression's variables and likelihood, on groups of cells that share all their labels.

use std::collections::BTreeMap;
use std::iter::repeat;
use std::ops::Range;

use cellmosaic_core::{Error, Groups, Names, Reference, Result};
use cellmosaic_counts::{Histogram, NegativeBinomial};
use cellmosaic_numeric::simd::{Formula, Real};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use crate::variational::{Draw, Float, Gradient, Guide, Hierarchy, Model, Site, add, multiply};

const MOST_TOTALS: u64 = 200_000_000;
const GENES_PER_TASK: usize = 256;

/// Cells with the same type, batch and covariate levels.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Labels {
    kind: usize,
    batch: usize,
    /// One column of the covariate effects for each covariate.
    levels: Vec<usize>,
}

pub(super) struct Cells {
    pub(super) hierarchy: Hierarchy,
    /// c, genes × types.
    means: Site,
    /// p, genes × the levels of all covariates.
    effects: Site,
    /// h.
    detection: Site,
    /// s, genes × batches.
    ambient: Site,
    /// o.
    scatter: Site,
    /// Each group's labels and number of cells.
    groups: Vec<(Labels, f64)>,
    /// Genes × groups.
    totals: DMatrix<f64>,
    histogram: Histogram,
}

impl Cells {
    pub(super) fn new(reference: &Reference) -> Result<Self> {
        let (counts, n_batches) = (reference.counts(), reference.batches().n_groups());
        let (groups, group_of) = group_cells(reference)?;
        let (n_genes, found) = (counts.n_genes(), groups.len() as u64 * counts.n_genes() as u64);
        Error::check_limit(
            "genes × groups of cells",
            found,
            MOST_TOTALS,
            "use fewer batches, covariates or genes, or plain means",
        )?;
        let mut all = Hierarchy::default();
        let means = all.fixed("per_cluster_mu_fg", [n_genes, reference.labels().n_groups()], 1.0, 1.0);
        all.start_at(means, reference.signatures().values().iter().map(|mean| mean + 1e-4));
        let n_levels = reference.covariates().iter().map(|(_, levels)| levels.n_groups()).sum();
        Ok(Self {
            effects: all.fixed("detection_tech_gene_tg", [n_genes, n_levels], 200.0, 200.0),
            detection: all.fixed("detection_mean_y_e", [n_batches, 1], 1.0, 1.0),
            ambient: all.ambient(n_genes, n_batches),
            scatter: all.overdispersion(n_genes, 1),
            totals: counts.group_totals(&group_of),
            histogram: Histogram::new(counts, &Groups::single("all", counts.n_rows())),
            hierarchy: all,
            means,
            groups,
        })
    }

    /// c times the mean over the cells of h · Π p.
    pub(super) fn signatures(&self, guide: &Guide<f32>) -> DMatrix<f64> {
        let (detection, effects, mut signatures) =
            (guide.means(self.detection), guide.means(self.effects), guide.means(self.means));
        let n_cells: f64 = self.groups.iter().map(|(_, cells)| cells).sum();
        let of_group = |(labels, cells): &(Labels, f64)| {
            let factors = DVector::from_element(self.means.rows, detection[labels.batch] * cells / n_cells);
            labels.levels.iter().fold(factors, |factors, &level| factors.component_mul(&effects.column(level)))
        };
        let factors: DVector<f64> = self.groups.iter().map(of_group).sum();
        signatures.column_iter_mut().for_each(|mut column| column.component_mul_assign(&factors));
        signatures
    }

    fn sizes<T: Float>(&self, draw: &Draw<T>) -> Vec<T> {
        self.scatter
            .of(&draw.values)
            .iter()
            .map(|&scatter| (scatter * scatter).recip().clamp(T::of(1e-6), T::of(1e12)))
            .collect()
    }

    /// Writes h · Π p of one group for `genes`.
    fn factors<T: Float>(&self, draw: &Draw<T>, labels: &Labels, genes: &Range<usize>, factors: &mut [T]) {
        factors.fill(self.detection.of(&draw.values)[labels.batch]);
        labels.levels.iter().for_each(|&level| multiply(factors, &draw.values[self.effects.part(level, genes)]));
    }

    fn tasks(&self) -> impl IndexedParallelIterator<Item = Range<usize>> {
        let n_genes = self.means.rows;
        (0..n_genes)
            .into_par_iter()
            .step_by(GENES_PER_TASK)
            .map(move |first| first..n_genes.min(first + GENES_PER_TASK))
    }

    pub(super) fn log_joint_of<T: Float>(&self, draw: &Draw<T>) -> f64 {
        let sizes: Vec<f64> = self.sizes(draw).into_iter().map(Into::into).collect();
        let of_genes = |genes: Range<usize>| {
            let (mut factors, mut sum) = (vec![T::zero(); genes.len()], 0.0);
            for ((labels, cells), totals) in self.groups.iter().zip(self.totals.column_iter()) {
                self.factors(draw, labels, &genes, &mut factors);
                let own = &draw.values[self.means.part(labels.kind, &genes)];
                let ambient = &draw.values[self.ambient.part(labels.batch, &genes)];
                for (at, gene) in genes.clone().enumerate() {
                    let mean: f64 = ((own[at] + ambient[at]) * factors[at]).into();
                    sum +=
                        totals[gene] * mean.ln() - (cells * sizes[gene] + totals[gene]) * (mean / sizes[gene]).ln_1p();
                }
            }
            // What is left of a count's log density without its mean is found by setting that mean to 1.
            let rest = |size: f64, count| {
                NegativeBinomial::new(1.0, size)
                    .map_or(f64::NAN, |law| law.ln_pmf(count) + (size + count) * size.recip().ln_1p())
            };
            let of_gene =
                |gene| self.histogram.levels(gene).map(|(count, times)| times * rest(sizes[gene], count)).sum::<f64>();
            sum + genes.map(of_gene).sum::<f64>()
        };
        self.hierarchy.log_prior(draw) + self.tasks().map(of_genes).collect::<Vec<_>>().iter().sum::<f64>()
    }

    /// Adds the gradient of the log joint. `rises` is each gene's Σ ψ(count + size) − ψ(size).
    pub(super) fn add_gradient_of<T: Float>(&self, draw: &Draw<T>, rises: &[T], gradient: &mut Gradient<T>) {
        self.hierarchy.add_prior_gradient(draw, gradient);
        let sizes = self.sizes(draw);
        let results: Vec<_> =
            self.tasks().map(|genes| (self.derivatives(draw, &sizes[genes.clone()], &genes), genes)).collect();
        for (Derivatives { by_gene, detection, ln_sizes }, genes) in results {
            for (site, derivatives) in [self.means, self.ambient, self.effects].into_iter().zip(by_gene) {
                for (column, derivatives) in derivatives.chunks(genes.len()).enumerate() {
                    add(&mut gradient.sampled[site.part(column, &genes)], derivatives);
                }
            }
            add(self.detection.of_mut(&mut gradient.sampled), &detection);
            for (gene, derivative) in genes.zip(ln_sizes) {
                self.scatter.of_mut(&mut gradient.sampled)[gene] -=
                    T::of(2.0) * (derivative + sizes[gene] * rises[gene]);
            }
        }
    }

    fn derivatives<T: Float>(&self, draw: &Draw<T>, sizes: &[T], genes: &Range<usize>) -> Derivatives<T> {
        let zeros = |columns: usize| vec![T::zero(); columns * genes.len()];
        let [mut own, mut ambient, mut effects] =
            [self.means, self.ambient, self.effects].map(|site| zeros(site.columns));
        let [mut factors, mut totals, mut whole, mut ln_sizes] = [1; 4].map(zeros);
        let mut by_batch = zeros(self.detection.rows);
        for ((labels, cells), all_totals) in self.groups.iter().zip(self.totals.as_slice().chunks(self.means.rows)) {
            self.factors(draw, labels, genes, &mut factors);
            totals.iter_mut().zip(&all_totals[genes.clone()]).for_each(|(total, &exact)| *total = T::of(exact));
            let values = [(self.means, labels.kind), (self.ambient, labels.batch)]
                .map(|(site, column)| &draw.values[site.part(column, genes)]);
            let from = |column| column * genes.len()..;
            let outputs =
                [&mut whole[..], &mut own[from(labels.kind)], &mut ambient[from(labels.batch)], &mut ln_sizes];
            T::map(GroupDerivatives { cells: *cells }, [values[0], values[1], &factors, &totals, sizes], outputs);
            labels.levels.iter().for_each(|&level| add(&mut effects[from(level)], &whole));
            add(&mut by_batch[from(labels.batch)], &whole);
        }
        let detection = by_batch
            .chunks(genes.len())
            .map(|derivatives| T::of(derivatives.iter().map(|&derivative| derivative.into()).sum()))
            .collect();
        Derivatives { by_gene: [own, ambient, effects], detection, ln_sizes }
    }

    #[cfg(test)]
    pub(super) fn exact_rises(&self, draw: &Draw<f64>) -> Vec<f64> {
        let of_gene = |(gene, size): (usize, f64)| {
            self.histogram.levels(gene).map(|(count, times)| times * ((count + size).digamma() - size.digamma())).sum()
        };
        self.sizes(draw).into_iter().enumerate().map(of_gene).collect()
    }
}

/// Derivatives with respect to logarithms, from the genes of one task.
struct Derivatives<T> {
    /// Of c, s and p.
    by_gene: [Vec<T>; 3],
    detection: Vec<T>,
    ln_sizes: Vec<T>,
}

#[derive(Clone, Copy)]
struct GroupDerivatives {
    cells: f64,
}

impl Formula<5, 4> for GroupDerivatives {
    #[inline(always)]
    fn apply<R: Real>(
        self,
        [own, ambient, factor, total, size]: [R; 5],
        [_, of_own, of_ambient, of_size]: [R; 4],
    ) -> [R; 4] {
        let (cells, mean) = (own.like(self.cells), (own + ambient) * factor);
        let derivative = (total - cells * mean) * (size / (mean + size));
        let per_part = derivative / (own + ambient);
        let of_size = of_size - derivative - cells * size * (mean / size).ln_1p();
        [derivative, per_part.times_plus(own, of_own), per_part.times_plus(ambient, of_ambient), of_size]
    }
}

impl Model for Cells {
    fn hierarchy(&self) -> &Hierarchy {
        &self.hierarchy
    }

    fn log_joint(&mut self, draw: &Draw<f32>) -> f64 {
        self.log_joint_of(draw)
    }

    fn add_gradient(&mut self, draw: &Draw<f32>, _: f64, gradient: &mut Gradient<f32>) {
        let sums = self.histogram.digamma_sums(&self.sizes(draw));
        self.add_gradient_of(
            draw,
            &Vec::from_iter(sums.iter().map(|[excess, logarithm]| excess + logarithm)),
            gradient,
        );
    }

    fn answer(&self, guide: &Guide<f32>) -> DMatrix<f64> {
        // Roots, so that a few very high genes do not decide when the fit stops.
        self.signatures(guide).map(f64::sqrt)
    }
}

/// The distinct labels with their numbers of cells, and the group of each cell.
fn group_cells(reference: &Reference) -> Result<(Vec<(Labels, f64)>, Groups)> {
    let labels_of = |cell: usize| {
        let mut first_level = 0;
        let level = |(_, levels): &(String, Groups)| {
            first_level += levels.n_groups();
            first_level - levels.n_groups() + levels.codes()[cell]
        };
        let levels = reference.covariates().iter().map(level).collect();
        Labels { kind: reference.labels().codes()[cell], batch: reference.batches().codes()[cell], levels }
    };
    let n_cells = reference.labels().len();
    let mut members: BTreeMap<Labels, Vec<usize>> = BTreeMap::new();
    (0..n_cells).for_each(|cell| members.entry(labels_of(cell)).or_default().push(cell));
    let mut codes = vec![0; n_cells];
    for (cell, group) in members.values().enumerate().flat_map(|(group, cells)| cells.iter().zip(repeat(group))) {
        codes[*cell] = group;
    }
    let group_of = Groups::from_codes(codes, Names::numbered("group", members.len()))?;
    Ok((members.into_iter().map(|(labels, cells)| (labels, cells.len() as f64)).collect(), group_of))
}
