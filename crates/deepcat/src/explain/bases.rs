//! One sequence's contribution by base.

use std::ops::RangeInclusive;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Run, Table, setting};
use cellmosaic_dna::sequences::LETTERS;

use crate::{Model, Result, Sequences};

/// Each base's contribution to each task's logit in one sequence: the mean decrease in the logit over the substitutions
/// of that base.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BaseContributions {
    /// The sequence's id.
    pub id: String,
    /// The positions that were mutated, counting from 1.
    pub bases: RangeInclusive<usize>,
    /// The contributions, with a row for each position (named like `A12`) and a column for each task.
    pub table: Table,
    /// The index of the task that is drawn. Initially it is the task with this sequence's highest probability.
    pub task: usize,
    pub(crate) codes: Vec<u8>,
}

impl Model {
    /// The contribution of each of these `bases`, counting from 1, of the sequence `id`.
    ///
    /// # Errors
    /// If there is no such sequence or base, it is not of the model's length, or the run is cancelled.
    pub fn base_contributions(
        &self,
        sequences: &Sequences,
        id: &str,
        bases: RangeInclusive<usize>,
        run: &Run,
    ) -> Result<BaseContributions> {
        setting::within("first base", *bases.start(), 1..=self.length())?;
        setting::within("last base", *bases.end(), *bases.start()..=self.length())?;
        let chosen = sequences.select(&sequences.ids().locate(&Names::from([id]), "sequences")?);
        let original = self.codes(&chosen)?[0];
        let indices = bases.start() - 1..*bases.end();
        let (changes, effects) = self.substitute(original, indices.clone(), run)?;
        let mut values = DMatrix::zeros(indices.len(), effects.ncols());
        let mut first = 0;
        for (row, own) in changes.chunk_by(|one, other| one.0 == other.0).enumerate() {
            values.set_row(row, &-effects.rows(first, own.len()).row_mean());
            first += own.len();
        }
        let names: Names =
            indices.clone().map(|index| format!("{}{}", LETTERS[usize::from(original[index])], index + 1)).collect();
        let task = self.logits(&[original], run)?.row(0).transpose().argmax().0;
        Ok(BaseContributions {
            id: id.into(),
            bases,
            table: Table::new(values, names, self.tasks())?,
            task,
            codes: original[indices].into(),
        })
    }
}
