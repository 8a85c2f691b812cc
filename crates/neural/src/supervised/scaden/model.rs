//! A trained Scaden, and its file.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Counts, Names, Result, Scale, Signatures, setting};
use cellmosaic_train::burn::module::{Module, Param};
use cellmosaic_train::burn::tensor::Tensor;
use cellmosaic_train::{Archive, Dense, Values, cpu, tensor};
use serde::{Deserialize, Serialize};

use super::Scaden;
use super::network::{NETWORKS, Perceptron};
use crate::supervised::Loss;

const KIND: &str = "scaden";
const VERSION: u32 = 1;

/// The three trained networks of [`Scaden`], with their genes and types. Cheap to clone.
///
/// Its file is [safetensors](Archive) of kind `scaden`, version 1. It holds `network<n>.layer<l>.weight` (inputs ×
/// outputs) and `.bias` for each layer, and `signatures` (types × genes), which convert cell proportions to RNA
/// proportions.
#[derive(Clone, PartialEq)]
pub struct ScadenModel {
    description: Arc<Description>,
    tensors: Arc<Archive>,
    genes: Names,
    signatures: Signatures,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Description {
    /// The networks' inputs, in order.
    genes: Vec<String>,
    types: Vec<String>,
    signature_genes: Vec<String>,
    scale: Scale,
    width: usize,
    loss: Loss,
    /// The mean counts of a mixture, in the networks' genes.
    depth: f64,
    validation_rmse: f64,
}

fn tensor_name(network: usize, layer: usize, part: &str) -> String {
    format!("network{network}.layer{layer}.{part}")
}

impl ScadenModel {
    pub(super) fn new(
        settings: &Scaden,
        networks: &[Perceptron],
        signatures: &Signatures,
        mixtures: &Counts,
        validation_rmse: f64,
    ) -> Result<Self> {
        let mut tensors = Archive::default();
        for network in networks {
            for (layer, Dense { weight, bias, .. }) in network.layers.iter().enumerate() {
                tensors.insert(tensor_name(network.index, layer, "weight"), &weight.dims(), &Values::of(weight.val()));
                tensors.insert(tensor_name(network.index, layer, "bias"), &bias.dims(), &Values::of(bias.val()));
            }
        }
        let shape = [signatures.n_types(), signatures.n_genes()];
        tensors.insert("signatures".into(), &shape, signatures.values().clone().cast::<f32>().as_slice());
        let description = Description {
            genes: mixtures.genes().to_vec(),
            types: signatures.types().to_vec(),
            signature_genes: signatures.genes().to_vec(),
            scale: signatures.scale(),
            width: settings.width,
            loss: settings.loss,
            depth: mixtures.row_totals().mean(),
            validation_rmse,
        };
        Self::assemble(tensors, description)
    }

    fn assemble(tensors: Archive, description: Description) -> Result<Self> {
        let Description { genes, types, signature_genes, scale, width, .. } = &description;
        setting::within("width", *width, Perceptron::WIDTHS)?;
        setting::at_least("genes", genes.len(), 1)?;
        let genes = Names::from_iter(genes);
        genes.check_unique("gene")?;
        let values = tensors.floats("signatures", &[types.len(), signature_genes.len()])?;
        let values = DMatrix::from_vec(signature_genes.len(), types.len(), values).cast();
        let signatures = Signatures::new(values, signature_genes.clone(), types.clone())?.with_scale(*scale);
        Ok(Self { description: description.into(), tensors: tensors.into(), genes, signatures })
    }

    /// The input genes of the networks.
    pub fn genes(&self) -> &Names {
        &self.genes
    }

    /// The signatures of the types that the networks predict.
    pub fn signatures(&self) -> &Signatures {
        &self.signatures
    }

    /// The mean library size of the training mixtures, over [the model's genes](Self::genes).
    pub fn depth(&self) -> f64 {
        self.description.depth
    }

    /// The RMSE of the proportions on the validation mixtures.
    pub fn validation_rmse(&self) -> f64 {
        self.description.validation_rmse
    }

    /// The contents of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.tensors.to_bytes(KIND, VERSION, &*self.description)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    ///
    /// # Errors
    /// If the bytes are damaged, or hold another kind of model or another version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (tensors, description) = Archive::from_bytes(bytes, KIND, VERSION)?;
        let model = Self::assemble(tensors, description)?;
        model.networks()?;
        Ok(model)
    }

    /// Writes [`to_bytes`](Self::to_bytes) to a file, atomically.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        cellmosaic_files::write_model(path.as_ref(), &self.to_bytes())
    }

    /// Reads its file, such as `extras/model.safetensors` of a result folder.
    ///
    /// # Errors
    /// If the file cannot be read, and as for [`from_bytes`](Self::from_bytes). The message names the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        cellmosaic_files::read_model(path.as_ref(), Self::from_bytes)
    }

    pub(super) fn loss(&self) -> Loss {
        self.description.loss
    }

    /// The networks, ready to predict.
    pub(super) fn networks(&self) -> Result<Vec<Perceptron>> {
        let shape = [self.genes.len(), self.description.width, self.signatures.n_types()];
        let network = |index| {
            let layer = |(layer, (widths, activation)): (usize, ([usize; 2], _))| {
                let weight = self.weights(&tensor_name(index, layer, "weight"), widths)?;
                Ok(Dense { weight, bias: self.weights(&tensor_name(index, layer, "bias"), [widths[1]])?, activation })
            };
            let layers = Perceptron::layout(index, shape).into_iter().enumerate().map(layer).collect::<Result<_>>()?;
            Ok(Perceptron { layers, index }.valid())
        };
        (0..NETWORKS).map(network).collect()
    }

    fn weights<const D: usize>(&self, name: &str, shape: [usize; D]) -> Result<Param<Tensor<D>>> {
        Ok(Param::from_tensor(tensor(self.tensors.floats(name, &shape)?, shape, &cpu())))
    }
}

impl fmt::Debug for ScadenModel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("ScadenModel");
        fields.field("genes", &self.genes.len()).field("types", self.signatures.types()).finish_non_exhaustive()
    }
}
