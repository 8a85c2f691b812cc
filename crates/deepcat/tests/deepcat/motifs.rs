use super::*;

#[test]
fn the_three_formats_give_one_motif() {
    let folder = TempDir::new().unwrap();
    let jaspar = ">M1\tname\nA [ 8 0 ]\nC [1 2]\nG [ 1 0 ]\nT [ 0 8.0 ]\n";
    let transfac =
        "VV x\nXX\n//\nAC  M1\nXX\nID  name\nP0  T G C A\n01  0 1 1 8  A\n02  8 0 2 0  T\nXX\nCC  note\n//\n";
    let meme = "MEME version 5\nMOTIF M1 name\nletter-probability matrix: alength= 4 nsites=10\n.8 .1 .1 0\n0 .2 0 .8\nURL x\n";
    let expected = vec![Motif::from_counts("M1", "name", &[[8.0, 1.0, 1.0, 0.0], [0.0, 2.0, 0.0, 8.0]]).unwrap()];
    let mut written = Vec::new();
    write_meme(&expected, &mut written).unwrap();
    for text in [jaspar.as_bytes(), transfac.as_bytes(), meme.as_bytes(), &written] {
        assert_eq!(read_motifs(file(&folder, "motifs.txt", text)).unwrap(), expected);
    }
    assert_eq!(expected[0].reverse_complement().shares(), [[0.8, 0.0, 0.2, 0.0], [0.0, 0.1, 0.1, 0.8]]);
}

#[test]
fn broken_motif_files_are_refused() {
    let folder = TempDir::new().unwrap();
    for (text, word) in [
        (">M1\nA [1 2]\nC [1]\nG [1 2]\nT [1 2]", "an incomplete matrix"),
        (">M1\nA [1]\nC [1]\nG [1]", "an incomplete matrix"),
        (">M1\nA [1]\nC [-1]\nG [1]\nT [1]", "-1"),
        (">gene\nACGTACGT", "line 2"),
        ("MOTIF M1\nletter-probability matrix: w= 2\n1 0 0 0", "an incomplete matrix"),
        ("MOTIF M1\nletter-probability matrix:\n9 0 0 0", "sums to 9"),
        ("MOTIF M1", "an incomplete matrix"),
        ("id,label", "no motifs"),
    ] {
        assert_says(read_motifs(file(&folder, "bad.txt", text)), &["bad.txt", word]);
    }
}

#[test]
fn tomtom_p_values_match_a_case_worked_by_hand() {
    // Against A, C, G and T and their complements, A scores the top in a quarter of the pool, on either strand.
    let matches = Tomtom::new(&["A", "C", "G", "T"].map(word_motif)).unwrap().search(&word_motif("A"));
    let found: Vec<_> = matches.iter().map(|hit| (hit.target, hit.reverse, hit.p_value)).collect();
    assert_eq!(found, [(0, false, 0.4375), (3, true, 0.4375), (1, true, 1.0), (2, true, 1.0)]);
    assert_eq!((matches[0].e_value, matches[0].q_value), (1.75, 0.875));
}

#[test]
fn transfer_drops_the_motifs_that_repeat_others() {
    let (data, run) = (dataset(200), Run::default());
    let motifs = [WORDS[0], "TGACGTCAT", "GTGACGTCA", WORDS[1]].map(word_motif);
    for rule in [MotifRule::Scaled, MotifRule::LogOdds] {
        let kernels = Some(Kernels::from_motifs(&motifs, rule, [2, 10], &run).unwrap());
        let settings = DeepCat { kernels: 2, frozen: true, ..tiny(1) };
        let model = settings.train_with(&data, &TrainOptions { kernels, ..TrainOptions::default() }, &run).unwrap();
        let found = model.motifs(&data.part(Part::Train).sequences, Extraction::default(), &run).unwrap();
        assert!(found[0].consensus().contains(WORDS[0]) && found[1].consensus().contains(WORDS[1]), "{found:?}");
    }
}
