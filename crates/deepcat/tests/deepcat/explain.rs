//! Which motif drives which task.

use std::collections::BTreeSet;

use cellmosaic_deepcat::jobs::{ExplainJob, ModelInput, SimulateJob};

use super::*;

fn explain(model: &Model, sequences: &Sequences, labels: &Labels, data: &Dataset) -> Explanation {
    let held_out = Some(data.part(Part::Test).sequences.ids().clone());
    let options = ExplainOptions { labels: Some(labels.clone()), held_out, ..ExplainOptions::default() };
    model.explain(sequences, &options, &Run::default()).unwrap()
}

fn holds(motif: &Motif, word: &str) -> bool {
    motif.consensus().contains(word) || motif.reverse_complement().consensus().contains(word)
}

#[test]
fn each_planted_element_goes_to_its_own_stress_and_its_place_on_the_genome() {
    let folder = TempDir::new().unwrap();
    let run = Run::default();
    let path = |name: &str| folder.path().join(name);
    SimulateJob::default().run(folder.path(), &run).unwrap();
    let genome = Sequences::read(path("genome.fa")).unwrap();
    let window = Windows { upstream: 300, after_start: 10, spacer: 5, before_end: 10, downstream: 20 };
    let sequences = window.cut(&genome, &GeneFilter::default().read(path("genes.gff3")).unwrap()).unwrap().0;
    let labels = FoldChanges::read(&[path("log2fc.csv")]).unwrap().labels(1.0, Direction::Up, 0.05).unwrap();
    let split = Split::by_chromosome(&sequences, &["Chr4".into()], &["Chr5".into()]).unwrap();
    let data = Dataset::new(&sequences, &labels, &split).unwrap();
    let model = DeepCat { kernels: 32, ensemble: 2, ..DeepCat::default() }.train(&data, &run).unwrap();
    let found = on_threads(1, || explain(&model, &sequences, &labels, &data));
    assert_eq!(found, on_threads(3, || explain(&model, &sequences, &labels, &data)));

    // Each element's core, and the middle of the slot that it is planted in.
    let elements = [("AAGCTT", 265), ("ACCGAC", 195), ("CACGTG", 125), ("TTGACT", 55)];
    let pair = |driver: &Driver| {
        let element = elements.iter().position(|element| holds(&found.motifs[driver.motif], element.0)).unwrap();
        assert!(driver.centre.abs_diff(elements[element].1) < 35 && driver.effect > 1.0, "{driver:?}");
        (driver.task, element)
    };
    let pairs: BTreeSet<_> = found.drivers.iter().filter(|driver| driver.is_supported()).map(pair).collect();
    assert_eq!(pairs, [(0, 0), (1, 0), (2, 1), (3, 1), (3, 2), (4, 3)].into());
    assert!(found.region(&found.drivers[0]).unwrap().starts_with("TSS-"));

    assert!(found.sites.len() > 600);
    for site in &found.sites {
        let Locus { chromosome, start, end, reverse } = site.locus.clone().unwrap();
        let on_genome = &genome.codes(genome.ids().position(&chromosome).unwrap())[start as usize - 1..end as usize];
        let mut own = sequences.codes(site.sequence)[site.bases.start() - 1..*site.bases.end()].to_vec();
        if reverse != site.reverse {
            own = own.iter().rev().map(|code| 3 - code).collect();
        }
        assert_eq!(own, on_genome, "{site:?}");
    }

    let example = found.example.as_ref().unwrap();
    let strongest = example.bases.start() + example.table.values().column(example.task).argmax().0;
    let is_there = |site: &Site| found.ids[site.sequence] == example.id && site.bases.contains(&strongest);
    assert!(found.sites.iter().any(is_there));

    let mut ids = sequences.ids().to_vec();
    ids.rotate_left(1);
    let shuffled = Labels::new(Table::new(labels.table().values().clone(), ids, labels.tasks()).unwrap()).unwrap();
    assert!(!explain(&model, &sequences, &shuffled, &data).drivers.iter().any(Driver::is_supported));
}

#[test]
fn words_that_only_the_kmer_path_reads_are_found() {
    let (sequences, labels) = planted(300);
    let data = dataset(300);
    let run = Run::default();
    let kernels = Some(Kernels::from_motifs(&[word_motif("CCCCCGGG")], MotifRule::LogOdds, [1, 10], &run).unwrap());
    let blind = DeepCat { kernels: 1, frozen: true, kmer_path: true, ..tiny(1) };
    let model = blind.train_with(&data, &TrainOptions { kernels, ..TrainOptions::default() }, &run).unwrap();
    let found = explain(&model, &sequences, &labels, &data);
    for (task, word) in WORDS.iter().enumerate() {
        let first = found.drivers.iter().find(|driver| driver.task == task).unwrap();
        assert!(first.is_supported() && holds(&found.motifs[first.motif], word), "{found:?}");
    }
}

#[test]
fn composition_alone_is_no_finding() {
    // The richer in A and T a sequence is, the likelier it is positive.
    let run = Run::default();
    let ids = Names::numbered("gene", 1500);
    let mut stream = run.stream("composition", 0);
    let richness: Vec<f64> = ids.iter().map(|_| stream.random_range(0.5..0.85)).collect();
    let mut letters = |share: f64| -> String {
        (0..200)
            .map(|_| [['C', 'G'], ['A', 'T']][usize::from(stream.random_bool(share))][stream.random_range(0..2)])
            .collect()
    };
    let sequences = Sequences::new(ids.iter().zip(richness.iter().map(|&share| letters(share)))).unwrap();
    let values = DMatrix::from_fn(ids.len(), 1, |row, _| f64::from(stream.random_bool((richness[row] - 0.5) / 0.35)));
    let labels = Labels::new(Table::new(values, &ids, ["heat"]).unwrap()).unwrap();
    let split = Split::random(&ids, HeldOut { valid: 0.1, test: 0.5 }, &run).unwrap();
    let data = Dataset::new(&sequences, &labels, &split).unwrap();
    let model = DeepCat { kernels: 32, seed_lengths: vec![6], kmer_path: true, ..tiny(4) }.train(&data, &run).unwrap();
    assert!(test_roc_auc(&data, &model.predict(&sequences, &run).unwrap()) > 0.7);
    let found = explain(&model, &sequences, &labels, &data);
    assert!(!found.drivers.iter().any(Driver::is_supported), "{:?}", found.drivers);
}

#[test]
fn a_run_of_one_base_matches_nothing() {
    let run = Run::default();
    let mut stream = run.stream("known", 0);
    let mut random = || (0..10).map(|_| ['A', 'C', 'G', 'T'][stream.random_range(0..4)]).collect::<String>();
    let words: Vec<String> = (0..60).map(|_| random()).chain(["CAAAAAAAAG".into(), "GCCACGTGTC".into()]).collect();
    let database = Database { motifs: words.iter().map(|word| word_motif(word)).collect(), largest_e_value: 0.1 };
    let queries = ["AAAAAAAA", "CCACGTGT"].map(word_motif);
    let targets =
        |matches: Vec<Vec<Match>>| matches.iter().map(|hits| hits.first().map(|hit| hit.target)).collect::<Vec<_>>();
    assert_eq!(targets(database.search(&queries, &run).unwrap()), [Some(60), Some(61)]);
    assert_eq!(targets(database.matches(&queries, &run).unwrap()), [None, Some(61)]);
}

#[test]
fn sites_are_placed_only_where_the_headers_say_how() {
    let folder = TempDir::new().unwrap();
    let run = Run::default();
    let model = folder.path().join("model.safetensors");
    tiny(4).train(&dataset(200), &run).unwrap().save(&model).unwrap();
    let sequences = planted(200).0;
    let bed = |place: &str, window: Option<&str>| {
        let fasta: String = (0..200).map(|row| format!(">gene{row} {place}\n{}\n", sequences.letters(row))).collect();
        let input =
            ModelInput { model: model.clone(), sequences: file(&folder, "genes.fa", fasta), ..ModelInput::default() };
        let job = ExplainJob { input, window: window.map(|text| text.parse().unwrap()), ..ExplainJob::default() };
        job.run(&folder.path().join("out"), &run)?;
        let text = std::fs::read_to_string(folder.path().join("out/sites.bed")).unwrap_or_default();
        // The second gene has only the first word.
        let own = text.lines().find(|line| line.contains(":gene1\t"));
        Ok(own.map(|line| [1, 2].map(|column| line.split('\t').nth(column).unwrap().parse::<usize>().unwrap())))
    };
    let found = Model::load(&model).unwrap().explain(&sequences, &ExplainOptions::default(), &run).unwrap();
    let site = found.sites.iter().find(|site| site.sequence == 1).unwrap();
    let [start, end] = [site.bases.start() - 1, *site.bases.end()];
    assert!(sequences.letters(1)[start..end].contains(WORDS[0]));
    assert_eq!(bed("c:101-148", None).unwrap(), Some([100 + start, 100 + end]));
    assert_eq!(bed("c:100-148", None).unwrap(), Some([100 + start, 100 + end]));
    assert_eq!(bed("c:101-900(-)", Some("48,0,0,0,0")).unwrap(), Some([948 - end, 948 - start]));
    assert_eq!(bed("c:101-900(-) window=0,0,0,40,8", None).unwrap(), Some([140 - end, 140 - start]));
    assert_eq!(bed("c:101-900(-)", None).unwrap(), None);
    assert_says(bed("c:101-900(-)", Some("50,0,0,0,0")), &["genes.fa", "50 bases", "48"]);
}
