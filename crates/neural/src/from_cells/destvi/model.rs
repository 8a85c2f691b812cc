//! What the reference stage learns, and its file.

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Result, Scale, Signatures, setting};
use cellmosaic_train::Archive;
use serde::{Deserialize, Serialize};

use super::decoder::Decoder;
use super::prior::{CLUSTERS, Prior};

const KIND: &str = "destvi";
const VERSION: u32 = 1;

/// The result of [`DestVi`](super::DestVi)'s reference stage: each type's profile as a function of its latent state,
/// the prior of those states, and the genes' dispersions.
///
/// Its file is a safetensors file with a versioned description and a checksum.
#[derive(Clone, Debug, PartialEq)]
pub struct DestViModel {
    pub(super) signatures: Signatures,
    pub(super) decoder: Decoder,
    pub(super) prior: Prior,
    pub(super) log_sizes: Vec<f32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Description {
    genes: Vec<String>,
    types: Vec<String>,
    scale: Scale,
    hidden: usize,
    latent: usize,
}

impl Description {
    /// The name and shape of each tensor, the means first and then [`DestViModel::tensors`].
    fn layout(&self) -> [(&'static str, Vec<usize>); 11] {
        let (genes, types, hidden, latent) = (self.genes.len(), self.types.len(), self.hidden, self.latent);
        [
            ("mean_counts", vec![types, genes]),
            ("decoder.0.weight", vec![latent, hidden]),
            ("decoder.1.weight", vec![hidden, hidden]),
            ("decoder.2.weight", vec![hidden, genes]),
            ("decoder.0.offsets", vec![types, hidden]),
            ("decoder.1.offsets", vec![types, hidden]),
            ("decoder.2.offsets", vec![types, genes]),
            ("prior.log_weights", vec![types, CLUSTERS]),
            ("prior.means", vec![types, CLUSTERS, latent]),
            ("prior.log_variances", vec![types, CLUSTERS, latent]),
            ("log_sizes", vec![genes]),
        ]
    }
}

impl DestViModel {
    /// The mean counts per cell of the model's types on its genes.
    pub fn signatures(&self) -> &Signatures {
        &self.signatures
    }

    fn tensors(&self) -> impl Iterator<Item = &Vec<f32>> {
        let Prior { log_weights, means, log_variances, .. } = &self.prior;
        self.decoder.weights.iter().chain(&self.decoder.offsets).chain([
            log_weights,
            means,
            log_variances,
            &self.log_sizes,
        ])
    }

    pub(super) fn is_finite(&self) -> bool {
        self.tensors().flatten().all(|value| value.is_finite())
    }

    /// The model on the genes and types of `signatures`, which are some of its own.
    pub(super) fn select(&self, signatures: &Signatures) -> Result<Self> {
        let genes = self.signatures.genes().locate(signatures.genes(), "genes of the model")?;
        let types = self.signatures.types().locate(signatures.types(), "types of the model")?;
        Ok(Self {
            signatures: signatures.clone(),
            decoder: self.decoder.select(&genes, &types),
            prior: self.prior.select(&types),
            log_sizes: genes.iter().map(|&gene| self.log_sizes[gene]).collect(),
        })
    }

    /// The contents of the model's file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let description = Description {
            genes: self.signatures.genes().to_vec(),
            types: self.signatures.types().to_vec(),
            scale: self.signatures.scale(),
            hidden: self.decoder.hidden,
            latent: self.prior.latent,
        };
        let (mut archive, means) =
            (Archive::default(), self.signatures.values().iter().map(|&mean| mean as f32).collect());
        for ((name, shape), values) in description.layout().into_iter().zip([&means].into_iter().chain(self.tensors()))
        {
            archive.insert(name.into(), &shape, values);
        }
        archive.to_bytes(KIND, VERSION, &description)
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    ///
    /// # Errors
    /// If the bytes are damaged, or hold another kind of model or a later version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (archive, description) = Archive::from_bytes::<Description>(bytes, KIND, VERSION)?;
        setting::at_least("hidden", description.hidden, 1)?;
        setting::at_least("latent", description.latent, 1)?;
        let [means, weights @ .., first, second, biases, log_weights, state_means, log_variances, log_sizes] =
            description.layout().map(|(name, shape)| archive.floats(name, &shape));
        let ([from_state, between, to_genes], Description { genes, types, scale, hidden, latent }) =
            (weights, description);
        let means = DMatrix::from_iterator(genes.len(), types.len(), means?.into_iter().map(f64::from));
        Ok(Self {
            signatures: Signatures::new(means, genes, types)?.with_scale(scale),
            decoder: Decoder {
                hidden,
                weights: [from_state?, between?, to_genes?],
                offsets: [first?, second?, biases?],
            },
            prior: Prior { latent, log_weights: log_weights?, means: state_means?, log_variances: log_variances? },
            log_sizes: log_sizes?,
        })
    }

    /// Writes [`to_bytes`](Self::to_bytes) to a file, atomically.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        cellmosaic_files::write_model(path.as_ref(), &self.to_bytes())
    }

    /// Reads the file at `path`.
    ///
    /// # Errors
    /// If it cannot be read, or as for [`from_bytes`](Self::from_bytes). The message names the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        cellmosaic_files::read_model(path.as_ref(), Self::from_bytes)
    }
}
