//! From matched counts to shares of cells: the stages of the model, in order.

use cellmosaic_checks::spread_indices;
use cellmosaic_core::{Convergence, Counts, Matched, Result, Run, Sources, Spots};
use nalgebra::DMatrix;

use crate::adapt::{self, Prior};
use crate::atlas::Atlas;
use crate::census::{Census, Counting};
use crate::constants::Constants;
use crate::dictionary::Dictionary;
use crate::kernel::Entries;
use crate::neighbourhood::Layout;
use crate::panel::{self, Panel};
use crate::passes::{Model, Passes};
use crate::platform::AutoPlatform;
use crate::programme::{Programme, SlideFit, with_programme};
use crate::sample::{Budget, Sample, non_zeros_per_spot, spread_over};
use crate::sizes::Sizes;
use crate::states::{self, States};
use crate::stop::Stop;

/// The most non-zeros × states of a pass. A larger slide gets fewer states for each type, down to one.
const MOST_WORK: usize = 1_500_000_000;
/// The most spots × states, whose weights are kept between the passes.
const MOST_WEIGHTS: usize = 30_000_000;
const SAMPLE: Budget = Budget { enough: 15, work: 80_000_000 };
/// At least one spot in so many is sampled, up to a study of so many.
const ONE_IN: usize = 20;
const LARGE_STUDY: usize = 100_000;
/// The most slides that the platform effect is learned from, and the least spots that each is asked for.
const MOST_SLIDES: usize = 24;
const LEAST_SPOTS_A_SLIDE: usize = 192;

/// What a fit starts from.
pub(crate) struct Inputs<'a> {
    pub(crate) spots: &'a Spots,
    pub(crate) matched: &'a Matched,
    pub(crate) atlas: Atlas<'a>,
    pub(crate) plan: &'a Plan<'a>,
}

/// How to fit.
#[derive(Clone, Copy)]
pub(crate) struct Plan<'a> {
    pub(crate) states_per_type: usize,
    pub(crate) neighbours: usize,
    pub(crate) stop: Stop,
    /// The size of the whole study over that of these spots. The work is budgeted for the whole.
    pub(crate) study_scale: f64,
    pub(crate) constants: &'a Constants,
    pub(crate) run: &'a Run,
}

/// The shares of every spot, with what was learned on the way.
pub(crate) struct Fitted {
    pub(crate) passes: Passes,
    pub(crate) platform: AutoPlatform,
    /// The matched genes that were fitted, and each type's sampled reference cells on them.
    pub(crate) genes: Vec<usize>,
    pub(crate) reference_cells: Option<Vec<Counts>>,
    pub(crate) census: Census,
    pub(crate) convergence: Convergence,
}

/// The genes that are fitted, and the types on them.
struct Basis<'a> {
    panel: Panel<'a>,
    profiles: DMatrix<f64>,
    cells: Option<Vec<Counts>>,
}

impl<'a> Inputs<'a> {
    pub(crate) fn new(
        spots: &'a Spots,
        matched: &'a Matched,
        sources: &'a Sources,
        plan: &'a Plan<'a>,
    ) -> Result<Self> {
        Ok(Self { spots, matched, atlas: Atlas::new(matched, sources.reference(), plan.constants, plan.run)?, plan })
    }

    pub(crate) fn fit(&self, given: Option<&AutoPlatform>) -> Result<Fitted> {
        let described = self.matched.layout();
        let layout = Layout::new(&described, self.plan.neighbours)?;
        let (basis, states, mut platform) = match given {
            Some(given) => {
                let (platform, genes) = given.aligned(self.matched)?;
                let basis = self.basis(genes);
                let states = self.states(&basis, platform.states_per_type);
                (basis, states, platform)
            }
            None => self.learn_profiles(&layout)?,
        };
        let dictionary = Dictionary::new(&states, &platform.factor_rows(), platform.gene_weights());
        let Plan { stop, constants, run, .. } = *self.plan;
        let sizes = Sizes::of(self.matched.signatures(), constants.least_size * platform.overdispersion(constants));
        let (mut passes, settled) = self.fit_spots(&layout, &basis, &states, &dictionary, &platform, &sizes)?;
        let (known, types) = (described.cells_per_spot(), dictionary.by_type(&states));
        let counting = Counting { layout: &layout, known, types: &types, sizes, stop, constants, run };
        let census = counting.count(&mut passes, &mut platform, given.is_none())?;
        let convergence = Convergence::after(platform.convergence.steps, platform.convergence.converged && settled);
        Ok(Fitted { passes, platform, genes: basis.panel.genes, reference_cells: basis.cells, census, convergence })
    }

    /// Also says whether every slide's programme converged.
    fn fit_spots(
        &self,
        layout: &Layout,
        basis: &Basis<'_>,
        states: &States,
        dictionary: &Dictionary,
        platform: &AutoPlatform,
        sizes: &Sizes,
    ) -> Result<(Passes, bool)> {
        let (Plan { stop, constants, run, .. }, panel) = (*self.plan, &basis.panel);
        let start = with_programme(states.even_shares());
        let programme = |spots: &Vec<usize>| self.programme(spots, platform, panel, dictionary, states, &start);
        let (programmes, settled): (Vec<_>, Vec<bool>) = layout.members.iter().map(programme).collect::<Result<_>>()?;
        let on_panel = |index: usize| {
            sizes.relative[index] * basis.profiles.column(index).sum() * f64::from(platform.size_factors[index])
        };
        let model = Model {
            panel,
            layout,
            states,
            dictionary,
            programmes: &programmes,
            sizes: &Vec::from_iter((0..states.n_types).map(on_panel)),
            study: platform.study.as_ref().map(|study| (study.first, &study.state_frequencies[..])),
        };
        let non_zeros: usize = layout.members.iter().map(|spots| spots.len() * non_zeros_per_spot(panel, spots)).sum();
        let stop = stop.tightened(platform.overdispersion(constants), non_zeros * states.len());
        Ok((model.fit(&start, stop, constants, run)?, !settled.contains(&false)))
    }

    fn basis(&self, genes: Vec<usize>) -> Basis<'a> {
        let (profiles, cells) = (self.atlas.profiles.select_rows(&genes), self.atlas.cells(&genes));
        Basis { panel: Panel::new(self.spots, self.matched, genes), profiles, cells }
    }

    fn states(&self, basis: &Basis<'_>, most: usize) -> States {
        match basis.cells.as_ref().filter(|_| most > 1) {
            Some(cells) => States::of_cells(&basis.profiles, cells, most, self.plan.constants, self.plan.run),
            None => States::of_types(&basis.profiles),
        }
    }

    fn learn_profiles(&self, layout: &Layout) -> Result<(Basis<'a>, States, AutoPlatform)> {
        let (Plan { stop, constants, run, .. }, signatures) = (*self.plan, self.matched.signatures());
        let basis = self.basis(panel::markers(
            &self.atlas,
            &panel::gene_totals(self.matched),
            self.matched.n_spots(),
            constants,
        ));
        let (panel, all) = (&basis.panel, Vec::from_iter(0..self.matched.n_spots()));
        let in_study = (all.len() as f64 * self.plan.study_scale).round() as usize;
        let room = (MOST_WORK / non_zeros_per_spot(panel, &all)).min(MOST_WEIGHTS) / in_study;
        let most =
            basis.cells.as_ref().map_or(1, |cells| states::states_that_fit(cells, self.plan.states_per_type, room));
        let states = self.states(&basis, most);

        let slides = Vec::from_iter(layout.members.iter().filter(|spots| !spots.is_empty()));
        let slides = Vec::from_iter(spread_indices(slides.len(), MOST_SLIDES).into_iter().map(|index| slides[index]));
        // A large study can afford a larger sample, on which its answer then depends less.
        let wanted = SAMPLE.spots(panel, &all, states.n_types, states.len()).max(in_study.min(LARGE_STUDY) / ONE_IN);
        let wanted = (wanted / slides.len()).max(LEAST_SPOTS_A_SLIDE);
        let samples = slides.iter().map(|spots| Sample::of(panel, &spread_over(spots, wanted), states.len())).collect();
        let sampling_errors = self.atlas.sampling_errors.select_rows(&panel.genes);
        let prior = Prior { states: &states, profiles: &basis.profiles, sampling_errors: &sampling_errors };
        let mut adapted = adapt::adapt(samples, &prior, stop, constants, run)?;

        let fits = slides.iter().zip(std::mem::take(&mut adapted.slides));
        let programmes = fits.map(|(spots, fit)| fit.into_programme(fingerprint(panel, spots))).collect();
        let mut platform =
            AutoPlatform::new(&signatures.genes().select(&panel.genes), signatures.types(), adapted, most);
        platform.programmes = programmes;
        Ok((basis, states, platform))
    }

    /// That of the slide with these `spots`, which is learned now unless the platform was learned from the same spots.
    fn programme(
        &self,
        spots: &[usize],
        platform: &AutoPlatform,
        panel: &Panel<'_>,
        dictionary: &Dictionary,
        states: &States,
        start: &[f32],
    ) -> Result<(Programme, bool)> {
        let slide = fingerprint(panel, spots);
        if let Some(known) = platform.programmes.iter().find(|programme| programme.slide == slide) {
            return Ok((known.clone(), true));
        }
        let sampled = spread_over(spots, SAMPLE.spots(panel, spots, states.n_types, states.len()));
        let mut fit =
            SlideFit::new(Sample::of(panel, &sampled, states.len()), start, states.n_types, self.plan.constants);
        let converged = fit.settle(&mut dictionary.clone(), states, self.plan.stop, self.plan.run)?;
        Ok((fit.into_programme(slide), converged))
    }
}

/// Tells one slide from another, whatever the order of their genes.
fn fingerprint(panel: &Panel<'_>, spots: &[usize]) -> f64 {
    let mut scratch = Entries::default();
    let mut total = |spot: usize| panel.entries(spot, &mut scratch).values.iter().copied().map(f64::from).sum::<f64>();
    let few = spread_over(spots, LEAST_SPOTS_A_SLIDE).into_iter().zip(1_u32..);
    few.map(|(spot, number)| total(spot) * f64::from(number)).sum::<f64>() + spots.len() as f64
}
