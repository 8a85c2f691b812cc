use cellmosaic_core::{Controls, Counts, Groups, Names, Run, Signatures, Spots};
use cellmosaic_counts::technical::TechnicalEffects;
use cellmosaic_counts::typing::{Annotation, Background, Context, Model, Prior, Typing};
use nalgebra::{DMatrix, dmatrix};
use rand::RngExt;
use rand_distr::Distribution;

const TYPES: usize = 11;

/// Cell i has type i mod 11, a background of 0.2, and a depth that runs over five powers of ten.
fn planted(n_cells: usize) -> (Spots, Signatures) {
    let mut stream = Run::seeded(3).stream("cells", 0);
    let means = DMatrix::from_fn(90, TYPES, |_, _| stream.random_range(-1.0_f64..1.0).max(0.0).powi(3) * 10.0);
    let counts = DMatrix::from_fn(n_cells, 90, |cell, gene| {
        let effects = TechnicalEffects { background: 0.2, efficiency: 10_f64.powi(cell as i32 % 5) };
        effects.exact(means[(gene, cell % TYPES)], 10.0).unwrap().sample(&mut stream)
    });
    let genes = Names::numbered("gene", 90);
    let counts = Counts::from_dense(&counts, Names::numbered("cell", n_cells), &genes).unwrap();
    (Spots::new(counts), Signatures::new(means, genes, Names::numbered("type", TYPES)).unwrap())
}

fn annotate(typing: &Typing, cells: &Spots, signatures: &Signatures) -> Annotation {
    let context = Context { background: Background::Given(vec![0.2; cells.len()]), cohorts: None };
    typing.annotate(cells, signatures, &context, &Run::default()).unwrap()
}

#[test]
fn likelihoods_equal_the_plain_sum_over_genes() {
    let (cells, signatures) = planted(15);
    let shares = signatures.table().transpose().row_shares();
    for (model, size, unit) in [(Model::Simplified, 10.0, 1.0), (Model::Simplified, 0.4, 0.5), (Model::Exact, 3.0, 1.0)]
    {
        let counts = cells.counts().to_dense() * unit;
        let cells = Spots::new(Counts::from_dense(&counts, cells.names(), signatures.genes()).unwrap());
        let found = annotate(&Typing { size, model, ..Typing::default() }, &cells, &signatures);
        let expected = DMatrix::from_fn(15, TYPES, |cell, cell_type| {
            let efficiency = counts.row(cell).map(|count| (count - 0.2).max(0.0)).sum();
            let effects = TechnicalEffects { background: 0.2, efficiency };
            let term = |(&count, &share): (&f64, &f64)| match model {
                Model::Simplified => effects.simplified(share, size).unwrap().ln_pmf(count),
                Model::Exact => effects.exact(share, size).unwrap().ln_pmf(count as u32),
            };
            counts.row(cell).iter().zip(&shares.values().row(cell_type)).map(term).sum::<f64>()
        });
        // The log-gamma terms of the deepest cells are a thousand times the sum that they leave.
        let error = (found.log_likelihoods.values() - &expected).component_div(&expected).amax();
        assert!(error < 1e-10, "{model:?}: {error}");
    }
}

#[test]
fn planted_types_are_found_in_any_order_of_genes_and_types() {
    let (cells, signatures) = planted(1100);
    let found = annotate(&Typing::default(), &cells, &signatures);
    assert!((0..1100).all(|cell| found.labels.label(cell) == signatures.types()[cell % TYPES]));
    assert!(found.probabilities.values().column_sum().iter().all(|total| (total - 1.0).abs() < 1e-12));
    let updated = found.profiles.transpose().row_shares();
    assert!((updated.values() - signatures.table().transpose().row_shares().values()).amax() < 0.03);

    let reversed = |len| Vec::from_iter((0..len).rev());
    let shuffled = signatures.select_genes(&reversed(90)).select_types(&reversed(TYPES));
    assert_eq!(annotate(&Typing::default(), &cells, &shuffled).labels, found.labels);
}

#[test]
fn a_cohort_decides_a_cell_that_its_counts_do_not() {
    let genes = ["CD3E", "MS4A1", "ACTB"];
    let signatures =
        Signatures::new(dmatrix![5.0, 0.0, 0.0; 0.0, 5.0, 0.0; 5.0, 5.0, 0.0], genes, ["T", "B", "silent"]);
    // Forty T cells, forty B cells, a cell that shows only the shared gene, and an empty one.
    let counts = DMatrix::from_fn(82, 3, |cell, gene| f64::from(gene == cell / 40 && cell < 81) * 4.0);
    let cells = Spots::new(Counts::from_dense(&counts, Names::numbered("cell", 82), genes).unwrap());
    let cohorts = Groups::from_labels((0..82).map(|cell| if cell / 40 == 1 { "follicle" } else { "outside" }));
    let (signatures, context) = (signatures.unwrap(), Context { cohorts: Some(cohorts), ..Context::default() });
    let with = |prior| Typing { prior, ..Typing::default() }.annotate(&cells, &signatures, &context, &Run::default());
    let (flat, cohort) = (with(Prior::Flat).unwrap(), with(Prior::Cohort).unwrap());
    assert_eq!((flat.labels.label(80), flat.confidence[80]), ("B", 0.5));
    assert_eq!((cohort.labels.label(80), cohort.labels.label(81), cohort.confidence[81]), ("T", "undefined", 0.0));
    assert_eq!(cohort.probabilities.values().column(2).sum(), 0.0);
}

#[test]
fn background_follows_depth_with_the_slope_of_the_controls() {
    let counts = Counts::from_dense(&dmatrix![10.0; 20.0], ["a", "b"], ["CD3E"]).unwrap();
    let probes = Counts::from_dense(&dmatrix![0.0, 2.0; 3.0, 1.0], ["a", "b"], ["Neg1", "Neg2"]).unwrap();
    let cells = Spots::new(counts).with_controls(Controls::one_pool(probes, 1)).unwrap();
    let signatures = Signatures::new(dmatrix![3.0], ["CD3E"], ["T"]).unwrap();
    let with = |background| {
        Typing::default().annotate(&cells, &signatures, &Context { background, cohorts: None }, &Run::default())
    };
    assert_eq!(with(Background::Controls).unwrap().background, [1.0, 2.0]);
    assert!(with(Background::Given(vec![0.1, f64::NAN])).unwrap_err().to_string().contains(r#"row "b""#));
}
