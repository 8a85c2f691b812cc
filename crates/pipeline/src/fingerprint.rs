//! Short digests that tell whether two results used the same signatures and platform effect.

use std::collections::HashSet;

use cellmosaic_core::{Names, Signatures};
use cellmosaic_io::gene_key;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

/// Digests of a result's inputs, which a merge compares. They guard against mistakes, not forgery.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fingerprints {
    /// The digest of the signatures, rounded to single precision. It does not depend on the order of genes or types.
    pub signatures: String,
    /// The digest of the signatures' genes that the spots have. It does not depend on their order.
    pub genes: String,
    /// The digest of the prepared study, if there was one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preparation: Option<String>,
}

impl Fingerprints {
    pub(crate) fn new(signatures: &Signatures, genes_of_spots: &Names, preparation: Option<String>) -> Self {
        let (types, values) = (signatures.types(), signatures.values());
        let mut order = Vec::from_iter(0..types.len());
        order.sort_unstable_by_key(|&column| &types[column]);
        let mut header = Digest::default();
        order.iter().for_each(|&column| header.text(&types[column]));

        let in_spots: HashSet<&String> = genes_of_spots.iter().collect();
        let (mut all, mut shared, mut row) = (header.0.digest128(), 0_u128, Vec::new());
        for (gene, name) in signatures.genes().iter().enumerate() {
            row.clear();
            row.extend(gene_key(name).bytes());
            if in_spots.contains(name) {
                shared = shared.wrapping_add(xxh3_128(&row));
            }
            row.extend(order.iter().flat_map(|&column| (values[(gene, column)] as f32).to_le_bytes()));
            all = all.wrapping_add(xxh3_128(&row));
        }
        Self { signatures: format!("{all:032x}"), genes: format!("{shared:032x}"), preparation }
    }
}

/// A digest that is the same on every machine and in every version.
#[derive(Default)]
pub(crate) struct Digest(Xxh3);

impl Digest {
    pub(crate) fn text(&mut self, text: &str) {
        self.0.update(&(text.len() as u64).to_le_bytes());
        self.0.update(text.as_bytes());
    }

    #[cfg(feature = "hdf5")]
    pub(crate) fn numbers<T: Copy, const N: usize>(&mut self, numbers: &[T], bytes: fn(T) -> [u8; N]) {
        for piece in numbers.chunks(4096) {
            self.0.update(Vec::from_iter(piece.iter().map(|&number| bytes(number))).as_flattened());
        }
    }

    #[cfg(feature = "hdf5")]
    pub(crate) fn finish(&self) -> String {
        format!("{:032x}", self.0.digest128())
    }
}
