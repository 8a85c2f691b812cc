use super::*;

#[test]
fn presets_have_their_published_sizes() {
    assert_eq!(DeepCat::published().parameters(3200, 57).unwrap(), 2_190_160);
    assert_eq!(DeepCat::danq().parameters(3200, 57).unwrap(), 146_176_267);
    assert_says(DeepCat::published().parameters(30, 2), &["30 bases", "38"]);
    assert_says(DeepCat { heads: 3, ..DeepCat::default() }.check(), &["heads", "divisor"]);
    assert_says(DeepCat::published().parameters(1_000_000, 2), &["limit", "pool"]);
}

#[test]
fn every_kind_of_network_learns_planted_words() {
    let (data, run) = (dataset(300), Run::default());
    let plain = DeepCat { direct: false, strands: Strands::Augmented, dropout: 0.0, ..tiny(8) };
    let heads = [Head::Towers, Head::GatedTowers, Head::Experts, Head::MultiGate].map(|head| DeepCat {
        head,
        towers: 2,
        ..tiny(8)
    });
    let others = [
        DeepCat { groups: 2, ensemble: 2, ..tiny(8) },
        DeepCat { kernels: 15, token_width: None, hidden: 0, padded: false, ..plain.clone() },
        DeepCat { layers: 0, lstm: 6, ..plain },
    ];
    for settings in heads.into_iter().chain(others) {
        let predictions = settings.train(&data, &run).unwrap().predict(&data.part(Part::Test).sequences, &run).unwrap();
        assert!(test_roc_auc(&data, &predictions) > 0.95, "{settings:?}");
    }
}

#[test]
fn bytes_depend_on_neither_threads_nor_batch_nor_reloading() {
    let (data, run, folder) = (dataset(200), Run::seeded(5), TempDir::new().unwrap());
    let published =
        DeepCat { kernels: 15, kernel_width: 8, feed_forward: 9, training: tiny(1).training, ..DeepCat::published() };
    for settings in [DeepCat { kmer_path: true, head: Head::MultiGate, ..tiny(2) }, published] {
        let model = on_threads(1, || settings.train(&data, &run).unwrap());
        assert_eq!(model.to_bytes(), on_threads(3, || settings.train(&data, &run).unwrap()).to_bytes());
        assert_ne!(model.to_bytes(), settings.train(&data, &Run::seeded(6)).unwrap().to_bytes());

        let (sequences, path) = (&data.part(Part::Train).sequences, folder.path().join("model.safetensors"));
        let all = model.contributions(sequences, &run).unwrap();
        for rows in [&[17][..], &[139, 3, 131]] {
            assert_eq!(model.predict(&sequences.select(rows), &run).unwrap(), all.blend.select_rows(rows));
        }
        model.save(&path).unwrap();
        assert_eq!(Model::load(&path).unwrap().contributions(sequences, &run).unwrap(), all);
        assert_says(model.predict(&sequences.with_length(47), &run), &["47 bases", "reads 48"]);

        let mut damaged = model.to_bytes();
        *damaged.last_mut().unwrap() ^= 1;
        assert_says(Model::load(file(&folder, "damaged", &damaged)), &["damaged", "checksum"]);
    }
}

#[test]
fn resumed_training_ends_with_the_same_model() {
    let (data, folder, settings) = (dataset(100), TempDir::new().unwrap(), DeepCat { ensemble: 2, ..tiny(4) });
    let options = TrainOptions { checkpoints: Some(folder.path().into()), ..TrainOptions::default() };
    let stopped = Run::default();
    let canceller = stopped.canceller();
    let stopped = stopped.on_progress(move |at| {
        if 4 * at.done > 3 * at.total {
            canceller.cancel();
        }
    });
    assert_says(settings.train_with(&data, &options, &stopped), &["cancelled"]);

    let late = Run::default().on_progress(|at| assert!(4 * at.done >= 3 * at.total, "step {} again", at.done));
    let resumed = settings.train_with(&data, &options, &late).unwrap();
    assert_eq!(resumed.to_bytes(), settings.train(&data, &Run::default()).unwrap().to_bytes());
    assert_says(settings.train_with(&data, &options, &Run::seeded(1)), &["network0.checkpoint", "another seed"]);
}

#[test]
fn frozen_kernels_stay_and_free_ones_move() {
    let (data, run) = (dataset(100), Run::default());
    let settings = DeepCat { centred: false, tapered: false, kernel_gain: 2.0, ..tiny(2) };
    let kernels = Kernels::from_model(&settings.train(&data, &run).unwrap());
    let options = TrainOptions { kernels: Some(kernels.clone()), ..TrainOptions::default() };
    let after = |frozen| {
        Kernels::from_model(&DeepCat { frozen, ..settings.clone() }.train_with(&data, &options, &run).unwrap())
    };
    assert_eq!(after(true), kernels);
    assert_ne!(after(false), kernels);
    assert_says(DeepCat { frozen: true, ..settings }.train(&data, &run), &["frozen"]);
}

#[test]
fn a_task_without_positives_is_predicted_near_zero() {
    let ((sequences, labels), run) = (planted(100), Run::default());
    let mut values = labels.table().values().clone();
    values.column_mut(1).fill(0.0);
    let labels = Labels::new(Table::new(values, sequences.ids(), labels.tasks()).unwrap()).unwrap();
    let data =
        Dataset::new(&sequences, &labels, &Split::random(sequences.ids(), HeldOut::default(), &run).unwrap()).unwrap();
    assert!(data.notes()[0].message.contains("\"cold\""));
    let model = DeepCat { kmer_path: true, groups: 2, ..tiny(2) }.train(&data, &run).unwrap();
    assert!(model.predict(&sequences, &run).unwrap().values().column(1).iter().all(|&chance| chance < 0.05));
}

#[test]
fn reading_a_model_points_at_the_planted_word() {
    let (data, run) = (dataset(300), Run::default());
    let (model, sequences) = (tiny(8).train(&data, &run).unwrap(), &data.part(Part::Test).sequences);
    let motifs = model.motifs(sequences, Extraction::default(), &run).unwrap();
    assert!(motifs.iter().any(|motif| motif.consensus().contains(WORDS[0])), "{motifs:?}");

    let (row, start) = (0..).find_map(|row| Some((row, sequences.letters(row).find(WORDS[0])?))).unwrap();
    let effects = model.mutagenesis(sequences, &sequences.ids()[row], &run).unwrap();
    let worst = effects.values().column(0).argmin().0;
    assert!(effects.rows().len() == 3 * 48 && (start..start + 8).contains(&(worst / 3)), "{}", effects.rows()[worst]);

    let attention = model.attention(sequences, &run).unwrap().unwrap();
    assert_eq!(attention.windows, [1..=16, 8..=28, 20..=40, 32..=48]);
    let totals = attention.pairs.as_ref().unwrap().values().column_sum();
    assert!(totals.iter().chain([&attention.summary.iter().sum()]).all(|&total| 0.1 < total && total < 1.0));
    assert_eq!(attention.long_range(10).iter().map(|link| link.from + link.to).collect::<Vec<_>>(), [3, 3]);
}
