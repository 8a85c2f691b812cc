//! Everything that may be known about the cell types.

use crate::{Reference, Result, Signatures, Spots, Table};

/// Spots whose composition is known, as training data for supervised methods. Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct LabelledSpots {
    spots: Spots,
    truth: Table,
}

impl LabelledSpots {
    /// Joins spots, by name, to a spots × types table of cell numbers or proportions.
    ///
    /// # Errors
    /// If a spot is missing from the table, a name repeats, or a value is negative or not finite.
    pub fn new(spots: Spots, truth: &Table) -> Result<Self> {
        truth.rows().check_unique("spot")?;
        truth.columns().check_unique("cell type")?;
        let truth = truth.select_rows(&truth.rows().locate(spots.names(), "table of known compositions")?);
        truth.check_non_negative("known composition")?;
        Ok(Self { spots, truth })
    }

    /// The spots.
    pub fn spots(&self) -> &Spots {
        &self.spots
    }

    /// Spots × types cell numbers or proportions, in the order of the spots.
    pub fn truth(&self) -> &Table {
        &self.truth
    }
}

impl From<&LabelledSpots> for LabelledSpots {
    fn from(labelled: &LabelledSpots) -> Self {
        labelled.clone()
    }
}

/// Signatures, with the single cells behind them and labelled spots where there are any. Cheap to clone.
///
/// It is the input of methods that use whatever they are given, and of every [`DynMethod`](crate::DynMethod).
/// Make one with `Sources::from(&signatures)` or `Sources::from(&reference)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Sources {
    signatures: Signatures,
    reference: Option<Reference>,
    labelled: Option<LabelledSpots>,
}

impl Sources {
    /// Adds spots of known composition.
    #[must_use]
    pub fn with_labelled(self, labelled: LabelledSpots) -> Self {
        Self { labelled: Some(labelled), ..self }
    }

    /// The signatures: those given, or the reference's.
    pub fn signatures(&self) -> &Signatures {
        &self.signatures
    }

    /// The single cells.
    pub fn reference(&self) -> Option<&Reference> {
        self.reference.as_ref()
    }

    /// The spots of known composition.
    pub fn labelled(&self) -> Option<&LabelledSpots> {
        self.labelled.as_ref()
    }
}

impl From<&Signatures> for Sources {
    fn from(signatures: &Signatures) -> Self {
        Self { signatures: signatures.clone(), reference: None, labelled: None }
    }
}

impl From<&Reference> for Sources {
    fn from(reference: &Reference) -> Self {
        Self { signatures: reference.into(), reference: Some(reference.clone()), labelled: None }
    }
}

impl From<&Sources> for Sources {
    fn from(sources: &Sources) -> Self {
        sources.clone()
    }
}
