//! RNA-Sieve. See [`RnaSieve`].

mod cells;
mod filter;
mod means;
mod sample;

use cellmosaic_core::{
    Estimate, Extras, Fit, Matched, Method, Note, NoteKind, Output, Reference, Result, Role, Run, Spots, Table,
};
use cellmosaic_core::{Names, setting};

use cells::Cells;
pub use filter::Protocols;
use nalgebra::DMatrix;
use sample::Model;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::regression::{Minimum, Ordered, Stop, each};
use crate::selection::dependence_note;

/// Below this, a type's variances are too noisy to trust the level of the intervals.
const FEW_CELLS: f64 = 20.0;

/// RNA-Sieve: likelihood-based deconvolution of bulk samples, with confidence intervals (Erdmann-Pham et al. 2021).
///
/// A sample ψ is the sum of n cells in proportions α. Gene g has the true mean φ_gk and the variance σ²_gk in type k,
/// and φ̃_gk is its sample mean over that type's m_k reference cells. By the central limit theorem,
///
/// ```text
/// ψ_g ~ N(n u_g, n v_g)        u_g = Σ_k α_k φ_gk       v_g = Σ_k α_k (σ²_gk + φ_gk²) − u_g²
/// φ̃_gk ~ N(φ_gk, σ²_gk / m_k)
/// ```
///
/// The fit alternates between φ, α and n with the variances held fixed, and then updates the variances. Intervals come
/// from the sandwich (Godambe) covariance. The normal approximation needs many cells in each sample.
///
/// | Setting | Default |
/// |---|---|
/// | `trim` | 0.02 |
/// | `least_detected` | 0.2 |
/// | `protocols` | same |
/// | `shared_rounds` | 0 |
/// | `confidence` | 0.95 |
/// | `tolerance`, `max_steps` | 10⁻⁵, 200 |
///
/// # Departures from the original
///
/// - α is optimised. In the original that step fails silently, and the result is a weighted regression on φ̃.
/// - φ is solved for exactly within each sample's fit, so a sample does not depend on the others. `shared_rounds` adds
///   the alternation of Erdmann-Pham et al., which estimates one φ for all samples.
/// - Cells are normalised to their median library size, not to a million, so n is a number of cells. Each variance is
///   at least the Poisson variance.
/// - If a sample is overdispersed, its variance n v is scaled up to match, so that the lack of fit is not attributed to
///   the reference.
/// - The correction of φ may remove at most 40% of what distinguishes a type from the others. Otherwise a type with few
///   cells, whose means are poorly constrained, could explain any sample.
/// - The intervals are constructed as Erdmann-Pham et al. describe, which their code does not do. They also allow for
///   the sampling error of φ̃ and for unequal cell sizes, but not for a platform effect or for correlation between
///   genes.
///
/// ```
/// use cellmosaic_core::{Counts, Method, Names, Reference, Run, Spots, nalgebra::dmatrix};
/// use cellmosaic_solvers::rna_sieve::RnaSieve;
///
/// let genes = ["CD3E", "MS4A1", "ACTB"];
/// let cells = dmatrix![9.0, 0.0, 11.0; 11.0, 0.0, 9.0; 0.0, 9.0, 11.0; 0.0, 11.0, 9.0];
/// let cells = Counts::from_dense(&cells, Names::numbered("cell", 4), genes)?;
/// let reference = Reference::from_labels(cells, ["T", "T", "B", "B"].map(Some))?;
/// let bulk = Spots::new(Counts::from_dense(&dmatrix![750.0, 250.0, 1000.0], ["blood"], genes)?);
/// let fit = RnaSieve::default().fit(&bulk, &reference, &Run::default())?;
/// assert!((fit.proportions().get("blood", "T").unwrap() - 0.75).abs() < 1e-4);
/// assert!(fit.composition.intervals.unwrap().upper.get("blood", "T").unwrap() >= 0.75);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RnaSieve {
    /// The fraction of each type's reference cells that is dropped from each end of the range of library sizes.
    pub trim: f64,
    /// A gene is used if it is detected in more than this fraction of the reference cells of some type.
    pub least_detected: f64,
    /// Which of the authors' gene filters to apply, for a reference and samples from different protocols.
    pub protocols: Protocols,
    /// The number of rounds that re-estimate the reference means from all samples together and then refit each sample.
    /// With 0, the samples are fitted independently.
    pub shared_rounds: usize,
    /// The confidence level of the intervals among the extra results. The composition's own intervals are always at
    /// 0.9.
    pub confidence: f64,
    /// The convergence tolerance: stop when no proportion of a sample changes by more than this in an iteration.
    pub tolerance: f64,
    /// The maximum number of iterations for one sample.
    pub max_steps: usize,
}

impl Default for RnaSieve {
    fn default() -> Self {
        Self {
            trim: 0.02,
            least_detected: 0.2,
            protocols: Protocols::Same,
            shared_rounds: 0,
            confidence: 0.95,
            tolerance: 1e-5,
            max_steps: 200,
        }
    }
}

/// The results of [`RnaSieve`] other than the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RnaSieveExtras {
    /// Samples × types standard errors of the proportions.
    pub standard_errors: Table,
    /// The lower limits of the confidence intervals, at the level [`RnaSieve::confidence`].
    pub lower: Table,
    /// The upper limits of the confidence intervals.
    pub upper: Table,
    /// A row for each sample, with the columns `cells` (n, in cells of the reference's median library size) and
    /// `excess_variance` (the overdispersion factor on n v, at least 1).
    pub samples: Table,
    /// Genes × types: the means φ for a cell of median library size, re-estimated from all the samples together.
    pub corrected_means: Table,
}

impl Extras for RnaSieveExtras {
    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("standard_errors", "The standard error of each proportion.", &self.standard_errors)
                .with_role(Role::StandardErrors),
            Output::new("confidence_lower", "The lower end of each interval at the chosen confidence.", &self.lower),
            Output::new("confidence_upper", "The upper end of each interval at the chosen confidence.", &self.upper),
            Output::new(
                "samples",
                "Each sample's size in cells, and its excess variance; 1 is a good fit.",
                &self.samples,
            ),
            Output::new("corrected_means", "The reference's means, corrected by the samples.", &self.corrected_means),
        ]
    }
}

impl Method for RnaSieve {
    type Spots = Spots;
    type Source = Reference;
    type Extras = RnaSieveExtras;
    const NAME: &'static str = "rna-sieve";
    const CITATION: &'static str = "Erdmann-Pham, Fischer, Hong and Song 2021, Genome Research 31:1794";

    fn check(&self) -> Result<()> {
        setting::within("trim", self.trim, 0.0..=0.45)?;
        setting::within("least_detected", self.least_detected, 0.0..=1.0)?;
        setting::within("shared_rounds", self.shared_rounds, 0..=1000)?;
        setting::within("confidence", self.confidence, 0.5..=0.9999)?;
        setting::positive("tolerance", self.tolerance)?;
        setting::at_least("max_steps", self.max_steps, 1)
    }

    fn estimate(&self, spots: &Spots, reference: &Reference, run: &Run) -> Result<Fit<RnaSieveExtras>> {
        let matched = Matched::new(spots, reference.signatures())?;
        let cells = Cells::summarise(&matched.reference(reference)?, self.trim);
        let (genes, note) = filter::genes(self, &matched, &cells);
        let ordered = Ordered::new(&matched, genes);
        let model = Model::new(&ordered, &cells);
        let (n_samples, stop) = (matched.n_spots(), Stop { tolerance: self.tolerance, max_steps: self.max_steps });
        let mut fits =
            each(n_samples, "fitting samples", run, |sample| model.fit(&ordered.counts(sample), None, stop))?;

        let by_gene = means::ByGene::new(spots, &ordered);
        let mut corrected = means::correct(&model, &model, &by_gene, &fits, run)?;
        for _ in 0..self.shared_rounds {
            let shared = model.with_known_means(corrected);
            let refit = |sample| shared.fit(&ordered.counts(sample), Some(&fits[sample]), stop);
            fits = each(n_samples, "refitting samples", run, refit)?;
            corrected = means::correct(&model, &shared, &by_gene, &fits, run)?;
        }
        let errors =
            each(n_samples, "finding intervals", run, |sample| model.errors(&ordered.counts(sample), &fits[sample]))?;

        let rna = ordered.stack(&fits, |fit| &fit.minimum.weights);
        let (shares, errors) = (ordered.stack(&errors, |found| &found.0), ordered.stack(&errors, |found| &found.1));
        let freedom = ordered.genes.len().saturating_sub(matched.n_types()).max(1) as f64;
        let interval = |level: f64| {
            let spread =
                StudentsT::new(0.0, 1.0, freedom).expect("the freedom is positive").inverse_cdf((1.0 + level) / 2.0);
            [-spread, spread].map(|side| shares.zip_map(&errors, |share, error| (share + side * error).clamp(0.0, 1.0)))
        };
        let ([lower, upper], [lower_90, upper_90]) = (interval(self.confidence), interval(0.9));
        let summary = |sample: usize, column| if column == 0 { rna.row(sample).sum() } else { fits[sample].excess };
        let signatures = matched.signatures();
        let extras = RnaSieveExtras {
            lower: matched.spot_type_table(lower)?,
            upper: matched.spot_type_table(upper)?,
            standard_errors: matched.spot_type_table(errors.clone())?,
            samples: matched.spot_table(DMatrix::from_fn(n_samples, 2, summary), ["cells", "excess_variance"])?,
            corrected_means: Table::new(
                ordered.stack(&Vec::from_iter(corrected.row_iter().map(|row| row.transpose())), |row| row.as_slice()),
                signatures.genes().select(&ordered.genes),
                signatures.types(),
            )?,
        };
        let (convergence, converged) = Minimum::verdicts(fits.iter().map(|fit| &fit.minimum));
        let estimate = Estimate::rna(rna).with_intervals(lower_90, upper_90).with_converged(converged);
        let mut fit = matched.finish(Self::NAME, estimate, convergence, extras)?;
        fit.notes.extend([note].into_iter().chain(dependence_note(&cellmosaic_numeric::gram(model.means.values()))));
        let small: Names = (0..cells.sizes.len())
            .filter(|&at| cells.sizes[at] < FEW_CELLS)
            .map(|at| &signatures.types()[at])
            .collect();
        let message = format!("types with under {FEW_CELLS} reference cells, whose intervals may be too narrow");
        fit.notes.extend(Note::warning(NoteKind::WeakTypes, message).about(&small));
        let caution =
            "the intervals allow for sampling noise, not for a platform effect or a type missing from the reference";
        fit.notes.push(Note::info(NoteKind::Summary, caution));
        Ok(fit)
    }
}
