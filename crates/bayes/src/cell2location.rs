//! cell2location: its settings, and the way from spots to a fit.

mod density;
mod extras;
mod gamma;
mod geomx;
mod likelihood;
mod model;
mod platform;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use cellmosaic_core::{
    Fit, Matched, Method, Note, NoteKind, Result, Run, Share, Signatures, Splitting, Spots, Study, setting,
};
use serde::{Deserialize, Serialize};

pub use self::density::Density;
pub use self::extras::Cell2locationExtras;
pub use self::gamma::Network;
use self::model::{Fitting, Spatial};
pub use self::platform::Cell2locationPlatform;
use crate::{Schedule, variational};

/// cell2location: the number of cells of each type in each spot, with its uncertainty.
///
/// The count of gene g in spot s, of batch e, is negative binomial with size 1/o_ge² and mean
///
/// > μ_sg = y_s (m_g Σ_f w_sf c_gf + s_ge)
///
/// where c are the signatures, **w** the cells of each type, m the platform's sensitivity to each gene, y that of each
/// spot, and s ambient RNA. The prior of w is Gamma(v_w Σ_r z_sr x_rf, v_w): types come in groups r that occur
/// together. All 17 latent variables have Gamma priors, and get independent log-normal posteriors by maximising the
/// evidence lower bound. Proportions are the posterior means of w, scaled to sum to 1. Positions are not used.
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
/// # Departures from the package
///
/// - It stops by a convergence test; see [`Schedule`].
/// - One N serves the prior of cell numbers and that of the sensitivity. Unless told, the package uses 8 and 1.
/// - Abundances are scaled to a mean of N cells a spot. The counts cannot fix that scale, since y undoes any change in
///   it, and the independent posteriors let it sink: the package can report 3 cells a spot when told 17.
/// - The likelihood keeps its accuracy for near-Poisson genes, where the package's single precision fails.
/// - Posterior summaries are exact, not estimated from draws.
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
    /// How alike the spots of a batch are in sensitivity: 20 for real slides, 200 if it hardly varies.
    pub detection_alpha: f64,
    /// `detection_alpha` for particular batches, by name.
    pub detection_alpha_by_batch: BTreeMap<String, f64>,
    /// A factor on the prior mean of the sensitivity, which is the mean count of a spot over that of N cells.
    pub detection_correction: f64,
    /// Whether each batch takes that prior mean from its own spots.
    pub detection_by_batch: bool,
    /// The expected number of types in a spot.
    pub types_per_spot: f64,
    /// The expected number of groups in a spot.
    pub groups_per_spot: f64,
    /// The number of groups of types that occur together.
    pub groups: usize,
    /// The mean of a spot's number of cells over its variance.
    pub cells_mean_to_variance: f64,
    /// The mean of a type's abundance over its variance, given the groups.
    pub abundance_mean_to_variance: f64,
    /// Whether to use the GeoMx model, whose background is measured by the spots' negative probes.
    pub geomx: bool,
    /// How long and how fast to fit.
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
    /// The cells in a spot, if the spots do not say.
    pub const DEFAULT_CELLS_PER_SPOT: f64 = 8.0;

    /// The variant for GeoMx regions, which need [`Controls`](cellmosaic_core::Controls), and should have their
    /// nuclei as cells per spot.
    ///
    /// With L_s a region's total count, μ_sg = y_s (m_g m_e m_ge Σ_f w_sf c_gf + s_ge L_s), and probe p has Poisson
    /// counts of mean b_pe L_s. The backgrounds s and b share one Gamma prior, whose mean and deviation are fitted;
    /// m_e ~ Gamma(20, 20) and m_ge ~ Gamma(100, 100). The ratio of mean to variance of a region's cells is a quarter of
    /// `cells_mean_to_variance`. Unlike the package, backgrounds start at the probes' rate, and expected expression
    /// includes m_e, m_ge and L_s.
    pub fn geomx() -> Self {
        Self { geomx: true, ..Self::default() }
    }

    /// Fits the model with a [`Network`] between w and the counts, under the name `method`.
    ///
    /// The network works on the spots and types of `matched`. If it [asks](Network::holds_platform), the model is first
    /// fitted without it, and goes on from there with that fit's [platform effect](Cell2locationPlatform) held.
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
        self.fit_matched(method, matched, Some(network), None, run)
    }

    fn fit_matched(
        &self,
        method: &'static str,
        matched: &Matched,
        mut network: Option<&mut dyn Network>,
        platform: Option<&Cell2locationPlatform>,
        run: &Run,
    ) -> Result<Fit<Cell2locationExtras>> {
        let mut model = Spatial::new(self, matched.spots(), matched.signatures().values())?;
        if let Some(platform) = platform {
            model.held = platform.held_in(&model, matched.signatures())?;
        }
        if let Some(network) = &mut network {
            let first = network
                .holds_platform()
                .then(|| variational::fit(method, &mut Fitting::new(&model, None), &self.schedule, run));
            model.add_gamma_layer(&mut **network);
            if let Some((guide, _)) = first.transpose()? {
                let platform = Cell2locationPlatform::new(&model, &guide, matched.signatures());
                model.held = platform.held_in(&model, matched.signatures())?;
                model.start_from(&guide);
            }
        }
        let (guide, convergence) = variational::fit(method, &mut Fitting::new(&model, network), &self.schedule, run)?;
        let (extras, estimate) = Cell2locationExtras::new(&model, &guide, matched)?;
        let mut fit = matched.finish(method, estimate, convergence, extras)?;
        if matched.spots().cells_per_spot().mean().is_none() {
            let assumed = Self::DEFAULT_CELLS_PER_SPOT;
            fit.notes.push(Note::warning(
                NoteKind::Assumed,
                format!("cells per spot not given, so abundances assume a mean of {assumed}"),
            ));
        }
        Ok(fit)
    }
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
        self.fit_matched(Self::NAME, &Matched::new(spots, signatures)?, None, None, run)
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
        self.fit_matched(Self::NAME, &Matched::new(spots, signatures)?, None, Some(platform), run)
    }
}
