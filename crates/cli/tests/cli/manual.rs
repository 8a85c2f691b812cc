//! The commands of the README and the manual run as they are written.

use std::fs;
use std::path::Path;

use crate::Desk;

/// The arguments of each `cellmosaic` command in the `sh` blocks of a page.
fn commands(page: &str) -> Vec<String> {
    let page = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(page)).unwrap();
    let page = page.replace("\\\n", " ");
    let blocks = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let lines = blocks.flat_map(str::lines).filter_map(|line| line.split(" #").next());
    lines.filter_map(|line| line.strip_prefix("cellmosaic ")).map(str::to_owned).collect()
}

#[test]
fn every_command_succeeds() {
    let desk = Desk::new();
    desk.succeed("demo");
    for page in
        ["README.md", "docs/cell2location.md", "docs/command-line.md", "docs/evaluation.md", "crates/cli/README.md"]
    {
        let commands = commands(page);
        assert!(!commands.is_empty(), "{page}");
        commands.iter().for_each(|arguments| _ = desk.succeed(arguments));
    }
}
