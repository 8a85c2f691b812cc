//! What a step kept, dropped or doubts.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Names;

/// How much a [`Note`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// A record of what was done.
    Info,
    /// A reason to look at the result with care.
    Warning,
}

/// One thing that a user should be told. Libraries return notes and never print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// How much it matters.
    pub level: Level,
    /// One sentence, without a full stop.
    pub message: String,
}

impl Note {
    /// A record of what was done.
    pub fn info(message: impl Into<String>) -> Self {
        Self { level: Level::Info, message: message.into() }
    }

    /// A reason to look at the result with care.
    pub fn warning(message: impl Into<String>) -> Self {
        Self { level: Level::Warning, message: message.into() }
    }

    /// Adds how many things the note is about and the first of their names. `None` if there are none.
    pub fn about(self, names: &Names) -> Option<Self> {
        let message = format!("{}: {} ({})", self.message, names.len(), names.examples());
        (!names.is_empty()).then_some(Self { message, ..self })
    }
}

impl fmt::Display for Note {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}
