//! What is known of the types before the slide is seen.

use std::collections::HashSet;

use cellmosaic_core::{Counts, Matched, Reference, Result, Run, Signatures};
use nalgebra::DMatrix;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use crate::constants::Constants;

/// The most cells of a type that are looked at, however large the reference.
const MOST_CELLS: usize = 800;

pub(crate) struct Atlas<'a> {
    /// Genes × types shares of RNA.
    pub(crate) profiles: DMatrix<f64>,
    /// Genes × types: the squared relative standard error of each profile's entry. Zero with signatures alone.
    pub(crate) sampling_errors: DMatrix<f64>,
    cells: Option<Cells<'a>>,
}

/// A random sample of each matched type's reference cells.
struct Cells<'a> {
    counts: &'a Counts,
    by_type: Vec<Vec<usize>>,
    /// The column of each matched gene.
    columns: Vec<usize>,
}

impl<'a> Atlas<'a> {
    pub(crate) fn new(
        matched: &Matched,
        reference: Option<&'a Reference>,
        constants: &Constants,
        run: &Run,
    ) -> Result<Self> {
        let cells = reference.map(|reference| Cells::sample(matched, reference, run)).transpose()?;
        let (n_genes, n_types) = (matched.n_genes(), matched.n_types());
        let sampling_errors = cells.as_ref().map_or(DMatrix::zeros(n_genes, n_types), |cells| {
            let errors = cells.by_type.par_iter().flat_map_iter(|rows| cells.sampling_errors(rows));
            DMatrix::from_vec(n_genes, n_types, errors.collect())
        });
        Ok(Self { profiles: floored_profiles(matched.signatures(), constants.floor), sampling_errors, cells })
    }

    /// Each type's sampled cells on these matched genes, if the reference has cells.
    pub(crate) fn cells(&self, genes: &[usize]) -> Option<Vec<Counts>> {
        let cells = self.cells.as_ref()?;
        let columns = Vec::from_iter(genes.iter().map(|&gene| cells.columns[gene]));
        Some(cells.by_type.par_iter().map(|rows| cells.counts.select(rows, &columns)).collect())
    }
}

impl<'a> Cells<'a> {
    fn sample(matched: &Matched, reference: &'a Reference, run: &Run) -> Result<Self> {
        let (counts, signatures, members) = (reference.counts(), matched.signatures(), reference.labels().members());
        let columns = counts.genes().locate(signatures.genes(), "genes of the reference")?;
        let types = reference.labels().names().locate(signatures.types(), "types of the reference")?;
        let sample = |(index, &label): (usize, &usize)| {
            let mut cells = distinct(counts, &members[label]);
            cells.shuffle(&mut run.stream("reference cells", index as u64));
            cells.truncate(MOST_CELLS);
            cells
        };
        Ok(Self { counts, by_type: types.par_iter().enumerate().map(sample).collect(), columns })
    }

    /// The quasi-Poisson variance of each matched gene's total in these cells, over its square.
    fn sampling_errors(&self, rows: &[usize]) -> Vec<f64> {
        let (mut sums, mut depths, mut depth_squares) = (vec![[0.0; 3]; self.counts.n_genes()], 0.0, 0.0);
        for &cell in rows {
            let depth: f64 = self.counts.row(cell).map(|(_, count)| f64::from(count)).sum();
            for (gene, count) in self.counts.row(cell) {
                let (count, [total, squares, cross]) = (f64::from(count), sums[gene]);
                sums[gene] = [total + count, squares + count * count, cross + count * depth];
            }
            (depths, depth_squares) = (depths + depth, depth_squares + depth * depth);
        }
        let error = |&column: &usize| {
            let [total, squares, cross] = sums[column];
            let rate = total / depths;
            // `max` also replaces the NaN of a gene that these cells never show.
            ((squares - 2.0 * rate * cross + rate * rate * depth_squares) / total).max(1.0) / (total + 1.0)
        };
        self.columns.iter().map(error).collect()
    }
}

/// The cells that repeat no earlier one. Copies, as from resampling a reference, add nothing to what is known.
fn distinct(counts: &Counts, cells: &[usize]) -> Vec<usize> {
    /// Hashed by its first entries alone, so that a large reference need not be read.
    struct Cell<'a>((&'a [u32], &'a [f32]));
    impl std::hash::Hash for Cell<'_> {
        fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
            let (genes, counts) = self.0;
            genes.len().hash(state);
            genes.iter().zip(counts).take(32).for_each(|(gene, count)| (gene ^ count.to_bits()).hash(state));
        }
    }
    impl PartialEq for Cell<'_> {
        fn eq(&self, other: &Self) -> bool {
            self.0 == other.0
        }
    }
    impl Eq for Cell<'_> {}
    let mut seen = HashSet::new();
    cells.iter().copied().filter(|&cell| seen.insert(Cell(counts.row_slices(cell)))).collect()
}

/// Genes × types shares of RNA, each with a little of the mean profile.
pub(crate) fn floored_profiles(signatures: &Signatures, floor: f64) -> DMatrix<f64> {
    let mut profiles = signatures.values().clone();
    for (mut column, total) in profiles.column_iter_mut().zip(&signatures.totals()) {
        column /= total.max(f64::MIN_POSITIVE);
    }
    let mean = profiles.column_mean();
    profiles.column_iter_mut().for_each(|mut column| column.axpy(floor / (1.0 + floor), &mean, 1.0 / (1.0 + floor)));
    profiles
}
