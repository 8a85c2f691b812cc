//! The forms of input that a method can ask for.

use crate::{LabelledSpots, LocatedSpots, Reference, Result, Signatures, Sources, Spots};

/// A type of spatial input that a method can require.
pub trait FromSpots: Sized {
    /// Converts `spots` to this type.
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

/// A type of reference input that a method can require.
pub trait FromSources: Sized {
    /// Extracts this type of input from `sources`.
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
