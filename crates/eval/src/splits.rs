//! Which samples a supervised method learns from, and which it is tested on.

use cellmosaic_core::{Error, Groups, LabelledSpots, Names, Result, setting};
use serde::{Deserialize, Serialize};

/// The fourth setting's splits grow as the cube of the patients.
const MOST_PATIENTS: usize = 100;

/// The four train–test settings of the SpatialCTD benchmark (Ding et al. 2024), from the easiest to the hardest. The
/// query is the test sample.
///
/// ```
/// use cellmosaic_core::Groups;
/// use cellmosaic_eval::Splitting;
///
/// let samples = Groups::from_labels(["a1", "a2", "b1"]);
/// let patients = Groups::from_labels(["a", "a", "b"]);
/// let splits = Splitting::SamePatientAndAnother.splits(&samples, &patients)?;
/// assert_eq!((splits.len(), &splits[0].query[..]), (2, "a1"));
/// assert_eq!(*splits[0].labelled, ["a2", "b1"]);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Splitting {
    /// Setting 1: learn from the other samples of the query's patient.
    SamePatient,
    /// Setting 2: learn from the samples of one other patient.
    AnotherPatient,
    /// Setting 3: learn from the other samples of the query's patient, and those of one other patient.
    SamePatientAndAnother,
    /// Setting 4: learn from the samples of two other patients.
    TwoOtherPatients,
}

/// One division of the samples into training and test data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// The samples to learn from.
    pub labelled: Names,
    /// The sample to test on.
    pub query: String,
}

impl Splitting {
    /// Settings 1 to 4.
    pub const ALL: [Self; 4] =
        [Self::SamePatient, Self::AnotherPatient, Self::SamePatientAndAnother, Self::TwoOtherPatients];

    /// Every split that this setting allows, given the sample and the patient of each spot (or of each sample).
    ///
    /// There are none if the study has too few patients, or too few samples of a patient.
    ///
    /// # Errors
    /// If the two differ in length, a sample has two patients, or there are over 100 patients.
    pub fn splits(self, samples: &Groups, patients: &Groups) -> Result<Vec<Split>> {
        Error::check_length("patient labels", samples.len(), patients.len())?;
        setting::within("number of patients", patients.n_groups(), 0..=MOST_PATIENTS)?;
        let mut patient_of = vec![None; samples.n_groups()];
        for (&sample, &patient) in samples.codes().iter().zip(patients.codes()) {
            let first = *patient_of[sample].get_or_insert(patient);
            let [name, one, other] = [&samples.names()[sample], &patients.names()[first], &patients.names()[patient]];
            let found = format_args!("both {one:?} and {other:?} in the sample {name:?}");
            setting::require("patient", found, first == patient, "the same throughout a sample")?;
        }
        let patient_of = Vec::from_iter(patient_of.into_iter().flatten());

        let mut splits = Vec::new();
        for (query, &own) in patient_of.iter().enumerate() {
            let has_siblings = patient_of.iter().filter(|&&patient| patient == own).count() > 1;
            let others = || (0..patients.n_groups()).filter(|&patient| patient != own);
            let teachers: Vec<[usize; 2]> = match self {
                Self::SamePatient | Self::SamePatientAndAnother if !has_siblings => Vec::new(),
                Self::SamePatient => vec![[own; 2]],
                Self::AnotherPatient => others().map(|other| [other; 2]).collect(),
                Self::SamePatientAndAnother => others().map(|other| [own, other]).collect(),
                Self::TwoOtherPatients => others()
                    .flat_map(|first| others().filter(move |&second| second > first).map(move |second| [first, second]))
                    .collect(),
            };
            splits.extend(teachers.into_iter().map(|teachers| {
                let labelled =
                    (0..patient_of.len()).filter(|&sample| sample != query && teachers.contains(&patient_of[sample]));
                Split {
                    labelled: samples.names().select(&Vec::from_iter(labelled)),
                    query: samples.names()[query].clone(),
                }
            }));
        }
        Ok(splits)
    }
}

impl Split {
    /// The labelled and the query spots of a `study` whose slides are the samples.
    ///
    /// # Errors
    /// If the study has no slide of one of the names.
    pub fn select(&self, study: &LabelledSpots) -> Result<[LabelledSpots; 2]> {
        let (spots, slides) = (study.spots(), study.spots().slides());
        let of_samples = |names: &Names| {
            let wanted = slides.names().locate(names, "slides")?;
            let rows = Vec::from_iter((0..spots.len()).filter(|&spot| wanted.contains(&slides.codes()[spot])));
            LabelledSpots::new(spots.select(&rows, &Vec::from_iter(0..spots.counts().n_genes())), study.truth())
        };
        Ok([of_samples(&self.labelled)?, of_samples(&[&self.query].into())?])
    }
}
