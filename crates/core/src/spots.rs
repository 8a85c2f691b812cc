//! The spots to deconvolve, and what is known about each.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use crate::names::pick;
use crate::{Counts, Error, Groups, Names, Note, Positions, Result, setting};

/// What is known about the number of cells in a spot.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum CellsPerSpot {
    /// Nothing: a method uses its own default.
    #[default]
    Unknown,
    /// The mean over the spots.
    Mean(f64),
    /// A count for each spot, such as its nuclei; `None` where it is missing.
    Each(Arc<[Option<f64>]>),
}

impl CellsPerSpot {
    /// The mean over the spots where it is known, if that is above zero.
    pub fn mean(&self) -> Option<f64> {
        match self {
            Self::Unknown => None,
            Self::Mean(mean) => Some(*mean),
            Self::Each(cells) => {
                let total: f64 = cells.iter().flatten().sum();
                (total > 0.0).then(|| total / cells.iter().flatten().count() as f64)
            }
        }
    }

    /// The count of one spot, if it has its own.
    pub fn of(&self, spot: usize) -> Option<f64> {
        if let Self::Each(cells) = self { cells[spot] } else { None }
    }
}

/// Negative control probes, which measure background.
#[derive(Clone, Debug, PartialEq)]
pub struct Controls {
    /// Spots × probes.
    pub counts: Counts,
    /// The pool of each probe.
    pub probe_pools: Groups,
    /// The pool of each gene of the spots. A gene's background is measured by the probes whose pool has that name.
    pub gene_pools: Groups,
}

impl Controls {
    /// Probes that all measure the background of all `n_genes` genes.
    pub fn one_pool(counts: Counts, n_genes: usize) -> Self {
        Self {
            probe_pools: Groups::single("all", counts.n_genes()),
            gene_pools: Groups::single("all", n_genes),
            counts,
        }
    }
}

/// The spots of one or more slides (or bulk samples), cheap to clone. Only the counts are required.
///
/// ```
/// use cellmosaic_core::{CellsPerSpot, Counts, Positions, Spots, nalgebra::dmatrix};
///
/// let counts = Counts::from_dense(&dmatrix![5.0, 0.0; 2.0, 9.0], ["a", "b"], ["CD3E", "MS4A1"])?;
/// let spots = Spots::new(counts)
///     .with_positions(&Positions::new(dmatrix![1.0, 0.0; 0.0, 0.0], ["b", "a"])?)?
///     .with_cells_per_spot(CellsPerSpot::Mean(8.0))?;
/// assert_eq!(spots.positions().unwrap().table().rows(), spots.names());
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Spots {
    counts: Counts,
    positions: Option<Positions>,
    slides: Groups,
    batches: Option<Groups>,
    cells_per_spot: CellsPerSpot,
    on_tissue: Arc<[bool]>,
    few_counts: Arc<[bool]>,
    controls: Option<Controls>,
    unmeasured: BTreeMap<String, Names>,
    notes: Vec<Note>,
}

/// Notes tell how the spots were read, and are not compared.
impl PartialEq for Spots {
    fn eq(&self, other: &Self) -> bool {
        let Self {
            counts,
            positions,
            slides,
            batches,
            cells_per_spot,
            on_tissue,
            few_counts,
            controls,
            unmeasured,
            notes: _,
        } = self;
        (counts, positions, slides, batches) == (&other.counts, &other.positions, &other.slides, &other.batches)
            && (cells_per_spot, on_tissue, controls) == (&other.cells_per_spot, &other.on_tissue, &other.controls)
            && (few_counts, unmeasured) == (&other.few_counts, &other.unmeasured)
    }
}

impl Spots {
    /// The most cells that a spot may be said to hold.
    pub const MOST_CELLS: f64 = 1e9;

    /// One slide, all on the tissue, with no positions.
    pub fn new(counts: Counts) -> Self {
        Self {
            positions: None,
            slides: Groups::single("slide", counts.n_rows()),
            batches: None,
            cells_per_spot: CellsPerSpot::Unknown,
            on_tissue: vec![true; counts.n_rows()].into(),
            few_counts: vec![false; counts.n_rows()].into(),
            controls: None,
            unmeasured: BTreeMap::new(),
            notes: Vec::new(),
            counts,
        }
    }

    /// Adds positions, joined by name.
    ///
    /// # Errors
    /// If a spot has none.
    pub fn with_positions(self, positions: &Positions) -> Result<Self> {
        Ok(Self { positions: Some(positions.select_named(self.names())?), ..self })
    }

    /// Says which slide each spot is on. Spots of different slides are never neighbours.
    ///
    /// # Errors
    /// If there is not one label for each spot.
    pub fn with_slides(self, slides: Groups) -> Result<Self> {
        Error::check_length("slide labels", self.len(), slides.len())?;
        Ok(Self { slides, ..self })
    }

    /// Sets the batch of each spot, for technical effects. By default, each slide is a batch.
    ///
    /// # Errors
    /// If there is not one label for each spot.
    pub fn with_batches(self, batches: Groups) -> Result<Self> {
        Error::check_length("batch labels", self.len(), batches.len())?;
        Ok(Self { batches: Some(batches), ..self })
    }

    /// Says how many cells the spots hold.
    ///
    /// # Errors
    /// If a number is negative, not finite or past [`MOST_CELLS`](Self::MOST_CELLS), or the mean is zero.
    pub fn with_cells_per_spot(self, cells_per_spot: CellsPerSpot) -> Result<Self> {
        match &cells_per_spot {
            CellsPerSpot::Unknown => {}
            CellsPerSpot::Mean(mean) => setting::within("cells_per_spot", *mean, 0.001..=Self::MOST_CELLS)?,
            CellsPerSpot::Each(cells) => {
                Error::check_length("cell numbers", self.len(), cells.len())?;
                for (name, cells) in self.names().iter().zip(cells.iter()) {
                    if let Some(value) = cells.filter(|cells| !(0.0..=Self::MOST_CELLS).contains(cells)) {
                        let (row, column) = (name.clone(), "cells per spot".to_owned());
                        return Err(Error::Value { what: "number", row, column, value, expected: "from 0 to 1e9" });
                    }
                }
            }
        }
        Ok(Self { cells_per_spot, ..self })
    }

    /// Says which spots lie on the tissue. The others keep their row in a result but are not fitted.
    ///
    /// # Errors
    /// If there is not one flag for each spot.
    pub fn with_tissue(self, on_tissue: Vec<bool>) -> Result<Self> {
        Error::check_length("tissue flags", self.len(), on_tissue.len())?;
        Ok(Self { on_tissue: on_tissue.into(), ..self })
    }

    /// Says which spots have too few counts. They keep their row in a result but are not fitted.
    ///
    /// # Errors
    /// If there is not one flag for each spot.
    pub fn with_few_counts(self, few_counts: Vec<bool>) -> Result<Self> {
        Error::check_length("flags of few counts", self.len(), few_counts.len())?;
        Ok(Self { few_counts: few_counts.into(), ..self })
    }

    /// Adds negative control probes, joined to the spots by name.
    ///
    /// # Errors
    /// If a spot is missing from them, or the pools do not fit the probes and genes.
    pub fn with_controls(self, controls: Controls) -> Result<Self> {
        Error::check_length("probe pools", controls.counts.n_genes(), controls.probe_pools.len())?;
        Error::check_length("gene pools", self.counts.n_genes(), controls.gene_pools.len())?;
        controls.probe_pools.names().locate(controls.gene_pools.names(), "pools of the control probes")?;
        let counts = controls.counts.select_rows(&controls.counts.rows().locate(self.names(), "control probes")?);
        Ok(Self { controls: Some(Controls { counts, ..controls }), ..self })
    }

    /// Declares that `slide` measured every gene except `genes`, whose zeros on that slide are
    /// [missing values](Self::unmeasured).
    #[must_use]
    pub fn with_unmeasured(mut self, slide: &str, genes: impl Into<Names>) -> Self {
        self.unmeasured.insert(slide.into(), genes.into());
        self
    }

    pub(crate) fn told_unmeasured(&self, slide: &str) -> Option<&Names> {
        self.unmeasured.get(slide)
    }

    /// Adds notes on how the spots were read. Every fit passes them on.
    #[must_use]
    pub fn with_notes(mut self, notes: impl IntoIterator<Item = Note>) -> Self {
        self.notes.extend(notes);
        self
    }

    /// Notes on how the spots were read.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The spots × genes counts.
    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    /// The names of the spots.
    pub fn names(&self) -> &Names {
        self.counts.rows()
    }

    /// The number of spots.
    pub fn len(&self) -> usize {
        self.counts.n_rows()
    }

    /// Whether there are no spots.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The positions, in the order of the spots.
    pub fn positions(&self) -> Option<&Positions> {
        self.positions.as_ref()
    }

    /// These spots as the input of a method that needs positions; `None` if they have no positions.
    pub fn located(&self) -> Option<LocatedSpots> {
        Some(LocatedSpots { positions: self.positions.clone()?, spots: self.clone() })
    }

    /// The slide of each spot.
    pub fn slides(&self) -> &Groups {
        &self.slides
    }

    /// The batch of each spot.
    pub fn batches(&self) -> &Groups {
        self.batches.as_ref().unwrap_or(&self.slides)
    }

    /// What is known about cell numbers.
    pub fn cells_per_spot(&self) -> &CellsPerSpot {
        &self.cells_per_spot
    }

    /// Whether each spot lies on the tissue.
    pub fn on_tissue(&self) -> &[bool] {
        &self.on_tissue
    }

    /// Whether each spot is flagged as having too few counts.
    pub fn few_counts(&self) -> &[bool] {
        &self.few_counts
    }

    /// The negative control probes, in the order of the spots.
    pub fn controls(&self) -> Option<&Controls> {
        self.controls.as_ref()
    }

    /// The spots and genes of these names, in that order.
    ///
    /// # Errors
    /// If one is not there, or is given twice.
    pub fn only(&self, spots: impl Into<Names>, genes: impl Into<Names>) -> Result<Self> {
        let genes = self.counts.genes().locate_each_once(genes, "genes of the spots")?;
        Ok(self.select(&self.names().locate_each_once(spots, "spots")?, &genes))
    }

    /// The given spots and genes, in that order. Panics if one is out of range; none may repeat.
    #[doc(hidden)]
    pub fn select(&self, spots: &[usize], genes: &[usize]) -> Self {
        Self {
            counts: self.counts.select(spots, genes),
            positions: self.positions.as_ref().map(|positions| positions.select(spots)),
            slides: self.slides.select(spots),
            batches: self.batches.as_ref().map(|batches| batches.select(spots)),
            cells_per_spot: match &self.cells_per_spot {
                CellsPerSpot::Each(cells) => CellsPerSpot::Each(pick(cells, spots).into()),
                shared => shared.clone(),
            },
            unmeasured: self.unmeasured.clone(),
            notes: self.notes.clone(),
            on_tissue: pick(&self.on_tissue, spots).into(),
            few_counts: pick(&self.few_counts, spots).into(),
            controls: self.controls.as_ref().map(|controls| Controls {
                counts: controls.counts.select_rows(spots),
                probe_pools: controls.probe_pools.clone(),
                gene_pools: controls.gene_pools.select(genes),
            }),
        }
    }
}

/// [`Spots`] that are known to have positions. Made by [`Spots::located`].
#[derive(Clone, Debug, PartialEq)]
pub struct LocatedSpots {
    spots: Spots,
    positions: Positions,
}

impl LocatedSpots {
    /// The positions, in the order of the spots.
    pub fn positions(&self) -> &Positions {
        &self.positions
    }
}

impl Deref for LocatedSpots {
    type Target = Spots;

    fn deref(&self) -> &Spots {
        &self.spots
    }
}
