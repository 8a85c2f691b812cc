use cellmosaic_core::{Counts, Error, Groups, Names, Reference, Run, Signatures, nalgebra::DMatrix};
use cellmosaic_eval::{Design, Simulation, Simulator, Subset, SyntheticCells};

fn signatures(types: usize) -> Signatures {
    SyntheticCells { genes: 60, types, ..Default::default() }.signatures(&Run::default()).unwrap()
}

/// The mean of (count − mean)² / mean, which is 1 for Poisson counts with the right means.
fn dispersion(tissue: &Simulation) -> f64 {
    let (means, counts) = (tissue.truth.values() * tissue.signatures.values().transpose(), tissue.spots.counts());
    let counts = counts.to_dense();
    let mean = |spot, gene: usize| means[(spot, gene)] * tissue.sensitivities[gene];
    let entries = (0..counts.nrows()).flat_map(|spot| (0..counts.ncols()).map(move |gene| (spot, gene)));
    let terms: Vec<f64> = entries
        .filter(|&(spot, gene)| mean(spot, gene) > 0.2)
        .map(|(spot, gene)| (counts[(spot, gene)] - mean(spot, gene)).powi(2) / mean(spot, gene))
        .collect();
    terms.iter().sum::<f64>() / terms.len() as f64
}

#[test]
fn counts_are_poisson_around_the_truth_at_any_depth() {
    for depth in [40.0, 5000.0] {
        let simulator = Simulator { counts_per_spot: Some(depth), cells_per_spot: Some(7.0), ..Default::default() };
        let tissue = simulator.simulate(&signatures(6), &Run::seeded(1)).unwrap();
        // Tens of thousands of terms give a standard error near 0.01.
        assert!((dispersion(&tissue) - 1.0).abs() < 0.04);
        assert!((tissue.spots.counts().row_totals().mean() / depth - 1.0).abs() < 0.02);
        assert!((tissue.truth.values().column_sum().mean() - 7.0).abs() < 1e-9);
    }
}

#[test]
fn the_papers_design_is_labelled_by_true_pattern() {
    let simulator = Simulator { design: Design::Paper, counts_per_spot: Some(1.0), ..Default::default() };
    let tissue = simulator.simulate(&signatures(49), &Run::seeded(2)).unwrap();
    assert_eq!(Vec::from_iter(tissue.subsets.iter().map(|(_, types)| types.len())), [1, 7, 11, 30]);
    for (subset, types) in &tissue.subsets {
        let cells = tissue.truth.select_columns(&tissue.truth.columns().locate(types, "types").unwrap());
        let occupied = cells.values().iter().filter(|&&cells| cells > 0.0).count() as f64 / cells.values().len() as f64;
        let is_ubiquitous = matches!(subset, Subset::UbiquitousHigh | Subset::UbiquitousLow);
        assert!(if is_ubiquitous { occupied > 0.95 } else { occupied < 0.35 }, "{subset:?}: {occupied}");
    }
    assert!(matches!(simulator.simulate(&signatures(5), &Run::default()), Err(Error::Setting { .. })));
}

#[test]
fn neighbours_are_alike() {
    let tissue = Simulator::default().simulate(&signatures(12), &Run::seeded(3)).unwrap();
    let shares = tissue.truth.row_shares().into_values();
    let difference = |lag| (shares.rows(0, 2000) - shares.rows(lag, 2000)).norm_squared();
    assert!(difference(1) < 0.4 * difference(25));
}

#[test]
fn no_reference_cell_goes_into_a_spot() {
    // Each cell expresses a gene of its own, so a spot's genes say which cells it was made from.
    let counts = DMatrix::identity(13, 13) * 50.0;
    let counts = Counts::from_dense(&counts, Names::numbered("c", 13), Names::numbered("g", 13)).unwrap();
    let labels = Groups::from_labels((0..13).map(|cell| ["A", "B", "lone"][cell / 6]));
    let simulator = Simulator { spots: 200, platform_effect: 0.0, ..Default::default() };
    let tissue = simulator.simulate(&Reference::new(counts, labels).unwrap(), &Run::default()).unwrap();
    let (in_spots, kept) = (tissue.spots.counts().gene_totals(), tissue.reference.unwrap().counts().gene_totals());
    assert_eq!(in_spots.dot(&kept), 0.0);
    assert_eq!([in_spots, kept].map(|totals| totals.iter().filter(|&&total| total > 0.0).count()), [6, 6]);
    assert!(tissue.notes[0].message.contains("lone"));
}

#[test]
fn a_seed_gives_one_tissue_on_any_number_of_threads() {
    let simulate = |threads, seed| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let cells = SyntheticCells { genes: 40, types: 5, cells_per_type: 20, ..Default::default() };
            let simulator = Simulator { spots: 150, slides: 2, ..Default::default() };
            simulator.simulate(&cells.reference(&Run::default()).unwrap(), &Run::seeded(seed)).unwrap()
        })
    };
    assert!(simulate(1, 4) == simulate(3, 4));
    assert!(simulate(1, 4).truth != simulate(1, 5).truth);
    assert_eq!(simulate(1, 4).spots.slides().sizes(), [150, 150]);
}

#[test]
fn the_smallest_tissue_works_and_an_enormous_one_is_refused() {
    let tissue = Simulator { spots: 1, ..Default::default() }.simulate(&signatures(1), &Run::default()).unwrap();
    assert!(tissue.truth.values()[0] > 0.0);
    let enormous = Simulator { spots: 10_000_000, slides: 1000, ..Default::default() };
    assert!(matches!(enormous.simulate(&signatures(2), &Run::default()), Err(Error::TooLarge { .. })));
}
