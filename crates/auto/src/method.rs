//! The method as its callers see it.

use cellmosaic_checks::Unexplained;
use cellmosaic_checks::spread_indices;
use cellmosaic_core::{
    CellsPerSpot, Convergence, Estimate, Fit, LabelledSpots, Matched, Method, Note, NoteKind, Result, Run, Share,
    Splitting, Study,
};
use cellmosaic_core::{Sources, Spots, Table, setting};
use cellmosaic_numeric::stats::mean;
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::census::Census;
use crate::constants::Constants;
use crate::extras::AutoExtras;
use crate::fitted::{Fitted, Inputs, Plan};
use crate::labelled::{self, Examples};
use crate::neighbourhood::Smoothness;
use crate::platform::{AutoPlatform, StudyPrior};
use crate::self_test::{self, Conditions};
use crate::states::MOST_STATES;
use crate::stop::Stop;
use crate::uncertainty::Errors;

const MOST_NEIGHBOURS: usize = 100;
/// In a sample with this share of the spots, most keep their neighbours.
const NEARLY_ALL: f64 = 0.8;

#[doc = include_str!("method.md")]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Auto {
    /// The maximum number of states (k-means sub-clusters) into which a type's reference cells are split, from 1 to
    /// 100. A large slide gets fewer, to bound the run time.
    pub states_per_type: usize,
    /// The number of nearest spots that inform a spot's prior, up to 100; 0 turns spatial smoothing off.
    pub neighbours: usize,
    /// The convergence tolerance, on the root mean square change of the spots' proportions in one iteration.
    pub tolerance: f64,
    /// The maximum number of iterations of each stage.
    pub max_steps: usize,
}

impl Default for Auto {
    fn default() -> Self {
        Self { states_per_type: 30, neighbours: 8, tolerance: 0.002, max_steps: 300 }
    }
}

impl Method for Auto {
    type Spots = Spots;
    type Source = Sources;
    type Extras = AutoExtras;
    const NAME: &'static str = "auto";
    const CITATION: &'static str =
        "The default method of cellmosaic, described in the documentation of cellmosaic-auto";

    fn check(&self) -> Result<()> {
        setting::within("states_per_type", self.states_per_type, 1..=MOST_STATES)?;
        setting::within("neighbours", self.neighbours, 0..=MOST_NEIGHBOURS)?;
        setting::positive("tolerance", self.tolerance)?;
        setting::at_least("max_steps", self.max_steps, 1)
    }

    fn splitting(&self) -> Splitting<'_> {
        Splitting::Shares(self)
    }

    fn estimate(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<AutoExtras>> {
        deconvolve(spots, sources, None, &self.plan(&Constants::default(), run))
    }
}

impl Share for Auto {
    type Platform = AutoPlatform;

    /// With it, a slide is treated as one fit of the whole study would treat it: it takes the same genes, states and
    /// prior, and a mean of cells per spot is that of the study, so a denser slide gets more.
    fn learn_platform(&self, sample: &Spots, sources: &Sources, study: &Study, run: &Run) -> Result<AutoPlatform> {
        let constants = Constants::default();
        let plan = Plan { study_scale: study.sampled.recip(), ..self.plan(&constants, run) };
        let matched = Matched::new(sample, sources.signatures())?;
        let Fitted { mut platform, passes, census: Census { cells, level, smoothness, .. }, .. } =
            Inputs::new(sample, &matched, sources, &plan)?.fit(None)?;
        let is_whole = study.sampled >= NEARLY_ALL;
        let of_study = |found: Smoothness| Smoothness { borrowed: found.borrowed.filter(|_| is_whole), ..found };
        platform.study = Some(StudyPrior {
            cells: mean(&Vec::from_iter(cells.into_iter().map(f64::from))),
            level,
            state_frequencies: passes.state_frequencies,
            first: of_study(passes.smoothness),
            second: Some(of_study(smoothness)),
        });
        Ok(platform)
    }

    fn estimate_with(
        &self,
        spots: &Spots,
        sources: &Sources,
        platform: &AutoPlatform,
        run: &Run,
    ) -> Result<Fit<AutoExtras>> {
        deconvolve(spots, sources, Some(platform), &self.plan(&Constants::default(), run))
    }
}

impl Auto {
    pub(crate) fn plan<'a>(&self, constants: &'a Constants, run: &'a Run) -> Plan<'a> {
        let Self { states_per_type, neighbours, tolerance, max_steps } = *self;
        Plan { states_per_type, neighbours, stop: Stop { tolerance, max_steps }, study_scale: 1.0, constants, run }
    }
}

pub(crate) fn deconvolve(
    spots: &Spots,
    sources: &Sources,
    given: Option<&AutoPlatform>,
    plan: &Plan<'_>,
) -> Result<Fit<AutoExtras>> {
    let matched = Matched::new(spots, sources.signatures())?;
    let inputs = Inputs::new(spots, &matched, sources, plan)?;
    let mut fitted = inputs.fit(given)?;
    let (unexplained, self_test) = (Unexplained::of_matched(&matched, plan.run)?, self_test(&inputs, &fitted)?);
    let error_left =
        sources.labelled().map_or(Ok(1.0), |labelled| learn_from(labelled, sources, &inputs, &mut fitted))?;

    let Fitted { passes, platform, census, convergence, .. } = fitted;
    let Census { sizes, cells, resolution, inexactness, smoothness, notes, .. } = census;
    let (means, mut abundance) = (passes.shares.mean(), passes.shares.into_matrix());
    let scales = abundance.column_sum().map_with_location(|spot, _, total| f64::from(cells[spot]) / total);
    abundance.column_iter_mut().for_each(|mut column| column.component_mul_assign(&scales));
    let converged = Vec::from_iter(passes.spots.iter().map(|spot| spot.converged && convergence.converged));
    let convergence = Convergence::after(convergence.steps, converged.iter().all(|&converged| converged));
    let estimate = Estimate::cells(abundance).with_rna_per_cell(sizes).with_converged(converged);
    let Fit { mut composition, notes: mut all_notes, .. } =
        matched.finish(Auto::NAME, estimate, convergence.clone(), ())?;

    let depths: Vec<f32> = passes.spots.iter().map(|spot| spot.depth).collect();
    let errors = Errors {
        matched: &matched,
        cells: &cells,
        depths: &depths,
        counting: &resolution.errors(),
        error_left,
        inexactness,
        constants: plan.constants,
    };
    composition.intervals = Some(errors.intervals(&composition.proportions, &means));
    let fit_score = DMatrix::from_iterator(depths.len(), 1, passes.spots.iter().map(|spot| f64::from(spot.fit_score)));
    let extras = AutoExtras {
        presence: errors.presence(&composition.proportions),
        fit_score: matched.spot_table(fit_score, ["fit_score"])?,
        unexplained: unexplained.shares,
        unexplained_genes: unexplained.genes,
        confusable_pairs: resolution.confusable(matched.signatures().types()),
        self_test,
        platform,
        borrowed: smoothness.borrowed.unwrap_or(0.0),
    };
    all_notes.extend(notes.into_iter().chain(doubts(&extras)));
    Ok(Fit::new(composition, convergence, all_notes, extras))
}

fn self_test(inputs: &Inputs<'_>, fitted: &Fitted) -> Result<Table> {
    let like = Conditions {
        depth: mean(&Vec::from_iter(fitted.passes.spots.iter().map(|spot| f64::from(spot.depth)))),
        cells: mean(&Vec::from_iter(fitted.census.cells.iter().map(|&cells| f64::from(cells)))),
        gene_weights: fitted.platform.gene_weights(),
        floor: inputs.plan.constants.floor,
        stop: inputs.plan.stop,
    };
    let signatures = inputs.matched.signatures().select_genes(&fitted.genes);
    self_test::run(&signatures, fitted.reference_cells.as_deref(), &like, inputs.plan.run)
}

/// Fits the labelled spots as if they were a slide, and corrects `fitted` by their errors.
fn learn_from(labelled: &LabelledSpots, sources: &Sources, inputs: &Inputs<'_>, fitted: &mut Fitted) -> Result<f64> {
    let (all, genes) = (labelled.spots(), Vec::from_iter(0..labelled.spots().counts().n_genes()));
    let labelled =
        LabelledSpots::new(all.select(&spread_indices(all.len(), labelled::MOST_SPOTS), &genes), labelled.truth())?;
    // Their cell numbers are taken to be like the slide's, so that both are corrected alike.
    let like = inputs.spots.cells_per_spot().mean().map_or(CellsPerSpot::Unknown, CellsPerSpot::Mean);
    let spots = labelled.spots().clone().with_cells_per_spot(like)?;
    let theirs = Matched::new(&spots, sources.signatures())?;
    let their_fit = Inputs::new(&spots, &theirs, sources, inputs.plan)?.fit(None)?;
    let examples = Examples { labelled: &labelled, matched: &theirs, shares: &their_fit.passes.shares };
    labelled::correct(inputs.matched, &mut fitted.passes.shares, &examples, &mut fitted.census.notes, inputs.plan.run)
}

fn doubts(extras: &AutoExtras) -> impl Iterator<Item = Note> {
    let pairs = extras.confusable_pairs.iter().map(|pair| pair.types.join(" | ")).collect();
    let pairs =
        Note::info(NoteKind::SimilarTypes, "pairs of types that the counts cannot tell apart well").about(&pairs);
    let spread = extras.platform.spread();
    let platform = extras.platform.is_another().then(|| {
        Note::info(NoteKind::PlatformEffect, format!(
            "the reference seems to come from another platform (spread {spread:.2}), so trust each type's map more than its mean proportion"
        ))
    });
    platform.into_iter().chain(pairs)
}
