//! The flags that choose cells, genes and spots are recorded, and a prepared study remembers them.

use serde_json::json;

use crate::Desk;

#[test]
fn choices_are_recorded_and_carried_by_a_prepared_study() {
    let desk = Desk::new();
    let spots =
        "a,ok,0,0,30,10,5,9\nthin,ok,1,0,1,1,0,90\ntorn,bad,2,0,12,0,2,9\nfar,ok,50,0,5,25,5,9\nb,ok,3,0,0,25,5,9\n";
    desk.write("spots.csv", format!("spot,state,x,y,CD3E,MS4A1,LYZ,RPL3\n{spots}"));
    desk.write("signatures.csv", "gene,T,B\nCD3E,12,0\nMS4A1,0,10\nLYZ,1,2\nRPL3,50,0\n");
    desk.write("drop.txt", "RPL*\n");
    let flags = "spots.csv --signatures signatures.csv -m nnls --keep state!=bad --drop-genes drop.txt --min-counts 10 \
                 --region -1,-1,9,1";
    desk.succeed(&format!("deconvolve {flags} --out direct"));
    desk.succeed(&format!("prepare {flags} --out prepared.h5ad"));
    std::fs::remove_file(desk.path("drop.txt")).unwrap();
    desk.succeed("deconvolve spots.csv --prepared prepared.h5ad --out later");

    for (result, genes) in [("direct", "drop.txt"), ("later", "RPL*")] {
        let inputs = desk.record(result).inputs;
        let recorded = ["keep", "drop-genes", "min-counts", "region"].map(|key| inputs[key].clone());
        assert_eq!(recorded, [json!(["state!=bad"]), json!([genes]), json!(10), json!("-1,-1,9,1")]);
        assert!(desk.text(&format!("{result}/status.csv")).contains("thin,few_counts"));
        let shares = desk.table(&format!("{result}/proportions.csv"));
        assert_eq!((shares.rows(), shares.values().row(1).sum()), (&["a", "thin", "b"].into(), 0.0));
    }
    assert_eq!(desk.table("direct/proportions.csv"), desk.table("later/proportions.csv"));
}

#[test]
fn annotate_takes_them_too() {
    let desk = Desk::new();
    let (_, shown) =
        desk.succeed("annotate spots.csv --signatures signatures.csv --drop-genes LYZ --min-counts 20 --out types");
    assert!(shown.contains("genes dropped as asked: 1") && shown.contains("under 20 counts, not fitted: 1"), "{shown}");
}

#[test]
fn a_scaled_reference_gives_shares_of_rna_by_any_estimator() {
    let desk = Desk::new();
    let cells = "t1,T,900.5,50,49.5\nt2,T,800.5,99.5,100\nb1,B,50.5,900,49.5\nb2,B,20.5,879.5,100\n";
    desk.write("cells.csv", format!("cell,cell_type,CD3E,MS4A1,LYZ\n{cells}"));
    for estimator in ["means", "profiles"] {
        desk.succeed(&format!(
            "deconvolve spots.csv --reference cells.csv --signature-method {estimator} -m nnls -o result"
        ));
        assert!(desk.text("result/run.json").contains("\"shares_of\": \"rna\""));
    }
}
