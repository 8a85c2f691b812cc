//! Results saved as they come, so that a long benchmark resumes where it stopped.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;

/// The saved results of one benchmark, in `target/benchmarks/<topic>`. Delete that folder to measure afresh.
#[derive(Clone, Debug)]
pub struct Results {
    folder: PathBuf,
}

impl Results {
    /// The results of `topic`.
    pub fn open(topic: &str) -> Self {
        Self { folder: Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/benchmarks").join(topic) }
    }

    /// Where they are kept.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Deletes the result saved under `key`, if there is one.
    pub fn forget(&self, key: &str) {
        _ = fs::remove_file(self.path(key));
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(format!("{key}.json"))
    }

    /// The result saved under `key`, which must be fit to name a file; or else that of `measure`, which is saved.
    pub fn get_or_run<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        measure: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let path = self.path(key);
        // A file cut short by a killed run does not parse, and is measured again.
        if let Some(saved) = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            eprintln!("{key}: reusing {}", path.display());
            return Ok(saved);
        }
        let result = measure()?;
        fs::create_dir_all(&self.folder)?;
        fs::write(path, serde_json::to_vec(&result)?)?;
        Ok(result)
    }
}
