//! A network in training, saved after each epoch.

use std::fs;
use std::path::{Path, PathBuf};

use cellmosaic_dna::error::InFile;
use cellmosaic_files::Error as FileError;
use cellmosaic_train::burn::module::Module;
use cellmosaic_train::burn::tensor::{Bytes, Device};
use cellmosaic_train::{Archive, Epoch, RateSchedule, Trained};
use serde::{Deserialize, Serialize};

use super::training::Lesson;
use crate::network::{Plan, Weights};
use crate::{Error, Part, Result};

const KIND: &str = "deepcat checkpoint";
const VERSION: u32 = 1;

pub(super) struct Checkpoint {
    path: PathBuf,
    /// A checksum of all that decides the course of training.
    fingerprint: u32,
}

#[derive(Serialize, Deserialize)]
struct Progress {
    fingerprint: u32,
    history: Vec<Epoch>,
}

impl Checkpoint {
    pub(super) fn new(folder: &Path, index: usize, lesson: &Lesson<'_>, starting_values: &[Vec<f32>]) -> Self {
        let (mut settings, mut sum) = (lesson.settings.clone(), crc32fast::Hasher::new());
        // These only decide when training ends, so they may be raised to go on with it.
        (settings.ensemble, settings.kmer_path, settings.training.patience) = (1, false, None);
        if settings.training.schedule == RateSchedule::Constant {
            settings.training.epochs = 1;
        }
        sum.update(format!("{settings:?} {:?} {}", lesson.tasks, lesson.run.seed()).as_bytes());
        for examples in [Part::Train, Part::Valid].map(|part| lesson.data.part(part)) {
            examples.sequences.all_codes().into_iter().for_each(|codes| sum.update(codes));
            sum.update(&examples.labels.values().iter().map(|&label| label as u8).collect::<Vec<_>>());
        }
        for values in starting_values {
            sum.update(&values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>());
        }
        Self { path: folder.join(format!("network{index}.checkpoint")), fingerprint: sum.finalize() }
    }

    pub(super) fn save(&self, trained: &Trained<Weights>, plan: &Plan) -> Result<()> {
        let mut archive = Archive::default();
        plan.save(&trained.best, "best", &mut archive);
        plan.save(&trained.last, "last", &mut archive);
        let optimizer =
            trained.optimizer.into_bytes().map_err(|error| Error::data(error.to_string(), "train without checkpoints"));
        archive.insert_bytes("optimizer".into(), optimizer.in_file(&self.path)?.to_vec());
        let progress = Progress { fingerprint: self.fingerprint, history: trained.history.clone() };
        Ok(cellmosaic_files::write_whole(&self.path, |path| {
            fs::write(path, archive.to_bytes(KIND, VERSION, &progress))
        })?)
    }

    /// The saved state, or `fresh` if there is none.
    pub(super) fn resume(&self, fresh: Trained<Weights>, plan: &Plan, device: &Device) -> Result<Trained<Weights>> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all).map_err(|cause| FileError::write(&self.path, cause))?;
        if !self.path.exists() {
            return Ok(fresh);
        }
        let read = || -> Result<_> {
            let remedy = "remove it, or choose another folder for checkpoints";
            let (archive, Progress { fingerprint, history }) = Archive::from_bytes(
                &fs::read(&self.path).map_err(|cause| FileError::read(&self.path, cause))?,
                KIND,
                VERSION,
            )?;
            if fingerprint != self.fingerprint {
                return Err(Error::data("the checkpoint is of other data, other settings or another seed", remedy));
            }
            let optimizer = fresh.optimizer.from_bytes(Bytes::from_bytes_vec(archive.bytes("optimizer")?.into()));
            let optimizer = optimizer.map_err(|error| Error::data(error.to_string(), remedy))?;
            let (best, last) = (plan.load("best", &archive, device)?, plan.load("last", &archive, device)?.train());
            Ok(Trained { best, last, optimizer, history })
        };
        read().in_file(&self.path)
    }
}
