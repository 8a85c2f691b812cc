//! Training a model or a baseline, and scoring it.

use std::path::{Path, PathBuf};
use std::time::Instant;

use cellmosaic_core::{Groups, Note, NoteKind, Run, Table, setting};
use cellmosaic_dna::error::InFile;
use cellmosaic_files::{OutputFolder, write_whole};
use cellmosaic_formats::{write_labels, write_table};
use cellmosaic_train::Processor;
use serde::Serialize;
use serde_json::{Value, json};

use super::apply::{model_file, write_attention};
use super::explain::{EXPLANATION_FILES, held_out, write_explanation};
use super::{DatabaseFile, Destination, MODEL_FILE, device_notes, read_sequences, write_split};
use crate::*;

const SCORE_FILES: [&str; 3] = ["metrics.json", "predictions.csv", "report.html"];
/// Past this many tasks a dendrogram is too tall to read.
const MOST_LEAVES: usize = 500;

/// The files of a [`Dataset`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataFiles {
    /// The sequences, as FASTA.
    pub sequences: PathBuf,
    /// The labels, as a table.
    pub labels: PathBuf,
    /// The training, validation and test split, as a table. Without it, the split is random.
    pub split: Option<PathBuf>,
    /// If set, each sequence is truncated or padded at its end to this length.
    pub length: Option<usize>,
}

impl DataFiles {
    /// Reads and matches the files. The split that was used comes with the data.
    ///
    /// # Errors
    /// As [`Dataset::new`], or if a file cannot be read.
    pub fn load(&self, run: &Run) -> Result<(Dataset, Split)> {
        self.matched(&read_sequences(&self.sequences, self.length)?, &Labels::read(&self.labels)?, run)
    }

    fn matched(&self, sequences: &Sequences, labels: &Labels, run: &Run) -> Result<(Dataset, Split)> {
        let labelled = labels.table().rows().lookup();
        let usable: cellmosaic_core::Names =
            sequences.ids().iter().filter(|id| labelled.contains_key(id.as_str())).collect();
        let split = match &self.split {
            Some(path) => Split::read(path)?,
            // With no usable id, the data set says how the two files' names differ.
            None if usable.is_empty() => Split::new(usable, Vec::new())?,
            None => Split::random(&usable, HeldOut::default(), run).in_file(&self.sequences)?,
        };
        Ok((Dataset::new(sequences, labels, &split).in_file(&self.sequences)?, split))
    }

    fn files(&self) -> Vec<PathBuf> {
        [&self.sequences, &self.labels].into_iter().chain(&self.split).cloned().collect()
    }

    /// The names that [`write_scores`](Self::write_scores) uses.
    fn score_files(&self) -> Vec<&'static str> {
        SCORE_FILES.into_iter().chain(self.split.is_none().then_some("split.csv")).collect()
    }

    /// Writes what every scored run has, and the split if it was drawn here.
    fn write_scores(
        &self,
        folder: &mut OutputFolder,
        split: &Split,
        predictions: &Table,
        metrics: &Value,
        report: Report,
    ) -> Result<()> {
        if self.split.is_none() {
            folder.write("split.csv", |path| write_split(path, split))?;
        }
        folder.write("predictions.csv", |path| write_table(path, "id", predictions))?;
        folder.write_text("metrics.json", &format!("{metrics:#}\n"))?;
        Ok(folder.write_text("report.html", &report.html())?)
    }

    fn report(&self, title: &str, notes: &[Note]) -> Report {
        Report::new(title, &self.sequences.file_name().unwrap_or_default().to_string_lossy(), notes)
    }
}

/// Where transferred kernels come from.
#[derive(Clone, Debug, PartialEq)]
pub enum KernelSource {
    /// A file of motifs. The default rule is [`MotifRule::LogOdds`] for a network with a [direct
    /// path](DeepCat::direct), and otherwise [`MotifRule::Scaled`].
    Motifs(PathBuf, Option<MotifRule>),
    /// A saved model, or the folder that training wrote.
    Model(PathBuf),
}

impl KernelSource {
    fn file(&self) -> PathBuf {
        match self {
            Self::Motifs(path, _) => path.clone(),
            Self::Model(path) => model_file(path),
        }
    }

    /// The kernels for a network with these settings.
    ///
    /// # Errors
    /// If the file cannot be read, or the run is cancelled.
    pub fn load(&self, settings: &DeepCat, run: &Run) -> Result<Kernels> {
        let Self::Motifs(path, rule) = self else { return Ok(Kernels::from_model(&Model::load(self.file())?)) };
        let rule = rule.unwrap_or(if settings.direct { MotifRule::LogOdds } else { MotifRule::Scaled });
        Kernels::from_motifs(&read_motifs(path)?, rule, [settings.kernels, settings.kernel_width], run)
    }
}

/// Trains a model, scores it on the test split, and explains it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrainJob {
    /// The data.
    pub data: DataFiles,
    /// The network and its training.
    pub settings: DeepCat,
    /// Kernels to start from.
    pub kernels: Option<KernelSource>,
    /// The [files of fold changes](FoldChanges) that the labels were made from. The model then learns from the
    /// changes themselves, and tasks are grouped by them.
    pub fold_changes: Vec<PathBuf>,
    /// Whether a grouped model is also trained jointly, to measure each task's negative transfer.
    pub negative_transfer: bool,
    /// Whether to skip the explanation, which saves time when trying settings.
    pub unexplained: bool,
    /// Known motifs to compare the model's with.
    pub database: DatabaseFile,
    /// As [`TrainOptions::checkpoints`].
    pub checkpoints: Option<PathBuf>,
    /// The device asked for. DeepCAT always runs on the CPU, and a GPU only adds a note that says so.
    pub device: Processor,
}

impl TrainJob {
    /// Writes the model, `metrics.json`, `predictions.csv` and the files of an [`ExplainJob`](super::ExplainJob) into
    /// `out`, and where they apply `split.csv`, `groups.csv` and `attention.csv`.
    ///
    /// # Errors
    /// As [`DeepCat::train_with`], or if a file cannot be read or written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        let (settings, start) = (&self.settings, Instant::now());
        settings.check()?;
        setting::require(
            "groups",
            1,
            settings.groups > 1 || !self.negative_transfer,
            "at least 2 to measure negative transfer",
        )?;
        let others = self.kernels.iter().map(KernelSource::file).chain(self.fold_changes.clone());
        let inputs: Vec<_> = self.data.files().into_iter().chain(others).chain(self.database.paths.clone()).collect();
        let destination = Destination::new(
            out,
            "deepcat",
            &inputs,
            &[&self.data.score_files()[..], &EXPLANATION_FILES, &[MODEL_FILE, "groups.csv", "attention.csv"]].concat(),
            run,
        )?;
        let sequences = read_sequences(&self.data.sequences, self.data.length)?;
        let (labels, changes) = self.read_labels()?;
        let (data, split) = self.data.matched(&sequences, &labels, run)?;
        let mut notes = [data.notes(), &device_notes(self.device)].concat();
        let database = self.database.load(&mut notes)?;
        let profiles = match &changes {
            Some(changes) => TaskProfiles::from_fold_changes(&data, changes.table()).in_file(&self.fold_changes[0])?,
            None => TaskProfiles::from_labels(&data),
        };
        let options = TrainOptions {
            kernels: self.kernels.as_ref().map(|source| source.load(settings, run)).transpose()?,
            profiles: Some(profiles.clone()),
            checkpoints: self.checkpoints.clone(),
            device: self.device,
        };
        let model = settings.train_with(&data, &options, run)?;

        let [valid, test] = [Part::Valid, Part::Test].map(|part| data.part(part));
        let found = model.contributions(&test.sequences, run)?;
        let score = |predictions: &Table| Scores::new(&test.labels, predictions, run);
        let mut parts = vec![("whole", score(&found.blend)?)];
        if let Some(kmers) = &found.kmers {
            parts.extend([("networks", score(&found.networks)?), ("kmers", score(kmers)?)]);
        }
        let transfer =
            self.negative_transfer.then(|| self.transfer(&data, options, &found.networks, run)).transpose()?;
        notes.push(headline(&parts[0].1));
        let fits = |&index: &usize| sequences.codes(index).len() == data.length();
        let sequences = sequences.select(&(0..sequences.ids().len()).filter(fits).collect::<Vec<_>>());
        let options = ExplainOptions { labels: Some(labels), database, ..ExplainOptions::default() };
        let explanation =
            (!self.unexplained).then(|| explain(&model, &sequences, &data, options, &mut notes, run)).transpose()?;
        let attention = model.attention(&if test.sequences.ids().is_empty() { valid } else { test }.sequences, run)?;

        let mut metrics = metrics(settings, &parts[0].1, &notes, start, run);
        metrics["parts"] = parts[1..].iter().map(|(name, scores)| (*name, json!(scores.mean))).collect();
        metrics["kmer_share"] = json!(model.kmer_share());
        metrics["parameters"] = json!(model.parameters());
        metrics["validation"] = json!(Scores::new(&valid.labels, &model.predict(&valid.sequences, run)?, run)?.mean);
        metrics["losses"] = json!(model.histories().collect::<Vec<_>>());
        metrics["joint_less_grouped"] = json!(transfer);
        let mut report = self.data.report("DeepCAT", &notes);
        if let Some(explanation) = &explanation {
            report.explanation(explanation);
        }
        report.scores(&test.labels, &found.blend, &parts[0].1)?;
        if parts.len() > 1 {
            let names = ["The whole model", "The networks alone", "The k-mer path alone"];
            report.comparison(
                "What each part contributes",
                &names.into_iter().zip(parts.iter().map(|part| &part.1)).collect::<Vec<_>>(),
            );
        }
        report.training(&model);
        if (2..=MOST_LEAVES).contains(&data.tasks().len()) {
            report.tasks(&profiles.dendrogram(), &model.groups(), transfer.as_ref());
        }
        attention.iter().for_each(|map| report.attention(map));

        let mut folder = destination.open(run)?;
        folder.write(MODEL_FILE, |path| write_whole(path, |path| std::fs::write(path, model.to_bytes())))?;
        if settings.groups > 1 {
            let groups = Groups::from_labels(model.groups().iter().map(|group| (group + 1).to_string()));
            folder.write("groups.csv", |path| write_labels(path, "task", data.tasks(), &[("group", &groups)]))?;
        }
        explanation.iter().try_for_each(|explanation| write_explanation(&mut folder, explanation, &sequences))?;
        write_attention(&mut folder, attention.as_ref())?;
        self.data.write_scores(&mut folder, &split, &found.blend, &metrics, report)?;
        folder.commit()?;
        Ok(notes)
    }

    fn read_labels(&self) -> Result<(Labels, Option<FoldChanges>)> {
        let labels = Labels::read(&self.data.labels)?;
        let Some(first) = self.fold_changes.first() else { return Ok((labels, None)) };
        let changes = FoldChanges::read(&self.fold_changes)?;
        Ok((labels.with_fold_changes(changes.table()).in_file(first)?, Some(changes)))
    }

    /// The test scores of the same networks trained jointly, less those of the `grouped` ones.
    fn transfer(&self, data: &Dataset, options: TrainOptions, grouped: &Table, run: &Run) -> Result<Scores> {
        let options = TrainOptions { checkpoints: options.checkpoints.map(|folder| folder.join("joint")), ..options };
        let joint = DeepCat { groups: 1, kmer_path: false, ..self.settings.clone() }.train_with(data, &options, run)?;
        let test = data.part(Part::Test);
        Scores::difference(&test.labels, &joint.predict(&test.sequences, run)?, grouped, run)
    }
}

/// A baseline model of k-mer counts. The neural baseline DanQ is a preset, [`DeepCat::danq`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Baseline {
    /// Logistic regression, or an SVM.
    Linear(Linear),
    /// A random forest.
    Forest(Forest),
}

impl Baseline {
    /// Trains on `data` and predicts `sequences`.
    ///
    /// # Errors
    /// If a setting is out of range, or the run is cancelled.
    pub fn predict(&self, data: &Dataset, sequences: &Sequences, run: &Run) -> Result<Table> {
        match self {
            Self::Linear(linear) => linear.predict(data, sequences, run),
            Self::Forest(forest) => forest.predict(data, sequences, run),
        }
    }
}

/// Trains a baseline and scores it on the test split.
#[derive(Clone, Debug, PartialEq)]
pub struct BaselineJob {
    /// The data.
    pub data: DataFiles,
    /// The model.
    pub baseline: Baseline,
}

impl BaselineJob {
    /// Writes `metrics.json`, `predictions.csv`, `report.html` and, if it was drawn here, `split.csv` into `out`.
    ///
    /// # Errors
    /// As [`Baseline::predict`], or if a file cannot be read or written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        let (destination, start) = (
            Destination::new(out, "deepcat-baseline", &self.data.files(), &self.data.score_files(), run)?,
            Instant::now(),
        );
        let (data, split) = self.data.load(run)?;
        let test = data.part(Part::Test);
        let predictions = self.baseline.predict(&data, &test.sequences, run)?;
        let scores = Scores::new(&test.labels, &predictions, run)?;
        let notes = [data.notes(), &[headline(&scores)]].concat();
        let mut report = self.data.report("A k-mer baseline", &notes);
        report.scores(&test.labels, &predictions, &scores)?;
        let (metrics, mut folder) = (metrics(&self.baseline, &scores, &notes, start, run), destination.open(run)?);
        self.data.write_scores(&mut folder, &split, &predictions, &metrics, report)?;
        folder.commit()?;
        Ok(notes)
    }
}

/// Explains a model with the data set's test part held out, and adds the notes.
fn explain(
    model: &Model,
    sequences: &Sequences,
    data: &Dataset,
    options: ExplainOptions,
    notes: &mut Vec<Note>,
    run: &Run,
) -> Result<Explanation> {
    let of_part = |part: Part| data.part(part).sequences.ids().iter().map(move |id| (id.clone(), part));
    let (ids, parts): (Vec<_>, Vec<_>) = [Part::Valid, Part::Test].into_iter().flat_map(of_part).unzip();
    let held_out = Some(held_out(&Split::new(ids, parts)?, notes));
    let explanation = model.explain(sequences, &ExplainOptions { held_out, ..options }, run)?;
    // Only `explain` has the option that a note on the windows advises.
    notes.extend(explanation.notes.iter().map(|note| match &note.option {
        Some(_) => Note::warning(note.kind, format!("{} when explaining the model again", note.message)),
        None => note.clone(),
    }));
    Ok(explanation)
}

fn headline(scores: &Scores) -> Note {
    match scores.mean.roc_auc.zip(scores.mean.average_precision) {
        Some((roc, precision)) => {
            Note::info(NoteKind::Summary, format!("Test ROC-AUC {roc}, average precision {precision}"))
        }
        None => {
            Note::warning(NoteKind::Unsuitable, "There are no scores, as no task has both classes in the test split")
        }
    }
}

fn metrics(settings: &impl Serialize, test: &Scores, notes: &[Note], start: Instant, run: &Run) -> Value {
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "seed": run.seed(),
        "seconds": start.elapsed().as_secs_f64(),
        // Through text, so that a setting of single precision keeps its short form.
        "settings": serde_json::to_string(settings).and_then(|text| serde_json::from_str::<Value>(&text)).ok(),
        "roc_auc": test.mean.roc_auc.map(|area| area.value),
        "average_precision": test.mean.average_precision.map(|area| area.value),
        "test": test,
        "notes": notes,
    })
}
