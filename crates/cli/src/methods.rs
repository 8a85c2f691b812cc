//! `cellmosaic methods`.

use cellmosaic::bayes::Colocation;
use cellmosaic::counts::typing::Typing;
use cellmosaic::normalize::Profiles;
use cellmosaic::pipeline::{DEFAULT_METHOD, METHODS, MethodEntry, Setting, SignatureRecipe};
use clap::Args;

use crate::Result;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic methods
  cellmosaic methods rctd";

/// List the methods, or the settings of one
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// A method; or signatures, colocation, annotate or normalize, for the settings of that step
    name: Option<String>,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal) -> Result {
        terminal.print(match self.name.as_deref() {
            None => list(),
            Some("signatures") => settings("--signature-set", Setting::all_of(&SignatureRecipe::default())),
            Some("colocation") => settings("--colocation-set", Setting::all_of(&Colocation::default())),
            Some("annotate") => settings("--set", Setting::all_of(&Typing::default())),
            Some("normalize") => settings("--profile-set", Setting::all_of(&Profiles::default())),
            Some(name) => {
                let entry = MethodEntry::named(name)?;
                let method = entry.with_settings(&[])?;
                let (settings, citation) = (settings("--set", method.settings()), method.citation());
                format!("{}: {}\n{citation}\n\n{settings}", entry.name, entry.summary)
            }
        })
    }
}

fn list() -> String {
    let line = |entry: &MethodEntry| {
        let remark = match entry.missing_feature() {
            Some(feature) => format!(" (not in this build: feature `{feature}`)"),
            None if entry.name == DEFAULT_METHOD => " (the default)".to_owned(),
            None => String::new(),
        };
        format!("{:<15}{}{remark}\n", entry.name, entry.summary)
    };
    String::from_iter(METHODS.iter().map(line)) + "\n`cellmosaic methods NAME` gives a method's citation and settings."
}

fn settings(flag: &str, defaults: Vec<Setting>) -> String {
    if defaults.is_empty() {
        return "It has no settings.".to_owned();
    }
    let lines = String::from_iter(defaults.iter().map(|setting| format!("  {flag} {setting}\n")));
    format!("The settings and their defaults (null is unset); the API documentation explains each:\n{lines}")
}
