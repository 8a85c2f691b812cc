//! Real files, and the outputs of the originals on them.

use std::io::Read;

use super::*;

fn outside(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CELLMOSAIC_DATA").expect("CELLMOSAIC_DATA is set")).join(path)
}

fn format(name: &str) -> PathBuf {
    outside("formats/sequence").join(name)
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn windows_match_those_cut_from_arabidopsis() {
    let (genome, genes) = (
        Sequences::read(format("chr1_head.fa")).unwrap(),
        GeneFilter::default().read(format("chr1_head.gff3")).unwrap(),
    );
    for (windows, name) in
        [(Windows::default(), "chr1_head.windows3000.fa"), (Windows::promoter(1000), "chr1_head.upstream1000.fa")]
    {
        let (found, expected) = (windows.cut(&genome, &genes).unwrap().0, Sequences::read(format(name)).unwrap());
        assert_eq!(found.ids(), expected.ids());
        assert!((0..25).all(|gene| found.letters(gene) == expected.letters(gene)), "{name}");
    }
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn real_databases_agree_across_formats() {
    let read = |name: &str| read_motifs(format(name)).unwrap();
    assert_eq!(read("dapseq_arabidopsis.meme").len(), 862);
    for (counts, shares, len) in [
        ("jaspar2024_arabidopsis.jaspar", "jaspar2024_arabidopsis.meme", 591),
        ("cisbp_sample.transfac", "cisbp_arabidopsis.meme", 20),
    ] {
        assert_eq!(read(counts).len(), len);
        for (counts, shares) in read(counts).iter().zip(read(shares)) {
            assert_eq!((counts.id(), counts.width()), (shares.id(), shares.width()));
            // The MEME files have six decimals.
            assert!(
                counts
                    .shares()
                    .iter()
                    .flatten()
                    .zip(shares.shares().iter().flatten())
                    .all(|(one, other)| (one - other).abs() < 1e-6)
            );
        }
    }
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn tomtom_matches_memelite_on_every_pair() {
    let [queries, targets] =
        ["queries", "targets"].map(|name| read_motifs(outside(&format!("golden/tomtom/{name}.meme"))).unwrap());
    let mut found = Tomtom::new(&targets).unwrap().search_all(&queries, f64::INFINITY, &Run::default()).unwrap();
    let top = std::fs::read_to_string(outside("golden/tomtom/top10.tsv")).unwrap();
    for (line, hit) in top.lines().skip(1).zip(found.iter().flat_map(|hits| &hits[..10])) {
        // Six digits are printed.
        assert!((hit.q_value / line.split('\t').nth(5).unwrap().parse::<f64>().unwrap() - 1.0).abs() < 1e-5, "{line}");
    }
    found.iter_mut().for_each(|hits| hits.sort_by_key(|hit| hit.target));
    let (mut text, zipped) = (String::new(), std::fs::File::open(outside("golden/tomtom/all_pairs.tsv.gz")).unwrap());
    flate2::read::GzDecoder::new(zipped).read_to_string(&mut text).unwrap();
    assert_eq!(text.lines().count(), 1 + 16_100);
    for (line, hit) in text.lines().skip(1).zip(found.iter().flatten()) {
        let cells: Vec<&str> = line.split('\t').collect();
        assert_eq!(
            (cells[1], cells[3], cells[6] == "-"),
            (targets[hit.target].id(), &hit.score.to_string()[..], hit.reverse),
            "{line}"
        );
        assert!((hit.p_value / cells[2].parse::<f64>().unwrap() - 1.0).abs() < 1e-9, "{line}: {hit:?}");
        assert!(cells[7] == "1" || cells[4..6] == [hit.offset.to_string(), hit.overlap.to_string()], "{line}: {hit:?}");
    }
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn linear_baselines_match_scikit_learn() {
    let [sequences, labels, split] =
        ["sequences.fa.gz", "labels.csv.gz", "split.csv"].map(|name| outside("data/dna-stress").join(name));
    let data = Dataset::new(
        &Sequences::read(sequences).unwrap(),
        &Labels::read(labels).unwrap(),
        &Split::read(split).unwrap(),
    )
    .unwrap();
    for (linear, cost, expected) in [(Linear::default(), 1e-4, 0.641), (Linear::svm(), 1e-5, 0.648)] {
        let predictions =
            Linear { cost: Some(cost), ..linear }.predict(&data, &data.part(Part::Test).sequences, &Run::default());
        let found = test_roc_auc(&data, &predictions.unwrap());
        // Three decimals are published, and liblinear also penalises the intercept.
        assert!((found - expected).abs() < 0.002, "{found} against {expected}");
    }
}
