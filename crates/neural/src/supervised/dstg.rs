//! DSTG's settings and its training.

mod links;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{
    Extras, Fit, Matched, Method, Note, NoteKind, Output, Reference, Result, Run, Spots, Table, setting,
};
use cellmosaic_gnn::Topology;
use cellmosaic_graph::Graph;
use cellmosaic_normalize::{Transform, anova_genes};
use cellmosaic_train::burn::module::Module;
use cellmosaic_train::{Epoch, Processor, Training};
use serde::{Deserialize, Serialize};

use super::Loss;
use super::convolution::{Convolutions, Nodes};
use super::examples::{Examples, Labels, Validation, blame, check_mixtures, mixtures_like};
use super::tensors::{SPOTS_IN_A_TILE, constant};
use crate::dense::dense_rows;

const VALIDATION_SHARE: f64 = 0.1;
const LOSS: Loss = Loss::CrossEntropy;

/// DSTG: a graph convolutional network over real spots and the mixtures (pseudo-spots) of reference cells most like
/// them.
///
/// Song and Su, *DSTG: deconvoluting spatial transcriptomics data through graph-based artificial intelligence*,
/// Briefings in Bioinformatics 22, bbaa414 (2021).
///
/// # The model
///
/// Let P and R be the standardised log expression of the mixtures and of the real spots. The leading singular vectors
/// of P Rᵀ embed both. A mixture and a spot are linked if they are mutual nearest neighbours in that embedding, and the
/// spot is also among the mixture's 200 nearest neighbours on the genes with the highest loadings. With A the adjacency
/// matrix of the links and X the library-size-normalised counts, the proportions Y are
///
/// > Â = D^−½ (A + I) D^−½, S = (1 − s) I + s Â, Y = softmax(S ReLU(S X W₀ + b₀) W₁ + b₁)
///
/// Adam minimises the cross-entropy on 90% of the mixtures. It stops when the loss on the other 10% rises above
/// its mean over the last `patience` epochs. Positions are not used.
///
/// | Setting | Default |
/// |---|---|
/// | `most_genes` | 2,000 |
/// | `mixtures`, `cells` | 1,000 of 2 to 10 cells |
/// | `components`, `neighbours`, `filter_neighbours` | 30, 5, 200 |
/// | `edge_share`, `width` | 0.25, 32 |
/// | `epochs`, `rate`, `patience` | 200, 0.01, 10 |
///
/// # Departures from the original
///
/// - The filter judges each link by itself. The original's keeps only some of the first 200 links.
/// - Spots with no link, which are most of a large slide, go through a second network that is trained without edges.
///   The first has learned to undo a smoothing that they do not get.
/// - Song and Su have s = 1, which smooths away much of a spot's own signal. Their code doubles the self-loops.
/// - The layers have biases, and a slide may have under 200 spots.
/// - X is divided by its root mean square, so that one learning rate suits any number of genes.
/// - Mixtures have the library sizes of the spots, and draw their cells with replacement.
///
/// # Example
///
/// ```
/// use cellmosaic_core::{Method, Run};
/// use cellmosaic_eval::{SyntheticCells, mixtures::Mixtures, score};
/// use cellmosaic_neural::Dstg;
///
/// let reference = SyntheticCells { genes: 100, types: 4, ..Default::default() }.reference(&Run::default())?;
/// let slide = Mixtures { spots: 100, ..Default::default() }.draw(&reference, &Run::seeded(1))?;
/// let fit = Dstg::default().fit(slide.spots(), &reference, &Run::default())?;
/// assert!(score(slide.truth(), fit.proportions())?.pearson > 0.8);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Dstg {
    /// The maximum number of genes. Those that differ most between types, by ANOVA, are kept.
    pub most_genes: usize,
    /// The number of mixtures (pseudo-spots summed from reference cells) to train on.
    pub mixtures: usize,
    /// The minimum and maximum number of cells in a mixture. If unset, they follow [the
    /// slide](cellmosaic_eval::mixtures::Mixtures::like).
    pub cells: Option<[usize; 2]>,
    /// The dimension of the joint embedding (canonical correlation analysis).
    pub components: usize,
    /// The k of the mutual nearest neighbours that link mixtures with spots.
    pub neighbours: usize,
    /// A link is kept if its spot is among this many nearest neighbours of its mixture, on the genes with the highest
    /// loadings.
    pub filter_neighbours: usize,
    /// The weight s, from 0 to 1, of graph smoothing in the propagation matrix S = (1 − s) I + s Â.
    pub edge_share: f64,
    /// The width of the hidden layer.
    pub width: usize,
    /// The maximum number of epochs, each of which is one full-batch step.
    pub epochs: usize,
    /// The learning rate.
    pub rate: f64,
    /// Training stops when the validation loss exceeds its mean over this many earlier epochs.
    pub patience: usize,
    /// The device asked for. This model always runs on the CPU, and `gpu` only adds a note that says so.
    pub device: Processor,
}

impl Default for Dstg {
    fn default() -> Self {
        Self {
            most_genes: 2000,
            mixtures: 1000,
            cells: Some([2, 10]),
            components: 30,
            neighbours: 5,
            filter_neighbours: 200,
            edge_share: 0.25,
            width: 32,
            epochs: 200,
            rate: 0.01,
            patience: 10,
            device: Processor::Cpu,
        }
    }
}

/// The outputs of [`Dstg`] besides the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DstgExtras {
    /// How many mixtures each spot is linked to. A spot with none is predicted from its own counts alone.
    pub links: Table,
    /// The RMSE of the proportions on the validation mixtures.
    pub validation_rmse: f64,
}

impl Extras for DstgExtras {
    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("links", "How many mixtures of reference cells each spot is linked to", &self.links),
            Output::new("validation_rmse", "The RMSE on the validation mixtures", self.validation_rmse),
        ]
    }
}

impl Method for Dstg {
    type Spots = Spots;
    type Source = Reference;
    type Extras = DstgExtras;
    const NAME: &'static str = "dstg";
    const CITATION: &'static str = "Song and Su, Briefings in Bioinformatics 22, bbaa414 (2021)";

    fn check(&self) -> Result<()> {
        setting::at_least("most_genes", self.most_genes, 1)?;
        check_mixtures(self.mixtures, self.cells)?;
        setting::within("components", self.components, 1..=1000)?;
        setting::within("neighbours", self.neighbours, 1..=1000)?;
        setting::at_least("filter_neighbours", self.filter_neighbours, 1)?;
        setting::within("edge_share", self.edge_share, 0.0..=1.0)?;
        setting::within("width", self.width, 1..=4096)?;
        setting::at_least("patience", self.patience, 1)?;
        self.training().check()
    }

    fn estimate(&self, spots: &Spots, reference: &Reference, run: &Run) -> Result<Fit<DstgExtras>> {
        let matched = Matched::new(spots, reference.signatures())?;
        let reference = matched.reference(reference)?;
        let genes = anova_genes(&reference, self.most_genes);
        let in_spots = Vec::from_iter(genes.iter().map(|&gene| matched.gene_indices()[gene]));
        let real = spots.select(matched.spot_indices(), &in_spots);
        let design = mixtures_like(&real, self.mixtures, self.cells);
        let mixed = Examples::of_mixtures(&design.draw_any_cells(&reference.select_genes(&genes), run)?);
        let links = self.links(mixed.spots.counts(), real.counts(), run)?;

        // Only linked spots take part in training. They follow the mixtures among the nodes.
        let mut degrees = DMatrix::zeros(real.len(), 1);
        links.iter().for_each(|&(_, spot)| degrees[spot] += 1.0);
        let (linked, isolated): (Vec<usize>, Vec<usize>) = (0..real.len()).partition(|&spot| degrees[spot] > 0.0);
        let node_of = |spot| self.mixtures + linked.partition_point(|&other| other < spot);
        let edges = links.iter().map(|&(mixture, spot)| (mixture, node_of(spot), 1.0));
        let topology = Topology::new(&Graph::from_edges(self.mixtures + linked.len(), edges)?.symmetric());

        let transform = unit_mean_square(&mixed.spots);
        let features_of =
            |spots: &[usize]| dense_rows(&transform.apply(&real.counts().select_rows(spots)), 0..spots.len());
        let tensor = |features| constant(features, genes.len());
        let of_mixtures = dense_rows(&transform.apply(mixed.spots.counts()), 0..self.mixtures);
        let labels = Labels::first(mixed.shares).split(VALIDATION_SHARE, run);
        let train = |nodes: &Nodes| self.train(nodes, &labels, run).map_err(blame(Self::NAME));

        let nodes = Nodes::new(tensor([&of_mixtures[..], &features_of(&linked)].concat()), &topology, self.edge_share);
        let (network, validation) = train(&nodes)?;
        let (found, mut shares) = (LOSS.shares(network.forward(&nodes)), DMatrix::zeros(matched.n_types(), real.len()));
        linked.iter().zip(self.mixtures..).for_each(|(&spot, node)| shares.set_column(spot, &found.column(node)));
        if !isolated.is_empty() {
            let (network, _) = train(&Nodes::isolated(tensor(of_mixtures)))?;
            for (done, tile) in isolated.chunks(SPOTS_IN_A_TILE).enumerate() {
                run.report("predicting", done * SPOTS_IN_A_TILE, isolated.len())?;
                let found = LOSS.shares(network.forward(&Nodes::isolated(tensor(features_of(tile)))));
                tile.iter().zip(found.column_iter()).for_each(|(&spot, found)| shares.set_column(spot, &found));
            }
        }
        let extras = DstgExtras { links: matched.spot_table(degrees, ["links"])?, validation_rmse: validation.error };
        let mut fit = validation.finish(Self::NAME, &matched, &shares, extras)?;
        fit.notes.push(Note::info(
            NoteKind::Summary,
            format!("{} of {} spots are linked to a mixture", linked.len(), real.len()),
        ));
        fit.notes.extend(self.device.cpu_note(Self::NAME));
        Ok(fit)
    }
}

impl Dstg {
    fn training(&self) -> Training {
        Training { epochs: self.epochs, rate: self.rate, ..Training::default() }
    }

    /// The network after its last step.
    fn train(
        &self,
        nodes: &Nodes,
        [training_set, held_back]: &[Labels; 2],
        run: &Run,
    ) -> Result<(Convolutions, Validation)> {
        let loss = |network: &Convolutions, labels| LOSS.mean(network.forward(nodes), labels);
        let (training, types) = (self.training(), training_set.shares.nrows());
        let mut trained = training.start(Convolutions::new(nodes, self.width, types, &mut run.stream("weights", 0)))?;
        while !training.is_finished(&trained) && !self.has_turned(&trained.history) {
            let validate = |network: &Convolutions| loss(network, held_back).into_scalar::<f32>().into();
            training.epoch(&mut trained, 1, |network, _, _| loss(network, training_set), validate, run)?;
        }
        let network = trained.last.valid();
        let error = held_back.error(&LOSS.shares(network.forward(nodes)));
        Ok((network, Validation::new(error, held_back, &trained.history, 1)))
    }

    /// Whether the last validation loss is above the mean of those before it.
    fn has_turned(&self, history: &[Epoch]) -> bool {
        let [_, earlier @ .., last] = history else { return false };
        let recent = earlier.iter().rev().take(self.patience).map(|epoch| epoch.validation);
        earlier.len() >= self.patience && last.validation > recent.sum::<f64>() / self.patience as f64
    }
}

/// Scales every spot to the total at which the entries of `mixtures` have a mean square of 1.
fn unit_mean_square(mixtures: &Spots) -> Transform {
    let shares = Transform::Total(1.0).apply(mixtures.counts());
    let squares: f64 = shares.data().iter().map(|&share| f64::from(share).powi(2)).sum();
    Transform::Total((shares.rows() as f64 * shares.cols() as f64 / squares.max(1e-6)).sqrt())
}
