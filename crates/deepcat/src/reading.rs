//! A model's kernels one by one, and their matches among known motifs.

use cellmosaic_core::Run;
use rayon::prelude::*;

use crate::{AttentionMap, Extraction, Match, Model, Motif, Result, Sequences, Tomtom};

/// The shuffled copies of a motif that its matches are held against, and how many of them may do as well.
const DECOYS: usize = 49;
const MOST_AS_GOOD: usize = 4;

/// A database of known motifs, with which a model's motifs are compared.
#[derive(Clone, Debug, PartialEq)]
pub struct Database {
    /// The motifs.
    pub motifs: Vec<Motif>,
    /// The E-value threshold of a match. Venegas (2024) uses 0.1.
    pub largest_e_value: f64,
}

impl Database {
    /// Each query's matches, best first.
    ///
    /// # Errors
    /// If there are no known motifs, the E-value is not above 0, or the run is cancelled.
    pub fn search(&self, queries: &[Motif], run: &Run) -> Result<Vec<Vec<Match>>> {
        cellmosaic_core::setting::positive("E-value", self.largest_e_value)?;
        Tomtom::new(&self.motifs)?.search_all(queries, self.largest_e_value, run)
    }

    /// The matches of [`search`](Self::search) that a query's base composition does not explain.
    ///
    /// Tomtom matches almost any AT-rich query to one of the many AT-rich known motifs. Each query is therefore
    /// shuffled 49 times, and a match is kept if at most four shuffles match some known motif equally well. This is
    /// a permutation test at the 10% level.
    ///
    /// # Errors
    /// As [`search`](Self::search).
    pub fn matches(&self, queries: &[Motif], run: &Run) -> Result<Vec<Vec<Match>>> {
        let tomtom = Tomtom::new(&self.motifs)?;
        let confirm = |(index, mut hits): (usize, Vec<Match>)| -> Result<Vec<Match>> {
            run.report("matching decoys", index, queries.len())?;
            let mut stream = run.stream("deepcat decoys", index as u64);
            let mut p_values = Vec::new();
            for _ in 0..DECOYS {
                if hits.is_empty() {
                    break;
                }
                p_values.push(tomtom.search(&queries[index].shuffled(&mut stream))[0].p_value);
                hits.retain(|hit| p_values.iter().filter(|&&decoy| decoy <= hit.p_value).count() <= MOST_AS_GOOD);
            }
            Ok(hits)
        };
        self.search(queries, run)?.into_par_iter().enumerate().map(confirm).collect()
    }
}

/// A model's motifs, their matches among known ones, and its attention.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// The motifs of the active kernels.
    pub motifs: Vec<Motif>,
    /// The number of kernels that were examined, including inactive ones.
    pub kernels: usize,
    /// The known motifs, if any were given.
    pub database: Option<Database>,
    /// Each motif's matches among them, best first.
    pub matches: Vec<Vec<Match>>,
    /// The matches of each motif of one untrained network, as a negative control.
    pub control: Vec<Vec<Match>>,
    /// The mean attention.
    pub attention: Option<AttentionMap>,
}

impl Reading {
    /// Reads `model` on `sequences`, which should be held out.
    ///
    /// # Errors
    /// As [`Model::motifs`] and [`Database::matches`].
    pub fn new(
        model: &Model,
        sequences: &Sequences,
        extraction: Extraction,
        database: Option<Database>,
        run: &Run,
    ) -> Result<Self> {
        let motifs = model.motifs(sequences, extraction, run)?;
        let (mut matches, mut control) = (vec![Vec::new(); motifs.len()], Vec::new());
        if let Some(database) = &database {
            matches = database.matches(&motifs, run)?;
            let untrained = model.settings().untrained(model.length(), run)?;
            control = database.matches(&untrained.motifs(sequences, extraction, run)?, run)?;
        }
        let kernels = model.settings().kernels * model.members.len() / model.settings().ensemble;
        Ok(Self { motifs, kernels, database, matches, control, attention: model.attention(sequences, run)? })
    }

    /// How many kernels match a known motif: the model's, and the untrained network's.
    pub fn matched(&self) -> [usize; 2] {
        [&self.matches, &self.control].map(|matches| matches.iter().filter(|hits| !hits.is_empty()).count())
    }
}
