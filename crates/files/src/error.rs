//! The errors of reading and writing files.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

use cellmosaic_core::{Note, NoteKind, Spelling, as_field};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read or written. Each message gives the file, the place, the cause and a remedy.
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are the parts of the message")]
pub enum Error {
    /// The system could not open a file or folder.
    Read { path: PathBuf, cause: io::Error },
    /// The system could not write a file or folder.
    Write { path: PathBuf, cause: io::Error },
    /// The path holds nothing that this crate reads.
    Unrecognised { path: PathBuf, cause: String, remedy: String },
    /// The format was left out of this build.
    NeedsFeature { path: PathBuf, format: &'static str, feature: &'static str },
    /// The file is truncated, or its structure is inconsistent.
    Damaged { path: PathBuf, place: String, cause: String },
    /// The file is intact, but something in it cannot be used.
    Invalid { path: PathBuf, place: String, cause: String, remedy: String },
    /// An option must be set, or its value does not suit the file. `option` is its name in Rust.
    Choice { path: PathBuf, cause: String, remedy: String, option: &'static str },
    /// No matrix of the file holds counts.
    NoCounts { path: PathBuf, found: String },
    /// A column that was asked for is not there.
    MissingColumn { path: PathBuf, column: String, remedy: String, option: Option<&'static str> },
    /// The data do not fit in memory.
    TooLarge { path: PathBuf, place: String, bytes: u128 },
    /// An output has the path of an input.
    WouldOverwrite { path: PathBuf },
    /// An output would replace a file that cellmosaic did not write, or that has changed since.
    NotOurs { path: PathBuf, cause: &'static str },
    /// The file belongs to a run that was killed while it moved its files into place.
    Unfinished { path: PathBuf },
    /// The file was read, and its names or values were refused.
    Data { path: PathBuf, cause: Box<cellmosaic_core::Error> },
    /// The run was cancelled.
    Cancelled,
}

impl Error {
    /// The file concerned, and the rest of the message.
    fn parts(&self) -> Option<(&Path, String)> {
        Some(match self {
            Self::Read { path, cause } => {
                (path, format!("cannot be read: {cause}; check the path and its permissions"))
            }
            Self::Write { path, cause } => {
                (path, format!("cannot be written: {cause}; check that the disk has room and the folder is writable"))
            }
            Self::Unrecognised { path, cause, remedy } | Self::Choice { path, cause, remedy, .. } => {
                (path, format!("{cause}; {remedy}"))
            }
            Self::NeedsFeature { path, format, feature } => {
                (path, format!("this build has no support for {format}; build it with the feature `{feature}`"))
            }
            Self::Damaged { path, place, cause } => {
                (path, format!("{place}: {cause}; the file is truncated or damaged, so copy or export it again"))
            }
            Self::Invalid { path, place, cause, remedy } => (path, format!("{place}: {cause}; {remedy}")),
            Self::NoCounts { path, found } => {
                (path, format!("found no counts ({found}); give a file that has the raw counts"))
            }
            Self::MissingColumn { path, column, remedy, .. } => {
                (path, format!("there is no column {column:?}; {remedy}"))
            }
            Self::TooLarge { path, place, bytes } => {
                (path, format!("{place} needs {bytes} bytes of memory, more than there is; give a part of the data"))
            }
            Self::WouldOverwrite { path } => {
                (path, "it is an input and would be overwritten; choose another place for the output".into())
            }
            Self::NotOurs { path, cause } => {
                (path, format!("{cause}, so it is kept; move or delete it, or choose another place for the output"))
            }
            Self::Unfinished { path } => {
                (path, "the run that wrote it was killed with only some files in place; run that command again".into())
            }
            Self::Data { path, cause } => (path, cause.to_string()),
            Self::Cancelled => return None,
        })
    }

    /// The option that would resolve the error, by its name in Rust.
    pub fn option(&self) -> Option<&'static str> {
        match self {
            Self::Choice { option, .. } => Some(option),
            Self::MissingColumn { option, .. } => *option,
            _ => None,
        }
    }

    /// The message, with its option spelled as a front end has it.
    pub fn describe(&self, spell: Spelling) -> String {
        let Some((path, text)) = self.parts() else { return cellmosaic_core::Error::Cancelled.to_string() };
        let option = self.option().map(|option| format!(" with {}", spell(option))).unwrap_or_default();
        format!("{}: {text}{option}", path.display())
    }

    /// Turns an error that does not stop the work into a warning, which ends with its `consequence`.
    #[doc(hidden)]
    pub fn to_note(&self, kind: NoteKind, consequence: impl Display) -> Note {
        let Some((path, text)) = self.parts() else { return Note::warning(kind, consequence.to_string()) };
        let mut note = Note::warning(kind, format!("{consequence}: {text}")).in_file(path);
        note.option = self.option().map(String::from);
        note
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.describe(as_field))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Read { cause, .. } | Self::Write { cause, .. } => Some(cause),
            Self::Data { cause, .. } => Some(&**cause),
            _ => None,
        }
    }
}

#[doc(hidden)]
impl Error {
    pub fn read(path: &Path, cause: io::Error) -> Self {
        Self::Read { path: path.into(), cause }
    }

    pub fn write(path: &Path, cause: io::Error) -> Self {
        Self::Write { path: path.into(), cause }
    }

    pub fn unrecognised(path: &Path, cause: impl Display, remedy: impl Display) -> Self {
        Self::Unrecognised { path: path.into(), cause: cause.to_string(), remedy: remedy.to_string() }
    }

    pub fn damaged(path: &Path, place: impl Display, cause: impl Display) -> Self {
        Self::Damaged { path: path.into(), place: place.to_string(), cause: cause.to_string() }
    }

    pub fn invalid(path: &Path, place: impl Display, cause: impl Display, remedy: impl Display) -> Self {
        let (place, cause, remedy) = (place.to_string(), cause.to_string(), remedy.to_string());
        Self::Invalid { path: path.into(), place, cause, remedy }
    }

    pub fn choice(path: &Path, cause: impl Display, choices: &[impl AsRef<str>], option: &'static str) -> Self {
        Self::needs_option(path, cause, format_args!("choose one of {}", list(choices)), option)
    }

    pub fn needs_option(path: &Path, cause: impl Display, remedy: impl Display, option: &'static str) -> Self {
        Self::Choice { path: path.into(), cause: cause.to_string(), remedy: remedy.to_string(), option }
    }
}

/// Names the file in an error about its data.
#[doc(hidden)]
pub trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T> InFile<T> for cellmosaic_core::Result<T> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|cause| match cause {
            cellmosaic_core::Error::Cancelled => Error::Cancelled,
            cause => Error::Data { path: path.into(), cause: Box::new(cause) },
        })
    }
}

/// Runs a library that may panic on a damaged file, and turns a panic into an error.
#[doc(hidden)]
pub fn unwound<T>(path: &Path, read: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
    result.unwrap_or_else(|_| Err(Error::damaged(path, "contents", "they contradict each other")))
}

/// Text from a file, quoted and cut to a length that suits a message.
#[doc(hidden)]
pub fn quote(text: &str) -> String {
    const LONGEST: usize = 60;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The first of some names, quoted, for a message.
#[doc(hidden)]
pub fn list(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let quoted: Vec<String> = names.iter().take(SHOWN).map(|name| quote(name.as_ref())).collect();
    quoted.join(", ") + if names.len() > SHOWN { ", …" } else { "" }
}
