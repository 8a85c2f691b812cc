//! From matched counts to shares of cells: the stages of the model, in order.

use cellmosaic_core::{Convergence, Counts, Matched, Note, Result, Run, Scale, Sources, Spots};
use cellmosaic_numeric::stats::mean;
use nalgebra::DMatrix;

use crate::adapt::{self, Prior};
use crate::atlas::Atlas;
use crate::constants::Constants;
use crate::dictionary::Dictionary;
use crate::hurdle::{Hurdle, Leak};
use crate::neighbourhood::{Layout, Neighbourhood, Smoothness};
use crate::panel::{self, Panel};
use crate::passes::{Model, Passes};
use crate::platform::AutoPlatform;
use crate::programme::{Programme, SlideFit, with_programme};
use crate::resolution::Resolution;
use crate::rows::{normalize, spread_indices};
use crate::sample::{Budget, Sample, non_zeros_per_spot, spread_over};
use crate::sizes;
use crate::states::{self, States};
use crate::stop::Stop;
use crate::weights::inexactness;

/// The most non-zeros × states of a pass. A larger slide gets fewer states for each type, down to one.
const MOST_WORK: usize = 1_500_000_000;
/// The most spots × states, whose weights are kept between the passes.
const MOST_WEIGHTS: usize = 30_000_000;
const SAMPLE: Budget = Budget { enough: 15, work: 80_000_000 };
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
    /// The RNA in one cell of each type.
    pub(crate) sizes: Vec<f64>,
    /// The cells in each spot, and the mean level of counts that goes with them.
    pub(crate) cells: Vec<f32>,
    pub(crate) level: f64,
    /// That of the second pass.
    pub(crate) smoothness: Smoothness,
    pub(crate) inexactness: f64,
    pub(crate) resolution: Resolution,
    pub(crate) convergence: Convergence,
    pub(crate) notes: Vec<Note>,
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
        let (Plan { stop, constants, run, .. }, described) = (*self.plan, self.matched.layout());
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
        let start = with_programme(states.even_shares());
        let (mut programmes, mut settled) = (Vec::new(), true);
        for spots in &layout.members {
            let (programme, converged) =
                self.programme(spots, &platform, &basis.panel, &dictionary, &states, &start)?;
            programmes.push(programme);
            settled &= converged;
        }

        let overdispersed = inexactness(platform.dispersion() - 1.0, constants);
        let (mut sizes, usual_size) =
            sizes::of_reference(self.matched.signatures(), constants.least_size * overdispersed);
        let on_panel =
            |index: usize| sizes[index] * basis.profiles.column(index).sum() * f64::from(platform.size_factors[index]);
        let (on_panel, study) = (Vec::from_iter((0..sizes.len()).map(on_panel)), platform.study.clone());
        let model = Model {
            panel: &basis.panel,
            layout: &layout,
            states: &states,
            dictionary: &dictionary,
            programmes: &programmes,
            sizes: &on_panel,
            study: study.as_ref().map(|study| (study.first, &study.state_frequencies[..])),
        };
        let work = layout.members.iter().map(|spots| spots.len() * non_zeros_per_spot(&basis.panel, spots));
        let tighter = stop.tightened(overdispersed, work.sum::<usize>() * states.len());
        let mut passes = model.fit(&start, tighter, constants, run)?;

        let (known, depths) = (described.cells_per_spot(), Vec::from_iter(passes.spots.iter().map(|spot| spot.depth)));
        let depth = depths.iter().map(|&depth| f64::from(depth)).sum::<f64>() / depths.len() as f64;
        let second = study.as_ref().and_then(|study| study.second);
        let smoothness =
            Neighbourhood::new(&layout, &passes.shares, second.and_then(|study| study.borrowed), constants)
                .smoothness(second);
        let mean_cells = known.mean().or(study.as_ref().map(|study| study.cells)).unwrap_or_else(|| {
            let amounts = passes.spots.iter().map(|spot| f64::from(spot.amount));
            let by_counts = amounts.sum::<f64>() / depths.len() as f64 / usual_size;
            let is_comparable = self.matched.signatures().scale() == Scale::CountsPerCell && !platform.is_another();
            smoothness.concentration.min(constants.usual_cells).max(if is_comparable {
                by_counts.min(1e6)
            } else {
                0.0
            })
        });
        let wholeness =
            (1.0 + (constants.evenness * smoothness.least_concentration / (mean_cells + 1.0)).powi(6)).recip();
        // In few counts a wrong model does not show as overdispersion.
        let unseen = constants.half_excess * passes.smoothness.concentration / depth;
        let inexactness = inexactness(platform.dispersion() - 1.0 + unseen, constants);

        let attenuation = inexactness * sizes::attenuation(platform.spread(), mean_cells, constants);
        sizes::rescale(&mut passes, &Vec::from_iter(sizes.iter().map(|size| size.powf(attenuation) as f32)));
        if given.is_none() {
            let doubt = platform.spread() * wholeness * inexactness;
            platform.cell_factors = sizes::factors(&passes, &layout, known, doubt, constants);
        }
        sizes::rescale(&mut passes, &platform.cell_factors);
        sizes.iter_mut().zip(&platform.cell_factors).for_each(|(size, &factor)| *size /= f64::from(factor));
        let levels = sizes::levels(&passes, constants);
        let cells = sizes::numbers(known, &levels, mean_cells, study.as_ref().map(|study| study.level));

        let usual = passes.shares.mean();
        let mut usual_rna = Vec::from_iter(usual.iter().zip(&sizes).map(|(share, size)| (share * size) as f32));
        normalize(&mut usual_rna);
        let resolution = Resolution::new(&dictionary.by_type(&states), &usual_rna, depth / platform.dispersion());
        let in_roots = |(error, share): (f64, &f64)| (error / (share + 0.01).sqrt()) as f32;
        let hurdle = Hurdle {
            shares: &passes.shares,
            neighbourhood: &Neighbourhood::new(&layout, &passes.shares, smoothness.borrowed, constants),
            cells: &cells,
            depths: &depths,
            counting: &Vec::from_iter(resolution.errors().into_iter().zip(&usual).map(in_roots)),
            wholeness: wholeness.max(1e-3),
            inexactness,
            constants,
        };
        if given.is_none() {
            let (leak, of_leak) = hurdle.learn(platform.spread(), stop, run)?;
            platform.set_leak(&leak.rates);
            platform.convergence.converged &= of_leak.converged;
        }
        passes.shares = hurdle.posterior(&Leak::new(platform.leak(), constants), stop);
        let note = known.mean().is_none().then(|| {
            Note::info(format!(
                "cells per spot were not given, so they were guessed to be {mean_cells:.1}; give them if you know better"
            ))
        });
        let convergence = Convergence::after(platform.convergence.steps, platform.convergence.converged && settled);
        Ok(Fitted {
            passes,
            platform,
            genes: basis.panel.genes,
            reference_cells: basis.cells,
            sizes,
            cells,
            level: mean(&levels),
            smoothness,
            inexactness,
            resolution,
            convergence,
            notes: Vec::from_iter(note),
        })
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
        let wanted = (SAMPLE.spots(panel, &all, states.n_types, states.len()) / slides.len()).max(LEAST_SPOTS_A_SLIDE);
        let samples = slides.iter().map(|spots| Sample::of(panel, spread_over(spots, wanted), states.len())).collect();
        let sampling_errors = self.atlas.sampling_errors.select_rows(&panel.genes);
        let prior = Prior { states: &states, profiles: &basis.profiles, sampling_errors: &sampling_errors };
        let mut adapted = adapt::adapt(panel, samples, &prior, stop, constants, run)?;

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
            SlideFit::new(Sample::of(panel, sampled, states.len()), start, states.n_types, self.plan.constants);
        let converged = fit.settle(panel, &mut dictionary.clone(), states, self.plan.stop, self.plan.run)?;
        Ok((fit.into_programme(slide), converged))
    }
}

/// Tells one slide from another, whatever the order of their genes.
fn fingerprint(panel: &Panel<'_>, spots: &[usize]) -> f64 {
    let total = |spot: usize| panel.row(spot).map(|(_, count)| f64::from(count)).sum::<f64>();
    let few = spread_over(spots, LEAST_SPOTS_A_SLIDE).into_iter().zip(1_u32..);
    few.map(|(spot, number)| total(spot) * f64::from(number)).sum::<f64>() + spots.len() as f64
}
