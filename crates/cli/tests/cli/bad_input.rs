//! Bad input gets one clear message, and awkward input is handled and reported.

use std::fs;

use crate::Desk;

const FIT: &str = "deconvolve spots.csv --signatures signatures.csv --out result";

#[test]
fn negative_missing_and_log_scaled_counts() {
    let desk = Desk::with_task();
    for (bad, word) in [("-3", "-3"), ("NaN", "MS4A1"), ("many", "many")] {
        desk.write("spots.csv", format!("spot,CD3E,MS4A1,LYZ\na,30,10,5\nb,0,{bad},5\nc,1,1,1\n"));
        desk.refuse(FIT, 1, &["spots.csv", word]);
    }
    let counts = cellmosaic::io::read_spots(desk.path("task/spots.h5ad")).unwrap().counts().clone();
    let table = cellmosaic::Table::new(counts.to_dense(), counts.rows(), counts.genes()).unwrap();
    let logs = table.row_shares().values().map(|share| (1e4 * share).ln_1p());
    let logs = cellmosaic::Table::new(logs, counts.rows(), counts.genes()).unwrap();
    cellmosaic::io::write_table(desk.path("logs.csv"), "spot", &logs).unwrap();
    desk.refuse("deconvolve logs.csv --signatures task/signatures.csv --out result", 1, &["logs.csv", "log-", "raw"]);
}

#[test]
fn no_shared_genes() {
    let desk = Desk::new();
    desk.write("signatures.csv", "gene,T,B\nENSG01,12,0\nENSG02,0,10\nENSG03,1,2\n");
    desk.refuse(FIT, 1, &["spots.csv", "signatures.csv", "CD3E", "ENSG01"]);
}

#[test]
fn a_missing_file_or_column_and_a_truncated_file() {
    let desk = Desk::with_task();
    let with = |reference: &str| format!("deconvolve task/spots.h5ad --out result --reference {reference}");
    desk.refuse(&with("absent.h5ad"), 1, &["absent.h5ad"]);
    desk.refuse(&with("task/reference.h5ad --label-key label"), 1, &["reference.h5ad", "\"label\"", "cell_type"]);
    desk.refuse(&with("task/reference.h5ad --cells-per-spot nuclei"), 1, &["spots.h5ad", "nuclei"]);
    let whole = fs::read(desk.path("task/reference.h5ad")).unwrap();
    desk.write("cut.h5ad", &whole[..whole.len() / 2]);
    desk.refuse(&with("cut.h5ad"), 1, &["cut.h5ad", "truncated"]);
}

#[test]
fn bad_requests_exit_with_2() {
    let desk = Desk::new();
    desk.refuse(&format!("{FIT} --method magic"), 2, &["magic", "nnls"]);
    desk.refuse(&format!("{FIT} --method dwls --set steps=3"), 2, &["steps=3", "max_steps"]);
    desk.refuse(&format!("{FIT} --method dwls --set tolerance=-1"), 2, &["tolerance", "-1"]);
    desk.refuse(&format!("{FIT} --method nnls --expression"), 2, &["cell2location"]);
    desk.refuse(&format!("{FIT} --filter-genes"), 2, &["reference"]);
    desk.refuse("simulate --spots 0 --out task", 2, &["spots"]);
    assert_eq!(desk.command("deconvolve spots.csv --out result").output().unwrap().status.code(), Some(2));
}

#[test]
fn a_method_says_what_input_it_lacks() {
    Desk::new().refuse(&format!("{FIT} --method nmfreg"), 1, &["signatures.csv", "nmfreg", "single cells"]);
}

#[test]
fn signatures_given_as_single_cells_are_told_both_remedies() {
    let command = FIT.replace("--signatures", "--reference");
    Desk::new().refuse(&command, 1, &["signatures.csv", "give it as signatures", "--labels"]);
}

#[test]
fn what_cannot_be_used_is_reported_on_the_terminal_and_in_the_record() {
    let desk = Desk::new();
    desk.write("spots.csv", "spot,CD3E,MS4A1,LYZ,SILENT,UNSEEN\na,30,10,5,1,0\nempty,0,0,0,0,0\nc,12,0,2,0,0\n");
    let cells = "t1,12,0,1,0,1\nt2,10,0,1,0,0\nb1,0,10,2,0,0\nz1,0,0,0,0,0\nz2,0,0,0,0,0\nstray,1,1,1,0,0\n";
    desk.write("cells.csv", format!("cell,CD3E,MS4A1,LYZ,SILENT,UNSEEN\n{cells}"));
    desk.write("labels.csv", "cell,cell_type\nt1,T\nt2,T\nb1,lone\nz1,ghost\nz2,ghost\nstray,\n");
    let (_, shown) = desk.succeed("deconvolve spots.csv --reference cells.csv --labels labels.csv --out result");

    let record = desk.record("result");
    for name in ["\"empty\"", "\"SILENT\"", "\"UNSEEN\"", "\"ghost\"", "\"lone\"", "\"stray\""] {
        assert!(shown.contains(name) && record.notes.iter().any(|note| note.message.contains(name)), "{name}: {shown}");
    }
    assert_eq!(desk.table("result/proportions.csv").rows()[..], ["a", "empty", "c"]);
    assert!(desk.text("result/status.csv").contains("empty,no_counts"));
}
