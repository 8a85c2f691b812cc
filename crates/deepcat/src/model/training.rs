//! From a data set to a model.

use std::path::PathBuf;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Run, Stream};
use cellmosaic_dna::labels::log_odds;
use cellmosaic_dna::scores::cross_entropy;
use cellmosaic_dna::sequences::reverse_complement;
use cellmosaic_train::{Epoch, Processor, Trained};
use rand::Rng;

use super::blend::Blend;
use super::checkpoint::{Checkpoint, began_in_format_1, readings_in_format_1};
use super::{Description, Member, Model, Role};
use crate::network::{Network, Weights};
use crate::seeds::EnrichedWords;
use crate::{Dataset, DeepCat, Head, Kernels, Linear, Part, Result, Strands, TaskProfiles};

/// Optional inputs of training. By default there are none.
#[derive(Clone, Debug, Default)]
pub struct TrainOptions {
    /// Kernels to start from.
    pub kernels: Option<Kernels>,
    /// The profiles by which tasks are clustered into groups and towers. By default they are the tasks' labels.
    pub profiles: Option<TaskProfiles>,
    /// A folder in which each network is saved after every epoch. Training resumes from checkpoints that it finds
    /// there, and gives the same model as an uninterrupted run. A checkpoint from version 0.3.0 resumes with that
    /// version's architecture.
    pub checkpoints: Option<PathBuf>,
    /// The device asked for. It has no effect, because DeepCAT always runs on the CPU.
    pub device: Processor,
}

impl DeepCat {
    /// The number of parameters of one network for sequences of `length`, with as many towers as the tasks allow.
    ///
    /// ```
    /// assert_eq!(cellmosaic_deepcat::DeepCat::published().parameters(3200, 57)?, 2_190_160);
    /// # Ok::<(), cellmosaic_deepcat::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a setting is out of range or does not fit the length.
    pub fn parameters(&self, length: usize, tasks: usize) -> Result<usize> {
        let towers = if self.head == Head::Shared { 1 } else { self.towers.max(1) };
        Ok(Network::new(self, length, &(0..tasks).map(|task| task % towers).collect::<Vec<_>>(), 0)?.plan.parameters())
    }

    /// Trains on the training set of `data`. Its validation set chooses the best epoch and the weights of the blend.
    ///
    /// # Errors
    /// If a setting is out of range or does not fit the data, training diverges, or the run is cancelled.
    pub fn train(&self, data: &Dataset, run: &Run) -> Result<Model> {
        self.train_with(data, &TrainOptions::default(), run)
    }

    /// Like [`train`](Self::train), with transferred kernels, task profiles or checkpoints.
    ///
    /// # Errors
    /// As [`train`](Self::train), or if a checkpoint is damaged or from other training.
    pub fn train_with(&self, data: &Dataset, options: &TrainOptions, run: &Run) -> Result<Model> {
        self.check()?;
        let has_kernels = !self.frozen || options.kernels.is_some();
        cellmosaic_core::setting::require(
            "frozen",
            true,
            has_kernels,
            "false, unless kernels come from motifs or a model",
        )?;
        let all_tasks = data.tasks().len();
        let profiles = options.profiles.clone().unwrap_or_else(|| TaskProfiles::from_labels(data));
        let partition = |count: usize| match count {
            1 => Ok(vec![0; all_tasks]),
            _ if count == all_tasks => Ok((0..all_tasks).collect()),
            _ => profiles.groups(count, run),
        };
        let (groups, towers) = (
            partition(self.groups)?,
            partition(if self.head == Head::Shared { 1 } else { self.towers.min(all_tasks) })?,
        );
        for partition in [&groups, &towers] {
            cellmosaic_core::Error::check_length("task profiles", all_tasks, partition.len())?;
        }
        let Some(folder) = options.checkpoints.as_deref().filter(|folder| began_in_format_1(folder)) else {
            return self.train_groups(data, options, [&groups, &towers], run);
        };
        let tasks: Vec<usize> = (0..all_tasks).filter(|&task| groups[task] == 0).collect();
        let own_towers: Vec<usize> = tasks.iter().map(|&task| towers[task]).collect();
        let first_run = run_of_member(run, 0, 1);
        let is_continued = |settings: &Self| {
            Network::new(settings, data.length(), &own_towers, self.frozen_kernels(options)).is_ok_and(|network| {
                let problem = TrainingProblem { settings, network: &network, data, tasks: &tasks, run: &first_run };
                Checkpoint::new(folder, 0, &problem, &problem.starting_values(options.kernels.as_ref(), 0))
                    .continues_format_1()
            })
        };
        let settings = readings_in_format_1(self).into_iter().find(is_continued).unwrap_or_else(|| self.in_format_1());
        settings.train_groups(data, options, [&groups, &towers], run)
    }

    fn frozen_kernels(&self, options: &TrainOptions) -> usize {
        options.kernels.as_ref().filter(|_| self.frozen).map_or(0, |kernels| kernels.count().min(self.kernels))
    }

    /// `groups` and `towers` give those of each task.
    fn train_groups(
        &self,
        data: &Dataset,
        options: &TrainOptions,
        [groups, towers]: [&[usize]; 2],
        run: &Run,
    ) -> Result<Model> {
        let mut model = self.blank(data.length(), data.tasks(), self.frozen_kernels(options));
        for group in 0..=groups.iter().copied().max().unwrap_or(0) {
            let tasks: Vec<usize> = (0..groups.len()).filter(|&task| groups[task] == group).collect();
            let towers: Vec<usize> = tasks.iter().map(|&task| towers[task]).collect();
            let network = Network::new(self, data.length(), &towers, model.description.frozen_kernels)?;
            for replicate in 0..self.ensemble {
                let index = model.members.len();
                let run = run_of_member(run, index, self.groups * self.ensemble);
                let problem = TrainingProblem { settings: self, network: &network, data, tasks: &tasks, run: &run };
                let values = problem.starting_values(options.kernels.as_ref(), replicate);
                let checkpoint =
                    options.checkpoints.as_ref().map(|folder| Checkpoint::new(folder, index, &problem, &values));
                let (member, history) = problem.train(values, checkpoint.as_ref())?;
                model.members.push(member);
                model.description.members.push(Role { tasks: tasks.clone(), towers: towers.clone(), history });
            }
        }
        if self.kmer_path {
            let linear = Linear::regional(data.length());
            model.linear = Some(linear.fit(data, self.graded, run)?);
            model.description.kmers = linear.kmers;
        }
        let valid = data.part(Part::Valid);
        if self.kmer_path || self.graded && valid.labels.is_graded() {
            let (networks, kmers) = model.parts(&valid.sequences.all_codes(), run)?;
            model.description.blend = Blend::fit(&networks, kmers.as_ref(), data, self.graded);
        }
        Ok(model)
    }

    /// One network of this shape with random kernels, as a control for the motifs of a trained one.
    ///
    /// # Errors
    /// If a setting is out of range or does not fit the length.
    pub fn untrained(&self, length: usize, run: &Run) -> Result<Model> {
        let settings =
            Self { groups: 1, ensemble: 1, kmer_path: false, seed_lengths: Vec::new(), frozen: false, ..self.clone() };
        let (network, mut model) =
            (Network::new(&settings, length, &[0], 0)?, settings.blank(length, &["none".into()], 0));
        let values = network.initialize(&[0.0], &mut run.stream("deepcat control", 0), |_, _| {});
        let features = if self.direct { network.trunk.features() } else { 0 };
        let moments = [vec![0.0; features], vec![1.0; features]].concat();
        model.members.push(Member { weights: network.plan.weights(values), network, moments });
        model.description.members.push(Role { tasks: vec![0], towers: vec![0], history: Vec::new() });
        Ok(model)
    }

    fn blank(&self, length: usize, tasks: &[String], frozen_kernels: usize) -> Model {
        let description = Description {
            settings: self.clone(),
            length,
            tasks: tasks.into(),
            frozen_kernels,
            members: Vec::new(),
            kmers: Vec::new(),
            blend: Blend::mean(0.0, tasks.len()),
            kmer_share: 0.0,
        };
        Model { description, members: Vec::new(), linear: None }
    }
}

/// A run with a seed of its own, whose progress is one part in `count` of its parent's, and which stops with it.
fn run_of_member(parent: &Run, index: usize, count: usize) -> Run {
    let run = Run::seeded(parent.stream("deepcat network", index as u64).next_u64());
    let (parent, canceller) = (parent.clone(), run.canceller());
    run.on_progress(move |at| {
        if parent
            .report(at.stage, at.total.saturating_mul(index).saturating_add(at.done), at.total.saturating_mul(count))
            .is_err()
        {
            canceller.cancel();
        }
    })
}

/// One network and what it is to learn.
pub(super) struct TrainingProblem<'a> {
    pub(super) settings: &'a DeepCat,
    pub(super) network: &'a Network,
    pub(super) data: &'a Dataset,
    pub(super) tasks: &'a [usize],
    pub(super) run: &'a Run,
}

impl TrainingProblem<'_> {
    /// What the network is to predict in one part of the data.
    pub(super) fn targets(&self, part: Part) -> DMatrix<f64> {
        self.data.part(part).labels.targets(self.settings.graded).select_columns(self.tasks)
    }

    fn starting_values(&self, given: Option<&Kernels>, replicate: usize) -> Vec<Vec<f32>> {
        let word_length = self.settings.seed_lengths.iter().copied().cycle().nth(replicate);
        let scan = self.network.trunk.scan;
        let targets = self.targets(Part::Train);
        let start = |[weights, biases, positional]: [&mut [f32]; 3], stream: &mut Stream| {
            given.inspect(|given| given.place(weights, biases, self.settings.centred, stream));
            if let Some(word_length) = word_length {
                let sequences = self.data.part(Part::Train).sequences.all_codes();
                let words = EnrichedWords::new(&sequences, &targets, word_length.min(scan.width), scan);
                // A kernel can wait for a close match if it has one stretch to read, and learns through the direct
                // path even where it does not fire.
                let fires_above = if self.settings.positional && self.settings.direct { 0.7 } else { 0.5 };
                words.place([weights, biases, positional], given.map_or(0, Kernels::count), fires_above);
            }
        };
        self.network.initialize(&log_odds(&targets), &mut self.run.stream("deepcat weights", 0), start)
    }

    fn train(&self, values: Vec<Vec<f32>>, checkpoint: Option<&Checkpoint>) -> Result<(Member, Vec<Epoch>)> {
        let (network, run, training) = (self.network, self.run, &self.settings.training);
        let [train, valid] = [Part::Train, Part::Valid].map(|part| self.data.part(part));
        let [labels, valid_labels] = [Part::Train, Part::Valid].map(|part| self.targets(part));
        let (mut sequences, valid) = (train.sequences.all_codes(), valid.sequences.all_codes());
        let is_doubled = self.settings.strands == Strands::Augmented;
        let others: Vec<Vec<u8>> =
            sequences.iter().filter(|_| is_doubled).map(|codes| reverse_complement(codes)).collect();
        sequences.extend(others.iter().map(Vec::as_slice));

        let penalty = self.settings.sparsity / (sequences.len() * self.tasks.len()) as f32;
        let loss = |weights: &Weights, batch: &[usize], stream: &mut Stream| {
            let row = |index: usize| (0..labels.ncols()).map(move |task| (index, task));
            let own = batch.iter().flat_map(|index| row(index % labels.nrows())).map(|at| labels[at] as f32).collect();
            network.loss(
                weights,
                &batch.iter().map(|&index| sequences[index]).collect::<Vec<_>>(),
                own,
                penalty,
                stream,
            )
        };
        let validate = |weights: &Weights| {
            let logits = network.predict(weights, &network.calibrate(weights, &sequences), &valid, &Run::default());
            logits.map_or(f64::NAN, |logits| cross_entropy(&logits, &valid_labels))
        };
        let mut trained = training.start(network.plan.weights(values))?;
        if let Some(checkpoint) = checkpoint {
            trained = checkpoint.resume(trained, &network.plan)?;
        }
        while !training.is_finished(&trained) {
            training.epoch(&mut trained, sequences.len(), loss, validate, run)?;
            checkpoint.map_or(Ok(()), |checkpoint| checkpoint.save(&trained, &network.plan))?;
        }
        let Trained { best: weights, history, .. } = trained;
        Ok((Member { moments: network.calibrate(&weights, &sequences), network: network.clone(), weights }, history))
    }
}
