//! Files that version 0.1.0 wrote, in format 1. Never write them again: add those of a new format beside them.

use cellmosaic_deepcat::jobs::DataFiles;

use super::*;

fn stored(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "stored", name].iter().collect()
}

fn data() -> Dataset {
    let [sequences, labels, split] = ["sequences.fa", "labels.csv", "split.csv"].map(stored);
    DataFiles { sequences, labels, split: Some(split), length: None }.load(&Run::default()).unwrap().0
}

/// The largest gap between the model's test predictions and the stored ones.
fn gap(model: &Model, name: &str) -> f64 {
    let found = model.predict(&data().part(Part::Test).sequences, &Run::default()).unwrap();
    let expected = cellmosaic_formats::read_table(stored(name)).unwrap();
    assert_eq!((found.rows(), found.columns()), (expected.rows(), expected.columns()));
    (found.values() - expected.values()).amax()
}

#[test]
fn models_of_format_1_predict_what_they_did() {
    for (name, has_kmers) in [("blended-1", true), ("network-1", false)] {
        let model = Model::load(stored(&format!("{name}.safetensors"))).unwrap();
        assert_eq!((model.length(), model.settings().kernels, model.kmer_share() > 0.0), (24, 4, has_kmers));
        // Single precision, which another instruction set sums in another order.
        assert!(gap(&model, &format!("{name}.csv")) < 1e-5, "{name}");
    }
}

#[test]
fn a_checkpoint_of_format_1_resumes() {
    // It was saved after three of that network's five epochs.
    let (folder, name) = (TempDir::new().unwrap(), "network0.checkpoint");
    std::fs::copy(stored("checkpoint-1").join(name), folder.path().join(name)).unwrap();
    let settings = Model::load(stored("network-1.safetensors")).unwrap().settings().clone();
    let options = TrainOptions { checkpoints: Some(folder.path().into()), ..TrainOptions::default() };
    let late = Run::default().on_progress(|at| assert!(5 * at.done >= 3 * at.total, "step {} again", at.done));
    // Six steps of training magnify rounding.
    assert!(gap(&settings.train_with(&data(), &options, &late).unwrap(), "network-1.csv") < 1e-3);
}
