//! What is compared, and what is refused.

use cellmosaic_compare::{CompositionTest, Design, Replication};
use cellmosaic_core::{Groups, Run};

use crate::Study;

fn outcome(study: &Study, design: &Design) -> Result<Vec<(String, Replication)>, String> {
    let test = CompositionTest::new(&study.composition, design, &Run::default()).map_err(|error| error.to_string())?;
    Ok(test.contrasts.iter().map(|contrast| (contrast.to_string(), contrast.replication)).collect())
}

#[test]
fn the_replication_follows_the_layout() {
    let (study, one) = (Study::new(8, 6, 1, |_, _| 1.0), Study::new(1, 10, 1, |_, _| 1.0));
    let replication = |study: &Study, design: Design| outcome(study, &design).unwrap()[0].1;
    let units = |unit: fn(usize) -> usize| Groups::from_labels((0..288).map(|spot| unit(spot / 36).to_string()));
    assert_eq!(replication(&study, study.halves()), Replication::Unpaired(4, 4));
    assert_eq!(replication(&study, study.halves_of_each()), Replication::Paired(8));
    assert_eq!(
        replication(&study, study.halves().with_units(units(|slide| slide / 2)).unwrap()),
        Replication::Unpaired(2, 2)
    );
    assert_eq!(
        replication(&study, study.halves().with_units(units(|slide| slide % 4)).unwrap()),
        Replication::Paired(4)
    );
    assert_eq!(replication(&one, one.halves()), Replication::OneSlide);
}

#[test]
fn a_design_with_no_replication_is_refused() {
    let (two, four) = (Study::new(2, 10, 1, |_, _| 1.0), Study::new(4, 10, 1, |_, _| 1.0));
    assert!(outcome(&two, &two.halves()).unwrap_err().contains("no replication"));
    let lone = outcome(&four, &four.design(|spot| if spot < 100 { "a" } else { "b" })).unwrap_err();
    assert!(lone.contains(r#""a" is in fewer than two units"#), "{lone}");
    let one_patient = four.halves_of_each().with_units(Groups::single("Ann", 400)).unwrap();
    assert!(outcome(&four, &one_patient).unwrap_err().contains("of one unit"));
    let unplaced = Design::new((0..200).map(|spot| Some(["a", "b"][spot % 2]))).unwrap();
    assert!(outcome(&two, &unplaced).unwrap_err().contains("without positions"));
    assert!(Design::new([Some("a"), None, Some("a")]).is_err());
}

#[test]
fn the_sides_can_be_chosen() {
    let study = Study::new(3, 9, 1, |_, _| 1.0);
    let names = |group: &[&str], versus: &[&str]| {
        let design = study.design(|spot| ["a", "b", "c"][spot % 3]).comparing(group, versus).ok()?;
        Some(Vec::from_iter(outcome(&study, &design).unwrap().into_iter().map(|(name, _)| name)).join("; "))
    };
    assert_eq!(names(&[], &[]).unwrap(), "a against the rest; b against the rest; c against the rest");
    assert_eq!(names(&[], &["b"]).unwrap(), "a against b; c against b");
    assert_eq!(names(&["a", "c"], &[]).unwrap(), "a + c against b");
    assert_eq!([names(&["a"], &["a"]), names(&["d"], &[]), names(&["a", "b", "c"], &[])], [None, None, None]);
}
