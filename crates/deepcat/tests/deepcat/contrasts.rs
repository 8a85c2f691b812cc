//! The results of differential expression, and labels that are unknown.

use cellmosaic_deepcat::jobs::{Baseline, LabelsJob};

use super::*;

const DESEQ2: &str = "\"\",baseMean,log2FoldChange,lfcSE,stat,pvalue,padj\n\
    a,90,2.5,0.2,9,1e-20,1e-18\nb,4,3.1,2.5,1.2,0.2,0.6\nc,0,NA,NA,NA,NA,NA\nd,1,1.5,2,1,0.4,NA\ne,70,-2,0.2,-9,1e-9,1e-8\n";
const EDGER: &str =
    "logFC\tlogCPM\tF\tPValue\tFDR\nb\t1.2\t5\t30\t0.001\t0.01\na\t0.1\t5\t1\t0.7\t0.9\nf\t2\t5\t9\t0.03\t0.06\n";
const LIMMA: &str = "ID;logFC;AveExpr;t;P.Value;adj.P.Val;B\na;1,5;7,1;8;0,001;0,01;3\nc;0,2;7,5;1;0,5;0,7;-4\n";

#[test]
fn each_contrast_is_one_task_and_what_was_not_measured_is_unknown() {
    let folder = TempDir::new().unwrap();
    let unadjusted = "gene,logFC,PValue\na,2,0.001\nb,2,0.04\nc,0,0.9\n";
    let files = [
        ("heat.csv", DESEQ2),
        ("cold.tsv", EDGER),
        ("salt.csv", LIMMA),
        ("wound.csv", unadjusted),
        ("more.csv", "id,x\na,NA\nb,1\n"),
    ];
    let job =
        LabelsJob { fold_changes: files.map(|(name, text)| file(&folder, name, text)).into(), ..LabelsJob::default() };
    let out = folder.path().join("labels.csv");
    job.run(&out, &Run::default()).unwrap();
    let labels = Labels::read(&out).unwrap();
    let spelled = |task: usize| -> String {
        labels
            .table()
            .column(task)
            .iter()
            .map(|label| if label.is_nan() { "?".into() } else { label.to_string() })
            .collect()
    };
    assert_eq!(labels.tasks(), &Names::from(["heat", "cold", "salt", "wound", "x"]));
    assert_eq!([0, 1, 2, 3, 4].map(spelled), ["10??0?", "01???0", "1?0???", "100???", "?1????"]);

    let down = FoldChanges::read(&job.fold_changes[..1]).unwrap().labels(1.0, Direction::Down, 0.05).unwrap();
    assert_eq!(["a", "e"].map(|gene| down.table().get(gene, "heat")), [Some(0.0), Some(1.0)]);
}

#[test]
fn statistics_never_become_tasks() {
    let folder = TempDir::new().unwrap();
    for (text, words) in [
        ("id,logFC.heat,logFC.cold,F,FDR\na,1,2,3,0.1\n", ["2 columns", "each contrast"]),
        ("id,baseMean,pvalue\na,1,0.1\n", ["0 columns", "log2FoldChange"]),
        ("id,logFC,FDR\na,1,7\n", ["\"FDR\"", "from 0 to 1"]),
        ("id,logFC,FDR\na,1,0.5\na,2,0.5\n", ["\"a\"", "more than once"]),
        ("id,logFC,FDR\nAT1G,1,0.5\n", ["\"AT1G\"", "alike"]),
    ] {
        let paths = [file(&folder, "heat.csv", DESEQ2), file(&folder, "bad.csv", text)];
        assert_says(FoldChanges::read(&paths), &["bad.csv", words[0], words[1]]);
    }
    assert_says(Labels::read(folder.path().join("heat.csv")), &["heat.csv", "deepcat labels"]);
}

#[test]
fn unknown_labels_count_in_no_loss_and_no_score() {
    // Half of the genes, of both classes, were not measured in the first task.
    let (sequences, labels) = planted(400);
    let run = Run::default();
    let hidden = labels
        .table()
        .values()
        .map_with_location(|row, task, label| if task == 0 && row % 8 < 4 { f64::NAN } else { label });
    let labels = Labels::new(Table::new(hidden, sequences.ids(), labels.tasks()).unwrap()).unwrap();
    let data =
        Dataset::new(&sequences, &labels, &Split::random(sequences.ids(), HeldOut::default(), &run).unwrap()).unwrap();
    let model = DeepCat { kmer_path: true, ..tiny(8) }.train(&data, &run).unwrap();
    let test = &data.part(Part::Test).sequences;
    let parts = model.contributions(test, &run).unwrap();
    let forest = Baseline::Forest(Forest { trees: 30, ..Forest::default() }).predict(&data, test, &run).unwrap();
    for predictions in [parts.networks, parts.kmers.unwrap(), forest] {
        // The last task is the first with nothing hidden. Taking unknown for negative would halve the first's mean.
        let [partial, whole] = [0, 2].map(|task| predictions.values().column(task).mean());
        assert!((partial - whole).abs() < 0.1, "{partial} against {whole}");
        let scores = Scores::new(&data.part(Part::Test).labels, &predictions, &run).unwrap();
        assert!(
            scores.tasks[0].areas.roc_auc.unwrap().value > 0.9 && scores.tasks[0].positives < scores.tasks[2].positives
        );
    }
}

#[test]
fn a_model_that_learns_from_fold_changes_still_gives_the_odds_of_the_labels() {
    // Most negatives come close, so their graded targets average 0.3.
    let (sequences, labels) = planted(400);
    let run = Run::default();
    let changes = labels.table().values().map_with_location(|row, _, label| 0.8 + label * (0.2 + (row % 7) as f64));
    let graded =
        Labels::from_fold_changes(&Table::new(changes, sequences.ids(), labels.tasks()).unwrap(), 0.99, Direction::Up)
            .unwrap();
    assert_eq!(graded.table(), labels.table());
    let data =
        Dataset::new(&sequences, &graded, &Split::random(sequences.ids(), HeldOut::default(), &run).unwrap()).unwrap();
    let found = tiny(8).train(&data, &run).unwrap().contributions(&sequences, &run).unwrap();
    let [learnt, given] = [found.networks, found.blend].map(|table| table.values().mean());
    assert!(learnt > 0.57 && (given - 0.5).abs() < 0.04, "{learnt} and {given}");
}
