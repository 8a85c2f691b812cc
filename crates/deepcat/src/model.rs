//! A trained model: predicting, saving and loading.

mod attention;
mod blend;
mod checkpoint;
mod extraction;
mod mutagenesis;
mod training;

pub use attention::{AttentionMap, Link};
pub use extraction::Extraction;
pub(crate) use extraction::Firing;
pub use training::TrainOptions;

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Run, Table};
use cellmosaic_dna::error::InFile;
use cellmosaic_dna::kmers::LinearModel;
use cellmosaic_dna::scores::sigmoid;
use cellmosaic_train::{Archive, Epoch, Processor, Values};
use serde::{Deserialize, Serialize};

use self::blend::Blend;
use crate::network::{Moments, Network, Weights};
use crate::{DeepCat, Error, Kmers, Result, Sequences};

const KIND: &str = "deepcat model";
const VERSION: u32 = 2;

/// All of a model but its numbers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    settings: DeepCat,
    length: usize,
    tasks: Vec<String>,
    frozen_kernels: usize,
    members: Vec<Role>,
    kmers: Vec<Kmers>,
    #[serde(default)]
    blend: Blend,
    /// What format 1 has in place of `blend`.
    #[serde(default, skip_serializing)]
    kmer_share: f64,
}

/// What one network predicts, and how its training went.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Role {
    tasks: Vec<usize>,
    /// The tower of each of those tasks.
    towers: Vec<usize>,
    history: Vec<Epoch>,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) network: Network,
    weights: Weights,
    moments: Moments,
}

impl Member {
    pub(crate) fn trunk_weights(&self) -> Values {
        Values::of(self.network.trunk_weights(&self.weights))
    }
}

/// An ensemble of trained networks, with the k-mer path if there is one. [`DeepCat::train`] makes it.
///
/// A sequence's prediction is identical in any batch, on any number of threads, and after the model has been saved and
/// loaded.
#[derive(Clone, Debug)]
pub struct Model {
    description: Description,
    pub(crate) members: Vec<Member>,
    pub(crate) linear: Option<LinearModel>,
}

/// The probabilities predicted by a model and by each of its components, as sequences × tasks. A component that was
/// trained on [graded targets](DeepCat::graded) predicts those, which rank the sequences but are not probabilities.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Contributions {
    /// The predictions of the whole model.
    pub blend: Table,
    /// The predictions of the networks alone.
    pub networks: Table,
    /// The predictions of the k-mer path alone, if there is one.
    pub kmers: Option<Table>,
}

impl Model {
    /// The settings that it was trained with.
    pub fn settings(&self) -> &DeepCat {
        &self.description.settings
    }

    /// The names of its tasks.
    pub fn tasks(&self) -> Names {
        self.description.tasks.iter().collect()
    }

    /// The length of its input sequences.
    pub fn length(&self) -> usize {
        self.description.length
    }

    /// The number of parameters of its networks.
    pub fn parameters(&self) -> usize {
        self.members.iter().map(|member| member.network.plan.parameters()).sum()
    }

    /// The k-mer path's relative weight b / (a + b), where logit = a × networks + b × k-mer path + offset.
    pub fn kmer_share(&self) -> f64 {
        let Blend { networks, kmers, .. } = self.description.blend;
        kmers / (networks + kmers).max(f64::MIN_POSITIVE)
    }

    /// Each task's group. Tasks of different groups share no network.
    pub fn groups(&self) -> Vec<usize> {
        let mut groups = vec![0; self.description.tasks.len()];
        for (group, role) in self.description.members.iter().step_by(self.settings().ensemble).enumerate() {
            role.tasks.iter().for_each(|&task| groups[task] = group);
        }
        groups
    }

    /// The losses of each epoch of each network.
    pub fn histories(&self) -> impl ExactSizeIterator<Item = &[Epoch]> {
        self.description.members.iter().map(|role| &role.history[..])
    }

    /// The probability that each sequence (a row) is positive in each task (a column).
    ///
    /// # Errors
    /// If a sequence is not of the model's length, or the run is cancelled.
    pub fn predict(&self, sequences: &Sequences, run: &Run) -> Result<Table> {
        Ok(self.contributions(sequences, run)?.blend)
    }

    /// The predictions, beside those of the networks and of the k-mer path alone.
    ///
    /// # Errors
    /// As [`predict`](Self::predict).
    pub fn contributions(&self, sequences: &Sequences, run: &Run) -> Result<Contributions> {
        let (networks, kmers) = self.parts(&self.codes(sequences)?, run)?;
        let table = |logits: &DMatrix<f64>| Table::new(logits.map(sigmoid), sequences.ids(), self.tasks());
        let blend = table(&self.description.blend.apply(&networks, kmers.as_ref()))?;
        Ok(Contributions { blend, networks: table(&networks)?, kmers: kmers.as_ref().map(table).transpose()? })
    }

    pub(crate) fn codes<'a>(&self, sequences: &'a Sequences) -> Result<Vec<&'a [u8]>> {
        sequences.check_length(self.length(), || "the model reads".into())?;
        Ok(sequences.all_codes())
    }

    /// The whole model's logits.
    pub(crate) fn logits(&self, sequences: &[&[u8]], run: &Run) -> Result<DMatrix<f64>> {
        self.parts(sequences, run).map(|(networks, kmers)| self.description.blend.apply(&networks, kmers.as_ref()))
    }

    /// The logits of the networks and of the k-mer path.
    fn parts(&self, sequences: &[&[u8]], run: &Run) -> Result<(DMatrix<f64>, Option<DMatrix<f64>>)> {
        let mut sums = DMatrix::zeros(sequences.len(), self.description.tasks.len());
        for (member, role) in self.members.iter().zip(&self.description.members) {
            let logits = member.network.predict(&member.weights, &member.moments, sequences, run)?;
            for (&task, logits) in role.tasks.iter().zip(logits.column_iter()) {
                sums.column_mut(task).zip_apply(&logits, |sum, logit| *sum += logit);
            }
        }
        Ok((sums / self.settings().ensemble as f64, self.linear.as_ref().map(|linear| linear.scores(sequences))))
    }

    /// Returns the model unchanged, because DeepCAT runs on the CPU whichever device is asked for.
    ///
    /// # Errors
    /// It never fails.
    #[deprecated(since = "0.4.0", note = "DeepCAT always runs on the CPU; leave this call out")]
    pub fn on(self, _device: Processor) -> Result<Self> {
        Ok(self)
    }

    /// The model as a safetensors file, with a versioned description and a checksum in its header.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut archive = Archive::default();
        for (index, Member { network, weights, moments }) in self.members.iter().enumerate() {
            network.plan.save(weights, &format!("network{index}"), &mut archive);
            archive.insert(format!("network{index}.moments"), &[moments.len()], moments);
        }
        if let Some(linear) = &self.linear {
            let tasks = self.description.tasks.len();
            archive.insert("kmers".into(), &[linear.weights.len() / tasks, tasks], &linear.weights);
        }
        archive.to_bytes(KIND, VERSION, &self.description)
    }

    /// Writes [`to_bytes`](Self::to_bytes) to a file, atomically.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(cellmosaic_files::write_whole(path.as_ref(), |path| std::fs::write(path, self.to_bytes()))?)
    }

    /// Reads a saved model.
    ///
    /// # Errors
    /// If the file cannot be read, is not a model, is of a later version, or is damaged.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let bytes = std::fs::read(&path).map_err(|cause| cellmosaic_files::Error::read(path.as_ref(), cause))?;
        Self::from_bytes(&bytes).in_file(path.as_ref())
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (archive, mut description, version) = Archive::of_versions::<Description>(bytes, KIND, 1..=VERSION)?;
        if version == 1 {
            description.settings = description.settings.in_format_1();
            description.blend = Blend::mean(description.kmer_share, description.tasks.len());
        }
        description.check()?;
        let Description { settings, length, tasks, frozen_kernels, members, kmers, .. } = &description;
        let member = |(index, role): (usize, &Role)| -> Result<Member> {
            let network = Network::new(settings, *length, &role.towers, *frozen_kernels)?;
            let weights = network.plan.load(&format!("network{index}"), &archive)?;
            let len = usize::from(settings.direct) * 2 * network.trunk.features();
            Ok(Member { network, weights, moments: archive.floats(&format!("network{index}.moments"), &[len])? })
        };
        let members = members.iter().enumerate().map(member).collect::<Result<_>>()?;
        let linear =
            (!kmers.is_empty()).then(|| LinearModel::load(kmers, tasks.len(), |shape| archive.floats("kmers", shape)));
        Ok(Self { members, linear: linear.transpose()?, description })
    }
}

impl Description {
    fn check(&self) -> Result<()> {
        let mut predicted: Vec<usize> = self.members.iter().flat_map(|role| role.tasks.iter().copied()).collect();
        predicted.sort_unstable();
        let each_task = (0..self.tasks.len()).flat_map(|task| std::iter::repeat_n(task, self.settings.ensemble));
        let is_sound = !predicted.is_empty()
            && predicted.into_iter().eq(each_task)
            && self.members.iter().all(|role| !role.tasks.is_empty() && role.tasks.len() == role.towers.len())
            && self.frozen_kernels <= self.settings.kernels
            && self.blend.networks.min(self.blend.kmers) >= 0.0
            && self.blend.offsets.len() == self.tasks.len();
        if is_sound { Ok(()) } else { Err(Error::data("the model's description contradicts itself", "train it again")) }
    }
}
