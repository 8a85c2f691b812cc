//! A fitted guide, as users read it.

use cellmosaic_core::{Result, setting};
use cellmosaic_numeric::simd::Real;
use nalgebra::DMatrix;
use statrs::distribution::{ContinuousCDF, Normal};

use super::{Guide, Hierarchy, Site};

/// The approximate posterior of one matrix of latent variables: each entry is an independent log-normal.
///
/// Its summaries are exact, so they need none of the original's 1,000 draws.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// The name that the cell2location package gives it.
    pub name: &'static str,
    /// The mean ℓ of the logarithm.
    pub location: DMatrix<f64>,
    /// The standard deviation σ of the logarithm.
    pub scale: DMatrix<f64>,
}

impl Variable {
    pub(crate) fn new(site: Site, guide: &Guide<f32>) -> Self {
        let matrix = |all: &[f32]| DMatrix::from_column_slice(site.rows, site.columns, site.of(all)).cast::<f64>();
        let scale = matrix(&guide.raw_scales).map(Real::softplus);
        Self { name: site.name, location: matrix(&guide.ln_means) - 0.5 * scale.component_mul(&scale), scale }
    }

    /// The mean, exp(ℓ + σ²/2).
    pub fn mean(&self) -> DMatrix<f64> {
        self.location.zip_map(&self.scale, |location, scale| (location + 0.5 * scale * scale).exp())
    }

    /// The standard deviation, mean · √(exp σ² − 1).
    pub fn deviation(&self) -> DMatrix<f64> {
        self.mean().zip_map(&self.scale, |mean, scale| mean * (scale * scale).exp_m1().sqrt())
    }

    /// The quantile at `probability`, exp(ℓ + σ Φ⁻¹(p)).
    ///
    /// # Errors
    /// Unless the probability is between 0 and 1.
    pub fn quantile(&self, probability: f64) -> Result<DMatrix<f64>> {
        setting::require("probability", probability, probability > 0.0 && probability < 1.0, "between 0 and 1")?;
        let score = Normal::standard().inverse_cdf(probability);
        Ok(self.location.zip_map(&self.scale, |location, scale| (location + scale * score).exp()))
    }
}

/// The approximate posterior of every latent variable of a model, on the spots, genes and types that were fitted.
#[derive(Clone, Debug, PartialEq)]
pub struct Posterior(Vec<Variable>);

impl Posterior {
    pub(crate) fn new(hierarchy: &Hierarchy, guide: &Guide<f32>) -> Self {
        Self(hierarchy.sites().iter().map(|&site| Variable::new(site, guide)).collect())
    }

    /// Every variable, parents first.
    pub fn variables(&self) -> &[Variable] {
        &self.0
    }

    /// The variable with this name.
    pub fn get(&self, name: &str) -> Option<&Variable> {
        self.0.iter().find(|variable| variable.name == name)
    }
}
