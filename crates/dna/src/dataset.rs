//! Sequences, labels and a split, matched by id.

use std::collections::HashSet;

use cellmosaic_core::{Names, Note, NoteKind, setting};

use crate::windows::LONGEST_SEQUENCE;
use crate::{Error, Labels, Part, Result, Sequences, Split};

/// Sequences and their labels, in the same order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Examples {
    /// The sequences.
    pub sequences: Sequences,
    /// Their labels.
    pub labels: Labels,
}

/// The training, validation and test examples of a model. The sequences all have the same length.
#[derive(Clone, Debug, PartialEq)]
pub struct Dataset {
    parts: [Examples; 3],
    length: usize,
    notes: Vec<Note>,
}

impl Dataset {
    /// Matches sequences, labels and split by id. A sequence that the labels or the split lack is left out, and named
    /// in a note.
    ///
    /// # Errors
    /// If no id is in all three, the lengths differ, there is nothing to train or validate on, or no task has both
    /// positives and negatives to train on.
    pub fn new(sequences: &Sequences, labels: &Labels, split: &Split) -> Result<Self> {
        let (ids, labelled) = (sequences.ids(), labels.table().rows());
        let (label_rows, split_rows) = (labelled.lookup(), split.ids().lookup());
        let mut notes = Vec::new();
        for (what, names, lookup) in [("labels", labelled, &label_rows), ("split", split.ids(), &split_rows)] {
            let missing: Names = ids.iter().filter(|id| !lookup.contains_key(id.as_str())).collect();
            if let (Some(name), true) = (missing.first().cloned(), missing.len() == ids.len()) {
                return Err(cellmosaic_core::Error::UnknownName { what, name, examples: names.examples() }.into());
            }
            notes.extend(
                Note::warning(NoteKind::MissingNames, format!("Sequences left out, as they are not in the {what}"))
                    .about(&missing),
            );
        }
        let known = ids.lookup();
        let unused: Names = labelled.iter().filter(|id| !known.contains_key(id.as_str())).collect();
        notes.extend(Note::warning(NoteKind::MissingNames, "Labelled ids that have no sequence").about(&unused));

        let matched = |(index, id): (usize, &String)| {
            Some((split.parts()[*split_rows.get(id.as_str())?], index, *label_rows.get(id.as_str())?))
        };
        let rows: Vec<(Part, usize, usize)> = ids.iter().enumerate().filter_map(matched).collect();
        let length = sequences.select(&rows.iter().map(|row| row.1).collect::<Vec<_>>()).length()?;
        setting::within("sequence length", length, 0..=LONGEST_SEQUENCE)?;
        let parts = [Part::Train, Part::Valid, Part::Test].map(|part| {
            let (own, own_labels): (Vec<_>, Vec<_>) =
                rows.iter().filter(|row| row.0 == part).map(|row| (row.1, row.2)).unzip();
            Examples { sequences: sequences.select(&own), labels: labels.select(&own_labels) }
        });
        let mut dataset = Self { parts, length, notes };
        dataset.inspect()?;
        Ok(dataset)
    }

    fn inspect(&mut self) -> Result<()> {
        if let Some(part) =
            [Part::Train, Part::Valid].into_iter().find(|&part| self.part(part).sequences.ids().is_empty())
        {
            let cause = format!("no labelled sequence is in the {:?} part of the split", part.name());
            return Err(Error::data(cause, "put some there"));
        }
        let [train, _, test] = &self.parts;
        let tasks = train.labels.tasks();
        let constant: Names =
            (0..tasks.len()).filter(|&task| !train.labels.varies(task)).map(|task| &tasks[task]).collect();
        if constant.len() == tasks.len() {
            let cause = "no task has both positives and negatives among the training sequences";
            return Err(Error::data(cause, "check the labels and the split"));
        }
        let warning = "Tasks with only one class to train on, whose predictions say nothing about a sequence";
        self.notes.extend(Note::warning(NoteKind::Unsuitable, warning).about(&constant));
        let trained_on: HashSet<&[u8]> = train.sequences.all_codes().into_iter().collect();
        let tested = test.sequences.ids().iter().zip(test.sequences.all_codes());
        let leaked: Names = tested.filter(|(_, codes)| trained_on.contains(codes)).map(|(id, _)| id).collect();
        self.notes.extend(
            Note::warning(NoteKind::Unsuitable, "Test sequences that are also trained on, which inflates the scores")
                .about(&leaked),
        );
        Ok(())
    }

    /// The examples of one part, in the order of the sequences.
    pub fn part(&self, part: Part) -> &Examples {
        &self.parts[part as usize]
    }

    /// The names of the tasks.
    pub fn tasks(&self) -> &Names {
        self.parts[0].labels.tasks()
    }

    /// The number of bases in each sequence.
    pub fn length(&self) -> usize {
        self.length
    }

    /// Notes on what was left out, and warnings such as for test sequences that are also in the training set.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}
