//! Scaden's settings, its training and its predictions.

mod model;
mod network;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{
    Convergence, Error, Estimate, Extras, Fit, FromSources, Groups, Matched, Method, Note, NoteKind, Output,
    OutputData, Pretrained, Signatures, Splitting,
};
use cellmosaic_core::{Reference, Result, Run, Sources, Spots, setting};
use cellmosaic_normalize::{Moments, Transform, anova_genes};
use cellmosaic_train::{Epoch, Processor, RateSchedule, Training};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use self::model::ScadenModel;
use self::network::{Centring, NETWORKS, Perceptron, mean_shares, scaled_logs};
use super::Loss;
use super::examples::{Examples, Labels, Validation, blame, check_mixtures, mixtures_like};
use super::tensors::{SPOTS_IN_A_TILE, constant};

const VALIDATION_SHARE: f64 = 0.05;
/// The filter on variance is dropped if it leaves fewer genes, as it does on a shallow or tiny slide.
const LEAST_GENES: usize = 100;
/// A slide must have this share of a trained model's genes.
const LEAST_SHARE_OF_GENES: f64 = 0.95;

/// Scaden: an ensemble of three networks that are trained on mixtures (pseudo-spots) of reference cells.
///
/// Menden et al., *Deep learning-based cell composition analysis from tissue expression profiles*, Science Advances 6,
/// eaba2619 (2020).
///
/// # The model
///
/// The input is log₂(1 + x), scaled to run from 0 to 1 within each spot or mixture. Each network has four ReLU layers
/// and a softmax, and Adam minimises its [`Loss`]. Their predictions are averaged. With a `width` of 256 they are:
///
/// | Widths | Dropout after each |
/// |---|---|
/// | 256, 128, 64, 32 | none |
/// | 512, 256, 128, 64 | 0, 0.3, 0.2, 0.1 |
/// | 1024, 512, 256, 128 | 0, 0.6, 0.3, 0.1 |
///
/// The [`ScadenModel`] in the extras can be applied to other slides of the same platform and depth, through
/// [`apply`](Self::apply) or the setting `trained`.
///
/// | Setting | Default | The original |
/// |---|---|---|
/// | `mixtures`, `cells` | 4,000, as in the slide | 2,000 of 100 cells |
/// | `least_variance`, `most_genes` | 0.1, 1,000 | 0.1, all |
/// | `width` | 256 | the same |
/// | `loss` | cross-entropy | squared error |
/// | `training` | 10 epochs (300 steps) of batches of 128, with a one-cycle learning rate that peaks at 0.003 | 5,000 steps at 0.0001 |
///
/// # Departures from the original
///
/// - The defaults differ as the table shows. The original's suit bulk tissue, and take minutes.
/// - Mixtures have the library sizes of the spots, and cells keep their relative RNA content, as they do in a spot.
/// - Training sees centred inputs. The centring is then folded into the first layer, so the networks keep their form.
/// - A mixture's label is the proportions of the cells actually drawn, and every epoch shuffles all the mixtures.
/// - 5% of the mixtures form a validation set, which chooses each network's best epoch and gives an RMSE.
///
/// # Example
///
/// ```
/// use cellmosaic_core::{Method, Run};
/// use cellmosaic_eval::{SyntheticCells, mixtures::Mixtures, score};
/// use cellmosaic_neural::{Scaden, ScadenModel};
///
/// let run = Run::default();
/// let reference = SyntheticCells { genes: 100, types: 4, ..Default::default() }.reference(&run)?;
/// let slide = |seed| Mixtures { spots: 100, ..Default::default() }.draw(&reference, &Run::seeded(seed));
/// let scaden = Scaden { width: 64, ..Scaden::default() };
/// let saved = scaden.fit(slide(1)?.spots(), &reference, &run)?.extras.model.to_bytes();
///
/// let next = slide(2)?;
/// let fit = scaden.apply(&ScadenModel::from_bytes(&saved)?, next.spots(), &run)?;
/// assert!(score(next.truth(), fit.proportions())?.pearson > 0.8);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scaden {
    /// A saved model, which replaces training and sets the genes and types. On the command line, give its file.
    #[serde(skip)]
    pub trained: Option<ScadenModel>,
    /// The number of mixtures (pseudo-spots summed from reference cells) to train on.
    pub mixtures: usize,
    /// The minimum and maximum number of cells in a mixture. If unset, they follow [the
    /// slide](cellmosaic_eval::mixtures::Mixtures::like).
    pub cells: Option<[usize; 2]>,
    /// Genes whose variance across spots is not above this are dropped, unless fewer than 100 would remain.
    pub least_variance: f64,
    /// The maximum number of genes. Those that differ most between types, by ANOVA, are kept.
    pub most_genes: usize,
    /// The width of the first layer of the smallest network. All other layers scale with it.
    pub width: usize,
    /// The loss function, and with it the function that turns outputs into proportions.
    pub loss: Loss,
    /// How each network is trained.
    pub training: Training,
    /// The device asked for. This model always runs on the CPU, and `gpu` only adds a note that says so.
    pub device: Processor,
}

impl Default for Scaden {
    fn default() -> Self {
        Self {
            trained: None,
            mixtures: 4000,
            cells: None,
            least_variance: 0.1,
            most_genes: 1000,
            width: 256,
            loss: Loss::CrossEntropy,
            training: Training { epochs: 10, rate: 0.003, schedule: RateSchedule::OneCycle, ..Training::default() },
            device: Processor::Cpu,
        }
    }
}

/// The outputs of [`Scaden`] besides the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ScadenExtras {
    /// The trained networks.
    pub model: ScadenModel,
}

impl Extras for ScadenExtras {
    fn outputs(&self) -> Vec<Output> {
        let model = OutputData::Model(self.model.to_bytes().into());
        vec![
            Output::new("model", "The trained networks, which the setting `trained` takes for another slide", model),
            Output::new("validation_rmse", "The RMSE on the validation mixtures", self.model.validation_rmse()),
        ]
    }
}

impl Pretrained for Scaden {
    fn take_model(&mut self, bytes: &[u8]) -> Result<Signatures> {
        Ok(self.trained.insert(ScadenModel::from_bytes(bytes)?).signatures().clone())
    }
}

impl Method for Scaden {
    type Spots = Spots;
    type Source = Sources;
    type Extras = ScadenExtras;
    const NAME: &'static str = "scaden";
    const CITATION: &'static str = "Menden et al., Science Advances 6, eaba2619 (2020)";

    fn check(&self) -> Result<()> {
        check_mixtures(self.mixtures, self.cells)?;
        setting::non_negative("least_variance", self.least_variance)?;
        setting::at_least("most_genes", self.most_genes, 1)?;
        setting::within("width", self.width, Perceptron::WIDTHS)?;
        self.training.check()
    }

    fn splitting(&self) -> Splitting<'_> {
        if self.trained.is_some() { Splitting::Apart } else { Splitting::Joint }
    }

    fn pretrained(&mut self) -> Option<&mut dyn Pretrained> {
        Some(self)
    }

    fn estimate(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<ScadenExtras>> {
        if let Some(model) = &self.trained {
            return self.apply(model, spots, run);
        }
        let reference =
            Reference::from_sources(sources).map_err(|needs| Error::MissingInput { method: Self::NAME, needs })?;
        let matched = Matched::new(spots, reference.signatures())?;
        let (model, validation) = self.train(&matched, &matched.reference(&reference)?, run)?;
        let shares = predict(&model, &matched, run)?.0;
        let mut fit = validation.finish(Self::NAME, &matched, &shares, ScadenExtras { model })?;
        fit.notes.extend(self.device.cpu_note(Self::NAME));
        Ok(fit)
    }
}

impl Scaden {
    /// Estimates the composition of `spots` with a trained model. The settings do not affect the result.
    ///
    /// # Errors
    /// If the spots lack over 5% of the model's genes, or the run is cancelled.
    pub fn apply(&self, model: &ScadenModel, spots: &Spots, run: &Run) -> Result<Fit<ScadenExtras>> {
        /// The input is not scaled to a total, so a network is lost at a depth far from the one it learned.
        const DEPTH_RATIO: f64 = 3.0;
        let matched = Matched::for_model(spots, model.signatures())?;
        let present = spots.counts().genes().lookup();
        let missing = model.genes().iter().filter(|name| !present.contains_key(name.as_str())).collect();
        let mut notes = Vec::from_iter(
            Note::warning(NoteKind::MissingNames, "genes of the model that the spots lack, taken as 0").about(&missing),
        );
        if missing.len() as f64 > (1.0 - LEAST_SHARE_OF_GENES) * model.genes().len() as f64 {
            let cause = format!(
                "the spots lack {} of the model's {} genes ({})",
                missing.len(),
                model.genes().len(),
                missing.examples()
            );
            return Err(Error::Unsuitable { method: Self::NAME, cause, remedy: "train a model on this slide".into() });
        }
        let (shares, depth) = predict(model, &matched, run)?;
        if (depth / model.depth()).ln().abs() > DEPTH_RATIO.ln() {
            let depths =
                format!("the spots have {depth:.0} counts each, and the model learned from {:.0}", model.depth());
            notes.push(Note::warning(NoteKind::Unsuitable, format!("{depths}; train a model on this slide")));
        }
        notes.push(Note::info(NoteKind::Summary, "the genes, types and networks are those of a trained model"));
        let estimate = Estimate::cell_weights(shares.select_rows(matched.type_indices()).transpose());
        let mut fit =
            matched.finish(Self::NAME, estimate, Convergence::exact(), ScadenExtras { model: model.clone() })?;
        fit.notes.extend(notes);
        fit.notes.extend(self.device.cpu_note(Self::NAME));
        Ok(fit)
    }

    /// The matched genes that the networks see.
    fn choose_genes(&self, matched: &Matched, reference: &Reference) -> Vec<usize> {
        let Moments { variances, .. } =
            Moments::of(matched.counts(), &Groups::single("all", matched.n_spots()), Transform::Raw);
        let mut varying = Vec::from_iter((0..matched.n_genes()).filter(|&gene| variances[gene] > self.least_variance));
        if varying.len() < LEAST_GENES {
            varying = (0..matched.n_genes()).collect();
        }
        anova_genes(&reference.select_genes(&varying), self.most_genes)
            .into_iter()
            .map(|place| varying[place])
            .collect()
    }

    fn train(&self, matched: &Matched, reference: &Reference, run: &Run) -> Result<(ScadenModel, Validation)> {
        let genes = self.choose_genes(matched, reference);
        let target = matched.spots().select(&Vec::from_iter(0..matched.n_spots()), &genes);
        let design = mixtures_like(&target, self.mixtures, self.cells);
        let mixed = Examples::of_mixtures(&design.draw(&reference.select_genes(&genes), run)?);
        let counts = mixed.spots.counts();
        let scaled = |rows: &[usize]| scaled_logs(rows.iter().map(|&row| counts.row(row)), genes.len());
        let centring = Centring::of(scaled(&Vec::from_iter(0..self.mixtures.min(SPOTS_IN_A_TILE))), genes.len());
        let inputs_of = |rows: &[usize]| constant(centring.apply(scaled(rows)), genes.len());
        let [training_set, held_back] = Labels::first(mixed.shares).split(VALIDATION_SHARE, run);
        let (unseen, held_back) = (inputs_of(&held_back.rows), Labels::first(held_back.shares));

        let train_one = |index: usize| {
            let shape = [genes.len(), self.width, matched.n_types()];
            let network = Perceptron::new(index, shape, &mut run.stream("weights", index as u64));
            // The largest network takes longest, so its progress stands for all.
            let run = if index + 1 == NETWORKS { run.clone() } else { run.clone().on_progress(|_| ()) };
            self.training
                .fit(
                    network,
                    training_set.rows.len(),
                    |network, batch, dropout| {
                        let rows = Vec::from_iter(batch.iter().map(|&place| training_set.rows[place]));
                        let labels = Labels::first(training_set.shares.select_columns(batch));
                        self.loss.mean(network.forward(inputs_of(&rows), Some(dropout)), &labels)
                    },
                    |network| held_back.error(&self.loss.shares(network.forward(unseen.clone(), None))),
                    &run,
                )
                .map(|trained| (trained.best, trained.history))
        };
        let trained: Vec<Result<(Perceptron, Vec<Epoch>)>> = (0..NETWORKS).into_par_iter().map(train_one).collect();
        let (networks, histories): (Vec<_>, Vec<_>) =
            trained.into_iter().collect::<Result<_>>().map_err(blame(Self::NAME))?;

        let error = held_back.error(&mean_shares(&networks, self.loss, &unseen));
        let steps_each = training_set.rows.len().div_ceil(self.training.batch_size);
        let validation = Validation::new(error, &held_back, &histories[NETWORKS - 1], steps_each);
        let networks = Vec::from_iter(networks.into_iter().map(|network| centring.fold_into(network)));
        Ok((ScadenModel::new(self, &networks, matched.signatures(), counts, error)?, validation))
    }
}

/// The shares of the model's types in the matched spots, types × spots, and the spots' mean counts in its genes.
fn predict(model: &ScadenModel, matched: &Matched, run: &Run) -> Result<(DMatrix<f64>, f64)> {
    let (networks, lookup) = (model.networks()?, model.genes().lookup());
    let input_of = Vec::from_iter(matched.signatures().genes().iter().map(|name| lookup.get(name.as_str()).copied()));
    let row = |spot| matched.row(spot).filter_map(|(gene, count)| Some((input_of[gene]?, count)));
    let (mut shares, mut total) = (DMatrix::zeros(model.signatures().n_types(), matched.n_spots()), 0.0);
    for start in (0..matched.n_spots()).step_by(SPOTS_IN_A_TILE) {
        run.report("predicting", start, matched.n_spots())?;
        let tile = start..matched.n_spots().min(start + SPOTS_IN_A_TILE);
        total += tile.clone().flat_map(row).map(|(_, count)| f64::from(count)).sum::<f64>();
        let inputs = constant(scaled_logs(tile.clone().map(row), lookup.len()), lookup.len());
        shares.columns_mut(start, tile.len()).copy_from(&mean_shares(&networks, model.loss(), &inputs));
    }
    Ok((shares, total / matched.n_spots() as f64))
}
