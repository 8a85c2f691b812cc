//! Gathers the documentation of every struct's fields, from which the package explains each setting.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// The crates whose structs are settings.
const CRATES: [&str; 9] = ["auto", "bayes", "counts", "eval", "graph", "neural", "normalize", "solvers", "train"];

fn main() -> io::Result<()> {
    let mut table = String::from("&[\n");
    for name in CRATES {
        let folder = Path::new("..").join(name).join("src");
        println!("cargo::rerun-if-changed={}", folder.display());
        for file in sources(&folder)? {
            add_fields(name, &fs::read_to_string(file)?, &mut table);
        }
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("fields.rs"), table + "]")
}

fn sources(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(Vec::from_iter(path.extension().is_some_and(|ending| ending == "rs").then(|| path.into())));
    }
    let mut files = fs::read_dir(path)?.map(|entry| sources(&entry?.path())).collect::<io::Result<Vec<_>>>()?.concat();
    files.sort();
    Ok(files)
}

/// rustfmt gives each field a line, and the lint on missing docs gives each a comment.
fn add_fields(package: &str, source: &str, table: &mut String) {
    let (mut owner, mut comment) = (None, Vec::new());
    for line in source.lines() {
        if let Some(text) = line.strip_prefix("    ///") {
            comment.push(text.trim());
        } else if let Some((owner, (field, kind))) =
            owner.zip(line.strip_prefix("    pub ").and_then(|rest| rest.split_once(": ")))
        {
            let (kind, comment) = (kind.trim_end_matches(','), std::mem::take(&mut comment).join(" "));
            writeln!(table, "{:?},", [package, owner, field, kind, &comment]).expect("a string takes any text");
        } else if !line.starts_with("    #[") {
            comment.clear();
            if !line.starts_with(' ') {
                owner = line.strip_prefix("pub struct ").and_then(|rest| rest.strip_suffix(" {"));
            }
        }
    }
}
