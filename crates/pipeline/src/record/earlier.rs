//! Bringing a record of version 0.3.0 or before up to date.

use cellmosaic_core::{Merging, Role, Splitting};

use super::{RunRecord, TRAINED};
use crate::{ChosenMethod, Setting};

/// Those versions said by name alone what is a file, and what a result means.
pub(super) fn complete(mut record: RunRecord) -> RunRecord {
    for key in ["reference", "signatures", "prepared", TRAINED] {
        let path = record.inputs.get(key).or(record.settings.get(key)).and_then(|path| path.as_str());
        record.files.extend(path.map(|path| (key.to_owned(), vec![path.into()])));
    }
    let method = ChosenMethod::named(&record.method, &Setting::fields_of(&record.settings));
    record.fits_spots_apart = method.is_ok_and(|method| matches!(method.splitting_dyn(), Splitting::Apart));
    for (name, extra) in &mut record.extras {
        (extra.role, extra.merging) = match name.as_str() {
            "fit_score" => (Some(Role::FitScore), Merging::Join),
            "residuals" | "log_error" => (Some(Role::Misfit), Merging::Join),
            "unexplained" => (Some(Role::Unexplained), Merging::Join),
            "unexplained_genes" => (Some(Role::UnexplainedGenes), Merging::Join),
            "presence" => (Some(Role::Presence), Merging::Join),
            "standard_errors" => (Some(Role::StandardErrors), Merging::Join),
            "abundance_q05" => (Some(Role::LeastAbundance), Merging::Join),
            "confusable_pairs" => (Some(Role::ConfusablePairs), Merging::Mean),
            "self_test" => (Some(Role::SelfTest), Merging::Mean),
            "clusters" | "colocation_loadings" | "colocation_types" | "colocation_stability" => {
                (None, Merging::WithinSlide)
            }
            _ => (None, Merging::Join),
        };
    }
    record
}
