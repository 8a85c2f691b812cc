use cellmosaic_core::{Counts, Groups, Method, Names, Reference, Run, Signatures, Spots, Stream};
use cellmosaic_counts::NegativeBinomial;
use cellmosaic_solvers::RnaSieve;
use cellmosaic_solvers::rna_sieve::Protocols;
use nalgebra::{DMatrix, dmatrix};
use rand::RngExt;

use crate::{normal, signatures, spots, stream};

fn truth() -> DMatrix<f64> {
    dmatrix![0.1, 0.2, 0.3, 0.4; 0.7, 0.15, 0.1, 0.05; 0.05, 0.55, 0.2, 0.2]
}

/// A fresh reference with `per_type` cells of each type, and three samples of `per_sample` other cells.
fn experiment(
    given: &Signatures,
    per_type: usize,
    per_sample: f64,
    size_spread: f64,
    stream: &mut Stream,
) -> (Spots, Reference) {
    let mut size = || (size_spread * normal(stream) - size_spread * size_spread / 2.0).exp();
    let sizes: Vec<f64> = (0..4 * per_type).map(|_| size()).collect();
    let summed = truth().map(|share| (0..(share * per_sample).round() as usize).map(|_| size()).sum::<f64>());
    let mut draw = |gene, column, cells: f64, size| {
        stream.sample(NegativeBinomial::new(given.values()[(gene, column)] * cells, size).unwrap())
    };
    let cells = DMatrix::from_fn(sizes.len(), given.n_genes(), |cell, gene| draw(gene, cell % 4, sizes[cell], 3.0));
    let bulk = DMatrix::from_fn(3, given.n_genes(), |sample, gene| {
        (0..4).map(|column| draw(gene, column, summed[(sample, column)], 3.0 * summed[(sample, column)])).sum()
    });
    let cells = Counts::from_dense(&cells, Names::numbered("cell", sizes.len()), given.genes()).unwrap();
    let labels = Groups::from_codes((0..sizes.len()).map(|cell| cell % 4).collect(), given.types()).unwrap();
    (spots(&bulk, given.genes()), Reference::new(cells, labels).unwrap())
}

#[test]
fn intervals_have_their_stated_coverage() {
    for (per_type, per_sample, size_spread) in [(60, 1000.0, 0.0), (40, 100.0, 0.3)] {
        let mut stream = stream(1);
        let (given, mut covered) = (signatures(200, 4, 0.8, &mut stream), [0.0; 2]);
        for _ in 0..80 {
            let (bulk, reference) = experiment(&given, per_type, per_sample, size_spread, &mut stream);
            let fit = RnaSieve::default().fit(&bulk, &reference, &Run::default()).unwrap();
            let at_90 = fit.composition.intervals.unwrap();
            for (covered, (lower, upper)) in
                covered.iter_mut().zip([(at_90.lower, at_90.upper), (fit.extras.lower, fit.extras.upper)])
            {
                let holds = truth().zip_zip_map(lower.values(), upper.values(), |share, low, high| {
                    f64::from(low <= share && share <= high)
                });
                *covered += holds.mean() / 80.0;
            }
        }
        // The 960 intervals share 80 references, which leaves a standard error near 0.015 at the 90% level.
        assert!((covered[0] - 0.9).abs() < 0.045 && (covered[1] - 0.95).abs() < 0.035, "{covered:?}");
    }
}

#[test]
fn every_variant_recovers_planted_proportions() {
    let mut stream = stream(2);
    let given = signatures(600, 4, 1.0, &mut stream);
    let (bulk, reference) = experiment(&given, 80, 2000.0, 0.0, &mut stream);
    for (protocols, shared_rounds) in
        [(Protocols::Same, 0), (Protocols::Same, 5), (Protocols::PlateToDroplet, 0), (Protocols::DropletToPlate, 0)]
    {
        let fit = RnaSieve { protocols, shared_rounds, ..RnaSieve::default() }
            .fit(&bulk, &reference, &Run::default())
            .unwrap();
        assert!(fit.convergence.converged && (fit.proportions().values() - truth()).amax() < 0.02, "{protocols:?}");
        assert_eq!(fit.extras.corrected_means.rows().len() < 550, protocols != Protocols::Same);
    }
}

#[test]
fn the_corrected_means_are_optimal_and_nearer_the_truth() {
    let mut stream = stream(3);
    let given = signatures(150, 4, 1.0, &mut stream);
    let (bulk, reference) = experiment(&given, 25, 5000.0, 0.0, &mut stream);
    let method = RnaSieve { trim: 0.0, least_detected: 0.0, tolerance: 1e-10, ..RnaSieve::default() };
    let fit = method.fit(&bulk, &reference, &Run::default()).unwrap();
    let corrected = fit.extras.corrected_means;
    let corrected = corrected.select_rows(&corrected.rows().locate(given.genes(), "genes").unwrap());
    let error = |means: &cellmosaic_core::Table| {
        let (found, expected) = (means.transpose().row_shares(), given.table().transpose().row_shares());
        (found.values() - expected.values()).component_div(&expected.values().map(f64::sqrt)).norm()
    };
    assert!(error(&corrected) < 0.8 * error(reference.signatures().table()));

    // The gradient of each gene's quadratic, with the variances that the observed means give, must vanish.
    let target = cellmosaic_numeric::stats::median(reference.counts().row_totals().as_mut_slice());
    let moments = cellmosaic_normalize::Moments::of(
        reference.counts(),
        reference.labels(),
        cellmosaic_normalize::Transform::Total(target),
    );
    let variances = moments.variances.sup(&moments.means).add_scalar(1.0 / 25.0);
    let (samples, counts) = (fit.extras.samples.values(), bulk.counts().to_dense());
    let cells = fit.composition.rna_shares.values().map_with_location(|sample, _, share| share * samples[(sample, 0)]);
    let (means, second) =
        (&cells * moments.means.transpose(), &cells * (&variances + moments.means.map(|mean| mean * mean)).transpose());
    let noise = second.map_with_location(|sample, gene, second| {
        samples[(sample, 1)] * (second - means[(sample, gene)].powi(2) / samples[(sample, 0)])
    });
    let pull = (counts - &cells * corrected.values().transpose()).component_div(&noise).tr_mul(&cells);
    let gradient = (corrected.values() - &moments.means).component_div(&variances) * 25.0 - pull;
    for ((gradient, variance), mean) in gradient.iter().zip(&variances).zip(corrected.values()) {
        // In standard errors of the mean.
        let off = gradient * (variance / 25.0).sqrt();
        assert!(off > -1e-2 && (off < 1e-2 || *mean == 0.0), "{off}");
    }
}
