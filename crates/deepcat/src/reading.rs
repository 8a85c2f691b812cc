//! A model's kernels one by one, and their matches among known motifs.

use cellmosaic_core::Run;
use rayon::prelude::*;

use crate::{AttentionMap, Extraction, Match, Model, Motif, Result, Sequences, Tomtom};

/// The shuffled copies of a motif that its matches are held against, and how many of them may do as well.
const DECOYS: usize = 49;
const MOST_AS_GOOD: usize = 4;

/// Known motifs to compare a model's with.
#[derive(Clone, Debug, PartialEq)]
pub struct Database {
    /// The motifs.
    pub motifs: Vec<Motif>,
    /// The E-value that a match must be under. The dissertation's is 0.1.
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

    /// The matches of [`search`](Self::search) that a query's composition does not explain.
    ///
    /// Tomtom takes any sharp run of A and T for one of the many known motifs that are rich in them. So each query
    /// is shuffled 49 times, and a match stays if at most four of those have as good a match with any known motif. A
    /// query with no order in its bases then has a match one time in ten, or less.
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
    /// The motifs of the living kernels.
    pub motifs: Vec<Motif>,
    /// The kernels that were read, dead ones included.
    pub kernels: usize,
    /// The known motifs, if any were given.
    pub database: Option<Database>,
    /// Each motif's matches among them, best first.
    pub matches: Vec<Vec<Match>>,
    /// The matches of each motif of one untrained network, which show what chance alone gives.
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
