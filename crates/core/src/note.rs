//! The information and warnings that a step returns with its result.

use std::fmt;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Names;

/// How a front end writes an option, given its name in Rust: `bin_size` is `--bin-size` on the command line.
pub type Spelling = fn(&str) -> String;

/// The [`Spelling`] that the Rust libraries use in their own messages.
pub fn as_field(option: &str) -> String {
    format!("the option `{option}`")
}

/// The severity of a [`Note`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// A record of what was done.
    Info,
    /// A reason to look at the result with care.
    Warning,
}

/// What a [`Note`] is about. Its wording may change between versions, and its kind will not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NoteKind {
    /// The size or outcome of a step.
    Summary,
    /// How a file was interpreted: which matrix, which orientation, which columns.
    ReadAs,
    /// A file, a part of a file, or a setting that was ignored.
    NotUsed,
    /// Names that were joined although they are spelled differently.
    Respelled,
    /// Gene names that show the slide and the reference to be of different species.
    OtherSpecies,
    /// Names that repeat.
    RepeatedNames,
    /// Names that one input has and another lacks.
    MissingNames,
    /// Which genes are fitted.
    GenesUsed,
    /// Genes or other features that are not fitted.
    GenesLeftOut,
    /// Spots that are not fitted.
    SpotsLeftOut,
    /// Cells that are not used.
    CellsLeftOut,
    /// Cell types that were left out of the fit.
    TypesLeftOut,
    /// Slides that were left out of a study.
    SlidesLeftOut,
    /// Types with few reference cells or markers.
    WeakTypes,
    /// Types that are hard to tell apart.
    SimilarTypes,
    /// A fit that stopped before it converged.
    NotConverged,
    /// Whether proportions are fractions of cells or of RNA.
    Units,
    /// A value that was not given, and was assumed.
    Assumed,
    /// A difference between the platforms of the slide and the reference.
    PlatformEffect,
    /// Counts that no type explains.
    Unexplained,
    /// Data that do not suit the method.
    Unsuitable,
    /// How far the slides of a study can be compared.
    Comparability,
    /// The verdict of the checks on a result.
    Verdict,
    /// A note stored without a kind, or with one from a later version.
    #[default]
    #[serde(other)]
    Unknown,
}

/// One thing that a user should be told. Libraries return notes and never print.
///
/// ```
/// use cellmosaic_core::{Note, NoteKind};
///
/// let note = Note::warning(NoteKind::TypesLeftOut, "types with no cells").about(&["NK"].into()).unwrap();
/// assert!(note.kind == NoteKind::TypesLeftOut && note.subjects == ["NK"]);
/// assert_eq!(note.to_string(), r#"types with no cells: 1 ("NK")"#);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// The severity.
    pub level: Level,
    /// What it is about.
    #[serde(default)]
    pub kind: NoteKind,
    /// One sentence, without a full stop. It may name a file but never a folder, so it reveals no local path.
    pub message: String,
    /// The genes, spots, types or slides concerned: the first 1,000.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<String>,
    /// The file concerned, with whose name the message starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<PathBuf>,
    /// The option that the advice at the end of the message refers to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub option: Option<String>,
}

impl Note {
    const MOST_SUBJECTS: usize = 1000;

    /// A record of what was done.
    pub fn info(kind: NoteKind, message: impl Into<String>) -> Self {
        Self { level: Level::Info, kind, message: message.into(), subjects: Vec::new(), file: None, option: None }
    }

    /// A reason to look at the result with care.
    pub fn warning(kind: NoteKind, message: impl Into<String>) -> Self {
        Self { level: Level::Warning, ..Self::info(kind, message) }
    }

    /// Sets the note's subjects, and appends their number and the first few to the message. Returns `None` if `names`
    /// is empty.
    pub fn about(self, names: &Names) -> Option<Self> {
        let message = format!("{}: {} ({})", self.message, names.len(), names.examples());
        let subjects = names.iter().take(Self::MOST_SUBJECTS).cloned().collect();
        (!names.is_empty()).then_some(Self { message, subjects, ..self })
    }

    /// Sets the note's file, and starts the message with the file's name.
    #[must_use]
    pub fn in_file(self, path: &Path) -> Self {
        let message = format!("{}: {}", file_name(path), self.message);
        // JSON holds only Unicode.
        Self { message, file: Some(path.to_string_lossy().as_ref().into()), ..self }
    }

    /// Appends `advice` to the message, and records the `option` that it refers to.
    #[must_use]
    pub fn advising(self, advice: &str, option: &str) -> Self {
        Self { option: Some(option.into()), ..self.adding(advice) }
    }

    /// Ends the message with one more clause.
    #[must_use]
    pub fn adding(self, clause: impl fmt::Display) -> Self {
        Self { message: format!("{}; {clause}", self.message), ..self }
    }

    /// The message, with its file's folder and its option.
    pub fn describe(&self, spell: Spelling) -> String {
        let folder = self.file.as_ref().filter(|file| file.file_name().is_some()).and_then(|file| file.parent());
        let folder = folder.filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.map(|folder| format!("{}{MAIN_SEPARATOR}", folder.display())).unwrap_or_default();
        let option = self.option.as_ref().map(|option| format!(" with {}", spell(option))).unwrap_or_default();
        format!("{folder}{}{option}", self.message)
    }
}

impl fmt::Display for Note {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.describe(as_field))
    }
}

/// The last part of a path, for text that must not show the user's folders.
#[doc(hidden)]
pub fn file_name(path: &Path) -> String {
    path.components().next_back().map(|last| last.as_os_str().to_string_lossy().into_owned()).unwrap_or_default()
}
