//! Tensors as slices, and operations written on slices.

use std::fmt;
use std::ops::Deref;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::flex::FlexTensor;
use burn::backend::{Autodiff, Flex};
use burn::tensor::{Device, Shape, Tensor, TensorData};
use nalgebra::DMatrix;

/// The CPU as a burn device, with automatic differentiation turned on.
pub fn cpu() -> Device {
    Device::flex().autodiff()
}

/// `values`, row by row, as a tensor. Panics unless they fill the `shape`.
#[doc(hidden)]
pub fn tensor<const D: usize>(values: Vec<f32>, shape: [usize; D], device: &Device) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// Converts a matrix to a tensor of the same shape.
pub fn to_tensor(matrix: &DMatrix<f32>, device: &Device) -> Tensor<2> {
    tensor(matrix.transpose().data.into(), [matrix.nrows(), matrix.ncols()], device)
}

/// Converts a single-precision tensor to a matrix of the same shape.
pub fn to_matrix(tensor: Tensor<2>) -> DMatrix<f32> {
    let [rows, columns] = tensor.dims();
    DMatrix::from_row_slice(rows, columns, &Values::of(tensor))
}

/// The single-precision numbers of a tensor, row by row. Cheap to clone.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Values(FlexTensor);

impl Values {
    /// The numbers of `tensor`, copied only if they are on another device or not in order.
    pub fn of<const D: usize>(tensor: Tensor<D>) -> Self {
        let plain = tensor.without_autodiff().to_device(&Device::flex());
        Self::contiguous(&plain.try_into_primitive::<Flex>().expect("the tensor was moved to the CPU"))
    }

    fn contiguous(tensor: &FlexTensor) -> Self {
        Self(tensor.to_contiguous())
    }
}

impl From<Vec<f32>> for Values {
    fn from(values: Vec<f32>) -> Self {
        let len = values.len();
        Self(FlexTensor::from_data(TensorData::new(values, [len])))
    }
}

impl Deref for Values {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        self.0.as_slice().expect("host operations take single-precision tensors")
    }
}

/// A tensor of any rank on its way into [`host_op`]. Made by `tensor.into()`.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Input(Tensor<1>);

impl<const D: usize> From<Tensor<D>> for Input {
    fn from(tensor: Tensor<D>) -> Self {
        let len = tensor.shape().num_elements();
        Self(tensor.reshape([len]))
    }
}

/// A differentiable operation written as plain Rust on slices, with no copy of tensors that are on the CPU.
///
/// `forward` gets the numbers of each input. It returns those of the output, which has the given `shape`, and a
/// function from the output's gradient to the inputs' gradients. That function is told which gradients are wanted,
/// and may leave the others empty. Panics if a length is wrong, or under burn's gradient checkpointing.
///
/// ```
/// use cellmosaic_train::{Values, burn::Tensor, cpu, host_op};
///
/// let x = Tensor::<1>::from_floats([3.0], &cpu()).require_grad();
/// let squared = host_op([x.clone().into()], [1], |[x]| {
///     (vec![x[0] * x[0]].into(), move |upstream: &[f32], _| [vec![2.0 * x[0] * upstream[0]]])
/// });
/// assert_eq!(*Values::of(x.grad(&squared.backward()).unwrap()), [6.0]);
/// ```
#[doc(hidden)]
pub fn host_op<const N: usize, const D: usize, B>(
    inputs: [Input; N],
    shape: [usize; D],
    forward: impl FnOnce([Values; N]) -> (Values, B),
) -> Tensor<D>
where
    B: FnOnce(&[f32], [bool; N]) -> [Vec<f32>; N] + Send + 'static,
{
    let device = inputs[0].0.device();
    let (output, backward) = forward(inputs.each_ref().map(|input| Values::of(input.0.clone())));
    let output = output.0.reshape(Shape::from(shape));
    if !inputs.iter().any(|input| input.0.is_autodiff()) {
        return Tensor::<D>::from_primitive::<Flex>(output).to_device(&device);
    }
    let lengths = inputs.each_ref().map(|input| input.0.dims()[0]);
    let nodes = inputs.map(|Input(tensor)| {
        let tensor = tensor.autodiff().to_device(&Device::flex());
        tensor.try_into_primitive::<Autodiff<Flex>>().expect("host operations take no gradient checkpointing").node()
    });
    let recorded = match (Step { backward: Box::new(backward), lengths })
        .prepare::<NoCheckpointing>(nodes)
        .compute_bound()
        .stateful()
    {
        OpsKind::Tracked(step) => step.finish((), output),
        OpsKind::UnTracked(step) => step.finish(output),
    };
    Tensor::<D>::from_primitive::<Autodiff<Flex>>(recorded).to_device(&device)
}

type Differentiate<const N: usize> = dyn FnOnce(&[f32], [bool; N]) -> [Vec<f32>; N] + Send;

/// The backward half of a host operation, as burn records it.
struct Step<const N: usize> {
    backward: Box<Differentiate<N>>,
    lengths: [usize; N],
}

impl<const N: usize> fmt::Debug for Step<N> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("host operation")
    }
}

impl<const N: usize> Backward<Flex, N> for Step<N> {
    type State = ();

    fn backward(self, ops: Ops<(), N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let upstream = Values::contiguous(&gradients.consume::<Flex>(&ops.node));
        let found = (self.backward)(&upstream, ops.parents.each_ref().map(Option::is_some));
        for ((parent, gradient), len) in ops.parents.into_iter().zip(found).zip(self.lengths) {
            if let Some(parent) = parent {
                assert_eq!(gradient.len(), len, "the length of a gradient");
                gradients.register::<Flex>(parent.id, Values::from(gradient).0);
            }
        }
    }
}
