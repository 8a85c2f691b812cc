//! GNNDeconvolver's settings, and the inputs that it takes.

mod nodes;
mod search;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Error, Extras, Fit, LabelledSpots, Matched, Method, Names, Note, NoteKind, Output, Result, Run};
use cellmosaic_core::{Scale, Signatures, Sources, Spots, Table, setting};
use cellmosaic_numeric::{Operator, gram, nnls};
use cellmosaic_train::{Processor, RateSchedule};
use serde::{Deserialize, Serialize};

use self::nodes::Space;
use super::Loss;
use super::examples::{Examples, LEAST_EXAMPLES, Labels, MOST_EXAMPLES, blame, check_mixtures, mixtures_like};

#[doc = include_str!("gnn_deconvolver.md")]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GnnDeconvolver {
    /// Whether to use a graph. Without one, the network sees one spot at a time.
    pub edges: bool,
    /// The values to try for the weight s, from 0 to 1, of graph smoothing in S = (1 − s) I + s Â.
    pub edge_shares: Vec<f64>,
    /// The number of nearest neighbours of a spot in space, in expression, and in each other sample.
    pub neighbours: usize,
    /// The weight of an edge between spatial neighbours.
    pub spatial_weight: f64,
    /// The weight of an edge between expression neighbours within a sample.
    pub expression_weight: f64,
    /// The maximum number of genes. The most variable across the labelled spots are kept.
    pub most_genes: usize,
    /// The library size to which each spot is scaled before ln(1 + x). If unset, it is a third of the number of genes.
    pub total: Option<f64>,
    /// The number of principal components used as input. If unset, the genes themselves are the input.
    pub components: Option<usize>,
    /// The width of the hidden layer.
    pub width: usize,
    /// The loss function, and with it the function that turns outputs into proportions.
    pub loss: Loss,
    /// The maximum number of full-batch epochs for each network, rounded up to a multiple of five.
    pub epochs: usize,
    /// The learning rate schedule.
    pub schedule: RateSchedule,
    /// A network stops after this many epochs without a lower validation RMSE.
    pub patience: Option<usize>,
    /// The learning rates to try.
    pub rates: Vec<f64>,
    /// The weight decay coefficients to try.
    pub weight_decays: Vec<f64>,
    /// The fraction of the labelled spots that forms the validation set, on which the hyperparameters are chosen.
    pub validation_share: f64,
    /// Whether to train again on all the labelled spots with the chosen hyperparameters.
    pub refit: bool,
    /// The number of mixtures (pseudo-spots) drawn from the reference when there are no labelled spots.
    pub mixtures: usize,
    /// The minimum and maximum number of cells in a mixture. If unset, they follow [the
    /// slide](cellmosaic_eval::mixtures::Mixtures::like).
    pub cells: Option<[usize; 2]>,
    /// The device asked for. This model always runs on the CPU, and `gpu` only adds a note that says so.
    pub device: Processor,
}

impl Default for GnnDeconvolver {
    fn default() -> Self {
        Self {
            edges: true,
            edge_shares: vec![0.3, 0.1, 0.03],
            neighbours: 5,
            spatial_weight: 0.3,
            expression_weight: 0.7,
            most_genes: 2000,
            total: None,
            components: Some(100),
            width: 128,
            loss: Loss::Sparsemax,
            epochs: 150,
            schedule: RateSchedule::OneCycle,
            patience: None,
            rates: vec![0.03],
            weight_decays: vec![0.003],
            validation_share: 0.2,
            refit: true,
            mixtures: 2000,
            cells: None,
            device: Processor::Cpu,
        }
    }
}

/// One point of the hyperparameter search, with its validation error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The weight s of graph smoothing.
    pub edge_share: f64,
    /// The learning rate.
    pub rate: f64,
    /// The weight decay coefficient.
    pub weight_decay: f64,
    /// The number of epochs that were run.
    pub epochs: usize,
    /// The lowest RMSE of the proportions on the validation spots.
    pub validation_rmse: f64,
}

/// The outputs of [`GnnDeconvolver`] besides the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct GnnDeconvolverExtras {
    /// The trial with the lowest validation RMSE.
    pub chosen: Trial,
    /// Every trial.
    pub trials: Vec<Trial>,
}

impl Extras for GnnDeconvolverExtras {
    fn outputs(&self) -> Vec<Output> {
        let row = |trial: &Trial| {
            [trial.edge_share, trial.rate, trial.weight_decay, trial.epochs as f64, trial.validation_rmse]
        };
        let values = DMatrix::from_row_iterator(self.trials.len(), 5, self.trials.iter().flat_map(row));
        let columns = ["edge_share", "rate", "weight_decay", "epochs", "validation_rmse"];
        let trials =
            Table::new(values, Names::numbered("trial", self.trials.len()), columns).expect("five numbers a trial");
        vec![
            Output::new("trials", "The settings tried, and the RMSE of each on the validation spots", &trials),
            Output::new("edge_share", "The chosen weight s of graph smoothing", self.chosen.edge_share),
            Output::new("validation_rmse", "The RMSE on the validation spots", self.chosen.validation_rmse),
        ]
    }
}

impl Method for GnnDeconvolver {
    type Spots = Spots;
    type Source = Sources;
    type Extras = GnnDeconvolverExtras;
    const NAME: &'static str = "gnn-deconvolver";
    const CITATION: &'static str = "Ding et al., Journal of Computational Biology (2024)";

    fn check(&self) -> Result<()> {
        for (name, values) in
            [("edge_shares", &self.edge_shares), ("rates", &self.rates), ("weight_decays", &self.weight_decays)]
        {
            setting::require(
                name,
                format_args!("{values:?}"),
                (1..=100).contains(&values.len()),
                "a list of 1 to 100 numbers",
            )?;
        }
        self.edge_shares.iter().try_for_each(|&share| setting::within("edge_shares", share, 0.0..=1.0))?;
        self.rates.iter().try_for_each(|&rate| setting::positive("rates", rate))?;
        self.weight_decays.iter().try_for_each(|&decay| setting::non_negative("weight_decays", decay))?;
        setting::within("neighbours", self.neighbours, 1..=1000)?;
        setting::within("spatial_weight", self.spatial_weight, 0.0..=1000.0)?;
        setting::within("expression_weight", self.expression_weight, 0.0..=1000.0)?;
        setting::at_least("most_genes", self.most_genes, 1)?;
        setting::within("total", self.total.unwrap_or(1.0), 1.0..=1e9)?;
        setting::within("components", self.components.unwrap_or(1), 1..=1000)?;
        setting::within("width", self.width, 1..=4096)?;
        setting::at_least("epochs", self.epochs, 1)?;
        setting::at_least("patience", self.patience.unwrap_or(1), 1)?;
        setting::within("validation_share", self.validation_share, 0.01..=0.9)?;
        check_mixtures(self.mixtures, self.cells)
    }

    fn estimate(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<Self::Extras>> {
        if let Some(labelled) = sources.labelled() {
            return self.learn_from_labelled(spots, std::slice::from_ref(labelled), sources.signatures(), run);
        }
        let needs = "spots of known composition or a reference of labelled single cells, not only signatures";
        let reference = sources.reference().ok_or(Error::MissingInput { method: Self::NAME, needs })?;
        let matched = Matched::new(spots, reference.signatures())?;
        let design = mixtures_like(matched.spots(), self.mixtures, self.cells);
        let mixtures = Examples::of_mixtures(&design.draw(&matched.reference(reference)?, run)?);
        let note = Note::info(NoteKind::Summary, format!("learned from {} mixtures of reference cells", self.mixtures));
        self.learn(&matched, &[mixtures], vec![note], run)
    }
}

impl GnnDeconvolver {
    /// The network of Venegas (2024), with the search of its authors' notebooks: 20 networks of 2,000 epochs each.
    pub fn original() -> Self {
        Self {
            edge_shares: vec![1.0],
            total: Some(1e4),
            components: None,
            width: 256,
            loss: Loss::CrossEntropy,
            epochs: 2000,
            schedule: RateSchedule::Constant,
            rates: vec![0.001, 0.005, 0.01, 0.05],
            weight_decays: vec![1e-4, 0.001, 0.005, 0.01, 0.05],
            refit: false,
            ..Self::default()
        }
    }

    /// Estimates the composition of `spots` from labelled spots alone.
    ///
    /// Each slide of each set is a sample. Sets may differ in their genes, in their types, and in having positions.
    /// The fit uses the intersection of the genes and the union of the types. RNA proportions come from signatures that
    /// are estimated from the labelled spots by non-negative least squares.
    ///
    /// # Errors
    /// As for [`Method::fit`].
    pub fn fit_labelled(
        &self,
        spots: &Spots,
        labelled: &[LabelledSpots],
        run: &Run,
    ) -> Result<Fit<GnnDeconvolverExtras>> {
        self.check()?;
        if labelled.is_empty() {
            return Err(Error::Empty { what: "sets of labelled spots" });
        }
        let genes = shared_genes(spots.counts().genes(), labelled)?;
        let signatures = regress_signatures(labelled, &spots.counts().genes().select(&genes))?;
        self.learn_from_labelled(spots, labelled, &signatures, run)
    }

    fn learn_from_labelled(
        &self,
        spots: &Spots,
        labelled: &[LabelledSpots],
        signatures: &Signatures,
        run: &Run,
    ) -> Result<Fit<GnnDeconvolverExtras>> {
        // The labels are shares of cells, whatever the scale of the signatures.
        let shared = signatures.select_genes(&shared_genes(signatures.genes(), labelled)?);
        let matched = Matched::new(spots, &shared.with_scale(Scale::CountsPerCell))?;
        let (genes, types, mut notes) = (matched.signatures().genes(), matched.signatures().types(), Vec::new());
        if signatures.scale() == Scale::Relative {
            notes.push(Note::warning(
                NoteKind::Units,
                "the signatures are not in counts per cell, so RNA shares assume that all cells hold the same \
                 amount of RNA",
            ));
        }
        let examples = labelled.iter().map(|labelled| Examples::given(labelled, genes, types, &mut notes));
        let mut examples = examples.collect::<Result<Vec<_>>>()?;
        examples.retain(|set| !set.spots.is_empty());

        let count: usize = examples.iter().map(|set| set.spots.len()).sum();
        if count < LEAST_EXAMPLES {
            let cause = format!("only {count} labelled spots have both counts and cells");
            return Err(Error::Unsuitable {
                method: Self::NAME,
                cause,
                remedy: format!("give {LEAST_EXAMPLES} or more"),
            });
        }
        Error::check_limit("labelled spots", count as u64, MOST_EXAMPLES as u64, "give fewer samples")?;
        let is_unseen = |&index: &usize| examples.iter().all(|set| set.shares.row(index).sum() == 0.0);
        let unseen = types.select(&Vec::from_iter((0..types.len()).filter(is_unseen)));
        notes.extend(
            Note::warning(NoteKind::TypesLeftOut, "types that no labelled spot holds, which cannot be found")
                .about(&unseen),
        );
        let samples: usize = examples.iter().map(|set| set.spots.slides().n_groups()).sum();
        notes.push(Note::info(NoteKind::Summary, format!("learned from {count} labelled spots; samples: {samples}")));
        self.learn(&matched, &examples, notes, run)
    }

    fn learn(
        &self,
        matched: &Matched,
        examples: &[Examples],
        notes: Vec<Note>,
        run: &Run,
    ) -> Result<Fit<GnnDeconvolverExtras>> {
        let known = Vec::from_iter(examples.iter().flat_map(|set| set.shares.iter().copied()));
        let labels = Labels::first(DMatrix::from_vec(matched.n_types(), known.len() / matched.n_types(), known));
        let space = Space::new(self, examples, matched.spots(), run)?;
        let graph = space.join(space.sample())?;
        let found = self.search(&graph, &labels, run).map_err(blame(Self::NAME))?;

        let mut shares = DMatrix::zeros(matched.n_types(), matched.n_spots());
        let strips = space.strips();
        for (done, strip) in strips.iter().enumerate() {
            run.report("predicting", done, strips.len())?;
            let graph = if strips.len() == 1 { graph.clone() } else { space.join(strip)? };
            let predicted = self.loss.shares(found.network.forward(&graph.nodes(found.extras.chosen.edge_share)));
            strip
                .iter()
                .zip(labels.rows.len()..)
                .for_each(|(&spot, node)| shares.set_column(spot, &predicted.column(node)));
        }
        let mut fit = found.validation.finish(Self::NAME, matched, &shares, found.extras)?;
        fit.notes.extend(notes);
        fit.notes.extend(self.device.cpu_note(Self::NAME));
        Ok(fit)
    }
}

/// Those of `genes` that every set of labelled spots has.
fn shared_genes(genes: &Names, labelled: &[LabelledSpots]) -> Result<Vec<usize>> {
    let mut shared = Vec::from_iter(0..genes.len());
    for theirs in labelled.iter().map(|set| set.spots().counts().genes()) {
        let places = theirs.positions(genes);
        shared.retain(|&gene| places[gene].is_some());
        if shared.is_empty() {
            return Err(Error::Unsuitable {
                method: GnnDeconvolver::NAME,
                cause: format!(
                    "the labelled spots' genes ({}) are not the others' ({})",
                    theirs.examples(),
                    genes.examples()
                ),
                remedy: "name the genes the same way in all inputs".to_owned(),
            });
        }
    }
    Ok(shared)
}

/// The non-negative least-squares fit of the labelled spots' counts on their compositions.
fn regress_signatures(labelled: &[LabelledSpots], genes: &Names) -> Result<Signatures> {
    /// A little of the mean expression is added, so that a rare type's signature is never all zeros.
    const FLOOR: f64 = 1e-3;
    let mut types: Vec<&String> = Vec::new();
    for name in labelled.iter().flat_map(|set| set.truth().columns().iter()) {
        if !types.contains(&name) {
            types.push(name);
        }
    }
    let (mut squares, mut products) =
        (DMatrix::zeros(types.len(), types.len()), DMatrix::zeros(genes.len(), types.len()));
    for set in labelled {
        let (counts, truth) = (set.spots().counts(), set.truth());
        let columns = Vec::from_iter(types.iter().map(|name| truth.columns().position(name)));
        let known = |spot, index: usize| columns[index].map_or(0.0, |column| truth.values()[(spot, column)]);
        let amounts = DMatrix::from_fn(counts.n_rows(), types.len(), known);
        squares += gram(&amounts);
        products += counts.matrix().transposed_times(&amounts).select_rows(&counts.genes().locate(genes, "genes")?);
    }
    let mut values = nnls(&squares, &products).solutions;
    let floor = values.column_mean() * FLOOR;
    for (index, mut signature) in values.column_iter_mut().enumerate() {
        if squares[(index, index)] > 0.0 {
            signature += &floor;
        }
    }
    Ok(Signatures::new(values, genes, types)?.with_scale(Scale::CountsPerCell))
}
