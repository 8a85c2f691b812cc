//! Log-normal regression. See [`LogNormal`].

use cellmosaic_core::{
    Estimate, Extras, Fit, Matched, Method, Note, NoteKind, Output, Result, Run, Signatures, Spots, Table,
};
use cellmosaic_core::{Role, Splitting, setting};
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::regression::{Design, LogLoss, Minimum, Ordered, Stop, each};
use crate::selection::dependence_note;

/// How a count of zero, which has no logarithm, is treated. The detection limit is 1, or the spot's smallest positive
/// value if that is lower.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Zeros {
    /// Left-censored at the detection limit: a zero has a residual only if its fitted value is above the limit.
    #[default]
    Censored,
    /// Replaced by the detection limit, as in the originals. On sparse counts this turns every 0 into a 1.
    Raised,
}

/// Least squares on the log scale: the core of SpatialDecon (Danaher et al. 2022), and equation 4.10 of Venegas (2024).
///
/// For each spot, with counts y and signatures X, it minimises
///
/// ```text
/// Σ_g (ln y_g − ln(b + Σ_k X_gk β_k))²    over β ≥ 0
/// ```
///
/// A twofold error has the same cost in every gene, so a few highly expressed genes cannot dominate the fit as they do
/// in least squares. The method suits deeply sequenced GeoMx segments and bulk samples. For spots with low counts,
/// prefer a count model such as [`Rctd`](crate::Rctd).
///
/// | Setting | Default |
/// |---|---|
/// | `background` | 0 |
/// | `zeros` | censored |
/// | `tolerance` | 10⁻⁶ |
/// | `max_steps` | 1,000 |
///
/// The original (R's logNormReg) stops before it reaches the minimum, and replaces zeros by the smallest positive value
/// in the whole data set. Here each spot is solved independently and to convergence, and zeros are [censored](Zeros).
///
/// ```
/// use cellmosaic_core::{Counts, Method, Run, Signatures, Spots, nalgebra::dmatrix};
/// use cellmosaic_solvers::lognormal::LogNormal;
///
/// let genes = ["CD3E", "MS4A1", "ACTB"];
/// let signatures = Signatures::new(dmatrix![20.0, 1.0; 2.0, 30.0; 50.0, 40.0], genes, ["T", "B"])?;
/// let spots = Spots::new(Counts::from_dense(&dmatrix![61.0, 36.0, 190.0], ["segment"], genes)?);
/// let fit = LogNormal::default().fit(&spots, &signatures, &Run::default())?;
/// assert!((fit.proportions().get("segment", "T").unwrap() - 0.75).abs() < 1e-4);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LogNormal {
    /// The expected background b of every gene, in the unit of the counts.
    pub background: f64,
    /// How a count of zero is treated. The detection limit is 1, or the spot's smallest positive value if that is
    /// lower.
    pub zeros: Zeros,
    /// The convergence tolerance: stop when the predicted decrease in a spot's sum of squared log residuals is below
    /// this.
    pub tolerance: f64,
    /// The maximum number of iterations for one spot.
    pub max_steps: usize,
}

impl Default for LogNormal {
    fn default() -> Self {
        Self { background: 0.0, zeros: Zeros::Censored, tolerance: 1e-6, max_steps: 1000 }
    }
}

/// The results of [`LogNormal`] other than the composition. Each table has a row for every spot.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogNormalExtras {
    /// Spots × types: the coefficients β of the signatures.
    pub weights: Table,
    /// The root mean square of the residuals on the natural log scale.
    pub log_error: Table,
}

impl Extras for LogNormalExtras {
    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("weights", "The weight of each signature in each spot.", &self.weights),
            Output::new("log_error", "Each spot's typical error on the log scale; lower is better.", &self.log_error)
                .with_role(Role::Misfit),
        ]
    }
}

impl Method for LogNormal {
    type Spots = Spots;
    type Source = Signatures;
    type Extras = LogNormalExtras;
    const NAME: &'static str = "lognormal";
    const CITATION: &'static str = "Danaher et al. 2022, Nature Communications 13:385";

    fn check(&self) -> Result<()> {
        setting::within("background", self.background, 0.0..=1e15)?;
        setting::positive("tolerance", self.tolerance)?;
        setting::at_least("max_steps", self.max_steps, 1)
    }

    fn splitting(&self) -> Splitting<'_> {
        Splitting::Apart
    }

    fn estimate(&self, spots: &Spots, signatures: &Signatures, run: &Run) -> Result<Fit<LogNormalExtras>> {
        let matched = Matched::new(spots, signatures)?;
        let ordered = Ordered::new(&matched, 0..matched.n_genes());
        let design = Design::new(ordered.select(matched.signatures().values()));
        let (total, stop) = (design.values().sum(), Stop { tolerance: self.tolerance, max_steps: self.max_steps });
        let minima = each(matched.n_spots(), "fitting spots", run, |spot| {
            let loss = LogLoss::new(&ordered.counts(spot), self.zeros);
            loss.with_background(std::iter::repeat(self.background)).fit(&design, total, stop)
        })?;

        let weights = ordered.stack(&minima, |minimum| &minimum.weights);
        let errors = minima.iter().map(|minimum| (minimum.loss.max(0.0) / matched.n_genes() as f64).sqrt());
        let extras = LogNormalExtras {
            weights: matched.spot_type_table(weights.clone())?,
            log_error: matched.spot_table(DMatrix::from_iterator(minima.len(), 1, errors), ["log_error"])?,
        };
        let (convergence, converged) = Minimum::verdicts(minima.iter());
        let estimate = Estimate::cell_weights(weights).with_converged(converged);
        let mut fit = matched.finish(Self::NAME, estimate, convergence, extras)?;
        fit.notes.extend(doubts(&matched));
        Ok(fit)
    }
}

/// Warnings for data that a fit on the log scale cannot do justice to.
pub(crate) fn doubts(matched: &Matched) -> impl Iterator<Item = Note> + use<> {
    const SAMPLED: usize = 500;
    let sample = (0..matched.n_spots()).step_by(matched.n_spots().div_ceil(SAMPLED));
    let seen: usize = sample.clone().map(|spot| matched.row(spot).filter(|entry| entry.1 > 0.0).count()).sum();
    let message = "most counts are zero, and a log-normal model suits deep segments; a count model such as rctd or \
                   cell2location should do better";
    let sparse = (2 * seen < sample.len() * matched.n_genes()).then(|| Note::warning(NoteKind::Unsuitable, message));
    sparse.into_iter().chain(dependence_note(&cellmosaic_numeric::gram(matched.signatures().values())))
}
