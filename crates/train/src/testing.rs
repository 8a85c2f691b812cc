//! A check of hand-written gradients, for tests of [`host_op`](crate::host_op)s and of losses built on them.

use burn::module::{Module, ModuleMapper, Param};
use burn::optim::GradientsParams;
use burn::tensor::{Tensor, TensorData};

use crate::Values;

/// The worst gap between the gradient of `loss` and central differences, as a share of that gradient's length.
///
/// Each trainable tensor of `module` is moved by itself, along the sum of its gradient and a fixed scattered direction.
/// `loss` must give the same number whenever it is given the same weights. Single precision leaves a gap of about
/// 0.001, and the corners of a ReLU somewhat more. Panics if nothing is trainable.
///
/// ```
/// use cellmosaic_core::Run;
/// use cellmosaic_train::{Activation, Dense, burn::Tensor, cpu, testing::check_gradients};
///
/// let layer = Dense::new([3, 2], Activation::Softplus, &mut Run::default().stream("weights", 0), &cpu());
/// let output = |layer: &Dense| layer.forward(Tensor::ones([4, 3], &cpu()));
/// assert!(check_gradients(&layer, |layer| output(layer).square().sum()) < 0.005);
/// // Detaching one factor loses half of the gradient.
/// assert!(check_gradients(&layer, |layer| (output(layer) * output(layer).detach()).sum()) > 0.2);
/// ```
pub fn check_gradients<M: Module>(module: &M, loss: impl Fn(&M) -> Tensor<1>) -> f64 {
    let centre = loss(module);
    let size = f64::from(centre.clone().into_scalar::<f32>()).abs();
    let gradients = GradientsParams::from_grads(centre.backward(), module);
    let gap = |skip| {
        let [(above, moved), (below, _)] = [1.0, -1.0].map(|sign| {
            let mut nudge = Nudge { gradients: &gradients, skip, rise: sign * (1e-3 * size).max(1e-9), moved: None };
            (f64::from(loss(&module.clone().map(&mut nudge)).into_scalar::<f32>()), nudge.moved)
        });
        // A slope too slight to show in single precision is judged against what would show.
        moved.map(|Moved { step, slope, length }| {
            ((above - below) / (2.0 * step) - slope).abs() / (length + 1e-4 * size / step)
        })
    };
    (0..).map_while(gap).max_by(|first, second| first.abs().total_cmp(&second.abs())).expect("a trainable tensor")
}

/// Moves one trainable tensor far enough to change the loss by about `rise`.
struct Nudge<'a> {
    gradients: &'a GradientsParams,
    /// The tensors to pass over first.
    skip: isize,
    rise: f64,
    moved: Option<Moved>,
}

struct Moved {
    step: f64,
    /// What the gradient says the slope is along the move.
    slope: f64,
    length: f64,
}

fn length(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum::<f64>().sqrt().max(1e-30)
}

impl ModuleMapper for Nudge<'_> {
    fn map_float<const D: usize>(&mut self, weights: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let values = weights.val();
        self.skip -= isize::from(values.is_require_grad());
        if self.skip != -1 || self.moved.is_some() {
            return weights;
        }
        let gradient = self.gradients.get::<D>(weights.id).unwrap_or_else(|| values.zeros_like());
        let gradient: Vec<f64> = Values::of(gradient).iter().map(|&slope| slope.into()).collect();
        let scattered: Vec<f64> = (1..=gradient.len()).map(|index| (index as f64).powi(2).sin()).collect();
        let lengths = [length(&gradient), 2.0 * length(&scattered)];
        let direction = gradient.iter().zip(&scattered).map(|(slope, other)| slope / lengths[0] + other / lengths[1]);
        let slope = direction.clone().zip(&gradient).map(|(along, slope)| along * slope).sum();
        let step = (self.rise / lengths[0]).clamp(-0.01, 0.01);
        self.moved = Some(Moved { step, slope, length: lengths[0] });
        let shift = TensorData::new(direction.map(|along| (step * along) as f32).collect(), values.dims());
        Param::from_tensor((values.clone() + Tensor::from_data(shift, &values.device())).detach())
    }
}
