//! `cellmosaic deepcat`, from a genome to motifs.

use crate::Desk;

#[cfg(not(feature = "deepcat"))]
#[test]
fn a_build_without_it_names_the_feature() {
    Desk::new().refuse("deepcat train --sequences genes.fa", 1, &["--features deepcat"]);
}

#[cfg(feature = "deepcat")]
#[test]
fn a_genome_becomes_a_model_and_its_motifs() {
    use cellmosaic::rand::RngExt;

    // Every second gene rises in heat, and has a word in its promoter.
    let (desk, mut stream) = (Desk::new(), cellmosaic::Run::default().stream("genome", 0));
    let (mut genome, mut genes, mut changes) =
        (String::from(">Chr1\n"), String::new(), String::from("id,logFC,FDR\nunmeasured,NA,NA\n"));
    for gene in 0..200 {
        let mut letters: String = (0..60).map(|_| ['a', 'c', 'g', 't'][stream.random_range(0..4)]).collect();
        if gene % 2 == 1 {
            letters.replace_range(gene % 30..gene % 30 + 8, "GAAGCTTC");
        }
        genome += &format!("{letters}\n");
        genes += &format!("Chr1\t.\tgene\t{}\t{}\t.\t+\t.\tID=g{gene}\n", 60 * gene + 41, 60 * gene + 60);
        changes += &format!("g{gene},{},{}\n", 2 * (gene % 2), 1 - gene % 2);
    }
    desk.write("genome.fa", genome);
    desk.write("genes.gff3", genes);
    desk.write("heat.csv", changes);

    let data = "--sequences windows.fa --labels labels.csv --split split.csv";
    let small = "--set kernels=8 --set ensemble=1 --set training.batch_size=32 --set training.epochs=4";
    for arguments in [
        "windows --genome genome.fa --annotation genes.gff3 --upstream 40 --promoter-only --out windows.fa",
        "labels heat.csv --out labels.csv",
        "split windows.fa --block 600 --out split.csv",
        &format!("train {data} {small} --fold-changes heat.csv --out model"),
        &format!("train {data} {small} --from-model model --freeze --checkpoints progress --no-explain --out again"),
        &format!("baseline svm {data} --set cost=0.001 --out svm"),
        "predict --model model --sequences windows.fa --out all.csv",
        &format!("explain --model model {data} --gene g1 --task heat --out explained"),
        "motifs --model model --sequences windows.fa --out motifs",
        "mutate --model model --sequences windows.fa --id g1 --out effects.csv",
        "tomtom motifs/motifs.meme --database motifs/motifs.meme --e-value 1 --out matches.csv",
    ] {
        desk.succeed(&format!("deepcat {arguments}"));
    }
    for folder in ["model", "again", "svm"] {
        let metrics: serde_json::Value = serde_json::from_str(&desk.text(&format!("{folder}/metrics.json"))).unwrap();
        assert!(metrics["roc_auc"].as_f64().unwrap() > 0.9, "{folder}");
    }
    assert!(desk.text("model/predictions.csv").starts_with("id,heat\n"));
    assert_eq!([desk.table("all.csv").rows().len(), desk.table("effects.csv").rows().len()], [200, 120]);
    assert!(
        desk.text("motifs/motifs.meme").contains("GAAGCTTC") && desk.text("matches.csv").contains("kernel1,kernel1")
    );
    assert!(!desk.path("again/motifs_by_task.csv").exists());
    assert_eq!(desk.text("explained/motifs_by_task.csv"), desk.text("model/motifs_by_task.csv"));
    assert!(desk.text("explained/motifs_by_task.csv").contains("\nheat,motif1,GAAGCTTC,"));
    assert!(desk.text("explained/sites.bed").starts_with("Chr1\t61\t69\tmotif1:g1\t1000\t"));
    assert!(desk.text("explained/genes_by_task.csv").starts_with("task,motif,id\nheat,motif1,g1\n"));
    assert!(desk.text("explained/contributions.svg").contains("g1 in heat"));
    assert!(desk.succeed("deepcat presets published").0.contains("kernels=319"));

    desk.refuse(
        "deepcat predict --model labels.csv --sequences windows.fa --out x.csv",
        1,
        &["labels.csv", "saved model"],
    );
    desk.refuse("deepcat predict --model model --sequences genome.fa --out x.csv", 1, &["genome.fa", "--length"]);
    desk.refuse(&format!("deepcat explain --model model {data} --gene g999 --out bad"), 1, &["g999"]);
    desk.refuse(&format!("deepcat train {data} --set heads=3 --out bad"), 1, &["heads"]);
}
