//! The claims of `docs/architecture.md` that a program can check.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::root;

/// The names within a `use`, as the paths that lead to them, without regard to nested braces.
fn imported(statement: &str) -> Vec<Vec<&str>> {
    let (stem, leaves) = statement.split_once('{').unwrap_or(("", statement));
    let words = |text| {
        str::split(text, "::").map(|word| word.trim_matches([' ', '\n', '{', '}'])).filter(|word| !word.is_empty())
    };
    leaves
        .split(',')
        .filter(|leaf| words(leaf).next().is_some())
        .map(|leaf| words(stem).chain(words(leaf)).collect())
        .collect()
}

/// The code of each module, by its path from the crate's root, without its tests.
fn modules(folder: &Path, prefix: &[String], found: &mut BTreeMap<Vec<String>, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let name = if stem == "lib" { Vec::new() } else { [prefix, &[stem.to_owned()]].concat() };
        if path.is_dir() {
            modules(&path, &name, found);
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            let code = fs::read_to_string(&path).unwrap();
            found.insert(name, code.split("#[cfg(test)]\nmod tests").next().unwrap().to_owned());
        }
    }
}

type Modules = BTreeMap<Vec<String>, String>;

/// The module that defines what `path` names in the module `from`, following re-exports.
fn origin(all: &Modules, from: &[String], path: &[&str]) -> Option<Vec<String>> {
    let (&word, rest) = path.split_first()?;
    let inner = match word {
        "crate" => Vec::new(),
        "self" => from.to_vec(),
        "super" => from[..from.len() - 1].to_vec(),
        _ => [from, &[word.to_owned()]].concat(),
    };
    if all.contains_key(&inner) {
        return if rest.is_empty() { Some(inner) } else { origin(all, &inner, rest) };
    }
    let passed_on = statements(&all[from], &["pub use ", "pub(crate) use "])
        .flat_map(imported)
        .find(|path| path.last() == Some(&word));
    passed_on.map_or(Some(from.to_vec()), |path| origin(all, from, &path))
}

fn statements<'a>(code: &'a str, starts: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let after = move |start: &&str| Vec::from_iter(code.split(&format!("\n{start}")).skip(1));
    starts.iter().flat_map(after).filter_map(|rest| rest.split(';').next())
}

#[test]
fn no_files_of_the_readers_or_of_auto_import_each_other_in_a_circle() {
    for name in ["files", "formats", "results", "io", "auto"] {
        let mut all = Modules::new();
        modules(&root().join("crates").join(name).join("src"), &[], &mut all);
        let imports_of = |(module, code): (&Vec<String>, &String)| {
            let paths = statements(code, &["use "]).flat_map(imported);
            let origins = paths.filter_map(|path| origin(&all, module, &path));
            (module.clone(), BTreeSet::from_iter(origins.filter(|origin| origin != module)))
        };
        let mut left = BTreeMap::from_iter(all.iter().map(imports_of));
        // What imports nothing that is left, or is imported by nothing that is left, is on no circle.
        while let Some(free) = left.keys().find(|&module| {
            left[module].iter().all(|other| !left.contains_key(other)) || left.values().all(|all| !all.contains(module))
        }) {
            left.remove(&free.clone());
        }
        assert!(left.is_empty(), "{name}: {left:?}");
    }
}

#[test]
fn each_crate_uses_only_earlier_rows_and_only_four_use_burn() {
    let (page, mut rows, mut row) =
        (fs::read_to_string(root().join("docs/architecture.md")).unwrap(), BTreeMap::new(), 0);
    for cells in page.lines().skip_while(|line| !line.starts_with("| Row")).skip(2).take_while(|line| !line.is_empty())
    {
        let cells = Vec::from_iter(cells.split('|').map(|cell| cell.trim().trim_matches('`')));
        row = cells[1].parse().unwrap_or(row);
        rows.insert(cells[2], row);
    }
    assert_eq!(rows.len(), fs::read_dir(root().join("crates")).unwrap().count());
    for (&name, &row) in &rows {
        let manifest = fs::read_to_string(root().join("crates").join(name).join("Cargo.toml")).unwrap();
        let lines = manifest.lines().skip_while(|&line| line != "[dependencies]").take_while(|line| !line.is_empty());
        for line in lines.filter(|line| line.starts_with("cellmosaic")) {
            let used = line.split([' ', '.']).next().unwrap().trim_start_matches("cellmosaic-");
            assert!(rows[used] < row, "{name} uses {used}");
            let has_burn = |name| ["train", "gnn", "neural", "deepcat"].contains(&name);
            assert!(has_burn(name) || !has_burn(used) || line.contains("optional"), "{name} needs burn");
        }
    }
}
