//! Stereoscope: its settings, and the stages of a fit.

mod cells;
mod platform;
mod spots;

use cellmosaic_core::{
    Estimate, Extras, Fit, Matched, Method, Output, Reference, Result, Run, Share, Splitting, Spots, Study, Table,
};
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use self::cells::Profiles;
pub use self::platform::StereoscopePlatform;
use self::spots::Mixtures;
use crate::Schedule;

/// Stereoscope: proportions of RNA by maximum likelihood, under a negative binomial model.
///
/// A count has size r and gene-specific odds φ_g, so its mean is φ_g r. A sum of counts with the same φ is negative
/// binomial with the sum of their sizes. A reference cell of type f and library size L has r = L W_gf. With W and φ
/// fitted to the reference, a spot has
///
/// > r_sg = β_g Σ_f W_gf v_sf + softplus(η_g) u_s,  η_g ~ N(0, 1)
///
/// where β is the platform effect of each gene, and the last term is a noise component for counts that no type
/// explains. The proportions of RNA are v scaled to sum to 1.
///
/// Andersson et al., *Single-cell and spatial transcriptomics enables probabilistic inference of cell type
/// topography*, Communications Biology 3, 565 (2020), in the form of scvi-tools.
///
/// # Settings
///
/// | Setting | Default | In scvi-tools |
/// |---|---|---|
/// | `schedule` | until converged | 400 epochs of minibatches, at a learning rate of 0.01 |
///
/// # Departures from the original
///
/// - The reference stage is solved gene by gene, with no random start, and φ is kept between 0.001 and 10,000.
/// - The spot stage starts from equal proportions and β = 1, optimises on the log scale, and stops by a convergence
///   test. The original's answer depends on its number of epochs.
/// - The proportions of RNA are also converted to proportions of cells.
///
/// # Example
///
/// ```
/// use cellmosaic_bayes::Stereoscope;
/// use cellmosaic_core::{nalgebra::dmatrix, *};
///
/// let genes = ["CD3E", "MS4A1", "ACTB"];
/// let cells = dmatrix![38.0, 0.0, 22.0; 44.0, 1.0, 17.0; 0.0, 41.0, 19.0; 1.0, 37.0, 23.0];
/// let cells = Counts::from_dense(&cells, Names::numbered("cell", 4), genes)?;
/// let reference = Reference::new(cells, Groups::from_labels(["T", "T", "B", "B"]))?;
/// let counts = Counts::from_dense(&dmatrix![280.0, 40.0, 160.0; 40.0, 280.0, 160.0], ["a", "b"], genes)?;
///
/// let fit = Stereoscope::default().fit(&Spots::new(counts), &reference, &Run::default())?;
/// assert!(fit.proportions().get("a", "T").unwrap() > 0.75);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stereoscope {
    /// The learning rate and the stopping rule of the spot stage.
    pub schedule: Schedule,
}

/// The results of a [`Stereoscope`] fit other than the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StereoscopeExtras {
    /// Genes × types: φ β W, each type's expected counts on the slide for one molecule of its own.
    pub profiles: Table,
    /// Spots × 1: the fraction of the expected counts that no type explains.
    pub noise_share: Table,
    /// The platform effect, with which [`Stereoscope::fit_with`] fits further slides.
    pub platform: StereoscopePlatform,
}

impl Extras for StereoscopeExtras {
    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new(
                "profiles",
                "Each type's expected counts on the slide, for one molecule of its own.",
                &self.profiles,
            ),
            Output::new(
                "noise_share",
                "The share of each spot's expected counts that no type explains.",
                &self.noise_share,
            ),
        ]
    }
}

impl Method for Stereoscope {
    type Spots = Spots;
    type Source = Reference;
    type Extras = StereoscopeExtras;
    const NAME: &'static str = "stereoscope";
    const CITATION: &'static str = "Andersson et al., Communications Biology 3, 565 (2020)";

    fn check(&self) -> Result<()> {
        self.schedule.check()
    }

    fn splitting(&self) -> Splitting<'_> {
        Splitting::Shares(self)
    }

    fn estimate(&self, spots: &Spots, reference: &Reference, run: &Run) -> Result<Fit<StereoscopeExtras>> {
        self.deconvolve(spots, reference, None, run)
    }
}

impl Share for Stereoscope {
    type Platform = StereoscopePlatform;

    fn learn_platform(
        &self,
        sample: &Spots,
        reference: &Reference,
        _: &Study,
        run: &Run,
    ) -> Result<StereoscopePlatform> {
        Ok(self.estimate(sample, reference, run)?.extras.platform)
    }

    fn estimate_with(
        &self,
        spots: &Spots,
        reference: &Reference,
        platform: &StereoscopePlatform,
        run: &Run,
    ) -> Result<Fit<StereoscopeExtras>> {
        self.deconvolve(spots, reference, Some(platform), run)
    }
}

impl Stereoscope {
    fn deconvolve(
        &self,
        spots: &Spots,
        reference: &Reference,
        given: Option<&StereoscopePlatform>,
        run: &Run,
    ) -> Result<Fit<StereoscopeExtras>> {
        let matched = Matched::new(spots, reference.signatures())?;
        let profiles = Profiles::fit(&matched.reference(reference)?, run)?;
        let mut mixtures = Mixtures::new(matched.counts(), &profiles, self.schedule.accelerate)?;
        if let Some(platform) = given {
            mixtures.hold(platform.aligned(matched.signatures().genes())?);
        }
        let convergence = self.schedule.follow(Self::NAME, &mut mixtures, run)?;

        let point = mixtures.point().map(f64::from);
        let mut expected = profiles.sizes;
        let factors = point.gain.component_mul(&point.dispersion);
        expected.column_iter_mut().for_each(|mut column| column.component_mul_assign(&factors));
        let (from_types, from_noise) = (
            &point.weights * DMatrix::from_column_slice(matched.n_types(), 1, expected.row_sum().as_slice()),
            &point.exposure * point.background.dot(&point.dispersion),
        );
        let extras = StereoscopeExtras {
            noise_share: matched
                .spot_table(from_noise.zip_map(&from_types, |noise, types| noise / (noise + types)), ["noise"])?,
            profiles: Table::new(expected, matched.signatures().genes(), matched.signatures().types())?,
            platform: StereoscopePlatform::new(matched.signatures().genes(), mixtures.point()),
        };
        matched.finish(Self::NAME, Estimate::rna(point.weights), convergence, extras)
    }
}
