//! `cellmosaic methods`.

use cellmosaic::bayes::Colocation;
use cellmosaic::counts::typing::Typing;
use cellmosaic::normalize::Profiles;
use cellmosaic::pipeline::{DEFAULT_METHOD, Explained, METHODS, MethodEntry, SignatureRecipe};
use clap::Args;

use crate::Result;
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic methods
  cellmosaic methods rctd";

/// List the methods, or explain the settings of one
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
            Some("signatures") => settings("--signature-set", Explained::all_of::<SignatureRecipe>()),
            Some("colocation") => settings("--colocation-set", Explained::all_of::<Colocation>()),
            Some("annotate") => settings("--set", Explained::all_of::<Typing>()),
            Some("normalize") => settings("--profile-set", Explained::all_of::<Profiles>()),
            Some(name) => {
                let entry = MethodEntry::named(name)?;
                let citation = entry.with_settings(&[])?.citation();
                let settings = settings("--set", entry.explain()?);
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

fn settings(flag: &str, all: Vec<Explained>) -> String {
    const WIDTH: usize = 100;
    if all.is_empty() {
        return "It has no settings.".to_owned();
    }
    let wrapped = |text: &str, first: &str, others: &str| {
        textwrap::fill(text, textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(others)) + "\n"
    };
    let mut text = "The settings and their defaults, where null is unset:\n".to_owned();
    for Explained { default, meaning, choices, .. } in all {
        text += &format!("  {flag} {default}\n{}", wrapped(&meaning, "      ", "      "));
        text.extend(
            choices.iter().map(|(word, meaning)| wrapped(&format!("{word}: {meaning}"), "      - ", "        ")),
        );
    }
    text
}
