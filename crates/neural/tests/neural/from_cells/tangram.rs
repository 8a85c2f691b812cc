use cellmosaic_core::{CellsPerSpot, Counts, Error, Groups, Method, Names, Reference, Run, SparseMatrix, Spots};
use cellmosaic_eval::score;
use cellmosaic_neural::{Tangram, TangramDensity, TangramMode};
use cellmosaic_numeric::stats::pearson;

use super::{data, error_ratio, on_task, planted};

#[test]
fn every_mode_recovers_planted_shares_and_a_gene_that_the_slide_lacks() {
    let (slide, reference) = planted();
    let means = reference.signatures().values();
    let contrast = |gene: &usize| {
        means.row(*gene).variance() / (1.0 + means.row(*gene).mean()).powi(2) * means.row(*gene).mean().min(20.0)
    };
    let hidden = (0..100).max_by(|left, right| contrast(left).total_cmp(&contrast(right))).unwrap();
    let spots = slide.spots().select(&Vec::from_iter(0..80), &Vec::from_iter((0..100).filter(|&gene| gene != hidden)));
    let expected = slide.truth().values() * means.row(hidden).transpose();
    for (mode, target_cells) in
        [(TangramMode::Clusters, None), (TangramMode::Cells, None), (TangramMode::Constrained, Some(120.0))]
    {
        let project = vec![reference.counts().genes()[hidden].clone()];
        let method = Tangram { mode, target_cells, project, keep_mapping: true, ..Tangram::default() };
        let fit = method.fit(&spots, &reference, &Run::default()).unwrap();
        let ratio = error_ratio(slide.truth(), fit.proportions());
        assert!(ratio < 0.5, "{mode:?}: {ratio}");
        let correlation = pearson(fit.extras.projected.unwrap().values().as_slice(), expected.as_slice());
        assert!(correlation > 0.85, "{mode:?}: {correlation}");
        assert!(fit.extras.mapping.unwrap().values().row_sum().iter().all(|total| (total - 1.0).abs() < 1e-4));
    }
}

#[test]
fn the_constrained_mode_finds_the_cells_of_the_slide_and_their_spots() {
    let reference = planted().1;
    let present = Vec::from_iter((0..80).step_by(4));
    let spots = Spots::new(reference.counts().select_rows(&present));
    let method = Tangram { mode: TangramMode::Constrained, density: TangramDensity::Uniform, ..Tangram::default() };
    let error = method.fit(&spots, &reference, &Run::default()).unwrap_err();
    assert!(error.to_string().contains("target_cells"), "{error}");

    let fit =
        method.fit(&spots.with_cells_per_spot(CellsPerSpot::Mean(1.0)).unwrap(), &reference, &Run::default()).unwrap();
    let kept = fit.extras.kept.unwrap();
    assert!((kept.values().sum() - 20.0).abs() < 1.0, "{}", kept.values().sum());
    let (cells, spots) = fit.extras.likeliest_spots.unwrap();
    let at_home = present.iter().filter(|&&cell| spots.label(cell) == cells[cell]).count();
    assert!(at_home >= 16, "{at_home}");
}

#[test]
fn too_many_cells_and_spots_are_refused_at_once() {
    const ROWS: usize = 16_000;
    let matrix = SparseMatrix::new((ROWS, 1), (0..=ROWS).collect(), vec![0; ROWS], vec![1.0; ROWS]);
    let counts = Counts::new(matrix, Names::numbered("row", ROWS), ["gene"]).unwrap();
    let (spots, reference) =
        (Spots::new(counts.clone()), Reference::new(counts, Groups::single("type", ROWS)).unwrap());
    let error = Tangram { mode: TangramMode::Cells, ..Tangram::default() }
        .fit(&spots, &reference, &Run::default())
        .unwrap_err();
    assert!(matches!(error, Error::TooLarge { .. }) && error.to_string().contains("clusters mode"), "{error}");
    assert!(Tangram { steps: 10, ..Tangram::default() }.fit(&spots, &reference, &Run::default()).is_ok());
}

#[test]
fn only_the_training_genes_are_scored_and_an_unknown_one_is_named() {
    let (slide, reference) = planted();
    let fit = |genes| {
        Tangram { genes, steps: 10, ..Tangram::default() }.fit(slide.spots(), reference.signatures(), &Run::default())
    };
    let genes = reference.counts().genes()[5..25].to_vec();
    assert_eq!(fit(genes.clone()).unwrap().extras.gene_scores.rows()[..], genes);
    assert!(fit(vec!["NOSUCH".into()]).unwrap_err().to_string().contains("NOSUCH"));
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn the_clusters_mode_is_as_accurate_as_the_package() {
    let peers = std::fs::read_to_string(data("peers.csv")).unwrap();
    for task in ["merfish-mpoa", "seqfish-embryo", "osmfish-cortex", "starmap-visp-scrna", "merfish-mpoa-scrna"] {
        let row = peers.lines().find_map(|line| line.strip_prefix(&format!("{task},tangram,"))).unwrap();
        let [truth, found] = on_task(&Tangram::default(), task);
        let ratio = score(&truth, &found).unwrap().rmse / row.split(',').next().unwrap().parse::<f64>().unwrap();
        assert!((ratio - 1.0).abs() < 0.05, "{task}: {ratio}");
    }
}
