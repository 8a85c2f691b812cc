use cellmosaic_core::{Groups, LabelledSpots, Run};
use cellmosaic_eval::mixtures::Mixtures;
use cellmosaic_eval::{Splitting, SyntheticCells};

/// Three samples of one patient and one each of two more, as in SpatialCTD's kidneys.
const SAMPLES: [&str; 5] = ["a1", "a2", "a3", "b", "c"];

fn runs(setting: Splitting, query: &str) -> Vec<String> {
    let patients = Groups::from_labels(SAMPLES.map(|sample| &sample[..1]));
    let splits = setting.splits(&Groups::from_labels(SAMPLES), &patients).unwrap();
    splits.iter().filter(|split| split.query == query).map(|split| split.labelled.join(" ")).collect()
}

#[test]
fn each_setting_lists_its_runs() {
    let of_a2 = [&["a1 a3"][..], &["b", "c"], &["a1 a3 b", "a1 a3 c"], &["b c"]];
    let of_b = [&[][..], &["a1 a2 a3", "c"], &[], &["a1 a2 a3 c"]];
    assert_eq!(Splitting::ALL.map(|setting| runs(setting, "a2")), of_a2);
    assert_eq!(Splitting::ALL.map(|setting| runs(setting, "b")), of_b);
}

#[test]
fn a_sample_of_two_patients_is_refused() {
    let error = Splitting::SamePatient.splits(&Groups::from_labels(["s", "s"]), &Groups::from_labels(["a", "b"]));
    assert!(error.unwrap_err().to_string().contains(r#"both "a" and "b" in the sample "s""#));
}

#[test]
fn a_split_shares_no_spot_and_keeps_each_truth() {
    let run = Run::default();
    let signatures = SyntheticCells { genes: 30, types: 3, ..Default::default() }.signatures(&run).unwrap();
    let drawn = Mixtures { spots: 20, ..Default::default() }.draw(&signatures, &run).unwrap();
    let samples = Groups::from_labels((0..20).map(|spot| SAMPLES[spot % 5]));
    let patients = Groups::from_labels((0..20).map(|spot| &SAMPLES[spot % 5][..1]));
    let study = LabelledSpots::new(drawn.spots().clone().with_slides(samples.clone()).unwrap(), drawn.truth()).unwrap();

    let [labelled, query] = Splitting::SamePatient.splits(&samples, &patients).unwrap()[0].select(&study).unwrap();
    assert_eq!(*query.truth(), drawn.truth().select_rows(&[0, 5, 10, 15]));
    assert_eq!(*labelled.truth(), drawn.truth().select_rows(&[1, 2, 6, 7, 11, 12, 16, 17]));
    assert_eq!(**labelled.spots().slides().names(), ["a2", "a3"]);
}
