//! The trait that every method implements, and the traits for optional abilities.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Extras, Fit, FromSources, FromSpots, Output, Result, Run, Signatures, Sources, Spots, setting};

/// A way to find the cell types in each spot. The implementing type holds the method's settings.
///
/// The associated types say what the method needs, so a missing input is a compile error. A method whose needs depend
/// on its settings takes [`Sources`], and reports a missing input at run time. The [crate page](crate#writing-a-method)
/// has a complete implementation.
pub trait Method {
    /// [`Spots`], or [`LocatedSpots`](crate::LocatedSpots) if the method needs positions.
    type Spots: FromSpots;
    /// [`Signatures`], [`Reference`](crate::Reference), [`LabelledSpots`](crate::LabelledSpots), or [`Sources`] if the
    /// method uses whatever there is.
    type Source: FromSources;
    /// The results that are specific to this method.
    type Extras: Extras;
    /// The name on the command line.
    const NAME: &'static str;
    /// The work to cite.
    const CITATION: &'static str;

    /// Checks the settings.
    ///
    /// # Errors
    /// [`Error::Setting`] for the first that is out of range.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Runs the algorithm, assuming that the settings are valid. Implement this, but call [`fit`](Self::fit).
    ///
    /// # Errors
    /// If the data do not suit the method, or the run is cancelled.
    fn estimate(&self, spots: &Self::Spots, source: &Self::Source, run: &Run) -> Result<Fit<Self::Extras>>;

    /// Finds the composition of `spots`. A `&Reference` serves wherever signatures are needed.
    ///
    /// # Errors
    /// If a setting is out of range, the data do not suit the method, or the run is cancelled.
    fn fit(&self, spots: &Self::Spots, source: impl Into<Self::Source>, run: &Run) -> Result<Fit<Self::Extras>> {
        self.check()?;
        run.report("starting", 0, 1)?;
        self.estimate(spots, &source.into(), run)
    }

    /// As [`fit`](Self::fit), but uses the platform effect of an earlier fit or of a study instead of estimating one.
    ///
    /// # Errors
    /// As for [`fit`](Self::fit), and if `platform` was learned on other genes or types.
    fn fit_with(
        &self,
        spots: &Self::Spots,
        source: impl Into<Self::Source>,
        platform: &<Self as Share>::Platform,
        run: &Run,
    ) -> Result<Fit<Self::Extras>>
    where
        Self: Share,
    {
        self.check()?;
        self.estimate_with(spots, &source.into(), platform, run)
    }

    /// Whether the slides of a study can be fitted separately. By default they cannot.
    fn splitting(&self) -> Splitting<'_> {
        Splitting::Joint
    }

    /// Whether its outputs include an [`Expression`](crate::Expression).
    fn gives_expression(&self) -> bool {
        false
    }

    /// The method as a [`Pretrained`], if it can load a saved model.
    fn pretrained(&mut self) -> Option<&mut dyn Pretrained> {
        None
    }
}

/// Whether, and how, the slides of a study can be fitted separately.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Splitting<'a> {
    /// Each spot is fitted independently of the others, so splitting the study does not change the result.
    Apart,
    /// The method estimates study-wide parameters once, and reuses them for every slide. A method that implements
    /// [`Share`] returns `Shares(self)`.
    Shares(&'a dyn DynShare),
    /// The method fits all spots jointly, and its parameters cannot be reused for another slide.
    Joint,
}

/// The summaries of a whole study that cannot be computed from a sample of its spots.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Study {
    /// The fraction of the study's spots that are in the sample.
    pub sampled: f64,
    /// The study's total count in each gene of the sample.
    pub gene_totals: Vec<f64>,
}

impl Study {
    /// Validates and stores the sampling fraction and the gene totals.
    ///
    /// # Errors
    /// Unless `sampled` is above 0 and at most 1, and each total is finite and not negative.
    pub fn new(sampled: f64, gene_totals: Vec<f64>) -> Result<Self> {
        setting::within("sampled", sampled, 1e-9..=1.0)?;
        gene_totals.iter().try_for_each(|&total| setting::non_negative("gene_totals", total))?;
        Ok(Self { sampled, gene_totals })
    }
}

/// A method that estimates some parameters once for a whole study, so that separately fitted slides are comparable.
pub trait Share: Method {
    /// The parameters common to all slides: mainly the platform effect of each gene.
    type Platform: Serialize + DeserializeOwned;

    /// Estimates those parameters from a `sample` of the spots of a `study`, assuming that the settings are valid.
    ///
    /// # Errors
    /// As for [`Method::estimate`].
    fn learn_platform(
        &self,
        sample: &Self::Spots,
        source: &Self::Source,
        study: &Study,
        run: &Run,
    ) -> Result<Self::Platform>;

    /// As [`Method::estimate`], with `platform` given. Implement this; call [`Method::fit_with`].
    ///
    /// # Errors
    /// As for [`Method::fit_with`].
    fn estimate_with(
        &self,
        spots: &Self::Spots,
        source: &Self::Source,
        platform: &Self::Platform,
        run: &Run,
    ) -> Result<Fit<Self::Extras>>;
}

/// A method that can use a saved model in place of training. It then needs no reference.
pub trait Pretrained {
    /// Loads the bytes of an [`OutputData::Model`](crate::OutputData::Model), and returns the model's signatures.
    ///
    /// # Errors
    /// [`Error::SavedModel`] if they are not a model of this method.
    fn take_model(&mut self, bytes: &[u8]) -> Result<Signatures>;
}

/// Any [`Share`] as a trait object, with its platform parameters serialised as JSON.
pub trait DynShare {
    /// As [`Share::learn_platform`].
    ///
    /// # Errors
    /// As for [`DynMethod::fit_dyn`].
    fn learn_json(&self, sample: &Spots, sources: &Sources, study: &Study, run: &Run) -> Result<String>;

    /// As [`Method::fit_with`].
    ///
    /// # Errors
    /// As for [`DynMethod::fit_dyn`], and if `platform` is not this method's.
    fn fit_with_json(&self, spots: &Spots, sources: &Sources, platform: &str, run: &Run) -> Result<Fit<Vec<Output>>>;
}

impl<M: Share> DynShare for M {
    fn learn_json(&self, sample: &Spots, sources: &Sources, study: &Study, run: &Run) -> Result<String> {
        let (sample, source) = inputs_of::<M>(sample, sources)?;
        self.check()?;
        let platform = self.learn_platform(&sample, &source, study, run)?;
        serde_json::to_string(&platform).map_err(|error| Error::Other(error.into()))
    }

    fn fit_with_json(&self, spots: &Spots, sources: &Sources, platform: &str, run: &Run) -> Result<Fit<Vec<Output>>> {
        let (spots, source) = inputs_of::<M>(spots, sources)?;
        let platform = serde_json::from_str(platform).map_err(|error| Error::SavedModel {
            cause: format!("the platform effect is not one of {} ({error})", M::NAME),
            remedy: "prepare the study again",
        })?;
        Ok(self.fit_with(&spots, source, &platform, run)?.map_extras(|extras| extras.outputs()))
    }
}

fn inputs_of<M: Method>(spots: &Spots, sources: &Sources) -> Result<(M::Spots, M::Source)> {
    let missing = |needs| Error::MissingInput { method: M::NAME, needs };
    Ok((M::Spots::from_spots(spots).map_err(missing)?, M::Source::from_sources(sources).map_err(missing)?))
}

/// Any [`Method`], in a form that can be boxed and chosen at run time.
pub trait DynMethod: Send + Sync {
    /// The name on the command line.
    fn name(&self) -> &'static str;

    /// The work to cite.
    fn citation(&self) -> &'static str;

    /// As [`Method::check`].
    ///
    /// # Errors
    /// [`Error::Setting`] for the first setting that is out of range.
    fn check_dyn(&self) -> Result<()>;

    /// As [`Method::splitting`].
    fn splitting_dyn(&self) -> Splitting<'_> {
        Splitting::Joint
    }

    /// As [`Method::gives_expression`].
    fn gives_expression_dyn(&self) -> bool {
        false
    }

    /// As [`Method::fit`], with the extras listed by name.
    ///
    /// # Errors
    /// As for [`Method::fit`], and [`Error::MissingInput`] if the method needs something that is not there.
    fn fit_dyn(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<Vec<Output>>>;
}

impl<M: Method + Send + Sync> DynMethod for M {
    fn name(&self) -> &'static str {
        M::NAME
    }

    fn citation(&self) -> &'static str {
        M::CITATION
    }

    fn check_dyn(&self) -> Result<()> {
        self.check()
    }

    fn splitting_dyn(&self) -> Splitting<'_> {
        self.splitting()
    }

    fn gives_expression_dyn(&self) -> bool {
        self.gives_expression()
    }

    fn fit_dyn(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<Vec<Output>>> {
        let (spots, source) = inputs_of::<M>(spots, sources)?;
        Ok(self.fit(&spots, source, run)?.map_extras(|extras| extras.outputs()))
    }
}
