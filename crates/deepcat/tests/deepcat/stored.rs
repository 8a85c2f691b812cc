//! Files of format 1, which version 0.1.0 wrote, and of format 2. Never write them again: add those of a new format beside them.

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
fn models_of_format_2_predict_what_they_did() {
    let model = Model::load(stored("blended-2.safetensors")).unwrap();
    assert!(model.settings().positional && model.kmer_share() > 0.0 && gap(&model, "blended-2.csv") < 1e-5);
}

#[test]
fn checkpoints_of_both_formats_resume() {
    let first = Model::load(stored("network-1.safetensors")).unwrap().settings().clone();
    // The command that began the first now asks for today's defaults.
    let DeepCat { seed_lengths, positional, graded, dropout, hidden_dropout, .. } = DeepCat::default();
    let asked_today = DeepCat { seed_lengths, positional, graded, dropout, hidden_dropout, ..first.clone() };
    let second = Model::load(stored("blended-2.safetensors")).unwrap().settings().clone();
    for (settings, saved, predictions) in [
        (first, "checkpoint-1", "network-1.csv"),
        (asked_today, "checkpoint-1", "network-1.csv"),
        (second, "checkpoint-2", "blended-2.csv"),
    ] {
        // Each was saved after three of its network's five epochs.
        let folder = TempDir::new().unwrap();
        std::fs::copy(stored(saved).join("network0.checkpoint"), folder.path().join("network0.checkpoint")).unwrap();
        let options = TrainOptions { checkpoints: Some(folder.path().into()), ..TrainOptions::default() };
        let late = Run::default()
            .on_progress(|at| assert!(at.stage != "training" || 5 * at.done >= 3 * at.total, "step {} again", at.done));
        // The second time, from what the first saved.
        for _ in 0..2 {
            // Six steps of training magnify rounding.
            assert!(gap(&settings.train_with(&data(), &options, &late).unwrap(), predictions) < 1e-3, "{saved}");
        }
        assert_says(settings.train_with(&data(), &options, &Run::seeded(9)), &["network0.checkpoint", "another seed"]);
    }
}

#[test]
fn stored_models_are_explained() {
    let sequences = Sequences::read(stored("sequences.fa")).unwrap();
    let options =
        ExplainOptions { labels: Some(Labels::read(stored("labels.csv")).unwrap()), ..ExplainOptions::default() };
    for name in ["blended-1", "network-1", "blended-2"] {
        let model = Model::load(stored(&format!("{name}.safetensors"))).unwrap();
        let explanation = model.explain(&sequences, &options, &Run::default()).unwrap();
        assert!(explanation.drivers.iter().any(Driver::is_supported), "{name}: {explanation:?}");
    }
}
