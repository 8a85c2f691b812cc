//! The one trait of all methods.

use crate::{Error, Extras, Fit, LabelledSpots, LocatedSpots, Output, Reference, Result, Run};
use crate::{Signatures, Sources, Spots};

/// A way to find the cell types in each spot. The implementing type holds the method's settings.
///
/// The associated types say what the method needs, so a missing input is a compile error.
/// The [crate page](crate#writing-a-method) has a whole implementation.
pub trait Method {
    /// [`Spots`], or [`LocatedSpots`] if the method needs positions.
    type Spots: FromSpots;
    /// [`Signatures`], [`Reference`], [`LabelledSpots`], or [`Sources`] if the method uses whatever there is.
    type Source: FromSources;
    /// What only this method gives.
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

    /// The method itself, on checked settings. Implement this; call [`fit`](Self::fit).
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

    fn fit_dyn(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<Vec<Output>>> {
        let missing = |needs| Error::MissingInput { method: M::NAME, needs };
        let spots = M::Spots::from_spots(spots).map_err(missing)?;
        let source = M::Source::from_sources(sources).map_err(missing)?;
        Ok(self.fit(&spots, source, run)?.map_extras(|extras| extras.outputs()))
    }
}

/// A form of spots that a method can ask for.
pub trait FromSpots: Sized {
    /// This form of `spots`.
    ///
    /// # Errors
    /// What is missing, as the end of the sentence "the method needs …".
    fn from_spots(spots: &Spots) -> Result<Self, &'static str>;
}

impl FromSpots for Spots {
    fn from_spots(spots: &Spots) -> Result<Self, &'static str> {
        Ok(spots.clone())
    }
}

impl FromSpots for LocatedSpots {
    fn from_spots(spots: &Spots) -> Result<Self, &'static str> {
        spots.located().ok_or("the position of each spot")
    }
}

/// A kind of knowledge about cell types that a method can ask for.
pub trait FromSources: Sized {
    /// This part of `sources`.
    ///
    /// # Errors
    /// What is missing, as the end of the sentence "the method needs …".
    fn from_sources(sources: &Sources) -> Result<Self, &'static str>;
}

impl FromSources for Sources {
    fn from_sources(sources: &Sources) -> Result<Self, &'static str> {
        Ok(sources.clone())
    }
}

impl FromSources for Signatures {
    fn from_sources(sources: &Sources) -> Result<Self, &'static str> {
        Ok(sources.signatures().clone())
    }
}

impl FromSources for Reference {
    fn from_sources(sources: &Sources) -> Result<Self, &'static str> {
        sources.reference().cloned().ok_or("a reference of labelled single cells, not only signatures")
    }
}

impl FromSources for LabelledSpots {
    fn from_sources(sources: &Sources) -> Result<Self, &'static str> {
        sources.labelled().cloned().ok_or("spots of known composition")
    }
}
