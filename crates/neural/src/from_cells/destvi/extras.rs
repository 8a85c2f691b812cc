//! What DestVI gives beyond the proportions.

use cellmosaic_core::{Extras, Matched, Names, Output, OutputData, Result, Table};

use super::readout::Found;
use super::{DestVi, DestViModel};

/// The outputs of [`DestVi`] besides the composition. A type's latent state and expression mean little in a spot where
/// that type is absent.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DestViExtras {
    /// The model from the reference stage, which can be applied to another slide.
    pub model: DestViModel,
    /// Each type's latent state in each spot. The columns are `type:0`, `type:1` and so on.
    pub states: Table,
    /// The fraction of each spot's RNA that no reference type explains.
    pub unknown: Table,
    /// Each gene's platform effect e^β and negative binomial size (inverse overdispersion) θ.
    pub genes: Table,
    /// The fraction ρ of each type's RNA that each [requested gene](DestVi::expression) makes up in each spot, in
    /// columns `type:gene`.
    pub expression: Option<Table>,
    /// The spot's counts of those genes, divided among the types, in the same columns.
    pub assigned_counts: Option<Table>,
}

impl DestViExtras {
    pub(super) fn new(settings: &DestVi, matched: &Matched, model: &DestViModel, found: &Found) -> Result<Self> {
        let by_type = |parts: &[String]| {
            let types = matched.signatures().types().iter();
            Names::from_iter(types.flat_map(|name| parts.iter().map(move |part| format!("{name}:{part}"))))
        };
        let [expression, assigned_counts] = [&found.profiles, &found.assigned].map(|values| {
            (!values.is_empty()).then(|| matched.spot_table(values.clone(), by_type(&settings.expression))).transpose()
        });
        Ok(Self {
            model: model.clone(),
            states: matched.spot_table(found.states.clone(), by_type(&Names::numbered("", model.prior.latent)))?,
            unknown: matched.spot_table(found.unknown.clone(), ["unknown"])?,
            genes: Table::new(found.genes.clone(), matched.signatures().genes(), ["platform_effect", "size"])?,
            expression: expression?,
            assigned_counts: assigned_counts?,
        })
    }
}

impl Extras for DestViExtras {
    fn outputs(&self) -> Vec<Output> {
        let tables = [
            ("states", "The latent state of each type in each spot.", Some(&self.states)),
            ("unknown", "The fraction of each spot's RNA that no type explains.", Some(&self.unknown)),
            ("genes", "Each gene's platform effect and negative binomial size.", Some(&self.genes)),
            ("expression", "Each requested gene's fraction of each type's RNA in each spot.", self.expression.as_ref()),
            (
                "assigned_counts",
                "The counts of each requested gene, divided among the types.",
                self.assigned_counts.as_ref(),
            ),
        ];
        let model = OutputData::Model(self.model.to_bytes().into());
        let tables = tables.into_iter().filter_map(|(name, about, table)| Some(Output::new(name, about, table?)));
        tables
            .chain([Output::new("model", "The reference stage; give it as `trained` for another slide.", model)])
            .collect()
    }
}
