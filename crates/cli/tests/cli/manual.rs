//! The commands of the README and the manual run as they are written.
//!
//! The shell blocks of a page are one bash script, which starts in a folder with a small twin of the demo. Commands that
//! build, install or run a long benchmark are only checked. Python blocks and Snakemake run if `CELLMOSAIC_PYTHON` names
//! an interpreter. The Rust blocks are in `tests/manual`.

#[path = "../../../../tests/manual/pages.rs"]
mod pages;
mod unrun;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use pages::Page;
use unrun::Workspace;

use crate::{BINARY, Desk, errors};

/// Lists the commands that are not run in the file `$UNRUN`. One for a GPU is only parsed.
const PRELUDE: &str = r#"
set -euo pipefail
unrun() { printf '%s\t' "$@" >>"$UNRUN"; echo >>"$UNRUN"; }
for program in python python3 pip git sbatch taskset .ci/run target/release/everything; do
    eval "$program() { unrun $program \"\$@\"; }"
done
snakemake() {
    [ -n "${CELLMOSAIC_PYTHON:-}" ] || return 0
    case "$*" in *slurm*) set -- "$@" --dry-run --forceall ;; esac
    PATH="$(dirname "$BINARY"):$PATH" "$CELLMOSAIC_PYTHON" -m snakemake "$@"
}
cargo() { if [ "$1" = demo ]; then cellmosaic "$@"; else unrun cargo "$@"; fi; }
cellmosaic() {
    echo "+ cellmosaic $*" >&2
    case " $* " in *[-=\ ]gpu\ *) "$BINARY" "$@" --help ;; *) "$BINARY" "$@" ;; esac
}
"#;

const TUTORIAL: &str = "docs/tutorial.md";
const TUTORIAL_STAND_INS: &str = include_str!("../../../../tests/manual/tutorial_stand_ins.sh");

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The shell blocks of a page. In one that shows a prompt, the other lines are output.
fn script(page: &Page) -> String {
    let commands = |block: &pages::Block| {
        let code = block.code.replace("\\\n", " ");
        let typed: String = code.split_inclusive('\n').filter_map(|line| line.strip_prefix("$ ")).collect();
        if typed.is_empty() { code } else { typed }
    };
    page.blocks_in(&["sh", "console"]).map(commands).collect()
}

/// Whether a command was refused for want of a feature that this build lacks.
fn lacks_feature(message: &str) -> bool {
    let features = [("neural", cfg!(feature = "neural")), ("deepcat", cfg!(feature = "deepcat"))];
    let last = message.lines().last().unwrap_or_default();
    last.contains("feature") && features.iter().any(|(name, is_built)| !is_built && last.contains(name))
}

fn follow(page: &Page, demo: &Path, workspace: &Workspace) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let (home, unrun) = (folder.path(), folder.path().join(".unrun"));
    fs::create_dir(home.join("demo")).unwrap();
    for file in fs::read_dir(demo).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file()) {
        fs::copy(file.path(), home.join("demo").join(file.file_name())).unwrap();
    }
    fs::copy(demo.join("spots.h5ad"), home.join("spots.h5ad")).unwrap();
    fs::copy(demo.join("reference.h5ad"), home.join("cells.h5ad")).unwrap();

    let inputs = if page.name == TUTORIAL { TUTORIAL_STAND_INS } else { "" };
    let mut shell = Command::new("bash");
    shell.args(["-c", &format!("{PRELUDE}{inputs}{}", script(page))]).current_dir(home);
    shell.envs([("BINARY", Path::new(BINARY)), ("UNRUN", &unrun), ("HOME", home), ("CELLMOSAIC_DATA", home)]);
    let output = shell.output().unwrap();
    if !output.status.success() && !lacks_feature(&errors(&output)) {
        return Err(errors(&output));
    }
    for line in fs::read_to_string(unrun).unwrap_or_default().lines() {
        workspace.check(&line.split_terminator('\t').collect::<Vec<_>>())?;
    }
    let python: String = page.blocks_in(&["python"]).map(|block| block.code.as_str()).collect();
    // The Python package's own tests run the pages that use it.
    let is_ours = !python.is_empty() && !python.contains("import cellmosaic");
    if let Some(interpreter) = env::var_os("CELLMOSAIC_PYTHON").filter(|_| is_ours) {
        let output = Command::new(interpreter).args(["-c", &python]).current_dir(home).output().unwrap();
        if !output.status.success() {
            return Err(errors(&output));
        }
    }
    Ok(())
}

#[test]
#[cfg_attr(not(unix), ignore = "needs bash")]
fn every_command_succeeds() {
    let (desk, workspace, mut pages) = (Desk::new(), Workspace::read(), Page::all(&root()));
    desk.succeed("simulate --spots 100 --genes 200 --types 12 --platform-effect 0.3 --out demo");
    desk.succeed("deconvolve demo/spots.h5ad --reference demo/reference.h5ad --cells-per-spot 10 --out demo");
    pages.retain(|page| page.blocks_in(&["sh", "console", "python"]).next().is_some());
    assert!(pages.iter().any(|page| page.name == "README.md"));
    let (demo, workspace) = (&desk.path("demo"), &workspace);
    let faults: Vec<String> = thread::scope(|scope| {
        let running: Vec<_> =
            pages.iter().map(|page| (page, scope.spawn(move || follow(page, demo, workspace)))).collect();
        running
            .into_iter()
            .filter_map(|(page, run)| Some(format!("{}:\n{}", page.name, run.join().unwrap().err()?)))
            .collect()
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The Python package's tests check the tutorial's tables.
#[test]
#[ignore = "needs CELLMOSAIC_DATA, and an interpreter with anndata in CELLMOSAIC_PYTHON"]
fn the_tutorial_prints_its_messages_on_the_real_slide() {
    let (desk, pages) = (Desk::new(), Page::all(&root()));
    let page = pages.iter().find(|page| page.name == TUTORIAL).unwrap();
    let mut python = Command::new(env::var_os("CELLMOSAIC_PYTHON").expect("CELLMOSAIC_PYTHON is not set"));
    let output = python.arg(root().join("tests/manual/tutorial_data.py")).current_dir(desk.path("")).output().unwrap();
    assert!(output.status.success(), "{}", errors(&output));

    let mut shell = Command::new("bash");
    shell.args(["-c", &format!("{PRELUDE}{}", script(page))]).current_dir(desk.path(""));
    let output = shell.env("BINARY", BINARY).output().unwrap();
    let printed = errors(&output);
    assert!(output.status.success(), "{printed}");
    let shown: Vec<&str> = page.blocks_in(&["text"]).flat_map(|block| block.code.lines()).collect();
    assert!(!shown.is_empty());
    for line in shown {
        assert!(printed.contains(line.trim_end_matches(" …")), "`{line}` is not in:\n{printed}");
    }
}

/// Those in backticks, and the indented ones that repeat a measurement on outside data.
#[test]
fn commands_in_the_prose_exist() {
    let (workspace, mut faults) = (Workspace::read(), Vec::new());
    // The changelog also names what is gone.
    for page in Page::all(&root()).iter().filter(|page| page.name != "CHANGELOG.md") {
        let joined = page.prose.replace("\\\n", " ");
        for text in page.spans().chain(joined.lines().filter(|line| line.starts_with("    "))) {
            let words: Vec<&str> = text.split_whitespace().collect();
            let program = words.iter().position(|word| ["cellmosaic", "cargo"].contains(word));
            let found = match &words[program.unwrap_or(0)..] {
                ["cellmosaic", arguments @ ..] => check_flags(arguments),
                words => workspace.check(words),
            };
            faults.extend(found.err().map(|fault| format!("{}: {fault}", page.name)));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Checks that the subcommand exists, and that its help lists each flag.
fn check_flags(arguments: &[&str]) -> Result<(), String> {
    let depth = if arguments.first() == Some(&"deepcat") { 2 } else { 1 };
    if depth == 2 && !cfg!(feature = "deepcat") {
        return Ok(());
    }
    let command = arguments.iter().take(depth).take_while(|word| word.starts_with(char::is_lowercase));
    let output = Command::new(BINARY).args(command).arg("--help").output().unwrap();
    let help = String::from_utf8_lossy(&output.stdout);
    let is_listed =
        |flag: &&str| help.split([' ', '\n', ',', '=', '[']).any(|word| Some(word) == flag.split('=').next());
    if output.status.success() && arguments.iter().filter(|word| word.starts_with("--")).all(is_listed) {
        return Ok(());
    }
    Err(format!("`cellmosaic {}` has an unknown command or flag", arguments.join(" ")))
}

#[test]
#[cfg_attr(not(unix), ignore = "needs bash")]
fn a_page_that_is_wrong_fails() {
    let (desk, workspace) = (Desk::new(), Workspace::read());
    desk.write("spots.h5ad", "");
    desk.write("reference.h5ad", "");
    for (command, fault) in [
        ("cellmosaic methods --colour | cat\ncellmosaic methods", "--colour"),
        ("cargo install --path crates/cli --features wings", "wings"),
        ("cargo run -p cellmosaic-benches --bin absent -- --bin everything", "absent"),
        ("python benches/peers/absent.py", "absent.py"),
    ] {
        let page = Page::parse("page".into(), &format!("```sh\n{command}\n```\n"));
        assert!(follow(&page, &desk.path(""), &workspace).unwrap_err().contains(fault), "{command}");
    }
    assert!(check_flags(&["score", "--colour"]).is_err() && check_flags(&["scores"]).is_err());
}
