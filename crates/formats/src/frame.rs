//! What a file says about each spot, cell or gene.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use cellmosaic_core::{Groups, Names, Note, NoteKind};
use cellmosaic_files::{InFile, list, quote};

use crate::column::Column;
use crate::names::{Join, heading_key};
use crate::text::NumberReader;
use crate::{Error, Result};

/// Named rows with columns of labels and numbers: AnnData's `obs` and `var`, or a table of annotations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    pub(crate) path: PathBuf,
    pub(crate) rows: Names,
    pub(crate) columns: Vec<(String, Column)>,
}

impl Frame {
    /// A frame with no columns yet. Its errors will name `path`.
    pub fn new(path: impl AsRef<Path>, rows: impl Into<Names>) -> Self {
        Self { path: path.as_ref().into(), rows: rows.into(), columns: Vec::new() }
    }

    /// Adds a column, or replaces the one of that name.
    ///
    /// # Panics
    /// If the column does not have one entry for each row.
    pub fn insert(&mut self, name: impl Into<String>, column: Column) {
        assert_eq!(column.len(), self.rows.len(), "one entry a row");
        let name = name.into();
        self.columns.retain(|(other, _)| *other != name);
        self.columns.push((name, column));
    }

    /// Adds a column of `labels[codes[row]]` as a table of text would hold it, with a blank for a missing value.
    /// A column of that name is kept, as `input_<name>`.
    #[doc(hidden)]
    pub fn fill(&mut self, name: &str, codes: &[usize], labels: &Names) {
        let typed = Column::written(labels);
        let labels = Vec::from_iter(typed.respelled().into_iter().map(|label| label.unwrap_or_default().into_owned()));
        let column = Column::written(&labels).settled().pick(codes.iter().copied().map(Some));
        if let Some(earlier) = self.remove(name).filter(|earlier| !earlier.labels().eq(column.labels())) {
            self.insert(format!("input_{name}"), earlier);
        }
        self.insert(name, column);
    }

    /// Removes and returns the column with exactly that name.
    pub fn remove(&mut self, name: &str) -> Option<Column> {
        Some(self.columns.remove(self.columns.iter().position(|(other, _)| other == name)?).1)
    }

    /// Concatenates the rows of `parts`, with the union of their columns. The rows' earlier names become `barcode`.
    #[doc(hidden)]
    pub fn stack(parts: &[&Frame], names: &Names) -> Frame {
        let mut joined = Frame::new(&parts[0].path, names);
        let parts = Vec::from_iter(parts.iter().filter(|part| !part.rows.is_empty()).map(|&part| {
            let mut part = part.clone();
            part.keep_names();
            part
        }));
        for (heading, _) in parts.iter().flat_map(Frame::columns) {
            if joined.exactly(heading).is_none() {
                let columns = Vec::from_iter(parts.iter().map(|part| (part.exactly(heading), part.rows.len())));
                joined.insert(heading, Column::stack(&columns));
            }
        }
        joined
    }

    /// Before the rows are renamed, keeps their names in a column, unless one has them from an earlier renaming.
    pub(crate) fn keep_names(&mut self) {
        let has_them = |column: &Column| {
            column.labels().zip(self.rows.iter()).all(|(label, name)| label.is_some_and(|label| name.contains(&*label)))
        };
        let free = ["barcode", "input_barcode"].into_iter().find(|heading| self.exactly(heading).is_none_or(has_them));
        if let Some(heading) = free.filter(|heading| self.exactly(heading).is_none()) {
            self.insert(heading, Column::from_labels(&self.rows));
        }
    }

    fn exactly(&self, name: &str) -> Option<&Column> {
        self.columns().find(|(other, _)| *other == name).map(|(_, column)| column)
    }

    /// The names of the rows, which may repeat.
    pub fn rows(&self) -> &Names {
        &self.rows
    }

    /// The columns with their names.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = (&str, &Column)> {
        self.columns.iter().map(|(name, column)| (name.as_str(), column))
    }

    /// The column of that name, or else the only one that differs from it in case, spaces and punctuation.
    pub fn column(&self, name: &str) -> Option<&Column> {
        let key = heading_key(name);
        let mut alike = self.columns().filter(|(other, _)| heading_key(other) == key);
        self.exactly(name).or_else(|| Some(alike.next().filter(|_| alike.next().is_none())?.1))
    }

    /// As [`column`](Self::column).
    ///
    /// # Errors
    /// [`Error::MissingColumn`], which lists the likely columns first.
    pub fn require(&self, name: &str) -> Result<&Column> {
        self.column(name).ok_or_else(|| self.missing(name))
    }

    fn missing(&self, name: &str) -> Error {
        const LABEL_WORDS: [&str; 7] = ["type", "annot", "label", "class", "cluster", "leiden", "ident"];
        let key = heading_key(name);
        let wants_labels = LABEL_WORDS.iter().any(|word| key.contains(word));
        let is_likely = |other: &&str| {
            let other = heading_key(other);
            other.contains(&key) || (wants_labels && LABEL_WORDS.iter().any(|word| other.contains(word)))
        };
        let (likely, others): (Vec<&str>, Vec<&str>) = self.columns().map(|(name, _)| name).partition(is_likely);
        let remedy = match (likely.is_empty(), others.is_empty()) {
            (true, true) => "the file has no annotations, so give a table of them".to_owned(),
            (true, false) => format!("name one of {}", list(&others)),
            (false, true) => format!("name one of the likely columns {}", list(&likely)),
            (false, false) => format!("name one of the likely columns {}, or of {}", list(&likely), list(&others)),
        };
        Error::MissingColumn {
            path: self.path.clone(),
            column: name.into(),
            remedy,
            option: self.columns.is_empty().then_some("annotations"),
        }
    }

    /// A column as groups.
    ///
    /// # Errors
    /// If there is no such column, or a row of it is missing.
    pub fn groups(&self, name: &str) -> Result<Groups> {
        let labels = self.require(name)?.labels().enumerate();
        let missing = |row| self.bad_cell(name, row, "the value is missing", "give every row a value");
        let labels: Vec<_> = labels.map(|(row, label)| label.ok_or_else(|| missing(row))).collect::<Result<_>>()?;
        Ok(Groups::from_labels(labels))
    }

    /// A column of cell types, with `None` where the label is missing or is one such as `unknown` or `unassigned`.
    ///
    /// In a text table, labels that differ only in letter case or in the Unicode form of their accents are merged under
    /// their most frequent spelling.
    ///
    /// # Errors
    /// If there is no such column.
    pub fn cell_types(&self, name: &str) -> Result<Vec<Option<Cow<'_, str>>>> {
        const NO_LABEL: [&str; 7] = ["unknown", "unassigned", "unlabelled", "unlabeled", "na", "n/a", "nan"];
        let is_type = |label: &Cow<'_, str>| !NO_LABEL.iter().any(|none| label.eq_ignore_ascii_case(none));
        Ok(self.require(name)?.respelled().into_iter().map(|label| label.filter(is_type)).collect())
    }

    /// A column as numbers, with NaN where one is missing. True is 1 and false is 0.
    ///
    /// # Errors
    /// If there is no such column, or a row of it is not a number.
    pub fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        let numbers = self.require(name)?.numbers();
        numbers.map_err(|(row, cause)| self.bad_cell(name, row, &cause, NumberReader::REMEDY))
    }

    fn bad_cell(&self, column: &str, row: usize, cause: &str, remedy: &str) -> Error {
        Error::invalid(&self.path, format!("row {}, column {column:?}", quote(&self.rows[row])), cause, remedy)
    }

    /// The given rows, in that order. Panics if one is out of range.
    #[must_use]
    pub fn select(&self, rows: &[usize]) -> Self {
        let pick = |(name, column): &(String, Column)| (name.clone(), column.pick(rows.iter().copied().map(Some)));
        Self { path: self.path.clone(), rows: self.rows.select(rows), columns: self.columns.iter().map(pick).collect() }
    }

    /// The rows called `names`, in that order. A name that is absent gets a row of missing values. The notes report
    /// absent names, and names that matched under another spelling.
    ///
    /// # Errors
    /// If a row's name repeats, or none matches.
    pub fn aligned(&self, names: &Names) -> Result<(Self, Vec<Note>)> {
        let (mut aligned, mut notes) = (Self::new(&self.path, names), Vec::new());
        aligned.join(self, &self.locate(names, &mut notes)?);
        Ok((aligned, notes))
    }

    /// Where each of `names` stands among the rows.
    pub(crate) fn locate(&self, names: &Names, notes: &mut Vec<Note>) -> Result<Vec<Option<usize>>> {
        self.rows.check_unique("row").in_file(&self.path)?;
        let join = Join::new(names, &self.rows);
        if join.found() == 0 {
            let cause = format!("they look like {}, and none matches {}", self.rows.examples(), names.examples());
            return Err(Error::invalid(&self.path, "row names", cause, "use the same names as in the matrix"));
        }
        let absent: Names =
            names.iter().zip(&join.places).filter(|(_, at)| at.is_none()).map(|(name, _)| name).collect();
        notes.extend(join.note("its names").map(|note| note.in_file(&self.path)));
        notes.extend(Note::warning(NoteKind::MissingNames, "names missing from it").in_file(&self.path).about(&absent));
        Ok(join.places)
    }

    /// Adds the columns of `other`, given where each row of ours stands in it.
    pub(crate) fn join(&mut self, other: &Self, places: &[Option<usize>]) {
        other.columns().for_each(|(name, column)| self.insert(name, column.pick(places.iter().copied())));
    }
}
