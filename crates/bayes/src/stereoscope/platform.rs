//! What slides fitted together by Stereoscope share.

use cellmosaic_core::{Error, Names, Result, setting};
use cellmosaic_counts::pass::Point;
use serde::{Deserialize, Serialize};

/// The platform effect β of each gene, and its level softplus(η) in the noise component.
///
/// Every fit returns one. Pass it to [`Method::fit_with`](cellmosaic_core::Method::fit_with), with the same
/// reference, to fit further slides with the same platform effect. It can be stored with serde.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StereoscopePlatform {
    genes: Vec<String>,
    factors: Vec<f32>,
    noise_levels: Vec<f32>,
}

impl StereoscopePlatform {
    pub(super) fn new(genes: &Names, point: &Point<f32>) -> Self {
        let [factors, noise_levels] = [&point.gain, &point.background].map(|values| values.as_slice().to_vec());
        Self { genes: genes.to_vec(), factors, noise_levels }
    }

    /// The factors and the noise levels of `genes`.
    pub(super) fn aligned(&self, genes: &Names) -> Result<[Vec<f32>; 2]> {
        let places = Names::from(self.genes.clone()).locate(genes, "genes of the platform effect")?;
        let parts = [&self.factors, &self.noise_levels];
        for values in parts {
            Error::check_length("values of the platform effect", self.genes.len(), values.len())?;
            values.iter().try_for_each(|&value| setting::positive("a value of the platform effect", value.into()))?;
        }
        Ok(parts.map(|values| places.iter().map(|&gene| values[gene]).collect()))
    }
}
