//! What can go wrong between DNA files and a model.

use std::path::Path;

use cellmosaic_core::{Spelling, as_field};

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why input was refused, or training did not finish. Each message gives the place, the cause and a remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range, names do not match, training diverged, or the run was cancelled.
    #[error(transparent)]
    Core(#[from] cellmosaic_core::Error),
    /// A file could not be read or used, or an output written.
    #[error(transparent)]
    Io(#[from] cellmosaic_files::Error),
    /// The data do not suit what was asked of them.
    #[error("{}", self.describe(as_field))]
    Data {
        /// What is wrong.
        cause: String,
        /// What to do about it.
        remedy: &'static str,
        /// The option with which to do that.
        option: Option<&'static str>,
    },
}

impl Error {
    /// The message, with any option named as the caller's interface names it, for example as a command-line flag.
    pub fn describe(&self, spell: Spelling) -> String {
        match self {
            Self::Core(error) => error.to_string(),
            Self::Io(error) => error.describe(spell),
            Self::Data { cause, remedy, option: None } => format!("{cause}; {remedy}"),
            Self::Data { cause, remedy, option: Some(option) } => format!("{cause}; {remedy} with {}", spell(option)),
        }
    }

    #[doc(hidden)]
    pub fn data(cause: impl Into<String>, remedy: &'static str) -> Self {
        Self::Data { cause: cause.into(), remedy, option: None }
    }

    pub(crate) fn needs_option(cause: impl Into<String>, remedy: &'static str, option: &'static str) -> Self {
        Self::Data { cause: cause.into(), remedy, option: Some(option) }
    }

    pub(crate) fn at(self, path: &Path, line: Option<usize>) -> Self {
        let at_line = |cause: String| line.map_or(cause.clone(), |line| format!("line {line}: {cause}"));
        Self::Io(match self {
            Self::Io(_) | Self::Core(cellmosaic_core::Error::Cancelled) => return self,
            Self::Core(cause) => cellmosaic_files::Error::Data { path: path.into(), cause: cause.into() },
            Self::Data { cause, remedy, option: None } => {
                cellmosaic_files::Error::unrecognised(path, at_line(cause), remedy)
            }
            Self::Data { cause, remedy, option: Some(option) } => {
                cellmosaic_files::Error::needs_option(path, at_line(cause), remedy, option)
            }
        })
    }
}

/// Names the file that an error is about.
#[doc(hidden)]
pub trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Error>> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|error| error.into().at(path, None))
    }
}
