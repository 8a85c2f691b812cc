//! A network in training, saved after each epoch.

mod format_1;

use std::fs;
use std::path::{Path, PathBuf};

use cellmosaic_dna::error::InFile;
use cellmosaic_files::Error as FileError;
use cellmosaic_train::burn::module::Module;
use cellmosaic_train::burn::tensor::Bytes;
use cellmosaic_train::{Archive, Epoch, RateSchedule, Trained};
use serde::{Deserialize, Serialize};

use super::training::TrainingProblem;
use crate::network::{Plan, Weights};
use crate::{DeepCat, Error, Part, Result};

const KIND: &str = "deepcat checkpoint";
const VERSION: u32 = 2;

pub(super) struct Checkpoint {
    path: PathBuf,
    /// The settings that decide the course of training. Format 1 has them only in its fingerprint.
    settings: Option<DeepCat>,
    /// A checksum of the data, the seed and the starting weights.
    fingerprint: u32,
}

#[derive(Serialize, Deserialize)]
struct Progress {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    settings: Option<DeepCat>,
    fingerprint: u32,
    history: Vec<Epoch>,
}

fn path_of(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("network{index}.checkpoint"))
}

/// Whether training in this folder began in format 1, in which it then goes on.
pub(super) fn began_in_format_1(folder: &Path) -> bool {
    saved_in_format_1(&path_of(folder, 0)).is_some()
}

fn saved_in_format_1(path: &Path) -> Option<Progress> {
    Some(Archive::from_bytes(&fs::read(path).ok()?, KIND, 1).ok()?.1)
}

/// What the request for these settings may have meant when format 1 was written, as three defaults have changed since.
pub(super) fn readings_in_format_1(settings: &DeepCat) -> Vec<DeepCat> {
    let usual = DeepCat::default();
    let mut readings = vec![settings.in_format_1()];
    let mut add = |is_usual: bool, earlier: fn(DeepCat) -> DeepCat| {
        let others: Vec<DeepCat> = readings.iter().filter(|_| is_usual).cloned().map(earlier).collect();
        readings.splice(..0, others);
    };
    add(settings.seed_lengths == usual.seed_lengths, |own| DeepCat { seed_lengths: vec![8, 7], ..own });
    add(settings.dropout == usual.dropout, |own| DeepCat { dropout: 0.2, ..own });
    add(settings.hidden_dropout == usual.hidden_dropout, |own| DeepCat { hidden_dropout: 0.2, ..own });
    readings
}

impl Checkpoint {
    pub(super) fn new(
        folder: &Path,
        index: usize,
        problem: &TrainingProblem<'_>,
        starting_values: &[Vec<f32>],
    ) -> Self {
        let mut settings = problem.settings.clone();
        // These only decide when training ends, so they may be raised to go on with it.
        settings.ensemble = 1;
        settings.kmer_path = false;
        settings.training.patience = None;
        if settings.training.schedule == RateSchedule::Constant {
            settings.training.epochs = 1;
        }
        let is_format_1 = began_in_format_1(folder);
        let mut sum = crc32fast::Hasher::new();
        if is_format_1 {
            sum.update(format_1::spelled(&settings).as_bytes());
        }
        sum.update(format!(" {} {}", format_1::list(problem.tasks), problem.run.seed()).as_bytes());
        for examples in [Part::Train, Part::Valid].map(|part| problem.data.part(part)) {
            examples.sequences.all_codes().into_iter().for_each(|codes| sum.update(codes));
            for &target in examples.labels.targets(settings.graded) {
                match target {
                    0.0 | 1.0 => sum.update(&[target as u8]),
                    _ if target.is_nan() => sum.update(&[2]),
                    _ => sum.update(&(target as f32).to_le_bytes()),
                }
            }
        }
        for values in starting_values {
            sum.update(&values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>());
        }
        Self { path: path_of(folder, index), settings: (!is_format_1).then_some(settings), fingerprint: sum.finalize() }
    }

    /// Whether the file is there, in format 1, and of this very training.
    pub(super) fn continues_format_1(&self) -> bool {
        saved_in_format_1(&self.path).is_some_and(|saved| saved.fingerprint == self.fingerprint)
    }

    pub(super) fn save(&self, trained: &Trained<Weights>, plan: &Plan) -> Result<()> {
        let mut archive = Archive::default();
        plan.save(&trained.best, "best", &mut archive);
        plan.save(&trained.last, "last", &mut archive);
        let optimizer =
            trained.optimizer.into_bytes().map_err(|error| Error::data(error.to_string(), "train without checkpoints"));
        archive.insert_bytes("optimizer".into(), optimizer.in_file(&self.path)?.to_vec());
        let progress = Progress {
            settings: self.settings.clone(),
            fingerprint: self.fingerprint,
            history: trained.history.clone(),
        };
        let version = if self.settings.is_some() { VERSION } else { 1 };
        Ok(cellmosaic_files::write_whole(&self.path, |path| {
            fs::write(path, archive.to_bytes(KIND, version, &progress))
        })?)
    }

    /// The saved state, or `fresh` if there is none.
    pub(super) fn resume(&self, fresh: Trained<Weights>, plan: &Plan) -> Result<Trained<Weights>> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all).map_err(|cause| FileError::write(&self.path, cause))?;
        if !self.path.exists() {
            return Ok(fresh);
        }
        let read = || -> Result<_> {
            let remedy = "remove it, or choose another folder for checkpoints";
            let (archive, Progress { settings, fingerprint, history }, _) = Archive::of_versions(
                &fs::read(&self.path).map_err(|cause| FileError::read(&self.path, cause))?,
                KIND,
                1..=VERSION,
            )?;
            if settings != self.settings || fingerprint != self.fingerprint {
                return Err(Error::data("the checkpoint is of other data, other settings or another seed", remedy));
            }
            let optimizer = fresh.optimizer.from_bytes(Bytes::from_bytes_vec(archive.bytes("optimizer")?.into()));
            let optimizer = optimizer.map_err(|error| Error::data(error.to_string(), remedy))?;
            let (best, last) = (plan.load("best", &archive)?, plan.load("last", &archive)?.train());
            Ok(Trained { best, last, optimizer, history })
        };
        read().in_file(&self.path)
    }
}
