//! The features of labelled and query spots, and the graph that joins them.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::sprs::vstack;
use cellmosaic_core::{Counts, Error, Groups, Method, Names, Result, Run, SparseMatrix, Spots};
use cellmosaic_gnn::Topology;
use cellmosaic_graph::{Graph, Metric, Neighbours};
use cellmosaic_normalize::{Transform, variable_genes};
use cellmosaic_numeric::{Pca, pca};
use cellmosaic_train::burn::tensor::Tensor;

use super::GnnDeconvolver;
use crate::dense::dense_rows;
use crate::supervised::convolution::Nodes;
use crate::supervised::examples::Examples;
use crate::supervised::tensors::{SPOTS_IN_A_TILE, constant};

/// The principal components in which neighbours are sought.
const SEARCHED_COMPONENTS: usize = 50;

/// The labelled spots and then some query spots, as one graph.
#[derive(Clone)]
pub(super) struct Joined {
    features: Tensor<2>,
    topology: Topology,
}

impl Joined {
    pub(super) fn nodes(&self, edge_share: f64) -> Nodes {
        Nodes::new(self.features.clone(), &self.topology, edge_share)
    }
}

/// What turns any query spots into nodes beside the labelled ones.
pub(super) struct Space<'a> {
    settings: &'a GnnDeconvolver,
    examples: &'a [Examples],
    query: &'a Spots,
    /// The query spots that training sees.
    sample: Vec<usize>,
    genes: Vec<usize>,
    transform: Transform,
    /// The labelled spots' log-normalised counts.
    labelled: SparseMatrix,
    components: Pca,
}

impl<'a> Space<'a> {
    /// The examples and the query are on the same genes.
    pub(super) fn new(
        settings: &'a GnnDeconvolver,
        examples: &'a [Examples],
        query: &'a Spots,
        run: &Run,
    ) -> Result<Self> {
        run.report("components", 0, 1)?;
        let stacked = vstack(&Vec::from_iter(examples.iter().map(|set| set.spots.counts().matrix().view())));
        let rows = Names::numbered("", stacked.rows());
        let counts = Counts::new(stacked, rows, query.counts().genes())?;
        let too_many = counts.n_genes() > settings.most_genes;
        let genes =
            if too_many { variable_genes(&counts, settings.most_genes) } else { (0..counts.n_genes()).collect() };
        let transform = Transform::LogTotal(settings.total.unwrap_or(genes.len() as f64 / 3.0));
        let labelled = transform.apply(&counts.select_genes(&genes));

        let size = query.len().min(SPOTS_IN_A_TILE);
        let sample = Vec::from_iter((0..size).map(|place| place * query.len() / size));
        let all = vstack(&[labelled.view(), transform.apply(&query.counts().select(&sample, &genes)).view()]);
        let rank = settings.components.unwrap_or(SEARCHED_COMPONENTS);
        let components = pca(&all, rank, &mut run.stream("components", 0));
        if components.variances.sum() < 1e-12 {
            let (cause, remedy) =
                ("no gene's relative expression differs between spots".into(), "give more genes".into());
            return Err(Error::Unsuitable { method: GnnDeconvolver::NAME, cause, remedy });
        }
        run.report("neighbours", 0, 1)?;
        Ok(Self { settings, examples, query, sample, genes, transform, labelled, components })
    }

    /// The query spots that training sees: all, or an even sample of a large query.
    pub(super) fn sample(&self) -> &[usize] {
        &self.sample
    }

    /// The query in parts no larger than the sample: all of it, or strips across each slide.
    pub(super) fn strips(&self) -> Vec<Vec<usize>> {
        let mut order = Vec::from_iter(0..self.query.len());
        let count = order.len().div_ceil(SPOTS_IN_A_TILE);
        if count > 1 {
            let slides = self.query.slides().codes();
            let x = |spot: usize| self.query.positions().map_or(0.0, |positions| positions.coordinates()[(spot, 0)]);
            order.sort_by(|&first, &second| slides[first].cmp(&slides[second]).then(x(first).total_cmp(&x(second))));
        }
        order.chunks(order.len().div_ceil(count)).map(Vec::from).collect()
    }

    /// The graph of the labelled spots and these query `spots`.
    pub(super) fn join(&self, spots: &[usize]) -> Result<Joined> {
        let query = self.query.select(spots, &self.genes);
        let expression = vstack(&[self.labelled.view(), self.transform.apply(query.counts()).view()]);
        let scores = self.components.project(&expression);
        let features = if self.settings.components.is_some() {
            // One scale for all, so that faint components stay faint and weight decay holds them back.
            let scale = self.components.variances.mean().sqrt().recip();
            constant(scores.transpose().iter().map(|score| (score * scale) as f32).collect(), scores.ncols())
        } else {
            constant(dense_rows(&expression, 0..expression.rows()), expression.cols())
        };
        let graph = if self.settings.edges {
            let sets = Vec::from_iter(self.examples.iter().map(|set| &set.spots).chain([&query]));
            link(self.settings, &sets, &scores.columns(0, scores.ncols().min(SEARCHED_COMPONENTS)).into_owned())?
        } else {
            Graph::from_edges(scores.nrows(), [])?
        };
        Ok(Joined { features, topology: Topology::new(&graph) })
    }
}

/// The edges in space and expression within each slide of each set, and in expression between them.
fn link(settings: &GnnDeconvolver, sets: &[&Spots], scores: &DMatrix<f64>) -> Result<Graph> {
    let (mut samples, mut n_samples, mut in_space) = (Vec::new(), 0, Vec::new());
    for spots in sets {
        if let Some(positions) = spots.positions() {
            let (nearest, first) =
                (Neighbours::nearest(positions, Some(spots.slides()), settings.neighbours)?, samples.len());
            in_space.extend(nearest.graph().edges().map(|(spot, other, weight)| (first + spot, first + other, weight)));
        }
        samples.extend(spots.slides().codes().iter().map(|slide| n_samples + slide));
        n_samples += spots.slides().n_groups();
    }
    let samples = Groups::from_codes(samples, Names::numbered("", n_samples))?;
    let within = Neighbours::in_expression(scores, Some(&samples), settings.neighbours, Metric::Cosine)?;
    let between = Neighbours::across_samples(scores, &samples, settings.neighbours, Metric::Cosine)?;
    Graph::union(&[
        (settings.spatial_weight as f32, &Graph::from_edges(samples.len(), in_space)?.symmetric()),
        (settings.expression_weight as f32, &within.graph().symmetric()),
        (1.0, &between.graph().symmetric()),
    ])
}

#[cfg(test)]
mod tests {
    use cellmosaic_core::Positions;
    use cellmosaic_core::nalgebra::{self, dmatrix};

    use super::*;

    #[test]
    fn each_kind_of_edge_has_its_weight() {
        let spots = |len| {
            Spots::new(
                Counts::from_dense(&DMatrix::from_element(len, 1, 1.0), Names::numbered("", len), ["gene"]).unwrap(),
            )
        };
        let line = Positions::new(dmatrix![0.0, 0.0; 1.0, 0.0; 3.0, 0.0], Names::numbered("", 3)).unwrap();
        // In space 0–1 and 1–2; in expression 0–2 and 1–2. The last spot is a sample of its own, with no position.
        let scores = dmatrix![1.0, 0.0; 0.0, 1.0; 1.0, 0.9; 1.0, 0.1];
        let settings = GnnDeconvolver { neighbours: 1, ..GnnDeconvolver::default() };
        let graph = link(&settings, &[&spots(3).with_positions(&line).unwrap(), &spots(1)], &scores).unwrap();
        let upper = Vec::from_iter(graph.edges().filter(|(node, other, _)| node < other));
        assert_eq!(upper, [(0, 1, 0.3), (0, 2, 0.7), (0, 3, 1.0), (1, 2, 1.0), (1, 3, 1.0), (2, 3, 1.0)]);
        assert_eq!(graph, graph.transposed());
    }
}
