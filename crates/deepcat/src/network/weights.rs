//! A network's weights as a list of named matrices.

use cellmosaic_core::Stream;
use cellmosaic_train::Values;
use cellmosaic_train::burn::module::{Module, Param, ParamId};
use cellmosaic_train::burn::tensor::{Tensor, TensorData};
use cellmosaic_train::{Archive, burn, cpu};
use rand::RngExt;

use crate::Result;
use crate::trunk::layers::Layout;

/// How a matrix starts.
#[derive(Clone, Debug)]
pub(super) enum Fill {
    Zero,
    /// Between minus and plus this bound.
    Uniform(f32),
    /// Xavier matrices, gains of 1 and biases of 0, in one list.
    Encoder(Layout),
}

#[derive(Clone, Debug)]
struct Entry {
    name: String,
    shape: [usize; 2],
    fill: Fill,
    is_free: bool,
}

/// The names and shapes of a network's matrices. A layer knows its own by their indices.
#[derive(Clone, Debug, Default)]
pub(crate) struct Plan(Vec<Entry>);

/// The indices of an affine map's matrix and bias.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dense {
    pub(super) matrix: usize,
    pub(super) bias: usize,
}

/// The matrices of a [`Plan`].
#[derive(Module, Debug)]
pub(crate) struct Weights {
    matrices: Vec<Param<Tensor<2>>>,
}

pub(super) fn xavier(inputs: usize, outputs: usize) -> f32 {
    (6.0 / (inputs + outputs) as f32).sqrt()
}

impl Plan {
    pub(super) fn add(&mut self, name: String, shape: [usize; 2], fill: Fill, is_free: bool) -> usize {
        self.0.push(Entry { name, shape, fill, is_free });
        self.0.len() - 1
    }

    pub(super) fn dense(&mut self, name: &str, inputs: usize, outputs: usize) -> Dense {
        let matrix =
            self.add(format!("{name}.weight"), [inputs, outputs], Fill::Uniform(xavier(inputs, outputs)), true);
        Dense { matrix, bias: self.add(format!("{name}.bias"), [1, outputs], Fill::Zero, true) }
    }

    pub(crate) fn parameters(&self) -> usize {
        self.0.iter().map(|entry| entry.shape[0] * entry.shape[1]).sum()
    }

    pub(super) fn draw(&self, stream: &mut Stream) -> Vec<Vec<f32>> {
        let mut uniform =
            |values: &mut [f32], bound: f32| values.fill_with(|| bound * (2.0 * stream.random::<f32>() - 1.0));
        let draw = |entry: &Entry| {
            let mut values = vec![0.0; entry.shape[0] * entry.shape[1]];
            match &entry.fill {
                Fill::Zero => {}
                Fill::Uniform(bound) => uniform(&mut values, *bound),
                Fill::Encoder(Layout { affines, norms, .. }) => {
                    affines.iter().for_each(|map| uniform(&mut values[map.matrix()], xavier(map.inputs, map.outputs)));
                    norms.iter().for_each(|norm| values[norm.gains()].fill(1.0));
                }
            }
            values
        };
        self.0.iter().map(draw).collect()
    }

    /// A matrix's id is its index, so that a saved optimiser finds its own state again.
    pub(crate) fn weights(&self, values: Vec<Vec<f32>>) -> Weights {
        let matrix = |(id, (entry, values)): (u64, (&Entry, Vec<f32>))| {
            let tensor = Tensor::from_data(TensorData::new(values, entry.shape), &cpu());
            Param::initialized(ParamId::from(id), tensor).set_require_grad(entry.is_free)
        };
        Weights { matrices: (0..).zip(self.0.iter().zip(values)).map(matrix).collect() }.valid()
    }

    pub(crate) fn save(&self, weights: &Weights, prefix: &str, archive: &mut Archive) {
        for (entry, matrix) in self.0.iter().zip(&weights.matrices) {
            archive.insert(format!("{prefix}.{}", entry.name), &entry.shape, &Values::of(matrix.val()));
        }
    }

    pub(crate) fn load(&self, prefix: &str, archive: &Archive) -> Result<Weights> {
        let values = self.0.iter().map(|entry| archive.floats(&format!("{prefix}.{}", entry.name), &entry.shape));
        Ok(self.weights(values.collect::<Result<_, _>>()?))
    }
}

impl Weights {
    pub(super) fn get(&self, index: usize) -> Tensor<2> {
        self.matrices[index].val()
    }

    pub(super) fn apply(&self, dense: Dense, input: Tensor<2>) -> Tensor<2> {
        input.matmul(self.get(dense.matrix)) + self.get(dense.bias)
    }
}
