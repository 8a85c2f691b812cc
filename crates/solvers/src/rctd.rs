//! RCTD. See [`Rctd`].

mod calls;
mod extras;
mod likelihood;
mod platform;
mod prepare;
mod problem;
mod sigma;
mod zeros;

use std::collections::BTreeMap;

pub use calls::{Call, Class, Doublet, Multi};
use cellmosaic_core::{
    Estimate, Fit, Groups, Matched, Method, Result, Run, Share, Sources, Splitting, Spots, Study, setting,
};
use cellmosaic_normalize::FoldChange;
pub use extras::RctdExtras;
use likelihood::Likelihood;
pub use likelihood::log_likelihood;
use platform::Basis;
pub use platform::RctdPlatform;
use problem::Problem;
use serde::{Deserialize, Serialize};

use crate::regression::{Design, Minimum, Ordered, Stop, each};
use crate::selection::dependence_note;

/// How many types a spot may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Any number. It suits Visium and larger spots.
    #[default]
    Full,
    /// One or two, and each spot is classed as a singlet, a doublet or a reject. It suits Visium HD, Slide-seq and
    /// other cell-sized spots.
    Doublet,
    /// Up to `max_types`, added by forward selection while each raises the log-likelihood by `doublet_threshold`.
    Multi,
}

/// RCTD: robust cell type decomposition (Cable et al. 2022, Nature Biotechnology 40:517).
///
/// With N_i the UMI count of spot i, μ_gk the relative expression of gene g in type k, and γ_g the gene's platform
/// effect,
///
/// ```text
/// Y_ig ~ Poisson(N_i γ_g Σ_k w_ik μ_gk · exp ε_ig)      w ≥ 0
/// ```
///
/// where the random effect ε models overdispersion: ε / σ is standard normal within ±3 and has inverse-square tails. γ
/// is estimated from a log-normal fit to the pseudo-bulk of all spots, and σ from a sample of the spots. The weights w
/// are proportions of RNA. The method takes signatures, or reference cells, which are first normalised to equal library
/// sizes.
///
/// | Setting | Default |
/// |---|---|
/// | `mode` | full |
/// | `sigma` | estimated from up to 1,000 spots |
/// | `platform_effect` | on |
/// | `platform_least_share`, `platform_log_fold` | 0.000125, 0.5 |
/// | `least_share`, `log_fold` | 0.0002, 0.75 |
/// | `least_cell_counts` | 0 |
/// | `confidence_threshold`, `doublet_threshold` | 5, 20 |
/// | `max_types` | 4 |
/// | `classes` | none |
/// | `tolerance`, `max_steps` | 10⁻⁵, 200 |
///
/// # Departures from the original
///
/// - The default mode is full, not doublet, because most spots hold more than two types.
/// - Counts and means are not capped, so spots with high counts are not distorted. Fractional counts are rounded.
/// - In a spot with low counts, the log-likelihood of the zeros in genes with small means is approximated by a
///   quadratic in the weights, to within 0.001 for each gene. The cost of a fit is then proportional to the number of
///   non-zero counts.
/// - Fits run to convergence and are deterministic: σ is estimated from spots that evenly span the range of UMI counts.
/// - UMI counts are summed over the genes common to the spots and the reference. Spots and cells with low counts, and
///   types with few cells, are kept: on a gene panel the original's minimum of 100 counts discards most cells.
/// - Human `MT-` genes are left out, as well as mouse `mt-` genes.
/// - If fewer than 10 genes pass a filter, all genes are used, with a note.
///
/// ```
/// use cellmosaic_core::{Counts, Method, Run, Signatures, Spots, nalgebra::dmatrix};
/// use cellmosaic_solvers::rctd::{Class, Mode, Rctd};
///
/// let genes = ["CD3E", "CD2", "MS4A1", "CD19"];
/// let signatures = Signatures::new(dmatrix![9.0, 0.1; 6.0, 0.1; 0.1, 8.0; 0.1, 7.0], genes, ["T", "B"])?;
/// let counts = dmatrix![90.0, 60.0, 1.0, 1.0; 91.0, 61.0, 81.0, 71.0];
/// let spots = Spots::new(Counts::from_dense(&counts, ["one", "two"], genes)?);
/// let fit = Rctd { mode: Mode::Doublet, ..Rctd::default() }.fit(&spots, &signatures, &Run::default())?;
/// assert_eq!(fit.extras.doublet(0).unwrap().class, Class::Singlet);
/// assert!((fit.proportions().get("two", "T").unwrap() - 0.5).abs() < 0.01);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rctd {
    /// How many types a spot may hold.
    pub mode: Mode,
    /// The overdispersion σ, which is the scale of the log-normal noise, from 0.1 to 2. If unset, it is estimated from
    /// the spots.
    pub sigma: Option<f64>,
    /// Whether to estimate a platform effect for each gene.
    pub platform_effect: bool,
    /// To be used in estimating the platform effect, a gene must make up more than this fraction of some type's RNA
    /// (`gene_cutoff` in spacexr).
    pub platform_least_share: f64,
    /// To be used in estimating the platform effect, a gene must also have a natural log fold change above this in that
    /// type (`fc_cutoff` in spacexr).
    pub platform_log_fold: f64,
    /// To be used in fitting the spots, a gene must make up more than this fraction of some type's RNA
    /// (`gene_cutoff_reg` in spacexr).
    pub least_share: f64,
    /// To be used in fitting the spots, a gene must also have a natural log fold change above this in that type
    /// (`fc_cutoff_reg` in spacexr).
    pub log_fold: f64,
    /// Reference cells with fewer UMIs than this, in the genes that the spots also have, are left out unless their type
    /// has no other cells.
    pub least_cell_counts: f64,
    /// In doublet and multi modes, a type is called confidently if every alternative without it has a log-likelihood
    /// that is lower by at least this.
    pub confidence_threshold: f64,
    /// In doublet and multi modes, a further type is added to a spot only if it raises the log-likelihood by at least
    /// this.
    pub doublet_threshold: f64,
    /// The maximum number of types in a spot, in multi mode.
    pub max_types: usize,
    /// For doublet mode, a map from types to broader classes. A call that cannot tell two types of one class apart is
    /// then confident of the class.
    pub classes: BTreeMap<String, String>,
    /// The convergence tolerance: stop when the predicted increase in a spot's log-likelihood is below this.
    pub tolerance: f64,
    /// The maximum number of iterations for one fit of one spot.
    pub max_steps: usize,
}

impl Default for Rctd {
    fn default() -> Self {
        Self {
            mode: Mode::Full,
            sigma: None,
            platform_effect: true,
            platform_least_share: 0.000_125,
            platform_log_fold: 0.5,
            least_share: 0.0002,
            log_fold: 0.75,
            least_cell_counts: 0.0,
            confidence_threshold: 5.0,
            doublet_threshold: 20.0,
            max_types: 4,
            classes: BTreeMap::new(),
            tolerance: 1e-5,
            max_steps: 200,
        }
    }
}

impl Rctd {
    fn filter(least_mean: f64, least_log_fold: f64) -> FoldChange {
        FoldChange { pseudocount: 1e-9, least_mean, least_log_fold }
    }
}

impl Method for Rctd {
    type Spots = Spots;
    type Source = Sources;
    type Extras = RctdExtras;
    const NAME: &'static str = "rctd";
    const CITATION: &'static str = "Cable et al. 2022, Nature Biotechnology 40:517";

    fn check(&self) -> Result<()> {
        setting::within("sigma", self.sigma.unwrap_or(1.0), likelihood::SIGMAS)?;
        setting::within("platform_least_share", self.platform_least_share, 0.0..=1.0)?;
        setting::non_negative("platform_log_fold", self.platform_log_fold)?;
        setting::within("least_share", self.least_share, 0.0..=1.0)?;
        setting::non_negative("log_fold", self.log_fold)?;
        setting::non_negative("least_cell_counts", self.least_cell_counts)?;
        setting::positive("confidence_threshold", self.confidence_threshold)?;
        setting::non_negative("doublet_threshold", self.doublet_threshold)?;
        setting::at_least("max_types", self.max_types, 1)?;
        setting::positive("tolerance", self.tolerance)?;
        setting::at_least("max_steps", self.max_steps, 1)
    }

    fn splitting(&self) -> Splitting<'_> {
        Splitting::Shares(self)
    }

    fn estimate(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<RctdExtras>> {
        self.deconvolve(spots, sources, Basis::Spots, run)
    }
}

impl Share for Rctd {
    type Platform = RctdPlatform;

    /// The genes and γ depend only on the study's totals, so they are those of one fit of the whole study.
    fn learn_platform(&self, sample: &Spots, sources: &Sources, study: &Study, run: &Run) -> Result<RctdPlatform> {
        cellmosaic_core::Error::check_length("gene totals", sample.counts().n_genes(), study.gene_totals.len())?;
        // The other modes add only work that comes after.
        let full = Self { mode: Mode::Full, ..self.clone() };
        Ok(full.deconvolve(sample, sources, Basis::Totals(&study.gene_totals), run)?.extras.platform)
    }

    fn estimate_with(
        &self,
        spots: &Spots,
        sources: &Sources,
        platform: &RctdPlatform,
        run: &Run,
    ) -> Result<Fit<RctdExtras>> {
        self.deconvolve(spots, sources, Basis::Given(platform), run)
    }
}

impl Rctd {
    fn deconvolve(&self, spots: &Spots, sources: &Sources, basis: Basis<'_>, run: &Run) -> Result<Fit<RctdExtras>> {
        sources.signatures().types().locate(&self.classes.keys().collect(), "types of the signatures")?;
        let matched = Matched::new(spots, sources.signatures())?;
        let mut prepared = prepare::Prepared::new(self, &matched, sources, basis)?;
        let ordered = Ordered::new(&matched, prepared.genes.iter().copied());
        let design = Design::new(ordered.select(&prepared.adjusted));
        let stop = Stop { tolerance: self.tolerance, max_steps: self.max_steps };
        let problem = Problem { ordered: &ordered, design: &design, totals: &prepared.totals, stop };
        let likelihood = match (basis, self.sigma) {
            (Basis::Given(&RctdPlatform { sigma, .. }), _) | (_, Some(sigma)) => Likelihood::new(sigma),
            _ => sigma::estimate(&problem, spots, run)?,
        };

        let names = ordered.types.iter().map(|&column| &matched.signatures().types()[column]);
        // The two prefixes keep a class apart from a type of the same name that is in no class.
        let class_of =
            |name: &String| self.classes.get(name).map_or(format!("type {name}"), |class| format!("class {class}"));
        let classes = Groups::from_labels(names.map(class_of));
        let zeros = problem.zeros(&likelihood);
        let fits = each(matched.n_spots(), "fitting spots", run, |spot| {
            let spot = problem.spot(spot, &likelihood, &zeros);
            let full = spot.fit_all(None);
            let chooser = calls::Chooser { settings: self, spot: &spot, classes: classes.codes() };
            let chosen = chooser.choose(&full);
            (full, chosen)
        })?;

        let minima = fits.iter().map(|(full, chosen)| chosen.as_ref().map_or(full, |chosen| &chosen.1));
        let (convergence, converged) = Minimum::verdicts(minima.clone());
        let rna = ordered.stack(&Vec::from_iter(minima), |minimum| &minimum.weights);
        let notes = std::mem::take(&mut prepared.notes);
        let extras = RctdExtras::new(&ordered, &prepared, likelihood.sigma, fits)?;
        let mut fit = matched.finish(Self::NAME, Estimate::rna(rna).with_converged(converged), convergence, extras)?;
        fit.notes.extend(notes.into_iter().chain(dependence_note(&cellmosaic_numeric::gram(design.values()))));
        Ok(fit)
    }
}
