//! What can go wrong between a path and named matrices.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read or written. Each message gives the file, the place, the cause and a remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// The system could not open a file or folder.
    #[error("{path}: cannot be read: {cause}; check the path and its permissions")]
    Read { path: PathBuf, cause: io::Error },
    /// The system could not write a file or folder.
    #[error("{path}: cannot be written: {cause}; check that the disk has room and the folder is writable")]
    Write { path: PathBuf, cause: io::Error },
    /// The path holds nothing that this crate reads.
    #[error("{path}: {cause}; {remedy}")]
    Unrecognised { path: PathBuf, cause: String, remedy: String },
    /// The format was left out of this build.
    #[error("{path}: this build has no support for {format}; build it with the feature `{feature}`")]
    NeedsFeature { path: PathBuf, format: &'static str, feature: &'static str },
    /// The container is truncated, or contradicts itself.
    #[error("{path}: {place}: {cause}; the file is truncated or damaged, so copy or export it again")]
    Damaged { path: PathBuf, place: String, cause: String },
    /// The file is whole, but something in it cannot be used.
    #[error("{path}: {place}: {cause}; {remedy}")]
    Invalid { path: PathBuf, place: String, cause: String, remedy: String },
    /// The path holds several things, and none was chosen, or one that is not there.
    #[error("{path}: {cause}; choose one of {choices} with {option}")]
    Choice { path: PathBuf, cause: String, choices: String, option: &'static str },
    /// No matrix of the file holds counts.
    #[error("{path}: found no counts ({found}); give a file that has the raw counts")]
    NoCounts { path: PathBuf, found: String },
    /// A column that was asked for is not there.
    #[error("{path}: there is no column {column:?}; {remedy}")]
    MissingColumn { path: PathBuf, column: String, remedy: String },
    /// The data do not fit in memory.
    #[error("{path}: {place} needs {bytes} bytes of memory, more than there is; give a part of the data")]
    TooLarge { path: PathBuf, place: String, bytes: u128 },
    /// An output has the path of an input.
    #[error("{path} is an input and would be overwritten; choose another place for the output")]
    WouldOverwrite { path: PathBuf },
    /// The file was read, and its names or values were refused.
    #[error("{path}: {cause}")]
    Data { path: PathBuf, cause: Box<cellmosaic_core::Error> },
}

impl Error {
    pub(crate) fn read(path: &Path, cause: io::Error) -> Self {
        Self::Read { path: path.into(), cause }
    }

    pub(crate) fn write(path: &Path, cause: io::Error) -> Self {
        Self::Write { path: path.into(), cause }
    }

    pub(crate) fn unrecognised(path: &Path, cause: impl Display, remedy: impl Display) -> Self {
        Self::Unrecognised { path: path.into(), cause: cause.to_string(), remedy: remedy.to_string() }
    }

    pub(crate) fn damaged(path: &Path, place: impl Display, cause: impl Display) -> Self {
        Self::Damaged { path: path.into(), place: place.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn invalid(path: &Path, place: impl Display, cause: impl Display, remedy: impl Display) -> Self {
        let (place, cause, remedy) = (place.to_string(), cause.to_string(), remedy.to_string());
        Self::Invalid { path: path.into(), place, cause, remedy }
    }

    pub(crate) fn choice(path: &Path, cause: impl Display, choices: &[impl AsRef<str>], option: &'static str) -> Self {
        Self::Choice { path: path.into(), cause: cause.to_string(), choices: list(choices), option }
    }
}

/// Names the file in an error about its data.
pub(crate) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T> InFile<T> for cellmosaic_core::Result<T> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Data { path: path.into(), cause: Box::new(cause) })
    }
}

/// Runs a library that may panic on a damaged file, and makes an error of that.
#[cfg(any(feature = "parquet", feature = "xlsx"))]
pub(crate) fn unwound<T>(path: &Path, read: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
    result.unwrap_or_else(|_| Err(Error::damaged(path, "contents", "they contradict each other")))
}

/// Text from a file, quoted and cut to a length that suits a message.
pub(crate) fn quote(text: &str) -> String {
    const LONGEST: usize = 60;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The first of some names, quoted, for a message.
pub(crate) fn list(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 12;
    let quoted: Vec<String> = names.iter().take(SHOWN).map(|name| quote(name.as_ref())).collect();
    quoted.join(", ") + if names.len() > SHOWN { ", …" } else { "" }
}
