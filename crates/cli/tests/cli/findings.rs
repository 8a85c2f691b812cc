//! `compare`, `niches`, and fitting from markers.

use std::fmt::Write;

use cellmosaic::Run;
use cellmosaic::rand::RngExt;

use crate::Desk;

/// Six slides of 100 spots, of which the last three are ill. There type A is commoner, and B has three times its `g1`.
fn study() -> Desk {
    let (desk, mut stream) = (Desk::new(), Run::seeded(1).stream("study", 0));
    let rate = |gene: usize, index: usize| if gene % 3 == index { 40.0 } else { 5.0 };
    let genes = String::from_iter((0..60).map(|gene| format!(",g{gene}")));
    let profile = |gene| format!("g{gene},{},{},{}\n", rate(gene, 0), rate(gene, 1), rate(gene, 2));
    desk.write("signatures.csv", format!("gene,A,B,=C\n{}", String::from_iter((0..60).map(profile))));
    let mut sheet = "sample,path,positions,state,Donor ID\n".to_owned();
    for slide in 0..6 {
        let (mut counts, mut places) = (format!("spot{genes}\n"), "spot,x,y\n".to_owned());
        let is_ill = slide >= 3;
        for spot in 0..100 {
            let mut cells = [0.0; 3];
            (0..6).for_each(|_| cells[stream.random_range(0..3 + usize::from(is_ill)) % 3] += 1.0);
            write!(counts, "s{spot}").unwrap();
            for gene in 0..60 {
                let fold = |index: usize| if is_ill && (gene, index) == (1, 1) { 3.0 } else { 1.0 };
                let mean: f64 = (0..3).map(|index| cells[index] * rate(gene, index) * fold(index)).sum();
                write!(counts, ",{:.0}", mean * stream.random_range(0.8..1.2)).unwrap();
            }
            counts.push('\n');
            writeln!(places, "s{spot},{},{}", spot % 10, spot / 10).unwrap();
        }
        for (name, text) in [("counts", counts), ("places", places)] {
            desk.write(&format!("{name}{slide}.csv"), text);
        }
        let state = if is_ill { "ill" } else { "healthy" };
        writeln!(sheet, "slide{slide},counts{slide}.csv,places{slide}.csv,{state},d{slide}").unwrap();
    }
    desk.write("samples.csv", sheet);
    desk.succeed("deconvolve --samples samples.csv --signatures signatures.csv -m nnls --out study");
    desk
}

/// The cells of each line.
fn rows(desk: &Desk, name: &str) -> Vec<Vec<String>> {
    desk.text(name).lines().map(|line| line.split(',').map(String::from).collect()).collect()
}

#[test]
fn a_study_gives_its_findings() {
    let desk = study();
    let (_, said) = desk.succeed("compare study --by state --counts samples.csv --out found");
    assert!(said.contains("3 units against 3") && said.contains("Donor ID"), "{said}");
    let (shares, genes) = (rows(&desk, "found/composition.csv"), rows(&desk, "found/expression.csv"));
    let number = |cell: &String| cell.parse::<f64>().unwrap();
    assert_eq!(shares[0].join(" "), "type group versus mean_group mean_versus log2_ratio lower upper p q");
    assert_eq!([&shares[1][..3].join(" "), &shares[3][0]], ["A ill healthy", "'=C"]);
    assert!(number(&shares[1][6]) > 0.0 && number(&shares[1][9]) < 0.05 && number(&shares[3][5]) < 0.0, "{shares:?}");
    assert_eq!(genes[0][6..].join(" "), "log2_fold_change standard_error p q");
    assert!(genes[1][..2] == ["B", "g1"] && (number(&genes[1][6]) - 1.58).abs() < 0.3, "{:?}", genes[1]);
    assert_eq!(genes.len() + rows(&desk, "found/left_out.csv").len(), 2 + 180);
    assert!(desk.text("found/report.html").contains("Proportions sum to one"));

    // A later comparison leaves nothing of this one.
    desk.succeed("compare study/result.h5ad --by state --versus ill --out found");
    assert!(!desk.path("found/expression.csv").exists() && rows(&desk, "found/composition.csv")[1][1] == "healthy");
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let desk = study();
    desk.refuse("compare study --by state --unit state --out found", 1, &["result.h5ad", "no replication"]);
    desk.refuse("compare study --by colour --out found", 1, &["colour", "state"]);
    desk.refuse("compare study --by state --group sick --out found", 1, &["sick", "healthy"]);
    desk.refuse("compare study --by state --counts counts0.csv --out found", 1, &["counts0.csv", "slide0_s0"]);
    desk.refuse("compare absent --by state --out found", 1, &["absent", "no such folder"]);
    desk.refuse("niches study --count 1", 2, &["count"]);
    desk.succeed("deconvolve counts0.csv --signatures signatures.csv -m nnls --out unplaced");
    desk.refuse("niches unplaced", 1, &["no positions"]);
}

#[test]
fn niches_are_an_annotation_with_no_circular_test() {
    let desk = study();
    desk.succeed("niches study --count 3");
    let niches = rows(&desk, "niches/niches.csv");
    assert!(niches[0] == ["spot", "niche"] && niches.len() == 601 && niches[1][0] == "slide0_s0");
    assert_eq!(desk.table("niches/niches_by_slide.csv").values().shape(), (6, 3));
    let (_, said) = desk.succeed("compare study --by niche --annotations niches/niches.csv --out found");
    assert!(said.contains("circular") && rows(&desk, "found/composition.csv")[1][6..].concat().is_empty());
}

#[test]
fn markers_in_any_layout_stand_in_for_a_reference() {
    let desk = study();
    let fit = |markers: &str| {
        desk.write("markers.csv", markers);
        let (_, said) = desk.succeed("deconvolve counts0.csv --positions places0.csv --markers markers.csv --out free");
        (desk.table("free/proportions.csv"), said)
    };
    let (long, said) = fit("type,gene\nA,g0\nA,g3\nA,absent\nB,g1\nB,g4\nC,g2\nC,g5\n");
    assert!(said.contains("markers that the spots lack: 1"), "{said}");
    let guided = desk.table("study/proportions.csv");
    for index in 0..3 {
        assert!(cellmosaic::numeric::stats::pearson(long.column(index), &guided.column(index)[..100]) > 0.9);
    }
    assert_eq!(fit("A;B;C\nG0;G1;G2\nG3;G4;G5\n").0, long);
    assert_eq!(fit("Cell type\tMarkers\nA\tg0, g3\nB\tg1, g4\nC\tg2, g5\n").0, long);
    let seurat = ",avg_log2FC,cluster,gene\n1,2,A,g0\n2,2,A,g3\n3,-2,A,g1\n4,2,B,g1\n5,2,B,g4\n6,2,C,g2\n7,2,C,g5\n";
    assert_eq!(fit(seurat).0, long);
    desk.refuse("deconvolve counts0.csv --markers signatures.csv --out free", 1, &["signatures.csv", "type and gene"]);
    desk.refuse("deconvolve counts0.csv --markers markers.csv --out free", 1, &["positions"]);
}
