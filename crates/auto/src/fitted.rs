//! From matched counts to shares of cells.

use cellmosaic_core::{Counts, Matched, Note, Result, Run, Sources};
use cellmosaic_numeric::stats::median;
use nalgebra::{DMatrix, DVector};

use crate::bulk::{self, Bulk, Totals};
use crate::dictionary::Dictionary;
use crate::passes::{Model, Passes};
use crate::resolution::Resolution;
use crate::rows::normalize;
use crate::sample::{Budget, Sample};
use crate::states::{self, States};
use crate::{Auto, AutoPlatform, Constants, adapt, cells, polish};

/// The most non-zeros × states of a pass. A larger slide gets fewer states for each type, down to one.
const MOST_WORK: usize = 1_500_000_000;
const PLATFORM_SAMPLE: Budget = Budget { enough: 20, work: 80_000_000 };
/// The most spots × states, whose weights are kept between the passes.
const MOST_WEIGHTS: usize = 30_000_000;

/// Below this dispersion the model is all but exact, and more steps bring a better answer, not a noisier one.
const EXACT_DISPERSION: f64 = 1.25;
/// Such a fit takes up to this multiple of the usual steps, while its non-zeros × types stay within the spare work.
const MOST_EFFORT: usize = 6;
const SPARE_WORK: usize = 60_000_000;

/// What a fit starts from.
pub(crate) struct Inputs<'a> {
    pub(crate) matched: &'a Matched,
    pub(crate) totals: Totals,
    /// Genes × types shares of RNA.
    pub(crate) profiles: DMatrix<f64>,
    /// A sample of the reference's cells of each type.
    pub(crate) cells: Option<Vec<Counts>>,
    pub(crate) bulk: Bulk,
    /// The size of the whole study over that of these spots. The work is budgeted for the whole.
    pub(crate) study_scale: f64,
}

/// The shares of every spot, with what was learned on the way.
pub(crate) struct Fitted {
    pub(crate) passes: Passes,
    pub(crate) platform: AutoPlatform,
    /// The RNA in one cell of each type.
    pub(crate) sizes: Vec<f64>,
    /// The cells in each spot.
    pub(crate) cells: Vec<f32>,
    pub(crate) resolution: Resolution,
    pub(crate) notes: Vec<Note>,
}

impl<'a> Inputs<'a> {
    pub(crate) fn new(matched: &'a Matched, sources: &Sources, settings: &Auto, run: &Run) -> Result<Self> {
        let (signatures, constants, totals) = (matched.signatures(), &settings.constants, Totals::of(matched));
        let profiles = states::floored_profiles(signatures, constants.floor);
        let cells = sources.reference().map(|reference| states::sample_cells(matched, reference, run)).transpose()?;
        let frequency = |index: usize| signatures.cells_per_type().map_or(1, |cells| cells[index].max(1)) as f64;
        let expected_rna: DVector<f64> =
            signatures.totals().map_with_location(|index, _, size| size * frequency(index));
        let bulk = bulk::fit(&profiles, &expected_rna, &totals.by_gene);
        Ok(Self { matched, totals, profiles, cells, bulk, study_scale: 1.0 })
    }

    pub(crate) fn fit(&self, given: Option<&AutoPlatform>, settings: &Auto, run: &Run) -> Result<Fitted> {
        let (matched, constants, layout) = (self.matched, &settings.constants, self.matched.layout());
        let (states, mut platform) = match given {
            Some(given) => {
                given.aligned(matched).map(|effect| (self.states(effect.states_per_type, settings, run), effect))?
            }
            None => self.learn(settings, run)?,
        };
        let dictionary = Dictionary::new(&states, &platform.factor_rows(), platform.gene_weights());
        let (sizes, usual_size) = cells::sizes(matched, &platform, constants);
        let effort = self.effort(platform.dispersion(), states.len());
        let (excess, study) = (platform.excess(), platform.study.as_ref());
        let model = Model { states: &states, dictionary: &dictionary, sizes: &sizes, excess, effort, study };
        let mut passes = model.fit(matched, &layout, settings, run)?;

        let known = layout.cells_per_spot();
        let (cells, note) = cells::numbers(known, &passes, &platform, matched.signatures().scale(), usual_size);
        if given.is_none() {
            platform.background = polish::background(&passes.shares, &sizes, known.mean(), &platform, constants);
            platform.cell_factors = cells::factors_from_nuclei(known, &passes);
        }
        let mut usual_rna =
            Vec::from_iter(passes.shares.weighted_sum(|_| 1.0).iter().zip(&sizes).map(|(n, size)| (n * size) as f32));
        normalize(&mut usual_rna);
        let depth = median(&mut Vec::from_iter(passes.spots.iter().map(|spot| f64::from(spot.depth))));
        let resolution = Resolution::new(&dictionary.by_type(&states), &usual_rna, depth / platform.dispersion());
        polish::polish(&mut passes, &sizes, &cells, resolution.usual_error(), &platform, constants);
        Ok(Fitted { passes, platform, sizes, cells, resolution, notes: Vec::from_iter(note) })
    }

    fn learn(&self, settings: &Auto, run: &Run) -> Result<(States, AutoPlatform)> {
        let [non_zeros, n_spots] = [self.totals.non_zeros, self.matched.n_spots()].map(|own| self.in_study(own));
        let room = (MOST_WORK / non_zeros.max(1)).min(MOST_WEIGHTS / n_spots);
        let most =
            self.cells.as_ref().map_or(1, |cells| states::states_that_fit(cells, settings.states_per_type, room));
        let states = self.states(most, settings, run);
        let gene_weights = self.gene_weights(&settings.constants);
        let mut sample = Sample::of(self, &gene_weights, states.len(), &PLATFORM_SAMPLE);
        let mut adapt =
            |effort| adapt::adapt(&mut sample, &states, &self.bulk, &gene_weights, effort, &settings.constants, run);
        let first = adapt(1)?;
        let adapted = match self.effort(first.dispersion, states.len()) {
            1 => first,
            effort => adapt(effort)?,
        };
        Ok((states, AutoPlatform::new(self.matched, adapted, self.bulk.spread, most)))
    }

    /// The multiple of the usual steps that a fit with this many states deserves and can afford.
    pub(crate) fn effort(&self, dispersion: f64, n_states: usize) -> usize {
        let affordable = SPARE_WORK / self.in_study(self.totals.non_zeros).saturating_mul(n_states).max(1);
        if dispersion < EXACT_DISPERSION { affordable.clamp(1, MOST_EFFORT) } else { 1 }
    }

    /// A size of these spots, for the whole study.
    fn in_study(&self, own: usize) -> usize {
        (own as f64 * self.study_scale).round() as usize
    }

    fn states(&self, most: usize, settings: &Auto, run: &Run) -> States {
        match self.cells.as_ref().filter(|_| most > 1) {
            Some(cells) => States::of_cells(&self.profiles, cells, most, settings.constants.state_shrinkage, run),
            None => States::of_types(&self.profiles),
        }
    }

    /// The weight of each gene that its abundance alone gives it.
    pub(crate) fn abundance_weights(&self, constants: &Constants) -> Vec<f32> {
        let weight = |total: &f64| (1.0 + constants.gene_noise * total / self.matched.n_spots() as f64).recip() as f32;
        self.totals.by_gene.iter().map(weight).collect()
    }

    fn gene_weights(&self, constants: &Constants) -> Vec<f32> {
        let mut weights = self.abundance_weights(constants);
        if let Some(cells) = &self.cells {
            weights.iter_mut().zip(states::reliability(cells, constants)).for_each(|(weight, by)| *weight *= by as f32);
        }
        weights
    }
}
