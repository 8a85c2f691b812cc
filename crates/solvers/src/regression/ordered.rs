//! Genes and types in order of name, so that the order they came in changes no bit of an answer.

use cellmosaic_core::{Convergence, Matched};
use nalgebra::DMatrix;

use super::Minimum;
use crate::selection::by_name;

/// Some of the matched genes, and all the matched types, each sorted by name.
pub(crate) struct Ordered<'a> {
    pub(crate) matched: &'a Matched,
    /// The matched index of each gene.
    pub(crate) genes: Vec<usize>,
    /// The matched index of each type.
    pub(crate) types: Vec<usize>,
    places: Vec<Option<u32>>,
}

impl<'a> Ordered<'a> {
    pub(crate) fn new(matched: &'a Matched, genes: impl IntoIterator<Item = usize>) -> Self {
        let genes = by_name(matched.signatures().genes(), genes);
        let mut places = vec![None; matched.n_genes()];
        genes.iter().zip(0..).for_each(|(&gene, place)| places[gene] = Some(place));
        Self { matched, genes, types: by_name(matched.signatures().types(), 0..matched.n_types()), places }
    }

    /// A matched genes × matched types matrix in this order.
    pub(crate) fn select(&self, values: &DMatrix<f64>) -> DMatrix<f64> {
        DMatrix::from_fn(self.genes.len(), self.types.len(), |gene, column| {
            values[(self.genes[gene], self.types[column])]
        })
    }

    /// The counts of one matched spot.
    pub(crate) fn counts(&self, spot: usize) -> Vec<f64> {
        let mut counts = vec![0.0; self.genes.len()];
        self.entries(spot).for_each(|(place, count)| counts[place] = count);
        counts
    }

    /// Those that are not zero, with their places, in any order.
    pub(crate) fn entries(&self, spot: usize) -> impl Iterator<Item = (usize, f64)> {
        self.matched.row(spot).filter_map(|(gene, count)| Some((self.places[gene]? as usize, count.into())))
    }

    /// Stacks a row for each of `items`, whose types are in this order, with the types back in the matched order.
    pub(crate) fn stack<T>(&self, items: &[T], row: impl Fn(&T) -> &[f64]) -> DMatrix<f64> {
        let mut stacked = DMatrix::zeros(items.len(), self.types.len());
        for (index, item) in items.iter().enumerate() {
            self.types.iter().zip(row(item)).for_each(|(&column, &value)| stacked[(index, column)] = value);
        }
        stacked
    }
}

impl Minimum {
    /// The verdict on all the spots, and on each.
    pub(crate) fn verdicts<'a>(minima: impl Iterator<Item = &'a Self> + Clone) -> (Convergence, Vec<bool>) {
        let each: Vec<bool> = minima.clone().map(|minimum| minimum.converged).collect();
        let steps = minima.map(|minimum| minimum.steps).max().unwrap_or(0);
        (Convergence::after(steps, !each.contains(&false)), each)
    }
}
