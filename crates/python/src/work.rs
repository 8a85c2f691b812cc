//! Running a job beside the interpreter, and turning its errors and notes into Python's terms.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use cellmosaic::pipeline::{Error, Result, WRITING};
use cellmosaic::{Level, Note, Progress, Run, io};
use pyo3::exceptions::{PyKeyError, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

/// How often the interpreter gets to see Ctrl-C and to move its bar.
const TICK: Duration = Duration::from_millis(50);

/// The seed and threads of a call, and who hears of its progress.
#[derive(FromPyObject)]
pub(crate) struct Call {
    seed: u64,
    threads: usize,
    progress: Py<PyAny>,
}

impl Call {
    /// Does `job` on threads of its own, without the GIL. A pool that ends with the call also survives a fork.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&Run) -> PyResult<T> + Send + 'static,
    ) -> PyResult<T> {
        let latest = Arc::new(Mutex::new(None::<Progress>));
        let reported = Arc::clone(&latest);
        let listener = move |progress| *reported.lock().unwrap_or_else(PoisonError::into_inner) = Some(progress);
        let run = Run::seeded(self.seed).on_progress(listener);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads).build();
        let pool = pool.map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
        let (canceller, (sender, receiver)) = (run.canceller(), mpsc::channel());
        std::thread::spawn(move || _ = sender.send(pool.install(|| job(&run))));
        let receiver = Mutex::new(receiver);
        let wait = |limit| py.detach(|| receiver.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(limit));
        let progress = || *latest.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            match wait(TICK) {
                Ok(done) => return done,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(PyRuntimeError::new_err("cellmosaic failed on a fault of its own"));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            let tell = |at: Progress| self.progress.call1(py, (at.stage, at.done, at.total)).map(drop);
            if let Err(interruption) = py.check_signals().and_then(|()| progress().map_or(Ok(()), tell)) {
                canceller.cancel();
                // A fit ends by itself at its next report, but files being written must be cleared away first.
                if progress().is_some_and(|at| at.stage == WRITING) {
                    _ = wait(Duration::MAX);
                }
                return Err(interruption);
            }
        }
    }
}

/// The Python argument for an option of the libraries.
fn as_argument(option: &str) -> String {
    let argument = match option {
        "matrix" => "layer",
        "source_open.matrix" => "reference_layer",
        "source_open.annotations" => "labels",
        "slide_key" => "library_key",
        "Source::Reference" => "reference",
        other => other,
    };
    format!("the argument `{argument}`")
}

pub(crate) fn exception(error: impl Into<Error>) -> PyErr {
    exception_naming(error, &[])
}

/// `columns` are the arguments that name a column, each with that column.
pub(crate) fn exception_naming(error: impl Into<Error>, columns: &[(&str, String)]) -> PyErr {
    let error = error.into();
    let message = error.describe(as_argument);
    match &error {
        Error::Io(io::Error::Read { cause, .. } | io::Error::Write { cause, .. }) => {
            std::io::Error::new(cause.kind(), message).into()
        }
        Error::Io(io::Error::TooLarge { .. }) => PyMemoryError::new_err(message),
        Error::Io(io::Error::MissingColumn { column, .. }) => match columns.iter().find(|named| named.1 == *column) {
            Some((argument, _)) => PyKeyError::new_err(format!("`{argument}`: {message}")),
            None => PyKeyError::new_err(message),
        },
        _ => PyValueError::new_err(message),
    }
}

/// The same, for any result of the libraries.
pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

/// Whether each note is a warning, and its text.
pub(crate) type Said = Vec<(bool, String)>;

pub(crate) fn said(notes: &[Note]) -> Said {
    notes.iter().map(|note| (note.level == Level::Warning, note.describe(as_argument))).collect()
}
