//! Adam in one pass over each tensor, where burn's makes a dozen.

use burn::backend::Flex;
use burn::backend::flex::FlexTensor;
use burn::optim::decay::WeightDecayConfig;
use burn::optim::{AdamConfig, AdamState, AdaptiveMomentumState, Optimizer};
use burn::tensor::{Device, Tensor};
use cellmosaic_numeric::simd::{Adam, Formula, Precision, Real};
use rayon::prelude::*;

use crate::Values;

const DECAYS: [f64; 2] = [0.9, 0.999];
/// The weights that one thread updates in a row.
const TILE: usize = 1 << 15;

/// burn's Adam with PyTorch's constants, and with its state. On a GPU it is burn's own.
#[derive(Clone)]
pub(crate) struct FusedAdam {
    weight_decay: f32,
    plain: burn::optim::Adam,
}

impl FusedAdam {
    pub(crate) fn new(weight_decay: f32) -> Self {
        let penalty = (weight_decay > 0.0).then(|| WeightDecayConfig::new(weight_decay));
        Self { weight_decay, plain: AdamConfig::new().with_epsilon(1e-8).with_weight_decay(penalty).build() }
    }
}

impl Optimizer for FusedAdam {
    type State<const D: usize> = AdamState<D>;

    fn step<const D: usize>(
        &self,
        rate: f64,
        weights: Tensor<D>,
        gradient: Tensor<D>,
        state: Option<AdamState<D>>,
    ) -> (Tensor<D>, Option<AdamState<D>>) {
        if weights.device().without_autodiff() != Device::flex() {
            return self.plain.step(rate, weights, gradient, state);
        }
        let (time, mean, square) = match state {
            Some(AdamState { momentum }) => (momentum.time, momentum.moment_1, momentum.moment_2),
            None => (0, weights.zeros_like(), weights.zeros_like()),
        };
        let update = Update { adam: Adam::at(time, -rate, DECAYS), weight_decay: self.weight_decay.into() };
        let (gradient, mut tensors) = (Values::of(gradient), [weights, mean, square].map(in_order));
        let [weights, mean, square] = tensors.each_mut().map(|tensor| tensor.storage_mut::<f32>().par_chunks_mut(TILE));
        (gradient.par_chunks(TILE), weights, mean, square)
            .into_par_iter()
            .for_each(|(gradient, weights, mean, square)| f32::map(update, [gradient], [weights, mean, square]));
        let [weights, mean, square] = tensors.map(Tensor::from_primitive::<Flex>);
        (weights, Some(AdamState::new(AdaptiveMomentumState::new(time + 1, mean, square))))
    }

    fn to_device<const D: usize>(state: AdamState<D>, device: &Device) -> AdamState<D> {
        burn::optim::Adam::to_device(state, device)
    }
}

/// The tensor with its numbers in order, filling its storage, which is copied when written if it is shared.
fn in_order<const D: usize>(tensor: Tensor<D>) -> FlexTensor {
    tensor.without_autodiff().try_into_primitive::<Flex>().expect("the tensor is on the CPU").to_contiguous()
}

#[derive(Clone, Copy)]
struct Update {
    adam: Adam,
    weight_decay: f64,
}

impl Formula<1, 3> for Update {
    #[inline(always)]
    fn apply<R: Real>(self, [gradient]: [R; 1], state: [R; 3]) -> [R; 3] {
        self.adam.ascend(state[0].times_plus(gradient.like(self.weight_decay), gradient), state)
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::TensorData;

    use super::*;

    #[test]
    fn its_steps_are_burns_and_leave_shared_weights_alone() {
        let wave = |phase: f32| {
            let values = Vec::from_iter((0..3 * TILE / 2).map(|index| (phase + index as f32).sin()));
            Tensor::<2>::from_data(TensorData::new(values, [3, TILE / 2]), &Device::flex()).transpose()
        };
        let (fused, start) = (FusedAdam::new(0.1), wave(0.0) * 1.0);
        let (mut ours, mut theirs) = ((start.clone(), None), (start.clone(), None));
        for step in 1..5 {
            ours = fused.step(0.01, ours.0, wave(step as f32) + 2.0, ours.1);
            theirs = fused.plain.step(0.01, theirs.0, wave(step as f32) + 2.0, theirs.1);
        }
        assert!((ours.0 - theirs.0).abs().max().into_scalar::<f32>() < 1e-5);
        assert_eq!(*Values::of(start), *Values::of(wave(0.0)));
    }
}
