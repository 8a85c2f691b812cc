//! `--list-opened`, by which a workflow learns what a job depends on.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use clap::Args;
use serde_json::{Map, Value, json};

use crate::Result;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct Listing {
    /// Print the files that were read, with their sizes and modification times, as JSON
    #[arg(long)]
    list_opened: bool,
    #[arg(skip = SystemTime::now())]
    started: SystemTime,
}

impl Listing {
    /// Prints each file's bytes and its time in nanoseconds, or null if it changed while the command ran.
    pub(crate) fn print(&self, files: &[PathBuf], terminal: &Terminal) -> Result {
        let state = |path: &PathBuf| {
            let file = path.metadata().ok()?;
            let time = file.modified().ok().filter(|time| !(self.started..SystemTime::now()).contains(time))?;
            Some(json!([file.len(), time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)]))
        };
        let states = files.iter().map(|path| (path.to_string_lossy().into(), state(path).unwrap_or_default()));
        if self.list_opened { terminal.print(Value::Object(Map::from_iter(states))) } else { Ok(()) }
    }
}
