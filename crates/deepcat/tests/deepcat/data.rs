use std::io::Write;

use cellmosaic_core::nalgebra::dmatrix;

use super::*;

#[test]
fn fasta_may_be_wrapped_gzipped_lower_case_and_ambiguous() {
    let (folder, text) = (TempDir::new().unwrap(), "\u{feff}>one Chr1:1-8(+)\r\nacgt\r\n\r\nRYnU\r\n>two\nAC GT");
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(text.as_bytes()).unwrap();
    let zipped = zipped.finish().unwrap();
    for path in [file(&folder, "plain.fa", text), file(&folder, "zipped.fa", &zipped)] {
        let mut written = Vec::new();
        Sequences::read(path).unwrap().write_fasta(&mut written).unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), ">one Chr1:1-8(+)\nACGTNNNT\n>two\nACGT\n");
    }
    assert_says(Sequences::read(file(&folder, "cut.fa.gz", &zipped[..zipped.len() - 9])), &["cut.fa.gz", "whole"]);
}

#[test]
fn bad_fasta_is_refused_with_its_place() {
    let folder = TempDir::new().unwrap();
    for (text, words) in [
        ("ACGT", &["line 1", "FASTA"][..]),
        (">a\nACGT\nMEEP", &["line 3", "'E'"]),
        (">a\nAC\n>a\nGT", &["\"a\"", "more than once"]),
        (">a\n>b\nGT", &["\"a\" has no bases"]),
        (">a\rACGT\r", &["line 1", "carriage return"]),
        ("", &["no sequences"]),
    ] {
        assert_says(Sequences::read(file(&folder, "bad.fa", text)), &[&["bad.fa"], words].concat());
    }
}

#[test]
fn windows_follow_each_gene_along_its_strand() {
    let folder = TempDir::new().unwrap();
    let annotation = "##gff-version 3\n\
        c\t.\tgene\t3\t8\t.\t+\t.\tID=gene-x;locus_tag=A%2C1;gene_biotype=protein_coding\n\
        c\t.\tmRNA\t3\t8\t.\t+\t.\tID=rna\n\
        c\t.\tgene\t4\t9\t.\t-\t.\tID=B\n\
        c\t.\tgene\t1\t2\t.\t+\t.\tID=C;biotype=tRNA\n\
        other\t.\tgene\t1\t2\t.\t+\t.\tID=D\n##FASTA\n>c\n";
    let genes = GeneFilter::default().read(file(&folder, "genes.gff3", annotation)).unwrap();
    let genome = Sequences::new([("c", "AACCGGTTAC")]).unwrap();
    let windows = Windows { upstream: 2, after_start: 1, spacer: 1, before_end: 2, downstream: 1 };
    let (cut, notes) = windows.cut(&genome, &genes).unwrap();
    assert_eq!(
        (&cut.ids()[..], cut.letters(0), cut.letters(1)),
        (&["A,1".into(), "B".into()][..], "AACNTTA".into(), "NGTNCGG".into())
    );
    assert!(notes[0].message.contains("\"D\"") && notes[1].message.contains("\"B\""));

    assert_says(windows.cut(&Sequences::new([("Chr1", "ACGT")]).unwrap(), &genes), &["\"c\"", "\"Chr1\""]);
    assert_says(windows.cut(&genome.with_length(5), &genes), &["ends past", "assembly"]);
    let backwards = file(&folder, "bad.gff3", "#\nc\t.\tgene\t9\t3\t.\t+\t.\tID=A");
    assert_says(GeneFilter::default().read(backwards), &["bad.gff3: line 2", "smaller first"]);
}

#[test]
fn labels_come_from_changes_in_either_direction_and_hold_nothing_else() {
    let changes = Table::new(dmatrix![1.0, -1.5, 0.99], ["a"], ["x", "y", "z"]).unwrap();
    let labels = |direction| Labels::from_fold_changes(&changes, 1.0, direction).unwrap().table().values().clone();
    assert_eq!([labels(Direction::Down), labels(Direction::Both)], [dmatrix![0.0, 1.0, 0.0], dmatrix![1.0, 1.0, 0.0]]);
    assert_says(Labels::new(changes), &["\"y\"", "-1.5", "0 or 1"]);
}

#[test]
fn splits_keep_their_shares_blocks_and_chromosomes() {
    let (folder, run) = (TempDir::new().unwrap(), Run::seeded(3));
    let record = |gene: usize| format!(">g{gene} Chr{}:{}-{}(+)\nACGT\n", gene / 100, gene * 10 + 1, gene * 10 + 5);
    let sequences = Sequences::read(file(&folder, "genes.fa", (0..300).map(record).collect::<String>())).unwrap();
    let sizes = |split: &Split| {
        [Part::Train, Part::Valid, Part::Test].map(|part| split.parts().iter().filter(|&&own| own == part).count())
    };
    assert_eq!(sizes(&Split::random(sequences.ids(), HeldOut::default(), &run).unwrap()), [210, 30, 60]);

    let blocked = Split::blocked(&sequences, 100, HeldOut::default(), &run).unwrap();
    assert_eq!(sizes(&blocked), [210, 30, 60]);
    assert!(blocked.parts().chunks(10).all(|block| block.iter().all(|part| *part == block[0])));

    let by_chromosome = Split::by_chromosome(&sequences, &["Chr2".into()], &["Chr0".into()]).unwrap();
    assert_eq!([0, 100, 299].map(|gene| by_chromosome.parts()[gene]), [Part::Test, Part::Train, Part::Valid]);
    assert_says(Split::by_chromosome(&sequences, &["2".into()], &[]), &["\"2\"", "\"Chr0\""]);
    assert_says(Split::blocked(&planted(9).0, 100, HeldOut::default(), &run), &["no position"]);
    assert_says(
        Split::read(file(&folder, "split.csv", "id,split\na,train\nb,later\n")),
        &["split.csv", "\"b\"", "\"later\""],
    );
}

#[test]
fn a_data_set_matches_by_id_and_says_what_it_left_out() {
    let (sequences, labels) = planted(40);
    let split = Split::random(sequences.ids(), HeldOut::default(), &Run::default()).unwrap();
    let fewer = Labels::new(labels.table().select_rows(&(1..40).rev().collect::<Vec<_>>())).unwrap();
    let data = Dataset::new(&sequences, &fewer, &split).unwrap();
    assert!(data.notes()[0].message.contains("not in the labels: 1 (\"gene0\")"));
    let train = data.part(Part::Train);
    for (row, id) in train.sequences.ids().iter().enumerate() {
        assert_eq!(train.labels.table().values()[(row, 1)], labels.table().get(id, "cold").unwrap());
    }

    let uneven = Sequences::new([("gene0", "ACGT"), ("gene1", "ACG")]).unwrap();
    assert_says(Dataset::new(&uneven, &labels, &split), &["\"gene1\" has 3 bases", "`length`"]);
    assert_says(Dataset::new(&Sequences::new([("AT1G", "AC")]).unwrap(), &labels, &split), &["\"AT1G\"", "\"gene0\""]);
    let all_train = Split::new(sequences.ids(), vec![Part::Train; 40]).unwrap();
    assert_says(Dataset::new(&sequences, &labels, &all_train), &["\"valid\""]);
}
