//! What can be checked of a command that is too slow to run: that all it names exists.

use std::process::Command;

use serde_json::Value;

use super::root;

/// The packages, as `cargo metadata` lists them.
pub(super) struct Workspace(Vec<Value>);

impl Workspace {
    pub(super) fn read() -> Self {
        let arguments = ["metadata", "--no-deps", "--offline", "--format-version", "1"];
        let output = Command::new(env!("CARGO")).args(arguments).current_dir(root()).output().unwrap();
        Self(serde_json::from_slice::<Value>(&output.stdout).unwrap()["packages"].as_array().unwrap().clone())
    }

    /// Checks the paths within the repository and, for cargo, the package, the target and the features.
    pub(super) fn check(&self, words: &[&str]) -> Result<(), String> {
        let is_ours = |word: &str| ["crates/", "benches/", "docs/"].iter().any(|top| word.starts_with(top));
        let absent = words
            .iter()
            .copied()
            .find(|word| is_ours(word) && !word.contains(['<', '*', '{']) && !root().join(word).exists());
        match absent.or_else(|| (words.first() == Some(&"cargo")).then(|| self.unknown_to_cargo(words)).flatten()) {
            Some(word) => Err(format!("`{}` cannot run: {word} is missing", words.join(" "))),
            None => Ok(()),
        }
    }

    fn unknown_to_cargo<'a>(&'a self, words: &[&'a str]) -> Option<&'a str> {
        let own = words.split(|word| *word == "--").next()?;
        let values =
            |flags: &'static [&str]| own.windows(2).filter(|pair| flags.contains(&pair[0])).map(|pair| pair[1]);
        let targets: Vec<&str> = values(&["--bin", "--example", "--test"]).collect();
        let name = own.iter().copied().find(|word| word.starts_with("cellmosaic") && !targets.contains(word));
        let manifest = values(&["--path"]).next().map(|path| format!("{path}/Cargo.toml"));
        let is_meant = |package: &&Value| {
            let path = package["manifest_path"].as_str().unwrap().replace('\\', "/");
            name.is_none_or(|name| package["name"] == name) && manifest.as_ref().is_none_or(|end| path.ends_with(end))
        };
        let packages: Vec<&Value> = self.0.iter().filter(is_meant).collect();
        if packages.is_empty() {
            return Some(name.unwrap_or("the package"));
        }
        let features: Vec<&str> = values(&["--features", "-F"]).flat_map(|list| list.split([',', ' '])).collect();
        for name in targets {
            let mut all = packages.iter().flat_map(|package| package["targets"].as_array().unwrap());
            let Some(target) = all.find(|target| target["name"] == name) else { return Some(name) };
            let mut required = target["required-features"].as_array().into_iter().flatten().filter_map(Value::as_str);
            if let Some(feature) = required.find(|feature| !features.contains(feature)) {
                return Some(feature);
            }
        }
        features.into_iter().find(|feature| packages.iter().all(|package| package["features"].get(feature).is_none()))
    }
}
