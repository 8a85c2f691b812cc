//! What can go wrong between DNA files and a model.

use std::path::{Path, PathBuf};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why input was refused, or training did not finish. Each message gives the place, the cause and a remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range, names do not match, training diverged, or the run was cancelled.
    #[error(transparent)]
    Core(#[from] cellmosaic_core::Error),
    /// A table could not be read, or an output written.
    #[error(transparent)]
    Io(#[from] cellmosaic_io::Error),
    /// The data do not suit what was asked of them.
    #[error("{cause}; {remedy}")]
    Data {
        /// What is wrong.
        cause: String,
        /// What to do about it.
        remedy: &'static str,
    },
    /// The system could not read or write a file.
    #[error("{0}; check the path, the permissions, and that the file is whole")]
    System(#[from] std::io::Error),
    /// Another error, and the file where it arose.
    #[error("{}{}: {cause}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
    InFile {
        /// The file.
        path: PathBuf,
        /// The line, counting from 1.
        line: Option<usize>,
        /// The error.
        cause: Box<Error>,
    },
}

impl Error {
    pub(crate) fn data(cause: impl Into<String>, remedy: &'static str) -> Self {
        Self::Data { cause: cause.into(), remedy }
    }

    pub(crate) fn at(self, path: &Path, line: Option<usize>) -> Self {
        match self {
            Self::InFile { .. } | Self::Io(_) | Self::Core(cellmosaic_core::Error::Cancelled) => self,
            cause => Self::InFile { path: path.into(), line, cause: Box::new(cause) },
        }
    }
}

/// Names the file that an error is about.
pub(crate) trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Error>> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|error| error.into().at(path, None))
    }
}

/// The start of a user's text, quoted for a message.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    let start: String = text.chars().take(SHOWN).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
