//! Tables as people save them give the clean file's result, or a message that names the cause.

use std::io::Write;

use cellmosaic_core::nalgebra::dmatrix;
use cellmosaic_core::{Counts, Table};
use cellmosaic_io::*;

use crate::{Scratch, message};

const CLEAN: &str = "gene,AAACAAGT-1,AAACACCA-1,AAACAGAG-1\nCD3E,30,0.5,0\nMS4A1,1200,41,2\nLYZ,0,7,125\n";

pub(crate) fn clean_counts() -> Counts {
    let values = dmatrix![30.0, 1200.0, 0.0; 0.5, 41.0, 7.0; 0.0, 2.0, 125.0];
    Counts::from_dense(&values, ["AAACAAGT-1", "AAACACCA-1", "AAACAGAG-1"], ["CD3E", "MS4A1", "LYZ"]).unwrap()
}

pub(crate) fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn counts_survive_every_dialect() {
    let texts = [
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ", "),
        CLEAN.replace(',', ";").replace("0.5", "0,5"),
        CLEAN.replace("0.5", "\"0,5\""),
        CLEAN.replace("gene,", "").replace(',', "  "),
        CLEAN.replace("gene,", "").replace("1200", "1.2e+03"),
        CLEAN.replace("gene", "\"\"").replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', ",\n,,,,\n\n"),
        CLEAN.trim_end().to_owned(),
        format!("\u{feff}{CLEAN}"),
        format!("Raw counts,,,\nExported by,Zoë\n\n{CLEAN}"),
        format!("sep=,\n# a comment\n{CLEAN}Total,1230,48.5,127\n"),
        "id,CD3E,MS4A1,LYZ\nAAACAAGT-1,30,1200,0\nAAACACCA-1,0.5,41,7\nAAACAGAG-1,0,2,125\n".into(),
        ",barcode,region,CD3E,MS4A1,LYZ\n0,AAACAAGT-1,a,30,1200,0\n1,AAACACCA-1,a,0.5,41,7\n2,AAACAGAG-1,b,0,2,125"
            .into(),
    ];
    let utf_16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf_16, gzip(CLEAN)]) {
        let scratch = Scratch::new();
        let read = read_spots(scratch.file("counts.txt", &bytes)).map(|spots| spots.counts().clone());
        assert_eq!(read.map_err(|error| error.to_string()), Ok(clean_counts()), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn doubtful_tables_are_refused_with_their_place() {
    for (text, expected) in [
        (CLEAN.replace("41", "NA"), "line 3, field 3"),
        (CLEAN.replace("41", "").replace('\n', "\r\n"), "line 3, field 3"),
        (CLEAN.replace("41", "41 reads"), "is not a number"),
        (CLEAN.replace("41", "-41"), "row \"AAACACCA-1\", column \"MS4A1\" is -41"),
        (CLEAN.replace("1200", "\"1,200\""), "has a comma but"),
        (CLEAN.replace("0.5", "5").replace(',', ";").replace("1200", "1.200"), "thousands separator"),
        (CLEAN.replace(",125", ""), "line 4: it has 3 fields"),
        (CLEAN.replace("LYZ", ""), "no name"),
        ("gene,a,b\n".into(), "no rows"),
        ("CD3E,LYZ\n1,2\n3,4\n".into(), "none names"),
        ("CD3E,0,0,4\nLYZ,1,2,3\n".into(), "not headings"),
        ("gene,a,b\nCD3E,0,0\nLYZ,0,0\n".into(), "every value is zero"),
        (String::new(), "empty"),
    ] {
        let scratch = Scratch::new();
        let message = message(read_spots(scratch.file("counts.csv", &text)));
        assert!(message.contains(expected) && message.contains("counts.csv"), "{message}\n{text}");
    }
    assert!(message(read_table(Scratch::new().file("t.csv", b"spot,M\xfcller\na,1\n"))).contains("not UTF-8"));
}

#[test]
fn labels_keep_their_first_row_whatever_stands_above() {
    let rows = "a,T\nb,B\nc,T\n";
    for header in
        ["barcode,cell_type\n", ",cell_type\n", "cell_type\n", "Labels\nbarcode,Cell Type\n", "Labels,\n\n,cell_type\n"]
    {
        let frame = read_frame(Scratch::new().file("labels.csv", format!("{header}{rows}"))).unwrap();
        assert_eq!(frame.groups("cell_type").unwrap().codes(), [1, 0, 1], "{header}");
    }
}

#[test]
fn typed_labels_take_their_commonest_spelling() {
    let text = "cell,cell_type\na,Müller\nb,MU\u{308}LLER \nc,Müller\nd,Unknown\n";
    let frame = read_frame(Scratch::new().file("labels.csv", text)).unwrap();
    let muller = Some("Müller".into());
    assert_eq!(frame.cell_types("cell_type").unwrap(), [muller.clone(), muller.clone(), muller, None]);
}

#[test]
fn positions_are_found_by_their_headings() {
    let expected = Table::new(dmatrix![1.5, 2.0; 3.0, 4.0], ["a", "b"], ["x", "y"]).unwrap();
    for text in [
        "spot,y,x\na,2,1.5\nb,4,3\n",
        "X (µm);Y (µm);Barcode\n1,5;2;a\n3;4;b\n",
        ",0,1\na,1.5,2\nb,3,4\n",
        "a,1.5,2\nb,3,4\n",
        "a,1,0,0,2,1.5\nb,1,0,2,4,3\n",
        "NAME,X,Y\nTYPE,numeric,numeric\na,1.5,2\nb,3,4\n",
    ] {
        assert_eq!(read_positions(Scratch::new().file("p.csv", text)).unwrap().table(), &expected, "{text}");
    }
    assert!(message(read_positions(Scratch::new().file("p.csv", "spot,x,area\na,1,2\n"))).contains("x and y"));
}

#[test]
fn signatures_lie_either_way_and_add_up_repeats() {
    let expected = Table::new(dmatrix![3.0, 0.0; 1.0, 2.0; 0.0, 9.0], ["a", "b", "c"], ["0", "1"]).unwrap();
    for text in ["gene,0,1\na,1,0\nb,1,2\na,2,0\nc,0,9\n", "cluster,a,b,c\n0,3,1,0\n1,0,2,9\n"] {
        assert_eq!(read_signatures(Scratch::new().file("s.csv", text)).unwrap().table(), &expected, "{text}");
    }
}

#[test]
fn measurements_keep_gaps_signs_and_precision() {
    let scratch = Scratch::new();
    let path = scratch.file("cycles.csv", "gene,s1,s2\nACTB,18.123456789012,Undetermined\nB2M,-1,\nNegProbe,3,4\n");
    let read = read_measurements(path, &OpenOptions::default()).unwrap();
    assert_eq!((read.genes.get("s1", "ACTB"), read.genes.get("s1", "B2M")), (Some(18.123456789012), Some(-1.0)));
    assert!(read.genes.values().row(1).iter().all(|value| value.is_nan()));
    assert_eq!(read.controls.get("s2", "NegProbe"), Some(4.0));
}

#[test]
fn matrix_market_entries_may_come_in_any_order() {
    let entries = ["1 1 30", "2 1 1.2e3", "1 2 0.5", "2 2 40", "2 2 1", "3 2 7", "2 3 2", "3 3 125"];
    let mut by_gene = entries;
    by_gene.sort_unstable();
    for entries in [entries.to_vec(), by_gene.to_vec(), entries.into_iter().rev().collect()] {
        let scratch = Scratch::new();
        scratch.file("GSM1_barcodes.tsv.gz", gzip("AAACAAGT-1\nAAACACCA-1\nAAACAGAG-1\n"));
        scratch.file("GSM1_genes.tsv", "1\tCD3E\n2\tMS4A1\n3\tLYZ\n");
        scratch.file(
            "GSM1_matrix.mtx",
            format!("%%MatrixMarket matrix coordinate real general\n%\n3 3 8\n{}\n", entries.join("\n")),
        );
        assert_eq!(read_spots(scratch.path("")).unwrap().counts(), &clean_counts());
    }
}

#[test]
fn a_first_column_of_numbers_with_a_gap_is_not_taken_for_the_names() {
    let frame = cellmosaic_io::read_frame(Scratch::new().file("table.csv", "cold,id\nNA,a\n0.5,b\n")).unwrap();
    assert_eq!((&frame.rows()[..], frame.numbers("cold").unwrap()[1]), (&["a", "b"].map(String::from)[..], 0.5));
}
