//! Inputs are joined by name.

use cellmosaic_core::{Groups, Reference, Spots};
use cellmosaic_io::*;

use crate::{Scratch, counts, message};

const COUNTS: &str = ",AAACAAGT.1,AAACACCA.1\nCd3e,30,2\nMs4a1,10,41\nLyz,1,0\n";

fn signatures(scratch: &Scratch, text: &str) -> Source {
    Source::Signatures(scratch.file("types/signatures.csv", text))
}

fn says(inputs: &Inputs, words: &str) -> bool {
    inputs.notes.iter().chain(inputs.sources.signatures().notes()).any(|note| note.message.contains(words))
}

#[test]
fn the_columns_that_overlap_most_name_the_genes() {
    let scratch = Scratch::new();
    let spots =
        scratch.file("a.csv", "gene_id,symbol,s1,s2\nENSG01.4,CD3E,3,0\nENSG02.1,MS4A1,1,5\nENSG03.9,LYZ,0,2\n");
    for (text, genes) in [
        ("gene,T,B\nENSG02,0,4\nENSG01,9,0\n", ["ENSG02.1", "ENSG01.4"]),
        ("gene,T,B\nMs4a1,0,4\nCd3e,9,0\n", ["MS4A1", "CD3E"]),
        ("type,Ms4a1,Cd3e\nT,0,9\nB,4,0\nNK,0,1\n", ["MS4A1", "CD3E"]),
    ] {
        let inputs = load(&Request::new(&spots, signatures(&scratch, text))).unwrap();
        assert_eq!(inputs.sources.signatures().genes(), &genes.into());
        assert!(inputs.spots.counts().genes().locate(&genes.into(), "genes").is_ok());
    }
    let message = message(load(&Request::new(&spots, signatures(&scratch, "gene,T,B\nfoo,0,4\nbar,9,0\n"))));
    assert!(message.contains("ENSG01.4") && message.contains("\"foo\""), "{message}");
}

#[test]
fn positions_are_joined_by_name_and_dots_are_pointed_out() {
    let scratch = Scratch::new();
    let mut request =
        Request::new(scratch.file("a.csv", COUNTS), signatures(&scratch, "gene,T,B\nCd3e,9,0\nLyz,0,4\n"));
    request.open.positions = Some(scratch.file("p.csv", "spot,x,y\nother,0,0\nAAACACCA-1,3,4\nAAACAAGT-1,1,2\n"));
    let inputs = load(&request).unwrap();
    assert_eq!(inputs.spots.positions().unwrap().coordinates().as_slice(), [1.0, 3.0, 2.0, 4.0]);
    assert!(says(&inputs, "R turns -1 into .1"));

    scratch.file("p.csv", "spot,x,y\nAAACACCA-1,3,4\n");
    assert!(message(load(&request)).contains("1 of the 2 spots have none"));
    scratch.file("p.csv", "spot,x,y\n1,3,4\n2,1,2\n");
    assert!(message(load(&request)).contains("none matches \"AAACAAGT.1\""));
}

#[test]
fn another_samples_positions_are_not_taken() {
    let scratch = Scratch::new();
    let path = scratch.file("s1_counts.csv", COUNTS);
    scratch.file("s2_coords.csv", "spot,x,y\nAAACAAGT.1,9,9\nAAACACCA.1,9,9\n");
    assert!(read_spots(&path).unwrap().positions().is_none());
    scratch.file("s1_coords.csv", "spot,x,y\nAAACAAGT.1,1,2\nAAACACCA.1,3,4\n");
    assert_eq!(read_spots(&path).unwrap().positions().unwrap().coordinates()[(0, 0)], 1.0);
}

#[test]
fn several_slides_are_joined_on_the_genes_of_any() {
    let scratch = Scratch::new();
    let mut request =
        Request::new(scratch.file("left/counts.csv", COUNTS), signatures(&scratch, "gene,T,B\nCd3e,9,0\nLyz,0,4\n"));
    request.more_spots.push(scratch.file("right/counts.csv", "spot,LYZ,CD3E\nAAACAAGT.1,5,6\n"));
    let spots = load(&request).unwrap().spots;
    assert_eq!(spots.names(), &["left_AAACAAGT.1", "left_AAACACCA.1", "right_AAACAAGT.1"].into());
    assert_eq!(spots.counts().to_dense().as_slice(), [30.0, 2.0, 6.0, 10.0, 41.0, 0.0, 1.0, 0.0, 5.0]);
    assert_eq!(spots.slides().codes(), [0, 0, 1]);
}

#[test]
fn an_atlas_gives_exact_means_and_a_capped_sample() {
    let (scratch, counts) = (Scratch::new(), counts(600, 12));
    let label = |cell: usize| ["common", "common", "unknown", if cell < 60 { "rare" } else { "common" }][cell % 4];
    let assays = Groups::from_labels((0..600).map(|cell| if cell % 5 == 0 { "Smart-seq" } else { "10x" }));
    let atlas = Reference::new(counts, Groups::from_labels((0..600).map(label))).unwrap();
    write_reference(scratch.path("atlas.h5ad"), &atlas.with_covariate("assay", assays).unwrap()).unwrap();
    let read = |options: &ReferenceOptions| open(scratch.path("atlas.h5ad")).unwrap().into_reference(options);

    let whole = ReferenceOptions { keep: vec!["assay=10X".parse().unwrap()], ..ReferenceOptions::default() };
    let (all, some) = (read(&whole).unwrap(), read(&ReferenceOptions { most_values: 500, ..whole }).unwrap());
    assert_eq!(all.labels().sizes(), [348, 12]);
    assert!(some.labels().sizes()[0] < 100 && some.labels().sizes()[1] == 12);
    assert_eq!(some.signatures().table(), all.signatures().table());
    assert_eq!(some.signatures().cells_per_type(), Some(&[348, 12][..]));

    let mixed = read(&ReferenceOptions::default()).unwrap();
    assert!(mixed.signatures().notes().iter().any(|note| note.message.contains("mixes the assays")));
    let absent = ReferenceOptions { keep: vec!["assay=v9".parse().unwrap()], ..ReferenceOptions::default() };
    assert!(message(read(&absent)).contains("keep one of \"Smart-seq\", \"10x\""));
    let misnamed = ReferenceOptions { label_key: "annotation".into(), ..ReferenceOptions::default() };
    assert!(message(read(&misnamed)).contains("likely columns \"cell_type\""));
}

#[test]
fn logarithms_are_refused_and_other_fractions_accepted() {
    let (scratch, counts) = (Scratch::new(), counts(40, 30));
    let read = |change: fn(f32) -> f32| -> Result<Spots> {
        let path = scratch.path("spots.h5ad");
        write_matrix(&path, &counts.matrix().map(|&count| change(count)), counts.rows(), counts.genes(), None)?;
        read_spots(path)
    };
    assert!(message(read(f32::ln_1p)).contains("X looks log-scaled"));
    assert!(message(read(|count| (1.0 + if count == 5.0 { 2.0_f32 } else { 1.0 }).log2())).contains("log-scaled"));
    assert!(message(read(|count| count - 2.5)).contains("negative"));
    assert_eq!(read(|count| count / 4.0).unwrap().counts().row_totals() * 4.0, counts.row_totals());
}
