//! The errors of a job.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Error as CoreError, Spelling, as_field};
use cellmosaic_io::Request;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job did not finish. Each message is self-contained: it gives the file, the cause and a remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// A file could not be read or written.
    #[error(transparent)]
    Io(cellmosaic_io::Error),
    /// The data of these files were refused, or could not be fitted.
    #[error("{}: {cause}", list(files))]
    Data {
        files: Vec<PathBuf>,
        #[source]
        cause: CoreError,
    },
    /// A failure that concerns no file: a setting out of range, or a cancelled run.
    #[error(transparent)]
    Core(#[from] CoreError),
    /// No method has this name.
    #[error("there is no method {name:?}; choose one of {}", known.join(", "))]
    UnknownMethod { name: String, known: Vec<&'static str> },
    /// The method is behind a cargo feature that this build lacks.
    #[error("{method} is not in this build; build cellmosaic with `--features {feature}`")]
    CompiledOut { method: &'static str, feature: &'static str },
    /// A [`Setting`](crate::Setting) has an unknown key, or a value of the wrong type.
    #[error("cannot set {setting}: {cause}")]
    Setting { setting: String, cause: String },
    /// One option of a job needs something that the job was not given.
    #[error("{asked} needs {needs}")]
    Needs { asked: &'static str, needs: &'static str },
    /// A GPU was requested for a method that has no setting `device`.
    #[error("{method} runs only on the CPU; run it there")]
    OnlyCpu { method: &'static str },
    /// A prepared study is damaged, of a later format, or for another method.
    #[error("{path}: {cause}; prepare the study again")]
    Prepared { path: PathBuf, cause: String },
    /// Two results cannot be merged.
    #[error("{} cannot be merged: {difference}; {remedy}", list(results))]
    Mismatch { results: [PathBuf; 2], difference: String, remedy: &'static str },
    /// A result has no fingerprints of its inputs, so a merge cannot check that it is compatible.
    #[error("{}", self.describe(as_field))]
    NoFingerprints { path: PathBuf },
    /// A `run.json` is damaged, or of a later format.
    #[error("this is not a run.json that cellmosaic {} can read: {cause}", crate::VERSION)]
    Record { cause: String },
}

impl From<cellmosaic_io::Error> for Error {
    fn from(error: cellmosaic_io::Error) -> Self {
        if matches!(error, cellmosaic_io::Error::Cancelled) { CoreError::Cancelled.into() } else { Self::Io(error) }
    }
}

impl Error {
    /// The message, with any option spelled as a front end has it.
    pub fn describe(&self, spell: Spelling) -> String {
        match self {
            Self::Io(error) => error.describe(spell),
            Self::NoFingerprints { path } => format!(
                "{}: this result is from an earlier cellmosaic, which did not record its signatures; fit the slide \
                 again, or if you know that all had the same, say so with {}",
                path.display(),
                spell("assume_same_signatures")
            ),
            Self::OnlyCpu { method } => format!("{method} runs only on the CPU; leave out {}", spell("device")),
            other => other.to_string(),
        }
    }

    /// Whether the job stopped because its run was cancelled.
    pub fn is_cancelled(&self) -> bool {
        matches!(self, Self::Core(CoreError::Cancelled))
    }

    /// Whether this is a usage error: a mistake in the request, and not in a file.
    pub fn is_usage(&self) -> bool {
        use Error::{CompiledOut, Core, Needs, OnlyCpu, Setting, UnknownMethod};
        matches!(
            self,
            Core(CoreError::Setting { .. })
                | UnknownMethod { .. }
                | CompiledOut { .. }
                | Setting { .. }
                | Needs { .. }
                | OnlyCpu { .. }
        )
    }
}

/// Puts the files that an error concerns in front of it.
pub(crate) fn concerning<P: AsRef<Path>>(files: &[P]) -> impl Fn(CoreError) -> Error + '_ {
    move |cause| match cause {
        CoreError::Cancelled | CoreError::Setting { .. } => Error::Core(cause),
        cause if files.is_empty() => Error::Core(cause),
        cause => Error::Data { files: files.iter().map(|file| file.as_ref().to_owned()).collect(), cause },
    }
}

/// The two files that a failed fit concerns.
pub(crate) fn both_sides(request: &Request) -> [&Path; 2] {
    [&request.spots, request.source.path()]
}

fn list(files: &[PathBuf]) -> String {
    Vec::from_iter(files.iter().map(|file| file.display().to_string())).join(" and ")
}
