//! Made-up cell types, for when there is no reference to simulate from.

use cellmosaic_core::{Error, Groups, Names, Reference, Result, Run, Scale, Signatures, Stream, setting};
use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rand_distr::{Distribution, StandardNormal};
use serde::{Deserialize, Serialize};

use crate::rows::{build_counts, poisson};
use crate::simulate::{MOST_ENTRIES, unit_gamma};

const TYPES_IN_A_FAMILY: usize = 3;
/// The spread of log mean expression from gene to gene.
const GENE_SPREAD: f64 = 1.5;
/// The share of genes that set a family apart, and the spread of their log fold changes.
const FAMILY_EFFECT: (f64, f64) = (0.3, 1.2);
/// The same for a type within its family.
const TYPE_EFFECT: (f64, f64) = (0.15, 1.0);
/// The share of genes that are markers of a type.
const MARKER_SHARE: f64 = 0.02;
/// The spread of the log RNA content from type to type.
const SIZE_SPREAD: f64 = 0.3;
/// The coefficient of variation of the RNA content from cell to cell within a type.
const CELL_VARIATION: f64 = 0.3;

/// Generates synthetic signatures, and single cells drawn from them.
///
/// Gene means are log-normal. Types come in families of three with similar profiles, as real subtypes do, and differ in
/// their RNA per cell.
///
/// ```
/// use cellmosaic_core::Run;
/// use cellmosaic_eval::SyntheticCells;
///
/// let cells = SyntheticCells { genes: 100, types: 4, cells_per_type: 10, ..Default::default() };
/// assert_eq!(cells.reference(&Run::default())?.counts().n_rows(), 40);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SyntheticCells {
    /// The number of genes. Default 2,000.
    pub genes: usize,
    /// The number of cell types. Default 12.
    pub types: usize,
    /// The number of cells of each type in a reference. Default 100.
    pub cells_per_type: usize,
    /// The typical UMI count of a cell. Default 3,000.
    pub counts_per_cell: f64,
    /// The biological coefficient of variation of a gene between cells of one type, beyond Poisson noise. Default 0.7.
    pub biological_variation: f64,
    /// The fold change of each type's marker genes, which are a random 2% of all genes. Default 1, for no markers.
    pub marker_fold: f64,
}

impl Default for SyntheticCells {
    fn default() -> Self {
        Self {
            genes: 2000,
            types: 12,
            cells_per_type: 100,
            counts_per_cell: 3000.0,
            biological_variation: 0.7,
            marker_fold: 1.0,
        }
    }
}

impl SyntheticCells {
    fn check(&self) -> Result<()> {
        setting::within("genes", self.genes, 1..=100_000)?;
        setting::within("types", self.types, 1..=1000)?;
        setting::within("cells_per_type", self.cells_per_type, 1..=1_000_000)?;
        setting::within("counts_per_cell", self.counts_per_cell, 1e-3..=1e9)?;
        setting::within("marker_fold", self.marker_fold, 1.0..=1e4)?;
        setting::within("biological_variation", self.biological_variation, 0.0..=10.0)
    }

    /// The mean counts per cell of each type.
    ///
    /// # Errors
    /// If a setting is out of range.
    pub fn signatures(&self, run: &Run) -> Result<Signatures> {
        self.check()?;
        let effects = |purpose, index: usize, (share, spread): (f64, f64)| {
            let mut stream = run.stream(purpose, index as u64);
            let effect = |_, _| if stream.random_bool(share) { spread * normal(&mut stream) } else { 0.0 };
            DVector::from_fn(self.genes, effect)
        };
        let baseline = effects("synthetic genes", 0, (1.0, GENE_SPREAD));
        let profile = |index: usize| {
            let family = effects("synthetic family", index / TYPES_IN_A_FAMILY, FAMILY_EFFECT);
            let rates = (&baseline + family + effects("synthetic type", index, TYPE_EFFECT)).map(f64::exp);
            let mut markers = run.stream("synthetic markers", index as u64);
            let rates =
                rates.map(|rate| if markers.random_bool(MARKER_SHARE) { rate * self.marker_fold } else { rate });
            let size = (SIZE_SPREAD * normal(&mut run.stream("synthetic size", index as u64))).exp();
            &rates * (self.counts_per_cell * size / rates.sum())
        };
        let values = DMatrix::from_columns(&Vec::from_iter((0..self.types).map(profile)));
        let signatures = Signatures::new(values, padded_names("gene", self.genes), padded_names("type", self.types))?;
        Ok(signatures.with_scale(Scale::CountsPerCell))
    }

    /// Cells drawn from [`signatures`](Self::signatures).
    ///
    /// # Errors
    /// If a setting is out of range, or the run is cancelled.
    pub fn reference(&self, run: &Run) -> Result<Reference> {
        self.cells_of(&self.signatures(run)?, run)
    }

    /// Draws cells with negative binomial counts from the given signatures. The settings `genes`, `types`,
    /// `counts_per_cell` and `marker_fold` are ignored.
    ///
    /// # Errors
    /// If a setting is out of range, or the run is cancelled.
    pub fn cells_of(&self, signatures: &Signatures, run: &Run) -> Result<Reference> {
        self.check()?;
        let n_cells = signatures.n_types() * self.cells_per_type;
        let found = n_cells as u64 * signatures.n_genes() as u64;
        Error::check_limit("cells × genes", found, MOST_ENTRIES, "ask for fewer cells or genes")?;
        let types: Vec<usize> = (0..n_cells).map(|cell| cell / self.cells_per_type).collect();
        let (size, noise) = (unit_gamma(CELL_VARIATION), unit_gamma(self.biological_variation));
        let counts =
            build_counts(padded_names("cell", n_cells), signatures.genes(), "making cells", run, &|cell, row| {
                let mut stream = run.stream("synthetic cell", cell as u64);
                let size = size(&mut stream);
                for (gene, mean) in signatures.values().column(types[cell]).iter().enumerate() {
                    row.add(gene, poisson(size * mean * noise(&mut stream), &mut stream));
                }
            })?;
        Reference::new(counts, Groups::from_codes(types, signatures.types())?)
    }
}

pub(crate) fn normal(stream: &mut Stream) -> f64 {
    StandardNormal.sample(stream)
}

/// Names numbered from 1, padded so that they sort in order.
#[doc(hidden)]
pub fn padded_names(prefix: &str, len: usize) -> Names {
    let width = len.to_string().len();
    (1..=len).map(|number| format!("{prefix}{number:0width$}")).collect()
}
