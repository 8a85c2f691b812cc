//! DeepCAT as its users meet it.

mod baselines;
mod contrasts;
mod data;
mod explain;
mod genes;
mod jobs;
mod motifs;
mod networks;
mod outside;
mod stored;

use std::path::PathBuf;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Run, Table};
use cellmosaic_deepcat::*;
use rand::RngExt;
use tempfile::TempDir;

/// The word behind each task of [`planted`]. The first and the last task share theirs.
const WORDS: [&str; 3] = ["TGACGTCA", "AGATATTT", "TGACGTCA"];

/// Random sequences of 48 bases. A task's word is in its positives, in the first or the second half.
fn planted(count: usize) -> (Sequences, Labels) {
    let (ids, mut stream) = (Names::numbered("gene", count), Run::default().stream("planted", 0));
    let labels = DMatrix::from_fn(count, 3, |row, task| (row >> (task % 2) & 1) as f64);
    let sequences = Sequences::new(ids.iter().enumerate().map(|(row, id)| {
        let mut letters: String = (0..48).map(|_| ['A', 'C', 'G', 'T'][stream.random_range(0..4)]).collect();
        for task in (0..2).filter(|&task| labels[(row, task)] == 1.0) {
            let start = 24 * task + stream.random_range(4..14);
            letters.replace_range(start..start + 8, WORDS[task]);
        }
        (id, letters)
    }));
    (sequences.unwrap(), Labels::new(Table::new(labels, ids.clone(), ["heat", "cold", "warmth"]).unwrap()).unwrap())
}

fn dataset(count: usize) -> Dataset {
    let (sequences, labels) = planted(count);
    let split = Split::random(sequences.ids(), HeldOut::default(), &Run::default()).unwrap();
    Dataset::new(&sequences, &labels, &split).unwrap()
}

/// The default network, shrunk until it trains in a blink.
fn tiny(epochs: usize) -> DeepCat {
    let training = Training { epochs, batch_size: 40, rate: 0.01, ..DeepCat::default().training };
    let (token_width, pool) = (Some(8), Some(12));
    let shrunk =
        DeepCat { kernels: 8, kernel_width: 10, feed_forward: 8, hidden: 16, token_width, pool, ..DeepCat::default() };
    DeepCat { ensemble: 1, kmer_path: false, tower_width: 8, expert_width: 8, training, ..shrunk }
}

fn test_roc_auc(data: &Dataset, predictions: &Table) -> f64 {
    Scores::new(&data.part(Part::Test).labels, predictions, &Run::default()).unwrap().mean.roc_auc.unwrap().value
}

fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

fn file(folder: &TempDir, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    path
}

/// A motif that has `word` in all of its 20 sites.
fn word_motif(word: &str) -> Motif {
    let counts: Vec<_> =
        word.chars().map(|letter| ['A', 'C', 'G', 'T'].map(|base| 20.0 * f64::from(base == letter))).collect();
    Motif::from_counts(word, "", &counts).unwrap()
}

#[track_caller]
fn assert_says<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("an error").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}
