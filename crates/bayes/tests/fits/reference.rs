use cellmosaic_bayes::{GeneFilter, Regression, Stereoscope};
use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::*;

use crate::tissue::{GENES, TYPES, cells, expected, rmse, sample, signatures};

const CELLS: usize = 800;

fn reference(effect: impl Fn(usize, usize) -> f64) -> Reference {
    let signatures = signatures(GENES);
    let means =
        DMatrix::from_fn(CELLS, GENES, |cell, gene| signatures.values()[(gene, cell % TYPES)] * effect(cell, gene));
    Reference::new(sample(&means, "cell"), Groups::from_labels((0..CELLS).map(|cell| format!("type{}", cell % TYPES))))
        .unwrap()
}

#[test]
fn the_regression_removes_a_batch_that_plain_means_confuse_with_a_type() {
    // Nine in ten cells of the first type are deep, and one in ten of the others.
    let is_deep = |cell: usize| cell.is_multiple_of(TYPES) != (cell / TYPES).is_multiple_of(10);
    let levels = |period: usize| Groups::from_labels((0..CELLS).map(|cell| (cell / TYPES % period).to_string()));
    let reference = reference(|cell, _| if is_deep(cell) { 3.0 } else { 1.0 })
        .with_batches(Groups::from_labels((0..CELLS).map(|cell| is_deep(cell).to_string())))
        .and_then(|reference| reference.with_covariate("assay", levels(3))?.with_covariate("donor", levels(7)))
        .unwrap();
    let fit = Regression::default().fit(&reference, &Run::default()).unwrap();
    // Three in ten of all cells are deep.
    let truth = signatures(GENES).values() * 1.6;
    let error = |found: &Signatures| (found.values() - &truth).norm() / truth.norm();
    assert!(fit.convergence.converged && error(&fit.signatures) < 0.07, "{}", error(&fit.signatures));
    assert!(error(reference.signatures()) > 0.3);
}

#[test]
fn stereoscope_recovers_planted_cells() {
    let spots = Spots::new(sample(&expected(&cells(100), &signatures(GENES)), "spot"));
    let fit = Stereoscope::default().fit(&spots, reference(|_, _| 1.0), &Run::default()).unwrap();
    let error = rmse(fit.proportions(), &cells(100).row_shares());
    assert!(fit.convergence.converged && error < 0.04, "{error}");
}

#[test]
fn the_gene_filter_keeps_common_genes_and_strong_rare_ones() {
    // Each gene's number of cells, and its count in them; the comparisons are strict.
    let genes = [(51, 1.0), (50, 1.0), (16, 2.0), (15, 2.0), (0, 0.0)];
    let counts = DMatrix::from_fn(1000, 5, |cell, gene| if cell < genes[gene].0 { genes[gene].1 } else { 0.0 });
    let counts = Counts::from_dense(&counts, Names::numbered("cell", 1000), Names::numbered("gene", 5)).unwrap();
    let kept = GeneFilter::default().apply(&Reference::new(counts, Groups::single("T", 1000)).unwrap()).unwrap();
    assert_eq!(kept.signatures().genes(), &["gene0", "gene2"].into());
}
