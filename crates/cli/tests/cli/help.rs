//! Help, completions and the flags of every command.

use std::process::Command;

use crate::{Desk, errors};

/// The names under `Commands:` in a page of help.
fn commands(help: &str) -> Vec<&str> {
    let lines = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = lines.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    names.filter(|&name| name != "help").collect()
}

#[test]
fn every_command_has_examples_whose_flags_exist() {
    let desk = Desk::new();
    let (help, _) = desk.succeed("--help");
    assert!(commands(&help).len() >= 16, "{help}");
    for name in commands(&help).into_iter().filter(|&name| name != "deepcat" || cfg!(feature = "deepcat")) {
        let (help, _) = desk.succeed(&format!("{name} --help"));
        assert!(help.lines().all(|line| line.chars().count() <= 100), "{help}");
        let examples = help.split_once("Examples:").unwrap_or_else(|| panic!("{help}")).1.replace("\\\n", " ");
        let examples = Vec::from_iter(examples.lines().filter_map(|line| line.trim().strip_prefix("cellmosaic ")));
        assert!(!examples.is_empty() && examples.iter().all(|example| example.starts_with(name)), "{help}");
        for example in examples.iter().filter_map(|example| example.split(" > ").next()) {
            // Flags are read in order, so a complaint about any other comes first, and nothing runs.
            let output = desk.command(&format!("{example} --threads 9999")).output().unwrap();
            assert!(errors(&output).contains("'9999' for '--threads"), "{example}: {}", errors(&output));
        }
    }
}

#[test]
fn completions_know_commands_flags_and_methods() {
    let desk = Desk::new();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let (script, _) = desk.succeed(&format!("completions {shell}"));
        assert!(script.contains("deconvolve") && script.contains("cells-per-spot") && !script.contains('\u{fffd}'));
    }
}

#[cfg(unix)]
#[test]
fn bash_completes_a_method() {
    let desk = Desk::new();
    desk.write("script", desk.succeed("completions bash").0);
    let typed = "source ./script; COMP_WORDS=(cellmosaic deconvolve --method rc); COMP_CWORD=3; \
                 _cellmosaic cellmosaic rc --method; echo $COMPREPLY";
    let output = Command::new("bash").args(["-c", typed]).current_dir(desk.path("")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), "rctd", "{}", errors(&output));
}

#[test]
fn quiet_keeps_warnings_and_nothing_else() {
    let desk = Desk::new();
    desk.write("spots.csv", format!("{}empty,0,0,0\n", crate::SPOTS));
    let (printed, shown) =
        desk.succeed("deconvolve spots.csv --signatures signatures.csv -m nnls --out result --quiet");
    assert!(printed.is_empty() && shown.lines().count() == 1 && shown.starts_with("warning: spots with no count"));
}
