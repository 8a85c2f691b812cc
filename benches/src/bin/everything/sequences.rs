//! DeepCAT and its files.

use cellmosaic::Run;
use cellmosaic::deepcat::jobs::DataFiles;
use cellmosaic::deepcat::{Dataset, DeepCat, GeneFilter, Model, Sequences, Tomtom, read_motifs};
use cellmosaic_benches::Result;

use crate::job::{Job, seconds};

const TRAIN: &str = "deepcat train --sequences sequences.fa --labels labels.csv --split split.csv \
    --set training.epochs=1 --no-explain --out out";

fn dataset() -> Result<Dataset> {
    let [sequences, labels, split] = ["sequences.fa", "labels.csv", "split.csv"].map(Into::into);
    Ok(DataFiles { sequences, labels, split: Some(split), length: None }.load(&Run::default())?.0)
}

fn one_epoch(mut settings: DeepCat, data: &Dataset) -> Result<Model> {
    settings.training.epochs = 1;
    Ok(settings.train(data, &Run::default())?)
}

fn training(settings: &DeepCat) -> Result<f64> {
    let data = dataset()?;
    seconds(|| one_epoch(settings.clone(), &data))
}

/// It leaves the model in the folder, for the command to use.
fn prediction() -> Result<f64> {
    let sequences = Sequences::read("sequences.fa")?;
    let model = DeepCat::published().untrained(sequences.length()?, &Run::default())?;
    model.save("model.safetensors")?;
    seconds(|| Ok(model.predict(&sequences, &Run::default())?))
}

pub(crate) fn jobs() -> Vec<Job> {
    vec![
        Job::new("deepcat-train", "dna", || training(&DeepCat::published()))
            .command(format!("{TRAIN} --preset published"))
            .peer("deepcat"),
        Job::new("deepcat-train-default", "dna", || training(&DeepCat::default())).command(TRAIN),
        Job::new("deepcat-predict", "dna", prediction)
            .command("deepcat predict --model model.safetensors --sequences sequences.fa --out out")
            .peer("deepcat"),
        Job::new("tomtom", "dna", || {
            let (queries, targets) = (read_motifs("queries.meme")?, read_motifs("targets.meme")?);
            seconds(|| Ok(Tomtom::new(&targets)?.search_all(&queries, f64::INFINITY, &Run::default())?))
        })
        .command("deepcat tomtom queries.meme --database targets.meme --out out")
        .peer("deepcat"),
        Job::new("read-fasta", "dna", || seconds(|| Ok(Sequences::read("genome.fa")?))),
        Job::new("read-gff", "dna", || seconds(|| Ok(GeneFilter::default().read("genes.gff3")?))),
        Job::new("read-meme", "dna", || seconds(|| Ok(read_motifs("queries.meme")?))),
    ]
}
