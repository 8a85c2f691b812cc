//! A data set, and the models that are trained on it once and saved.

use std::path::{Path, PathBuf};

use cellmosaic::deepcat::*;
use cellmosaic::{Run, Table};
use cellmosaic_benches::{Result, Results, data_folder};
use cpu_time::ProcessTime;

pub(crate) struct Task {
    pub(crate) name: String,
    pub(crate) sequences: Sequences,
    pub(crate) labels: Labels,
    pub(crate) split: Split,
    pub(crate) data: Dataset,
}

/// A file of known motifs.
pub(crate) fn known(name: &str) -> Result<PathBuf> {
    Ok(data_folder()?.join("../formats/sequence").join(name))
}

pub(crate) fn stress_changes() -> Result<FoldChanges> {
    Ok(FoldChanges::read(&[data_folder()?.join("dna-stress/log2fc.csv.gz")])?)
}

impl Task {
    pub(crate) fn new(name: String, sequences: Sequences, labels: Labels, split: Split) -> Result<Self> {
        Ok(Self { name, data: Dataset::new(&sequences, &labels, &split)?, sequences, labels, split })
    }

    /// With the labels alone, and the split in the file `split`.csv.
    pub(crate) fn read(name: &str, split: &str) -> Result<Self> {
        let folder = data_folder()?.join(name);
        let sequences = Sequences::read(folder.join("sequences.fa.gz"))?;
        let labels = Labels::read(folder.join("labels.csv.gz"))?;
        Self::new(format!("{name}-{split}"), sequences, labels, Split::read(folder.join(format!("{split}.csv")))?)
    }

    pub(crate) fn dapseq() -> Result<Self> {
        Self::read("dna-dapseq", "split")
    }

    /// On the blocked split, with the fold changes.
    pub(crate) fn stress() -> Result<Self> {
        let Self { name, sequences, labels, split, .. } = Self::read("dna-stress", "split_blocked")?;
        Self::new(name, sequences, labels.with_fold_changes(stress_changes()?.table())?, split)
    }

    /// The tutorial's plant, made up in `folder`.
    pub(crate) fn planted(folder: &Path, seed: u64) -> Result<Self> {
        jobs::SimulateJob::default().run(folder, &Run::seeded(seed))?;
        let genes = GeneFilter::default().read(folder.join("genes.gff3"))?;
        let (sequences, _) = Windows::promoter(300).cut(&Sequences::read(folder.join("genome.fa"))?, &genes)?;
        let labels = FoldChanges::read(&[folder.join("log2fc.csv")])?.labels(1.0, Direction::Up, 0.05)?;
        let split = Split::by_chromosome(&sequences, &["Chr4".into()], &["Chr5".into()])?;
        Self::new(format!("planted{seed}"), sequences, labels, split)
    }

    pub(crate) fn test(&self) -> &Examples {
        self.data.part(Part::Test)
    }

    /// A trained model, and the processor seconds that training took.
    pub(crate) fn model(
        &self,
        key: &str,
        settings: &DeepCat,
        options: &TrainOptions,
        seed: u64,
    ) -> Result<(Model, f64)> {
        let (bytes, seconds): (Vec<u8>, f64) =
            Results::open("deepcat").get_or_run(&format!("{}-{key}-{seed}", self.name), || {
                let start = ProcessTime::now();
                let model = settings.train_with(&self.data, options, &Run::seeded(seed))?;
                Ok((model.to_bytes(), start.elapsed().as_secs_f64()))
            })?;
        Ok((Model::from_bytes(&bytes)?, seconds))
    }

    pub(crate) fn default_model(&self, seed: u64) -> Result<(Model, f64)> {
        self.model("default", &DeepCat::default(), &TrainOptions::default(), seed)
    }

    /// For each seed, the test predictions of the whole model, of its networks, and of any k-mer path.
    pub(crate) fn predictions(
        &self,
        key: &str,
        settings: &DeepCat,
        options: &TrainOptions,
        seeds: &[u64],
    ) -> Result<[Vec<Table>; 3]> {
        let mut parts = [const { Vec::new() }; 3];
        for &seed in seeds {
            let model = self.model(key, settings, options, seed)?.0;
            let Contributions { blend, networks, kmers, .. } =
                model.contributions(&self.test().sequences, &Run::default())?;
            parts.iter_mut().zip([Some(blend), Some(networks), kmers]).for_each(|(part, table)| part.extend(table));
        }
        Ok(parts)
    }

    /// The mean scores of `runs`, less the mean scores of `others`.
    pub(crate) fn scores(&self, runs: &[Table], others: &[Table]) -> Result<Scores> {
        let terms = [(1.0, runs), (-1.0, others)]
            .map(|(sign, tables)| tables.iter().map(move |table| (sign / tables.len() as f64, table)));
        Ok(Scores::weighted(&self.test().labels, &terms.into_iter().flatten().collect::<Vec<_>>(), &Run::default())?)
    }

    /// A row of a table: both mean scores, each seed's `main` score, and its paired difference from `others`.
    pub(crate) fn show(
        &self,
        name: &str,
        runs: &[Table],
        others: &[Table],
        main: fn(Areas) -> Option<Ranged>,
    ) -> Result<()> {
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
