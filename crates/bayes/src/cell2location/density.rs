//! The exact log joint density, for checks and for other ways of inference.

use std::ops::Range;

use cellmosaic_core::{Error, Matched, Method, Result};

use super::model::Spatial;
use super::{Cell2location, Network};
use crate::variational::{Draw, Gradient};

/// The log joint density of a [`Cell2location`] model in double precision, as a function of the logarithms of all its
/// variables (so with their Jacobian). It runs the code of a fit, but for the likelihood, which is the plain one.
#[doc(hidden)]
pub struct Density(Spatial);

impl Density {
    /// The density of the model that `settings` would fit, with the γ layer if there is a `network`.
    ///
    /// # Errors
    /// If a setting is out of range.
    pub fn new(settings: &Cell2location, matched: &Matched, network: Option<&mut dyn Network>) -> Result<Self> {
        settings.check()?;
        let mut model = Spatial::new(settings, matched.spots(), matched.signatures().values())?;
        if let Some(network) = network {
            model.add_gamma_layer(network);
        }
        Ok(Self(model))
    }

    /// The logarithms at which a fit starts.
    pub fn start(&self) -> &[f64] {
        self.0.hierarchy.start()
    }

    /// The name of each [`Variable`](crate::Variable) and where it lies, column by column, among the logarithms.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, Range<usize>)> + '_ {
        self.0.hierarchy.sites().iter().map(|site| (site.name, site.range()))
    }

    /// The log density at `logs`, and its gradient. The network is left holding the gradient of its weights.
    ///
    /// # Errors
    /// If `logs` is not as long as [`start`](Self::start), or a network is given here but was not to
    /// [`new`](Self::new), or the reverse.
    pub fn evaluate(&self, logs: &[f64], network: Option<&mut dyn Network>) -> Result<(f64, Vec<f64>)> {
        Error::check_length("logarithms", self.start().len(), logs.len())?;
        Error::check_length("networks", self.0.gamma.iter().len(), network.iter().len())?;
        let (log_density, gradient) = self.0.exact(&Draw::at(logs), network);
        Ok((log_density, gradient.total()))
    }
}

impl Spatial {
    pub(super) fn exact(&self, draw: &Draw<f64>, mut network: Option<&mut dyn Network>) -> (f64, Gradient<f64>) {
        let (point, mut gradient) = (self.point(draw), Gradient::zeros(draw.logs.len()));
        let (log_likelihood, derivatives) = self.pass.plain(&point);
        let log_prior = self.log_prior(draw, network.as_deref_mut());
        self.add_likelihood_gradient(&point, derivatives, &mut gradient.sampled);
        self.add_prior_gradient(draw, network, &mut gradient);
        (log_likelihood + log_prior, gradient)
    }
}
