//! The parameters of cell2location that the slides of a study have in common.

use cellmosaic_core::{Error, Names, Result, Signatures, setting};
use serde::{Deserialize, Serialize};

use super::model::Spatial;
use crate::variational::{Guide, Site};

/// The log of a variable's mean, and the inverse softplus of the standard deviation of its log.
type Marginal = [f32; 2];

/// The posterior of the variables that belong to no spot or batch: the platform effect m of each gene, and the loading
/// x of each type in each group.
///
/// Every fit returns one. Pass it to [`Method::fit_with`](cellmosaic_core::Method::fit_with), with the same
/// signatures, to fit further slides with the same platform effect. It can be stored with serde.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cell2locationPlatform {
    genes: Vec<String>,
    types: Vec<String>,
    sensitivities: Vec<Marginal>,
    /// Groups × types, by column.
    group_shares: Vec<Marginal>,
}

impl Cell2locationPlatform {
    pub(super) fn new(model: &Spatial, guide: &Guide<f32>, signatures: &Signatures) -> Self {
        let marginals = |site: Site| site.range().map(|at| [guide.ln_means[at], guide.raw_scales[at]]).collect();
        Self {
            genes: signatures.genes().to_vec(),
            types: signatures.types().to_vec(),
            sensitivities: marginals(model.gene_gain),
            group_shares: marginals(model.group_types),
        }
    }

    /// Where each of its variables stands in `model`, which may have fewer genes, and its marginal.
    pub(super) fn held_in(&self, model: &Spatial, signatures: &Signatures) -> Result<Vec<(usize, Marginal)>> {
        let groups = model.group_types.rows;
        Error::check_length("sensitivities of the platform effect", self.genes.len(), self.sensitivities.len())?;
        Error::check_length("group shares of the platform effect", groups * self.types.len(), self.group_shares.len())?;
        for &value in self.sensitivities.iter().chain(&self.group_shares).flatten() {
            setting::within("a parameter of the platform effect", value, -1e6..=1e6)?;
        }
        let genes = Names::from(self.genes.clone()).locate(signatures.genes(), "genes of the platform effect")?;
        let types = Names::from(self.types.clone()).locate(signatures.types(), "types of the platform effect")?;
        let sensitivities = genes.iter().map(|&gene| self.sensitivities[gene]);
        let shares = types.iter().flat_map(|&column| &self.group_shares[column * groups..][..groups]).copied();
        Ok(model.gene_gain.range().zip(sensitivities).chain(model.group_types.range().zip(shares)).collect())
    }
}
