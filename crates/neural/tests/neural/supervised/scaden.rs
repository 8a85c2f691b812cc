use std::path::{Path, PathBuf};

use cellmosaic_core::nalgebra::{self, dmatrix};
use cellmosaic_core::{Counts, Error, Extras, Method, OutputData, Run, Spots};
use cellmosaic_eval::mixtures::Mixtures;
use cellmosaic_neural::{Scaden, ScadenModel};

use super::{quick_scaden, reference, relative_error, slide};

/// A model of width 8 whose types, T and B, each have one gene of their own, with about 50 counts a cell.
fn stored() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/scaden-1.safetensors")
}

#[test]
fn a_saved_model_repeats_its_fit_and_serves_another_slide() {
    let (scaden, run, first) = (quick_scaden(), Run::default(), slide(60, 0));
    let fit = scaden.fit(first.spots(), &reference(), &run).unwrap();
    let OutputData::Model(bytes) = &fit.extras.outputs()[0].data else { panic!("the first extra is the model") };
    let model = ScadenModel::from_bytes(bytes).unwrap();
    assert_eq!(model, fit.extras.model);
    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path().join("model")).unwrap();
    assert_eq!(ScadenModel::load(folder.path().join("model")).unwrap(), model);
    assert!(model.save(folder.path().join("model/inside")).unwrap_err().to_string().contains("inside"));
    assert_eq!(scaden.apply(&model, first.spots(), &run).unwrap().proportions(), fit.proportions());

    let next = slide(60, 1);
    let with_genes =
        |genes: Vec<usize>| scaden.apply(&model, &next.spots().select(&Vec::from_iter(0..60), &genes), &run);
    assert!(relative_error(next.truth(), with_genes((0..80).rev().collect()).unwrap().proportions()) < 0.5);
    assert!(with_genes((1..80).collect()).unwrap().notes.iter().any(|note| note.message.contains("the spots lack")));
    assert!(matches!(with_genes((10..80).collect()), Err(Error::Unsuitable { .. })));

    let shallow = Mixtures { spots: 20, counts_per_spot: Some(model.depth() / 10.0), ..Default::default() };
    let fit = scaden.apply(&model, shallow.draw(&reference(), &run).unwrap().spots(), &run).unwrap();
    assert!(fit.notes.iter().any(|note| note.message.contains("the model learned from")));
}

#[test]
fn a_stored_file_of_version_1_still_opens() {
    let counts = dmatrix![400.0, 0.0, 80.0; 0.0, 400.0, 80.0];
    let spots = Spots::new(Counts::from_dense(&counts, ["t", "b"], ["CD3E", "MS4A1", "ACTB"]).unwrap());
    let scaden = Scaden { trained: Some(ScadenModel::load(stored()).unwrap()), ..Scaden::default() };
    let fit = scaden.fit(&spots, reference().signatures(), &Run::default()).unwrap();
    assert!(fit.proportions().get("t", "T") > Some(0.8) && fit.proportions().get("b", "B") > Some(0.8));
    assert_eq!(fit.extras.model.to_bytes(), std::fs::read(stored()).unwrap());
}

#[test]
fn a_missing_or_damaged_file_is_named() {
    let message = |path: PathBuf| ScadenModel::load(path).unwrap_err().to_string();
    assert!(message(stored().with_file_name("absent")).contains("absent"));
    let not_a_model = message(Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml"));
    assert!(not_a_model.contains("Cargo.toml") && not_a_model.contains("not a saved model"));
}
