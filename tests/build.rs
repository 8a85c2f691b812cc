//! Turns the Rust blocks of the manual into tests, and the paths of `docs/papers.md` into code that must compile.

#[path = "manual/pages.rs"]
mod pages;

use std::path::PathBuf;
use std::{env, fs};

use pages::Page;

fn main() {
    let root = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap()).join("..");
    let mut code = String::new();
    println!("cargo::rerun-if-changed=../docs");
    // A crate's README is a doctest of that crate.
    for page in Page::all(&root).iter().filter(|page| page.crate_folder().is_none()) {
        println!("cargo::rerun-if-changed=../{}", page.name);
        code += &examples(page);
        if page.name == "docs/papers.md" {
            code.extend(page.spans().filter(|span| span.contains("::")).map(mention));
        }
    }
    fs::write(PathBuf::from(env::var_os("OUT_DIR").unwrap()).join("examples.rs"), code).unwrap();
}

/// The attributes that leave `code` out of a build without the features that it needs.
fn gate(code: &str) -> String {
    let modules = [("neural::", "neural"), ("gnn::", "neural"), ("deepcat::", "deepcat")];
    let needed = modules.iter().filter(|(module, _)| code.contains(module));
    needed.map(|(_, feature)| format!("#[cfg(feature = \"{feature}\")]\n")).collect()
}

/// One test, in which each block is a scope inside that of the block before.
fn examples(page: &Page) -> String {
    let (mut body, mut depth) = (String::new(), 0);
    for block in page.blocks_in(&["rust"]) {
        body += &format!("{{ // {}, line {}\n", page.name, block.line);
        let shown = block.code.lines().map(|line| line.strip_prefix("# ").unwrap_or(line));
        body.extend(shown.filter(|line| !line.starts_with("Ok::<")).map(|line| format!("{line}\n")));
        if block.code.contains("fn main(") {
            body += "assert!(std::process::Termination::report(main()) == std::process::ExitCode::SUCCESS);\n";
        }
        depth += 1;
    }
    if depth == 0 {
        return String::new();
    }
    let (name, ends) =
        (page.name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "_"), "}".repeat(depth));
    let signature = format!("#[test]\nfn {name}() -> std::result::Result<(), Box<dyn std::error::Error>>");
    format!("{}{signature} {{\nlet _desk = crate::Desk::enter();\n{body}{ends}\nOk(())\n}}\n", gate(&body))
}

/// Code that compiles only if the facade has `module::Item`, `module::Type::function` or `module::Type.field`.
fn mention(path: &str) -> String {
    let is_capital = |part: &str| part.starts_with(char::is_uppercase);
    let path = path.strip_prefix("cellmosaic::").unwrap_or(path);
    let code = match (path.split_once('.'), &path.rsplit("::").collect::<Vec<_>>()[..]) {
        (Some((owner, field)), _) => format!("let _ = |value: &cellmosaic::{owner}| _ = &value.{field};"),
        (None, [item, owner, ..]) if is_capital(owner) && !is_capital(item) => format!("let _ = cellmosaic::{path};"),
        _ => format!("use cellmosaic::{path};"),
    };
    format!("{}const _: fn() = || {{ {code} }};\n", gate(path))
}
