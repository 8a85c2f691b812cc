use cellmosaic_core::{CellsPerSpot, Controls, Counts, Groups, Names, Status};
use cellmosaic_counts::NegativeBinomial;
use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::Distribution;

use super::*;
use crate::golden::{Golden, check_by_differences, matrix};

fn spots(golden: &Golden) -> Spots {
    Spots::new(golden.counts()).with_batches(golden.groups("batch")).unwrap()
}

fn signatures(golden: &Golden) -> DMatrix<f64> {
    matrix(&golden.0["inputs"]["signatures"]).transpose()
}

#[test]
fn densities_and_gradients_match_the_package() {
    for golden in ["spatial", "spatial_custom"].map(Golden::read) {
        let number = |name: &str| golden.0["inputs"]["hyper"][name].as_f64().unwrap();
        let settings = Cell2location {
            detection_alpha: number("detection_alpha"),
            types_per_spot: number("A_factors_per_location"),
            groups_per_spot: number("B_groups_per_location"),
            groups: number("n_groups") as usize,
            cells_mean_to_variance: number("N_cells_mean_var_ratio"),
            abundance_mean_to_variance: number("w_sf_mean_var_ratio"),
            schedule: Schedule::original(),
            ..Cell2location::default()
        };
        let spots = spots(&golden).with_cells_per_spot(CellsPerSpot::Mean(number("N_cells_per_location"))).unwrap();
        let model = Spatial::new(&settings, &spots, &signatures(&golden)).unwrap();
        assert_eq!(model.hierarchy.sites().len(), 17);
        golden.check(&model.hierarchy, &|draw| model.exact(draw, None));
    }
}

#[test]
fn geomx_gradients_match_finite_differences() {
    let golden = Golden::read("spatial");
    let nuclei = CellsPerSpot::Each([Some(30.0), None, Some(0.0), Some(8.0), Some(12.0), Some(90.0)].into());
    let probes = Controls::one_pool(golden.counts().select_genes(&[1, 2]), golden.counts().n_genes());
    let spots = spots(&golden).with_cells_per_spot(nuclei).unwrap().with_controls(probes).unwrap();
    let settings = Cell2location {
        groups: 3,
        detection_by_batch: true,
        detection_alpha_by_batch: [("1".into(), 200.0)].into(),
        ..Cell2location::geomx()
    };
    let model = Spatial::new(&settings, &spots, &signatures(&golden)).unwrap();
    let logs: Vec<f64> =
        model.hierarchy.start().iter().zip(0..).map(|(ln, at)| ln + 0.3 * f64::from(at).sin()).collect();
    check_by_differences(&logs, &|draw| model.exact(draw, None));
}

const SPOTS: usize = 1300;
const GENES: usize = 600;
/// Small enough for `SPOTS` spots to be fitted in two stages.
const SAMPLE: usize = 300;

/// Bins of one or two cells and about `depth` overdispersed counts, with the true proportions. Each type has one strong
/// marker. The first gene is mitochondrial, so that the matched genes are not those given.
fn bins(spots: usize, types: usize, depth: f64) -> (Spots, Signatures, DMatrix<f64>) {
    let mut stream = Run::default().stream("bins", 0);
    let marker = |gene: usize, kind| if gene == 10 * kind + 1 { 100.0 } else { 0.0 };
    let rates =
        DMatrix::from_fn(GENES, types, |gene, kind| stream.random_range(-6.0..2.0_f64).exp() + marker(gene, kind));
    let mut cells = DMatrix::<f64>::zeros(spots, types);
    for spot in 0..spots {
        (0..=spot % 2).for_each(|_| cells[(spot, stream.random_range(0..types))] += 1.0);
    }
    let means = &cells * rates.transpose() * (depth * types as f64 / (1.5 * rates.sum()));
    let counts = means.map(|mean| NegativeBinomial::new(mean, 1.0).unwrap().sample(&mut stream));
    let genes =
        Names::from_iter((0..GENES).map(|gene| if gene == 0 { "MT-CO1".into() } else { format!("gene{gene}") }));
    let counts = Counts::from_dense(&counts, Names::numbered("bin", spots), &genes).unwrap();
    let spots = Spots::new(counts).with_cells_per_spot(CellsPerSpot::Mean(1.5)).unwrap();
    (spots, Signatures::new(rates, genes, Names::numbered("type", types)).unwrap(), cellmosaic_core::row_shares(cells))
}

fn in_two_stages(settings: &Cell2location, spots: &Spots, signatures: &Signatures) -> Fit<Cell2locationExtras> {
    let fit = settings.fit_slide(spots, signatures, None, SAMPLE, &Run::default()).unwrap();
    assert!(fit.notes.iter().any(|note| note.kind == NoteKind::Summary), "the fit was joint");
    fit
}

#[test]
fn two_stages_agree_with_the_joint_fit() {
    let (spots, signatures, truth) = bins(SPOTS, 6, 50.0);
    let joint = Cell2location::default().fit(&spots, &signatures, &Run::default()).unwrap();
    let staged = in_two_stages(&Cell2location::default(), &spots, &signatures);
    assert_eq!(staged.composition.status, [Status::Fitted; SPOTS]);
    let error = |fit: &Fit<_>| (fit.proportions().values() - &truth).norm();
    let difference = (staged.proportions().values() - joint.proportions().values()).norm();
    assert!(error(&staged) < 1.02 * error(&joint), "{} against {}", error(&staged), error(&joint));
    assert!(difference < 0.25 * error(&joint), "{difference} against {}", error(&joint));

    // The global variables of the two come from different spots, which moves the summaries by a few per cent. The
    // standard deviation of an absent type grows as exp(σ²/2), and in the joint fit is mostly Monte Carlo noise.
    let tables = |Fit { extras, .. }: &Fit<Cell2locationExtras>| {
        let deviation = extras.abundance_deviation.values().component_mul(&truth);
        let [lower, upper, detection] =
            [&extras.abundance_q05, &extras.abundance_q95, &extras.detection].map(|table| table.values().clone());
        [deviation, lower, upper, detection]
    };
    for (staged, joint) in tables(&staged).iter().zip(tables(&joint)) {
        assert!((staged - &joint).norm() < 0.15 * joint.norm(), "{}", (staged - &joint).norm() / joint.norm());
    }
    let shapes = |fit: &Fit<Cell2locationExtras>| {
        Vec::from_iter(fit.extras.posterior.variables().iter().map(|variable| (variable.name, variable.scale.shape())))
    };
    assert_eq!(shapes(&staged), shapes(&joint));
    let expression = |fit: &Fit<Cell2locationExtras>| fit.extras.expression_of("type2").unwrap();
    let (staged, joint) = (expression(&staged), expression(&joint));
    assert_eq!(staged.indices(), joint.indices());
    assert!((staged.data().iter().sum::<f32>() / joint.data().iter().sum::<f32>() - 1.0).abs() < 0.05);
}

#[test]
fn given_the_global_variables_each_spot_finds_the_posterior_of_the_joint_fit() {
    let (settings, run) = (Cell2location::default(), Run::default());
    let (spots, signatures, _) = bins(SAMPLE, 6, 50.0);
    let matched = Matched::new(&spots, &signatures).unwrap();
    let (model, mut fitted) = settings.fit_model("", matched.spots(), matched.signatures(), None, None, &run).unwrap();
    let joint = fitted.posterior.clone();
    two_stage::fit_spots(&settings, &model, &mut fitted, &matched, matched.spots(), &run).unwrap();
    for site in local::sites(&model) {
        let (apart, joint) = (fitted.posterior.variable(site), joint.variable(site));
        let ratios = [apart.mean().mean() / joint.mean().mean(), apart.scale.mean() / joint.scale.mean()];
        assert!(apart != joint && ratios.iter().all(|ratio| (ratio - 1.0).abs() < 0.15), "{}: {ratios:?}", site.name);
    }
}

#[test]
fn two_stages_follow_batches_and_nuclei_on_any_threads() {
    // With 16 types, ambient RNA has a SIMD vector to itself.
    let (spots, signatures, _) = bins(2200, 16, 30.0);
    let counts = spots.counts().to_dense().map_with_location(|spot, _, count| match spot {
        7 => 0.0,
        _ => count * [1.0, 3.0][spot % 2],
    });
    let nuclei = CellsPerSpot::Each((0..2200).map(|spot| Some([1.0, 4.0][spot / 2 % 2])).collect());
    let spots = Spots::new(Counts::from_dense(&counts, spots.names(), spots.counts().genes()).unwrap());
    let batches = Groups::from_labels((0..2200).map(|spot| ["shallow", "deep"][spot % 2]));
    let spots = spots.with_batches(batches).unwrap().with_cells_per_spot(nuclei).unwrap();
    let settings = Cell2location { schedule: Schedule { max_steps: 300, ..Schedule::default() }, ..Default::default() };
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| in_two_stages(&settings, &spots, &signatures))
    };
    let fit = on(1);
    assert!(fit == on(3));
    assert_eq!(fit.composition.status[7], Status::NoCounts);
    let sum_from = |values: &[f64], first: usize| values.iter().skip(first).step_by(4).sum::<f64>();
    let detection = fit.extras.detection.column(0);
    assert!(sum_from(detection, 1) > 2.0 * sum_from(detection, 0));
    let cells = fit.composition.abundance.as_ref().unwrap().values().column_sum();
    assert!(sum_from(cells.as_slice(), 2) > 1.1 * sum_from(cells.as_slice(), 0));
}

#[test]
fn two_stages_stay_finite_at_the_limits_of_the_settings() {
    let usual = Cell2location { schedule: Schedule { max_steps: 50, ..Schedule::default() }, ..Default::default() };
    let (spots, signatures, _) = bins(SPOTS, 3, 10.0);
    for limit in [1e-3, 1e6] {
        for settings in [
            Cell2location { detection_alpha: limit, groups: 1, ..usual.clone() },
            Cell2location { detection_correction: limit, groups: 4, ..usual.clone() },
            Cell2location { groups_per_spot: limit, groups: 4, ..usual.clone() },
            Cell2location { types_per_spot: limit, groups: 4, ..usual.clone() },
            Cell2location { cells_mean_to_variance: limit, groups: 4, ..usual.clone() },
            Cell2location { abundance_mean_to_variance: limit, groups: 4, ..usual.clone() },
        ] {
            let extras = in_two_stages(&settings, &spots, &signatures).extras;
            let (lower, upper) = (extras.abundance_q05.values(), extras.abundance_q95.values());
            assert!(lower <= upper && (upper + extras.abundance_deviation.values()).sum().is_finite(), "{settings:?}");
        }
    }
}

#[test]
fn small_or_dense_slides_are_not_sampled() {
    let sample = |spots, depth| {
        let (spots, signatures, _) = bins(spots, 3, depth);
        two_stage::sample(&Matched::new(&spots, &signatures).unwrap(), SAMPLE, &Run::default()).map(|rows| rows.len())
    };
    assert_eq!([sample(SPOTS, 50.0), sample(4 * SAMPLE, 50.0), sample(SPOTS, 500.0)], [Some(SAMPLE), None, None]);
}
