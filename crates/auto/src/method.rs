//! The method as its callers see it.

use cellmosaic_core::{CellsPerSpot, Convergence, Estimate, Fit, LabelledSpots, Matched, Method, Note, Result, Run};
use cellmosaic_core::{Sources, Spots, Table, setting};
use cellmosaic_numeric::stats::mean;
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

use crate::fitted::{Fitted, Inputs};
use crate::labelled::{self, Examples};
use crate::platform::Study;
use crate::rows::{normalize, spread_indices};
use crate::self_test::{self, Conditions};
use crate::uncertainty::Errors;
use crate::{AutoExtras, AutoPlatform, Constants, cells, unexplained};

pub(crate) const MOST_STATES: usize = 100;
const MOST_NEIGHBOURS: usize = 100;
/// In a sample with this share of the spots, most keep their neighbours.
const NEARLY_ALL: f64 = 0.8;

#[doc = include_str!("method.md")]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auto {
    /// The most profiles that a type's reference cells are split into, from 1 to 100.
    pub states_per_type: usize,
    /// The nearest spots that a spot may borrow from, up to 100; 0 ignores positions.
    pub neighbours: usize,
    /// The constants of the model, which need no tuning.
    pub constants: Constants,
}

impl Default for Auto {
    fn default() -> Self {
        Self { states_per_type: 30, neighbours: 6, constants: Constants::default() }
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
        self.constants.check()
    }

    fn estimate(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<AutoExtras>> {
        self.deconvolve(spots, sources, None, run)
    }
}

impl Auto {
    /// As [`fit`](Method::fit), but with the platform effect of an earlier fit in place of a new one.
    ///
    /// # Errors
    /// As for [`fit`](Method::fit), and if the spots share a gene or type with the reference that `platform` lacks.
    pub fn fit_with(
        &self,
        spots: &Spots,
        source: impl Into<Sources>,
        platform: &AutoPlatform,
        run: &Run,
    ) -> Result<Fit<AutoExtras>> {
        self.check()?;
        self.deconvolve(spots, &source.into(), Some(platform), run)
    }

    /// The platform effect of a whole study, from a `sample` that holds the given `share` of its spots.
    ///
    /// With it, [`fit_with`](Self::fit_with) treats a slide as one fit of the whole study would: it takes as many
    /// states and steps and the same prior, and a mean of cells per spot is that of the study, so a denser slide gets more.
    ///
    /// # Errors
    /// As for [`fit`](Method::fit), and unless `share` is above 0 and at most 1.
    pub fn learn_platform(
        &self,
        sample: &Spots,
        source: impl Into<Sources>,
        share: f64,
        run: &Run,
    ) -> Result<AutoPlatform> {
        self.check()?;
        setting::within("share", share, 1e-9..=1.0)?;
        let sources = source.into();
        let matched = Matched::new(sample, sources.signatures())?;
        let inputs = Inputs { study_scale: share.recip(), ..Inputs::new(&matched, &sources, self, run)? };
        let Fitted { mut platform, passes, cells, .. } = inputs.fit(None, self, run)?;
        platform.study = Some(Study {
            non_zeros: (inputs.totals.non_zeros as f64 / share) as usize,
            cells: mean(&Vec::from_iter(cells.into_iter().map(f64::from))),
            level: mean(&cells::levels(&passes)),
            concentration: passes.concentration,
            borrowed: (share >= NEARLY_ALL).then_some(passes.borrowed),
            state_frequencies: passes.state_frequencies,
        });
        Ok(platform)
    }

    fn deconvolve(
        &self,
        spots: &Spots,
        sources: &Sources,
        given: Option<&AutoPlatform>,
        run: &Run,
    ) -> Result<Fit<AutoExtras>> {
        let matched = Matched::new(spots, sources.signatures())?;
        let mut inputs = Inputs::new(&matched, sources, self, run)?;
        if let Some(study) = given.and_then(|platform| platform.study.as_ref()) {
            inputs.study_scale = (study.non_zeros as f64 / inputs.totals.non_zeros as f64).max(1.0);
        }
        let mut fitted = inputs.fit(given, self, run)?;
        let unexplained = self.unexplained(&inputs, &fitted, run)?;
        let self_test = self.self_test(&inputs, &fitted, run)?;
        drop(inputs);
        let error_left = match sources.labelled() {
            Some(labelled) => self.learn_from(labelled, spots, sources, &matched, &mut fitted, run)?,
            None => 1.0,
        };

        // A large slide's tables take as much memory as its counts, so the working copy goes before they are made.
        let Fitted { passes, platform, sizes, cells, resolution, mut notes } = fitted;
        let mut shares = passes.shares.to_matrix();
        let totals = shares.column_sum();
        shares.column_iter_mut().for_each(|mut column| column.component_div_assign(&totals));
        drop(passes.shares);
        let depths: Vec<f32> = passes.spots.iter().map(|spot| spot.depth).collect();
        let errors = Errors {
            cells: &cells,
            depths: &depths,
            counting: &resolution.errors(),
            error_left,
            platform: &platform,
            constants: &self.constants,
        };
        let [lower, upper, presence] = errors.describe(&shares);
        let fit_score =
            DMatrix::from_iterator(depths.len(), 1, passes.spots.iter().map(|spot| f64::from(spot.fit_score)));
        let extras = AutoExtras {
            presence: matched.spot_type_table(presence)?,
            fit_score: matched.spot_table(fit_score, ["fit_score"])?,
            unexplained: matched.spot_table(unexplained.shares, ["unexplained"])?,
            unexplained_genes: unexplained.genes,
            confusable_pairs: resolution.confusable(matched.signatures().types()),
            self_test,
            platform,
            borrowed: passes.borrowed,
        };
        notes.extend(doubts(&extras));

        let mut rna = shares.clone();
        rna.column_iter_mut().zip(sizes).for_each(|(mut column, size)| column *= size);
        let cells = DVector::from_iterator(cells.len(), cells.iter().map(|&cells| f64::from(cells)));
        shares.column_iter_mut().for_each(|mut column| column.component_mul_assign(&cells));
        let estimate = Estimate::cells(shares).with_rna(rna).with_intervals(lower, upper);
        let steps = passes.steps;
        let mut fit = matched.finish(Self::NAME, estimate, Convergence::after(steps, true), extras)?;
        fit.notes.extend(notes);
        Ok(fit)
    }

    fn unexplained(&self, inputs: &Inputs<'_>, fitted: &Fitted, run: &Run) -> Result<unexplained::Unexplained> {
        let start = |spot: usize, rna: &mut [f32]| {
            for ((rna, share), &size) in rna.iter_mut().zip(fitted.passes.shares.row(spot)).zip(&fitted.sizes) {
                *rna = (share + 1e-3) * size as f32;
            }
            normalize(rna);
        };
        let effort = inputs.effort(fitted.platform.dispersion(), inputs.matched.n_types());
        unexplained::find(inputs, effort, &self.constants, &start, run)
    }

    fn self_test(&self, inputs: &Inputs<'_>, fitted: &Fitted, run: &Run) -> Result<Table> {
        let n_spots = fitted.cells.len() as f64;
        let like = Conditions {
            depth: inputs.totals.by_gene.iter().sum::<f64>() / n_spots,
            cells: fitted.cells.iter().map(|&cells| f64::from(cells)).sum::<f64>() / n_spots,
            gene_weights: fitted.platform.gene_weights(),
            floor: self.constants.floor,
        };
        self_test::run(inputs.matched, inputs.cells.as_deref(), &like, run)
    }

    /// Fits the labelled spots as if they were a slide, and corrects `fitted` by their errors.
    fn learn_from(
        &self,
        labelled: &LabelledSpots,
        spots: &Spots,
        sources: &Sources,
        matched: &Matched,
        fitted: &mut Fitted,
        run: &Run,
    ) -> Result<f64> {
        let (all, genes) = (labelled.spots(), Vec::from_iter(0..labelled.spots().counts().n_genes()));
        let labelled =
            LabelledSpots::new(all.select(&spread_indices(all.len(), labelled::MOST_SPOTS), &genes), labelled.truth())?;
        // Their cell numbers are taken to be like the slide's, so that both are corrected alike.
        let like = spots.cells_per_spot().mean().map_or(CellsPerSpot::Unknown, CellsPerSpot::Mean);
        let theirs = Matched::new(&labelled.spots().clone().with_cells_per_spot(like)?, sources.signatures())?;
        let their_fit = Inputs::new(&theirs, sources, self, run)?.fit(None, self, run)?;
        let examples = Examples { labelled: &labelled, matched: &theirs, shares: &their_fit.passes.shares };
        labelled::correct(matched, &mut fitted.passes.shares, &examples, &mut fitted.notes, run)
    }
}

fn doubts(extras: &AutoExtras) -> impl Iterator<Item = Note> {
    let pairs = extras.confusable_pairs.iter().map(|pair| pair.types.join(" | ")).collect();
    let pairs = Note::info("pairs of types that the counts cannot tell apart well").about(&pairs);
    let spread = extras.platform.spread();
    let platform = (extras.platform.foreignness() > 0.5).then(|| {
        Note::info(format!(
            "the reference seems to come from another platform (spread {spread:.2}), so trust where a type lies more than its mean share"
        ))
    });
    platform.into_iter().chain(pairs)
}
