//! The model's constants by name, for the benchmark that chooses them. None of this is stable.

use cellmosaic_core::{Matched, Result, Run, Sources, Spots, Table, setting};

use crate::constants::Constants;
use crate::fitted::Inputs;
use crate::method::Auto;

/// Each constant with its value.
pub fn constants() -> Vec<(&'static str, f64)> {
    Constants::default().by_name().into_iter().map(|(name, value)| (name, *value)).collect()
}

/// The proportions of a fit with some constants changed, and with no labelled spots.
pub fn proportions(auto: &Auto, changes: &[(String, f64)], spots: &Spots, sources: &Sources) -> Result<Table> {
    let (constants, run, matched) = (changed(changes)?, Run::default(), Matched::new(spots, sources.signatures())?);
    let fitted = Inputs::new(spots, &matched, sources, &auto.plan(&constants, &run))?.fit(None)?;
    matched.spot_type_table(fitted.passes.shares.into_matrix())
}

fn changed(changes: &[(String, f64)]) -> Result<Constants> {
    let mut constants = Constants::default();
    for (name, value) in changes {
        let found = constants.by_name().into_iter().find(|(known, _)| known == name).map(|(_, old)| *old = *value);
        setting::require("constant", name, found.is_some(), "one of the model's")?;
    }
    Ok(constants)
}
