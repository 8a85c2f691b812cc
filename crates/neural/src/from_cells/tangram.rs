//! Tangram. See [`Tangram`].

mod cells;
mod clusters;
mod extras;
mod mapping;
mod objective;
mod strips;
mod tensors;
#[cfg(test)]
mod tests;

use cellmosaic_core::nalgebra::{DMatrix, DVector};
use cellmosaic_core::{
    Convergence, Error, Estimate, Fit, FromSources, Matched, Method, Names, Note, NoteKind, Reference,
};
use cellmosaic_core::{Result, Run, Signatures, Sources, SparseMatrix, Spots, setting};
use cellmosaic_train::{Processor, RateSchedule};
use serde::{Deserialize, Serialize};

use self::cells::Cells;
use self::clusters::Clusters;
pub use self::extras::TangramExtras;
use self::mapping::{Mapping, Placed, Predictor};
use self::objective::Objective;
use super::descent::{Descent, MOST_STEPS, Stop};

/// What [`Tangram`] maps onto the slide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TangramMode {
    /// Each cell type, as the sum of its cells. Signatures are enough for this mode.
    #[default]
    Clusters,
    /// Every reference cell.
    Cells,
    /// A learned subset of the reference cells, as many as the slide holds.
    Constrained,
}

/// [`Tangram`]'s density prior: the fraction of all cells that is expected in each spot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TangramDensity {
    /// Proportional to each spot's library size.
    #[default]
    Counts,
    /// Uniform, which suits spots of one cell each.
    Uniform,
    /// Proportional to each spot's [number of cells](cellmosaic_core::CellsPerSpot::Each). A spot that lacks one gets
    /// the mean.
    Cells,
}

#[doc = include_str!("tangram/method.md")]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tangram {
    /// Whether cell types, all cells or a subset of the cells are mapped.
    pub mode: TangramMode,
    /// The training genes. If it is empty, all genes common to the slide and the reference are used.
    pub genes: Vec<String>,
    /// Reference genes whose expression is imputed in each spot. The slide need not measure them.
    pub project: Vec<String>,
    /// Whether to return the spots × cells mapping. The clusters mode always returns its spots × types mapping.
    pub keep_mapping: bool,
    /// The density prior d: the fraction of all cells that is expected in each spot.
    pub density: TangramDensity,
    /// λ₁, the weight of the cosine similarity of each gene's predicted and measured counts across spots.
    pub gene_weight: f64,
    /// λ₂, the weight of the cosine similarity of each spot's predicted and measured counts across genes.
    pub spot_weight: f64,
    /// λ_d, the weight of the Kullback–Leibler divergence from the density prior.
    pub density_weight: f64,
    /// λ_r, the weight of the penalty on the mapping's entropy. A larger one concentrates each cell in fewer spots.
    pub entropy_weight: f64,
    /// The number of cells to keep in the constrained mode. The default is the number of spots times the mean number of
    /// cells per spot.
    pub target_cells: Option<f64>,
    /// The learning rate.
    pub rate: f64,
    /// The number of Adam steps, rounded up to a multiple of ten.
    pub steps: usize,
    /// Where the cells and constrained modes are trained. The clusters mode always runs on the CPU.
    pub device: Processor,
}

impl Default for Tangram {
    fn default() -> Self {
        Self {
            mode: TangramMode::Clusters,
            genes: Vec::new(),
            project: Vec::new(),
            keep_mapping: false,
            density: TangramDensity::Counts,
            gene_weight: 1.0,
            spot_weight: 0.0,
            density_weight: 1.0,
            entropy_weight: 0.0,
            target_cells: None,
            rate: 0.1,
            steps: 1000,
            device: Processor::Cpu,
        }
    }
}

impl Tangram {
    /// The limit on (cells + genes) × spots when single cells are mapped; each entry takes 16 bytes. It also limits
    /// projected genes × spots, and cells × genes on a GPU.
    pub const MOST_ENTRIES: u64 = 250_000_000;

    fn check_size(what: &'static str, rows: usize, spots: usize, remedy: &'static str) -> Result<()> {
        let (found, limit) = ((rows as u64).saturating_mul(spots as u64), Self::MOST_ENTRIES);
        Error::check_limit(what, found, limit, remedy)
    }

    fn training_signatures(&self, signatures: &Signatures) -> Result<Signatures> {
        if self.genes.is_empty() {
            return Ok(signatures.clone());
        }
        Ok(signatures
            .select_genes(&signatures.genes().locate(&Names::from_iter(&self.genes), "genes of the reference")?))
    }

    /// The cells to keep, in the constrained mode.
    fn target(&self, spots: &Spots) -> Result<Option<f64>> {
        if self.mode != TangramMode::Constrained {
            return Ok(None);
        }
        let counted = spots.cells_per_spot().mean().map(|mean| mean * spots.len() as f64);
        let needs = "the number of cells per spot, or the setting target_cells, in its constrained mode";
        self.target_cells.or(counted).map(Some).ok_or(Error::MissingInput { method: Self::NAME, needs })
    }

    fn descent(&self) -> Descent {
        // Proportions go on changing long after the loss has nearly stopped, so every step is taken.
        let (schedule, stop) = (RateSchedule::Constant, Stop::AtEnd { tolerance: 0.01 });
        Descent { method: Self::NAME, steps: self.steps, rate: self.rate, schedule, stop }
    }

    /// Trains a mapping of `n_rows` rows on the CPU.
    fn train(
        &self,
        predictor: &mut dyn Predictor,
        n_rows: usize,
        objective: &Objective,
        run: &Run,
    ) -> Result<(Placed, Convergence)> {
        let mut mapping = Mapping::new(n_rows, objective, run);
        let convergence = self.descent().iterate(|step| mapping.advance(predictor, objective, step), run)?;
        Ok((mapping.finish(predictor, objective), convergence))
    }

    fn place_cells(&self, cells: &SparseMatrix, objective: &Objective, run: &Run) -> Result<(Placed, Convergence)> {
        if self.device == Processor::Cpu {
            return self.train(&mut Cells::new(cells, objective.n_spots()), cells.rows(), objective, run);
        }
        let remedy = "train on fewer genes, or on the CPU, where the cells stay sparse";
        Self::check_size("cells × genes in Tangram on a GPU", cells.rows(), cells.cols(), remedy)?;
        let device = cellmosaic_train::device(self.device)?;
        let mut dense = DMatrix::zeros(cells.cols(), cells.rows());
        cells.iter().for_each(|(&count, (cell, gene))| dense[(gene as usize, cell as usize)] = count);
        tensors::train(dense, &vec![1.0; cells.rows()], objective, &device, run)
    }

    fn fit_clusters(&self, matched: &Matched, sources: &Sources, run: &Run) -> Result<Fit<TangramExtras>> {
        let (all, objective) = (sources.signatures(), Objective::new(self, matched.spots(), None)?);
        let known = sources.reference().map(|cells| cells.labels().sizes()).or(all.cells_per_type().map(Vec::from));
        let size = |&given: &usize| known.as_ref().map_or(1.0, |sizes| sizes[given].max(1) as f64);
        let sizes = DVector::from_iterator(matched.n_types(), matched.type_indices().iter().map(size));
        let sums = matched.signatures().values().map_with_location(|_, column, mean| mean * sizes[column]);
        let (placed, convergence) =
            self.train(&mut Clusters::new(sums, sizes.clone()), sizes.len(), &objective, run)?;

        let cells = DMatrix::from_fn(matched.n_spots(), sizes.len(), |spot, row| {
            f64::from(placed.shares[row * matched.n_spots() + spot]) * sizes[row]
        });
        let extras = TangramExtras::of_types(self, matched, all, &cells, placed)?;
        let mut fit = matched.finish(Self::NAME, Estimate::cell_weights(cells), convergence, extras)?;
        fit.notes.push(match known {
            Some(_) => Note::warning(NoteKind::Unsuitable, FORCED),
            None => Note::warning(
                NoteKind::Assumed,
                "signatures do not say how common the types are, so Tangram makes all equally common",
            ),
        });
        fit.notes.extend(self.device.cpu_note("Tangram's clusters mode"));
        Ok(fit)
    }

    fn fit_cells(&self, matched: &Matched, reference: &Reference, run: &Run) -> Result<Fit<TangramExtras>> {
        let (n_spots, sizes) = (matched.n_spots(), reference.labels().sizes());
        let n_cells: usize = matched.type_indices().iter().map(|&given| sizes[given]).sum();
        let remedy = "use the clusters mode (mode=clusters), or give fewer cells, genes or spots";
        Self::check_size("(cells + genes) × spots in Tangram", n_cells + matched.n_genes(), n_spots, remedy)?;
        let target = self.target(matched.spots())?;
        let (used, objective) = (matched.reference(reference)?, Objective::new(self, matched.spots(), target)?);
        let (placed, convergence) = self.place_cells(used.counts().matrix(), &objective, run)?;

        let mut cells = DMatrix::zeros(n_spots, matched.n_types());
        for (cell, &code) in used.labels().codes().iter().enumerate() {
            placed.add_row(cell, 1.0, &mut cells.as_mut_slice()[code * n_spots..][..n_spots]);
        }
        let extras = TangramExtras::of_cells(self, matched, reference, used.counts().rows(), placed)?;
        let mut fit = matched.finish(Self::NAME, Estimate::cell_weights(cells), convergence, extras)?;
        fit.notes.extend(match target {
            None => Some(Note::warning(NoteKind::Unsuitable, FORCED)),
            Some(target) => (target >= n_cells as f64).then(|| {
                Note::warning(
                    NoteKind::Unsuitable,
                    format!("the target of {target:.0} cells leaves out none of the reference's {n_cells}"),
                )
            }),
        });
        Ok(fit)
    }
}

const FORCED: &str = "Tangram places every reference cell, so the slide's overall composition is the reference's";

impl Method for Tangram {
    type Spots = Spots;
    type Source = Sources;
    type Extras = TangramExtras;
    const NAME: &'static str = "tangram";
    const CITATION: &'static str = "Biancalani et al. 2021, Nature Methods 18:1352";

    fn check(&self) -> Result<()> {
        Names::from_iter(&self.genes).check_unique("training gene")?;
        Names::from_iter(&self.project).check_unique("projected gene")?;
        setting::positive("gene_weight", self.gene_weight)?;
        setting::non_negative("spot_weight", self.spot_weight)?;
        setting::non_negative("density_weight", self.density_weight)?;
        setting::non_negative("entropy_weight", self.entropy_weight)?;
        if let Some(target) = self.target_cells {
            setting::within("target_cells", target, 1.0..=1e12)?;
            setting::require(
                "target_cells",
                target,
                self.mode == TangramMode::Constrained,
                "unset unless mode=constrained",
            )?;
        }
        setting::positive("rate", self.rate)?;
        setting::within("steps", self.steps, 1..=MOST_STEPS)
    }

    fn estimate(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<TangramExtras>> {
        sources.signatures().genes().locate(&Names::from_iter(&self.project), "genes of the reference")?;
        Self::check_size("projected genes × spots", self.project.len(), spots.len(), "project fewer genes at a time")?;
        let matched = Matched::new(spots, &self.training_signatures(sources.signatures())?)?;
        if self.mode == TangramMode::Clusters {
            return self.fit_clusters(&matched, sources, run);
        }
        let reference = Reference::from_sources(sources).map_err(|_| Error::MissingInput {
            method: Self::NAME,
            needs: "a reference of labelled single cells, not only signatures, in any mode but clusters",
        })?;
        self.fit_cells(&matched, &reference, run)
    }
}
