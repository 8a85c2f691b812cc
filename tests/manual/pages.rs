//! Every page of the manual, cut into prose and code. The build script and the binary's tests share this file.

#![allow(dead_code, reason = "each of the three users needs a part")]

use std::fs;
use std::path::{Path, PathBuf};

pub(crate) struct Page {
    /// The path from the root of the workspace, with `/` between its parts.
    pub(crate) name: String,
    /// The lines outside the blocks.
    pub(crate) prose: String,
    pub(crate) blocks: Vec<Block>,
}

pub(crate) struct Block {
    pub(crate) language: String,
    /// The line of the opening fence, from 1.
    pub(crate) line: usize,
    pub(crate) code: String,
}

impl Page {
    /// The Markdown files at the root and in `docs`, and every README under `crates`.
    pub(crate) fn all(root: &Path) -> Vec<Self> {
        let is_markdown = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "md");
        let mut paths: Vec<PathBuf> =
            entries(root).chain(files_under(&root.join("docs"))).filter(is_markdown).collect();
        paths.extend(files_under(&root.join("crates")).into_iter().filter(|path| path.ends_with("README.md")));
        paths.sort();
        let name = |path: &Path| path.strip_prefix(root).unwrap().to_str().unwrap().replace('\\', "/");
        paths.iter().map(|path| Self::parse(name(path), &fs::read_to_string(path).unwrap())).collect()
    }

    pub(crate) fn parse(name: String, text: &str) -> Self {
        let (mut page, mut indent) = (Self { name, prose: String::new(), blocks: Vec::new() }, None);
        for (line, text) in (1..).zip(text.lines()) {
            match (text.trim_start().strip_prefix("```"), indent) {
                (Some(language), None) => {
                    indent = text.find('`');
                    page.blocks.push(Block { language: language.trim().into(), line, code: String::new() });
                }
                (Some(_), Some(_)) => indent = None,
                (None, Some(indent)) => {
                    page.blocks.last_mut().unwrap().code += &format!("{}\n", text.get(indent..).unwrap_or_default());
                }
                (None, None) => page.prose += &format!("{text}\n"),
            }
        }
        assert!(indent.is_none(), "{} ends inside a block", page.name);
        page
    }

    pub(crate) fn blocks_in(&self, languages: &[&str]) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(|block| languages.contains(&block.language.as_str()))
    }

    /// What stands between backticks in the prose.
    pub(crate) fn spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    /// The folder of the crate whose README this is.
    pub(crate) fn crate_folder(&self) -> Option<&str> {
        self.name
            .strip_suffix("/README.md")
            .filter(|folder| folder.starts_with("crates/") && folder.split('/').count() == 2)
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    entries(folder).flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}
