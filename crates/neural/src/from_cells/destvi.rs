//! DestVI. See [`DestVi`].

mod decoder;
mod examples;
mod extras;
mod layers;
mod likelihood;
mod loss;
mod model;
mod prior;
mod readout;
mod reference;
mod spatial;

use cellmosaic_core::{
    Error, Estimate, Fit, Matched, Method, Names, Note, NoteKind, Pretrained, Reference, Result, Run,
};
use cellmosaic_core::{Signatures, Sources, Spots, setting};
use cellmosaic_normalize::variable_genes;
use cellmosaic_train::{Processor, RateSchedule};
use serde::{Deserialize, Serialize};

pub use self::extras::DestViExtras;
pub use self::model::DestViModel;
use super::descent::{Descent, MOST_STEPS, Stop};

#[doc = include_str!("destvi/method.md")]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DestVi {
    /// A saved model, which replaces the reference stage. On the command line, give its file.
    #[serde(skip)]
    pub trained: Option<DestViModel>,
    /// Genes whose cell-type-specific expression is estimated in each spot.
    pub expression: Vec<String>,
    /// The number of highly variable genes used. The genes of `expression` are added to them.
    pub most_genes: usize,
    /// The maximum number of reference cells per type. Larger types are subsampled.
    pub most_cells: usize,
    /// The width of every hidden layer.
    pub hidden: usize,
    /// The dimension of a cell's latent state.
    pub latent: usize,
    /// The number of latent states that one type can mix within one spot.
    pub states: usize,
    /// The number of gradient steps in the reference stage, rounded up to a multiple of ten.
    pub reference_steps: usize,
    /// The number of cells in a minibatch of the reference stage.
    pub reference_batch: usize,
    /// The peak learning rate of the reference stage.
    pub reference_rate: f64,
    /// The number of gradient steps in the spatial stage, rounded up to a multiple of ten.
    pub spatial_steps: usize,
    /// The number of spots in a minibatch of the spatial stage.
    pub spatial_batch: usize,
    /// The peak learning rate of the spatial stage.
    pub spatial_rate: f64,
    /// The Dirichlet concentration of the simulated spots' proportions. A lower one gives purer spots.
    pub concentration: f64,
    /// The weight of the penalty on the entropy of a spot's proportions.
    pub sparsity: f64,
    /// The weight, per spot, of the penalty β²/2 on the log platform effect. A lower one allows larger effects.
    pub platform_penalty: f64,
    /// The number of iterations that refine each spot's proportions on its own likelihood, with its latent states
    /// fixed. With 0, the encoder's proportions are kept.
    pub refining_steps: usize,
    /// The device asked for. This model always runs on the CPU, and `gpu` only adds a note that says so.
    pub device: Processor,
}

impl Default for DestVi {
    fn default() -> Self {
        Self {
            trained: None,
            expression: Vec::new(),
            most_genes: 2000,
            most_cells: 500,
            hidden: 32,
            latent: 5,
            states: 1,
            reference_steps: 400,
            reference_batch: 128,
            reference_rate: 0.02,
            spatial_steps: 300,
            spatial_batch: 32,
            spatial_rate: 0.02,
            concentration: 0.03,
            sparsity: 2.0,
            platform_penalty: 1.0,
            refining_steps: 30,
            device: Processor::Cpu,
        }
    }
}

impl DestVi {
    /// The limit on the entries of any one array: a layer's weights, a minibatch, a spot's profiles or a table of
    /// results.
    pub const MOST_ENTRIES: u64 = 250_000_000;

    /// Runs the reference stage alone. The model can be applied to any slide that measures enough of its genes. For a
    /// small panel, first [select](Reference::only_genes) the panel's genes.
    ///
    /// # Errors
    /// If a setting is out of range, the cells hold no counts, training diverges, or the run is cancelled.
    pub fn train(&self, reference: &Reference, run: &Run) -> Result<DestViModel> {
        self.check()?;
        let cells = Spots::new(reference.counts().clone());
        let matched = self.match_for_training(&cells, reference)?;
        reference::train(self, &matched.reference(reference)?, run).map(|(model, _)| model)
    }

    /// Runs the spatial stage alone. The settings of the reference stage, and `trained`, are ignored.
    ///
    /// # Errors
    /// If a setting is out of range, no gene of the model is on the slide, training diverges, or the run is
    /// cancelled.
    pub fn apply(&self, model: &DestViModel, spots: &Spots, run: &Run) -> Result<Fit<DestViExtras>> {
        self.check()?;
        self.deconvolve(&Matched::for_model(spots, model.signatures())?, model, run)
    }

    fn match_for_training(&self, spots: &Spots, reference: &Reference) -> Result<Matched> {
        let matched = Matched::new(spots, reference.signatures())?;
        let mut chosen = self.wanted_genes(matched.signatures())?;
        if matched.n_genes() <= self.most_genes {
            return Ok(matched);
        }
        chosen.extend(variable_genes(matched.reference(reference)?.counts(), self.most_genes));
        if chosen.is_empty() {
            chosen.extend(0..self.most_genes);
        }
        chosen.sort_unstable();
        chosen.dedup();
        let (all, chosen) = (reference.signatures(), matched.signatures().genes().select(&chosen));
        let note = Note::info(
            NoteKind::GenesUsed,
            format!("of {} shared genes, the {} most variable are used", matched.n_genes(), chosen.len()),
        );
        Matched::new(
            spots,
            &all.select_genes(&all.genes().locate(&chosen, "genes of the reference")?).with_notes([note]),
        )
    }

    fn wanted_genes(&self, signatures: &Signatures) -> Result<Vec<usize>> {
        signatures.genes().locate(
            &Names::from_iter(&self.expression),
            "genes that the slide has in common with the reference or model",
        )
    }

    fn deconvolve(&self, matched: &Matched, model: &DestViModel, run: &Run) -> Result<Fit<DestViExtras>> {
        let (wanted, on_slide) = (self.wanted_genes(matched.signatures())?, model.select(matched.signatures())?);
        let (n_genes, n_types) = (matched.n_genes(), matched.n_types());
        check_size([n_types, self.states, n_genes], "lower states or most_genes")?;
        check_size([3, self.spatial_batch.min(matched.n_spots()), n_genes], "lower spatial_batch or most_genes")?;
        check_size([matched.n_spots(), n_types, wanted.len()], "ask for the expression of fewer genes at a time")?;

        let slide = spatial::Slide::new(self, matched.counts(), &on_slide);
        let (networks, convergence) = slide.train(run)?;
        let found = readout::read(&slide, &networks, &wanted, run)?;
        if !found.is_finite() {
            return Err(Error::Diverged { method: Self::NAME, step: convergence.steps });
        }
        let extras = DestViExtras::new(self, matched, model, &found)?;
        let mut fit = matched.finish(Self::NAME, Estimate::rna(found.shares), convergence, extras)?;
        let unknown = found.unknown.mean();
        let message = format!("{:.0}% of the RNA fits no type of the reference, which may lack one", 100.0 * unknown);
        fit.notes.extend((unknown > 0.2).then(|| Note::warning(NoteKind::Unexplained, message)));
        fit.notes.extend(self.device.cpu_note(Self::NAME));
        Ok(fit)
    }
}

fn check_size(sides: [usize; 3], remedy: &'static str) -> Result<()> {
    let (found, limit) =
        (sides.iter().fold(1, |size: u64, &side| size.saturating_mul(side as u64)), DestVi::MOST_ENTRIES);
    Error::check_limit("numbers in one array of DestVI", found, limit, remedy)
}

/// Both stages take all their steps, on a rate that rises and falls. Their losses are noisy.
fn schedule(steps: usize, rate: f64) -> Descent {
    Descent {
        method: DestVi::NAME,
        steps,
        rate,
        schedule: RateSchedule::OneCycle,
        stop: Stop::AtEnd { tolerance: 0.1 },
    }
}

impl Pretrained for DestVi {
    fn take_model(&mut self, bytes: &[u8]) -> Result<Signatures> {
        Ok(self.trained.insert(DestViModel::from_bytes(bytes)?).signatures().clone())
    }
}

impl Method for DestVi {
    type Spots = Spots;
    type Source = Sources;
    type Extras = DestViExtras;
    const NAME: &'static str = "destvi";
    const CITATION: &'static str = "Lopez et al. 2022, Nature Biotechnology 40:1360";

    fn check(&self) -> Result<()> {
        Names::from_iter(&self.expression).check_unique("gene")?;
        setting::at_least("most_genes", self.most_genes, 1)?;
        setting::at_least("most_cells", self.most_cells, 1)?;
        setting::within("hidden", self.hidden, 2..=2048)?;
        setting::within("latent", self.latent, 1..=100)?;
        setting::within("states", self.states, 1..=20)?;
        setting::within("reference_steps", self.reference_steps, 1..=MOST_STEPS)?;
        setting::within("reference_batch", self.reference_batch, 1..=10_000)?;
        setting::positive("reference_rate", self.reference_rate)?;
        setting::within("spatial_steps", self.spatial_steps, 1..=MOST_STEPS)?;
        setting::within("spatial_batch", self.spatial_batch, 1..=10_000)?;
        setting::positive("spatial_rate", self.spatial_rate)?;
        setting::within("concentration", self.concentration, 0.01..=100.0)?;
        setting::non_negative("sparsity", self.sparsity)?;
        setting::non_negative("platform_penalty", self.platform_penalty)?;
        setting::within("refining_steps", self.refining_steps, 0..=10_000)
    }

    fn pretrained(&mut self) -> Option<&mut dyn Pretrained> {
        Some(self)
    }

    fn estimate(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<DestViExtras>> {
        if let Some(model) = &self.trained {
            let mut fit = self.apply(model, spots, run)?;
            fit.notes
                .push(Note::info(NoteKind::Summary, "the types and their expression are those of a trained model"));
            return Ok(fit);
        }
        let reference = sources.reference().ok_or(Error::MissingInput {
            method: Self::NAME,
            needs: "a reference of labelled single cells, not only signatures, or a saved model in the setting trained",
        })?;
        let matched = self.match_for_training(spots, reference)?;
        let (model, notes) = reference::train(self, &matched.reference(reference)?, run)?;
        let mut fit = self.deconvolve(&matched, &model, run)?;
        fit.notes.extend(notes);
        Ok(fit)
    }
}
