//! Annotations as different sources write them.

use super::*;

/// Each gene as `id chromosome:start-end(strand)`, from lines whose first eight columns are between spaces.
fn genes(lines: &[&str]) -> Result<Vec<String>> {
    let text: String = lines.iter().map(|line| line.replacen(' ', "\t", 8) + "\n").collect();
    let genes = GeneFilter::default().read(file(&TempDir::new().unwrap(), "genes.txt", text))?;
    Ok(genes.iter().map(|gene| format!("{} {}", gene.id, gene.locus)).collect())
}

#[test]
fn gtf_reads_with_quoted_ids_bare_ids_or_no_gene_lines() {
    let found = genes(&[
        r#"1 ensembl gene 10 90 . + . gene_id "g1"; transcript_id ""; note "a=b; c"; gene_biotype "protein_coding";"#,
        r#"1 ensembl exon 10 40 . + . gene_id "g1"; transcript_id "g1.1";"#,
        r#"1 ensembl gene 95 99 . + . gene_id "t"; gene_biotype "tRNA";"#,
        r#"1 ensembl exon 95 99 . + . gene_id "t"; transcript_id "t.1";"#,
        "1 AUGUSTUS gene 100 190 . - . g2",
        "1 AUGUSTUS transcript 100 190 . - . g2.t1",
        r#"1 AUGUSTUS exon 100 190 . - . transcript_id "g2.t1"; gene_id "g2";"#,
        r#"2 UCSC exon 50 70 . - . gene_id "g3"; transcript_id "g3.1";"#,
        r#"2 UCSC exon 5 20 . - . gene_id "g3"; transcript_id "g3.2";"#,
    ]);
    assert_eq!(found.unwrap(), ["g1 1:10-90(+)", "g2 1:100-190(-)", "g3 2:5-70(-)"]);
    let twice = [r#"1 . exon 5 9 . + . gene_id "g";"#, r#"2 . exon 5 9 . + . gene_id "g";"#];
    assert_says(genes(&twice), &["genes.txt: line 2", "1:5-9(+)", "2:5-9(+)"]);
}

#[test]
fn a_gene_without_a_line_spans_its_transcripts() {
    let found = genes(&[
        "c . mRNA 12 80 . + . ID=g1.1;Parent=g1",
        "c . gene 10 90 . + . ID=g1",
        "c . mRNA 110 150 . - . ID=g2.1;Parent=gene:g2",
        "c . mRNA 100 140 . - . ID=g2.2;Parent=gene:g2",
        "c . transposable_element_gene 200 290 . + . ID=te",
        "c . mRNA 200 290 . + . ID=te.1;Parent=te",
    ]);
    assert_eq!(found.unwrap(), ["g1 c:10-90(+)", "g2 c:100-150(-)"]);
}

#[test]
fn the_biotypes_of_araport_and_tair_are_honoured() {
    let found = genes(&[
        "c Araport11 gene 1 9 . + . ID=a;locus_type=protein_coding",
        "c Araport11 gene 1 9 . + . ID=b;locus_type=long_noncoding_rna",
        "c Araport11 transcript 1 9 . + . ID=b.1;Parent=b",
        "c TAIR10 gene 1 9 . + . ID=c;Note=protein_coding_gene",
        "c TAIR10 gene 1 9 . + . ID=d;Note=tRNA",
        "c other gene 1 9 . + . ID=e;Note=kinase",
    ]);
    assert_eq!(found.unwrap(), ["a c:1-9(+)", "c c:1-9(+)", "e c:1-9(+)"]);
}

#[test]
fn chromosomes_are_found_with_or_without_their_prefix() {
    let gene = |name: &str| Gene {
        id: name.into(),
        locus: Locus { chromosome: name.into(), start: 3, end: 4, reverse: false },
    };
    let genome =
        Sequences::new([("Chr1", "AAGT"), ("chr10", "CCGT"), ("ChrC", "GGGT"), ("Chr2", "TTGT"), ("chr02", "TAGT")])
            .unwrap();
    let (cut, notes) = Windows::promoter(2).cut(&genome, &["1", "10", "Pt", "2"].map(gene)).unwrap();
    let mut fasta = Vec::new();
    cut.write_fasta(&mut fasta).unwrap();
    assert!(fasta.starts_with(b">1 Chr1:3-4(+) window=2,0,0,0,0\nAA\n"));
    assert_eq!([1, 2].map(|index| cut.letters(index)), ["CC", "GG"]);
    // Two chromosomes could be the second.
    assert!(notes[0].message.contains("1 as Chr1") && notes[1].subjects == ["2"], "{notes:?}");
}
