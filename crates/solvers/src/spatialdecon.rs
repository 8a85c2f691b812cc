//! SpatialDecon. See [`SpatialDecon`].

mod inputs;
mod results;
mod reverse;
mod segment;
mod tumour;

use std::collections::BTreeMap;

use cellmosaic_core::{Fit, Matched, Method, Result, Run, Signatures, Splitting, Spots, setting};

use inputs::Inputs;
pub use inputs::Segments;
pub use results::SpatialDeconExtras;
pub use reverse::{Reverse, reverse_deconvolve};
use serde::{Deserialize, Serialize};

use crate::lognormal::Zeros;
use crate::regression::{Design, Ordered, each};

/// The name of the type that holds the learned tumour profiles.
pub const TUMOUR: &str = "pure tumour";

/// How a gene is weighted, from the technical standard deviation (sd) of GeoMx measurements at its raw count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Weighting {
    /// All genes have equal weights.
    Equal,
    /// The weight is 1 / sd, as in the original.
    #[default]
    InverseSd,
    /// The weight is 1 / sd², as in maximum likelihood.
    InverseVariance,
}

impl Weighting {
    /// The weight of a gene with this raw count.
    pub fn of(self, raw: f64) -> f64 {
        use std::f64::consts::SQRT_2;
        const EDGES: [f64; 7] = [0.999_999_3, 4.0, 4.0 * SQRT_2, 8.0, 8.0 * SQRT_2, 32.0, 32.0 * SQRT_2];
        const DEVIATIONS: [f64; 8] = [1.5, 1.383, 1.191, 0.8, 0.48, 0.301, 0.263, 0.235];
        let inverse = DEVIATIONS[EDGES.iter().filter(|&&edge| raw >= edge).count()].recip();
        match self {
            Self::Equal => 1.0,
            Self::InverseSd => inverse,
            Self::InverseVariance => inverse * inverse,
        }
    }
}

/// How standard errors and p-values are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Errors {
    /// The covariance is s² (Xᵀ diag(w / μ²) X)⁻¹, with s² the residual variance. The p-value is one-sided, since a
    /// weight cannot be negative.
    #[default]
    Residual,
    /// As in the original: the covariance is the inverse of half the Hessian, with the background's coefficient taken
    /// as free and no residual variance, and the p-value is two-sided. These errors do not shrink as the fit improves.
    Original,
}

/// How raw counts are normalised between segments before the fit. It affects the coefficients, cell numbers and tumour
/// profiles, and has little effect on proportions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scaling {
    /// No normalisation.
    #[default]
    None,
    /// Normalise to equal library sizes.
    Total,
    /// Normalise to equal upper quartiles (Q3), as is usual for GeoMx.
    UpperQuartile,
}

/// SpatialDecon: weighted log-normal regression with a background, refitted once without outliers (Danaher et al.
/// 2022).
///
/// For each segment (GeoMx's term for a spot), with expression y, background b, gene weights w and signatures X, it
/// minimises
///
/// ```text
/// Σ_g w_g (ln y_g − ln(b_g + Σ_k X_gk β_k))²    over β ≥ 0
/// ```
///
/// and then refits without the genes whose residual is more than eightfold. [`fit`](Method::fit) takes raw counts, and
/// estimates their background from [negative probes](Spots::controls) if there are any. For values that are already
/// normalised use [`fit_segments`](Self::fit_segments).
///
/// | Setting | Default |
/// |---|---|
/// | `background` | the mean of each pool's negative probes, else 0.1 |
/// | `scaling` | none |
/// | `weighting` | inverse sd |
/// | `zeros` | censored |
/// | `outlier_log2`, `residual_floor` | 3, 0.5 |
/// | `errors` | residual |
/// | `pure_tumour`, `tumour_profiles` | none, 10 |
/// | `merge` | none |
/// | `residuals`, `reverse` | off |
/// | `tolerance`, `max_steps` | 10⁻⁶, 1,000 |
///
/// # Departures from the original
///
/// - Each segment is solved to convergence, with its own detection limit; zeros are [censored](Zeros).
/// - Signatures are not rescaled, so β is in their unit. Proportions are the same either way.
/// - [Standard errors](Errors) are scaled by the residual variance. A background of zero and identical signatures are
///   accepted.
/// - The gene weights come from the original's table for GeoMx. [`Weighting`] also offers inverse-variance and equal
///   weights.
/// - Types that `merge` does not name are kept, and so is the tumour. Fewer than 100 genes are accepted.
///
/// ```
/// use cellmosaic_core::{Counts, Method, Run, Signatures, Spots, nalgebra::dmatrix};
/// use cellmosaic_solvers::spatialdecon::SpatialDecon;
///
/// let genes = ["CD3E", "CD8A", "MS4A1", "ACTB"];
/// let means = dmatrix![20.0, 20.0, 0.0; 0.0, 9.0, 0.0; 0.0, 0.0, 30.0; 50.0, 50.0, 40.0];
/// let signatures = Signatures::new(means, genes, ["CD4 T", "CD8 T", "B"])?;
/// let spots = Spots::new(Counts::from_dense(&dmatrix![62.0, 11.0, 32.0, 192.0], ["segment"], genes)?);
/// let merge = [("CD4 T", "T"), ("CD8 T", "T")].map(|(fine, coarse)| (fine.into(), coarse.into())).into();
/// let method = SpatialDecon { background: Some(2.0), merge, ..SpatialDecon::default() };
/// let fit = method.fit(&spots, &signatures, &Run::default())?;
/// assert!((fit.proportions().get("segment", "T").unwrap() - 0.75).abs() < 1e-4);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SpatialDecon {
    /// The background of every gene, in the unit of the counts. If unset, it is the mean of the negative probes, or 0.1
    /// if there are none.
    pub background: Option<f64>,
    /// How raw counts are normalised between segments before the fit.
    pub scaling: Scaling,
    /// How genes are weighted, from the technical standard deviation (sd) of GeoMx measurements at their raw counts.
    pub weighting: Weighting,
    /// How a count of zero is treated. The detection limit is 1, or the segment's smallest positive value if that is
    /// lower.
    pub zeros: Zeros,
    /// Genes whose absolute log₂ residual exceeds this are outliers, and are left out of the second fit.
    pub outlier_log2: f64,
    /// Observed and fitted values below this are replaced by it before residuals are computed.
    pub residual_floor: f64,
    /// How standard errors and p-values are computed.
    pub errors: Errors,
    /// The names of segments that hold only tumour, from which tumour profiles are learned.
    pub pure_tumour: Vec<String>,
    /// The maximum number of tumour profiles to learn from the `pure_tumour` segments.
    pub tumour_profiles: usize,
    /// For each type to be merged after the fit, the name of the type that it becomes.
    pub merge: BTreeMap<String, String>,
    /// Whether to keep the segments × genes table of residuals.
    pub residuals: bool,
    /// Whether to run reverse deconvolution, which regresses each gene on the fitted abundances.
    pub reverse: bool,
    /// The convergence tolerance: stop when the predicted decrease in a segment's weighted sum of squared log residuals
    /// is below this.
    pub tolerance: f64,
    /// The maximum number of iterations for one fit of one segment.
    pub max_steps: usize,
}

impl Default for SpatialDecon {
    fn default() -> Self {
        Self {
            background: None,
            scaling: Scaling::None,
            weighting: Weighting::InverseSd,
            zeros: Zeros::Censored,
            outlier_log2: 3.0,
            residual_floor: 0.5,
            errors: Errors::Residual,
            pure_tumour: Vec::new(),
            tumour_profiles: 10,
            merge: BTreeMap::new(),
            residuals: false,
            reverse: false,
            tolerance: 1e-6,
            max_steps: 1000,
        }
    }
}

impl Method for SpatialDecon {
    type Spots = Spots;
    type Source = Signatures;
    type Extras = SpatialDeconExtras;
    const NAME: &'static str = "spatialdecon";
    const CITATION: &'static str = "Danaher et al. 2022, Nature Communications 13:385";

    fn check(&self) -> Result<()> {
        setting::within("background", self.background.unwrap_or(0.0), 0.0..=1e15)?;
        setting::positive("outlier_log2", self.outlier_log2)?;
        setting::positive("residual_floor", self.residual_floor)?;
        setting::at_least("tumour_profiles", self.tumour_profiles, 1)?;
        setting::positive("tolerance", self.tolerance)?;
        setting::at_least("max_steps", self.max_steps, 1)
    }

    fn splitting(&self) -> Splitting<'_> {
        // Tumour profiles, and the unit of scaled counts, come from all the segments.
        if self.pure_tumour.is_empty() && self.scaling == Scaling::None { Splitting::Apart } else { Splitting::Joint }
    }

    fn estimate(&self, spots: &Spots, signatures: &Signatures, run: &Run) -> Result<Fit<SpatialDeconExtras>> {
        self.solve(&Inputs::of_spots(spots, self)?, signatures, run)
    }
}

impl SpatialDecon {
    /// As [`fit`](Method::fit), on values that are already normalised. The `scaling` setting is ignored.
    ///
    /// # Errors
    /// As for [`fit`](Method::fit), or if a table lacks a segment or gene of the expression, or holds a negative or
    /// missing value.
    pub fn fit_segments(
        &self,
        segments: &Segments,
        signatures: &Signatures,
        run: &Run,
    ) -> Result<Fit<SpatialDeconExtras>> {
        self.check()?;
        self.solve(&Inputs::of_segments(segments, self)?, signatures, run)
    }

    fn solve(&self, inputs: &Inputs, given: &Signatures, run: &Run) -> Result<Fit<SpatialDeconExtras>> {
        let tumour = tumour::profiles(self, inputs, given)?;
        let signatures = tumour.as_ref().map_or(Ok(given.clone()), |tumour| tumour::append(given, tumour))?;
        let matched = Matched::new(&inputs.spots, &signatures)?;
        let merging = results::Merging::new(self, &signatures, given.n_types())?;
        if self.residuals || self.reverse {
            inputs.check_dense()?;
        }
        let ordered = Ordered::new(&matched, 0..matched.n_genes());
        let design = Design::new(ordered.select(matched.signatures().values()));
        let genes: Vec<usize> = ordered.genes.iter().map(|&gene| matched.gene_indices()[gene]).collect();
        let groups: Vec<usize> =
            ordered.types.iter().map(|&fine| merging.group_of(matched.type_indices()[fine])).collect();
        let problem =
            segment::Problem { settings: self, total: design.values().sum(), design: &design, groups: &groups };
        let fits = each(matched.n_spots(), "fitting segments", run, |spot| {
            problem.fit(&inputs.segment(matched.spot_indices()[spot], &genes))
        })?;
        results::gather(self, inputs, &ordered, &merging, &fits, tumour, run)
    }
}
