//! DeepCAT's accuracy.
//!
//! `deepcat dapseq|stress|compare [SEEDS]`, or `deepcat validate TASK SETTINGS...`, which scores each JSON object
//! of changes to the default on the validation split alone.

use std::collections::BTreeMap;

use cellmosaic::deepcat::jobs::{Baseline, DataFiles, KernelSource};
use cellmosaic::deepcat::*;
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::{Run, Table, io};
use cellmosaic_benches::{Result, Results, data_folder, timed};

const SEEDS: [u64; 3] = [0, 1, 2];

/// Test predictions by the name of the part that made them, a column after another.
type Parts = BTreeMap<String, Vec<f64>>;

fn main() -> Result<()> {
    // With the main thread in the pool, one thread means one.
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global()?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["dapseq"] => dapseq(),
        ["stress"] => stress(),
        ["compare"] => compare(&SEEDS),
        ["compare", seeds] => compare(SEEDS.get(..seeds.parse()?).ok_or("give at most 3 seeds")?),
        ["validate", task, ref changes @ ..] => validate(task, changes),
        _ => Err("give dapseq, stress, compare, or validate TASK SETTINGS...".into()),
    }
}

struct Task {
    name: &'static str,
    data: Dataset,
}

fn load(name: &str) -> Result<Dataset> {
    let folder = data_folder()?.join(name);
    let [sequences, labels, split] = ["sequences.fa.gz", "labels.csv.gz", "split.csv"].map(|file| folder.join(file));
    Ok(DataFiles { sequences, labels, split: Some(split), length: None }.load(&Run::default())?.0)
}

impl Task {
    fn load(name: &'static str) -> Result<Self> {
        Ok(Self { name, data: load(name)? })
    }

    fn test(&self) -> &Examples {
        self.data.part(Part::Test)
    }

    /// A trained model, which is saved so that it is trained once.
    fn model(&self, key: &str, settings: &DeepCat, options: &TrainOptions, seed: u64) -> Result<Model> {
        let bytes = Results::open("deepcat").get_or_run(&format!("{}-{key}-{seed}-model", self.name), || {
            let (model, seconds) = timed(|| settings.train_with(&self.data, options, &Run::seeded(seed)));
            eprintln!("{key}, seed {seed}: trained in {seconds:.1} s");
            Ok(model?.to_bytes())
        })?;
        Ok(Model::from_bytes(&bytes)?)
    }

    fn saved(
        &self,
        key: &str,
        predict: impl FnOnce() -> Result<Vec<(&'static str, Table)>>,
    ) -> Result<BTreeMap<String, Table>> {
        let flat = |(name, table): (&str, Table)| (name.into(), table.values().as_slice().into());
        let parts: Parts = Results::open("deepcat")
            .get_or_run(&format!("{}-{key}", self.name), || Ok(predict()?.into_iter().map(flat).collect()))?;
        let (ids, tasks) = (self.test().sequences.ids(), self.data.tasks());
        let table =
            |(name, values)| Ok((name, Table::new(DMatrix::from_vec(ids.len(), tasks.len(), values), ids, tasks)?));
        parts.into_iter().map(table).collect()
    }

    /// For each seed, the test predictions of one `part` of a model.
    fn predictions(
        &self,
        key: &str,
        part: &str,
        settings: &DeepCat,
        options: &TrainOptions,
        seeds: &[u64],
    ) -> Result<Vec<Table>> {
        let predict = |seed| {
            let Contributions { blend, networks, kmers, .. } =
                self.model(key, settings, options, seed)?.contributions(&self.test().sequences, &Run::default())?;
            Ok([("whole", blend), ("networks", networks)]
                .into_iter()
                .chain(kmers.map(|kmers| ("kmers", kmers)))
                .collect())
        };
        seeds.iter().map(|&seed| Ok(self.saved(&format!("{key}-{seed}"), || predict(seed))?[part].clone())).collect()
    }

    fn baseline(&self, key: &str, baseline: &Baseline) -> Result<Vec<Table>> {
        let predict = || Ok(vec![("whole", baseline.predict(&self.data, &self.test().sequences, &Run::default())?)]);
        Ok(self.saved(key, predict)?.into_values().collect())
    }

    /// The mean scores of `runs`, less the mean scores of `others`.
    fn scores(&self, runs: &[Table], others: &[Table]) -> Result<Scores> {
        let terms = [(1.0, runs), (-1.0, others)]
            .map(|(sign, tables)| tables.iter().map(move |table| (sign / tables.len() as f64, table)));
        Ok(Scores::weighted(&self.test().labels, &terms.into_iter().flatten().collect::<Vec<_>>(), &Run::default())?)
    }

    /// A row of a table: both mean scores, each seed's `main` score, and its paired difference from `others`.
    fn show(&self, name: &str, runs: &[Table], others: &[Table], main: fn(Areas) -> Option<Ranged>) -> Result<()> {
        let text = |area: Option<Ranged>| area.map(|area| area.to_string()).unwrap_or_default();
        let each = |table| {
            Ok(format!(
                "{:.3}",
                main(self.scores(std::slice::from_ref(table), &[])?.mean).map_or(f64::NAN, |area| area.value)
            ))
        };
        let seeds = runs.iter().filter(|_| runs.len() > 1).map(each).collect::<Result<Vec<_>>>()?.join(", ");
        let (mean, gain) = (
            self.scores(runs, &[])?.mean,
            if others.is_empty() { None } else { main(self.scores(runs, others)?.mean) },
        );
        println!("| {name} | {} | {} | {seeds} | {} |", text(mean.roc_auc), text(mean.average_precision), text(gain));
        Ok(())
    }
}

fn dapseq() -> Result<()> {
    let (task, usual, plain, run) =
        (Task::load("dna-dapseq")?, DeepCat::default(), TrainOptions::default(), Run::default());
    let (whole, main) =
        (task.predictions("default", "whole", &usual, &plain, &[0])?, |areas: Areas| areas.average_precision);
    task.show("default", &whole, &[], main)?;
    for part in ["networks", "kmers"] {
        task.show(part, &task.predictions("default", part, &usual, &plain, &[0])?, &whole, main)?;
    }
    let (model, sequences) = (task.model("default", &usual, &plain, 0)?, &task.test().sequences);
    println!("k-mer share {}", model.kmer_share());

    let known = io::read_frame(data_folder()?.join("dna-dapseq/tasks.csv"))?;
    let wanted: Vec<String> = known.require("known_motif")?.labels().flatten().map(String::from).collect();
    let motifs = read_motifs(data_folder()?.join("../formats/sequence/dapseq_arabidopsis.meme"))?;
    let reading = Reading::new(
        &model,
        sequences,
        Extraction::default(),
        Some(Database { motifs: motifs.clone(), largest_e_value: 0.1 }),
        &run,
    )?;
    for (name, matches) in [("trained", &reading.matches), ("untrained", &reading.control)] {
        let missed: Vec<&String> =
            wanted.iter().filter(|id| matches.iter().flatten().all(|hit| motifs[hit.target].id() != *id)).collect();
        let matched = matches.iter().filter(|hits| !hits.is_empty()).count();
        println!(
            "{name}: {} of {} factors, {matched} of {} living kernels match; missed {missed:?}",
            wanted.len() - missed.len(),
            wanted.len(),
            matches.len()
        );
    }

    let networks = task.predictions("default", "networks", &usual, &plain, &[0])?;
    let blind = DeepCat { layers: 0, kmer_path: false, ..usual };
    task.show(
        "networks without attention",
        &task.predictions("no-attention", "whole", &blind, &plain, &[0])?,
        &networks,
        main,
    )
}

fn stress() -> Result<()> {
    let (task, main) = (Task::load("dna-stress")?, |areas: Areas| areas.roc_auc);
    let svm = task.baseline("svm", &Baseline::Linear(Linear { cost: Some(1e-5), ..Linear::svm() }))?;
    task.show("SVM", &svm, &[], main)?;
    for part in ["whole", "networks", "kmers"] {
        task.show(
            part,
            &task.predictions("default", part, &DeepCat::default(), &TrainOptions::default(), &SEEDS)?,
            &svm,
            main,
        )?;
    }
    for seed in SEEDS {
        println!(
            "k-mer share {}",
            task.model("default", &DeepCat::default(), &TrainOptions::default(), seed)?.kmer_share()
        );
    }
    task.show("logistic regression", &task.baseline("logistic", &Baseline::Linear(Linear::default()))?, &svm, main)?;
    task.show("random forest", &task.baseline("forest", &Baseline::Forest(Forest::default()))?, &svm, main)
}

/// The comparisons of the dissertation, on the small preset.
fn compare(seeds: &[u64]) -> Result<()> {
    let (task, small, run, main) =
        (Task::load("dna-stress")?, DeepCat::small(), Run::default(), |areas: Areas| areas.roc_auc);
    let changes = io::read_table(data_folder()?.join("dna-stress/log2fc.csv.gz"))?;
    let random = TrainOptions {
        profiles: Some(TaskProfiles::from_fold_changes(&task.data, &changes)?),
        ..TrainOptions::default()
    };
    let jaspar = KernelSource::Motifs(data_folder()?.join("../formats/sequence/jaspar2024_arabidopsis.jaspar"), None);
    let binding = Task::load("dna-dapseq")?.model("default", &DeepCat::default(), &TrainOptions::default(), 0)?;
    let [motifs, donor] = [jaspar.load(&small, &run)?, Kernels::from_model(&binding)]
        .map(|kernels| TrainOptions { kernels: Some(kernels), ..random.clone() });
    let runs = |key: &str, settings: &DeepCat, options| task.predictions(key, "whole", settings, options, seeds);

    let (joint, joint_motifs) = (runs("small", &small, &random)?, runs("motifs", &small, &motifs)?);
    task.show("random kernels", &joint, &[], main)?;
    task.show("known motifs", &joint_motifs, &joint, main)?;
    task.show("kernels from dna-dapseq", &runs("donor", &small, &donor)?, &joint, main)?;
    for (key, options, together) in [("grouped", &random, &joint), ("grouped-motifs", &motifs, &joint_motifs)] {
        let grouped = runs(key, &DeepCat { groups: 3, ..small.clone() }, options)?;
        task.show(key, &grouped, &joint, main)?;
        let transfer = task.scores(together, &grouped)?;
        let count = |holds: fn(&Ranged) -> bool| {
            transfer.tasks.iter().filter_map(|task| task.areas.roc_auc).filter(holds).count()
        };
        let (below, surely_below, surely_above) =
            (count(|area| area.value < 0.0), count(|area| area.high < 0.0), count(|area| area.low > 0.0));
        println!(
            "joint less grouped {:?}: {below} tasks below 0, {surely_below} surely, {surely_above} surely above",
            transfer.mean.roc_auc
        );
    }
    for head in [Head::Towers, Head::GatedTowers, Head::Experts, Head::MultiGate] {
        task.show(
            &format!("{head:?}"),
            &runs(&format!("{head:?}"), &DeepCat { head, ..small.clone() }, &random)?,
            &joint,
            main,
        )?;
    }
    task.show("no attention", &runs("no-attention", &DeepCat { layers: 0, ..small.clone() }, &random)?, &joint, main)?;
    let training = Training { epochs: 10, patience: Some(3), ..DeepCat::danq().training };
    let danq = DeepCat {
        kernels: 64,
        kernel_width: 16,
        pool: Some(150),
        lstm: 16,
        hidden: 64,
        prior_bias: true,
        training,
        ..DeepCat::danq()
    };
    task.show("small DanQ", &runs("danq", &danq, &random)?, &joint, main)
}

fn validate(task: &str, changes: &[&str]) -> Result<()> {
    let (data, run) = (load(task)?, Run::default());
    for change in changes {
        let mut settings = serde_json::to_value(DeepCat::default())?;
        for (key, value) in serde_json::from_str::<BTreeMap<String, serde_json::Value>>(change)? {
            *settings.pointer_mut(&format!("/{key}")).ok_or("no such setting")? = value;
        }
        let (model, valid) = (serde_json::from_value::<DeepCat>(settings)?.train(&data, &run)?, data.part(Part::Valid));
        let Contributions { blend, networks, kmers, .. } = model.contributions(&valid.sequences, &run)?;
        let losses: Vec<f64> = model.histories().take(1).flatten().map(|epoch| epoch.validation).collect();
        println!("{change}: k-mer share {}, losses {losses:.4?}", model.kmer_share());
        for predictions in [networks].into_iter().chain(kmers.into_iter().flat_map(|kmers| [kmers, blend.clone()])) {
            let mean = Scores::new(&valid.labels, &predictions, &run)?.mean;
            println!("  {:.4?}", [mean.roc_auc, mean.average_precision].map(|area| area.map(|area| area.value)));
        }
    }
    Ok(())
}
