//! The manual is true. Its Rust blocks run here, and its shell blocks in `crates/cli/tests/cli/manual.rs`.

mod architecture;
mod pages;

/// Written by the build script: a test for each page that has Rust, and a mention of each item of `docs/papers.md`.
#[allow(unused, unreachable_pub, clippy::all, reason = "examples show names that they do not go on to use")]
mod examples {
    include!(concat!(env!("OUT_DIR"), "/examples.rs"));
}

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use cellmosaic::pipeline::SimulateJob;
use cellmosaic::prelude::*;

use pages::Page;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// A fresh working folder with the files that the examples name. A process has only one, so pages take turns.
struct Desk {
    _folder: tempfile::TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Desk {
    fn enter() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let (turn, folder) = (TURN.lock().unwrap_or_else(PoisonError::into_inner), tempfile::tempdir().unwrap());
        env::set_current_dir(folder.path()).unwrap();
        let simulator = Simulator { spots: 100, platform_effect: 0.3, ..Simulator::default() };
        let synthetic = SyntheticCells { genes: 300, ..SyntheticCells::default() };
        let job = SimulateJob { simulator, synthetic, visium: true, ..SimulateJob::default() };
        job.run(Path::new("demo"), &Run::default()).unwrap();
        fs::rename("demo/slide1", "visium").unwrap();
        fs::copy("demo/spots.h5ad", "spots.h5ad").unwrap();
        fs::copy("demo/reference.h5ad", "cells.h5ad").unwrap();
        Self { _folder: folder, _turn: turn }
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        env::set_current_dir(root()).unwrap();
    }
}

#[test]
fn every_block_is_of_a_kind_that_is_run_or_is_data() {
    let mut faults = Vec::new();
    for page in Page::all(&root()) {
        let library = page.crate_folder().map(|folder| fs::read_to_string(root().join(folder).join("src/lib.rs")));
        let is_tested =
            library.is_none_or(|code| code.is_ok_and(|code| code.contains("include_str!(\"../README.md\")")));
        for block in &page.blocks {
            let fault = match block.language.as_str() {
                "rust" if !is_tested => "the crate's lib.rs does not include its README as a doctest",
                "rust" | "sh" | "console" | "python" | "text" | "csv" | "json" | "toml" | "yaml" => continue,
                _ => "no test runs a block of this kind",
            };
            faults.push(format!("{}, line {}: {fault}", page.name, block.line));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let mut faults = Vec::new();
    for page in Page::all(&root()) {
        let links = page.prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (own, (file, section)) = (root().join(&page.name), link.split_once('#').unwrap_or((link, "")));
            let target = if file.is_empty() { own } else { own.with_file_name(file) };
            let has_section = || {
                let prose = Page::parse(link.into(), &fs::read_to_string(&target).unwrap()).prose;
                prose.lines().any(|line| line.starts_with('#') && anchor(line) == section)
            };
            if !(target.exists() && (section.is_empty() || has_section())) {
                faults.push(format!("{}: {link}", page.name));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
