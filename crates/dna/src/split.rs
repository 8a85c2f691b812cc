//! Which sequences are trained on, which choose the model, and which score it.

use std::collections::BTreeMap;
use std::path::Path;

use cellmosaic_core::{Names, Run, setting};
use cellmosaic_files::quote;
use rand::seq::SliceRandom;

use crate::error::InFile;
use crate::{Error, Locus, Result, Sequences};

/// What a sequence is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The training set, on which the weights are fitted.
    Train,
    /// The validation set, for early stopping and all other model selection.
    Valid,
    /// The test set, which is used only for the final scores.
    Test,
}

impl Part {
    /// `train`, `valid` or `test`, as in a split file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Train => "train",
            Self::Valid => "valid",
            Self::Test => "test",
        }
    }
}

/// The fractions of the sequences that are held out. The default is 10% and 20%, as in Venegas (2024).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeldOut {
    /// The fraction in the validation set.
    pub valid: f64,
    /// The fraction in the test set.
    pub test: f64,
}

impl Default for HeldOut {
    fn default() -> Self {
        Self { valid: 0.1, test: 0.2 }
    }
}

/// The assignment of each sequence to the training, validation or test set: a [`Part`] for each id.
///
/// The windows of neighbouring genes overlap, so a random split can leak test sequence into the training set. Splits by
/// block or by chromosome need each FASTA header to hold a [`Locus`], as those from
/// [`Windows::cut`](crate::Windows::cut) do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    ids: Names,
    parts: Vec<Part>,
}

impl Split {
    /// Gives each id its part.
    ///
    /// # Errors
    /// If the two differ in length or an id repeats.
    pub fn new(ids: impl Into<Names>, parts: Vec<Part>) -> Result<Self> {
        let ids = ids.into();
        cellmosaic_core::Error::check_length("parts", ids.len(), parts.len())?;
        ids.check_unique("sequence")?;
        Ok(Self { ids, parts })
    }

    /// Reads a table of ids with a column `split` that holds `train`, `valid` or `test`.
    ///
    /// # Errors
    /// If the file cannot be read, lacks that column, or holds another word in it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let (path, frame) = (path.as_ref(), cellmosaic_formats::read_frame(path.as_ref())?);
        let missing = || Error::data("there is no column \"split\"", "start the file with the line id,split");
        let column = frame.column("split").ok_or_else(missing).in_file(path)?;
        let part = |(row, id): (usize, &String)| {
            let word = column.label(row).unwrap_or_default();
            match word.to_lowercase().as_str() {
                "train" | "training" => Ok(Part::Train),
                "valid" | "validation" | "val" => Ok(Part::Valid),
                "test" => Ok(Part::Test),
                _ => Err(Error::data(format!("the split of {id:?} is {}", quote(&word)), "give train, valid or test")),
            }
        };
        let parts = frame.rows().iter().enumerate().map(part).collect::<Result<_>>().in_file(path)?;
        Self::new(frame.rows(), parts).in_file(path)
    }

    /// Assigns each sequence at random.
    ///
    /// # Errors
    /// If the held-out fractions leave nothing to train on.
    pub fn random(ids: &Names, held_out: HeldOut, run: &Run) -> Result<Self> {
        Self::deal(ids, ids.iter(), held_out, run)
    }

    /// Cuts the chromosomes into blocks of `block_length` bases, and assigns each block's sequences together, at
    /// random.
    ///
    /// # Errors
    /// If a header has no locus, or the held-out fractions leave nothing to train on.
    pub fn blocked(sequences: &Sequences, block_length: u32, held_out: HeldOut, run: &Run) -> Result<Self> {
        setting::at_least("block length", block_length as usize, 1)?;
        let block = |locus: Locus| (locus.chromosome, locus.start.midpoint(locus.end) / block_length);
        Self::deal(sequences.ids(), loci(sequences)?.into_iter().map(block), held_out, run)
    }

    /// Holds out the named chromosomes, and trains on the others.
    ///
    /// # Errors
    /// If a header has no locus, or a name is in both lists or has no sequence.
    pub fn by_chromosome(sequences: &Sequences, valid: &[String], test: &[String]) -> Result<Self> {
        let loci = loci(sequences)?;
        let mut chromosomes: Vec<&String> = loci.iter().map(|locus| &locus.chromosome).collect();
        chromosomes.dedup();
        let held_out: Names = valid.iter().chain(test).collect();
        held_out.check_unique("held-out chromosome")?;
        Names::from(chromosomes).locate(&held_out, "chromosomes")?;
        let part = |locus: &Locus| match (valid.contains(&locus.chromosome), test.contains(&locus.chromosome)) {
            (true, _) => Part::Valid,
            (_, true) => Part::Test,
            _ => Part::Train,
        };
        Self::new(sequences.ids(), loci.iter().map(part).collect())
    }

    /// Keeps the sequences with one key together. The deal does not depend on their order.
    fn deal<K: Ord>(ids: &Names, keys: impl Iterator<Item = K>, held_out: HeldOut, run: &Run) -> Result<Self> {
        let HeldOut { valid, test } = held_out;
        setting::positive("valid", valid)?;
        setting::non_negative("test", test)?;
        setting::require("valid + test", valid + test, valid + test < 1.0, "below 1")?;
        let mut blocks = BTreeMap::<K, Vec<usize>>::new();
        keys.enumerate().for_each(|(index, key)| blocks.entry(key).or_default().push(index));
        let mut blocks: Vec<Vec<usize>> = blocks.into_values().collect();
        blocks.shuffle(&mut run.stream("deepcat split", 0));
        let (mut parts, mut blocks) = (vec![Part::Train; ids.len()], blocks.into_iter());
        for (part, share) in [(Part::Valid, valid), (Part::Test, test)] {
            let mut wanted = (share * ids.len() as f64).round().max(share.ceil()) as usize;
            while wanted > 0
                && let Some(block) = blocks.next()
            {
                wanted = wanted.saturating_sub(block.len());
                block.into_iter().for_each(|index| parts[index] = part);
            }
        }
        if blocks.next().is_none() {
            return Err(Error::data(
                "the split leaves nothing to train on",
                "give more sequences, or use shorter blocks",
            ));
        }
        Self::new(ids, parts)
    }

    /// The ids.
    pub fn ids(&self) -> &Names {
        &self.ids
    }

    /// The part of each id.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }
}

fn loci(sequences: &Sequences) -> Result<Vec<Locus>> {
    let locus = |(index, id): (usize, &String)| {
        let remedy = "add one such as Chr1:3631-5899, as `deepcat windows` does, or split at random";
        Locus::of(sequences, index).ok_or_else(|| Error::data(format!("the header of {id:?} has no position"), remedy))
    };
    sequences.ids().iter().enumerate().map(locus).collect()
}
