//! cell2location: its settings, and the stages of a fit.

mod density;
mod extras;
mod gamma;
mod geomx;
mod likelihood;
mod local;
mod model;
mod platform;
#[cfg(test)]
mod tests;
mod two_stage;

use std::collections::BTreeMap;

use cellmosaic_core::{
    Fit, Matched, Method, Note, NoteKind, Result, Run, Share, Signatures, Splitting, Spots, Study, setting,
};
use serde::{Deserialize, Serialize};

pub use self::density::Density;
pub use self::extras::Cell2locationExtras;
use self::extras::Selection;
pub use self::gamma::Network;
use self::model::{Fitted, Fitting, Spatial};
pub use self::platform::Cell2locationPlatform;
use crate::{Schedule, variational};

/// cell2location: the number of cells of each type in each spot, with its uncertainty.
///
/// The count of gene g in spot s, of batch e, is negative binomial with variance μ + o_ge² μ² and mean
///
/// > μ_sg = y_s (m_g Σ_f w_sf c_gf + s_ge)
///
/// where c are the reference signatures, **w** the abundance of each cell type, m the platform effect of each gene, y
/// the detection efficiency of each spot, s ambient RNA, and o² the overdispersion. The prior of w is Gamma(v_w Σ_r
/// z_sr x_rf, v_w), where r indexes groups of co-located types. All 17 latent variables have Gamma priors. They are
/// fitted by mean-field variational inference, which maximises the evidence lower bound (ELBO) over log-normal
/// posteriors. Proportions are the posterior means of w, scaled to sum to 1. Spatial coordinates are not used.
///
/// Kleshchevnikov et al., *Cell2location maps fine-grained cell types in spatial transcriptomics*,
/// Nature Biotechnology 40, 661 (2022).
///
/// # Settings
///
/// | Setting | Default | In the package |
/// |---|---|---|
/// | cells per spot, N: set it on the [`Spots`], once or for each | 8 | `N_cells_per_location` |
/// | `detection_alpha` | 20 | `detection_alpha` |
/// | `types_per_spot` | 7 | `A_factors_per_location` |
/// | `groups_per_spot` | 7 | `B_groups_per_location` |
/// | `groups` | 50 | `n_groups` |
/// | `cells_mean_to_variance` | 1 | `N_cells_mean_var_ratio` |
/// | `abundance_mean_to_variance` | 5 | `w_sf_mean_var_ratio` |
/// | `detection_correction`, `detection_by_batch` | 1, off | options of `detection_mean` |
/// | `geomx` | off | the WTA model |
/// | `schedule` | until converged | [`Schedule::original`] |
///
/// # Large sparse slides
///
/// A slide with more than 20,000 spots and at most 10% non-zero counts, such as one of Visium HD, is fitted in two
/// stages, and the fit has a note that says so.
///
/// 1. The whole model is fitted to a random sample of 5,000 spots, stratified by batch. This gives the posterior of the
///    global variables (m, s, o, x and their hyperparameters), and the fit's `convergence`. Each batch contributes at
///    least 250 spots; if the sample then reaches a quarter of the slide, the slide is fitted jointly instead.
/// 2. With those fixed at their posterior means, each spot's own variables (w, z, y and the two parents of z) are
///    fitted by variational EM, until eight iterations change w by at most 0.5%. The expectations in the ELBO are
///    approximated by quadrature, and the likelihood of the zeros by a series in o² μ, so the cost follows the non-zero
///    counts.
///
/// The GeoMx model, a fit with a [`Network`] and a schedule without `accelerate` are always fitted jointly.
///
/// # Departures from the package
///
/// - The fit stops by a convergence test; see [`Schedule`].
/// - One N enters both the prior of the abundances and that of y. By default the package uses 8 and 1.
/// - Abundances are scaled to a mean of N cells a spot. The likelihood does not identify that scale, since y offsets
///   any change in it, and the mean-field posterior underestimates it.
/// - The likelihood stays accurate for nearly Poisson genes, where the package's single precision fails.
/// - Posterior summaries are computed in closed form, not estimated from draws.
///
/// # Example
///
/// ```
/// use cellmosaic_bayes::Cell2location;
/// use cellmosaic_core::{nalgebra::*, *};
///
/// let genes = &Names::numbered("gene", 60);
/// let profiles = DMatrix::from_fn(60, 2, |gene, kind| if gene % 3 == kind { 8.0 } else { 2.0 });
/// let signatures = Signatures::new(profiles, genes, ["T", "B"])?;
/// // Spot s holds s % 9 T cells, and B cells to make eight.
/// let cells = DMatrix::from_fn(90, 2, |spot, kind| [spot % 9, 8 - spot % 9][kind] as f64);
/// let counts = Counts::from_dense(&(cells * signatures.values().transpose()), Names::numbered("spot", 90), genes)?;
/// let spots = Spots::new(counts).with_cells_per_spot(CellsPerSpot::Mean(8.0))?;
///
/// let fit = Cell2location::default().fit(&spots, &signatures, &Run::default())?;
/// assert!((fit.proportions().get("spot6", "T").unwrap() - 0.75).abs() < 0.05);
/// assert!(fit.extras.abundance_q05.get("spot6", "T") < fit.extras.abundance_q95.get("spot6", "T"));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cell2location {
    /// The shape of the Gamma prior of a spot's detection efficiency: 20 for most slides, or 200 if it hardly varies
    /// within a batch.
    pub detection_alpha: f64,
    /// `detection_alpha` for particular batches, by name.
    pub detection_alpha_by_batch: BTreeMap<String, f64>,
    /// A factor on the prior mean of the detection efficiency, which is the mean UMI count of a spot divided by that of
    /// N reference cells.
    pub detection_correction: f64,
    /// Whether each batch takes that prior mean from its own spots.
    pub detection_by_batch: bool,
    /// The prior mean of the number of cell types in a spot.
    pub types_per_spot: f64,
    /// The prior mean of the number of groups of co-located types in a spot.
    pub groups_per_spot: f64,
    /// The number of groups of co-located cell types.
    pub groups: usize,
    /// The ratio of mean to variance in the prior of a spot's number of cells.
    pub cells_mean_to_variance: f64,
    /// The ratio of mean to variance in the prior of a type's abundance, given the groups.
    pub abundance_mean_to_variance: f64,
    /// Whether to use the GeoMx model, whose background is measured by the spots' negative probes.
    pub geomx: bool,
    /// The learning rate and the stopping rule.
    pub schedule: Schedule,
}

impl Default for Cell2location {
    fn default() -> Self {
        Self {
            detection_alpha: 20.0,
            detection_alpha_by_batch: BTreeMap::new(),
            detection_correction: 1.0,
            detection_by_batch: false,
            types_per_spot: 7.0,
            groups_per_spot: 7.0,
            groups: 50,
            cells_mean_to_variance: 1.0,
            abundance_mean_to_variance: 5.0,
            geomx: false,
            schedule: Schedule::default(),
        }
    }
}

impl Cell2location {
    /// The prior mean number of cells in a spot, if the spots do not give one.
    pub const DEFAULT_CELLS_PER_SPOT: f64 = 8.0;

    /// The variant for GeoMx regions, which need [`Controls`](cellmosaic_core::Controls), and should have their
    /// nuclei as cells per spot.
    ///
    /// With L_s a region's total count, μ_sg = y_s (m_g m_e m_ge Σ_f w_sf c_gf + s_ge L_s), and probe p has Poisson
    /// counts of mean b_pe L_s. The backgrounds s and b have one Gamma prior, whose mean and standard deviation are
    /// fitted; m_e ~ Gamma(20, 20) and m_ge ~ Gamma(100, 100). The ratio of mean to variance of a region's cells is a
    /// quarter of `cells_mean_to_variance`. Unlike the package, the backgrounds are initialised at the probes' rate,
    /// and expected expression includes m_e, m_ge and L_s.
    pub fn geomx() -> Self {
        Self { geomx: true, ..Self::default() }
    }

    /// Fits the model with a [`Network`] between w and the counts, under the name `method`.
    ///
    /// The network works on the spots and types of `matched`. If it [asks](Network::holds_platform), the model is first
    /// fitted without it, and continues from there with that fit's [platform effect](Cell2locationPlatform) fixed.
    ///
    /// # Errors
    /// As for [`Method::fit`].
    pub fn fit_with_network(
        &self,
        method: &'static str,
        matched: &Matched,
        network: &mut dyn Network,
        run: &Run,
    ) -> Result<Fit<Cell2locationExtras>> {
        self.check()?;
        self.fit_jointly(method, matched, Some(network), None, run)
    }

    fn detection_alpha_of(&self, batch: &str) -> f64 {
        self.detection_alpha_by_batch.get(batch).copied().unwrap_or(self.detection_alpha)
    }

    /// Fits `spots` jointly, or in two stages with a sample of about `sample_size` if they are many and sparse.
    fn fit_slide(
        &self,
        spots: &Spots,
        signatures: &Signatures,
        platform: Option<&Cell2locationPlatform>,
        sample_size: usize,
        run: &Run,
    ) -> Result<Fit<Cell2locationExtras>> {
        let matched = &Matched::new(spots, signatures)?;
        let may_sample = self.schedule.accelerate && !self.geomx;
        let Some(sample) = may_sample.then(|| two_stage::sample(matched, sample_size, run)).flatten() else {
            return self.fit_jointly(Self::NAME, matched, None, platform, run);
        };
        let rows = Vec::from_iter(sample.iter().map(|&spot| matched.spot_indices()[spot]));
        let sampled = spots.select(&rows, matched.gene_indices());
        let (model, mut fitted) = self.fit_model(Self::NAME, &sampled, matched.signatures(), None, platform, run)?;
        let layout = matched.layout();
        two_stage::fit_spots(self, &model, &mut fitted, matched, &layout, run)?;
        let mut fit =
            finish(Self::NAME, &model, fitted, matched, &layout, Selection::matched(spots.counts(), matched))?;
        let message = format!(
            "the slide is large and sparse, so the global parameters were fitted to {} of its spots",
            rows.len()
        );
        fit.notes.push(Note::info(NoteKind::Summary, message));
        Ok(fit)
    }

    fn fit_jointly(
        &self,
        method: &'static str,
        matched: &Matched,
        network: Option<&mut dyn Network>,
        platform: Option<&Cell2locationPlatform>,
        run: &Run,
    ) -> Result<Fit<Cell2locationExtras>> {
        let (model, fitted) = self.fit_model(method, matched.spots(), matched.signatures(), network, platform, run)?;
        finish(method, &model, fitted, matched, matched.spots(), Selection::all(matched.counts()))
    }

    /// Fits every variable of the model of `spots`, which have the genes of `signatures`.
    fn fit_model(
        &self,
        method: &'static str,
        spots: &Spots,
        signatures: &Signatures,
        mut network: Option<&mut dyn Network>,
        platform: Option<&Cell2locationPlatform>,
        run: &Run,
    ) -> Result<(Spatial, Fitted)> {
        let mut model = Spatial::new(self, spots, signatures.values())?;
        if let Some(platform) = platform {
            model.held = platform.held_in(&model, signatures)?;
        }
        if let Some(network) = &mut network {
            let first = network
                .holds_platform()
                .then(|| variational::fit(method, &mut Fitting::new(&model, None), &self.schedule, run));
            model.add_gamma_layer(&mut **network);
            if let Some((guide, _)) = first.transpose()? {
                model.held = Cell2locationPlatform::new(&model, &guide, signatures).held_in(&model, signatures)?;
                model.start_from(&guide);
            }
        }
        let (guide, convergence) = variational::fit(method, &mut Fitting::new(&model, network), &self.schedule, run)?;
        let fitted = Fitted::new(&model, &guide, signatures, convergence);
        Ok((model, fitted))
    }
}

/// `layout` has the matched spots, with or without their genes.
fn finish(
    method: &'static str,
    model: &Spatial,
    fitted: Fitted,
    matched: &Matched,
    layout: &Spots,
    counts: Selection,
) -> Result<Fit<Cell2locationExtras>> {
    let convergence = fitted.convergence.clone();
    let (extras, estimate) = Cell2locationExtras::new(model, fitted, matched, layout, counts)?;
    let mut fit = matched.finish(method, estimate, convergence, extras)?;
    if layout.cells_per_spot().mean().is_none() {
        let assumed = Cell2location::DEFAULT_CELLS_PER_SPOT;
        let message = format!("cells per spot not given, so abundances assume a mean of {assumed}");
        fit.notes.push(Note::warning(NoteKind::Assumed, message));
    }
    Ok(fit)
}

impl Method for Cell2location {
    type Spots = Spots;
    type Source = Signatures;
    type Extras = Cell2locationExtras;
    const NAME: &'static str = "cell2location";
    const CITATION: &'static str = "Kleshchevnikov et al., Nature Biotechnology 40, 661 (2022)";

    fn check(&self) -> Result<()> {
        let by_batch = self.detection_alpha_by_batch.values().map(|&alpha| ("detection_alpha_by_batch", alpha));
        let numbers = [
            ("detection_alpha", self.detection_alpha),
            ("detection_correction", self.detection_correction),
            ("types_per_spot", self.types_per_spot),
            ("groups_per_spot", self.groups_per_spot),
            ("cells_mean_to_variance", self.cells_mean_to_variance),
            ("abundance_mean_to_variance", self.abundance_mean_to_variance),
        ];
        numbers.into_iter().chain(by_batch).try_for_each(|(name, value)| setting::within(name, value, 1e-3..=1e6))?;
        setting::within("groups", self.groups, 1..=1000)?;
        self.schedule.check()
    }

    fn splitting(&self) -> Splitting<'_> {
        Splitting::Shares(self)
    }

    fn gives_expression(&self) -> bool {
        true
    }

    fn estimate(&self, spots: &Spots, signatures: &Signatures, run: &Run) -> Result<Fit<Cell2locationExtras>> {
        self.fit_slide(spots, signatures, None, two_stage::SAMPLE, run)
    }
}

impl Share for Cell2location {
    type Platform = Cell2locationPlatform;

    fn learn_platform(
        &self,
        sample: &Spots,
        signatures: &Signatures,
        _: &Study,
        run: &Run,
    ) -> Result<Cell2locationPlatform> {
        Ok(self.estimate(sample, signatures, run)?.extras.platform)
    }

    fn estimate_with(
        &self,
        spots: &Spots,
        signatures: &Signatures,
        platform: &Cell2locationPlatform,
        run: &Run,
    ) -> Result<Fit<Cell2locationExtras>> {
        self.fit_slide(spots, signatures, Some(platform), two_stage::SAMPLE, run)
    }
}
