//! NMF regression.

use cellmosaic_core::{
    Convergence, Estimate, Extras, Fit, Groups, Matched, Method, Names, Note, NoteKind, Output, OutputData, Splitting,
};
use cellmosaic_core::{Reference, Result, Run, Spots, Table, setting};
use cellmosaic_normalize::{Transform, variable_genes};
use cellmosaic_numeric::{Nmf, scaled_sparse, stats};
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use crate::selection::{by_name, counts_in};
use crate::topics::{GeneScaling, fit_topics, inverse_deviation, inverse_deviations};

/// NMFreg: factorises the reference cells by NMF, assigns each factor to a type, and regresses the spots on the
/// factors.
///
/// X is the reference's genes × cells matrix, with each cell divided by its library size and each gene by its standard
/// deviation.
///
/// ```text
/// minimise ‖X − W H‖² over W, H ≥ 0,   then for each spot y   minimise ‖y − W h‖² over h ≥ 0
/// ```
///
/// The loadings H are divided by each factor's standard deviation. Each cell then votes for the factor with its largest
/// loading, and a factor is assigned to the type with most votes.
///
/// Rodriques et al. 2019, Science 363:1463. No output of the original was available to test against.
///
/// | Setting | Default | Original |
/// |---|---|---|
/// | `factors` | max(K, min(max(30, 2K), cells / 8)) for K types | 30 |
/// | `variable_genes` | 2000 | chosen beforehand |
/// | `scaling` | `reference` | `slide` |
/// | `tolerance` | 10⁻⁴ | 10⁻⁴ |
/// | `max_steps` | 200 | 200 |
///
/// # Departures from the original
/// - With `reference` scaling, a type's proportion of RNA is the RNA that its factors explain. With `slide` scaling,
///   genes and loadings are divided by their standard deviations over the spots, and a type's score is the Euclidean
///   norm of its factors' loadings, as in the original. Those scores are reported as proportions, although they are not
///   proportions of cells.
/// - A factor with no votes is assigned to no type, and a warning names any type that has no factor.
///
/// ```
/// use cellmosaic_core::{Counts, Method, Names, Reference, Run, Spots, nalgebra::dmatrix};
/// use cellmosaic_solvers::NmfReg;
///
/// let cells = dmatrix![9.0, 0.0; 11.0, 0.0; 0.0, 8.0; 0.0, 12.0];
/// let cells = Counts::from_dense(&cells, Names::numbered("cell", 4), ["CD3E", "MS4A1"])?;
/// let reference = Reference::from_labels(cells, ["T", "T", "B", "B"].map(Some))?;
/// let spots = Spots::new(Counts::from_dense(&dmatrix![30.0, 10.0], ["spot"], ["CD3E", "MS4A1"])?);
/// let fit = NmfReg::default().fit(&spots, &reference, &Run::default())?;
/// assert!((fit.proportions().get("spot", "T").unwrap() - 0.75).abs() < 0.01);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NmfReg {
    /// The number of NMF factors. If unset it is 30, or more for many types and fewer for few reference cells.
    pub factors: Option<usize>,
    /// The number of highly variable genes of the reference to use.
    pub variable_genes: usize,
    /// Whether the spots' genes are divided by their standard deviations in the reference or on the slide.
    pub scaling: GeneScaling,
    /// The convergence tolerance: stop the NMF when its gradient has fallen to this fraction of its initial size.
    pub tolerance: f64,
    /// The maximum number of NMF iterations.
    pub max_steps: usize,
}

impl Default for NmfReg {
    fn default() -> Self {
        Self { factors: None, variable_genes: 2000, scaling: GeneScaling::default(), tolerance: 1e-4, max_steps: 200 }
    }
}

/// The results of [`NmfReg`] other than the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NmfRegExtras {
    /// Genes × factors: W.
    pub gene_factors: Table,
    /// Spots × factors: h, for counts divided by their total.
    pub spot_factors: Table,
    /// The type of each factor, or [`NO_TYPE`](Self::NO_TYPE).
    pub factor_types: Groups,
    /// Each spot's highest-scoring type if the call is confident, and otherwise [`NO_TYPE`](Self::NO_TYPE). A call is
    /// confident if the type's relative score is higher in the spot than in every reference cell that is called as
    /// another type.
    pub calls: Groups,
}

impl NmfRegExtras {
    /// The label of a factor or spot that has no type.
    pub const NO_TYPE: &'static str = "(none)";
}

impl Extras for NmfRegExtras {
    fn outputs(&self) -> Vec<Output> {
        let labels = |names: &Names, groups: &Groups| OutputData::Labels(names.clone(), groups.clone());
        vec![
            Output::new("gene_factors", "The weight of each scaled gene in each factor.", &self.gene_factors),
            Output::new("spot_factors", "The loading of each factor in each spot.", &self.spot_factors),
            Output::new(
                "factor_types",
                "The type of each factor.",
                labels(self.gene_factors.columns(), &self.factor_types),
            ),
            Output::new(
                "calls",
                "The one type of each spot, where it is clear.",
                labels(self.spot_factors.rows(), &self.calls),
            ),
        ]
    }
}

impl Method for NmfReg {
    type Spots = Spots;
    type Source = Reference;
    type Extras = NmfRegExtras;
    const NAME: &'static str = "nmfreg";
    const CITATION: &'static str = "Rodriques et al. 2019, Science 363:1463";

    fn check(&self) -> Result<()> {
        setting::within("factors", self.factors.unwrap_or(1), 1..=2000)?;
        setting::at_least("variable_genes", self.variable_genes, 1)?;
        setting::non_negative("tolerance", self.tolerance)?;
        setting::at_least("max_steps", self.max_steps, 1)
    }

    fn splitting(&self) -> Splitting<'_> {
        if self.scaling == GeneScaling::Reference { Splitting::Apart } else { Splitting::Joint }
    }

    fn estimate(&self, spots: &Spots, reference: &Reference, run: &Run) -> Result<Fit<NmfRegExtras>> {
        let matched = Matched::new(spots, reference.signatures())?;
        let (reference, types) = (matched.reference(reference)?, matched.signatures().types());
        let all = reference.counts();
        let varying = (all.n_genes() > self.variable_genes).then(|| variable_genes(all, self.variable_genes));
        let genes = varying.filter(|genes| !genes.is_empty()).unwrap_or_else(|| (0..all.n_genes()).collect());
        let (genes, order) = (by_name(all.genes(), genes), by_name(all.rows(), 0..all.n_rows()));
        let (cells, labels) = (all.select(&order, &genes), reference.labels().select(&order));

        let (cell_totals, cell_scales) = (cells.row_totals(), inverse_deviations(&cells, Transform::Total(1.0)));
        let scale =
            |cell, gene, count| (f64::from(count) * cell_scales[gene] / f64::max(cell_totals[cell], 1e-30)) as f32;
        let rank = self.factors.unwrap_or_else(|| default_factors(types.len(), cells.n_rows()));
        let nmf = Nmf { tolerance: self.tolerance, max_steps: self.max_steps, ..Nmf::new(rank) };
        let nmf = nmf.fit(&scaled_sparse(cells.matrix(), scale), &mut run.stream("nmfreg", 0), run)?;
        let (topics, owners) = (nmf.factors.transpose(), Owners::vote(&nmf.loadings, &labels));

        let counts = counts_in(spots, &matched, &genes);
        let spot_scales = match self.scaling {
            GeneScaling::Reference => cell_scales.clone(),
            GeneScaling::Slide => inverse_deviations(&counts, Transform::Total(1.0)),
        };
        let batch = fit_topics(&counts, &spot_scales, &topics);
        let totals = counts.row_totals();
        let loadings = batch.solutions.map_with_location(|spot, _, value| value / totals[spot].max(1e-30));
        let factor_rna = topics.tr_mul(&cell_scales.map(f64::recip));
        let scores_of = |loadings| match self.scaling {
            GeneScaling::Reference => owners.sum(loadings, |factor, loading| loading * factor_rna[factor]),
            GeneScaling::Slide => owners.sum(&standardised(loadings), |_, loading| loading * loading).map(f64::sqrt),
        };
        let scores = scores_of(&loadings);

        let name = |cell_type: Option<usize>| cell_type.map_or(NmfRegExtras::NO_TYPE, |cell_type| &types[cell_type]);
        let mut calls = vec![NmfRegExtras::NO_TYPE; spots.len()];
        let called = confident_calls(&scores, &scores_of(&nmf.loadings));
        matched.spot_indices().iter().zip(called).for_each(|(&spot, call)| calls[spot] = name(call));
        let factor_names = Names::numbered("factor", rank);
        let extras = NmfRegExtras {
            gene_factors: Table::new(topics, cells.genes(), &factor_names)?,
            spot_factors: matched.spot_table(loadings, &factor_names)?,
            factor_types: Groups::from_labels(owners.of_factor.iter().map(|&owner| name(owner))),
            calls: Groups::from_labels(calls),
        };
        let estimate =
            if self.scaling == GeneScaling::Slide { Estimate::cell_weights(scores) } else { Estimate::rna(scores) };
        let convergence = Convergence::after(nmf.steps, nmf.converged);
        // Any factors serve as a basis, so a spot has converged if its own regression has.
        let mut fit = matched.finish(Self::NAME, estimate.with_converged(batch.converged), convergence, extras)?;
        fit.notes.extend(owners.notes(types, &factor_names));
        Ok(fit)
    }
}

fn default_factors(n_types: usize, n_cells: usize) -> usize {
    // With fewer cells to a factor, the factors learn single cells and not types.
    const CELLS_PER_FACTOR: usize = 8;
    (2 * n_types).max(30).min(n_cells / CELLS_PER_FACTOR).max(n_types)
}

/// Each column divided by its standard deviation.
fn standardised(loadings: &DMatrix<f64>) -> DMatrix<f64> {
    let scales: Vec<f64> =
        loadings.as_slice().chunks(loadings.nrows()).map(stats::variance).map(inverse_deviation).collect();
    loadings.map_with_location(|_, factor, loading| loading * scales[factor])
}

/// The index of the largest entry of a row, unless all are zero.
fn top(values: &DMatrix<f64>, row: usize) -> Option<usize> {
    let (index, largest) = values.row(row).transpose().argmax();
    (largest > 0.0).then_some(index)
}

/// Which type each factor belongs to.
struct Owners {
    of_factor: Vec<Option<usize>>,
    n_types: usize,
}

impl Owners {
    fn vote(loadings: &DMatrix<f64>, labels: &Groups) -> Self {
        let (loadings, mut votes) =
            (standardised(loadings), DMatrix::<usize>::zeros(loadings.ncols(), labels.n_groups()));
        for (cell, &label) in labels.codes().iter().enumerate() {
            top(&loadings, cell).into_iter().for_each(|factor| votes[(factor, label)] += 1);
        }
        let types = by_name(labels.names(), 0..labels.n_groups());
        let winner = |factor| {
            types.iter().rev().copied().filter(|&t| votes[(factor, t)] > 0).max_by_key(|&t| votes[(factor, t)])
        };
        Self { of_factor: (0..votes.nrows()).map(winner).collect(), n_types: types.len() }
    }

    /// Rows × types: the sum of `term(factor, loading)` over each type's factors.
    fn sum(&self, loadings: &DMatrix<f64>, term: impl Fn(usize, f64) -> f64) -> DMatrix<f64> {
        let mut sums = DMatrix::zeros(loadings.nrows(), self.n_types);
        for (factor, owner) in self.of_factor.iter().enumerate() {
            if let &Some(owner) = owner {
                sums.column_mut(owner)
                    .zip_apply(&loadings.column(factor), |sum, loading| *sum += term(factor, loading));
            }
        }
        sums
    }

    fn notes(&self, types: &Names, factors: &Names) -> impl Iterator<Item = Note> {
        let unseen: Vec<usize> = (0..self.n_types).filter(|&index| !self.of_factor.contains(&Some(index))).collect();
        let unowned: Vec<usize> = (0..factors.len()).filter(|&factor| self.of_factor[factor].is_none()).collect();
        let message = "types that won no factor and so get a proportion of 0 (raise the setting factors)";
        let unowned = Note::info(NoteKind::TypesLeftOut, "factors that won no cell, given to no type")
            .about(&factors.select(&unowned));
        Note::warning(NoteKind::TypesLeftOut, message).about(&types.select(&unseen)).into_iter().chain(unowned)
    }
}

/// Each spot's top type, if its share is above that type's share of every cell topped by another.
fn confident_calls(spot_scores: &DMatrix<f64>, cell_scores: &DMatrix<f64>) -> Vec<Option<usize>> {
    let mut thresholds = DVector::<f64>::zeros(cell_scores.ncols());
    for (cell, scores) in cell_scores.row_iter().enumerate() {
        let Some(own) = top(cell_scores, cell) else { continue };
        let total = scores.sum();
        for other in (0..scores.len()).filter(|&other| other != own) {
            thresholds[other] = thresholds[other].max(scores[other] / total);
        }
    }
    let totals = spot_scores.column_sum();
    let call = |spot| top(spot_scores, spot).filter(|&top| spot_scores[(spot, top)] / totals[spot] > thresholds[top]);
    (0..spot_scores.nrows()).map(call).collect()
}
