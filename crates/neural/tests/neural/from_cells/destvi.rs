use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Counts, Extras, Method, OutputData, Reference, Run, Spots};
use cellmosaic_eval::mixtures::Mixtures;
use cellmosaic_neural::{DestVi, DestViModel};
use cellmosaic_numeric::stats::pearson;

use super::{error_ratio, planted};

/// `DestVi { hidden: 8, latent: 2, most_genes: 40, .. }.train` on the reference of [`planted`], saved as version 1.
const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/neural/from_cells/destvi-1.safetensors");

#[test]
fn planted_shares_are_recovered_and_the_model_serves_again() {
    let ((slide, reference), run) = (planted(), Run::default());
    let fit = DestVi::default().fit(slide.spots(), &reference, &run).unwrap();
    let ratio = error_ratio(slide.truth(), fit.proportions());
    assert!(ratio < 0.4 && fit.convergence.converged, "{ratio}");

    let OutputData::Model(bytes) = fit.extras.outputs().pop().unwrap().data else {
        panic!("the last extra is the model")
    };
    let model = DestViModel::from_bytes(&bytes).unwrap();
    assert_eq!(model.to_bytes(), *bytes);
    let again = DestVi::default().apply(&model, slide.spots(), &run).unwrap();
    assert_eq!(again.composition.rna_shares, fit.composition.rna_shares);
}

#[test]
fn a_stored_model_serves_a_slide_that_lacks_some_of_its_genes() {
    let (slide, reference) = planted();
    let (model, folder) = (DestViModel::load(STORED).unwrap(), tempfile::tempdir().unwrap());
    model.save(folder.path().join("model")).unwrap();
    assert_eq!(std::fs::read(folder.path().join("model")).unwrap(), std::fs::read(STORED).unwrap());
    assert_eq!((model.signatures().n_genes(), model.signatures().types()), (40, reference.signatures().types()));
    let spots = slide.spots().select(&Vec::from_iter(0..80), &Vec::from_iter((10..100).rev()));
    let method = DestVi { trained: Some(model), ..DestVi::default() };
    let ratio =
        error_ratio(slide.truth(), method.fit(&spots, reference.signatures(), &Run::default()).unwrap().proportions());
    assert!(ratio < 0.5, "{ratio}");
}

#[test]
fn a_file_that_is_no_model_is_named() {
    for (path, cause) in
        [("no-such.safetensors", "no such file"), ("Cargo.toml", "not a saved model"), ("src", "no such file")]
    {
        let message = DestViModel::load(path).unwrap_err().to_string();
        assert!(message.starts_with(path) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_planted_state_is_found_in_the_spots() {
    let ((_, plain), run) = (planted(), Run::default());
    // In a cell or spot of state t, the first type's counts of every fourth gene are raised by 1 + 5t.
    let raised = |counts: DMatrix<f64>, state: &dyn Fn(usize) -> f64| {
        counts.map_with_location(
            |row, gene, count| if gene % 4 == 0 { (count * (1.0 + 5.0 * state(row))).round() } else { count },
        )
    };
    let cells = raised(plain.counts().to_dense(), &|cell| if cell < 40 { cell as f64 / 40.0 } else { 0.0 });
    let cells = Counts::from_dense(&cells, plain.counts().rows(), plain.counts().genes()).unwrap();
    let reference = Reference::new(cells, plain.labels().clone()).unwrap();

    let mixtures = Mixtures { spots: 80, least_cells: 6, most_cells: 6, ..Default::default() };
    let [first, others] =
        [&[0][..], &[1, 2, 3]].map(|types| mixtures.draw(&plain.select_types(types).unwrap(), &run).unwrap());
    let states = Vec::from_iter((0..80).map(|spot| f64::from(spot) / 80.0));
    let of_first = raised(first.spots().counts().to_dense(), &|spot| states[spot]);
    let counts = &of_first + others.spots().counts().to_dense();
    let spots = Spots::new(Counts::from_dense(&counts, first.spots().names(), plain.counts().genes()).unwrap());

    let expression = Vec::from_iter(plain.counts().genes().iter().step_by(4).cloned());
    let found = DestVi { expression, states: 2, ..DestVi::default() }.fit(&spots, &reference, &run).unwrap().extras;
    let programme = found.expression.unwrap().values().columns(0, 25).column_sum();
    let correlation = pearson(programme.as_slice(), &states);
    assert!(correlation > 0.7, "{correlation}");
    let assigned = found.assigned_counts.unwrap().values().columns(0, 25).column_sum();
    let truth = of_first.select_columns(&Vec::from_iter((0..100).step_by(4))).column_sum();
    assert!((&assigned - &truth).norm() < 0.2 * truth.norm(), "{}", (assigned - &truth).norm() / truth.norm());
    assert_eq!(found.states.values().shape(), (80, 4 * 5));
}
