//! A fitted guide, as users read it.

use std::sync::OnceLock;

use cellmosaic_core::{Result, large_zeros, setting};
use cellmosaic_numeric::simd::Real;
use nalgebra::DMatrix;
use statrs::distribution::{ContinuousCDF, Normal};

use super::{Guide, Hierarchy, Site};

/// The approximate posterior of one matrix of latent variables: each entry is an independent log-normal.
///
/// Its summaries are computed in closed form, where the cell2location package estimates them from 1,000 draws.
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
    /// The mean, exp(ℓ + σ²/2).
    pub fn mean(&self) -> DMatrix<f64> {
        self.location.zip_map(&self.scale, |location, scale| (location + 0.5 * scale * scale).exp())
    }

    /// The standard deviation, mean · √(exp σ² − 1).
    pub fn deviation(&self) -> DMatrix<f64> {
        let mut values = self.mean();
        values.zip_apply(&self.scale, |value, scale| *value *= (scale * scale).exp_m1().sqrt());
        values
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

/// The log means and the σ of one site, in the precision of the fit.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Marginals {
    name: &'static str,
    ln_means: DMatrix<f32>,
    scales: DMatrix<f32>,
}

impl Marginals {
    pub(crate) fn zeros(name: &'static str, rows: usize, columns: usize) -> Self {
        let zeros = || DMatrix::from_vec(rows, columns, large_zeros(rows * columns));
        Self { name, ln_means: zeros(), scales: zeros() }
    }

    /// The log means and the σ of each column.
    pub(crate) fn columns_mut(&mut self) -> impl Iterator<Item = [&mut [f32]; 2]> {
        let rows = self.scales.nrows();
        self.ln_means.as_mut_slice().chunks_mut(rows).zip(self.scales.as_mut_slice().chunks_mut(rows)).map(Into::into)
    }

    fn variable(&self) -> Variable {
        let scale = self.scales.map(f64::from);
        let location = self.ln_means.zip_map(&scale, |ln_mean, scale| f64::from(ln_mean) - 0.5 * scale * scale);
        Variable { name: self.name, location, scale }
    }
}

/// The approximate posterior of every latent variable of a model, on the spots, genes and types that were fitted.
#[derive(Clone, Debug)]
pub struct Posterior {
    sites: Vec<Marginals>,
    /// Made when first read, since it takes twice the memory.
    variables: OnceLock<Vec<Variable>>,
}

impl PartialEq for Posterior {
    fn eq(&self, other: &Self) -> bool {
        self.sites == other.sites
    }
}

impl Posterior {
    pub(crate) fn new(hierarchy: &Hierarchy, guide: &Guide<f32>) -> Self {
        let marginals = |&site: &Site| {
            let matrix = |all: &[f32]| DMatrix::from_column_slice(site.rows, site.columns, site.of(all));
            let scales = matrix(&guide.raw_scales).map(|raw| f64::from(raw).softplus() as f32);
            Marginals { name: site.name, ln_means: matrix(&guide.ln_means), scales }
        };
        Self { sites: hierarchy.sites().iter().map(marginals).collect(), variables: OnceLock::new() }
    }

    fn position(&self, name: &str) -> usize {
        self.sites.iter().position(|site| site.name == name).expect("the site is one of this model's")
    }

    pub(crate) fn variable(&self, site: Site) -> Variable {
        self.sites[self.position(site.name)].variable()
    }

    pub(crate) fn means(&self, site: Site) -> DMatrix<f64> {
        self.sites[self.position(site.name)].ln_means.map(|ln_mean| f64::from(ln_mean).exp())
    }

    /// Puts `marginals` in the place of the site of the same name.
    pub(crate) fn replace(&mut self, marginals: Marginals) {
        let position = self.position(marginals.name);
        self.sites[position] = marginals;
        self.variables.take();
    }

    /// Every variable, parents first.
    pub fn variables(&self) -> &[Variable] {
        self.variables.get_or_init(|| self.sites.iter().map(Marginals::variable).collect())
    }

    /// The variable with this name.
    pub fn get(&self, name: &str) -> Option<&Variable> {
        self.variables().iter().find(|variable| variable.name == name)
    }
}
