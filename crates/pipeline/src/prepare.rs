//! Estimating once what the slides of a study have in common.

mod file;

use std::path::Path;

use cellmosaic_core::nalgebra::DVector;
use cellmosaic_core::{Note, NoteKind, Run, Sources, Splitting, Spots, Study};
use cellmosaic_files::OutputFile;
use cellmosaic_io::{Request, SampleSize, StudySample, check_not_input, sample_study};

pub use self::file::Prepared;
use self::file::{Reading, Record, SlideTotal, weighted_total};

use crate::error::{both_sides, concerning};

use crate::record::describe_request;
use crate::{ChosenMethod, Error, Result, SignatureRecipe};

/// Prepares a study whose slides will be fitted separately, as `cellmosaic prepare` does.
///
/// It writes one file with all that the slides have in common: the signatures, a sample of the reference's cells, the
/// genes, the method with its settings and seed, and the platform effect. A method that implements
/// [`Share`](cellmosaic_core::Share), yours included, estimates the platform effect from a [sample](sample_study) of
/// all the spots. A method that is [`Joint`](Splitting::Joint) is refused. The reference and the study need not fit in
/// memory, and a slide that cannot be used is left out with a warning.
///
/// ```
/// use cellmosaic_core::Run;
/// use cellmosaic_io::{Request, Source};
/// use cellmosaic_pipeline::{DeconvolveJob, MergeJob, PrepareJob};
///
/// # let folder = tempfile::tempdir()?;
/// # let at = |name: &str| folder.path().join(name);
/// std::fs::write(at("left.csv"), "spot,CD3E,MS4A1\na,30,10\nb,0,25\n")?;
/// std::fs::write(at("right.csv"), "spot,MS4A1,CD3E\na,4,50\n")?;
/// std::fs::write(at("signatures.csv"), "gene,T,B\nCD3E,12,0\nMS4A1,0,12\n")?;
/// let run = Run::seeded(1);
///
/// let mut study = Request::new(at("left.csv"), Source::Signatures(at("signatures.csv")));
/// study.more_spots.push(at("right.csv"));
/// let prepared = PrepareJob::new(study).run(&at("prepared.h5ad"), &run)?;
///
/// // Each of these may be another process, which starts with `Prepared::read`.
/// for slide in ["left", "right"] {
///     let job = DeconvolveJob::prepared(at(slide).with_extension("csv"), prepared.clone(), prepared.method()?);
///     job.run(&at(slide), &run)?;
/// }
/// let merged = MergeJob::new([at("left"), at("right")]).run(&at("both"), &run)?;
/// assert_eq!(merged.fit.composition.spots()[..], ["left_a", "left_b", "right_a"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PrepareJob {
    /// The slides and the cell types. Labelled spots go to each slide's job instead.
    pub inputs: Request,
    /// The method.
    pub method: ChosenMethod,
    /// How signatures are estimated from a reference.
    pub signatures: SignatureRecipe,
    /// The limits on the sample of spots. A study within them gets the same platform effect as in one joint fit.
    pub sample: SampleSize,
}

impl PrepareJob {
    /// A job with the default method and sample size.
    pub fn new(inputs: Request) -> Self {
        let (method, signatures, sample) = Default::default();
        Self { inputs, method, signatures, sample }
    }

    fn check(&self) -> Result<()> {
        cellmosaic_core::setting::at_least("most_spots", self.sample.most_spots, 1)?;
        cellmosaic_core::setting::at_least("most_values", self.sample.most_values, 1)?;
        if self.inputs.labelled.is_some() {
            return Err(Error::Needs { asked: "learning from labelled spots", needs: "them in each slide's job" });
        }
        if matches!(self.method.splitting_dyn(), Splitting::Joint) {
            let (method, choices) = (self.method.name(), crate::methods::that_split().join(", "));
            let cause = "it fits all the spots together and cannot save its shared parameters, so slides fitted \
                         separately would get different results"
                .into();
            let remedy = format!("give all the slides to one fit, or choose one of {choices}");
            return Err(cellmosaic_core::Error::Unsuitable { method, cause, remedy }.into());
        }
        self.signatures.check(&self.inputs)
    }

    /// Does the job, and writes the file `out`, an .h5ad.
    ///
    /// # Errors
    /// If the cell types or all of the slides cannot be read or fitted, the file cannot be written, or the run is
    /// cancelled.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Prepared> {
        self.check()?;
        let named = Vec::from_iter(crate::record::files_of(&self.inputs).into_values().flatten());
        let file = OutputFile::adopting(out, &named, |path| Prepared::read(path).is_ok(), run)?;

        let StudySample { spots, share, slides, sources, options, mut notes, files, source_files, .. } =
            sample_study(&self.inputs, self.sample, run)?;
        check_not_input(out, &files)?;

        let sides = both_sides(&self.inputs);
        let recipe = sources.reference().map(|reference| self.signatures.describe(reference));
        let sources = self.signatures.remake(sources, run).map_err(concerning(&sides[1..]))?;
        let (in_spots, in_sources) = spots.counts().genes().shared_with(sources.signatures().genes());
        if in_sources.is_empty() {
            return Err(concerning(&sides)(cellmosaic_core::Error::Empty { what: "genes left in all the slides" }));
        }
        let sources = match sources.reference() {
            Some(reference) => Sources::from(&reference.select_genes(&in_sources)),
            None => Sources::from(&sources.signatures().select_genes(&in_sources)),
        };

        let platform = match self.method.splitting_dyn() {
            Splitting::Shares(method) => {
                let teachers = crate::panels::fullest(&spots, &sources);
                let study = Study::new(share, teachers_totals(&teachers, &spots, &slides, share).data.into());
                Some(
                    study
                        .and_then(|study| method.learn_json(&teachers, &sources, &study, run))
                        .map_err(concerning(&sides))?,
                )
            }
            _ => None,
        };
        notes.push(self.say_what_is_shared(spots.len(), share));
        let total = |(name, totals): (String, DVector<f64>)| SlideTotal {
            name,
            weighted_total: weighted_total(&totals, &in_spots),
        };
        let notes_on_signatures = sources.signatures().notes().to_vec();
        let record = Record {
            format_version: Prepared::FORMAT_VERSION,
            version: crate::VERSION.to_owned(),
            method: self.method.name().to_owned(),
            settings: self.method.settings.clone(),
            seed: run.seed(),
            inputs: describe_request(&self.inputs),
            signatures: recipe,
            reading: Reading::new(&self.inputs.open, options),
            slides: slides.into_iter().map(total).collect(),
            checksum: String::new(),
            fingerprint: String::new(),
            notes,
            notes_on_signatures,
            platform: platform.map(|json| Record::platform(self.method.name(), json)),
        };
        let (record, json) = record.sealed(&sources);
        file.write(run, |path| cellmosaic_io::write_sources(path, &sources, &json))?;
        Ok(Prepared::made(out, record, source_files))
    }

    fn say_what_is_shared(&self, sampled: usize, share: f64) -> Note {
        let (method, percent, kind) = (self.method.name(), 100.0 * share, NoteKind::Comparability);
        match self.method.splitting_dyn() {
            Splitting::Shares(_) => Note::info(
                kind,
                format!(
                    "the parameters of {method} that are common to all slides are estimated from {sampled} spots, \
                     {percent:.1}% of the study"
                ),
            ),
            _ => Note::info(
                kind,
                format!("{method} fits each spot independently, so the slides need only the same signatures and genes"),
            ),
        }
    }
}

/// The gene totals of the whole slides whose part of the `sample` is `teachers`.
fn teachers_totals(teachers: &Spots, sample: &Spots, slides: &[(String, DVector<f64>)], share: f64) -> DVector<f64> {
    let is_teacher = |name: &String| teachers.len() == sample.len() || teachers.slides().names().contains(name);
    let totals = slides.iter().filter(|(name, _)| is_teacher(name)).map(|(_, totals)| totals.clone());
    match totals.reduce(|sum, totals| sum + totals) {
        Some(sum) => sum.select_rows(&sample.counts().genes().shared_with(teachers.counts().genes()).0),
        // Slides within one file have no totals of their own.
        None => teachers.counts().gene_totals() / share,
    }
}
