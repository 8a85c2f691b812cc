//! What a model has learnt, gathered for a report.

use cellmosaic_core::Run;

use crate::{AttentionMap, Extraction, Match, Model, Motif, Result, Sequences, Tomtom};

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
    /// As [`Model::motifs`] and [`Database::search`].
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
            matches = database.search(&motifs, run)?;
            let untrained = model.settings().untrained(model.length(), run)?;
            control = database.search(&untrained.motifs(sequences, extraction, run)?, run)?;
        }
        let kernels = model.settings().kernels * model.members.len() / model.settings().ensemble;
        Ok(Self { motifs, kernels, database, matches, control, attention: model.attention(sequences, run)? })
    }

    /// How many kernels match a known motif: the model's, and the untrained network's.
    pub fn matched(&self) -> [usize; 2] {
        [&self.matches, &self.control].map(|matches| matches.iter().filter(|hits| !hits.is_empty()).count())
    }
}
