//! Log-normal regression and SpatialDecon.

use cellmosaic_core::{CellsPerSpot, Controls, Counts, Groups, Method, Run, Signatures};
use cellmosaic_solvers::lognormal::Zeros;
use cellmosaic_solvers::spatialdecon::{Scaling, TUMOUR, Weighting};
use cellmosaic_solvers::{LogNormal, SpatialDecon};
use nalgebra::{DMatrix, DVector};

use crate::{assert_optimal, cells, normal, shares, signatures, spots, stream};

#[test]
fn exact_mixtures_are_recovered_even_where_they_hold_zeros() {
    let mut stream = stream(1);
    let dense = signatures(60, 6, 1.0, &mut stream);
    let sparse = dense.values().map_with_location(|gene, column, mean| if gene % 6 == column { mean } else { 0.0 });
    for means in [dense.values().clone(), sparse] {
        let (truth, given) =
            (cells(20, 6, 50.0, &mut stream), Signatures::new(means, dense.genes(), dense.types()).unwrap());
        let fit = LogNormal::default().fit(
            &spots(&(&truth * given.values().transpose()), given.genes()),
            &given,
            &Run::default(),
        );
        // A censored zero hides up to one count, which is worth a few parts in a thousand here.
        assert!((fit.unwrap().proportions().values() - shares(&truth)).amax() < 5e-3);
    }
}

#[test]
fn solutions_are_optimal_on_random_problems() {
    for seed in 0..60 {
        let mut stream = stream(seed);
        let (n_genes, n_types) = (3 + seed as usize * 7 % 50, 1 + seed as usize % 9);
        let given = signatures(n_genes, n_types, 1.0, &mut stream);
        let means = cells(3, n_types, 2.0 + 20.0 * (seed % 3) as f64, &mut stream) * given.values().transpose();
        let counts =
            means.map_with_location(|_, gene, mean| (mean * normal(&mut stream).exp()).round() + f64::from(gene == 0));
        let zeros = if seed % 2 == 0 { Zeros::Censored } else { Zeros::Raised };
        let method = LogNormal { background: 0.1, zeros, tolerance: 1e-12, ..LogNormal::default() };
        let fit = method.fit(&spots(&counts, given.genes()), &given, &Run::default()).unwrap();
        assert!(fit.convergence.converged, "seed {seed}");
        for (weights, counts) in fit.extras.weights.values().row_iter().zip(counts.row_iter()) {
            assert_optimal(weights.transpose().as_slice(), 1e-4, 1e-10, |weights| {
                let square = |(mean, &count): (&f64, &f64)| {
                    let residual = (count.max(1.0) / (mean + 0.1)).ln();
                    if count == 0.0 && zeros == Zeros::Censored { residual.min(0.0) } else { residual }.powi(2)
                };
                (given.values() * DVector::from_column_slice(weights)).iter().zip(&counts).map(square).sum()
            });
        }
    }
}

#[test]
fn probes_give_the_background_and_outliers_are_left_out() {
    let mut stream = stream(2);
    let (given, truth) = (signatures(80, 4, 1.0, &mut stream), cells(6, 4, 30.0, &mut stream));
    let levels = DMatrix::from_fn(6, 2, |spot, pool| (5 + spot + 20 * pool) as f64);
    let mut counts =
        (&truth * given.values().transpose()).map_with_location(|spot, gene, mean| mean + levels[(spot, gene % 2)]);
    counts[(3, 17)] *= 100.0;
    let plain = spots(&counts, given.genes());
    let controls = Controls {
        counts: Counts::from_dense(&levels, plain.names(), ["Neg-a", "Neg-b"]).unwrap(),
        probe_pools: Groups::from_labels(["a", "b"]),
        gene_pools: Groups::from_labels((0..80).map(|gene| ["a", "b"][gene % 2])),
    };
    let slide = plain.with_controls(controls).unwrap().with_cells_per_spot(CellsPerSpot::Mean(200.0)).unwrap();
    for scaling in [Scaling::None, Scaling::Total, Scaling::UpperQuartile] {
        let fit = SpatialDecon { scaling, residuals: true, ..SpatialDecon::default() }
            .fit(&slide, &given, &Run::default())
            .unwrap();
        assert!((fit.proportions().values() - shares(&truth)).amax() < 1e-4);
        assert_eq!((fit.extras.outliers.concat(), fit.extras.outliers[3].len()), (vec![17], 1));
        assert!((fit.extras.residuals.unwrap().get("spot3", "gene17").unwrap() - 100_f64.log2()).abs() < 1e-3);
        assert!((fit.extras.cell_counts.unwrap().values().column_sum().max() - 200.0).abs() < 1e-9);
    }
}

#[test]
fn standard_errors_of_merged_types_match_the_scatter() {
    let mut stream = stream(3);
    let (given, truth) = (signatures(200, 4, 0.5, &mut stream), DVector::from_vec(vec![40.0, 30.0, 20.0, 0.0]));
    let means = given.values() * truth;
    let counts = DMatrix::from_fn(1000, 200, |_, gene| means[gene] * (0.3 * normal(&mut stream)).exp());
    let merge = [("type0", "both"), ("type1", "both")].map(|(fine, coarse)| (fine.into(), coarse.into())).into();
    let method = SpatialDecon { background: Some(0.0), weighting: Weighting::Equal, merge, ..SpatialDecon::default() };
    let found = method.fit(&spots(&counts, given.genes()), &given, &Run::default()).unwrap().extras;
    assert_eq!(found.weights.columns(), &["both", "type2", "type3"].into());
    let ratio = found.weights.values().column(0).variance().sqrt() / found.standard_errors.values().column(0).mean();
    // The errors ignore that the absent type is held at its bound, so they are a little large.
    assert!((0.85..1.05).contains(&ratio), "{ratio}");
    let false_calls = found.p_values.values().column(2).iter().filter(|&&p_value| p_value < 0.05).count();
    assert!((25..75).contains(&false_calls), "{false_calls} of 1000");
}

#[test]
fn tumours_missing_from_the_signatures_are_learned_from_pure_segments() {
    let mut stream = stream(4);
    let all = signatures(120, 5, 1.0, &mut stream);
    // The last two types are tumours, and the first six segments hold one of them alone.
    let truth = cells(30, 5, 80.0, &mut stream);
    let truth = truth.map_with_location(
        |spot, column, cells| if spot < 6 { 90.0 * f64::from(column == 3 + spot % 2) } else { cells },
    );
    let slide = spots(&(&truth * all.values().transpose()).add_scalar(0.1), all.genes());
    let pure_tumour = slide.names()[..6].to_vec();
    let method = SpatialDecon { pure_tumour, tumour_profiles: 2, reverse: true, ..SpatialDecon::default() };
    let fit = method.fit(&slide, all.select_types(&[0, 1, 2]), &Run::default()).unwrap();
    assert!((fit.extras.weights.values().columns(0, 3) - truth.columns(0, 3)).amax() < 0.05);
    assert!(fit.proportions().get("spot0", TUMOUR).unwrap() > 0.999);
    assert_eq!(fit.extras.reverse.unwrap().coefficients.values().shape(), (120, 4));

    let unknown = SpatialDecon { pure_tumour: vec!["nowhere".into()], ..SpatialDecon::default() };
    assert!(unknown.fit(&slide, &all, &Run::default()).unwrap_err().to_string().contains("\"nowhere\" is missing"));
}

#[test]
fn reverse_deconvolution_returns_the_signatures() {
    let mut stream = stream(5);
    let (given, truth) = (signatures(30, 3, 1.0, &mut stream), cells(40, 3, 100.0, &mut stream));
    let slide = spots(&(&truth * given.values().transpose()).add_scalar(2.0), given.genes());
    let method = SpatialDecon { background: Some(2.0), reverse: true, ..SpatialDecon::default() };
    let found = method.fit(&slide, &given, &Run::default()).unwrap().extras.reverse.unwrap();
    assert!((found.coefficients.values() - given.values().clone().insert_column(0, 2.0)).amax() < 0.01);
    assert!(found.quality.values().column(0).min() > 0.9999 && found.residuals.values().amax() < 1e-3);
}
