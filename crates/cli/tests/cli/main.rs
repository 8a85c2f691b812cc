//! End-to-end tests of the binary.

mod bad_input;
mod choosing;
mod commands;
mod deepcat;
mod device;
mod findings;
mod help;
mod manual;
mod merge;
mod outputs;
mod outside_data;
mod own_files;
mod plots;
mod r_objects;
mod studies;
mod trust;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use cellmosaic::Table;
use cellmosaic::pipeline::RunRecord;

const BINARY: &str = env!("CARGO_BIN_EXE_cellmosaic");
const SPOTS: &str = "spot,CD3E,MS4A1,LYZ\na,30,10,5\nb,0,25,5\nc,12,0,2\n";
const SIGNATURES: &str = "gene,T,B\nCD3E,12,0\nMS4A1,0,10\nLYZ,1,2\n";

/// A scratch folder in which commands run.
struct Desk(tempfile::TempDir);

impl Desk {
    /// It starts with a tiny `spots.csv` and `signatures.csv`.
    fn new() -> Self {
        let desk = Self(tempfile::tempdir().unwrap());
        desk.write("spots.csv", SPOTS);
        desk.write("signatures.csv", SIGNATURES);
        desk
    }

    /// It also has a small simulated `task`.
    fn with_task() -> Self {
        let desk = Self::new();
        desk.succeed("simulate --spots 100 --genes 150 --types 4 --platform-effect 0.1 --out task");
        desk
    }

    /// Its `task` has cells so quiet and distinct that least squares tells them apart.
    fn with_quiet_task() -> Self {
        let desk = Self::new();
        desk.succeed("simulate --spots 100 --genes 150 --types 4 --platform-effect 0.1 --cell-noise 0.1 --marker-fold 20 --out task");
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn table(&self, name: &str) -> Table {
        cellmosaic::io::read_table(self.path(name)).unwrap()
    }

    fn record(&self, folder: &str) -> RunRecord {
        RunRecord::from_json(&self.text(&format!("{folder}/run.json"))).unwrap()
    }

    /// `arguments` are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// The standard output and error of a command that must succeed.
    fn succeed(&self, arguments: &str) -> (String, String) {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", errors(&output));
        (String::from_utf8(output.stdout.clone()).unwrap(), errors(&output))
    }

    /// Checks that a command exits with `code` and one line that has all of `words`, and changes no file.
    #[track_caller]
    fn refuse(&self, arguments: &str, code: i32, words: &[&str]) {
        let before = contents(self.0.path());
        let output = self.command(arguments).output().unwrap();
        let message = errors(&output);
        assert_eq!((output.status.code(), message.lines().count()), (Some(code), 1), "{message}");
        assert!(words.iter().all(|word| message.contains(word)), "{message}");
        assert!(output.stdout.is_empty() && contents(self.0.path()) == before);
    }

    fn rmse(&self, truth: &str, result: &str) -> f64 {
        let scores: serde_json::Value =
            serde_json::from_str(&self.succeed(&format!("score {truth} {result} --json")).0).unwrap();
        scores["rmse"].as_f64().unwrap()
    }
}

fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Every file and folder under `folder`, hidden or not, by its path within it.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, path) = (PathBuf::from(entry.file_name()), entry.path());
        if path.is_dir() {
            found.extend(contents(&path).into_iter().map(|(inner, bytes)| (name.join(inner), bytes)));
        }
        found.insert(name, fs::read(path).unwrap_or_default());
    }
    found
}
