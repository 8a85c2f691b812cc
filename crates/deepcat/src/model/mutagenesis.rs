//! Saturation mutagenesis.

use std::ops::Range;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Run, Table};
use cellmosaic_dna::sequences::{LETTERS, UNKNOWN};

use super::Model;
use crate::{Result, Sequences};

/// A position from 0, and the base that is put there.
type Substitution = (usize, u8);

impl Model {
    /// The change in each task's logit (a column) for every substitution of one base (a row) in the sequence `id`.
    /// Rows are named like `A12G`: the original base, its position from 1, and the new base.
    ///
    /// # Errors
    /// If there is no such sequence, it is not of the model's length, or the run is cancelled.
    pub fn mutagenesis(&self, sequences: &Sequences, id: &str, run: &Run) -> Result<Table> {
        let chosen = sequences.select(&sequences.ids().locate(&Names::from([id]), "sequences")?);
        let original = self.codes(&chosen)?[0];
        let (changes, effects) = self.substitute(original, 0..original.len(), run)?;
        let letter = |code: u8| LETTERS[usize::from(code)];
        let name = |&(position, base): &Substitution| {
            format!("{}{}{}", letter(original[position]), position + 1, letter(base))
        };
        Ok(Table::new(effects, changes.iter().map(name).collect::<Names>(), self.tasks())?)
    }

    /// Every substitution at these positions, and a row of what it does to the logits.
    pub(crate) fn substitute(
        &self,
        original: &[u8],
        positions: Range<usize>,
        run: &Run,
    ) -> Result<(Vec<Substitution>, DMatrix<f64>)> {
        let logits = |sequences: &[&[u8]]| self.logits(sequences, &Run::default());
        let every_base = positions.flat_map(|position| (0..UNKNOWN).map(move |base| (position, base)));
        let changes: Vec<(usize, u8)> = every_base.filter(|&(position, base)| original[position] != base).collect();
        let (before, batch_len) = (logits(&[original])?, self.members[0].network.batch_len());
        let mut effects = DMatrix::zeros(changes.len(), before.ncols());
        for (first, batch) in (0..).step_by(batch_len).zip(changes.chunks(batch_len)) {
            run.report("mutating", first, changes.len())?;
            let mutant =
                |&(position, base): &(usize, u8)| [&original[..position], &[base], &original[position + 1..]].concat();
            let mutants: Vec<Vec<u8>> = batch.iter().map(mutant).collect();
            for (row, after) in
                (first..).zip(logits(&mutants.iter().map(Vec::as_slice).collect::<Vec<_>>())?.row_iter())
            {
                effects.set_row(row, &(after - before.row(0)));
            }
        }
        Ok((changes, effects))
    }
}
