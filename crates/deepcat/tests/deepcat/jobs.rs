use std::fs;

use cellmosaic_deepcat::jobs::*;
use cellmosaic_formats::{read_table, write_table};

use super::*;

fn data_files(folder: &TempDir) -> DataFiles {
    let ((sequences, labels), mut fasta) = (planted(120), Vec::new());
    sequences.write_fasta(&mut fasta).unwrap();
    let renamed = Table::new(labels.table().values().clone(), sequences.ids(), ["<b>heat", "cold", "=warmth"]).unwrap();
    write_table(folder.path().join("labels.csv"), "id", &renamed).unwrap();
    DataFiles {
        sequences: file(folder, "genes.fa", fasta),
        labels: folder.path().join("labels.csv"),
        ..DataFiles::default()
    }
}

#[test]
fn training_writes_a_folder_that_the_other_jobs_read() {
    let (folder, run, mut known) = (TempDir::new().unwrap(), Run::default(), Vec::new());
    write_meme(&[WORDS[0], WORDS[1], "CCCGGGCC"].map(word_motif), &mut known).unwrap();
    let database = DatabaseFile { paths: vec![file(&folder, "known.meme", known)], ..DatabaseFile::default() };
    let (out, settings) = (folder.path().join("model"), DeepCat { groups: 2, kmer_path: true, ..tiny(3) });
    let job =
        TrainJob { data: data_files(&folder), settings, negative_transfer: true, database, ..TrainJob::default() };
    job.run(&out, &run).unwrap();

    let text = |name: &str| fs::read_to_string(out.join(name)).unwrap();
    let metrics: serde_json::Value = serde_json::from_str(&text("metrics.json")).unwrap();
    assert!(metrics["roc_auc"].as_f64().unwrap() > 0.9 && metrics["parts"]["kmers"]["roc_auc"].is_object());
    assert_eq!(metrics["joint_less_grouped"]["tasks"][1]["task"], "cold");
    assert_eq!(text("groups.csv"), "task,group\n<b>heat,1\ncold,2\n'=warmth,1\n");
    assert!(text("matches.csv").contains(WORDS[0]) && !read_motifs(out.join("motifs.meme")).unwrap().is_empty());
    assert!(
        text("motifs_by_task.csv").starts_with("task,motif,consensus,")
            && text("motifs_by_task.csv").contains("\n'=warmth,motif")
    );
    assert!(text("report.html").contains("<h2 id=\"section-1\">Motifs by task"));
    assert!(text("report.html").contains("&lt;b&gt;heat") && !text("report.html").contains("<b>heat"));

    let input = ModelInput { model: out.clone(), sequences: job.data.sequences.clone(), ..ModelInput::default() };
    PredictJob(input.clone()).run(&out.join("all.csv"), &run).unwrap();
    assert_eq!(text("predictions.csv").lines().count(), 1 + 24);
    assert!(text("predictions.csv").lines().all(|line| text("all.csv").lines().any(|other| other == line)));
    assert_says(PredictJob(input.clone()).run(&job.data.sequences, &run), &["genes.fa"]);

    MotifsJob { input, ..MotifsJob::default() }.run(&folder.path().join("motifs"), &run).unwrap();
    assert_eq!(read_table(folder.path().join("motifs/attention.csv")).unwrap().values().shape(), (4, 4));
}

#[test]
fn a_split_without_a_test_part_gives_a_model_and_no_scores() {
    let (folder, run) = (TempDir::new().unwrap(), Run::default());
    let (data, split) = (data_files(&folder), folder.path().join("split.csv"));
    let scheme = Scheme::Random(HeldOut { valid: 0.2, test: 0.0 });
    SplitJob { sequences: data.sequences.clone(), scheme }.run(&split, &run).unwrap();
    let (data, settings) = (DataFiles { split: Some(split), ..data }, DeepCat { kmer_path: true, ..tiny(1) });
    let notes = TrainJob { data, settings, ..TrainJob::default() }.run(folder.path(), &run).unwrap();
    assert!(notes.iter().any(|note| note.message.contains("no scores")) && folder.path().join(MODEL_FILE).exists());
}

#[test]
fn asking_for_a_gpu_gives_one_note_for_each_job() {
    let (folder, run) = (TempDir::new().unwrap(), Run::default());
    let (data, model, device) = (data_files(&folder), folder.path().join("model"), Processor::Gpu);
    let input = ModelInput { model: model.clone(), sequences: data.sequences.clone(), length: None, device };
    let job = TrainJob { data, settings: tiny(1), unexplained: true, device, ..TrainJob::default() };
    for notes in [
        job.run(&model, &run),
        PredictJob(input.clone()).run(&folder.path().join("predictions.csv"), &run),
        MutagenesisJob { input, id: "gene0".into() }.run(&folder.path().join("effects.csv"), &run),
    ] {
        assert_eq!(notes.unwrap().iter().filter(|note| note.message.contains("ran on the CPU")).count(), 1);
    }
}

#[test]
fn a_failed_job_leaves_nothing() {
    let (folder, run) = (TempDir::new().unwrap(), Run::default());
    let data = DataFiles { labels: file(&folder, "other.csv", "id,heat\nAT1G01010,1\n"), ..data_files(&folder) };
    let job = BaselineJob { data, baseline: Baseline::Linear(Linear::svm()) };
    assert_says(job.run(&folder.path().join("out"), &run), &["\"gene0\"", "labels", "\"AT1G01010\""]);
    assert!(!folder.path().join("out").exists());
}
