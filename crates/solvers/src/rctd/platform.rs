//! What slides fitted together by RCTD share.

use cellmosaic_core::{Error, Matched, Names, Result, setting};
use serde::{Deserialize, Serialize};

use super::likelihood::SIGMAS;

/// The genes that [`Rctd`](super::Rctd) chose, their platform effect γ, and the overdispersion σ.
///
/// Every fit returns one, and [`Share::learn_platform`](cellmosaic_core::Share::learn_platform) estimates one for a
/// whole study. Pass it to [`Method::fit_with`](cellmosaic_core::Method::fit_with), with the same reference, to fit
/// further slides with the same platform effect. It can be serialised with serde for use in another process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RctdPlatform {
    pub(super) genes: Vec<String>,
    pub(super) factors: Vec<f64>,
    pub(super) sigma: f64,
}

/// What a fit's genes and platform effect come from.
#[derive(Clone, Copy)]
pub(super) enum Basis<'a> {
    Spots,
    /// A study's total in each gene of the spots as given.
    Totals(&'a [f64]),
    Given(&'a RctdPlatform),
}

impl RctdPlatform {
    /// The matched genes on which spots are fitted, and the factor of every matched gene.
    pub(super) fn aligned(&self, matched: &Matched) -> Result<(Vec<usize>, Vec<f64>)> {
        let names = Names::from(self.genes.clone());
        names.check_unique("gene")?;
        setting::at_least("genes of the platform effect", names.len(), 1)?;
        Error::check_length("factors of the platform effect", names.len(), self.factors.len())?;
        setting::within("sigma of the platform effect", self.sigma, SIGMAS)?;
        let (own, genes) = names.shared_with(matched.signatures().genes());
        if 2 * genes.len() < names.len() {
            let cause =
                format!("the spots have only {} of the {} genes of the platform effect", genes.len(), names.len());
            return Err(Error::Unsuitable { method: "rctd", cause, remedy: "fit this slide alone".into() });
        }
        let mut factors = vec![1.0; matched.n_genes()];
        for (&gene, &factor) in genes.iter().zip(own.iter().map(|&gene| &self.factors[gene])) {
            setting::positive("factor of the platform effect", factor)?;
            factors[gene] = factor;
        }
        Ok((genes, factors))
    }
}
