//! GNN-C2L's layer between the abundances of the prior and those of the likelihood.

use nalgebra::DMatrix;

use super::model::Spatial;
use crate::variational::{Draw, Float, Gradient, Guide};

/// Keeps the prior mean of γ above zero.
const SMALLEST_MEAN: f32 = 1e-5;

/// A trainable map from cell2location's abundances w to the prior means κ of new ones, γ ~ Gamma(v_w κ, v_w).
///
/// γ then replaces w in the likelihood, and is the result (Viñas et al. 2023). Every matrix is spots × types.
pub trait Network {
    /// The forward pass: returns κ, which must not be negative. Not every call is followed by
    /// [`backward`](Self::backward).
    fn forward(&mut self, abundance: &DMatrix<f32>) -> DMatrix<f32>;

    /// The backward pass: given the gradient of the *loss* with respect to the last κ, returns the gradient with
    /// respect to w, and stores that with respect to the network's weights.
    fn backward(&mut self, kappa_gradient: &DMatrix<f32>) -> DMatrix<f32>;

    /// Updates the weights with their last gradient. `rate` is the current learning rate of the rest of the model.
    fn step(&mut self, rate: f32);

    /// Whether the platform effect is fixed at that of a fit without the network.
    fn holds_platform(&self) -> bool {
        false
    }
}

impl Spatial {
    /// Adds γ, starting at the network's answer to the start of w.
    pub(super) fn add_gamma_layer(&mut self, network: &mut dyn Network) {
        let start = self.gamma_means(&Draw::<f64>::at(self.hierarchy.start()), network);
        self.gamma = Some(self.hierarchy.free("a_sf", [self.cells.rows, self.cells.columns], start));
    }

    /// Starts every variable where a fit without γ left it, and γ at that fit's w.
    pub(super) fn start_from(&mut self, guide: &Guide<f32>) {
        for site in self.hierarchy.sites().to_vec() {
            let source = if Some(site) == self.gamma { self.cells } else { site };
            self.hierarchy.start_at(site, guide.means(source).iter().copied());
        }
    }

    fn gamma_means<T: Float>(&self, draw: &Draw<T>, network: &mut dyn Network) -> Vec<T> {
        let kappa = network.forward(&self.single(self.cells.of(&draw.values), 1.0));
        kappa.as_slice().iter().map(|&kappa| T::of((kappa + SMALLEST_MEAN).into())).collect()
    }

    /// Spots × types `values` times `factor`, in single precision.
    fn single<T: Float>(&self, values: &[T], factor: f32) -> DMatrix<f32> {
        DMatrix::from_vec(
            self.cells.rows,
            self.cells.columns,
            values.iter().map(|&value| factor * value.into() as f32).collect(),
        )
    }

    pub(super) fn log_gamma_prior<T: Float>(&self, draw: &Draw<T>, network: &mut dyn Network) -> f64 {
        self.abundance().log_density_around(draw, &self.gamma_means(draw, network), self.abundance_rate)
    }

    pub(super) fn add_gamma_gradient<T: Float>(
        &self,
        draw: &Draw<T>,
        network: &mut dyn Network,
        gradient: &mut Gradient<T>,
    ) {
        let mut derivatives = self.gamma_means(draw, network);
        self.abundance().add_gradient_around(draw, &mut derivatives, self.abundance_rate, gradient);
        let loss_derivatives = network.backward(&self.single(&derivatives, -1.0));
        let derivatives: Vec<T> =
            loss_derivatives.as_slice().iter().map(|&derivative| T::of((-derivative).into())).collect();
        self.cells.add_derivatives(draw, &derivatives, &mut gradient.sampled);
    }
}
