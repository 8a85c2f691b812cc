//! What a mapping says beyond the proportions.

use cellmosaic_core::nalgebra::{DMatrix, DVector};
use cellmosaic_core::{Extras, Groups, Matched, Names, Output, OutputData, Reference, Result, Signatures, Table};
use cellmosaic_numeric::{View, product};
use rayon::prelude::*;

use super::Tangram;
use super::mapping::Placed;

const GENES: &str = "genes of the reference";

/// The outputs of [`Tangram`] besides the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TangramExtras {
    /// Spots × types, or spots × cells with [`keep_mapping`](Tangram::keep_mapping): Pᵀ. Each column sums to 1.
    pub mapping: Option<Table>,
    /// The mapped cells, and the most probable spot of each. `None` in the clusters mode.
    pub likeliest_spots: Option<(Names, Groups)>,
    /// The filter φ of each cell, in the constrained mode: near 1 if it is kept, and near 0 if not.
    pub kept: Option<Table>,
    /// The cosine similarity of each training gene's predicted and measured counts over the spots.
    pub gene_scores: Table,
    /// Spots × [projected genes](Tangram::project): the summed counts of the reference cells placed in each spot.
    pub projected: Option<Table>,
}

impl TangramExtras {
    /// `cells` is matched spots × matched types.
    pub(super) fn of_types(
        settings: &Tangram,
        matched: &Matched,
        signatures: &Signatures,
        cells: &DMatrix<f64>,
        placed: Placed,
    ) -> Result<Self> {
        let wanted = signatures.genes().locate(&Names::from_iter(&settings.project), GENES)?;
        let means = signatures.values().select_rows(&wanted).select_columns(matched.type_indices());
        Ok(Self {
            mapping: Some(matched.spot_type_table(spots_by_rows(&placed, matched.n_spots()))?),
            likeliest_spots: None,
            kept: None,
            projected: projected(settings, matched, || product(cells, View::from(&means).t()))?,
            gene_scores: column(placed.gene_scores, matched.signatures().genes(), "cosine")?,
        })
    }

    /// `cells` names the rows of the mapping.
    pub(super) fn of_cells(
        settings: &Tangram,
        matched: &Matched,
        reference: &Reference,
        cells: &Names,
        placed: Placed,
    ) -> Result<Self> {
        let (all, n_spots) = (reference.counts(), matched.n_spots());
        let wanted = all.genes().locate(&Names::from_iter(&settings.project), GENES)?;
        let by_gene = all.select(&all.rows().locate(cells, "cells of the reference")?, &wanted).matrix().to_csc();
        let project = || {
            let mut values = DMatrix::zeros(n_spots, wanted.len());
            let genes = Vec::from_iter(by_gene.outer_iterator());
            values.as_mut_slice().par_chunks_mut(n_spots).zip(genes).for_each(|(spots, gene)| {
                gene.iter().for_each(|(cell, &count)| placed.add_row(cell, count.into(), spots));
            });
            values
        };
        let likeliest = |shares: &[f32]| (0..n_spots).max_by(|&left, &right| shares[left].total_cmp(&shares[right]));
        let spots = placed.shares.par_chunks(n_spots).filter_map(likeliest).collect();
        let filter = Vec::from_iter(placed.filter.iter().flatten().map(|&kept| f64::from(kept)));
        let mapping = || matched.spot_table(spots_by_rows(&placed, n_spots), cells);
        Ok(Self {
            mapping: settings.keep_mapping.then(mapping).transpose()?,
            likeliest_spots: Some((cells.clone(), Groups::from_codes(spots, matched.spots().names())?)),
            kept: placed.filter.is_some().then(|| column(filter, cells, "kept")).transpose()?,
            projected: projected(settings, matched, project)?,
            gene_scores: column(placed.gene_scores, matched.signatures().genes(), "cosine")?,
        })
    }
}

fn spots_by_rows(placed: &Placed, n_spots: usize) -> DMatrix<f64> {
    DMatrix::from_iterator(n_spots, placed.shares.len() / n_spots, placed.shares.iter().map(|&share| share.into()))
}

fn projected(settings: &Tangram, matched: &Matched, values: impl FnOnce() -> DMatrix<f64>) -> Result<Option<Table>> {
    (!settings.project.is_empty()).then(|| matched.spot_table(values(), settings.project.clone())).transpose()
}

fn column(values: Vec<f64>, rows: &Names, name: &str) -> Result<Table> {
    Table::new(DMatrix::from_columns(&[DVector::from_vec(values)]), rows, [name])
}

impl Extras for TangramExtras {
    fn outputs(&self) -> Vec<Output> {
        let tables = [
            (
                "gene_scores",
                "The cosine similarity of each gene's predicted and measured counts.",
                Some(&self.gene_scores),
            ),
            ("mapping", "The fraction of each type or cell that is mapped to each spot.", self.mapping.as_ref()),
            ("kept", "Whether each reference cell is kept (near 1) or left out (near 0).", self.kept.as_ref()),
            ("projected", "The counts of the reference cells placed in each spot.", self.projected.as_ref()),
        ];
        let tables = tables.into_iter().filter_map(|(name, about, table)| Some(Output::new(name, about, table?)));
        let spots = self.likeliest_spots.clone().map(|(cells, spots)| {
            Output::new(
                "likeliest_spot",
                "The likeliest spot of each reference cell.",
                OutputData::Labels(cells, spots),
            )
        });
        tables.chain(spots).collect()
    }
}
