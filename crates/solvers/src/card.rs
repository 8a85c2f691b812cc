//! CARD: least squares with a conditional autoregressive spatial prior. See [`Card`].

mod basis;
mod imputation;
mod model;
#[cfg(test)]
mod tests;

use cellmosaic_core::{
    Convergence, Error, Estimate, Extras, Fit, LocatedSpots, Matched, Method, Names, Note, NoteKind, Output,
};
use cellmosaic_core::{Result, Run, Scale, Sources, Table, setting};
use cellmosaic_graph::GaussianKernel;
use cellmosaic_numeric::gram;
pub use imputation::{Field, Imputed};
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::selection::{by_name, counts_in, dependence_note};
use model::{Model, Problem};

/// CARD: non-negative least squares on marker genes, with a conditional autoregressive (CAR) prior on each type's map.
///
/// X holds the counts of n spots, each divided by its library size, U the signatures, and V the abundances, with a
/// column v_k for type k. With a Gaussian kernel W between spots, the diagonal matrix D of its row sums and L = D − φ
/// W, multiplicative updates find the posterior mode of
///
/// ```text
/// X ~ Normal(U Vᵀ, σ²)      v_k ~ Normal(b_k, λ_k L⁻¹)      λ_k ~ InverseGamma(1, n / 2)
/// ```
///
/// W is never stored, so time and memory are linear in the number of spots. [`Field::impute`] imputes the proportions
/// at unmeasured points, and [`Card::fit_markers`] (CARD-free) needs only lists of marker genes.
///
/// Ma and Zhou 2022, Nature Biotechnology 40:1349.
///
/// | Setting | Default | Original |
/// |---|---|---|
/// | `correlations` (φ) | 0.99 | seven values, of which 0.99 is chosen in practice |
/// | `width` | 0.1 | 0.1 |
/// | `most_neighbours` | 250 | no limit |
/// | `least_log_fold` | 1.25 | 1.25 |
/// | `free` | `false` | a separate function |
/// | `imputed_per_spot` | 0 | a separate function |
/// | `tolerance` | 10⁻⁴ | 10⁻⁴ |
/// | `objective_tolerance` | 0 | 10⁻⁴, which stops early |
/// | `max_steps` | 1000 | 1000 |
///
/// # Departures from the original
/// - V starts at the mean of the original's random initial values, so the fit is deterministic. Types with identical
///   signatures get equal proportions.
/// - Each slide is smoothed separately. `most_neighbours` keeps a finely sampled tissue from being smoothed more
///   strongly than a Visium slide.
/// - Spots with few counts are fitted. Mitochondrial genes are left out, whether their names are in upper or lower
///   case.
/// - CARD-free is initialised from the marker lists, not from a random factorisation, so each type keeps its list's
///   name.
///
/// ```
/// use cellmosaic_core::{Counts, Method, Positions, Run, Signatures, Spots, nalgebra::dmatrix};
/// use cellmosaic_solvers::Card;
///
/// let (genes, names) = (["CD3E", "MS4A1"], ["left", "right"]);
/// let signatures = Signatures::new(dmatrix![9.0, 0.0; 0.0, 9.0], genes, ["T", "B"])?;
/// let spots = Spots::new(Counts::from_dense(&dmatrix![30.0, 10.0; 10.0, 30.0], names, genes)?)
///     .with_positions(&Positions::new(dmatrix![0.0, 0.0; 1.0, 0.0], names)?)?;
/// let fit = Card::default().fit(&spots.located().unwrap(), &signatures, &Run::default())?;
/// assert!((fit.proportions().get("left", "T").unwrap() - 0.75).abs() < 0.01);
///
/// let between = fit.extras.field.impute(&Positions::new(dmatrix![0.5, 0.0], ["middle"])?, None)?;
/// assert!((between.proportions.get("middle", "T").unwrap() - 0.5).abs() < 0.01);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Card {
    /// The values of the spatial autocorrelation φ to try, each from 0 to below 1. The fit with the best objective is
    /// kept.
    pub correlations: Vec<f64>,
    /// The standard deviation of the Gaussian kernel, as a fraction of the slide's longest side. A larger value smooths
    /// over a wider area.
    pub width: f64,
    /// The limit on the effective number of neighbours: the kernel is scaled down if its mean row sum exceeds this.
    pub most_neighbours: f64,
    /// A gene is used if its natural log fold change in some type is above this.
    pub least_log_fold: f64,
    /// Whether to run CARD-free, which takes only the marker genes from the signatures and learns their expression from
    /// the slide.
    pub free: bool,
    /// Impute the proportions on a regular grid with about this many points for each spot; 0 imputes nothing.
    pub imputed_per_spot: f64,
    /// The convergence tolerance: stop when the root mean square change of the abundances is below this.
    pub tolerance: f64,
    /// Also stop when the relative increase of the objective is below this.
    pub objective_tolerance: f64,
    /// The maximum number of iterations for each value of φ.
    pub max_steps: usize,
}

impl Default for Card {
    fn default() -> Self {
        Self {
            correlations: vec![0.99],
            width: 0.1,
            most_neighbours: 250.0,
            least_log_fold: 1.25,
            free: false,
            imputed_per_spot: 0.0,
            tolerance: 1e-4,
            objective_tolerance: 0.0,
            max_steps: 1000,
        }
    }
}

/// The results of [`Card`] other than the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CardExtras {
    /// Genes × types: the signatures on the genes used, or those that CARD-free learnt.
    pub basis: Table,
    /// The prior's parameters: a row for each type, with the columns `mean` (b) and `spread` (the variance scale λ).
    pub priors: Table,
    /// The correlation φ that was chosen.
    pub correlation: f64,
    /// The variance σ² of the residuals.
    pub noise_variance: f64,
    /// The fitted maps, from which any point can be imputed.
    pub field: Field,
    /// The maps on a regular grid, if [`imputed_per_spot`](Card::imputed_per_spot) asked for one.
    pub imputed: Option<Imputed>,
}

impl Extras for CardExtras {
    fn outputs(&self) -> Vec<Output> {
        let mut outputs = vec![
            Output::new("basis", "The signatures on the genes used.", &self.basis),
            Output::new("priors", "The mean and spread of each type's spatial prior.", &self.priors),
            Output::new("correlation", "The spatial correlation that was chosen.", self.correlation),
            Output::new("noise_variance", "The variance of the residuals.", self.noise_variance),
        ];
        if let Some(Imputed { positions, proportions, .. }) = &self.imputed {
            outputs.push(Output::new("imputed_positions", "Where each grid point lies.", positions.table()));
            outputs.push(Output::new("imputed_proportions", "The proportions at each grid point.", proportions));
        }
        outputs
    }
}

impl Method for Card {
    type Spots = LocatedSpots;
    type Source = Sources;
    type Extras = CardExtras;
    const NAME: &'static str = "card";
    const CITATION: &'static str = "Ma and Zhou 2022, Nature Biotechnology 40:1349";

    fn check(&self) -> Result<()> {
        let are_valid = !self.correlations.is_empty() && self.correlations.iter().all(|phi| (0.0..1.0).contains(phi));
        let expected = "a list of one or more numbers from 0 to below 1";
        setting::require("correlations", format_args!("{:?}", self.correlations), are_valid, expected)?;
        setting::within("width", self.width, 0.01..=100.0)?;
        setting::positive("most_neighbours", self.most_neighbours)?;
        setting::within("least_log_fold", self.least_log_fold, -100.0..=100.0)?;
        setting::within("imputed_per_spot", self.imputed_per_spot, 0.0..=100.0)?;
        setting::non_negative("tolerance", self.tolerance)?;
        setting::non_negative("objective_tolerance", self.objective_tolerance)?;
        setting::at_least("max_steps", self.max_steps, 1)
    }

    fn estimate(&self, spots: &LocatedSpots, sources: &Sources, run: &Run) -> Result<Fit<CardExtras>> {
        let signatures = basis::signatures(sources)?;
        let matched =
            Matched::new(spots, &if self.free { signatures.with_scale(Scale::Relative) } else { signatures })?;
        let (genes, lists) = basis::informative_genes(spots, &matched, sources, self.least_log_fold)?;
        let marks = self.free.then(|| basis::marks(&lists, &genes, matched.n_genes()));
        let mut fit = self.fit_genes(spots, &matched, &genes, marks.as_ref(), run)?;
        fit.notes.extend(lists.note);
        Ok(fit)
    }
}

impl Card {
    /// CARD-free, from a name and a list of marker genes for each type. Genes are matched whatever their case.
    ///
    /// The proportions are those of the marker genes' RNA, not of cells.
    ///
    /// # Errors
    /// If a setting is out of range, a name repeats, no marker is on the slide, or the run is cancelled.
    pub fn fit_markers(&self, spots: &LocatedSpots, markers: &[(String, Names)], run: &Run) -> Result<Fit<CardExtras>> {
        self.check()?;
        let matched = Matched::new(spots, &basis::from_lists(markers, spots.counts().genes())?)?;
        self.fit_genes(spots, &matched, &Vec::from_iter(0..matched.n_genes()), Some(matched.signatures().values()), run)
    }

    /// Fits some of the matched genes. `marks`, 1 where a gene marks a type, asks for the basis to be learnt.
    fn fit_genes(
        &self,
        spots: &LocatedSpots,
        matched: &Matched,
        genes: &[usize],
        marks: Option<&DMatrix<f64>>,
        run: &Run,
    ) -> Result<Fit<CardExtras>> {
        let (signatures, counts) = (matched.signatures().select_genes(genes), counts_in(spots, matched, genes));
        let used: Vec<usize> =
            (0..counts.n_rows()).filter(|&spot| counts.row(spot).any(|(_, count)| count > 0.0)).collect();
        if used.is_empty() {
            let (cause, remedy) = ("no marker gene has a count".into(), "lower least_log_fold".into());
            return Err(Error::Unsuitable { method: Self::NAME, cause, remedy });
        }
        let given: Vec<usize> = used.iter().map(|&spot| matched.spot_indices()[spot]).collect();
        let (positions, slides) = (spots.positions().select(&given), spots.slides().select(&given));
        let (counts, kernel) = (counts.select_rows(&used), GaussianKernel::new(&positions, Some(&slides), self.width)?);
        let order = by_name(signatures.types(), 0..matched.n_types());
        let problem = Problem::new(self, &counts, &kernel, order, marks.is_some());
        let start = marks.map_or_else(|| signatures.values().clone(), |marks| basis::first_guess(marks, &counts));
        let mut model = problem.best_fit(&Model::evenly_mixed(&start, used.len()), run)?;
        model.share_between_twins(&start);
        let note = dependence_note(&gram(&start));
        let basis = if marks.is_some() { model.move_scale_to_abundances() } else { start };

        let mut weights = DMatrix::zeros(matched.n_spots(), matched.n_types());
        for (mut target, source) in weights.column_iter_mut().zip(model.abundances.column_iter()) {
            used.iter().zip(&source).for_each(|(&spot, &value)| target[spot] = value);
        }
        let (basis, types) = (Table::new(basis, signatures.genes(), signatures.types())?, signatures.types());
        let priors =
            Table::new(DMatrix::from_columns(&[model.means.clone(), model.spreads]), types, ["mean", "spread"])?;
        let (abundances, means, correlation) = (model.abundances, model.means, model.correlation);
        let field =
            Field { positions, slides, abundances, means, correlation, width: self.width, basis: basis.clone() };
        let imputed = if self.imputed_per_spot > 0.0 { Some(field.on_grid(self.imputed_per_spot)?) } else { None };
        let extras = CardExtras { basis, priors, correlation, noise_variance: model.noise_variance, field, imputed };
        let convergence = Convergence { converged: model.converged, steps: model.trace.len(), trace: model.trace };
        let mut fit = matched.finish(Self::NAME, Estimate::cell_weights(weights), convergence, extras)?;
        fit.notes.push(Note::info(NoteKind::GenesUsed, format!("genes fitted: {}", genes.len())));
        fit.notes.extend(note);
        Ok(fit)
    }
}
