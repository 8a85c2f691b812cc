//! The progress bar, notes, printed results and Ctrl-C.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use cellmosaic::pipeline::WRITING;
use cellmosaic::{Level, Note, NoteKind, Progress, Run};
use indicatif::{ProgressBar, ProgressStyle};

/// The exit code that shells give to a program stopped by Ctrl-C.
pub(crate) const INTERRUPTED: u8 = 130;
pub(crate) const INTERRUPTION: &str = "interrupted; no partial result was left";

pub(crate) struct Terminal {
    /// It draws nothing unless standard error is a terminal.
    bar: ProgressBar,
    is_quiet: bool,
    was_interrupted: Arc<AtomicBool>,
}

impl Terminal {
    pub(crate) fn new(is_quiet: bool) -> Self {
        Self {
            bar: if is_quiet { ProgressBar::hidden() } else { ProgressBar::no_length() },
            is_quiet,
            was_interrupted: Arc::default(),
        }
    }

    /// A run that moves the bar, and that Ctrl-C stops without leaving a file behind. Call it once.
    pub(crate) fn run(&self, seed: u64) -> Run {
        let stage = Arc::new(Mutex::new(""));
        let (bar, reported) = (self.bar.clone(), Arc::clone(&stage));
        let run = Run::seeded(seed).on_progress(move |progress| {
            let mut stage = reported.lock().unwrap_or_else(PoisonError::into_inner);
            let is_new = std::mem::replace(&mut *stage, progress.stage) != progress.stage;
            if !bar.is_hidden() {
                draw(&bar, progress, is_new);
            }
        });
        let (bar, canceller) = (self.bar.clone(), run.canceller());
        let was_interrupted = Arc::clone(&self.was_interrupted);
        let on_signal = move || {
            was_interrupted.store(true, Ordering::Relaxed);
            // Holding the lock keeps the job from starting to write between this look and the exit.
            let stage = stage.lock().unwrap_or_else(PoisonError::into_inner);
            canceller.cancel();
            if *stage != WRITING {
                bar.finish_and_clear();
                tell(INTERRUPTION);
                std::process::exit(INTERRUPTED.into());
            }
        };
        if let Err(error) = ctrlc::set_handler(on_signal) {
            tell(format_args!("warning: Ctrl-C may leave temporary files behind: {error}"));
        }
        run
    }

    pub(crate) fn was_interrupted(&self) -> bool {
        self.was_interrupted.load(Ordering::Relaxed)
    }

    pub(crate) fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// Shows the notes of a job that is done.
    pub(crate) fn notes(&self, notes: &[Note]) {
        self.clear();
        self.notes_so_far(notes);
    }

    /// Shows notes, and leaves the bar for later work. Warnings are shown even when quiet.
    pub(crate) fn notes_so_far(&self, notes: &[Note]) {
        for note in notes {
            match note.level {
                Level::Warning => tell(format_args!("warning: {}", note.describe(as_flag))),
                Level::Info => self.say(format_args!("note: {}", note.describe(as_flag))),
            }
        }
    }

    /// Shows the notes of a job that is done, and where its files are.
    pub(crate) fn wrote(&self, notes: &[Note], path: &Path) {
        self.notes(notes);
        self.say(format_args!("wrote {}", path.display()));
    }

    pub(crate) fn wrote_result(&self, folder: &Path) {
        self.say(format_args!("wrote {}; open {}", folder.display(), folder.join("report.html").display()));
    }

    /// Shows the notes on a result, what was `done`, where the files are, and last the verdict.
    pub(crate) fn conclude(&self, notes: &[Note], done: impl Display, folder: &Path) {
        let (verdict, others): (Vec<_>, Vec<_>) =
            notes.iter().cloned().partition(|note| note.kind == NoteKind::Verdict);
        self.notes(&others);
        self.say(done);
        self.wrote_result(folder);
        self.notes(&verdict);
    }

    /// Writes a result to standard output.
    pub(crate) fn print(&self, result: impl Display) -> crate::Result {
        self.print_exactly((printable(result.to_string().trim_end()) + "\n").as_bytes())
    }

    /// The same, for text of our own. A reader that has seen enough, such as `head`, is no failure.
    pub(crate) fn print_exactly(&self, text: &[u8]) -> crate::Result {
        self.clear();
        match io::stdout().write_all(text) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("standard output: {error}").into()),
            _ => Ok(()),
        }
    }

    pub(crate) fn say(&self, message: impl Display) {
        if !self.is_quiet {
            tell(message);
        }
    }
}

/// The flag for an option of the libraries.
pub(crate) fn as_flag(option: &str) -> String {
    match option {
        "source_open.annotations" => "--labels".into(),
        "Source::Reference" => "--reference".into(),
        "covariates" => "--covariate".into(),
        _ => format!("--{}", option.replace("source_open.", "reference-").replace('_', "-")),
    }
}

/// Writes a line to standard error. Names in it come from files, so they may not steer the terminal.
pub(crate) fn tell(message: impl Display) {
    // There is nowhere left to report a failure to report.
    let _ = writeln!(io::stderr(), "{}", printable(&message.to_string()));
}

fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}")
}

fn draw(bar: &ProgressBar, progress: Progress, is_new_stage: bool) {
    if is_new_stage {
        let template = match progress.total {
            0 | 1 => "{spinner} {msg} {elapsed}",
            _ => "{spinner} {msg} {wide_bar} {pos}/{len} {elapsed}",
        };
        bar.set_style(ProgressStyle::with_template(template).expect("a valid template"));
        bar.set_message(progress.stage);
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar.set_length(progress.total as u64);
    bar.set_position(progress.done as u64);
}
