//! How genes are listed, prefixed and misspelled.

use cellmosaic_io::*;

use crate::{MTX_BANNER, Scratch, message, read, read_with, warnings};

#[test]
fn a_list_of_genes_may_have_a_header_and_any_columns() {
    for text in [
        "id\tsymbol\tchr\tbiotype\nG1\tCd3e\t1\tgene\nG2\tLyz\t1\tpseudogene\n",
        "G1\tCd3e\t1\t100\t+\nG2\tLyz\t1\t900\t-\n",
        "gene_name,gene_id,genome\nCd3e,G1,mm10\nLyz,G2,mm10\n",
        "Cd3e\tGene Expression\nLyz\tGene Expression\n",
        "\"x\"\n\"1\" \"Cd3e\"\n\"2\" \"Lyz\"\n",
        ",0\n0,Cd3e\n1,Lyz\n",
        "sep=,\n# made in R\nid,symbol\n  \nG1,Cd3e\nLyz,\n",
        "Genes\t\nG1\tCd3e\nG2\tLyz\n",
        "gene\r\nCd3e\r\nLyz\r\n",
    ] {
        let scratch = Scratch::new();
        scratch.mtx("");
        scratch.file("features.tsv", text);
        assert_eq!(read(scratch.path("")).spots.counts().genes()[..], ["Cd3e", "Lyz"], "{text}");
    }
    let scratch = Scratch::new();
    scratch.mtx("");
    scratch.file("features.tsv", "A2m\nCd3e\nLyz\n");
    assert!(message(open(scratch.path(""))).contains("3 features and 3 barcodes"));
}

#[test]
fn parse_and_dense_matrices_are_read() {
    let scratch = Scratch::new();
    scratch.file("all_genes.csv", "gene_id,gene_name,genome\nG1,Cd3e,mm10\nG2,Lyz,mm10\n");
    scratch.file("cell_metadata.csv", "bc_wells,cell_type\n01_01,T\n01_02,M\n01_03,T\n");
    for matrix in [
        format!("{MTX_BANNER}3 2 3\n1 1 4\n2 2 15\n3 1 6\n"),
        "%%MatrixMarket matrix array integer general\n%\n3 2\n4\n0\n6\n0\n15\n0\n".into(),
    ] {
        scratch.file("count_matrix.mtx", &matrix);
        let reference = read_reference(scratch.path("")).unwrap();
        assert_eq!(reference.signatures().values().as_slice(), [0.0, 15.0, 5.0, 0.0], "{matrix}");
    }
    scratch.file("count_matrix.mtx", "%%MatrixMarket matrix array integer general\n3 2\n4\n0\n");
    assert!(message(open(scratch.path(""))).contains("there are 2, not 6"));
}

#[test]
fn one_of_several_genomes_is_chosen_and_its_prefix_dropped() {
    let scratch = Scratch::new();
    scratch.mtx("outs/");
    scratch.file("outs/features.tsv", "GRCh38_G1\tGRCh38_LYZ\nmm10___G2\tmm10___Lyz\n");
    let mouse = OpenOptions { matrix: Some("mm10".into()), ..OpenOptions::default() };
    let counts = read_with(scratch.path("outs"), &mouse).unwrap().spots.counts().clone();
    assert_eq!((counts.genes(), counts.row_totals().sum()), (&["Lyz"].into(), 15.0));
    let request = Request::new(scratch.path("outs"), Source::Signatures(scratch.file("s.csv", "gene,M,T\nLyz,9,2\n")));
    assert!(message(load(&request)).contains("one of \"GRCh38\", \"mm10\" with the option `matrix`"));

    scratch.file("outs/features.tsv", "mm10___G1\tmm10___Cd3e\nmm10___G2\tmm10___Lyz\n");
    assert_eq!(load(&request).unwrap().spots.counts().genes()[..], ["Cd3e", "Lyz"]);
}

#[test]
fn dates_get_a_warning_and_one_spelling_does_not() {
    let scratch = Scratch::new();
    for (name, is_date) in [
        ("1-Mar", true),
        ("Sep-02", true),
        ("2020-03-01", true),
        ("43891", true),
        ("MARCH1", false),
        ("Sept2", false),
        ("NKX2-1", false),
    ] {
        let data = read(scratch.file("a.csv", format!("gene,a,b\nCD3E,3,0\nLYZ,1,2\n{name},1,5\n")));
        assert_eq!(warnings(&data.notes).contains(name), is_date, "{name}");
    }
    let spots = scratch.file("a.csv", "gene,a,b\nCD3E,3,0\nLYZ,1,2\nHLA-A,1,5\n");
    for (genes, warns) in [(["CD3E", "LYZ", "HLA.A"], false), (["Cd3e", "Lyz", "HLA-A"], true)] {
        let table = scratch.file("s.csv", format!("gene,M,T\n{},9,2\n", genes.join(",2,3\n")));
        let notes = load(&Request::new(&spots, Source::Signatures(table))).unwrap().notes;
        assert!(notes.iter().any(|note| note.message.contains("spelled another way")));
        assert_eq!(!warnings(&notes).is_empty(), warns);
    }
}
