//! How well the models predict.

use std::collections::BTreeMap;

use cellmosaic::deepcat::jobs::{Baseline, KernelSource};
use cellmosaic::deepcat::*;
use cellmosaic::{Run, Table};
use cellmosaic_benches::Result;

use crate::task::{Task, known, stress_changes};

pub(crate) fn dapseq(task: &Task, seeds: &[u64]) -> Result<()> {
    let main = |areas: Areas| areas.average_precision;
    let [whole, networks, kmers] = task.predictions("default", &DeepCat::default(), &TrainOptions::default(), seeds)?;
    task.show("default", &whole, &[], main)?;
    task.show("networks, less the default", &networks, &whole, main)?;
    task.show("k-mer path, less the default", &kmers, &whole, main)
}

fn baseline(task: &Task, baseline: &Baseline) -> Result<[Table; 1]> {
    Ok([baseline.predict(&task.data, &task.test().sequences, &Run::default())?])
}

fn svm(task: &Task) -> Result<[Table; 1]> {
    baseline(task, &Baseline::Linear(Linear { cost: Some(1e-5), ..Linear::svm() }))
}

/// A model and its parts, less the SVM.
pub(crate) fn stress(task: &Task, key: &str, settings: &DeepCat, seeds: &[u64]) -> Result<()> {
    let main = |areas: Areas| areas.roc_auc;
    let svm = svm(task)?;
    let [whole, networks, kmers] = task.predictions(key, settings, &TrainOptions::default(), seeds)?;
    task.show(key, &whole, &svm, main)?;
    task.show("its networks", &networks, &svm, main)?;
    task.show("its k-mer path", &kmers, &svm, main)?;
    task.show(&format!("{key}, less its k-mer path"), &whole, &kmers, main)
}

/// The models of 6-mers, less the SVM.
pub(crate) fn baselines(task: &Task) -> Result<()> {
    let main = |areas: Areas| areas.roc_auc;
    let svm = svm(task)?;
    task.show("SVM", &svm, &[], main)?;
    for (name, model) in [
        ("SVM with the cost chosen on validation", Baseline::Linear(Linear::svm())),
        ("logistic regression", Baseline::Linear(Linear::default())),
        ("random forest", Baseline::Forest(Forest::default())),
    ] {
        task.show(name, &baseline(task, &model)?, &svm, main)?;
    }
    Ok(())
}

/// The comparisons of the dissertation, on the small preset, its random split and its plain labels.
pub(crate) fn compare(seeds: &[u64]) -> Result<()> {
    let task = Task::read("dna-stress", "split")?;
    let small = DeepCat::small();
    let run = Run::default();
    let main = |areas: Areas| areas.roc_auc;
    let random = TrainOptions {
        profiles: Some(TaskProfiles::from_fold_changes(&task.data, stress_changes()?.table())?),
        ..TrainOptions::default()
    };
    let jaspar = KernelSource::Motifs(known("jaspar2024_arabidopsis.jaspar")?, None);
    let lender = DeepCat { positional: false, dropout: 0.2, hidden_dropout: 0.2, ensemble: 1, ..DeepCat::default() };
    let binding = Task::dapseq()?.model("lender", &lender, &TrainOptions::default(), 0)?.0;
    let [motifs, donor] = [jaspar.load(&small, &run)?, Kernels::from_model(&binding)]
        .map(|kernels| TrainOptions { kernels: Some(kernels), ..random.clone() });
    let runs = |key: &str, settings: &DeepCat, options| {
        task.predictions(key, settings, options, seeds).map(|[whole, ..]| whole)
    };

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

pub(crate) fn validate(task: &str, changes: &[String]) -> Result<()> {
    let data = match task {
        "dna-stress" => Task::stress()?.data,
        other => Task::read(other, "split")?.data,
    };
    let run = Run::default();
    let valid = data.part(Part::Valid);
    for change in changes {
        let mut settings = serde_json::to_value(DeepCat::default())?;
        for (key, value) in serde_json::from_str::<BTreeMap<String, serde_json::Value>>(change)? {
            *settings.pointer_mut(&format!("/{key}")).ok_or("no such setting")? = value;
        }
        let model = serde_json::from_value::<DeepCat>(settings)?.train(&data, &run)?;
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
