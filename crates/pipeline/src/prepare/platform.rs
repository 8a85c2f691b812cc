//! What each method learns from all the spots, and can hand from fit to fit: mostly a platform effect.

use cellmosaic_auto::{Auto, AutoPlatform};
use cellmosaic_bayes::{Cell2location, Cell2locationExtras, Cell2locationPlatform, Stereoscope, StereoscopePlatform};
use cellmosaic_core::{Error, Extras, Fit, FromSources, Method, Output, Reference, Result, Run, Sources, Spots};
use cellmosaic_solvers::Dwls;
use cellmosaic_solvers::rctd::{Rctd, RctdPlatform};
use cellmosaic_solvers::spatial_dwls::{SpatialDwls, SpatialDwlsPlatform};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ChosenMethod;

/// Whether a spot's answer owes nothing to the other spots, so that splitting a study cannot change it.
pub(crate) fn fits_spots_apart(method: &str, settings: &Value) -> bool {
    match method {
        "ols" | "nnls" | "lognormal" | "spatialdecon" => true,
        "nmfreg" | "spotlight" => settings["scaling"] == "reference",
        "dwls" => !settings["dampening"].is_null(),
        _ => false,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Platform {
    Auto(AutoPlatform),
    Cell2location(Cell2locationPlatform),
    Dwls { dampening: Option<u32> },
    Rctd(RctdPlatform),
    SpatialDwls(SpatialDwlsPlatform),
    Stereoscope(StereoscopePlatform),
}

impl Platform {
    /// From a `sample` that is `share` of a study with these `gene_totals`. `None` if the method hands nothing on.
    pub(super) fn learn(
        method: &ChosenMethod,
        sample: &Spots,
        sources: &Sources,
        share: f64,
        gene_totals: &[f64],
        run: &Run,
    ) -> Result<Option<Self>> {
        Ok(Some(match method.name() {
            Auto::NAME => Self::Auto(typed::<Auto>(method)?.learn_platform(sample, sources, share, run)?),
            Cell2location::NAME => {
                let fit = typed::<Cell2location>(method)?.fit(sample, sources.signatures(), run)?;
                Self::Cell2location(fit.extras.platform)
            }
            Rctd::NAME => Self::Rctd(typed::<Rctd>(method)?.learn_platform(sample, sources, gene_totals, run)?),
            SpatialDwls::NAME => Self::SpatialDwls(typed::<SpatialDwls>(method)?.learn_platform(sample, sources, run)?),
            Dwls::NAME if !fits_spots_apart(Dwls::NAME, &method.settings) => {
                // The dampening is chosen before the first step: one for all the spots, unless they are very few.
                let fit = Dwls { max_steps: 1, ..typed(method)? }.fit(sample, sources, run)?;
                let spot_fits = fit.extras.spot_fits.values();
                let mut chosen = spot_fits.column(0).into_iter().filter(|&&dampening| dampening > 0.0);
                let first = chosen.next().filter(|&first| chosen.all(|other| other == first));
                Self::Dwls { dampening: first.map(|&dampening| dampening as u32) }
            }
            Stereoscope::NAME => {
                Self::Stereoscope(typed::<Stereoscope>(method)?.fit(sample, cells(sources)?, run)?.extras.platform)
            }
            _ => return Ok(None),
        }))
    }

    /// The fit, with cell2location's own extras if it is that method.
    pub(super) fn fit(
        &self,
        method: &ChosenMethod,
        spots: &Spots,
        sources: &Sources,
        run: &Run,
    ) -> Result<(Fit<Vec<Output>>, Option<Cell2locationExtras>)> {
        fn listed<E: Extras>(fit: Fit<E>) -> (Fit<Vec<Output>>, Option<Cell2locationExtras>) {
            (fit.map_extras(|extras| extras.outputs()), None)
        }
        Ok(match self {
            Self::Auto(platform) => listed(typed::<Auto>(method)?.fit_with(spots, sources, platform, run)?),
            &Self::Dwls { dampening } => listed(Dwls { dampening, ..typed(method)? }.fit(spots, sources, run)?),
            Self::Rctd(platform) => listed(typed::<Rctd>(method)?.fit_with(spots, sources, platform, run)?),
            Self::SpatialDwls(platform) => {
                listed(typed::<SpatialDwls>(method)?.fit_with(spots, sources, platform, run)?)
            }
            Self::Stereoscope(platform) => {
                listed(typed::<Stereoscope>(method)?.fit_with(spots, cells(sources)?, platform, run)?)
            }
            Self::Cell2location(platform) => {
                let fit = typed::<Cell2location>(method)?.fit_with(spots, sources.signatures(), platform, run)?;
                let Fit { composition, convergence, notes, extras } = fit;
                (Fit { composition, convergence, notes, extras: extras.outputs() }, Some(extras))
            }
        })
    }
}

fn typed<M: DeserializeOwned>(method: &ChosenMethod) -> Result<M> {
    M::deserialize(&method.settings).map_err(|error| Error::Other(error.into()))
}

fn cells(sources: &Sources) -> Result<Reference> {
    Reference::from_sources(sources).map_err(|needs| Error::MissingInput { method: Stereoscope::NAME, needs })
}
